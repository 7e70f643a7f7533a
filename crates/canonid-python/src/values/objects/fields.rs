//! The fields that a class declares, for each way of declaring them. A setting at its default is
//! left out, so that a library can add settings without changing digests.

use canonid::{ErrorKind, Result};
use pyo3::{prelude::*, types::IntoPyDict};

use super::{
    Object,
    access::{self, Native, state, stored},
    builtins::proxied,
    form::{Fields, Form},
    lazy,
};
use crate::cpython::{Builtin, Class, Raw};

const MSGSPEC_OPTIONS: [&str; 5] = ["array_like", "forbid_unknown_fields", "omit_defaults", "tag", "tag_field"];

#[derive(Default)]
pub struct Declared<'py> {
    pub fields: Vec<Form<'py>>,
    pub options: Fields<'py>,
    /// The fields whose defaults are among `fields`, and need not be read from the class again.
    with_defaults: Vec<String>,
}

impl<'py> Declared<'py> {
    pub fn of(class: &Class<'py>, is_digest: bool) -> Result<Self> {
        let mut declared = Self::default();
        let is_model = class.own("__pydantic_decorators__").is_some();
        if is_model {
            resolve_references(class);
        }
        if let Some(fields) =
            class.own("__pydantic_fields__").or_else(|| class.own("model_fields")).filter(|_| is_model)
        {
            declared.add_pydantic(class, &fields, is_digest);
        } else if class.own("__fields__").is_some() && class.own("__config__").is_some() {
            let problem = "a pydantic 1 class is not read as a value; pass its schema(), or move to pydantic 2";
            return Err(ErrorKind::Unsupported(problem.into()).into());
        } else if let Some(fields) = class.own("__dataclass_fields__") {
            declared.add_described(
                access::entries(&fields).into_iter().map(|(_, field)| field),
                ("dataclasses", "MISSING"),
            );
        } else if let Some(fields) = class.own("__attrs_attrs__") {
            declared.add_described(access::elements(&fields), ("attr._make", "NOTHING"));
        } else {
            declared.add_annotated(class)?;
        }
        // pydantic also reads the settings of a plain dataclass or TypedDict.
        let config = class.own("model_config").filter(|_| is_model).or_else(|| class.own("__pydantic_config__"));
        declared.add_option("config", config.filter(|config| !is_unset(config)).map(Form::ByName));
        Ok(declared)
    }

    pub fn of_enum(class: &Class<'py>) -> Self {
        let members = class.own("_member_map_").map(|members| access::entries(&members)).unwrap_or_default();
        let field = |(name, member)| {
            Form::record([("name", Some(Form::Value(name))), ("value", stored(&member, "_value_").map(Form::Value))])
        };
        Self { fields: members.into_iter().map(field).collect(), ..Self::default() }
    }

    pub fn covers(&self, name: &str) -> bool {
        self.with_defaults.iter().any(|field| field == name)
    }

    fn add(&mut self, name: String, mut settings: Fields<'py>) {
        settings.push(("name".into(), Form::text(name.clone())));
        self.fields.push(Form::Record(settings));
        self.with_defaults.push(name);
    }

    fn add_option(&mut self, name: &'static str, option: Option<Form<'py>>) {
        self.options.extend(option.map(|option| (name.into(), option)));
    }

    /// The core schema holds addresses and may not be built yet, so the fields are read.
    fn add_pydantic(&mut self, class: &Class<'py>, fields: &Object<'py>, is_digest: bool) {
        for (name, field) in access::named_entries(fields) {
            self.add(name, pydantic_field(&field));
        }
        self.add_option(
            "private",
            class.own("__private_attributes__").filter(|private| !is_unset(private)).map(Form::Value),
        );
        let groups = class.own("__pydantic_decorators__").map(|groups| state(&groups)).unwrap_or_default();
        let decorators = groups.iter().flat_map(|(_, group)| access::named_entries(group)).map(|(name, decorator)| {
            let info = stored(&decorator, "info");
            let setting = |name| info.as_ref().and_then(|info| stored(info, name)).and_then(Form::optional);
            let kind = info.as_ref().map(|info| Form::text(Class::of(info).names().1));
            Form::record([
                ("fields", setting("fields")),
                ("kind", kind),
                ("mode", setting("mode")),
                ("name", Some(Form::text(name))),
                ("settings", info.filter(|_| is_digest).and_then(|info| decorator_settings(&info))),
            ])
        });
        self.add_option("validators", Form::List(decorators.collect()).unless_empty());
    }

    /// The `Field`s of a dataclass or the `Attribute`s of attrs, given where their marker for "none" is.
    fn add_described(&mut self, fields: impl IntoIterator<Item = Object<'py>>, (module, marker): (&str, &str)) {
        for field in fields {
            let missing = access::global(field.py(), module, marker);
            let read =
                |name| stored(&field, name).filter(|value| !missing.as_ref().is_some_and(|missing| missing.is(value)));
            let name = read("name").and_then(|name| access::string(&name)).unwrap_or_default();
            let mut settings: Fields = Vec::new();
            let mut set =
                |name: &'static str, form: Option<Form<'py>>| settings.extend(form.map(|form| (name.into(), form)));
            if let Some(default) = read("default") {
                let (name, form) = default_or_factory(default);
                set(name, Some(form));
            }
            set("type", read("type").filter(|kind| module == "dataclasses" || !kind.is_none()).map(Form::Type));
            set(
                "alias",
                read("alias").filter(|alias| !alias.is_none() && !Raw::from(alias).is_named(&name)).map(Form::Value),
            );
            set("init", read("init").filter(|init| !is_true(init)).map(Form::Value));
            set(
                "metadata",
                read("metadata").and_then(|proxy| proxied(&proxy)).filter(|data| !is_unset(data)).map(Form::ByName),
            );
            for setting in ["converter", "default_factory", "doc", "kw_only", "validator"] {
                set(setting, read(setting).filter(|value| !is_unset(value) && !is_false(value)).map(Form::ByName));
            }
            self.add(name, settings);
        }
    }

    /// Plain classes, TypedDicts, named tuples and msgspec structs.
    fn add_annotated(&mut self, class: &Class<'py>) -> Result<()> {
        let lazily = class.own("__annotate_func__").filter(|annotate| cfg!(Py_3_14) && !annotate.is_none());
        let annotations = match (class.own("__annotations__").or_else(|| class.own("__annotations_cache__")), lazily) {
            (None, Some(annotate)) => Some(lazy::annotations(annotate.py(), || annotate.call1((1,)).ok())?),
            (evaluated, _) => evaluated,
        };
        for (name, kind) in annotations.map(|annotations| access::entries(&annotations)).unwrap_or_default() {
            self.fields.push(Form::record([("name", Some(Form::Value(name))), ("type", Some(Form::Type(kind)))]));
        }
        self.add_option("required", class.own("__required_keys__").map(Form::Value));
        let is_closed = class.own("__closed__").filter(is_true);
        self.add_option("closed", is_closed.map(Form::Value));
        let is_marker = |value: &Object| {
            let marker = |module| access::global(value.py(), module, "NoExtraItems");
            ["typing", "typing_extensions"].into_iter().filter_map(marker).any(|marker| marker.is(value))
        };
        self.add_option("extra_items", class.own("__extra_items__").filter(|kind| !is_marker(kind)).map(Form::Type));
        let slots =
            class.slots().into_iter().filter(|slot| !slot.name.ends_with("__")).map(|slot| Form::text(slot.name));
        self.add_option("slots", Form::List(slots.collect()).unless_empty());
        let is_struct_meta = |meta: &Class| meta.is_native() && meta.own("__struct_config__").is_some();
        match Class::of(class.0.as_any()).mro().into_iter().find(is_struct_meta) {
            Some(meta) => self.add_msgspec(Native { base: &meta, object: class.0.as_any() }),
            None => Ok(()),
        }
    }

    fn add_msgspec(&mut self, class: Native<'_, 'py>) -> Result<()> {
        self.add_option("order", Some(Form::Value(class.get("__struct_fields__")?)));
        self.add_option("encoded_names", Some(Form::Value(class.get("__struct_encode_fields__")?)));
        let defaults = access::elements(&class.get("__struct_defaults__")?).into_iter().map(|default| {
            let is_missing = Class::of(&default).is_native() && Class::of(&default).names().1 == "NoDefaultType";
            let (name, form) = default_or_factory(default);
            Form::record([(name, Some(form).filter(|_| !is_missing))])
        });
        self.add_option("defaults", Form::List(defaults.collect()).unless_empty());
        let config = class.get("__struct_config__")?;
        for name in MSGSPEC_OPTIONS {
            let option = Native { base: &Class::of(&config), object: &config }.get(name)?;
            self.add_option(name, Some(option).filter(|option| !is_false(option)).and_then(Form::optional));
        }
        Ok(())
    }
}

/// Has a model resolve its forward references as its first use would, unless that takes the user's code.
fn resolve_references(model: &Class) {
    let is_resolved = |field: &Object| !stored(field, "_complete").is_some_and(|complete| is_false(&complete));
    let fields = model.own("__pydantic_fields__").map(|fields| access::entries(&fields)).unwrap_or_default();
    if fields.iter().all(|(_, field)| is_resolved(field)) {
        return;
    }
    let py = model.0.py();
    let rebuild = || {
        let options = [("raise_errors", 0), ("_parent_namespace_depth", 0)].into_py_dict(py).ok()?;
        model.0.call_method("model_rebuild", (), Some(&options)).ok()
    };
    // Without it the references count as they are written.
    let _ = lazy::annotations(py, rebuild);
}

/// What a computed field, serializer or validator was declared with, where that is not the default.
fn decorator_settings<'py>(info: &Object<'py>) -> Option<Form<'py>> {
    let undefined = access::global(info.py(), "pydantic_core", "PydanticUndefined");
    let is_default = |name: &str, value: &Object| match name {
        "fields" | "mode" | "wrapped_property" | "alias_priority" => true,
        "when_used" => Raw::from(value).is_named("always"),
        "repr" => is_true(value),
        _ => is_unset(value) || undefined.as_ref().is_some_and(|marker| marker.is(value)),
    };
    let settings = state(info).into_iter().filter(|(name, value)| !is_default(name, value));
    Form::Record(settings.map(|(name, value)| (name.into(), Form::ByName(value))).collect()).unless_empty()
}

/// attrs and msgspec wrap a factory in a `Factory` and store it as the default.
fn default_or_factory(default: Object<'_>) -> (&'static str, Form<'_>) {
    let class = Class::of(&default);
    let factory = match super::known::trusted_name(&class) {
        Some((package, name)) if name == "Factory" && ["attr", "msgspec"].contains(&&*package) => {
            Native { base: &class, object: &default }.get("factory").ok()
        }
        _ => None,
    };
    factory.map_or(("default", Form::Value(default)), |factory| ("default_factory", Form::ByName(factory)))
}

fn is_true(value: &Object) -> bool {
    Raw::from(value).exact() == Builtin::Bool(true)
}

fn is_false(value: &Object) -> bool {
    Raw::from(value).exact() == Builtin::Bool(false)
}

/// None, or an empty list or dict.
fn is_unset(value: &Object) -> bool {
    match Raw::from(value).base() {
        Builtin::None => true,
        Builtin::List => Raw::from(value).length() == 0,
        Builtin::Dict => access::entries(value).is_empty(),
        _ => false,
    }
}

/// The settings of a pydantic `FieldInfo`.
pub fn pydantic_field<'py>(field: &Object<'py>) -> Fields<'py> {
    let undefined = access::global(field.py(), "pydantic_core", "PydanticUndefined");
    let settings =
        state(field).into_iter().filter(|(_, value)| !undefined.as_ref().is_some_and(|marker| marker.is(value)));
    let setting = |(name, value): (String, Object<'py>)| match &*name {
        "default" => Some((name.into(), Form::Value(value))),
        _ if name.starts_with('_') || is_unset(&value) || name == "repr" && is_true(&value) => None,
        "annotation" => Some(("type".into(), Form::FieldType(value))),
        _ => Some((name.into(), Form::ByName(value))),
    };
    settings.filter_map(setting).collect()
}
