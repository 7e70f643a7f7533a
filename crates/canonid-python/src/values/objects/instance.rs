//! Any instance: its class's name, all of its state, and what its built-in base holds.

use canonid::{ErrorKind, MAX_DEPTH, Result, tag};
use pyo3::{
    prelude::*,
    types::{PyDict, PySet, PyString},
};

use super::{
    Object, Out,
    access::{self, Native},
    builtins, captured, classes,
    form::{Fields, Form},
    known::Reader,
    plan::{self, Family, Plan},
    unreadable, unsupported,
};
use crate::{
    cpython::{Class, Raw, instance_dict},
    values::key::Owner,
};

const HIDDEN: &str = "keeps state that Python cannot see, so different ones would share a digest; pass what \
    identifies it, leave the field out with register(owner, ignore=[...]), or use register(cls, reduce=...) or \
    register(cls, visible_only=True)";
const STATELESS: &str = "has no state and no declared fields, so only its type could be digested; pass a value \
    in its place, or accept that with register(cls, visible_only=True), or use register(cls, reduce=...)";

/// Bounds the stack for objects whose tags add no depth, such as a slice of slices.
const MAX_OPEN_OBJECTS: usize = MAX_DEPTH + MAX_DEPTH / 2;

type Entries<'py> = Vec<(Raw<'py>, Raw<'py>)>;

/// An object, with its class's plan and its `__dict__`.
#[derive(Clone, Copy)]
pub struct Instance<'a, 'py> {
    pub plan: &'a Plan,
    pub object: &'a Object<'py>,
    pub dict: Option<&'a Object<'py>>,
}

impl<'py> Out<'_, 'py> {
    pub fn instance(&mut self, object: &Object<'py>) -> Result<()> {
        let class = Class::of(object);
        let plan = plan::of(&class);
        if self.walker.ruling_key().is_some() {
            return self.keyed_instance(&plan, &class, object);
        }
        self.plain_instance(&plan, &class, object)
    }

    #[inline]
    pub fn plain_instance(&mut self, plan: &Plan, class: &Class<'py>, object: &Object<'py>) -> Result<()> {
        self.meet(plan, class, object);
        self.owned_instance(plan, class, object, None)
    }

    #[inline]
    pub fn meet(&mut self, plan: &Plan, class: &Class<'py>, object: &Object<'py>) {
        match plan.reader {
            Some((Reader::Function, _)) => self.walker.meet(object),
            // The library's settings decide how a table is printed.
            Some((Reader::Table, _)) => self.walker.meet(&class.0),
            _ if !plan.is_library => self.walker.meet(&class.0),
            _ => {}
        }
    }

    /// `owner` is given where a key's rule sifts the attributes.
    #[inline]
    pub fn owned_instance(
        &mut self,
        plan: &Plan,
        class: &Class<'py>,
        object: &Object<'py>,
        owner: Option<&Owner<'py>>,
    ) -> Result<()> {
        let is_simple =
            plan.is_simple && owner.is_none() && !self.walker.key.as_ref().is_some_and(|key| key.follows_steps());
        if let Some(written) = is_simple.then(|| self.simple_instance(plan, object)).flatten() {
            return written;
        }
        if let Some(reduce) = &plan.rules.reduce {
            return self.reduced(plan, reduce.bind(object.py()).call1((object,)));
        }
        self.nested(|out| out.any_instance(plan, class, object, owner))
    }

    fn nested(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.context().open_objects >= MAX_OPEN_OBJECTS {
            return Err(ErrorKind::TooDeep.into());
        }
        self.context().open_objects += 1;
        let written = write(self);
        self.context().open_objects -= 1;
        written
    }

    /// Writes what a function has given in an instance's place.
    pub fn reduced(&mut self, plan: &Plan, given: PyResult<Object<'py>>) -> Result<()> {
        let reduced = given.map_err(|exception| self.walker.raise(exception))?;
        self.context().hashes.forget();
        self.nested(|out| {
            out.tagged(plan.name()?, |out| {
                out.form(&Form::Record(Vec::new()))?;
                out.parts(&vec![("reduced".into(), Form::Value(reduced))])
            })
        })
    }

    #[inline(never)]
    fn any_instance(
        &mut self,
        plan: &Plan,
        class: &Class<'py>,
        object: &Object<'py>,
        owner: Option<&Owner<'py>>,
    ) -> Result<()> {
        let is_whole = plan.is_whole;
        if plan.hides_state && !plan.rules.visible_only && !is_whole && !plan.is_bare {
            return Err(unsupported(object, HIDDEN));
        }
        let base = plan.reader.map(|(reader, index)| self.base(reader, index, class, object)).transpose()?;
        let dict = if is_whole { None } else { instance_dict(object) };
        let instance = Instance { plan, object, dict: dict.as_ref() };
        let has_state = || dict.is_some() && !instance.state().is_empty();
        match base {
            Some(base) if is_whole || plan.is_bare && !has_state() => self.form(&base),
            base => self.named_instance(instance, base, owner),
        }
    }

    fn base(&mut self, reader: Reader, index: usize, class: &Class<'py>, object: &Object<'py>) -> Result<Form<'py>> {
        let base = if index == 0 { Some(class.clone()) } else { class.mro().into_iter().nth(index) };
        let base = base.ok_or_else(|| unreadable(object))?;
        let is_by_name = self.walker.context.as_ref().is_some_and(|context| context.is_by_name);
        let reading = builtins::Reading {
            is_by_name,
            is_digest: self.is_digest(),
            spells_non_finite: self.walker.spells_non_finite(),
        };
        builtins::read(reader, Native { base: &base, object }, reading)
    }

    fn named_instance(
        &mut self,
        mut instance: Instance<'_, 'py>,
        base: Option<Form<'py>>,
        owner: Option<&Owner<'py>>,
    ) -> Result<()> {
        let Instance { plan, object, dict } = instance;
        let mut parts: Fields = base.map(|base| ("base".into(), base)).into_iter().collect();
        // Writing a dict that is its own `__dict__` twice would double the text at each level.
        if dict.is_some_and(|dict| dict.is(object)) {
            parts.push(("own_dict".into(), Form::Bool(true)));
        }
        instance.dict.take_if(|dict| dict.is(object));
        instance.add_parts(&mut parts, self.is_digest())?;
        if self.walker.ruling_key().is_some() && plan.family == Family::Pydantic {
            self.sift_model_parts(&mut parts, owner)?;
        }
        if matches!(plan.family, Family::Enum | Family::Flag) {
            return self.member(instance, parts);
        }
        let is_empty = || instance.dict.is_none_or(|dict| dict.cast::<PyDict>().is_ok_and(|dict| dict.is_empty()));
        if !plan.declares_fields()
            && parts.is_empty()
            && is_empty()
            && !self.context().is_by_name
            && self.walker.ruling_key().is_none()
        {
            return Err(unsupported(object, STATELESS));
        }
        self.tagged(plan.name()?, |out| {
            // A path or a str subclass is no container, so its empty state does not count as depth.
            if plan.reader.is_some() && instance.state().is_empty() {
                out.form(&Form::Record(Vec::new()))?;
            } else {
                out.walker.key.iter_mut().for_each(|key| key.owner = owner.cloned());
                out.walker.object::<true>(out.writer, |entries| instance.gather(entries))?;
            }
            out.parts(&parts)
        })
    }

    fn member(&mut self, instance: Instance<'_, 'py>, mut parts: Fields<'py>) -> Result<()> {
        let Instance { plan, object: member, dict } = instance;
        let read = |name| dict.and_then(|dict| Raw::from(dict).entry(name)).ok_or_else(|| unreadable(member));
        let value = read("_value_")?;
        let name = if plan.family == Family::Flag {
            bit_names(&Class::of(member), &value)
        } else {
            Form::Value(read("_name_")?)
        };
        // The standard library's own attributes, such as an HTTP status's phrase, change between versions.
        let attributes = if plan.is_library { Vec::new() } else { instance.state() };
        let attributes =
            attributes.into_iter().filter_map(|(key, value)| Some((access::string(&key.bound())?, value.bound())));
        parts.extend(Form::values(attributes.collect()).unless_empty().map(|extra| ("extra".into(), extra)));
        self.tagged(plan.name()?, |out| {
            out.form(&Form::List(vec![name, Form::Value(value)]))?;
            out.parts(&parts)
        })
    }
}

impl<'py> Instance<'_, 'py> {
    /// Appends the instance dict and the slots that are set.
    #[inline]
    pub fn gather(self, entries: &mut Entries<'py>) {
        let Self { plan, object, dict } = self;
        if let Some(dict) = dict {
            Raw::from(dict).for_each_entry(|key, value| {
                if !plan.dropped.iter().any(|name| key.is_named(name)) && !is_slot(plan, key) {
                    entries.push((key, value));
                }
            });
        }
        let name = |name: &Py<PyString>| Raw::from(name.bind(object.py()).as_any());
        entries.extend(plan.slots.iter().filter_map(|(key, slot)| Some((name(key), slot.read(object)?))));
    }

    fn state(self) -> Entries<'py> {
        let mut entries = Vec::new();
        self.gather(&mut entries);
        entries
    }

    fn add_parts(self, parts: &mut Fields<'py>, is_digest: bool) -> Result<()> {
        let (Self { plan, object, dict }, class) = (self, Class::of(self.object));
        let mut add = |name: &'static str, form: Option<Form<'py>>| parts.extend(form.map(|form| (name.into(), form)));
        for (name, slot) in &plan.parts {
            add(name, slot.read(object).map(|value| pydantic_part(plan, value.bound())).transpose()?.flatten());
        }
        if !plan.shadowed.is_empty() || !plan.slots.is_empty() && dict.is_some() {
            let slots =
                plan.shadowed.iter().filter_map(|(name, slot)| Some((name.clone(), slot.read(object)?.bound())));
            let mut hidden: Vec<_> = slots.collect();
            let covered =
                dict.map(access::entries).unwrap_or_default().into_iter().filter(|(key, _)| is_slot(plan, key.into()));
            hidden.extend(
                covered.filter_map(|(key, value)| Some((format!("__dict__.{}", access::string(&key)?), value))),
            );
            add("slots", Form::values(hidden).unless_empty());
        }
        if plan.is_named_tuple {
            add("fields", class.inherited("_fields").map(Form::Value));
        }
        if !plan.class_attributes.is_empty() {
            let mro = class.mro();
            let read = |(index, name): &(usize, String)| Some((name.clone(), mro.get(*index)?.own(name)?));
            add("class", Some(classes::attributes_form(plan.class_attributes.iter().filter_map(read).collect())));
        }
        if is_digest && !plan.local_classes.is_empty() {
            let mro = class.mro();
            let locals = plan.local_classes.iter().filter_map(|&index| Some((index, mro.get(index)?)));
            let captured = locals.filter_map(|(index, local)| {
                Some((index.to_string().into(), Form::Record(captured::by_methods(local)).unless_empty()?))
            });
            add(
                "captured",
                Form::Record(captured.collect())
                    .unless_empty()
                    .map(|form| Form::Captured(class.address(), form.into())),
            );
            add("bases", Form::List(plan.base_names.iter().cloned().map(Form::text).collect()).unless_empty());
        }
        if plan.hides_state && plan.rules.visible_only {
            let owners = class.layout_chain().filter(|owner| owner.slots().is_empty());
            let mut members: Vec<_> =
                owners.flat_map(|owner| Native { base: &owner, object }.members(&owner)).collect();
            members.retain(|(name, _)| !plan.rules.ignore.contains(name));
            add("members", Form::values(members).unless_empty());
        }
        Ok(())
    }
}

#[inline]
fn is_slot(plan: &Plan, key: Raw) -> bool {
    plan.slots.iter().any(|(_, slot)| key.is_named(&slot.name))
}

/// A model's extras, private attributes or set fields, less those that are ignored.
fn pydantic_part<'py>(plan: &Plan, value: Object<'py>) -> Result<Option<Form<'py>>> {
    let is_kept = |key: &Object| !plan.rules.ignore.iter().any(|name| Raw::from(key).is_named(name));
    if let Ok(names) = value.cast_exact::<PySet>() {
        let members = names.iter().filter(is_kept).map(Form::Value).collect();
        return Ok(Some(Form::tagged(tag::SET, Form::Members(members))));
    }
    let Ok(dict) = value.cast_exact::<PyDict>() else { return Ok(Form::optional(value)) };
    if plan.rules.ignore.is_empty() || dict.iter().all(|(key, _)| is_kept(&key)) {
        return Ok((!dict.is_empty()).then_some(Form::Value(value)));
    }
    let kept = dict.iter().filter(|(key, _)| is_kept(key));
    let kept = kept.map(|(key, entry)| Ok((access::string(&key).ok_or_else(|| unreadable(&value))?, entry)));
    Ok(Form::values(kept.collect::<Result<_>>()?).unless_empty())
}

/// The names of a flag's set bits, lowest first. How a combination itself is named depends on the version.
fn bit_names<'py>(class: &Class<'py>, value: &Object<'py>) -> Form<'py> {
    let number = |value: &Object| crate::values::walker::big_int(value.into());
    let value = number(value).unwrap_or_default();
    let mut bits = std::collections::BTreeMap::new();
    for (name, member) in class.inherited("_member_map_").map(|members| access::entries(&members)).unwrap_or_default() {
        let bit = access::stored(&member, "_value_").and_then(|bit| number(&bit)?.to_biguint());
        if let Some(place) = bit.filter(|bit| bit.count_ones() == 1).and_then(|bit| bit.trailing_zeros())
            && value.bit(place)
        {
            bits.entry(place).or_insert(name);
        }
    }
    Form::List(bits.into_values().map(Form::Value).collect())
}
