"""What the data commands must agree with, from the standard library alone."""

import hashlib
import json
import random
from fractions import Fraction

ALPHABET = ["a", "word ", ",", ";", '"', "\\", "\n", "\t", " ", "é", "東", "😀", "{", "]", ":"]


def text(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def recipe(value):
    return hashlib.sha256(text(value).encode()).hexdigest()


def ids(rows):
    return [recipe(row) for row in rows]


def pile(key, ratios, salt="v1"):
    position = Fraction(int(recipe(["split-v1", salt, key])[:8], 16), 2**32)
    total, reached = sum(ratios.values()), 0
    return next(name for name, ratio in ratios.items() if Fraction(reached := reached + ratio, total) > position)


def random_text(rng):
    return "".join(rng.choices(ALPHABET, k=rng.randrange(12)))


def random_value(rng, depth=3):
    kind = rng.randrange(7 if depth else 4)
    if kind < 4:
        return [rng.choice([None, True]), rng.randrange(-99, 99), rng.random(), random_text(rng)][kind]
    members = [random_value(rng, depth - 1) for _ in range(rng.randrange(5))]
    return members if kind == 4 else {random_text(rng): member for member in members}


def random_rows(count, seed=0):
    """Enough of these fill several chunks, so that chunks are cut at all sorts of places."""
    rng = random.Random(seed)
    return [random_value(rng) for _ in range(count)]
