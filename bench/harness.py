"""What the benchmarks share: inputs, timing in turn, and tables."""

import gc
import importlib.util
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
BINARY = ROOT / "target" / "release" / "canonid"
STANDARD_SHAPES = ("tiny", "qa", "chat", "multilingual", "embedding", "event")


def standard_records(shape: str, count: int, seed: int = 0, duplicates: float = 0.0) -> Iterator[Any]:
    """Records from the workload generator that is kept beside the checkout."""
    spec = importlib.util.spec_from_file_location("generate", SHARED / "workloads" / "generate.py")
    assert spec and spec.loader
    generator = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(generator)
    return generator.records(shape, count, seed, duplicates)


def race(runners: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Each runner's best time in seconds. They take turns, so that noise falls on all alike."""
    best = dict.fromkeys(runners, float("inf"))
    for _ in range(rounds):
        for name, run in runners.items():
            gc.collect()
            start = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def peak_memory(command: Sequence[str | os.PathLike[str]]) -> int:
    """A command's peak resident bytes. A fresh parent is used because a child inherits its parent's peak."""
    probe = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-S", "-c", probe, *command])) * 1024


def summary(ratios: Iterable[float]) -> str:
    ratios = list(ratios)
    return f"geometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, a row at a time as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
