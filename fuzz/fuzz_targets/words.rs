//! Any text has the words that the plain twin gives it, on every back end, as it stands and as a JSON string.
#![no_main]

use canonid::{Backend, Node, canonicalize_json, content_json};
use canonid_text::{WordSplitter, Words, plain_words};

fn assert_words(found: Words, text: &str) {
    let words = plain_words(text);
    assert_eq!(found.len(), words.len());
    assert!(words.is_empty() || found.as_bytes() == format!(" {}\n", words.join(" ")).as_bytes());
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    // Taking the text for the inside of a string reaches lone surrogates.
    let strings = [content_json(&text), canonicalize_json(format!("\"{text}\""))];
    for mut splitter in Backend::available().map(WordSplitter::with_backend) {
        assert_words(splitter.text(&text).unwrap(), &text);
        for string in strings.iter().flatten().map(|json| Node::new(json.as_bytes())) {
            assert_words(splitter.strings(string).unwrap(), &string.as_str().unwrap());
        }
        // `Node` promises not to panic on text that no writer produced.
        splitter.values(Node::new(bytes)).unwrap();
    }
});
