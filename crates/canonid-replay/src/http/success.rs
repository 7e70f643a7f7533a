//! Whether an answer is a complete success, and what it cost.

use canonid::{ErrorKind, Node};

use super::{
    at,
    events::{Event, Reader},
    has, items, with_json,
};
use crate::Answer;

const CLOSING_EVENTS: [&str; 8] = [
    "done",
    "image_edit.completed",
    "image_generation.completed",
    "message_stop",
    "response.completed",
    "response.incomplete",
    "speech.audio.done",
    "transcript.text.done",
];
const TOKEN_COUNTS: [&str; 6] = [
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "completion_tokens",
    "input_tokens",
    "output_tokens",
    "prompt_tokens",
];

/// Follows one answer as it arrives.
#[derive(Default)]
pub struct Inspector {
    reader: Reader,
    is_closed: bool,
    has_error: bool,
    tokens: [u64; TOKEN_COUNTS.len()],
}

impl Inspector {
    /// Reads what is new in a stream, and says whether its closing event has come.
    pub fn follow(&mut self, stream: &[u8], is_whole: bool) -> bool {
        while let Some(Event { name, data }) = self.reader.next(stream, is_whole) {
            self.note_event(&name);
            self.is_closed |= data == b"[DONE]";
            // Data that is not JSON says nothing either way.
            let _ = with_json(&data, |json| {
                self.note_event(json.get("type").and_then(Node::as_str).unwrap_or_default().as_bytes());
                self.is_closed |= items(json, "candidates").any(|it| at(it, &["finishReason"]).is_some());
                self.note_value(json);
            });
        }
        self.is_closed
    }

    fn note_event(&mut self, name: &[u8]) {
        self.is_closed |= CLOSING_EVENTS.iter().any(|closing| closing.as_bytes() == name);
        self.has_error |= matches!(name, b"error" | b"response.failed");
    }

    fn note_value(&mut self, json: Node) {
        for (name, value) in json.members().filter(|(_, value)| value.as_bytes() != b"null") {
            match &*name.as_str().unwrap_or_default() {
                "error" => self.has_error = true,
                "status" => self.has_error |= value.is_str("failed") || value.is_str("cancelled"),
                "choices" => self.has_error |= value.items().any(|choice| has(choice, "finish_reason", "error")),
                "usage" => self.note_usage(value),
                "message" | "response" => value.get("usage").into_iter().for_each(|usage| self.note_usage(usage)),
                _ => {}
            }
        }
    }

    /// A stream repeats its counts as they grow.
    fn note_usage(&mut self, usage: Node) {
        for (count, name) in self.tokens.iter_mut().zip(TOKEN_COUNTS) {
            *count = usage.get(name).and_then(Node::as_u64).unwrap_or(0).max(*count);
        }
    }

    /// Sets the tokens of an answer that has ended, and says whether it may be stored. A stateful
    /// request, such as a poll, can succeed in reporting that a job has failed.
    pub fn conclude(mut self, answer: &mut Answer, is_stateful: bool) -> bool {
        let content_type = answer.content_type();
        let is_success = if answer.is_stream() {
            self.follow(&answer.body, true) && !self.has_error
        } else if content_type.ends_with("json") && !content_type.ends_with("ndjson") && !answer.body.is_empty() {
            match with_json(&answer.body, |json| self.note_value(json)) {
                Ok(()) => is_stateful || !self.has_error,
                // Python reads and writes NaN, repeated keys and so on without complaint.
                Err(error) => is_stateful || !matches!(error.kind(), ErrorKind::UnexpectedEnd | ErrorKind::Syntax(_)),
            }
        } else {
            is_stateful || !(answer.body.is_empty() || content_type == "text/html")
        };
        answer.tokens = self.tokens.into_iter().fold(0, u64::saturating_add).try_into().unwrap_or(u32::MAX);
        is_success && (200..300).contains(&answer.status) && (is_stateful || answer.status != 202)
    }
}
