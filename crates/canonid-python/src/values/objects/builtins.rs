//! The dispatch on [`Reader`], and the readers for the standard library's plain values and containers.

use canonid::{ErrorKind, Result, memory, tag};
use hashbrown::HashMap;
use pyo3::{prelude::*, types::PyTuple};

use super::{
    Object,
    access::{self, Native, required, stored},
    binary, fields,
    form::Form,
    functions,
    known::{self, Reader},
    numpy, temporal, typing, unreadable, unsupported,
};
use crate::{
    cpython::{Class, Raw},
    values::walker::big_int,
};

/// Where in a walk a value is read.
#[derive(Clone, Copy)]
pub struct Reading {
    pub is_by_name: bool,
    pub is_digest: bool,
    pub spells_non_finite: bool,
}

pub fn read<'py>(reader: Reader, native: Native<'_, 'py>, reading: Reading) -> Result<Form<'py>> {
    let object = native.object;
    let storage = || Form::Storage(object.clone());
    let value = |name| native.get(name).map(Form::Value);
    Ok(match reader {
        Reader::Json => storage(),
        Reader::Tuple => Form::tagged(tag::TUPLE, storage()),
        Reader::StructSequence => Form::tagged(tag::TUPLE, storage())
            .with_part("extra", Form::values(native.members(native.base)).unless_empty()),
        Reader::Set(name) => {
            let members = memory::collect(native.elements()?.into_iter().map(|member| Ok(Form::Value(member))))?;
            Form::tagged(name, Form::Members(members))
        }
        Reader::FrozenDict => Form::tagged("frozendict", storage()),
        Reader::OrderedDict => Form::tagged(tag::ORDERED_DICT, Form::Pairs(ordered_entries(native)?)),
        Reader::DefaultDict => Form::tagged("defaultdict", storage())
            .with_part("default_factory", Form::optional(native.get("default_factory")?)),
        Reader::Deque => Form::tagged(tag::DEQUE, Form::Items(native.elements()?))
            .with_part("maxlen", Form::optional(native.get("maxlen")?)),
        Reader::MappingProxy => {
            let mapping = proxied(object).ok_or_else(|| unreadable(object))?;
            Form::tagged("mappingproxy", Form::Null).with_part("base", Some(Form::Value(mapping)))
        }
        Reader::Buffer(name) => binary::buffer(name, native)?,
        Reader::BytesIo => binary::bytes_io(native)?,
        Reader::Fields(name, fields) => {
            Form::tagged(name, Form::List(fields.iter().map(|name| value(name)).collect::<Result<_>>()?))
        }
        Reader::Members(name) => Form::tagged(name, Form::values(native.members(native.base))),
        Reader::Decimal => Form::tagged("Decimal", decimal(native, reading.spells_non_finite)?),
        Reader::Fraction => {
            let terms = [required(object, "_numerator")?, required(object, "_denominator")?];
            Form::tagged("Fraction", Form::List(terms.map(Form::Value).into()))
        }
        Reader::Uuid => {
            let number = big_int((&required(object, "int")?).into()).ok_or_else(|| unreadable(object))?;
            Form::tagged("UUID", Form::text(format!("{number:032x}")))
        }
        Reader::Path => Form::tagged("path", path(object).ok_or_else(|| unreadable(object))?),
        Reader::IpAddress => ip_address(object)?,
        Reader::Exception => exception(native)?,
        Reader::Partial => Form::tagged(
            "partial",
            Form::record([
                ("args", Some(value("args")?)),
                ("func", Some(value("func")?)),
                ("keywords", Some(value("keywords")?)),
            ]),
        ),
        Reader::Date => temporal::date(native)?,
        Reader::Time => temporal::time(native)?,
        Reader::DateTime => temporal::date_time(native)?,
        Reader::TimeDelta => temporal::time_delta(native)?,
        Reader::TimeZone => temporal::time_zone(access::elements(&native.call("__getinitargs__")?), object)?,
        Reader::PydanticTimeZone => {
            temporal::time_zone(vec![native.call_with("utcoffset", (object, object.py().None()))?], object)?
        }
        Reader::ZoneInfo => temporal::zone_info(native)?,
        Reader::PydanticUrl => Form::tagged("url", Form::Value(native.call("__str__")?)),
        Reader::PydanticField => Form::tagged("field", Form::Record(fields::pydantic_field(object))),
        Reader::Secret => Form::tagged("secret", Form::Secret(required(object, "_secret_value")?)),
        Reader::Sentinel(name) => Form::tagged("sentinel", Form::text(name)),
        Reader::Array => numpy::array(native)?,
        Reader::ArrayScalar => numpy::scalar(native, reading.spells_non_finite)?,
        Reader::Table => Form::tagged("table", Form::Table(table_parts(object)?)),
        Reader::Dtype => Form::tagged("dtype", numpy::dtype(object)?),
        Reader::Class | Reader::NamedType => Form::Named(object.clone()),
        Reader::Function => functions::function(native, reading)?,
        Reader::NativeFunction => functions::native_function(native)?,
        Reader::NativeMethod => functions::native_method(native)?,
        Reader::BoundMethod => Form::tagged(
            "method",
            Form::record([("function", Some(value("__func__")?)), ("receiver", Some(value("__self__")?))]),
        ),
        Reader::Alias => typing::alias(native)?,
        Reader::Union => typing::union(&native.get("__args__")?),
        Reader::SpecialForm => typing::special_form(object)?,
        Reader::ForwardRef => typing::forward_reference(native)?,
        Reader::Parameters => typing::parameters(native)?,
        Reader::TypeVariable => typing::variable(native)?,
    })
}

/// The libraries' own methods read a table, so Python takes it apart.
fn table_parts<'py>(table: &Object<'py>) -> Result<Object<'py>> {
    let parts = table.py().import("canonid._table_parts").and_then(|module| module.call_method1("parts", (table,)));
    parts.map_err(|why| unsupported(table, &format!("cannot be read: {}", why.value(table.py()))))
}

/// The mapping behind a mappingproxy, whose own methods would call the mapping's.
pub fn proxied<'py>(proxy: &Object<'py>) -> Option<Object<'py>> {
    let class = Class::of(proxy);
    (class.is_native() && class.names().1 == "mappingproxy").then(|| class.referents(proxy).pop())?
}

/// An OrderedDict's iterator hashes its keys, and its dict's order is wrong after `move_to_end`.
/// But it shows the collector its keys in order, after its attributes and before its dict.
fn ordered_entries<'py>(native: Native<'_, 'py>) -> Result<Vec<(Object<'py>, Object<'py>)>> {
    let entries = access::entries(native.object);
    let count = entries.len();
    let mut by_key: HashMap<_, _> = entries.into_iter().map(|entry| (entry.0.as_ptr(), entry)).collect();
    let referents = native.base.referents(native.object);
    let keys = referents
        .iter()
        .skip(usize::from(referents.first().is_some_and(|first| !by_key.contains_key(&first.as_ptr()))));
    let ordered: Vec<_> = keys.take(count).map_while(|key| by_key.remove(&key.as_ptr())).collect();
    if ordered.len() == count { Ok(ordered) } else { Err(unreadable(native.object)) }
}

/// `str` would depend on the thread's context.
fn decimal<'py>(native: Native<'_, 'py>, spells_non_finite: bool) -> Result<Form<'py>> {
    let [sign, digits, exponent] = &access::elements(&native.call("as_tuple")?)[..] else {
        return Err(unreadable(native.object));
    };
    let Some(exponent) = Raw::from(exponent).integer() else {
        return if spells_non_finite {
            native.call("__str__").map(Form::Value)
        } else {
            Err(ErrorKind::NotFinite.into())
        };
    };
    let sign = if Raw::from(sign).integer() == Some(1) { "-" } else { "" };
    let digits = (0..).map_while(|index| char::from_digit(Raw::from(digits).element(index)?.integer()? as u32, 10));
    Ok(Form::text(format!("{sign}{}e{exponent}", String::from_iter(digits))))
}

/// From 3.12 a path is normalised only when it is used. For Windows rules, a plain stand-in is asked for its text.
fn path<'py>(path: &Object<'py>) -> Option<Form<'py>> {
    let pieces = access::elements(&stored(path, "_raw_paths").or_else(|| stored(path, "_parts"))?);
    let is_pure = |class: &Class| {
        class.names().1.starts_with("Pure")
            && known::trusted_name(class).is_some_and(|(package, _)| package == "pathlib")
    };
    let flavour = Class::of(path).mro().into_iter().find(is_pure)?;
    if flavour.names().1 == "PurePosixPath" {
        return posix_path(&pieces).map(Form::CodePoints);
    }
    let pieces: Option<Vec<_>> = pieces.iter().map(|piece| Raw::from(piece).exact_copy()).collect();
    Some(Form::Value(flavour.0.call1(PyTuple::new(path.py(), pieces?).ok()?).ok()?.str().ok()?.into_any()))
}

fn posix_path(pieces: &[Object]) -> Option<Vec<u32>> {
    const SLASH: u32 = b'/' as u32;
    const DOT: u32 = b'.' as u32;
    let mut path = Vec::new();
    for piece in pieces {
        let piece: Vec<_> = Raw::from(piece).text()?.code_points().collect();
        // POSIX keeps exactly two leading slashes apart from one.
        match piece.iter().take_while(|&&point| point == SLASH).count() {
            0 => {}
            2 => path = vec![SLASH; 2],
            _ => path = vec![SLASH],
        }
        for name in piece.split(|&point| point == SLASH).filter(|name| !matches!(name, [] | [DOT])) {
            path.extend(path.last().is_some_and(|&last| last != SLASH).then_some(SLASH));
            path.extend_from_slice(name);
        }
    }
    Some(if path.is_empty() { vec![DOT] } else { path })
}

fn ip_address<'py>(object: &Object<'py>) -> Result<Form<'py>> {
    let address = stored(object, "network_address").unwrap_or_else(|| object.clone());
    let optional = |value: Option<Object<'py>>| value.map_or(Form::Null, Form::Value);
    let number = Form::Value(required(&address, "_ip")?);
    Ok(Form::tagged(
        "ip",
        Form::List(vec![number, optional(stored(object, "_prefixlen")), optional(stored(&address, "_scope_id"))]),
    ))
}

/// The traceback and the implicit context say where an exception went, not what it is.
fn exception<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    let mut state = vec![("args".to_owned(), native.get("args")?)];
    state.extend(Some(("__cause__".to_owned(), native.get("__cause__")?)).filter(|(_, cause)| !cause.is_none()));
    // With several bases, the fields may come from another one than the first.
    for class in Class::of(native.object).layout_chain().filter(Class::is_native) {
        state.extend(native.members(&class));
        if class.own("characters_written").is_some() {
            let written = Native { base: &class, ..native }.get("characters_written");
            state.extend(written.ok().map(|count| ("characters_written".to_owned(), count)));
        }
    }
    Ok(Form::tagged("exception", Form::values(state)))
}
