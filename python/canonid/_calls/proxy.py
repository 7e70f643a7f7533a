"""The proxy of `canonid run`, inside Python."""

import os
from types import TracebackType

from . import native
from .describe import Inert
from .errors import ReplayMiss, StoreError

_UPSTREAMS = "CANONID_UPSTREAMS"
_started: dict[str, str] = {}
"""The upstream behind each URL of this process's proxies. A client may outlive its block."""


def without_proxy(text: str) -> str:
    """The upstream's URL that `text` stands for, if it is a URL of one of our proxies, and else `text`."""
    if not text.startswith("http://127.0.0.1:"):
        return text
    for url, upstream in (_upstreams() | _started).items():
        rest = text.removeprefix(url)
        if rest != text and rest[:1] in ("", "/"):
            base, mark, query = upstream.partition("?")
            return base.rstrip("/") + rest + mark + query
    return text


def _upstreams() -> dict[str, str]:
    urls = os.environ.get(_UPSTREAMS, "").split()
    return dict(zip(urls[::2], urls[1::2], strict=False))


class Proxy(Inert):
    """While its `with` block lasts, the environment points the SDKs, and child processes, at a store."""

    def __init__(
        self,
        store: object,
        run: native.Run,
        upstreams: dict[str, str],
        repeats: str,
        ignore: list[str],
        ignore_headers: list[str],
    ) -> None:
        self._store, self._run = store, run  # The run ends when the store is dropped.
        self._options = (upstreams, repeats, ignore, ignore_headers)
        self._server: native.Server | None = None
        self.env: dict[str, str] = {}
        """The variables that the block sets."""

    def url(self, variable: str = "OPENAI_BASE_URL") -> str:
        """The base URL for a client of the upstream that `variable` names."""
        if self._server is None:
            raise StoreError("the proxy has a URL only inside its `with` block")
        return self.env[variable]

    def __enter__(self) -> "Proxy":
        if self._server is not None:
            raise StoreError("the proxy is running already")
        self._before = self._run.summary()
        self._server = native.Server(self._run, *self._options)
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
        requests, is_nested, misses, errors = server.stop(wait=kind is not KeyboardInterrupt)
        if kind is not None:
            return
        # The program may have swallowed the answers that told it so.
        if errors:
            raise StoreError(_first_of(errors))
        if misses:
            raise ReplayMiss(_first_of(misses))
        if is_nested:
            if missed := self._added("missed"):
                raise ReplayMiss(f"{missed} of the run's requests had no recording; record them in cache mode")
        elif self._run.mode == "replay" and not requests and not self._added("hits"):
            raise ReplayMiss(
                "the replay saw no call; a client that was made before the block, or with its own base_url, "
                "bypasses the proxy"
            )

    def _added(self, total: str) -> int:
        return self._run.summary()[total] - self._before[total]


def _first_of(problems: list[str]) -> str:
    return problems[0] + (f" (and {len(problems) - 1} more)" if len(problems) > 1 else "")
