"""A program that uses much of the language. It prints its call's key, which must be the same on every Python."""

import abc
import collections
import contextlib
import dataclasses
import enum
import functools
import json
import os.path
import re
import sys
import textwrap
import threading
import typing
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import canonid

store = canonid.Store(sys.argv[1], "stub")
T = typing.TypeVar("T")
CONFIG = {"model": "m", "stop": ("a", "é"), "tags": {"x", "y"}, "lock": threading.Lock(), "cost": Decimal("1.5")}
PATTERN, FOLDER = re.compile(r"\d+"), Path("prompts")
Pair = collections.namedtuple("Pair", "left right")


class Grade(str, enum.Enum):
    PASS = "pass"

    def describe(self):
        return self.value


class Row(typing.TypedDict):
    text: str


@dataclasses.dataclass(frozen=True, order=True)
class Item(typing.Generic[T]):
    """One thing
    to grade."""

    text: str
    notes: list[str] = dataclasses.field(default_factory=lambda: ["none"])
    grade: "Grade | None" = None

    def __str__(self):
        return f"{self.text!r:>{len(self.notes)}} and {self.grade=}" "."  # fmt: skip


class Base(abc.ABC):
    RULES = "Be fair."

    @abc.abstractmethod
    def prompt(self, item):
        return self.RULES


@functools.lru_cache
def clean(text: str, *, width: int | None = 70) -> typing.Optional[str]:  # noqa: UP045
    return textwrap.fill(PATTERN.sub("", text), width)


@contextlib.contextmanager
def locked():
    with CONFIG["lock"]:
        yield


class Judge(Base):
    def prompt(self, item):
        return super().prompt(item) + clean(str(item)) + getattr(self, "suffix", "")

    @store.cached(stub=str)
    async def ask(self, items: list[Item], key=lambda item: item.text, *rest, **options) -> dict[str, Row]:
        """Grades
        the items."""
        import hashlib

        match [self.prompt(item) for item in sorted(items, key=key) if all(note for note in item.notes)]:
            case [first, *others] if (size := len(others)) in {1, 2}:
                pair = Pair(first, size)._replace(right=-1.5j)
            case _:
                pair = Pair(b"\0", ...)
        try:
            with locked(), open(os.path.join(FOLDER, os.environ.get("CANONID_TEST_NAME", "a"))) as file:
                return {Grade.PASS.describe(): Row(text=json.dumps([pair.left[1:], file.name, datetime.now()]))}
        except (OSError, KeyError) as error:
            raise ValueError(hashlib.sha256(Path("a").read_bytes())) from error


try:
    Judge().ask([Item("a", grade=Grade.PASS)], seed=1).send(None)
except StopIteration as done:
    print(done.value)
