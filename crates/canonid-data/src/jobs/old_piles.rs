//! Noticing a pile of an earlier split that a new one would leave beside its own, with the same rows.
//!
//! Nothing marks a file as a pile. So a file is suspected by its name, and convicted if the new split has many
//! of its first keys. An unrelated file, such as an official test set, does no harm and stays.

use std::path::{Path, PathBuf};

use canonid::Id;

use crate::{
    Error, FileName, Options, ReadOptions, Result, Source,
    id_set::IdSet,
    identify::Plan,
    input::{Access, Input, Stamp, named_by},
    scan::Scanner,
};

const USUAL_NAMES: [&str; 10] =
    ["dev", "eval", "heldout", "holdout", "test", "testing", "train", "training", "val", "valid"];
const MOST_KEYS: usize = 256;

#[derive(Default)]
pub(super) struct Suspects {
    /// Each file and the positions of its first keys.
    files: Vec<(FileName, Vec<Id>)>,
    positions: IdSet,
    is_in_split: Vec<bool>,
}

fn stem(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let extensions = 1 + usize::from(named_by(path).1 != Default::default());
    name.rsplitn(extensions + 1, '.').last().unwrap_or_default().to_owned()
}

impl Suspects {
    /// Looks at the data files in `folder` that are neither `piles` nor `inputs`.
    pub fn find(folder: &Path, piles: &[PathBuf], inputs: &[Input], options: &Options, plan: Plan) -> Result<Self> {
        let listed = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<PathBuf> = listed.map_err(Error::io(&FileName::new(folder, "-")))?;
        files.retain(|path| named_by(path).0.is_some());
        files.sort();
        let stamps = piles.iter().map(|pile| Stamp::of(pile.metadata())).chain(inputs.iter().map(|input| input.stamp));
        let own: std::collections::HashSet<_> = stamps.flatten().map(|stamp| stamp.identity).collect();
        let names: Vec<_> = piles.iter().map(|pile| stem(pile)).collect();
        let is_input =
            |path: &Path| inputs.iter().any(|input| input.stamp.is_some() && input.stamp == Stamp::of(path.metadata()));
        let is_split_again = files.iter().any(|path| names.contains(&stem(path)) && !is_input(path));

        let mut suspects = Self::default();
        for path in files {
            let name = stem(&path);
            let is_named_like_a_pile = names.contains(&name) || USUAL_NAMES.contains(&name.trim_end_matches("ation"));
            let may_be_pile = is_named_like_a_pile || is_split_again && named_by(&path).0 == named_by(&piles[0]).0;
            if may_be_pile && Stamp::of(path.metadata()).is_some_and(|stamp| !own.contains(&stamp.identity)) {
                let positions = first_positions(&path, options, plan);
                positions.iter().try_for_each(|position| suspects.positions.insert(position).map(drop))?;
                suspects.files.push((FileName::new(&path, "-"), positions));
            }
        }
        suspects.is_in_split = vec![false; suspects.positions.len()];
        Ok(suspects)
    }

    pub fn look_for(&mut self, positions: &[Id]) {
        if !self.files.is_empty() {
            positions
                .iter()
                .filter_map(|position| self.positions.find(position))
                .for_each(|at| self.is_in_split[at] = true);
        }
    }

    pub fn check(&self) -> Result<()> {
        let is_in_split = |position: &&Id| self.positions.find(position).is_some_and(|at| self.is_in_split[at]);
        let old =
            self.files.iter().find(|(_, positions)| 4 * positions.iter().filter(is_in_split).count() > positions.len());
        old.map_or(Ok(()), |(name, _)| {
            Err(Error::in_file(
                name,
                "this looks like a pile of an earlier split, and the new piles would repeat its rows; remove it, or \
                 choose another --out-dir",
            ))
        })
    }
}

/// A file that cannot be read with this key has none.
fn first_positions(path: &Path, options: &Options, plan: Plan) -> Vec<Id> {
    let read = ReadOptions { rows_at: None, format: None, header_line: None, ..options.read.clone() };
    let (options, mut positions) = (Options { read, ..Options::default() }, Vec::new());
    if let Ok((mut scanner, [all])) = Scanner::open([&[Source::from(path)]], &options, Access::Rows) {
        // An error is also how the scan is cut short.
        let _ = scanner.scan(
            all,
            plan,
            |_| (),
            |chunk| {
                positions.extend(chunk.found.ids.iter().take(MOST_KEYS - positions.len()));
                if positions.len() < MOST_KEYS { Ok(()) } else { Err(Error::Refused(String::new())) }
            },
        );
    }
    positions
}
