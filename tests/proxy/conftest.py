import shutil

import pytest
from mock_llm import MockLLM, make_certificate

from .support import Workspace


@pytest.fixture
def llm():
    with MockLLM() as server:
        yield server


@pytest.fixture
def work(command, llm, tmp_path):
    return Workspace(command, llm, tmp_path)


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    return make_certificate(tmp_path_factory.mktemp("tls"), "files.example.test")


@pytest.fixture
def secure(work, certificate):
    """A second mock, which speaks TLS and which the user trusts."""
    work.env["SSL_CERT_FILE"] = str(certificate)
    with MockLLM().secure(certificate) as server:
        yield server
