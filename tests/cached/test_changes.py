"""Changes between two calls in one process, and during a call."""

import asyncio
import gc
import random
import threading
import weakref

import pytest

import canonid

PROGRAM = """
import collections, dataclasses, os, types

@dataclasses.dataclass
class Settings:
    model: str
    stop: list

class Config:
    LEVEL = 1
    def describe(self): return "plain"

class Slotted:
    __slots__ = ("lock", "value")

PROMPT = "a"
TABLE = {"examples": [{"q": "a"}], "pair": (1, [2])}
TAGS = {"x"}
BUFFER = bytearray(b"a")
QUEUE = collections.deque([lambda: 1])
SETTINGS = Settings("m", [])
SPACE = types.SimpleNamespace(value=1)
CONFIG = Config()
SLOTTED = Slotted()
SLOTTED.lock, SLOTTED.value = object(), 1
OTHER = types.ModuleType("other")
OTHER.TEXT = "a"

def helper(suffix="!", *, prefix="?"): return prefix + suffix
def make(value):
    def read(): return value
    def write(new):
        nonlocal value
        value = new
    return read, write
read, write = make(1)

def plain():
    return repr([
        PROMPT, TABLE, sorted(TAGS), BUFFER, [one() for one in QUEUE], SETTINGS, SPACE.value, Config.LEVEL,
        CONFIG.describe(), [one.value for one in [SLOTTED]], OTHER.TEXT, helper(), read(), abs(-1),
        os.environ.get("CANONID_TEST_MODEL"),
    ])

cached = store.cached(plain)
"""
CHANGES = [
    "PROMPT += 'b'",
    "TABLE['examples'][0]['q'] += 'b'",
    "TABLE['examples'].append({'q': 'c'})",
    "TABLE['pair'][1].append(3)",
    "TABLE['examples'] = TABLE.pop('examples'); TABLE[str(paid())] = 0",
    "TAGS.add(str(paid()))",
    "BUFFER.append(98)",
    "QUEUE.append(lambda: 2)",
    "SETTINGS.model += 'x'",
    "SETTINGS.stop.append('x')",
    "SPACE.value += 1",
    "SPACE.__dict__.update(value=-paid())",
    "Config.LEVEL += 1",
    "exec(f'Config.describe = lambda self: {paid()}')",
    "exec(f'CONFIG.describe = lambda: {paid()}')",
    "CONFIG = type('Sub', (Config,), {'describe': eval(f'lambda self: -{paid()}')})()",
    "SLOTTED.value += 1",
    "OTHER.TEXT += 'b'",
    "exec(f'def helper(suffix=0, *, prefix=0): return suffix, prefix, {paid()}')",
    "helper.__code__ = eval(f'lambda suffix, *, prefix: (suffix, prefix, -{paid()})').__code__",
    "helper.__defaults__ = (str(paid()),)",
    "helper.__kwdefaults__['prefix'] = str(paid())",
    "write(read() + 1)",
    "exec(f'def abs(x): return {paid() + 1}')",
    "os.environ['CANONID_TEST_MODEL'] = str(paid())",
]


@pytest.fixture
def app(load, monkeypatch):
    monkeypatch.setenv("CANONID_TEST_MODEL", "")
    return load(PROGRAM)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_two_calls_is_seen(app, store, change):
    before = app.cached()
    exec(change, vars(app))
    assert before != app.cached() == app.cached() == app.plain()
    assert (store.summary()["calls"], store.summary()["hits"]) == (2, 1)


@pytest.mark.parametrize("seed", range(3))
def test_the_cached_function_agrees_with_the_plain_one_through_any_changes(app, seed):
    for change in random.Random(seed).choices(CHANGES, k=60):
        exec(change, vars(app))
        assert app.cached() == app.plain(), change


@pytest.mark.parametrize(
    "change",
    [
        "A.model_fields['x'].description = 'b'; A.model_rebuild(force=True)",
        "A.model_config['title'] = 'b'",
        "A.__doc__ = 'b'",
        "EXTRA['note'] = 'b'",
    ],
)
def test_a_model_that_is_changed_in_place_is_seen(load, change):
    pytest.importorskip("pydantic")
    app = load("""
        import pydantic
        EXTRA = {"note": "a"}
        class A(pydantic.BaseModel):
            x: int = pydantic.Field(description="a", json_schema_extra=EXTRA)
        def plain(): return A.model_json_schema()
        cached = store.cached(plain)
    """)
    before = app.cached()
    exec(change, vars(app))
    assert before != app.cached() == app.plain()


def test_changing_back_hits_again(load):
    app = load("P = ['a']\n@store.cached\ndef f(): return P[0], paid()")
    first = app.f()
    app.P[0] = "b"
    assert app.f() == ("b", 2)
    app.P = ["a"]
    assert app.f() == first


def test_replaced_defaults_are_bound(store):
    def f(a=1):
        return a

    cached = store.cached(f)
    assert cached() == 1
    f.__defaults__ = (2,)
    assert cached() == 2


@pytest.mark.parametrize(
    ("start", "statement", "name"),
    [
        ("count = 0", "global count; count += 1", "count"),
        ("seen = []", "seen.append(1)", "seen"),
        ("usage = {'n': 0}", "usage['n'] += 1", "usage"),
        ("class Stats: n = 0", "Stats.n += 1; Stats.n", "Stats"),
    ],
)
def test_a_global_that_the_call_changes_is_named(load, start, statement, name):
    source = f"{start}\n@store.cached(ignore=IGNORE)\ndef f():\n    {statement}\n    return paid()"
    app = load("IGNORE = []\n" + source)
    with pytest.warns(
        UserWarning, match=rf"app.f was not stored, since {name}.* changed.*ignore=\[.*'{name}"
    ) as caught:
        assert (app.f(), app.f()) == (1, 2)
    assert len(caught) == 1
    with pytest.warns(UserWarning):
        assert load("IGNORE = []\n" + source).f() == 3
    app = load(f"IGNORE = [{name!r}]\n" + source)
    assert app.f() == app.f()


def test_an_attribute_of_self_that_the_call_changes_is_named(load):
    source = """
        class Judge:
            def __init__(self): self.calls = 0
            @store.cached(ignore=IGNORE)
            def ask(self):
                self.calls += 1
                return paid()
    """
    with pytest.warns(UserWarning, match=r"ignore=\['self.calls'\]"):
        load(source.replace("IGNORE", "[]")).Judge().ask()
    judge = load(source.replace("IGNORE", "['self.calls']")).Judge()
    assert judge.ask() == judge.ask()


@pytest.mark.filterwarnings("error")
def test_a_client_made_on_first_use_does_not_change_the_key(load):
    app = load("""
        import threading
        _client = None
        def client():
            global _client
            _client = _client or threading.Lock()
            return _client
        @store.cached
        def f():
            with client(): return paid()
    """)
    assert app.f() == app.f()


def test_an_answer_is_not_stored_when_another_task_changed_the_prompt_under_it(load):
    app = load("import asyncio\nP = 'a'\n@store.cached\nasync def f():\n await asyncio.sleep(0.01)\n return P")

    async def main():
        call = asyncio.ensure_future(app.f())
        await asyncio.sleep(0)
        app.P = "b"
        assert await call == "b"
        app.P = "a"
        assert await app.f() == "a"

    with pytest.warns(UserWarning, match="not stored, since P changed"):
        asyncio.run(main())


def test_nor_when_another_thread_did(load):
    app = load("C = {'p': 'a'}\n@store.cached(ignore=['pause'])\ndef f(pause):\n pause()\n return C['p']")
    stop = threading.Event()
    other = threading.Thread(target=stop.wait)
    other.start()
    try:
        with pytest.warns(UserWarning, match="not stored, since C changed"):
            assert app.f(lambda: app.C.update(p="b")) == "b"
    finally:
        stop.set()
    app.C["p"] = "a"
    assert app.f(int) == "a"


def test_a_call_that_changes_its_argument_is_not_stored(store):
    @store.cached
    def chat(messages):
        messages.append("reply")
        return len(messages)

    first, second = ["hi"], ["hi"]
    with pytest.warns(canonid.UnstableKeyWarning, match="not stored, since messages changed") as caught:
        assert (chat(first), chat(second)) == (2, 2)
    assert first == second == ["hi", "reply"] and caught[0].filename == __file__


def test_a_function_that_is_dropped_is_collected(path):
    namespace = {"store": canonid.Store(path)}
    exec("class Big: pass\nBIG = Big()\n@store.cached\ndef f(): return bool(BIG) or f()", namespace)
    assert namespace["f"]() is namespace["f"]() is True
    big, store = weakref.ref(namespace["BIG"]), weakref.ref(namespace["store"])
    del namespace
    gc.collect()
    assert big() is store() is None
