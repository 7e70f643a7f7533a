//! Inputs that touch an unreadable page on either side, so that a kernel which reads too far crashes.
#![cfg(unix)]
#![allow(unsafe_code)]

use canonid::Text;

use crate::{
    check::{Checker, OwnedText},
    generate::{self, STYLES},
    twin::Value,
};

/// A multiple of every page size in use.
const SPAN: usize = 64 << 10;

/// Readable memory between two unreadable spans. It is never unmapped.
struct Guarded(&'static mut [u8]);

impl Guarded {
    fn new() -> Self {
        // SAFETY: the mapping is new and private, and the slice covers only the part made readable.
        unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let start = libc::mmap(std::ptr::null_mut(), 3 * SPAN, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(start, libc::MAP_FAILED);
            let middle = start.byte_add(SPAN);
            assert_eq!(libc::mprotect(middle, SPAN, libc::PROT_READ | libc::PROT_WRITE), 0);
            Self(std::slice::from_raw_parts_mut(middle.cast(), SPAN))
        }
    }

    fn place<T: Copy + Into<u32>>(&mut self, units: &[T], is_at_end: bool) -> &[T] {
        // SAFETY: `T` is an unsigned integer, for which all bit patterns are valid.
        let (_, all, _) = unsafe { self.0.align_to_mut::<T>() };
        let start = if is_at_end { all.len() - units.len() } else { 0 };
        let placed = &mut all[start..start + units.len()];
        placed.copy_from_slice(units);
        placed
    }
}

#[test]
fn strings_and_keys_in_each_form() {
    let (mut checker, mut rng, mut memory) = (Checker::new(), generate::rng(), Guarded::new());
    for length in 0..135 {
        let runs = [0x61, 0x0A, 0xE9, 0x6771, 0x1F600].map(|point| vec![point; length]);
        for points in generate::some(runs).chain([generate::points(&mut rng, length)]) {
            let string = Value::String(points.clone());
            let object = Value::Object(vec![(string.clone(), string)]);
            for (width, is_at_end) in [(0, true), (1, true), (2, true), (4, true), (length % 4, false)] {
                let text = match OwnedText::new(&points, width).text() {
                    Text::Utf8(text) => Text::Utf8(str::from_utf8(memory.place(text.as_bytes(), is_at_end)).unwrap()),
                    Text::Latin1(units) => Text::Latin1(memory.place(units, is_at_end)),
                    Text::Ucs2(units) => Text::Ucs2(memory.place(units, is_at_end)),
                    Text::Ucs4(units) => Text::Ucs4(memory.place(units, is_at_end)),
                };
                checker.expect(
                    &text,
                    |profile| object.text(profile, false),
                    |writer| {
                        writer.begin_object()?;
                        writer.key(text)?;
                        writer.string(text)?;
                        writer.end_object()
                    },
                );
            }
        }
    }
}

#[test]
fn json_text_cut_at_each_byte() {
    let (mut checker, mut rng, mut memory) = (Checker::new(), generate::rng(), Guarded::new());
    let mut texts = vec![
        format!("[{}0]", "12345, ".repeat(30)),
        format!("[{}1e-07]", "-0.12345678901234568,".repeat(10)),
        format!("\"{}\"", "\\u6771\\ud83d\\ude00".repeat(12)),
        format!("[{:150}{}]", "", "9".repeat(80)),
    ];
    for style in generate::some(STYLES.repeat(4)) {
        let value = generate::value(&mut rng, 8, false);
        texts.push(generate::json(&mut rng, &value, style));
    }
    for json in texts {
        checker.json(memory.place(json.as_bytes(), false));
        (0..=json.len()).for_each(|end| checker.json(memory.place(&json.as_bytes()[..end], true)));
    }
}
