//! The types that have a reader of their own. None of their packages is imported: a class is known
//! by its name, once that name is shown to be really its own.

use std::path::PathBuf;

use pyo3::prelude::*;

use super::access;
use crate::cpython::{Class, Raw};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Reader {
    /// str, int, float, list and dict.
    Json,
    Tuple,
    StructSequence,
    Set(&'static str),
    FrozenDict,
    OrderedDict,
    DefaultDict,
    Deque,
    MappingProxy,
    Buffer(&'static str),
    BytesIo,
    /// A tag, and the C fields whose values make up the content.
    Fields(&'static str, &'static [&'static str]),
    /// A tag, for a C class whose public fields are its whole state.
    Members(&'static str),
    Decimal,
    Fraction,
    Uuid,
    Path,
    IpAddress,
    Exception,
    Partial,
    Date,
    Time,
    DateTime,
    TimeDelta,
    TimeZone,
    ZoneInfo,
    PydanticTimeZone,
    PydanticUrl,
    PydanticField,
    Secret,
    Sentinel(&'static str),
    Array,
    ArrayScalar,
    Dtype,
    /// A table, column or time value of pandas, Polars or PyArrow.
    Table,
    Class,
    Function,
    NativeFunction,
    NativeMethod,
    BoundMethod,
    Alias,
    Union,
    SpecialForm,
    ForwardRef,
    TypeVariable,
    Parameters,
    NamedType,
}

impl Reader {
    /// Whether the reader's class stands for several, so that an instance always needs its class's name.
    pub fn is_a_family(self) -> bool {
        matches!(self, Self::Path | Self::IpAddress | Self::Exception | Self::StructSequence)
    }

    /// Whether the reader covers the whole object, whatever its class and attributes.
    pub fn is_whole(self) -> bool {
        use Reader::*;
        matches!(
            self,
            Dtype
                | Table
                | Class
                | Function
                | Alias
                | Union
                | SpecialForm
                | ForwardRef
                | TypeVariable
                | Parameters
                | NamedType
        )
    }

    /// The entries of the instance dict that the reader covers, or that are derived from those.
    pub fn own_attributes(self) -> &'static [&'static str] {
        match self {
            Self::IpAddress => &["_ip", "_scope_id", "_prefixlen", "network_address", "network", "netmask", "hosts"],
            Self::Secret => &["_secret_value"],
            _ => &[],
        }
    }
}

/// Packages whose classes count by name alone, and whose code is not the user's.
const LIBRARIES: [&str; 9] = [
    "annotated_types",
    "attr",
    "attrs",
    "msgspec",
    "numpy",
    "pandas",
    "pydantic",
    "pydantic_core",
    "typing_extensions",
];

/// A user's own `calendar.py` or `queue.py` has a standard name too, so the file's place is checked.
pub fn is_standard_module(py: Python<'_>, module: &str) -> bool {
    let package = package_of(module);
    if !Raw::system(py, c"stdlib_module_names").is_some_and(|names| names.contains(package).unwrap_or(false)) {
        return false;
    }
    let file = |module| access::string(&access::global(py, module, "__file__")?).map(PathBuf::from);
    match (file(package), file("os")) {
        (Some(file), Some(os)) => os.parent().is_some_and(|library| file.starts_with(library)),
        _ => access::global(py, package, "__spec__").is_none_or(|spec| !spec.is_none()),
    }
}

pub fn is_library_module(py: Python<'_>, module: &str) -> bool {
    LIBRARIES.contains(&package_of(module)) || is_standard_module(py, module)
}

fn package_of(module: &str) -> &str {
    module.split('.').next().unwrap_or(module)
}

/// The class's top-level package and qualified name, if they are really its own.
pub fn trusted_name(class: &Class) -> Option<(String, String)> {
    let (Some(module), name) = class.names() else { return None };
    let py = class.0.py();
    let is_at = |module: &str| access::global(py, module, &name).is_some_and(|found| found.is(&class.0));
    // pydantic files `RootModel[Step]` in its own module, though the shape is the user's.
    (class.is_native() || !name.contains('[') && is_at(&module)).then(|| (package_of(&module).to_owned(), name))
}

/// The reader for exactly this class.
pub fn reader(class: &Class, package: &str, name: &str) -> Option<Reader> {
    use Reader::*;
    let native = match (package, name) {
        ("builtins", "str" | "int" | "float" | "list" | "dict") => Some(Json),
        ("builtins", "tuple") => Some(Tuple),
        ("builtins", "set") => Some(Set(canonid::tag::SET)),
        ("builtins", "frozenset") => Some(Set(canonid::tag::FROZENSET)),
        ("builtins", "frozendict") => Some(FrozenDict),
        ("builtins", "mappingproxy") => Some(MappingProxy),
        ("builtins", "bytes") => Some(Buffer(canonid::tag::BYTES)),
        ("builtins", "bytearray") => Some(Buffer("bytearray")),
        ("builtins", "memoryview") => Some(Buffer("memoryview")),
        ("builtins", "complex") => Some(Fields("complex", &["real", "imag"])),
        ("builtins", "range") => Some(Fields("range", &["start", "stop", "step"])),
        ("builtins", "slice") => Some(Fields("slice", &["start", "stop", "step"])),
        ("builtins", "ellipsis") => Some(Sentinel("Ellipsis")),
        ("builtins", "NotImplementedType") => Some(Sentinel("NotImplemented")),
        ("builtins", "type") => Some(Class),
        ("builtins", "function") => Some(Function),
        ("builtins", "builtin_function_or_method" | "method-wrapper") => Some(NativeFunction),
        ("builtins", "method_descriptor" | "wrapper_descriptor" | "classmethod_descriptor") => Some(NativeMethod),
        ("builtins", "method") => Some(BoundMethod),
        ("builtins", _)
            if class
                .mro()
                .iter()
                .any(|base| base.0.is(class.0.py().get_type::<pyo3::exceptions::PyBaseException>())) =>
        {
            Some(Exception)
        }
        ("collections", "OrderedDict") => Some(OrderedDict),
        ("collections", "defaultdict") => Some(DefaultDict),
        ("collections", "deque") => Some(Deque),
        ("array", "array") => Some(Buffer(super::binary::ARRAY)),
        ("_io", "BytesIO") => Some(BytesIo),
        ("re", "Pattern") => Some(Fields("Pattern", &["pattern", "flags"])),
        ("decimal", "Decimal") => Some(Decimal),
        ("functools", "partial") => Some(Partial),
        ("datetime", "date") => Some(Date),
        ("datetime", "time") => Some(Time),
        ("datetime", "datetime") => Some(DateTime),
        ("datetime", "timedelta") => Some(TimeDelta),
        ("datetime", "timezone") => Some(TimeZone),
        ("zoneinfo", "ZoneInfo") => Some(ZoneInfo),
        ("numpy", "ndarray") => Some(Array),
        ("numpy", "generic") => Some(ArrayScalar),
        ("numpy", "dtype") => Some(Dtype),
        ("types", "GenericAlias") => Some(Alias),
        ("types", "UnionType") | ("typing", "Union") => Some(Union),
        _ => None,
    };
    native.filter(|_| class.is_native()).or(match (package, name) {
        ("pandas", "DataFrame" | "Series" | "Index" | "Categorical")
        | ("pandas", "Timestamp" | "Timedelta" | "Period" | "Interval" | "NaTType" | "NAType")
        | ("polars", "DataFrame" | "Series")
        | ("pyarrow", "Table" | "RecordBatch" | "ChunkedArray" | "Array") => Some(Table),
        ("fractions", "Fraction") => Some(Fraction),
        ("uuid", "UUID") => Some(Uuid),
        ("pathlib", "PurePath") => Some(Path),
        ("ipaddress", "_IPAddressBase") => Some(IpAddress),
        ("pydantic_core", "TzInfo") => Some(PydanticTimeZone),
        ("pydantic_core", "Url" | "MultiHostUrl") => Some(PydanticUrl),
        ("pydantic_core", "PydanticUndefinedType") => Some(Sentinel("pydantic.Undefined")),
        ("pydantic", "FieldInfo" | "ModelPrivateAttr") => Some(PydanticField),
        ("pydantic", "_SecretBase" | "_SecretField" | "SecretField") => Some(Secret),
        ("openai", "NotGiven") => Some(Sentinel("openai.NotGiven")),
        ("openai", "Omit") => Some(Sentinel("openai.Omit")),
        ("anthropic", "NotGiven") => Some(Sentinel("anthropic.NotGiven")),
        ("anthropic", "Omit") => Some(Sentinel("anthropic.Omit")),
        ("msgspec", "UnsetType") => Some(Sentinel("msgspec.UNSET")),
        ("msgspec", "Meta") => Some(Members("msgspec.Meta")),
        ("typing", "_BaseGenericAlias") => Some(Alias),
        ("typing" | "typing_extensions", "_SpecialForm") => Some(SpecialForm),
        ("typing" | "annotationlib", "ForwardRef") => Some(ForwardRef),
        ("typing", "ParamSpecArgs" | "ParamSpecKwargs") => Some(Parameters),
        ("typing", "TypeVar" | "ParamSpec" | "TypeVarTuple") => Some(TypeVariable),
        ("typing" | "typing_extensions", "NewType" | "TypeAliasType") => Some(NamedType),
        _ => None,
    })
}
