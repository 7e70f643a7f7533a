"""What a store raises."""

from typing import Any


class StoreError(Exception):
    """The store cannot be opened, read or written, or one of its entries cannot be used."""


class ReplayMiss(StoreError):
    """A call in `replay` mode has no recording. The message names the nearest one."""


class UnstorableResult(StoreError):
    """The function ran, but its result could not be stored. `result` holds it."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class OutdatedResult(StoreError):
    """A stored result is intact, but its class is gone or has changed."""


class UnstableKeyWarning(UserWarning):
    """Something that a call's answer rests on changed during the call, so the answer was not stored."""


for _public in (StoreError, ReplayMiss, UnstorableResult, UnstableKeyWarning):
    _public.__module__ = "canonid"
