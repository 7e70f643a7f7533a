"""Input files and commands for the benchmarks of the `canonid` command."""

import itertools
import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from harness import BINARY, standard_records
from shapes import STANDARD_COUNTS

# Making the inputs takes longer than timing them, so they are kept between runs.
FOLDER = Path(tempfile.gettempdir()) / f"canonid-bench-{os.getuid()}"


def scratch(name: str) -> Path:
    FOLDER.mkdir(mode=0o700, exist_ok=True)
    return FOLDER / name


def write_once(name: str, pieces: Iterable[bytes]) -> Path:
    """`pieces` should be lazy: it is not used if the file is there."""
    path = scratch(name)
    if not path.exists():
        with scratch("partial").open("wb") as file:
            file.writelines(pieces)
        scratch("partial").rename(path)
    return path


def lines(records: Iterable[Any], ensure_ascii: bool = True) -> Iterator[bytes]:
    return (json.dumps(record, ensure_ascii=ensure_ascii).encode() + b"\n" for record in records)


def standard_file(shape: str, seed: int = 0) -> Path:
    """About 100 MB of a standard shape, a tenth of it repeats with their keys in another order."""
    return write_once(f"{shape}-{seed}.jsonl", lines(standard_records(shape, 5 * STANDARD_COUNTS[shape], seed, 0.1)))


def repeated(path: Path, times: int) -> Path:
    return write_once(f"{times}x-{path.name}", (path.read_bytes() for _ in itertools.repeat(None, times)))


def canonid(*arguments: object, output: Path | None = None) -> None:
    """Runs the command. Status 1 only says that something was found."""
    with open(output or os.devnull, "wb") as file:
        done = subprocess.run([BINARY, *map(str, arguments)], stdout=file, stderr=subprocess.PIPE, text=True)
    assert done.returncode in (0, 1), done.stderr


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f}" if size >= 1e7 else f"{size / 1e6:.1f}"
