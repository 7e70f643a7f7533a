//! Fixed answers: the golden vectors, JSONTestSuite and the pairs of RFC 8785.

use std::{fs, path::PathBuf};

use canonid::{Profile, content_id_json};
use serde_json::{Value, value::RawValue};

use crate::check::{Checker, id_of};

fn checkout() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The name and bytes of each file in a folder of outside data. CI requires them; elsewhere there may be none.
fn outside_files(folder: &str) -> Vec<(String, Vec<u8>)> {
    let folder = checkout().join("../shared/data").join(folder);
    let Ok(entries) = fs::read_dir(&folder) else {
        assert!(std::env::var_os("CANONID_REQUIRE_DATA").is_none(), "{} is missing", folder.display());
        return Vec::new();
    };
    let files = entries.map(Result::unwrap);
    files.map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap())).collect()
}

#[test]
fn golden_vectors_as_text_and_through_serde() {
    let vectors: Vec<Value> = serde_json::from_slice(&fs::read(checkout().join("spec/vectors.json")).unwrap()).unwrap();
    let (mut checker, mut as_values) = (Checker::new(), 0);
    for vector in &vectors {
        let json = vector["json"].as_str().unwrap();
        let expected = |profile: Profile| {
            let result = &vector[profile.name()];
            let text = result["text"].as_str()?;
            assert_eq!(result["id"], id_of(text, profile).to_string());
            Some(text.to_owned())
        };
        checker.expect(&json, expected, |writer| writer.json(json.as_bytes()));
        checker.json(json.as_bytes());
        if let Ok(raw) = serde_json::from_str::<&RawValue>(json) {
            checker.expect(&json, expected, |writer| writer.serialize(raw));
        }
        // serde_json's tree cannot hold every vector: it loses big integers, `-0` and repeated keys.
        let canonical = expected(Profile::Content).unwrap_or_default();
        if let Ok(value) = serde_json::from_str::<Value>(&canonical)
            && !canonical
                .split(|c: char| !c.is_ascii_digit() && c != '.')
                .any(|run| run.len() > 15 && !run.contains('.'))
        {
            checker.expect(&json, expected, |writer| writer.serialize(&value));
            as_values += 1;
        }
    }
    assert!(as_values >= 20);
}

#[test]
fn json_test_suite() {
    let mut checker = Checker::new();
    for (name, json) in outside_files("JSONTestSuite/test_parsing") {
        checker.json(&json);
        match &name[..2] {
            "y_" => assert_eq!(content_id_json(&json).is_err(), name.contains("duplicated_key"), "{name}"),
            "n_" => assert!(content_id_json(&json).is_err(), "{name}"),
            _ => {}
        }
    }
    outside_files("JSONTestSuite/test_transform").iter().for_each(|(_, json)| checker.json(json));
}

#[test]
fn rfc_8785_pairs() {
    let (mut checker, outputs) = (Checker::of(&[Profile::Rfc8785]), outside_files("jcs/output"));
    for (name, input) in outside_files("jcs/input") {
        let (_, output) = outputs.iter().find(|(other, _)| *other == name).unwrap();
        for json in [&input, output] {
            checker.expect(&name, |_| String::from_utf8(output.clone()).ok(), |writer| writer.json(json));
        }
    }
}

#[test]
#[ignore = "megabytes through every back end and profile"]
fn real_documents() {
    let mut checker = Checker::new();
    outside_files("documents").iter().for_each(|(_, json)| checker.json(json));
}
