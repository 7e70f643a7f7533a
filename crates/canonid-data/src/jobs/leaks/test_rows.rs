//! Reading the test set.

use std::ops::Range;

use canonid::{Node, Path};
use canonid_text::{TestSet, WordSplitter};

use crate::{
    Error, Key, Options, Result,
    chunk::Texts,
    identify::{Plan, Product},
    place::Place,
    scan::Scanner,
    words::TextUse,
};

/// Where the texts of a [`TestSet`] came from.
#[derive(Default)]
pub(super) struct TestRows {
    pub places: Vec<Place>,
    /// For each row, its text at each key path.
    texts: Vec<Option<u32>>,
    pub paths: Vec<Path>,
    /// For each text, the first row that has it, and its value there.
    pub first_rows: Vec<usize>,
    pub values: Texts,
}

impl TestRows {
    pub fn read(scanner: &mut Scanner, which: Range<usize>, options: &Options) -> Result<(Self, TestSet)> {
        let given = &options.key.paths;
        let paths = if given.is_empty() { vec![Path::default()] } else { given.clone() };
        let (mut rows, mut set) = (Self { paths, ..Self::default() }, TestSet::default());
        let (mut splitter, mut are_used) = (WordSplitter::default(), vec![false; rows.paths.len()]);
        let whole_row = Key { paths: Vec::new(), ..options.key.clone() };
        let plan = Plan { product: Product::Words(TextUse::Tests(given)), ..Plan::new(&whole_row) };
        scanner.scan(
            which,
            plan,
            |_| (),
            |chunk| {
                for row in 0..chunk.found.spans.len() {
                    for (path, is_used) in are_used.iter_mut().enumerate() {
                        let value = chunk.found.text.texts.get(row * rows.paths.len() + path);
                        let words = splitter.strings(Node::new(value))?;
                        let text = (!words.is_empty()).then(|| set.add(words)).transpose()?;
                        if text == Some(rows.first_rows.len() as u32) {
                            rows.first_rows.push(rows.places.len());
                            rows.values.bytes.extend_from_slice(value);
                            rows.values.end();
                        }
                        *is_used |= !value.is_empty();
                        rows.texts.push(text);
                    }
                    rows.places.push(chunk.place(row));
                }
                Ok(())
            },
        )?;
        if let Some((path, _)) =
            rows.paths.iter().zip(are_used).find(|(_, is_used)| !is_used && !rows.places.is_empty())
        {
            return Err(Error::Refused(format!("no test row has text at the key {}", path.shortened())));
        }
        for file in rows.files() {
            if file.clone().all(|row| rows.texts_of(row).next().is_none()) {
                let name = &scanner.inputs[rows.places[file.start].input()].name;
                return Err(Error::in_file(name, "the key holds no text: it has no word in any row"));
            }
        }
        Ok((rows, set))
    }

    /// The rows of each file that has any.
    pub fn files(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        self.places.chunk_by(|one, next| one.input() == next.input()).map(move |places| {
            end += places.len();
            end - places.len()..end
        })
    }

    pub fn texts_of(&self, row: usize) -> impl Iterator<Item = (&Path, u32)> {
        let texts = &self.texts[row * self.paths.len()..];
        self.paths.iter().zip(texts).filter_map(|(path, text)| Some((path, (*text)?)))
    }
}
