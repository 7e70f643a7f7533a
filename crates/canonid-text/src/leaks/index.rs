//! The test set's grams and strings, and which texts have them.

use std::ops::Range;

use super::{FEWEST_COVERED_WORDS, LeakRule, MOST_TEXTS_OF_OWN_GRAM, Matcher, Reach, TestSet, span};
use crate::{
    GRAM_WORDS, Words,
    bytes::same,
    grams::{Hashed, Width},
    memory::prefetch,
    table::{Lists, Table},
};

/// Stands for the gram of a word that is too near the end of its string to start one.
pub(super) const NO_GRAM: u32 = u32::MAX;
const FETCH_AHEAD: usize = 16;

/// Distinct stretches of the test set's words, numbered as they come.
pub(super) struct Stretches {
    pub numbers: Table,
    spans: Vec<[u32; 2]>,
    /// How many distinct texts have each, and the last of them.
    texts: Vec<(u32, u32)>,
}

impl Stretches {
    fn with_room(count: usize) -> Self {
        // A full table is faster here than the page faults of a larger one.
        Self {
            numbers: Table::with_room(count / 3 * 2),
            spans: Vec::with_capacity(count),
            texts: Vec::with_capacity(count),
        }
    }

    #[inline(always)]
    fn add(&mut self, words: &[u8], [start, end]: [u32; 2], hash: u64, text: u32) -> u32 {
        let (new, spans) = (self.spans.len() as u32, &self.spans);
        let of = |[start, end]: [u32; 2]| &words[start as usize..end as usize];
        let Some(known) =
            self.numbers.find_or_add(hash, new, |known| same(of(spans[known as usize]), of([start, end])))
        else {
            self.spans.push([start, end]);
            self.texts.push((1, text));
            return new;
        };
        let (count, last) = &mut self.texts[known as usize];
        *count += u32::from(std::mem::replace(last, text) != text);
        known
    }

    #[inline]
    pub fn is(&self, words: &[u8], number: u32, stretch: &[u8]) -> bool {
        let [start, end] = self.spans[number as usize];
        same(&words[start as usize..end as usize], stretch)
    }

    #[inline]
    pub fn prefetch_span(&self, number: u32) {
        prefetch(&self.spans, number as usize);
    }

    #[inline]
    pub fn prefetch_words(&self, words: &[u8], number: u32) {
        prefetch(words, self.spans[number as usize][0] as usize);
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    fn text_count(&self, number: u32) -> u32 {
        self.texts[number as usize].0
    }
}

/// Sets of about four bits. Looking one up is quicker than making it.
static PATTERNS: [u64; 1024] = {
    let (mut patterns, mut at) = ([0; 1024], 0);
    while at < patterns.len() {
        let mixed = (at as u64 * 2 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_pow(3);
        patterns[at] = 1 << (mixed >> 58) | 1 << (mixed >> 52 & 63) | 1 << (mixed >> 46 & 63) | 1 << (mixed >> 40 & 63);
        at += 1;
    }
    patterns
};

/// Rules out most grams that the test set lacks, from memory small enough to stay in the cache.
pub(super) struct Filter(Vec<u64>);

impl Filter {
    fn with_room(grams: usize) -> Self {
        Self(vec![0; (grams / 5).max(512)])
    }

    #[inline(always)]
    fn place(&self, hash: u64) -> (usize, u64) {
        let word = ((hash >> 32) * self.0.len() as u64) >> 32;
        (word as usize, PATTERNS[(hash >> 22) as usize % PATTERNS.len()])
    }

    fn add(&mut self, hash: u64) {
        let (word, bits) = self.place(hash);
        self.0[word] |= bits;
    }

    #[inline(always)]
    pub fn may_have(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        self.0[word] & bits == bits
    }
}

pub(super) struct Text {
    /// Where its words are in the index's lists of words.
    pub words: Range<usize>,
    pub strings: Range<usize>,
    pub own_words: u32,
    reach: Reach,
}

/// A test set, ready for training rows. Threads share it, and each has a [`Matcher`].
pub struct LeakIndex {
    pub(super) rule: LeakRule,
    pub(super) width: Width,
    pub(super) set: TestSet,
    pub(super) texts: Vec<Text>,
    pub(super) grams: Stretches,
    pub(super) strings: Stretches,
    /// For each word of each text, the gram that it starts, and whether it is the text's own.
    pub(super) word_grams: Vec<u32>,
    pub(super) are_own: Vec<bool>,
    /// The strings of each text.
    pub(super) text_strings: Vec<u32>,
    pub(super) filter: Filter,
    /// For each gram, a text for each place where it covers an own word of one.
    pub(super) gram_texts: Lists<u32>,
    /// For each gram, the strings that have no rarer one: how many words come before it, and how many in all.
    pub(super) string_shapes: Lists<(u32, Width)>,
    /// For each string, the texts that have no rarer one.
    pub(super) string_texts: Lists<u32>,
    pub(super) longest_string: usize,
}

impl LeakIndex {
    pub(super) fn new(set: TestSet, rule: LeakRule) -> Self {
        let (width, most_texts) = match rule {
            LeakRule::Coverage => (Width::new(GRAM_WORDS), MOST_TEXTS_OF_OWN_GRAM),
            LeakRule::AnyGram(words) => (Width::new(words.get().min(u32::MAX as usize)), u32::MAX),
        };
        let word_count = set.texts().map(Words::len).sum();
        let (mut grams, mut strings) = (Stretches::with_room(word_count), Stretches::with_room(set.ends.len()));
        let (mut word_grams, mut gram_hashes) = (Vec::with_capacity(word_count), Vec::with_capacity(word_count));
        let (mut texts, mut text_strings, mut long_strings) = (Vec::new(), Vec::new(), Vec::new());
        let mut hashed = Hashed::default();
        for (text, words) in (0..).zip(set.texts()) {
            let (first_word, first_string) = (word_grams.len(), text_strings.len());
            let (mut offset, mut reach) = (span(&set.ends, text).start as u32, Reach::None);
            for string in words.strings() {
                hashed.read(string);
                let (starts, first) = (hashed.starts(), word_grams.len());
                let mut ahead = hashed.grams(width);
                ahead.by_ref().take(FETCH_AHEAD).for_each(|hash| grams.numbers.prefetch(hash));
                for (at, hash) in hashed.grams(width).enumerate() {
                    ahead.next().into_iter().for_each(|hash| grams.numbers.prefetch(hash));
                    let gram = grams.add(&set.words, [at, at + width.words].map(|at| offset + starts[at]), hash, text);
                    gram_hashes.extend((gram as usize == gram_hashes.len()).then_some(hash));
                    word_grams.push(gram);
                }
                long_strings.extend((word_grams.len() > first).then_some(first..word_grams.len()));
                reach = reach.max(if word_grams.len() > first { Reach::Verbatim } else { Reach::WholeString });
                word_grams.resize(first + hashed.words(), NO_GRAM);
                let end = offset + string.len() as u32;
                text_strings.push(strings.add(&set.words, [offset, end], hashed.whole_hash(), text));
                offset = end + 1;
            }
            let (words, strings) = (first_word..word_grams.len(), first_string..text_strings.len());
            texts.push(Text { words, strings, own_words: 0, reach });
        }

        let mut template_end = 0;
        let are_own = word_grams.iter().enumerate().map(|(at, &gram)| {
            if gram != NO_GRAM && grams.text_count(gram) > most_texts {
                template_end = at + width.words;
            }
            at >= template_end
        });
        let are_own: Vec<_> = are_own.collect();

        let mut filter = Filter::with_room(grams.len());
        let mut postings = Vec::with_capacity(word_count);
        for (number, text) in (0..).zip(&mut texts) {
            text.own_words = are_own[text.words.clone()].iter().map(|&is_own| u32::from(is_own)).sum();
            if text.reach < Reach::Verbatim || (rule == LeakRule::Coverage && text.own_words < FEWEST_COVERED_WORDS) {
                continue;
            }
            text.reach = Reach::Edited;
            for at in text.words.clone() {
                let gram = word_grams[at];
                if gram != NO_GRAM && are_own[at..at + width.words].contains(&true) {
                    postings.push((gram, number));
                    filter.add(gram_hashes[gram as usize]);
                }
            }
        }
        let shapes = long_strings.into_iter().filter_map(|places| {
            let string = Width::new(places.len() + width.words - 1);
            let (before, &gram) = (0..).zip(&word_grams[places]).min_by_key(|&(_, &gram)| grams.text_count(gram))?;
            Some((gram, (before, string)))
        });
        let mut shapes: Vec<_> = shapes.collect();
        shapes.sort_unstable();
        shapes.dedup();
        shapes.iter().for_each(|&(gram, _)| filter.add(gram_hashes[gram as usize]));
        let rarest = (0..).zip(&texts).filter_map(|(number, text)| {
            let rarest = text_strings[text.strings.clone()].iter().min_by_key(|&&string| strings.text_count(string))?;
            Some((*rarest, number))
        });
        Self {
            gram_texts: Lists::new(grams.len(), postings.iter().copied()),
            string_shapes: Lists::new(grams.len(), shapes.iter().copied()),
            string_texts: Lists::new(strings.len(), rarest),
            longest_string: shapes.iter().map(|(_, (_, width))| width.words).max().unwrap_or(1),
            rule,
            width,
            set,
            texts,
            grams,
            strings,
            word_grams,
            are_own,
            text_strings,
            filter,
        }
    }

    /// What makes a leak.
    pub fn rule(&self) -> LeakRule {
        self.rule
    }

    /// Which copies of a text can be found.
    pub fn reach(&self, text: u32) -> Reach {
        self.texts[text as usize].reach
    }

    /// One thread's means of searching.
    pub fn matcher(&self) -> Matcher<'_> {
        Matcher::new(self)
    }
}
