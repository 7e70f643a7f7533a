"""The calls in flight, and which of them a read belongs to."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any, NamedTuple

from .. import native
from ..keys.memos import Memo
from ..keys.ownership import is_library_path

Read = tuple[str, str]
"""A kind, such as `file` or `variable`, and a name as the program spelled it."""

# They read source files and the machine's settings for their own ends.
_MACHINERY = frozenset(
    {"_frozen_importlib", "_frozen_importlib_external", "importlib._bootstrap", "importlib._bootstrap_external"}
    | {"importlib.metadata", "inspect", "logging", "logging.handlers", "platform", "sysconfig", "traceback", "warnings"}
    | {"pydantic_ai._display"}
)


class Seen(NamedTuple):
    path: str = ""
    """The absolute path, where a file or folder was read."""
    state: Any = None
    """A file's stamp, or the hash of anything else, at the time."""
    is_direct: bool = True
    """The user's code asked for it, not a library."""
    may_write: bool = False


class Origin(NamedTuple):
    """The code that a read comes from."""

    library: str = ""
    """The outermost package between the user's code and the read, other than the standard library."""
    is_kept: bool = False
    """That library remembers the result."""
    own: Collection[CodeType] = ()
    """The user's code on the stack."""
    callers: tuple[FrameType, ...] = ()
    """The frames up to the nearest of those."""


class Trace:
    """What one call has read and written so far."""

    def __init__(self, code: Collection[CodeType], cached: Collection[int], memos: list[Memo]) -> None:
        self.code, self.cached, self.thread = code, cached, threading.get_ident()
        self.reads: dict[Read, Seen] = {}
        self.written: set[str] = set()
        self.new_folders: set[str] = set()
        self.problem: str | None = None
        """Why the reads are not all known."""
        self._memos = [(memo, memo.open(), memo.count_uses and memo.count_uses()) for memo in memos]
        for memo in memos:
            # An open database is read as it is now.
            self.reads.update(
                (read, seen._replace(state=native.stamp(seen.path)))
                for read, seen in memo.reads.items()
                if seen.may_write
            )

    def add(self, read: Read, seen: Seen, own: Collection[CodeType] | None) -> None:
        """`own` is the user's code on the stack, if that is known."""
        earlier = self.reads.setdefault(read, seen)
        if seen.is_direct > earlier.is_direct or seen.may_write > earlier.may_write:
            self.reads[read] = earlier._replace(
                is_direct=earlier.is_direct | seen.is_direct, may_write=earlier.may_write | seen.may_write
            )
        for memo, size, _ in self._memos:
            if (len(memo) > size or memo.count_uses is None) if own is None else memo.code in own:
                memo.reads[read] = seen

    def kept(self) -> dict[Read, Seen]:
        """What the call's loaders had read before it, and may have given it again."""
        used = (memo for memo, _, uses in self._memos if memo.count_uses is None or memo.count_uses() != uses)
        return {read: seen for memo in used for read, seen in list(memo.reads.items()) if read not in self.reads}

    def filled(self) -> list[Memo]:
        return [memo for memo, size, _ in self._memos if len(memo) > size]

    def __enter__(self) -> "Trace":
        _take_native_reads()
        self._token = _CURRENT.set(self)
        IN_FLIGHT.append(self)
        native.set_tracing(IN_FLIGHT)
        return self

    def __exit__(self, *exception: object) -> None:
        _take_native_reads()
        if self in IN_FLIGHT:
            IN_FLIGHT.remove(self)
        native.set_tracing(IN_FLIGHT)
        for memo, _, _ in self._memos:
            memo.close()
        # A coroutine that is collected unfinished is closed in some other context.
        with contextlib.suppress(ValueError):
            _CURRENT.reset(self._token)


IN_FLIGHT: list[Trace] = []
KEPT_BY_LIBRARY: dict[str, dict[Read, Seen]] = {}
_CURRENT: ContextVar[Trace | None] = ContextVar("canonid.trace", default=None)


def concerned(own: Collection[CodeType]) -> list[Trace]:
    """The calls that what happens here is part of.

    A thread does not inherit its starter's context. It is taken to work for each call that can reach any of the code
    on its stack, and for every call if it runs only libraries.
    """
    if (current := _CURRENT.get()) in IN_FLIGHT:
        return [current]
    return [trace for trace in IN_FLIGHT.copy() if not own or any(code in trace.code for code in own)]


def note(read: Read, seen: Seen, origin: Origin) -> None:
    traces = concerned(origin.own)
    for trace in traces:
        trace.add(read, seen, origin.own)
    if traces and origin.library and (origin.is_kept or read[0] == "variable"):
        KEPT_BY_LIBRARY.setdefault(origin.library, {})[read] = seen


def pass_on(function: int, reads: Iterable[tuple[Read, Seen]], written: Collection[str] = ()) -> None:
    """Gives what a cached function has read to the cached calls that it was called from."""
    current = _CURRENT.get()
    outer = [current] if current in IN_FLIGHT else [trace for trace in IN_FLIGHT.copy() if function in trace.cached]
    own = origin_of(sys._getframe(), is_ours_allowed=True) if outer else None
    for read, seen in reads if outer else ():
        for trace in outer:
            trace.add(read, seen, own and own.own)
    for trace in outer:
        trace.written.update(written)


def origin_of(frame: FrameType | None, *, is_ours_allowed: bool = False) -> Origin | None:
    """None if the read is none of the program's business."""
    library, is_kept, own, callers = "", False, set(), []
    while frame:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if not _is_library(code.co_filename, package) or any(code in trace.code for trace in IN_FLIGHT):
            own.add(code)
        elif not own and package == "canonid" and not is_ours_allowed:
            if code.co_name != "cached":
                return None
            own.add(code)  # A library's function is being cached.
        elif not own and not is_ours_allowed:
            if module in _MACHINERY:
                return None
            callers.append(frame)
            is_kept |= (
                package == "linecache" or type(frame.f_globals.get(code.co_name)).__name__ == "_lru_cache_wrapper"
            )
            library = library if package in sys.stdlib_module_names and package != "linecache" else package
        frame = frame.f_back
    return Origin(library, is_kept, own, tuple(callers))


@functools.lru_cache(maxsize=8192)
def _is_library(filename: str, package: str) -> bool:
    if filename.startswith("<"):
        return filename.startswith("<frozen") or package in sys.stdlib_module_names
    return is_library_path(filename)


def note_open(path: str, flags: int, stamp: Any, traces: list[Trace], origin: Origin | None) -> None:
    """A native library's read has no origin."""
    absolute = os.path.abspath(path)
    is_new = stamp is None and flags & os.O_CREAT
    if flags & os.O_ACCMODE == os.O_WRONLY or flags & os.O_TRUNC or is_new:
        for trace in traces:
            trace.written.add(absolute)
        return
    is_direct = origin is not None and not origin.library
    read, seen = ("file", path), Seen(absolute, stamp, is_direct, flags & os.O_ACCMODE == os.O_RDWR)
    if origin:
        return note(read, seen, origin)
    for trace in traces:
        trace.add(read, seen, None)


def watch_native_libraries() -> None:
    if native.SEES_NATIVE_READS:
        native.watch_libraries(str(sys.modules["canonid._native"].__file__))


def _take_native_reads() -> None:
    """A library's own threads may be working for any call."""
    for thread, flags, path, stamp in native.take_native_reads() if native.SEES_NATIVE_READS else ():
        traces = [trace for trace in IN_FLIGHT.copy() if trace.thread == thread] or IN_FLIGHT.copy()
        if os.path.isabs(path):
            # The library may have made it so.
            for trace in traces if path.startswith(os.getcwd()) else ():
                trace.add(("working folder", ""), Seen(is_direct=False), None)
        if flags & os.O_DIRECTORY or os.path.isdir(path):
            for trace in traces:
                trace.add(("folder", path), Seen(os.path.abspath(path), is_direct=False), None)
        elif not path.endswith(("-shm", "-journal")):
            note_open(path, flags, stamp, traces, None)


def _forget_calls() -> None:
    IN_FLIGHT.clear()
    native.set_tracing(IN_FLIGHT)


os.register_at_fork(after_in_child=_forget_calls)
