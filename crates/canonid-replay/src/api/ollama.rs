//! Ollama's own API.

use canonid::{Kind, Node};
use serde_json::{Value, json};

use super::{Api, Endpoint, Event, by_temperature, openai};
use crate::{
    Answer,
    compare::stream::{Assembly, merge},
    http::{
        Policy::{OneAnswer, Sampled, Stateful},
        at,
        inspect::Reading,
        items,
    },
    stub::{Question, unit_vectors, whole, with},
};

pub(super) const API: Api = Api {
    variables: &["OLLAMA_API_BASE", "OLLAMA_BASE_URL"],
    // `ollama serve` listens there.
    fixed_variables: &["OLLAMA_HOST"],
    endpoints: &[
        Endpoint::new("/api/chat", Sampled, read_generation).stub(stub_generation),
        Endpoint::new("/api/generate", Sampled, read_generation).stub(stub_generation),
        Endpoint::new("/api/embed", OneAnswer, read_embeddings).stub(stub_embeddings),
        Endpoint::new("/api/embeddings", OneAnswer, read_embeddings).stub(stub_embeddings),
        // Frameworks ask this before a call. It is a POST, but changes nothing.
        Endpoint::new("/api/show", Stateful, |it, json| openai::read_member(it, json, "details")),
    ],
    policy: |name, value| by_temperature(value.get("temperature").filter(|_| name == "options")),
    volatile_paths: &[
        "eval_duration",
        "load_duration",
        "message.tool_calls[*].id",
        "prompt_eval_duration",
        "total_duration",
    ],
    assemble,
    ..Api::NOTHING
};

const DIMENSIONS: u64 = 768;

fn read_generation(reading: &mut Reading, json: Node) {
    reading.note_model(json.get("model"));
    reading.has_answer |= at(json, &["message"]).or_else(|| at(json, &["response"])).is_some();
    reading.is_closed |= json.get("done").and_then(Node::as_bool) == Some(true);
    reading.count(Some(json), &["prompt_eval_count", "eval_count"]);
    // `load` and `unload` are not among them, as those calls are made for their effect.
    reading.end_for(json.get("done_reason"), "stop length", "");
}

fn read_embeddings(reading: &mut Reading, json: Node) {
    reading.count(Some(json), &["prompt_eval_count"]);
    reading.complete_if(items(json, "embeddings").chain(items(json, "embedding")).next().is_some());
}

fn assemble(assembly: &mut Assembly, _: &str, mut event: Event) -> Option<Event> {
    let Some(is_done) = event.get("done").and_then(Value::as_bool) else { return Some(event) };
    assembly.is_done |= is_done;
    let texts = json!({"response": event.remove("response"), "thinking": event.remove("thinking")});
    merge(&mut assembly.whole, texts, true);
    merge(&mut assembly.whole, event.into(), false);
    None
}

fn stub_generation(question: &Question) -> Result<Answer, String> {
    let format = at(question.body, &["format"]);
    let schema = format.filter(|format| format.kind() == Kind::Object).map(Node::as_bytes);
    let text = question.text_for(schema, format.is_some_and(|format| format.is_str("json")))?;
    let content = match question.request.name.ends_with("/chat") {
        true => json!({"message": {"role": "assistant", "content": text}}),
        false => json!({"response": text}),
    };
    let rest = json!({
        "model": question.model(), "created_at": "1970-01-01T00:00:00Z", "done": true, "done_reason": "stop",
        "prompt_eval_count": 0, "eval_count": 0,
    });
    let answer = with(&rest, content);
    Ok(match question.body.get("stream").and_then(Node::as_bool) {
        Some(false) => whole(answer),
        _ => Answer::http(200, "application/x-ndjson", format!("{answer}\n")),
    })
}

fn stub_embeddings(question: &Question) -> Result<Answer, String> {
    let dimensions = question.body.get("dimensions").and_then(Node::as_u64).unwrap_or(DIMENSIONS);
    if let Some(prompt) = at(question.body, &["prompt"]) {
        return Ok(whole(format!(r#"{{"embedding":{:?}}}"#, unit_vectors(&[prompt], dimensions)?.concat())));
    }
    let input = question.body.get("input").ok_or("the request has no input")?;
    let inputs = if input.kind() == Kind::Array { input.items().collect() } else { vec![input] };
    Ok(whole(format!(r#"{{"model":{},"embeddings":{:?}}}"#, question.model(), unit_vectors(&inputs, dimensions)?)))
}
