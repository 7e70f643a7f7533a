"""`canonid leaks` and `dedup --near` beside their peers, on real text.

    cargo build --release && python bench/text.py [leaks] [near] [growth] [hard] [known] [recall] [precision]

Ours is timed as a whole process. The peers run inside this one, so their start-up is free. Making the inputs needs
Debian's `apt-get`, and about 300 MB of downloads.
"""

import itertools
import json
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from corpora import SOURCES, corpus
from files import canonid, lines, megabytes, scratch, write_once
from harness import BINARY, ROOT, SHARED, peak_memory, print_table, race
from text_peers import by_characters, by_spaces, gaoya_near, gram_set_leaks, rensa_near

sys.path.insert(0, str(ROOT / "spec"))
import text_reference as reference

Row = list[object]
Runners = dict[str, Callable[[], object]]
DATA = SHARED / "data"
ROUNDS = 2


def read(path: Path, field: str = "text") -> list[str]:
    return [json.loads(line)[field] for line in path.open("rb")]


def written(name: str, texts: Callable[[], Iterable[str]]) -> Path:
    def pieces() -> Iterator[bytes]:
        yield from lines(({"text": text} for text in texts()), ensure_ascii=False)

    return write_once(f"text-{name}.jsonl", pieces())


def gsm8k() -> list[str]:
    return read(DATA / "gsm8k/train.jsonl", "question") + read(DATA / "gsm8k/test.jsonl", "question")


def benchmarks() -> Path:
    """GSM8K and BBH: 15,303 rows."""
    bbh = (json.loads(path.read_text())["examples"] for path in sorted((DATA / "bbh").glob("*.json")))
    return written("benchmarks", lambda: gsm8k() + [item["input"] for items in bbh for item in items])


def cuttings(name: str) -> Path:
    """15,000 stretches of the training text itself: the most hits that so many test rows could get."""
    return written(
        f"{name}-cuttings", lambda: (text[:280] for text in random.Random(0).sample(read(corpus(name)), 15000))
    )


def edited(text: str, share: float, chance: random.Random) -> str:
    """With this share of its words replaced."""
    words = list(text) if text.count(" ") < len(text) / 20 else text.split(" ")
    glue = "" if len(words) == len(text) else " "
    return glue.join(chance.choice(words) if chance.random() < share else word for word in words)


def with_copies(texts: list[str], share: float) -> list[str]:
    """Adds edited copies, some above the threshold and some below."""
    chance = random.Random(0)
    copies = [edited(text, chance.uniform(0, 0.04), chance) for text in chance.sample(texts, int(share * len(texts)))]
    return chance.sample(texts + copies, len(texts) + len(copies))


def leaks_command(test: Path, train: Path) -> list[object]:
    return ["leaks", test, train, "--key", "text"]


def near_command(path: Path) -> list[object]:
    return ["dedup", "--near", path, "--key", "text", "-o", scratch("out.jsonl")]


def measure(name: str, path: Path, command: list[object], peers: Runners) -> Row:
    size, times = path.stat().st_size, race({"ours": lambda: canonid(*command), **peers}, ROUNDS)
    ours = min(times["ours"], *race({"ours": lambda: canonid(*command)}, 3).values())
    peak = peak_memory(["sh", "-c", '"$@"; test $? -lt 2', "sh", BINARY, *map(str, command)])
    speeds = [megabytes(size / time) for time in (ours, *map(times.get, peers))]
    return [name, megabytes(size), *speeds, f"{min(map(times.get, peers)) / ours:.1f}x", megabytes(peak)]


def leaks() -> None:
    def row(name: str, kind: str, test: Path, split: Callable[[str], list[str]]) -> Row:
        peers = {"set": lambda: gram_set_leaks(test, corpus(name), split)}
        return measure(f"{name}, {kind}", corpus(name), leaks_command(test, corpus(name)), peers)

    cases = [(name, "GSM8K and BBH", benchmarks(), by_spaces) for name in SOURCES]
    cases += [(name, "cuttings", cuttings(name), by_characters if name == "CJK" else by_spaces) for name in SOURCES]
    header = ["Training text, test rows", "MB", "canonid leaks, MB/s", "Python set", "Ratio", "Peak MB"]
    print_table("`canonid leaks`", header, itertools.starmap(row, cases))


def near() -> None:
    def row(name: str, path: Path) -> Row:
        splitters, out = ("char", by_characters) if name == "CJK" else ("word", by_spaces), scratch("peer.jsonl")
        peers = {
            "gaoya": lambda: gaoya_near(path, out, splitters[0]),
            "rensa": lambda: rensa_near(path, out, splitters[1]),
        }
        return measure(name, path, near_command(path), peers)

    def short_rows() -> Iterator[str]:
        # Without repeats: the peers list every copy of a row for each other one, and run out of memory.
        parts = (part for text in read(corpus("prose"))[::2] for part in text.split("\n\n") if len(part.split()) >= 8)
        return iter({" ".join(by_spaces(part)): part for part in parts}.values())

    cases = [(name, corpus(name)) for name in SOURCES]
    cases += [
        ("prose, half of it edited copies", written("copies", lambda: with_copies(read(corpus("prose"))[::2], 1)))
    ]
    cases += [("prose, a paragraph a row", written("short", short_rows))]
    header = ["Text", "MB", "dedup --near, MB/s", "gaoya", "rensa", "Ratio", "Peak MB"]
    print_table("`canonid dedup --near`", header, itertools.starmap(row, cases))


def ours_alone(path: Path, command: list[object]) -> Row:
    size, seconds = path.stat().st_size, race({"ours": lambda: canonid(*command)}, ROUNDS)["ours"]
    peak = peak_memory(["sh", "-c", '"$@"; test $? -lt 2', "sh", BINARY, *map(str, command)])
    return [megabytes(size), megabytes(size / seconds), megabytes(peak)]


def growth_table(title: str, cases: Iterable[tuple[str, Path, Path]], test: Callable[[Path], Path]) -> None:
    rows = (
        [f"`{job}`, {name}", *ours_alone(small, command(small)), *ours_alone(large, command(large))]
        for name, small, large in cases
        for job, command in {
            "leaks": lambda path: leaks_command(test(path), path),
            "dedup --near": near_command,
        }.items()
    )
    print_table(title, ["Job, input", "MB", "MB/s", "Peak MB", "Ten times: MB", "MB/s", "Peak MB"], rows)


def growth() -> None:
    growth_table("Growth", [("code", corpus("code"), corpus("code", 1050))], lambda _: benchmarks())


def hard() -> None:
    prompt = " ".join(read(corpus("prose"))[100].split()[:400] + read(corpus("prose"))[101].split())[:2500]
    makers = {
        "one row": lambda tenths: ["\n".join(read(corpus("prose"))[: 5400 * tenths])],
        "copies of one row": lambda tenths: gsm8k()[:1] * 100_000 * tenths,
        "rows on one template": lambda tenths: (
            f"{prompt} {question} ({at})" for at, question in zip(range(4000 * tenths), itertools.cycle(gsm8k()))
        ),
    }
    cases = [
        (name, *(written(f"{name.replace(' ', '-')}-{n}", lambda n=n, make=make: make(n)) for n in (1, 10)))
        for name, make in makers.items()
    ]
    growth_table("Hard shapes", cases, lambda path: cases[2][1] if "template" in path.name else benchmarks())


def findings(*command: object) -> list[dict]:
    canonid(*command, "--json", output=scratch("findings"))
    return [json.loads(line) for line in scratch("findings").open()]


def recall() -> None:
    """A tenth of the test rows are planted inside training rows. Any other test row that is reported is counted."""
    chance = random.Random(0)
    chinese = [line.split("\t")[0] for line in (DATA / "mgsm/mgsm_zh.tsv").read_text().splitlines()]
    bbh = read(benchmarks())[len(gsm8k()) :]

    def row(name: str, tests: list[str], text: str, share: float) -> Row:
        planted, train = set(chance.sample(range(len(tests)), len(tests) // 10)), read(corpus(text))[:5000]
        for at, target in zip(planted, chance.sample(range(len(train)), len(planted)), strict=True):
            train[target] += f"\nQ: {edited(tests[at], share, chance)}\nA:"
        paths = scratch("planted-test.jsonl"), scratch("planted-train.jsonl")
        for path, texts in zip(paths, (tests, train), strict=True):
            path.write_bytes(b"".join(lines({"text": one} for one in texts)))
        ours = {leak["test"]["line"] - 1 for leak in findings(*leaks_command(*paths))}
        right = {at for at, one in enumerate(tests) if one in {tests[other] for other in planted}}
        return [name, f"{share:.0%}", *scores(ours, right), *scores(gram_set_leaks(*paths), right)]

    cases = [("GSM8K", gsm8k(), "prose"), ("BBH", bbh, "prose"), ("MGSM, Chinese", chinese, "CJK")]
    header = ["Test rows", "Words replaced", "canonid leaks: recall", "Precision", "Python set: recall", "Precision"]
    print_table("Planted leaks", header, (row(*case, share) for case in cases for share in (0, 0.05, 0.15)))


def scores(found: set[int], right: set[int]) -> list[str]:
    return [f"{len(found & right) / len(whole):.3f}" if whole else "-" for whole in (right, found)]


def precision() -> None:
    """All tools get the same words, and are scored against the exact similarity without the discount for templates."""

    def row(name: str) -> Row:
        def texts() -> list[str]:
            return with_copies([text for text in read(corpus(name))[::10] if reference.words(text)], 0.2)

        path, out = written(f"{name}-sample", texts), scratch("peer.jsonl")
        rows = [reference.row(text) for text in read(path)]

        def ours(*flags: str) -> dict[int, tuple[int, float]]:
            canonid(*near_command(path), "--dropped", scratch("dropped.jsonl"), *flags)
            dropped = map(json.loads, scratch("dropped.jsonl").open())
            return {one["line"] - 1: (one["matched"]["line"] - 1, one["similarity"]) for one in dropped}

        right = reference.near(rows, templates=False)
        assert ours("--no-templates") == right and ours() == reference.near(rows)
        found = [
            ours("--no-templates"),
            ours(),
            *(peer(path, out, reference.words) for peer in (gaoya_near, rensa_near)),
        ]
        return [name, len(rows), len(right), *(", ".join(scores(set(one), set(right))) for one in found)]

    header = ["Text", "Rows", "To drop", "With --no-templates", "dedup --near", "gaoya", "rensa"]
    print_table("Near duplicates: recall, precision", header, map(row, SOURCES))


def known() -> None:
    """Public data whose leaks are known. Each answer is checked against the plain reference, on all rows."""
    bbh = [json.loads(path.read_text())["examples"] for path in sorted((DATA / "bbh").glob("*.json"))]
    odd, even = ([item["input"] for items in bbh for item in items[start::2]] for start in (1, 0))
    train, test = (read(DATA / f"gsm8k/{name}.jsonl", "question") for name in ("train", "test"))

    def rows(name: str) -> list[object]:
        return [json.loads(line) for line in (DATA / name).open("rb")]

    def row(name: str, tests: list[str], train: list[object]) -> Row:
        paths, cells = (scratch("known-test.jsonl"), scratch("known-train.jsonl")), []
        for path, values in zip(paths, (tests, train), strict=True):
            path.write_bytes(b"".join(lines({"text": one} for one in values)))
        for ngram in (None, 13):
            flags = ["--dropped", scratch("dropped.jsonl"), *(["--ngram", ngram] if ngram else [])]
            found = findings(*leaks_command(*paths), *flags)
            right = reference.leaks([*map(reference.row, tests)], [*map(reference.training_row, train)], ngram)
            assert [leak["test"]["line"] - 1 for leak in found] == [at for at, leaks in enumerate(right) if leaks]
            for leak in found:
                leaks, ours = right[leak["test"]["line"] - 1], (leak["match"] == "verbatim", leak["share"])
                assert leaks[leak["train"]["line"] - 1] == ours and (ngram or ours == max(leaks.values()))
            holders = {line - 1 for line in read(scratch("dropped.jsonl"), "line")}
            assert holders == set().union(*right)
            cells += [f"{len(found):,} of {len(tests):,}", f"{len(holders):,} of {len(train):,}"]
        return [name, *cells]

    cases = [
        ("GSM8K train; chat rows made from it", train, rows("chat/chat_train.jsonl")),
        ("GSM8K test; gsm-hard, with other numbers", test, read(DATA / "gsm-hard/gsmhardv2.jsonl", "input")),
        ("GSM8K test; GSM8K train", test, rows("gsm8k/train.jsonl")),
        ("GSM8K test; unrelated prose", test, read(corpus("prose"))[::13][:4000]),
        ("Every other BBH item; the rest", odd, even),
    ]
    header = ["Test rows; training rows", "Leaked", "Holding a leak", "--ngram 13: leaked", "Holding a leak"]
    print_table("Known leaks", header, itertools.starmap(row, cases))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (leaks, near, growth, hard, known, recall, precision)}
    for name in sys.argv[1:] or parts:
        parts[name]()
