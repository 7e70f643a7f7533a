//! Looking through one training row.

use super::{FEWEST_COVERED_WORDS, Leak, LeakIndex, LeakRule, index::NO_GRAM};
use crate::{
    Words,
    grams::{Hashed, pieces},
    memory::prefetch,
};

const BATCH: usize = 64;

/// Looks for an index's texts in training rows, in buffers that it reuses.
pub struct Matcher<'a> {
    index: &'a LeakIndex,
    hashed: Hashed,
    /// The words at which a gram passed the filter.
    suspects: Vec<u32>,
    /// Those of a batch of them whose hash the index has, with the hash and the likely gram.
    hits: Vec<(usize, u64, u32)>,
    found: Found,
    leaks: Vec<Leak>,
}

/// What the current row has. Marking things with its number saves clearing the marks after it.
struct Found {
    row: u32,
    /// The last row before those that are known to precede it in the input.
    forgotten: u32,
    gram_rows: Vec<u32>,
    string_rows: Vec<u32>,
    strings: Vec<u32>,
    /// For each text, in how many places it has a gram of the row.
    places: Vec<u32>,
    texts: Vec<u32>,
    /// Under [`LeakRule::AnyGram`], the first text with a gram that an earlier row had too.
    first_repeated: Option<u32>,
}

impl<'a> Matcher<'a> {
    pub(super) fn new(index: &'a LeakIndex) -> Self {
        let found = Found {
            row: 0,
            forgotten: 0,
            gram_rows: vec![0; index.grams.len()],
            string_rows: vec![0; index.strings.len()],
            strings: Vec::new(),
            places: vec![0; index.texts.len()],
            texts: Vec::new(),
            first_repeated: None,
        };
        Self { index, hashed: Hashed::default(), suspects: Vec::new(), hits: Vec::new(), found, leaks: Vec::new() }
    }

    /// Call this before a row that comes earlier in the input than the last one did.
    pub fn go_back(&mut self) {
        self.found.forgotten = self.found.row;
    }

    /// The test texts that have leaked into a training row, by number.
    ///
    /// Under [`LeakRule::AnyGram`] a template leaks every text into every row. So there the list is only sure to have
    /// the first text, the verbatim ones, and those that this matcher has not given since [`Self::go_back`].
    pub fn find(&mut self, row: Words) -> &[Leak] {
        if self.found.row == u32::MAX {
            *self = Self::new(self.index);
        }
        self.found.row += 1;
        for string in row.strings() {
            pieces(string, self.index.longest_string.max(self.index.width.words))
                .for_each(|(_, piece)| self.scan(piece));
        }

        let Self { index, found, leaks, .. } = self;
        leaks.clear();
        for &number in found.strings.iter().flat_map(|&string| index.string_texts.of(string)) {
            let text = &index.texts[number as usize];
            let is_found = |&string: &u32| found.string_rows[string as usize] == found.row;
            if index.text_strings[text.strings.clone()].iter().all(is_found) {
                let words = text.words.len() as u32;
                let (covered, stretch_words) = (words, words);
                leaks.push(Leak { text: number, is_verbatim: true, covered, words, stretch_start: 0, stretch_words });
            }
        }
        found.strings.clear();
        if let Some(text) = found.first_repeated.take() {
            found.add_places(text, 1);
        }
        leaks.iter().for_each(|leak| found.places[leak.text as usize] = 0);
        while let Some(text) = found.texts.pop() {
            let own_words = index.texts[text as usize].own_words as usize;
            let is_leak = |covered: usize| match index.rule {
                LeakRule::Coverage => covered >= FEWEST_COVERED_WORDS as usize && 2 * covered > own_words,
                LeakRule::AnyGram(_) => covered > 0,
            };
            if is_leak(std::mem::take(&mut found.places[text as usize]) as usize * index.width.words) {
                leaks.extend(Some(found.coverage(index, text)).filter(|leak| is_leak(leak.covered as usize)));
            }
        }
        leaks.sort_unstable_by_key(|leak| leak.text);
        leaks
    }

    fn scan(&mut self, piece: &[u8]) {
        let Self { index, hashed, suspects, hits, found, .. } = self;
        hashed.read(piece);
        let (width, words) = (index.width, hashed.words());
        if words < width.words {
            return found.look_for_string(index, hashed.whole_hash(), piece);
        }
        suspects.resize(suspects.len().max(words), 0);
        let (mut count, suspects) = (0, &mut suspects[..]);
        for (at, hash) in hashed.grams(width).enumerate() {
            suspects[count] = at as u32;
            count += usize::from(index.filter.may_have(hash));
        }
        for batch in suspects[..count].chunks(BATCH) {
            let batch = batch.iter().map(|&at| (at as usize, hashed.hash(at as usize, width)));
            // Each of these steps needs what the one before has fetched.
            batch.clone().for_each(|(_, hash)| index.grams.numbers.prefetch(hash));
            hits.clear();
            hits.extend(batch.filter_map(|(at, hash)| Some((at, hash, index.grams.numbers.guess(hash)?))));
            for &(.., gram) in &*hits {
                index.grams.prefetch_span(gram);
                index.gram_texts.prefetch_start(gram);
                index.string_shapes.prefetch_start(gram);
                prefetch(&found.gram_rows, gram as usize);
            }
            for &(.., gram) in &*hits {
                index.grams.prefetch_words(&index.set.words, gram);
                index.gram_texts.prefetch_values(gram);
            }
            found.add_hits(index, hashed, hits);
        }
    }
}

impl Found {
    #[inline]
    fn add_hits(&mut self, index: &LeakIndex, hashed: &Hashed, hits: &[(usize, u64, u32)]) {
        let (width, words) = (index.width, hashed.words());
        for &(at, hash, _) in hits {
            let is_it = |gram| index.grams.is(&index.set.words, gram, hashed.text(at, width.words));
            let Some(gram) = index.grams.numbers.find(hash, is_it) else { continue };
            self.add_gram(index, gram);
            for &(before, string) in index.string_shapes.of(gram) {
                if let Some(first) = at.checked_sub(before as usize).filter(|first| first + string.words <= words) {
                    self.look_for_string(index, hashed.hash(first, string), hashed.text(first, string.words));
                }
            }
        }
    }

    #[inline]
    fn look_for_string(&mut self, index: &LeakIndex, hash: u64, stretch: &[u8]) {
        // One that the row is known to have is not compared again, or text that repeats itself would be slow.
        let is_new = |string: u32| {
            self.string_rows[string as usize] != self.row && index.strings.is(&index.set.words, string, stretch)
        };
        if let Some(string) = index.strings.numbers.find(hash, is_new) {
            self.string_rows[string as usize] = self.row;
            self.strings.push(string);
        }
    }

    #[inline]
    fn add_gram(&mut self, index: &LeakIndex, gram: u32) {
        let (last_row, texts) =
            (std::mem::replace(&mut self.gram_rows[gram as usize], self.row), index.gram_texts.of(gram));
        if last_row > self.forgotten && index.rule != LeakRule::Coverage {
            self.first_repeated = texts.first().copied().into_iter().chain(self.first_repeated).min();
        } else if last_row != self.row {
            // A long text may have a gram in thousands of places.
            let mut texts = texts;
            while let [text, later @ ..] = texts {
                let repeats = if later.first() == Some(text) { later.partition_point(|next| next == text) } else { 0 };
                self.add_places(*text, 1 + repeats as u32);
                texts = &later[repeats..];
            }
        }
    }

    #[inline]
    fn add_places(&mut self, text: u32, places: u32) {
        if self.places[text as usize] == 0 {
            self.texts.push(text);
        }
        self.places[text as usize] += places;
    }

    fn coverage(&self, index: &LeakIndex, number: u32) -> Leak {
        let text = &index.texts[number as usize];
        let words = text.own_words;
        let mut leak = Leak { text: number, is_verbatim: false, covered: 0, words, stretch_start: 0, stretch_words: 0 };
        let (mut covered_end, mut stretch) = (0, 0);
        for (word, at) in (1..).zip(text.words.clone()) {
            let gram = index.word_grams[at];
            if gram != NO_GRAM && self.gram_rows[gram as usize] == self.row {
                covered_end = at + index.width.words;
            }
            let is_covered = at < covered_end && index.are_own[at];
            leak.covered += u32::from(is_covered);
            stretch = if is_covered { stretch + 1 } else { 0 };
            if stretch > leak.stretch_words {
                (leak.stretch_start, leak.stretch_words) = (word - stretch, stretch);
            }
        }
        leak
    }
}
