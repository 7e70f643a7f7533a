"""The proxy of `canonid run`, inside Python."""

import atexit
import functools
import os
import sys
from types import TracebackType
from typing import Any

from . import native
from .errors import ReplayMiss, StoreError

_UPSTREAMS = "CANONID_UPSTREAMS"
_started: dict[str, str] = {}
"""The server behind each URL of this process's proxies. A client may outlive its block."""

atexit.register(native.Server.close_gate)


@functools.cache
def _judge_connections() -> None:
    """Once, and only for a program that starts a proxy, since a hook cannot be removed."""
    sys.addaudithook(native.judge_connection)


def without_proxy(text: str) -> str:
    """The upstream's URL that `text` stands for, if it is a URL of one of our proxies, and else `text`.

    A login in the upstream's URL is left out.
    """
    if not text.startswith("http://127.0.0.1:"):
        return text
    for url, upstream in (_upstreams() | _started).items():
        rest = text.removeprefix(url)
        if rest != text and rest[:1] in ("", "/"):
            base, mark, query = upstream.partition("?")
            return base + rest + mark + query
    return text


def _upstreams() -> dict[str, str]:
    urls = os.environ.get(_UPSTREAMS, "").split()
    return dict(zip(urls[::2], urls[1::2], strict=False))


class Proxy:
    """While its `with` block lasts, the environment points the SDKs, and child processes, at a store."""

    def __init__(self, store: object, run: native.Run, **settings: Any) -> None:
        self._store, self._run = store, run  # The run ends when the store is dropped.
        self._settings = settings
        self._server: native.Server | None = None
        self.env: dict[str, str] = {}
        """The variables that the block sets."""

    def url(self, variable: str = "OPENAI_BASE_URL") -> str:
        """The base URL for a client of the upstream that `variable` names."""
        if self._server is None:
            raise StoreError("the proxy has a URL only inside its `with` block")
        url = self._server.url(variable)
        if url is None:
            raise KeyError(variable)
        return url

    def __enter__(self) -> "Proxy":
        if self._server is not None:
            raise StoreError("the proxy is running already")
        _judge_connections()
        self._before = self._run.summary()
        self._server = native.Server(self._run, self._settings)
        self.env = self._server.env
        self._outer_env = {variable: os.environ.get(variable) for variable in self.env}
        os.environ.update(self.env)
        _started.update(_upstreams())
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        server, self._server = self._server, None
        if server is None:
            return
        for variable, value in self._outer_env.items():
            if value is None:
                os.environ.pop(variable, None)
            else:
                os.environ[variable] = value
        report = server.stop(wait=kind is not KeyboardInterrupt)
        for note in report["notes"]:
            import logging

            logging.getLogger("canonid").warning("canonid: %s", note)
        if kind is not None:
            return
        # The program may have swallowed the answers that told it so.
        if report["errors"]:
            raise StoreError(_first_of(report["errors"]))
        if report["misses"]:
            raise ReplayMiss(_first_of(report["misses"]))
        if report["is_nested"]:
            if missed := self._added("missed"):
                raise ReplayMiss(f"{missed} of the run's requests had no recording; record them in cache mode")
            if refused := self._added("refused"):
                raise ReplayMiss(f"{refused} of the hosts that the program tried were refused; name or allow them")
        elif self._run.mode == "replay" and not report["requests"] and not self._added("hits"):
            raise ReplayMiss(
                "the replay saw no call; a client that was made before the block, or that ignores HTTPS_PROXY, "
                "bypasses the proxy"
            )

    def _added(self, total: str) -> int:
        return self._run.summary()[total] - self._before[total]


def _first_of(problems: list[str]) -> str:
    return problems[0] + (f" (and {len(problems) - 1} more)" if len(problems) > 1 else "")
