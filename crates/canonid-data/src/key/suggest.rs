//! Messages for a path that leads nowhere.

use canonid::{Kind, Missing, Path, Segment};

use crate::error::{invalid, listed};

/// Only so many of an object's fields, and only names this short, are considered as suggestions.
const MOST_FIELDS: usize = 1000;
const LONGEST_NAME: usize = 100;

#[cold]
pub(super) fn missing_key(path: &Path, missing: &Missing) -> canonid::Error {
    let parent = missing.parent;
    let advice = match (likely_path(path, missing), parent.kind(), missing.path.0.last()) {
        (Some(likely), ..) => format!("did you mean {}?", as_typed(&likely)),
        (_, Kind::Object, _) if parent.members().next().is_none() => "the object here is empty".into(),
        (_, Kind::Object, _) => {
            format!("the fields here are {}", listed(parent.members().filter_map(|(name, _)| name.as_str())))
        }
        (_, Kind::Array, Some(Segment::Index(_))) => format!("the array here has {} elements", parent.items().count()),
        (_, Kind::Array, _) => "an array is here, so put [0] or [*] before the name".into(),
        _ => format!("the path leads into a value of type {}", parent.type_name()),
    };
    invalid(format!("the key is missing; {advice}")).under_path(&missing.path)
}

/// The path that was probably meant: with a slip mended, or with dots that are part of a name.
pub(super) fn likely_path(path: &Path, missing: &Missing) -> Option<Path> {
    let (before, failed) = path.0.split_at(missing.path.0.len() - 1);
    let [Segment::Key(wanted), after @ ..] = failed else { return None };
    let with = |name: String, after: &[Segment]| Path([before, &[Segment::Key(name)], after].concat());

    let dotted = Path(after.to_vec()).to_string().replacen('$', wanted, 1);
    if missing.parent.get(&dotted).is_some() {
        return Some(with(dotted, &[]));
    }
    let wanted = wanted.to_lowercase();
    let names = missing.parent.members().take(MOST_FIELDS).filter_map(|(name, _)| name.as_str());
    let (slips, name) = names
        .filter(|name| name.len() <= LONGEST_NAME)
        .map(|name| (strsim::osa_distance(&name.trim().to_lowercase(), &wanted), name))
        .min()?;
    (slips <= (wanted.chars().count() / 4).min(2)).then(|| with(name.into_owned(), after))
}

pub(crate) fn as_typed(path: &Path) -> String {
    path.to_string()[1..].trim_start_matches('.').to_owned()
}
