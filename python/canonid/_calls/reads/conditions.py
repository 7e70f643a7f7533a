"""A recording's conditions: working them out from a call's trace, and checking them for a later call.

They are a JSON object of names and hashes. Rust writes and compares its first member, the order of the arguments.
"""

import functools
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .. import native
from ..introspect import instance_dict
from ..keys.fingerprint import Fingerprint
from ..keys.guide import class_rule
from ..native import Call, Encoded, Watch, canonical_json, digest_of
from . import states, trace
from .trace import Read, Seen, Trace

_PROJECT = "$project/"
_DECLARED = "value"
_OF_PATHS = {"file": states.file, "folder": states.listing, "path": states.kind, "files in": states.files_in}
# Above this, the files that a loader has kept from one folder count as that folder's.
_MOST_KEPT_IN_FOLDER = 32
_FIRST_SEEN: dict[str, Seen] = {}
"""The files that were loaded where no trace saw it, as they were when that was noticed or they were read again."""


class Unsteady(Exception):
    """What a call read is not known, or changed under it. The arguments say what, and how to ignore it."""


class Conditions:
    def __init__(self, function: object, fingerprint: Fingerprint, ignore: frozenset[str], is_versioned: bool) -> None:
        self.fingerprint, self._project = fingerprint, fingerprint.guide.project
        self._function, self._ignore, self._is_versioned = id(function), ignore, is_versioned
        self._declared = {f"{_DECLARED}: {label}": digest[:32] for label, digest in fingerprint.declared.items()}
        self.declared_text = self.text({})

    def text(self, observed: dict[str, str | None]) -> str:
        """The conditions after their first member."""
        return "," + canonical_json(members)[1:] if (members := self._declared | observed) else "}"

    def check(self, conditions: str) -> Watch | None:
        """If a recording's conditions hold, a watch that tells whether they still do."""
        watch = Watch()
        return None if next(self.differences(conditions, watch), None) else watch

    def differences(self, conditions: str, watch: Watch) -> Iterator[str]:
        recorded = json.loads(conditions)
        del recorded["order"]
        yield from sorted(self._declared.keys() - recorded.keys())
        for label, state in recorded.items():
            kind, _, name = label.partition(": ")
            if state != (self._declared.get(label, "") if kind == _DECLARED else self._state(kind, name, watch)):
                yield label

    def pass_on(self, conditions: str) -> None:
        labels = (label.partition(": ") for label in json.loads(conditions))
        reads = ((kind, self._located(name)) for kind, _, name in labels if kind not in ("order", _DECLARED))
        trace.pass_on(self._function, ((read, _as_it_is(read)) for read in reads))

    def reads_of(self, call: Call, done: Trace) -> dict[Read, Seen]:
        """What counts of all that a call has read, or been given by loaders. The calls around it are told."""
        _FIRST_SEEN.update(
            (seen.path, seen) for (kind, _), seen in done.reads.items() if kind == "file" and seen.path in _FIRST_SEEN
        )
        kept = done.kept()
        for package in self.fingerprint.used_packages & trace.KEPT_BY_LIBRARY.keys():
            kept = trace.KEPT_BY_LIBRARY[package].copy() | kept
        for keeper in (*call.keepers, *self.fingerprint.keepers):
            for path in loaded(keeper) if (loaded := class_rule(type(keeper)).loaded) else ():
                kept.setdefault(("file", path), _first_seen(path))
        reads = _by_folder(kept) | done.reads | dict(self._imported_by_name())
        reads = {read: seen for read, seen in reads.items() if self._counts(read, seen, call, done)}
        if trace.IN_FLIGHT:
            trace.pass_on(self._function, reads.items(), done.written)
        return reads

    def observed(self, call: Call, reads: dict[Read, Seen], result: Encoded) -> dict[str, str | None]:
        found, watch = {}, Watch()
        has_absolute = any(os.path.isabs(name) for kind, name in reads if kind in _OF_PATHS)
        for (kind, name), seen in reads.items():
            if kind == "name" or (kind == "working folder" and not (seen.is_direct or has_absolute)):
                continue
            if kind == "file" and native.stamp(seen.path) != seen.state:
                raise Unsteady(f"the file {name!r} changed after it was read", f"Path({name!r})")
            portable = self._portable(name, seen) if kind in _OF_PATHS else name
            if kind == "variable" and seen.state:
                state = self._hash_of_variable(name, *seen.state)
            else:
                is_taken = kind in ("folder", "path") and seen.state is not None
                state = seen.state[:32] if is_taken else self._state(kind, portable, watch)
            found[f"{kind}: {portable}"] = state
        for label in self._globals_by_name(call, reads):
            try:
                found[f"global: {label}"] = self._state("global", label, watch)
            except (TypeError, ValueError):
                name = label.rpartition(".")[2]
                raise Unsteady(f"it may have read {name}, which cannot be identified", repr(name)) from None
        # A result that names the project's folder is right only there.
        if any(root in result for root in self._project.roots):
            found["project folder: "] = self._state("project folder", "", watch)
        return found

    def assumed(self, variables: list[str]) -> dict[str, str | None]:
        return {f"variable: {name}": self._state("variable", name, Watch()) for name in variables}

    def _counts(self, read: Read, seen: Seen, call: Call, done: Trace) -> bool:
        kind, name = read
        if kind == "variable" and not seen.is_direct and states.is_the_machines(name) and name not in self._strings:
            return False
        if kind not in _OF_PATHS:
            return not self._is_versioned and name not in self._ignore
        path = seen.path
        if path in done.written or any(_is_within(path, folder) for folder in done.new_folders):
            return False
        if kind == "path" and any(_is_within(written, path) for written in done.written):
            return False
        if seen.may_write and (seen.state is None or native.stamp(path) != seen.state):
            return False
        if any(
            _is_within(path, os.path.abspath(one.removeprefix("file:")))
            for one in self._ignore
            if one.startswith("file:")
        ):
            return False
        if self._is_versioned and not any(canonical_json(one) in call.arguments for one in _ways_to(name, path)):
            return False
        return self._project.counts(path, is_direct=seen.is_direct)

    def _portable(self, name: str, seen: Seen) -> str:
        """A name for a file that leads to the one that the same call would read in a project that has moved."""
        if not os.path.isabs(name) and os.path.abspath(name) == seen.path:
            return name if not name.startswith(_PROJECT) else os.path.join(".", name)
        inside = None if self._spells_out_its_folder else self._project.relative(seen.path)
        return seen.path if inside is None else _PROJECT + inside.removeprefix("./")

    @functools.cached_property
    def _strings(self) -> set[str]:
        return {text for uses in self.fingerprint.uses.values() for text in uses.strings}

    @functools.cached_property
    def _spells_out_its_folder(self) -> bool:
        """Such code reads the same files wherever the project is."""
        paths = [os.path.expanduser(text) for text in self._strings if text.startswith(("/", "~")) and len(text) > 1]
        return any(root.startswith(path[: len(root)]) for path in paths for root in self._project.roots)

    def _located(self, name: str) -> str:
        return self._project.absolute(name.removeprefix(_PROJECT)) if name.startswith(_PROJECT) else name

    def _state(self, kind: str, name: str, watch: Watch) -> str | None:
        if kind in _OF_PATHS:
            state = _OF_PATHS[kind](self._located(name), watch)
        elif kind == "variable":
            state = self._hash_of_variable(name, states.variable(name, watch))
        elif kind == "variables":
            names = (one for one in states.variable_names(watch) if self._is_scanned(one, name))
            state = digest_of(
                {one: self._state("variable", one, watch) for one in names if not one.endswith("_BASE_URL")}
            )
        elif kind == "global":
            module, _, name = name.rpartition(".")
            value = watch.item(self.fingerprint.open_namespaces.get(module, {}), name)
            state = watch.digest(self.fingerprint.guide, value, name, []).hex
        elif kind == "working folder":
            state = digest_of(self._project.relative(folder := watch.call(os.getcwd)) or folder)
        else:
            state = digest_of(kind, self._project.folder)
        return state and state[:32]

    def _hash_of_variable(self, name: str, value: str | None) -> str | None:
        value = states.setting(name, value)
        if value is None:
            return None
        inside = self._project.relative(value)
        return digest_of(name, [inside] if inside else value)[:32]

    def _is_scanned(self, variable: str, library: str) -> bool:
        """The user's code may pick out any variable. A library picks its own, or the fields of the user's settings."""
        name = variable.lower()
        is_picked = not library or name.startswith(library.partition("_")[0] + "_")
        is_named = variable in self._strings or any(f"_{name}".endswith(f"_{one}") for one in self._setting_names)
        is_counted = is_named or (is_picked and not states.is_the_machines(variable))
        return is_counted and states.counts(variable) and variable not in self._ignore

    @functools.cached_property
    def _setting_names(self) -> set[str]:
        models = (cls for cls in self.fingerprint.classes.values() if "__pydantic_fields__" in vars(cls))
        fields = (one for cls in models for one in vars(cls)["__pydantic_fields__"].items())
        return {
            word.lower()
            for name, field in fields
            for word in (name, *re.findall(r"\w+_\w+|[A-Z]+\b", str(field.validation_alias or "")))
        }

    def _globals_by_name(self, call: Call, reads: dict[Read, Seen]) -> Iterator[str]:
        """The globals that `eval` has named, or whose names the code and the arguments could have put together."""
        if not self.fingerprint.open_namespaces:
            return
        texts = [call.arguments, *self._strings]
        words = set(re.findall(r"[^\W_]+", " ".join(texts).lower()))
        for module, namespace in self.fingerprint.open_namespaces.items():
            for name in list(namespace):
                is_named = ("name", name) in reads or words.issuperset(name.lower().split("_"))
                if is_named and name not in self._ignore:
                    yield f"{module}.{name}"

    def _imported_by_name(self) -> Iterator[tuple[Read, Seen]]:
        """Code that imports by a computed name may use any of the user's modules that the key does not cover."""
        names = self.fingerprint.library_names
        if {"import_module", "modules"} & names or any(
            ("__import__",) in uses.globals for uses in self.fingerprint.uses.values()
        ):
            for namespace in filter(None, map(instance_dict, list(sys.modules.values()))):
                is_new = id(namespace) not in self.fingerprint.namespaces and namespace.get("__name__") != "__main__"
                if (
                    is_new
                    and (file := namespace.get("__file__"))
                    and self.fingerprint.ownership.has_namespace(namespace)
                ):
                    yield ("file", file), _first_seen(file)


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _ways_to(name: str, path: str) -> Iterator[str]:
    """The names by which an argument could lead to a file."""
    for spelled in (name, os.path.normpath(name), os.path.relpath(path), path):
        while spelled not in ("", os.sep):
            yield spelled
            spelled = os.path.dirname(spelled)


def _as_it_is(read: Read) -> Seen:
    kind, name = read
    return Seen(os.path.abspath(name), native.stamp(name) if kind == "file" else None) if kind in _OF_PATHS else Seen()


def _first_seen(path: str) -> Seen:
    return _FIRST_SEEN.setdefault(os.path.abspath(path), _as_it_is(("file", path)))


def _by_folder(kept: dict[Read, Seen]) -> dict[Read, Seen]:
    """Keeps the conditions of a loader with thousands of files short."""
    counts = Counter(os.path.dirname(name) for kind, name in kept if kind == "file")
    found: dict[Read, Any] = {}
    for (kind, name), seen in kept.items():
        folder = os.path.dirname(name)
        if kind == "file" and counts[folder] > _MOST_KEPT_IN_FOLDER and native.stamp(seen.path) == seen.state:
            found["files in", folder or "."] = Seen(os.path.dirname(seen.path))
        else:
            found[kind, name] = seen
    return found
