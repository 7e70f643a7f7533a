//! A class as a value: its name, and the declared shape of it and of every class that it mentions.
//!
//! The shapes are listed side by side and refer to one another by name. Written inside one another,
//! a dozen models that each mention all the others would take billions of copies.

use canonid::{Result, Segment};
use pyo3::{prelude::*, types::PyFunction};

use super::{
    Object, Out,
    access::{self, Native},
    captured, fields,
    form::Form,
    functions, known,
    plan::{self, Family},
    typing,
};
use crate::cpython::{Builtin, Class, Raw};

/// Bookkeeping that libraries put among a class's attributes, or that is read as part of its fields.
const BOOKKEEPING: [&str; 6] =
    ["_abc_impl", "_is_protocol", "_is_runtime_protocol", "model_config", "model_fields", "model_computed_fields"];

/// How the names of dunder attributes start that hold a string or a number, and are not the user's data.
const DUNDER_BOOKKEEPING: [&str; 6] =
    ["__doc__", "__firstlineno__", "__module__", "__name__", "__pydantic_", "__qualname__"];

/// The classes met so far under the outermost one, with the names they are listed by.
#[derive(Default)]
pub struct Table<'py> {
    listed: Vec<(String, Object<'py>)>,
    places: hashbrown::HashMap<usize, usize>,
    counts: hashbrown::HashMap<String, usize>,
}

impl<'py> Table<'py> {
    /// Classes made by one factory share a name, so later ones get a number.
    fn list(&mut self, name: &str, class: &Object<'py>) -> String {
        let place = *self.places.entry(class.as_ptr().addr()).or_insert_with(|| {
            let count = self.counts.entry_ref(name).and_modify(|count| *count += 1).or_insert(1);
            self.listed.push((if *count == 1 { name.into() } else { format!("{name}#{count}") }, class.clone()));
            self.listed.len() - 1
        });
        self.listed[place].0.clone()
    }
}

impl<'py> Out<'_, 'py> {
    pub fn named(&mut self, object: &Object<'py>) -> Result<()> {
        let name = match Class::from_object(object) {
            Some(class) => {
                let plan = plan::of(&class);
                let name = plan.name()?.replacen("typing_extensions:", "typing:", 1);
                if plan.is_library || class.is_native() {
                    return self.form(&Form::tagged("class", Form::text(name)));
                }
                self.walker.meet(object);
                self.walker.key.iter_mut().for_each(|key| _ = key.events.classes.place_of(object));
                name
            }
            None => {
                let (module, name, _) = typing::named_type(object)?;
                module.and_then(|module| plan::full_name(&module, &name)).unwrap_or(name)
            }
        };
        if let Some(table) = &mut self.context().classes {
            let name = table.list(&name, object);
            return self.form(&Form::tagged("class", Form::text(name)));
        }
        self.context().classes.insert(Table::default()).list(&name, object);
        let written = self.tagged("class", |out| {
            out.writer.string(&*name)?;
            out.parts(&vec![("shapes".into(), Form::Shapes)])
        });
        self.context().classes = None;
        written
    }

    /// Writes each listed shape. That may list more.
    pub fn shapes(&mut self) -> Result<()> {
        self.writer.begin_object()?;
        for place in 0.. {
            let Some((name, object)) =
                self.context().classes.as_ref().and_then(|table| table.listed.get(place).cloned())
            else {
                break;
            };
            self.writer.key(&*name)?;
            let written =
                shape(&object, self.is_digest()).and_then(|shape| self.by_name(false, |out| out.form(&shape)));
            written.map_err(|error| error.under(Segment::Key(name)))?;
        }
        self.writer.end_object()
    }
}

fn shape<'py>(object: &Object<'py>, is_digest: bool) -> Result<Form<'py>> {
    let py = object.py();
    let scoped = |module: Option<String>, form: Form<'py>| {
        Form::Scoped(module.and_then(|module| access::module(py, &module)), form.into())
    };
    let Some(class) = Class::from_object(object) else {
        let (module, _, definition) = typing::named_type(object)?;
        return Ok(scoped(module, Form::record([("type", Some(Form::Type(definition)))])));
    };
    let plan = plan::of(&class);
    let is_enum = matches!(plan.family, Family::Enum | Family::Flag);
    let declared = if is_enum { fields::Declared::of_enum(&class) } else { fields::Declared::of(&class, is_digest)? };
    let mut attributes = if is_enum { Vec::new() } else { data_attributes(&class, &plan.rules.ignore) };
    attributes.retain(|(name, _)| !declared.covers(name));
    let is_implied = |base: &Class| base.bases().is_empty();
    let bases = class.bases().into_iter().filter(|base| !is_implied(base)).map(|base| Form::Value(base.0.into_any()));
    let doc = class.own("__doc__").filter(|doc| !is_generated(doc, &class, is_enum));
    let is_local = plan.local_classes.first() == Some(&0);
    let captured = if is_digest && is_local { captured::by_methods(&class) } else { Vec::new() };
    let record = Form::record([
        ("attributes", attributes_form(attributes).unless_empty()),
        ("bases", Form::List(bases.collect()).unless_empty()),
        ("captured", Form::Record(captured).unless_empty()),
        ("doc", doc.and_then(|doc| functions::docstring(&doc))),
        ("fields", Form::List(declared.fields).unless_empty()),
        ("generic_bases", Form::List(generic_bases(&class)).unless_empty()),
        ("options", Form::Record(declared.options).unless_empty()),
    ]);
    Ok(scoped(class.names().0, record))
}

/// `Box[int]` and `Box[str]` are the same base. Which other entries are recorded depends on the version.
fn generic_bases<'py>(class: &Class<'py>) -> Vec<Form<'py>> {
    let is_alias = |base: &Object| matches!(plan::of(&Class::of(base)).reader, Some((known::Reader::Alias, _)));
    let bases = class.own("__orig_bases__").map(|bases| access::elements(&bases)).unwrap_or_default();
    bases.into_iter().filter(is_alias).map(Form::Type).collect()
}

/// A dataclass's generated docstring is its signature, which can hold an address.
fn is_generated(doc: &Object, class: &Class, is_enum: bool) -> bool {
    let doc = access::string(doc).unwrap_or_default();
    if is_enum {
        return doc == "An enumeration.";
    }
    let Some(fields) = class.own("__dataclass_fields__") else { return false };
    let name = class.names().1;
    let Some(signature) = doc.strip_prefix(name.rsplit('.').next().unwrap_or(&name)) else { return false };
    let parameters = signature.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let starts_with_field = |parameters: &str| {
        parameters
            .trim_start_matches("*, ")
            .split_once(": ")
            .is_some_and(|(first, _)| Raw::from(&fields).entry(first).is_some())
    };
    parameters.map_or(signature.is_empty(), |parameters| parameters.is_empty() || starts_with_field(parameters))
}

/// A class's own attributes, other than methods, properties and what Python and libraries keep there.
pub fn data_attributes<'py>(class: &Class<'py>, ignore: &[String]) -> Vec<(String, Object<'py>)> {
    let is_pydantic = class.inherited("__pydantic_fields_set__").is_some();
    let mut attributes = access::named_entries(&class.namespace());
    attributes.retain(|(name, value)| {
        let is_bookkeeping = BOOKKEEPING.contains(&&**name) && (is_pydantic || name.starts_with('_'));
        let is_dunder = name.starts_with("__") && name.ends_with("__");
        let is_data = if is_dunder {
            matches!(Raw::from(value).exact(), Builtin::Str | Builtin::Int | Builtin::Float)
                && !DUNDER_BOOKKEEPING.iter().any(|start| name.starts_with(start))
        } else {
            !is_behaviour(value) || is_assigned_function(name, value)
        };
        is_data && !is_bookkeeping && !ignore.contains(name)
    });
    attributes
}

pub fn attributes_form<'py>(attributes: Vec<(String, Object<'py>)>) -> Form<'py> {
    let field =
        |(name, value): (String, _)| (name.into(), function_in(&value).map_or(Form::Value(value), Form::ByName));
    Form::Record(attributes.into_iter().map(field).collect())
}

/// A Python function, perhaps inside a `staticmethod`.
fn function_in<'py>(value: &Object<'py>) -> Option<Object<'py>> {
    let class = Class::of(value);
    let is_static = class.is_native() && class.names().1 == "staticmethod";
    let inner = if is_static { Native { base: &class, object: value }.get("__func__").ok()? } else { value.clone() };
    inner.is_exact_instance_of::<PyFunction>().then_some(inner)
}

/// Whether the attribute was set to one of the user's functions, as in `scorer = exact_match`, and is no method.
fn is_assigned_function(attribute: &str, value: &Object) -> bool {
    function_in(value).is_some_and(|function| {
        let text = |name| access::string(&Native { base: &Class::of(&function), object: &function }.get(name).ok()?);
        // The attribute of a private method has the class's name before the function's.
        let is_own = |name: String| name == attribute || name.starts_with("__") && attribute.ends_with(&name);
        !text("__name__").is_some_and(is_own)
            && !text("__module__").is_some_and(|module| known::is_library_module(value.py(), &module))
    })
}

/// A descriptor of the user's own, such as a validated field, is data; a wrapper around a function is not.
fn is_behaviour(value: &Object) -> bool {
    let class = Class::of(value);
    let is_standard = |base: &Class| {
        let is_ours =
            |(package, _): (String, _)| package == "canonid" || known::is_standard_module(value.py(), &package);
        base.has_get() && (base.is_native() || known::trusted_name(base).is_some_and(is_ours))
    };
    let holds_function = || access::state(value).iter().any(|(_, held)| held.is_exact_instance_of::<PyFunction>());
    class.has_get() && (class.mro().iter().any(is_standard) || holds_function())
}
