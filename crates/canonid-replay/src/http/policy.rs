//! Which requests may be answered from the store.

use canonid::{Kind, Node};
use hyper::Method;

use super::{at, items};

/// Endings of the paths whose answer depends on the request alone.
const DETERMINISTIC: [&str; 6] = [
    "/embeddings",
    "/rerank",
    "/responses/input_tokens",
    "/v1/messages/count_tokens",
    ":batchEmbedContents",
    ":embedContent",
];
/// Endings of the paths that generate an answer.
const GENERATING: [&str; 14] = [
    "/audio/speech",
    "/audio/transcriptions",
    "/audio/translations",
    "/completions",
    "/decisions",
    "/images/edits",
    "/images/generations",
    "/images/variations",
    "/moderations",
    "/responses",
    "/responses/compact",
    "/v1/messages",
    ":generateContent",
    ":streamGenerateContent",
];
/// Segments of the paths that hand out or take in credentials.
const SECRET: [&str; 10] = [
    "admin_api_keys",
    "api_keys",
    "client_secrets",
    "credentials",
    "oauth",
    "oauth2",
    "reveal_token",
    "rotate_token",
    "service_accounts",
    "token",
];

/// How a request's answers may be reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// It has one answer: an embedding, or a generation at temperature 0.
    OneAnswer,
    /// Each repeat is an independent sample.
    Sampled,
    /// It depends on or changes state, so only a replay answers it from the store.
    Stateful,
    /// It exchanges credentials. Neither its body nor its answer is stored.
    Secret,
}

impl Policy {
    /// `body` is absent if it could not be read, and then nothing says that the request is stateless.
    pub(super) fn of(method: &Method, path: &str, body: Option<Node>) -> Self {
        let ends_with = |endings: &[&str]| endings.iter().any(|end| path.trim_end_matches('/').ends_with(end));
        match body.filter(|_| method == Method::POST) {
            Some(_) if ends_with(&DETERMINISTIC) => Self::OneAnswer,
            Some(body) if ends_with(&GENERATING) => Self::of_generation(body),
            _ if path.split('/').any(|segment| SECRET.contains(&segment)) => Self::Secret,
            _ => Self::Stateful,
        }
    }

    fn of_generation(body: Node) -> Self {
        let mut policy = Self::Sampled;
        // One pass, since stepping over the messages is what takes time.
        for (name, value) in body.members().filter(|(_, value)| value.as_bytes() != b"null") {
            let is_stateful = match &*name.as_str().unwrap_or_default() {
                "conversation" | "container" | "thread" => true,
                "background" => value.as_bool() == Some(true),
                "mcp_servers" => value.items().next().is_some(),
                "prompt" => value.kind() == Kind::Object && at(value, &["version"]).is_none(),
                "tools" => value.items().any(is_stateful_tool),
                "input" => value.items().flat_map(|item| items(item, "tools")).any(is_stateful_tool),
                name @ ("temperature" | "generationConfig") => {
                    let temperature = if name == "temperature" { Some(value) } else { value.get("temperature") };
                    if temperature.and_then(Node::as_f64) == Some(0.0) {
                        policy = Self::OneAnswer;
                    }
                    false
                }
                _ => false,
            };
            if is_stateful {
                return Self::Stateful;
            }
        }
        policy
    }
}

/// Whether the server runs this tool against something that its owner can change.
fn is_stateful_tool(tool: Node) -> bool {
    let kind = tool.get("type").and_then(Node::as_str).unwrap_or_default();
    kind.starts_with("mcp")
        || kind == "file_search"
        || tool.get("container").is_some_and(|it| it.kind() == Kind::String)
}
