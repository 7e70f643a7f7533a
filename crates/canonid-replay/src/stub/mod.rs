//! Made-up answers, derived from a request's key alone.

mod anthropic;
mod openai;
mod schema;

use canonid::{Id, Node};
pub use schema::value_for_schema;
use serde_json::{Value, json};

use crate::{
    Answer, Request,
    http::{at, has, items},
};

/// An answer to an HTTP request in the form that its SDK expects, or the reason why there is none.
pub fn answer(request: &Request) -> Result<Answer, String> {
    let body = request.node().get("body").filter(|_| request.name.starts_with("POST "));
    let question = body.map(|body| Question { body, key: request.key() });
    match question {
        Some(question) if request.name.ends_with("/chat/completions") => openai::chat(&question),
        Some(question) if request.name.ends_with("/responses") => openai::response(&question),
        Some(question) if request.name.ends_with("/embeddings") => openai::embeddings(&question),
        Some(question) if request.name.ends_with("/v1/messages") => anthropic::message(&question),
        _ => Err("the stub answers only chat completions, responses, embeddings and messages".into()),
    }
}

struct Question<'a> {
    body: Node<'a>,
    key: Id,
}

/// A call of the tool that a request forces.
struct ToolCall {
    name: String,
    /// JSON, or free text for a custom tool.
    arguments: String,
    is_custom: bool,
}

impl Question<'_> {
    fn id(&self, prefix: &str) -> String {
        format!("{prefix}stub{:.24}", self.key)
    }

    fn model(&self) -> Value {
        json!(self.body.get("model").and_then(Node::as_str).unwrap_or("stub".into()))
    }

    fn is_on(&self, keys: &[&str]) -> bool {
        at(self.body, keys).and_then(Node::as_bool) == Some(true)
    }

    /// The text of the answer, in the format that is asked for.
    fn text(&self, format: Option<Node>) -> Result<String, String> {
        let plain = format!("[stub answer {:.12}]", self.key);
        let schema = format.and_then(|format| at(format, &["json_schema", "schema"]).or(at(format, &["schema"])));
        match schema {
            Some(schema) => value_for_schema(schema.as_bytes(), &self.key),
            None if format.is_some_and(|format| !has(format, "type", "text")) => Ok(json!({"stub": plain}).to_string()),
            None => Ok(plain),
        }
    }

    /// The three APIs spell tools alike, but for a wrapper named after the tool's type.
    fn forced_tool(&self) -> Result<Option<ToolCall>, String> {
        fn unwrap(node: Node<'_>) -> Node<'_> {
            ["function", "custom", "allowed_tools"].iter().find_map(|key| node.get(key)).unwrap_or(node)
        }
        let Some(choice) = at(self.body, &["tool_choice"]).map(unwrap) else { return Ok(None) };
        let name = match choice.get("name") {
            Some(name) => Some(name),
            None if has(choice, "mode", "required") => items(choice, "tools").find_map(|it| unwrap(it).get("name")),
            None if choice.is_str("required") || has(choice, "type", "any") => None,
            None => return Ok(None),
        };
        let is_wanted = |tool: &Node| unwrap(*tool).get("name").is_some_and(|own| name.is_none_or(|name| name == own));
        let tool =
            items(self.body, "tools").find(is_wanted).ok_or("the forced tool is not among the request's tools")?;
        let schema = at(unwrap(tool), &["parameters"]).or(at(tool, &["input_schema"]));
        let is_custom = has(tool, "type", "custom") && schema.is_none();
        let arguments = match schema.filter(|schema| schema.as_bytes() != b"{}") {
            Some(schema) => value_for_schema(schema.as_bytes(), &self.key)?,
            None if is_custom => self.text(None)?,
            None => "{}".into(),
        };
        let name = unwrap(tool).get("name").and_then(Node::as_str).unwrap_or_default().into();
        Ok(Some(ToolCall { name, arguments, is_custom }))
    }
}

fn whole(value: impl ToString) -> Answer {
    Answer::http(200, "application/json", value.to_string())
}

/// A stream in which each event is named after its `type`, if it has one.
fn stream(events: impl IntoIterator<Item = Value>, ending: &str) -> Answer {
    let frame = |event: Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    Answer::http(200, "text/event-stream", events.into_iter().map(frame).collect::<String>() + ending)
}

/// An object with some of its members replaced.
fn with(base: &Value, changes: Value) -> Value {
    let mut members = base.as_object().cloned().unwrap_or_default();
    members.extend(changes.as_object().cloned().unwrap_or_default());
    members.into()
}

/// A fixed sequence of choices for each seed.
struct Random(u64);

impl Random {
    fn new(seed: &Id) -> Self {
        Self(seed.as_bytes().first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes)))
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound.max(1)
    }
}
