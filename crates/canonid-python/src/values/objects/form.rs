//! What a reader wants written.

use std::borrow::Cow;

use canonid::{Id, Profile, Result, Segment, Text, Writer, tag};
use pyo3::{prelude::*, types::PyString};

use super::{Context, Object, Out, binary::Content, typing::Scope};
use crate::values::{key::Owner, walker::segment_for};

/// Keeps a secret's hash apart from the digest of the same value in the open.
const SECRET_DOMAIN: &str = "canonid secret";

pub type Fields<'py> = Vec<(Cow<'static, str>, Form<'py>)>;

pub enum Form<'py> {
    /// Any value, by the general rules.
    Value(Object<'py>),
    /// What the value's str, int, float, list, tuple or dict base holds.
    Storage(Object<'py>),
    /// A value in a type's place, where a string is a reference to a type.
    Type(Object<'py>),
    /// A value in which functions count by name.
    ByName(Object<'py>),
    /// A class or named type, with its shape unless an enclosing one lists it.
    Named(Object<'py>),
    /// The shapes of the classes that are listed under the outermost one.
    Shapes,
    /// A dict of further attributes, which a key sifts as it does their owner's.
    Attributes(Object<'py>, Owner<'py>),
    /// What the code at this address has captured. That may lead back to the code, and is then left out.
    Captured(usize, Box<Form<'py>>),
    /// The plain values that stand for a table.
    Table(Object<'py>),
    /// A pydantic field's type.
    FieldType(Object<'py>),
    /// The members of a union, in the declared order.
    Union(Vec<Object<'py>>),
    Secret(Object<'py>),
    Null,
    Bool(bool),
    Integer(i64),
    Text(Cow<'static, str>),
    CodePoints(Vec<u32>),
    Binary(Content<'py>),
    /// Elements of the value. They count as depth, and add their index to a path.
    Items(Vec<Object<'py>>),
    /// Unordered members of the value.
    Members(Vec<Form<'py>>),
    /// Ordered keys and values.
    Pairs(Vec<(Object<'py>, Object<'py>)>),
    /// An array or object that is only the tag's way of spelling its content.
    List(Vec<Form<'py>>),
    Record(Fields<'py>),
    Tagged(&'static str, Box<Form<'py>>, Fields<'py>),
    /// A form whose type references are looked up in a namespace.
    Scoped(Option<Object<'py>>, Box<Form<'py>>),
    /// The same within one type expression, where the names being written stay open.
    Within(Object<'py>, Box<Form<'py>>),
}

impl<'py> Form<'py> {
    pub fn tagged(name: &'static str, content: Self) -> Self {
        Self::Tagged(name, content.into(), Vec::new())
    }

    /// Adds a part to a tagged form, if there is one to add.
    pub fn with_part(mut self, name: &'static str, part: Option<Self>) -> Self {
        if let Self::Tagged(_, _, parts) = &mut self {
            parts.extend(part.map(|part| (name.into(), part)));
        }
        self
    }

    /// A record of those fields that have a value.
    pub fn record(fields: impl IntoIterator<Item = (&'static str, Option<Self>)>) -> Self {
        Self::Record(fields.into_iter().filter_map(|(name, form)| Some((name.into(), form?))).collect())
    }

    pub fn values(named: Vec<(String, Object<'py>)>) -> Self {
        Self::Record(named.into_iter().map(|(name, value)| (name.into(), Self::Value(value))).collect())
    }

    pub fn text(text: impl Into<Cow<'static, str>>) -> Self {
        Self::Text(text.into())
    }

    /// The value, unless it is None.
    pub fn optional(value: Object<'py>) -> Option<Self> {
        (!value.is_none()).then_some(Self::Value(value))
    }

    /// The form, unless it is an empty list or record.
    pub fn unless_empty(self) -> Option<Self> {
        match &self {
            Self::List(items) if items.is_empty() => None,
            Self::Record(fields) if fields.is_empty() => None,
            _ => Some(self),
        }
    }
}

impl<'py> Out<'_, 'py> {
    pub fn form(&mut self, form: &Form<'py>) -> Result<()> {
        match form {
            Form::Value(value) => self.value(value),
            Form::Storage(value) => self.walker.storage::<true>(self.writer, value.into()),
            Form::Type(value) => self.by_name(true, |out| out.type_expression(value)),
            Form::ByName(value) => self.by_name(true, |out| out.value(value)),
            Form::Named(value) => self.named(value),
            Form::Shapes => self.uncounted(|out| out.shapes()),
            Form::Attributes(dict, owner) => {
                self.walker.key.iter_mut().for_each(|key| key.owner = Some(owner.clone()));
                self.value(dict)
            }
            Form::Captured(code, _) if self.context().capturing.contains(code) => self.writer.null(),
            Form::Captured(code, captured) => {
                self.context().capturing.push(*code);
                let written = self.form(captured);
                self.context().capturing.pop();
                written
            }
            Form::Table(parts) => self.with(|context| &mut context.is_in_table, true, |out| out.value(parts)),
            Form::FieldType(value) => {
                self.with(|context| &mut context.keeps_union_order, true, |out| out.form(&Form::Type(value.clone())))
            }
            Form::Union(members) => self.union(members),
            Form::Secret(value) => self.secret(value),
            Form::Null => self.writer.null(),
            Form::Bool(truth) => self.writer.bool(*truth),
            Form::Integer(number) => self.writer.integer(*number),
            Form::Text(text) => self.writer.string(&**text),
            Form::CodePoints(points) => self.writer.string(Text::Ucs4(points)),
            Form::Binary(content) => self.binary(content),
            Form::Items(items) => self.walker.items(self.writer, items),
            Form::Members(members) => {
                let walker = &mut *self.walker;
                walker.key.iter_mut().for_each(|key| key.open_sets += 1);
                let written = self.writer.set(|writer| {
                    members.iter().try_for_each(|member| {
                        writer.set_member();
                        walker.under(
                            writer,
                            || Some(Segment::Each),
                            |walker, writer| Out { walker, writer }.form(member),
                        )
                    })
                });
                walker.key.iter_mut().for_each(|key| key.open_sets -= 1);
                written
            }
            Form::Pairs(pairs) => self.pairs(pairs),
            Form::List(items) => self.uncounted(|out| {
                out.writer.begin_array()?;
                items.iter().try_for_each(|item| out.form(item))?;
                out.writer.end_array()
            }),
            Form::Record(fields) => self.fields(fields, |name| Some(Segment::Key(name.into()))),
            Form::Tagged(name, content, parts) => self.tagged(name, |out| {
                out.form(content)?;
                out.parts(parts)
            }),
            Form::Within(namespace, form) => {
                let outer = self.context().scope.namespace.replace(namespace.clone());
                let written = self.form(form);
                self.context().scope.namespace = outer;
                written
            }
            Form::Scoped(namespace, form) => {
                let outer = std::mem::replace(&mut self.context().scope, Scope::new(namespace.clone()));
                let written = self.form(form);
                self.context().scope = outer;
                written
            }
        }
    }

    #[inline]
    pub fn parts(&mut self, parts: &Fields<'py>) -> Result<()> {
        if parts.is_empty() { Ok(()) } else { self.fields(parts, tag::part_segment) }
    }

    fn fields(&mut self, fields: &Fields<'py>, segment: fn(&str) -> Option<Segment>) -> Result<()> {
        self.uncounted(|out| {
            out.writer.begin_object()?;
            for (name, form) in fields {
                out.writer.key(&**name)?;
                let written =
                    out.walker.under(out.writer, || segment(name), |walker, writer| Out { walker, writer }.form(form));
                written.map_err(|error| segment(name).into_iter().fold(error, canonid::Error::under))?;
            }
            out.writer.end_object()
        })
    }

    fn pairs(&mut self, pairs: &[(Object<'py>, Object<'py>)]) -> Result<()> {
        self.writer.begin_array()?;
        for (key, value) in pairs {
            self.uncounted(|out| {
                out.writer.begin_array()?;
                out.value(key).map_err(|error| error.under(Segment::Each))?;
                let written = out.walker.sifted_value(out.writer, (key.into(), value.into()), None);
                written.map_err(|error| error.under(segment_for(key.into())))?;
                out.writer.end_array()
            })?;
        }
        self.writer.end_array()
    }

    pub fn by_name(&mut self, is_by_name: bool, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.with(|context| &mut context.is_by_name, is_by_name, write)
    }

    /// Runs `write` with one of the context's flags set to `value`.
    fn with(
        &mut self,
        flag: for<'a> fn(&'a mut Context<'py>) -> &'a mut bool,
        value: bool,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let outer = std::mem::replace(flag(self.context()), value);
        let written = write(self);
        *flag(self.context()) = outer;
        written
    }

    fn secret(&mut self, value: &Object<'py>) -> Result<()> {
        let is_text = value.is_exact_instance_of::<PyString>();
        let context = self.context();
        if let Some(hash) = context.hashes.of_secret(value).filter(|_| !context.is_in_secret) {
            return self.writer.binary_hash(hash);
        }
        // A second writer starts its depth again, so secrets that hold secrets share one.
        if std::mem::replace(&mut self.context().is_in_secret, true) {
            return self.form(&Form::List(vec![Form::Value(value.clone())]));
        }
        let hash: Result<Id> = Writer::new(Profile::Digest).id(|writer| {
            writer.string(SECRET_DOMAIN)?;
            writer.end_part();
            self.walker.value::<true>(writer, value.into())
        });
        self.context().is_in_secret = false;
        // The path inside a secret is secret too.
        let hash = hash.map_err(|error| error.kind().clone())?;
        if is_text {
            self.context().hashes.keep_secret(value, hash);
        }
        self.writer.binary_hash(hash)
    }
}
