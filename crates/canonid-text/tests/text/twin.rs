//! Both jobs as docs/words.md states them: sets of words, and every pair of rows.

use std::collections::{BTreeSet, HashMap};

use super::canonid_text::{LeakRule, NearRule, plain_words};

/// The words of each string that has any.
pub type Row = Vec<Vec<String>>;

pub fn row(strings: &[String]) -> Row {
    strings.iter().map(|string| plain_words(string)).filter(|words| !words.is_empty()).collect()
}

fn grams(row: &Row, width: usize) -> BTreeSet<&[String]> {
    row.iter().flat_map(|string| string.windows(width)).collect()
}

/// How many distinct rows have each gram, and how many distinct rows there are.
fn frequencies<'a, K: Ord>(
    rows: impl Iterator<Item = (K, BTreeSet<&'a [String]>)>,
) -> (HashMap<&'a [String], usize>, usize) {
    let (distinct, mut counts) = (rows.collect::<std::collections::BTreeMap<_, _>>(), HashMap::new());
    distinct.values().flatten().for_each(|&gram| *counts.entry(gram).or_default() += 1);
    (counts, distinct.len())
}

/// For each training row, its leaks: the test row, whether verbatim, the covered words and those that count.
pub fn leaks(tests: &[Row], train: &[Row], rule: LeakRule) -> Vec<Vec<(usize, bool, usize, usize)>> {
    let (width, most_rows) = match rule {
        LeakRule::Coverage => (5, 4),
        LeakRule::AnyGram(words) => (words.get(), usize::MAX),
    };
    let (counts, _) = frequencies(tests.iter().map(|test| (test, grams(test, width))));
    let under = |test: &Row, is_chosen: &dyn Fn(&[String]) -> bool| -> BTreeSet<(usize, usize)> {
        let starts = test.iter().enumerate().flat_map(|(string, words)| {
            words.windows(width).enumerate().filter(|(_, gram)| is_chosen(gram)).map(move |(at, _)| (string, at))
        });
        starts.flat_map(|(string, at)| (at..at + width).map(move |word| (string, word))).collect()
    };
    let templates: Vec<_> = tests.iter().map(|test| under(test, &|gram| counts[gram] > most_rows)).collect();
    let leaks_in = |row: &Row| {
        let row_grams = grams(row, width);
        let has = |words: &Vec<String>| {
            let is_inside = |string: &Vec<_>| string.windows(words.len()).any(|stretch| stretch == words);
            if words.len() < width { row.contains(words) } else { row.iter().any(is_inside) }
        };
        let leak = |(number, (test, template)): (usize, (&Row, &BTreeSet<_>))| {
            let words = test.iter().map(Vec::len).sum::<usize>();
            if words > 0 && test.iter().all(has) {
                return Some((number, true, words, words));
            }
            let own = words - template.len();
            let covered = under(test, &|gram| row_grams.contains(gram)).difference(template).count();
            let is_leak = if rule == LeakRule::Coverage { covered >= 8 && 2 * covered > own } else { covered > 0 };
            is_leak.then_some((number, false, covered, own))
        };
        tests.iter().zip(&templates).enumerate().filter_map(leak).collect()
    };
    train.iter().map(leaks_in).collect()
}

/// For each row, the kept row that it matches and their similarity; and how many kept rows are mostly template.
pub fn near(rows: &[Vec<String>], imported: usize, rule: NearRule) -> (Vec<Option<(usize, f64)>>, usize) {
    let words: Vec<_> = rows.iter().map(|strings| row(strings)).collect();
    let identity = |at: usize| if words[at].is_empty() { Err(&rows[at]) } else { Ok(&words[at]) };
    let sets = words.iter().map(|row| {
        let mut set = grams(row, 5);
        if !set.is_empty() {
            set.extend(row.iter().filter(|string| string.len() < 5).map(Vec::as_slice));
        }
        set
    });
    let all: Vec<_> = sets.collect();
    let (counts, distinct) = frequencies((0..rows.len()).map(|at| (identity(at), all[at].clone())));
    let is_common = |count: usize| !rule.no_templates && (count > 20 || (distinct >= 10 && 2 * count > distinct));
    let rare: Vec<BTreeSet<_>> =
        all.iter().map(|set| set.iter().copied().filter(|gram| !is_common(counts[gram])).collect()).collect();
    let jaccard = |a: &BTreeSet<_>, b: &BTreeSet<_>| {
        let shared = a.intersection(b).count();
        shared as f64 / (a.len() + b.len() - shared) as f64
    };

    let (threshold, mut verdicts, mut templated) = (rule.similarity.get(), Vec::<Option<(usize, f64)>>::new(), 0);
    for at in 0..rows.len() {
        let verdict = if at < imported {
            None
        } else if let Some(first) = (0..at).find(|&earlier| identity(earlier) == identity(at)) {
            verdicts[first].or(Some((first, 1.0)))
        } else {
            let kept = (0..at).filter(|&earlier| verdicts[earlier].is_none());
            kept.filter(|&earlier| jaccard(&rare[earlier], &rare[at]) >= threshold)
                .map(|earlier| (earlier, jaccard(&all[earlier], &all[at])))
                .find(|&(_, similarity)| similarity >= threshold)
        };
        let common_share = (all[at].len() - rare[at].len()) as f64 / all[at].len() as f64;
        templated += usize::from(at >= imported && verdict.is_none() && common_share >= threshold);
        verdicts.push(verdict);
    }
    (verdicts, templated)
}
