//! The walker's key mode, which cached functions use for every value that a call can reach.
//!
//! A value that has a digest keeps that text, unless a rule leaves part of it out. Besides, the mode
//! spells what a digest refuses (NaN, cycles, closures), applies `ignore`, notes the order of dicts,
//! and reports the code that it meets, which Python then follows.

mod entries;
mod rule;

use canonid::{Id, Path, Result, Segment, Writer};
use hashbrown::HashMap;
use pyo3::{prelude::*, types::PyType};

pub(super) use self::entries::Owner;
pub use self::rule::{Hidden, Rule, Treatment};
use super::Walker;
use crate::cpython::Raw;

type Object<'py> = Bound<'py, PyAny>;

/// The tag of state that may hold secrets under any name, and is stored only as a hash.
pub const PRIVATE: &str = "private";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The text of a key.
    Full,
    /// Text that changes whenever the full one does. It is quicker, since no view is asked for.
    Raw,
    /// The text that format version 1 had for a value with a digest.
    Version1,
}

/// Objects in the order of their first mention.
#[derive(Default)]
pub struct Mentions<'py> {
    pub objects: Vec<Object<'py>>,
    /// Their places by address, once there are too many to search.
    places: HashMap<usize, usize>,
}

impl<'py> Mentions<'py> {
    const SEARCHED: usize = 16;

    pub fn place_of(&mut self, object: &Object<'py>) -> usize {
        let next = self.objects.len();
        let place = match self.objects.iter().take(Self::SEARCHED).position(|known| known.is(object)) {
            Some(place) => place,
            None if next < Self::SEARCHED => next,
            None => *self.places.entry(object.as_ptr().addr()).or_insert(next),
        };
        if place == next {
            self.objects.push(object.clone());
        }
        place
    }
}

/// What a walk has found besides its text.
#[derive(Default)]
pub struct Events<'py> {
    /// Functions and classes that the text has by name and shape.
    pub named: Mentions<'py>,
    /// Those of the classes that stand in the text themselves, and not only as an instance's.
    pub classes: Mentions<'py>,
    /// Code that the text has only by its place in this list.
    pub code: Mentions<'py>,
    /// Instances that keep what a call makes or loads.
    pub keepers: Mentions<'py>,
    /// What the text does not show: the order of each dict, and which of the named code stands where.
    order: Vec<u8>,
    pub has_private: bool,
    pub back_references: usize,
    /// Where something was left out and why, if that was asked for.
    pub left_out: Option<Vec<(Path, &'static str)>>,
}

impl<'py> Events<'py> {
    /// The named classes whose constructors need not count, since their instances are made already. A value
    /// without a client keeps the key that it has always had, in which they do.
    pub fn finished_classes(&self) -> Vec<Object<'py>> {
        let is_value = |class: &Object<'py>| self.classes.objects.iter().any(|value| value.is(class));
        let named = self.named.objects.iter().filter(|_| self.has_private);
        named.filter(|one| one.is_instance_of::<PyType>() && !is_value(one)).cloned().collect()
    }

    pub fn order(&self) -> Id {
        Id::sha256(&self.order)
    }

    pub fn has_order(&self) -> bool {
        !self.order.is_empty()
    }
}

pub struct Key<'py> {
    /// Python's `Guide`, which knows the rules and whose code is whose.
    pub guide: Object<'py>,
    pub(super) mode: Mode,
    pub events: Events<'py>,
    /// The rest of each ignored path that leads to the present value.
    ignored: Vec<Path>,
    ignored_at_root: Vec<Path>,
    /// The way to the present value, while `left_out` is asked for.
    trail: Vec<Segment>,
    /// Whose attributes the next dict holds.
    pub(super) owner: Option<Owner<'py>>,
    /// How many sets the walk is inside. Their members come in no lasting order.
    pub(super) open_sets: usize,
    open: Vec<usize>,
    /// Finished objects that lead into a cycle, numbered. Writing one again could take exponential time.
    cyclic: HashMap<usize, (usize, Object<'py>)>,
}

impl<'py> Key<'py> {
    pub fn new(guide: &Object<'py>, mode: Mode) -> Self {
        Self {
            guide: guide.clone(),
            mode,
            events: Events { order: Vec::with_capacity(128), ..Events::default() },
            ignored: Vec::new(),
            ignored_at_root: Vec::new(),
            trail: Vec::new(),
            owner: None,
            open_sets: 0,
            open: Vec::with_capacity(16),
            cyclic: HashMap::new(),
        }
    }

    /// Readies the key for a value called `name`, of which the paths `ignored` are left out.
    pub fn start(&mut self, name: impl FnOnce() -> String, ignored: &[Path]) {
        ignored.clone_into(&mut self.ignored);
        ignored.clone_into(&mut self.ignored_at_root);
        self.trail = self.events.left_out.iter().next().map(|_| Segment::Key(name())).into_iter().collect();
    }

    /// A key for walking the present value again, without adding to this one's events.
    pub(super) fn afresh(&self) -> Self {
        Self { ignored: self.ignored_at_root.clone(), ..Self::new(&self.guide, self.mode) }
    }

    /// Whether each step must be followed, which is slower.
    #[inline]
    pub(super) fn follows_steps(&self) -> bool {
        !self.ignored.is_empty() || self.events.left_out.is_some()
    }

    /// Whether `ignore` names what lies at this step.
    pub(super) fn ignores(&mut self, step: &Segment) -> bool {
        let is_ignored = self.ignored.iter().any(|path| matches!(&path.0[..], [only] if takes(only, step)));
        if is_ignored {
            self.leave_out(Some(step), "ignored");
        }
        is_ignored
    }

    pub(super) fn leave_out(&mut self, step: Option<&Segment>, reason: &'static str) {
        if let Some(left_out) = &mut self.events.left_out {
            left_out.push((self.trail.iter().chain(step).cloned().collect(), reason));
        }
    }

    /// Notes numbers that the text does not show.
    #[inline]
    pub(super) fn note_order(&mut self, numbers: impl IntoIterator<Item = usize>) {
        if self.open_sets == 0 {
            for number in numbers {
                self.events.order.push(number.min(255) as u8);
                if number >= 255 {
                    self.events.order.extend((number as u64).to_le_bytes());
                }
            }
        }
    }
}

fn takes(pattern: &Segment, step: &Segment) -> bool {
    pattern == step || *pattern == Segment::Each
}

impl<'py> Walker<'py> {
    /// The key, unless there is none or it asks for no more than a digest's text.
    #[inline]
    pub(super) fn ruling_key(&mut self) -> Option<&mut Key<'py>> {
        self.key.as_deref_mut().filter(|key| key.mode != Mode::Version1)
    }

    #[inline]
    pub fn meet(&mut self, code: &Object<'py>) {
        if let Some(key) = &mut self.key {
            let place = key.events.named.place_of(code);
            key.note_order([place]);
        }
    }

    /// Writes what lies one step further in, or null if that is ignored.
    #[inline]
    pub(super) fn under(
        &mut self,
        writer: &mut Writer,
        step: impl FnOnce() -> Option<Segment>,
        write: impl FnOnce(&mut Self, &mut Writer) -> Result<()>,
    ) -> Result<()> {
        let Some((key, step)) =
            self.key.as_mut().filter(|key| key.follows_steps()).and_then(|key| Some((key, step()?)))
        else {
            return write(self, writer);
        };
        if key.ignores(&step) {
            return writer.null();
        }
        let leading_on = key.ignored.iter().filter(|path| takes(&path.0[0], &step));
        let inner = leading_on.map(|path| Path(path.0[1..].to_vec())).collect();
        let outer = std::mem::replace(&mut key.ignored, inner);
        key.trail.push(step);
        let written = write(self, writer);
        if let Some(key) = &mut self.key {
            key.ignored = outer;
            key.trail.pop();
        }
        written
    }

    /// Writes a container, or where the walk has met it before if it is part of a cycle.
    #[inline]
    pub(super) fn unless_cyclic(
        &mut self,
        writer: &mut Writer,
        value: Raw<'py>,
        write: impl FnOnce(&mut Self, &mut Writer) -> Result<()>,
    ) -> Result<()> {
        let (address, Some(key)) = (value.address(), self.ruling_key()) else { return write(self, writer) };
        let above = key.open.iter().rev().position(|&open| open == address).map(|levels| ("above", levels));
        let earlier = || key.cyclic.get(&address).map(|&(number, _)| ("again", number));
        if let Some((tag, number)) = above.or_else(|| if key.cyclic.is_empty() { None } else { earlier() }) {
            (key.events.back_references, key.owner) = (key.events.back_references + 1, None);
            return writer.tagged(tag, |writer| writer.unsigned(number as u64));
        }
        key.open.push(address);
        let before = key.events.back_references;
        let written = write(self, writer);
        if let Some(key) = &mut self.key {
            key.open.pop();
            if key.events.back_references > before {
                key.cyclic.insert(address, (key.cyclic.len(), value.bound()));
            }
        }
        written
    }
}
