//! A class as a value: its name, and the declared shape of it and of every class that it mentions.
//!
//! The shapes are listed side by side and refer to one another by name. Written inside one another,
//! a dozen models that each mention all the others would take billions of copies.

use canonid::{Result, Segment};
use pyo3::prelude::*;

use super::{
    Object, Out, access, fields,
    form::Form,
    functions, known,
    plan::{self, Family},
    typing,
};
use crate::cpython::{Class, Raw};

/// Bookkeeping that libraries put among a class's attributes, or that is read as part of its fields.
const BOOKKEEPING: [&str; 6] =
    ["_abc_impl", "_is_protocol", "_is_runtime_protocol", "model_config", "model_fields", "model_computed_fields"];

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
            let written = shape(&object).and_then(|shape| self.by_name(false, |out| out.form(&shape)));
            written.map_err(|error| error.under(Segment::Key(name)))?;
        }
        self.writer.end_object()
    }
}

fn shape<'py>(object: &Object<'py>) -> Result<Form<'py>> {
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
    let declared = if is_enum { fields::Declared::of_enum(&class) } else { fields::Declared::of(&class)? };
    let mut attributes = if is_enum { Vec::new() } else { data_attributes(&class, &plan.rules.ignore) };
    attributes.retain(|(name, _)| !declared.covers(name));
    let is_implied = |base: &Class| base.bases().is_empty();
    let bases = class.bases().into_iter().filter(|base| !is_implied(base)).map(|base| Form::Value(base.0.into_any()));
    let doc = class.own("__doc__").filter(|doc| !is_generated(doc, &class, is_enum));
    let record = Form::record([
        ("attributes", Form::values(attributes).unless_empty()),
        ("bases", Form::List(bases.collect()).unless_empty()),
        ("doc", doc.and_then(|doc| functions::docstring(&doc))),
        ("fields", Form::List(declared.fields).unless_empty()),
        ("options", Form::Record(declared.options).unless_empty()),
    ]);
    Ok(scoped(class.names().0, record))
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

/// A class's own attributes, other than methods, properties and dunder names.
pub fn data_attributes<'py>(class: &Class<'py>, ignore: &[String]) -> Vec<(String, Object<'py>)> {
    let is_pydantic = class.inherited("__pydantic_fields_set__").is_some();
    let mut attributes = access::named_entries(&class.namespace());
    attributes.retain(|(name, value)| {
        let is_bookkeeping = BOOKKEEPING.contains(&&**name) && (is_pydantic || name.starts_with('_'));
        let is_dunder = name.starts_with("__") && name.ends_with("__");
        !is_dunder && !is_bookkeeping && !ignore.contains(name) && !is_behaviour(value)
    });
    attributes
}

/// A descriptor of the user's own, such as a validated field, is data; a wrapper around a function is not.
fn is_behaviour(value: &Object) -> bool {
    let class = Class::of(value);
    let is_standard = |base: &Class| {
        let is_ours =
            |(package, _): (String, _)| package == "canonid" || known::is_standard_module(value.py(), &package);
        base.has_get() && (base.is_native() || known::trusted_name(base).is_some_and(is_ours))
    };
    let holds_function =
        || access::state(value).iter().any(|(_, held)| held.is_instance_of::<pyo3::types::PyFunction>());
    class.has_get() && (class.mro().iter().any(is_standard) || holds_function())
}
