//! Keeps a multi-buffer kernel fed: a lane takes the next message as soon as its own ends.

use super::{BLOCK, Message, State};

/// FIPS 180-4, section 4.2.2: the fractional bits of the cube roots of the first 64 primes.
pub(super) const ROUND_CONSTANTS: [u32; 64] = {
    let mut constants = [0; 64];
    let (mut count, mut candidate) = (0, 2u128);
    while count < 64 {
        let mut divisor = 2;
        while candidate % divisor != 0 {
            divisor += 1;
        }
        if divisor == candidate {
            let (mut root, mut bit) = (0u128, 1 << 35);
            while bit > 0 {
                if (root | bit).pow(3) <= candidate << 96 {
                    root |= bit;
                }
                bit >>= 1;
            }
            constants[count] = root as u32;
            count += 1;
        }
        candidate += 1;
    }
    constants
};

/// `N` hashes that advance in step.
pub(super) trait Lanes<const N: usize> {
    /// With fewer messages than this, a narrower kernel is faster.
    const FEWEST: usize;

    fn set(&mut self, lane: usize, state: &State);
    fn get(&self, lane: usize) -> State;
    /// Absorbs `blocks` blocks in every lane, each from its offset in `buffer`.
    fn absorb(&mut self, buffer: &[u8], offsets: &[usize; N], blocks: usize);
}

/// Advances `messages` until too few are left to be worth the kernel.
pub(super) fn run<const N: usize, K: Lanes<N>>(mut kernel: K, buffer: &[u8], messages: &mut [Message]) {
    let mut owners = [0; N];
    let mut offsets = [0; N];
    let mut left = [0; N];
    let (mut busy, mut next) = (0, 0);
    loop {
        while busy < N && next < messages.len() {
            let message = &messages[next];
            if message.start < message.end {
                kernel.set(busy, &message.state);
                (owners[busy], offsets[busy], left[busy]) = (next, message.start, message.end - message.start);
                busy += 1;
            }
            next += 1;
        }
        if busy < K::FEWEST {
            break;
        }
        // An idle lane repeats the first one's input, and its result is dropped.
        for lane in busy..N {
            (offsets[lane], left[lane]) = (offsets[0], left[0]);
        }
        let step = left.into_iter().fold(usize::MAX, usize::min);
        kernel.absorb(buffer, &offsets, step / BLOCK);
        let mut ended = 0u32;
        for lane in 0..N {
            offsets[lane] += step;
            left[lane] -= step;
            ended |= u32::from(left[lane] == 0) << lane;
        }
        ended &= (1 << busy) - 1;
        // From the top down, so that the last busy lane can move into each gap.
        while let Some(lane) = ended.checked_ilog2().map(|lane| lane as usize) {
            ended ^= 1 << lane;
            let message = &mut messages[owners[lane]];
            (message.state, message.start) = (kernel.get(lane), message.end);
            match messages.get(next).filter(|message| message.start < message.end) {
                Some(message) => {
                    kernel.set(lane, &message.state);
                    (owners[lane], offsets[lane], left[lane]) = (next, message.start, message.end - message.start);
                    next += 1;
                }
                None => {
                    busy -= 1;
                    kernel.set(lane, &kernel.get(busy));
                    (owners[lane], offsets[lane], left[lane]) = (owners[busy], offsets[busy], left[busy]);
                }
            }
        }
    }
    for lane in 0..busy {
        let message = &mut messages[owners[lane]];
        (message.state, message.start) = (kernel.get(lane), offsets[lane]);
    }
}
