//! The bit arithmetic over a 64-byte window of a string literal, shared by the x86 kernels.

/// One bit per byte of the window.
pub(super) struct Window {
    pub quotes: u64,
    pub backslashes: u64,
    /// Bytes that may not stand raw in the output, and those past the end of the input.
    pub forbidden: u64,
    /// Bytes that make a canonical escape when they follow a backslash.
    pub short_escapes: u64,
}

impl Window {
    /// The backslashes that start an escape, given that the window does not start inside one.
    #[inline(always)]
    pub fn escape_starts(&self) -> u64 {
        // In a run of backslashes every second one starts an escape. The subtraction borrows
        // through each run, which flips the alternating pattern for runs that start on an odd bit.
        const ODD: u64 = 0xAAAA_AAAA_AAAA_AAAA;
        ((self.backslashes << 1 | ODD).wrapping_sub(self.backslashes) ^ ODD) & self.backslashes
    }

    /// How many bytes are canonical as they stand, and whether the caller must look at the next.
    #[inline(always)]
    pub fn canonical_prefix(&self) -> (usize, bool) {
        let starts = self.escape_starts();
        let escaped = starts << 1;
        let stops = self.quotes & !escaped | self.forbidden & !escaped | (escaped & !self.short_escapes) >> 1;
        if stops != 0 {
            (stops.trailing_zeros() as usize, true)
        } else {
            // An escape that starts on the last byte belongs to the next window.
            (64 - (starts >> 63) as usize, false)
        }
    }
}
