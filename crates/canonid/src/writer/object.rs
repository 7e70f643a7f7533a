//! Objects and sets whose members arrive one by one, and are put in order when they close.

use std::ops::Range;

use super::{Writer, order, order::Member, string};
use crate::{
    ErrorKind, Kind, Node, Profile, Result, Segment, Text, memory,
    simd::{Job, Kernel},
    tag,
};

/// An inner object above this size is not moved when it closes. Its order is noted, and applied
/// when the outermost one closes, so that deep nesting does not copy the same bytes at each level.
const MOVE_BYTES: usize = 1024;
/// Large ranges are copied back in pieces, so that they can be hashed as they go.
const PIECE: usize = 64 << 10;

#[derive(Clone, Copy)]
struct Frame {
    /// Just past the opening bracket.
    start: usize,
    first_member: usize,
    has_escapes: bool,
    /// A key is not a string, or is the reserved one.
    needs_pairs: bool,
    may_keep_order: bool,
}

/// An object whose members, `range` of the buffer, are to be read in the order of `spans`.
struct Deferred {
    range: Range<usize>,
    spans: Range<usize>,
}

#[derive(Default)]
pub(super) struct Objects {
    frames: Vec<Frame>,
    members: Vec<Member>,
    deferred: Vec<Deferred>,
    spans: Vec<(u32, u32)>,
    scratch: Vec<u8>,
}

impl Objects {
    #[inline]
    pub fn clear(&mut self) {
        self.frames.clear();
        self.members.clear();
        self.deferred.clear();
        self.spans.clear();
    }

    /// Whether all text in the buffer is in its final place.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.frames.is_empty()
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.scratch.capacity() + self.members.capacity() * size_of::<Member>()
    }

    pub fn keep_headroom(&mut self) -> Result<()> {
        memory::headroom(&mut self.members)?;
        memory::headroom(&mut self.deferred)
    }

    /// Takes the notes on everything from `start` on, outermost first.
    fn take_deferred(&mut self, start: usize) -> Notes {
        // They were noted as they closed, so those inside `start..` are the last.
        let first = self.deferred.partition_point(|deferred| deferred.range.end <= start);
        let mut deferred = self.deferred.split_off(first);
        let first_span = deferred.first().map_or(self.spans.len(), |deferred| deferred.spans.start);
        deferred.sort_unstable_by_key(|deferred| deferred.range.start);
        Notes { deferred, spans: self.spans.split_off(first_span), first_span }
    }
}

struct Notes {
    deferred: Vec<Deferred>,
    spans: Vec<(u32, u32)>,
    first_span: usize,
}

impl Notes {
    /// Hands `put` the pieces of `range` with every noted object in order. `text` starts at offset `base`.
    fn copy(
        &self,
        text: &[u8],
        base: usize,
        mut range: Range<usize>,
        put: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        loop {
            // Most members are too small to hold a noted object.
            if range.len() < MOVE_BYTES {
                return put(&text[range.start - base..range.end - base]);
            }
            // An object that starts where `range` does is the one that `range` is a member of.
            let next = self.deferred.partition_point(|deferred| deferred.range.start <= range.start);
            let object = self.deferred.get(next).filter(|object| object.range.start < range.end);
            let plain_end = object.map_or(range.end, |object| object.range.start);
            text[range.start - base..plain_end - base].chunks(PIECE).try_for_each(&mut *put)?;
            let Some(object) = object else { return Ok(()) };
            let spans = &self.spans[object.spans.start - self.first_span..object.spans.end - self.first_span];
            for (index, &(start, end)) in spans.iter().enumerate() {
                if index > 0 {
                    put(b",")?;
                }
                self.copy(text, base, start as usize..end as usize - 1, put)?;
            }
            range.start = object.range.end;
        }
    }
}

impl Writer {
    /// Opens an object. Write each member as a [`key`](Self::key) and then a value, in any order.
    #[inline]
    pub fn begin_object(&mut self) -> Result<()> {
        let may_keep_order = self.follows_properties_key();
        self.open(b'{')?;
        self.push_frame(may_keep_order);
        Ok(())
    }

    #[inline(always)]
    fn push_frame(&mut self, may_keep_order: bool) {
        self.objects.frames.push(Frame {
            start: self.out.len(),
            first_member: self.objects.members.len(),
            has_escapes: false,
            needs_pairs: false,
            may_keep_order,
        });
    }

    #[inline(always)]
    pub(super) fn follows_properties_key(&self) -> bool {
        self.keeps_property_order && order::follows_properties_key(&self.out)
    }

    /// Writes the key of the next member.
    #[inline]
    pub fn key<'a>(&mut self, key: impl Into<Text<'a>>) -> Result<()> {
        let (start, key) = (self.out.len(), key.into());
        string::literal(self.backend, self.profile, key, &mut self.out)?;
        let verbatim = string::verbatim(key, self.out.len() - start);
        self.checkpoint()?;
        self.end_key(start, verbatim);
        Ok(())
    }

    /// Writes the key of the next member as a value of any type. Only the `digest` profile takes
    /// keys that are not strings.
    pub fn any_key(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let start = self.out.len();
        write(self)?;
        if self.is_counting() {
            return Ok(());
        }
        self.out.pop();
        let kind = Node::new(&self.out[start..]).kind();
        if kind != Kind::String && self.profile != Profile::Digest {
            return Err(ErrorKind::KeyNotString(kind.name().into()).into());
        }
        if let Some(frame) = self.objects.frames.last_mut() {
            frame.needs_pairs |= kind != Kind::String;
        }
        self.end_key(start, None);
        Ok(())
    }

    /// Registers the key literal that was just appended at `start`. If it has no escapes, `source`
    /// may be text that starts with its inside.
    #[inline(always)]
    pub(crate) fn end_key(&mut self, start: usize, source: Option<&[u8]>) {
        if source.is_none() || self.profile == Profile::Digest {
            self.inspect_key(start);
        }
        let member = Member::new(start, self.out.len(), 0);
        self.objects.members.push(source.map_or(member, |source| member.with_prefix(source)));
        self.out.push(b':');
    }

    fn inspect_key(&mut self, start: usize) {
        // While only counting, the key may have left the buffer.
        if let (Some(frame), Some(key)) = (self.objects.frames.last_mut(), self.out.get(start..)) {
            frame.has_escapes |= key.contains(&b'\\');
            frame.needs_pairs |= self.profile == Profile::Digest && key == tag::KEY_LITERAL;
        }
    }

    #[inline]
    pub(crate) fn open_object_count(&self) -> usize {
        self.objects.frames.len()
    }

    /// The path segment of the newest member of each open object, outermost first.
    pub(crate) fn open_keys(&self) -> Vec<Option<Segment>> {
        let Objects { frames, members, .. } = &self.objects;
        let ends = frames.iter().skip(1).map(|frame| frame.first_member).chain([members.len()]);
        let newest = frames.iter().zip(ends).map(|(frame, end)| members[frame.first_member..end].last());
        newest.map(|member| member.map(|member| Segment::for_key(member.key(&self.out)))).collect()
    }

    /// Closes the innermost object.
    #[inline]
    pub fn end_object(&mut self) -> Result<()> {
        struct EndObject<'a>(&'a mut Writer);
        impl Job for EndObject<'_> {
            type Output = Result<()>;
            #[inline(always)]
            fn run<K: Kernel>(self, kernel: K) -> Result<()> {
                self.0.end_object_with(kernel)
            }
        }
        self.backend.run(EndObject(self))
    }

    #[inline(always)]
    fn end_object_with<K: Kernel>(&mut self, kernel: K) -> Result<()> {
        let frame = self.pop_frame();
        let closed = if self.is_counting() { Ok(false) } else { self.arrange(frame, kernel) };
        self.objects.members.truncate(frame.first_member);
        if closed? {
            self.put_closer(b']');
            self.put_closer(b']');
        }
        self.close(b'}')
    }

    /// Takes the innermost frame, and sets each of its members' payload to the member's end.
    #[inline(always)]
    fn pop_frame(&mut self) -> Frame {
        let frame = self.objects.frames.pop().expect("an object or set is open");
        let mut end = self.out.len() as u32;
        for member in self.objects.members[frame.first_member..].iter_mut().rev() {
            member.payload = std::mem::replace(&mut end, member.start);
        }
        frame
    }

    /// Puts an object's members in order, and says whether that opened the tagged form.
    #[inline(always)]
    fn arrange<K: Kernel>(&mut self, frame: Frame, kernel: K) -> Result<bool> {
        if frame.needs_pairs {
            return self.rewrite_as_pairs(frame).map(|()| true);
        }
        let keeps_order =
            frame.may_keep_order && order::are_schemas(&self.out, &self.objects.members[frame.first_member..]);
        let Objects { frames, members, deferred, spans, scratch } = &mut self.objects;
        let members = &mut members[frame.first_member..];
        let mut has_moved = order::sort(&self.out, members, frame.has_escapes, self.profile)?;
        if keeps_order {
            members.sort_unstable_by_key(|member| member.start);
            has_moved = false;
        }
        let size = self.out.len() - frame.start;
        if has_moved && size > MOVE_BYTES && !frames.is_empty() {
            let first_span = spans.len();
            memory::reserve(spans, members.len())?;
            spans.extend(members.iter().map(|member| (member.start, member.payload)));
            deferred.push(Deferred { range: frame.start..self.out.len() - 1, spans: first_span..spans.len() });
        } else if frames.is_empty() && (!deferred.is_empty() || has_moved && size > PIECE) {
            self.rewrite_outermost(frame)?;
        } else if has_moved {
            scratch.clear();
            let ranges = members.iter().map(|member| member.start as usize..member.payload as usize);
            kernel.gather(&self.out, ranges, size, scratch);
            self.out[frame.start..].copy_from_slice(scratch);
        }
        Ok(false)
    }

    /// Writes the outermost object again with everything in order, hashing as it goes.
    #[inline(never)]
    fn rewrite_outermost(&mut self, frame: Frame) -> Result<()> {
        let notes = self.objects.take_deferred(frame.start);
        let mut text = std::mem::take(&mut self.objects.scratch);
        text.clear();
        // Copy whichever is shorter: the object, or what precedes it.
        let base = if self.out.len() > 2 * frame.start {
            memory::reserve(&mut text, frame.start)?;
            text.extend_from_slice(&self.out[..frame.start]);
            std::mem::swap(&mut text, &mut self.out);
            0
        } else {
            memory::reserve(&mut text, self.out.len() - frame.start)?;
            text.extend(self.out.drain(frame.start..));
            frame.start
        };
        self.rearm_checkpoint();
        for index in frame.first_member..self.objects.members.len() {
            let member = self.objects.members[index];
            notes.copy(&text, base, member.start as usize..member.payload as usize, &mut |piece| {
                self.out.extend_from_slice(piece);
                self.checkpoint()
            })?;
        }
        self.objects.scratch = text;
        Ok(())
    }

    #[cold]
    fn rewrite_as_pairs(&mut self, frame: Frame) -> Result<()> {
        let members = &self.objects.members[frame.first_member..];
        let mut names = Vec::new();
        memory::reserve(&mut names, members.len())?;
        names.extend(members.iter().map(|member| member.key(&self.out)).filter(|key| key.kind() == Kind::String));
        names.sort_unstable();
        if let Some([twice, _]) = names.array_windows().find(|[a, b]| a == b) {
            return Err(order::duplicate(*twice));
        }
        for member in members {
            self.out[member.key_end as usize] = b',';
        }
        let opening = [&tag::OPENING[1..], b"\"", tag::DICT.as_bytes(), b"\",["].concat();
        self.rewrite_sorted(frame, &opening, [b"[", b"]"])
    }

    /// Writes an unordered collection as an array whose members are sorted by their canonical
    /// bytes. `write` writes each member after a call to [`set_member`](Self::set_member).
    pub fn set(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.begin_array()?;
        self.push_frame(false);
        write(self).map_err(|error| error.under(Segment::Each))?;
        let frame = self.pop_frame();
        if !self.is_counting() {
            self.rewrite_sorted(frame, b"", [b"", b""])?;
        }
        self.objects.members.truncate(frame.first_member);
        self.end_array()
    }

    /// Starts the next member of a [`set`](Self::set).
    #[inline]
    pub fn set_member(&mut self) {
        self.objects.members.push(Member::new(self.out.len(), self.out.len(), 0));
    }

    /// Replaces a frame's text by `opening` and its members, each wrapped, sorted by their bytes.
    fn rewrite_sorted(&mut self, frame: Frame, opening: &[u8], [before, after]: [&[u8]; 2]) -> Result<()> {
        let notes = self.objects.take_deferred(frame.start);
        let Objects { members, scratch, .. } = &mut self.objects;
        let members = &mut members[frame.first_member..];
        let growth = members.len() * (before.len() + after.len()) + opening.len();
        scratch.clear();
        memory::reserve(scratch, self.out.len() - frame.start + growth)?;
        memory::reserve(&mut self.out, growth + PIECE)?;
        for member in &mut *members {
            let start = scratch.len();
            scratch.extend_from_slice(before);
            notes.copy(&self.out, 0, member.start as usize..member.payload as usize - 1, &mut |piece| {
                scratch.extend_from_slice(piece);
                Ok(())
            })?;
            scratch.extend_from_slice(after);
            *member = Member::new(start, scratch.len(), 0);
        }
        members.sort_unstable_by_key(|member| member.key(scratch));
        self.out.truncate(frame.start);
        self.out.extend_from_slice(opening);
        for member in members {
            self.out.extend_from_slice(member.key(scratch).as_bytes());
            self.out.push(b',');
        }
        Ok(())
    }
}
