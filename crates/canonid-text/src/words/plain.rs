//! What a word is, said once and with no regard for speed. The fast paths take their tables from here.

use icu_casemap::CaseMapper;
use icu_normalizer::ComposingNormalizer;
use icu_properties::{
    CodePointMapData, CodePointSetData,
    props::{
        DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup as Group, QuotationMark, Script,
        TerminalPunctuation,
    },
};

/// Scripts that are written without spaces between words.
const UNSPACED: [Script; 15] = [
    Script::Han,
    Script::Hiragana,
    Script::Katakana,
    Script::Bopomofo,
    Script::Yi,
    Script::Thai,
    Script::Lao,
    Script::Khmer,
    Script::Myanmar,
    Script::TaiLe,
    Script::NewTaiLue,
    Script::TaiTham,
    Script::TaiViet,
    Script::Javanese,
    Script::Balinese,
];
/// It belongs to both kana, and so Unicode gives it to neither.
const LONG_VOWEL_MARK: char = 'ー';

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// Joins its like in one word.
    Run,
    /// Is a word by itself.
    Single,
    /// Parts words, and is dropped.
    Gap,
    /// Is dropped as if it had never been there.
    Invisible,
}

pub(super) fn is_in(group: Group, character: char) -> bool {
    group.contains(CodePointMapData::<GeneralCategory>::new().get(character))
}

pub(super) fn class(character: char) -> Class {
    let is = |group| is_in(group, character);
    let is_unspaced =
        || character == LONG_VOWEL_MARK || UNSPACED.contains(&CodePointMapData::<Script>::new().get(character));
    if CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character) {
        Class::Invisible
    } else if is(Group::DecimalNumber) {
        Class::Run
    } else if is(Group::Letter) || is(Group::Mark) || is(Group::Number) {
        if is_unspaced() { Class::Single } else { Class::Run }
    } else if is(Group::Separator)
        || is(Group::Control)
        || matches!(character, '`' | '¡' | '¿')
        || CodePointSetData::new::<TerminalPunctuation>().contains(character)
        || CodePointSetData::new::<QuotationMark>().contains(character)
    {
        Class::Gap
    } else {
        Class::Single
    }
}

pub(super) fn fold(text: &str) -> String {
    CaseMapper::new().fold_string(&ComposingNormalizer::new_nfkc().normalize(text)).into_owned()
}

/// The words of a text, the slow way. [`WordSplitter`](crate::WordSplitter) gives the same.
pub fn plain_words(text: &str) -> Vec<String> {
    let (mut words, mut last) = (Vec::<String>::new(), Class::Gap);
    for character in fold(text).chars() {
        let class = class(character);
        match (class, words.last_mut()) {
            (Class::Invisible, _) => continue,
            (Class::Gap, _) => {}
            (Class::Run, Some(word)) if last == Class::Run => word.push(character),
            _ => words.push(character.into()),
        }
        last = class;
    }
    words
}
