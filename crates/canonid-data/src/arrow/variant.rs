//! Parquet's variants as the values that they stand for, however they are encoded or shredded.
//!
//! A shredded value lies in `typed_value`, as an ordinary column, or in `value`, as variant bytes. An object
//! may have some of its fields in each.

use std::ops::Range;

use arrow_array::{Array, StructArray, cast::AsArray, downcast_dictionary_array, types::Date32Type};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{ArrowError, DataType};
use canonid::{Result, Writer};
use parquet_variant::{Variant, VariantMetadata};

use super::values::{Encoder, Encoders, binary, decimal};
use crate::error::invalid;

pub(super) fn encoder<'a>(encoders: Encoders, variants: &'a StructArray) -> Encoder<'a> {
    let (metadata, value) = (variants.column_by_name("metadata"), Shredded::new(encoders, variants));
    Box::new(move |writer, row| {
        let metadata = metadata.and_then(|column| bytes_at(column, row)).unwrap_or_default();
        value.write(writer, &VariantMetadata::try_new(metadata).map_err(damaged)?, row)
    })
}

fn damaged(_: ArrowError) -> canonid::Error {
    invalid("the variant is damaged")
}

fn bytes_at(column: &dyn Array, row: usize) -> Option<&[u8]> {
    match column.data_type() {
        _ if column.is_null(row) => None,
        DataType::Binary => Some(column.as_binary::<i32>().value(row)),
        DataType::LargeBinary => Some(column.as_binary::<i64>().value(row)),
        DataType::BinaryView => Some(column.as_binary_view().value(row)),
        DataType::Dictionary(..) => downcast_dictionary_array!(
            column => bytes_at(column.values(), column.key(row)?),
            _ => None,
        ),
        _ => None,
    }
}

struct Shredded<'a> {
    encoders: Encoders,
    group: &'a StructArray,
    value: Option<&'a dyn Array>,
    typed: Option<(&'a dyn Array, Typed<'a>)>,
}

enum Typed<'a> {
    Scalar(Encoder<'a>),
    Array(Box<Shredded<'a>>, Box<dyn Fn(usize) -> Range<usize> + 'a>),
    Object(Vec<(&'a str, Shredded<'a>)>),
}

impl<'a> Shredded<'a> {
    fn new(encoders: Encoders, group: &'a StructArray) -> Self {
        let typed = group.fields().find("typed_value").filter(|(_, field)| !field.data_type().is_null());
        let typed = typed.map(|(at, field)| {
            let column: &dyn Array = group.column(at);
            (column, Typed::nested(encoders, column).unwrap_or_else(|| Typed::Scalar(encoders.field(field, column))))
        });
        Self { encoders, group, value: group.column_by_name("value").map(AsRef::as_ref), typed }
    }

    fn parts(&self, row: usize) -> (Option<&'a [u8]>, Option<&Typed<'a>>) {
        if self.group.is_null(row) {
            return (None, None);
        }
        let typed = self.typed.as_ref().filter(|(column, _)| column.is_valid(row)).map(|(_, typed)| typed);
        (self.value.and_then(|column| bytes_at(column, row)), typed)
    }

    fn write(&self, writer: &mut Writer, metadata: &VariantMetadata, row: usize) -> Result<()> {
        let (value, typed) = self.parts(row);
        let value =
            value.map(|bytes| Variant::try_new_with_metadata(metadata.clone(), bytes)).transpose().map_err(damaged)?;
        match (value, typed) {
            (None, None) => writer.null(),
            (Some(value), None) => write_variant(self.encoders, writer, value),
            (None, Some(Typed::Scalar(write))) => write(writer, row),
            (None, Some(Typed::Array(items, range_of))) => {
                let range = range_of(row);
                writer.array(range.len(), |writer, index| items.write(writer, metadata, range.start + index))
            }
            (rest @ (None | Some(Variant::Object(_))), Some(Typed::Object(fields))) => {
                writer.begin_object()?;
                for (name, field) in fields.iter().filter(|(_, field)| !matches!(field.parts(row), (None, None))) {
                    writer.key(*name)?;
                    field.write(writer, metadata, row).map_err(|error| error.under_key(name))?;
                }
                rest.map_or(Ok(()), |rest| write_members(self.encoders, writer, &rest))?;
                writer.end_object()
            }
            (Some(_), Some(_)) => Err(invalid("the variant has two values")),
        }
    }
}

impl<'a> Typed<'a> {
    fn nested(encoders: Encoders, column: &'a dyn Array) -> Option<Self> {
        fn ranges<O: ArrowNativeType>(offsets: &[O]) -> Box<dyn Fn(usize) -> Range<usize> + '_> {
            Box::new(|row| offsets[row].as_usize()..offsets[row + 1].as_usize())
        }
        let shredded = |group: &'a dyn Array| Some(Shredded::new(encoders, group.as_struct_opt()?));
        let (items, range_of) = match column.data_type() {
            DataType::List(_) => (column.as_list::<i32>().values(), ranges(column.as_list::<i32>().value_offsets())),
            DataType::LargeList(_) => {
                (column.as_list::<i64>().values(), ranges(column.as_list::<i64>().value_offsets()))
            }
            DataType::Struct(fields) => {
                let fields = fields.iter().zip(column.as_struct().columns());
                let fields = fields.map(|(field, group)| Some((field.name().as_str(), shredded(group)?)));
                return fields.collect::<Option<_>>().map(Self::Object);
            }
            _ => return None,
        };
        Some(Self::Array(shredded(items)?.into(), range_of))
    }
}

fn write_members(encoders: Encoders, writer: &mut Writer, object: &Variant) -> Result<()> {
    object.as_object().into_iter().flat_map(|object| object.iter()).try_for_each(|(name, value)| {
        writer.key(name)?;
        write_variant(encoders, writer, value).map_err(|error| error.under_key(name))
    })
}

fn write_variant(encoders: Encoders, writer: &mut Writer, value: Variant) -> Result<()> {
    let mut moment = |name, seconds: i64, nanoseconds: u32| {
        writer.extension(name, &decimal(i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds), 9))
    };
    match value {
        Variant::TimestampMicros(at) | Variant::TimestampNanos(at) => {
            moment("instant", at.timestamp(), at.timestamp_subsec_nanos())
        }
        Variant::TimestampNtzMicros(at) | Variant::TimestampNtzNanos(at) => {
            moment("timestamp", at.and_utc().timestamp(), at.and_utc().timestamp_subsec_nanos())
        }
        Variant::Time(time) => {
            writer.extension("time", &decimal(arrow_array::temporal_conversions::time_to_time64ns(time), 9))
        }
        Variant::Date(day) => writer.extension("date", &decimal(Date32Type::from_naive_date(day), 0)),
        Variant::Null => writer.null(),
        Variant::BooleanTrue => writer.bool(true),
        Variant::BooleanFalse => writer.bool(false),
        Variant::Int8(number) => writer.integer(number.into()),
        Variant::Int16(number) => writer.integer(number.into()),
        Variant::Int32(number) => writer.integer(number.into()),
        Variant::Int64(number) => writer.integer(number),
        Variant::Float(number) => encoders.float(writer, number.into()),
        Variant::Double(number) => encoders.float(writer, number),
        Variant::Decimal4(number) => writer.extension("decimal", &decimal(number.integer(), number.scale() as i8)),
        Variant::Decimal8(number) => writer.extension("decimal", &decimal(number.integer(), number.scale() as i8)),
        Variant::Decimal16(number) => writer.extension("decimal", &decimal(number.integer(), number.scale() as i8)),
        Variant::String(text) => writer.string(text),
        Variant::ShortString(text) => writer.string(text.as_str()),
        Variant::Binary(bytes) => binary(writer, bytes),
        Variant::Uuid(uuid) => binary(writer, uuid.as_bytes()),
        Variant::List(items) => writer.array(items.len(), |writer, index| {
            write_variant(encoders, writer, items.try_get(index).map_err(damaged)?)
        }),
        Variant::Object(_) => {
            writer.begin_object()?;
            write_members(encoders, writer, &value)?;
            writer.end_object()
        }
    }
}
