"""The four modes, stubs, and the life of a run."""

import asyncio
import dataclasses
import enum
import sqlite3
import stat
import typing

import pytest

import canonid

from .support import counter

paid = counter()


def ask(question) -> int:
    return paid()


async def ask_later(question) -> int:
    await asyncio.sleep(0)
    return paid()


@pytest.fixture(params=["sync", "async"])
def asker(request, path):
    """Opens a new run in a mode, and gives a function that asks in it."""

    def asker(mode, **options):
        store = canonid.Store(path, mode=mode)
        if request.param == "sync":
            return store.cached(ask, **options)
        cached = store.cached(ask_later, **options)
        return lambda question: asyncio.run(cached(question))

    return asker


def test_record_calls_again_and_replay_gives_the_newest(asker):
    first = asker("cache")("a")
    assert asker("cache")("a") == first
    second = asker("record")("a")
    assert first != second == asker("replay")("a") == asker("stub")("a") == asker("cache")("a")


def test_a_replay_miss_never_calls_and_names_the_difference(asker):
    asker("cache")({"text": "a private question", "n": 1})
    before = paid()
    with pytest.raises(canonid.ReplayMiss, match=r"nearest .* \$\.arguments\.question\.n \(value\)") as miss:
        asker("replay")({"text": "a private question", "n": 2})
    assert paid() == before + 1 and "private" not in str(miss.value)


def test_a_replay_miss_names_the_edited_prompt(load, path):
    source = "import canonid\nPROMPT = {!r}\n@canonid.Store({!r}, {!r}).cached\ndef f(): return PROMPT"
    load(source.format("a", str(path), "cache")).f()
    with pytest.raises(canonid.ReplayMiss, match=r'differs at \$\.reads\["app\.PROMPT"\] \(value\);'):
        load(source.format("b", str(path), "replay")).f()


def test_a_stub_gets_the_key_and_is_never_cached(asker):
    stubbed = asker("stub", stub=lambda key: key)
    assert len(stubbed("a")) == 64 and stubbed("a") == stubbed("a") != stubbed("b")
    with pytest.raises(canonid.ReplayMiss):
        asker("replay")("a")
    assert isinstance(asker("cache")("a"), int)


def test_an_async_stub(path):
    async def stub(key):
        return "made up"

    assert asyncio.run(canonid.Store(path, "stub").cached(ask_later, stub=stub)("a")) == "made up"


class Grade(enum.Enum):
    PASS = 1
    FAIL = 2


class Row(typing.TypedDict):
    pair: tuple[int, bool]


@dataclasses.dataclass
class Tree:
    label: typing.Literal["a", "b"]
    grade: Grade
    reason: str
    rows: dict[str, Row]
    children: "list[Tree]"
    parent: "Tree | None"
    score: typing.Annotated[float, "a share"]


def test_a_stub_is_built_from_the_return_annotation(path):
    def f(question) -> "Tree":
        raise AssertionError

    store = canonid.Store(path, "stub")
    tree = store.cached(f)("a")
    assert tree == canonid.Store(path, "stub").cached(f)("a") != store.cached(f)("b")
    assert tree.label in "ab" and tree.grade in Grade and "stub" in tree.reason and isinstance(tree.score, float)
    assert type(tree.parent) is type(tree.children[0]) is Tree
    assert [tuple(map(type, row["pair"])) for row in tree.rows.values()] == [(int, bool)] * 2
    assert store.summary()["stubbed"] == 2


def test_a_stub_meets_a_models_constraints(path):
    pydantic = pytest.importorskip("pydantic")

    class Score(pydantic.BaseModel):
        value: int = pydantic.Field(ge=1, le=5)
        reason: str

    def f(question) -> list[Score]:
        raise AssertionError

    cached = canonid.Store(path, "stub").cached(f)
    scores = [score for question in range(20) for score in cached(question)]
    assert len({score.value for score in scores}) > 1 and all("stub" in score.reason for score in scores)


def test_a_stub_needs_an_annotation_or_a_function(path):
    with pytest.raises(canonid.StoreError, match="return annotation, or pass stub="):
        canonid.Store(path, "stub").cached(lambda: 1)()


def test_exceptions_are_logged_but_not_cached(store, tmp_path):
    @store.cached(ignore=["error"])
    def f(error):
        if error:
            raise error
        return "answer"

    for error in (KeyError("hunter2"), StopIteration(), KeyboardInterrupt()):
        with pytest.raises(type(error)) as raised:
            f(error)
        assert raised.value is error
    assert f(None) == f(KeyError()) == "answer"
    assert [store.summary()[name] for name in ("failed", "calls", "hits")] == [3, 1, 1]
    assert not [file for file in tmp_path.iterdir() if b"hunter2" in file.read_bytes()]


def test_bad_settings_and_files(path):
    with pytest.raises(ValueError, match="cache, record, replay, stub"):
        canonid.Store(path, mode="replya")
    assert not path.exists()
    path.write_text("my notes, which are not a store" * 100)
    with pytest.raises(canonid.StoreError, match="not a canonid store"):
        canonid.Store(path)
    assert path.read_text().startswith("my notes")


def test_a_closed_store_says_so(store):
    cached = store.cached(ask)
    store.close()
    with pytest.raises(canonid.StoreError, match="closed"):
        cached("a")


def test_the_default_store_is_private_and_the_run_ends_with_the_program(script, tmp_path):
    script("""
        import subprocess, sys
        start = "import canonid; store = canonid.Store(name='%s'); f = store.cached(lambda: 1); f(); f()\\n"
        for name, end in [("good", ""), ("crash", "1 / 0"), ("exit", "with store: raise SystemExit(3)")]:
            subprocess.run([sys.executable, "-c", start % name + end], stderr=subprocess.DEVNULL)
    """)
    path = tmp_path / ".canonid/calls.db"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    database = sqlite3.connect(path)
    assert dict(database.execute("SELECT name, exit_status FROM runs")) == {"good": 0, "crash": 1, "exit": 3}
    assert database.execute("SELECT count(*) FROM log").fetchone() == (6,)
    database.close()


def test_a_program_under_canonid_run_takes_part_in_its_run(path, tmp_path, monkeypatch):
    with canonid.Store(path, "replay", name="outer") as outer:
        for variable, value in {"STORE": str(path), "MODE": "replay", "RUN": "outer"}.items():
            monkeypatch.setenv(f"CANONID_{variable}", value)
        with canonid.Store() as inner, pytest.raises(canonid.ReplayMiss):
            inner.cached(ask)("a")
        assert outer.summary()["missed"] == 1
        assert canonid.Store(tmp_path / "other.db").mode == "replay"
        assert canonid.Store(mode="cache").name != "outer"
