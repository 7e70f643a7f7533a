//! Listing the ID or the canonical text of each row.

use canonid::Profile;

use crate::{
    Destination, Error, Format, Options, Result, Source, Totals,
    chunk::Chunk,
    identify::{Plan, Product},
    input::{Access, Layout},
    output::{Output, refuse_names},
    scan::Scanner,
};

/// What is written for each row.
#[derive(Clone, Debug, Default)]
pub enum Listing {
    /// A line with its key's ID.
    #[default]
    Id,
    /// A line with its key's canonical text.
    Text,
    /// The row itself, with its key's ID in a new last field of this name.
    RowWithId(String),
}

/// Lists the rows of files, in order.
#[derive(Clone, Debug, Default)]
pub struct Ids {
    /// The inputs.
    pub files: Vec<Source>,
    /// Whether the elements of a top-level JSON array are the rows, rather than the array one row.
    pub rows: bool,
    /// The rules for the canonical text.
    pub profile: Profile,
    /// What is written for each row.
    pub listing: Listing,
    /// Where it is written.
    pub output: Destination,
}

impl Ids {
    /// Does the job.
    pub fn run(&self, options: &Options) -> Result<Totals> {
        let access = if self.rows { Access::Rows } else { Access::Values };
        let (mut scanner, [all]) = Scanner::open([&self.files], options, access)?;
        let (inputs, plan) = (scanner.inputs.clone(), Plan { profile: self.profile, ..Plan::new(&options.key) });

        if let Listing::RowWithId(name) = &self.listing {
            let mut writer = scanner.row_writer(&self.output, all.clone(), Some(name))?;
            let plan = writer.plan(Plan { new_field: Some(name), ..plan });
            if plan.converts_rows
                && self.profile != Profile::Content
                && !inputs.iter().all(|input| input.layout.is_json())
            {
                return Err(Error::Refused(
                    "rows become JSON only under the content profile; keep their format".into(),
                ));
            }
            let member = format!("{}:\"", canonid::content_json(name)?);
            scanner.scan(
                all,
                plan,
                |chunk| add_ids(chunk, &inputs[chunk.input].layout, member.as_bytes()),
                |chunk| writer.write(chunk, &(0..chunk.found.spans.len() as u32).collect::<Vec<_>>()),
            )?;
            return scanner.finish(writer.finish()?.output);
        }

        self.output.path.iter().try_for_each(|path| refuse_names(path, &[Format::Parquet, Format::Arrow]))?;
        let mut output = Output::create(&self.output, &inputs, 0..0, 0, &scanner.crew)?;
        let is_text = matches!(self.listing, Listing::Text);
        let plan = Plan { product: if is_text { Product::Text } else { Product::Id }, ..plan };
        scanner.scan(all, plan, list_ids, |chunk| {
            output.put(if is_text { &chunk.found.texts.bytes } else { &chunk.prepared.bytes })?;
            output.pass_on()
        })?;
        scanner.finish([output])
    }
}

fn list_ids(chunk: &mut Chunk) {
    for id in &chunk.found.ids {
        chunk.prepared.bytes.extend_from_slice(&id.hex());
        chunk.prepared.bytes.push(b'\n');
    }
}

/// Prepares each row's text with its ID added. `member` is the JSON text that goes before the digits.
fn add_ids(chunk: &mut Chunk, layout: &Layout, member: &[u8]) {
    let mut add_cell = match layout {
        _ if chunk.found.json.len() > 0 => None,
        Layout::Table(_) => return,
        Layout::Csv(header) => Some(header.cell_adder()),
        Layout::JsonLines | Layout::JsonArray | Layout::InnerRows => None,
    };
    let mut prepared = std::mem::take(&mut chunk.prepared);
    for (number, id) in chunk.found.ids.iter().enumerate() {
        let (row, out) = (chunk.row_text(number), &mut prepared.bytes);
        if let Some(add_cell) = &mut add_cell {
            add_cell(row, &id.hex(), out);
        } else {
            let members = row[..row.trim_ascii_end().len() - 1].trim_ascii_end();
            let comma: &[u8] = if members.ends_with(b"{") { b"" } else { b"," };
            for part in [members, comma, member, &id.hex(), b"\"", &row[members.len()..]] {
                out.extend_from_slice(part);
            }
        }
        prepared.end();
    }
    chunk.prepared = prepared;
}
