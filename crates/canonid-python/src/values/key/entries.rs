//! The entries of a dict or an instance in key mode: which of them count, and in what order they stand.

use std::sync::Arc;

use canonid::{Profile, Result, Text, Writer};
use pyo3::{intern, prelude::*};

use super::{Object, Rule};
use crate::{
    cpython::{Builtin, Raw},
    values::{Walker, shapes::Entry, walker::segment_for},
};

/// The instance that a dict belongs to.
#[derive(Clone)]
pub struct Owner<'py> {
    pub rule: Arc<Rule>,
    pub instance: Object<'py>,
    /// The attribute that holds the dict, unless the dict holds the attributes.
    pub attribute: Option<&'py str>,
}

fn name_of(key: Raw<'_>) -> Option<&str> {
    if let Some(Text::Utf8(name)) = key.text() { Some(name) } else { None }
}

impl<'py> Walker<'py> {
    /// Removes the entries from `first` on that do not count, and puts back what a call has filled in.
    #[cold]
    pub(in crate::values) fn sift(&mut self, first: usize, owner: Option<&Owner<'py>>) -> Result<()> {
        self.held.extend(self.entries[first..].iter().flat_map(|(key, value)| [key.bound(), value.bound()]));
        let mut kept = first;
        for index in first..self.entries.len() {
            let entry = self.entries[index];
            if let Some(value) = self.counted(entry, owner).map_err(|raised| self.raise(raised))? {
                self.entries[kept] = (entry.0, value);
                kept += 1;
            }
        }
        self.entries.truncate(kept);
        Ok(())
    }

    /// The value that an entry counts by, if it counts.
    fn counted(&mut self, (name, value): Entry<'py>, owner: Option<&Owner<'py>>) -> PyResult<Option<Raw<'py>>> {
        let Some(key) = &mut self.key else { return Ok(Some(value)) };
        let step = key.follows_steps().then(|| segment_for(name));
        if step.as_ref().is_some_and(|step| key.ignores(step)) {
            return Ok(None);
        }
        let Some((Owner { rule, instance, attribute }, name)) = owner.zip(name_of(name)) else {
            return Ok(Some(value));
        };
        let py = instance.py();
        let is_left_out = match attribute {
            Some(attribute) => rule.leaves_out(py, &format!("{attribute}.{name}"))?,
            None => rule.leaves_out(py, name)?,
        };
        if is_left_out {
            key.leave_out(step.as_ref(), "decides no answer");
            return Ok(None);
        }
        if attribute.is_some() || value.exact() == Builtin::None || rule.lazy.iter().all(|lazy| lazy != name) {
            return Ok(Some(value));
        }
        let given = key.guide.call_method1(intern!(py, "given"), (instance, name))?;
        let counted = (!given.is(py.NotImplemented())).then(|| Raw::from(&given));
        self.held.push(given);
        Ok(counted)
    }

    /// Writes the value of an entry that has been sifted.
    #[inline(never)]
    pub(in crate::values) fn sifted_value(
        &mut self,
        writer: &mut Writer,
        (name, value): Entry<'py>,
        owner: Option<&Owner<'py>>,
    ) -> Result<()> {
        self.under(
            writer,
            || Some(segment_for(name)),
            |walker, writer| {
                if let Some((key, owner)) = walker.key.as_mut().zip(owner)
                    && owner.attribute.is_none()
                    && value.entry_count().is_some_and(|count| count > 0)
                {
                    key.owner = name_of(name).map(|name| Owner { attribute: Some(name), ..owner.clone() });
                }
                walker.value::<true>(writer, value)
            },
        )
    }

    /// Notes the place of a key that is no string, which the writer sorts by its text.
    pub(in crate::values) fn note_key(&mut self, name: Raw<'py>) -> Result<()> {
        if self.ruling_key().is_none() {
            return Ok(());
        }
        let word = match name.integer() {
            Some(integer) => integer as usize,
            None => {
                let id = Writer::with(Profile::Digest, |writer| writer.id(|writer| self.value::<true>(writer, name)))?;
                id.as_bytes().first_chunk().map_or(0, |start| usize::from_le_bytes(*start))
            }
        };
        self.key.iter_mut().for_each(|key| key.note_order([word]));
        Ok(())
    }
}
