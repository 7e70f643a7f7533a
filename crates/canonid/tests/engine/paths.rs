//! Paths, what they select and leave out, and the diff that reports them.

use canonid::{Node, Path, Profile, Segment, diff, explain};
use serde_json::json;

use crate::{
    generate,
    twin::{self, Value},
};

const ROW: Node = Node::new(br#"{"a.b":"]\"\\","m":[{"c":1,"r":"x"},{"c":[2,3],"r":"y"}],"n":null,"q\n":{}}"#);

fn path(text: &str) -> Path {
    text.parse().unwrap()
}

#[test]
fn paths_parse_as_users_type_them() {
    for (typed, printed) in [
        ("$", "$"),
        ("messages[0].content", "$.messages[0].content"),
        (".a[*]", "$.a[*]"),
        ("[1]", "$[1]"),
        (r#"meta["a.b"]"#, r#"$.meta["a.b"]"#),
        (r#"["\u0061"]"#, "$.a"),
        ("Question Text", r#"$["Question Text"]"#),
        ("$ref", r#"$["$ref"]"#),
        ("7", r#"$["7"]"#),
        ("a\u{1b}\u{202e}", r#"$["a\u001b\u202e"]"#),
    ] {
        assert_eq!(path(typed).to_string(), printed);
    }
    for wrong in ["", "a.", "a..b", "a[", "a[]", "a[-1]", "a[x]", "a[0]b", "a['b']", r#"a["b]"#, r#"a["\x"]"#] {
        assert!(wrong.parse::<Path>().unwrap_err().to_string().contains("is not a path"), "{wrong}");
    }
}

#[test]
fn any_path_reads_back_from_its_printed_form() {
    let mut rng = generate::rng();
    for _ in 0..2000 {
        let key = generate::key(&mut rng).into_iter().filter_map(char::from_u32).collect();
        let original = Path(vec![Segment::Key(key), generate::pick(&mut rng, &[Segment::Each, Segment::Index(12)])]);
        assert_eq!(path(&original.to_string()), original);
    }
}

#[test]
fn select_gives_the_value_or_the_step_that_failed() {
    let select = |text| {
        let mut out = Vec::new();
        ROW.select(&path(text), &mut out)
            .map_or_else(|missing| format!("no {}", missing.path), |()| Node::new(&out).to_string())
    };
    for (text, expected) in [
        (r#"["a.b"]"#, r#""]\"\\""#),
        ("m[1].c[0]", "2"),
        ("m[*].r", r#"["x","y"]"#),
        ("n", "null"),
        (r#"["q\n"]"#, "{}"),
        ("m[*].c[*]", "no $.m[0].c[*]"),
        ("m[2].c", "no $.m[2]"),
        ("n.x.y", "no $.n.x"),
    ] {
        assert_eq!(select(text), expected);
    }
}

#[test]
fn without_counts_indexes_before_removing_any() {
    let paths = [r#"["a.b"]"#, "m[*].r", "m[0]", "m[1].c[1]", "absent", "n[0]", r#"["q\n"]"#].map(path);
    let (mut found, mut out) = ([false; 7], Vec::new());
    ROW.without(&paths, &mut found, &mut out);
    assert_eq!(Node::new(&out).to_string(), r#"{"m":[{"c":[2]}],"n":null}"#);
    assert_eq!([found[0], found[1], found[2], found[3], found[6]], [true; 5]);
    assert_eq!(found[4..6], [false; 2]);
}

#[test]
fn explain_names_each_change_and_shows_values_only_on_request() {
    let a = json!({"gone": 1, "list": [1, 2], "same": {}, "type": 1, "value": {"x": "a"}});
    let b = json!({"list": [1, 2, 3], "new": 1, "same": {}, "type": 1.0, "value": {"x": "b"}});
    let lines = |show_values| explain(&a, &b, show_values).unwrap().iter().map(ToString::to_string).collect::<Vec<_>>();
    assert_eq!(
        lines(false),
        ["$.gone: removed", "$.list[2]: added", "$.type: type integer -> float", "$.value.x: value", "$.new: added"]
    );
    assert_eq!(lines(true)[3], r#"$.value.x: value "a" -> "b""#);
}

#[test]
fn a_diff_is_empty_exactly_when_the_texts_are_equal() {
    let mut rng = generate::rng();
    let texts: Vec<_> =
        (0..150).filter_map(|round| generate::value(&mut rng, round % 6, true).text(Profile::Digest, false)).collect();
    for (a, b) in texts.iter().flat_map(|a| texts.iter().map(move |b| (a, b))) {
        assert_eq!(diff(Node::new(a.as_bytes()), Node::new(b.as_bytes()), Profile::Digest, false).is_empty(), a == b);
    }
}

#[test]
fn nodes_read_canonical_text_as_jiter_does() {
    fn rebuild(node: Node) -> Value {
        match node.kind().name() {
            "null" => Value::Null,
            "boolean" => Value::Bool(node.as_bool().unwrap()),
            "integer" => Value::Integer(node.to_string()),
            "float" => Value::Float(node.as_f64().unwrap()),
            "string" => Value::String(node.code_points().collect()),
            "array" => Value::Array(node.items().map(rebuild).collect()),
            _ => Value::Object(node.members().map(|(key, value)| (rebuild(key), rebuild(value))).collect()),
        }
    }
    let mut rng = generate::rng();
    for text in (0..400).filter_map(|round| generate::value(&mut rng, round % 30, false).text(Profile::Content, false))
    {
        let rebuilt = rebuild(Node::new(text.as_bytes()));
        assert_eq!(rebuilt.text(Profile::Content, false).as_ref(), Some(&text));
        if let twin::Parsed::Value(parsed) = twin::parse(text.as_bytes()) {
            assert_eq!(format!("{rebuilt:?}"), format!("{parsed:?}"));
        }
    }
}
