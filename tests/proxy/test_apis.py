"""What is known of each API: its answers, its state, and what varies."""

import hashlib
import json
import time

import pytest
from mock_llm import AMAZON_EVENTS, Handler, amazon_event

from .support import chat_body
from .test_compare import saying

GEMINI = "/v1beta/models/m"
CALLS = [
    (f"{GEMINI}:generateContent", {}),
    (f"{GEMINI}:streamGenerateContent?alt=sse", {}),
    ("/v1/projects/p-1/locations/us/publishers/anthropic/models/m:streamRawPredict", {"stream": True}),
    ("/model/a.b%3A0/converse", {}),
    ("/model/m/converse-stream", {}),
    ("/model/anthropic.m/invoke", {}),
    ("/model/m/invoke-with-response-stream", {}),
    ("/api/chat", {"model": "m"}),
    ("/api/chat", {"model": "m", "stream": False}),
    ("/openai/deployments/gpt-4o/chat/completions?api-version=1", {}),
]


def send(proxy, path, body, headers=()):
    return proxy.send(body, path, headers, variable="ANTHROPIC_BASE_URL")


def changed(old, new):
    def step(request):
        whole, events = request.build()
        request.build = lambda: (
            json.loads(json.dumps(whole).replace(old, new)),
            [it.replace(old, new) for it in events if isinstance(it, str)],
        )
        Handler.answer(request)

    return step


def streaming(*chunks, pause=0.0, **options):
    def step(request):
        request.begin_stream(**options)
        for chunk in chunks:
            request.send_chunk(chunk)
            time.sleep(pause)
        request.send_chunk("")

    return step


def test_each_api_is_cached_counted_and_compared(work, llm):
    for name, text in [("legacy", "the same"), ("other", "the other"), ("new", "the same")]:
        llm.script.extend([saying(text)] * len(CALLS))
        with work.serve("record", "--name", name) as proxy:
            live = [send(proxy, *call).body for call in CALLS]
    with work.serve() as proxy:
        assert [send(proxy, *call).body for call in CALLS] == live
    assert f"{len(CALLS)} hits, 0 calls, {10 * len(CALLS)} tokens saved" in proxy.stderr
    work.canonid("compare", "legacy", "new")
    assert f"{len(CALLS)} differ in answer" in work.canonid("compare", "legacy", "other", status=1).stdout


def test_a_stream_of_any_api_that_stops_short_is_a_failure(work, llm):
    def half(request):
        whole, events = request.build()
        request.build = lambda: (whole, events[: len(events) // 2])
        Handler.answer(request)

    calls = [CALLS[number] for number in (1, 2, 4, 6, 7)]
    throttled = amazon_event("throttlingException", {"message": "slow down"}, "exception")
    ended = [
        amazon_event("contentBlockStop", {"contentBlockIndex": 0}),
        amazon_event("messageStop", {"stopReason": "end_turn"}),
    ]
    llm.script.extend([half] * len(calls))
    llm.script.extend(streaming(*ended, last, content_type=AMAZON_EVENTS) for last in [throttled, ended[0][:-1]])
    with work.serve() as proxy:
        for call in [*calls, CALLS[4], CALLS[4]]:
            send(proxy, *call)
    assert work.outcomes("run-1") == ["failed"] * 7


BLOCKED_PROMPT = 'data: {"promptFeedback": {"blockReason": "SAFETY"}}\n\n'
BLOCKS = {
    "filter": ("/v1/chat/completions", changed('"stop"', '"content_filter"')),
    "no reason": ("/v1/chat/completions", changed('"stop"', "null")),
    "refusal": ("/v1/messages", changed("end_turn", "refusal")),
    "refused response": ("/v1/responses", changed('"type": "output_text"', '"type": "refusal"')),
    "guardrail": ("/model/m/converse", changed("end_turn", "guardrail_intervened")),
    "blocked prompt": (f"{GEMINI}:streamGenerateContent?alt=sse", streaming(BLOCKED_PROMPT)),
}


@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_is_kept_for_replay_only_and_in_order(work, llm, block):
    path, step = BLOCKS[block]
    llm.script.append(step)
    with work.serve() as proxy:
        live = [send(proxy, path, {"temperature": 0}).body for _ in range(3)]
    assert work.outcomes("run-1") == ["passed", "called", "hit"]
    assert "kept for replay only: 1" in proxy.stderr
    with work.serve("replay") as proxy:
        assert [send(proxy, path, {"temperature": 0}).body for _ in range(3)] == live
    with work.serve() as proxy:
        assert send(proxy, path, {"temperature": 0}).body != live[0]


def test_a_gemini_stream_goes_on_after_its_reason(work, llm):
    chunks = ['{"candidates":[{"content":{},"finishReason":"STOP"}]}', '{"usageMetadata":{"totalTokenCount":9}}']
    llm.script.append(streaming(*(f"data: {chunk}\n\n" for chunk in chunks), pause=0.3))
    with work.serve(repeats="same") as proxy:
        assert all(b"usageMetadata" in send(proxy, *CALLS[1]).body for _ in range(2))
    assert "9 tokens saved" in proxy.stderr


def test_an_answer_with_nan_is_reused_and_one_without_usage_is_not_counted_as_free(work, llm):
    answer = b'{"choices": [{"text": "", "logprobs": [NaN, -Infinity], "finish_reason": "length"}]}'
    llm.script.append(lambda request: request.reply(200, answer))
    with work.serve(repeats="same") as proxy:
        assert [proxy.ask().outcome for _ in range(2)] == ["called", "hit"]
    assert "tokens saved unknown" in proxy.stderr


def test_tools_that_read_state_on_the_server_are_never_served_stale(work):
    shell = {"type": "shell", "environment": {"type": "container_reference", "container_id": "c"}}
    outside = {"externalApi": {"authConfig": {"apiKeyConfig": {"apiKeyString": "SECRET-0123456789"}}}}
    calls = [
        (CALLS[0][0], {"tools": [{"fileSearch": {}}]}),
        (CALLS[0][0], {"tools": [{"file_search": {}}]}),
        (CALLS[0][0], {"tools": [{"retrieval": outside}]}),
        (CALLS[-1][0], {"data_sources": [{"type": "azure_search"}]}),
        ("/v1/responses", {"tools": [shell]}),
    ]
    with work.serve(repeats="same") as proxy:
        assert {send(proxy, *call).outcome for call in calls * 2} == {"passed"}
    assert b"SECRET" not in work.everything_written()


def test_what_sdks_and_logins_add_to_headers_is_not_keyed(work):
    names = ["x-irid", "x-goog-api-client", "x-fern-platform", "amz-sdk-invocation-id", "x-amz-content-sha256"]
    with work.serve(repeats="same") as proxy:
        proxy.send(chat_body(), headers={"anthropic-beta": "a"})
        headers = dict.fromkeys(names, "1") | {"anthropic-beta": "a, oauth-2025-04-20"}
        assert proxy.send(chat_body(), headers=headers).outcome == "hit"


def test_a_recording_under_the_first_rules_for_keys_still_hits(work, llm):
    headers = {"content-type": "application/json", "x-goog-api-client": f"sha256:{hashlib.sha256(b'1').hexdigest()}"}
    path = "/v1/projects/p-1/models/m:generateContent"
    request = {"body": {}, "headers": headers, "method": "POST", "path": path, "query": {}, "upstream": llm.url}
    key = hashlib.sha256(json.dumps(request, separators=(",", ":")).encode()).hexdigest()
    text = '{"candidates": [{"content": {}, "finishReason": "STOP"}]}'
    answer = {"status": 200, "headers": {"content-type": "application/json"}, "tokens": 0, "text": text}
    line = {"key": key, "sample": 0, "kind": "http", "name": f"POST {path}", "request": request, "answer": answer}
    (work.folder / "old.jsonl").write_text(json.dumps(line, separators=(",", ":")))
    work.canonid("calls", "import", "old.jsonl")
    for mode in ["cache", "replay"]:
        with work.serve(mode) as proxy:
            assert send(proxy, path, {}, {"x-goog-api-client": "1"}).body == text.encode()


def test_a_signed_request_arrives_as_it_was_signed(work, llm):
    signed = (
        "AWS4-HMAC-SHA256 Credential=AKIA0123456789/x, SignedHeaders=accept-encoding;content-type;host, Signature=1"
    )
    headers = {"authorization": signed, "accept-encoding": "gzip, br"}
    llm.script.append(lambda request: request.reply(403, {"message": signed}))
    with work.serve() as proxy:
        proxy.fetch(f"{llm.url}/model/a.b%3A0/converse", {}, headers=headers)
    seen = llm.requests[0]
    assert (seen.path, seen.headers["accept-encoding"]) == ("/model/a.b%3A0/converse", "gzip, br")
    assert b"AKIA" not in work.everything_written() and b"content-type: application" in work.everything_written()


@pytest.mark.parametrize(
    ("vary", "advice"),
    [
        (
            lambda run: ({"metadata": {"job": run}}, {}),
            "at $.body.metadata.job; if that cannot change the answer, add --ignore '$.body.metadata.job'\n",
        ),
        (lambda run: ({}, {"x-job": run}), "add --ignore-header x-job\n"),
        (lambda run: ({"system": run}, {}), "only at $.body.system\n"),
    ],
)
def test_a_run_in_which_one_path_makes_everything_miss_names_it(work, vary, advice):
    for run in "12":
        extra, headers = vary(run)
        with work.serve() as proxy:
            for number in range(4):
                proxy.send(chat_body(f"Is {number} a prime, or is {number} not?", **extra), headers=headers)
        assert (advice in proxy.stderr) == (run == "2")


def test_the_summary_tells_of_a_changed_model_and_of_a_forgotten_response(work, llm):
    llm.script.extend([changed('"mock"', '"step-100"'), changed('"mock"', '"step-200"')])
    llm.script.append(lambda request: request.reply(400, {"error": {"code": "previous_response_not_found"}}))
    with work.serve() as proxy:
        proxy.ask()
    with work.serve() as proxy:
        proxy.ask(), proxy.ask("new")
        proxy.send({"previous_response_id": "resp_1"}, "/responses")
    assert 'for "m", hits came from "step-100" and fresh answers from "step-200"' in proxy.stderr
    assert "previous_response_id" in proxy.stderr and "record mode" in proxy.stderr


def test_the_stubs_answers_are_successes_of_their_apis(work, llm):
    calls = [call for call in CALLS if "invoke-with" not in call[0]]
    calls += [("/api/embed", {"input": ["a"]}), (f"{GEMINI}:batchEmbedContents", {"requests": [{}]})]
    with work.serve("stub") as proxy:
        stubs = [send(proxy, *call) for call in calls]
    for stub in stubs:
        llm.script.append(
            lambda it, stub=stub: it.reply(200, stub.body, {"content-type": stub.headers["content-type"]})
        )
    with work.serve() as proxy:
        for call in calls:
            send(proxy, *call)
    assert (work.outcomes("run-1"), work.outcomes("run-2")) == (["stubbed"] * len(calls), ["called"] * len(calls))
