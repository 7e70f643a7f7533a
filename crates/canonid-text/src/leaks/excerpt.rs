//! Showing a leak in the test row's own spelling.

use canonid::Node;

use super::Leak;
use crate::{WordSplitter, Words, words::strings};

const MOST_WORDS: usize = 16;
const MOST_CHARACTERS: usize = 100;

impl Leak {
    /// The start of the longest covered stretch, on one line. `text` is the value whose words were added.
    pub fn excerpt(&self, text: Node, splitter: &mut WordSplitter) -> String {
        let mut count = |text: &str| splitter.text(text).map_or(0, Words::len);
        let (mut skipped, shown) = (self.stretch_start as usize, MOST_WORDS.min(self.stretch_words as usize));
        for string in strings(text).filter_map(Node::as_str) {
            let words = count(&string);
            if skipped >= words {
                skipped -= words;
                continue;
            }
            // Normalising loses offsets, so they are found by splitting ever closer starts of the text.
            let mut start_of = |word: usize, mut low: usize, high: usize| {
                let (from, mut high) = (low, string.floor_char_boundary(high));
                while string.ceil_char_boundary(low + 1) < high {
                    let middle = string.floor_char_boundary(low.midpoint(high)).max(string.ceil_char_boundary(low + 1));
                    *if count(&string[from..middle]) > word { &mut high } else { &mut low } = middle;
                }
                if count(&string[from..high]) > word { low } else { high }
            };
            let start = if skipped == 0 { 0 } else { start_of(skipped, 0, string.len()) };
            let most = string[start..].char_indices().nth(MOST_CHARACTERS).map_or(string.len(), |(at, _)| start + at);
            let end = start_of(shown, start, most);
            let is_cut = end < string.len() && (end == most || shown < self.stretch_words as usize);
            let line: Vec<_> = string[start..end].split_whitespace().chain(is_cut.then_some("...")).collect();
            return line.join(" ");
        }
        String::new()
    }
}
