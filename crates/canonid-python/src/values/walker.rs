//! The walk over plain JSON, and over the subclasses that `json.dumps` takes for it.
//!
//! With `DIGEST` false no Python code runs, so objects are only borrowed. With it true a
//! registered `reduce` may run and change anything, so the walk holds every object it is inside.

use std::cell::Cell;

use canonid::{Error, ErrorKind, MAX_INTEGER_DIGITS, Profile, Result, Segment, Shape, Writer, memory};
use hashbrown::HashMap;
use num_bigint::BigInt;
use pyo3::prelude::*;

use super::{
    key::{Key, Owner},
    objects, overrides,
    shapes::{self, Entry, Shapes},
};
use crate::cpython::{Builtin, Raw};

/// Past this much text the walk looks out for shared objects, which can make a small value's
/// text astronomically long.
const WATCH_BYTES: usize = 2 << 20;
/// Only objects with this much text are worth remembering.
const SHARED_BYTES: usize = 1 << 10;
/// Room for this many entries is made at once, rather than by doubling from four.
const USUAL_ENTRIES: usize = 48;
/// The values of a larger dict do not stay in the cache.
const MANY_ENTRIES: usize = 4096;

/// At twelve bytes a character, a leaf's keys and values have under three quarters of `WATCH_BYTES`.
const LEAF_ENTRIES: usize = 15;
const LEAF_CHARACTERS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sharing {
    Watching,
    Measuring,
    WithinLimit,
}

pub struct Walker<'py> {
    shapes: Box<Shapes>,
    /// The entries of every dict that the walk is inside.
    pub(super) entries: Vec<Entry<'py>>,
    /// References that keep those entries alive, in a digest.
    pub(super) held: Vec<Bound<'py, PyAny>>,
    /// Containers whose overridden methods are checked after the walk.
    overriding: Vec<Bound<'py, PyAny>>,
    /// The one of those that failed its check, while a second walk finds its path.
    culprit: Option<(usize, Error)>,
    root: Option<Raw<'py>>,
    sharing: Sharing,
    /// The walk may be on a thread without the GIL, so it stops at whatever would need it.
    is_plain_only: bool,
    /// The text length of large objects seen so far, by address.
    lengths: HashMap<usize, (usize, Bound<'py, PyAny>)>,
    raised: Option<PyErr>,
    /// Set in key mode, which takes the `digest` profile.
    pub key: Option<Box<Key<'py>>>,
    pub(super) context: Option<Box<objects::Context<'py>>>,
}

impl<'py> Walker<'py> {
    #[inline]
    pub fn with<T>(job: impl FnOnce(&mut Self) -> T) -> T {
        // Shapes hold no Python object, so a thread can drop them at any time.
        thread_local!(static SPARE: Cell<Option<Box<Shapes>>> = const { Cell::new(None) });
        let mut walker = Self {
            shapes: SPARE.try_with(Cell::take).ok().flatten().unwrap_or_else(Shapes::new),
            entries: Vec::new(),
            held: Vec::new(),
            overriding: Vec::new(),
            culprit: None,
            root: None,
            sharing: Sharing::Watching,
            is_plain_only: false,
            lengths: HashMap::new(),
            raised: None,
            key: None,
            context: None,
        };
        let result = job(&mut walker);
        // This fails only while the thread ends, when there is no next call.
        let _ = SPARE.try_with(|slot| slot.set(Some(walker.shapes)));
        result
    }

    /// Writes one whole value.
    #[inline]
    pub fn write(&mut self, writer: &mut Writer, value: &Bound<'py, PyAny>) -> Result<()> {
        (self.root, self.sharing) = (Some(value.into()), Sharing::Watching);
        let result = self.write_root(writer, value.into());
        self.context = None;
        if result.is_err() || !self.lengths.is_empty() || !self.overriding.is_empty() {
            return self.clean_up(result, writer.profile(), value);
        }
        Ok(())
    }

    /// Writes a value made of exact JSON types and tuples, only reading memory. Anything else is an
    /// error that says nothing, and the value must be given to [`write`](Self::write).
    #[inline]
    pub fn write_plain(&mut self, writer: &mut Writer, value: Raw<'py>) -> Result<()> {
        self.is_plain_only = true;
        self.value::<false>(writer, value)
    }

    /// Comes before every step that takes a reference or calls into CPython.
    #[inline(always)]
    fn needs_the_gil(&self) -> Result<()> {
        if self.is_plain_only { Err(ErrorKind::Invalid(String::new()).into()) } else { Ok(()) }
    }

    #[inline]
    fn write_root(&mut self, writer: &mut Writer, root: Raw<'py>) -> Result<()> {
        if writer.profile() == Profile::Digest {
            self.value::<true>(writer, root)
        } else {
            self.value::<false>(writer, root)
        }
    }

    #[cold]
    fn clean_up(&mut self, result: Result<()>, profile: Profile, root: &Bound<'py, PyAny>) -> Result<()> {
        self.entries.clear();
        self.held.clear();
        self.lengths.clear();
        let overriding = std::mem::take(&mut self.overriding);
        result?;
        for container in &overriding {
            if let Some(error) = overrides::refusal(container).map_err(|raised| self.raise(raised))? {
                self.culprit = Some((Raw::from(container).address(), error.clone()));
                let located = self.measure(profile, root.into()).err();
                self.culprit = None;
                return self.clean_up(Err(located.unwrap_or(error)), profile, root);
            }
        }
        Ok(())
    }

    /// Stops the walk with a Python exception.
    #[cold]
    pub fn raise(&mut self, exception: PyErr) -> Error {
        let error = ErrorKind::Invalid("reading the value raised an exception".into()).into();
        self.raised = Some(exception);
        error
    }

    pub fn take_raised(&mut self) -> Option<PyErr> {
        self.raised.take()
    }

    #[inline(always)]
    pub fn value<const DIGEST: bool>(&mut self, writer: &mut Writer, value: Raw<'py>) -> Result<()> {
        if let Some(ascii) = value.ascii().filter(|ascii| ascii.len() < WATCH_BYTES / 64) {
            return writer.string(ascii);
        }
        match value.exact() {
            Builtin::Int => self.integer(writer, value),
            Builtin::Float => self.float::<DIGEST>(writer, value),
            Builtin::Bool(truth) => writer.bool(truth),
            Builtin::None => writer.null(),
            Builtin::List if value.length() == 0 => writer.array(0, |_, _| Ok(())),
            _ => self.large::<DIGEST>(writer, value),
        }
    }

    /// Writes a value whose text may be long.
    #[inline(never)]
    fn large<const DIGEST: bool>(&mut self, writer: &mut Writer, value: Raw<'py>) -> Result<()> {
        let _held = DIGEST.then(|| value.bound());
        if DIGEST && self.key.is_some() && !value.is_exact_str() {
            return self.unless_cyclic(writer, value, |walker, writer| walker.acyclic::<true>(writer, value));
        }
        self.acyclic::<DIGEST>(writer, value)
    }

    #[inline(always)]
    fn acyclic<const DIGEST: bool>(&mut self, writer: &mut Writer, value: Raw<'py>) -> Result<()> {
        // One long string can pass the mark by itself, and must not be written twice before it is noticed.
        let is_long = writer.length() >= WATCH_BYTES || value.is_longer_str_than(WATCH_BYTES);
        let is_watched = is_long && self.sharing != Sharing::WithinLimit;
        if is_watched && value.reference_count() > 1 + isize::from(DIGEST) {
            return self.shared::<DIGEST>(writer, value);
        }
        match value.exact() {
            Builtin::Dict => self.dict::<DIGEST>(writer, value),
            Builtin::List => self.list::<DIGEST>(writer, value),
            _ => self.uncommon::<DIGEST>(writer, value),
        }
    }

    #[inline(never)]
    fn uncommon<const DIGEST: bool>(&mut self, writer: &mut Writer, value: Raw<'py>) -> Result<()> {
        let exact = value.exact();
        if exact == Builtin::Other || !value.is_ready() {
            self.needs_the_gil()?;
        }
        let base = value.base();
        if DIGEST && matches!(exact, Builtin::Other | Builtin::Tuple) {
            return objects::write(self, writer, &value.bound());
        }
        if exact != base
            && matches!(base, Builtin::Dict | Builtin::List | Builtin::Tuple)
            && overrides::has_override(value)
        {
            if let Some((_, error)) = self.culprit.take_if(|(address, _)| *address == value.address()) {
                return Err(error);
            }
            self.overriding.push(value.bound());
        }
        self.storage::<DIGEST>(writer, value)
    }

    /// Writes what the built-in base of `value` holds.
    pub fn storage<const DIGEST: bool>(&mut self, writer: &mut Writer, value: Raw<'py>) -> Result<()> {
        match (value.base(), value.text()) {
            (_, Some(text)) => writer.string(text),
            (Builtin::Int, _) => self.integer(writer, value),
            (Builtin::Float, _) => self.float::<DIGEST>(writer, value),
            (Builtin::Dict, _) => self.dict::<DIGEST>(writer, value),
            (Builtin::List | Builtin::Tuple, _) => self.list::<DIGEST>(writer, value),
            _ => Err(ErrorKind::Unsupported(format!(
                "{} is not JSON; convert it, or use digest_of, which takes other types",
                objects::type_name(&value.bound())
            ))
            .into()),
        }
    }

    #[cold]
    fn shared<const DIGEST: bool>(&mut self, writer: &mut Writer, value: Raw<'py>) -> Result<()> {
        self.needs_the_gil()?;
        match (self.lengths.get(&value.address()), self.root) {
            (Some(&(length, _)), _) if self.sharing == Sharing::Measuring => {
                self.key.iter_mut().for_each(|key| key.owner = None);
                return writer.skip(length);
            }
            (Some(_), Some(root)) => {
                // Any other refusal is left for this walk to reach, so that its path comes out right.
                let (entries, held) = (self.entries.len(), self.held.len());
                let measured = self.measure(writer.profile(), root);
                self.entries.truncate(entries);
                self.held.truncate(held);
                if self.raised.is_some() || measured.is_err_and(|error| *error.kind() == ErrorKind::TooLarge) {
                    return Err(ErrorKind::TooLarge.into());
                }
            }
            _ => {}
        }
        let before = writer.length();
        self.uncommon::<DIGEST>(writer, value)?;
        if writer.length() >= before + SHARED_BYTES {
            self.lengths.insert(value.address(), (writer.length() - before, value.bound()));
        }
        Ok(())
    }

    /// Checks the limits of a whole value, visiting each large shared object once.
    fn measure(&mut self, profile: Profile, root: Raw<'py>) -> Result<()> {
        self.sharing = Sharing::Measuring;
        let (context, key) = (self.context.take(), self.key.take());
        self.key = key.as_ref().map(|key| key.afresh().into());
        let measured = Writer::new(profile).id(|writer| {
            writer.only_count();
            self.write_root(writer, root)
        });
        (self.sharing, self.context, self.key) = (Sharing::WithinLimit, context, key);
        measured.map(drop)
    }

    #[inline(always)]
    fn float<const DIGEST: bool>(&mut self, writer: &mut Writer, value: Raw<'py>) -> Result<()> {
        let float = value.float().unwrap_or(f64::NAN);
        if DIGEST && !float.is_finite() && self.spells_non_finite() {
            return writer.tagged("float", |writer| writer.string(&*float.to_string().to_lowercase()));
        }
        writer.float(float)
    }

    /// NaN stands for a missing value in a key and in a table's cell, and equals itself there.
    pub(super) fn spells_non_finite(&mut self) -> bool {
        self.ruling_key().is_some() || self.context.as_ref().is_some_and(|context| context.is_in_table)
    }

    #[inline(always)]
    fn integer(&mut self, writer: &mut Writer, value: Raw<'py>) -> Result<()> {
        match value.integer() {
            Some(small) => writer.integer(small),
            None => self.big_integer(writer, value),
        }
    }

    #[inline(never)]
    fn big_integer(&mut self, writer: &mut Writer, value: Raw<'py>) -> Result<()> {
        self.needs_the_gil()?;
        writer.big_integer(&big_int(value).ok_or(ErrorKind::IntegerTooLong)?.to_string())
    }

    #[inline(always)]
    pub fn list<const DIGEST: bool>(&mut self, writer: &mut Writer, list: Raw<'py>) -> Result<()> {
        if DIGEST && self.key.as_ref().is_some_and(|key| key.follows_steps()) {
            return self.items(writer, &objects::elements(&list.bound()));
        }
        writer.begin_array()?;
        let (mut index, length) = (0, list.length());
        while index < length {
            let element =
                list.element(index).ok_or_else(|| ErrorKind::Invalid("the list shrank while it was read".into()))?;
            let written = match element.exact() {
                Builtin::Int | Builtin::Float => number_run(writer, list, index)?,
                Builtin::List if element.length() == 2 => pair_run(writer, list, index)?,
                _ => 0,
            };
            if written == 0 {
                list.prefetch_ahead(index);
                self.value::<DIGEST>(writer, element).map_err(|error| error.under(Segment::Index(index)))?;
            }
            index += written.max(1);
        }
        writer.end_array()
    }

    /// Writes an array of a digest, one step at a time.
    pub(super) fn items(&mut self, writer: &mut Writer, items: &[Bound<'py, PyAny>]) -> Result<()> {
        writer.array(items.len(), |writer, index| {
            let step = || Some(Segment::Index(index));
            self.under(writer, step, |walker, writer| walker.value::<true>(writer, (&items[index]).into()))
        })
    }

    #[inline(always)]
    fn dict<const DIGEST: bool>(&mut self, writer: &mut Writer, dict: Raw<'py>) -> Result<()> {
        if let Some(entries) = dict.entries_in_place().filter(|entries| !DIGEST || self.is_leaf(writer, entries)) {
            let mut hash = 0;
            for &[key, value] in entries {
                key.prefetch();
                value.prefetch();
                hash = shapes::mix(hash, key);
            }
            let shape = self.shapes.get(writer.profile(), hash, entries.iter().map(|&[key, _]| key))?;
            if entries.len() > MANY_ENTRIES {
                return self.large_dict(writer, &shape, entries);
            }
            entries.iter().for_each(|[_, value]| value.prefetch_content());
            if DIGEST && let Some(key) = self.key.as_mut().filter(|_| shape.len() > 1) {
                key.note_order(shape.order());
            }
            return writer.object(
                &shape,
                #[inline(always)]
                |writer, index| self.value::<DIGEST>(writer, entries[index][1]),
            );
        }
        let count = dict.stored_entry_count();
        if count > MANY_ENTRIES {
            memory::reserve(&mut self.entries, count)?;
            memory::reserve(&mut self.held, if DIGEST { 2 * count } else { 0 })?;
        }
        self.object::<DIGEST>(writer, |entries| {
            dict.for_each_entry(|key, value| {
                key.prefetch();
                value.prefetch();
                entries.push((key, value));
            });
        })
    }

    /// Whether a digest may read these entries where they lie, since no Python code can run meanwhile: they
    /// are scalars, with too little text to start a measuring walk.
    #[inline(always)]
    fn is_leaf(&self, writer: &Writer, entries: &[[Raw<'py>; 2]]) -> bool {
        let is_scalar = |value: Raw| match value.exact() {
            Builtin::Str => !value.is_longer_str_than(LEAF_CHARACTERS),
            Builtin::Int | Builtin::Float | Builtin::Bool(_) | Builtin::None => true,
            _ => false,
        };
        if entries.len() > LEAF_ENTRIES || writer.length() > WATCH_BYTES / 4 {
            return false;
        }
        entries.iter().for_each(|[_, value]| value.prefetch());
        self.key.as_ref().is_none_or(|key| !key.follows_steps() && key.owner.is_none())
            && entries.iter().all(|&[key, value]| is_scalar(key) && is_scalar(value))
    }

    /// In key order the values lie all over memory, so each is asked for well ahead.
    #[inline(never)]
    fn large_dict(&mut self, writer: &mut Writer, shape: &Shape, entries: &[[Raw<'py>; 2]]) -> Result<()> {
        let mut values = Vec::new();
        memory::reserve(&mut values, entries.len())?;
        values.extend(shape.order().map(|index| entries[index][1]));
        let mut position = 0;
        writer.object(shape, |writer, _| {
            values.get(position + 12).inspect(|ahead| ahead.prefetch());
            position += 1;
            self.value::<false>(writer, values[position - 1])
        })
    }

    /// Writes a mapping whose entries `gather` appends.
    #[inline(always)]
    pub fn object<const DIGEST: bool>(
        &mut self,
        writer: &mut Writer,
        gather: impl FnOnce(&mut Vec<Entry<'py>>),
    ) -> Result<()> {
        let (first, first_held) = (self.entries.len(), self.held.len());
        self.entries.reserve(USUAL_ENTRIES);
        gather(&mut self.entries);
        let key = self.key.as_mut().filter(|_| DIGEST);
        let (follows_steps, owner) = key.map_or((false, None), |key| (key.follows_steps(), key.owner.take()));
        let is_sifted = follows_steps || owner.is_some();
        if is_sifted {
            self.sift(first, owner.as_ref())?;
        }
        let (mut hash, mut has_plain_keys) = (0, true);
        for &(key, value) in &self.entries[first..] {
            value.prefetch_content();
            hash = shapes::mix(hash, key);
            has_plain_keys &= key.is_exact_str() && (DIGEST || key.is_ready());
            if DIGEST {
                self.held.push(value.bound());
            }
        }
        if has_plain_keys || !DIGEST && self.check_keys(first)? {
            let shape = self.shapes.get(writer.profile(), hash, self.entries[first..].iter().map(|&(key, _)| key))?;
            // An instance with a rule gains attributes as it is used, in no lasting order.
            let is_ordered = DIGEST && shape.len() > 1 && owner.as_ref().is_none_or(|owner| owner.attribute.is_some());
            if is_ordered && let Some(key) = &mut self.key {
                key.note_order(shape.order());
            }
            writer.object(
                &shape,
                #[inline(always)]
                |writer, index| match self.entries[first + index] {
                    entry if DIGEST && is_sifted => self.sifted_value(writer, entry, owner.as_ref()),
                    (_, value) => self.value::<DIGEST>(writer, value),
                },
            )?;
        } else {
            self.pairs(writer, first, owner.as_ref())?;
        }
        self.entries.truncate(first);
        if DIGEST {
            self.held.truncate(first_held);
        }
        Ok(())
    }

    #[cold]
    fn check_keys(&self, first: usize) -> Result<bool> {
        self.needs_the_gil()?;
        match self.entries[first..].iter().find(|(key, _)| key.text().is_none()) {
            Some((key, _)) => Err(ErrorKind::KeyNotString(objects::type_name(&key.bound())).into()),
            None => Ok(true),
        }
    }

    #[cold]
    fn pairs(&mut self, writer: &mut Writer, first: usize, owner: Option<&Owner<'py>>) -> Result<()> {
        self.held.extend(self.entries[first..].iter().map(|(key, _)| key.bound()));
        writer.begin_object()?;
        for index in first..self.entries.len() {
            let (key, value) = self.entries[index];
            writer.any_key(|writer| self.value::<true>(writer, key)).map_err(|error| error.under(Segment::Each))?;
            self.note_key(key)?;
            self.sifted_value(writer, (key, value), owner).map_err(|error| error.under(segment_for(key)))?;
        }
        writer.end_object()
    }
}

/// Writes several numbers of a list at once if it can, and returns how many.
#[inline(always)]
fn number_run(writer: &mut Writer, list: Raw, start: usize) -> Result<usize> {
    if let Some(run) = list.run::<_, 8>(start, Raw::exact_float)
        && writer.try_floats(&run)?
    {
        Ok(run.len())
    } else if let Some(run) = list.run::<_, 16>(start, Raw::small_integer)
        && writer.try_integers(&run)?
    {
        Ok(run.len())
    } else if let Some(run) = list.run::<_, 2>(start, Raw::exact_float)
        && writer.try_floats(&run)?
    {
        Ok(run.len())
    } else {
        Ok(0)
    }
}

/// The same for lists of two floats.
#[inline(never)]
fn pair_run(writer: &mut Writer, list: Raw, start: usize) -> Result<usize> {
    let pair =
        |pair: Raw| pair.run(0, Raw::exact_float).filter(|_| pair.exact() == Builtin::List && pair.length() == 2);
    let Some([[a, b], [c, d], [e, f], [g, h]]) = list.run(start, pair) else { return Ok(0) };
    Ok(if writer.try_float_pairs(&[a, b, c, d, e, f, g, h])? { 4 } else { 0 })
}

/// An int of any size up to about the limit. Converting to decimal takes quadratic time, so the
/// limit is checked on the hex digits, of which there are fewer.
pub fn big_int(value: Raw) -> Option<BigInt> {
    let hex = value.hex_digits().filter(|hex| hex.len() <= MAX_INTEGER_DIGITS)?;
    BigInt::parse_bytes(hex.replacen("0x", "", 1).as_bytes(), 16)
}

/// The step to the value under `key`.
pub fn segment_for(key: Raw) -> Segment {
    match (key.exact(), key.text(), key.integer().and_then(|index| index.try_into().ok())) {
        (Builtin::Str, Some(name), _) => Segment::Key(name.lossy().into_owned()),
        (Builtin::Int, _, Some(index)) => Segment::Index(index),
        _ => Segment::Each,
    }
}
