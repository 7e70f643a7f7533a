"""Everything besides its arguments that a function's answer depends on: its code and what that code reads."""

import builtins
import contextlib
import dataclasses
import enum
import functools
import importlib.util
import inspect
import os
import re
import sys
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

from .bytecode import Chain, Import, Reads, reads_of
from .classes import CONSTRUCTORS, OwnClass, annotations_of
from .describe import (
    LAZY_IMPORT,
    SCALARS,
    Describer,
    Place,
    Scope,
    class_attribute,
    class_dict,
    instance_dict,
    is_opaque,
)
from .native import MISSING, digest_of, is_credential
from .ownership import Ownership, full_name, module_name, stored_name
from .source import code_digest

CACHED: "weakref.WeakKeyDictionary[Callable[..., Any], Scope]" = weakref.WeakKeyDictionary()
"""The wrappers that `Store.cached` has made, with their options."""

_MUTATORS = re.compile("add|append(left)?|clear|discard|extend|insert|pop(left|item)?|remove|setdefault|update")
_BY_NAME = frozenset({"getattr", "vars", "attrgetter", "methodcaller"})
_WHOLE_MODULE = frozenset({"globals", "eval", "exec"})


def innermost(function: Any) -> Any:
    """The function under any decorators, `partial` and binding."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return innermost(function.func)
    return getattr(function, "__func__", function)


@dataclasses.dataclass
class _Holder:
    """One of the user's classes or modules. Its members count once some reached code names them."""

    label: str
    name: str
    members: dict[str, Any]
    scope: Scope
    is_implicit: Callable[[str, Any], bool]


class Fingerprint(Describer):
    """A walk from a function through all of the user's code that it can reach."""

    def __init__(self, function: Callable[..., Any], scope: Scope, ignored_arguments: frozenset[str]) -> None:
        self._function, self._scope, self._root = function, scope, innermost(function)
        self._ignored_arguments = ignored_arguments
        super().__init__(Ownership(module_name(self._root)))
        self.entries: dict[str, str] = {}
        """A digest for each thing that is covered, under a name that a person can recognize."""
        self.spellings: dict[str, str] = {}
        """For the entries that are data, the name to pass to `ignore`."""
        self.written: set[str] = set()
        """The entries that the reached code evidently changes itself."""
        self.classes: dict[str, type] = {}
        self.library_imports: set[str] = set()
        self._labels: dict[tuple[int, object], tuple[str, object]] = {}
        self._label_counts: Counter[str] = Counter()
        self._jobs: deque[Callable[[], None]] = deque()
        self._holders: list[_Holder] = []
        self._reads_any_attribute = False
        self._assigned: set[str] = set()
        self._unset: dict[str, str] = {}

    def build(self, arguments: Iterable[tuple[str, Any, bool]], met: list[Any]) -> None:
        """Covers the function, the `arguments` that have no digest, and the code `met` in the others."""
        self._enter("function", self._function, Place("", self._scope, False, {}))
        if self._scope.version is not None:
            self._put("version", self._scope.version)
        attributes = {name for name in self._ignored_arguments if "." in name}
        scope = self._scope._replace(ignore=self._scope.ignore | attributes)
        for name, value, is_strict in arguments:
            self._enter(f"argument {name}", value, Place(name, scope, is_strict, {}), name)
            self.written.add(f"argument {name}")
        self.reach(met, Place("", scope, False, {}))
        while self._jobs or self._take_members():
            while self._jobs:
                self._jobs.popleft()()
        # A client that is made on first use is None before and opaque after.
        for label, name in self._unset.items():
            if name in self._assigned:
                self.entries[label] = digest_of(None)

    def _enter(self, label: str, value: Any, place: Place, spelling: str | None = None) -> object:
        description = self.describe(value, place)
        self._put(label, description)
        if spelling:
            self.spellings[label] = spelling
        return description

    def _put(self, label: str, description: object) -> None:
        digest, earlier = digest_of(description), self.entries.get(label)
        self.entries[label] = digest if earlier in (None, digest) else digest_of(earlier, digest)

    def _label(self, thing: object, variant: object, name: str) -> tuple[str, bool]:
        """A name for `thing` that nothing else has, and whether this is the first request for it."""
        if known := self._labels.get((id(thing), variant)):
            return known[0], False
        self._label_counts[name] += 1
        count = self._label_counts[name]
        label = name if count == 1 else f"{name}#{count}"
        self._labels[id(thing), variant] = (label, thing)
        return label, True

    def cached_function(self, function: FunctionType, place: Place) -> object | None:
        if (own := CACHED.get(function)) is None:
            return None
        inner = vars(function)["__wrapped__"]
        if inner is self._function:
            if self._scope.version is None:
                # A call to itself may leave out arguments that this call gives.
                self._jobs.append(lambda: self._defaults("function", self._root, self._scope))
            return ["itself"]
        version = place.scope.version if own.version is None else own.version
        scope = Scope(place.scope.ignore | own.ignore, version)
        return ["cached", version, self.describe(inner, place.under("")._replace(scope=scope, is_strict=False))]

    def own_function(self, function: FunctionType, place: Place) -> object:
        is_strict = function is self._root or place.is_strict
        label, is_new = self._label(function, (place.scope, is_strict), full_name(function))
        if is_new:
            self._jobs.append(lambda: self._visit(label, function, place.scope, is_strict))
        return ["function", label]

    def _visit(self, label: str, function: FunctionType, scope: Scope, is_strict: bool) -> None:
        code = self.watch.attribute(function, "__code__")
        reads = reads_of(code)
        self._assigned |= reads.assigned
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for chain in sorted(reads.cells):
            value = self.watch.attribute(cells[chain[0]], "cell_contents")
            if chain[0] != "__class__":
                self._read(label, chain, value, Place(chain[0], scope, is_strict, {}), reads)
        if function is not self._root and (scope.version is None or is_strict):
            self._defaults(label, function, scope)
        if scope.version is not None:
            if code.co_name == "<lambda>":
                self._put(label, code_digest(code))
            self.library_imports.update(one.module for one in reads.imports if not one.level)
            return
        namespace = function.__globals__
        hints = {name: hint for name, hint in annotations_of(function).items() if name not in self._ignored_arguments}
        described = {
            name: self.annotation(hint, namespace, Place(name, scope, False, {})) for name, hint in hints.items()
        }
        self._put(label, [code_digest(code), described])
        self.attributes |= reads.attributes
        self._reads_any_attribute |= any(chain[-1] in _BY_NAME for chain in reads.globals)
        self._reads_any_attribute |= "__dict__" in reads.attributes
        self._globals(namespace, reads, scope)
        for imported in sorted(reads.imports):
            self._import(imported, namespace, scope)
        for name in sorted(reads.variables):
            # `canonid run` gives the base URLs new values each time.
            if not (self.is_ignored(scope, name) or is_credential(name) or name.endswith("_BASE_URL")):
                value = self.watch.call(functools.partial(os.environ.get, name))
                self._enter(f"${name}", value, Place(name, scope, False, {}), name)

    def _defaults(self, label: str, function: Any, scope: Scope) -> None:
        positional = self.watch.attribute(function, "__defaults__") or ()
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        defaults = dict(zip(reversed(names), reversed(positional), strict=False))
        defaults.update(self.watch.entries(self.watch.attribute(function, "__kwdefaults__") or {}))
        for name, value in sorted(defaults.items()):
            if not self.is_ignored(scope, name):
                self._enter(f"{label}({name}=)", value, Place(name, scope, False, {}), name)

    def _globals(self, namespace: dict[str, Any], reads: Reads, scope: Scope) -> None:
        name = str(namespace.get("__name__", "")).replace("__mp_main__", "__main__")
        label, _ = self._label(namespace, None, name)
        chains = set(reads.globals)
        if any(chain[0] in _WHOLE_MODULE and chain[0] not in namespace for chain in chains):
            chains.update((key,) for key, value in self.watch.entries(namespace) if _may_be_named(key, value))
        for chain in sorted(chains):
            value = self.watch.item(namespace, chain[0])
            if value is MISSING and hasattr(builtins, chain[0]):
                continue
            value = name if chain[0] == "__name__" else value
            self._read(label, chain, value, Place(chain[0], scope, False, {}), reads)

    def _read(self, owner: str, chain: Chain, value: Any, place: Place, reads: Reads) -> None:
        """Covers a variable, or only the attribute of it that is read, where that can be found without running code."""
        name, rest = chain[0], list(chain[1:])
        if self.is_ignored(place.scope, name):
            return
        if type(value) is LAZY_IMPORT:
            value = value.resolve()
        while rest:
            is_shared = issubclass(type(value), type | ModuleType)
            if self.is_ignored(place.scope, f"{place.path}.{rest[0]}", *(rest[:1] if is_shared else ())):
                return
            if issubclass(type(value), ModuleType) and not self.ownership.has_namespace(vars(value)):
                self._put(f"{owner}.{place.path}", ["library", vars(value).get("__name__")])
                self._library_setting(value, rest, place)
                return
            if (inner := self._attribute(value, rest[0])) is MISSING:
                break
            value, place = inner, place.under(f".{rest.pop(0)}")
        label = f"{owner}.{place.path}"
        _, is_new = self._label(value, (label, place.scope, place.is_strict), "")
        if is_new:
            description = self._enter(label, value, place, place.path)
            if value is None or is_opaque(description):
                self._unset[label] = place.path
        if name in reads.assigned or reads.stores_in_place or any(map(_MUTATORS.fullmatch, rest)):
            self.written.add(label)

    def _attribute(self, value: Any, name: str) -> Any:
        """An attribute that is plainly stored, or MISSING."""
        cls = type(value)
        if issubclass(cls, ModuleType):
            return self.watch.item(vars(value), name)
        if issubclass(cls, type):
            if issubclass(value, enum.Enum) or not self.ownership.has_class(value):
                return MISSING
            stored = (self.watch.item(class_dict(base), name) for base in value.__mro__)
            found = next((one for one in stored if one is not MISSING), MISSING)
            return MISSING if hasattr(type(found), "__get__") or name.startswith("__") else found
        if cls is FunctionType and name == "__doc__":
            return inspect.cleandoc(self.watch.attribute(value, name) or "")
        is_stored = name in (instance_dict(value) or ()) and not hasattr(type(class_attribute(cls, name)), "__get__")
        if not is_stored or type(class_attribute(cls, "__getattribute__")) is FunctionType:
            return MISSING
        return self.watch.attribute(value, name)

    def _library_setting(self, value: Any, names: list[str], place: Place) -> None:
        """Covers plain data in a library's module, such as `sys.argv`, or a function that the user put there."""
        label = str(vars(value).get("__name__"))
        for name in names:
            if not issubclass(type(value), ModuleType):
                break
            value, label = self.watch.item(vars(value), name), f"{label}.{name}"
        if type(value) is FunctionType and self.ownership.has_function(value):
            self._enter(label, value, place)
        elif type(value) in (*SCALARS, list, tuple, dict) and not is_credential(label.rpartition(".")[2]):
            with contextlib.suppress(TypeError, ValueError):
                self._put(label, self.digest(value, place))
                self.spellings[label] = label.rpartition(".")[2]

    def _import(self, imported: Import, namespace: dict[str, Any], scope: Scope) -> None:
        """An import inside a function. The user's own module is imported now, since its contents count."""
        if self.is_ignored(scope, imported.module):
            return
        package = imported.module.partition(".")[0]
        if not imported.level and not self.ownership.has_package(package):
            self.watch.item(sys.modules, package)
            self.library_imports.add(imported.module)
            return
        try:
            name = importlib.util.resolve_name("." * imported.level + imported.module, namespace.get("__package__"))
            module = __import__(imported.module, namespace, None, imported.names, imported.level)
        except Exception:  # The function may never get to this import, or may expect it to fail.
            self.watch.item(sys.modules, package)
            return
        self.watch.item(sys.modules, name)
        self._put(f"import {name}", [self.own_module(one, scope) for one in (module, sys.modules[name])])

    def own_module(self, module: ModuleType, scope: Scope) -> object:
        label, is_new = self._label(module, scope, f"module {module.__name__}")
        if is_new and scope.version is None:
            members = dict(self.watch.entries(vars(module)))
            name = module.__name__.rpartition(".")[2]
            self._holders.append(_Holder(label, name, members, scope, lambda name, _: name == "__getattr__"))
        return ["module", label]

    def own_class(self, cls: type, scope: Scope, *, is_value: bool) -> object:
        key = stored_name(cls)
        if is_value or key not in self.classes:
            self.classes[key] = cls
        label, is_new = self._label(cls, scope, full_name(cls))
        if is_new:
            self._jobs.append(lambda: self._visit_class(label, OwnClass(cls, self), scope))
        if is_value and scope.version is None and self._label(cls, (scope, "made"), "")[1]:
            self._jobs.append(lambda: self._constructors(label, OwnClass(cls, self), scope))
        return ["class", label]

    def _visit_class(self, label: str, own: OwnClass, scope: Scope) -> None:
        self._put(label, own.shape(Place(own.cls.__name__, scope, False, {})))
        if scope.version is None:
            for base in own.bases:
                base_label = label if base is own.cls else f"{label}:{base.__name__}"
                self._holders.append(_Holder(base_label, base.__name__, own.members(base), scope, own.is_implicit))

    def _constructors(self, label: str, own: OwnClass, scope: Scope) -> None:
        for base in own.bases:
            for name, member in own.members(base).items():
                if name in CONSTRUCTORS:
                    self._enter(f"{label}.{name}", member, Place(name, scope, False, {}))
        if self.ownership.has_class(type(own.cls)):
            self._put(label, self.own_class(type(own.cls), scope, is_value=False))

    def _take_members(self) -> bool:
        """Covers the members that reached code names. Returns whether there were any."""
        found = False
        for holder in list(self._holders):
            for name in sorted(holder.members):
                member = holder.members[name]
                is_named = name in self.attributes or (self._reads_any_attribute and not name.startswith("__"))
                if not (is_named or holder.is_implicit(name, member)):
                    continue
                del holder.members[name]
                found = True
                path = f"{holder.name}.{name}"
                if not self.is_ignored(holder.scope, name, path, f"self.{name}", f"cls.{name}"):
                    member = inspect.cleandoc(member) if name == "__doc__" and member else member
                    self._enter(f"{holder.label}.{name}", member, Place(path, holder.scope, False, {}), path)
        return found


def _may_be_named(name: str, value: object) -> bool:
    """What `globals()[name]` is taken to reach: prompts, code and constants, but not a script's working data."""
    return not name.startswith("_") and (
        name.isupper() or type(value) in (str, FunctionType) or isinstance(value, type)
    )
