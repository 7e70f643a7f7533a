//! Escaping UTF-8 for kernels that can neither load part of a vector nor spread its bytes apart.

use super::{CONTROL_ESCAPES, Kernel, is_plain};

/// See [`Kernel::escape`].
#[inline(always)]
pub(super) fn escape<const ASCII: bool>(kernel: impl Kernel, text: &[u8], out: &mut Vec<u8>) -> usize {
    let is_copied = match text.len() {
        33.. => false,
        16.. => copy_halves::<ASCII, 16>(text, out),
        8.. => copy_halves::<ASCII, 8>(text, out),
        4.. => copy_halves::<ASCII, 4>(text, out),
        2.. => copy_halves::<ASCII, 2>(text, out),
        _ => text.is_empty() || copy_halves::<ASCII, 1>(text, out),
    };
    if is_copied {
        return text.len();
    }
    let at = match windows::<ASCII>(kernel, text, out) {
        Ok(at) => at,
        Err(stop) => return stop,
    };
    // The rest is made up to whole windows with spaces, which are cut off again.
    let (rest, mut padded) = (&text[at..], [b' '; 192]);
    padded[..rest.len()].copy_from_slice(rest);
    match windows::<ASCII>(kernel, &padded[..rest.len().next_multiple_of(64) + 64], out) {
        Ok(length) => {
            out.truncate(out.len() - (length - rest.len()));
            text.len()
        }
        Err(stop) => at + stop,
    }
}

/// Escapes 64 bytes at a time, as long as 64 more follow. Returns how far it came, as an error if
/// it stopped at a character without a short escape.
#[inline(always)]
fn windows<const ASCII: bool>(kernel: impl Kernel, text: &[u8], out: &mut Vec<u8>) -> Result<usize, usize> {
    let mut at = 0;
    while let Some(window) = text[at..].first_chunk::<128>() {
        let mut special = kernel.where_special::<ASCII>(kernel.read(&window.as_chunks().0[0]));
        // Where the window's first byte would be, had it moved as far as the rest has.
        let mut start = out.len();
        out.extend_from_slice(&window[..64]);
        while special != 0 {
            let place = special.trailing_zeros() as usize;
            let letter = CONTROL_ESCAPES.get(usize::from(window[place])).copied().unwrap_or(window[place]);
            out.truncate(start + place);
            if letter == b'u' || letter > 0x7E {
                return Err(at + place);
            }
            out.extend_from_slice(&[b'\\', letter]);
            out.extend_from_slice(&window[place + 1..][..64]);
            (start, special) = (start + 1, special & (special - 1));
        }
        out.truncate(start + 64);
        at += 64;
    }
    Ok(at)
}

/// Copies up to 32 bytes as two overlapping halves of `N`, if none needs an escape.
#[inline(always)]
fn copy_halves<const ASCII: bool, const N: usize>(text: &[u8], out: &mut Vec<u8>) -> bool {
    let (Some(head), Some(tail)) = (text.first_chunk::<N>(), text.last_chunk::<N>()) else { return false };
    let are_plain = |half: &[u8; N]| half.iter().fold(true, |all, &byte| all & is_plain::<ASCII>(byte.into()));
    if !(are_plain(head) & are_plain(tail)) {
        return false;
    }
    let tail_start = out.len() + text.len() - N;
    out.extend_from_slice(head);
    out.truncate(tail_start);
    out.extend_from_slice(tail);
    true
}
