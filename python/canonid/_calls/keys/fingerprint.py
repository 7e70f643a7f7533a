"""Everything besides its arguments that a function's answer depends on: its code and what that code reads."""

import builtins
import dataclasses
import enum
import functools
import importlib.util
import inspect
import linecache
import os
import re
import sys
import time
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from ..introspect import SCALARS, annotations_of, class_attribute, class_dict, instance_dict
from ..native import MISSING, Watch, digest_of, is_credential
from ..reads import states
from . import libraries, memos
from .bytecode import Chain, Import, Uses, uses_of
from .classes import CONSTRUCTORS, OwnClass
from .code import LAZY_IMPORT, Describer, Place, Scope
from .guide import Guide, class_rule
from .loaders import Loaders
from .ownership import full_name, installed_source, package_of, stored_name
from .source import code_digest


class Options(NamedTuple):
    """What a cached function was given that its key covers."""

    scope: Scope
    depends_on: tuple[Any, ...] = ()


CACHED: "weakref.WeakKeyDictionary[Callable[..., Any], Options]" = weakref.WeakKeyDictionary()
"""The wrappers that `Store.cached` has made."""

_BY_NAME = frozenset({"getattr", "vars", "attrgetter", "methodcaller"})
_WHOLE_MODULE = frozenset({"globals", "eval", "exec"})
_READERS = re.compile(
    r"open|read_\w+|load(_\w+|txt)?|genfromtxt|from_(file|pretrained)|[ir]?glob|listdir|scandir|iterdir|walk|exists"
    r"|is_?(file|dir)|get_template|scan_\w+|connect|getline|imread|Popen|check_output|ParquetFile|memory_map"
)
_IN_LOCAL_TIME = frozenset({"localtime", "fromtimestamp", "astimezone", "mktime"})
_SEEDING = re.compile(r"^[^#\n]*\b(random\.seed|seed_everything|set_seed)\([^)]", re.MULTILINE)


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
    is_read_by_name: Callable[[str, Any], bool] | None = None
    """For a class: whether a library may look a member up."""


class Fingerprint(Describer):
    """A walk from a function through all of the user's code that it can reach."""

    def __init__(
        self,
        function: Callable[..., Any],
        guide: Guide,
        options: Options,
        ignored_arguments: frozenset[str] = frozenset(),
        *,
        explains: bool = False,
    ) -> None:
        super().__init__(guide, explains=explains)
        self._function, self._options, self._root = function, options, innermost(function)
        self._scope, self._ignored_arguments = options.scope, ignored_arguments
        self.entries: dict[str, str] = {}
        """A digest for each thing that the key covers, under a name that a person can recognize."""
        self.declared: dict[str, str] = {}
        """The same for the conditions that are known before the call."""
        self.spellings: dict[str, str] = {}
        """For those that are data, the name to pass to `ignore`."""
        self.classes: dict[str, type] = {}
        self.library_imports: set[str] = set()
        self.uses: dict[CodeType, Uses] = {}
        """The user's code that was reached."""
        self.namespaces: dict[int, dict[str, Any]] = {}
        self.open_namespaces: dict[str, dict[str, Any]] = {}
        """Those of which the code may read any name, through `globals()` or `eval`."""
        self.cached: set[int] = set()
        """The addresses of the functions under the cached functions that it may call."""
        self.memos: list[memos.Memo] = []
        self.loaders = Loaders(guide, functools.partial(_of_loader, guide))
        self._labels: dict[tuple[int, object], tuple[str, object]] = {}
        self._label_counts: Counter[str] = Counter()
        self._jobs: deque[Callable[[], None]] = deque()
        self._holders: list[_Holder] = []
        self._member_orders: list[list[str]] = []
        self._unmade: list[tuple[type, Scope]] = []
        self._reads_any_attribute = False
        self._packages_done: set[str] = set()
        self._chance: str | None = None

    def build(
        self, named: Iterable[Any] = (), finished: Iterable[type] = (), code: Iterable[Any] = ()
    ) -> "Fingerprint":
        """Covers the function, and the code that the walk has met in its arguments."""
        self._enter("function", self._function, Place("", self._scope, {}))
        if self._scope.version is not None:
            self._put("version", self._scope.version)
        self._dependencies("depends_on", self._options)
        attributes = {name for name in self._ignored_arguments if "." in name}
        place = Place("", self._scope._replace(ignore=self._scope.ignore | attributes), {})
        self._arguments(place)
        for one in code:
            self._put("code in the arguments", self.describe(one, place._replace(is_given=True)))
        if followed := [one for one in self.reach(named, finished, place) if _holds_more_than_a_name(one)]:
            self.declare("decorators in the arguments", lambda: followed)
        while self._jobs or self._take_members() or self._take_settings() or self._take_unnamed_classes():
            while self._jobs:
                self._jobs.popleft()()
        if self._reads_any_attribute:
            self.declare("order of members", lambda: self._member_orders)
        if not _IN_LOCAL_TIME.isdisjoint(self.library_names | self.attributes):
            self.declare("time zone", lambda: [self.watch.attribute(time, "tzname"), time.timezone])
        self._refuse_seeded_chance()
        return self

    def _arguments(self, place: Place) -> None:
        """The request has the arguments themselves."""

    @functools.cached_property
    def code(self) -> frozenset[CodeType]:
        """All that was reached, with the lambdas and functions inside it."""
        return frozenset(inner for uses in self.uses.values() for inner in uses.code)

    @property
    def used_packages(self) -> set[str]:
        return self.packages | {name.partition(".")[0] for name in self.library_imports}

    @property
    def may_read(self) -> bool:
        """Whether the code looks as if it reads files, or variables that the key does not name."""
        names = (
            self.library_names
            | self.attributes
            | {chain[0] for uses in self.uses.values() for chain in uses.globals} & {"open"}
        )
        is_unnamed = (
            uses.unnamed_variables > 0 or any(map(_is_base_url, uses.variables)) for uses in self.uses.values()
        )
        return any(map(_READERS.fullmatch, names)) or any(is_unnamed)

    def declare(self, label: str, describe: Callable[[], object]) -> None:
        _add(self.declared, label, describe())

    def identity(self, marker: object) -> str:
        return self._label(marker, None, "object")[0]

    def _enter(self, label: str, value: Any, place: Place, spelling: str | None = None) -> object:
        description = self.describe(value, place)
        self._put(label, description)
        if spelling:
            self.spellings[label] = spelling
        return description

    def _put(self, label: str, description: object) -> None:
        _add(self.entries, label, description)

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
        if (options := CACHED.get(function)) is None:
            return None
        inner, own = vars(function)["__wrapped__"], options.scope
        self.cached.add(id(inner))
        if inner is self._function:
            if self._scope.version is None:
                # A call to itself may leave out arguments that this call gives.
                self._jobs.append(lambda: self._defaults("function", self._root, self._scope))
            return ["itself"]
        if self._label(function, "dependencies", "")[1]:
            self._dependencies(f"depends_on of {full_name(function)}", options)
        version = place.scope.version if own.version is None else own.version
        scope = Scope(place.scope.ignore | own.ignore, version)
        return ["cached", version, self.describe(inner, place.apart()._replace(scope=scope))]

    def _dependencies(self, label: str, options: Options) -> None:
        for index, one in enumerate(options.depends_on):
            place = Place(f"{label}[{index}]", Scope(options.scope.ignore), {})
            if isinstance(one, os.PathLike) or type(one) is str and os.path.exists(one):
                self._put(place.path, states.tree(os.fspath(one), self.watch))
            elif isinstance(one, type) or not callable(one):
                self._enter(place.path, one, place)
            else:
                self._put(place.path, self.watch.call(functools.partial(_answer_of, one, self.guide, place.path)))

    def own_function(self, function: FunctionType, place: Place) -> object:
        is_given = function is self._root or place.is_given
        label, is_new = self._label(function, (place.scope, is_given), full_name(function))
        if is_new:
            self._jobs.append(lambda: self._visit(label, function, place.scope, is_given))
        return ["function", label]

    def _visit(self, label: str, function: FunctionType, scope: Scope, is_given: bool) -> None:
        code = self.watch.attribute(function, "__code__")
        uses = self.uses[code] = uses_of(code)
        cells, namespace = dict(zip(code.co_freevars, function.__closure__ or (), strict=True)), function.__globals__
        self.namespaces[id(namespace)] = namespace
        for name, is_keyed in memos.fills(code).items():
            if not name.startswith(".") and name not in scope.ignore:
                self.memos.append(self.loaders.of_variable(function, cells.get(name, namespace), name, is_keyed, scope))
        for chain in sorted(uses.cells):
            value = self._given(cells[chain[0]], chain[0], self.watch.attribute(cells[chain[0]], "cell_contents"))
            if chain[0] != "__class__":
                self._read(label, chain, value, Place(chain[0], scope, {}, is_given))
        if function is not self._root and (scope.version is None or is_given):
            self._defaults(label, function, scope)
        if scope.version is not None:
            if code.co_name == "<lambda>":
                self._put(label, code_digest(code))
            self.library_imports.update(one.module for one in uses.imports if not one.level)
            return
        hints = {name: hint for name, hint in annotations_of(function).items() if name not in self._ignored_arguments}
        described = {name: self.annotation(hint, namespace, Place(name, scope, {})) for name, hint in hints.items()}
        self._put(label, [code_digest(code), described])
        self.attributes |= uses.attributes
        self._reads_any_attribute |= any(chain[-1] in _BY_NAME for chain in uses.globals)
        self._reads_any_attribute |= "__dict__" in uses.attributes
        self._globals(namespace, uses, scope)
        for imported in sorted(uses.imports):
            self._import(imported, namespace, scope)
        for name in sorted(uses.variables):
            if not (self.is_ignored(scope, name) or is_credential(name) or _is_base_url(name)):
                self._variable(name, scope)
        # A wrapper has copies of the attributes of what it wraps.
        if (attributes := dict(self.watch.entries(vars(function)))) and "__wrapped__" not in attributes:
            self.declare(f"attributes of {label}", lambda: self.describe(attributes, Place(code.co_name, scope, {})))

    def _variable(self, name: str, scope: Scope) -> None:
        """A literal name puts a variable in the key. Any other that the call reads is a condition."""
        if states.counts(name):
            self._enter(f"${name}", states.variable(name, self.watch), Place(name, scope, {}), name)

    def _given(self, holder: object, name: str, value: Any) -> Any:
        """A variable as it would be if no cached call had filled it in."""
        if (memo := memos.known(holder, name)) is None:
            return value
        self.watch.call(memo.version)
        return memo.given()

    def note_memoizer(self, wrapper: Any, function: Any, place: Place) -> None:
        loader = innermost(function) if callable(function) else None
        if type(loader) is not FunctionType or not self.ownership.has_function(loader) or loader is self._root:
            return
        if place.scope.version is None and self._label(wrapper, "memo", "")[1]:
            self.memos.append(memo := self.loaders.of_memoizer(wrapper, loader, place.scope))
            self.watch.call(memo.version)
            if given := list(memo.given().values()):
                self.declare(f"cache of {full_name(loader)}", lambda: self.describe(given, place.apart()))

    def note_chance(self, source: object, place: Place) -> None:
        if type(source).__name__ in ("Random", "RandomState") and package_of(type(source)) in ("random", "numpy"):
            self._chance = self._chance or place.path

    def _refuse_seeded_chance(self) -> None:
        """Nothing in a shared generator tells whether it was seeded, so the program's source is asked."""
        if self._chance is None or "seed" in self.attributes | self.library_names:
            return
        namespaces = (*self.namespaces.values(), instance_dict(sys.modules.get("__main__")) or {})
        files = {one.get("__file__") for one in namespaces if self.ownership.has_namespace(one)}
        if any(_SEEDING.search("".join(linecache.getlines(file))) for file in files if file):
            problem = "draws from a generator that the program seeds, which each draw changes and a hit would not"
            raise self.guide.refusal(self._chance, problem, True)

    def _defaults(self, label: str, function: Any, scope: Scope) -> None:
        positional = self.watch.attribute(function, "__defaults__") or ()
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        defaults = dict(zip(reversed(names), reversed(positional), strict=False))
        defaults.update(self.watch.entries(self.watch.attribute(function, "__kwdefaults__") or {}))
        for name, value in sorted(defaults.items()):
            if not self.is_ignored(scope, name):
                self._enter(f"{label}({name}=)", value, Place(name, scope, {}), name)

    def _globals(self, namespace: dict[str, Any], uses: Uses, scope: Scope) -> None:
        name = str(namespace.get("__name__", "")).replace("__mp_main__", "__main__")
        label, _ = self._label(namespace, None, name)
        chains = set(uses.globals)
        is_open = any(chain[0] in _WHOLE_MODULE and chain[0] not in namespace for chain in chains)
        if is_open or {("sys", "modules"), ("__name__",)} <= chains:
            self.open_namespaces[name] = namespace
            chains.update((key,) for key, value in self.watch.entries(namespace) if _may_be_named(key, value))
        for chain in sorted(chains):
            value = self._given(namespace, chain[0], self.watch.item(namespace, chain[0]))
            if value is MISSING and hasattr(builtins, chain[0]):
                continue
            value = name if chain[0] == "__name__" else value
            self._read(label, chain, value, Place(chain[0], scope, {}))

    def _read(self, owner: str, chain: Chain, value: Any, place: Place) -> None:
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
                self._put(f"{owner}.{place.path}", self.library_module(value))
                self._library_setting(value, rest, place)
                return
            if (inner := self._attribute(value, rest[0])) is MISSING:
                break
            value, place = inner, place.under(f".{rest.pop(0)}")
        label = f"{owner}.{place.path}"
        if self._label(value, (label, place.scope, place.is_given), "")[1]:
            self._enter(label, value, place, place.path)

    def _attribute(self, value: Any, name: str) -> Any:
        """An attribute that is plainly stored, or MISSING."""
        cls = type(value)
        if issubclass(cls, ModuleType):
            return self._given(vars(value), name, self.watch.item(vars(value), name))
        if issubclass(cls, type):
            if issubclass(value, enum.Enum) or not self.ownership.has_class(value):
                return MISSING
            stored = (self.watch.item(class_dict(base), name) for base in value.__mro__)
            found = next((one for one in stored if one is not MISSING), MISSING)
            return MISSING if hasattr(type(found), "__get__") or name.startswith("__") else found
        if cls is FunctionType and name == "__doc__":
            return inspect.cleandoc(self.watch.attribute(value, name) or "")
        if package_of(cls) == "omegaconf" and name in ((instance_dict(value) or {}).get("_content") or ()):
            return self.watch.call(functools.partial(getattr, value, name))
        if name in class_rule(cls).lazy:
            return MISSING
        is_stored = name in (instance_dict(value) or ()) and not hasattr(type(class_attribute(cls, name)), "__get__")
        if not is_stored or type(class_attribute(cls, "__getattribute__")) is FunctionType:
            return MISSING
        return self.watch.attribute(value, name)

    def _library_setting(self, module: ModuleType, names: list[str], place: Place) -> None:
        """Covers what is read from a library's module, such as `sys.argv`, or a function that the user put there."""
        label = str(vars(module).get("__name__"))
        value: Any = module
        for name in names:
            if not issubclass(type(value), ModuleType):
                break
            if self.is_ignored(place.scope, f"{place.path}.{name}"):
                return
            value, label, place = self.watch.item(vars(value), name), f"{label}.{name}", place.under(f".{name}")
        self.library_names.update(names)
        self.note_chance(getattr(value, "__self__", None) if inspect.isroutine(value) else None, place)
        if type(value) is FunctionType and self.ownership.has_function(value):
            self._enter(label, value, place)
        elif is_credential(label.rpartition(".")[2]) or value is MISSING or value is sys.modules:
            return
        elif type(value) in (*SCALARS, list, tuple, dict):
            self._library_data(label, value, place)
        elif not (callable(value) or isinstance(value, ModuleType) or class_rule(type(value)).treatment == "inert"):
            self.declare(label, functools.partial(self.describe, value, place))
            self.spellings[label] = place.path

    def _library_data(self, label: str, value: object, place: Place) -> None:
        self._put(label, self.data(value, place))
        self.spellings[label] = label.rpartition(".")[2]

    def _take_settings(self) -> bool:
        """Covers the settings of the libraries that are used. Returns whether there were any new ones."""
        used = self.used_packages
        used |= {libraries.BUILT_ON[package] for package in used & libraries.BUILT_ON.keys()}
        fresh = sorted(used - self._packages_done)
        self._packages_done.update(fresh)
        for package in fresh:
            if self._scope.version is None and not self.is_ignored(self._scope, package):
                self._settings(package)
        return bool(fresh)

    def _settings(self, package: str) -> None:
        if source := installed_source(package):
            self.declare(f"installed source of {package}", lambda: source)
        if package not in libraries.SETTINGS:
            return
        settings, label = libraries.Settings(package), f"settings of {package}"
        self.walk(settings, Place(package, self._scope, {}))
        # A library that the function imports has only its defaults before the call.
        if given := settings.given():
            self.declare(label, lambda: self.describe(given, Place(package, self._scope, {})))
            self.spellings[label] = package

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
        if not is_value:
            self._unmade.append((cls, scope))
        if is_value and scope.version is None and self._label(cls, (scope, "made"), "")[1]:
            self._jobs.append(lambda: self._constructors(label, OwnClass(cls, self), scope))
        return ["class", label]

    def _visit_class(self, label: str, own: OwnClass, scope: Scope) -> None:
        self._put(label, own.shape(Place(own.cls.__name__, scope, {})))
        if scope.version is None:
            for base in own.bases:
                self._member_orders.append([name for name in own.members(base) if not name.startswith("_")])
                base_label = label if base is own.cls else f"{label}:{base.__name__}"
                self._holders.append(
                    _Holder(base_label, base.__name__, own.members(base), scope, own.is_implicit, own.is_read_by_name)
                )

    def _take_unnamed_classes(self) -> bool:
        """Code can find and make classes that it does not name. Returns whether there are any new ones."""
        for cls in list(self.classes.values()) if "__subclasses__" in self.attributes else ():
            if self._label(cls, "subclasses", "")[1]:
                self.watch.call(functools.partial(_subclass_addresses, cls))
                found: list[type] = type.__subclasses__(cls)
                subclasses = [self.own_class(one, self._scope, is_value=True) for one in found]
                self._put(f"subclasses of {full_name(cls)}", subclasses)
        builtins_used = {chain[0] for uses in self.uses.values() for chain in uses.globals}
        if "type" in builtins_used or "__class__" in self.attributes or {"replace", "evolve"} & self.library_names:
            for cls, scope in self._unmade:
                self.own_class(cls, scope, is_value=True)
            self._unmade.clear()
        return bool(self._jobs)

    def _constructors(self, label: str, own: OwnClass, scope: Scope) -> None:
        for base in own.bases:
            for name, member in own.members(base).items():
                if name in CONSTRUCTORS:
                    self._enter(f"{label}.{name}", member, Place(name, scope, {}))
        if self.ownership.has_class(type(own.cls)):
            self._put(label, self.own_class(type(own.cls), scope, is_value=False))

    def _take_members(self) -> bool:
        """Covers the members that reached code names. Returns whether there were any."""
        found = False
        # A template in a file can name any attribute.
        has_templates = not libraries.TEMPLATE_ENGINES.isdisjoint(self.packages)
        has_templates |= not {"format", "format_map"}.isdisjoint(self.attributes) and self.may_read
        for holder in list(self._holders):
            for name in sorted(holder.members):
                member = holder.members[name]
                is_named = name in self.attributes or (self._reads_any_attribute and not name.startswith("__"))
                is_used = is_named or holder.is_implicit(name, member)
                if not (is_used or self._may_be_looked_up(holder, name, member, has_templates)):
                    continue
                del holder.members[name]
                found = True
                label, place = f"{holder.label}.{name}", Place(f"{holder.name}.{name}", holder.scope, {})
                if not self.is_ignored(holder.scope, name, place.path, f"self.{name}", f"cls.{name}"):
                    self._enter(
                        label, inspect.cleandoc(member) if name == "__doc__" and member else member, place, place.path
                    )
        return found

    def _may_be_looked_up(self, holder: _Holder, name: str, member: Any, has_templates: bool) -> bool:
        if holder.is_read_by_name is None or name.startswith("_"):
            return False
        is_method = type(member) in (FunctionType, staticmethod, classmethod)
        is_in_template = has_templates and (not is_method or "jinja2" in self.packages)
        return is_in_template or holder.is_read_by_name(name, member)


def _of_loader(guide: Guide, loader: FunctionType, scope: Scope) -> Fingerprint:
    return Fingerprint(loader, guide, Options(scope)).build()


def _subclass_addresses(cls: type) -> str:
    return str(list(map(id, type.__subclasses__(cls))))


def _add(digests: dict[str, str], label: str, description: object) -> None:
    digest, earlier = digest_of(description), digests.get(label)
    digests[label] = digest if earlier in (None, digest) else digest_of(earlier, digest)


def _holds_more_than_a_name(description: Any) -> bool:
    return bool(description[0] == "library" and description[2:])


def _is_base_url(name: str) -> bool:
    return name.endswith("_BASE_URL")


def _answer_of(function: Callable[[], object], guide: Guide, name: str) -> str:
    answer = function()
    found = Watch().digest(guide, answer, name, [])
    if found.code:
        raise TypeError(f"{name} must return data, not code")
    return f"{found.hex}{found.order}"


def _may_be_named(name: str, value: object) -> bool:
    """What `globals()[name]` is taken to reach: prompts, code and constants, but not a script's working data."""
    return not name.startswith("_") and (
        name.isupper() or type(value) in (str, FunctionType) or isinstance(value, type)
    )
