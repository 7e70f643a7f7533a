//! Whether an answer may be reused, and what it cost.

use std::collections::BTreeMap;

use canonid::Node;
use serde_json::Value;

use super::{
    Policy, at,
    events::{Event, Framing, Reader},
    has, headers, with_json,
};
use crate::{Answer, api::Endpoint};

/// What a service says of a thing that is absent or in the wrong state. Programs act on these.
const ORDINARY_REFUSALS: [u16; 7] = [304, 400, 404, 409, 410, 412, 422];

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It holds its endpoint's answer, and ended for a normal reason.
    Success,
    /// It was blocked or refused, or ended for a reason that is not known to be normal.
    ReplayOnly,
    Failure,
}

/// What an API has read in an answer so far.
#[derive(Default)]
pub struct Reading {
    pub is_stream: bool,
    pub has_answer: bool,
    /// Whether the event has come after which a stream has nothing more to say.
    pub is_closed: bool,
    /// Whether a stream that has no such event would be whole if it ended now.
    pub may_end: bool,
    /// The tokens, where the answer adds them up itself.
    pub total: u64,
    counts: BTreeMap<&'static str, u64>,
    ending: Option<Verdict>,
    model: Option<String>,
}

impl Reading {
    /// The worst ending stands.
    pub fn end(&mut self, verdict: Verdict) {
        self.ending = self.ending.max(Some(verdict));
    }

    /// Ends by a reason, if there is one. Both lists are of words.
    pub fn end_for(&mut self, reason: Option<Node>, normal: &str, failed: &str) {
        let Some(reason) = reason.and_then(Node::as_str).filter(|reason| !reason.is_empty()) else { return };
        let is_in = |list: &str| list.split(' ').any(|word| word.eq_ignore_ascii_case(&reason));
        self.end(match (is_in(normal), is_in(failed)) {
            (true, _) => Verdict::Success,
            (_, true) => Verdict::Failure,
            _ => Verdict::ReplayOnly,
        });
    }

    /// For an answer that gives no reason for ending.
    pub fn complete_if(&mut self, has_answer: bool) {
        if has_answer {
            self.has_answer = true;
            self.end(Verdict::Success);
        }
    }

    /// Notes counts of tokens that add up. A stream repeats them as they grow.
    pub fn count(&mut self, usage: Option<Node>, names: &[&'static str]) {
        for (name, count) in names.iter().filter_map(|&name| Some((name, usage?.get(name)?.as_u64()?))) {
            self.counts.entry(name).and_modify(|known| *known = count.max(*known)).or_insert(count);
        }
    }

    pub fn count_total(&mut self, usage: Option<Node>, names: &[&str]) {
        self.total = names.iter().filter_map(|name| usage?.get(name)?.as_u64()).fold(self.total, u64::max);
    }

    pub fn note_model(&mut self, model: Option<Node>) {
        if self.model.is_none() {
            self.model = model.and_then(Node::as_str).filter(|name| !name.is_empty()).map(Into::into);
        }
    }

    fn verdict(&self) -> Verdict {
        match self.ending {
            _ if self.is_stream && !self.is_closed && !self.may_end => Verdict::Failure,
            Some(Verdict::Success) | None if !self.has_answer => Verdict::Failure,
            ending => ending.unwrap_or(Verdict::ReplayOnly),
        }
    }
}

/// What an answer comes to.
pub struct Conclusion {
    pub verdict: Verdict,
    pub tokens: u32,
    /// The model that says it answered.
    pub model: Option<String>,
}

impl Conclusion {
    /// Keeps a success's conclusion with its answer.
    pub fn mark(&self, answer: &mut Answer) {
        answer.tokens = self.tokens;
        if self.verdict == Verdict::Success {
            let model = self.model.as_deref().unwrap_or_default().replace(char::is_control, " ");
            answer.headers += &format!("{}: {model}\n", headers::SUCCESS);
        }
    }

    /// Nothing for an answer that is no success, or was recorded without the mark.
    pub fn marked(answer: &Answer) -> Option<Self> {
        let (_, model) = answer.headers().find(|(name, _)| *name == headers::SUCCESS)?;
        Some(Self {
            verdict: Verdict::Success,
            tokens: answer.tokens,
            model: (!model.is_empty()).then(|| model.into()),
        })
    }
}

/// Follows one answer as it arrives.
pub struct Inspector {
    /// None for a request that is no model call.
    endpoint: Option<&'static Endpoint>,
    policy: Policy,
    reader: Reader,
    reading: Reading,
}

impl Inspector {
    pub fn new(endpoint: Option<&'static Endpoint>, policy: Policy) -> Self {
        Self { endpoint, policy, reader: Reader::default(), reading: Reading::default() }
    }

    /// Reads what is new in a stream, and says whether its closing event has come.
    pub fn follow(&mut self, framing: Framing, stream: &[u8], is_whole: bool) -> bool {
        self.reading.is_stream = true;
        while let Some(Event { name, data }) = self.endpoint.and_then(|_| self.reader.next(framing, stream, is_whole)) {
            self.reading.is_closed |= name == b"done" || data == b"[DONE]";
            if name == b"error" {
                self.reading.end(Verdict::Failure);
            }
            // Data that is not JSON says nothing either way.
            self.read(&data);
        }
        self.reading.is_closed
    }

    /// Says whether the text was JSON.
    fn read(&mut self, text: &[u8]) -> bool {
        let mut read = |json: Node| {
            if at(json, &["error"]).is_some() || has(json, "type", "error") {
                self.reading.end(Verdict::Failure);
            }
            self.endpoint.inspect(|endpoint| (endpoint.read)(&mut self.reading, json));
        };
        with_json(text, &mut read).is_ok() || lenient(text).is_some_and(|text| with_json(&text, read).is_ok())
    }

    /// Judges an answer that has ended.
    pub fn conclude(mut self, answer: &Answer) -> Conclusion {
        let is_ok = (200..300).contains(&answer.status);
        let verdict = match self.endpoint {
            Some(endpoint) if is_ok => self.judge(endpoint, answer),
            None if is_ok || ORDINARY_REFUSALS.contains(&answer.status) => Verdict::ReplayOnly,
            None if answer.status / 100 == 3 && answer.headers().any(|it| it.0 == "location") => Verdict::ReplayOnly,
            _ => Verdict::Failure,
        };
        let Reading { counts, total, model, .. } = self.reading;
        let tokens = counts.into_values().fold(0, u64::saturating_add).max(total);
        Conclusion { verdict, tokens: tokens.try_into().unwrap_or(u32::MAX), model }
    }

    fn judge(&mut self, endpoint: &Endpoint, answer: &Answer) -> Verdict {
        let content_type = answer.content_type();
        if let Some(framing) = Framing::of(answer) {
            self.follow(framing, &answer.body, true);
        } else if endpoint.may_be_raw && !content_type.ends_with("json") {
            self.reading.complete_if(!answer.body.is_empty() && content_type != "text/html");
        } else {
            self.read(&answer.body);
        }
        if self.policy >= Policy::Stateful {
            // Such a call may only start a job, so nothing but a broken stream is a failure.
            let is_broken = self.reading.is_stream && !self.reading.is_closed && !self.reading.may_end;
            return if is_broken { Verdict::Failure } else { Verdict::ReplayOnly };
        }
        if answer.status == 202 { Verdict::Failure } else { self.reading.verdict() }
    }
}

/// Python reads and writes NaN and repeated keys without complaint. This is a text of the same shape without them.
fn lenient(text: &[u8]) -> Option<Vec<u8>> {
    let text = String::from_utf8_lossy(text).replace("Infinity", "0").replace("NaN", "0");
    serde_json::to_vec(&serde_json::from_str::<Value>(&text).ok()?).ok()
}
