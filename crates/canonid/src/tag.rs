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
/// Content: see [`Writer::binary`](crate::Writer::binary).
pub const BYTES: &str = "bytes";
/// Content: the value inside a `Some` that would otherwise read as `None`.
pub const SOME: &str = "Some";

/// Parts that hold more of a value's own state. They add no segment to a path.
pub const STATE_PARTS: [&str; 4] = ["base", "extra", "private", "slots"];

/// Binary content up to this many bytes is spelled out; longer content goes in as its SHA-256.
pub const INLINE_BYTES: usize = 64;

pub(crate) const OPENING: &[u8] = br#"{"$canonid":["#;
pub(crate) const KEY_LITERAL: &[u8] = br#""$canonid""#;
