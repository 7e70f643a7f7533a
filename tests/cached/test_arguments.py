"""Which calls are the same call."""

import asyncio
import dataclasses
import functools
import inspect
import pickle
import random
import threading
import types

import pytest

import canonid

from .support import counter

paid = counter()


def test_the_ways_to_spell_one_call_are_one_call(store):
    @store.cached
    def f(a, b=2):
        return paid()

    assert f(1) == f(a=1) == f(1, b=2) == f(b=2, a=1) != f(1, 3)


def test_binding_agrees_with_python(load):
    app = load("""
        def plain(a, b=1, /, c=2, *rest, d, e=3, **others): return a, b, c, rest, d, e, sorted(others.items())
        def narrow(a, /, b, c=2, *, d=3): return a, b, c, d
    """)
    chance = random.Random(0)
    for plain in (app.plain, app.narrow):
        cached = app.store.cached(plain)
        for _ in range(500):
            positional = chance.choices(range(3), k=chance.randrange(6))
            keywords = {name: chance.randrange(3) for name in chance.sample([*"abcde", "rest"], chance.randrange(4))}
            try:
                expected = plain(*positional, **keywords)
            except TypeError:
                with pytest.raises(TypeError):
                    cached(*positional, **keywords)
            else:
                assert cached(*positional, **keywords) == expected


def test_values_that_are_equal_in_python_are_kept_apart(store):
    f = store.cached(lambda value: paid())
    values = [1, 1.0, True, "1", [1], (1,), {1}, {1: 1}, {"1": 1}, None, float("nan"), float("inf"), b"1"]
    first = [f(value) for value in values]
    assert len(set(first)) == len(values)
    assert [f(value) for value in values] == first


def test_the_order_of_a_dict_counts(store):
    f = store.cached(lambda *given, **options: paid())
    a, b = {"a": {"type": "string"}}, {"b": {"type": "string"}}
    calls = [
        lambda both: f(both),
        lambda both: f(**both),
        lambda both: f([{"properties": both}]),
        lambda both: f(types.SimpleNamespace(**both)),
        lambda both: f({ord(key): 0 for key in both}),
        lambda both: f({(key,): 0 for key in both}),
    ]
    for call in calls:
        first, second = call(a | b), call(b | a)
        assert call(a | b) == first != second == call(b | a)


class Judge:
    def __init__(self, model, client=None):
        self.model, self.client = model, client

    def ask(self, question):
        return paid()


def test_two_judges_are_two_calls(store):
    ask = store.cached(Judge.ask)
    assert ask(Judge("a"), "q") == ask(Judge("a"), "q") != ask(Judge("b"), "q")


def test_hidden_state_in_self_is_refused_by_name_and_can_be_ignored(store):
    with pytest.raises(TypeError, match=r"self.client is a generator.*ignore=\['self.client'\]") as refusal:
        store.cached(Judge.ask)(Judge("a", (n for n in "a")), "q")
    assert refusal.value.path == "self.client"
    assert store.summary()["undigested"] == 1
    ask, judge = store.cached(Judge.ask, ignore=["self.client"]), Judge("a", (n for n in "a"))
    first = ask(judge, "q")
    judge.model = "b"
    assert first == ask(Judge("a", threading.Lock()), "q") == ask(Judge("a"), "q") != ask(judge, "q")


def test_ignore_takes_paths(store):
    f = store.cached(lambda rows, **options: paid(), ignore=["rows[*].id", 'rows[0]["a b"]', "extra.at"])
    first = f([{"id": 1, "a b": 1}, {"id": 2, "a b": 1}], extra={"at": 1, "n": 1})
    assert first == f([{"id": 3, "a b": 2}, {"id": random.Random(), "a b": 1}], extra={"at": 2, "n": 1})
    assert first != f([{"id": 1, "a b": 1}, {"id": 2, "a b": 2}], extra={"at": 1, "n": 1})
    assert first != f([{"id": 1, "a b": 1}, {"id": 2, "a b": 1}], extra={"at": 1, "n": 2})


def test_cycles_count_by_their_shape_and_stay_small(store):
    def clique(size, last=0):
        nodes = [Judge(0) for _ in range(size)]
        for node in nodes:
            node.client = nodes
        nodes[-1].model = last
        return nodes[0]

    f = store.cached(lambda value: paid())
    assert f(clique(60)) == f(clique(60)) != f(clique(60, last=1)) != f(clique(59))


def test_register_can_ignore_it_too(store):
    class Registered(Judge):
        pass

    canonid.register(Registered, ignore=["client"])
    ask = store.cached(Judge.ask)
    assert ask(Registered("a", threading.Lock()), "q") == ask(Registered("a"), "q") != ask(Registered("b"), "q")


def test_every_kind_of_method(load):
    app = load("""
        class Base:
            @store.cached
            def plain(self): return paid()
            @classmethod
            @store.cached
            def inner(cls): return paid()
            @store.cached
            @classmethod
            def outer(cls): return paid()
            @store.cached
            @staticmethod
            def static(): return paid()
            @property
            @store.cached
            def value(self): return paid()
            @store.cached
            async def later(self): return paid()
        class Derived(Base): pass
    """)
    base, derived = app.Base(), app.Derived()
    for name in ("plain", "inner", "outer"):
        assert getattr(base, name)() == getattr(app.Base(), name)() != getattr(derived, name)()
    assert base.static() == app.Derived.static()
    assert base.value == base.value
    assert asyncio.run(base.later()) == asyncio.run(base.later())


def test_bound_methods_partials_and_callable_objects(store):
    @dataclasses.dataclass
    class Asker:
        model: str

        def __call__(self, question):
            return paid()

    for make in (lambda model: Judge(model).ask, lambda model: functools.partial(Judge.ask, Judge(model)), Asker):
        assert store.cached(make("a"))("q") == store.cached(make("a"))("q") != store.cached(make("b"))("q")


def test_closure_variables_count_and_can_be_ignored(store):
    def make(model, client, **options):
        return store.cached(lambda: (model, bool(client), paid()), **options)

    assert make("a", 1)() == make("a", 1)() != make("b", 1)()
    with pytest.raises(TypeError, match=r"ignore=\['client'\]"):
        make("a", random.Random())()
    assert make("a", random.Random(), ignore=["client"])() == make("a", 2, ignore="client")()


def test_callbacks_count_by_code_closure_and_position(store):
    f = store.cached(lambda first, second: (first(), second()))
    one, two = (lambda value=value: value for value in (1, 2))
    assert [f(one, two), f(two, one)] == [(1, 2), (2, 1)]
    assert [f(one, (lambda kept: lambda: kept)(n)) for n in (3, 4, 3)] == [(1, 3), (1, 4), (1, 3)]
    assert store.summary()["hits"] == 1
    chance = random.Random()
    with pytest.raises(TypeError, match="chance"):
        f(one, lambda: chance.random())


def test_ignored_arguments_and_keywords(store):
    @store.cached(ignore=["client", "timeout"])
    def f(question, client, **options):
        return paid()

    assert f("q", threading.Lock(), timeout=1) == f("q", client=None) != f("q", None, seed=1)


def test_a_bare_object_counts_by_which_one_it_is(load):
    app = load("A, B = object(), object()\n@store.cached\ndef f(value=A): return value is A, value is B, paid()")
    assert app.f() == app.f(app.A)
    assert [app.f(one)[:2] for one in (app.A, app.B, object())] == [(True, False), (False, True), (False, False)]


def test_a_decorator_may_change_the_arguments(store):
    def with_client(function):
        return functools.wraps(function)(lambda question: function(None, question))

    f = store.cached(with_client(lambda client, question: paid()))
    assert f("a") == f("a") != f("b")


def test_a_decorator_may_have_its_own_default(store):
    def ask(heat=0):
        return heat, paid()

    for wrapper in (lambda heat=1: ask(heat), lambda **options: ask(**{"heat": 1, **options})):
        f = store.cached(functools.wraps(ask)(wrapper))
        assert (f()[0], f(heat=0)[0]) == (1, 0)
    f = store.cached(functools.wraps(ask)(lambda **options: ask(**options)))
    assert f() == f(heat=0)


def test_bad_input_gets_a_clear_refusal(store):
    f = store.cached(lambda value: paid())
    deep, wide = [], ["x" * 1000]
    for _ in range(5000):
        deep = [deep]
    for _ in range(60):
        wide = [wide, wide]
    with pytest.raises(ValueError, match="nested more than 100 levels"):
        f(deep)
    with pytest.raises(ValueError, match="1 GiB"):
        f(wide)
    with pytest.raises(ValueError, match="'clinet' to ignore; did you mean 'client'"):
        store.cached(lambda client: 0, ignore=["clinet"])(1)
    with pytest.raises(TypeError, match="generator"):
        store.cached(lambda: (yield))
    with pytest.raises(TypeError, match="by keyword"):
        store.cached(["client"])


def test_samples_are_independent_and_repeatable(store):
    f = store.cached(lambda: paid())

    def draw(*numbers):
        with canonid.sample(numbers[0]):
            return draw(*numbers[1:]) if numbers[1:] else f()

    drawn = [f(), draw(0), draw(1), draw(2), draw(1, 2), draw(2, 2), draw(12)]
    assert len(set(drawn)) == len(drawn)
    assert [f(), draw(0), draw(1), draw(2), draw(1, 2), draw(2, 2), draw(12)] == drawn
    with pytest.raises(ValueError, match="negative"):
        draw(-1)


def test_each_task_keeps_its_own_sample(store):
    @store.cached
    async def f():
        await asyncio.sleep(0)
        return paid()

    async def draw(number):
        with canonid.sample(number):
            await asyncio.sleep(0)
            return await f()

    async def main():
        return await asyncio.gather(*map(draw, [0, 1, 2, 0, 1, 2]))

    drawn = asyncio.run(main())
    assert drawn[:3] == drawn[3:] and len(set(drawn)) == 3


def test_the_wrapper_looks_like_the_function(load):
    app = load("@store.cached\ndef f(a: int, b=2):\n 'Asks.'\n@store.cached\nasync def g(): pass")
    assert (app.f.__name__, app.f.__doc__, str(inspect.signature(app.f))) == ("f", "Asks.", "(a: int, b=2)")
    assert pickle.loads(pickle.dumps(app.f)) is app.f
    assert inspect.iscoroutinefunction(app.g)


def test_keys_do_not_count_other_secrets_do_and_neither_reaches_a_file(tmp_path, path, load):
    app = load("""
        import dataclasses
        API_KEY = "hunter2-global"
        @dataclasses.dataclass
        class Config:
            api_key: str
        @store.cached
        def f(*given, **options): return bool(API_KEY), paid()
    """)
    calls = [
        lambda secret: app.f(api_key=secret),
        lambda secret: app.f(headers={"Authorization": "Bearer " + secret}),
        lambda secret: app.f([("x-api-key", secret)]),
        lambda secret: app.f(app.Config(secret)),
        lambda secret: app.f(key="sk-proj-" + secret),
        lambda secret: setattr(app, "API_KEY", secret) or app.f(),
    ]
    for call in calls:
        assert call("hunter2-a") == call("hunter2-b")
    for name in ("password", "token", "secret", "authorization"):
        assert app.f(**{name: "hunter2-a"}) == app.f(**{name: "hunter2-a"}) != app.f(**{name: "hunter2-b"})
    assert app.f("sk-proj-hunter2-a") != app.f("sk-proj-hunter2-b")
    assert app.f(api_key=None) != app.f(api_key="hunter2-a")
    assert not [file for file in tmp_path.glob("calls.db*") if b"hunter2" in file.read_bytes()]
    assert path.exists()
