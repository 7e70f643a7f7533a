"""Secrets in an upstream's base URL."""

import base64
import json

import pytest

from .support import chat_body

TOKEN = "SECRET-0123456789abcdef"
BASES = {
    "path": f"http://HOST/v1/{TOKEN}/openai",
    "short segment": "http://HOST/SECRET/v1",
    "user": f"http://{TOKEN}@HOST/v1",
    "password": f"http://me:{TOKEN}@HOST/v1",
    "named parameter": f"http://HOST/v1?code={TOKEN}",
    "bare parameter": f"http://HOST/v1?{TOKEN}",
    "padded parameter": f"http://HOST/v1?{TOKEN}==",
}


def use(work, llm, base):
    work.env["OPENAI_BASE_URL"] = base.replace("http://HOST", llm.url).replace("HOST", llm.url.partition("//")[2])


def echo(status):
    return lambda it: it.reply(status, {**it.build()[0], "seen": [it.path, it.headers["authorization"]]})


@pytest.mark.parametrize("place", BASES)
def test_a_secret_is_sent_and_reaches_no_file_or_message(work, llm, place):
    use(work, llm, BASES[place])
    llm.script.extend([echo(200), echo(404), lambda request: setattr(request, "close_connection", True)])
    with work.serve() as proxy:
        path, login = json.loads(proxy.ask().body)["seen"]
        assert proxy.ask().status == 404
        shown = proxy.ask().error
    login = login and login.removeprefix("Basic ")
    assert "SECRET" in (base64.b64decode(login).decode() if login else path)
    with work.serve("replay", status=1) as proxy:
        assert proxy.ask().outcome == "hit"
        shown += proxy.ask("new").error
    shown += proxy.stderr + work.canonid("calls", "export").stdout + work.canonid("calls", "list", "run-1").stdout
    shown += work.canonid("compare", "run-1", "run-2", "--show-values", status=1).stdout
    kept = work.everything_written() + shown.encode()
    assert b"SECRET" not in kept
    assert not login or login.encode() not in kept


def test_deployments_keep_their_own_answers_and_their_names_in_them(work, llm):
    names = ["Model-3.1-8B-Instruct", "Model-3.1-70B-Instruct"]
    llm.script.extend(
        lambda request, name=name: request.reply(200, {**request.build()[0], "model": f"maker/{name}"})
        for name in names
    )
    for mode in ["cache", "replay"]:
        for name in names:
            use(work, llm, f"http://HOST/{name}/v1")
            with work.serve(mode) as proxy:
                assert json.loads(proxy.ask().body)["model"] == f"maker/{name}"
    assert {entry["name"] for entry in work.lines("list", "--json")} == {"POST /*/v1/chat/completions"}


def test_ordinary_words_and_versions_stay_readable(work, llm):
    use(work, llm, "http://HOST/compatible-mode/v1beta2/openai/")
    with work.serve() as proxy:
        proxy.ask()
    assert work.lines("export")[0]["request"]["path"] == "/compatible-mode/v1beta2/openai/chat/completions"


def test_a_url_has_one_key_through_either_of_two_upstreams(work, llm):
    use(work, llm, "http://HOST/gpt-4o/v1")
    with work.serve(repeats="same") as proxy:
        assert proxy.send(chat_body(), "/gpt-4o/v1/chat/completions", variable="ANTHROPIC_BASE_URL").outcome == "called"
        assert proxy.ask().outcome == "hit"


def test_a_base_url_in_the_code_is_hidden_and_keyed_as_in_the_environment(work, llm):
    with work.serve() as proxy:
        assert proxy.fetch(f"{llm.url}/gateway/{TOKEN}/chat/completions", chat_body()).outcome == "called"
    use(work, llm, f"http://HOST/gateway/{TOKEN}")
    with work.serve("replay") as proxy:
        assert proxy.ask().outcome == "hit"
    assert b"SECRET" not in work.everything_written()
