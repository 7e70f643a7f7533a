//! serde's sequences, maps and structs.

use serde::{Serialize, ser};

use super::{
    Serializer,
    float_run::{FloatRun, Target},
    string_only::StringOnly,
};
use crate::{Error, Profile, Result, Segment, Writer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Array,
    Object,
    /// A struct whose one field is JSON text.
    JsonText,
}

pub(super) struct Compound<'a> {
    writer: &'a mut Writer,
    form: Form,
    is_tagged: bool,
    /// The key of the one-member object around it, as serde_json writes an enum.
    variant: Option<&'static str>,
    /// For an array, the elements so far; for an object, how many objects enclose it.
    count: usize,
    floats: FloatRun,
}

impl<'a> Compound<'a> {
    #[inline]
    pub fn open(writer: &'a mut Writer, form: Form, tag: Option<&str>, variant: Option<&'static str>) -> Result<Self> {
        if let Some(tag) = tag {
            writer.begin_tagged(tag.into())?;
        }
        if let Some(variant) = variant {
            writer.begin_object()?;
            writer.key(variant)?;
        }
        match form {
            Form::Array => writer.begin_array()?,
            Form::Object => writer.begin_object()?,
            Form::JsonText => {}
        }
        let count = if form == Form::Object { writer.open_object_count() - 1 } else { 0 };
        Ok(Self { writer, form, is_tagged: tag.is_some(), variant, count, floats: FloatRun::default() })
    }

    #[inline]
    pub fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let target = Target::new(self.writer, Some(&mut self.floats));
        value.serialize(Serializer::new(target)).map_err(|error| self.locate(error))?;
        self.count += 1;
        Ok(())
    }

    #[inline]
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.writer.serialize(value).map_err(|error| self.locate(error))
    }

    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, key: &'static str, value: &T) -> Result<()> {
        if self.form == Form::JsonText {
            return value.serialize(StringOnly::new(|json: &str| {
                self.writer.json(json.as_bytes()).map_err(|error| error.at(None))
            }));
        }
        self.writer.key(key)?;
        self.value(value)
    }

    #[cold]
    fn locate(&self, error: Error) -> Error {
        let step = match self.form {
            Form::Array => Some(Segment::Index(self.count)),
            _ => self.writer.open_keys().into_iter().nth(self.count).flatten(),
        };
        step.into_iter().chain(self.variant.map(|variant| Segment::Key(variant.into()))).fold(error, Error::under)
    }

    #[inline]
    pub fn close(mut self) -> Result<()> {
        self.floats.flush(self.writer)?;
        match self.form {
            Form::Array => self.writer.end_array()?,
            Form::Object => self.writer.end_object()?,
            Form::JsonText => {}
        }
        if self.variant.is_some() {
            self.writer.end_object()?;
        }
        if self.is_tagged { self.writer.end_tagged() } else { Ok(()) }
    }
}

macro_rules! delegate {
    ($($name:ident::$method:ident($($key:ident)?) => $target:ident,)*) => {$(
        impl ser::$name for Compound<'_> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Result<()> {
                self.$target($($key,)? value)
            }

            #[inline]
            fn end(self) -> Result<()> {
                self.close()
            }
        }
    )*};
}

delegate! {
    SerializeSeq::serialize_element() => element,
    SerializeTuple::serialize_element() => element,
    SerializeTupleStruct::serialize_field() => element,
    SerializeTupleVariant::serialize_field() => element,
    SerializeStruct::serialize_field(key) => field,
    SerializeStructVariant::serialize_field(key) => field,
}

impl ser::SerializeMap for Compound<'_> {
    type Ok = ();
    type Error = Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        if self.writer.profile() == Profile::Digest {
            self.writer.any_key(|writer| writer.serialize(key)).map_err(|error| error.under(Segment::Each))
        } else {
            key.serialize(StringOnly::new(|key: &str| self.writer.key(key)))
        }
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.value(value)
    }

    #[inline]
    fn end(self) -> Result<()> {
        self.close()
    }
}
