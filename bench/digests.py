"""`digest_of` against joblib, dask, pickle and hashlib: `python bench/digests.py`."""

import dataclasses
import enum
import pickle
import random
from collections.abc import Callable, Iterator
from functools import partial
from hashlib import sha256
from typing import Any

import joblib
import numpy as np
import pydantic
from dask.base import tokenize
from harness import print_table, race, standard_records

import canonid


@dataclasses.dataclass
class Message:
    role: str
    content: str
    name: str | None = None


@dataclasses.dataclass
class Request:
    model: str
    messages: list[Message]
    temperature: float = 1.0
    max_tokens: int | None = None


class Role(enum.Enum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"


@dataclasses.dataclass(slots=True)
class Turn:
    role: Role
    content: str


def enum_turn(role: str, content: str) -> Turn:
    return Turn(Role(role), content)


class MessageModel(pydantic.BaseModel):
    role: str
    content: str
    name: str | None = None


class RequestModel(pydantic.BaseModel):
    model: str
    messages: list[MessageModel]
    temperature: float = 1.0
    max_tokens: int | None = None


Chat = list[tuple[str, str]]
KINDS = {
    "dataclass": (Request, Message),
    "slots and an enum": (Request, enum_turn),
    "pydantic": (RequestModel, MessageModel),
}


def standard_chats() -> list[Chat]:
    return [[(turn["role"], turn["content"]) for turn in chat["messages"]] for chat in standard_records("chat", 1000)]


def short_chats(turns: int) -> list[Chat]:
    """Chats whose turns are a sentence each, so that the objects cost more than their text."""
    rng, words = random.Random(turns), "the a of model answer question please why data is not short".split()  # noqa: SIM905
    sentence = lambda: " ".join(rng.choices(words, k=rng.randint(5, 25)))  # noqa: E731
    return [[(("user", "assistant")[turn % 2], sentence()) for turn in range(turns)] for _ in range(8000 // turns)]


def each(function: Callable[[Any], object], values: list[Any]) -> list[object]:
    return [function(value) for value in values]


def request_rows() -> Iterator[list[object]]:
    workloads = {"standard chat": standard_chats(), "2 short turns": short_chats(2), "40 short turns": short_chats(40)}
    for kind, (request, message) in KINDS.items():
        for name, chats in workloads.items():
            values = [
                request(
                    model="m-1", messages=[message(role=role, content=text) for role, text in chat], temperature=0.7
                )
                for chat in chats
            ]
            assert len(set(map(canonid.digest_of, values))) == len(set(map(tuple, chats)))
            runners = {
                "ours": partial(each, canonid.digest_of, values),
                "joblib": partial(each, joblib.hash, values),
                "dask": partial(each, tokenize, values),
                "pickle": lambda values=values: [sha256(pickle.dumps(value)).hexdigest() for value in values],
            }
            best = race(runners, rounds=5)
            size = sum(len(canonid.canonical_json(value)) for value in values) // len(values)
            ratios = (f"{best[peer] / best['ours']:.1f}x" for peer in ("joblib", "dask", "pickle"))
            yield [f"{kind}, {name}", f"{size:,}", f"{best['ours'] / len(values) * 1e9:,.0f}", *ratios]


def array_rows() -> Iterator[list[object]]:
    array = np.random.default_rng(0).random((5000, 2500))
    octets = array.view(np.uint8)
    views = {
        "C order": array,
        "transposed": array.T,
        "transposed, bytes": octets.T,
        "transposed, 4096 columns": array.reshape(-1)[: 3000 * 4096].reshape(-1, 4096).T,
        "transposed, 100 columns": array.reshape(-1, 100).T,
        "Fortran order, 3 axes": array.reshape(250, 250, -1).T,
        "rows reversed": array[::-1],
        "every other column": array[:, ::2],
        "every other byte": octets[:, ::2],
        "3 of 4 columns": array.reshape(-1, 4)[:, :3],
        "image, channels first": octets.reshape(5000, -1, 4).transpose(2, 0, 1),
        "image, channels last": octets.reshape(4, 5000, -1).transpose(1, 2, 0),
        "image, channels reversed": octets.reshape(5000, -1, 4)[..., ::-1],
        "a broadcast column of bytes": np.broadcast_to(octets[:, :1], octets.shape),
        "a broadcast column of float32": np.broadcast_to(array.view(np.float32)[:, :1], (5000, 5000)),
    }
    for name, view in views.items():
        runners = {
            "ours": partial(canonid.digest_of, view),
            "hashlib": lambda view=view: sha256(np.ascontiguousarray(view)).hexdigest(),
        }
        assert runners["hashlib"]() in canonid.canonical_json(view)
        best = race(runners, rounds=3)
        times = (f"{seconds * 1e3:.1f}" for seconds in best.values())
        yield [name, *times, f"{best['hashlib'] / best['ours']:.2f}x"]


def main() -> None:
    header = ["Request", "Bytes", "`digest_of`, ns", "Against joblib", "Against dask", "Against pickle and SHA-256"]
    print_table("Digests of chat requests", header, request_rows())
    print_table(
        "Digest of a view of a 100 MB array", ["Layout", "`digest_of`, ms", "hashlib, ms", "Speed"], array_rows()
    )


if __name__ == "__main__":
    # dask pickles a script's own classes by value, which would slow it a hundredfold.
    import digests

    digests.main()
