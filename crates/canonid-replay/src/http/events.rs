//! Server-sent events, read from a body as it grows.

use std::mem;

#[derive(Default)]
pub struct Event {
    pub name: Vec<u8>,
    pub data: Vec<u8>,
}

#[derive(Default)]
pub struct Reader {
    line_start: usize,
    /// How far the search for the line's end has come.
    searched: usize,
    event: Event,
}

impl Reader {
    /// The next event in `body`, which must extend the body of the last call. Once `is_whole`, a
    /// last event needs no blank line after it.
    pub fn next(&mut self, body: &[u8], is_whole: bool) -> Option<Event> {
        loop {
            let end = match memchr::memchr(b'\n', &body[self.searched..]) {
                Some(found) => self.searched + found + 1,
                None if is_whole && (self.line_start < body.len() || !self.event.data.is_empty()) => body.len(),
                None => {
                    self.searched = body.len();
                    return None;
                }
            };
            let line = body[self.line_start..end].trim_ascii_end();
            (self.line_start, self.searched) = (end, end);
            if let Some(name) = line.strip_prefix(b"event:") {
                self.event.name = name.trim_ascii_start().into();
            } else if let Some(data) = line.strip_prefix(b"data:") {
                self.event.data.extend_from_slice(data.trim_ascii_start());
                self.event.data.push(b'\n');
            } else if line.is_empty() {
                let mut event = mem::take(&mut self.event);
                if event.data.pop().is_some() {
                    return Some(event);
                }
            }
        }
    }
}

/// The events of a whole body.
pub fn read(body: &[u8]) -> impl Iterator<Item = Event> {
    let mut reader = Reader::default();
    std::iter::from_fn(move || reader.next(body, true))
}
