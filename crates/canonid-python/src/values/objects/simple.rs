//! The fast path for most instances: no rules, and nothing to write but their attributes, or an enum's name and value.
//! It gives the same text as `instance`, which takes whatever this declines.

use std::sync::LazyLock;

use canonid::{Node, Profile, Result, Shape, Text};

use super::{
    Object, Out,
    instance::Instance,
    plan::{Family, Plan},
};
use crate::cpython::{Builtin, Raw, instance_dict};

const OPENING: &[u8] = br#"{"fields_set":{"$canonid":["set",["#;
const CLOSING: &[u8] = b"]]}}";
const MAX_NAMES: usize = 24;
const MAX_TEXT: usize = 512;

impl<'py> Out<'_, 'py> {
    #[inline]
    pub fn simple_instance(&mut self, plan: &Plan, object: &Object<'py>) -> Option<Result<()>> {
        let dict = instance_dict(object);
        if plan.family == Family::Enum {
            return self.simple_member(plan, object, &dict?);
        }
        let mut text = [0; MAX_TEXT];
        let parts = if plan.parts.is_empty() { 0 } else { model_parts(plan, object, &mut text)? };
        if !plan.declares_fields() && dict.as_ref().is_none_or(|dict| Raw::from(dict).entry_count() == Some(0)) {
            return None;
        }
        Some(self.tagged(plan.name().ok()?, |out| {
            out.walker
                .object::<true>(out.writer, |entries| Instance { plan, object, dict: dict.as_ref() }.gather(entries))?;
            if parts == 0 { Ok(()) } else { out.writer.node(Node::new(&text[..parts])) }
        }))
    }

    /// An enum member with no attributes of its own.
    fn simple_member(&mut self, plan: &Plan, member: &Object<'py>, dict: &Object<'py>) -> Option<Result<()>> {
        static BASE: LazyLock<Option<Shape>> = LazyLock::new(|| Shape::new(Profile::Digest, ["base"]).ok());
        let (mut name, mut value, mut has_attributes) = (None, None, false);
        Raw::from(dict).for_each_entry(|key, entry| match key.text().filter(|_| key.is_exact_str()) {
            Some(Text::Utf8("_name_")) => name = Some(entry),
            Some(Text::Utf8("_value_")) => value = Some(entry),
            Some(Text::Utf8(key)) => has_attributes |= plan.dropped.iter().all(|dropped| dropped != key),
            _ => has_attributes = true,
        });
        let (content, base) = ([name?.bound(), value?.bound()], BASE.as_ref().filter(|_| !has_attributes)?);
        Some(self.tagged(plan.name().ok()?, |out| {
            out.uncounted(|out| {
                out.writer.begin_array()?;
                content.iter().try_for_each(|item| out.value(item))?;
                out.writer.end_array()
            })?;
            if plan.reader.is_none() {
                return Ok(());
            }
            out.uncounted(|out| out.writer.object(base, |writer, _| out.walker.storage::<true>(writer, member.into())))
        }))
    }
}

/// Spells the parts of a pydantic model that has only a few set fields with plain names, and gives their length.
#[inline]
fn model_parts(plan: &Plan, model: &Object, text: &mut [u8; MAX_TEXT]) -> Option<usize> {
    let mut fields_set = None;
    for (name, slot) in &plan.parts {
        match slot.read(model) {
            value if *name == "fields_set" => fields_set = value,
            Some(value) if value.exact() != Builtin::None && value.entry_count() != Some(0) => return None,
            _ => {}
        }
    }
    let (mut names, mut count) = ([&[][..]; MAX_NAMES], 0);
    for member in fields_set?.set_members()? {
        let Some(Text::Utf8(name)) = member.text().filter(|_| member.is_exact_str()) else { return None };
        // These need no escape and come after the closing quote, so the names sort as their literals do.
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return None;
        }
        *names.get_mut(count)? = name.as_bytes();
        count += 1;
    }
    names[..count].sort_unstable_by(|a, b| a.iter().cmp(b.iter()));

    let mut length = 0;
    let mut put = |piece: &[u8]| {
        text.get_mut(length..length + piece.len())?.copy_from_slice(piece);
        length += piece.len();
        Some(length)
    };
    put(OPENING)?;
    for (index, name) in names[..count].iter().enumerate() {
        if index > 0 {
            put(b",")?;
        }
        put(b"\"")?;
        put(name)?;
        put(b"\"")?;
    }
    put(CLOSING)
}
