//! Arrow types that hold the same values in different layouts.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, Schema, SchemaRef};

/// A nested type with each of its children replaced. Any other type stays.
pub fn map_children(data_type: &DataType, replace: &mut dyn FnMut(&FieldRef) -> FieldRef) -> DataType {
    match data_type {
        DataType::List(item) => DataType::List(replace(item)),
        DataType::LargeList(item) => DataType::LargeList(replace(item)),
        DataType::ListView(item) => DataType::ListView(replace(item)),
        DataType::LargeListView(item) => DataType::LargeListView(replace(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(replace(item), *size),
        DataType::Map(entry, is_sorted) => DataType::Map(replace(entry), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(replace).collect()),
        other => other.clone(),
    }
}

/// The schema with `replace` applied to every type, outermost first.
fn map_types(schema: &Schema, replace: fn(&DataType) -> DataType) -> SchemaRef {
    fn map(field: &FieldRef, replace: fn(&DataType) -> DataType) -> FieldRef {
        let data_type = map_children(&replace(field.data_type()), &mut |child| map(child, replace));
        Field::clone(field).with_data_type(data_type).into()
    }
    let fields: Fields = schema.fields().iter().map(|field| map(field, replace)).collect();
    Schema::new_with_metadata(fields, schema.metadata().clone()).into()
}

/// A few rows of these types hold only their own bytes, where views would keep whole pages alive.
pub(crate) fn without_views(schema: &Schema) -> SchemaRef {
    map_types(schema, |data_type| match data_type {
        DataType::Utf8View => DataType::LargeUtf8,
        DataType::BinaryView => DataType::LargeBinary,
        DataType::ListView(item) | DataType::LargeListView(item) => DataType::LargeList(item.clone()),
        other => other.clone(),
    })
}

pub(crate) fn without_dictionaries(schema: &Schema) -> SchemaRef {
    map_types(schema, |data_type| plain(data_type).clone())
}

/// The type of the values, also where a dictionary holds them.
pub(crate) fn plain(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

fn list_item(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

/// A field that holds the values of both as they are, if they differ only in layout or in allowing null.
pub(crate) fn merged(a: &Field, b: &Field) -> Option<Field> {
    use DataType::{Binary, BinaryView, LargeBinary, LargeList, LargeUtf8, List, Map, Null, Struct, Utf8, Utf8View};
    let child = |a: &FieldRef, b: &FieldRef| merged(a, b).map(Arc::new);
    let data_type = match (plain(a.data_type()), plain(b.data_type())) {
        _ if a.extension_type_name() != b.extension_type_name() => return None,
        _ if a.data_type() == b.data_type() => a.data_type().clone(),
        (one, other) if one == other => one.clone(),
        // A shard in which a column is all null may give it no type.
        (Null, other) | (other, Null) if !other.is_nested() => other.clone(),
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => LargeUtf8,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => LargeBinary,
        (List(one), List(other)) => List(child(one, other)?),
        (Map(one, _), Map(other, _)) => Map(child(one, other)?, false),
        (Struct(one), Struct(other))
            if one.iter().map(|field| field.name()).eq(other.iter().map(|field| field.name())) =>
        {
            Struct(one.iter().zip(other).map(|(one, other)| child(one, other)).collect::<Option<_>>()?)
        }
        (one, other) => LargeList(child(list_item(one)?, list_item(other)?)?),
    };
    Some(a.clone().with_data_type(data_type).with_nullable(a.is_nullable() || b.is_nullable()))
}

/// The columns in the schema's layouts.
pub(crate) fn conformed(columns: &[ArrayRef], rows: usize, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let exact = arrow_cast::CastOptions { safe: false, ..Default::default() };
    let cast = |(column, field): (&ArrayRef, &FieldRef)| match field.data_type() {
        wanted if wanted == column.data_type() => Ok(column.clone()),
        wanted => arrow_cast::cast_with_options(column, wanted, &exact),
    };
    let columns = columns.iter().zip(schema.fields()).map(cast).collect::<Result<_, _>>()?;
    RecordBatch::try_new_with_options(schema.clone(), columns, &RecordBatchOptions::new().with_row_count(Some(rows)))
}
