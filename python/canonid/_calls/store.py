"""The store that users open."""

import os
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, TypeVar, overload

from .decorator import decorate
from .errors import StoreError
from .function import Function
from .native import DEFAULT_PATH, Run
from .proxy import Proxy
from .reads.project import STORES

Mode = Literal["cache", "record", "replay", "stub", "shadow"]
Ignored = Iterable[str | os.PathLike[str]] | os.PathLike[str]
F = TypeVar("F", bound=Callable[..., Any])


class Store:
    """A file of calls, and one run on it. The run ends at `close`, or when the program does.

    `path` is `.canonid/calls.db` and `mode` is `cache`, unless the variables `CANONID_STORE` and `CANONID_MODE`
    say otherwise. `name` names the run for `canonid compare`.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None = None, mode: Mode | None = None, *, name: str | None = None
    ):
        self._run = _open(path, mode, name)
        self._functions: weakref.WeakSet[Function] = weakref.WeakSet()
        STORES.add(str(self._run.path))
        weakref.finalize(self, _finish_at_exit, self._run, self._functions)

    @property
    def path(self) -> Path:
        return self._run.path

    @property
    def mode(self) -> str:
        return self._run.mode

    @property
    def name(self) -> str:
        """The run's name."""
        return self._run.name

    @overload
    def cached(self, function: F, /) -> F: ...

    @overload
    def cached(
        self,
        function: F,
        /,
        *,
        ignore: Ignored = ...,
        depends_on: object = ...,
        version: object = ...,
        stub: Callable[[str], Any] | None = ...,
    ) -> F: ...

    @overload
    def cached(
        self,
        /,
        *,
        ignore: Ignored = ...,
        depends_on: object = ...,
        version: object = ...,
        stub: Callable[[str], Any] | None = ...,
    ) -> Callable[[F], F]: ...

    def cached(
        self,
        function: Any = None,
        /,
        *,
        ignore: Ignored = (),
        depends_on: object = None,
        version: object = None,
        stub: Callable[[str], Any] | None = None,
    ) -> Any:
        """Decorates a function or method, sync or async, so that the same call is paid for once.

        A recording answers while the arguments, the code, the values that the code can reach, and the files and
        environment variables that it read are the same. `ignore` leaves out arguments, variables or parts of them
        (`"self.calls"`), and files, given as paths. `depends_on` adds values, paths, and functions whose result
        counts. `version` stands in for the code and what it reads. `stub` gets the key and answers a miss in `stub`
        mode. The function gains `explain(*args)` and `forget(*args)`.
        """
        given = [ignore] if isinstance(ignore, str | os.PathLike) else list(ignore)
        names = _names(f"file:{os.fspath(one)}" if isinstance(one, os.PathLike) else one for one in given)
        listed = depends_on if isinstance(depends_on, list | tuple) else [depends_on]
        dependencies = None if depends_on is None else tuple(listed)

        def prepare(target: Any) -> Function:
            prepared = Function(
                target, self, self._run, ignore=frozenset(names), version=version, depends_on=dependencies, stub=stub
            )
            self._functions.add(prepared)
            return prepared

        return (lambda function: decorate(function, prepare)) if function is None else decorate(function, prepare)

    def proxy(
        self,
        *,
        upstreams: Mapping[str, str] | None = None,
        hosts: Iterable[str] = (),
        allow: Iterable[str] = (),
        repeats: Literal["distinct", "same"] = "distinct",
        ignore: Iterable[str] = (),
        ignore_headers: Iterable[str] = (),
    ) -> Proxy:
        """The proxy of `canonid run`, for a `with` block. Clients that are made inside the block use it.

        `upstreams` maps environment variables to URLs. The model APIs' variables that are set are among them.
        Every request to one of `hosts` is recorded too, and the hosts in `allow` may be reached unseen in any mode.
        """
        return Proxy(
            self,
            self._run,
            upstreams=dict(upstreams or {}),
            hosts=_names(hosts),
            allow=_names(allow),
            repeats=repeats,
            ignore=_names(ignore),
            ignore_headers=_names(ignore_headers),
        )

    def summary(self) -> dict[str, int]:
        """The run's totals so far: `hits`, `calls`, `failed`, `missed`, `tokens_saved` and others."""
        return self._run.summary()

    def close(self, exit_status: int = 0) -> None:
        """Ends the run. Only a run that has ended can be compared."""
        _finish(self._run, self._functions, exit_status)

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        status = error.code if isinstance(error, SystemExit) else None if error is None else 1
        self.close(status if isinstance(status, int) else int(status is not None))

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}, mode={self.mode!r}, name={self.name!r})"


def _names(given: Iterable[str]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given)
    if not all(isinstance(name, str) for name in names):
        raise TypeError("what to ignore is given by name, as strings")
    return names


def _open(path: str | os.PathLike[str] | None, mode: str | None, name: str | None) -> Run:
    outer_path, outer_mode = os.environ.get("CANONID_STORE"), os.environ.get("CANONID_MODE")
    path = os.path.expanduser((outer_path or DEFAULT_PATH) if path is None else path)
    mode = (outer_mode or "cache") if mode is None else mode
    is_outer = outer_path and os.path.realpath(path) == os.path.realpath(outer_path) and mode == outer_mode
    if is_outer and name is None and (outer_run := os.environ.get("CANONID_RUN")):
        return Run.join(path, outer_run)
    try:
        return Run.start(path, mode, name)
    except StoreError:
        # A spawned worker imports the script again, while its parent's run of that name is in progress.
        if name is None or not _is_worker():
            raise
        return Run.join(path, name)


def _is_worker() -> bool:
    import multiprocessing

    return bool(multiprocessing.parent_process() or getattr(multiprocessing.current_process(), "_inheriting", False))


def _finish_at_exit(run: Run, functions: Iterable[Function]) -> None:
    has_crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    _finish(run, functions, int(has_crashed))


def _finish(run: Run, functions: Iterable[Function], exit_status: int) -> None:
    try:
        for function in list(functions):
            function.report_misses()
    finally:
        run.finish(exit_status)
