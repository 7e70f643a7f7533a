"""docs/words.md in plain Python: sets of words, and every pair of rows that has anything in common.

It needs the `regex` package, and is as new in its Unicode as that and Python are.
"""

import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import regex

String = tuple[str, ...]
Row = tuple[String, ...]

SCRIPTS = "Hani Hira Kana Bopo Yiii Thai Laoo Khmr Mymr Tale Talu Lana Tavt Java Bali"
UNSPACED = "".join(rf"\p{{Script={script}}}" for script in SCRIPTS.split())
RUN = rf"[[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}ー]]\p{{Nd}}]+"
SINGLE = r"[^\p{Z}\p{Cc}\p{Terminal_Punctuation}\p{Quotation_Mark}`¡¿]"
WORD = regex.compile(f"{RUN}|{SINGLE}", regex.V1)
INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")


def words(text: str) -> String:
    return tuple(WORD.findall(INVISIBLE.sub("", unicodedata.normalize("NFKC", text).casefold())))


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in [value[name] for name in sorted(value)] if isinstance(value, dict) else value:
            yield from strings(inner)


def row(value: Any) -> Row:
    return tuple(filter(None, map(words, strings(value))))


def training_row(value: Any) -> Row:
    def inner(string: str) -> Any:
        try:
            return json.loads(string) if string.startswith(("[", "{")) and string.endswith(("]", "}")) else None
        except ValueError:
            return None

    return row([value, [inner(string) for string in strings(value)]])


def windows(string: String, width: int) -> list[String]:
    return [string[at : at + width] for at in range(len(string) - width + 1)]


def grams(row: Row, width: int = 5) -> set[String]:
    return {gram for string in row for gram in windows(string, width)}


def leaks(tests: Sequence[Row], train: Sequence[Row], ngram: int | None = None) -> list[dict[int, tuple[bool, float]]]:
    """For each test row, the training rows that it has leaked into: whether verbatim, and the share covered."""
    width, holders = ngram or 5, defaultdict(set)
    counts = Counter(gram for test in set(tests) for gram in grams(test, width))
    train_grams = [grams(one, width) for one in train]
    for number, one in enumerate(train):
        for part in train_grams[number].union(one):
            holders[part].add(number)

    def under(test: Row, chosen: Any) -> set[tuple[int, int]]:
        starts = [
            (n, at) for n, one in enumerate(test) for at, gram in enumerate(windows(one, width)) if gram in chosen
        ]
        return {(n, word) for n, at in starts for word in range(at, at + width)}

    def holds(one: Row, string: String) -> bool:
        return string in one if len(string) < width else any(string in windows(other, len(string)) for other in one)

    def leaks_of(test: Row) -> Iterator[tuple[int, tuple[bool, float]]]:
        test_grams = grams(test, width)
        template = set() if ngram else under(test, {gram for gram in test_grams if counts[gram] > 4})
        own = sum(map(len, test)) - len(template)
        for number in sorted(set().union(*(holders.get(part, ()) for part in test_grams.union(test)))):
            shared = test_grams & train_grams[number]
            if shared == test_grams and all(holds(train[number], string) for string in test):
                yield number, (True, 1.0)
            elif ngram or any(counts[gram] <= 4 for gram in shared):
                covered = len(under(test, shared) - template)
                if covered > 0 if ngram else covered >= 8 and 2 * covered > own:
                    yield number, (False, covered / own)

    return [dict(leaks_of(test)) for test in tests]


def near(rows: Sequence[Row], similarity: float = 0.8, templates: bool = True) -> dict[int, tuple[int, float]]:
    """For each dropped row, the kept row that it matches and their similarity. All rows must have words."""
    sets = {one: grams(one) and grams(one) | {string for string in one if len(string) < 5} for one in rows}
    counts = Counter(gram for one in sets.values() for gram in one)
    most = min(20, len(sets) // 2) if templates and len(sets) >= 10 else len(sets)
    rare = {one: {gram for gram in every if counts[gram] <= most} for one, every in sets.items()}
    dropped, firsts, holders = {}, {}, defaultdict(list)
    for number, one in enumerate(rows):
        if (first := firsts.setdefault(one, number)) != number:
            dropped[number] = dropped.get(first, (first, 1.0))
            continue
        for earlier, shared in sorted(Counter(kept for gram in rare[one] for kept in holders[gram]).items()):
            other = rows[earlier]
            if shared / (len(rare[one]) + len(rare[other]) - shared) >= similarity:
                share = len(sets[one] & sets[other]) / len(sets[one] | sets[other])
                if share >= similarity:
                    dropped[number] = (earlier, share)
                    break
        else:
            for gram in rare[one]:
                holders[gram].append(number)
    return dropped
