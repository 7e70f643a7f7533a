"""Recordings from format version 1, which kept no conditions and had no rules for libraries.

One still answers a call if that version could see all of its values, unless the code looks as if it reads files. Its
first hit gives it the conditions of that call, under the present key.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable
from typing import Any

from .introspect import class_attribute, instance_dict, native_base, slots_of
from .keys.code import INERT, Place, Scope
from .keys.fingerprint import Fingerprint
from .keys.ownership import library_name, package_of
from .native import MISSING, Digest, digest_of, version_1_text

_DEFAULT_SERVERS = {"openai": "OPENAI_BASE_URL", "anthropic": "ANTHROPIC_BASE_URL"}


class OldFingerprint(Fingerprint):
    """What that version could not digest whole, it described part by part."""

    def key(self, arguments: dict[str, Any], receivers: list[type], rest: Callable[[Fingerprint], str]) -> str | None:
        """The key that a call had, if its recording can be trusted. `rest` gives the request after the arguments."""
        self._described = {name: one for name, one in arguments.items() if not self._has_digest(name, one)}
        with contextlib.suppress(TypeError, ValueError):
            whole = {name: one for name, one in arguments.items() if name not in self._described}
            text, named = version_1_text(self.guide, whole)
            self.build({id(one): one for one in (*receivers, *named)}.values())
            assigned = {name for uses in self.uses.values() for name in uses.assigned}
            unset = digest_of(self.describe(None, Place("", Scope(), {})))
            for label, spelling in self.spellings.items():
                if spelling in assigned and self.entries[label] == unset:
                    self.entries[label] = digest_of(None)
            if not self.may_read:
                return hashlib.sha256(f'{{"arguments":{text}{rest(self)}}}'.encode()).hexdigest()
        return None

    def servers(self) -> list[str]:
        """The variables that a client would read if the function makes one."""
        return [variable for package, variable in _DEFAULT_SERVERS.items() if package in self.used_packages]

    def walk(self, value: object, place: Place) -> Digest:
        return self.watch.digest(self.guide, value, place.path, [], is_version_1=True)

    def data(self, value: Any, place: Place) -> object:
        if not place.ignored_parts():
            with contextlib.suppress(TypeError):
                return super().data(value, place)
        cls = type(value)
        is_own = self.ownership.has_class(cls) and native_base(cls) is object
        if not is_own and cls not in (dict, list, tuple):
            raise TypeError("it counted by its type alone")
        parts = [self.own_class(cls, place.scope, is_value=False) if is_own else library_name(cls)]
        if cls is dict:
            kept = [(key, one) for key, one in value.items() if f"{place.path}.{key}" not in place.scope.ignore]
            parts.append([[self.describe(half, place.under(f".{pair[0]}")) for half in pair] for pair in kept])
        elif not is_own:
            parts.append([self.describe(one, place.under("[]")) for one in value])
        state = {name: getattr(value, name, MISSING) for name in slots_of(cls)} | (instance_dict(value) or {})
        for name, part in sorted(state.items()):
            is_derived = type(class_attribute(cls, name)).__name__ == "cached_property"
            if not is_derived and f"{place.path}.{name}" not in place.scope.ignore:
                parts.append([name, self.describe(part, place.under(f".{name}"))])
        return parts

    def inert(self, value: object) -> object:
        is_unnamed = package_of(type(value)) in ("logging", "asyncio", "canonid") and value is not os.environ
        return INERT if is_unnamed else ["opaque", "os._Environ" if value is os.environ else library_name(type(value))]

    def declare(self, label: str, describe: Callable[[], object]) -> None:
        pass

    def _has_digest(self, name: str, value: object) -> bool:
        with contextlib.suppress(TypeError, ValueError):
            version_1_text(self.guide, {name: value})
            return not any(ignored.startswith(f"{name}.") for ignored in self._ignored_arguments)
        return False

    def _arguments(self, place: Place) -> None:
        for name, value in self._described.items():
            is_default = any(value is one for one in getattr(self._root, "__defaults__", None) or ())
            self._enter(f"argument {name}", value, place._replace(path=name, is_given=not is_default))

    def _variable(self, name: str, scope: Scope) -> None:
        self._enter(f"${name}", os.environ.get(name), Place(name, scope, {}))

    def _library_data(self, label: str, value: object, place: Place) -> None:
        with contextlib.suppress(TypeError, ValueError):
            self._put(label, super().data(value, place))

    def _may_be_looked_up(self, *_: Any) -> bool:
        return False

    def _take_unnamed_classes(self) -> bool:
        return False

    def _take_settings(self) -> bool:
        return False
