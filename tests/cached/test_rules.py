"""Programs that are run, edited and run again: each must print what it would without a cache, and pay only if it must."""

# ruff: noqa: E501

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

CACHED = "import canonid\ncached = canonid.Store('calls.db').cached\n"
PLAIN = "def cached(function=None, **options): return function or (lambda function: function)\n"
PAID = "import os\nfrom pathlib import Path\ndef paid(): os.write(2, b'<paid>')\n"
CASES = {}


def case(name, setup, result, files=(), call="f('x'), f('y')", options="", needs=None):
    """«a|b» is `a` before the edit and `b` after it. A file named `$NAME` is a variable."""
    function = f"\n@cached({options})\ndef f(q):\n    paid()\n    return {result}\nprint({call})\n"
    CASES[name] = needs, {"app.py": textwrap.dedent(setup) + function, **dict(files)}


def run(folder, files, side, prelude):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("OPENAI_", "ANTHROPIC_"))}
    for name, text in files.items():
        name, text = (re.sub("«(.*?)\\|(.*?)»", lambda match: match[side + 1], one, flags=re.S) for one in (name, text))
        if name.startswith("$"):
            environment[name[1:]] = text
        elif name:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes((prelude + PAID + text if name == "app.py" else text).encode())
    command = [sys.executable, "-B", "app.py"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


def succeeded(done):
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
    return done


P = {"p.txt": "«Grade|Judge»"}
CSV = {"x.csv": "a\n«1|2»\n", "y.csv": "a\n3\n"}
POOL = "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\npool.submit(int).result()\n"
LRU = "import functools\n@functools.lru_cache\n"
JINJA = "import jinja2\nenv = jinja2.Environment(loader=jinja2.FileSystemLoader('t'), %s)\n"

case("file", "", "open('p.txt').read()", P)
case("file in a folder's listing", "", "sorted(one.name for one in Path('d').glob('*'))", {"d/a": "", "d/«a|b»": ""})
case("file that appears", "", "os.path.exists('extra.txt')", {"«|extra.txt»": ""})
case(
    "file that could not be opened",
    "def h():\n try: return open('e').read()\n except OSError: return 0",
    "h()",
    {"«|e»": "1"},
)
case("file's size", "", "Path('p.txt').stat().st_size", {"p.txt": "a«|b»"})
case("file opened for update", "", "open('p.txt', 'r+').read()", P)
case("file from the working folder", "os.chdir('«a|b»')", "open(os.path.abspath('p')).read()", {"a/p": "a", "b/p": "b"})
case("file in a pool's thread", POOL, "pool.submit(lambda: open('p.txt').read()).result()", P)
case("file that a library reads in a thread", POOL, "pool.submit(Path('p.txt').read_text).result()", P)
case("file in an inner call", "@cached\ndef g(): return open('p.txt').read()\ng()", "g()", P)
case(
    "file in an inner call in a thread",
    POOL + "@cached\ndef g(): return open('p.txt').read()",
    "pool.submit(g).result()",
    P,
)
case(
    "file in an inner call that fails",
    "@cached\ndef g(): raise KeyError(open('p.txt').read())\ndef h():\n try: g()\n except KeyError as e: return e.args",
    "h()",
    P,
)
case(
    "file in a task",
    "import asyncio\nasync def g(): return await asyncio.to_thread(Path('p.txt').read_text)",
    "asyncio.run(g())",
    P,
)
case("file under lru_cache", LRU + "def h(name): return open(name).read()", "h('p.txt')", P)
case("file under a warm lru_cache", LRU + "def h(name): return open(name).read()\nh('p.txt')", "h('p.txt')", P)
case(
    "file under an lru_cache that two share",
    LRU + "def h(): return open('p.txt').read()\n@cached\ndef g(): return h()",
    "h()",
    P,
    "g(), f('x')",
)
case(
    "file under cachetools",
    "import cachetools\n@cachetools.cached({})\ndef h(name): return open(name).read()",
    "h('p.txt')",
    P,
    needs="cachetools",
)
case(
    "file under a warm cachetools",
    "import cachetools\n@cachetools.cached({})\ndef h(name): return open(name).read()\nh('p.txt')",
    "h('p.txt')",
    P,
    needs="cachetools",
)
case(
    "file in a lazy global",
    "_P = None\ndef h():\n global _P\n if _P is None: _P = open('p.txt').read()\n return _P",
    "h()",
    P,
)
case(
    "file in a dict of loaded files",
    "_C = {}\ndef h(name):\n if name not in _C: _C[name] = open(name).read()\n return _C[name]",
    "h('p.txt')",
    P,
)
case(
    "file under the user's memoizer",
    "def memo(g):\n c = {}\n def w(*a):\n  if a not in c: c[a] = g(*a)\n  return c[a]\n return w\n@memo\ndef h(n): return open(n).read()",
    "h('p.txt')",
    P,
)
case(
    "file in a cached_property",
    "import functools\nclass J:\n @functools.cached_property\n def p(self): return open('p.txt').read()\nj = J()",
    "q[0].p",
    P,
    "f([j, 1]), f([j, 2])",
)
case(
    "file in a lazy attribute",
    "class J:\n def __init__(self): self._p = None\n def p(self):\n  if self._p is None: self._p = open('p.txt').read()\n  return self._p\nj = J()",
    "j.p()",
    P,
)
case("file in linecache", "import linecache", "linecache.getline('p.txt', 1)", P)
case("file of another program", "import subprocess", "subprocess.run(['cat', 'p.txt'], capture_output=True).stdout", P)
case("file as an argument under a version", "", "open(q).read()", P, "f('p.txt')", "version=1")
case("module imported by name", "import importlib", "importlib.import_module('t' + 'ask').P", {"task.py": "P = «1|2»"})
case(
    "database",
    "import sqlite3\nwith sqlite3.connect('d.db') as db: db.execute('create table if not exists t as select 0 as a'); db.execute('update t set a = «1|2» where a != «1|2»')",
    "sqlite3.connect('d.db').execute('select * from t').fetchall()",
)
case("polars, by a computed name", "import polars", "polars.read_csv(f'{q}.csv')['a'][0]", CSV, needs="polars")
case(
    "polars, imported by the call",
    "def h():\n import polars\n return polars.scan_csv('*.csv').collect()['a'].sum()",
    "h()",
    CSV,
    needs="polars",
)
case(
    "polars under lru_cache",
    "import polars\n" + LRU + "def h(): return polars.read_csv('x.csv')",
    "h()['a'][0]",
    CSV,
    needs="polars",
)
case("pyarrow", "import pyarrow.csv", "pyarrow.csv.read_csv(q + '.csv').to_pylist()", CSV, needs="pyarrow")
case("duckdb", "import duckdb", "duckdb.sql(f\"select * from '{q}.csv'\").fetchall()", CSV, needs="duckdb")
case(
    "jinja include",
    JINJA % "",
    "env.get_template('a').render()",
    {"t/a": "{% include 'b' %}", "t/b": "«1|2»"},
    needs="jinja2",
)
case(
    "jinja without reloading",
    JINJA % "auto_reload=False" + "env.get_template('a')",
    "env.get_template('a').render()",
    {"t/a": "«1|2»"},
    needs="jinja2",
)
case(
    "jinja filter",
    JINJA % "" + "env.filters['g'] = lambda x: «1|2»",
    "env.from_string('{{ 0|g }}').render()",
    needs="jinja2",
)
case(
    "jinja setting",
    "import jinja2\nenv = jinja2.Environment(autoescape=«True|False»)",
    "env.from_string('{{ a }}').render(a='<')",
    needs="jinja2",
)
case(
    "property that only a template names",
    JINJA % "" + "class I:\n @property\n def label(self): return «1|2»",
    "env.get_template('a').render(i=I())",
    {"t/a": "{{ i.label }}"},
    needs="jinja2",
)
case(
    "attribute that only a format file names",
    "class I: label = «1|2»",
    "open('p').read().format(i=I())",
    {"p": "{i.label}"},
)
case("variable by a computed name", "", "os.getenv('M_' + q)", {"$M_x": "«1|2»"})
case("variable that appears", "", "'M_' + q in os.environ", {"«|$M_y»": "1"})
case("variables by a scan", "", "[v for k, v in os.environ.items() if k.startswith('M_')]", {"$M_1": "«1|2»"})
case("variable in a template", "", "os.path.expandvars('$M_1')", {"$M_1": "«1|2»"})
case("variable under lru_cache", LRU + "def h(name): return os.environ[name]", "h('M')", {"$M": "«1|2»"})
case(
    "variable that a client reads",
    "import openai",
    "str(openai.OpenAI(api_key='k').base_url)",
    {"$OPENAI_BASE_URL": "http://127.0.0.1:«1|2»"},
    needs="openai",
)
case(
    "variable in pydantic-settings",
    "import pydantic_settings as s\nclass S(s.BaseSettings, env_prefix='APP_'): model: str",
    "S().model",
    {"$APP_MODEL": "«a|b»"},
    needs="pydantic_settings",
)
case(
    "key that is no credential in pydantic-settings",
    "import pydantic_settings as s\nclass S(s.BaseSettings): sort_key: str",
    "S().sort_key",
    {"$SORT_KEY": "«a|b»"},
    needs="pydantic_settings",
)
case("global by name", "limit_x = limit_y = «1|2»", "globals()['limit_' + q]")
case("global in eval", "rate = «1|2»", "eval(bytes.fromhex('72617465'))")
case("lone getter's result", LRU + "def h(): return {'m': 1}\n«|h()['m'] = 2»", "h()['m']")
case(
    "lazy global that the program sets",
    "_P = None\ndef h():\n global _P\n if _P is None: _P = str(1)\n return _P\n«|_P = '2'»",
    "h()",
)
case(
    "order in an object",
    "import types\nC = types.SimpleNamespace(d=«{'a': 1, 'b': 2}|{'b': 2, 'a': 1}»)\nL = [C]",
    "list(L[0].d)",
)
case(
    "dataclass's order",
    "import dataclasses\n@dataclasses.dataclass(eq=«True|False»)\nclass M: a: int = 1",
    "M() == M()",
)
case(
    "attrs field",
    "import attrs\n@attrs.define\nclass M: a: int = attrs.field(default=1, repr=«True|False»)",
    "repr(M())",
    needs="attrs",
)
case(
    "msgspec option",
    "import msgspec\nclass M(msgspec.Struct, eq=«True|False»): a: int = 1",
    "M() == M()",
    needs="msgspec",
)
case(
    "computed field",
    "import pydantic\nclass M(pydantic.BaseModel):\n @pydantic.computed_field(alias='«a|b»')\n def c(self) -> int: return 1",
    "M().model_dump(by_alias=True)",
    needs="pydantic",
)
case(
    "schema hook's closure",
    "import pydantic\ndef make(labels):\n class M(pydantic.BaseModel): a: str = pydantic.Field(json_schema_extra=lambda s: s.update(enum=labels))\n return M\nM = make(['«a|b»'])",
    "M.model_json_schema()",
    needs="pydantic",
)
case(
    "union in an adapter",
    "import pydantic\nT = pydantic.TypeAdapter(«int|float» | «float|int»)",
    "T.validate_python('1')",
    needs="pydantic",
)
case(
    "neighbour of a lock", "import threading, types\nL = [types.SimpleNamespace(l=threading.Lock(), p=«1|2»)]", "L[0].p"
)
case("thread's own value", "import threading\nT = threading.local()\nT.p = «1|2»", "T.p")
case("text in memory", "import io\nT = io.StringIO('«a|b»')", "T.getvalue()")
case("Decimal that is no number", "from decimal import Decimal\nT = [Decimal('«NaN|Infinity»')]", "str(T)")
case(
    "retry's test of the result",
    "import tenacity\n@tenacity.retry(retry=tenacity.retry_if_result(lambda r: r < «1|2»))\ndef h(n): n.append(0); return len(n)",
    "h([])",
    needs="tenacity",
)
case("dependency on a value", "", "q + open('/proc/self/cwd/p.txt').read()", P, options="depends_on='«1|2»'")
case(
    "dependency on a folder",
    "",
    "open('/proc/self/cwd/d/e/p').read()",
    {"d/e/p": "«1|2»"},
    options="depends_on=Path('d')",
)
case("dependency on a function", "def version(): return «1|2»", "version()", options="version=1, depends_on=[version]")
case("precision of Decimal", "import decimal\ndecimal.getcontext().prec = «3|4»", "decimal.Decimal(1) / 3")
case(
    "how pandas prints",
    "import pandas\nT = pandas.DataFrame({'a': ['x' * 99]})\npandas.set_option('display.max_colwidth', «20|30»)",
    "str(T)",
    needs="pandas",
)
case(
    "package installed from a folder",
    "import sys\nsys.path.insert(0, 'v')\nimport lib",
    "lib.g()",
    {
        "v/lib.py": "def g(): return «1|2»",
        "v/lib-1.dist-info/RECORD": "lib.py,«a|b»,",
        "v/lib-1.dist-info/direct_url.json": "{}",
    },
)
case(
    "order of a class's members", "class C: «a = 1; b = 2|b = 2; a = 1»", "[name for name in vars(C) if len(name) == 1]"
)
case(
    "case of singledispatch",
    "import functools\n@functools.singledispatch\ndef h(x): pass\n@h.register\ndef _(x: str): return «1|2»",
    "h(q)",
)
case("subclass that no code names", "class B: pass\nclass C(B): p = «1|2»", "B.__subclasses__()[0].p")
case("module from sys.modules", "import sys, task", "sys.modules['task'].P", {"task.py": "P = «1|2»"})
case(
    "file in a cache that returns early",
    "_C = {}\ndef h(n):\n if n in _C: return _C[n]\n _C[n] = open(n).read()\n return _C[n]",
    "h('p.txt')",
    P,
)
case("time zone", "import time", "time.localtime(0).tm_hour", {"$TZ": "«UTC0|JST-9»"})
case("polars expression", "import polars\nE = polars.lit(«1|2»)", "polars.select(E).item()", needs="polars")
STALE = list(CASES)

case(
    "another argument's file",
    "",
    "open(q).read()",
    {"x": "1", "y": "2", "z": "«1|2»"},
    "«f('z') and f('x')|f('x')», f('y')",
)
case(
    "another key's file under lru_cache",
    LRU + "def h(n): return open(n).read()",
    "h(q)",
    {"x": "1", "y": "2", "z": "«1|2»"},
    "«f('z') and f('x')|f('x')», f('y')",
)
case(
    "another worker's file",
    POOL.replace("(1)", "(3)") + "import time\n",
    "time.sleep(0.1) or open(q).read()",
    {"x": "1", "y": "2", "z": "«1|2»"},
    "list(pool.map(f, '«xyz|xy»'))[:2]",
)
case("line ends", "", "open('p.txt').read()", {"p.txt": "a«\n|\r\n»b"})
case(
    "output in a folder that the call makes",
    "def h(q):\n os.makedirs('out', exist_ok=True)\n Path('out', q).write_text(q)\n return Path('out', q).read_text()",
    "h(q)",
)
case(
    "temporary folder",
    "import tempfile\ndef h(q):\n with tempfile.TemporaryDirectory() as d: Path(d, q).write_text(q); return os.listdir(d)",
    "h(q)",
)
case(
    "log's handler and traceback",
    "import logging\nlogging.basicConfig(filename='log')\ndef h():\n try: 1 / 0\n except Exception: logging.exception('')\n# «a|b»",
    "h()",
)
case("open log", "log = open('log', 'a')", "log.write(q)")
case(
    "ignored file and variable",
    "",
    "bool(open('p.txt').read() + os.getenv('M_' + q, ''))",
    {**P, "$M_x": "«1|2»"},
    options="ignore=[Path('p.txt'), 'M_x']",
)
case("file that the source names under a version", "", "bool(open('p.txt').read())", P, options="version=1")
case("key in a .env file", "", "open('.env').readline()", {".env": "M=1\nOPENAI_API_KEY=«a|b»\n"})
case("key in a variable or a global", "KEY = 'sk-«a|b»'", "len(KEY + os.environ['HF_TOKEN'])", {"$HF_TOKEN": "«a|b»"})
case(
    "machine's variables",
    "import shutil",
    "bool(shutil.get_terminal_size() and dict(os.environ))",
    {"$COLUMNS": "«80|90»", "$SHLVL": "«1|2»"},
)
case(
    "lazy client",
    "import openai\n_c = None\ndef c():\n global _c\n if _c is None: _c = openai.OpenAI(api_key='k')\n return _c",
    "str(c().base_url)",
    needs="openai",
)
case("pure helper under lru_cache", LRU + "def h(q): return q\nh('«a|b»')", "h(q)")
case("shared generator", "import random", "random.random() < 2")
case(
    "limiters and streams",
    "import asyncio, sys, threading\nL = [asyncio.Semaphore(«1|2»), threading.Semaphore(«1|2»), sys.stderr]",
    "len(L)",
)
case(
    "package from pip --target",
    "import sys\nsys.path.insert(0, 'vendor')\nimport lib",
    "lib.g()",
    {"vendor/lib/__init__.py": "n = []\ndef g(): n.append(1)", "vendor/lib-1.dist-info/RECORD": "lib/__init__.py,,"},
)
case(
    "row of a data set",
    "import datasets\nrows = datasets.Dataset.from_dict({'a': [1, 2]})\ndatasets.disable_progress_bars()",
    "{'b': q['a']}",
    call="rows.map(lambda row: f(row), new_fingerprint='n')['b'][:]",
    needs="datasets",
)
case("numpy's functions", "from numpy import add, mean", "float(add(mean([1]), 1))", needs="numpy")
case(
    "the user's rate limiter",
    "import time\nclass RateLimiter:\n def wait(self): self.last = time.time()\nlimiter = RateLimiter()",
    "limiter.wait()",
)


@pytest.mark.parametrize("name", CASES)
def test_an_edit_misses_only_if_it_matters(tmp_path, name):
    needs, files = CASES[name]
    if needs:
        pytest.importorskip(needs)
    first = succeeded(run(tmp_path / "a", files, 0, CACHED))
    (tmp_path / "a").rename(tmp_path / "b")
    if name in STALE:
        again = succeeded(run(tmp_path / "b", files, 0, CACHED))
        assert again.stdout == first.stdout and "<paid>" not in again.stderr, again.stderr
    edited = succeeded(run(tmp_path / "b", files, 1, CACHED))
    assert edited.stdout == succeeded(run(tmp_path / "c", files, 1, PLAIN)).stdout
    assert edited.stdout != first.stdout if name in STALE else "<paid>" not in edited.stderr, edited.stderr


@pytest.mark.parametrize(
    ("setup", "result", "words"),
    [
        ("import random\nrandom.seed(1)", "random.random()", r"random.random draws .* ignore=\['random.random'\]"),
        ("import numpy\nG = numpy.random.default_rng(1)", "G.random()", r"G is a .*Generator.* ignore=\['G'\]"),
        ("F = {'rows': open('app.py')}", "F['rows'].readline()", r"F.rows is a .*open file.* ignore=\['F.rows'\]"),
        ("import multiprocessing as m", "m.Pool(1).apply(Path('a').read_text)", "other processes.*depends_on"),
    ],
)
def test_what_cannot_be_seen_is_refused_before_it_is_paid_for(tmp_path, setup, result, words):
    source = f"{setup}\n@cached\ndef f():\n    paid()\n    return {result}\nf()"
    refused = run(tmp_path, {"app.py": source}, 0, CACHED)
    assert re.search(f"TypeError: .*{words}", refused.stderr) and "<paid>" not in refused.stderr


@pytest.mark.parametrize(
    "getter",
    [
        "_c = None\ndef chat():\n global _c\n if _c is None: _c = list('a')\n return _c",
        "import functools\n@functools.cache\ndef chat(): return []",
    ],
)
def test_a_lazy_value_that_calls_change_never_makes_a_later_run_differ(tmp_path, getter):
    files = {"app.py": f"{getter}\n@cached\ndef f(q): return chat().append(q) or len(chat())\nprint(f(1), f(2), f(3))"}
    assert len({run(tmp_path, files, 0, prelude).stdout for prelude in (CACHED, CACHED, CACHED, PLAIN)}) == 1


def test_a_result_that_names_the_projects_folder_stays_there(tmp_path):
    files = {"app.py": "HERE = Path(__file__).resolve().parent\n@cached\ndef f(): return str(HERE)\nprint(f())"}
    run(tmp_path / "a", files, 0, CACHED)
    (tmp_path / "a").rename(tmp_path / "b")
    assert Path(run(tmp_path / "b", files, 0, CACHED).stdout.strip()).name == "b"


def test_the_shared_corpus_holds_in_full(shared):
    pytest.importorskip("langchain_openai")
    scorer = shared / "functions/score.py"
    done = subprocess.run([sys.executable, "-B", scorer], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
