"""Where reads are seen: an audit hook, and wrappers for what Python does not audit.

They are put in place at the first call that misses, and do nothing while no cached function runs.
"""

import _imp
import functools
import os
import pathlib
import shlex
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .. import native
from ..native import Watch
from . import states, trace
from .trace import IN_FLIGHT, Origin, Seen

_ASKS_EXISTENCE = frozenset({"exists", "lexists", "isfile", "isdir", "is_file", "is_dir", "resolve", "_stat"})
# Whoever calls these is the one who reads a variable.
_ACCESSORS = frozenset({"os", "collections.abc", "_collections_abc", "string", "posixpath"})
_OBSERVING: set[int] = set()
"""The threads that are looking at a read, and make reads of their own to do so."""


def _observer(observe: Callable[..., None]) -> Callable[..., None]:
    """Gives `observe` the origin of the read. A fault in it must neither break the program nor go unnoticed."""

    def observer(*arguments: Any, **keywords: Any) -> None:
        frame, thread = sys._getframe(1), threading.get_ident()
        if thread in _OBSERVING:
            return
        _OBSERVING.add(thread)
        try:
            if origin := trace.origin_of(frame.f_back if frame.f_globals is globals() else frame):
                observe(origin, *arguments, **keywords)
        except Exception as error:
            for call in IN_FLIGHT.copy():
                call.problem = f"one of its reads could not be followed ({type(error).__name__})"
        finally:
            _OBSERVING.discard(thread)

    return observer


def _name(path: Any) -> str:
    """Empty for a descriptor, and for what can be no file's name."""
    name = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""
    return "" if "\0" in name else name


def _note(origin: Origin, kind: str, name: str, state: Any) -> None:
    trace.note((kind, name), Seen(os.path.abspath(name), state, not origin.library), origin)


def _note_open(origin: Origin, name: str, flags: int) -> None:
    trace.note_open(name, flags, native.stamp(name), trace.concerned(origin.own), origin)


@_observer
def _open(origin: Origin, path: Any, mode: Any, flags: int) -> None:
    if name := _name(path):
        _note_open(origin, name, flags)


@_observer
def _list(origin: Origin, path: Any) -> None:
    if name := _name("." if path is None else path):
        _note(origin, "folder", name, states.listing(name, Watch()))


@_observer
def _stat(origin: Origin, path: Any = None, *_: Any, dir_fd: int | None = None, **__: Any) -> None:
    if dir_fd is None and (name := _name(path)):
        kind = states.kind(name, Watch())
        if kind == "file" and _ASKS_EXISTENCE.isdisjoint(frame.f_code.co_name for frame in origin.callers[:3]):
            _note(origin, "file", name, native.stamp(name))
        else:
            _note(origin, "path", name, kind)


@_observer
def _access(origin: Origin, path: Any = None, *_: Any, **__: Any) -> None:
    """`realpath` calls `lstat` for each folder on the way, and asks nothing about it."""
    if all(frame.f_code.co_name not in ("realpath", "_joinrealpath") for frame in origin.callers[:2]) and (
        name := _name(path)
    ):
        _note(origin, "path", name, states.kind(name, Watch()))


@_observer
def _working_folder(origin: Origin) -> None:
    trace.note(("working folder", ""), Seen(is_direct=not origin.library), origin)


@_observer
def _make_folder(origin: Origin, path: Any, *_: Any) -> None:
    for call in trace.concerned(origin.own) if (name := _name(path)) else ():
        call.written.add(os.path.abspath(name))
        if not os.path.exists(name):
            call.new_folders.add(os.path.abspath(name))


@_observer
def _rename(origin: Origin, source: Any, target: Any, *_: Any) -> None:
    for call in trace.concerned(origin.own) if (name := _name(target)) else ():
        call.written.add(os.path.abspath(name))


@_observer
def _connect(origin: Origin, database: Any) -> None:
    name = _name(database).removeprefix("file:").partition("?")[0]
    if name not in ("", ":memory:"):
        _note_open(origin, name, os.O_RDWR | os.O_CREAT)


@_observer
def _start_program(origin: Origin, arguments: Any, folder: Any = None) -> None:
    """Another program is taken to read, or else to write, each file that its command line names."""
    given = [_name(one) for one in (arguments if isinstance(arguments, list | tuple) else [arguments])]
    for word in {word.rpartition("=")[2].strip("<>") for one in given for word in (one, *_words(one))} - {""}:
        name = os.path.join(_name(folder), word)
        if not os.path.isdir(name):
            trace.note(("file", name), Seen(os.path.abspath(name), native.stamp(name), False, True), origin)


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


@_observer
def _evaluate(origin: Origin, code: Any) -> None:
    for name in getattr(code, "co_names", ()) if not origin.callers else ():
        trace.note(("name", name), Seen(), origin)


def _asker(origin: Origin) -> tuple[bool, object]:
    """Whether the user's code asks for a variable itself, and the instruction that does."""
    frame = next((one for one in origin.callers if one.f_globals.get("__name__") not in _ACCESSORS), None)
    if frame is None:
        frame = sys._getframe()
        while frame.f_back and frame.f_code not in origin.own:
            frame = frame.f_back
        return True, (id(frame), frame.f_lasti)
    return False, (id(frame), frame.f_lasti)


_scans: set[object] = set()


@_observer
def _get_variable(origin: Origin, key: Any) -> None:
    (is_direct, instruction), name = _asker(origin), os.fsdecode(key) if isinstance(key, str | bytes) else ""
    is_direct &= not any(frame.f_code.co_name == "expanduser" for frame in origin.callers)
    if name and instruction not in _scans and states.counts(name):
        trace.note(("variable", name), Seen("", (states.variable(name, Watch()),), is_direct), origin)


@_observer
def _scan_variables(origin: Origin) -> None:
    is_direct, instruction = _asker(origin)
    if len(_scans) > 64:
        _scans.clear()
    _scans.add(instruction)
    is_for_proxies = any(frame.f_code.co_name.startswith("getproxies") for frame in origin.callers)
    if is_direct or (origin.library and not is_for_proxies):
        trace.note(("variables", "" if is_direct else origin.library), Seen(), origin)


class _TracedEnvironment(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, key: Any) -> Any:
        if IN_FLIGHT:
            _get_variable(key)
        return super().__getitem__(key)

    def __iter__(self) -> Iterator[Any]:
        if IN_FLIGHT:
            _scan_variables()
        return super().__iter__()


class Hook:
    """Stands in for one of the interpreter's functions. Like those, and unlike a Python function, it is never bound."""

    def __init__(self, module: Any, name: str, before: Callable[..., None] | None = None) -> None:
        self._real, self._before = getattr(module, name), before
        functools.update_wrapper(self, self._real)
        self.__module__ = module.__name__
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if self._real in supported:
                supported.add(self)
        setattr(module, name, self)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if IN_FLIGHT and self._before:
            self._before(*arguments, **keywords)
        elif IN_FLIGHT:
            trace.watch_native_libraries()
        return self._real(*arguments, **keywords)

    def __reduce__(self) -> str:
        return str(self._real.__name__)


@functools.cache
def install() -> None:
    handlers = {
        "open": _open,
        "os.listdir": _list,
        "os.scandir": _list,
        "os.mkdir": _make_folder,
        "os.rename": _rename,
        "sqlite3.connect": _connect,
        "exec": _evaluate,
        "os.system": _start_program,
        "subprocess.Popen": lambda _, arguments, folder, __: _start_program(arguments, folder),
        "ctypes.dlsym": lambda *_: trace.watch_native_libraries(),
    }
    sys.addaudithook(native.AuditHook(list(handlers.items())))
    Hook(os, "lstat", _access), Hook(os, "access", _access), Hook(os, "getcwd", _working_folder)
    Hook(_imp, "exec_dynamic")  # It runs once an extension module has been loaded.
    stat = Hook(os, "stat", _stat)
    if sys.version_info < (3, 11):
        pathlib._NormalAccessor.stat = stat
    for environment in (os.environ, os.environb):
        if type(environment) is os._Environ:
            environment.__class__ = _TracedEnvironment
