//! Compressing an output on all cores, into one gzip member or one zstd frame: some readers stop after the first.

use std::{
    collections::VecDeque,
    io::{self, Write},
    sync::Arc,
};

use flate2::{Compress, Crc, FlushCompress, Status};
use zstd::stream::raw::CParameter;

use super::{Crew, Output, Sink, crew::Task};
use crate::Compression;

/// How far back deflate looks.
const WINDOW_BYTES: usize = 32 << 10;
/// Deflate, with no name, time or system.
const GZIP_HEADER: [u8; 10] = [0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0xFF];
const GZIP_BLOCK_BYTES: usize = 512 << 10;
const MOST_WAITING_BLOCKS: usize = 32;
const ZSTD_BLOCK_BYTES: u32 = 2 << 20;

pub(super) enum Packer {
    None(Sink),
    Gzip(Gzip),
    Zstd(zstd::Encoder<'static, Sink>),
}

impl Packer {
    /// A small buffer, other than none, means that this is one of many outputs.
    pub fn new(sink: Sink, compression: Compression, buffer_bytes: usize, crew: &Arc<Crew>) -> io::Result<Self> {
        let is_one_of_many = (1..Output::BUFFER_BYTES).contains(&buffer_bytes);
        Ok(match compression {
            Compression::None => Self::None(sink),
            Compression::Gzip => Self::Gzip(Gzip {
                sink,
                crew: Arc::clone(crew),
                text: Vec::new(),
                history: 0,
                block_bytes: if is_one_of_many { 4 * WINDOW_BYTES } else { GZIP_BLOCK_BYTES },
                blocks: [Task::done(Ok((GZIP_HEADER.to_vec(), Crc::new())))].into(),
                checksum: Crc::new(),
            }),
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(sink, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                // The bytes are the same for any number of workers above 0.
                if !is_one_of_many {
                    encoder.multithread(crew.threads() as u32)?;
                    encoder.set_parameter(CParameter::JobSize(ZSTD_BLOCK_BYTES))?;
                }
                Self::Zstd(encoder)
            }
        })
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Self::None(sink) => sink,
            Self::Gzip(encoder) => encoder.finish()?,
            Self::Zstd(encoder) => encoder.finish()?,
        }
        .flush()
    }
}

impl Write for Packer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::None(sink) => sink.write(bytes),
            Self::Gzip(encoder) => encoder.write(bytes),
            Self::Zstd(encoder) => encoder.write(bytes),
        }
    }

    /// Flushing a compressor would cost space, and nobody reads its output as it comes.
    fn flush(&mut self) -> io::Result<()> {
        if let Self::None(sink) = self { sink.flush() } else { Ok(()) }
    }
}

/// A block, and the checksum of its text.
type Deflated = io::Result<(Vec<u8>, Crc)>;

/// Each block is deflated on its own, knowing the end of the one before, and stops at a whole byte.
pub(super) struct Gzip {
    sink: Sink,
    crew: Arc<Crew>,
    /// `history` bytes of the last block, and then the next one.
    text: Vec<u8>,
    history: usize,
    block_bytes: usize,
    blocks: VecDeque<Task<Deflated>>,
    checksum: Crc,
}

impl Gzip {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(self.block_bytes - self.text.len());
        self.text.extend_from_slice(&bytes[..count]);
        if self.text.len() == self.block_bytes {
            let mut next = Vec::with_capacity(self.block_bytes);
            next.extend_from_slice(&self.text[self.block_bytes - WINDOW_BYTES..]);
            let text = std::mem::replace(&mut self.text, next);
            let history = std::mem::replace(&mut self.history, WINDOW_BYTES);
            self.blocks.push_back(self.crew.start(move || deflate(&text, history, FlushCompress::Sync)));
            self.write_blocks(MOST_WAITING_BLOCKS)?;
        }
        Ok(count)
    }

    /// Writes the blocks that are done, and waits until no more than `most` are left.
    fn write_blocks(&mut self, most: usize) -> io::Result<()> {
        while let left = self.blocks.len()
            && let Some(block) = self.blocks.pop_front_if(|block| left > most || block.is_done())
        {
            let (packed, checksum) = block.wait()??;
            self.checksum.combine(&checksum);
            self.sink.write_all(&packed)?;
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<Sink> {
        self.blocks.push_back(Task::done(deflate(&self.text, self.history, FlushCompress::Finish)));
        self.write_blocks(0)?;
        self.sink.write_all([self.checksum.sum(), self.checksum.amount()].map(u32::to_le_bytes).as_flattened())?;
        Ok(self.sink)
    }
}

fn deflate(text: &[u8], history: usize, flush: FlushCompress) -> Deflated {
    let (history, block) = text.split_at(history);
    let mut encoder = Compress::new(flate2::Compression::default(), false);
    encoder.set_dictionary(history)?;
    // Deflate adds a few bytes for each stretch that it cannot shorten.
    let mut packed = Vec::with_capacity(block.len() + block.len() / 4 + 1024);
    let status = encoder.compress_vec(block, &mut packed, flush)?;
    if status == Status::BufError || packed.len() == packed.capacity() {
        return Err(io::Error::other("a compressed block is larger than deflate allows"));
    }
    let mut checksum = Crc::new();
    checksum.update(block);
    Ok((packed, checksum))
}
