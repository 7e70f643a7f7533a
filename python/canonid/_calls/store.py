"""The store that users open."""

import os
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, TypeVar, overload

from .describe import Inert
from .errors import StoreError
from .function import Options, decorate
from .native import DEFAULT_PATH, Run
from .proxy import Proxy

Mode = Literal["cache", "record", "replay", "stub"]
F = TypeVar("F", bound=Callable[..., Any])


class Store(Inert):
    """A file of calls, and one run on it. The run ends at `close`, or when the program does.

    `path` is `.canonid/calls.db` and `mode` is `cache`, unless the variables `CANONID_STORE` and `CANONID_MODE`
    say otherwise. `name` names the run for `canonid compare`.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None = None, mode: Mode | None = None, *, name: str | None = None
    ):
        self._run = _open(path, mode, name)
        weakref.finalize(self, _finish_at_exit, self._run)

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
        ignore: Iterable[str] = ...,
        version: object = ...,
        stub: Callable[[str], Any] | None = ...,
    ) -> F: ...

    @overload
    def cached(
        self, /, *, ignore: Iterable[str] = ..., version: object = ..., stub: Callable[[str], Any] | None = ...
    ) -> Callable[[F], F]: ...

    def cached(
        self,
        function: Any = None,
        /,
        *,
        ignore: Iterable[str] = (),
        version: object = None,
        stub: Callable[[str], Any] | None = None,
    ) -> Any:
        """Decorates a function or method, sync or async, so that the same call is paid for once.

        The key covers its arguments, closure variables and code, and what that code reads. `ignore` names
        arguments, closure variables or globals to leave out, or attributes of them (`"self.client"`). `version`
        stands in for the code and what it reads. `stub` gets the key and answers a miss in `stub` mode.
        """
        options = Options(frozenset(_names(ignore)), version, stub)
        if function is None:
            return lambda function: decorate(function, self, self._run, options)
        return decorate(function, self, self._run, options)

    def proxy(
        self,
        *,
        upstreams: Mapping[str, str] | None = None,
        repeats: Literal["distinct", "same"] = "distinct",
        ignore: Iterable[str] = (),
        ignore_headers: Iterable[str] = (),
    ) -> Proxy:
        """The proxy of `canonid run`, for a `with` block. Clients that are made inside the block use it.

        `upstreams` maps environment variables to URLs. `OPENAI_BASE_URL` and `ANTHROPIC_BASE_URL` are always
        among them, with their present values unless they are given here.
        """
        return Proxy(self, self._run, dict(upstreams or {}), repeats, _names(ignore), _names(ignore_headers))

    def summary(self) -> dict[str, int]:
        """The run's totals so far: `hits`, `calls`, `failed`, `missed`, `tokens_saved` and others."""
        return self._run.summary()

    def close(self, exit_status: int = 0) -> None:
        """Ends the run. Only a run that has ended can be compared."""
        self._run.finish(exit_status)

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


def _finish_at_exit(run: Run) -> None:
    has_crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    run.finish(int(has_crashed))
