import pytest
from mock_llm import MockLLM

from .support import Workspace


@pytest.fixture
def llm():
    with MockLLM() as server:
        yield server


@pytest.fixture
def work(command, llm, tmp_path):
    return Workspace(command, llm, tmp_path)
