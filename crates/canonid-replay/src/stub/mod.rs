//! Made-up answers, derived from a request's key alone.

mod schema;

use canonid::{Id, Node};
pub use schema::value_for_schema;
use serde_json::{Value, json};

use crate::{
    Answer, Request,
    api::Endpoint,
    http::{at, has, items},
};

/// Above OpenAI's limits of 2,048 inputs and 3,072 dimensions.
const MAX_EMBEDDING_NUMBERS: u64 = 1 << 24;
pub(crate) const NO_SUCH_TOOL: &str = "the forced tool is not among the request's tools";

/// An answer to an HTTP request in the form that its SDK expects, or the reason why there is none.
pub fn answer(request: &Request) -> Result<Answer, String> {
    let (method, path) = request.name.split_once(' ').unwrap_or_default();
    let stub = Endpoint::find(method, path).and_then(|(endpoint, _)| endpoint.stub);
    let (stub, body) = stub.zip(request.node().get("body")).ok_or("the stub answers only chats and embeddings")?;
    stub(&Question { request, body, key: request.key() })
}

pub(crate) struct Question<'a> {
    pub request: &'a Request,
    pub body: Node<'a>,
    key: Id,
}

/// A call of the tool that a request forces.
pub(crate) struct ToolCall {
    pub name: String,
    pub namespace: Option<String>,
    /// JSON, or free text for a custom tool.
    pub arguments: String,
    pub is_custom: bool,
}

impl Question<'_> {
    pub fn id(&self, prefix: &str) -> String {
        format!("{prefix}stub{:.24}", self.key)
    }

    pub fn model(&self) -> Value {
        json!(self.body.get("model").and_then(Node::as_str).unwrap_or("stub".into()))
    }

    pub fn is_on(&self, keys: &[&str]) -> bool {
        at(self.body, keys).and_then(Node::as_bool) == Some(true)
    }

    /// The text of the answer, in the format that is asked for.
    pub fn text(&self, format: Option<Node>) -> Result<String, String> {
        let schema = format.and_then(|format| at(format, &["json_schema", "schema"]).or(at(format, &["schema"])));
        self.text_for(schema.map(Node::as_bytes), format.is_some_and(|format| !has(format, "type", "text")))
    }

    /// A value for the schema, or else any JSON, or else free text.
    pub fn text_for(&self, schema: Option<&[u8]>, is_json: bool) -> Result<String, String> {
        let plain = format!("[stub answer {:.12}]", self.key);
        match schema {
            Some(schema) => value_for_schema(schema, &self.key),
            None if is_json => Ok(json!({"stub": plain}).to_string()),
            None => Ok(plain),
        }
    }

    /// A tool's arguments, as JSON.
    pub fn arguments(&self, schema: Option<&[u8]>) -> Result<String, String> {
        schema.filter(|schema| *schema != b"{}").map_or(Ok("{}".into()), |schema| value_for_schema(schema, &self.key))
    }

    /// OpenAI's two APIs and Anthropic's spell tools alike, but for a wrapper named after the tool's type.
    pub fn forced_tool(&self) -> Result<Option<ToolCall>, String> {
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
        let text = |tool: Node| unwrap(tool).get("name").and_then(Node::as_str).map(String::from);
        // Each tool, with the namespace that it is in. Naming a namespace forces its first tool.
        let mut tools = items(self.body, "tools").flat_map(|tool| {
            let alone = (!has(tool, "type", "namespace")).then_some((tool, None));
            items(tool, "tools").map(move |inner| (inner, Some(tool))).chain(alone)
        });
        let is_named = |tool: Node| unwrap(tool).get("name").is_some_and(|own| name.is_none_or(|name| name == own));
        let (tool, namespace) =
            tools.find(|&(tool, namespace)| is_named(tool) || namespace.is_some_and(is_named)).ok_or(NO_SUCH_TOOL)?;
        let schema = at(unwrap(tool), &["parameters"]).or(at(tool, &["input_schema"]));
        let is_custom = has(tool, "type", "custom") && schema.is_none();
        let arguments = if is_custom { self.text(None)? } else { self.arguments(schema.map(Node::as_bytes))? };
        Ok(Some(ToolCall {
            name: text(tool).unwrap_or_default(),
            namespace: namespace.and_then(text),
            arguments,
            is_custom,
        }))
    }
}

pub(crate) fn whole(value: impl ToString) -> Answer {
    Answer::http(200, "application/json", value.to_string())
}

/// A stream in which each event is named after its `type`, if it has one.
pub(crate) fn stream(events: impl IntoIterator<Item = Value>, ending: &str) -> Answer {
    let frame = |event: Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    Answer::http(200, "text/event-stream", events.into_iter().map(frame).collect::<String>() + ending)
}

/// An object with some of its members replaced.
pub(crate) fn with(base: &Value, changes: Value) -> Value {
    let mut members = base.as_object().cloned().unwrap_or_default();
    members.extend(changes.as_object().cloned().unwrap_or_default());
    members.into()
}

/// The text of a value, with `json` in place of the empty object under `name`. A [`Value`] would lose its order.
pub(crate) fn spliced(value: &Value, name: &str, json: &str) -> String {
    value.to_string().replacen(&format!(r#""{name}":{{}}"#), &format!(r#""{name}":{json}"#), 1)
}

/// Equal texts get equal vectors in whichever batch they come, as they do from a real model.
pub(crate) fn unit_vectors(texts: &[Node], dimensions: u64) -> Result<Vec<Vec<f32>>, String> {
    if dimensions.max(1).saturating_mul(texts.len() as u64) > MAX_EMBEDDING_NUMBERS {
        return Err(format!("the stub makes at most {MAX_EMBEDDING_NUMBERS} numbers for one request"));
    }
    let unit_vector = |text: &Node| {
        let mut random = Random::new(&Id::sha256(text.as_bytes()));
        let vector = Vec::from_iter((0..dimensions).map(|_| random.below(1 << 16) as f64 - 32767.5));
        let length = vector.iter().map(|number| number * number).sum::<f64>().sqrt();
        vector.into_iter().map(|number| (number / length) as f32).collect()
    };
    Ok(texts.iter().map(unit_vector).collect())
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
