//! SHA-256 over messages that already lie, padded, in one buffer.

#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "x86_64")]
mod lanes;
#[cfg(target_arch = "x86_64")]
mod shani;

use crate::{Backend, Id};

pub(crate) const BLOCK: usize = 64;

pub(crate) type State = [u32; 8];

/// FIPS 180-4, section 5.3.3.
pub(crate) const INITIAL: State =
    [0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19];

/// A hash in progress, and the whole blocks of a buffer that it has yet to absorb.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Message {
    pub state: State,
    pub start: usize,
    pub end: usize,
}

/// Absorbs the whole blocks of `bytes` in one stream: the plain twin of the lane kernels.
#[inline]
pub(crate) fn absorb(state: &mut State, bytes: &[u8]) {
    sha2::block_api::compress256(state, bytes.as_chunks().0);
}

/// Appends the padding of a message of `length` bytes.
#[inline(always)]
pub(crate) fn pad(out: &mut Vec<u8>, length: usize) {
    const PADDING: [u8; BLOCK] = {
        let mut padding = [0; BLOCK];
        padding[0] = 0x80;
        padding
    };
    let end = out.len() + BLOCK - (length + 8) % BLOCK;
    out.extend_from_slice(&PADDING);
    out.truncate(end);
    out.extend_from_slice(&(length as u64 * 8).to_be_bytes());
}

#[inline]
pub(crate) fn id_of(state: &State) -> Id {
    let mut bytes = [0; 32];
    for (chunk, word) in bytes.as_chunks_mut().0.iter_mut().zip(state) {
        *chunk = word.to_be_bytes();
    }
    Id::from_bytes(bytes)
}

/// Finishes every message. Each kernel leaves what can no longer fill its lanes to a narrower one.
pub(crate) fn hash_all(backend: Backend, buffer: &[u8], messages: &mut [Message]) {
    #[cfg(target_arch = "x86_64")]
    {
        if let Some(kernel) = avx512::Sixteen::new(backend) {
            lanes::run(kernel, buffer, messages);
        }
        if let Some(kernel) = shani::Interleaved::new(backend) {
            lanes::run(kernel, buffer, messages);
        }
    }
    let _ = backend;
    for message in messages.iter_mut().filter(|message| message.start < message.end) {
        absorb(&mut message.state, &buffer[message.start..message.end]);
    }
}
