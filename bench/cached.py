"""`@store.cached` against diskcache's `memoize`, with many calls stored."""

import argparse
import dataclasses
import itertools
import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import diskcache
import openai
import pydantic
from harness import print_table, race, standard_records

import canonid

RUBRIC = {"criteria": ["correct", "complete", "concise"], "scale": [1, 5], "prompt": "Grade the last answer. " * 20}
CLIENT = openai.OpenAI(base_url="http://127.0.0.1:9/v1", api_key="unused")
PROMPT_FILE = Path(__file__).parent.parent / "examples/judge/prompt.txt"


class Usage(pydantic.BaseModel):
    prompt_tokens: int
    completion_tokens: int


class Verdict(pydantic.BaseModel):
    score: int
    reason: str
    usage: Usage


@dataclasses.dataclass
class Judge:
    model: str

    def ask(self, request: dict[str, Any]) -> str:
        return self.model + reason(request)


def reason(request: dict[str, Any]) -> str:
    return RUBRIC["prompt"][:100] + request["messages"][-1]["content"][:200]


def as_dict(request: dict[str, Any]) -> dict[str, Any]:
    return {"score": 4, "reason": reason(request), "usage": {"prompt_tokens": 900, "completion_tokens": 60}}


def with_client(request: dict[str, Any]) -> dict[str, Any]:
    """The method is looked up and not called, so the whole client counts."""
    return {**as_dict(request), "prompt": PROMPT_FILE.read_text(), "is_ready": bool(CLIENT.chat.completions.create)}


def as_model(request: dict[str, Any]) -> Verdict:
    return Verdict(**as_dict(request))


def short(question: str, temperature: float = 0.0) -> str:
    return question[::-1]


def requests(tag: str, count: int, pool: list[Any]) -> Iterator[dict[str, Any]]:
    return ({**request, "user": f"{tag}-{index}"} for index, request in zip(range(count), itertools.cycle(pool)))


def row(label: str, functions: dict[str, Callable[..., Any]], batches: list[list[tuple[Any, ...]]]) -> list[str]:
    """Each round has its own batch of calls, the same for both."""

    def runner(function: Callable[..., Any]) -> Callable[[], None]:
        remaining = iter(batches)

        def run() -> None:
            for arguments in next(remaining):
                function(*arguments)

        return run

    best = race({name: runner(function) for name, function in functions.items()}, len(batches))
    ours, theirs = (best[name] / len(batches[0]) * 1e6 for name in ("canonid", "diskcache"))
    return [label, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}x"]


def rows(folder: Path, stored: int, batch: int, rounds: int) -> Iterator[list[str]]:
    # Without a size limit diskcache keeps every call, as the store does.
    with (
        canonid.Store(folder / "calls.db") as store,
        diskcache.Cache(folder / "diskcache", eviction_policy="none") as cache,
    ):

        def both(function: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
            return {"canonid": store.cached(function), "diskcache": cache.memoize()(function)}

        pool = list(standard_records("chat", 2000))
        old, chance = list(requests("old", stored, pool)), random.Random(0)
        if not (filled := folder / f"{stored}.filled").exists():
            for function in both(as_dict).values():
                for request in old:
                    function(request)
            filled.touch()
        hits = [[(request,) for request in chance.choices(old, k=batch)] for _ in range(rounds)]
        before = store.summary()["calls"]
        yield row("chat request, hit", both(as_dict), hits)
        assert store.summary()["calls"] == before

        tag = random.randbytes(4).hex()
        new = [[(request,) for request in requests(f"{tag}-{index}", batch, pool)] for index in range(rounds)]
        yield row("chat request, miss", both(as_dict), new)
        judge = Judge("large")
        others = {
            "global client and prompt file": (with_client, new),
            "pydantic result": (as_model, new),
            "method": (Judge.ask, [[(judge, *arguments) for arguments in calls] for calls in new]),
            "short string": (short, [[(arguments[0]["user"],) for arguments in calls] for calls in new]),
        }
        for label, (function, batches) in others.items():
            functions = both(function)
            yield row(f"{label}, miss", functions, batches)
            yield row(f"{label}, hit", functions, [chance.sample(calls, batch) for calls in batches])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stored", type=int, default=100_000)
    parser.add_argument("--batch", type=int, default=2000, help="calls in each timed round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="keep the stores here, so that a later run need not fill them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            f"A cached function, with {options.stored:,} calls stored",
            ["Call", "canonid (µs)", "diskcache (µs)", "Speed-up"],
            rows(options.folder or Path(scratch), options.stored, options.batch, options.rounds),
        )


if __name__ == "__main__":
    main()
