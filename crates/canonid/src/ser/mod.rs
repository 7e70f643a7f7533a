//! serde values. The `content` and `rfc8785` profiles follow serde_json's mapping; `digest` tags
//! whatever that mapping would merge.

mod compound;
mod float_run;
mod string_only;

use std::any::type_name;

use compound::{Compound, Form};
use float_run::Target;
use serde::{Serialize, ser};

use crate::{Error, ErrorKind, Result, Segment, Writer, tag};

/// With `arbitrary_precision` or `raw_value` on, serde_json passes JSON text in structs of these names.
const JSON_TEXT_STRUCTS: [&str; 2] = ["$serde_json::private::Number", "$serde_json::private::RawValue"];

impl Writer {
    /// Writes a serde value.
    #[inline]
    pub fn serialize<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        value.serialize(Serializer::new(Target::new(self, None)))
    }
}

struct Serializer<'a> {
    target: Target<'a>,
    /// How many `Some`s directly enclose the value.
    somes: u16,
    /// How many wrappers that write no bracket directly enclose it. They can recurse too.
    wrappers: u16,
}

fn rust_name(name: &str, variant: Option<&str>) -> String {
    [tag::RUST_PREFIX, name, variant.map_or("", |_| "::"), variant.unwrap_or("")].concat()
}

enum Order {
    Given,
    Sorted,
    Random,
}

/// serde has no sets, but the type that is iterated gives them away.
#[inline]
fn order_of<I>() -> Order {
    let name = type_name::<I>();
    if name.starts_with("&alloc::vec::Vec<") || name.starts_with("&[") {
        return Order::Given;
    }
    let outer = name.split('<').next().unwrap_or(name);
    let is_hashed = ["HashSet", "DashSet"].iter().any(|set| outer.ends_with(set))
        || ["std::collections::hash::", "hashbrown::"].iter().any(|module| outer.contains(module));
    match (is_hashed, outer.ends_with("BTreeSet")) {
        (true, _) => Order::Random,
        (_, true) => Order::Sorted,
        _ => Order::Given,
    }
}

impl<'a> Serializer<'a> {
    #[inline]
    fn new(target: Target<'a>) -> Self {
        Self { target, somes: 0, wrappers: 0 }
    }

    #[inline]
    fn has_tags(&self) -> bool {
        self.target.has_tags()
    }

    #[inline]
    fn wrapped<T: Serialize + ?Sized>(self, somes: u16, value: &T) -> Result<()> {
        if usize::from(self.wrappers) >= crate::MAX_DEPTH {
            return Err(ErrorKind::TooDeep.into());
        }
        value.serialize(Serializer { target: self.target, somes, wrappers: self.wrappers + 1 })
    }

    /// Writes a named value that has at most one field, in the tagged form.
    fn named<T: Serialize + ?Sized>(self, name: &str, variant: Option<&str>, field: Option<&T>) -> Result<()> {
        self.target.writer()?.tagged(&*rust_name(name, variant), |writer| match field {
            Some(field) => writer.array(1, |writer, _| writer.serialize(field)),
            None => writer.null(),
        })
    }

    #[inline]
    fn compound(self, form: Form, name: &str, variant: Option<&'static str>) -> Result<Compound<'a>> {
        let tag = self.has_tags().then(|| rust_name(name, variant));
        Compound::open(self.target.writer()?, form, tag.as_deref(), variant.filter(|_| tag.is_none()))
    }
}

macro_rules! widen {
    ($($method:ident($kind:ty) => $write:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $kind) -> Result<()> {
            self.target.writer()?.$write(value.into())
        }
    )*};
}

impl<'a> ser::Serializer for Serializer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    widen! {
        serialize_bool(bool) => bool,
        serialize_i8(i8) => integer,
        serialize_i16(i16) => integer,
        serialize_i32(i32) => integer,
        serialize_i64(i64) => integer,
        serialize_u8(u8) => unsigned,
        serialize_u16(u16) => unsigned,
        serialize_u32(u32) => unsigned,
        serialize_u64(u64) => unsigned,
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Result<()> {
        self.target.float(value)
    }

    fn serialize_i128(self, value: i128) -> Result<()> {
        self.target.writer()?.big_integer(itoa::Buffer::new().format(value))
    }

    fn serialize_u128(self, value: u128) -> Result<()> {
        self.target.writer()?.big_integer(itoa::Buffer::new().format(value))
    }

    /// serde_json writes the shortest digits of the `f32`, which read back as another `f64` than
    /// the widened value.
    fn serialize_f32(self, value: f32) -> Result<()> {
        self.target.float(fast_float2::parse(zmij::Buffer::new().format(value)).unwrap_or(f64::NAN))
    }

    fn serialize_char(self, value: char) -> Result<()> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result<()> {
        self.target.writer()?.string(value)
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<()> {
        if self.has_tags() {
            self.target.writer()?.tagged(tag::BYTES, |writer| writer.binary(value))
        } else {
            self.target.writer()?.array(value.len(), |writer, index| writer.unsigned(value[index].into()))
        }
    }

    #[inline]
    fn serialize_none(self) -> Result<()> {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        let somes = self.somes + u16::from(self.has_tags());
        self.wrapped(somes, value)
    }

    #[inline]
    fn serialize_unit(self) -> Result<()> {
        let writer = self.target.writer()?;
        for _ in 0..self.somes {
            writer.begin_tagged(tag::SOME.into())?;
        }
        writer.null()?;
        (0..self.somes).try_for_each(|_| writer.end_tagged())
    }

    fn serialize_unit_struct(self, name: &'static str) -> Result<()> {
        if self.has_tags() { self.named::<()>(name, None, None) } else { self.target.writer()?.null() }
    }

    fn serialize_unit_variant(self, name: &'static str, _: u32, variant: &'static str) -> Result<()> {
        if self.has_tags() {
            self.named::<()>(name, Some(variant), None)
        } else {
            self.target.writer()?.string(variant)
        }
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> Result<()> {
        if self.has_tags() { self.named(name, None, Some(value)) } else { self.wrapped(0, value) }
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<()> {
        if self.has_tags() {
            return self.named(name, Some(variant), Some(value));
        }
        let writer = self.target.writer()?;
        writer.begin_object()?;
        writer.key(variant)?;
        writer.serialize(value).map_err(|error| error.under(Segment::Key(variant.into())))?;
        writer.end_object()
    }

    #[inline]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<()> {
        match (order_of::<I>(), self.has_tags()) {
            (Order::Random | Order::Sorted, true) => self.target.writer()?.tagged(tag::SET, |writer| {
                writer.set(|writer| {
                    items.into_iter().try_for_each(|item| {
                        writer.set_member();
                        writer.serialize(&item)
                    })
                })
            }),
            (Order::Random, false) => Err(ErrorKind::Unsupported(
                "a HashSet has no fixed order; use a BTreeSet or a sorted Vec, or digest_of, which takes it".into(),
            )
            .into()),
            _ => {
                let mut sequence = self.serialize_seq(None)?;
                items.into_iter().try_for_each(|item| sequence.element(&item))?;
                sequence.close()
            }
        }
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'a>> {
        Compound::open(self.target.writer()?, Form::Array, None, None)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Compound<'a>> {
        let tag = self.has_tags().then_some(tag::TUPLE);
        Compound::open(self.target.writer()?, Form::Array, tag, None)
    }

    fn serialize_tuple_struct(self, name: &'static str, _: usize) -> Result<Compound<'a>> {
        self.compound(Form::Array, name, None)
    }

    fn serialize_tuple_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<'a>> {
        self.compound(Form::Array, name, Some(variant))
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Compound<'a>> {
        Compound::open(self.target.writer()?, Form::Object, None, None)
    }

    #[inline]
    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Compound<'a>> {
        if JSON_TEXT_STRUCTS.contains(&name) {
            return Compound::open(self.target.writer()?, Form::JsonText, None, None);
        }
        self.compound(Form::Object, name, None)
    }

    fn serialize_struct_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<'a>> {
        self.compound(Form::Object, name, Some(variant))
    }
}
