//! Made-up Anthropic messages.

use serde_json::json;

use super::{Question, stream, whole, with};
use crate::{Answer, http::at};

pub(super) fn message(question: &Question) -> Result<Answer, String> {
    let (start, delta, block, stop_reason) = match question.forced_tool()? {
        Some(call) => {
            let start = json!({"type": "tool_use", "id": question.id("toolu_"), "name": call.name, "input": {}});
            // Spliced in as text, so that the schema's order is kept.
            let block = start.to_string().replacen(r#""input":{}"#, &format!(r#""input":{}"#, call.arguments), 1);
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
