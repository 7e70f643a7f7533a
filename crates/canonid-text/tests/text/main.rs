//! The crate as its users see it.

mod properties;
mod twin;

use canonid::Node;
#[allow(
    clippy::single_component_path_imports,
    reason = "the unit tests share modules that name the crate by this path"
)]
use canonid_text;
use canonid_text::{Error, LeakRule, Near, NearRule, TestSet, WordSplitter, plain_words};

#[test]
fn words_are_as_specified() {
    for (text, words) in [
        ("“Hello,” she said… Don't!", "hello she said don t"),
        ("2+2 = x_1 - [3.50]", "2 + 2 = x _ 1 - [ 3 50 ]"),
        ("Ｓｔｒａßｅ ﬁn cafe\u{301} ①", "strasse fin café 1"),
        ("東京タワーへ、ｶﾞ。2024年", "東 京 タ ワ ー へ ガ 2024 年"),
        ("ไทย ๑๒ 한국어 हिन्दी।", "ไ ท ย ๑๒ 한국어 हिन्दी"),
        ("soft\u{ad}ware ❤\u{fe0f}you", "software ❤ you"),
    ] {
        assert_eq!(plain_words(text).join(" "), words);
        properties::check_words(text);
    }
}

#[test]
fn every_character_splits_as_in_the_plain_twin() {
    let step = if std::env::var_os("CANONID_EXHAUSTIVE").is_some() { 1 } else { 97 };
    for character in ('\0'..'\u{300}').chain(('\u{300}'..=char::MAX).step_by(step)) {
        properties::check_words(&format!("a{character}b{character}"));
        properties::check_words(&format!("e\u{301}{character}b"));
    }
}

#[test]
fn only_values_have_words() {
    let json = canonid::canonicalize_json(r#"{"a:b": ["One \ud800", -2, null, {"c": "?", "d": true}], "e\"": "Two"}"#)
        .unwrap();
    let (value, mut splitter) = (Node::new(json.as_bytes()), WordSplitter::default());
    assert_eq!(splitter.strings(value).unwrap().as_bytes(), " one \u{fffd}\n two\n".as_bytes());
    assert_eq!(splitter.values(value).unwrap().as_bytes(), " one \u{fffd}\n - 2\n true\n two\n".as_bytes());
}

#[test]
fn an_excerpt_is_the_covered_stretch_as_the_test_row_spells_it() {
    let json =
        canonid::content_json(&["A title", "Früher: ½ of it. One,\ntwo three FOUR five six seven eight nine; END"])
            .unwrap();
    let (text, mut splitter, mut tests) = (Node::new(json.as_bytes()), WordSplitter::default(), TestSet::default());
    tests.add(splitter.strings(text).unwrap()).unwrap();
    let index = tests.index(LeakRule::Coverage);
    let leak = index.matcher().find(splitter.text("it one two three four five six seven eight nine").unwrap())[0];
    assert_eq!((leak.covered, leak.words), (10, 18));
    assert_eq!(leak.excerpt(text, &mut splitter), "it. One, two three FOUR five six seven eight nine;");
}

#[test]
fn too_little_memory_is_a_refusal_while_rows_still_come() {
    let (mut near, mut splitter) = (Near::with_memory(NearRule::default(), Some(50_000)), WordSplitter::default());
    let outcome = (0..10_000).try_for_each(|row| near.add(splitter.text(&format!("this is row number {row}"))?));
    assert!(matches!(outcome, Err(Error::Memory { free: 50_000, .. })));
}

#[test]
fn a_search_can_be_stopped() {
    let mut near = Near::new(NearRule::default());
    near.add(WordSplitter::default().text("a row").unwrap()).unwrap();
    assert!(matches!(near.finish(None, &|| true), Err(Error::Interrupted)));
}
