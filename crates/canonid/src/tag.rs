//! The names that the writer and the diff share in the `digest` profile's tagged form,
//! `{"$canonid":[type, content]}` or `{"$canonid":[type, content, parts]}`.

/// The one reserved key. A plain object that holds it is written as a [`DICT`].
pub const KEY: &str = "$canonid";

/// Content: the members, in order.
pub const TUPLE: &str = "tuple";
/// Content: the members, sorted by their canonical bytes.
pub const SET: &str = "set";
/// Content: as for [`SET`].
pub const FROZENSET: &str = "frozenset";
/// Content: `[key, value]` pairs, sorted by their canonical bytes.
pub const DICT: &str = "dict";
/// Content: `[key, value]` pairs, in order.
pub const ORDERED_DICT: &str = "OrderedDict";
/// Content: the members, in order.
pub const DEQUE: &str = "deque";
/// Content: see [`Writer::binary`](crate::Writer::binary).
pub const BYTES: &str = "bytes";
/// Content: the value inside a `Some` that would otherwise read as `None`.
pub const SOME: &str = "Some";

/// The step into one of a value's parts. Those that hold more of its own state add none.
pub fn part_segment(name: &str) -> Option<crate::Segment> {
    let is_state = ["base", "extra", "members", "private", "reduced", "slots"].contains(&name);
    (!is_state).then(|| crate::Segment::Key(format!("__{name}__")))
}

/// Binary content up to this many bytes is spelled out; longer content goes in as its SHA-256.
pub const INLINE_BYTES: usize = 64;

/// Starts the name of every Rust type, and of no other.
pub(crate) const RUST_PREFIX: &str = "::";
pub(crate) const OPENING: &[u8] = br#"{"$canonid":["#;
pub(crate) const KEY_LITERAL: &[u8] = br#""$canonid""#;
