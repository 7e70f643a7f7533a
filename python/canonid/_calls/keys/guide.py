"""The answers that the walker needs from Python: each class's rule, whose code is whose, and how to word a refusal."""

import copyreg
import functools
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

from ..introspect import instance_dict, stored_attribute
from ..native import MISSING, Hidden, canonical_json
from ..proxy import without_proxy
from ..reads.project import Project
from . import libraries, memos
from .bytecode import uses_of
from .ownership import Ownership, full_name, module_name, package_of

_ANYONES = Ownership("")
_OWN_LIMITER = re.compile(r"\w*(RateLimiter|Throttler?|TokenBucket)")
_RULES: "weakref.WeakKeyDictionary[type, ClassRule]" = weakref.WeakKeyDictionary()


class ClassRule(NamedTuple):
    """The rows of `libraries.RULES` that hold for a class, together with what its own code shows."""

    treatment: str
    leaves_out: Callable[[str], object] | None
    reduce: Callable[[Any], Any] | None
    is_view: bool
    is_private: bool
    loaded: Callable[[Any], Any] | None
    lazy: list[str]
    """The attributes that its methods fill in on first use."""

    @property
    def is_keeper(self) -> bool:
        return bool(self.lazy or self.loaded)


def class_rule(cls: type) -> ClassRule:
    if type(cls).__hash__ is not type.__hash__:
        return _class_rule(cls)
    if (rule := _RULES.get(cls)) is None:
        rule = _RULES[cls] = _class_rule(cls)
    return rule


def _class_rule(cls: type) -> ClassRule:
    own = [base for base in cls.__mro__ if _ANYONES.has_class(base)]
    others = [base for base in cls.__mro__ if base not in own]
    rows = [rule for base in others for rule in _rows(base)]
    rows += [libraries.INERT for base in own if _OWN_LIMITER.fullmatch(base.__name__)]
    # A library's cached property follows from the rest of its object.
    derived = [
        name for base in others for name, one in vars(base).items() if isinstance(one, functools.cached_property)
    ]
    patterns = [rule.leaves_out for rule in rows if rule.leaves_out] + derived
    reducing = next((rule for rule in rows if rule.reduce), libraries.Rule())
    reduce = reducing.reduce
    if reduce and (added := {name for one in methods(own) for name in uses_of(one.__code__).assigned_attributes}):
        reduce = functools.partial(_with_attributes, reduce, sorted(added))
    return ClassRule(
        "code" if cls is object else next((rule.treatment for rule in rows if rule.treatment != "state"), "state"),
        re.compile("|".join(patterns)).fullmatch if patterns else None,
        reduce,
        reducing.is_view,
        any(rule.is_private for rule in rows),
        next((rule.loaded for rule in rows if rule.loaded), None),
        sorted(lazy_attributes(cls)),
    )


def _rows(cls: type) -> Iterator[libraries.Rule]:
    package, name = package_of(cls), full_name(cls)
    for packages, classes, rule in libraries.RULES:
        if package in packages.split() and re.search(rf"[.](?:{classes})$", name):
            yield rule


def _with_attributes(reduce: Callable[[Any], Any], names: list[str], value: object) -> Any:
    """A library's rule knows nothing of the attributes that the user's subclass adds."""
    reduced, added = reduce(value), {name: stored_attribute(value, name) for name in names}
    return (
        reduced
        if reduced is NotImplemented
        else [reduced, {name: one for name, one in added.items() if one is not MISSING}]
    )


def methods(classes: list[type]) -> Iterator[FunctionType]:
    for member in (member for cls in classes for member in vars(cls).values()):
        function = member.fget if type(member) is property else member
        if type(function) is FunctionType:
            yield function


def lazy_attributes(cls: type) -> dict[str, tuple[FunctionType, bool]]:
    """For each attribute that the user's code fills in on first use: the method, and whether it fills in a dict."""
    own = [base for base in reversed(cls.__mro__) if _ANYONES.has_class(base)]
    found = {
        name: (member.func, False)
        for base in own
        for name, member in vars(base).items()
        if type(member) is functools.cached_property and type(member.func) is FunctionType
    }
    for method in methods(own):
        fills = memos.fills(method.__code__).items()
        found |= {name[1:]: (method, is_keyed) for name, is_keyed in fills if name.startswith(".")}
    return found


class Guide:
    """For the walks of one cached function."""

    def __init__(self, name: str, function: Any) -> None:
        self._name, module = name, module_name(function)
        namespace = getattr(function, "__globals__", {})
        # A known library's function may be cached as it is, and that does not make the library the user's.
        if not _ANYONES.has_namespace(namespace) and package_of(function) in libraries.PACKAGES:
            module, namespace = "", instance_dict(sys.modules.get("__main__")) or {}
        self.ownership, self.project = Ownership(module), Project(namespace)

    rule = staticmethod(class_rule)

    def is_library(self, code: Any) -> bool:
        return not (self.ownership.has_function(code) if type(code) is FunctionType else self.ownership.has_class(code))

    def given(self, instance: object, name: str) -> Any:
        """What an attribute counts by, or NotImplemented if it counts as absent."""
        value = memos.given(instance, name, stored_attribute(instance, name))
        return NotImplemented if value is MISSING else value

    def serialized(self, value: Any) -> Any:
        """What the object's library would pickle. It is walked as any other value, and only its hash is kept."""
        try:
            registered = copyreg.dispatch_table.get(type(value))
            parts = registered(value) if registered else value.__reduce_ex__(4)
        except Exception:
            raise Hidden("whose state Python cannot see") from None
        # The fourth and fifth are iterators.
        return parts if type(parts) is str else [*parts[:3], *(list(more or ()) for more in parts[3:5])]

    def portable(self, text: str | None) -> str | None:
        """The canonical text of what a path in the project, or a URL of our proxy, stands for on any machine."""
        if text is None:
            return None
        if (inside := self.project.relative(text)) is not None:
            return f'{{"$canonid":["project",{canonical_json(inside)}]}}'
        return None if (url := without_proxy(text)) == text else canonical_json(url)

    def refusal(self, path: str, problem: str, is_type: bool) -> Exception:
        shown, spelling = path or "its decorator", re.sub(r"\[\d+\]", "[*]", path.partition("[...]")[0])
        error = (TypeError if is_type else ValueError)(
            f"cannot cache {self._name}: {shown} {problem}; if it does not affect the answer, pass "
            f"ignore=[{spelling!r}]; if it does, pass that and say what identifies it with depends_on=, "
            "or give its class a rule with canonid.register"
        )
        vars(error)["path"] = path
        return error
