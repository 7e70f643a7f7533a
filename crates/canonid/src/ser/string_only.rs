//! A serializer for places that take only a string, such as keys.

use serde::{
    Serialize,
    ser::{self, Impossible},
};

use crate::{Error, ErrorKind, MAX_DEPTH, Result};

/// Hands a string to the closure. Where serde_json would put quotes around something else, and so
/// merge `1` with `"1"`, this refuses.
pub(super) struct StringOnly<F> {
    write: F,
    /// How many wrappers have been opened on the way to the string. They can recurse.
    wrappers: usize,
}

impl<F: FnOnce(&str) -> Result<()>> StringOnly<F> {
    #[inline]
    pub fn new(write: F) -> Self {
        Self { write, wrappers: 0 }
    }

    fn wrapped<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        if self.wrappers >= MAX_DEPTH {
            return Err(ErrorKind::TooDeep.into());
        }
        value.serialize(Self { wrappers: self.wrappers + 1, ..self })
    }
}

macro_rules! refuse {
    ($($method:ident($($argument:ty),*) -> $output:ty: $found:literal,)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$output> {
            Err(ErrorKind::KeyNotString($found.into()).into())
        }
    )*};
}

type Never = Impossible<(), Error>;
type Name = &'static str;

impl<F: FnOnce(&str) -> Result<()>> ser::Serializer for StringOnly<F> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    #[inline]
    fn serialize_str(self, value: &str) -> Result<()> {
        (self.write)(value)
    }

    fn serialize_char(self, value: char) -> Result<()> {
        (self.write)(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<()> {
        (self.write)(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result<()> {
        self.wrapped(value)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        self.wrapped(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: Name, _: u32, _: Name, _: &T) -> Result<()> {
        Err(ErrorKind::KeyNotString("an enum with fields".into()).into())
    }

    refuse! {
        serialize_bool(bool) -> (): "bool",
        serialize_i8(i8) -> (): "i8",
        serialize_i16(i16) -> (): "i16",
        serialize_i32(i32) -> (): "i32",
        serialize_i64(i64) -> (): "i64",
        serialize_i128(i128) -> (): "i128",
        serialize_u8(u8) -> (): "u8",
        serialize_u16(u16) -> (): "u16",
        serialize_u32(u32) -> (): "u32",
        serialize_u64(u64) -> (): "u64",
        serialize_u128(u128) -> (): "u128",
        serialize_f32(f32) -> (): "f32",
        serialize_f64(f64) -> (): "f64",
        serialize_bytes(&[u8]) -> (): "bytes",
        serialize_none() -> (): "None",
        serialize_unit() -> (): "()",
        serialize_unit_struct(Name) -> (): "a struct",
        serialize_seq(Option<usize>) -> Never: "a sequence",
        serialize_tuple(usize) -> Never: "a tuple",
        serialize_tuple_struct(Name, usize) -> Never: "a struct",
        serialize_tuple_variant(Name, u32, Name, usize) -> Never: "an enum with fields",
        serialize_map(Option<usize>) -> Never: "a map",
        serialize_struct(Name, usize) -> Never: "a struct",
        serialize_struct_variant(Name, u32, Name, usize) -> Never: "an enum with fields",
    }
}
