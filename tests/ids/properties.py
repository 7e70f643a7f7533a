"""Seeded values against `json.dumps` and the reference, on whichever back end this process has."""

import json
import math
import random
import struct

import reference

import canonid

from .support import recipe, sha256

SCRIPTS = [(0x20, 0x7E), (0x61, 0x7A), (0, 0x7F), (0x20, 0xFF), (0x400, 0x4FF), (0x4E00, 0x9FFF), (0x1F600, 0x1F64F)]
EDGES = '"\\\n\0\x1f\x7f\x80\xff\u0100\u07ff\u0800\ud83d\ue000\uffff\U00010000\U0010ffff'
NAMES = ["", "a", "b", "id", "role", "content", "contents", "content_type", "a_key_that_is_longer_than_32_bytes", "é"]


def text(rng):
    length = rng.choice([rng.randrange(8), rng.randrange(70), rng.choice([15, 16, 31, 32, 33, 63, 64, 65, 128, 700])])
    scripts = rng.sample(SCRIPTS, rng.choice([1, 1, 2]))
    characters = [chr(rng.randint(*rng.choice(scripts))) for _ in range(length)]
    for _ in range(rng.choice([0, 0, 1, 3])):
        characters.insert(rng.randint(0, length), rng.choice(EDGES))
    return "".join(characters)


def number(rng):
    double = struct.unpack("d", rng.randbytes(8))[0]
    edge = 2 ** rng.choice([0, 15, 30, 31, 32, 53, 60, 63, 64, 90]) + rng.randint(-1, 1)
    sizes = [rng.getrandbits(rng.randrange(1, 53)), 10 ** rng.randrange(16) - rng.randrange(2), edge]
    floats = [
        double if math.isfinite(double) else 0.0,
        rng.random() * 10 ** rng.randint(-9, 22),
        round(rng.random(), 3),
    ]
    return rng.choice(sizes + floats) * rng.choice([1, -1])


def numbers(rng):
    """Runs of one kind of number, which are written several at a time, broken by a few of other kinds."""
    scale, bits = 10 ** rng.randint(-4, 15), rng.choice([1, 8, 17, 27, 31])
    draw = rng.choice(
        [lambda: rng.uniform(-scale, scale), lambda: round(rng.random(), 3), lambda: rng.getrandbits(bits)]
    )
    run = [draw() for _ in range(rng.randrange(70))]
    for _ in range(rng.choice([0, 1, 3])):
        odd = [number(rng), 0, -1, 0.0, -0.0, 1e-4, 1e15, 10**8 - 1, 10**8, 2**30, True, None]
        run.insert(rng.randint(0, len(run)), rng.choice(odd))
    return run


def mapping(rng, pairs):
    """A dict in one of the layouts that CPython has for it."""
    layout = rng.randrange(6)
    if layout == 0:
        # Instances of one class share their keys, and each keeps its own values and order.
        cls = type("Record", (), {})
        for _ in range(2):
            record = cls()
            for key, item in [("gone", 0), *rng.sample(pairs, len(pairs))]:
                setattr(record, key, item)
            del record.gone
        return vars(record)
    made = {}
    # Deleted entries leave holes, a key that is no str changes the entry size, and many keys widen the index.
    gone = {1: ["gone", "also gone"], 2: [7], 3: [f"gone {n}" for n in range(rng.choice([9, 200]))]}.get(layout, [])
    for key, item in rng.sample(pairs + [(key, None) for key in gone], len(pairs) + len(gone)):
        made[key] = item
    for key in gone:
        del made[key]
    return made


def value(rng, depth):
    kind = rng.randrange(8 if depth else 4)
    if kind < 4:
        return [text, text, number, lambda rng: rng.choice([None, True, False])][kind](rng)
    if kind == 4:
        return numbers(rng)
    items = [value(rng, depth - 1) for _ in range(rng.randrange(7))]
    keys = (rng.choice(NAMES) if rng.random() < 0.9 else text(rng) for _ in items)
    return items if kind == 5 else mapping(rng, list(zip(keys, items, strict=True)))


def rfc8785(write, item):
    try:
        return write(item)
    except ValueError:
        return None


def check_values(seed):
    rng = random.Random(seed)
    values = [value(rng, rng.randrange(4)) for _ in range(1500)]
    for profile, ending in (("content", ""), ("digest", "\x1f")):
        ids = []
        for item in [*values, values]:
            expected = recipe(item, profile)
            ids.append(sha256(expected + ending))
            assert canonid.content_json(item, profile=profile) == expected
            assert canonid.content_id(item, profile=profile) == ids[-1], expected
            source = json.dumps(item, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, None, 2]))
            assert canonid.content_id_json(source, profile=profile) == ids[-1], source
        assert canonid.content_ids([*values, values] * 4, profile=profile) == ids * 4
    for item in values[:500]:
        expected = rfc8785(lambda item: reference.text(item, "rfc8785"), item)
        assert rfc8785(lambda item: canonid.content_json(item, profile="rfc8785"), item) == expected


def check_key_caches():
    """Keys die and their addresses are reused, and key sets outnumber any cache."""
    for round_ in range(12_000):
        row = {f"k{round_ % 5000}": 1, "k25": 2, f"{round_ % 7}{'é' * (round_ % 2)}": {f"k{round_ % 3}": 3, "k": 4}}
        assert canonid.content_json(row) == recipe(row)
    for size in (127, 128, 129, 40_000):
        wide = {str(number * 7919 % size): number for number in range(size)}
        assert canonid.content_id(wide) == sha256(recipe(wide))
