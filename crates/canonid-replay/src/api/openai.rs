//! OpenAI's API, and the many that imitate it.

use base64::{Engine, engine::general_purpose::STANDARD};
use canonid::{Kind, Node};
use memchr::memmem;
use serde_json::{Value, json};

use super::{Api, Endpoint, Event, by_temperature, unless_set};
use crate::{
    Answer, Request,
    compare::stream::{Assembly, merge},
    http::{
        Policy::{self, OneAnswer, Sampled},
        at, has,
        inspect::{Reading, Verdict},
        items,
    },
    stub::{Question, ToolCall, stream, unit_vectors, whole, with},
};

pub(super) const API: Api = Api {
    // Not `mtls.api.openai.com`, which asks for the client's own certificate.
    hosts: &[
        "api.openai.com",
        "ae.api.openai.com",
        "au.api.openai.com",
        "eu.api.openai.com",
        "in.api.openai.com",
        "jp.api.openai.com",
        "us.api.openai.com",
        "ai-gateway.vercel.sh",
        "api.cerebras.ai",
        "api.deepinfra.com",
        "api.deepseek.com",
        "api.fireworks.ai",
        "api.groq.com",
        "api.mistral.ai",
        "api.moonshot.ai",
        "api.perplexity.ai",
        "api.sambanova.ai",
        "api.together.ai",
        "api.together.xyz",
        "api.x.ai",
        "integrate.api.nvidia.com",
        "openrouter.ai",
        "router.huggingface.co",
    ],
    variables: &[
        "OPENAI_BASE_URL",
        "OPENAI_API_BASE",
        "GROQ_API_BASE",
        "GROQ_BASE_URL",
        "HOSTED_VLLM_API_BASE",
        "INSPECT_EVAL_MODEL_BASE_URL",
        "LITELLM_PROXY_API_BASE",
        "MISTRAL_API_BASE",
        "MISTRAL_BASE_URL",
        "OPENAI_LIKE_API_BASE",
        "OPENROUTER_API_BASE",
        "SGLANG_BASE_URL",
        "TOGETHER_BASE_URL",
        "VLLM_BASE_URL",
    ],
    missing_key: || unless_set("OPENAI_API_KEY", &[]),
    endpoints: &[
        Endpoint::new("/chat/completions", Sampled, read_choices).unmistakable().stub(stub_chat),
        Endpoint::new("/v1/completions", Sampled, read_choices).unmistakable(),
        Endpoint::new("/completions", Sampled, read_choices),
        Endpoint::new("/responses", Sampled, read_response).stub(stub_response),
        Endpoint::new("/responses/compact", Sampled, |it, json| read_member(it, json, "output")),
        Endpoint::new("/responses/input_tokens", OneAnswer, |it, json| read_member(it, json, "input_tokens")),
        Endpoint::new("/v1/embeddings", OneAnswer, read_list).unmistakable().stub(stub_embeddings),
        Endpoint::new("/embeddings", OneAnswer, read_list).stub(stub_embeddings),
        Endpoint::new("/rerank", OneAnswer, read_list).unmistakable(),
        Endpoint::new("/moderations", Sampled, read_list),
        Endpoint::new("/decisions", Sampled, read_decision),
        Endpoint::new("/audio/speech", Sampled, read_media).unmistakable().raw(),
        Endpoint::new("/audio/transcriptions", Sampled, read_media).unmistakable().raw(),
        Endpoint::new("/audio/translations", Sampled, read_media).unmistakable().raw(),
        Endpoint::new("/images/edits", Sampled, read_media).unmistakable(),
        Endpoint::new("/images/generations", Sampled, read_media).unmistakable(),
        Endpoint::new("/images/variations", Sampled, read_media).unmistakable(),
    ],
    policy,
    volatile_paths: &[
        "choices[*].message.tool_calls[*].id",
        "completed_at",
        "created",
        "created_at",
        "data[*].created",
        "data[*].created_at",
        "expires_at",
        "id",
        "obfuscation",
        "output[*].call_id",
        "output[*].encrypted_content",
        "output[*].id",
        "system_fingerprint",
        "timings",
        "updated_at",
    ],
    assemble,
    remedy,
    ..Api::NOTHING
};

/// OpenAI's own, and other servers' words for them.
const NORMAL_ENDINGS: &str =
    "stop length tool_calls function_call end_turn eos eos_token max_tokens model_length stop_sequence tool_use";
const MEDIA_ENDINGS: [&str; 4] =
    ["image_edit.completed", "image_generation.completed", "speech.audio.done", "transcript.text.done"];

fn policy(name: &str, value: Node) -> Option<Policy> {
    let is_stateful = match name {
        "temperature" => return by_temperature(Some(value)),
        "tools" => return value.items().filter_map(tool_policy).max(),
        "input" => return value.items().flat_map(|item| items(item, "tools")).filter_map(tool_policy).max(),
        "conversation" | "thread" => true,
        "background" => value.as_bool() == Some(true),
        "prompt" => value.kind() == Kind::Object && at(value, &["version"]).is_none(),
        _ => false,
    };
    is_stateful.then_some(Policy::Stateful)
}

/// Some tools run on the server, against something that its owner can change.
fn tool_policy(tool: Node) -> Option<Policy> {
    let kind = tool.get("type").and_then(Node::as_str).unwrap_or_default();
    let is_stateful = kind == "file_search"
        || tool.get("container").is_some_and(|container| container.kind() == Kind::String)
        || at(tool, &["environment", "container_id"]).is_some();
    if kind.starts_with("mcp") { Some(Policy::Acting) } else { is_stateful.then_some(Policy::Stateful) }
}

fn remedy(request: &Request, answer: &Answer) -> Option<&'static str> {
    let is_forgotten = matches!(answer.status, 400 | 404)
        && at(request.node(), &["body", "previous_response_id"]).is_some_and(|id| {
            let id = id.as_str().unwrap_or_default();
            ["previous_response_not_found", &id].iter().any(|it| memmem::find(&answer.body, it.as_bytes()).is_some())
        });
    is_forgotten.then_some(
        "the server does not know a request's previous_response_id; if that came from a stored answer, run once \
         in record mode to start the conversation afresh",
    )
}

fn read_usage(reading: &mut Reading, json: Node) {
    reading.note_model(json.get("model"));
    let usage = json.get("usage");
    reading.count(usage, &["prompt_tokens", "completion_tokens", "input_tokens", "output_tokens"]);
    reading.count_total(usage, &["total_tokens"]);
}

pub(super) fn read_choices(reading: &mut Reading, json: Node) {
    read_usage(reading, json);
    for choice in items(json, "choices") {
        let message = ["message", "delta", "text"].iter().find_map(|name| at(choice, &[name]));
        reading.has_answer |= message.is_some();
        if message.and_then(|message| at(message, &["refusal"])).is_some_and(|refusal| !refusal.is_str("")) {
            reading.end(Verdict::ReplayOnly);
        }
        // Bedrock's relatives of this API say `stop_reason`.
        let reason = at(choice, &["finish_reason"]).or_else(|| at(choice, &["stop_reason"]));
        if reason.is_none() && !reading.is_stream {
            reading.end(Verdict::ReplayOnly);
        }
        reading.end_for(reason, NORMAL_ENDINGS, "abort aborted cancelled error insufficient_system_resource");
    }
}

fn read_response(reading: &mut Reading, json: Node) {
    let is_last =
        ["response.completed", "response.incomplete", "response.failed"].iter().any(|it| has(json, "type", it));
    let Some(response) = (if reading.is_stream { json.get("response").filter(|_| is_last) } else { Some(json) }) else {
        return;
    };
    reading.is_closed = true;
    read_usage(reading, response);
    reading.has_answer |= at(response, &["output"]).is_some();
    let is_refusal = items(response, "output").flat_map(|it| items(it, "content")).any(|it| has(it, "type", "refusal"));
    if is_refusal || items(response, "output").next().is_none() {
        reading.end(Verdict::ReplayOnly);
    }
    let reason = at(response, &["incomplete_details", "reason"]).or_else(|| response.get("status"));
    reading.end_for(reason, "completed max_output_tokens", "cancelled failed");
}

/// An answer that is complete if it has this member.
pub(super) fn read_member(reading: &mut Reading, json: Node, name: &str) {
    read_usage(reading, json);
    reading.complete_if(at(json, &[name]).is_some());
}

/// Some local servers give the bare list.
pub(super) fn read_list(reading: &mut Reading, json: Node) {
    read_usage(reading, json);
    reading.complete_if(items(json, "data").chain(items(json, "results")).chain(json.items()).next().is_some());
}

fn read_decision(reading: &mut Reading, json: Node) {
    read_usage(reading, json);
    reading.complete_if(items(json, "answers").next().is_some());
    if items(json, "answers").any(|answer| has(answer, "type", "refusal")) {
        reading.end(Verdict::ReplayOnly);
    }
}

fn read_media(reading: &mut Reading, json: Node) {
    read_usage(reading, json);
    let is_last = MEDIA_ENDINGS.iter().any(|kind| has(json, "type", kind));
    reading.is_closed |= is_last;
    let is_whole = !reading.is_stream && (at(json, &["text"]).is_some() || items(json, "data").next().is_some());
    reading.complete_if(is_last || is_whole);
    // vLLM streams a transcript as it does a chat.
    read_choices(reading, json);
}

fn assemble(assembly: &mut Assembly, kind: &str, mut event: Event) -> Option<Event> {
    match kind {
        // The last one holds all that the events before it built up.
        "response.completed" | "response.incomplete" | "response.failed" => assembly.last = event.remove("response"),
        "transcript.text.done" => assembly.last = Some(event.into()),
        "speech.audio.delta" => merge(&mut assembly.whole, event.into(), true),
        "keepalive" => {}
        _ if event.contains_key("choices") => {
            let choices = event.get_mut("choices").and_then(Value::as_array_mut).into_iter().flatten();
            for choice in choices.filter_map(Value::as_object_mut) {
                if let Some(delta) = choice.remove("delta") {
                    choice.insert("message".into(), delta);
                }
            }
            merge(&mut assembly.whole, event.into(), false);
        }
        _ => return Some(event),
    }
    None
}

/// The API's own limit on `n`.
const MAX_CHOICES: u64 = 128;
/// The API's own limit on `top_logprobs`.
const MAX_ALTERNATIVES: u64 = 20;

fn stub_chat(question: &Question) -> Result<Answer, String> {
    let count = question.body.get("n").and_then(Node::as_u64).unwrap_or(1);
    if count > MAX_CHOICES {
        return Err(format!("the stub makes at most {MAX_CHOICES} choices"));
    }
    let (message, finish_reason) = match question.forced_tool()? {
        Some(ToolCall { name, arguments, is_custom, .. }) => {
            let (kind, field) = if is_custom { ("custom", "input") } else { ("function", "arguments") };
            let call = json!({"id": question.id("call_"), "type": kind, kind: {"name": name, field: arguments}});
            (json!({"role": "assistant", "content": null, "tool_calls": [call]}), "tool_calls")
        }
        None => {
            (json!({"role": "assistant", "content": question.text(at(question.body, &["response_format"]))?}), "stop")
        }
    };
    let tokens = message["content"].as_str().map(|text| logprobs(question, text));
    let logprobs = question.is_on(&["logprobs"]).then(|| json!({"content": tokens, "refusal": null}));
    let head = json!({"id": question.id("chatcmpl-"), "created": 0, "model": question.model()});
    let usage = json!({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0});
    let choices = |choice: Value| Vec::from_iter((0..count).map(|index| with(&choice, json!({"index": index}))));
    if !question.is_on(&["stream"]) {
        let choices = choices(json!({"message": message, "finish_reason": finish_reason, "logprobs": logprobs}));
        return Ok(whole(with(&head, json!({"object": "chat.completion", "choices": choices, "usage": usage}))));
    }
    let mut delta = message;
    if let Some(call) = delta.pointer_mut("/tool_calls/0") {
        call["index"] = json!(0);
    }
    let head = with(&head, json!({"object": "chat.completion.chunk"}));
    let steps = [
        json!({"delta": delta, "finish_reason": null, "logprobs": logprobs}),
        json!({"delta": {}, "finish_reason": finish_reason}),
    ];
    let chunks = steps.into_iter().flat_map(choices).map(|choice| json!({"choices": [choice]}));
    let last = question.is_on(&["stream_options", "include_usage"]).then(|| json!({"choices": [], "usage": usage}));
    Ok(stream(chunks.chain(last).map(|chunk| with(&head, chunk)), "data: [DONE]\n\n"))
}

/// Each word is a token, and the likeliest of its alternatives.
fn logprobs(question: &Question, text: &str) -> Vec<Value> {
    let count = question.body.get("top_logprobs").and_then(Node::as_u64).unwrap_or(0).min(MAX_ALTERNATIVES);
    let ranked = |word: &str, rank: u64| {
        let token = if rank == 0 { word.into() } else { format!("[stub {rank}]") };
        json!({"bytes": token.as_bytes(), "token": token, "logprob": -1.0 - rank as f64})
    };
    let alternatives = |word| Vec::from_iter((0..count).map(|rank| ranked(word, rank)));
    text.split_inclusive(' ').map(|word| with(&ranked(word, 0), json!({"top_logprobs": alternatives(word)}))).collect()
}

fn stub_response(question: &Question) -> Result<Answer, String> {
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

fn tool_item(question: &Question, ToolCall { name, namespace, arguments, is_custom }: ToolCall) -> Item {
    let (kind, field) = if is_custom { ("custom_tool_call", "input") } else { ("function_call", "arguments") };
    let mut item = json!({
        "type": kind, "id": question.id("fc_"), "call_id": question.id("call_"), "name": name,
        field: arguments, "status": "completed",
    });
    if let Some(namespace) = namespace {
        item["namespace"] = namespace.into();
    }
    let events = vec![
        json!({"type": format!("response.{kind}_{field}.delta"), "delta": arguments}),
        json!({"type": format!("response.{kind}_{field}.done"), field: arguments}),
    ];
    (item, json!({field: "", "status": "in_progress"}), events)
}

fn message_item(question: &Question) -> Result<Item, String> {
    let text = question.text(at(question.body, &["text", "format"]))?;
    let is_asked = items(question.body, "include").any(|it| it.is_str("message.output_text.logprobs"));
    let logprobs = if is_asked { logprobs(question, &text) } else { Vec::new() };
    let part = json!({"type": "output_text", "text": text, "annotations": [], "logprobs": logprobs});
    let item = json!({
        "type": "message", "id": question.id("msg_"), "role": "assistant", "status": "completed", "content": [part],
    });
    let events = vec![
        json!({"type": "response.content_part.added", "content_index": 0, "part": with(&part, json!({"text": "", "logprobs": []}))}),
        json!({"type": "response.output_text.delta", "content_index": 0, "delta": text, "logprobs": logprobs}),
        json!({"type": "response.output_text.done", "content_index": 0, "text": text, "logprobs": logprobs}),
        json!({"type": "response.content_part.done", "content_index": 0, "part": part}),
    ];
    Ok((item, json!({"content": [], "status": "in_progress"}), events))
}

pub(super) fn stub_embeddings(question: &Question) -> Result<Answer, String> {
    let input = question.body.get("input").ok_or("the request has no input")?;
    // A list of numbers is one text, as tokens.
    let is_batch = input.items().next().is_some_and(|first| first.kind() != Kind::Integer);
    let inputs = if is_batch { input.items().collect() } else { vec![input] };
    let usual = if has(question.body, "model", "text-embedding-3-large") { 3072 } else { 1536 };
    let vectors = unit_vectors(&inputs, question.body.get("dimensions").and_then(Node::as_u64).unwrap_or(usual))?;
    let is_base64 = has(question.body, "encoding_format", "base64");
    let rows = vectors.iter().enumerate().map(|(index, vector)| {
        let bytes = || Vec::from_iter(vector.iter().flat_map(|number| number.to_le_bytes()));
        let embedding = if is_base64 { format!("\"{}\"", STANDARD.encode(bytes())) } else { format!("{vector:?}") };
        format!(r#"{{"object":"embedding","index":{index},"embedding":{embedding}}}"#)
    });
    let (data, model, id) = (rows.collect::<Vec<_>>().join(","), question.model(), question.id("embd-"));
    let usage = json!({"prompt_tokens": 0, "total_tokens": 0});
    Ok(whole(format!(r#"{{"id":"{id}","object":"list","model":{model},"data":[{data}],"usage":{usage}}}"#)))
}
