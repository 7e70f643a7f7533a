//! Comparing runs, on logs that are written directly.

use canonid_replay::{
    Answer, Kind, Mode, Outcome, Request, Store,
    compare::{Comparison, Finding},
};

type Logged = (Request, Outcome, Answer);

fn called(arguments: &str, answer: &str) -> Logged {
    (Request::function("f", format!(r#"{{"arguments":{arguments}}}"#)), Outcome::Called, Answer::json(answer))
}

fn compare_ending(runs: [Vec<Logged>; 2], statuses: [Option<i32>; 2]) -> Comparison {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path().join("calls.db")).unwrap();
    for ((name, calls), status) in ["legacy", "new"].into_iter().zip(runs).zip(statuses) {
        let run = store.start_run(Some(name), Mode::Record).unwrap();
        for (request, outcome, answer) in calls {
            run.log(&request, 0, outcome, &answer).unwrap();
        }
        status.map(|status| run.finish(status).unwrap());
    }
    store.compare("legacy", "new", false).unwrap()
}

fn compare(legacy: Vec<Logged>, new: Vec<Logged>) -> Comparison {
    compare_ending([legacy, new], [Some(0); 2])
}

#[test]
fn order_does_not_count_and_repeats_do() {
    let [a, b, c] = [called("1", "1"), called("1", "2"), called("2", "3")];
    assert!(compare(vec![a.clone(), b.clone(), c.clone()], vec![c.clone(), b.clone(), a.clone()]).is_parity());
    let fewer = compare(vec![a.clone(), a.clone(), c.clone()], vec![b, c]);
    assert_eq!([Finding::AnswerDiffers, Finding::Missing, Finding::Match].map(|it| fewer.count(it)), [1; 3]);
}

#[test]
fn equal_calls_are_not_enough() {
    let with = |outcome| vec![(Request::function("f", "null"), outcome, Answer::default())];
    for (calls, statuses, objection) in [
        (vec![], [Some(0); 2], "made no call"),
        (with(Outcome::Called), [Some(0), None], "is unfinished"),
        (with(Outcome::Called), [Some(0), Some(3)], "differ: 0 and 3"),
        (with(Outcome::Undigested), [Some(0); 2], "could not be digested"),
        (with(Outcome::Missed), [Some(0); 2], "found no recording"),
    ] {
        let comparison = compare_ending([calls.clone(), calls], statuses);
        assert!(!comparison.is_parity() && comparison.objections[0].contains(objection), "{objection}");
    }
}

#[test]
fn a_functions_id_field_is_part_of_its_answer() {
    assert!(!compare(vec![called("1", r#"{"id":1}"#)], vec![called("1", r#"{"id":2}"#)]).is_parity());
}

#[test]
fn after_a_prompt_edit_each_request_is_paired_with_its_own_item() {
    let rubric: String = (0..200).map(|rule| format!("Rule {rule} applies. ")).collect();
    let run = |prompt| {
        let prompt = format!("{rubric}{prompt}");
        (0..500).map(move |item| called(&format!(r#"{{"item":"Is {item} prime?","prompt":"{prompt}"}}"#), "0"))
    };
    let comparison = compare(run("Be fair.").collect(), run("Be strict.").rev().collect());
    assert_eq!(comparison.count(Finding::RequestDiffers), 500);
    for pair in comparison.pairs {
        assert_eq!(Vec::from_iter(pair.in_request.iter().map(ToString::to_string)), ["$.arguments.prompt: value"]);
    }
}

#[test]
fn evidence_hides_a_mappings_keys_even_if_they_are_numbers() {
    let run = |value| vec![called(&format!(r#"{{"scores":{{"$canonid":["dict",[[8675309,{value}]]]}}}}"#), "0")];
    assert!(compare(run(1), run(2)).evidence().contains(r#""path":"$.arguments.scores[*]""#));
}

fn streamed(events: impl IntoIterator<Item = String>) -> Vec<Logged> {
    let body: String = events.into_iter().map(|event| format!("data: {event}\n\n")).collect();
    let answer = Answer { status: 200, headers: "content-type: text/event-stream\n".into(), ..Answer::json(body) };
    vec![(Request { kind: Kind::Http, name: "POST /".into(), text: "{}".into() }, Outcome::Called, answer)]
}

#[test]
fn a_tool_calls_chunking_does_not_count_and_its_arguments_do() {
    let chat = |id: &str, pieces: &[&str]| {
        let call = |piece| format!(r#"{{"index":0,"id":"{id}","function":{{"arguments":{piece:?}}}}}"#);
        streamed(
            pieces
                .iter()
                .map(|piece| format!(r#"{{"choices":[{{"index":0,"delta":{{"tool_calls":[{}]}}}}]}}"#, call(piece))),
        )
    };
    let message = |id: &str, pieces: &[&str]| {
        let start =
            format!(r#"{{"type":"content_block_start","index":0,"content_block":{{"id":"{id}","input":{{}}}}}}"#);
        let delta =
            |piece| format!(r#"{{"type":"content_block_delta","index":0,"delta":{{"partial_json":{piece:?}}}}}"#);
        streamed([start].into_iter().chain(pieces.iter().map(delta)))
    };
    for stream in [chat, message] as [fn(&str, &[&str]) -> Vec<Logged>; 2] {
        assert!(compare(stream("a", &[r#"{"id"#, r#"":1}"#]), stream("b", &[r#"{"id":1}"#])).is_parity());
        assert!(!compare(stream("a", &[r#"{"id":1"#, "}"]), stream("a", &[r#"{"id":2"#, "}"])).is_parity());
    }
}
