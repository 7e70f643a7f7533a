//! Any bytes as JSON text: every back end must agree with jiter and the plain twin, in every profile.
#![no_main]
#![allow(dead_code)]

#[path = "../../crates/canonid/tests/engine/check.rs"]
mod check;
#[path = "../../crates/canonid/tests/engine/twin.rs"]
mod twin;

use canonid::Profile;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let mut checker = check::Checker::new();
    checker.json(json);
    // With text after it, a short value takes the kernels' read-ahead paths too.
    checker.json(&[json, &[b' '; 128]].concat());
    for profile in [Profile::Content, Profile::Rfc8785] {
        if let Ok(text) = profile.text_json(json) {
            assert_eq!(profile.text_json(&text).ok(), Some(text), "canonical text is its own canonical text");
        }
    }
});
