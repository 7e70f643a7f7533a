//! Reads a JSONL file and prints each contender's best time per record, in nanoseconds, as JSON.

use std::{collections::BTreeMap, error::Error, hint::black_box, time::Instant};

use canonid::{Batch, Id, Profile};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

type Contender<'a> = (&'static str, Box<dyn Fn() + 'a>);

#[derive(Serialize, Deserialize)]
struct Question {
    question: String,
    answer: String,
    meta: Meta,
    tags: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Meta {
    source: String,
    level: u8,
    score: f64,
}

fn each<'a, T, R>(items: &'a [T], run: impl Fn(&T) -> R + 'a) -> Box<dyn Fn() + 'a> {
    Box::new(move || items.iter().for_each(|item| drop(black_box(run(item)))))
}

fn scan(jsonl: &str) -> Vec<Id> {
    let (mut batch, mut ids, mut rest) = (Batch::new(Profile::Content), Vec::new(), jsonl.trim_end());
    while !rest.is_empty() {
        batch.push(|writer| writer.json_prefix(rest).map(|end| rest = &rest[end..])).expect("valid JSON");
        if batch.is_full() {
            batch.drain_into(&mut ids);
        }
    }
    batch.drain_into(&mut ids);
    ids
}

fn race<T: Serialize + for<'de> Deserialize<'de>>(jsonl: &str) -> Result<(), Box<dyn Error>> {
    let records = jsonl.lines().map(serde_json::from_str).collect::<Result<Vec<T>, _>>()?;
    let texts = records.iter().map(canonid::content_json).collect::<Result<Vec<_>, _>>()?;
    let expected: Vec<_> = texts.iter().map(|text| Id::sha256(text.as_bytes())).collect();
    assert!(scan(jsonl) == expected && canonid::content_ids(&records)? == expected);
    assert!(records.iter().zip(&expected).all(|(record, id)| canonid::content_id(record).ok() == Some(*id)));

    let contenders: [Contender; 6] = [
        ("serde_jcs", each(&records, |record| serde_jcs::to_vec(record).map(Sha256::digest).expect("JSON"))),
        (
            "canonicalizer",
            each(&records, |record| serde_json_canonicalizer::to_vec(record).map(Sha256::digest).expect("JSON")),
        ),
        ("floor", each(&texts, |text| Sha256::digest(text))),
        ("one", each(&records, canonid::content_id)),
        ("batch", Box::new(|| drop(black_box(canonid::content_ids(&records))))),
        ("text", Box::new(|| drop(black_box(scan(jsonl))))),
    ];
    let only = std::env::var("ONLY").ok();
    let mut best = BTreeMap::new();
    for _ in 0..if only.is_some() { 30 } else { 3 } {
        for (name, run) in contenders.iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only.contains(name))) {
            let start = Instant::now();
            run();
            let nanoseconds = start.elapsed().as_nanos() as f64 / records.len() as f64;
            best.entry(*name).and_modify(|best: &mut f64| *best = best.min(nanoseconds)).or_insert(nanoseconds);
        }
    }
    println!("{}", serde_json::to_string(&best)?);
    Ok(())
}

/// Arguments: the file, and `structs` to read it into derived types. `ONLY=one,text` is for profiling.
fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let jsonl = std::fs::read_to_string(arguments.next().ok_or("name a JSONL file")?)?;
    if arguments.next().is_some() { race::<Question>(&jsonl) } else { race::<Value>(&jsonl) }
}
