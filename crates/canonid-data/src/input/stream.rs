//! From a path to chunks of UTF-8 text, through decompression and decoding.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use flate2::bufread::GzDecoder;

use super::{
    Compression, Encoding, MAX_ROW_BYTES,
    decode::Decoder,
    file::{FileAt, spool},
    rows_at::RowsAt,
};
use crate::{
    chunk::{Buffer, Chunk},
    pipeline::{PIECE_BYTES, lock},
};

/// The longest magic number or byte order mark.
const MAGIC_BYTES: u64 = 4;
const BUFFER_BYTES: usize = 64 << 10;
/// How much text is looked at to tell its layout, unless a header needs more.
const HEAD_BYTES: usize = 64 << 10;
/// The largest window that `zstd --long` writes.
const ZSTD_WINDOW_BITS: u32 = 31;

pub(super) type Bytes = Box<dyn Read + Send>;

/// Counts the bytes that are taken from the file itself, for progress.
struct Counted(Bytes, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(out)?;
        self.1.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

/// Keeps a copy of what is read, until [`Text`] takes it.
struct Copied(Bytes, Arc<Mutex<Vec<u8>>>);

impl Read for Copied {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(out)?;
        lock(&self.1).extend_from_slice(&out[..count]);
        Ok(count)
    }
}

/// Any number of gzip members. Zeros may follow each, as tapes and some uploaders pad their blocks.
struct Gunzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gunzip<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(out)?;
            if count > 0 || out.is_empty() {
                return Ok(count);
            }
            let rest = member.get_mut();
            while let zeros @ 1.. = rest.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                rest.consume(zeros);
            }
            let has_more = !rest.fill_buf()?.is_empty();
            self.0 = self.0.take().filter(|_| has_more).map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

fn read_magic(bytes: &mut Bytes) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    bytes.take(MAGIC_BYTES).read_to_end(&mut magic)?;
    Ok(magic)
}

/// A file's bytes, decompressed.
pub(super) struct Stored {
    pub compression: Compression,
    /// The size of a regular file.
    pub size: Option<u64>,
    /// The file, if it can be read in place.
    file: Option<Arc<File>>,
    magic: Vec<u8>,
    rest: Bytes,
    count: Arc<AtomicU64>,
}

impl Stored {
    /// `copy` is read in place of the path, if there is one.
    pub fn open(path: &Path, copy: Option<Arc<File>>) -> io::Result<Self> {
        let file = copy.map(Ok).or_else(|| (path != "-").then(|| File::open(path).map(Arc::new))).transpose()?;
        let metadata = file.as_deref().map(File::metadata).transpose()?;
        let size = metadata.filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
        let source: Bytes = match file.clone() {
            None => Box::new(io::stdin()),
            Some(file) if size.is_some() => Box::new(FileAt::start_of(file)),
            Some(pipe) => Box::new(pipe),
        };
        let count = Arc::<AtomicU64>::default();
        let mut rest: Bytes = Box::new(Counted(source, count.clone()));
        let mut magic = read_magic(&mut rest)?;
        let compression = match magic[..] {
            [0x1F, 0x8B, ..] => Compression::Gzip,
            // A frame, or the skippable frame that parallel compressors start with.
            [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => Compression::Zstd,
            _ => Compression::None,
        };
        if compression != Compression::None {
            let packed = BufReader::with_capacity(BUFFER_BYTES, io::Cursor::new(magic).chain(rest));
            rest = if compression == Compression::Gzip {
                Box::new(Gunzip(Some(GzDecoder::new(packed))))
            } else {
                let mut decoder = zstd::Decoder::with_buffer(packed)?;
                decoder.window_log_max(ZSTD_WINDOW_BITS)?;
                Box::new(decoder)
            };
            magic = read_magic(&mut rest)?;
        }
        let file = file.filter(|_| size.is_some() && compression == Compression::None);
        Ok(Self { compression, size, file, magic, rest, count })
    }

    pub fn starts_with(&self, magic: &[u8]) -> bool {
        self.magic.starts_with(magic)
    }

    pub fn may_be_json(&self) -> bool {
        self.starts_with(b"{") || self.starts_with(b"[")
    }

    /// A file that can be read in any order. A pipe is copied into a temporary one.
    pub fn into_file(self) -> io::Result<FileAt> {
        self.file.clone().map_or_else(|| spool(self.into_bytes()), Ok).map(FileAt::start_of)
    }

    pub fn into_bytes(self) -> Bytes {
        Box::new(io::Cursor::new(self.magic).chain(self.rest))
    }

    /// The text, its encoding, and whether it had a byte order mark.
    pub fn into_text(mut self, unmarked: Encoding) -> io::Result<(Text, Encoding, bool)> {
        let marked = encoding_rs::Encoding::for_bom(&self.magic);
        let (encoding, mark_length) =
            marked.map_or((unmarked, 0), |(encoding, length)| (Encoding::whole(encoding), length));
        let mut pending = self.magic.split_off(mark_length);
        let mut source = self.rest;
        let encoded = encoding.has_rival_spellings().then(|| (encoding, Arc::default()));
        if encoding != Encoding::default() {
            source = Box::new(io::Cursor::new(std::mem::take(&mut pending)).chain(source));
            if let Some((_, copy)) = &encoded {
                source = Box::new(Copied(source, Arc::clone(copy)));
            }
            source = Box::new(Decoder::new(BufReader::with_capacity(BUFFER_BYTES, source), encoding));
        }
        let is_live = self.size.is_none();
        let text = Text {
            source,
            pending,
            encoded,
            count: self.count,
            is_live,
            is_rewritten: false,
            is_at_start: true,
            is_at_end: false,
        };
        Ok((text, encoding, marked.is_some()))
    }
}

/// UTF-8 text, not yet validated, to be cut into chunks.
pub(crate) struct Text {
    source: Bytes,
    /// What has been read and belongs to the next chunk.
    pending: Vec<u8>,
    /// The file's own bytes from the start of `pending` on, if the text does not tell them.
    encoded: Option<(Encoding, Arc<Mutex<Vec<u8>>>)>,
    count: Arc<AtomicU64>,
    /// More may be long in coming, so whole rows are passed on as they arrive.
    is_live: bool,
    is_rewritten: bool,
    is_at_start: bool,
    is_at_end: bool,
}

impl Text {
    pub(super) fn is_at_start(&self) -> bool {
        self.is_at_start
    }

    fn read_ahead(&mut self, length: usize) -> io::Result<()> {
        let wanted = length.saturating_sub(self.pending.len());
        if !self.is_at_end {
            self.is_at_end = (&mut self.source).take(wanted as u64).read_to_end(&mut self.pending)? < wanted;
        }
        Ok(())
    }

    /// The text at least up to its first visible character, and whether that is all of it.
    pub(super) fn start(&mut self) -> io::Result<(&[u8], bool)> {
        self.read_ahead(if self.is_live { 0 } else { 1024 })?;
        while self.pending.trim_ascii().is_empty() && !self.is_at_end && self.pending.len() < MAX_ROW_BYTES {
            self.read_ahead(2 * self.pending.len() + 1)?;
        }
        Ok((&self.pending, self.is_at_end))
    }

    /// Shows `judge` more and more of the text, and whether that is all, until it has an answer.
    pub(super) fn look_ahead<T>(&mut self, judge: impl Fn(&[u8], bool) -> Option<T>) -> io::Result<T> {
        loop {
            self.read_ahead(HEAD_BYTES.max(4 * self.pending.len()))?;
            if let Some(answer) = judge(&self.pending, self.is_at_end) {
                return Ok(answer);
            }
            if self.is_at_end || self.pending.len() > MAX_ROW_BYTES / 8 {
                return Err(io::Error::other("the first line does not end; check the file's quotation marks"));
            }
        }
    }

    /// Returns the file's own bytes for the skipped text, if the text does not tell them.
    pub(super) fn skip(&mut self, length: usize) -> Vec<u8> {
        let encoded = self.take_encoded(&self.pending[..length]);
        self.pending.drain(..length);
        encoded
    }

    fn take_encoded(&self, text: &[u8]) -> Vec<u8> {
        let Some((encoding, copy)) = &self.encoded else { return Vec::new() };
        let mut copy = lock(copy);
        let length = encoding.encoded_length(&copy, text);
        copy.drain(..length).collect()
    }

    /// From here on, the text is a JSON line for each value at `path`.
    pub(super) fn keep_rows_at(&mut self, path: &canonid::Path) {
        let source = std::mem::replace(&mut self.source, Box::new(io::empty()));
        let document = io::Cursor::new(std::mem::take(&mut self.pending)).chain(source);
        self.source = Box::new(RowsAt::new(BufReader::with_capacity(BUFFER_BYTES, document), path.clone()));
        (self.is_at_end, self.is_rewritten) = (false, true);
    }

    /// `last_boundary` finds the end of the last whole row. It is called again, with more text,
    /// while there is none, and is told whether the source has nothing more at the moment.
    pub(super) fn next(
        &mut self,
        chunk: &mut Chunk,
        mut last_boundary: impl FnMut(&[u8], bool) -> Option<usize>,
    ) -> io::Result<Option<usize>> {
        if self.is_at_end && self.pending.is_empty() && !self.is_at_start {
            return Ok(None);
        }
        let text = &mut chunk.text;
        text.length = 0;
        text.room(self.pending.len())?.copy_from_slice(&self.pending);
        text.length = self.pending.len();
        self.pending.clear();
        // What was read to tell the layout may be a whole row that someone is waiting on.
        let mut end =
            (self.is_live && self.is_at_start && !self.is_at_end).then(|| last_boundary(text.bytes(), true)).flatten();
        while end.is_none() {
            if text.length > MAX_ROW_BYTES {
                return Err(io::Error::other(
                    "a row is above the limit of 2 GiB; if the rows lie inside it, pass --rows or --rows-at",
                ));
            }
            let is_waiting = self.fill(text)?;
            end = if self.is_at_end { Some(text.length) } else { last_boundary(text.bytes(), is_waiting) };
        }
        let end = end.unwrap_or_default();
        self.pending.extend_from_slice(&text.bytes()[end..]);
        text.length = end;
        // The lines made from a document's rows are not the file's text, so its bytes are dropped.
        chunk.encoded = match &self.encoded {
            Some((_, copy)) if self.is_rewritten => {
                lock(copy).clear();
                Vec::new()
            }
            _ => self.take_encoded(text.bytes()),
        };
        chunk.batch = None;
        chunk.is_first = std::mem::take(&mut self.is_at_start);
        chunk.is_last = self.is_at_end;
        chunk.stored_bytes = self.count.swap(0, Ordering::Relaxed);
        Ok(Some(end))
    }

    /// Reads a piece, and returns whether it stopped early because the source had no more ready.
    fn fill(&mut self, text: &mut Buffer) -> io::Result<bool> {
        // Growing by a share keeps the time for a huge row linear, though its text is searched again.
        let is_first_piece = text.length < PIECE_BYTES / 2;
        let end = if is_first_piece { PIECE_BYTES } else { text.length + PIECE_BYTES.max(text.length / 8) };
        while text.length < end && !self.is_at_end {
            match self.source.read(text.room(end)?) {
                Ok(count) => (text.length, self.is_at_end) = (text.length + count, count == 0),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            }
            if self.is_live && is_first_piece {
                break;
            }
        }
        Ok(text.length < end)
    }
}
