//! The rows of Arrow tables.

mod column;
mod values;

use arrow_array::RecordBatch;
use canonid::{ErrorKind, Node, Path, Segment, Writer};
pub(crate) use column::StringColumn;
pub use column::{row_ids, row_splits};
use values::{Encoders, STAND_IN};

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
    let used = plan.columns(&columns.iter().map(|(field, _)| field.name().as_str()).collect::<Vec<_>>());
    let encoder =
        |uses_stand_ins| Encoders { profile: plan.profile, uses_stand_ins }.object(used.iter().map(|&at| columns[at]));

    identifier.has_stand_ins = !plan.key.is_whole_row();
    let (write_row, show_row) = (encoder(identifier.has_stand_ins), std::cell::LazyCell::new(|| encoder(true)));
    for row in 0..batch.num_rows() {
        let span = identifier.span(0, 0, 0);
        match identifier.identify(|writer| write_row(writer, row)) {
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

/// Refuses a key that holds the stand-in for NaN or an infinity. `paths` are those it was made from.
#[inline]
pub(crate) fn refuse_stand_ins(key: Node, paths: &[Path]) -> canonid::Result<()> {
    fn check(value: Node) -> canonid::Result<()> {
        if value.type_name() == STAND_IN {
            return Err(ErrorKind::NotFinite.into());
        }
        for (index, item) in value.items().enumerate() {
            check(item).map_err(|error| error.under(Segment::Index(index)))?;
        }
        value.members().try_for_each(|(name, value)| {
            check(value).map_err(|error| error.under_key(&name.as_str().unwrap_or_default()))
        })
    }
    let check_at = |value, path| check(value).map_err(|error| error.under_path(path));
    let text = key.as_bytes();
    if !memchr::memchr_iter(b'<', text).any(|at| text[at + 1..].starts_with(STAND_IN.as_bytes())) {
        return Ok(());
    }
    match paths {
        [] => check(key),
        [path] => check_at(key, path),
        _ => key.items().zip(paths).try_for_each(|(value, path)| check_at(value, path)),
    }
}
