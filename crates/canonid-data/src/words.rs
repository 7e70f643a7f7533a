//! The work on each row for the jobs on text.

use canonid::{Node, Path, Segment};
use canonid_text::{Leak, LeakIndex, Matcher, WordSplitter, has_string};

use crate::{
    Error,
    chunk::Texts,
    error::{invalid, listed},
    key,
};

/// What is made of each key's text.
#[derive(Clone, Copy)]
pub(crate) enum TextUse<'a> {
    /// Its words.
    Near,
    /// Nothing, but the rows that [`Self::Near`] finds bad are bad.
    NearAgain,
    /// The value at each of these paths of the row, or nothing where it has no text.
    Tests(&'a [Path]),
    /// The test texts in it.
    Leaks(&'a LeakIndex),
}

impl TextUse<'_> {
    /// Whether a row that lacks a column would give a wrong answer.
    pub fn compares_rows(self) -> bool {
        matches!(self, Self::Near | Self::NearAgain)
    }
}

#[derive(Default)]
pub(crate) struct FoundText {
    pub texts: Texts,
    /// With the number of the good row that has each.
    pub leaks: Vec<(u32, Leak)>,
    pub has_words: bool,
    pub rows_with_binary: u64,
}

impl FoundText {
    pub fn clear(&mut self) {
        self.texts.clear();
        self.leaks.clear();
        (self.has_words, self.rows_with_binary) = (false, 0);
    }

    pub fn bytes(&self) -> usize {
        self.texts.bytes.len() + size_of_val(&*self.leaks)
    }
}

/// One thread's reusable state.
#[derive(Default)]
pub(crate) struct TextWorker<'a> {
    splitter: Option<WordSplitter>,
    matcher: Option<Matcher<'a>>,
    part: usize,
}

impl<'a> TextWorker<'a> {
    /// A thread takes the chunks of one part in order, but may go from any part to any other.
    pub fn start_chunk(&mut self, part: usize) {
        if std::mem::replace(&mut self.part, part) > part {
            self.matcher.iter_mut().for_each(Matcher::go_back);
        }
    }

    /// `paths` are those that the key was made from. After an error nothing has been recorded.
    pub fn add(
        &mut self,
        text_use: TextUse<'a>,
        (key, paths): (Node, &[Path]),
        row: usize,
        found: &mut FoundText,
    ) -> canonid::Result<()> {
        let splitter = self.splitter.get_or_insert_default();
        let too_large = |error: canonid_text::Error| invalid(error.to_string());
        if (text_use.compares_rows() || !paths.is_empty()) && !has_string(key) {
            return Err(no_text(key, paths));
        }
        match text_use {
            TextUse::Near => {
                found.texts.bytes.extend_from_slice(splitter.values(key).map_err(too_large)?.as_bytes());
                found.texts.end();
            }
            TextUse::NearAgain => splitter.check(key).map_err(too_large)?,
            TextUse::Tests(paths) => {
                for text in test_texts(key, paths)? {
                    found.texts.bytes.extend(text);
                    found.texts.end();
                }
            }
            TextUse::Leaks(index) => {
                let words = splitter.strings_within(key).map_err(too_large)?;
                let leaks = self.matcher.get_or_insert_with(|| index.matcher()).find(words);
                found.leaks.extend(leaks.iter().map(|&leak| (row as u32, leak)));
                found.has_words |= !words.is_empty();
                found.rows_with_binary += u64::from(canonid_text::has_binary(key));
            }
        }
        Ok(())
    }
}

#[cold]
fn no_text(key: Node, paths: &[Path]) -> canonid::Error {
    match paths {
        [] => invalid("the row holds no text"),
        [path] => invalid(format!("the key holds no text; it is of type {}", key.type_name())).under_path(path),
        _ => invalid("the key holds no text at any of its paths"),
    }
}

/// The benchmarks of one folder name their fields differently, so a row needs text at only one of the paths.
fn test_texts(row: Node, paths: &[Path]) -> canonid::Result<Vec<Vec<u8>>> {
    if paths.is_empty() {
        // Taken as one text, a question would hide behind the length of its answer.
        let fields: Vec<_> = row.members().filter(|&(_, value)| has_string(value)).collect();
        return match fields.len() {
            _ if !has_string(row) => Err(no_text(row, paths)),
            0 | 1 => Ok(vec![row.as_bytes().to_vec()]),
            _ => Err(invalid(format!(
                "name the text to look for with --key; the fields with text are {}",
                listed(fields.iter().filter_map(|(name, _)| name.as_str()))
            ))),
        };
    }
    let (mut texts, mut first_problem) = (Vec::new(), None);
    for path in paths {
        let mut text = Vec::new();
        let problem = match key::pick(row, path, &mut text) {
            Ok(()) if has_string(Node::new(&text)) => None,
            Ok(()) => Some(no_text(Node::new(&text), std::slice::from_ref(path))),
            // Some elements may have the text, and must not go unseen.
            Err(error) if path.0[..error.path().0.len().saturating_sub(1)].contains(&Segment::Each) => {
                return Err(error);
            }
            Err(error) => Some(error),
        };
        texts.push(if problem.is_none() { text } else { Vec::new() });
        first_problem = first_problem.or(problem);
    }
    first_problem.filter(|_| texts.iter().all(Vec::is_empty)).map_or(Ok(texts), Err)
}

impl From<canonid_text::Error> for Error {
    fn from(error: canonid_text::Error) -> Self {
        Self::Refused(error.to_string())
    }
}
