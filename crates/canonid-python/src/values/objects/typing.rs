//! Type expressions, in one spelling whichever Python version built them.

use canonid::{Profile, Result, Writer};
use pyo3::prelude::*;

use super::{
    Object, Out,
    access::{self, Native, stored},
    form::Form,
    lazy, unreadable,
};
use crate::cpython::{Builtin, Class, Raw};

/// Where the names in an annotation that is a string are looked up.
#[derive(Default)]
pub struct Scope<'py> {
    pub namespace: Option<Object<'py>>,
    /// The names being written, since an alias can refer to itself.
    resolving: Vec<String>,
}

impl<'py> Scope<'py> {
    pub fn new(namespace: Option<Object<'py>>) -> Self {
        Self { namespace, resolving: Vec::new() }
    }
}

impl<'py> Out<'_, 'py> {
    pub fn type_expression(&mut self, value: &Object<'py>) -> Result<()> {
        match Raw::from(value).exact() {
            Builtin::None => self.value(value.get_type().as_any()),
            Builtin::Str => self.reference(value),
            _ => self.value(value),
        }
    }

    /// typing's caches may reorder a union, so its members are sorted. Where their order decides how a
    /// value is parsed, one other than the sorted is noted beside them.
    pub fn union(&mut self, members: &[Object<'py>]) -> Result<()> {
        let sorted = Form::tagged("Union", Form::Members(members.iter().cloned().map(Form::Type).collect()));
        let choices = members.iter().filter(|member| !member.is(member.py().None().bind(member.py()).get_type()));
        let is_ordered = self.context().keeps_union_order || self.walker.key.is_some();
        if !is_ordered || choices.clone().count() < 2 {
            return self.form(&sorted);
        }
        let mut texts = Vec::new();
        for choice in choices {
            let (walker, mut writer) = (&mut *self.walker, Writer::new(Profile::Digest));
            let text = writer.text(|writer| Out { walker, writer }.form(&Form::Type(choice.clone())))?;
            texts.push(text.as_bytes().to_vec());
        }
        let ranks = texts.iter().map(|text| texts.iter().filter(|&other| other < text).count());
        if let Some(key) = &mut self.walker.key {
            key.note_order(ranks);
            return self.form(&sorted);
        }
        let order = (!texts.is_sorted()).then(|| Form::List(ranks.map(|rank| Form::Integer(rank as i64)).collect()));
        self.form(&sorted.with_part("order", order))
    }

    /// A string's text says nothing of a nested model's shape, so what its names stand for goes in too.
    fn reference(&mut self, source: &Object<'py>) -> Result<()> {
        let (text, scope) = (access::string(source).unwrap_or_default(), &mut self.context().scope);
        // pydantic swaps such a reference for its class when the model is first used.
        let named = scope.namespace.as_ref().and_then(|namespace| access::follow(namespace, &text));
        if let Some(class) = named.filter(|named| Class::from_object(named).is_some()) {
            return self.value(&class);
        }
        let outer = scope.resolving.len();
        let mut names = Vec::new();
        for (dotted, is_quoted) in names_in(&text) {
            // An instance's attributes may be computed, so in `settings.limit` all of `settings` counts.
            let mut prefixes = std::iter::successors(Some(dotted), |name| Some(name.rsplit_once('.')?.0));
            let resolve = |name| Some((name, access::follow(scope.namespace.as_ref()?, name)?));
            let Some((name, found)) = prefixes.find_map(resolve) else { continue };
            // Quoted text is more often a literal or a description than a reference.
            let counts =
                if is_quoted { Class::from_object(&found).is_some() } else { found.cast::<PyModule>().is_err() };
            if counts && !scope.resolving.iter().any(|open| open == name) {
                scope.resolving.push(name.into());
                names.push((name.to_owned(), found));
            }
        }
        let form = Form::tagged("annotation", Form::Value(source.clone()));
        let written = self.form(&form.with_part("names", Form::values(names).unless_empty()));
        self.context().scope.resolving.truncate(outer);
        written
    }
}

/// The dotted names in an expression, other than keywords of calls, and whether each is in quotes.
fn names_in(text: &str) -> Vec<(&str, bool)> {
    let (mut names, mut quote, mut rest) = (Vec::new(), None, text);
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').unwrap_or(rest.len());
        let word;
        (word, rest) = rest.split_at(length.max(first.len_utf8()));
        if length > 0 && !rest.trim_start().starts_with('=') {
            names.push((word, quote.is_some()));
        } else if matches!(first, '"' | '\'') && quote.is_none_or(|open| open == first) {
            quote = quote.xor(Some(first));
        }
    }
    names
}

fn special_name(form: &Object) -> Option<String> {
    access::string(&stored(form, "_name")?)
}

/// `typing.Any` and others are classes on some versions, so all are spelled as classes.
pub fn special_form<'py>(form: &Object<'py>) -> Result<Form<'py>> {
    let name = special_name(form).ok_or_else(|| unreadable(form))?;
    Ok(Form::tagged("class", Form::text(format!("typing:{name}"))))
}

pub fn union<'py>(members: &Object<'py>) -> Form<'py> {
    Form::Union(access::elements(members))
}

pub fn alias<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    let object = native.object;
    let read = |name| if native.base.is_native() { native.get(name).ok() } else { stored(object, name) };
    let origin = read("__origin__").ok_or_else(|| unreadable(object))?;
    if let Some(metadata) = stored(object, "__metadata__") {
        let metadata = Form::List(access::elements(&metadata).into_iter().map(Form::ByName).collect());
        return Ok(Form::tagged(
            "Annotated",
            Form::record([("metadata", Some(metadata)), ("type", Some(Form::Type(origin)))]),
        ));
    }
    let special = Class::from_object(&origin).is_none().then(|| special_name(&origin)).flatten();
    let arguments = match (read("__args__"), special.as_deref()) {
        (Some(members), Some("Union")) => return Ok(union(&members)),
        (Some(values), Some("Literal")) => Some(access::elements(&values).into_iter().map(Form::Value).collect()),
        (Some(types), _) => {
            let mut types = access::elements(&types);
            // 3.10 spells `tuple[()]` with one argument.
            if matches!(&types[..], [only] if Raw::from(only).exact() == Builtin::Tuple && Raw::from(only).length() == 0)
            {
                types.clear();
            }
            Some(types.into_iter().map(Form::Type).collect())
        }
        (None, _) => None,
    };
    let is_unpacked = read("__unpacked__").is_some_and(|flag| Raw::from(&flag).exact() == Builtin::Bool(true));
    let fields = [
        ("args", arguments.map(Form::List)),
        ("origin", Some(Form::Value(origin))),
        ("unpacked", is_unpacked.then_some(Form::Bool(true))),
    ];
    Ok(Form::tagged("alias", Form::record(fields)))
}

pub fn forward_reference<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    let reference = native.object;
    // From 3.14 one may hold only a syntax tree, which a property of the standard class spells.
    let spell = || {
        let property = native.base.own("__forward_arg__")?;
        let getter = Native { base: &Class::of(&property), object: &property }.get("fget").ok()?;
        let text = getter.call1((reference,)).ok()?;
        Raw::from(&text).is_exact_str().then_some(text)
    };
    let text = ["__forward_arg__", "__arg__"].into_iter().find_map(|name| stored(reference, name));
    let source = match text.filter(|text| Raw::from(text).is_exact_str()) {
        Some(text) => text,
        None => spell().ok_or_else(|| unreadable(reference))?,
    };
    // There, stand-ins take the place of whatever in the expression was already defined.
    if let Some(objects) = stored(reference, "__extra_names__").filter(|objects| !objects.is_none()) {
        let fields = [("objects", Some(Form::ByName(objects))), ("type", Some(Form::Type(source)))];
        return Ok(Form::tagged("ForwardRef", Form::record(fields)));
    }
    // A TypedDict inherits its bases' references, which belong to those bases' modules.
    let module = stored(reference, "__forward_module__").and_then(|module| access::string(&module));
    Ok(match module.and_then(|module| access::module(reference.py(), &module)) {
        Some(namespace) => Form::Within(namespace, Form::Type(source).into()),
        None => Form::Type(source),
    })
}

/// An attribute of a typing object that is a plain field before 3.12, and may be lazy from then on.
fn attribute<'py>(native: Native<'_, 'py>, name: &str) -> Result<Option<Object<'py>>> {
    if !native.base.is_native() {
        return Ok(stored(native.object, name));
    }
    if ["__name__", "__module__"].contains(&name) {
        return Ok(native.get(name).ok());
    }
    native.base.own(name).map(|_| lazy::definition(native.object.py(), || native.get(name).ok())).transpose()
}

pub fn variable<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    let constraints = attribute(native, "__constraints__")?.map(|types| access::elements(&types)).unwrap_or_default();
    // A ParamSpec's bound means nothing, and some versions turn an absent one into NoneType.
    let kind = native.base.names().1;
    let bound = attribute(native, "__bound__")?.filter(|bound| kind == "TypeVar" && !bound.is_none());
    let fields = [
        ("bound", bound.map(Form::Type)),
        ("constraints", Form::List(constraints.into_iter().map(Form::Type).collect()).unless_empty()),
        ("kind", Some(Form::text(kind))),
        ("name", attribute(native, "__name__")?.map(Form::Value)),
    ];
    Ok(Form::tagged("TypeVar", Form::record(fields)))
}

/// `P.args` or `P.kwargs`.
pub fn parameters<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    let variable = stored(native.object, "__origin__").map_or_else(|| native.get("__origin__"), Ok)?;
    let fields =
        [("args", Form::List(vec![Form::Type(variable)])), ("origin", Form::Value(native.base.0.clone().into_any()))];
    Ok(Form::tagged("alias", Form::record(fields.map(|(name, form)| (name, Some(form))))))
}

/// The module, name and definition of a `NewType` or a `type` statement.
pub fn named_type<'py>(object: &Object<'py>) -> Result<(Option<String>, String, Object<'py>)> {
    let native = Native { base: &Class::of(object), object };
    let text = |name| Ok::<_, canonid::Error>(attribute(native, name)?.and_then(|text| access::string(&text)));
    let definition =
        attribute(native, "__supertype__")?.map_or_else(|| attribute(native, "__value__"), |base| Ok(Some(base)))?;
    let (name, definition) = text("__name__")?.zip(definition).ok_or_else(|| unreadable(object))?;
    Ok((text("__module__")?, name, definition))
}
