"""Telling the user's own code, whose source counts, from libraries, which count by name."""

import dataclasses
import functools
import importlib.util
import inspect
import os
import pathlib
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any

_IMMUTABLE_TYPE = 1 << 8
HEAP_TYPE = 1 << 9
_CANONID = str(pathlib.Path(__file__).resolve().parents[2])


def module_name(named: Any) -> str:
    """The module of a function or class. A spawned worker knows the main script by another name."""
    name = str(getattr(named, "__module__", None))
    return "__main__" if name == "__mp_main__" else name


def _qualified_name(named: Any) -> str:
    return getattr(named, "__qualname__", None) or getattr(named, "__name__", "")


def full_name(named: Any) -> str:
    return f"{module_name(named)}.{_qualified_name(named)}"


def stored_name(cls: Any) -> str:
    """The name by which a stored result refers to a class."""
    return f"{module_name(cls)}:{_qualified_name(cls)}"


def library_name(named: Any) -> str:
    """A name that outlasts a move between a library's private modules."""
    package = module_name(named).partition(".")[0]
    if package in sys.stdlib_module_names:
        package = package.lstrip("_")
    return f"{package}.{_qualified_name(named)}"


def find(namespace: Mapping[str, Any], qualname: str) -> Any:
    """What a dotted name stands for, or None. No `__getattr__` runs."""
    first, *rest = qualname.split(".")
    value = namespace.get(first)
    for name in rest:
        value = vars(value).get(name) if isinstance(value, type) else None
    return value


def is_generated(function: FunctionType, cls: type) -> bool:
    """Whether dataclasses, attrs or namedtuple wrote this method. Its code differs between versions."""
    code = getattr(inspect.unwrap(function), "__code__", function.__code__)
    if code.co_filename.startswith("<attrs") or str(function.__globals__.get("__name__")).startswith("namedtuple_"):
        return True
    is_nested = bool(code.co_flags & inspect.CO_NESTED)
    is_written = code.co_name in {"__post_init__", "__call__", "__str__"} or not code.co_name.startswith("__")
    return dataclasses.is_dataclass(cls) and code.co_filename == "<string>" and is_nested and not is_written


def package_of(named: Any) -> str:
    return library_name(named).partition(".")[0]


@functools.lru_cache(maxsize=4096)
def is_library_path(path: str) -> bool:
    real = pathlib.Path(os.path.realpath(path))
    if not {"site-packages", "dist-packages"}.isdisjoint(real.parts):
        return True
    roots = (_CANONID, sysconfig.get_path("stdlib"), os.path.dirname(inspect.__file__))
    if any(real.is_relative_to(os.path.realpath(root)) for root in roots):
        return True
    return any(entry.name in _installed_in(str(entry.parent)) for entry in (real, *real.parents))


@functools.lru_cache(maxsize=1024)
def _installed_in(folder: str) -> frozenset[str]:
    """The top-level names that `pip install --target` has put in a folder, which may also hold the user's code."""
    is_searched = folder in map(os.path.realpath, sys.path)
    records = pathlib.Path(folder).glob("*.dist-info/RECORD") if is_searched else ()
    return frozenset(_top_of(line) for record in records for line in _lines_of(record))


def installed_source(package: str) -> list[str]:
    """The hashes of a package's files, if it was installed from a folder or a repository.

    Such a package is likely the user's, and changes without a new name.
    """
    lines = (line for folder in sys.path for line in _installed_directly(folder).get(package, ()))
    return [] if package == "canonid" else sorted(lines)


@functools.lru_cache(maxsize=1024)
def _installed_directly(folder: str) -> dict[str, list[str]]:
    found = defaultdict(list)
    for note in pathlib.Path(folder).glob("*.dist-info/direct_url.json"):
        # conda builds every package from a folder.
        for line in _lines_of(note.with_name("RECORD")) if _lines_of(note.with_name("INSTALLER")) != ["conda"] else ():
            if not line.partition(",")[0].endswith((".pyc", ".so", ".pyd")):
                found[_top_of(line).removesuffix(".py")].append(line)
    return dict(found)


def _lines_of(file: pathlib.Path) -> list[str]:
    return file.read_text("utf-8", "replace").splitlines() if file.is_file() else []


def _top_of(record: str) -> str:
    return record.partition(",")[0].partition("/")[0]


class Ownership:
    """The package of the cached function is the user's own wherever it is installed."""

    def __init__(self, module: str) -> None:
        self._package = module.partition(".")[0]

    def has_namespace(self, namespace: Mapping[str, Any]) -> bool:
        """Code without a file, as in a notebook or from `exec`, is the user's."""
        origin = namespace.get("__file__") or getattr(namespace.get("__spec__"), "origin", None)
        return self._has(str(namespace.get("__name__")), origin, namespace.get("__path__"))

    def has_package(self, name: str) -> bool:
        """Whether a top-level module is the user's, without importing it."""
        if name in sys.modules:
            return sys.modules[name] is not None and self.has_namespace(vars(sys.modules[name]))
        spec = importlib.util.find_spec(name)
        return spec is not None and self._has(name, spec.origin, spec.submodule_search_locations)

    def has_function(self, function: FunctionType) -> bool:
        return self.has_namespace(function.__globals__)

    def has_class(self, cls: type) -> bool:
        if cls.__flags__ & (HEAP_TYPE | _IMMUTABLE_TYPE) != HEAP_TYPE:
            return False
        module = sys.modules.get(cls.__module__)
        if module is None or self.has_namespace(vars(module)):
            return True
        # A class made by a factory such as `make_dataclass` names the factory's module, but is not in it.
        return "<locals>" not in cls.__qualname__ and find(vars(module), cls.__qualname__.partition("[")[0]) is None

    def _has(self, name: str, origin: object, folders: Iterable[str] | None) -> bool:
        if name.partition(".")[0] == self._package:
            return True
        path = origin or next(iter(folders or ()), None)
        return not isinstance(path, str) or not (path in ("built-in", "frozen") or is_library_path(path))
