//! JSON text as windows of a fixed size, so that the fast scanner never has to look out for its end.

use std::cell::OnceCell;

use super::skip_whitespace;

pub(super) const WINDOW: usize = 80;
pub(super) type Window = [u8; WINDOW];

/// What is left of a text when that is less than a window, and a window of zeros.
#[derive(Default)]
pub(super) struct Ending(OnceCell<[u8; 2 * WINDOW]>);

impl Ending {
    #[cold]
    #[inline(never)]
    fn padded(&self, rest: &[u8]) -> &[u8] {
        let bytes = self.0.get_or_init(|| {
            let mut bytes = [0; _];
            bytes[..rest.len()].copy_from_slice(rest);
            bytes
        });
        &bytes[..rest.len() + WINDOW]
    }
}

#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    /// The rest of the text or, once that is shorter than a window, of its ending.
    pub rest: &'a [u8],
    ending: &'a Ending,
}

impl<'a> Input<'a> {
    #[inline(always)]
    pub fn new(json: &'a [u8], ending: &'a Ending) -> Self {
        Self { rest: json, ending }
    }

    /// How much of the text is left.
    #[inline(always)]
    pub fn left(&self) -> usize {
        self.rest.len() - self.ending.0.get().map_or(0, |_| WINDOW)
    }

    /// The text ahead, with zeros after its end.
    #[inline(always)]
    pub fn window(&mut self) -> &'a Window {
        if self.rest.len() < WINDOW {
            self.rest = self.ending.padded(self.rest);
        }
        self.rest.first_chunk().expect("the ending has a window of zeros")
    }

    /// Moves to the next token, and returns the text from there.
    #[inline(always)]
    pub fn token(&mut self) -> &'a Window {
        let window = self.window();
        if window[0] > b' ' {
            return window;
        }
        // The one space of `json.dumps` is by far the most common.
        if window[0] == b' ' && window[1] > b' ' {
            self.skip(1);
        } else {
            self.skip(skip_whitespace(self.rest, 0));
        }
        self.window()
    }

    /// Passes over bytes of the text, never the zeros after it.
    #[inline(always)]
    pub fn skip(&mut self, length: usize) {
        self.rest = &self.rest[length..];
    }
}

/// `N` bytes of a window, from `START` on.
#[inline(always)]
pub(super) fn part<const START: usize, const N: usize>(window: &Window) -> &[u8; N] {
    window[START..].first_chunk().expect("the part lies in the window")
}
