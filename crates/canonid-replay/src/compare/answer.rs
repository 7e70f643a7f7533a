//! An answer without what varies between equal ones: IDs, timestamps and stream chunking.

use std::{borrow::Cow, sync::LazyLock};

use canonid::{Node, Path, Profile};
use serde_json::{Map, Value, json};

use crate::{
    Call, Kind,
    http::{body::Opaque, events},
};

/// Only places that the APIs define, so that an `id` in a tool's input still counts.
const VOLATILE: [&str; 21] = [
    "choices[*].message.tool_calls[*].id",
    "completed_at",
    "content[*].id",
    "content[*].signature",
    "content[*].tool_use_id",
    "createTime",
    "created",
    "created_at",
    "data[*].created",
    "data[*].created_at",
    "error.request_id",
    "expires_at",
    "id",
    "obfuscation",
    "output[*].call_id",
    "output[*].encrypted_content",
    "output[*].id",
    "request_id",
    "responseId",
    "system_fingerprint",
    "updated_at",
];
/// Members of a delta that are repeated rather than continued.
const REPEATED: [&str; 3] = ["id", "role", "type"];

/// Canonical `{"body": …, "status": …}`, with `bytes` for a body that is not JSON.
pub(super) fn comparable(call: &Call) -> String {
    static PATHS: LazyLock<Vec<Path>> =
        LazyLock::new(|| VOLATILE.iter().filter_map(|path| path.parse().ok()).collect());
    let answer = &call.answer;
    let json: Cow<[u8]> = match answer.is_stream().then(|| assemble(&answer.body)).flatten() {
        Some(whole) => whole.to_string().into_bytes().into(),
        None => answer.body.as_slice().into(),
    };
    let content = match Profile::Content.text_json(&json) {
        Ok(text) => {
            let (paths, mut kept) = (if call.request.kind == Kind::Http { &PATHS[..] } else { &[] }, Vec::new());
            Node::new(text.as_bytes()).without(paths, &mut [], &mut kept);
            format!(r#""body":{}"#, Node::new(&kept))
        }
        Err(_) => format!(r#""bytes":{}"#, json!(Opaque::of(&answer.body))),
    };
    format!(r#"{{{content},"status":{}}}"#, answer.status)
}

/// What a stream adds up to, in the shape of the answer that is not streamed.
fn assemble(stream: &[u8]) -> Option<Value> {
    let (mut whole, mut others, mut is_done) = (Value::Null, Vec::new(), false);
    for event in events::read(stream) {
        if event.data == b"[DONE]" {
            is_done = true;
            continue;
        }
        let mut event: Map<String, Value> = serde_json::from_slice(&event.data).ok()?;
        let kind = event.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
        let index = event.get("index").cloned();
        let block = |mut block: Value| {
            block.as_object_mut()?.insert("index".into(), index?);
            Some(json!({"content": [block]}))
        };
        match &*kind {
            "ping" | "keepalive" | "content_block_stop" => {}
            "message_stop" => is_done = true,
            "message_start" => merge(&mut whole, event.remove("message")?, false),
            "content_block_start" => merge(&mut whole, block(event.remove("content_block")?)?, false),
            "content_block_delta" => {
                let mut delta = event.remove("delta")?;
                delta.as_object_mut()?.remove("type");
                if let Some(citation) = delta.as_object_mut()?.remove("citation") {
                    delta["citations"] = json!([citation]);
                }
                merge(&mut whole, block(delta)?, true);
            }
            "message_delta" => {
                event.remove("type");
                merge(&mut whole, event.remove("delta")?, false);
                merge(&mut whole, event.into(), false);
            }
            // The last one holds all that the events before it built up.
            "response.completed" | "response.incomplete" | "response.failed" => return event.remove("response"),
            "transcript.text.done" => return Some(event.into()),
            "speech.audio.delta" => merge(&mut whole, event.into(), true),
            _ if event.contains_key("choices") => {
                for choice in event.get_mut("choices").and_then(Value::as_array_mut).into_iter().flatten() {
                    let choice = choice.as_object_mut()?;
                    if let Some(delta) = choice.remove("delta") {
                        choice.insert("message".into(), delta);
                    }
                }
                merge(&mut whole, event.into(), false);
            }
            _ => others.push(event.into_iter().filter(|(name, _)| !VOLATILE.contains(&&**name)).collect::<Map<_, _>>()),
        }
    }
    for block in whole.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten() {
        // A tool's input arrives as text, whose spacing is no part of the answer.
        let input = block.get("partial_json").and_then(Value::as_str).and_then(exact_value);
        if let (Some(input), Some(block)) = (input, block.as_object_mut()) {
            block.remove("partial_json");
            block.insert("input".into(), input);
        }
    }
    merge(&mut whole, json!({"events": others, "is_complete": is_done}), false);
    Some(whole)
}

/// The value of a JSON text, unless reading it would round a number.
fn exact_value(json: &str) -> Option<Value> {
    let value = serde_json::from_str(json).ok()?;
    (canonid::content_id(&value).ok()? == canonid::content_id_json(json).ok()?).then_some(value)
}

/// Adds one event's part. Where `is_delta`, text continues what came before.
fn merge(whole: &mut Value, part: Value, is_delta: bool) {
    match (whole, part) {
        (_, Value::Null) => {}
        (Value::String(whole), Value::String(part)) if is_delta => whole.push_str(&part),
        (Value::Object(whole), Value::Object(part)) => {
            for (name, value) in part.into_iter().filter(|(_, value)| !value.is_null()) {
                let is_delta = (is_delta || name == "message" || name == "text") && !REPEATED.contains(&&*name);
                merge(whole.entry(name).or_insert(Value::Null), value, is_delta);
            }
        }
        (Value::Array(whole), Value::Array(part)) => {
            for item in part {
                // Choices can arrive in any order, so they are kept sorted.
                let index = |item: &Value| item.get("index").and_then(Value::as_u64);
                match index(&item).map(|wanted| whole.binary_search_by_key(&Some(wanted), index)) {
                    Some(Ok(found)) => merge(&mut whole[found], item, is_delta),
                    Some(Err(place)) => {
                        whole.insert(place, Value::Null);
                        merge(&mut whole[place], item, is_delta);
                    }
                    None => whole.push(item),
                }
            }
        }
        (whole, part) => {
            // Starting from an empty container treats the first part like the later ones.
            match part {
                Value::Object(_) => *whole = json!({}),
                Value::Array(_) => *whole = json!([]),
                _ => return *whole = part,
            }
            merge(whole, part, is_delta);
        }
    }
}
