//! What Parquet's types say and Arrow's do not. The Arrow reader would drop an interval's months and wrap
//! a far INT96 around, so those are read as bytes; the writer would drop annotations, so those are put back.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, extension::EXTENSION_TYPE_NAME_KEY};
use parquet::{
    basic::{ConvertedType, LogicalType, Type as Physical},
    errors::Result,
    schema::types::{SchemaDescriptor, Type, TypePtr},
};

use crate::arrow::{
    layouts::{map_children, plain},
    values,
};

/// What is special about a leaf column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Annotation {
    None,
    Int96,
    Interval,
    Logical(LogicalType),
    /// It is the `metadata` of a group with this annotation.
    InVariant(LogicalType),
}

/// The annotation of each leaf, in order.
pub(super) fn annotations(group: &Type) -> Vec<Annotation> {
    let variant = group.get_basic_info().logical_type_ref().filter(|found| matches!(found, LogicalType::Variant(_)));
    let of_leaf = |leaf: &Type| {
        let info = leaf.get_basic_info();
        match (variant, info.logical_type_ref(), info.converted_type()) {
            (Some(variant), ..) if leaf.name() == "metadata" => Annotation::InVariant(variant.clone()),
            _ if leaf.get_physical_type() == Physical::INT96 => Annotation::Int96,
            (.., ConvertedType::INTERVAL) => Annotation::Interval,
            (.., ConvertedType::ENUM) => Annotation::Logical(LogicalType::Enum),
            (.., ConvertedType::BSON) => Annotation::Logical(LogicalType::Bson),
            (.., ConvertedType::JSON) => Annotation::Logical(LogicalType::Json),
            (_, Some(time @ LogicalType::Time(about)), _) if about.is_adjusted_to_u_t_c => {
                Annotation::Logical(time.clone())
            }
            (_, Some(kept @ (LogicalType::Geometry(_) | LogicalType::Geography(_))), _) => {
                Annotation::Logical(kept.clone())
            }
            _ => Annotation::None,
        }
    };
    let fields = group.get_fields().iter();
    fields.flat_map(|field| if field.is_group() { annotations(field) } else { vec![of_leaf(field)] }).collect()
}

type Annotations<'a> = std::slice::Iter<'a, Annotation>;

/// The schema with intervals and INT96 as 12 plain bytes, which is how their pages hold them.
pub(super) fn with_raw_leaves(schema: &SchemaDescriptor, annotations: &[Annotation]) -> Result<SchemaDescriptor> {
    let raw = |annotation: &Annotation| {
        matches!(annotation, Annotation::Int96 | Annotation::Interval).then_some((
            Physical::FIXED_LEN_BYTE_ARRAY,
            ConvertedType::NONE,
            None,
        ))
    };
    rebuild(&schema.root_schema_ptr(), &mut annotations.iter(), &raw).map(SchemaDescriptor::new)
}

/// A schema that was made from Arrow types, with the annotations back. Arrow's writer has no INT96, so the
/// schema for it keeps those as bytes.
pub(crate) fn annotated(root: &TypePtr, annotations: &[Annotation], has_int96: bool) -> Result<TypePtr> {
    let mut leaves = annotations.iter();
    let physical = |logical: &LogicalType| match logical {
        LogicalType::Time(time) if time.unit == parquet::basic::TimeUnit::MILLIS => Physical::INT32,
        LogicalType::Time(_) => Physical::INT64,
        _ => Physical::BYTE_ARRAY,
    };
    rebuild(root, &mut leaves, &|annotation| match annotation {
        Annotation::Int96 if has_int96 => Some((Physical::INT96, ConvertedType::NONE, None)),
        Annotation::Interval => Some((Physical::FIXED_LEN_BYTE_ARRAY, ConvertedType::INTERVAL, None)),
        Annotation::Logical(logical) => Some((physical(logical), ConvertedType::NONE, Some(logical.clone()))),
        _ => None,
    })
}

type LeafType = (Physical, ConvertedType, Option<LogicalType>);

fn rebuild(
    old: &TypePtr,
    leaves: &mut Annotations,
    retype: &dyn Fn(&Annotation) -> Option<LeafType>,
) -> Result<TypePtr> {
    let info = old.get_basic_info();
    let id = info.has_id().then(|| info.id());
    if old.is_primitive() {
        let Some((physical, converted, logical)) = leaves.next().and_then(retype) else { return Ok(old.clone()) };
        let leaf = Type::primitive_type_builder(old.name(), physical).with_repetition(info.repetition()).with_id(id);
        let length = if physical == Physical::FIXED_LEN_BYTE_ARRAY { 12 } else { -1 };
        return leaf
            .with_converted_type(converted)
            .with_logical_type(logical)
            .with_length(length)
            .build()
            .map(Arc::new);
    }
    let (mut fields, mut logical) = (Vec::new(), info.logical_type_ref());
    for field in old.get_fields() {
        if let (true, [Annotation::InVariant(variant), ..]) = (field.is_primitive(), leaves.as_slice()) {
            logical = Some(variant);
        }
        fields.push(rebuild(field, leaves, retype)?);
    }
    let mut group = Type::group_type_builder(old.name()).with_fields(fields).with_id(id);
    if info.has_repetition() {
        group = group.with_repetition(info.repetition());
    }
    group.with_converted_type(info.converted_type()).with_logical_type(logical.cloned()).build().map(Arc::new)
}

/// The schema that a copy declares. Arrow's writer would store a `Date64` as a bare integer, and it puts
/// categories in the order in which they appear, which must not pass for their rank.
pub(super) fn as_declared(found: &Schema) -> SchemaRef {
    fn declared(field: &FieldRef) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Date64 => DataType::Date32,
            other => map_children(other, &mut declared),
        };
        field.as_ref().clone().with_data_type(data_type).with_dict_is_ordered(false).into()
    }
    Schema::new_with_metadata(found.fields().iter().map(declared).collect::<Fields>(), found.metadata().clone()).into()
}

/// The types in which rows are read: one for each Parquet type, whatever layout the file asks for. Strings
/// are views of their pages, so they are not copied, and one that is repeated is held once.
pub(super) fn for_reading(found: &Schema, annotations: &[Annotation], has_arrow_schema: bool) -> SchemaRef {
    let spark_schema = found.metadata().get("org.apache.spark.sql.parquet.row.metadata");
    let mut reading = Reading {
        leaves: annotations.iter(),
        has_arrow_schema,
        is_from_spark: found.metadata().contains_key("org.apache.spark.version"),
        has_bare_variants: spark_schema.is_some_and(|schema| schema.contains(r#"ype":"variant""#)),
    };
    let fields: Fields = found.fields().iter().map(|field| reading.field(field)).collect();
    Schema::new_with_metadata(fields, found.metadata().clone()).into()
}

struct Reading<'a> {
    leaves: Annotations<'a>,
    /// Only Arrow's writers store an interval with a sign.
    has_arrow_schema: bool,
    is_from_spark: bool,
    /// Spark 4.0 names its variants only in its own copy of the schema.
    has_bare_variants: bool,
}

impl Reading<'_> {
    fn field(&mut self, field: &FieldRef) -> FieldRef {
        let (data_type, extension) = match plain(field.data_type()) {
            DataType::Struct(fields) => {
                let mut is_variant =
                    self.has_bare_variants && fields.iter().map(|field| field.name()).eq(["value", "metadata"]);
                let fields = fields.iter().map(|field| {
                    is_variant |= !field.data_type().is_nested()
                        && matches!(self.leaves.as_slice(), [Annotation::InVariant(_), ..]);
                    self.field(field)
                });
                (DataType::Struct(fields.collect()), is_variant.then_some(values::VARIANT))
            }
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item)
            | DataType::FixedSizeList(item, _) => (DataType::List(self.field(item)), None),
            DataType::Map(entry, is_sorted) => (DataType::Map(self.field(entry), *is_sorted), None),
            leaf => self.leaf(leaf),
        };
        let mut field = Field::clone(field).with_data_type(data_type);
        if let Some(name) = extension {
            field.metadata_mut().insert(EXTENSION_TYPE_NAME_KEY.to_owned(), name.to_owned());
        }
        field.into()
    }

    fn leaf(&mut self, found: &DataType) -> (DataType, Option<&'static str>) {
        let raw = |name| (DataType::FixedSizeBinary(12), Some(name));
        match (self.leaves.next(), found) {
            (Some(Annotation::Int96), _) if self.is_from_spark => raw(values::INT96_FROM_SPARK),
            (Some(Annotation::Int96), DataType::Timestamp(_, Some(_))) => raw(values::INT96_INSTANT),
            (Some(Annotation::Int96), _) => raw(values::INT96_TIMESTAMP),
            (Some(Annotation::Interval), _) if self.has_arrow_schema => raw(values::SIGNED_INTERVAL),
            (Some(Annotation::Interval), _) => raw(values::UNSIGNED_INTERVAL),
            (_, DataType::Utf8 | DataType::LargeUtf8) => (DataType::Utf8View, None),
            (_, DataType::Binary | DataType::LargeBinary) => (DataType::BinaryView, None),
            (_, DataType::Date64) => (DataType::Date32, None),
            (_, other) => (other.clone(), None),
        }
    }
}
