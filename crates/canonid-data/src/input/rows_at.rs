//! The values at a path inside JSON documents, as JSON lines. No more than one row is held at a time.

use std::io::{self, BufRead, Read};

use canonid::{Node, Path, Profile, Segment};

use super::{
    MAX_ROW_BYTES,
    json_array::{self, OUTLINE_BYTES, Outline},
    json_lines::{count_lines, is_space, push_on_one_line},
};
use crate::error::listed;

const BUFFER_BYTES: usize = 64 << 10;
/// How many of an object's names are kept for the message about a missing one.
const MOST_NAMES: usize = 13;

/// Whether rows are to be taken from inside the JSON text that starts with `head`, or nothing if more of it is
/// needed. A file whose values are plainly the rows is left alone, so that it can be matched with a document.
pub(super) fn applies(path: &Path, head: &[u8], is_all: bool, is_named_jsonl: bool) -> Option<bool> {
    let outline = json_array::outline(head, is_all)?;
    let is_document = outline == Outline::ManyLines || outline == Outline::OneLine && !is_named_jsonl;
    let Some(first @ Segment::Key(_)) = path.0.first() else { return Some(is_document) };
    let mut trial = RowsAt::new(&head[..head.len().min(OUTLINE_BYTES)], Path(vec![first.clone()]));
    while trial.step().is_ok_and(|goes_on| goes_on) && trial.open.first().is_some_and(|object| !object.is_found) {}
    Some(trial.open.first().is_some_and(|object| object.is_found || is_document))
}

/// A container that the path leads through.
struct Open {
    closer: u8,
    members: usize,
    is_found: bool,
    names: Vec<String>,
}

pub(super) struct RowsAt<R> {
    source: R,
    path: Path,
    open: Vec<Open>,
    line: u64,
    value: Vec<u8>,
    rows: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> RowsAt<R> {
    pub fn new(source: R, path: Path) -> Self {
        Self { source, path, open: Vec::new(), line: 1, value: Vec::new(), rows: io::Cursor::default() }
    }

    fn error(&self, problem: impl std::fmt::Display) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidData, format!("line {}: {problem}", self.line))
    }

    /// An error about the first `steps` of the path.
    fn wrong_path(&self, steps: usize, problem: impl std::fmt::Display) -> io::Error {
        let path = Path(self.path.0[..steps].to_vec()).shortened();
        self.error(format_args!("--rows-at leads to {path}, {problem}"))
    }

    /// Passes over white space, and returns the byte after it.
    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            let text = self.source.fill_buf()?;
            let spaces = text.iter().take_while(|&&byte| is_space(byte)).count();
            if spaces == 0 {
                return Ok(text.first().copied());
            }
            self.line += u64::from(count_lines(&text[..spaces]));
            self.source.consume(spaces);
        }
    }

    fn expect(&mut self, mark: u8) -> io::Result<()> {
        match self.peek()? {
            Some(found) if found == mark => self.source.consume(1),
            Some(_) => return Err(self.error(format_args!("malformed JSON: expected {}", char::from(mark)))),
            None => return Err(self.error(canonid::ErrorKind::UnexpectedEnd)),
        }
        Ok(())
    }

    /// Passes over a value by its brackets and strings. If `keeps`, its text is left in `self.value`.
    fn pass_value(&mut self, keeps: bool) -> io::Result<()> {
        if matches!(self.peek()?, Some(b',' | b':' | b']' | b'}')) {
            return Err(self.error("malformed JSON: expected a value"));
        }
        self.value.clear();
        let (mut depth, mut is_in_string, mut at) = (0_usize, false, 0);
        loop {
            let text = self.source.fill_buf()?;
            let (mut problem, mut is_done) = (text.is_empty().then_some("the text ends before the value does"), false);
            while at < text.len() && !is_done && problem.is_none() {
                if is_in_string {
                    at = memchr::memchr3(b'"', b'\\', b'\n', &text[at..]).map_or(text.len(), |found| at + found);
                }
                match text.get(at) {
                    None => break,
                    Some(b'\\') => at += 1,
                    Some(b'\n') if is_in_string => {
                        problem = Some("the line ends inside a string");
                        break;
                    }
                    Some(b'"') => (is_in_string, is_done) = (!is_in_string, is_in_string && depth == 0),
                    Some(b',' | b']' | b'}' | b'\n') if depth == 0 => {
                        is_done = true;
                        break;
                    }
                    Some(b'[' | b'{') => depth += 1,
                    Some(b']' | b'}') => (depth, is_done) = (depth - 1, depth == 1),
                    Some(_) => {}
                }
                at += 1;
            }
            let passed = &text[..at.min(text.len())];
            self.line += u64::from(count_lines(passed));
            if keeps {
                self.value.try_reserve(passed.len())?;
                self.value.extend_from_slice(passed);
            }
            let length = passed.len();
            self.source.consume(length);
            at -= length;
            match problem {
                Some(problem) => return Err(self.error(format_args!("malformed JSON: {problem}"))),
                None if self.value.len() > MAX_ROW_BYTES => return Err(self.error("a row is above the limit of 2 GiB")),
                None if is_done => return Ok(()),
                None => {}
            }
        }
    }

    /// Goes into the value that the path has led to so far.
    fn enter(&mut self) -> io::Result<()> {
        let steps = self.open.len();
        let next = self.peek()?;
        let closer = match (self.path.0.get(steps), next) {
            (None, _) | (_, None) => {
                self.pass_value(true)?;
                push_on_one_line(&self.value, self.rows.get_mut());
                self.rows.get_mut().push(b'\n');
                return Ok(());
            }
            (Some(Segment::Key(_) | Segment::Each), Some(b'{')) => b'}',
            (Some(Segment::Index(_) | Segment::Each), Some(b'[')) => b']',
            (_, Some(b'[')) => return Err(self.wrong_path(steps, "which is an array; put [*] after it")),
            _ => return Err(self.wrong_path(steps + 1, "but the value here cannot hold that")),
        };
        self.source.consume(1);
        self.open.push(Open { closer, members: 0, is_found: false, names: Vec::new() });
        Ok(())
    }

    fn name(&mut self) -> io::Result<String> {
        self.pass_value(true)?;
        let text = Profile::Content.text_json(&self.value).unwrap_or_default();
        let name = Node::new(text.as_bytes()).as_str().map(String::from);
        let name = name.ok_or_else(|| self.error("malformed JSON: expected a key in double quotes"))?;
        self.expect(b':').map(|()| name)
    }

    /// Deals with one member, or with the start or end of a container. Returns whether there was one.
    fn step(&mut self) -> io::Result<bool> {
        let (next, steps) = (self.peek()?, self.open.len());
        let Some(&Open { closer, members, is_found, .. }) = self.open.last() else {
            return next.map_or(Ok(false), |_| self.enter().map(|()| true));
        };
        if next == Some(closer) {
            if !is_found && self.path.0[steps - 1] != Segment::Each {
                let names = &self.open[steps - 1].names;
                let known =
                    if names.is_empty() { String::new() } else { format!("; the fields here are {}", listed(names)) };
                return Err(self.wrong_path(steps, format_args!("which is missing{known}")));
            }
            self.source.consume(1);
            self.open.pop();
            return Ok(true);
        }
        if members > 0 {
            self.expect(b',')?;
            if self.peek()? == Some(closer) {
                return Err(self.error("malformed JSON: no comma may stand before a closing bracket"));
            }
        }
        let name = (closer == b'}').then(|| self.name()).transpose()?;
        let is_on_path = match &self.path.0[steps - 1] {
            Segment::Key(wanted) if name.as_ref() == Some(wanted) && is_found => {
                return Err(self.wrong_path(steps, "which occurs twice in one object"));
            }
            Segment::Key(wanted) => name.as_ref() == Some(wanted),
            Segment::Index(index) => *index == members,
            Segment::Each => true,
        };
        let open = &mut self.open[steps - 1];
        (open.members, open.is_found) = (members + 1, is_found || is_on_path);
        open.names.extend(name.filter(|_| members < MOST_NAMES));
        if is_on_path { self.enter() } else { self.pass_value(false) }.map(|()| true)
    }
}

impl<R: BufRead> Read for RowsAt<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.rows.fill_buf()?.is_empty() {
            self.rows.get_mut().clear();
            self.rows.set_position(0);
            while self.rows.get_ref().len() < BUFFER_BYTES && self.step()? {}
        }
        self.rows.read(out)
    }
}
