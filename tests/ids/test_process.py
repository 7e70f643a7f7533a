"""Memory, threads, fork and signals. Most of these need a process of their own."""

import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import canonid

from .support import PROFILES, recipe, run_python, sha256

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MEMORY = """
def megabytes(name):
    return int(open("/proc/self/status").read().split(name + ":")[1].split()[0]) // 1024
"""


@linux_only
@pytest.mark.parametrize(
    "value",
    [
        "'é' * 60_000_000",
        "{'z': ['x' * 500 + str(n) for n in range(120_000)], 'a': 1}",
        "[{'b': 'x' * 1000, 'a': [1.5] * 10}] * 100_000",
    ],
)
def test_a_large_value_is_hashed_without_holding_its_text(value):
    code = f"""{MEMORY}
value = {value}
before = megabytes("VmHWM")
canonid.content_id(value), canonid.digest_of(value), canonid.content_ids([value])
print(megabytes("VmHWM") - before)
"""
    assert int(run_python(code)) < 16


@linux_only
@pytest.mark.parametrize(
    ("start", "step"),
    [("0", "[x, x]"), ("''", "{'b': x, 'a': x}"), ("()", "(x, x)"), ("['é' * 9_000_000] * 1000", "x")],
)
def test_a_small_value_with_huge_text_is_refused_under_a_cap_on_memory_and_time(start, step):
    code = f"""{MEMORY}
import resource
x = {start}
for _ in range(60):
    x = {step}
resource.setrlimit(resource.RLIMIT_AS, ((megabytes("VmSize") + 200) << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for call in (canonid.content_id, canonid.content_json, canonid.digest_of, canonid.canonical_json):
    try:
        call(x)
    except ValueError as error:
        print(error)
"""
    assert run_python(code).count("limit of 1 GiB") == 4


@linux_only
@pytest.mark.parametrize(
    ("value", "call"),
    [
        ("'é' * 30_000_000", "canonical_json"),
        ("[str(n) * 50 for n in range(300_000)]", "content_json"),
        ("{'k' * 60_000_000: 1}", "content_id"),
        ("{str(n): n for n in range(1_500_000)}", "content_id"),
        ("{n: n for n in range(1_500_000)}", "digest_of"),
        ("{str(n) * 50 for n in range(200_000)}", "digest_of"),
        ('b\'{"b": "%s", "a": 1}\' % (b\'x\' * 60_000_000)', "content_id_json"),
        ("b'{%s\"a\": 1}' % b''.join(b'\"%d\":0,' % n for n in range(2_000_000))", "content_id_json"),
    ],
)
def test_a_lack_of_memory_is_a_memory_error(value, call):
    code = f"""{MEMORY}
import resource
x = {value}
for room in (8, 20, 45):
    resource.setrlimit(resource.RLIMIT_AS, ((megabytes("VmSize") + room) << 20, -1))
    try:
        canonid.{call}(x)
    except MemoryError:
        print("refused")
print(canonid.content_id(1))
"""
    printed = run_python(code).split()
    assert printed[0] == "refused" and printed[-1] == canonid.content_id(1)


def test_shared_parts_below_the_limit_keep_their_id():
    value = {"b": "x" * 2000, "a": 1}
    for _ in range(12):
        value = [value, {"z": value, "a": ()}]
    assert canonid.content_id(value) == sha256(recipe(value))


def test_the_deepest_value_fits_a_small_stack():
    code = """
    import threading
    value = 0
    for _ in range(50):
        value = {"z": [value], "a": 0}
    threading.stack_size(512 << 10)
    threading.Thread(target=lambda: print(len(canonid.content_id(value) + canonid.digest_of(value)))).start()
    """
    assert run_python(code) == "128"


def test_threads_get_the_same_ids():
    rows = [{f"k{number % 50}": number, "a": "é" * (number % 300)} for number in range(10_000)]
    source, ids = recipe(rows), [sha256(recipe(row)) for row in rows]

    def work(_):
        return canonid.content_ids(rows), list(map(canonid.content_id, rows)), canonid.content_id_json(source)

    with ThreadPoolExecutor(4) as pool:
        assert all(result == (ids, ids, sha256(source)) for result in pool.map(work, range(8)))


@pytest.mark.parametrize("profile", ["content", "digest"])
def test_a_value_that_another_thread_changes_gets_the_id_of_a_state_it_had(profile):
    def state(number):
        return {f"k{key}": [f"{number}é" * 40] * 20 for key in range(number * 30)}

    ids = {canonid.content_id({"rows": state(number)}, profile=profile) for number in range(1, 4)}
    value, stop = {"rows": state(1)}, threading.Event()
    batch = [value] * 30

    def change():
        number = 0
        while not stop.is_set():
            number += 1
            old, value["rows"] = value["rows"], state(1 + number % 3)
            old.clear()
            batch[:] = [value] * (10 + number % 50)

    thread = threading.Thread(target=change)
    thread.start()
    try:
        for _ in range(20):
            assert {canonid.content_id(value, profile=profile), *canonid.content_ids(batch, profile=profile)} <= ids
    finally:
        stop.set()
        thread.join()


def test_an_override_that_empties_the_batch_does_no_harm():
    class Meddler(dict):
        def items(self):
            batch.clear()
            return super().items()

    batch = [Meddler(a=["x" * 100]), *([str(number)] for number in range(100))]
    assert canonid.content_ids(batch) == [canonid.content_id({"a": ["x" * 100]})]


def test_a_child_forked_while_threads_hash_gets_the_same_ids():
    code = """
    import os, signal, threading
    rows = [{"b": number, "a": "x" * 200} for number in range(20_000)]
    ids = canonid.content_ids(rows)
    def hash_for_ever():
        while True:
            canonid.content_ids(rows), canonid.content_id_json(b"[" + b"1," * 300_000 + b"1]")
    threading.Thread(target=hash_for_ever, daemon=True).start()
    for _ in range(5):
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(canonid.content_ids(rows) != ids)
        print(os.wait()[1], end="", flush=True)
    os._exit(0)
    """
    assert run_python(code) == "00000"


@pytest.mark.parametrize("batch", ["itertools.repeat(row)", "[row] * 5_000_000", "['x' * (1 << 26)] * 100_000"])
def test_ctrl_c_stops_a_long_batch(batch):
    # Each would take minutes. The timer stands in for the terminal, and the limit catches a missed signal.
    code = f"""
    import itertools, resource, signal
    row = {{"text": "x" * 100_000}}
    batch = {batch}
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        canonid.content_ids(batch)
    except KeyboardInterrupt:
        print(canonid.content_id(1))
    """
    assert run_python(code) == sha256("1")


def test_no_reference_and_no_python_memory_is_leaked():
    class Overriding(dict):
        def items(self):
            return super().items()

    key, text, number = "".join(["ke", "y"]), "é" * 50, 2**100
    inner = [text, (number,), Overriding(a=text)]
    watched = (key, text, number, inner)

    def use():
        for profile in PROFILES:
            for value in ({key: inner}, {key: [inner, float("nan")]}, {key: inner, number: {text}}):
                for call in (canonid.content_id, canonid.content_json, canonid.content_ids, canonid.content_id_json):
                    try:
                        call([value], profile=profile)
                    except (TypeError, ValueError):
                        continue
        canonid.content_id_json(f'"{text}"'), canonid.normalize_text(text)

    use()
    counts = list(map(sys.getrefcount, watched))
    tracemalloc.start()
    try:
        # The first round fills the interpreter's own caches and free lists.
        sizes = []
        for _ in range(2):
            for _ in range(1000):
                use()
            # The cache of attribute lookups keeps up to thousands of names alive.
            (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert list(map(sys.getrefcount, watched)) == counts
    assert sizes[1] - sizes[0] < 16_000


@linux_only
def test_native_memory_stays_bounded_over_ever_new_keys_and_threads():
    code = f"""{MEMORY}
import threading
def work(start):
    for number in range(start, start + 500):
        row = {{f"{{number:0200}}": 1, "a": 2}}
        canonid.content_id(row), canonid.content_id_json(canonid.content_json(row))
for round_ in range(240):
    if round_ == 40:
        before = megabytes("VmRSS")
    work(round_ * 500)
    thread = threading.Thread(target=canonid.content_json, args=([{{"a": "x" * 300_000}}],))
    thread.start(), thread.join()
print(megabytes("VmRSS") - before)
"""
    assert int(run_python(code)) < 10


def test_no_optional_package_is_imported():
    code = """
    import sys
    canonid.content_ids([{"a": 1}]), canonid.digest_of({1: {2}}, b"x", (1,)), canonid.content_id_json("1")
    optional = {"numpy", "pandas", "pyarrow", "pydantic", "attr", "msgspec", "canonid._calls", "canonid._data"}
    print(sorted(optional & set(sys.modules)))
    """
    assert run_python(code) == "[]"
