"""Cached functions, and the proxy inside Python."""

from .errors import ReplayMiss, StoreError, UnstableKeyWarning, UnstorableResult
from .explanation import Explanation
from .proxy import Proxy
from .samples import sample
from .store import Store

__all__ = [
    "Explanation",
    "Proxy",
    "ReplayMiss",
    "Store",
    "StoreError",
    "UnstableKeyWarning",
    "UnstorableResult",
    "sample",
]
