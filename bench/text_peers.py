"""What people use in place of `canonid leaks` and `dedup --near`, set up for speed, on all cores."""

import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import gaoya
import orjson
import regex
import rensa

Splitter = Callable[[str], Sequence[str]]
CORES = len(os.sched_getaffinity(0))
# 128 hashes in 16 bands find 95% of the pairs at 0.8.
HASHES, BANDS, THRESHOLD = 128, 16, 0.8


def by_spaces(text: str) -> list[str]:
    return text.lower().split()


CJK_WORD = regex.compile(r"[a-z0-9]+|\w")


def by_characters(text: str) -> list[str]:
    return CJK_WORD.findall(text.lower())


def windows(words: Sequence[str], width: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[at:] for at in range(width)), strict=False)


def texts_of_part(path: Path, part: int) -> Iterator[str]:
    """The rows that start in one core's share of a file."""
    start, end = (path.stat().st_size * at // CORES for at in (part, part + 1))
    with path.open("rb") as file:
        if start:
            file.seek(start - 1)
            start += len(file.readline()) - 1
        for line in file:
            if start >= end:
                return
            start += len(line)
            yield orjson.loads(line)["text"]


def on_all_cores(work: Callable[[int], object]) -> list:
    """Forks, so that what `work` refers to is not copied."""
    context = multiprocessing.get_context("fork")
    pipes = [context.Pipe(duplex=False) for _ in range(CORES)]
    processes = [context.Process(target=lambda at=at: pipes[at][1].send(work(at))) for at in range(CORES)]
    for process in processes:
        process.start()
    results = [receiver.recv() for receiver, _ in pipes]
    for process in processes:
        process.join()
    return results


def gram_set_leaks(test: Path, train: Path, split: Splitter = by_spaces) -> set[int]:
    """The test rows that share eight words in a row with a training row."""
    tests = [list(windows(split(orjson.loads(line)["text"]), 8)) for line in test.open("rb")]
    grams = {gram for one in tests for gram in one}

    def scan(part: int) -> set[tuple[str, ...]]:
        found = set()
        for text in texts_of_part(train, part):
            found |= grams.intersection(windows(split(text), 8))
        return found

    found = set().union(*on_all_cores(scan))
    return {at for at, one in enumerate(tests) if not found.isdisjoint(one)}


def keep_first(lines: list[bytes], matches: Iterable[Iterable[int]], output: Path) -> set[int]:
    dropped = set()
    for at, others in enumerate(matches):
        if any(other < at and other not in dropped for other in others):
            dropped.add(at)
    with output.open("wb") as file:
        file.writelines(line for at, line in enumerate(lines) if at not in dropped)
    return dropped


def shingles(text: str, split: Splitter) -> list[str]:
    words = split(text)
    return list(map(" ".join, windows(words, 5))) or [" ".join(words)]


def gaoya_near(path: Path, output: Path, split: Splitter | str = "word") -> set[int]:
    """`split` may name one of gaoya's own splitters, which are much faster: "word" or "char"."""
    lines = path.read_bytes().splitlines(keepends=True)
    texts = [orjson.loads(line)["text"] for line in lines]
    analyzer = split if isinstance(split, str) else lambda text: shingles(text, split)
    index = gaoya.minhash.MinHashStringIndex(
        32, THRESHOLD, BANDS, HASHES // BANDS, analyzer=analyzer, lowercase=True, ngram_range=(5, 5), id_container="vec"
    )
    index.par_bulk_insert_docs(list(range(len(texts))), texts)
    return keep_first(lines, index.par_bulk_query(texts), output)


def rensa_near(path: Path, output: Path, split: Splitter = by_spaces) -> set[int]:
    def sketch(part: int) -> list[rensa.RMinHash]:
        sketches = []
        for text in texts_of_part(path, part):
            sketches.append(rensa.RMinHash(HASHES, 1))
            sketches[-1].update(shingles(text, split))
        return sketches

    sketches = [one for part in on_all_cores(sketch) for one in part]
    index = rensa.RMinHashLSH(THRESHOLD, HASHES, BANDS)
    index.insert_many(sketches)
    matches = (
        (other for other in others if other < at and sketches[at].jaccard(sketches[other]) >= THRESHOLD)
        for at, others in enumerate(index.query_all(sketches))
    )
    return keep_first(path.read_bytes().splitlines(keepends=True), matches, output)
