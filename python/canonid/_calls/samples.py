"""Independent answers to one call."""

import contextlib
import operator
from collections.abc import Iterator
from contextvars import ContextVar

MEMBER: ContextVar[str] = ContextVar("canonid.sample", default="")
"""The request's `sample` member as text, ready to append."""


@contextlib.contextmanager
def sample(number: int) -> Iterator[None]:
    """Makes cached functions give answer `number`, which is independent of every other and of the usual one.

    It holds for this thread or task, and for tasks started inside the block. Blocks nest.
    """
    number = int(operator.index(number))
    if number < 0:
        raise ValueError("a sample's number cannot be negative")
    outer = MEMBER.get()
    token = MEMBER.set(f"{outer[:-1]},{number}]" if outer else f',"sample":[{number}]')
    try:
        yield
    finally:
        MEMBER.reset(token)
