"""What counts as the same request, and which requests are reused."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from mock_llm import MockLLM

from .support import chat_body, wait_until


def test_an_unknown_parameter_a_header_and_a_schemas_order_all_count(work, llm):
    def schema(*names):
        return {"json_schema": {"schema": {"properties": {name: {"type": "string"} for name in names}}}}

    with work.serve(repeats="same") as proxy:
        for _ in range(2):
            proxy.ask(never_heard_of=1), proxy.ask(never_heard_of=2)
            proxy.ask(response_format=schema("reason", "answer")), proxy.ask(response_format=schema("answer", "reason"))
            for name in ["anthropic-beta", "x-gateway-route"]:
                proxy.send(chat_body(), headers={name: "a"}), proxy.send(chat_body(), headers={name: "b"})
            assert llm.calls == 8


def test_another_upstream_misses_and_another_key_hits(work):
    with MockLLM() as other, work.serve("cache", "--upstream", f"OTHER={other.url}/v1", repeats="same") as proxy:
        assert proxy.send(chat_body(), headers={"authorization": "Bearer one"}).outcome == "called"
        assert proxy.send(chat_body(), variable="OTHER").outcome == "called"
        volatile = {"authorization": "Bearer two", "cookie": "a=1", "traceparent": "t", "x-stainless-retry-count": "1"}
        assert proxy.send(json.dumps(chat_body(), indent=2, sort_keys=True), headers=volatile).outcome == "hit"
        assert other.calls == 1


def test_ignored_paths_and_headers_are_forwarded_but_not_keyed(work, llm):
    flags = ["--ignore", "metadata.trace", "--ignore", "$.body.user", "--ignore", "usr", "--ignore-header", "X-Job"]
    with work.serve("cache", *flags, repeats="same") as proxy:
        replies = [proxy.send(chat_body(metadata={"trace": n}, user=n), headers={"x-job": n}) for n in "12"]
    assert [reply.outcome for reply in replies] == ["called", "hit"]
    assert (json.loads(llm.requests[0].body)["user"], llm.requests[0].headers["x-job"]) == ("1", "1")
    assert proxy.stderr.count("matched nothing") == proxy.stderr.count("--ignore $.usr matched nothing") == 1


def test_three_samples_then_again_then_five(work, llm):
    for count, calls in [(3, 3), (3, 3), (5, 5)]:
        with work.serve() as proxy:
            assert [proxy.ask(temperature=1).text for _ in range(count)] == [f"answer {n + 1}" for n in range(count)]
        assert llm.calls == calls


@pytest.mark.parametrize(("repeats", "temperature", "calls"), [("distinct", 0, 1), ("same", 1, 1), ("distinct", 1, 50)])
def test_fifty_concurrent_requests(work, llm, repeats, temperature, calls):
    llm.delay = 0.2
    for mode in ["cache", "replay"]:
        with work.serve(mode, repeats=repeats) as proxy, ThreadPoolExecutor(50) as pool:
            texts = set(pool.map(lambda _: proxy.ask(temperature=temperature).text, range(50)))
        assert len(texts) == llm.calls == calls


def test_four_processes_make_one_call_for_each_key(work, llm):
    llm.delay = 0.02
    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        proxies = list(pool.map(stack.enter_context, [work.serve() for _ in range(4)]))
        texts = list(pool.map(lambda proxy: [proxy.ask(f"question {n}").text for n in range(20)], proxies))
    assert texts == [texts[0]] * 4
    assert llm.calls == 20


def test_killing_the_owner_of_a_call_frees_the_next_caller(work, llm):
    release = threading.Event()
    llm.script.append(lambda _: release.wait(60))
    with work.serve(status=-9) as doomed, work.serve() as heir:
        doomed.open(chat_body())
        wait_until(lambda: llm.calls == 1)
        waiting = heir.open(chat_body())
        assert heir.ask("other").text == "answer 2"
        doomed.process.kill()
        assert b"answer 3" in waiting.getresponse().read()
    release.set()


def test_replay_goes_by_content_and_names_the_nearest_recording(work, llm):
    with work.serve("record") as proxy:
        proxy.ask("Is A right?"), proxy.ask("What about the second one, B?")
    keys = [entry["key"][:12] for entry in work.lines("list", "run-1", "--json")]
    with work.serve("replay", status=1) as proxy:
        assert [proxy.ask("What about the second one, B?").text, proxy.ask("Is A right?").text] == [
            "answer 2",
            "answer 1",
        ]
        miss = proxy.ask("What about the second one, C?")
        assert "not with that many repeats" in proxy.ask("Is A right?").error
    assert (miss.status, miss.headers["x-should-retry"]) == (400, "false")
    assert f"{keys[1]}, which differs at $.body.messages[0].content (value)" in miss.error
    assert miss.error in proxy.stderr
    assert "second one" not in proxy.stderr
    assert llm.calls == 2


STATEFUL = [
    ("GET", "/batches/b1", None),
    ("DELETE", "/files/f1", None),
    ("POST", "/files", b"bytes"),
    ("POST", "/threads/t1/messages", {"content": "hi"}),
    ("POST", "/responses", {"conversation": "c1"}),
    ("POST", "/responses", {"background": True}),
    ("POST", "/responses", {"tools": [{"type": "mcp"}]}),
    ("POST", "/responses", {"prompt": {"id": "p1"}}),
    ("POST", "/messages", {"mcp_servers": [{"name": "s"}]}),
]


def test_stateful_requests_pass_through_a_cache_and_replay_in_order(work, llm):
    def send_all(proxy):
        return [proxy.send(body, path, method=method) for method, path, body in STATEFUL for _ in range(2)]

    for _ in range(2):
        with work.serve(repeats="same") as proxy:
            live = send_all(proxy)
        assert {reply.outcome for reply in live} == {"passed"}
    with work.serve("replay", repeats="same") as proxy:
        assert [reply.body for reply in send_all(proxy)] == [reply.body for reply in live]
    assert llm.calls == 4 * len(STATEFUL)


def test_a_versioned_prompt_is_reused(work):
    body = {"prompt": {"id": "p1", "version": "2"}, "background": False, "conversation": None}
    with work.serve(repeats="same") as proxy:
        assert [proxy.send(body, "/responses").outcome for _ in range(2)] == ["called", "hit"]


def test_a_large_binary_answer_and_a_large_request_come_back_unchanged(work, llm):
    sound = bytes(range(256)) * 20_000
    llm.script.append(lambda request: request.reply(200, sound, {"content-type": "audio/mpeg"}))
    with work.serve(repeats="same") as proxy:
        replies = [proxy.send({"input": "é" * 2_000_000}, "/audio/speech") for _ in range(2)]
    assert [(reply.body == sound, reply.headers["content-type"]) for reply in replies] == [(True, "audio/mpeg")] * 2
    assert llm.calls == 1


def test_a_prune_without_flags_keeps_imported_recordings(work):
    with work.serve() as proxy:
        proxy.ask()
    export = work.canonid("calls", "export").stdout
    work.env["CANONID_STORE"] = "imported.db"
    for text in [export.replace("answer 1", "replaced"), export]:
        (work.folder / "export.jsonl").write_text(text)
        work.canonid("calls", "import", "export.jsonl")
    assert "removed 0 runs and 1 call" in work.canonid("calls", "prune").stderr
    assert work.canonid("calls", "export").stdout == export
