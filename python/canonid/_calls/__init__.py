"""Cached functions, and the proxy inside Python."""

from .errors import ReplayMiss, StoreError, UnstableKeyWarning, UnstorableResult
from .proxy import Proxy
from .samples import sample
from .store import Store

__all__ = ["Proxy", "ReplayMiss", "Store", "StoreError", "UnstableKeyWarning", "UnstorableResult", "sample"]
