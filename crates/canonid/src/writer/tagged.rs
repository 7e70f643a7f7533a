//! The `digest` profile's form for values that are not plain JSON.

use super::{Writer, string::hex_pair};
use crate::{Id, Result, Text, tag};

impl Writer {
    /// Writes `{"$canonid":[name, ...]}`, where `write` writes the content and perhaps the parts.
    /// The tag's own brackets do not count toward the depth limit.
    #[inline]
    pub fn tagged<'a>(&mut self, name: impl Into<Text<'a>>, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.begin_tagged(name.into())?;
        write(self)?;
        self.end_tagged()
    }

    #[inline]
    pub(crate) fn begin_tagged(&mut self, name: Text) -> Result<()> {
        self.out.extend_from_slice(tag::OPENING);
        self.string(name)
    }

    #[inline]
    pub(crate) fn end_tagged(&mut self) -> Result<()> {
        self.out.pop();
        self.out.extend_from_slice(b"]},");
        self.checkpoint()
    }

    /// Writes binary content as a string: its hex digits, or `sha256:` and its hash if it is long.
    pub fn binary(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() > tag::INLINE_BYTES {
            return self.binary_hash(Id::sha256(bytes));
        }
        self.out.push(b'"');
        self.out.extend(bytes.iter().flat_map(|&byte| hex_pair(byte)));
        self.out.push(b'"');
        self.end_value()
    }

    /// Writes binary content longer than [`tag::INLINE_BYTES`], given its SHA-256.
    pub fn binary_hash(&mut self, hash: Id) -> Result<()> {
        self.out.extend_from_slice(b"\"sha256:");
        self.out.extend_from_slice(&hash.hex());
        self.out.push(b'"');
        self.end_value()
    }
}
