//! The rows of Arrow tables.

mod column;
pub(crate) mod layouts;
pub(crate) mod size;
pub(crate) mod values;
mod variant;

use arrow_array::RecordBatch;
use canonid::Writer;
pub(crate) use column::StringColumn;
pub use column::{row_ids, row_splits};
use values::Encoders;

use crate::{chunk::Fault, identify::Identifier};

/// pandas stores an index that has no name under such a name. It tells where a row once stood, not what it holds.
fn is_pandas_index(name: &str) -> bool {
    let level = name.strip_prefix("__index_level_").and_then(|rest| rest.strip_suffix("__"));
    level.is_some_and(|level| !level.is_empty() && level.bytes().all(|byte| byte.is_ascii_digit()))
}

pub(crate) fn identify_rows(batch: &RecordBatch, identifier: &mut Identifier) {
    let plan = identifier.plan;
    let all = batch.schema_ref().fields().iter().map(AsRef::as_ref).zip(batch.columns());
    let columns: Vec<(&arrow_schema::Field, _)> =
        all.filter(|(field, _): &(&arrow_schema::Field, _)| !is_pandas_index(field.name())).collect();
    let names: Vec<_> = columns.iter().map(|(field, _)| field.name().as_str()).collect();
    let used = plan.columns(&names);
    identifier.expect_columns(&names);
    let encoder =
        |uses_stand_ins| Encoders { profile: plan.profile, uses_stand_ins }.object(used.iter().map(|&at| columns[at]));

    identifier.has_stand_ins = plan.allows_stand_ins();
    let (write_row, show_row) = (encoder(identifier.has_stand_ins), std::cell::LazyCell::new(|| encoder(true)));
    let lone_field = plan.lone_field().and_then(|name| match used[..] {
        [at] if names[at] == name => {
            Some((name, Encoders { profile: plan.profile, uses_stand_ins: false }.field(columns[at].0, columns[at].1)))
        }
        _ => None,
    });
    for row in 0..batch.num_rows() {
        let span = identifier.span(0, 0, 0);
        let outcome = match &lone_field {
            Some((name, write_key)) if !identifier.is_sampling() => {
                identifier.identify_key(|writer| write_key(writer, row)).map_err(|error| error.under_key(name))
            }
            _ => identifier.identify(|writer| write_row(writer, row)),
        };
        match outcome {
            Ok(()) => identifier.accept(span),
            Err(cause) => {
                let text = Writer::with(plan.profile, |writer| {
                    writer.text(|writer| show_row(writer, row)).ok().map(|text| text.as_bytes().to_vec())
                });
                // A row that cannot be written down cannot be set aside.
                if !identifier.reject(Fault { is_fatal: text.is_none(), text, ..Fault::new(span, cause) }) {
                    return;
                }
            }
        }
    }
}
