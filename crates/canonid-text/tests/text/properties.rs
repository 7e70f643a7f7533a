//! The fast paths against their twins, on made-up rows that copy and edit one another.

use std::{collections::BTreeSet, num::NonZeroUsize};

use canonid::{Backend, Node};
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

use super::{
    canonid_text::{LeakRule, Near, NearRule, TestSet, WordSplitter, Words, plain_words},
    twin,
};

fn with_words<T>(strings: &[String], use_words: impl FnOnce(Words) -> T) -> T {
    let json = canonid::content_json(strings).unwrap();
    use_words(WordSplitter::default().strings(Node::new(json.as_bytes())).unwrap())
}

pub fn check_words(text: &str) {
    let expected: String = plain_words(text).iter().flat_map(|word| [" ", word]).chain(["\n"]).collect();
    let shown =
        |words: Words| String::from_utf8_lossy(if words.is_empty() { b"\n" } else { words.as_bytes() }).into_owned();
    let json = canonid::content_json(text).unwrap();
    for mut splitter in Backend::available().map(WordSplitter::with_backend) {
        assert_eq!(shown(splitter.text(text).unwrap()), expected, "{text:?}");
        assert_eq!(shown(splitter.strings(Node::new(json.as_bytes())).unwrap()), expected, "{text:?}");
    }
}

fn check_leaks(tests: &[Vec<String>], train: &[Vec<String>], rule: LeakRule) {
    let mut set = TestSet::default();
    let numbers: Vec<_> = tests.iter().map(|test| with_words(test, |words| set.add(words).unwrap())).collect();
    let index = set.index(rule);
    let (mut matcher, mut given) = (index.matcher(), BTreeSet::new());
    let rows = |rows: &[Vec<String>]| rows.iter().map(|strings| twin::row(strings)).collect::<Vec<_>>();
    for (row, expected) in train.iter().zip(twin::leaks(&rows(tests), &rows(train), rule)) {
        let expected: BTreeSet<_> = expected.into_iter().map(|(test, a, b, c)| (numbers[test], a, b, c)).collect();
        let found = with_words(row, |words| matcher.find(words).to_vec());
        let found: Vec<_> = found
            .iter()
            .map(|leak| (leak.text, leak.is_verbatim, leak.covered as usize, leak.words as usize))
            .collect();
        let is_due = |(at, leak): &(usize, (u32, bool, usize, usize))| {
            rule == LeakRule::Coverage || *at == 0 || leak.1 || !given.contains(&leak.0) || found.contains(leak)
        };
        assert_eq!(found, expected.into_iter().enumerate().filter(is_due).map(|(_, leak)| leak).collect::<Vec<_>>());
        given.extend(found.iter().map(|leak| leak.0));
    }
}

fn check_near(rows: &[Vec<String>], imported: usize, rule: NearRule, threads: usize) {
    let mut near = Near::with_memory(rule, Some(u64::MAX));
    for (at, row) in rows.iter().enumerate() {
        with_words(row, |words| near.add(words).unwrap());
        if at + 1 == imported {
            near.keep_all();
        }
    }
    let verdicts = near.finish(NonZeroUsize::new(threads), &|| false).unwrap();
    let found = (0..rows.len()).map(|row| verdicts.of(row).map(|twin| (twin.row, twin.similarity))).collect();
    assert_eq!((found, verdicts.templated()), twin::near(rows, imported, rule));
}

/// Rows of one to three strings. Each joins some of a few passages, and then changes, adds or drops some words.
fn rows(most: usize) -> impl Strategy<Value = Vec<Vec<String>>> {
    let passages = prop_oneof![Just(2u8), Just(40)].prop_flat_map(|words| vec(vec(0..words, 0..28), 1..9));
    let string = (vec(any::<Index>(), 1..3), vec((any::<Index>(), 0..3, 0..40u8), 0..3));
    let row = prop_oneof![4 => vec(string.clone(), 1), 1 => vec(string, 2..4)];
    (passages, vec(row, 1..most)).prop_map(|(passages, rows)| {
        let string = |(parts, edits): (Vec<Index>, Vec<(Index, i32, u8)>)| {
            let mut words: Vec<u8> = parts.iter().flat_map(|part| part.get(&passages).clone()).collect();
            for (place, edit, word) in edits {
                match (place.index(words.len() + 1), edit) {
                    (at, 0) if at < words.len() => words[at] = word,
                    (at, 1) => words.truncate(at.max(words.len().saturating_sub(2))),
                    (at, _) => words.insert(at, word),
                }
            }
            let spelled =
                |word: &u8| if word % 7 == 3 { format!("AVeryLongWordNumber{word}, ") } else { format!("w{word} ") };
            words.iter().map(spelled).collect::<String>()
        };
        rows.into_iter().map(|row| row.into_iter().map(string).collect()).collect()
    })
}

fn config() -> ProptestConfig {
    let number = |name| std::env::var(name).ok().and_then(|text| text.parse().ok());
    ProptestConfig {
        rng_seed: RngSeed::Fixed(number("CANONID_SEED").unwrap_or(1)),
        cases: if number("CANONID_EXHAUSTIVE").is_some() { 5000 } else { 64 },
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn words_agree_with_the_plain_ones(
        parts in vec(prop_oneof![
            4 => "[\0-\x7f]{0,70}",
            4 => "[a-zA-Z\\\\u\n\" ]{0,70}",
            4 => "[éÉßİΣςǅﬁ½…™ⅷ，。「東京ｶーกำ１😀\u{ad}\u{200b}\u{a0}’“a ]{1,5}",
            1 => "[eｶ가\u{301}\u{323}\u{345}\u{ff9e}\u{1100}\u{1161}\u{11a8}\u{fe0f}ﷺ\n=\u{338}]{1,4}",
            1 => any::<char>().prop_map(String::from),
        ], 0..12),
        times in prop_oneof![9 => Just(1), 1 => Just(40)],
    ) {
        (0..parts.len()).for_each(|first| check_words(&parts[first..].concat()));
        check_words(&parts.concat().repeat(times));
    }

    #[test]
    fn leaks_agree_with_brute_force(rows in rows(40), cut in any::<Index>(), width in 1..10usize) {
        let (tests, train) = rows.split_at(cut.index(rows.len()));
        check_leaks(tests, train, LeakRule::Coverage);
        check_leaks(tests, train, LeakRule::AnyGram(width.try_into().unwrap()));
    }

    #[test]
    fn near_duplicates_agree_with_brute_force(
        rows in rows(70),
        imported in prop_oneof![Just(0), 0..20usize],
        twentieths in 1..=20,
        no_templates in proptest::bool::weighted(0.3),
        threads in 1..4usize,
    ) {
        let rule = NearRule { similarity: (f64::from(twentieths) / 20.0).try_into().unwrap(), no_templates };
        check_near(&rows, imported.min(rows.len()), rule, threads);
    }
}
