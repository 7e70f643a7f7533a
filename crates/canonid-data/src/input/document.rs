//! Noticing that a file's only value is a wrapper around its rows.

use canonid::{Kind, Node, Path, Profile, Segment};

use super::BOM;
use crate::key::stand_in;

/// Strings, unlike objects, are rows only if there are this many.
const FEWEST_STRINGS: usize = 10;
const MOST_SUGGESTIONS: usize = 3;

/// Paths to what look like rows inside the object in `text`, outermost first. There are none unless such rows,
/// at least `fewest` in one place, make up most of it.
pub(super) fn paths_to_rows(text: &[u8], fewest: usize) -> Vec<Path> {
    let text = str::from_utf8(text.strip_prefix(BOM).unwrap_or(text)).unwrap_or_default();
    let canonical = Profile::Content
        .text_json(text)
        .or_else(|_| stand_in::canonical_text(text, Profile::Content).map(|found| found.0));
    let canonical = canonical.unwrap_or_default();
    let mut value = Node::new(canonical.as_bytes());
    let (mut paths, mut path) = (Vec::new(), Vec::new());
    while value.kind() == Kind::Object && paths.len() < MOST_SUGGESTIONS {
        let mut found = Vec::new();
        collections(value, &mut path, if paths.is_empty() { fewest } else { 1 }, &mut found);
        let size = |(_, rows): &(Path, Node)| rows.as_bytes().len();
        if paths.is_empty() && 2 * found.iter().map(size).sum::<usize>() < canonical.len() {
            break;
        }
        // Inside a row, only more objects are worth suggesting.
        let is_plausible = |(_, rows): &(Path, Node)| {
            paths.is_empty() || rows.items().next().is_some_and(|row| row.kind() == Kind::Object)
        };
        let Some((largest, rows)) = found.into_iter().filter(is_plausible).max_by_key(size) else { break };
        value = children(rows).next().unwrap_or(rows);
        path.clone_from(&largest.0);
        paths.push(largest);
    }
    paths
}

fn children(value: Node) -> impl Iterator<Item = Node> + Clone {
    value.items().chain(value.members().map(|(_, member)| member))
}

/// Finds the outermost arrays and objects whose children look like rows.
fn collections<'a>(value: Node<'a>, path: &mut Vec<Segment>, fewest: usize, found: &mut Vec<(Path, Node<'a>)>) {
    if holds_rows(value, fewest) {
        found.push((path.iter().cloned().chain([Segment::Each]).collect(), value));
        return;
    }
    for (name, member) in value.members() {
        path.push(Segment::Key(name.as_str().unwrap_or_default().into_owned()));
        collections(member, path, fewest, found);
        path.pop();
    }
}

fn holds_rows(value: Node, fewest: usize) -> bool {
    let mut rows = children(value).filter(|row| row.kind() != Kind::Null);
    let Some(first) = rows.clone().next() else { return false };
    let shares_a_field =
        |other: Node| other.members().any(|(name, _)| first.members().take(8).any(|own| own.0 == name));
    let fewest = match (value.kind(), first.kind()) {
        // The turns of one conversation.
        (Kind::Array, Kind::Object)
            if first.get("role").is_some() || first.get("from").and(first.get("value")).is_some() =>
        {
            return false;
        }
        (Kind::Array, Kind::Object) => fewest,
        (Kind::Object, Kind::Object) if rows.clone().nth(1).is_some_and(shares_a_field) => fewest,
        (Kind::Array, Kind::Array | Kind::String) => fewest.max(FEWEST_STRINGS),
        // One record seldom has so many fields, all of one type.
        (Kind::Object, Kind::Object | Kind::Array | Kind::String) => 4 * FEWEST_STRINGS,
        _ => return false,
    };
    rows.clone().nth(fewest - 1).is_some() && rows.all(|row| row.kind() == first.kind())
}
