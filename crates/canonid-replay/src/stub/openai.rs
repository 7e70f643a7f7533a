//! Made-up OpenAI chat completions, responses and embeddings.

use base64::{Engine, engine::general_purpose::STANDARD};
use canonid::{Id, Kind, Node};
use serde_json::{Value, json};

use super::{Question, Random, ToolCall, stream, whole, with};
use crate::{
    Answer,
    http::{at, has},
};

/// The API's own limit on `n`.
const MAX_CHOICES: u64 = 128;
/// Above the API's own limits of 2,048 inputs and 3,072 dimensions.
const MAX_EMBEDDING_NUMBERS: u64 = 1 << 24;

pub(super) fn chat(question: &Question) -> Result<Answer, String> {
    let count = question.body.get("n").and_then(Node::as_u64).unwrap_or(1);
    if count > MAX_CHOICES {
        return Err(format!("the stub makes at most {MAX_CHOICES} choices"));
    }
    let (message, finish_reason) = match question.forced_tool()? {
        Some(ToolCall { name, arguments, is_custom }) => {
            let (kind, field) = if is_custom { ("custom", "input") } else { ("function", "arguments") };
            let call = json!({"id": question.id("call_"), "type": kind, kind: {"name": name, field: arguments}});
            (json!({"role": "assistant", "content": null, "tool_calls": [call]}), "tool_calls")
        }
        None => {
            (json!({"role": "assistant", "content": question.text(at(question.body, &["response_format"]))?}), "stop")
        }
    };
    let head = json!({"id": question.id("chatcmpl-"), "created": 0, "model": question.model()});
    let usage = json!({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0});
    let choices = |choice: Value| Vec::from_iter((0..count).map(|index| with(&choice, json!({"index": index}))));
    if !question.is_on(&["stream"]) {
        let choices = choices(json!({"message": message, "finish_reason": finish_reason, "logprobs": null}));
        return Ok(whole(with(&head, json!({"object": "chat.completion", "choices": choices, "usage": usage}))));
    }
    let mut delta = message;
    if let Some(call) = delta.pointer_mut("/tool_calls/0") {
        call["index"] = json!(0);
    }
    let head = with(&head, json!({"object": "chat.completion.chunk"}));
    let steps = [json!({"delta": delta, "finish_reason": null}), json!({"delta": {}, "finish_reason": finish_reason})];
    let chunks = steps.into_iter().flat_map(choices).map(|choice| json!({"choices": [choice]}));
    let last = question.is_on(&["stream_options", "include_usage"]).then(|| json!({"choices": [], "usage": usage}));
    Ok(stream(chunks.chain(last).map(|chunk| with(&head, chunk)), "data: [DONE]\n\n"))
}

pub(super) fn response(question: &Question) -> Result<Answer, String> {
    let (item, blank, filling) = match question.forced_tool()? {
        Some(call) => tool_item(question, call),
        None => message_item(question)?,
    };
    let usage = json!({
        "input_tokens": 0, "input_tokens_details": {"cache_write_tokens": 0, "cached_tokens": 0},
        "output_tokens": 0, "output_tokens_details": {"reasoning_tokens": 0}, "total_tokens": 0,
    });
    let started = json!({
        "id": question.id("resp_"), "object": "response", "created_at": 0, "model": question.model(),
        "status": "in_progress", "error": null, "instructions": null, "output": [],
        "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
    });
    let completed = with(&started, json!({"status": "completed", "output": [item], "usage": usage}));
    if !question.is_on(&["stream"]) {
        return Ok(whole(completed));
    }
    let place = json!({"item_id": item["id"], "output_index": 0});
    let opening = [
        json!({"type": "response.created", "response": started}),
        json!({"type": "response.in_progress", "response": started}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": with(&item, blank)}),
    ];
    let closing = [
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": completed}),
    ];
    let events = opening.into_iter().chain(filling.into_iter().map(|event| with(&place, event))).chain(closing);
    Ok(stream(events.enumerate().map(|(index, event)| with(&event, json!({"sequence_number": index}))), ""))
}

/// An output item, what is different when it starts, and the events that fill it in.
type Item = (Value, Value, Vec<Value>);

fn tool_item(question: &Question, ToolCall { name, arguments, is_custom }: ToolCall) -> Item {
    let (kind, field) = if is_custom { ("custom_tool_call", "input") } else { ("function_call", "arguments") };
    let item = json!({
        "type": kind, "id": question.id("fc_"), "call_id": question.id("call_"), "name": name,
        field: arguments, "status": "completed",
    });
    let events = vec![
        json!({"type": format!("response.{kind}_{field}.delta"), "delta": arguments}),
        json!({"type": format!("response.{kind}_{field}.done"), field: arguments}),
    ];
    (item, json!({field: "", "status": "in_progress"}), events)
}

fn message_item(question: &Question) -> Result<Item, String> {
    let text = question.text(at(question.body, &["text", "format"]))?;
    let part = json!({"type": "output_text", "text": text, "annotations": []});
    let item = json!({
        "type": "message", "id": question.id("msg_"), "role": "assistant", "status": "completed", "content": [part],
    });
    let events = vec![
        json!({"type": "response.content_part.added", "content_index": 0, "part": with(&part, json!({"text": ""}))}),
        json!({"type": "response.output_text.delta", "content_index": 0, "delta": text, "logprobs": []}),
        json!({"type": "response.output_text.done", "content_index": 0, "text": text, "logprobs": []}),
        json!({"type": "response.content_part.done", "content_index": 0, "part": part}),
    ];
    Ok((item, json!({"content": [], "status": "in_progress"}), events))
}

pub(super) fn embeddings(question: &Question) -> Result<Answer, String> {
    let input = question.body.get("input").ok_or("the request has no input")?;
    // A list of numbers is one text, as tokens.
    let is_batch = input.items().next().is_some_and(|first| first.kind() != Kind::Integer);
    let inputs = if is_batch { input.items().collect() } else { vec![input] };
    let usual = if has(question.body, "model", "text-embedding-3-large") { 3072 } else { 1536 };
    let dimensions = question.body.get("dimensions").and_then(Node::as_u64).unwrap_or(usual);
    if dimensions.max(1).saturating_mul(inputs.len() as u64) > MAX_EMBEDDING_NUMBERS {
        return Err(format!("the stub makes at most {MAX_EMBEDDING_NUMBERS} numbers for one request"));
    }
    let is_base64 = has(question.body, "encoding_format", "base64");
    let rows = inputs.iter().enumerate().map(|(index, input)| {
        let vector = unit_vector(input.as_bytes(), dimensions);
        let bytes = || Vec::from_iter(vector.iter().flat_map(|number| number.to_le_bytes()));
        let embedding = if is_base64 { format!("\"{}\"", STANDARD.encode(bytes())) } else { format!("{vector:?}") };
        format!(r#"{{"object":"embedding","index":{index},"embedding":{embedding}}}"#)
    });
    let (data, model, id) = (rows.collect::<Vec<_>>().join(","), question.model(), question.id("embd-"));
    let usage = json!({"prompt_tokens": 0, "total_tokens": 0});
    Ok(whole(format!(r#"{{"id":"{id}","object":"list","model":{model},"data":[{data}],"usage":{usage}}}"#)))
}

/// Equal texts get equal vectors in whichever batch they come, as they do from a real model.
fn unit_vector(text: &[u8], dimensions: u64) -> Vec<f32> {
    let mut random = Random::new(&Id::sha256(text));
    let vector = Vec::from_iter((0..dimensions).map(|_| random.below(1 << 16) as f64 - 32767.5));
    let length = vector.iter().map(|number| number * number).sum::<f64>().sqrt();
    vector.into_iter().map(|number| (number / length) as f32).collect()
}
