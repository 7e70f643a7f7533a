//! Objects whose keys are known before their values: sorted and escaped once, used many times.

use super::{Writer, order, order::Member, string};
use crate::{Backend, Error, ErrorKind, MAX_TEXT_BYTES, Node, Profile, Result, Segment, Text, memory, tag};

/// Keys are copied in chunks of this size, so their buffer ends with as much padding.
const CHUNK: usize = 32;

/// A set of keys, prepared for one profile.
#[derive(Clone, Default)]
pub struct Shape {
    profile: Profile,
    /// Each key's literal and a colon, in the given order.
    text: Vec<u8>,
    /// Where each key starts in `text`, and where the last one ends.
    starts: Vec<u32>,
    /// The keys in canonical order; the payload is the given index.
    sorted: Vec<Member>,
    has_escapes: bool,
    /// The keys include the reserved one, so the object needs the tagged form.
    is_reserved: bool,
}

impl Shape {
    /// Prepares `keys`. A key that occurs twice is refused.
    pub fn new<'a>(profile: Profile, keys: impl IntoIterator<Item: Into<Text<'a>>>) -> Result<Self> {
        let mut shape = Self::default();
        shape.rebuild(profile, keys)?;
        Ok(shape)
    }

    /// Prepares other keys in the same memory. After an error the shape has no keys.
    pub fn rebuild<'a>(&mut self, profile: Profile, keys: impl IntoIterator<Item: Into<Text<'a>>>) -> Result<()> {
        self.profile = profile;
        self.fill(keys).inspect_err(|_| self.sorted.clear())
    }

    fn fill<'a>(&mut self, keys: impl IntoIterator<Item: Into<Text<'a>>>) -> Result<()> {
        let backend = Backend::chosen();
        self.text.clear();
        self.starts.clear();
        self.sorted.clear();
        (self.is_reserved, self.has_escapes) = (false, false);
        for (index, key) in keys.into_iter().enumerate() {
            let (start, key) = (self.text.len(), key.into());
            string::literal(backend, self.profile, key, &mut self.text)
                .map_err(|error| error.under_key(&key.lossy()))?;
            if self.text.len() > MAX_TEXT_BYTES {
                return Err(ErrorKind::TooLarge.into());
            }
            memory::headroom(&mut self.text)?;
            memory::headroom(&mut self.starts)?;
            memory::headroom(&mut self.sorted)?;
            self.is_reserved |= self.profile == Profile::Digest && &self.text[start..] == tag::KEY_LITERAL;
            self.starts.push(start as u32);
            let (member, verbatim) =
                (Member::new(start, self.text.len(), index), string::verbatim(key, self.text.len() - start));
            self.has_escapes |= verbatim.is_none() && self.text[start..].contains(&b'\\');
            self.sorted.push(verbatim.map_or(member, |source| member.with_prefix(source)));
            self.text.push(b':');
        }
        self.starts.push(self.text.len() as u32);
        self.text.extend_from_slice(&[0; CHUNK]);
        order::sort(&self.text, &mut self.sorted, self.has_escapes, self.profile).map(drop)
    }

    /// How many keys there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.sorted.len()
    }

    /// Whether there are no keys.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    /// The profile that the keys were prepared for.
    #[inline]
    pub fn profile(&self) -> Profile {
        self.profile
    }

    /// The memory held, in bytes.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.text.capacity() + self.sorted.capacity() * size_of::<Member>()
    }

    /// The given index of each key, in the order that they are written.
    pub fn order(&self) -> impl Iterator<Item = usize> {
        self.sorted.iter().map(|member| member.payload as usize)
    }

    /// Whether the key given at `index` is `key`.
    #[inline(always)]
    pub fn has_key(&self, index: usize, key: Text) -> bool {
        match key {
            Text::Utf8(key) if !self.has_escapes => {
                let (start, end) = (self.starts[index] as usize + 1, self.starts[index + 1] as usize - 2);
                &self.text[start..end] == key.as_bytes()
            }
            _ => self.has_spelled_key(index, key),
        }
    }

    #[inline(never)]
    fn has_spelled_key(&self, index: usize, key: Text) -> bool {
        self.key(index).code_points().eq(key.code_points())
    }

    fn key(&self, index: usize) -> Node<'_> {
        Node::new(&self.text[self.starts[index] as usize..self.starts[index + 1] as usize - 1])
    }

    #[cold]
    fn locate(&self, error: Error, index: usize) -> Error {
        if *error.kind() == ErrorKind::OutOfMemory { error } else { error.under(Segment::for_key(self.key(index))) }
    }
}

impl Writer {
    /// Writes an object with the keys of `shape`, asking `value` to write the value for each key's
    /// given index. The shape must have this writer's profile.
    #[inline(always)]
    pub fn object(&mut self, shape: &Shape, mut value: impl FnMut(&mut Self, usize) -> Result<()>) -> Result<()> {
        assert!(shape.profile == self.profile, "the shape was prepared for another profile");
        if shape.is_reserved || self.follows_properties_key() {
            return self.object_in_given_order(shape, &mut value);
        }
        self.open(b'{')?;
        for member in &shape.sorted {
            let (start, end) = (member.start as usize, member.key_end as usize + 1);
            match shape.text[start..].first_chunk::<CHUNK>() {
                Some(chunk) if end - start <= CHUNK => {
                    let length = self.out.len() + end - start;
                    self.out.extend_from_slice(chunk);
                    self.out.truncate(length);
                }
                _ => {
                    memory::reserve(&mut self.out, end - start)?;
                    self.out.extend_from_slice(&shape.text[start..end]);
                }
            }
            let index = member.payload as usize;
            value(self, index).map_err(|error| shape.locate(error, index))?;
        }
        self.close(b'}')
    }

    #[cold]
    fn object_in_given_order(
        &mut self,
        shape: &Shape,
        value: &mut dyn FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        self.begin_object()?;
        for index in 0..shape.len() {
            self.any_key(|writer| writer.node(shape.key(index)))?;
            value(self, index).map_err(|error| shape.locate(error, index))?;
        }
        self.end_object()
    }
}
