//! Telling a first line that is plainly data from a header.
//!
//! Each cell of the line is compared with the column under it. A name differs from its column: it is a
//! word above numbers, or short above long texts, or none of its column's few values. A value does not.

use std::{borrow::Cow, collections::HashSet};

/// A cell with this many bytes and words, or bytes outside ASCII, is a sentence.
const SENTENCE_BYTES: usize = 25;
const SENTENCE_WORDS: usize = 5;
/// A column needs this many cells before its lack of a value means anything.
const FEWEST_CATEGORY_CELLS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sign {
    Name,
    Value,
    /// A sentence above sentences, which a survey's question may be too.
    Sentence,
    Unclear,
}

pub(super) fn is_data(line: &[Cow<str>], mut rows: Vec<Vec<Cow<str>>>) -> bool {
    // Files that were joined with `cat` repeat their header.
    rows.retain(|row| row != line);
    let numbers_are_names = is_series(line);
    let sign = |(at, cell): (usize, &Cow<str>)| {
        let column: Vec<&str> = rows.iter().map(|row| &*row[at]).filter(|cell| !cell.is_empty()).collect();
        if cell.is_empty() || numbers_are_names && is_numeric(cell) { Sign::Unclear } else { sign(cell, &column) }
    };
    let signs: Vec<_> = line.iter().enumerate().map(sign).collect();
    let [names, values, sentences] =
        [Sign::Name, Sign::Value, Sign::Sentence].map(|wanted| signs.iter().filter(|&&sign| sign == wanted).count());
    if values > 0 { values + sentences > names } else { names == 0 && sentences > 0 && 2 * sentences + 1 >= line.len() }
}

fn sign(cell: &str, column: &[&str]) -> Sign {
    let count = |test: &dyn Fn(&str) -> bool| column.iter().filter(|cell| test(cell)).count();
    let are_most = |test: &dyn Fn(&str) -> bool| 10 * count(test) >= 8 * column.len();
    let distinct: HashSet<_> = column.iter().collect();
    let has_few_values = column.len() >= FEWEST_CATEGORY_CELLS && 4 * distinct.len() <= column.len();
    let is_question = |cell: &str| cell.ends_with(['?', '？', ':']);
    if is_numeric(cell) {
        if are_most(&|other| is_numeric(other) && is_date(other) == is_date(cell)) {
            Sign::Value
        } else {
            Sign::Unclear
        }
    } else if column.is_empty() {
        Sign::Unclear
    } else if distinct.contains(&cell) {
        // A survey's check box is named after its only value, and any text may be a column's name by chance.
        if distinct.len() > 1 && 4 * distinct.len() <= 3 * (column.len() + 1) + 2 { Sign::Value } else { Sign::Unclear }
    } else if are_most(&is_numeric) || has_few_values {
        Sign::Name
    } else if is_address(cell) && are_most(&is_address) {
        Sign::Value
    } else if !is_sentence(cell) {
        let is_short =
            cell.split(' ').count() <= 2 && are_most(&|other| is_sentence(other) && other.len() > 2 * cell.len());
        if is_short { Sign::Name } else { Sign::Unclear }
    } else if is_question(cell) && 10 * count(&is_question) < column.len() {
        Sign::Name
    } else if 2 * count(&is_sentence) >= column.len() {
        Sign::Sentence
    } else {
        Sign::Unclear
    }
}

/// A number, a date or a time, however it is spelled in digits.
fn is_numeric(cell: &str) -> bool {
    cell.trim_start_matches(['-', '+', '.', '$', '€', '£']).starts_with(|c: char| c.is_ascii_digit())
        && cell.chars().all(|c| c.is_ascii_digit() || " .,-+/:%$€£eETZ".contains(c))
}

/// Whether a numeric cell is a date, a time or a range.
fn is_date(cell: &str) -> bool {
    cell.as_bytes().windows(2).any(|pair| pair[0].is_ascii_digit() && b"-/:".contains(&pair[1]))
}

fn is_address(cell: &str) -> bool {
    cell.starts_with("http://") || cell.starts_with("https://")
}

fn is_sentence(cell: &str) -> bool {
    let other_bytes = cell.bytes().filter(|byte| !byte.is_ascii()).count();
    cell.len() >= SENTENCE_BYTES && cell.split(' ').nth(SENTENCE_WORDS - 1).is_some()
        || other_bytes >= 2 * SENTENCE_BYTES
}

/// Whether the line's numbers can be names: years, pandas' 0, 1, 2, or a rising run, as of doses,
/// after a first column with a name.
fn is_series(line: &[Cow<str>]) -> bool {
    let cells: Vec<&str> = line.iter().map(|cell| &**cell).filter(|cell| is_numeric(cell)).collect();
    let is_year = |cell: &&str| cell.parse().is_ok_and(|year: u16| (1700..=2200).contains(&year));
    let numbers: Option<Vec<f64>> = cells.iter().map(|cell| cell.trim_end_matches('%').parse().ok()).collect();
    let counts_from = |first: usize| cells.iter().zip(first..).all(|(cell, number)| *cell == number.to_string());
    let is_rising = numbers.is_some_and(|numbers| numbers.is_sorted_by(|a, b| a < b));
    let has_named_column = line.iter().any(|cell| !is_numeric(cell)) && !line.iter().any(|cell| is_sentence(cell));
    let is_named_run = has_named_column && is_rising && cells.len() > 2;
    cells.iter().all(is_year) || counts_from(0) && (cells.len() > 1 || line.len() == 1) || is_named_run
}
