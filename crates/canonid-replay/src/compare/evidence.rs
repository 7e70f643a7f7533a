//! The evidence file: what was compared and found, fit to show to people who may not see the data.

use canonid::{Difference, Path, Segment};
use serde_json::{Value, json};

use super::{Comparison, Finding, Logged, Pair};
use crate::{Kind, Request};

/// Field names that the APIs define. Any other key below the top levels may be users' data.
const API_FIELDS: &str = "additionalProperties annotations arguments audio b64_json budget_tokens bytes cache_control \
    cache_creation_input_tokens cache_read_input_tokens cached_tokens call_id choices citations code \
    completion_tokens completion_tokens_details content data description detail effort embedding enum error \
    file file_data file_id filename finish_reason format function id image_url include_usage index input \
    input_audio input_schema input_tokens input_tokens_details is_error items json_schema logit_bias logprob logprobs \
    max_tokens media_type message messages metadata model name output output_tokens output_tokens_details param \
    parameters prompt prompt_tokens prompt_tokens_details properties reasoning reasoning_tokens refusal required role \
    schema sha256 size source status stop_reason strict summary system temperature text thinking tool_call_id \
    tool_calls tool_choice tool_use_id tools top_logprobs total_tokens ttl type url usage variables verbosity version";
/// Fields whose own keys are users' data, whatever they are called.
const USER_MAPS: [&str; 6] = ["arguments", "input", "logit_bias", "metadata", "properties", "variables"];

impl Comparison {
    /// Stable JSON: the same two runs give the same bytes, and the calls are sorted.
    pub fn evidence(&self) -> String {
        let [legacy, new] = self.runs.each_ref().map(|(run, totals)| {
            json!({"name": run.name, "mode": run.mode, "exit_status": run.exit_status, "totals": totals})
        });
        let reordered = (!self.reordered.is_empty()).then_some("a server got the same writes in another order");
        let objections = Vec::from_iter(self.objections.iter().map(String::as_str).chain(reordered));
        let head = json!({
            "format": "canonid-evidence-1",
            "parity": self.is_parity(),
            "objections": objections,
            "not_compared": "the program's own output",
            "shows_values": self.shows_values,
            "legacy": legacy,
            "new": new,
            "counts": {
                "match": self.count(Finding::Match),
                "request_differs": self.count(Finding::RequestDiffers),
                "answer_differs": self.count(Finding::AnswerDiffers),
                "missing": self.count(Finding::Missing),
                "extra": self.count(Finding::Extra),
            },
        });
        // One call a line, so that the file is fit for `diff`.
        let canonical = |value: &Value| canonid::content_json(value).expect("shallow JSON without floats");
        let calls: Vec<_> = self.pairs.iter().map(|pair| canonical(&self.describe(pair))).collect();
        format!("{{\"calls\":[\n{}\n],\n{}\n", calls.join(",\n"), &canonical(&head)[1..])
    }

    fn describe(&self, pair: &Pair) -> Value {
        let Logged { entry, kind, .. } = pair.first();
        let [legacy, new] = pair.calls.each_ref().map(|call| {
            call.as_ref().map(|Logged { entry, answer, .. }| {
                json!({"key": entry.key, "sample": entry.sample, "outcome": entry.outcome, "status": entry.status, "answer": answer})
            })
        });
        let describe = |place, difference: &Difference| {
            let Difference { path, change, types, values } = difference;
            // A function's result has no fields of ours or of an API's at its top.
            let named_levels = if place == "answer" && *kind == Kind::Function { 1 } else { 2 };
            let path =
                if self.shows_values { path.clone() } else { without_data(path, named_levels, pair.has_number_keys) };
            let mut described = json!({"in": place, "path": path, "change": change.name(), "types": types});
            if self.shows_values {
                described["values"] = json!(values);
            }
            described
        };
        let in_request = pair.in_request.iter().map(|difference| describe("request", difference));
        let in_answer = pair.in_answer.iter().map(|difference| describe("answer", difference));
        let name =
            if self.shows_values || *kind == Kind::Function { entry.name.clone() } else { without_ids(&entry.name) };
        let differences: Vec<_> = in_request.chain(in_answer).collect();
        json!({"finding": pair.finding, "name": name, "legacy": legacy, "new": new, "differences": differences})
    }
}

pub(super) fn has_number_keys(request: &Request) -> bool {
    request.kind == Kind::Function && [r#"["dict","#, r#"["OrderedDict","#].iter().any(|tag| request.text.contains(tag))
}

/// The path with `[*]` for each key that may be users' data, and for everything under it. The
/// first `named_levels` are names in a program: parameters, headers or variables.
fn without_data(path: &Path, named_levels: usize, has_number_keys: bool) -> Path {
    let (mut is_data, mut is_in_user_map) = (false, false);
    let hide = |(level, segment): (usize, &Segment)| {
        is_data |= match segment {
            Segment::Key(_) if level < named_levels => false,
            Segment::Key(key) => is_in_user_map || !API_FIELDS.split_whitespace().any(|field| field == key),
            _ => has_number_keys,
        };
        is_in_user_map = matches!(segment, Segment::Key(key) if USER_MAPS.contains(&&**key));
        if is_data { Segment::Each } else { segment.clone() }
    };
    path.0.iter().enumerate().map(hide).collect()
}

/// `DELETE /v1/files/*`: the version, the resource after it, and words that the APIs define.
fn without_ids(name: &str) -> String {
    const NESTED: [&str; 9] = [
        "batches",
        "cancel",
        "completions",
        "content",
        "count_tokens",
        "generations",
        "jobs",
        "speech",
        "transcriptions",
    ];
    let mut segments: Vec<_> = name.split('/').collect();
    let is_version = |segment: &&str| segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(char::is_numeric));
    let resource = segments.iter().position(is_version).unwrap_or(0) + 1;
    for (index, segment) in segments.iter_mut().enumerate().skip(1) {
        let is_word = segment.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        if !(index + 1 == resource || (index == resource && is_word) || NESTED.contains(segment)) {
            *segment = "*";
        }
    }
    segments.join("/")
}
