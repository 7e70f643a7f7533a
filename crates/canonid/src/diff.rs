//! The one structural diff, over canonical text.

use std::{
    borrow::Cow,
    collections::{HashMap, VecDeque},
    fmt,
};

use crate::{Kind, Node, Path, Profile, Segment, tag};

/// How two values differ at one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Change {
    /// Only the second value has it.
    Added,
    /// Only the first value has it.
    Removed,
    /// The types differ.
    Type,
    /// The types agree and the contents do not. That includes the order of ordered members.
    Value,
}

impl Change {
    /// The name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Type => "type",
            Self::Value => "value",
        }
    }
}

/// One place at which two values differ.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Difference {
    /// Where.
    pub path: Path,
    /// How.
    pub change: Change,
    /// The type on each side that has a value here.
    pub types: [Option<String>; 2],
    /// The canonical text on each side, only if values were asked for.
    pub values: [Option<String>; 2],
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.change.name())?;
        let shown = match (&self.values, self.change) {
            ([None, None], Change::Type) => &self.types,
            (values, _) => values,
        };
        for (index, side) in shown.iter().flatten().enumerate() {
            f.write_str(if index == 0 { " " } else { " -> " })?;
            // Canonical text escapes the C0 controls, but type names and C1 controls are raw.
            for c in side.chars() {
                if c.is_control() { write!(f, "\\u{:04x}", u32::from(c))? } else { write!(f, "{c}")? }
            }
        }
        Ok(())
    }
}

/// Where two canonical texts of one profile differ. The list is empty exactly when they are equal.
/// Arrays are compared by index.
pub fn diff(a: Node, b: Node, profile: Profile, show_values: bool) -> Vec<Difference> {
    let mut differ = Differ { has_tags: profile == Profile::Digest, show_values, path: Vec::new(), found: Vec::new() };
    differ.compare(a, b);
    differ.found
}

struct Tagged<'a> {
    name: Cow<'a, str>,
    content: Node<'a>,
    parts: Node<'a>,
}

type Entry<'a> = (Node<'a>, Node<'a>);

struct Differ {
    has_tags: bool,
    show_values: bool,
    path: Vec<Segment>,
    found: Vec<Difference>,
}

impl Differ {
    fn tagged<'a>(&self, node: Node<'a>) -> Option<Tagged<'a>> {
        let text = node.as_bytes().strip_suffix(b"}").filter(|text| self.has_tags && text.starts_with(tag::OPENING))?;
        let mut items = Node::new(&text[tag::OPENING.len() - 1..]).items();
        Some(Tagged {
            name: items.next()?.as_str()?,
            content: items.next()?,
            parts: items.next().unwrap_or(Node::new(b"{}")),
        })
    }

    fn type_of<'a>(&self, node: Node<'a>) -> Cow<'a, str> {
        match self.tagged(node) {
            // Whether a mapping is tagged depends on its keys, which are reported one by one.
            Some(tagged) if tagged.name == tag::DICT => Kind::Object.name().into(),
            Some(tagged) => tagged.name,
            None => node.type_name().into(),
        }
    }

    fn report(&mut self, change: Change, sides: [Option<Node>; 2]) {
        self.found.push(Difference {
            path: Path(self.path.clone()),
            change,
            types: sides.map(|side| side.map(|node| self.type_of(node).into_owned())),
            values: sides.map(|side| side.filter(|_| self.show_values).map(|node| node.to_string())),
        });
    }

    fn compare(&mut self, a: Node, b: Node) {
        if a == b {
            return;
        }
        if self.type_of(a) != self.type_of(b) {
            return self.report(Change::Type, [Some(a), Some(b)]);
        }
        let before = self.found.len();
        // Text that no writer produced could nest without limit.
        if self.path.len() <= 4 * crate::MAX_DEPTH {
            match (self.tagged(a), self.tagged(b)) {
                (Some(a), Some(b)) if a.name != tag::DICT => self.compare_tagged(&a, &b),
                _ if a.kind() == Kind::Object => self.compare_entries(self.entries(a), self.entries(b)),
                _ => self.compare_items(a, b),
            }
        }
        if self.found.len() == before {
            self.report(Change::Value, [Some(a), Some(b)]);
        }
    }

    fn compare_at(&mut self, segment: Option<Segment>, a: Option<Node>, b: Option<Node>) {
        let depth = self.path.len();
        self.path.extend(segment);
        match (a, b) {
            (Some(a), Some(b)) => self.compare(a, b),
            (Some(_), None) => self.report(Change::Removed, [a, b]),
            (None, _) => self.report(Change::Added, [a, b]),
        }
        self.path.truncate(depth);
    }

    fn compare_tagged(&mut self, a: &Tagged, b: &Tagged) {
        match &*a.name {
            tag::SET | tag::FROZENSET => {
                for (_, a, b) in pair_up(set_members(a.content), set_members(b.content)) {
                    self.compare_at(Some(Segment::Each), a, b);
                }
            }
            tag::ORDERED_DICT => self.compare_entries(pairs(a.content), pairs(b.content)),
            tag::TUPLE | tag::DEQUE => self.compare(a.content, b.content),
            name if a.content.kind() == Kind::Object || name.starts_with(tag::RUST_PREFIX) => {
                self.compare(a.content, b.content);
            }
            // Any other content, such as a date's text, is one value: the caller reports it whole.
            _ if a.content != b.content => return,
            _ => {}
        }
        for (name, a, b) in pair_up(a.parts.members().collect(), b.parts.members().collect()) {
            let segment = tag::part_segment(&name.as_str().unwrap_or_default());
            // An empty part is left out, so what was added or removed is each of its fields.
            let has_fields = segment.is_none() && a.or(b).is_some_and(|part| self.type_of(part) == Kind::Object.name());
            let empty = has_fields.then_some(Node::new(b"{}"));
            self.compare_at(segment, a.or(empty), b.or(empty));
        }
    }

    fn entries<'a>(&self, node: Node<'a>) -> Vec<Entry<'a>> {
        self.tagged(node).map_or_else(|| node.members().collect(), |tagged| pairs(tagged.content))
    }

    fn compare_entries(&mut self, a: Vec<Entry>, b: Vec<Entry>) {
        for (key, a, b) in pair_up(a, b) {
            self.compare_at(Some(Segment::for_key(key)), a, b);
        }
    }

    fn compare_items(&mut self, a: Node, b: Node) {
        let (mut a, mut b) = (a.items(), b.items());
        for index in 0.. {
            match (a.next(), b.next()) {
                (None, None) => break,
                (a, b) if a == b => {}
                (a, b) => self.compare_at(Some(Segment::Index(index)), a, b),
            }
        }
    }
}

impl Segment {
    /// The step to the value under a key, given the key's canonical text.
    pub(crate) fn for_key(key: Node) -> Self {
        match (key.as_str(), key.as_u64().and_then(|index| index.try_into().ok())) {
            (Some(name), _) => Self::Key(name.into_owned()),
            (_, Some(index)) => Self::Index(index),
            _ => Self::Each,
        }
    }
}

fn set_members(list: Node<'_>) -> Vec<Entry<'_>> {
    list.items().map(|member| (member, member)).collect()
}

fn pairs(list: Node<'_>) -> Vec<Entry<'_>> {
    list.items().map(Node::items).filter_map(|mut pair| Some((pair.next()?, pair.next()?))).collect()
}

/// Matches entries by key, counting repeats, and returns those that differ.
fn pair_up<'a>(a: Vec<Entry<'a>>, b: Vec<Entry<'a>>) -> Vec<(Node<'a>, Option<Node<'a>>, Option<Node<'a>>)> {
    let mut differing = Vec::new();
    // Most objects have the same keys in the same order, and need no table.
    let aligned = a.iter().zip(&b).take_while(|(a, b)| a.0 == b.0).count();
    let in_step = a.iter().zip(&b).take(aligned);
    differing.extend(in_step.filter(|(a, b)| a.1 != b.1).map(|(a, b)| (a.0, Some(a.1), Some(b.1))));

    let mut unmatched: Vec<_> = b[aligned..].iter().copied().map(Some).collect();
    let mut positions: HashMap<Node, VecDeque<usize>> = HashMap::new();
    for (position, (key, _)) in b[aligned..].iter().enumerate() {
        positions.entry(*key).or_default().push_back(position);
    }
    for &(key, value) in &a[aligned..] {
        let position = positions.get_mut(&key).and_then(VecDeque::pop_front);
        let other = position.and_then(|position| unmatched[position].take()).map(|(_, value)| value);
        if other != Some(value) {
            differing.push((key, Some(value), other));
        }
    }
    differing.extend(unmatched.into_iter().flatten().map(|(key, value)| (key, None, Some(value))));
    differing
}
