//! Applying paths to canonical text: picking a value out, and leaving values out.

use crate::{Kind, Node, Path, Segment};

/// A path led nowhere.
#[derive(Clone, Debug)]
pub struct Missing<'a> {
    /// The path up to and including the step that failed, with an index for each `[*]` before it.
    pub path: Path,
    /// The value in which that step was tried.
    pub parent: Node<'a>,
}

impl<'a> Node<'a> {
    /// Appends the canonical text of the value at `path`. Each `[*]` gives one list, with an entry
    /// for every element. After an error, `out` may hold part of the text.
    pub fn select(self, path: &Path, out: &mut Vec<u8>) -> Result<(), Missing<'a>> {
        select(self, &path.0, out)
    }

    /// Appends the canonical text of this value without the values at `paths`, and sets
    /// `found[i]` if `paths[i]` matched. Indexes count elements before any is removed.
    pub fn without(self, paths: &[Path], found: &mut [bool], out: &mut Vec<u8>) {
        let mut live: Vec<_> = paths.iter().map(|path| &path.0[..]).enumerate().collect();
        without(self, &mut live, 0, found, out);
    }
}

fn select<'a>(node: Node<'a>, path: &[Segment], out: &mut Vec<u8>) -> Result<(), Missing<'a>> {
    let Some((step, rest)) = path.split_first() else {
        out.extend_from_slice(node.as_bytes());
        return Ok(());
    };
    let under = |mut missing: Missing<'a>, step| {
        missing.path.0.insert(0, step);
        missing
    };
    let child = match step {
        Segment::Key(key) => node.get(key),
        Segment::Index(index) => node.items().nth(*index),
        Segment::Each if node.kind() == Kind::Array => {
            out.push(b'[');
            for (index, item) in node.items().enumerate() {
                select(item, rest, out).map_err(|missing| under(missing, Segment::Index(index)))?;
                out.push(b',');
            }
            close(out, b']');
            return Ok(());
        }
        Segment::Each => None,
    };
    child
        .ok_or(Missing { path: Path::default(), parent: node })
        .and_then(|child| select(child, rest, out))
        .map_err(|missing| under(missing, step.clone()))
}

/// `live[first..]` holds what is left of each path that reaches `node`.
fn without(node: Node, live: &mut Vec<(usize, &[Segment])>, first: usize, found: &mut [bool], out: &mut Vec<u8>) {
    let last = live.len();
    let (open, end) = match node.kind() {
        Kind::Object if first < last => (b'{', b'}'),
        Kind::Array if first < last => (b'[', b']'),
        _ => return out.extend_from_slice(node.as_bytes()),
    };
    out.push(open);
    let members = node.members().map(|(key, value)| (Some(key), value));
    for (position, (key, value)) in members.chain(node.items().map(|item| (None, item))).enumerate() {
        let mut is_removed = false;
        for slot in first..last {
            let (which, path) = live[slot];
            let matches = match (path.first(), key) {
                (Some(Segment::Key(name)), Some(key)) => key.is_str(name),
                (Some(Segment::Index(index)), None) => *index == position,
                (Some(Segment::Each), None) => true,
                _ => false,
            };
            if matches && path.len() == 1 {
                is_removed = true;
                if let Some(found) = found.get_mut(which) {
                    *found = true;
                }
            } else if matches {
                live.push((which, &path[1..]));
            }
        }
        if !is_removed {
            if let Some(key) = key {
                out.extend_from_slice(key.as_bytes());
                out.push(b':');
            }
            without(value, live, last, found, out);
            out.push(b',');
        }
        live.truncate(last);
    }
    close(out, end);
}

fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}
