//! The identity function for data: the same content gets the same ID on every machine, different
//! content never does, and a value that cannot be identified is refused.
//!
//! ```
//! use std::collections::HashMap;
//!
//! let from_value = canonid::content_id(&HashMap::from([("b", 1), ("a", 2)]))?;
//! let from_text = canonid::content_id_json(r#"{ "a": 2, "b": 1 }"#)?;
//! assert_eq!(from_value, from_text);
//! assert!(canonid::content_id(&f64::NAN).is_err());
//! # Ok::<(), canonid::Error>(())
//! ```
//!
//! The functions at the top level cover the default profiles; [`Profile`] has the same calls for
//! all three. A new kind of input is added by driving a [`Writer`], which alone knows key order,
//! number spelling, escaping and limits.

mod batch;
mod diff;
mod error;
mod id;
mod json;
#[doc(hidden)]
pub mod memory;
mod node;
mod path;
mod profile;
mod select;
mod ser;
mod sha;
mod simd;
pub mod tag;
mod text;
mod writer;

pub use batch::Batch;
pub use diff::{Change, Difference, diff};
pub use error::{Error, ErrorKind, Position, Result};
pub use id::{Id, ParseIdError};
pub use node::{Kind, Node};
pub use path::{ParsePathError, Path, Quoted, Segment};
pub use profile::{ParseProfileError, Profile};
pub use select::Missing;
pub use simd::Backend;
pub use text::{Text, normalize_text};
pub use writer::{Shape, Writer};

use serde::Serialize;

/// The most containers that may be nested in one another.
pub const MAX_DEPTH: usize = 100;
/// The most digits that an integer may have.
pub const MAX_INTEGER_DIGITS: usize = 4300;
/// The most bytes of canonical text that one value may have.
pub const MAX_TEXT_BYTES: usize = 1 << 30;

/// The content ID of a value: that of the JSON text which serde_json would write for it.
pub fn content_id<T: Serialize + ?Sized>(value: &T) -> Result<Id> {
    Profile::Content.id(value)
}

/// The content IDs of many values, hashed several at a time.
pub fn content_ids<T: Serialize>(values: impl IntoIterator<Item = T>) -> Result<Vec<Id>> {
    Profile::Content.ids(values)
}

/// The text that [`content_id`] hashes.
pub fn content_json<T: Serialize + ?Sized>(value: &T) -> Result<String> {
    Profile::Content.text(value)
}

/// The content ID of the one value in a JSON text.
pub fn content_id_json(json: impl AsRef<[u8]>) -> Result<Id> {
    Profile::Content.id_json(json)
}

/// The content IDs of many JSON texts, hashed several at a time.
pub fn content_ids_json<T: AsRef<[u8]>>(texts: impl IntoIterator<Item = T>) -> Result<Vec<Id>> {
    Profile::Content.ids_json(texts)
}

/// The text that [`content_id_json`] hashes.
pub fn canonicalize_json(json: impl AsRef<[u8]>) -> Result<String> {
    Profile::Content.text_json(json)
}

/// The structural digest of a value, which keeps apart what JSON would merge. For several parts,
/// use [`digest_of!`].
pub fn digest_of<T: Serialize + ?Sized>(value: &T) -> Result<Id> {
    Profile::Digest.id(value)
}

/// The text that [`digest_of()`] hashes.
pub fn canonical_json<T: Serialize + ?Sized>(value: &T) -> Result<String> {
    Profile::Digest.text(value)
}

/// Where two values differ. The list is empty exactly when their digests are equal.
pub fn explain<A, B>(a: &A, b: &B, show_values: bool) -> Result<Vec<Difference>>
where
    A: Serialize + ?Sized,
    B: Serialize + ?Sized,
{
    let (a, b) = (canonical_json(a)?, canonical_json(b)?);
    Ok(diff(Node::new(a.as_bytes()), Node::new(b.as_bytes()), Profile::Digest, show_values))
}

/// The structural digest of several parts, as Python's `digest_of(*parts)` gives it.
///
/// ```
/// let digest = canonid::digest_of!("a", "b")?;
/// assert!(digest.to_string().starts_with("7cfa7d88"));
/// # Ok::<(), canonid::Error>(())
/// ```
#[macro_export]
macro_rules! digest_of {
    ($($part:expr),* $(,)?) => {
        $crate::Writer::with($crate::Profile::Digest, |writer| {
            writer.id(|_writer| {
                $(_writer.serialize(&$part)?; _writer.end_part();)*
                Ok(())
            })
        })
    };
}
