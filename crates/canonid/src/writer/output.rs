//! Where written text goes: kept, hashed as it grows, or only counted.

use super::Writer;
use crate::{ErrorKind, Id, MAX_DEPTH, MAX_TEXT_BYTES, Node, Profile, Result, memory, sha};

/// Follows each part in the `digest` profile.
const PART_SEPARATOR: u8 = 0x1F;
/// A value's text is hashed and dropped once this much of it has gathered.
const SPILL_BYTES: usize = 64 << 10;
/// The newest bytes are never hashed or dropped: a closing bracket and the `properties` rule look
/// back, and reading bytes that were only just stored would stall.
const LOOK_BACK: usize = 48;
/// A lone hash waits on its own rounds and leaves the processor idle. Started in steps this small,
/// it runs in the shadow of the walk.
const STEP: usize = 2 * sha::BLOCK;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Keep,
    Hash,
    /// Hash a little after each value, since no batch will do it faster later.
    HashInStep,
    Count,
}

/// The progress of the value being written.
pub(super) struct Output {
    mode: Mode,
    /// Where the value's text starts in the buffer.
    start: usize,
    /// How much of its text has left the buffer.
    dropped: usize,
    /// How much more is hashed, though still in the buffer.
    absorbed: usize,
    /// The hash of both.
    state: sha::State,
    /// The buffer length at which `spill` has work to do.
    spill_at: usize,
    pub depth_limit: usize,
}

impl Output {
    #[inline]
    pub fn new(mode: Mode, start: usize) -> Self {
        let spill_at = start + if mode == Mode::HashInStep { STEP + LOOK_BACK } else { SPILL_BYTES };
        Self { mode, start, dropped: 0, absorbed: 0, state: sha::INITIAL, spill_at, depth_limit: MAX_DEPTH }
    }
}

impl Writer {
    /// The ID of the value that `write` writes. Text is hashed as it grows, except inside an
    /// object whose keys arrive one by one.
    #[inline]
    pub fn id(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<Id> {
        self.out.clear();
        self.run(Mode::HashInStep, write)?;
        let mut message = self.seal();
        sha::absorb(&mut message.state, &self.out[message.start..message.end]);
        Ok(sha::id_of(&message.state))
    }

    /// The canonical text of the value that `write` writes.
    #[inline]
    pub fn text(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<Node<'_>> {
        self.out.clear();
        self.run(Mode::Keep, write)?;
        self.out.pop();
        Ok(Node::new(&self.out))
    }

    /// Ends one of the parts of a digest.
    #[inline]
    pub fn end_part(&mut self) {
        if let Some(last @ b',') = self.out[self.output.start..].last_mut() {
            *last = PART_SEPARATOR;
        }
    }

    /// How much text the current value has so far.
    #[inline]
    pub fn length(&self) -> usize {
        self.output.dropped + self.out.len() - self.output.start
    }

    /// Stops producing the current value and from here on only checks its limits, which lets the
    /// caller [`skip`](Self::skip) what it has measured before. The result must be thrown away.
    pub fn only_count(&mut self) {
        self.output.mode = Mode::Count;
    }

    /// While only counting, stands for a value with `length` bytes of text.
    pub fn skip(&mut self, length: usize) -> Result<()> {
        self.output.dropped += length.saturating_sub(1);
        self.out.push(b',');
        self.spill()
    }

    /// Forgets all text of the current value, which must have no open container.
    #[cold]
    pub(super) fn start_again(&mut self) {
        let Output { mode, start, depth_limit, .. } = self.output;
        self.output = Output { depth_limit, ..Output::new(mode, start) };
        self.out.truncate(start);
    }

    #[inline]
    pub(super) fn is_keeping(&self) -> bool {
        self.output.mode == Mode::Keep
    }

    #[inline]
    pub(super) fn is_counting(&self) -> bool {
        self.output.mode == Mode::Count
    }

    #[inline]
    pub(crate) fn buffer(&self) -> &[u8] {
        &self.out
    }

    pub(crate) fn clear(&mut self) {
        self.out.clear();
    }

    /// Appends a value as a padded message.
    #[inline(always)]
    pub(crate) fn append_message(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<sha::Message> {
        self.run(Mode::Hash, write)?;
        Ok(self.seal())
    }

    /// The same, with all of the text kept in the buffer. Also returns where the text ends.
    #[inline(always)]
    pub(crate) fn append_text_message(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<(sha::Message, usize)> {
        self.run(Mode::Keep, write)?;
        let end = self.out.len().saturating_sub(1).max(self.output.start);
        Ok((self.seal(), end))
    }

    #[inline(always)]
    fn run(&mut self, mode: Mode, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.output = Output::new(mode, self.out.len());
        self.depth = 0;
        self.objects.clear();
        write(self).and_then(|()| self.check_size()).inspect_err(|_| self.out.truncate(self.output.start))
    }

    #[inline(always)]
    fn seal(&mut self) -> sha::Message {
        if self.profile == Profile::Digest {
            self.end_part();
        } else if self.out.len() > self.output.start {
            self.out.pop();
        }
        let length = self.length();
        sha::pad(&mut self.out, length);
        sha::Message { state: self.output.state, start: self.output.start + self.output.absorbed, end: self.out.len() }
    }

    #[inline]
    fn check_size(&self) -> Result<()> {
        // The last byte is the comma after the value.
        if self.length() > MAX_TEXT_BYTES + 1 { Err(ErrorKind::TooLarge.into()) } else { Ok(()) }
    }

    /// Called after every value, and between the pieces of a long one.
    #[inline(always)]
    pub(crate) fn checkpoint(&mut self) -> Result<()> {
        if self.out.len() >= self.output.spill_at { self.catch_up() } else { Ok(()) }
    }

    #[inline(never)]
    fn catch_up(&mut self) -> Result<()> {
        let output = &mut self.output;
        if output.mode != Mode::HashInStep || self.out.len() >= SPILL_BYTES || !self.objects.is_settled() {
            return self.spill();
        }
        // Only `id` uses this mode, so the text starts the buffer.
        let backlog = self.out.len().saturating_sub(output.absorbed + LOOK_BACK);
        let step = backlog.min(STEP + sha::BLOCK) / sha::BLOCK * sha::BLOCK;
        sha::absorb(&mut output.state, &self.out[output.absorbed..][..step]);
        output.absorbed += step;
        output.spill_at = output.absorbed + STEP + LOOK_BACK;
        Ok(())
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        self.check_size()?;
        let Output { start, absorbed, mode, .. } = self.output;
        let ready = ((self.out.len() - start).saturating_sub(LOOK_BACK) / sha::BLOCK * sha::BLOCK).max(absorbed);
        let is_hashing = matches!(mode, Mode::Hash | Mode::HashInStep) && self.objects.is_settled();
        if is_hashing {
            sha::absorb(&mut self.output.state, &self.out[start + absorbed..start + ready]);
        }
        if is_hashing || self.is_counting() {
            self.out.drain(start..start + ready);
            (self.output.dropped, self.output.absorbed) = (self.output.dropped + ready, 0);
        }
        self.output.spill_at = self.out.len() + if is_hashing && mode == Mode::HashInStep { STEP } else { SPILL_BYTES };
        self.objects.keep_headroom()?;
        memory::headroom(&mut self.out)
    }

    /// Called when the buffer has been cut back, so that hashing need not wait for it to regrow.
    pub(super) fn rearm_checkpoint(&mut self) {
        self.output.spill_at = self.output.spill_at.min(self.out.len() + SPILL_BYTES);
    }
}
