//! What HTTP requests and answers mean, as pure functions.

pub(crate) mod base;
pub(crate) mod body;
pub(crate) mod events;
pub(crate) mod headers;
pub(crate) mod inspect;
mod key;
mod policy;

pub use bytes::Bytes;
pub use hyper::{HeaderMap, Method};
pub(crate) use key::Sent;
pub use key::{Ignore, Keyed, request_key};
pub use policy::Policy;
pub use reqwest::Url;

use canonid::{Node, Profile, Writer};

/// Runs `read` on the canonical form of a JSON text, with a schema's `properties` in their order.
pub(crate) fn with_json<T>(json: &[u8], read: impl FnOnce(Node) -> T) -> canonid::Result<T> {
    Writer::with(Profile::Content, |writer| {
        writer.keep_property_order(true);
        writer.text(|writer| writer.json(json)).map(read)
    })
}

/// The value under a chain of keys, unless it is absent or null.
pub(crate) fn at<'a>(node: Node<'a>, keys: &[&str]) -> Option<Node<'a>> {
    keys.iter().try_fold(node, |node, key| node.get(key)).filter(|found| found.as_bytes() != b"null")
}

/// The elements of the array under `key`, if there is one.
pub(crate) fn items<'a>(node: Node<'a>, key: &str) -> impl Iterator<Item = Node<'a>> + use<'a> {
    node.get(key).into_iter().flat_map(Node::items)
}

/// Whether the value under `key` is the string `text`.
pub(crate) fn has(node: Node, key: &str, text: &str) -> bool {
    node.get(key).is_some_and(|value| value.is_str(text))
}
