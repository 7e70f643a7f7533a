//! What a stream adds up to, in the shape of the answer that is not streamed.

use serde_json::{Value, json};

use crate::{
    Answer,
    api::{self, APIS},
    http::events::{self, Framing},
};

/// Members of a delta that are repeated rather than continued.
const REPEATED: [&str; 3] = ["id", "role", "type"];

#[derive(Default)]
pub(crate) struct Assembly {
    pub whole: Value,
    /// An event's own copy of the whole answer, which stands for all others.
    pub last: Option<Value>,
    pub is_done: bool,
}

/// Nothing, unless the answer is a stream of JSON objects.
pub(super) fn assemble(answer: &Answer) -> Option<Value> {
    let (mut assembly, mut others) = (Assembly::default(), Vec::new());
    for events::Event { name, data } in events::read(Framing::of(answer)?, &answer.body) {
        if data == b"[DONE]" {
            assembly.is_done = true;
            continue;
        }
        let event: api::Event = serde_json::from_slice(&data).ok()?;
        let kind = event.get("type").and_then(Value::as_str).unwrap_or(str::from_utf8(&name).ok()?).to_owned();
        if let Some(mut other) = APIS.iter().try_fold(event, |event, api| (api.assemble)(&mut assembly, &kind, event)) {
            other.retain(|name, _| api::all(|api| api.volatile_paths).all(|path| path != name));
            others.push(other);
        }
        if assembly.last.is_some() {
            return assembly.last;
        }
    }
    let Assembly { mut whole, is_done, .. } = assembly;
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
pub(crate) fn merge(whole: &mut Value, part: Value, is_delta: bool) {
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
