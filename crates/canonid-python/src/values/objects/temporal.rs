//! Dates, times and zones, read field by field: `isoformat` would call the tzinfo's methods.

use canonid::Result;

use super::{
    Object,
    access::{self, Native},
    form::Form,
    unreadable,
};
use crate::cpython::{Class, Raw};

fn day_text(native: Native) -> Result<String> {
    Ok(format!("{:04}-{:02}-{:02}", native.integer("year")?, native.integer("month")?, native.integer("day")?))
}

fn with_clock<'py>(name: &'static str, day: &str, native: Native<'_, 'py>) -> Result<Form<'py>> {
    let [hour, minute, second, microsecond, fold] =
        ["hour", "minute", "second", "microsecond", "fold"].map(|name| native.integer(name));
    let text = format!("{day}{:02}:{:02}:{:02}.{:06}", hour?, minute?, second?, microsecond?);
    let fold = (fold? != 0).then_some(Form::Integer(1));
    Ok(Form::tagged(name, Form::text(text))
        .with_part("fold", fold)
        .with_part("tzinfo", Form::optional(native.get("tzinfo")?)))
}

pub fn date<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    Ok(Form::tagged("date", Form::text(day_text(native)?)))
}

pub fn time<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    with_clock("time", "", native)
}

pub fn date_time<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    with_clock("datetime", &(day_text(native)? + "T"), native)
}

fn duration(native: Native) -> Result<[i64; 3]> {
    Ok([native.integer("days")?, native.integer("seconds")?, native.integer("microseconds")?])
}

pub fn time_delta<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    Ok(Form::tagged("timedelta", Form::List(duration(native)?.map(Form::Integer).into())))
}

/// `arguments` are the offset, a timedelta of any subclass, and perhaps a name.
pub fn time_zone<'py>(arguments: Vec<Object<'py>>, zone: &Object<'py>) -> Result<Form<'py>> {
    let (offset, name) = arguments.split_first().ok_or_else(|| unreadable(zone))?;
    let base = Class::of(offset).layout_chain().find(|class| class.is_native() && class.names().1 == "timedelta");
    let [days, seconds, microseconds] =
        duration(Native { base: &base.ok_or_else(|| unreadable(zone))?, object: offset })?;
    let offset = Form::Integer((days * 86_400 + seconds) * 1_000_000 + microseconds);
    Ok(Form::tagged(
        "timezone",
        Form::List([offset].into_iter().chain(name.iter().cloned().map(Form::Value)).collect()),
    ))
}

/// A zone from `from_file` may hold any rules under any key, and only its repr tells.
pub fn zone_info<'py>(native: Native<'_, 'py>) -> Result<Form<'py>> {
    let key = native.get("key")?;
    let is_from_key = || access::string(&native.call("__repr__").ok()?).filter(|repr| !repr.contains(".from_file("));
    if !Raw::from(&key).is_exact_str() || is_from_key().is_none() {
        return Err(unreadable(native.object));
    }
    Ok(Form::tagged("ZoneInfo", Form::Value(key)))
}
