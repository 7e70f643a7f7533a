//! The events of a streamed answer, read from its body as it grows.

use std::mem;

use aws_smithy_eventstream::frame::{read_message_from, write_message_to};
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::Value;

use crate::Answer;

const AMAZON_STREAM: &str = "application/vnd.amazon.eventstream";

/// How a stream sets its events apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    ServerSent,
    Lines,
    Amazon,
}

impl Framing {
    /// Nothing, unless the answer is a stream.
    pub fn of(answer: &Answer) -> Option<Self> {
        match &*answer.content_type() {
            "text/event-stream" => Some(Self::ServerSent),
            "application/x-ndjson" => Some(Self::Lines),
            AMAZON_STREAM => Some(Self::Amazon),
            _ => None,
        }
    }
}

/// Any kind of error is named `error`.
#[derive(Default)]
pub struct Event {
    pub name: Vec<u8>,
    pub data: Vec<u8>,
}

impl Event {
    fn error() -> Self {
        Self { name: b"error".into(), data: Vec::new() }
    }
}

#[derive(Default)]
pub struct Reader {
    /// Where the next line or frame starts.
    start: usize,
    /// How far the search for the line's end has come.
    searched: usize,
    event: Event,
}

impl Reader {
    /// The next event in `body`, which must extend the body of the last call. Once `is_whole`, a
    /// last event needs no blank line after it.
    pub fn next(&mut self, framing: Framing, body: &[u8], is_whole: bool) -> Option<Event> {
        match framing {
            Framing::ServerSent => self.server_sent(body, is_whole),
            Framing::Lines => {
                let line = std::iter::from_fn(|| self.line(body, is_whole)).find(|line| !line.is_empty())?;
                Some(Event { name: Vec::new(), data: line.into() })
            }
            Framing::Amazon => self.amazon(body, is_whole),
        }
    }

    fn line<'a>(&mut self, body: &'a [u8], is_whole: bool) -> Option<&'a [u8]> {
        let found = memchr::memchr(b'\n', &body[self.searched..]);
        self.searched = found.map_or(body.len(), |found| self.searched + found + 1);
        let has_ended = found.is_some() || (is_whole && self.start < body.len());
        has_ended.then(|| body[mem::replace(&mut self.start, self.searched)..self.searched].trim_ascii_end())
    }

    fn server_sent(&mut self, body: &[u8], is_whole: bool) -> Option<Event> {
        loop {
            let line = self.line(body, is_whole).or((is_whole && !self.event.data.is_empty()).then_some(b""))?;
            if let Some(name) = line.strip_prefix(b"event:") {
                self.event.name = name.trim_ascii_start().into();
            } else if let Some(data) = line.strip_prefix(b"data:") {
                self.event.data.extend_from_slice(data.trim_ascii_start());
                self.event.data.push(b'\n');
            } else if line.starts_with(b"error:") || line.starts_with(b"{") {
                // Neither is in the standard. Servers write them when they fail in the middle of a stream.
                return Some(Event::error());
            } else if line.is_empty() {
                let mut event = mem::take(&mut self.event);
                if event.data.pop().is_some() {
                    return Some(event);
                }
            }
        }
    }

    fn amazon(&mut self, body: &[u8], is_whole: bool) -> Option<Event> {
        #[derive(Deserialize)]
        struct Chunk {
            bytes: String,
        }
        let rest = Some(&body[self.start..]).filter(|rest| !rest.is_empty())?;
        let frame = rest.first_chunk().and_then(|length| rest.get(..u32::from_be_bytes(*length) as usize));
        let Ok(message) = read_message_from(frame.or(is_whole.then_some(rest))?) else {
            self.start = body.len();
            return Some(Event::error());
        };
        self.start += frame?.len();
        let kind = message.headers().iter().find(|header| header.name().as_str() == ":event-type");
        let event = kind.and_then(|kind| match kind.value().as_string().ok()?.as_str() {
            // It wraps an event in the form of the model's maker.
            "chunk" => {
                let Chunk { bytes } = serde_json::from_slice(message.payload()).ok()?;
                Some(Event { name: Vec::new(), data: STANDARD.decode(bytes).ok()? })
            }
            name => Some(Event { name: name.into(), data: message.payload().to_vec() }),
        });
        Some(event.unwrap_or_else(Event::error))
    }
}

/// The events of a whole body.
pub fn read(framing: Framing, body: &[u8]) -> impl Iterator<Item = Event> {
    let mut reader = Reader::default();
    std::iter::from_fn(move || reader.next(framing, body, true))
}

/// An answer of named events, in Amazon's framing.
pub fn amazon_stream(events: impl Iterator<Item = (&'static str, Value)>) -> Result<Answer, String> {
    let mut body = Vec::new();
    for (name, data) in events {
        let headers = [(":message-type", "event"), (":event-type", name), (":content-type", "application/json")];
        let headers = headers.map(|(name, value)| Header::new(name, HeaderValue::String(value.into())));
        write_message_to(&Message::new_from_parts(headers.into(), data.to_string()), &mut body)
            .map_err(|error| error.to_string())?;
    }
    Ok(Answer::http(200, AMAZON_STREAM, body))
}
