//! Writing rows out as they came in: text with its own bytes, and Parquet with its schema.

use std::{io, sync::Arc};

use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use canonid::Quoted;
use parquet::{
    arrow::ArrowWriter,
    errors::ParquetError,
    file::{metadata::KeyValue, properties::WriterProperties},
};

use super::{Output, text::TextWriter};
use crate::{
    Error, FileName, Format, Result,
    arrow::StringColumn,
    chunk::Chunk,
    error::listed,
    input::{Input, Layout, named_by},
};

/// A Parquet row group is written out when it holds this many times the output's buffer size.
const ROW_GROUP_BUFFERS: usize = 512;

pub(crate) enum RowWriter {
    Text(Box<TextWriter>),
    Parquet { writer: Box<ArrowWriter<Output>>, schema: SchemaRef, name: FileName, row_group_bytes: usize },
}

impl RowWriter {
    /// The input whose form the output takes. The others must agree with it.
    pub fn model(inputs: &[Input]) -> Result<&Input> {
        let mut filled = inputs.iter().filter(|input| !input.is_blank);
        let model = filled.next().or(inputs.first()).ok_or_else(|| Error::Refused("no input was given".into()))?;
        for other in filled {
            if let Some((aspect, [one, another])) = difference(&model.layout, &other.layout) {
                return Err(Error::Refused(format!(
                    "these inputs cannot share an output, as their {aspect} differ: {} has {one}, and {} has {another}",
                    model.name, other.name,
                )));
            }
        }
        Ok(model)
    }

    /// `new_field` is the name of a last field that each row's ID is added under.
    pub fn new(output: Output, model: &Input, inputs: &[Input], new_field: Option<&str>) -> Result<Self> {
        let (name, format) = (output.name().clone(), model.layout.format());
        match (named_by(name.as_str().as_ref()).0, format) {
            (None, _) | (Some(Format::Json), Format::Jsonl) => {}
            (Some(Format::Csv | Format::Tsv), Format::Csv | Format::Tsv) => {}
            (Some(named), _) if named == format || model.is_blank || named_by(&model.path).0 == Some(named) => {}
            (Some(_), _) => {
                let problem = format!("rows keep their format, which is {format}; end the name in .{}", format.name());
                return Err(Error::in_file(&name, problem));
            }
        }
        if let Some(name) = new_field.filter(|name| model.layout.has_column(name)) {
            let problem = format!("there is a column {} already; give --add-field another name", Quoted::short(name));
            return Err(Error::in_file(&model.name, problem));
        }
        let Layout::Parquet { schema, codec } = &model.layout else {
            return TextWriter::new(output, model, new_field).map(|writer| Self::Text(writer.into()));
        };
        let is_nullable = |column: usize| {
            inputs.iter().any(
                |input| matches!(&input.layout, Layout::Parquet { schema, .. } if schema.field(column).is_nullable()),
            )
        };
        let fields =
            schema.fields().iter().enumerate().map(|(at, field)| field.as_ref().clone().with_nullable(is_nullable(at)));
        let fields: Vec<_> = fields.chain(new_field.map(|name| Field::new(name, DataType::Utf8, false))).collect();
        // Spark trusts its own copy of the schema over the file's, and would not see a new column.
        let is_kept = |key: &str| new_field.is_none() || key != "org.apache.spark.sql.parquet.row.metadata";
        let metadata: Vec<_> = schema
            .metadata()
            .iter()
            .filter(|(key, _)| is_kept(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        let pairs = metadata.iter().cloned().map(|(key, value)| KeyValue::new(key, value)).collect();
        let schema = Arc::new(Schema::new_with_metadata(
            fields,
            metadata.into_iter().collect::<std::collections::HashMap<_, _>>(),
        ));
        let properties =
            WriterProperties::builder().set_compression(*codec).set_key_value_metadata(Some(pairs)).build();
        let row_group_bytes = output.writer.capacity() * ROW_GROUP_BUFFERS;
        let writer = ArrowWriter::try_new(output, schema.clone(), Some(properties)).map_err(parquet_error(&name))?;
        Ok(Self::Parquet { writer: writer.into(), schema, name, row_group_bytes })
    }

    /// Writes these of the chunk's good rows. Text that a job prepared stands in for a row's own.
    pub fn write(&mut self, chunk: &Chunk, rows: &[u32]) -> Result<()> {
        match (self, &chunk.batch) {
            (Self::Text(writer), _) => writer.write(chunk, rows),
            (Self::Parquet { writer, schema, name, row_group_bytes }, Some(batch)) if !rows.is_empty() => {
                let indices: UInt32Array = rows.iter().map(|&row| chunk.found.spans[row as usize].row).collect();
                let mut columns = arrow_select::take::take_arrays(batch.columns(), &indices, None)?;
                if columns.len() < schema.fields().len() {
                    let mut ids = StringColumn::default();
                    rows.iter().for_each(|&row| ids.push(&chunk.found.ids[row as usize].hex()));
                    columns.push(ids.finish()?);
                }
                writer.write(&RecordBatch::try_new(schema.clone(), columns)?).map_err(parquet_error(name))?;
                if writer.memory_size() >= *row_group_bytes {
                    writer.flush().map_err(parquet_error(name))
                } else {
                    Ok(())
                }
            }
            _ => Ok(()),
        }
    }

    pub fn finish(self) -> Result<Output> {
        match self {
            Self::Text(writer) => writer.finish(),
            Self::Parquet { writer, name, .. } => writer.into_inner().map_err(parquet_error(&name)),
        }
    }
}

/// Unwraps an I/O error, so that a closed pipe is still seen for what it is.
fn parquet_error(name: &FileName) -> impl Fn(ParquetError) -> Error {
    move |error| {
        Error::io(name)(match error {
            ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
            other => io::Error::other(other),
        })
    }
}

impl Layout {
    fn columns(&self) -> Vec<&str> {
        match self {
            Self::Csv(header) => header.names.iter().map(|name| name.as_deref().unwrap_or_default()).collect(),
            Self::Parquet { schema, .. } => schema.fields().iter().map(|field| field.name().as_str()).collect(),
            Self::JsonLines | Self::JsonArray => Vec::new(),
        }
    }

    fn has_column(&self, name: &str) -> bool {
        self.columns().contains(&name)
    }
}

/// What differs between two layouts, and how each has it.
fn difference(a: &Layout, b: &Layout) -> Option<(&'static str, [String; 2])> {
    match (a, b) {
        _ if std::mem::discriminant(a) != std::mem::discriminant(b) => {
            Some(("formats", [a, b].map(|layout| layout.format().to_string())))
        }
        (Layout::Csv(a), Layout::Csv(b)) if a.dialect != b.dialect => {
            let show = |delimiter: u8, is_padded| {
                format!("{:?}", format!("{}{}", char::from(delimiter), if is_padded { " " } else { "" }))
            };
            Some(("delimiters", [a, b].map(|header| show(header.dialect.delimiter, header.dialect.is_padded))))
        }
        _ if a.columns() != b.columns() => {
            let same = a.columns().iter().zip(b.columns()).take_while(|(a, b)| *a == b).count();
            let from = |layout: &Layout| match &layout.columns()[same..] {
                [] => format!("no column {}", same + 1),
                rest => format!("{} from column {}", listed(rest), same + 1),
            };
            Some(("columns", [a, b].map(from)))
        }
        (Layout::Parquet { schema: a, .. }, Layout::Parquet { schema: b, .. }) => {
            let (a, b) = a.fields().iter().zip(b.fields()).find(|(a, b)| a.data_type() != b.data_type())?;
            let show = |field: &Field| {
                format!("{} as {}", Quoted::short(field.name()), Quoted::whole(&field.data_type().to_string()))
            };
            Some(("column types", [show(a), show(b)]))
        }
        _ => None,
    }
}
