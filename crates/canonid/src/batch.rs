//! Many values hashed together, which keeps every lane of the hash kernels busy.

use crate::{Id, Node, Profile, Result, Writer, sha};

/// A batch is full at this many bytes: enough to fill the lanes, and still inside the L2 cache.
const FULL_BYTES: usize = 128 << 10;

/// Collects values and hashes them several at a time. It can be filled on one thread and drained
/// on another, and reused without allocating.
pub struct Batch {
    writer: Writer,
    messages: Vec<sha::Message>,
    /// The text pushed so far. A large value is hashed as it goes, and leaves little in the buffer.
    bytes: usize,
}

impl Batch {
    /// An empty batch.
    pub fn new(profile: Profile) -> Self {
        Writer::new(profile).into()
    }

    /// Adds the value that `write` writes. After an error the batch is as it was before.
    #[inline]
    pub fn push(&mut self, write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
        let message = self.writer.append_message(write)?;
        self.add(message);
        Ok(())
    }

    /// Adds the value that `write` writes, and lends out its canonical text.
    #[inline]
    pub fn push_text(&mut self, write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<Node<'_>> {
        let (message, text_end) = self.writer.append_text_message(write)?;
        self.add(message);
        Ok(Node::new(&self.writer.buffer()[message.start..text_end]))
    }

    #[inline(always)]
    fn add(&mut self, message: sha::Message) {
        self.messages.push(message);
        self.bytes += self.writer.length();
    }

    /// How many values wait to be hashed.
    pub fn len(&self) -> usize {
        self.messages.len()
    }

    /// Whether no value waits to be hashed.
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Whether it is time to drain. More values may still be pushed.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES
    }

    /// Appends the IDs in the order of their values, and empties the batch.
    pub fn drain_into(&mut self, ids: &mut Vec<Id>) {
        sha::hash_all(self.writer.backend(), self.writer.buffer(), &mut self.messages);
        ids.extend(self.messages.drain(..).map(|message| sha::id_of(&message.state)));
        self.writer.clear();
        self.bytes = 0;
    }
}

impl From<Writer> for Batch {
    fn from(mut writer: Writer) -> Self {
        writer.clear();
        Self { writer, messages: Vec::new(), bytes: 0 }
    }
}
