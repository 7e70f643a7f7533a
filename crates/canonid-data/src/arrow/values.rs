//! Arrow values as calls on a writer. Each has the text of what PyArrow's `to_pylist()` gives for
//! it; docs/rows.md specifies the spellings of the types that JSON lacks.

use std::{fmt::Display, ops::Range};

use arrow_array::{
    Array, ArrayAccessor, ArrayRef, ArrowPrimitiveType, DictionaryArray, GenericListViewArray, OffsetSizeTrait,
    cast::AsArray, downcast_dictionary_array, types::*,
};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};
use canonid::{Profile, Result, Segment, Shape, Writer};

use super::variant;
use crate::{error::invalid, key::stand_in};

const MILLISECONDS_PER_DAY: i64 = 86_400_000;
const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;
/// The Julian day of 1970-01-01.
const EPOCH_DAY: i128 = 2_440_588;

/// The extension names under which the Parquet reader passes on 12-byte values that no Arrow type holds whole.
pub(crate) const INT96_TIMESTAMP: &str = "canonid.int96_timestamp";
pub(crate) const INT96_INSTANT: &str = "canonid.int96_instant";
pub(crate) const INT96_FROM_SPARK: &str = "canonid.int96_from_spark";
pub(crate) const UNSIGNED_INTERVAL: &str = "canonid.unsigned_interval";
pub(crate) const SIGNED_INTERVAL: &str = "canonid.signed_interval";
pub(crate) const VARIANT: &str = "arrow.parquet.variant";

/// Writes the value at an index of one array. The type is looked at once, when this is built.
pub(super) type Encoder<'a> = Box<dyn Fn(&mut Writer, usize) -> Result<()> + 'a>;

#[derive(Clone, Copy)]
pub(super) struct Encoders {
    pub profile: Profile,
    /// NaN and the infinities get a stand-in rather than an error, as they may lie outside the key.
    pub uses_stand_ins: bool,
}

impl Encoders {
    pub fn object<'a>(self, columns: impl Iterator<Item = (&'a Field, &'a ArrayRef)>) -> Encoder<'a> {
        let (names, values): (Vec<_>, Vec<_>) =
            columns.map(|(field, array)| (field.name().as_str(), self.field(field, array))).unzip();
        match Shape::new(self.profile, names) {
            Ok(shape) => {
                Box::new(move |writer, row| writer.object(&shape, |writer, column| values[column](writer, row)))
            }
            Err(error) => Box::new(move |_, _| Err(error.clone())),
        }
    }

    pub fn field<'a>(self, field: &Field, array: &'a dyn Array) -> Encoder<'a> {
        self.extension(field.extension_type_name(), array)
    }

    fn extension<'a>(self, name: Option<&str>, array: &'a dyn Array) -> Encoder<'a> {
        let twelve_bytes = |write: fn(&mut Writer, [u32; 3]) -> Result<()>| {
            accessed(array.as_fixed_size_binary(), move |writer, bytes: &[u8]| {
                write(writer, std::array::from_fn(|at| u32::from_le_bytes(bytes.as_chunks().0[at])))
            })
        };
        let encoder = match (name, array.data_type()) {
            (Some("arrow.bool8"), DataType::Int8) => each::<Int8Type>(array, |writer, byte| writer.bool(byte != 0)),
            (Some(VARIANT), DataType::Struct(_)) => variant::encoder(self, array.as_struct()),
            // A dictionary's values have no field of their own.
            (_, DataType::Dictionary(..)) => downcast_dictionary_array!(
                array => self.dictionary(name, array),
                _ => unreachable!("the array is a dictionary"),
            ),
            (Some(name), DataType::FixedSizeBinary(12)) => match name {
                INT96_TIMESTAMP => {
                    twelve_bytes(|writer, words| writer.extension("timestamp", &decimal(int96(words), 9)))
                }
                INT96_INSTANT => twelve_bytes(|writer, words| writer.extension("instant", &decimal(int96(words), 9))),
                INT96_FROM_SPARK => twelve_bytes(|writer, words| {
                    // Spark counts microseconds in 64 bits, and lets them wrap around on the way out and back.
                    let (microseconds, rest) = (int96(words).div_euclid(1000) as i64, int96(words).rem_euclid(1000));
                    writer.extension("instant", &decimal(i128::from(microseconds) * 1000 + rest, 9))
                }),
                UNSIGNED_INTERVAL => twelve_bytes(|writer, words| stored_interval(writer, words.map(i64::from))),
                SIGNED_INTERVAL => {
                    twelve_bytes(|writer, words| stored_interval(writer, words.map(|w| (w as i32).into())))
                }
                _ => return self.array(array),
            },
            _ => return self.array(array),
        };
        nullable(array, encoder)
    }

    fn array<'a>(self, array: &'a dyn Array) -> Encoder<'a> {
        let encoder = match array.data_type() {
            DataType::Null => Box::new(|writer: &mut Writer, _| writer.null()),
            DataType::Boolean => accessed(array.as_boolean(), Writer::bool),
            DataType::Int8 => signed::<Int8Type>(array),
            DataType::Int16 => signed::<Int16Type>(array),
            DataType::Int32 => signed::<Int32Type>(array),
            DataType::Int64 => signed::<Int64Type>(array),
            DataType::UInt8 => signed::<UInt8Type>(array),
            DataType::UInt16 => signed::<UInt16Type>(array),
            DataType::UInt32 => signed::<UInt32Type>(array),
            DataType::UInt64 => each::<UInt64Type>(array, Writer::unsigned),
            DataType::Float16 => self.floats::<Float16Type>(array),
            DataType::Float32 => self.floats::<Float32Type>(array),
            DataType::Float64 => self.floats::<Float64Type>(array),
            DataType::Utf8 => accessed(array.as_string::<i32>(), |writer, text| writer.string(text)),
            DataType::LargeUtf8 => accessed(array.as_string::<i64>(), |writer, text| writer.string(text)),
            DataType::Utf8View => accessed(array.as_string_view(), |writer, text| writer.string(text)),
            DataType::Binary => accessed(array.as_binary::<i32>(), binary),
            DataType::LargeBinary => accessed(array.as_binary::<i64>(), binary),
            DataType::BinaryView => accessed(array.as_binary_view(), binary),
            DataType::FixedSizeBinary(_) => accessed(array.as_fixed_size_binary(), binary),
            DataType::Decimal32(_, scale) => scaled::<Decimal32Type>(array, "decimal", *scale),
            DataType::Decimal64(_, scale) => scaled::<Decimal64Type>(array, "decimal", *scale),
            DataType::Decimal128(_, scale) => scaled::<Decimal128Type>(array, "decimal", *scale),
            DataType::Decimal256(_, scale) => scaled::<Decimal256Type>(array, "decimal", *scale),
            DataType::List(item) => self.lists::<i32>(item, array),
            DataType::LargeList(item) => self.lists::<i64>(item, array),
            DataType::ListView(item) => self.list_views(item, array.as_list_view::<i32>()),
            DataType::LargeListView(item) => self.list_views(item, array.as_list_view::<i64>()),
            DataType::FixedSizeList(item, size) => {
                let size = size.as_usize();
                self.ranges(item, array.as_fixed_size_list().values(), move |row| row * size..(row + 1) * size)
            }
            DataType::Struct(fields) => self.object(fields.iter().map(AsRef::as_ref).zip(array.as_struct().columns())),
            DataType::Map(..) => {
                let (map, offsets) = (array.as_map(), array.as_map().value_offsets());
                let (key, value) = map.entries_fields();
                let sides = [self.field(key, map.keys()), self.field(value, map.values())];
                let pair = move |writer: &mut Writer, at| writer.array(2, |writer, side| sides[side](writer, at));
                one_by_one(Box::new(pair), |row| offsets[row].as_usize()..offsets[row + 1].as_usize())
            }
            DataType::RunEndEncoded(ends, values) => match ends.data_type() {
                DataType::Int16 => self.runs::<Int16Type>(values, array),
                DataType::Int32 => self.runs::<Int32Type>(values, array),
                _ => self.runs::<Int64Type>(values, array),
            },
            DataType::Union(fields, _) => {
                let union = array.as_union();
                let children: Vec<_> =
                    fields.iter().map(|(id, field)| (id, self.field(field, union.child(id)))).collect();
                Box::new(move |writer: &mut Writer, row| {
                    match children.iter().find(|(id, _)| *id == union.type_id(row)) {
                        Some((_, child)) => child(writer, union.value_offset(row)),
                        None => Err(invalid("the union has no such type")),
                    }
                })
            }
            _ => temporal(array),
        };
        nullable(array, encoder)
    }

    fn floats<'a, T: ArrowPrimitiveType<Native: Into<f64>>>(self, array: &'a dyn Array) -> Encoder<'a> {
        each::<T>(array, move |writer, value| self.float(writer, value.into()))
    }

    #[inline]
    pub fn float(self, writer: &mut Writer, value: f64) -> Result<()> {
        if self.uses_stand_ins && !value.is_finite() {
            writer.extension(stand_in::NAME, &value.to_string())
        } else {
            writer.float(value)
        }
    }

    fn lists<'a, O: OffsetSizeTrait>(self, item: &Field, array: &'a dyn Array) -> Encoder<'a> {
        let (values, offsets) = (array.as_list::<O>().values(), array.as_list::<O>().value_offsets());
        self.ranges(item, values, |row| offsets[row].as_usize()..offsets[row + 1].as_usize())
    }

    fn list_views<'a, O: OffsetSizeTrait>(self, item: &Field, lists: &'a GenericListViewArray<O>) -> Encoder<'a> {
        self.ranges(item, lists.values(), |row| {
            let start = lists.value_offset(row).as_usize();
            start..start + lists.value_size(row).as_usize()
        })
    }

    /// Lists that are ranges of `values`. Embeddings and token IDs are written several numbers at a time.
    fn ranges<'a>(
        self,
        item: &Field,
        values: &'a dyn Array,
        range_of: impl Fn(usize) -> Range<usize> + 'a,
    ) -> Encoder<'a> {
        let item = self.field(item, values);
        match values.data_type() {
            _ if values.null_count() > 0 => one_by_one(item, range_of),
            DataType::Float32 => in_runs::<Float32Type, _>(values, item, range_of, float_run),
            DataType::Float64 => in_runs::<Float64Type, _>(values, item, range_of, float_run),
            DataType::Int32 => in_runs::<Int32Type, _>(values, item, range_of, integer_run),
            DataType::Int64 => in_runs::<Int64Type, _>(values, item, range_of, integer_run),
            _ => one_by_one(item, range_of),
        }
    }

    fn dictionary<'a, K: ArrowDictionaryKeyType>(
        self,
        name: Option<&str>,
        array: &'a DictionaryArray<K>,
    ) -> Encoder<'a> {
        let values = self.extension(name, array.values());
        each::<K>(array.keys(), move |writer, key| values(writer, key.as_usize()))
    }

    fn runs<'a, T: RunEndIndexType>(self, values: &Field, array: &'a dyn Array) -> Encoder<'a> {
        let runs = array.as_run::<T>();
        let values = self.field(values, runs.values());
        Box::new(move |writer, row| values(writer, runs.get_physical_index(row)))
    }
}

/// Nanoseconds since 1970, from the nanoseconds of a day and its Julian number.
fn int96([low, high, day]: [u32; 3]) -> i128 {
    (i128::from(day as i32) - EPOCH_DAY) * NANOSECONDS_PER_DAY
        + i128::from(i64::from(high as i32) << 32 | i64::from(low))
}

fn stored_interval(writer: &mut Writer, [months, days, milliseconds]: [i64; 3]) -> Result<()> {
    interval(writer, months, days, milliseconds * 1_000_000)
}

fn interval(writer: &mut Writer, months: impl Display, days: impl Display, nanoseconds: i64) -> Result<()> {
    writer.extension("interval", &format!("{months}/{days}/{}", decimal(nanoseconds, 9)))
}

fn temporal(array: &dyn Array) -> Encoder<'_> {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    match array.data_type() {
        DataType::Timestamp(unit, zone) => {
            let name = if zone.is_some() { "instant" } else { "timestamp" };
            match unit {
                Second => scaled::<TimestampSecondType>(array, name, 0),
                Millisecond => scaled::<TimestampMillisecondType>(array, name, 3),
                Microsecond => scaled::<TimestampMicrosecondType>(array, name, 6),
                Nanosecond => scaled::<TimestampNanosecondType>(array, name, 9),
            }
        }
        DataType::Duration(Second) => scaled::<DurationSecondType>(array, "duration", 0),
        DataType::Duration(Millisecond) => scaled::<DurationMillisecondType>(array, "duration", 3),
        DataType::Duration(Microsecond) => scaled::<DurationMicrosecondType>(array, "duration", 6),
        DataType::Duration(Nanosecond) => scaled::<DurationNanosecondType>(array, "duration", 9),
        DataType::Time32(Second) => scaled::<Time32SecondType>(array, "time", 0),
        DataType::Time32(Millisecond) => scaled::<Time32MillisecondType>(array, "time", 3),
        DataType::Time64(Microsecond) => scaled::<Time64MicrosecondType>(array, "time", 6),
        DataType::Time64(Nanosecond) => scaled::<Time64NanosecondType>(array, "time", 9),
        DataType::Date32 => scaled::<Date32Type>(array, "date", 0),
        DataType::Date64 => each::<Date64Type>(array, |writer, at| {
            writer.extension("date", &decimal(at.div_euclid(MILLISECONDS_PER_DAY), 0))
        }),
        DataType::Interval(IntervalUnit::YearMonth) => {
            each::<IntervalYearMonthType>(array, move |writer, months| interval(writer, months, 0, 0))
        }
        DataType::Interval(IntervalUnit::DayTime) => each::<IntervalDayTimeType>(array, move |writer, span| {
            interval(writer, 0, span.days, i64::from(span.milliseconds) * 1_000_000)
        }),
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            each::<IntervalMonthDayNanoType>(array, move |writer, span| {
                interval(writer, span.months, span.days, span.nanoseconds)
            })
        }
        other => Box::new(move |_, _| Err(invalid(format!("{other} is not a valid Arrow type")))),
    }
}

fn nullable<'a>(array: &'a dyn Array, encoder: Encoder<'a>) -> Encoder<'a> {
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => {
            Box::new(move |writer, row| if nulls.is_null(row) { writer.null() } else { encoder(writer, row) })
        }
        None => encoder,
    }
}

fn accessed<'a, A: ArrayAccessor + 'a>(
    array: A,
    write: impl Fn(&mut Writer, A::Item) -> Result<()> + 'a,
) -> Encoder<'a> {
    Box::new(move |writer, row| write(writer, array.value(row)))
}

fn each<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(&mut Writer, T::Native) -> Result<()> + 'a,
) -> Encoder<'a> {
    let values: &[T::Native] = array.as_primitive::<T>().values();
    Box::new(move |writer, row| write(writer, values[row]))
}

fn signed<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array) -> Encoder<'_> {
    each::<T>(array, |writer, value| writer.integer(value.into()))
}

fn scaled<'a, T: ArrowPrimitiveType<Native: Display>>(array: &'a dyn Array, name: &'a str, scale: i8) -> Encoder<'a> {
    each::<T>(array, move |writer, units| writer.extension(name, &decimal(units, scale)))
}

fn one_by_one<'a>(item: Encoder<'a>, range_of: impl Fn(usize) -> Range<usize> + 'a) -> Encoder<'a> {
    Box::new(move |writer, row| {
        let range = range_of(row);
        writer.array(range.len(), |writer, index| item(writer, range.start + index))
    })
}

/// `try_run` may decline a run, which `item` then writes, as it does what is left after the last.
fn in_runs<'a, T: ArrowPrimitiveType, const N: usize>(
    values: &'a dyn Array,
    item: Encoder<'a>,
    range_of: impl Fn(usize) -> Range<usize> + 'a,
    try_run: impl Fn(&mut Writer, &[T::Native; N]) -> Result<bool> + 'a,
) -> Encoder<'a> {
    let values: &[T::Native] = values.as_primitive::<T>().values();
    Box::new(move |writer, row| {
        let range = range_of(row);
        writer.begin_array()?;
        for (run, first) in values[range.clone()].chunks(N).zip((0..).step_by(N)) {
            if !run.as_array().map_or(Ok(false), |run| try_run(writer, run))? {
                for index in first..first + run.len() {
                    item(writer, range.start + index).map_err(|error| error.under(Segment::Index(index)))?;
                }
            }
        }
        writer.end_array()
    })
}

fn float_run<T: Copy + Into<f64>>(writer: &mut Writer, run: &[T; 8]) -> Result<bool> {
    writer.try_floats(&run.map(T::into))
}

fn integer_run<T: Copy + Into<i64>>(writer: &mut Writer, run: &[T; 16]) -> Result<bool> {
    let bits = run.iter().fold(0, |bits, &value| bits | value.into());
    Ok(u32::try_from(bits).is_ok() && writer.try_integers(&run.map(|value| value.into() as u32))?)
}

pub(super) fn binary(writer: &mut Writer, bytes: &[u8]) -> Result<()> {
    if bytes.len() > canonid::tag::INLINE_BYTES {
        writer.extension("binary", &format!("sha256:{}", canonid::Id::sha256(bytes)))
    } else {
        writer.extension("binary", &hex::encode(bytes))
    }
}

/// `units` divided by 10^`scale`, with no exponent and no needless zero or point.
pub(super) fn decimal(units: impl Display, scale: i8) -> String {
    let mut text = units.to_string();
    let (sign, places) = (usize::from(text.starts_with('-')), usize::from(scale.unsigned_abs()));
    if scale > 0 {
        text.insert_str(sign, &"0".repeat((sign + places + 1).saturating_sub(text.len())));
        text.insert(text.len() - places, '.');
        text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    } else if text != "0" {
        text.extend(std::iter::repeat_n('0', places));
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn decimals_do_not_depend_on_scale() {
        let cases =
            [(1500, 3, "1.5"), (-5, 3, "-0.005"), (0, 9, "0"), (1000, 1, "100"), (12, -2, "1200"), (0, -2, "0")];
        for (units, scale, text) in cases {
            assert_eq!(super::decimal(units, scale), text);
        }
    }
}
