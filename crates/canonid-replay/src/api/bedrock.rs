//! Amazon Bedrock.

use canonid::Node;
use serde_json::json;

use super::{Api, Endpoint, Event, anthropic, by_temperature, openai};
use crate::{
    Answer,
    compare::stream::{Assembly, merge},
    http::{
        Policy::{self, OneAnswer, Sampled},
        at, events, has,
        inspect::Reading,
        items,
    },
    stub::{NO_SUCH_TOOL, Question, spliced, whole, with},
};

pub(super) const API: Api = Api {
    hosts: &["bedrock-mantle.*.api.aws", "bedrock-runtime-fips.*.amazonaws.com", "bedrock-runtime.*.amazonaws.com"],
    // A signature covers the host and the path.
    fixed_variables: &[
        "ANTHROPIC_AWS_BASE_URL",
        "ANTHROPIC_BEDROCK_BASE_URL",
        "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        "AWS_BEDROCK_BASE_URL",
        "AWS_BEDROCK_RUNTIME_ENDPOINT",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "BEDROCK_BASE_URL",
    ],
    endpoints: &[
        Endpoint::new("/model/*/converse", Sampled, read_conversation).unmistakable().stub(stub_conversation),
        Endpoint::new("/model/*/converse-stream", Sampled, read_conversation).unmistakable().stub(stub_conversation),
        Endpoint::new("/model/*/count-tokens", OneAnswer, |it, json| openai::read_member(it, json, "inputTokens"))
            .unmistakable(),
        Endpoint::new("/model/*/invoke", Sampled, read_invocation).unmistakable(),
        Endpoint::new("/model/*embed*/invoke", OneAnswer, read_invocation).unmistakable(),
        Endpoint::new("/model/*anthropic*/invoke", Sampled, read_invocation)
            .unmistakable()
            .stub(anthropic::stub_message),
        Endpoint::new("/model/*/invoke-with-response-stream", Sampled, read_invocation).unmistakable(),
    ],
    policy: |name, value| match name {
        "inferenceConfig" | "textGenerationConfig" => by_temperature(value.get("temperature")),
        "promptVariables" => Some(Policy::Stateful),
        "guardrailConfig" => has(value, "guardrailVersion", "DRAFT").then_some(Policy::Stateful),
        _ => None,
    },
    volatile_headers: &["amz-sdk-*", "x-amz-content-sha256", "x-amz-user-agent"],
    volatile_paths: &[
        "metrics.latencyMs",
        "output.message.content[*].reasoningContent.reasoningText.signature",
        "output.message.content[*].reasoningContent.signature",
        "output.message.content[*].toolUse.toolUseId",
    ],
    assemble,
    ..Api::NOTHING
};

const NORMAL_ENDINGS: &str = "end_turn max_tokens model_context_window_exceeded stop_sequence tool_use";
/// What Bedrock adds to the last chunk of any model's stream.
const METRICS: &str = "amazon-bedrock-invocationMetrics";

fn read_conversation(reading: &mut Reading, json: Node) {
    reading.has_answer |= at(json, &["output", "message"]).or_else(|| json.get("contentBlockIndex")).is_some();
    let reason = at(json, &["stopReason"]);
    // The counts come after the reason.
    reading.may_end |= reason.is_some();
    reading.end_for(reason, NORMAL_ENDINGS, "");
    reading.count_total(json.get("usage"), &["totalTokens"]);
}

/// Each model answers in its maker's form.
fn read_invocation(reading: &mut Reading, json: Node) {
    if let Some(metrics) = json.get(METRICS) {
        reading.is_closed = true;
        let counts = ["inputTokenCount", "outputTokenCount"].iter().filter_map(|name| metrics.get(name)?.as_u64());
        reading.total = counts.fold(0, u64::saturating_add);
    }
    // Nova's chunks are those of a conversation, each under its name.
    let event = ["contentBlockDelta", "messageStop", "metadata"].iter().find_map(|name| json.get(name));
    if json.get("choices").is_some() {
        openai::read_choices(reading, json);
    } else if json.get("type").is_some() {
        anthropic::read_message(reading, json);
    } else if event.or_else(|| json.get("output")).is_some() {
        read_conversation(reading, event.unwrap_or(json));
    } else {
        reading.complete_if(
            ["embedding", "embeddings", "embeddingsByType", "images"].iter().any(|it| at(json, &[it]).is_some()),
        );
        reading.count(Some(json), &["generation_token_count", "inputTextTokenCount", "prompt_token_count"]);
        for part in items(json, "results").chain(items(json, "outputs")).chain([json]) {
            reading.has_answer |= ["generation", "outputText", "text"].iter().any(|name| at(part, &[name]).is_some());
            reading.count(Some(part), &["tokenCount"]);
            let reason = ["completionReason", "finish_reason", "stop_reason"].iter().find_map(|name| at(part, &[name]));
            reading.end_for(reason, "complete finish finished length max_tokens stop stop_criteria_met", "error");
        }
    }
}

fn assemble(assembly: &mut Assembly, kind: &str, mut event: Event) -> Option<Event> {
    event.remove(METRICS);
    if !["messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop", "metadata"]
        .contains(&kind)
    {
        return Some(event);
    }
    // Padding, of a random length.
    event.remove("p");
    assembly.is_done |= kind == "messageStop";
    match (event.remove("contentBlockIndex"), event.remove("start").or_else(|| event.remove("delta"))) {
        (Some(index), Some(block)) => {
            let content = [with(&block, json!({"index": index}))];
            merge(&mut assembly.whole, json!({"output": {"message": {"content": content}}}), true);
        }
        _ => merge(&mut assembly.whole, event.into(), false),
    }
    None
}

fn stub_conversation(question: &Question) -> Result<Answer, String> {
    let choice = at(question.body, &["toolConfig", "toolChoice"]).filter(|choice| choice.get("auto").is_none());
    let (start, delta, block, arguments, reason) = match choice {
        Some(choice) => {
            let (wanted, tools) = (at(choice, &["tool", "name"]), at(question.body, &["toolConfig", "tools"]));
            let mut tools = tools.into_iter().flat_map(Node::items).filter_map(|tool| tool.get("toolSpec"));
            let tool = tools.find(|tool| wanted.is_none() || tool.get("name") == wanted).ok_or(NO_SUCH_TOOL)?;
            let arguments = question.arguments(at(tool, &["inputSchema", "json"]).map(Node::as_bytes))?;
            let call = json!({"toolUseId": question.id("tooluse_"), "name": tool.get("name").and_then(Node::as_str)});
            let block = json!({"toolUse": with(&call, json!({"input": {}}))});
            (Some(json!({"toolUse": call})), json!({"toolUse": {"input": arguments}}), block, arguments, "tool_use")
        }
        None => {
            let schema = at(question.body, &["outputConfig", "textFormat", "structure", "jsonSchema", "schema"]);
            let schema = schema.and_then(Node::as_str);
            let block = json!({"text": question.text_for(schema.as_deref().map(str::as_bytes), false)?});
            (None, block.clone(), block, String::new(), "end_turn")
        }
    };
    let counts = json!({"usage": {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}, "metrics": {"latencyMs": 0}});
    if question.request.name.ends_with("/converse") {
        let answer = json!({"output": {"message": {"role": "assistant", "content": [block]}}, "stopReason": reason});
        return Ok(whole(spliced(&with(&counts, answer), "input", &arguments)));
    }
    let start = start.map(|start| ("contentBlockStart", json!({"contentBlockIndex": 0, "start": start})));
    let rest = [
        ("contentBlockDelta", json!({"contentBlockIndex": 0, "delta": delta})),
        ("contentBlockStop", json!({"contentBlockIndex": 0})),
        ("messageStop", json!({"stopReason": reason})),
        ("metadata", counts),
    ];
    events::amazon_stream([("messageStart", json!({"role": "assistant"}))].into_iter().chain(start).chain(rest))
}
