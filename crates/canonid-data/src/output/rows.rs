//! Writing rows out as they came in, text with its own bytes and tables with their schema, or else as JSON.

use std::{ops::Range, sync::Arc};

use arrow_array::{ArrayRef, UInt32Array};
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use canonid::Quoted;

use super::{Crew, Destination, Output, ipc::IpcWriter, parquet::ParquetWriter, text::TextWriter};
use crate::{
    Error, FileName, Format, Result,
    arrow::{StringColumn, layouts},
    chunk::Chunk,
    error::listed,
    identify::Plan,
    input::{
        Input, Layout, named_by,
        table::{Container, Table},
    },
    scan::Inputs,
};

pub(crate) enum RowWriter {
    Text(Box<TextWriter>),
    Parquet(Box<ParquetWriter>),
    Ipc(Box<IpcWriter>),
    /// The rows of a table in memory stay where they are.
    Numbers(Vec<u64>),
}

/// What a [`RowWriter`] leaves.
pub(crate) struct Written {
    pub output: Option<Output>,
    /// The numbers, from 0, of the rows of a table in memory.
    pub table_rows: Vec<u64>,
}

impl RowWriter {
    /// The input whose form the output takes.
    pub fn model(inputs: &[Input]) -> Result<&Input> {
        filled(inputs).next().or(inputs.first()).ok_or_else(|| Error::Refused("no input was given".into()))
    }

    /// The format in which these inputs can share an output that has no name of its own.
    pub fn shared_format(inputs: &[Input]) -> Result<Format> {
        let model = Self::model(inputs)?;
        if filled(inputs).any(|other| !is_same_format(&model.layout, &other.layout)) {
            return Ok(Format::Jsonl);
        }
        Ok(match (named_by(&model.path).0, model.layout.format()) {
            (Some(named @ (Format::Csv | Format::Tsv)), Format::Csv | Format::Tsv) => named,
            (_, format) => format,
        })
    }

    /// A writer for the rows of the inputs `which`. `new_field` is the name of a last field for each row's ID.
    pub fn create(
        to: &Destination,
        all: &Inputs,
        which: Range<usize>,
        new_field: Option<&str>,
        buffer_bytes: usize,
        crew: &Arc<Crew>,
    ) -> Result<Self> {
        let inputs = &all[which.clone()];
        let model = Self::model(inputs)?;
        if inputs.iter().any(|input| input.layout.is_in_memory()) {
            return match (inputs, &to.path, new_field) {
                ([_], None, None) => Ok(Self::Numbers(Vec::new())),
                _ => Err(Error::Refused(
                    "the rows of a table in memory are not written out, or joined with others".into(),
                )),
            };
        }
        for input in inputs {
            if let Some(name) = new_field.filter(|name| input.layout.columns().contains(name)) {
                let problem =
                    format!("there is a column {} already; give --add-field another name", Quoted::short(name));
                return Err(Error::in_file(&input.name, problem));
            }
        }
        let format = output_format(to, model, inputs)?;
        let output = Output::create(to, all, which, buffer_bytes, crew)?;
        let (Layout::Table(table), Format::Parquet | Format::Arrow) = (&model.layout, format) else {
            return TextWriter::new(output, format, model, inputs, all, new_field)
                .map(|writer| Self::Text(writer.into()));
        };
        let tables: Vec<_> = filled(inputs).filter_map(table_of).collect();
        let schema = merged_schema(tables.iter().map(|table| &table.schema), new_field).map_err(|(at, column)| {
            let show = |table: &Table| {
                let field = table.schema.field(column);
                let shown = field.extension_type_name().map_or_else(|| field.data_type().to_string(), String::from);
                format!("{} as {}", Quoted::short(field.name()), Quoted::whole(&shown))
            };
            cannot_share(
                model,
                filled(inputs).nth(at).unwrap_or(model),
                "column types",
                [show(table), show(tables[at])],
            )
        })?;
        Ok(match &table.container {
            Container::Parquet(form) => {
                let declared = tables.iter().map(|table| match &table.container {
                    Container::Parquet(form) => form.declared.as_ref(),
                    _ => None,
                });
                let declared: Option<Vec<_>> = declared.collect();
                let declared = declared.map(|all| merged_schema(all.into_iter(), new_field).unwrap_or(schema.clone()));
                Self::Parquet(ParquetWriter::new(output, schema, declared, form, crew)?.into())
            }
            _ => Self::Ipc(IpcWriter::new(output, schema, &tables)?.into()),
        })
    }

    /// The plan with what this writer needs of each row.
    pub fn plan<'a>(&self, plan: Plan<'a>) -> Plan<'a> {
        Plan { keeps_rows: true, converts_rows: matches!(self, Self::Text(writer) if writer.converts_rows()), ..plan }
    }

    /// Writes these of the chunk's good rows, which must be in order. Text that a job prepared stands in for a row's own.
    pub fn write(&mut self, chunk: &Chunk, rows: &[u32]) -> Result<()> {
        match self {
            Self::Text(writer) => writer.write(chunk, rows),
            _ if rows.is_empty() => Ok(()),
            Self::Parquet(writer) => writer.write(&Taken::of(chunk, rows, writer.columns())?),
            Self::Ipc(writer) => writer.write(&Taken::of(chunk, rows, writer.columns())?),
            Self::Numbers(numbers) => {
                numbers.extend(rows.iter().map(|&row| chunk.place(row as usize).row() - 1));
                Ok(())
            }
        }
    }

    pub fn finish(self) -> Result<Written> {
        let output = match self {
            Self::Text(writer) => writer.finish()?,
            Self::Parquet(writer) => writer.finish()?,
            Self::Ipc(writer) => writer.finish()?,
            Self::Numbers(table_rows) => return Ok(Written { output: None, table_rows }),
        };
        Ok(Written { output: Some(output), table_rows: Vec::new() })
    }
}

/// Some rows of a table's chunk.
pub(super) struct Taken {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
    /// They are at least half of the chunk, so what they keep alive of it is not much more than their own size.
    pub is_dense: bool,
}

impl Taken {
    /// If the output has one column more than the chunk, it gets the IDs.
    fn of(chunk: &Chunk, rows: &[u32], width: usize) -> Result<Self> {
        let (all, count) = chunk.batch.as_ref().map_or((&[][..], 0), |batch| (batch.columns(), batch.num_rows()));
        let mut columns = if rows.len() == count {
            all.to_vec()
        } else {
            let indices: UInt32Array = rows.iter().map(|&row| chunk.found.spans[row as usize].row).collect();
            arrow_select::take::take_arrays(all, &indices, None)?
        };
        if columns.len() < width {
            let mut ids = StringColumn::default();
            rows.iter().for_each(|&row| ids.push(&chunk.found.ids[row as usize].hex()));
            columns.push(ids.finish()?);
        }
        Ok(Self { columns, rows: rows.len(), is_dense: 2 * rows.len() >= count })
    }
}

fn filled(inputs: &[Input]) -> impl Iterator<Item = &Input> {
    inputs.iter().filter(|input| !input.is_blank)
}

fn table_of(input: &Input) -> Option<&Table> {
    if let Layout::Table(table) = &input.layout { Some(table) } else { None }
}

fn is_same_format(a: &Layout, b: &Layout) -> bool {
    a.format() == b.format() || matches!((a, b), (Layout::Csv(_), Layout::Csv(_)))
}

/// JSON, if the output's name says so. Otherwise the inputs' format, in which they must agree.
fn output_format(to: &Destination, model: &Input, inputs: &[Input]) -> Result<Format> {
    let (path, own) = (to.path.as_deref().unwrap_or("-".as_ref()), model.layout.format());
    let is_named_as_input = named_by(&model.path).0 == named_by(path).0;
    match named_by(path).0 {
        // Many a file of JSON lines is named `.json`.
        Some(Format::Json) if is_named_as_input && inputs.len() == 1 && model.layout == Layout::JsonLines => {
            return Ok(own);
        }
        Some(json @ (Format::Jsonl | Format::Json)) => return Ok(json),
        // A CSV may have any delimiter.
        Some(Format::Csv) if own == Format::Tsv => {}
        Some(named) if named != own && !model.is_blank && !is_named_as_input => {
            let problem =
                format!("rows keep their format, which is {own}, or become JSON; end the name in .{}", own.name());
            return Err(Error::in_file(&FileName::new(path, "-"), problem));
        }
        _ => {}
    }
    let odd = filled(inputs).find_map(|other| Some((other, difference(&model.layout, &other.layout)?)));
    odd.map_or(Ok(own), |(other, (aspect, sides))| Err(cannot_share(model, other, aspect, sides)))
}

fn cannot_share(model: &Input, other: &Input, aspect: &str, [one, another]: [String; 2]) -> Error {
    Error::Refused(format!(
        "these inputs cannot share an output, as their {aspect} differ: {} has {one}, and {} has {another}; an \
         output named .jsonl takes any rows",
        model.name, other.name,
    ))
}

/// A schema for the rows of all these, or else which of them differs from those before it, and in which column.
fn merged_schema<'a>(
    schemas: impl Iterator<Item = &'a SchemaRef>,
    new_field: Option<&str>,
) -> Result<SchemaRef, (usize, usize)> {
    let mut schemas = schemas.enumerate();
    let first = schemas.next().ok_or((0, 0))?.1;
    let mut fields: Vec<Field> = first.fields().iter().map(|field| Field::clone(field)).collect();
    for (at, schema) in schemas.filter(|(_, schema)| schema.fields() != first.fields()) {
        for (column, (field, other)) in fields.iter_mut().zip(schema.fields()).enumerate() {
            *field = layouts::merged(field, other).ok_or((at, column))?;
        }
    }
    fields.extend(new_field.map(|name| Field::new(name, DataType::Utf8, false)));
    let mut metadata = first.metadata().clone();
    if new_field.is_some() {
        // Spark trusts its own copy of the schema over the file's, and would not see a new column.
        metadata.remove("org.apache.spark.sql.parquet.row.metadata");
    }
    Ok(Schema::new_with_metadata(Fields::from(fields), metadata).into())
}

/// What differs between two layouts, and how each has it.
fn difference(a: &Layout, b: &Layout) -> Option<(&'static str, [String; 2])> {
    match (a, b) {
        _ if !is_same_format(a, b) => Some(("formats", [a, b].map(|layout| layout.format().to_string()))),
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
        (
            Layout::Table(Table { container: Container::Parquet(a), .. }),
            Layout::Table(Table { container: Container::Parquet(b), .. }),
        ) => {
            let (leaf, (a, b)) = a.annotations.iter().zip(&b.annotations).enumerate().find(|(_, (a, b))| a != b)?;
            let show = |annotation| {
                format!("the annotation {} in leaf column {}", Quoted::whole(&format!("{annotation:?}")), leaf + 1)
            };
            Some(("column types", [show(a), show(b)]))
        }
        _ => None,
    }
}
