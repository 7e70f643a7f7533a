"""The present state of each thing that a call can read, as a hash. The given watch will tell when it changes."""

import os
import re
from collections.abc import Iterable

from ..native import MISSING, Watch, digest_of, file_digest, is_credential, names_an_access_key
from ..proxy import without_proxy
from .project import is_store

_DEFAULT_URLS = {"OPENAI_BASE_URL": "https://api.openai.com/v1", "ANTHROPIC_BASE_URL": "https://api.anthropic.com"}
# What `canonid run` sets, besides base URLs.
_OURS = re.compile(
    r"CANONID_(STORE|MODE|RUN|UPSTREAMS|BACKEND)|(?i:(https?|all|no)_proxy)"
    r"|SSL_CERT_\w+|\w+_CA_BUNDLE|GIT_SSL_CAINFO|NODE_(EXTRA_CA_CERTS|USE_ENV_PROXY)|LITELLM_LOCAL_MODEL_COST_MAP"
)
# What differs between machines and sessions, and what libraries read to log, to wait or to log in.
_MACHINE = re.compile(
    r"_|CI|COLUMNS|LINES|DISPLAY|HOME|HOSTNAME|LANG(UAGE)?|LOGNAME|NETRC|(OLD)?PWD|SHELL|SHLVL|TE?MP(DIR)?|USER(NAME)?"
    r"|(LD_LIBRARY_|MAN|CLASS|GO|NODE_|PKG_CONFIG_)?PATH|REQUEST_METHOD|TOKENIZERS_PARALLELISM|\w*TELEMETRY\w*"
    r"|\w*(COLOR(TERM|S)?|TIMEOUT|RETRIES|THREADS|_LOG(_LEVEL)?|_DEBUG|_VERBOSE|_HOME|_CACHE|CACHE_?DIR)"
    r"|\w*(KEY|TOKEN|SECRET)|LANGCHAIN_(TRACING\w*|PROJECT|ENDPOINT)|(PYTHON|TERM|TMUX|VIRTUAL_ENV|SSL)\w*"
    r"|(CONDA|DBUS|DD|GITHUB|JPY|LANGFUSE|LANGSMITH|LC|LOGFIRE|OTEL|PYENV|PYTEST|RUNNER|SSH|TQDM|VSCODE|WANDB|XDG)_\w+"
)
_NOT_LISTED = frozenset({"__pycache__", ".DS_Store", ".pytest_cache", ".git"})


def counts(name: str) -> bool:
    """Whether an environment variable can count at all."""
    return not (_OURS.fullmatch(name) or is_credential(name) or names_an_access_key(name))


def is_the_machines(name: str) -> bool:
    """Whether a variable counts only where the user's own code names it."""
    return bool(_MACHINE.fullmatch(name))


def variable(name: str, watch: Watch) -> str | None:
    value = watch.item(os.environ._data, os.environ.encodekey(name))  # type: ignore[attr-defined]
    return None if value is MISSING else os.environ.decodevalue(value)


def variable_names(watch: Watch) -> list[str]:
    entries = watch.entries(os.environ._data)  # type: ignore[attr-defined]
    return sorted(os.environ.decodekey(name) for name, _ in entries)


def setting(name: str, value: str | None) -> str | None:
    """A variable's value as it would be without our proxy."""
    value = value and without_proxy(value)
    return (value or _DEFAULT_URLS[name]).rstrip("/") if name in _DEFAULT_URLS else value


def file(path: str, watch: Watch) -> str | None:
    watch.stamp(path)
    if not os.path.basename(path).startswith(".env") or not os.path.isfile(path):
        return file_digest(path)
    with open(path, errors="surrogateescape") as lines:
        return digest_of(
            [line.rstrip("\n") for line in lines if counts(line.removeprefix("export ").partition("=")[0].strip())]
        )


def kind(path: str, watch: Watch) -> str | None:
    watch.stamp(path)
    return "folder" if os.path.isdir(path) else "file" if os.path.exists(path) else None


def listing(path: str, watch: Watch) -> str | None:
    names = _names(path, watch)
    return None if names is None else digest_of(names)


def files_in(path: str, watch: Watch) -> str:
    return _digest_of_each(path, _names(path, watch) or (), watch, deep=False)


def tree(path: str, watch: Watch) -> str | None:
    """A file, or all that is in a folder."""
    names = _names(path, watch)
    return file(path, watch) if names is None else _digest_of_each(path, names, watch, deep=True)


def _digest_of_each(folder: str, names: Iterable[str], watch: Watch, *, deep: bool) -> str:
    return digest_of([[name, (tree if deep else file)(os.path.join(folder, name), watch)] for name in names])


def _names(folder: str, watch: Watch) -> list[str] | None:
    watch.stamp(folder)
    try:
        names, real = os.listdir(folder), os.path.realpath(folder)
    except OSError:
        return None
    return sorted(name for name in names if name not in _NOT_LISTED and not is_store(os.path.join(real, name)))
