//! Two small things that the inner loops do to bytes, where a library call would cost more than the work.

/// The places of the bytes in a block that are above `limit`, as bits.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn above(block: &[u8; 64], limit: u8) -> u64 {
    #[cfg(target_arch = "x86_64")]
    return block.as_chunks::<16>().0.iter().rfold(0, |bits, sixteen| {
        use std::arch::x86_64::*;
        // SAFETY: every x86-64 processor has SSE2, and the load is of the 16 bytes that are there.
        let others = unsafe {
            let excess = _mm_subs_epu8(_mm_loadu_si128(sixteen.as_ptr().cast()), _mm_set1_epi8(limit as i8));
            _mm_movemask_epi8(_mm_cmpeq_epi8(excess, _mm_setzero_si128()))
        };
        bits << 16 | u64::from(!others as u16)
    });
    #[cfg(not(target_arch = "x86_64"))]
    portable_above(block, limit)
}

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn portable_above(block: &[u8; 64], limit: u8) -> u64 {
    let flags = block.map(|byte| u8::from(byte > limit));
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rfold(0, |bits, eight| bits << 8 | gather(eight))
}

/// The places of the bytes that are above `limit`.
#[inline(always)]
pub(crate) fn each_above(bytes: &[u8], limit: u8, mut each: impl FnMut(usize)) {
    let (blocks, rest) = bytes.as_chunks();
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    for (number, block) in blocks.iter().chain([&last]).enumerate() {
        let mut bits = above(block, limit);
        while bits != 0 {
            each(64 * number + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    }
}

/// `one == other`, without a call or a branch on the length for most grams.
#[inline(always)]
pub(crate) fn same(one: &[u8], other: &[u8]) -> bool {
    let length = one.len();
    if length != other.len() || !(8..=48).contains(&length) {
        return one == other;
    }
    let eight = |bytes: &[u8], at: usize| bytes[at..].first_chunk().map_or(0, |eight| u64::from_ne_bytes(*eight));
    (0..6).map(|step| (8 * step).min(length - 8)).fold(0, |differ, at| differ | (eight(one, at) ^ eight(other, at)))
        == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agree_with_the_plain_comparisons() {
        let bytes: Vec<u8> = (0..150u32).map(|at| (at * at * 37) as u8).collect();
        for limit in 0..=u8::MAX {
            let (block, mut places) = (bytes.first_chunk().unwrap(), Vec::new());
            each_above(&bytes, limit, |at| places.push(at));
            assert!(places.into_iter().eq((0..bytes.len()).filter(|&at| bytes[at] > limit)));
            assert_eq!(above(block, limit), portable_above(block, limit));
        }
        for length in 0..60 {
            let one = &bytes[..length];
            assert!(same(one, one) && !same(one, &bytes[..=length]));
            for at in 0..length {
                assert!(!same(one, &[&one[..at], &[!one[at]], &one[at + 1..]].concat()));
            }
        }
    }
}
