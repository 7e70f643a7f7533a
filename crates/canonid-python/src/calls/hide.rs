//! Keeping credentials out of the stored text of a call's arguments.

use canonid::{Id, Kind, Node};
use canonid_replay::secrets::is_credential;

/// A request with a hash in place of each credential, or `None` if it holds none. The hash stays
/// in the key, since a function such as `check(password)` does depend on it.
pub fn hide_credentials(text: &[u8]) -> Option<Vec<u8>> {
    let mut found = Vec::new();
    find(Node::new(text).get("arguments")?, &mut found);
    if found.is_empty() {
        return None;
    }
    let (mut hidden, mut copied) = (Vec::with_capacity(text.len()), 0);
    for secret in found {
        let start = secret.as_ptr().addr() - text.as_ptr().addr();
        hidden.extend_from_slice(&text[copied..start]);
        let hash = Id::sha256(&[b"canonid credential\0", secret].concat());
        hidden.extend_from_slice(format!(r#"{{"$canonid":["hidden","{hash}"]}}"#).as_bytes());
        copied = start + secret.len();
    }
    hidden.extend_from_slice(&text[copied..]);
    Some(hidden)
}

fn find<'a>(node: Node<'a>, found: &mut Vec<&'a [u8]>) {
    let mut visit = |name: Option<Node>, value: Node<'a>| {
        let is_short = |name: &Node| name.as_bytes().len() < 128;
        let is_named = name.filter(is_short).and_then(Node::as_str).is_some_and(|name| is_credential(&name));
        if (is_named && !matches!(value.kind(), Kind::Null | Kind::Bool)) || looks_like_a_key(value.as_bytes()) {
            found.push(value.as_bytes());
        } else if matches!(value.kind(), Kind::Array | Kind::Object) {
            find(value, found);
        }
    };
    node.members().for_each(|(name, value)| visit(Some(name), value));
    // Headers often come as pairs of a name and a value.
    let mut first = None;
    for (index, item) in node.items().enumerate() {
        visit(first.filter(|_| index == 1), item);
        first = Some(item);
    }
}

fn looks_like_a_key(literal: &[u8]) -> bool {
    let token = literal.strip_prefix(b"\"sk-").or_else(|| literal.strip_prefix(b"\"Bearer "));
    token.is_some_and(|token| token.len() > 8 && !token.contains(&b' '))
}
