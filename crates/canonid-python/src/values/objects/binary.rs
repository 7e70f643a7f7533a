//! Binary content: bytes, buffers and the data of arrays.

use std::ops::Range;

use canonid::{ErrorKind, Id, MAX_TEXT_BYTES, Result, tag};
use hashbrown::HashMap;
use sha2::{Digest, Sha256};

use super::{Object, Out, access::Native, form::Form, unreadable, unsupported};
use crate::cpython::{Class, Strided};

/// Plain "array" is what a diff calls a list.
pub const ARRAY: &str = "array.array";
/// The most binary content that one value may hold, counting each distinct range of memory once.
const MAX_BINARY_BYTES: usize = 64 << 30;
/// The hash of this much content or more is remembered, in case the value refers to it again.
const REMEMBERED_BYTES: usize = 1 << 10;

/// Lengths that no range of memory has, for content that is known by its object's address.
const SCATTERED_LENGTH: usize = usize::MAX;
const SECRET_LENGTH: usize = usize::MAX - 1;

/// Memory is looked at only when it is written, since Python code may run, and move it, before that.
pub enum Content<'py> {
    Buffer(Class<'py>, Object<'py>),
    Array(Object<'py>),
}

#[derive(Default)]
pub struct Hashes<'py> {
    /// By address and length, with the object that keeps the address from being reused.
    known: HashMap<(usize, usize), (Id, Object<'py>)>,
    total: usize,
}

impl<'py> Hashes<'py> {
    /// For when code has run that may have written to the memory.
    pub fn forget(&mut self) {
        self.known.clear();
    }

    pub fn of_secret(&self, secret: &Object<'py>) -> Option<Id> {
        self.known.get(&(secret.as_ptr().addr(), SECRET_LENGTH)).map(|(hash, _)| *hash)
    }

    pub fn keep_secret(&mut self, secret: &Object<'py>, hash: Id) {
        self.known.insert((secret.as_ptr().addr(), SECRET_LENGTH), (hash, secret.clone()));
    }
}

/// A view that repeats its memory can stand for far more content than the machine holds.
pub fn check_size(memory: &Strided, bytes_per_item: usize) -> Result<usize> {
    let size = memory.count().saturating_mul(bytes_per_item);
    if size > MAX_TEXT_BYTES && size > memory.span() {
        let problem =
            "the array repeats its memory to a size above the limit of 1 GiB; digest the array it was broadcast from";
        return Err(ErrorKind::Invalid(problem.into()).into());
    }
    Ok(size)
}

impl<'py> Out<'_, 'py> {
    pub fn binary(&mut self, content: &Content<'py>) -> Result<()> {
        match content {
            Content::Array(array) => {
                let (memory, fields) = super::numpy::memory(array)?;
                self.memory(&memory, &fields)
            }
            Content::Buffer(base, object) => {
                let memory = Strided::of_buffer(base, object).ok_or_else(|| unreadable(object))?;
                self.memory(&memory, std::slice::from_ref(&(0..memory.item_size)))
            }
        }
    }

    fn memory(&mut self, memory: &Strided<'py>, fields: &[Range<usize>]) -> Result<()> {
        let size = check_size(memory, fields.iter().map(Range::len).sum())?;
        let whole = memory.contiguous().filter(|_| memory.is_whole(fields));
        if let Some(bytes) = whole.filter(|_| size < REMEMBERED_BYTES) {
            return self.writer.binary(bytes);
        }
        if size <= tag::INLINE_BYTES {
            let mut bytes = Vec::new();
            memory.for_each(fields, |piece| bytes.extend_from_slice(piece));
            return self.writer.binary(&bytes);
        }
        let key = whole.map_or((memory.owner.as_ptr().addr(), SCATTERED_LENGTH), |bytes| (bytes.as_ptr().addr(), size));
        let hashes = &mut self.walker.context.get_or_insert_default().hashes;
        if let Some((hash, _)) = hashes.known.get(&key) {
            return self.writer.binary_hash(*hash);
        }
        hashes.total = hashes.total.saturating_add(size);
        if hashes.total > MAX_BINARY_BYTES {
            let problem = "the binary content is above the limit of 64 GiB; digest the value in parts";
            return Err(ErrorKind::Invalid(problem.into()).into());
        }
        let mut hasher = Sha256::new();
        memory.for_each(fields, |piece| hasher.update(piece));
        let hash = Id::from_bytes(hasher.finalize().into());
        hashes.known.insert(key, (hash, memory.owner.clone()));
        self.writer.binary_hash(hash)
    }
}

pub fn shape<'py>(memory: &Strided) -> Form<'py> {
    Form::List(memory.shape.iter().map(|&length| Form::Integer(length as i64)).collect())
}

pub fn buffer<'py>(name: &'static str, native: Native<'_, 'py>) -> Result<Form<'py>> {
    let data = Form::Binary(Content::Buffer(native.base.clone(), native.object.clone()));
    if name.starts_with("byte") {
        return Ok(Form::tagged(name, data));
    }
    let memory = Strided::of_buffer(native.base, native.object).ok_or_else(|| unreadable(native.object))?;
    let code = memory.format.trim_start_matches(['@', '=', '<', '>', '!']);
    if code.len() != 1 || !"cbB?hHiIlLqQnNefduw".contains(code) {
        return Err(unsupported(
            native.object,
            "has a format that may hold pointers or padding; pass the object that it views",
        ));
    }
    // array's `u` and `w` export the same format.
    let format = if name == ARRAY { Form::Value(native.get("typecode")?) } else { Form::text(memory.format.clone()) };
    Ok(Form::tagged(
        name,
        Form::record([("data", Some(data)), ("format", Some(format)), ("shape", Some(shape(&memory)))]),
    ))
}

/// The position decides what an upload would send.
pub fn bytes_io<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    let bytes = native.call("getvalue")?;
    let data = Form::Binary(Content::Buffer(Class::of(&bytes), bytes));
    Ok(Form::tagged(
        "BytesIO",
        Form::record([("data", Some(data)), ("position", Some(Form::Value(native.call("tell")?)))]),
    ))
}
