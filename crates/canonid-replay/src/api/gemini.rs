//! Google's Gemini API, and Vertex AI.

use canonid::Node;
use serde_json::{Value, json};

use super::{Api, Endpoint, Event, anthropic, by_temperature, openai};
use crate::{
    Answer,
    compare::stream::{Assembly, merge},
    http::{
        Policy::{self, OneAnswer, Sampled},
        at, has,
        inspect::{Reading, Verdict},
        items,
    },
    stub::{NO_SUCH_TOOL, Question, spliced, unit_vectors, whole},
};

pub(super) const API: Api = Api {
    hosts: &[
        "*-aiplatform.googleapis.com",
        "aiplatform.*.rep.googleapis.com",
        "aiplatform.googleapis.com",
        "generativelanguage.googleapis.com",
    ],
    login_hosts: &["oauth2.googleapis.com"],
    variables: &[
        "ANTHROPIC_VERTEX_BASE_URL",
        "GEMINI_API_BASE",
        "GOOGLE_BASE_URL",
        "GOOGLE_GEMINI_BASE_URL",
        "GOOGLE_VERTEX_BASE_URL",
        "VERTEXAI_API_BASE",
        "VERTEX_API_BASE",
    ],
    endpoints: &[
        Endpoint::new("/*:generateContent", Sampled, read_content).unmistakable().stub(stub_content),
        Endpoint::new("/*:streamGenerateContent", Sampled, read_content).unmistakable().stub(stub_content),
        Endpoint::new("/*:embedContent", OneAnswer, read_values).unmistakable().stub(stub_embeddings),
        Endpoint::new("/*:batchEmbedContents", OneAnswer, read_values).unmistakable().stub(stub_embeddings),
        Endpoint::new("/*:countTokens", OneAnswer, read_values).unmistakable(),
        Endpoint::new("/*:computeTokens", OneAnswer, read_values).unmistakable(),
        Endpoint::new("/publishers/*/models/*:predict", Sampled, read_values).unmistakable(),
        Endpoint::new("/publishers/*/models/*embedding*:predict", OneAnswer, read_values).unmistakable(),
        Endpoint::new("/publishers/*/models/*:rawPredict", Sampled, openai::read_choices).unmistakable(),
        Endpoint::new("/publishers/*/models/*:streamRawPredict", Sampled, openai::read_choices).unmistakable(),
        claude("/publishers/anthropic/models/*:rawPredict"),
        claude("/publishers/anthropic/models/*:streamRawPredict"),
        Endpoint::new("/publishers/anthropic/models/count-tokens:rawPredict", OneAnswer, anthropic::read_count)
            .unmistakable(),
        Endpoint::new("/v1*/interactions", Policy::Stateful, |reading, _| reading.may_end = true),
    ],
    policy,
    credentials: &["apiKeyString", "api_key_string"],
    volatile_headers: &["x-goog-api-client", "x-server-timeout"],
    volatile_paths: &[
        "candidates[*].content.parts[*].functionCall.id",
        "candidates[*].content.parts[*].thoughtSignature",
        "createTime",
        "responseId",
    ],
    assemble,
    ..Api::NOTHING
};

const DIMENSIONS: u64 = 3072;

const fn claude(path: &'static str) -> Endpoint {
    Endpoint::new(path, Sampled, anthropic::read_message).unmistakable().stub(anthropic::stub_message)
}

/// The API takes each name in camel case and in snake case.
fn member<'a>(node: Node<'a>, camel: &str) -> Option<Node<'a>> {
    let is_it = |name: Node| name.as_str().is_some_and(|name| name.replace('_', "").eq_ignore_ascii_case(camel));
    node.members().find(|&(name, value)| is_it(name) && value.as_bytes() != b"null").map(|(_, value)| value)
}

fn policy(name: &str, value: Node) -> Option<Policy> {
    let has_tool = |name| value.items().any(|tool| member(tool, name).is_some());
    match name {
        "generationConfig" | "generation_config" => by_temperature(value.get("temperature")),
        "tools" if has_tool("mcpServers") => Some(Policy::Acting),
        "tools" if has_tool("fileSearch") || has_tool("retrieval") => Some(Policy::Stateful),
        _ => None,
    }
}

fn read_content(reading: &mut Reading, json: Node) {
    // Without `alt=sse`, a stream is one array.
    json.items().for_each(|chunk| read_content(reading, chunk));
    reading.note_model(json.get("modelVersion"));
    reading.count_total(json.get("usageMetadata"), &["totalTokenCount"]);
    if at(json, &["error"]).is_some() {
        reading.end(Verdict::Failure);
    }
    // No event closes a stream, and more may follow a reason.
    if at(json, &["promptFeedback", "blockReason"]).is_some() {
        reading.may_end = true;
        reading.end(Verdict::ReplayOnly);
    }
    for candidate in items(json, "candidates") {
        reading.has_answer |= at(candidate, &["content"]).is_some();
        let reason = at(candidate, &["finishReason"]);
        reading.may_end |= reason.is_some();
        reading.end_for(reason, "stop max_tokens", "");
    }
}

fn read_values(reading: &mut Reading, json: Node) {
    reading.count_total(json.get("usageMetadata"), &["totalTokenCount", "promptTokenCount"]);
    let has_list = ["embeddings", "predictions", "tokensInfo"].iter().any(|name| items(json, name).next().is_some());
    reading.complete_if(has_list || at(json, &["embedding", "values"]).or(at(json, &["totalTokens"])).is_some());
    if items(json, "predictions").any(|prediction| at(prediction, &["raiFilteredReason"]).is_some()) {
        reading.end(Verdict::ReplayOnly);
    }
}

fn assemble(assembly: &mut Assembly, _: &str, mut event: Event) -> Option<Event> {
    if ["candidates", "promptFeedback", "usageMetadata"].iter().all(|name| !event.contains_key(*name)) {
        return Some(event);
    }
    let candidates = event.get_mut("candidates").and_then(Value::as_array_mut).into_iter().flatten();
    for candidate in candidates.filter_map(Value::as_object_mut) {
        candidate.entry("index").or_insert(0.into());
    }
    // Each chunk repeats the counts, whose lists must not pile up.
    if let Some(whole) = assembly.whole.as_object_mut().filter(|_| event.contains_key("usageMetadata")) {
        whole.remove("usageMetadata");
    }
    merge(&mut assembly.whole, event.into(), false);
    let candidates = assembly.whole.get_mut("candidates").and_then(Value::as_array_mut).into_iter().flatten();
    for parts in candidates.filter_map(|candidate| candidate.pointer_mut("/content/parts")?.as_array_mut()) {
        parts.dedup_by(|next, earlier| {
            let is_continued =
                next["text"].is_string() && earlier["text"].is_string() && next["thought"] == earlier["thought"];
            if is_continued {
                merge(earlier, next.take(), true);
            }
            is_continued
        });
    }
    None
}

/// A JSON schema from either of its two places. Google's own dialect has its types in capitals.
fn schema(holder: Node, standard: &str, own: &str) -> Option<Vec<u8>> {
    let lower = |text: String, kind| {
        text.replace(&format!(r#""type":"{kind}""#), &format!(r#""type":"{kind}""#).to_lowercase())
    };
    let text = member(holder, standard).or_else(|| member(holder, own))?.to_string();
    Some(["ARRAY", "BOOLEAN", "INTEGER", "NULL", "NUMBER", "OBJECT", "STRING"].into_iter().fold(text, lower).into())
}

fn stub_content(question: &Question) -> Result<Answer, String> {
    let config = member(question.body, "generationConfig").unwrap_or(Node::new(b"{}"));
    let calling = member(question.body, "toolConfig").and_then(|config| member(config, "functionCallingConfig"));
    let (part, arguments) = match calling.filter(|calling| has(*calling, "mode", "ANY")) {
        Some(calling) => {
            let wanted = member(calling, "allowedFunctionNames").and_then(|names| names.items().next());
            let tools = items(question.body, "tools").filter_map(|tool| member(tool, "functionDeclarations"));
            let is_wanted = |tool: &Node| wanted.is_none() || tool.get("name") == wanted;
            let tool = tools.flat_map(Node::items).find(is_wanted).ok_or(NO_SUCH_TOOL)?;
            let part = json!({"functionCall": {"name": tool.get("name").and_then(Node::as_str), "args": {}}});
            (part, question.arguments(schema(tool, "parametersJsonSchema", "parameters").as_deref())?)
        }
        None => {
            let is_json = member(config, "responseMimeType").is_some_and(|kind| kind.is_str("application/json"));
            let text = question.text_for(schema(config, "responseJsonSchema", "responseSchema").as_deref(), is_json)?;
            (json!({"text": text}), String::new())
        }
    };
    let candidate = json!({"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"});
    let usage = json!({"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0});
    let answer = json!({"responseId": question.id(""), "candidates": [candidate], "usageMetadata": usage});
    let answer = spliced(&answer, "args", &arguments);
    let is_sse = at(question.request.node(), &["query", "alt"]).is_some_and(|alt| alt.as_bytes() == br#"["sse"]"#);
    Ok(match question.request.name.ends_with(":streamGenerateContent") {
        true if is_sse => Answer::http(200, "text/event-stream", format!("data: {answer}\n\n")),
        true => whole(format!("[{answer}]")),
        false => whole(answer),
    })
}

fn stub_embeddings(question: &Question) -> Result<Answer, String> {
    let batch = question.body.get("requests");
    let requests = batch.map_or(vec![question.body], |batch| batch.items().collect());
    let dimensions = requests.first().and_then(|request| member(*request, "outputDimensionality")?.as_u64());
    let texts = Vec::from_iter(requests.iter().map(|request| at(*request, &["content", "parts"]).unwrap_or(*request)));
    let vectors = unit_vectors(&texts, dimensions.unwrap_or(DIMENSIONS))?;
    let list = Vec::from_iter(vectors.iter().map(|vector| format!(r#"{{"values":{vector:?}}}"#))).join(",");
    Ok(whole(if batch.is_some() {
        format!(r#"{{"embeddings":[{list}]}}"#)
    } else {
        format!(r#"{{"embedding":{list}}}"#)
    }))
}
