"""Which edits to a program make its cached function miss."""

# ruff: noqa: E501

import re
from pathlib import Path

import pytest

# Each case is a program with `<before|after>` at the edit. `run()` or else `f()` makes the call.
STALE = {
    "body": "@store.cached\ndef f(): return ['<a|b>', paid()]",
    "number type": "@store.cached\ndef f(): return [<1|1.0>, paid()]",
    "docstring": "@store.cached\ndef f():\n '<a|b>'\n return paid()",
    "prompt": "P = '<a|b>'\n@store.cached\ndef f(): return P, paid()",
    "config": "C = {'m': {'t': [<0|1>]}}\n@store.cached\ndef f(): return len(C), paid()",
    "dict order": "C = <{'a': 1, 'b': 2}|{'b': 2, 'a': 1}>\n@store.cached\ndef f(): return list(C), paid()",
    "default": "@store.cached\ndef f(t=<0|1>): return paid()",
    "infinity": "C = {'t': <1e999|-1e999>}\n@store.cached\ndef f(): return len(C), paid()",
    "helper": "def h(): return '<a|b>'\n@store.cached\ndef f(): return h(), paid()",
    "helper defined later": "@store.cached\ndef f(): return h(), paid()\ndef h(): return '<a|b>'",
    "helper's global": "P = '<a|b>'\ndef g(): return P\ndef h(): return g()\n@store.cached\ndef f(): return h(), paid()",
    "helper's default": "def h(p='<a|b>'): return p\n@store.cached\ndef f(): return h(), paid()",
    "helper's keyword default": "def h(*, p='<a|b>'): return p\n@store.cached\ndef f(): return h(), paid()",
    "helper's closure": "def make(p): return lambda: p\nh = make('<a|b>')\n@store.cached\ndef f(): return h(), paid()",
    "helper's attribute": "def h(): pass\nh.p = '<a|b>'\n@store.cached\ndef f(): return h.p, paid()",
    "helper's annotation": "def tool(x: <int|str>): pass\n@store.cached\ndef f(): return bool(tool), paid()",
    "mutual recursion": "def g(n): return n and h(n - 1)\ndef h(n): return g(n) or <1|2>\n@store.cached\ndef f(): return g(2), paid()",
    "own default in recursion": "@store.cached\ndef f(n, t=<0|1>): return f(0) if n else paid()\ndef run(): return f(1, 5)",
    "lambdas on one line": "a, b = lambda: 1, lambda: <2|3>\n@store.cached\ndef f(): return b(), paid()",
    "helper in a table": "def h(): return <1|2>\nT = {'x': [h]}\n@store.cached\ndef f(): return T['x'][0](), paid()",
    "lambda in a table": "T = {'x': lambda: <1|2>}\n@store.cached\ndef f(): return T['x'](), paid()",
    "partial": "import functools\nh = functools.partial(max, <1|2>)\n@store.cached\ndef f(): return h(0), paid()",
    "lru_cache": "import functools\n@functools.lru_cache\ndef h(): return <1|2>\n@store.cached\ndef f(): return h(), paid()",
    "contextmanager": "import contextlib\n@contextlib.contextmanager\ndef h(): yield <1|2>\n@store.cached\ndef f():\n with h(): return paid()",
    "singledispatch": "import functools\n@functools.singledispatch\ndef h(x): return <1|2>\n@store.cached\ndef f(): return h(0), paid()",
    "cached helper": "@store.cached\ndef h(): return <1|2>\n@store.cached\ndef f(): return h(), paid()",
    "helper's version": "@store.cached(version=<1|2>)\ndef h(): return 0\n@store.cached\ndef f(): return h(), paid()",
    "decorator": "import functools\ndef d(g):\n @functools.wraps(g)\n def w(): return g(), <1|2>\n return w\n@store.cached\n@d\ndef f(): return paid()",
    "under a decorator": "def d(g): return lambda: g()\n@store.cached\n@d\ndef f(): return <1|2>, paid()",
    "comprehension": "P = '<a|b>'\n@store.cached\ndef f(): return [[P for _ in 'x'] for _ in 'y'], paid()",
    "inner class": "P = '<a|b>'\n@store.cached\ndef f():\n class C: p = P\n return C.p, paid()",
    "either object": "class A: p = '<a|b>'\nclass B: p = 0\n@store.cached\ndef f(c=1): return (A if c else B).p, paid()",
    "shadowed built-in": "<|def len(x): return 0>\n@store.cached\ndef f(): return len('a'), paid()",
    "another library function": "from math import <floor|ceil> as g\n@store.cached\ndef f(): return g(0.5), paid()",
    "bound str method": "h = '<a|b>{}'.format\n@store.cached\ndef f(): return h(1), paid()",
    "str method": "h = str.<upper|lower>\n@store.cached\ndef f(): return h('a'), paid()",
    "itemgetter": "import operator\nh = operator.itemgetter(<0|1>)\n@store.cached\ndef f(): return h('ab'), paid()",
    "pattern": "import re\nP = re.compile('<a|b>')\n@store.cached\ndef f(): return bool(P.match('a')), paid()",
    "template": "import string\nP = string.Template('<a|b>')\n@store.cached\ndef f(): return P.substitute(), paid()",
    "beside a lock": "import threading\nC = {'l': threading.Lock(), 'p': '<a|b>'}\n@store.cached\ndef f(): return C['p'], paid()",
    "cycle": "C = ['<a|b>']\nC.append(C)\n@store.cached\ndef f(): return C[0], paid()",
    "read-only view": "import types\nC = types.MappingProxyType({'p': '<a|b>'})\n@store.cached\ndef f(): return C['p'], paid()",
    "context variable": "import contextvars\nV = contextvars.ContextVar('v')\nV.set('<a|b>')\n@store.cached\ndef f(): return V.get(), paid()",
    "globals()": "P = '<a|b>'\n@store.cached\ndef f(): return globals()['P'], paid()",
    "class attribute": "class C: P = '<a|b>'\n@store.cached\ndef f(): return C.P, paid()",
    "inherited attribute": "class B: P = '<a|b>'\nclass C(B): pass\n@store.cached\ndef f(): return C.P, paid()",
    "getattr": "class C: P = '<a|b>'\n@store.cached\ndef f(): return getattr(C, 'P'), paid()",
    "format field": "class C: P = '<a|b>'\n@store.cached\ndef f(): return '{c.P}'.format(c=C), paid()",
    "format field in a global": "class C: P = '<a|b>'\nT = '{c.P}'\n@store.cached\ndef f(): return T.format(c=C), paid()",
    "special attribute": "class C: __prompt__ = '<a|b>'\n@store.cached\ndef f(): return C.__prompt__, paid()",
    "library function in a class": "import json\nclass C: h = staticmethod(json.<dumps|loads>)\n@store.cached\ndef f(): return C.h('1'), paid()",
    "class in a table": "class C:\n def __init__(self): self.p = <1|2>\nT = {'c': C}\n@store.cached\ndef f(): return T['c']().p, paid()",
    "enum without a digest": "import enum\nclass E(enum.Enum): A, B = <1|2>, object()\n@store.cached\ndef f(): return E.A.value, paid()",
    "class method": "class C:\n P = '<a|b>'\n @classmethod\n def h(cls): return cls.P\n@store.cached\ndef f(): return C.h(), paid()",
    "constructor": "class C:\n def __init__(self): self.p = <1|2>\n@store.cached\ndef f(): return C().p, paid()",
    "instance": "class C: pass\nc = C()\nc.p = '<a|b>'\n@store.cached\ndef f(): return c.p, paid()",
    "instance with a lock": "import threading\nclass C:\n def h(self): return self.p\nc = C()\nc.l, c.p = threading.Lock(), '<a|b>'\n@store.cached\ndef f(): return c.h(), paid()",
    "instance's __call__": "class C:\n def __call__(self): return <1|2>\nc = C()\n@store.cached\ndef f(): return c(), paid()",
    "library's hook": "import json\nclass E(json.JSONEncoder):\n def default(self, o): return <1|2>\n@store.cached\ndef f(): return json.dumps(f, cls=E), paid()",
    "enum": "import enum\nclass E(enum.Enum): A = <1|2>\n@store.cached\ndef f(): return E.A.value, paid()",
    "self's attribute": "class C:\n P = '<a|b>'\n @store.cached\n def f(self): return self.P, paid()\nf = C().f",
    "self's method": "class C:\n def h(self): return <1|2>\n @store.cached\n def f(self): return self.h(), paid()\nf = C().f",
    "self's property": "class C:\n p = property(lambda self: <1|2>)\n @store.cached\n def f(self): return self.p, paid()\nf = C().f",
    "ignored self's class": "class C:\n P = '<a|b>'\n @store.cached(ignore=['self'])\n def f(self): return self.P, paid()\nf = C().f",
    "override": "class B:\n @store.cached\n def f(self): return self.h(), paid()\nclass C(B):\n def h(self): return <1|2>\nf = C().f",
    "super": "class B:\n def h(self): return <1|2>\nclass C(B):\n @store.cached\n def f(self): return super().h(), paid()\nf = C().f",
    "argument's method": "import dataclasses\n@dataclasses.dataclass\nclass I:\n x: int\n def show(self): return <1|2>\n@store.cached\ndef f(items): return items['a'][0].show(), paid()\ndef run(): return f({'a': [I(1)]})",
    "argument's __str__": "import dataclasses\n@dataclasses.dataclass\nclass I:\n x: int\n def __str__(self): return '<a|b>'\n@store.cached\ndef f(i): return f'{i}', paid()\ndef run(): return f(I(1))",
    "tool's body": "def tool(): return <1|2>\n@store.cached\ndef f(tools): return tools[0](), paid()\ndef run(): return f([tool])",
    "callback": "@store.cached\ndef f(g): return g(), paid()\ndef run(): return f(lambda: <1|2>)",
    "field factory": "import dataclasses as d\n@d.dataclass\nclass C: x: list = d.field(default_factory=lambda: [<1|2>])\n@store.cached\ndef f(): return C().x, paid()",
    "version": "@store.cached(version=<1|2>)\ndef f(): return paid()",
    "closure under a version": "def make(p):\n @store.cached(version=1, ignore=['paid'])\n def f(): return p, paid()\n return f\nf = make('<a|b>')",
    "global named as an ignored argument": "c = '<a|b>'\ndef h(): return c\n@store.cached(ignore=['c'])\ndef f(c=0): return h(), paid()",
}
STALE_WITH_PYDANTIC = {
    "description": "class A(BaseModel): x: int = Field(description='<a|b>')\n@store.cached\ndef f(): return bool(A), paid()",
    "return type": "class A(BaseModel): x: <int|str>\n@store.cached\ndef f() -> 'list[A]': return paid()",
    "validator": "class A(BaseModel):\n x: int\n @field_validator('x')\n def v(cls, x): return <1|2>\nclass B(BaseModel): a: list[A]\n@store.cached\ndef f(): return bool(B), paid()",
    "model without a digest": "import random\nclass A(BaseModel):\n x: int = Field(description='<a|b>')\n r: object = random.Random()\n@store.cached(ignore=['A.r'])\ndef f(): return bool(A), paid()",
    "adapter": "class A(BaseModel): x: <int|str>\nT = TypeAdapter(list[A])\n@store.cached\ndef f(): return bool(T), paid()",
}
FRESH = {
    "comment": "@store.cached\ndef f():\n <# a|# b\n\n # c>\n return paid()",
    "layout": "@store.cached\ndef f(): return <max(paid(), 0), 'a'|(max(\n  paid(),\n  0x0,\n), \"a\")>",
    "moved": "<|\n\nimport os\n\n>@store.cached\ndef f(): return paid()",
    "docstring's indentation": "@store.cached\ndef f():\n< '''a\n b'''\n |    '''a\n    b'''\n    >return paid()",
    "helper's comment": "def h(): return 1 <# a|# b>\n@store.cached\ndef f(): return h(), paid()",
    "other function": "def g(): return <1|2>\n@store.cached\ndef f(): return paid()",
    "other global": "Q = <1|2>\n@store.cached\ndef f(): return paid()",
    "other attribute": "import argparse\na = argparse.Namespace(m=1, out='<a|b>')\n@store.cached\ndef f(): return a.m, paid()",
    "other class attribute": "class C: P, Q = 1, <1|2>\n@store.cached\ndef f(): return C.P, paid()",
    "other method": "class C:\n def report(self): return <1|2>\n @store.cached\n def f(self): return paid()\nf = C().f",
    "overridden default": "@store.cached\ndef f(t=<0|1>): return paid()\ndef run(): return f(5)",
    "ignored global": "P = <1|2>\ndef h(): return P\n@store.cached(ignore=['P'])\ndef f(): return bool(h()), paid()",
    "ignored helper": "def log(): return <1|2>\n@store.cached(ignore=['log'])\ndef f(): return bool(log()), paid()",
    "ignored by a helper": "P = <1|2>\n@store.cached(ignore=['P'])\ndef h(): return bool(P)\n@store.cached\ndef f(): return h(), paid()",
    "under a version": "P = <1|2>\ndef h(): return <1|2>\n@store.cached(version='v1')\ndef f(): return bool(P + h() + <1|2>), paid()",
    "under a helper's version": "@store.cached(version=1)\ndef h(): return bool(<1|2>)\n@store.cached\ndef f(): return h(), paid()",
    "stub": "@store.cached<|(stub=str)>\ndef f(): return paid()",
    "ignored generator": "import random\nR = random.Random(<1|2>)\n@store.cached(ignore=['R'])\ndef f(): return R.random() < 2, paid()",
    "logger": "import logging\nL = logging.getLogger('<a|b>')\n@store.cached\ndef f(): return L.debug(''), paid()",
}


def answers(load, case, has_file=True):
    """The answers from the program before the edit, before it again, and after it."""
    for side in (0, 0, 1):
        module = load(_edited(case, side), has_file=has_file)
        yield (vars(module).get("run") or module.f)()


def _edited(case, side):
    return re.sub(r"<([^<>|]*)\|([^<>|]*)>", lambda match: match[side + 1], case)


@pytest.mark.parametrize("has_file", [True, False], ids=["file", "no source"])
@pytest.mark.parametrize("case", STALE)
def test_an_edit_that_could_change_the_answer_misses(load, case, has_file):
    first, again, edited = answers(load, STALE[case], has_file)
    assert first == again != edited


@pytest.mark.parametrize("case", STALE_WITH_PYDANTIC)
def test_an_edited_model_misses(load, case):
    pytest.importorskip("pydantic")
    first, again, edited = answers(load, "from pydantic import *\n" + STALE_WITH_PYDANTIC[case])
    assert first == again != edited


@pytest.mark.parametrize(
    ("package", "case"),
    [
        ("numpy", "import numpy\nG = numpy.array([<1|2>])\n@store.cached\ndef f(): return int(G[0]), paid()"),
        (
            "pandas",
            "import pandas\nG = pandas.DataFrame({'q': ['<a|b>', None]})\n@store.cached\ndef f(): return G.q[0], paid()",
        ),
        (
            "polars",
            "import polars\nG = polars.DataFrame({'q': ['<a|b>']})\n@store.cached\ndef f(): return G['q'][0], paid()",
        ),
        (
            "jinja2",
            "import jinja2\nG = jinja2.Template('<a|b> {{ q }}')\n@store.cached\ndef f(): return G.render(q=1), paid()",
        ),
        (
            "langchain_core",
            "from langchain_core.prompts import ChatPromptTemplate as T\nG = T.from_template('<a|b> {q}')\n@store.cached\ndef f(): return G.invoke({'q': 1}).to_string(), paid()",
        ),
        (
            "tenacity",
            "import tenacity\n@store.cached\n@tenacity.retry(stop=tenacity.stop_after_attempt(2))\ndef f(): return <1|2>, paid()",
        ),
    ],
    ids=lambda value: value if value.isidentifier() else "",
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_an_edit_inside_a_librarys_object_misses(load, package, case):
    pytest.importorskip(package)
    first, again, edited = answers(load, case)
    assert first == again != edited


@pytest.mark.parametrize("case", FRESH)
def test_any_other_edit_hits(load, case):
    first, again, edited = answers(load, FRESH[case])
    assert first == again == edited


def test_a_comment_does_not_count_without_source_either(load):
    first, _, edited = answers(load, FRESH["comment"], has_file=False)
    assert first == edited


def test_a_file_edited_after_import_does_not_lend_its_key_to_the_old_code(load):
    source = "@store.cached\ndef f(): return 'old'"
    old = load(source)
    with open(old.__file__, "w") as file:
        file.write(source.replace("old", "new"))
    assert old.f() == "old"
    assert load(source.replace("old", "new")).f() == "new"


def test_a_comment_added_after_import_still_hits(load):
    source = "@store.cached\ndef f(): return paid()"
    module = load(source)
    with open(module.__file__, "w") as file:
        file.write("# a comment\n\n" + source)
    assert module.f() == load(source).f()


@pytest.mark.parametrize(
    ("top", "inside"),
    [
        ("import prompts", "text = prompts.TEXT"),
        ("import prompts", "text = prompts.make()"),
        ("import prompts", "text = getattr(prompts, 'TEXT')"),
        ("from prompts import make", "text = make()"),
        ("", "from prompts import TEXT as text"),
        ("", "import prompts; text = prompts.make()"),
    ],
)
def test_an_edit_in_another_module_misses_in_the_next_process(script, tmp_path, top, inside):
    source = f"""
        import canonid, os
        {top}
        @canonid.Store().cached
        def f():
            {inside}
            return text, os.getpid()
        print(f())
    """
    outputs = []
    for text in "aab":
        (tmp_path / "prompts.py").write_text(f"TEXT = {text!r}\ndef make(): return TEXT\n")
        outputs.append(script(source))
    assert outputs[0] == outputs[1]
    assert outputs[2].startswith("('b'")


def test_a_module_that_only_the_call_can_import_is_never_stale(script, tmp_path):
    source = """
        import canonid, sys, warnings
        warnings.simplefilter("ignore")
        @canonid.Store().cached(ignore=["path"])
        def f():
            sys.path.append("lib")
            import prompts
            return prompts.TEXT
        print(f())
    """
    (tmp_path / "lib").mkdir()
    for text in "ab":
        (tmp_path / "lib/prompts.py").write_text(f"TEXT = {text!r}")
        assert script(source) == text


@pytest.mark.parametrize("package", ["pandas", "polars"])
def test_a_data_frame_hits_in_the_next_process(script, package):
    pytest.importorskip(package)
    source = f"""
        import canonid, os, {package}
        ROWS = {package}.DataFrame(dict(q=["a", None], n=[1.5, 2.5]))
        f = canonid.Store().cached(lambda i: (ROWS["q"][i], os.getpid()))
        print(f(0), f(0))
    """
    assert script(source) == script(source)


def test_two_scripts_with_one_version_do_not_share_answers(script):
    source = "import canonid\n@canonid.Store().cached(version=1)\ndef ask(): return {!r}\nprint(ask())"
    assert [script(source.format(name), name=f"{name}.py") for name in "ab"] == ["a", "b"]


def test_a_key_is_fixed_for_good(script):
    """Each Python that runs this must give this key. If it changes, the recordings that users have kept miss."""
    key = script(Path(__file__).with_name("portable.py").read_text(encoding="utf-8"), "calls.db")
    assert key == "6d84acceee1eb93c3ee3d77e2813d4f663beb3cb2646c8998afc8e4928091747"


def test_python_dash_c(script):
    source = """
        import subprocess, sys
        code = "import canonid, os\\n@canonid.Store().cached\\ndef f(): return '%s', os.getpid()\\nprint(f())"
        for text in "aab":
            subprocess.run([sys.executable, "-c", code % text], check=True)
    """
    first, again, edited = script(source).splitlines()
    assert first == again
    assert edited.startswith("('b'")
