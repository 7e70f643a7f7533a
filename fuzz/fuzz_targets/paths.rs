//! A path on the first line and a JSON text after it: paths print as they parse, and select canonical text.
#![no_main]

use canonid::{Node, Path, Profile, Segment, canonicalize_json, diff};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (line, json) = input.split_once('\n').unwrap_or((input, "null"));
    let as_key = Path(vec![Segment::Key(line.into())]);
    let path = line.parse().unwrap_or_else(|_| as_key.clone());
    for path in [&path, &as_key] {
        assert_eq!(path.to_string().parse().as_ref(), Ok(path));
        assert!(!path.shortened().contains(char::is_control));
    }

    // `Node` promises not to panic on text that no writer produced.
    let _ = Node::new(json.as_bytes()).select(&path, &mut Vec::new());
    diff(Node::new(json.as_bytes()), Node::new(line.as_bytes()), Profile::Digest, true);

    let Ok(text) = canonicalize_json(json) else { return };
    let (node, mut selected, mut rest, mut found) = (Node::new(text.as_bytes()), Vec::new(), Vec::new(), [false]);
    if node.select(&path, &mut selected).is_ok() {
        assert_eq!(canonicalize_json(&selected).unwrap().as_bytes(), selected);
    }
    node.without(&[path], &mut found, &mut rest);
    assert_eq!(canonicalize_json(&rest).unwrap().as_bytes(), rest);
    assert_eq!(found, [!diff(node, Node::new(&rest), Profile::Content, false).is_empty()]);
});
