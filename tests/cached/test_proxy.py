"""`store.proxy()` and the fixtures, through the real SDKs."""

import asyncio
import os
import sqlite3
import subprocess
import sys
import textwrap
import urllib.error
import urllib.request
from pathlib import Path

import mock_llm
import pytest

import canonid
from canonid._calls.proxy import without_proxy

openai = pytest.importorskip("openai")
anthropic = pytest.importorskip("anthropic")
HELLO = [{"role": "user", "content": "hello"}]


@pytest.fixture
def llm(monkeypatch):
    with mock_llm.MockLLM() as llm:
        for variable, value in llm.env.items():
            monkeypatch.setenv(variable, value)
        yield llm


def chat(**options):
    with openai.OpenAI(max_retries=0) as client:
        return client.chat.completions.create(model="m", messages=HELLO, **options).choices[0].message.content


async def message():
    async with (
        anthropic.AsyncAnthropic() as client,
        client.messages.stream(model="m", max_tokens=9, messages=HELLO) as stream,
    ):
        return await stream.get_final_text()


def test_clients_in_the_block_use_the_store(path, llm, monkeypatch):
    outside = dict(os.environ)
    with canonid.Store(path) as store, store.proxy() as proxy:
        assert (
            proxy.url() == proxy.env["OPENAI_BASE_URL"] == os.environ["OPENAI_BASE_URL"] != llm.env["OPENAI_BASE_URL"]
        )
        recorded = [chat(), chat(), asyncio.run(message())]
    assert dict(os.environ) == outside and len(set(recorded)) == llm.calls == 3
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with canonid.Store(path, "replay") as store, store.proxy(upstreams=llm.upstreams):
        assert [chat(), chat(), asyncio.run(message())] == recorded
    with canonid.Store(path, "stub") as store, store.proxy():
        assert "stub" in chat(seed=1)
    assert llm.calls == 3 and "OPENAI_API_KEY" not in os.environ


def test_two_blocks_of_one_run_go_on_counting_repeats(path, llm):
    for mode in ("cache", "replay"):
        with canonid.Store(path, mode) as store:
            for expected in ("answer 1", "answer 2"):
                with store.proxy():
                    assert chat() == expected


def test_options(store, llm):
    with store.proxy(repeats="same", ignore=["user"], ignore_headers="x-trace"):
        assert chat(user="a", extra_headers={"x-trace": "1"}) == chat(user="b", extra_headers={"x-trace": "2"})
    for options in ({"repeats": "often"}, {"ignore": ["a["]}, {"upstreams": {"OPENAI_BASE_URL": "nonsense"}}):
        with pytest.raises(ValueError):
            store.proxy(**options).__enter__()


def test_a_swallowed_miss_or_a_bypassed_proxy_fails_the_block(path, llm):
    store = canonid.Store(path, "replay")
    with pytest.raises(canonid.ReplayMiss, match="no recording"), store.proxy(), pytest.raises(openai.BadRequestError):
        chat()
    with pytest.raises(canonid.ReplayMiss, match="saw no call"), store.proxy():
        pass
    assert llm.calls == 0


JUDGE = """
    import canonid, openai, anthropic, pydantic
    store = canonid.Store(mode=MODE)
    client = openai.OpenAI()

    class Answer(pydantic.BaseModel):
        score: int

    @store.cached
    def chat(text):
        return client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])

    @store.cached
    def parsed(text):
        return client.chat.completions.parse(model=text, messages=[], response_format=Answer)

    @store.cached
    def message(text):
        return anthropic.Anthropic().messages.create(model=text, max_tokens=9, messages=[])

    direct = store.cached(client.chat.completions.create, ignore=["self"])
"""


def test_the_sdks_own_objects_come_back_in_another_process(script, llm, path):
    calls = """
    import os
    with canonid.Store("stubs.db", "stub").proxy() if MODE == "cache" else open(os.devnull) as proxy:
        upstream, client = client, openai.OpenAI()
        results = [parsed("a")]
    client = upstream
    results += [chat("a"), message("a"), direct(model="m", messages=[])]
    assert type(results[0].choices[0].message.parsed) is Answer
    print([(type(result), result, result.model_fields_set.__len__(), result._request_id) for result in results])
    """
    recorded = script((JUDGE + calls).replace("MODE", "'cache'"))
    assert "answer 3" in recorded
    assert script((JUDGE + calls).replace("MODE", "'replay'")) == recorded
    assert llm.calls == 3


def test_a_class_from_a_library_that_the_function_imports_itself(script, llm):
    source = """
        import canonid
        @canonid.Store().cached
        def chat():
            import openai
            return openai.OpenAI().chat.completions.create(model="m", messages=[])
        print(chat())
    """
    assert script(source) == script(source)
    assert llm.calls == 1


def test_the_fixtures_give_each_test_its_own_run(tmp_path, llm):
    source = """
        import contextlib, openai, os

        def chat(text):
            reply = openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": text}])
            return reply.choices[0].message.content

        def test_first(canonid_proxy):
            assert chat("a") == "answer 1"

        def test_second(canonid_proxy):
            assert (chat("a"), chat("a")) == ("answer 1", "answer 2")

        def test_swallows(canonid_store):
            with contextlib.suppress(Exception):
                canonid_store.cached(lambda text: text)(os.environ["TEXT"])
    """
    (tmp_path / "test_app.py").write_text(textwrap.dedent(source))
    (tmp_path / "pytest.ini").write_text("[pytest]\ncanonid_store = recorded/calls.db\n")

    def run(text, *options):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "canonid.pytest_plugin", *options]
        env = {**os.environ, "TEXT": text, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        env["PYTHONPATH"] = str(Path(canonid.__file__).parent.parent)
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert run("a").returncode == 0
    replay = run("b", "--canonid-mode=replay")
    assert replay.returncode == 1 and "3 passed, 1 error" in replay.stdout and "had no recording" in replay.stdout
    assert llm.calls == 2
    database = sqlite3.connect(tmp_path / "recorded/calls.db")
    statuses = dict(database.execute("SELECT name, exit_status FROM runs WHERE mode = 'replay'"))
    database.close()
    assert statuses == {"test_app.py::test_first": 0, "test_app.py::test_second": 0, "test_app.py::test_swallows": 1}


def test_a_forked_child_uses_the_proxy_and_leaves_the_block_without_stopping_it(script, llm):
    source = """
        import canonid, openai, os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        def chat():
            return openai.OpenAI().chat.completions.create(model="m", messages=[]).choices[0].message.content

        with canonid.Store() as store, store.proxy():
            if os.fork():
                assert os.wait()[1] == 0
            print(chat(), flush=True)
    """
    assert script(source) == script(source) == "answer 1\nanswer 2"
    assert llm.calls == 2


def test_a_client_that_a_library_keeps_works_in_each_block_and_between_them(path, llm):
    def ask():
        return client.chat.completions.create(model="m", messages=HELLO).choices[0].message.content

    with mock_llm.MockLLM() as local, canonid.Store(path, "stub") as store:
        with store.proxy():
            client = openai.OpenAI(base_url=f"{local.url}/v1", max_retries=0)
            assert "stub" in ask()
        with client:
            assert ask() == "answer 1"
            with store.proxy():
                assert "stub" in ask()


def test_a_refused_host_fails_the_block(path, llm):
    refused = pytest.raises(canonid.ReplayMiss, match="refused a connection to files.example.test:80")
    with canonid.Store(path, "stub") as store, refused, store.proxy(), pytest.raises(urllib.error.HTTPError) as raised:
        urllib.request.build_opener().open("http://files.example.test/")
    raised.value.close()


@pytest.mark.parametrize("mode", ["replay", "stub", "shadow"])
def test_a_client_from_before_the_block_is_stopped_before_it_pays(path, llm, mode):
    refused = pytest.raises(canonid.ReplayMiss, match="around the proxy to 127.0.0.1")
    with openai.OpenAI(max_retries=0) as early, canonid.Store(path, mode) as store:
        later = openai.AsyncOpenAI(max_retries=0)
        with refused, store.proxy():
            with pytest.raises(openai.APIConnectionError):
                early.chat.completions.create(model="m", messages=HELLO)
            with pytest.raises(openai.APIConnectionError):
                asyncio.run(later.chat.completions.create(model="m", messages=HELLO))
        assert (llm.calls, store.summary()["refused"]) == (0, 1)
        early.chat.completions.create(model="m", messages=HELLO)
    assert llm.calls == 1


def test_a_client_from_before_the_block_is_reported_unless_it_is_allowed(store, llm, caplog):
    for allow, unseen in [(["localhost"], 0), ([], 1)]:
        with openai.OpenAI() as early, store.proxy(allow=allow):
            early.chat.completions.create(model="m", messages=HELLO)
        assert store.summary()["unseen"] == caplog.text.count("went around the proxy") == unseen
    assert llm.calls == 2


def test_what_a_proxys_url_stands_for(store, llm, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    with store.proxy(upstreams={"DESK": f"{llm.url}/desk/?a=1"}) as proxy, store.proxy(repeats="same") as inner:
        urls = [proxy.url(), f"{inner.url()}/chat/", inner.url("DESK"), proxy.url("ANTHROPIC_BASE_URL"), llm.url, "a"]
        assert "ANTHROPIC_BASE_URL" not in os.environ
    upstreams = [f"{llm.url}/v1", f"{llm.url}/v1/chat/", f"{llm.url}/desk/?a=1", "https://api.anthropic.com"]
    assert [without_proxy(url) for url in urls] == [*upstreams, llm.url, "a"]
