//! How to read the instances of a class: worked out once, and kept until the class changes or dies.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use canonid::Result;
use hashbrown::HashMap;
use pyo3::{
    prelude::*,
    types::{PyString, PyWeakrefReference},
};

use super::{
    access, classes,
    known::{self, Reader},
    registry::{self, Rules},
};
use crate::{
    cpython::{Class, Raw, Slot},
    values::key::Rule,
};

/// State that libraries compute lazily, or that says nothing about the value.
const CACHES: [&str; 2] = ["_attrs_cached_hash", "__msgspec_cached_hash__"];
const ENUM_BOOKKEEPING: [&str; 5] = ["_name_", "_value_", "__objclass__", "_sort_order_", "_inverted_"];
const PYDANTIC_SLOTS: [(&str, &str); 3] =
    [("__pydantic_extra__", "extra"), ("__pydantic_fields_set__", "fields_set"), ("__pydantic_private__", "private")];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Plain,
    /// A dataclass, or an attrs or msgspec class: it declares its fields, even if there are none.
    Record,
    Pydantic,
    Enum,
    Flag,
}

/// A plan holds no reference to its class, so bases are named by their place in the MRO.
pub struct Plan {
    /// `module:Qualified.Name`, unless the class has no usable one.
    name: Option<String>,
    pub rules: Arc<Rules>,
    pub family: Family,
    pub reader: Option<(Reader, usize)>,
    /// An instance with no state of its own is written as the reader's value alone.
    pub is_bare: bool,
    /// It comes from the standard library or a known package.
    pub is_library: bool,
    pub hides_state: bool,
    /// The reader covers the whole object, whatever its attributes.
    pub is_whole: bool,
    /// The data attributes of the bases whose names do not identify them.
    pub class_attributes: Vec<(usize, String)>,
    /// Those bases, and the class itself if it is one.
    pub local_classes: Vec<usize>,
    /// If it is, the names of its bases, which may differ each time that it is made.
    pub base_names: Vec<String>,
    pub slots: Vec<(Py<PyString>, Slot)>,
    /// Slots that a subclass's slot of the same name hides, as `Owner.name`.
    pub shadowed: Vec<(String, Slot)>,
    /// pydantic's own slots, by the part that each becomes.
    pub parts: Vec<(&'static str, Slot)>,
    /// Names to leave out of the instance dict.
    pub dropped: Vec<String>,
    pub is_named_tuple: bool,
    /// An instance's attributes, and a model's parts, are all that there is to write.
    pub is_simple: bool,
    /// It or a base is registered as deciding no cached function's answer.
    pub is_inert: bool,
    key_rule: OnceLock<Arc<Rule>>,
}

struct Cached {
    class: Py<PyWeakrefReference>,
    version: u32,
    qualified_name: Option<Py<PyAny>>,
    plan: Arc<Plan>,
}

/// Held only between calls into Python, so never across a `fork` or a switch of threads.
static PLANS: Mutex<Option<HashMap<usize, Cached>>> = Mutex::new(None);

fn with_plans<T>(job: impl FnOnce(&mut HashMap<usize, Cached>) -> T) -> T {
    job(PLANS.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default())
}

pub fn forget_all() {
    drop(with_plans(std::mem::take));
}

#[inline]
pub fn of(class: &Class) -> Arc<Plan> {
    // On 3.10, clearing the type cache lets a new class have a dead one's version as well as its address.
    let is_current = |cached: &&Cached| {
        Some(cached.version) == class.version()
            && (cfg!(Py_3_11) || cached.class.bind(class.0.py()).upgrade().is_some())
            && cached.qualified_name.as_ref().map(|name| name.as_ptr().addr())
                == class.qualified_name().map(Raw::address)
    };
    let cached = with_plans(|plans| plans.get(&class.address()).filter(is_current).map(|cached| cached.plan.clone()));
    cached.unwrap_or_else(|| remember(class))
}

#[cold]
fn remember(class: &Class) -> Arc<Plan> {
    let py = class.0.py();
    class.request_version();
    let (version, plan) = (class.version(), Arc::new(Plan::new(class)));
    if let (Some(version), Ok(reference)) = (version, PyWeakrefReference::new(&class.0)) {
        let qualified_name = class.qualified_name().map(|name| name.bound().unbind());
        let cached = Cached { class: reference.unbind(), version, qualified_name, plan: plan.clone() };
        // What is removed is dropped after the lock is released.
        let _removed = with_plans(|plans| {
            let is_full = plans.len() == plans.capacity();
            let is_dead = |_: &usize, cached: &mut Cached| cached.class.bind(py).upgrade().is_none();
            let dead: Vec<_> = if is_full { plans.extract_if(is_dead).collect() } else { Vec::new() };
            (dead, plans.insert(class.address(), cached))
        });
    }
    plan
}

/// `module:name`, with the module as it is called on every version and in every process.
pub fn full_name(module: &str, name: &str) -> Option<String> {
    let module = match module {
        "__mp_main__" => "__main__",
        "pathlib._local" => "pathlib",
        module => module,
    };
    (!module.is_empty() && !module.contains(':')).then(|| format!("{module}:{name}"))
}

type Trusted = Option<(String, String)>;

fn is(trusted: &Trusted, package: &str, name: &str) -> bool {
    trusted.as_ref().is_some_and(|trusted| trusted.0 == package && trusted.1 == name)
}

impl Plan {
    fn new(class: &Class) -> Self {
        let (py, mro, rules) = (class.0.py(), class.mro(), registry::rules(class));
        let trusted: Vec<Trusted> = mro.iter().map(known::trusted_name).collect();
        let is_library = |index: usize| {
            trusted
                .get(index)
                .and_then(Option::as_ref)
                .is_some_and(|(package, _)| known::is_library_module(py, package))
        };
        let family = family_of(class, &trusted);
        // A subclass from elsewhere could override what reads a table, and a registration says how to.
        let package = |index: usize| trusted[index].as_ref().map(|(package, _)| package);
        let reader = reader_of(&mro, &trusted).filter(|&(reader, index)| {
            reader != Reader::Table || package(0) == package(index) && !rules.visible_only && rules.ignore.is_empty()
        });
        let (module, qualified) = class.names();
        let name = rules.name.clone().or_else(|| full_name(&module?, &qualified));

        let mut dropped = rules.ignore.clone();
        dropped.extend(reader.iter().flat_map(|(reader, _)| reader.own_attributes()).map(|&name| name.into()));
        if class.inherited("__attrs_attrs__").is_some() {
            dropped.push(CACHES[0].into());
        }
        if matches!(family, Family::Enum | Family::Flag) {
            dropped.extend(ENUM_BOOKKEEPING.map(String::from));
        }
        let owns_caches = |index: usize| match family {
            Family::Plain | Family::Record => reader.is_some() && is_library(index),
            _ => true,
        };
        // A model's field can take the name of a base's cached property.
        let fields = class.own("__pydantic_fields__").or_else(|| class.own("model_fields"));
        let is_field = |name: &str| fields.as_ref().is_some_and(|fields| Raw::from(fields).entry(name).is_some());
        for (_, base) in mro.iter().enumerate().filter(|(index, _)| owns_caches(*index)) {
            dropped.extend(cached_properties(base).into_iter().filter(|name| !is_field(name)));
        }
        let is_named_tuple =
            reader.is_some_and(|(reader, _)| reader == Reader::Tuple) && class.inherited("_fields").is_some();
        let mut class_attributes: Vec<(usize, String)> = Vec::new();
        let local_classes: Vec<_> = (0..mro.len()).filter(|&at| is_local(&mro[at], family, &trusted[at])).collect();
        // Most local classes have only such bases, which the rest of an instance's text tells.
        let is_evident = |at: usize| {
            is_library(at) && !reader.is_some_and(|(reader, _)| reader == Reader::Exception && mro[at].mro().len() > 3)
        };
        let named_bases = (1..mro.len())
            .filter(|&at| local_classes.first() == Some(&0) && !qualified.contains('[') && !is_evident(at));
        let base_name = |at: usize| {
            registry::rules(&mro[at]).name.clone().or_else(|| {
                let (module, name) = mro[at].names();
                full_name(&module?, &name)
            })
        };
        let base_names = named_bases.filter_map(base_name).collect();
        for &index in &local_classes {
            for (name, _) in classes::data_attributes(&mro[index], &rules.ignore) {
                let is_covered = is_named_tuple && ["_fields", "_field_defaults"].contains(&&*name);
                if !is_covered && class_attributes.iter().all(|(_, nearer)| *nearer != name) {
                    class_attributes.push((index, name));
                }
            }
        }

        let mut plan = Self {
            class_attributes,
            local_classes,
            base_names,
            is_inert: mro.iter().any(|base| registry::rules(base).inert),
            key_rule: OnceLock::new(),
            is_whole: reader.is_some_and(|(reader, index)| match reader {
                Reader::Sentinel(_) => index == 0,
                _ => reader.is_whole(),
            }),
            is_bare: rules.name.is_none() && reader.is_some_and(|(reader, index)| index == 0 && !reader.is_a_family()),
            is_library: is_library(0),
            is_named_tuple,
            hides_state: false,
            is_simple: false,
            slots: Vec::new(),
            shadowed: Vec::new(),
            parts: Vec::new(),
            name,
            rules,
            family,
            reader,
            dropped,
        };
        // The reader knows the library's own classes; anything derived from them must be accounted for.
        let is_read = |base: &Class| {
            let index = mro.iter().position(|other| other.0.is(&base.0));
            index.zip(reader).is_some_and(|(index, (reader, first))| match reader {
                Reader::ArrayScalar | Reader::Path | Reader::IpAddress => {
                    is_library(index) && (base.is_native() || reader.is_a_family())
                }
                Reader::Exception if base.is_native() && base.names().0.as_deref() == Some("builtins") => true,
                _ => mro[first].mro().iter().any(|read| read.0.is(&base.0)),
            })
        };
        let (added, read): (Vec<_>, Vec<_>) = {
            let chain: Vec<_> = class.layout_chain().collect();
            let split = chain.iter().position(is_read).unwrap_or(chain.len() - 1);
            (chain[..split].to_vec(), chain[split..].to_vec())
        };
        let slot_count = added.iter().map(|owner| plan.add_slots(owner)).sum();
        plan.hides_state = class.hides_state_beyond(&read[0], slot_count);
        plan.is_bare |= plan.rules.name.is_none()
            && class.is_native()
            && matches!(reader, Some((Reader::ArrayScalar | Reader::NativeFunction, _)));
        let is_simple_kind = match family {
            Family::Flag => false,
            Family::Enum => plan.slots.is_empty() && matches!(reader, None | Some((Reader::Json, _))),
            _ => reader.is_none(),
        };
        plan.is_simple = is_simple_kind
            && !plan.hides_state
            && plan.rules.reduce.is_none()
            && plan.rules.ignore.is_empty()
            && plan.local_classes.is_empty()
            && plan.shadowed.is_empty()
            && (plan.slots.is_empty() || !class.has_instance_dict());
        plan
    }

    /// The class's rule in key mode, which Python is asked for once.
    #[inline]
    pub fn key_rule(&self, class: &Class, guide: &Bound<'_, PyAny>) -> PyResult<&Arc<Rule>> {
        if let Some(rule) = self.key_rule.get() {
            return Ok(rule);
        }
        let rule = guide.call_method1("rule", (class.0.as_unbound(),))?.extract()?;
        Ok(self.key_rule.get_or_init(|| Arc::new(rule)))
    }

    /// Whether an instance with no state still says something.
    #[inline]
    pub fn declares_fields(&self) -> bool {
        self.family != Family::Plain || !self.slots.is_empty() || self.rules.visible_only
    }

    /// Sorts the slots of one class by how they are written, and returns their number.
    fn add_slots(&mut self, owner: &Class) -> usize {
        let (py, slots) = (owner.0.py(), owner.slots());
        for slot in
            slots.iter().filter(|slot| !CACHES.contains(&&*slot.name) && !self.rules.ignore.contains(&slot.name))
        {
            let part = PYDANTIC_SLOTS.iter().find(|(name, _)| self.family == Family::Pydantic && *name == slot.name);
            if let Some(&(_, part)) = part.filter(|(_, part)| self.parts.iter().all(|(taken, _)| taken != part)) {
                self.parts.push((part, slot.clone()));
            } else if self.slots.iter().any(|(_, visible)| visible.name == slot.name) {
                self.shadowed.push((format!("{}.{}", owner.names().1, slot.name), slot.clone()));
            } else {
                self.slots.push((PyString::intern(py, &slot.name).unbind(), slot.clone()));
            }
        }
        slots.len()
    }

    #[inline]
    pub fn name(&self) -> Result<&str> {
        let problem = "a class whose __module__ is not a plain string has no stable name; give it one with register(cls, name=...)";
        self.name.as_deref().ok_or_else(|| canonid::ErrorKind::Unsupported(problem.into()).into())
    }
}

fn family_of(class: &Class, trusted: &[Trusted]) -> Family {
    let derives_from = |package, name| trusted.iter().any(|base| is(base, package, name));
    if derives_from("enum", "Flag") {
        Family::Flag
    } else if derives_from("enum", "Enum") {
        Family::Enum
    } else if derives_from("pydantic", "BaseModel") && class.inherited("__pydantic_fields_set__").is_some() {
        Family::Pydantic
    } else if derives_from("msgspec", "Struct")
        || ["__dataclass_fields__", "__attrs_attrs__"].iter().any(|name| class.inherited(name).is_some())
    {
        Family::Record
    } else {
        Family::Plain
    }
}

fn reader_of(mro: &[Class], trusted: &[Trusted]) -> Option<(Reader, usize)> {
    let found = mro.iter().zip(trusted).enumerate().filter_map(|(index, (class, trusted))| {
        // Struct sequences hide fields past their length, and some do not own their names.
        let is_struct_sequence =
            class.own("n_sequence_fields").is_some() && class.slots().len() < class.member_names().len();
        let named = || trusted.as_ref().and_then(|(package, name)| known::reader(class, package, name));
        Some((if is_struct_sequence { Reader::StructSequence } else { named()? }, index))
    });
    let found: Vec<_> = found.collect();
    // numpy.str_ and numpy.bytes_ put the built-in type first.
    found.iter().find(|(reader, _)| *reader == Reader::ArrayScalar).or(found.first()).copied()
}

/// Whether the class was made inside a function, by a class statement or by calling `type`.
fn is_local(class: &Class, family: Family, trusted: &Trusted) -> bool {
    if trusted.is_some() || matches!(family, Family::Enum | Family::Flag) {
        return false;
    }
    let (module, name) = class.names();
    if let Some(registered) = &registry::rules(class).name {
        return registered.contains("<locals>");
    }
    // The class is not what its name leads to. A module that is not loaded gives no evidence either way.
    name.contains("<locals>") || module.is_some_and(|module| access::module(class.0.py(), &module).is_some())
}

fn cached_properties(class: &Class) -> Vec<String> {
    let Some(kind) = access::global(class.0.py(), "functools", "cached_property") else { return Vec::new() };
    let is_cached = |value: &Bound<PyAny>| Class::of(value).mro().iter().any(|base| base.0.is(&kind));
    access::named_entries(&class.namespace())
        .into_iter()
        .filter(|(_, value)| is_cached(value))
        .map(|(name, _)| name)
        .collect()
}
