//! Finding test rows inside training rows.

mod sent;
mod test_rows;

use std::{io, num::NonZeroUsize, path::PathBuf, slice};

use canonid::{Node, Path};
use canonid_text::{Leak, LeakIndex, LeakRule, Reach, WordSplitter};
pub use sent::TestIndex;
use serde::Serialize;
use test_rows::TestRows;

use crate::{
    Destination, Error, FileName, Key, Location, Options, Result, Source, Totals,
    chunk::Chunk,
    identify::{Plan, Product},
    input::Access,
    place::Place,
    scan::{Inputs, Scanner, write_json_line},
    words::TextUse,
};

/// Finds the test rows that stand inside training rows, verbatim or lightly edited. Only the test set is held in memory.
#[derive(Clone, Debug, Default)]
pub struct Leaks {
    /// The rows to look for. Each path of the key gives a text of its own.
    pub test: Source,
    /// The rows to look in.
    pub train: Vec<Source>,
    /// Where in a training row to look. The default is every string.
    pub against_key: Vec<Path>,
    /// With this, any so many shared words in a row make a leak.
    pub ngram: Option<NonZeroUsize>,
    /// Where the training rows that hold no leak go.
    pub output: Option<Destination>,
    /// Where to list the other training rows, each with the first test row in it, as JSON lines.
    pub dropped: Option<PathBuf>,
}

/// How much of a test text a training row has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Coverage {
    /// `verbatim` or `edited`.
    pub r#match: &'static str,
    /// `covered` over `words`.
    pub share: f64,
    /// How many of `words` the training row has.
    pub covered: u32,
    /// How many of the text's words count: all in a verbatim leak, and otherwise those outside any template.
    pub words: u32,
}

impl From<&Leak> for Coverage {
    fn from(leak: &Leak) -> Self {
        let r#match = if leak.is_verbatim { "verbatim" } else { "edited" };
        Self { r#match, share: leak.share(), covered: leak.covered, words: leak.words }
    }
}

/// A test row that has leaked, and its best training row.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct LeakedRow<'a> {
    pub test: Location<'a>,
    pub train: Location<'a>,
    #[serde(flatten)]
    pub coverage: Coverage,
    /// The path of the text that leaked.
    pub key: &'a Path,
    /// The start of the longest covered stretch, as the test set spells it.
    pub excerpt: String,
}

/// What [`Leaks`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct LeaksSummary {
    /// The good rows of the test set.
    pub test_rows: u64,
    /// The test rows that have leaked.
    pub leaked: u64,
    /// Those of them that stand word for word in a training row.
    pub verbatim: u64,
    /// The good training rows.
    pub train_rows: u64,
    /// The training rows that hold a leak.
    pub train_rows_with_leaks: u64,
    /// The test rows that are shorter than a gram, and so are found only as whole strings.
    pub short: u64,
    /// The test rows with too few words of their own, which are found only verbatim.
    pub verbatim_only: u64,
    /// The test rows without a word, which cannot be found.
    pub without_words: u64,
    /// The training rows with binary values, which are not looked into.
    pub train_rows_with_binary: u64,
    /// Each test file that has rows.
    pub files: Vec<TestFile>,
    /// If the training set is a table in memory: the numbers of the rows that hold no leak, from 0.
    #[serde(skip)]
    pub table_rows: Vec<u64>,
    #[serde(flatten)]
    #[allow(missing_docs)]
    pub totals: Totals,
}

/// How much of one test file has leaked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct TestFile {
    pub file: FileName,
    pub rows: u64,
    pub leaked: u64,
}

/// A line of the list of dropped rows.
#[derive(Serialize)]
struct Dropped<'a> {
    #[serde(flatten)]
    location: Location<'a>,
    matched: Location<'a>,
    #[serde(flatten)]
    coverage: Coverage,
}

fn rule(ngram: Option<NonZeroUsize>) -> LeakRule {
    ngram.map_or(LeakRule::Coverage, LeakRule::AnyGram)
}

fn search_plan<'a>(key: &'a Key, index: &'a LeakIndex) -> Plan<'a> {
    Plan { product: Product::Words(TextUse::Leaks(index)), ..Plan::new(key) }
}

/// Each of a chunk's rows that holds a leak, with that of the first test row.
fn reasons(chunk: &Chunk) -> impl Iterator<Item = &(u32, Leak)> {
    chunk.found.text.leaks.chunk_by(|one, next| one.0 == next.0).map(|leaks| &leaks[0])
}

/// A text's best leak so far, and the place and number of its training row.
type Best = (Leak, Place, u64);

impl Leaks {
    /// Does the job, and then passes each leaked row to `report` in the test set's order.
    pub fn run(&self, options: &Options, mut report: impl FnMut(LeakedRow) -> io::Result<()>) -> Result<LeaksSummary> {
        let (mut scanner, [test, train]) =
            Scanner::open([slice::from_ref(&self.test), &self.train], options, Access::Rows)?;
        let inputs = scanner.inputs.clone();
        let mut dropped = scanner.side_output(self.dropped.as_deref())?;
        let mut writer = self.output.as_ref().map(|to| scanner.row_writer(to, train.clone(), None)).transpose()?;
        let (tests, set) = TestRows::read(&mut scanner, test, options)?;
        let (rule, mut summary) = (rule(self.ngram), LeaksSummary::default());
        let index = set.index(rule);

        let key = Key { paths: self.against_key.clone(), ..options.key.clone() };
        let plan = search_plan(&key, &index);
        let (mut bests, mut have_words) = (vec![None::<Best>; tests.first_rows.len()], vec![false; inputs.len()]);
        let mut clean = Vec::new();
        scanner.scan(
            train.clone(),
            writer.as_ref().map_or(plan, |writer| writer.plan(plan)),
            |_| (),
            |chunk| {
                let (found, rows) = (&chunk.found.text, chunk.found.spans.len() as u32);
                for &(row, leak) in &found.leaks {
                    let best = &mut bests[leak.text as usize];
                    if best.is_none_or(|(best, ..)| rule.prefers(&leak, &best)) {
                        *best = Some((leak, chunk.place(row as usize), summary.train_rows + u64::from(row)));
                    }
                }
                summary.train_rows += u64::from(rows);
                summary.train_rows_with_leaks += reasons(chunk).count() as u64;
                summary.train_rows_with_binary += found.rows_with_binary;
                have_words[chunk.input] |= found.has_words;
                if let Some(dropped) = &mut dropped {
                    for (row, leak) in reasons(chunk) {
                        let location = inputs.locate(chunk.place(*row as usize));
                        let matched = inputs.locate(tests.places[tests.first_rows[leak.text as usize]]);
                        write_json_line(dropped, &Dropped { location, matched, coverage: leak.into() })?;
                    }
                }
                let Some(writer) = &mut writer else { return Ok(()) };
                let mut leaky = reasons(chunk).peekable();
                clean.clear();
                clean.extend((0..rows).filter(|row| leaky.next_if(|leak| leak.0 == *row).is_none()));
                writer.write(chunk, &clean)
            },
        )?;
        if let Some(input) = train.into_iter().find(|&at| !have_words[at] && scanner.good_rows(at..at + 1) > 0) {
            let problem = "no row has a word to look in; token IDs and binary values must be turned into strings first";
            return Err(Error::in_file(&inputs[input].name, problem));
        }

        let written = writer.map(|writer| writer.finish()).transpose()?;
        let (output, table_rows) = written.map(|written| (written.output, written.table_rows)).unwrap_or_default();
        // The files come first, so that they are there even if the report's reader leaves.
        (summary.table_rows, summary.totals) = (table_rows, scanner.finish(dropped.into_iter().chain(output))?);
        summary.add_test_rows(&tests, &index, &bests, &inputs, &mut report).map_err(Error::io("the report"))?;
        Ok(summary)
    }
}

impl LeaksSummary {
    fn add_test_rows(
        &mut self,
        tests: &TestRows,
        index: &LeakIndex,
        bests: &[Option<Best>],
        inputs: &Inputs,
        report: &mut dyn FnMut(LeakedRow) -> io::Result<()>,
    ) -> io::Result<()> {
        let (rule, mut splitter) = (index.rule(), WordSplitter::default());
        for rows in tests.files() {
            let name = inputs[tests.places[rows.start].input()].name.clone();
            let mut file = TestFile { file: name, rows: rows.len() as u64, leaked: 0 };
            for row in rows {
                match tests.texts_of(row).map(|(_, text)| index.reach(text)).max().unwrap_or(Reach::None) {
                    Reach::None => self.without_words += 1,
                    Reach::WholeString => self.short += 1,
                    Reach::Verbatim => self.verbatim_only += 1,
                    Reach::Edited => {}
                }
                let leaks = tests.texts_of(row).filter_map(|(key, text)| Some((key, bests[text as usize]?)));
                let best = leaks.reduce(|best, next| {
                    let ((one, _, one_row), (other, _, other_row)) = (next.1, best.1);
                    let is_better = rule.prefers(&one, &other) || (!rule.prefers(&other, &one) && one_row < other_row);
                    if is_better { next } else { best }
                });
                let Some((key, (leak, place, _))) = best else { continue };
                file.leaked += 1;
                self.verbatim += u64::from(leak.is_verbatim);
                let (test, train) = (inputs.locate(tests.places[row]), inputs.locate(place));
                let excerpt = leak.excerpt(Node::new(tests.values.get(leak.text as usize)), &mut splitter);
                report(LeakedRow { test, train, coverage: (&leak).into(), key, excerpt })?;
            }
            self.test_rows += file.rows;
            self.leaked += file.leaked;
            self.files.push(file);
        }
        Ok(())
    }
}
