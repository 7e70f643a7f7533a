//! `register`: a user's changes to the rules for one type.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    prelude::*,
    types::{PyString, PyType, PyWeakrefReference},
};

use super::{Object, plan};
use crate::cpython::Class;

#[derive(Default)]
pub struct Rules {
    pub ignore: Vec<String>,
    pub name: Option<String>,
    pub visible_only: bool,
    pub inert: bool,
    pub reduce: Option<Py<PyAny>>,
}

/// Held only between calls into Python, so never across a `fork` or a switch of threads.
static REGISTERED: Mutex<Vec<(Py<PyWeakrefReference>, Arc<Rules>)>> = Mutex::new(Vec::new());

fn refers_to(reference: &Py<PyWeakrefReference>, class: &Class) -> bool {
    reference.bind(class.0.py()).upgrade().is_some_and(|alive| alive.is(&class.0))
}

pub fn rules(class: &Class) -> Arc<Rules> {
    let registered = REGISTERED.lock().unwrap_or_else(PoisonError::into_inner);
    registered
        .iter()
        .find(|(reference, _)| refers_to(reference, class))
        .map(|(_, rules)| rules.clone())
        .unwrap_or_default()
}

/// `package.module.Name` as `package.module:Name`. A qualified name with dots needs the colon spelled out.
fn tag_name(name: &str) -> PyResult<String> {
    // A class inside a function has at least that function's name before it.
    let module_end = name.find(".<locals>").unwrap_or(name.len());
    match (name.split_once(':'), name[..module_end].rfind('.')) {
        _ if name.is_empty() || name.contains("::") => {
            Err(PyValueError::new_err("name must look like \"package.module.Name\" or \"package.module:Outer.Inner\""))
        }
        (Some(_), _) => Ok(name.to_owned()),
        (None, Some(dot)) => Ok(format!("{}:{}", &name[..dot], &name[dot + 1..])),
        (None, None) => Ok(format!(":{name}")),
    }
}

/// Changes how `digest_of` reads instances of exactly `cls`, replacing any earlier rules for it.
/// `inert` tells cached functions that instances of it and of its subclasses decide no answer.
#[pyfunction]
#[pyo3(signature = (cls, *, ignore = None, name = None, visible_only = false, reduce = None, inert = false))]
pub fn register<'py>(
    cls: Bound<'py, PyType>,
    ignore: Option<Object<'py>>,
    name: Option<&str>,
    visible_only: bool,
    reduce: Option<Object<'py>>,
    inert: bool,
) -> PyResult<Bound<'py, PyType>> {
    let (py, class) = (cls.py(), Class(cls.clone()));
    let (module, own_name) = class.names();
    let is_plain = ["NoneType", "bool", "int", "float", "str", "list", "tuple", "dict"].contains(&&*own_name);
    if is_plain && class.is_native() && module.as_deref() == Some("builtins") {
        return Err(PyTypeError::new_err(format!(
            "the digest of {own_name} is fixed; register a subclass or a wrapper"
        )));
    }
    if ignore.as_ref().is_some_and(|ignore| ignore.is_instance_of::<PyString>()) {
        return Err(PyTypeError::new_err("ignore takes a list of field names, not one string"));
    }
    let fields = |names: Object| names.try_iter()?.map(|name| name?.extract()).collect::<PyResult<Vec<String>>>();
    let ignore = ignore.map(fields).transpose()?.unwrap_or_default();
    if reduce.as_ref().is_some_and(|reduce| !reduce.is_callable()) {
        return Err(PyTypeError::new_err("reduce must be a function from an instance to the value that stands for it"));
    }
    if reduce.is_some() && (visible_only || !ignore.is_empty()) {
        return Err(PyValueError::new_err(
            "reduce replaces the whole state, so ignore and visible_only would do nothing",
        ));
    }
    let rules =
        Rules { ignore, name: name.map(tag_name).transpose()?, visible_only, inert, reduce: reduce.map(Bound::unbind) };
    let entry = (PyWeakrefReference::new(&cls)?.unbind(), Arc::new(rules));

    let mut registered = REGISTERED.lock().unwrap_or_else(PoisonError::into_inner);
    let is_stale = |(reference, _): &mut (Py<PyWeakrefReference>, _)| {
        reference.bind(py).upgrade().is_none_or(|alive| alive.is(&cls))
    };
    let stale: Vec<_> = registered.extract_if(.., is_stale).collect();
    registered.push(entry);
    drop(registered);
    plan::forget_all();
    // Dropping a function can run any code, so it comes after the lock.
    drop(stale);
    Ok(cls)
}
