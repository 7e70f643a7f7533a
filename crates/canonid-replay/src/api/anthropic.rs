//! Anthropic's API.

use std::{env, path::PathBuf};

use canonid::Node;
use serde_json::{Value, json};

use super::{Api, Endpoint, Event, openai, unless_set, variable};
use crate::{
    Answer,
    compare::stream::{Assembly, merge},
    http::{Policy, at, has, inspect::Reading},
    stub::{Question, spliced, stream, whole, with},
};

pub(super) const API: Api = Api {
    hosts: &["api.anthropic.com"],
    variables: &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL", "ANTHROPIC_FOUNDRY_BASE_URL"],
    missing_key,
    endpoints: &[
        Endpoint::new("/v1/messages", Policy::Sampled, read_message).stub(stub_message),
        Endpoint::new("/v1/messages/count_tokens", Policy::OneAnswer, read_count).unmistakable(),
    ],
    policy: |name, value| match name {
        "container" => Some(Policy::Stateful),
        "mcp_servers" => value.items().next().map(|_| Policy::Acting),
        _ => None,
    },
    login_flags: &[("anthropic-beta", "oauth-2025-04-20")],
    volatile_paths: &[
        "content[*].id",
        "content[*].signature",
        "content[*].tool_use_id",
        "error.request_id",
        "request_id",
    ],
    assemble,
    ..Api::NOTHING
};

const NORMAL_ENDINGS: &str = "end_turn max_tokens model_context_window_exceeded pause_turn stop_sequence tool_use";

/// A key outranks a profile, and with it the profile's base URL and workspace.
fn missing_key() -> Option<&'static str> {
    let usual = || env::home_dir().unwrap_or_default().join(".config/anthropic");
    let folder = variable("ANTHROPIC_CONFIG_DIR").map_or_else(usual, PathBuf::from);
    let has_profile = ["active_config", "configs/default.json"].iter().any(|file| folder.join(file).exists());
    let logins = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID"];
    unless_set("ANTHROPIC_API_KEY", &logins).filter(|_| !has_profile)
}

pub(super) fn read_message(reading: &mut Reading, json: Node) {
    reading.is_closed |= has(json, "type", "message_stop");
    let message = json.get("message").or_else(|| json.get("delta")).filter(|_| reading.is_stream).unwrap_or(json);
    reading.has_answer |= at(message, &["content"]).is_some();
    reading.note_model(message.get("model"));
    let counts = &["input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    reading.count(json.get("usage").or_else(|| message.get("usage")), counts);
    reading.end_for(at(message, &["stop_reason"]), NORMAL_ENDINGS, "abort error");
}

pub(super) fn read_count(reading: &mut Reading, json: Node) {
    openai::read_member(reading, json, "input_tokens");
}

fn assemble(assembly: &mut Assembly, kind: &str, mut event: Event) -> Option<Event> {
    let index = event.get("index").cloned().unwrap_or_default();
    let block = |block: Value| json!({"content": [with(&block, json!({"index": index}))]});
    let mut take = |name| event.remove(name).unwrap_or_default();
    match kind {
        "ping" | "content_block_stop" => {}
        "message_stop" => assembly.is_done = true,
        "message_start" => merge(&mut assembly.whole, take("message"), false),
        "content_block_start" => merge(&mut assembly.whole, block(take("content_block")), false),
        "content_block_delta" => {
            let mut delta = take("delta");
            if let Some(delta) = delta.as_object_mut() {
                delta.remove("type");
                if let Some(citation) = delta.remove("citation") {
                    delta.insert("citations".into(), json!([citation]));
                }
            }
            merge(&mut assembly.whole, block(delta), true);
        }
        "message_delta" => {
            take("type");
            merge(&mut assembly.whole, take("delta"), false);
            merge(&mut assembly.whole, event.into(), false);
        }
        _ => return Some(event),
    }
    None
}

pub(super) fn stub_message(question: &Question) -> Result<Answer, String> {
    let (start, delta, block, stop_reason) = match question.forced_tool()? {
        Some(call) => {
            let start = json!({"type": "tool_use", "id": question.id("toolu_"), "name": call.name, "input": {}});
            let block = spliced(&start, "input", &call.arguments);
            (start, json!({"type": "input_json_delta", "partial_json": call.arguments}), block, "tool_use")
        }
        None => {
            let format = at(question.body, &["output_config", "format"]).or(at(question.body, &["output_format"]));
            let text = question.text(format)?;
            let block = json!({"type": "text", "text": text}).to_string();
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), block, "end_turn")
        }
    };
    let usage = json!({"input_tokens": 0, "output_tokens": 0});
    let stop = json!({"stop_reason": stop_reason, "stop_sequence": null});
    let empty = json!({
        "id": question.id("msg_"), "type": "message", "role": "assistant", "model": question.model(),
        "content": [], "stop_reason": null, "stop_sequence": null, "usage": usage,
    });
    if !question.is_on(&["stream"]) {
        let message = with(&empty, stop).to_string();
        return Ok(whole(message.replacen(r#""content":[]"#, &format!(r#""content":[{block}]"#), 1)));
    }
    let events = [
        json!({"type": "message_start", "message": empty}),
        json!({"type": "content_block_start", "index": 0, "content_block": start}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": stop, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    Ok(stream(events, ""))
}
