"""Which paths are the project's, so that it can move, and which are the machine's, so that they do not count."""

import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..keys.ownership import is_library_path

_MARKERS = (".git", ".canonid", "pyproject.toml", "setup.py", "requirements.txt")
_DEVICES = re.compile(r"/(dev|proc|sys)/")
# What libraries look up about the machine, and where they keep logins and downloads.
_SYSTEM = re.compile(
    r"/(run|var/run|bin|sbin|lib\w*|usr/(local/)?(bin|sbin|lib\w*|share|ssl)|System|Library|opt/homebrew)(/|$)"
    r"|/etc/([^/]*$|(ssl|pki|ca-certificates|fonts|alternatives|crypto-policies)/)|.*/data-gym-cache(/|$)"
)
_HOME = re.compile(
    r"/(\.(cache|netrc|aws|azure|boto|ssh|duckdb|pyenv|local/(lib|bin)|\w*_cache"
    r"|config/(gcloud|anthropic|openai|matplotlib))"
    r"|_netrc|Library/Caches)(/|$)"
)
STORES: set[str] = set()
"""The open stores, whose files no call's answer rests on."""


def is_store(path: str) -> bool:
    return path.removesuffix("-wal").removesuffix("-shm").removesuffix("-locks") in STORES or "/.canonid" in path


class Project:
    """The folder of a cached function's file, and the checkout around it."""

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        file = namespace.get("__file__")
        self.folder = os.path.dirname(os.path.abspath(file)) if type(file) is str else os.getcwd()
        self._package_depth = str(namespace.get("__package__") or "").count(".")

    @functools.cached_property
    def roots(self) -> dict[str, str]:
        """The top of the project and the function's folder, as they are spelled and through any links."""
        found = {}
        for folder in map(Path, (self.folder, os.path.realpath(self.folder))):
            above = [folder, *folder.parents][self._package_depth : -1]
            marked = (one for one in above if any(os.path.exists(one / marker) for marker in _MARKERS))
            if above:
                found[str(above[0] if is_library_path(str(folder)) else next(marked, above[0]))] = str(folder)
        return found

    def relative(self, path: str) -> str | None:
        """An absolute path in the project as seen from the function's folder. It stays as it is spelled."""
        for root, folder in self.roots.items():
            for top in (folder, root):
                if path == top or path.startswith(top + os.sep):
                    return os.path.relpath(top, folder) + path[len(top) :]
        return None

    def absolute(self, relative: str) -> str:
        return os.path.join(self.folder, relative)

    def counts(self, path: str, *, is_direct: bool) -> bool:
        """Whether a file can decide an answer. `is_direct` says that the user's code opened it, not a library."""
        if _DEVICES.match(path) or is_store(path):
            return False
        if is_direct:
            return True
        if is_library_path(path) and not (is_library_path(self.folder) and self.relative(path)):
            return False
        home = os.path.expanduser("~")
        is_system = _SYSTEM.match(path) or (path.startswith(home) and _HOME.match(path, len(home.rstrip("/"))))
        return not is_system or (self.relative(path) is not None and home not in self.roots)
