//! What code that was made inside a function has taken from it. Its name is the same each time that
//! the function runs, so only these values tell two such classes or functions apart.

use pyo3::{prelude::*, types::PyFunction};

use super::{
    Object,
    access::{self, Native},
    form::{Fields, Form},
    known,
};
use crate::cpython::{Class, Raw};

/// A field of one of the interpreter's own objects.
fn field<'py>(object: &Object<'py>, name: &str) -> Option<Object<'py>> {
    Native { base: &Class::of(object), object }.get(name).ok()
}

fn is_the_users(function: &Object) -> bool {
    let module = field(function, "__globals__").and_then(|globals| Raw::from(&globals).entry("__name__"));
    let is_library = |module: String| {
        module.starts_with("namedtuple_") || known::is_library_module(function.py(), &module) || is_ours(&module)
    };
    !module.and_then(|module| access::string(&module)).is_some_and(is_library)
}

fn is_ours(module: &str) -> bool {
    module.split('.').next() == Some("canonid")
}

/// A function's closure variables and its defaults other than None, less the class `owner`.
pub fn by_function<'py>(function: &Object<'py>, owner: Option<&Class<'py>>) -> Option<Form<'py>> {
    let code = field(function, "__code__").filter(|_| is_the_users(function))?;
    let list = |object, name| field(object, name).map(|tuple| access::elements(&tuple)).unwrap_or_default();
    let names = code.getattr("co_freevars").map(|names| access::elements(&names)).unwrap_or_default();
    let cells = names.iter().zip(list(function, "__closure__"));
    let mut values: Vec<_> =
        cells.filter_map(|(name, cell)| Some((access::string(name)?, field(&cell, "cell_contents")?))).collect();
    values.retain(|(name, value)| name != "__class__" && owner.is_none_or(|owner| !owner.0.is(value)));
    let defaults = list(function, "__defaults__").into_iter().enumerate().map(|(at, value)| (at.to_string(), value));
    let keywords = field(function, "__kwdefaults__").map(|dict| access::named_entries(&dict)).unwrap_or_default();
    values.extend(defaults.chain(keywords).filter(|(_, value)| !value.is_none()).map(|(at, value)| (at + "=", value)));
    Form::Record(values.into_iter().map(|(name, value)| (name.into(), Form::ByName(value))).collect()).unless_empty()
}

/// What the methods of a class have captured, by their names.
pub fn by_methods<'py>(class: &Class<'py>) -> Fields<'py> {
    let methods = access::named_entries(&class.namespace()).into_iter().filter_map(|(name, member)| {
        let function = users_function_in(member).filter(|function| !is_generated(&name, function, class))?;
        Some((name.into(), by_function(&function, Some(class))?))
    });
    methods.collect()
}

/// The function under a property or a library's decorators.
fn users_function_in(member: Object<'_>) -> Option<Object<'_>> {
    let inner = |outer: &Object<'_>| ["__func__", "fget"].into_iter().find(|name| field(outer, name).is_some());
    let layers = std::iter::successors(Some(member), |outer| match inner(outer) {
        Some(name) => field(outer, name),
        None => access::stored(outer, "__wrapped__").or_else(|| access::stored(outer, "func")),
    });
    layers.take(16).find(|layer| layer.is_exact_instance_of::<PyFunction>() && is_the_users(layer))
}

/// The methods that dataclasses and attrs write hold what the fields declare, in ways that differ between versions.
fn is_generated(name: &str, function: &Object, class: &Class) -> bool {
    let code = field(function, "__code__").and_then(|code| code.getattr("co_filename").ok());
    let file = code.and_then(|file| access::string(&file)).unwrap_or_default();
    let is_written = !name.starts_with("__") || ["__post_init__", "__call__", "__str__"].contains(&name);
    name.starts_with("__annotate")
        || file.starts_with("<attrs")
        || file == "<string>" && class.own("__dataclass_fields__").is_some() && !is_written
}
