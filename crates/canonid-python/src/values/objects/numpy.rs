//! numpy arrays, scalars and dtypes. Only numpy can subclass `dtype`, so its attributes are safe to read.

use std::ops::Range;

use canonid::{ErrorKind, MAX_DEPTH, Result};
use pyo3::prelude::*;

use super::{
    Object,
    access::{self, Native},
    binary::{self, Content},
    form::Form,
    unreadable, unsupported,
};
use crate::cpython::{Class, Raw, Strided};

/// The bytes of an x87 long double that hold its value; the rest is whatever was there before.
const X87_BYTES: usize = 10;
/// The most separate fields that one record may have, with those of subarrays counted one by one.
const MAX_FIELDS: usize = 1 << 20;

struct Dtype<'py> {
    object: Object<'py>,
    kind: char,
    size: usize,
    depth: usize,
}

impl<'py> Dtype<'py> {
    fn new(object: Object<'py>, depth: usize) -> Result<Self> {
        if depth > MAX_DEPTH {
            return Err(ErrorKind::TooDeep.into());
        }
        let read =
            || Some((object.getattr("kind").ok()?.extract().ok()?, object.getattr("itemsize").ok()?.extract().ok()?));
        let (kind, size) = Class::of(&object).is_native().then(read).flatten().ok_or_else(|| unreadable(&object))?;
        Ok(Self { object, kind, size, depth })
    }

    fn of(array: &Object<'py>) -> Result<Self> {
        let base = Class::of(array).layout_chain().filter(Class::is_native).find(|class| class.own("dtype").is_some());
        Self::new(Native { base: &base.ok_or_else(|| unreadable(array))?, object: array }.get("dtype")?, 0)
    }

    fn get(&self, name: &str) -> Option<Object<'py>> {
        self.object.getattr(name).ok().filter(|value| !value.is_none())
    }

    /// Each field's name, dtype and offset, and its title if it has one.
    #[allow(clippy::type_complexity)]
    fn fields(&self) -> Result<Option<Vec<(Object<'py>, Self, usize, Option<Object<'py>>)>>> {
        let (Some(names), Some(table)) = (self.get("names"), self.get("fields")) else { return Ok(None) };
        let table = super::builtins::proxied(&table).map(|table| access::named_entries(&table)).unwrap_or_default();
        let table: hashbrown::HashMap<_, _> = table.into_iter().collect();
        let field = |name: Object<'py>| {
            let entry =
                access::string(&name).and_then(|name| table.get(&name)).map(access::elements).unwrap_or_default();
            let [dtype, offset, title @ ..] = &entry[..] else { return Err(unreadable(&self.object)) };
            let offset = Raw::from(offset).integer().ok_or_else(|| unreadable(&self.object))?;
            Ok((name, Self::new(dtype.clone(), self.depth + 1)?, offset as usize, title.first().cloned()))
        };
        access::elements(&names).into_iter().map(field).collect::<Result<_>>().map(Some)
    }

    /// The element and shape of a subarray.
    fn subarray(&self) -> Result<Option<(Self, Object<'py>)>> {
        match &self.get("subdtype").map(|pair| access::elements(&pair)).unwrap_or_default()[..] {
            [element, shape] => Ok(Some((Self::new(element.clone(), self.depth + 1)?, shape.clone()))),
            _ => Ok(None),
        }
    }

    fn describe(&self) -> Result<Form<'py>> {
        let layout = if let Some(fields) = self.fields()? {
            let field = |(name, dtype, _, title): (_, Self, _, Option<_>)| {
                Ok(Form::List(
                    [Form::Value(name), dtype.describe()?].into_iter().chain(title.map(Form::Value)).collect(),
                ))
            };
            Form::List(fields.into_iter().map(field).collect::<Result<_>>()?)
        } else if let Some((element, shape)) = self.subarray()? {
            Form::record([("element", Some(element.describe()?)), ("shape", Some(Form::Value(shape)))])
        } else if self.get("isbuiltin").is_some_and(|origin| Raw::from(&origin).integer() == Some(2)) {
            // Other packages' types, such as bfloat16, share one type string.
            Form::Value(self.get("type").ok_or_else(|| unreadable(&self.object))?)
        } else if self.kind == 'T' {
            Form::record([
                ("kind", Some(Form::text("T"))),
                ("missing", self.object.getattr("na_object").ok().map(missing_string)),
            ])
        } else if "biufcmMSUVO".contains(self.kind) {
            Form::Value(self.get("str").ok_or_else(|| unreadable(&self.object))?)
        } else {
            return Err(unsupported(&self.object, "is a dtype whose layout is unknown; convert the array with astype"));
        };
        Ok(match self.get("metadata") {
            Some(metadata) => Form::record([("layout", Some(layout)), ("metadata", Some(Form::Value(metadata)))]),
            None => layout,
        })
    }

    /// Appends the ranges of an item at `offset` that hold its value, and not padding.
    fn ranges(&self, offset: usize, ranges: &mut Vec<Range<usize>>) -> Result<()> {
        if let Some(fields) = self.fields()? {
            return fields.iter().try_for_each(|(_, dtype, start, _)| dtype.ranges(offset + start, ranges));
        }
        let mut inner = Vec::new();
        let step = match (self.subarray()?, self.kind, self.size) {
            (Some((element, _)), ..) => element.ranges(0, &mut inner).map(|()| element.size)?,
            (_, 'O' | 'T', _) => {
                return Err(unsupported(&self.object, "has records that hold objects; digest the fields one by one"));
            }
            (_, 'f', 16) | (_, 'c', 32) if cfg!(target_arch = "x86_64") => {
                let is_native = self.get("isnative").is_some_and(|native| native.is_truthy().unwrap_or(true));
                inner.push(if is_native { 0..X87_BYTES } else { 16 - X87_BYTES..16 });
                16
            }
            _ => {
                inner.push(0..self.size);
                self.size
            }
        };
        let step = if matches!(&inner[..], [only] if *only == (0..step)) {
            inner[0] = 0..self.size;
            self.size
        } else {
            step
        };
        for start in (offset..offset + self.size).step_by(step.max(1)) {
            for range in &inner {
                match ranges.last_mut().filter(|last| last.end == start + range.start) {
                    Some(last) => last.end = start + range.end,
                    None => ranges.push(start + range.start..start + range.end),
                }
            }
            if ranges.len() > MAX_FIELDS {
                return Err(unsupported(
                    &self.object,
                    "has over a million padded fields; digest the fields one by one",
                ));
            }
        }
        Ok(())
    }
}

/// NaN is the usual marker for a missing string, and has no spelling of its own.
fn missing_string(marker: Object<'_>) -> Form<'_> {
    if Raw::from(&marker).float().is_some_and(f64::is_nan) { Form::List(Vec::new()) } else { Form::Value(marker) }
}

pub fn dtype<'py>(object: &Object<'py>) -> Result<Form<'py>> {
    Dtype::new(object.clone(), 0)?.describe()
}

/// An array's memory, and the ranges of each item that count.
pub fn memory<'py>(array: &Object<'py>) -> Result<(Strided<'py>, Vec<Range<usize>>)> {
    let (dtype, mut ranges) = (Dtype::of(array)?, Vec::new());
    dtype.ranges(0, &mut ranges)?;
    Ok((Strided::of_array(array, dtype.size, false).ok_or_else(|| unreadable(array))?, ranges))
}

pub fn array<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    let (array, dtype) = (native.object, Dtype::of(native.object)?);
    let description = dtype.describe()?;
    let memory = Strided::of_array(array, dtype.size, dtype.kind == 'O').ok_or_else(|| unreadable(array))?;
    let data = if "OT".contains(dtype.kind) {
        binary::check_size(&memory, dtype.size * 4)?;
        Form::Items(if dtype.kind == 'O' { memory.objects() } else { strings(native, &memory)? })
    } else {
        Form::Binary(Content::Array(array.clone()))
    };
    let fields = [("data", Some(data)), ("dtype", Some(description)), ("shape", Some(binary::shape(&memory)))];
    Ok(Form::tagged("ndarray", Form::record(fields)))
}

/// The elements of a variable-width string array, whose items point elsewhere; None stands for a missing NaN.
fn strings<'py>(native: Native<'_, 'py>, memory: &Strided) -> Result<Vec<Object<'py>>> {
    let py = native.object.py();
    let item = |index| native.call_with("item", (native.object, index));
    let spelled = |item: Object<'py>| {
        if Raw::from(&item).float().is_some_and(f64::is_nan) { py.None().into_bound(py) } else { item }
    };
    (0..memory.count()).map(|index| item(index).map(spelled)).collect()
}

pub fn scalar<'py>(native: Native<'_, 'py>, spells_non_finite: bool) -> Result<Form<'py>> {
    let object = native.object;
    let bytes =
        Class::of(object).layout_chain().find(|class| class.0.is(object.py().get_type::<pyo3::types::PyBytes>()));
    // As an array, an empty string and one NUL would be the same.
    let (dtype, data) = if Raw::from(object).text().is_some() {
        (Form::text("U"), Form::Storage(object.clone()))
    } else if let Some(bytes) = bytes {
        (Form::text("S"), Form::Binary(Content::Buffer(bytes, object.clone())))
    } else {
        let array = native.call("__array__")?;
        let dtype = Dtype::of(&array)?;
        let is_finite = |part| array.getattr(part).and_then(|part| part.extract::<f64>()).is_ok_and(f64::is_finite);
        if !spells_non_finite && "fc".contains(dtype.kind) && !(is_finite("real") && is_finite("imag")) {
            return Err(ErrorKind::NotFinite.into());
        }
        (dtype.describe()?, Form::Binary(Content::Array(array)))
    };
    Ok(Form::tagged("numpy scalar", Form::List(vec![dtype, data])))
}
