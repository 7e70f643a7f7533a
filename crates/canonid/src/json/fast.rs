//! The fast scanner. It copies what is canonical already into a [`Draft`], a window at a time, and
//! gives up without a reason on anything malformed, over a limit, or in need of a tag.

use super::{
    input::{Ending, Input, Window, part},
    number::{self, Canonical},
    respell::{self, Characters},
    runs::{Floats, Integers},
};
use crate::{
    MAX_DEPTH, Profile, Writer,
    simd::{Job, Kernel, Step, wide},
    tag,
    writer::{
        draft::{Draft, Extent, Room},
        order,
    },
};

/// Outside any object, a draft of this size is handed to the writer.
const HAND_OVER_BYTES: u32 = 64 << 10;

/// In place of an open object's first key.
const IN_ARRAY: u32 = u32::MAX;
const AT_TOP: u32 = u32::MAX - 1;

/// Writes the value that starts `json` and returns the offset of its end, or leaves the writer as it was.
#[inline]
pub(super) fn scan(writer: &mut Writer, json: &[u8]) -> Option<usize> {
    let backend = writer.backend();
    match writer.profile() {
        Profile::Content => backend.run(Scan::<false, false> { writer, json }),
        Profile::Digest => backend.run(Scan::<true, false> { writer, json }),
        Profile::Rfc8785 => backend.run(Scan::<false, true> { writer, json }),
    }
}

struct Scan<'a, const ASCII: bool, const RFC8785: bool> {
    writer: &'a mut Writer,
    json: &'a [u8],
}

impl<const ASCII: bool, const RFC8785: bool> Job for Scan<'_, ASCII, RFC8785> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run<K: Kernel>(self, kernel: K) -> Option<usize> {
        let Self { writer, json } = self;
        let (ending, is_whole_value) = (Ending::default(), writer.length() == 0);
        let (input, extent) = (Input::new(json, &ending), Extent::EMPTY);
        let mut scanner =
            Scanner::<K, ASCII, RFC8785> { kernel, input, extent, may_hand_over: is_whole_value, trusts_floats: true };
        if scanner.value(writer).is_some() && writer.write_draft(kernel, scanner.extent).is_some() {
            return Some(json.len() - scanner.input.left());
        }
        writer.drop_draft(is_whole_value);
        None
    }
}

struct Scanner<'a, K, const ASCII: bool, const RFC8785: bool> {
    kernel: K,
    input: Input<'a>,
    extent: Extent,
    may_hand_over: bool,
    /// No long float has needed respelling so far.
    trusts_floats: bool,
}

/// Whether a number follows the comma at `comma` closely, and the array does not end soon.
#[inline(always)]
fn is_worth_a_run(window: &Window, comma: usize) -> bool {
    let next = window[comma + 1 + usize::from(window[comma + 1] == b' ')];
    number::starts(next) & window[..64].iter().fold(true, |goes_on, &byte| goes_on & (byte != b']'))
}

impl<'a, K: Kernel, const ASCII: bool, const RFC8785: bool> Scanner<'a, K, ASCII, RFC8785> {
    const PROFILE: Profile = match (ASCII, RFC8785) {
        (true, _) => Profile::Digest,
        (_, true) => Profile::Rfc8785,
        _ => Profile::Content,
    };

    #[inline(always)]
    fn advance(&mut self, read: usize, written: usize) {
        self.input.skip(read);
        self.extent.length += written as u32;
    }

    /// Drafts one value and a comma.
    #[inline(always)]
    fn value(&mut self, writer: &mut Writer) -> Option<()> {
        let (levels, mut depth) = (writer.begin_draft()?.min(MAX_DEPTH), 0);
        let mut first_key = AT_TOP;
        loop {
            let (window, draft) = (self.input.token(), &mut writer.draft);
            if window[0] == b'"' {
                self.string(draft, b',')?;
            } else if number::starts(window[0]) {
                if self.number(draft, window, first_key == IN_ARRAY)? {
                    self.hand_over(writer)?;
                    continue;
                }
            } else if !matches!(window[0], b'[' | b'{') {
                self.word(window, draft.room(self.extent.length)?)?;
            } else if depth < levels {
                // In ASCII each closing bracket is two past its opening one.
                let bracket = window[0];
                draft.room(self.extent.length)?[..3].copy_from_slice(&[bracket, bracket + 2, b',']);
                self.advance(1, 1);
                if self.input.token()[0] != bracket + 2 {
                    draft.outer_keys[depth] = first_key;
                    (depth, first_key) = (depth + 1, IN_ARRAY);
                    if bracket == b'{' {
                        first_key = self.extent.keys;
                        self.key(draft)?;
                    }
                    continue;
                }
                self.advance(1, 2);
            } else {
                return None;
            }
            // Close containers until one goes on.
            loop {
                if first_key == AT_TOP {
                    return Some(());
                }
                let (byte, draft) = (self.input.token()[0], &mut writer.draft);
                if byte == b',' {
                    self.input.skip(1);
                    break if first_key == IN_ARRAY { self.hand_over(writer)? } else { self.key(draft)? };
                }
                if first_key == IN_ARRAY {
                    (byte == b']').then_some(())?;
                    draft.room(self.extent.length - 1)?[..2].copy_from_slice(b"],");
                } else {
                    (byte == b'}').then_some(())?;
                    draft.close(self.kernel, &mut self.extent, first_key, Self::PROFILE)?;
                }
                self.advance(1, 1);
                depth -= 1;
                first_key = draft.outer_keys[depth];
            }
        }
    }

    /// Keeps the draft of a long outermost array short. Another element must follow.
    #[inline(always)]
    fn hand_over(&mut self, writer: &mut Writer) -> Option<()> {
        if self.extent.keys == 0 && self.extent.length >= HAND_OVER_BYTES && self.may_hand_over {
            std::hint::cold_path();
            writer.write_draft(self.kernel, std::mem::replace(&mut self.extent, Extent::EMPTY))?;
        }
        Some(())
    }

    /// Drafts a key and its colon.
    #[inline(always)]
    fn key(&mut self, draft: &mut Draft) -> Option<()> {
        let (window, start) = (self.input.token(), self.extent.length);
        (window[0] == b'"').then_some(())?;
        // RFC 8785 does not sort all characters as their bytes.
        let inside = part::<1, 32>(window);
        let length = match ASCII || RFC8785 {
            true => self.kernel.plain_length::<true>(inside),
            false => self.kernel.plain_length::<false>(inside),
        };
        let prefix = if window[length + 1..].starts_with(b"\":") {
            let room = draft.room(start)?;
            room[..32].copy_from_slice(&window[..32]);
            room[32..36].copy_from_slice(&window[32..36]);
            let prefix = order::prefix(inside, length);
            draft.key(&mut self.extent, start, start + length as u32 + 2, prefix);
            self.advance(length + 3, length + 3);
            prefix
        } else {
            self.string(draft, b':')?;
            (self.input.token()[0] == b':').then_some(())?;
            self.input.skip(1);
            let end = self.extent.length - 1;
            draft.any_key(&mut self.extent, start, end)
        };
        (!ASCII || prefix != order::prefix(tag::KEY.as_bytes(), tag::KEY.len())).then_some(())
    }

    /// Drafts `null`, `true` or `false` without a branch on which, since data mixes them at random.
    #[inline(always)]
    fn word(&mut self, window: &Window, room: &mut Room) -> Option<()> {
        // Bits 3 and 4 of the first letter tell the three apart.
        const WORDS: [[u8; 8]; 4] = [*b"false,\0\0", *b"null,\0\0\0", *b"true,\0\0\0", *b"null,\0\0\0"];
        let (word, length) = (WORDS[usize::from(window[0] >> 3 & 3)], 4 + usize::from(window[0] == b'f'));
        room[..8].copy_from_slice(&word);
        self.advance(length, length + 1);
        ((u64::from_le_bytes(word) ^ u64::from_le_bytes(*part::<0, 8>(window))) << (64 - 8 * length) == 0).then_some(())
    }

    /// Drafts a number and, in an array, perhaps more. Returns whether it has read a comma after the last.
    #[inline(always)]
    fn number(&mut self, draft: &mut Draft, window: &Window, is_in_array: bool) -> Option<bool> {
        let room = draft.room(self.extent.length)?;
        room[..32].copy_from_slice(&window[..32]);
        let (length, is_integer) = match number::canonical::<RFC8785>(self.kernel, part::<0, 64>(window)) {
            Canonical::Integer(length) => (length, true),
            Canonical::Float(length) => (length, false),
            Canonical::Long(length, decimal) if decimal.is_shortest() => (length, false),
            other => {
                self.trusts_floats &= !matches!(other, Canonical::Long(..));
                let Step { read, written } =
                    respell::number(Self::PROFILE, self.input.rest, draft, self.extent.length)?;
                self.advance(read, written);
                return Some(false);
            }
        };
        room[length] = b',';
        if !is_in_array || window[length] != b',' {
            self.advance(length, length + 1);
            return Some(false);
        }
        self.advance(length + 1, length + 1);
        let (json, at) = (self.input.rest, self.extent.length);
        let Step { read, written } = match (is_worth_a_run(window, length), is_integer) {
            (true, true) if !RFC8785 => self.kernel.run_apart(Integers { json, draft, at })?,
            (true, false) if self.trusts_floats => self.kernel.run_apart(Floats::<RFC8785> { json, draft, at })?,
            _ => Step::default(),
        };
        self.advance(read, written);
        Some(true)
    }

    /// Drafts the string literal that starts here, and `follower`.
    #[inline(always)]
    fn string(&mut self, draft: &mut Draft, follower: u8) -> Option<()> {
        draft.room(self.extent.length)?[0] = b'"';
        self.advance(1, 1);
        loop {
            let (window, room) = (self.input.window(), draft.room(self.extent.length)?);
            let length = wide::canonical_length::<ASCII>(self.kernel, part::<0, 64>(window));
            room[..64].copy_from_slice(&window[..64]);
            // A branch, so that the next window need not wait for this one's length.
            if length >= 64 {
                self.advance(64, 64);
            } else if window[length] == b'"' {
                room[length..length + 2].copy_from_slice(&[b'"', follower]);
                self.advance(length + 1, length + 2);
                return Some(());
            } else {
                self.advance(length, length);
                self.input.window();
                let (json, at, profile) = (self.input.rest, self.extent.length, Self::PROFILE);
                let Step { read, written } = self.kernel.run_apart(Characters::<ASCII> { json, draft, at, profile })?;
                self.advance(read, written);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Backend;

    /// The plain scanner would give the same text, and hide that this one had given up.
    #[test]
    fn takes_every_kind_of_well_formed_text() {
        let wide: Vec<_> = (0..70).map(|index| format!(r#""a_shared_start_{}": {index}"#, index * 3 % 70)).collect();
        let values = [
            format!("{{{}}}", wide.join(", ")),
            format!("{{{}}}", wide[..20].join(",\n\t")),
            format!("[{}-0, 1E5, 0.10, 0.30000000000000004, [], {{}}, null, true , false]", "-12, 0,".repeat(12_000)),
            format!(r#"{{"\n" : "{}", "é😀":"\/\u0000\u0041", "": 0}}"#, r#"\u6771 \ud83d\ude00\"\\"#.repeat(30)),
        ];
        for (backend, profile) in
            Backend::available().flat_map(|backend| Profile::ALL.map(|profile| (backend, profile)))
        {
            for json in &values {
                assert_eq!(scan(&mut Writer::with_backend(profile, backend), json.as_bytes()), Some(json.len()));
            }
        }
    }
}
