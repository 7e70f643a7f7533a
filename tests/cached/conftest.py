import itertools
import subprocess
import sys
import textwrap
import types

import pytest

import canonid

from .support import counter

_serial = itertools.count()


@pytest.fixture(autouse=True)
def no_outer_run(monkeypatch):
    for variable in ("CANONID_STORE", "CANONID_MODE", "CANONID_RUN"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "calls.db"


@pytest.fixture
def store(path):
    with canonid.Store(path) as store:
        yield store


@pytest.fixture
def load(tmp_path, store, monkeypatch):
    """Runs source as a fresh module `app`, which has `store` and `paid()`, a count shared by all versions."""
    paid = counter(1)

    def load(source, name="app", has_file=True):
        source, file = textwrap.dedent(source), tmp_path / f"{name}_{next(_serial)}.py"
        module = types.ModuleType(name)
        vars(module).update(store=store, paid=paid)
        if has_file:
            file.write_text(source)
            module.__file__ = str(file)
        monkeypatch.setitem(sys.modules, name, module)
        exec(compile(source, str(file) if has_file else "<string>", "exec"), vars(module))
        return module

    return load


@pytest.fixture
def script(tmp_path):
    """Runs source as a program in the test's folder, and gives its output. `script.notes` has our messages."""

    def script(source, *arguments, name="main.py", python=sys.executable):
        (tmp_path / name).write_text(textwrap.dedent(source))
        done = subprocess.run(
            [python, "-B", name, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
        script.notes = [line for line in done.stderr.splitlines() if line.startswith("canonid: ")]
        assert (done.returncode, done.stderr.splitlines()) == (0, script.notes), done.stderr
        return done.stdout.strip()

    return script
