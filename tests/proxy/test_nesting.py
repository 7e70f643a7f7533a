"""`store.proxy()` and the pytest fixtures under `canonid run`."""

import sys
from urllib.parse import urlsplit

import pytest

ASK = """
import canonid, json, os, urllib.error, urllib.request

def ask(prompt="hi", **extra):
    body = json.dumps({"messages": [prompt], **extra}).encode()
    try:
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
            return json.load(reply)["choices"][0]["message"]["content"]
    except urllib.error.HTTPError as error:
        return error.code
"""
BLOCKS = {
    "same run": "canonid.Store().proxy()",
    "same run with settings": "canonid.Store().proxy(ignore=['user'])",
    "own run": "canonid.Store(name='inner').proxy()",
    "own store": "canonid.Store('inner.db').proxy()",
}


@pytest.mark.parametrize("block", BLOCKS)
def test_a_nested_proxy_hits_in_later_runs(work, llm, block):
    program = f"{ASK}\nwith {BLOCKS[block]}:\n print(ask(), ask(), ask(temperature=0))"
    for mode in ["cache", "cache", "replay"]:
        done = work.run(program, "--mode", mode)
        assert done.stdout == "answer 1 answer 2 answer 3\n"
        assert "bypasses" not in done.stderr
    assert llm.calls == 3
    store = "inner.db" if block == "own store" else ".canonid/calls.db"
    requests = [line["request"] for line in work.lines("export", "--store", store)]
    assert [(request["upstream"], request["path"]) for request in requests] == [(llm.url, "/v1/chat/completions")] * 3


def test_one_run_counts_repeats_across_the_block_and_logs_each_once(work):
    program = f"{ASK}\nprint(ask())\nwith canonid.Store().proxy():\n print(ask())\nprint(ask())"
    assert work.run(program).stdout.splitlines() == ["answer 1", "answer 2", "answer 3"]
    assert work.outcomes("run-1") == ["called"] * 3


@pytest.mark.parametrize("block", BLOCKS)
def test_a_swallowed_miss_fails_the_block(work, block):
    work.run("pass")
    done = work.run(f"{ASK}\nwith {BLOCKS[block]}:\n assert ask() == 400", "--mode", "replay", status=1)
    assert "canonid.ReplayMiss" in done.stderr


def test_the_outer_settings_hold_inside(work, llm):
    program = f"{ASK}\nwith canonid.Store(name='inner').proxy():\n print(ask(user='a'), ask(user='b'))"
    done = work.run(program, "--ignore", "user", "--repeats", "same")
    assert (done.stdout, llm.calls) == ("answer 1 answer 1\n", 1)


def test_nothing_inside_a_stubbed_run_calls_out_or_keeps_a_stub(work, llm):
    program = f"{ASK}\nwith canonid.Store('inner.db', 'cache').proxy():\n print(ask())"
    assert "[stub" in work.run(program, "--mode", "stub").stdout
    assert (llm.calls, work.lines("export", "--store", "inner.db")) == (0, [])


def test_the_fixtures_replay_under_the_command(work, llm):
    (work.folder / "test_app.py").write_text(f"{ASK}\ndef test_app(canonid_proxy):\n assert ask() == 'answer 1'")
    work.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for mode in ["cache", "replay"]:
        work.canonid("run", "--mode", mode, "--", sys.executable, "-m", "pytest", "-p", "canonid.pytest_plugin")
    assert llm.calls == 1


def test_an_upstream_that_only_looks_like_a_proxy_is_an_upstream(work, llm):
    work.env["OPENAI_BASE_URL"] = f"{llm.url}/{'0' * 32}/v1"
    with work.serve() as proxy:
        assert proxy.ask().outcome == "called"
    assert llm.requests[-1].path == urlsplit(work.env["OPENAI_BASE_URL"]).path + "/chat/completions"
