//! Ways to look inside an object that cannot reach its own methods.

use canonid::{Result, memory};
use pyo3::{call::PyCallArgs, prelude::*, types::PyDict};

use super::{Object, unreadable};
use crate::cpython::{Class, Raw, instance_dict};

/// An object seen as an instance of `base`, a library class whose C accessors are used.
#[derive(Clone, Copy)]
pub struct Native<'a, 'py> {
    pub base: &'a Class<'py>,
    pub object: &'a Object<'py>,
}

impl<'py> Native<'_, 'py> {
    /// The accessor, unless someone has replaced it by Python code.
    fn accessor(self, name: &str) -> Option<Object<'py>> {
        // Only a library's own strings are keys here, so a lookup by name is safe.
        let find = |class: Class<'py>| class.namespace().cast_into::<PyDict>().ok()?.get_item(name).ok()?;
        let accessor = find(self.base.clone()).or_else(|| self.base.mro().into_iter().find_map(find))?;
        Class::of(&accessor).is_c_accessor().then_some(accessor)
    }

    pub fn get(self, name: &str) -> Result<Object<'py>> {
        let value = self.accessor(name).and_then(|accessor| Class::access(&accessor, self.object));
        value.ok_or_else(|| unreadable(self.object))
    }

    pub fn integer(self, name: &str) -> Result<i64> {
        Raw::from(&self.get(name)?).integer().ok_or_else(|| unreadable(self.object))
    }

    pub fn call(self, name: &str) -> Result<Object<'py>> {
        self.call_with(name, (self.object,))
    }

    /// `arguments` start with the object.
    pub fn call_with(self, name: &str, arguments: impl PyCallArgs<'py>) -> Result<Object<'py>> {
        self.accessor(name).and_then(|method| method.call1(arguments).ok()).ok_or_else(|| unreadable(self.object))
    }

    /// The elements that the base class's iterator gives.
    pub fn elements(self) -> Result<Vec<Object<'py>>> {
        let elements = self.call("__iter__")?.try_iter().map_err(|_| unreadable(self.object))?;
        memory::collect(elements.map(|element| element.map_err(|_| unreadable(self.object))))
    }

    /// The public C fields of `class` that are not None.
    pub fn members(self, class: &Class<'py>) -> Vec<(String, Object<'py>)> {
        let names = class.member_names().into_iter().filter(|name| !name.starts_with('_'));
        let values = names.filter_map(|name| Some((Native { base: class, ..self }.get(&name).ok()?, name)));
        values.filter(|(value, _)| !value.is_none()).map(|(value, name)| (name, value)).collect()
    }
}

/// The slots that are set, those of the most derived class first.
pub fn slots<'py>(object: &Object<'py>) -> impl Iterator<Item = (String, Object<'py>)> {
    let all = Class::of(object).layout_chain().flat_map(|class| class.slots());
    all.filter_map(|slot| slot.read(object).map(|value| (slot.name, value.bound())))
}

/// A slot or an entry of the instance dict.
pub fn stored<'py>(object: &Object<'py>, name: &str) -> Option<Object<'py>> {
    let in_slot = slots(object).find_map(|(slot, value)| (slot == name).then_some(value));
    in_slot.or_else(|| Raw::from(&instance_dict(object)?).entry(name))
}

pub fn required<'py>(object: &Object<'py>, name: &str) -> Result<Object<'py>> {
    stored(object, name).ok_or_else(|| unreadable(object))
}

/// The entries of a dict's storage.
pub fn entries<'py>(dict: &Object<'py>) -> Vec<(Object<'py>, Object<'py>)> {
    let mut entries = Vec::new();
    Raw::from(dict).for_each_entry(|key, value| entries.push((key.bound(), value.bound())));
    entries
}

/// The entries of a dict whose keys are strings.
pub fn named_entries<'py>(dict: &Object<'py>) -> Vec<(String, Object<'py>)> {
    entries(dict).into_iter().filter_map(|(key, value)| Some((string(&key)?, value))).collect()
}

/// The elements of a list's or tuple's storage.
pub fn elements<'py>(sequence: &Object<'py>) -> Vec<Object<'py>> {
    (0..).map_while(|index| Raw::from(sequence).element(index)).map(Raw::bound).collect()
}

/// The text of a str without surrogates.
pub fn string(object: &Object) -> Option<String> {
    Raw::from(object).text()?.code_points().map(char::from_u32).collect()
}

/// The namespace of a module that is already imported.
pub fn module<'py>(py: Python<'py>, name: &str) -> Option<Object<'py>> {
    let modules = Raw::system(py, c"modules")?;
    instance_dict(&modules.cast_into::<PyDict>().ok()?.get_item(name).ok()??)
}

/// What a dotted name leads to from a namespace, through modules and classes.
pub fn follow<'py>(namespace: &Object<'py>, dotted: &str) -> Option<Object<'py>> {
    let mut names = dotted.split('.');
    let first = Raw::from(namespace).entry(names.next()?)?;
    names.try_fold(first, |outer, name| match Class::from_object(&outer) {
        Some(class) => class.inherited(name),
        None => Raw::from(&instance_dict(outer.cast::<PyModule>().ok()?)?).entry(name),
    })
}

/// What a module that is already imported holds under a dotted name.
pub fn global<'py>(py: Python<'py>, module_name: &str, dotted: &str) -> Option<Object<'py>> {
    follow(&module(py, module_name)?, dotted)
}

/// The named entries of the instance dict, and the slots that are set.
pub fn state<'py>(object: &Object<'py>) -> Vec<(String, Object<'py>)> {
    let mut state = instance_dict(object).map(|dict| named_entries(&dict)).unwrap_or_default();
    state.extend(slots(object));
    state
}
