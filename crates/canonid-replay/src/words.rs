//! The cheap measure of likeness that replay misses and comparisons share.

/// A hash for each pair of neighbouring words in a JSON text.
pub fn pairs(text: &[u8]) -> impl Iterator<Item = u64> {
    let words = text.split(|byte| matches!(byte, b' ' | b'"' | b',' | b'\\')).filter(|word| !word.is_empty());
    words.scan(0u64, |previous, word| {
        let hash = word.iter().fold(0u64, |hash, &byte| hash.wrapping_mul(131).wrapping_add(byte.into()));
        Some((hash ^ std::mem::replace(previous, hash).rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    })
}
