"""Why a call hits or misses."""

import dataclasses
import json

from .native import Call, Watch

_LISTED = 8


@dataclasses.dataclass(frozen=True)
class Explanation:
    """What `function.explain(...)` returns. It holds names, and no values."""

    function: str
    key: str
    is_recorded: bool
    """Whether a recording would answer the call."""
    covered: list[str]
    """The arguments, code, variables and settings that count."""
    left_out: dict[str, str]
    """What the call can reach and does not count, and why."""
    reads: list[str]
    """The files, folders and environment variables that the nearest recording read."""
    differences: list[str]
    """How the call differs from that recording."""

    def __str__(self) -> str:
        verdict = (
            "recorded" if self.is_recorded else "not recorded" if self.differences else "the function has no recording"
        )
        left_out = [f"{name} ({reason})" for name, reason in self.left_out.items()]
        sections = {"differs at": self.differences, "covers": self.covered, "read": self.reads, "leaves out": left_out}
        lines = [f"{self.function} {self.key[:12]}: {verdict}"]
        for title, names in sections.items():
            lines += [f"  {title}:", *(f"    {printable(name)}" for name in names)] if names else []
        return "\n".join(lines)


def printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(map(printable, names[:_LISTED])) + more


def against(call: Call, conditions: str) -> list[str]:
    """Which of a recording's conditions do not hold."""
    if not conditions:
        return ["what the function read, which an earlier canonid did not record"]
    differences = [
        label.removeprefix("value: ").removesuffix(": ")
        for label in call.coverage.conditions.differences(conditions, Watch())
    ]
    return (
        differences if conditions.startswith(call.opening) else ["the order of a dict in the arguments", *differences]
    )


def closest(call: Call) -> tuple[str, list[str]] | None:
    """Of the recordings under a call's key, the conditions of the one that fits best, and those that do not hold."""
    return min(((one, against(call, one)) for one in call.recorded()), key=lambda pair: len(pair[1]), default=None)


def nearest(call: Call, *, is_earlier: bool = False) -> tuple[str, list[str]] | None:
    """The same for the recording that is most like the call, where its key is another."""
    if (found := call.nearest(is_earlier)) is None:
        return None
    key, paths = found
    return next(iter(call.recorded(key)), ""), paths


def reads_in(conditions: str) -> list[str]:
    labels = json.loads(conditions or "{}")
    return [label.removesuffix(": ") for label in labels if label != "order" and not label.startswith("value: ")]
