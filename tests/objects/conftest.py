import sys
import textwrap
import types

import pytest


@pytest.fixture
def load(monkeypatch):
    """Runs source as a module, replacing any earlier one of that name as an edit and a restart would."""

    def load(source, name="application"):
        module = types.ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec(textwrap.dedent(source), vars(module))
        return module

    return load
