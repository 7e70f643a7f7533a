//! Functions, by what a caller or a tool schema sees of them.

use canonid::{ErrorKind, Result};
use pyo3::prelude::*;

use super::{
    Object,
    access::{self, Native},
    builtins::Reading,
    captured,
    form::Form,
    known, lazy, plan, unreadable,
};
use crate::cpython::{Class, Raw};

const HAS_VARARGS: i64 = 0x04;
const HAS_VARKEYWORDS: i64 = 0x08;
const TAB_WIDTH: usize = 8;

fn name_of<'py>(native: Native<'_, 'py>, attribute: &str) -> Result<Form<'py>> {
    let module = native.get("__module__").ok().and_then(|module| access::string(&module));
    let name = access::string(&native.get(attribute)?).ok_or_else(|| unreadable(native.object))?;
    Ok(Form::text(module.and_then(|module| plan::full_name(&module, &name)).unwrap_or(name)))
}

/// The standard library's parameters and docstrings change between versions.
pub fn is_standard(function: &Object) -> bool {
    let class = Class::of(function);
    let text = |name| access::string(&Native { base: &class, object: function }.get(name).ok()?);
    let module = text("__module__").filter(|module| known::is_standard_module(function.py(), module));
    let found = module.and_then(|module| access::global(function.py(), &module, &text("__qualname__")?));
    found.is_some_and(|found| found.is(function))
}

/// Whether a function is a lambda or a closure, which its name does not identify.
pub fn is_anonymous(function: &Object) -> bool {
    let field = |name| function.getattr("__code__").and_then(|code| code.getattr(name)).ok();
    // A method that uses `super()` closes over its class, which its name already gives.
    let cells = field("co_freevars").map(|names| access::elements(&names)).unwrap_or_default();
    cells.iter().any(|name| !Raw::from(name).is_named("__class__"))
        || field("co_name").is_some_and(|name| Raw::from(&name).is_named("<lambda>"))
}

pub fn function<'py>(native: Native<'_, 'py>, reading: Reading) -> Result<Form<'py>> {
    let name = name_of(native, "__qualname__")?;
    if reading.is_by_name || is_standard(native.object) {
        let is_local = matches!(&name, Form::Text(name) if name.contains("<locals>") || name.contains("<lambda>"));
        let captured = (reading.is_digest && is_local).then(|| captured::by_function(native.object, None)).flatten();
        let captured = captured.map(|form| Form::Captured(native.object.as_ptr().addr(), form.into()));
        return Ok(Form::tagged("function", name).with_part("captured", captured));
    }
    let (py, code) = (native.object.py(), native.get("__code__")?);
    let field = |name| code.getattr(name).map_err(|_| unreadable(native.object));
    if is_anonymous(native.object) {
        let problem = "a function that is a lambda or a closure is not identified by its name; use a module-level \
            function, with functools.partial for its values, or leave the field out with register(owner, ignore=[...])";
        return Err(ErrorKind::Unsupported(problem.into()).into());
    }
    let read_annotations = || native.get("__annotations__").ok();
    let is_lazy = cfg!(Py_3_14) && !native.get("__annotate__")?.is_none();
    let annotations = if is_lazy { lazy::annotations(py, read_annotations)? } else { native.get("__annotations__")? };
    let annotation = |name: &str| Raw::from(&annotations).entry(name).map(Form::Type);

    let number = |name| Ok::<_, canonid::Error>(Raw::from(&field(name)?).integer().unwrap_or(0));
    let (positional, only_positional) = (number("co_argcount")? as usize, number("co_posonlyargcount")? as usize);
    let (keywords, flags) = (number("co_kwonlyargcount")? as usize, number("co_flags")?);
    let kinds = (0..positional)
        .map(|index| if index < only_positional { "positional" } else { "either" })
        .chain(std::iter::repeat_n("keyword", keywords))
        .chain((flags & HAS_VARARGS != 0).then_some("*"))
        .chain((flags & HAS_VARKEYWORDS != 0).then_some("**"));
    let (defaults, keyword_defaults) = (access::elements(&native.get("__defaults__")?), native.get("__kwdefaults__")?);
    let names = access::elements(&field("co_varnames")?);
    let parameters = names.iter().zip(kinds).enumerate().map(|(index, (name, kind))| {
        let text = access::string(name).unwrap_or_default();
        let default = match kind {
            "keyword" => Raw::from(&keyword_defaults).entry(&text),
            _ => (index + defaults.len()).checked_sub(positional).and_then(|index| defaults.get(index)).cloned(),
        };
        Form::record([
            ("default", default.map(Form::Value)),
            ("kind", Some(Form::text(kind))),
            ("name", Some(Form::Value(name.clone()))),
            ("type", annotation(&text)),
        ])
    });
    let attributes = crate::cpython::instance_dict(native.object).filter(|dict| !access::entries(dict).is_empty());
    let record = Form::record([
        ("attributes", attributes.map(Form::Value)),
        ("doc", docstring(&native.get("__doc__")?)),
        ("name", Some(name)),
        ("parameters", Some(Form::List(parameters.collect()))),
        ("returns", annotation("return")),
    ]);
    Ok(Form::tagged("function", Form::Scoped(Some(native.get("__globals__")?), record.into())))
}

/// `__qualname__` would ask the receiver's class, and so its metaclass.
pub fn native_function<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    // A static method shows no receiver, but it holds its class.
    let owner = || native.base.referents(native.object).into_iter().find(|held| Class::from_object(held).is_some());
    let receiver = Some(native.get("__self__")?).filter(|receiver| !receiver.is_none()).or_else(owner);
    let receiver = receiver.filter(|receiver| receiver.cast::<PyModule>().is_err()).map(Form::Value);
    Ok(Form::tagged("function", name_of(native, "__name__")?).with_part("receiver", receiver))
}

pub fn native_method<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    let class = Form::Value(native.get("__objclass__")?);
    Ok(Form::tagged("function", Form::Value(native.get("__name__")?)).with_part("owner", Some(class)))
}

/// A docstring without its indentation and outer blank lines, which 3.13 and later partly remove themselves.
pub fn docstring<'py>(doc: &Object<'py>) -> Option<Form<'py>> {
    const SPACE: u32 = b' ' as u32;
    let mut lines = vec![Vec::new()];
    for point in Raw::from(doc).text()?.code_points() {
        let line = lines.last_mut()?;
        match char::from_u32(point) {
            Some('\n') => lines.push(Vec::new()),
            Some('\t') => line.resize((line.len() / TAB_WIDTH + 1) * TAB_WIDTH, SPACE),
            _ => line.push(point),
        }
    }
    let indent = |line: &Vec<u32>| line.iter().position(|&point| point != SPACE);
    let margin = lines[1..].iter().filter_map(indent).min().unwrap_or(0);
    let trimmed = lines.iter().enumerate().map(|(number, line)| match indent(line) {
        Some(indent) => &line[if number == 0 { indent } else { margin }..],
        None => &[][..],
    });
    let text = trimmed.collect::<Vec<_>>().join(&u32::from('\n'));
    let is_text = |&point: &u32| point != u32::from('\n');
    Some(Form::CodePoints(text[text.iter().position(is_text)?..=text.iter().rposition(is_text)?].to_vec()))
}
