//! The one writer. Every kind of input is turned into calls on it, and it alone knows key order,
//! number spelling, escaping and limits.
//!
//! Each value is written with a comma after it, which a closing bracket overwrites. So no caller
//! tracks "first element", and members can be reordered as plain byte ranges.

pub(crate) mod digits;
pub(crate) mod draft;
pub(crate) mod number;
mod object;
pub(crate) mod order;
mod output;
mod shape;
pub(crate) mod string;
mod tagged;

use std::cell::Cell;

pub use shape::Shape;

use crate::{Backend, ErrorKind, MAX_DEPTH, Node, Profile, Result, Segment, memory};

/// A writer that has grown past this is dropped after use rather than kept for the next call.
const KEPT_BYTES: usize = 4 << 20;

/// Turns values into canonical text or IDs. [`id`](Self::id) and [`text`](Self::text) each run a
/// closure that must write exactly one value. Reuse a writer: it then allocates nothing.
///
/// ```
/// use canonid::{Profile, Shape, Writer};
///
/// let columns = Shape::new(Profile::Content, ["question", "answer"])?;
/// let cells = ["2 + 2", "4"];
/// let mut writer = Writer::new(Profile::Content);
/// let text = writer.text(|w| w.object(&columns, |w, column| w.string(cells[column])))?;
/// assert_eq!(text.to_string(), r#"{"answer":"4","question":"2 + 2"}"#);
/// # Ok::<(), canonid::Error>(())
/// ```
pub struct Writer {
    pub(crate) out: Vec<u8>,
    profile: Profile,
    backend: Backend,
    depth: usize,
    keeps_property_order: bool,
    output: output::Output,
    objects: object::Objects,
    pub(crate) draft: draft::Draft,
}

impl Writer {
    /// A writer on the fastest back end.
    pub fn new(profile: Profile) -> Self {
        Self::with_backend(profile, Backend::chosen())
    }

    /// A writer on a given back end.
    pub fn with_backend(profile: Profile, backend: Backend) -> Self {
        Self {
            out: Vec::new(),
            profile,
            backend,
            depth: 0,
            keeps_property_order: false,
            output: output::Output::new(output::Mode::Keep, 0),
            objects: object::Objects::default(),
            draft: draft::Draft::default(),
        }
    }

    /// Lends out this thread's reusable writer. Calls may nest.
    #[inline]
    pub fn with<T>(profile: Profile, job: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static SPARE: Cell<Option<Box<Writer>>> = const { Cell::new(None) });
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        let mut writer = spare.unwrap_or_else(|| Box::new(Self::new(profile)));
        (writer.profile, writer.keeps_property_order) = (profile, false);
        let result = job(&mut writer);
        if writer.out.capacity() + writer.objects.capacity() + writer.draft.capacity() <= KEPT_BYTES {
            // This fails only while the thread ends, when there is no next call.
            let _ = SPARE.try_with(|spare| spare.set(Some(writer)));
        }
        result
    }

    /// The profile being written.
    #[inline]
    pub fn profile(&self) -> Profile {
        self.profile
    }

    #[inline]
    pub(crate) fn backend(&self) -> Backend {
        self.backend
    }

    /// Keeps the given order in a JSON schema's `properties`, where order steers a model: an
    /// object under that key whose values are all objects or booleans. The result is a request's
    /// key, not a content ID.
    pub fn keep_property_order(&mut self, keep: bool) {
        self.keeps_property_order = keep;
    }

    /// Writes `null`.
    #[inline]
    pub fn null(&mut self) -> Result<()> {
        self.out.extend_from_slice(b"null,");
        self.checkpoint()
    }

    /// Writes `true` or `false`.
    #[inline]
    pub fn bool(&mut self, value: bool) -> Result<()> {
        self.out.extend_from_slice(if value { b"true,," } else { b"false," });
        self.out.truncate(self.out.len() - usize::from(value));
        self.checkpoint()
    }

    /// Writes a value whose canonical text, in this profile, is already known. Its depth is not
    /// counted again.
    #[inline]
    pub fn node(&mut self, node: Node) -> Result<()> {
        memory::reserve(&mut self.out, node.as_bytes().len() + 1)?;
        self.out.extend_from_slice(node.as_bytes());
        self.end_value()
    }

    /// Writes `<name:text>`, a spelling that no JSON value has, for a type that JSON lacks. Both
    /// parts are limited to ASCII letters, digits and `+-.:/_`.
    pub fn extension(&mut self, name: &str, text: &str) -> Result<()> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.:/_".contains(&byte);
        if name.contains(':') || !name.bytes().chain(text.bytes()).all(is_allowed) {
            return Err(ErrorKind::Invalid("an extension's spelling holds a reserved character".into()).into());
        }
        for part in ["<", name, ":", text, ">"] {
            self.out.extend_from_slice(part.as_bytes());
        }
        self.end_value()
    }

    /// Writes an array of `length` elements, asking `element` to write each.
    #[inline]
    pub fn array(&mut self, length: usize, mut element: impl FnMut(&mut Self, usize) -> Result<()>) -> Result<()> {
        self.begin_array()?;
        for index in 0..length {
            element(self, index).map_err(|error| error.under(Segment::Index(index)))?;
        }
        self.end_array()
    }

    /// Opens an array whose length is not known yet.
    #[inline]
    pub fn begin_array(&mut self) -> Result<()> {
        self.open(b'[')
    }

    /// Closes the innermost array.
    #[inline]
    pub fn end_array(&mut self) -> Result<()> {
        self.close(b']')
    }

    #[inline(always)]
    fn open(&mut self, bracket: u8) -> Result<()> {
        if self.depth >= self.output.depth_limit {
            return Err(ErrorKind::TooDeep.into());
        }
        self.depth += 1;
        self.out.push(bracket);
        Ok(())
    }

    #[inline(always)]
    fn close(&mut self, bracket: u8) -> Result<()> {
        self.depth -= 1;
        self.put_closer(bracket);
        self.checkpoint()
    }

    #[inline(always)]
    fn put_closer(&mut self, bracket: u8) {
        self.out.pop_if(|last| *last == b',');
        self.out.extend_from_slice(&[bracket, b',']);
    }

    #[inline(always)]
    pub(crate) fn end_value(&mut self) -> Result<()> {
        self.out.push(b',');
        self.checkpoint()
    }

    /// Runs `write` with `levels` more room under [`MAX_DEPTH`], for brackets that belong to a tag
    /// or a wrapper rather than to the value.
    #[inline]
    pub fn uncounted(&mut self, levels: usize, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        // The cap keeps the stack safe from a caller whose uncounted levels form a cycle.
        let limit = self.output.depth_limit;
        self.output.depth_limit = (limit + levels).min(4 * MAX_DEPTH);
        let result = write(self);
        self.output.depth_limit = limit;
        result
    }
}
