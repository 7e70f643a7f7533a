//! The distinct rows' words. All but the latest wait in a temporary file, which has no name and so cannot be left behind.

use std::{fs::File, io::Write, ops::Range, os::unix::fs::FileExt};

use crate::{Error, Result, Words};

/// An input up to this size never touches the disk.
const FIRST_BYTES: usize = if cfg!(test) { 300 } else { 2 << 20 };
/// A block of about this size, and what is made from it, fits a core's L2 cache.
const BLOCK_BYTES: u64 = if cfg!(test) { 100 } else { 64 << 10 };

#[derive(Default)]
pub(super) struct Spool {
    file: Option<File>,
    written: u64,
    latest: Vec<u8>,
    ends: Vec<u64>,
    /// The first row of each block.
    blocks: Vec<u32>,
    buffer: Vec<u8>,
}

impl Spool {
    pub fn rows(&self) -> usize {
        self.ends.len()
    }

    pub fn blocks(&self) -> usize {
        self.blocks.len()
    }

    pub fn block(&self, block: usize) -> Range<u32> {
        self.blocks[block]..self.blocks.get(block + 1).copied().unwrap_or(self.rows() as u32)
    }

    fn start(&self, row: u32) -> u64 {
        row.checked_sub(1).map_or(0, |before| self.ends[before as usize])
    }

    pub fn push(&mut self, row: Words) -> Result<()> {
        let (number, start) = (self.rows() as u32, self.written + self.latest.len() as u64);
        if self.blocks.last().is_none_or(|&first| start - self.start(first) >= BLOCK_BYTES) {
            // Only whole blocks are written, so each is in one place.
            if self.latest.len() >= if self.file.is_some() { FIRST_BYTES / 8 } else { FIRST_BYTES } {
                let file = match &mut self.file {
                    Some(file) => file,
                    none => none.insert(tempfile::tempfile().map_err(Error::Spool)?),
                };
                file.write_all(&self.latest).map_err(Error::Spool)?;
                self.latest.clear();
                self.latest.shrink_to(FIRST_BYTES);
                self.written = start;
            }
            self.blocks.push(number);
        }
        self.latest.extend_from_slice(row.as_bytes());
        self.ends.push(start + row.as_bytes().len() as u64);
        Ok(())
    }

    /// Reads neighbouring rows of one block.
    pub fn read<'a>(
        &'a self,
        rows: Range<u32>,
        buffer: &'a mut Vec<u8>,
    ) -> Result<impl Iterator<Item = (u32, Words<'a>)> + Clone + use<'a>> {
        let start = self.start(rows.start);
        let length = (self.start(rows.end) - start) as usize;
        let bytes = match self.file.as_ref().filter(|_| start < self.written) {
            Some(file) => {
                buffer.resize(buffer.len().max(length), 0);
                file.read_exact_at(&mut buffer[..length], start).map_err(Error::Spool)?;
                &buffer[..length]
            }
            None => &self.latest[(start - self.written) as usize..][..length],
        };
        let offset = move |row| (self.start(row) - start) as usize;
        Ok(rows.map(move |row| (row, Words::new(&bytes[offset(row)..offset(row + 1)]))))
    }

    pub fn read_row<'a>(&'a self, row: u32, buffer: &'a mut Vec<u8>) -> Result<Words<'a>> {
        Ok(self.read(row..row + 1, buffer)?.next().map_or(Words::new(&[]), |(_, words)| words))
    }

    pub fn holds(&mut self, row: u32, words: Words) -> Result<bool> {
        let mut buffer = std::mem::take(&mut self.buffer);
        let is_same = self.read_row(row, &mut buffer)? == words;
        self.buffer = buffer;
        Ok(is_same)
    }
}
