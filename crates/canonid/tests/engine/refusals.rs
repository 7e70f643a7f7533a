//! What a refusal says, and the small types around IDs.

use canonid::{ErrorKind, Id, MAX_TEXT_BYTES, Profile, Writer, content_id_json, normalize_text};

#[test]
fn refusals_of_json_text_name_path_line_and_column() {
    for (json, start) in [
        (&b"{\"a\": [1,\n  NaN]}"[..], "line 2, column 3, at $.a[1]: NaN or Infinity"),
        (b"[1.5, 2.5, 1e400]", "line 1, column 12, at $[2]: NaN or Infinity"),
        (b"[{\"b\": {\"x\": 1, \"x\": 2}}]", "line 1, column 23, at $[0].b: the key \"x\" occurs twice"),
        ("{\"é東\": tru}".as_bytes(), "line 1, column 8, at $.é東: malformed JSON: expected a value"),
        (b"{\"a\": 1, b: 2}", "line 1, column 10, at $: malformed JSON: expected a key"),
        (b"{\"a\": 1,}", "line 1, column 9, at $: malformed JSON: expected a key"),
        (b"{\"a\" 1}", "line 1, column 6, at $.a: malformed JSON: expected :"),
        (b"[1 2]", "line 1, column 4, at $[0]: malformed JSON: expected , or ]"),
        (b"[\"a\nb\"]", "line 1, column 4, at $[0]: malformed JSON: the line ends inside a string"),
        (b"\xef\xbb\xbf1\r\n2", "line 2, column 1, at $: malformed JSON: more text follows"),
        (b"{\"a\": [", "line 1, column 8, at $.a[0]: malformed JSON: the text ends"),
        (b"", "line 1, column 1, at $: malformed JSON: the text ends"),
        (b"[\n\"caf\xe9\"]", "line 2, column 5, at $: the text is not valid UTF-8"),
    ] {
        let message = content_id_json(json).unwrap_err().to_string();
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn a_message_is_short_and_shows_no_value() {
    let json = format!("{{\"{}\": [\"hunter2\", {}", "k".repeat(9000), "[".repeat(100_000));
    let error = content_id_json(json).unwrap_err();
    let message = error.to_string();
    assert_eq!(error.path().0.len(), 100);
    assert!(message.contains("nested more than 100 levels") && message.len() < 300 && !message.contains("hunter2"));
}

#[test]
fn the_size_limit_is_exact() {
    let count = |length| {
        Writer::new(Profile::Content).id(|writer| {
            writer.only_count();
            writer.array(1, |writer, _| writer.skip(length - 1))
        })
    };
    assert!(count(MAX_TEXT_BYTES).is_ok());
    assert_eq!(count(MAX_TEXT_BYTES + 1).unwrap_err().kind(), &ErrorKind::TooLarge);
}

#[test]
fn ids_print_parse_and_serialize_as_hex() {
    let hex = "cdab067e9f3beb32d1252cfd63e492592fecbf591b0d08cadb24bb17f3864246";
    let id = content_id_json(r#"{"b": 1, "a": "x"}"#).unwrap();
    assert_eq!((id.to_string().as_str(), hex.parse(), hex.to_uppercase().parse()), (hex, Ok(id), Ok(id)));
    assert_eq!(serde_json::from_value::<Id>(serde_json::to_value(id).unwrap()).unwrap(), id);
    for wrong in [&hex[1..], &hex.replace('c', "g"), &hex.replacen('c', "+", 1), &"é".repeat(32)] {
        assert!(wrong.parse::<Id>().is_err());
    }
}

#[test]
fn normalize_text_changes_only_line_ends() {
    assert_eq!(normalize_text("\u{feff} a\r\n\r\r\nb\n\u{2028}e\u{301} "), "\u{feff} a\n\n\nb\n\u{2028}e\u{301} ");
}
