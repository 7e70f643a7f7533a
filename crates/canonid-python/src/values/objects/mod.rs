//! Everything that is not plain JSON, in the `digest` profile's tagged form.
//!
//! A class's [`Plan`](plan::Plan) says how to read its instances. The readers for particular types
//! return a [`Form`], which says what to write; only this module and `form` talk to the writer.

mod access;
mod binary;
mod builtins;
mod captured;
mod classes;
mod fields;
mod form;
mod functions;
mod instance;
mod keyed;
mod known;
mod lazy;
mod numpy;
mod plan;
mod registry;
mod simple;
mod temporal;
mod typing;

use canonid::{Error, ErrorKind, Result, Writer, tag};
use pyo3::prelude::*;

pub use self::{access::elements, registry::register};
use super::Walker;
use crate::cpython::{Builtin, Class, CollectorPause, Raw};

type Object<'py> = Bound<'py, PyAny>;

/// What the readers share while one value is written.
#[derive(Default)]
pub struct Context<'py> {
    /// Inside a type, a default factory or a validator, functions count by name alone.
    is_by_name: bool,
    is_in_secret: bool,
    pub is_in_table: bool,
    /// Inside a pydantic field's type, where the first member of a union that fits is taken.
    keeps_union_order: bool,
    /// The functions whose captured values are being written.
    capturing: Vec<usize>,
    open_objects: usize,
    classes: Option<classes::Table<'py>>,
    scope: typing::Scope<'py>,
    hashes: binary::Hashes<'py>,
}

struct Out<'a, 'py> {
    walker: &'a mut Walker<'py>,
    writer: &'a mut Writer,
}

impl<'py> Out<'_, 'py> {
    fn context(&mut self) -> &mut Context<'py> {
        self.walker.context.get_or_insert_default()
    }

    /// Whether what code has captured, and other declarations that keys cover in their own way, are written.
    fn is_digest(&self) -> bool {
        self.walker.key.is_none()
    }

    #[inline]
    fn value(&mut self, value: &Object<'py>) -> Result<()> {
        self.walker.value::<true>(self.writer, value.into())
    }

    #[inline]
    fn tagged(&mut self, name: &str, write: impl FnOnce(&mut Out<'_, 'py>) -> Result<()>) -> Result<()> {
        let walker = &mut *self.walker;
        self.writer.tagged(name, |writer| write(&mut Out { walker, writer }))
    }

    /// Runs `write` with one bracket that belongs to the tag, and so does not count as depth.
    #[inline]
    fn uncounted(&mut self, write: impl FnOnce(&mut Out<'_, 'py>) -> Result<()>) -> Result<()> {
        let walker = &mut *self.walker;
        self.writer.uncounted(1, |writer| write(&mut Out { walker, writer }))
    }
}

pub fn write<'py>(walker: &mut Walker<'py>, writer: &mut Writer, value: &Object<'py>) -> Result<()> {
    if Raw::from(value).exact() == Builtin::Tuple {
        return writer.tagged(tag::TUPLE, |writer| walker.list::<true>(writer, value.into()));
    }
    let _pause = CollectorPause::new(value.py());
    Out { walker, writer }.instance(value)
}

/// The name of a value's type, safe to print.
pub fn type_name(value: &Object) -> String {
    let name = match Class::of(value).names() {
        (Some(module), name) if module != "builtins" => format!("{module}.{name}"),
        (_, name) => name,
    };
    name.escape_debug().take(200).collect()
}

/// Whether a class written in Python provides `method` for this value.
pub fn is_overridden(value: &Object, method: &str) -> bool {
    let provider = Class::of(value).mro().into_iter().find(|class| class.own(method).is_some());
    provider.is_some_and(|class| !class.is_native())
}

/// Whether this is one of pathlib's own paths, which cannot change.
pub fn is_bare_path(value: &Object) -> bool {
    let class = Class::of(value);
    let plan = plan::of(&class);
    let is_path = matches!(plan.reader, Some((known::Reader::Path, _)));
    is_path && plan.is_library && !class.has_instance_dict() && plan.rules.reduce.is_none()
}

/// A TypeError for a value, with its type's name before `problem`.
fn unsupported(value: &Object, problem: &str) -> Error {
    ErrorKind::Unsupported(format!("{} {problem}", type_name(value))).into()
}

/// A ValueError for a value of a known type that is closed, released or malformed.
fn unreadable(value: &Object) -> Error {
    let problem = "is closed, released or not in its usual form; pass its content, or register(cls, reduce=...)";
    ErrorKind::Invalid(format!("this {} {problem}", type_name(value))).into()
}
