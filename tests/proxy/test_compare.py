import json
import re

import pytest
from mock_llm import Handler, MockLLM

from .support import HI, chat_body


def record(work, name, *requests):
    with work.serve("record", "--name", name) as proxy:
        for request in requests:
            proxy.send(**request) if "body" in request else proxy.send(request)


def saying(text):
    """The mock's usual answer, with this request's IDs and chunking but a fixed text."""

    def step(request):
        request.build = lambda build=request.build: build(text)
        Handler.answer(request)

    return step


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "place"),
    [
        ("/chat/completions", "choices[0].message.content"),
        ("/responses", "output[0].content[0].text"),
        ("/messages", "content[0].text"),
    ],
)
def test_ids_timestamps_and_chunking_do_not_count_and_the_text_does(work, llm, path, place, stream):
    for name, text in [("legacy", "the same"), ("new", "the same"), ("changed", "the other")]:
        llm.script.append(saying(text))
        record(work, name, {"body": chat_body(stream=stream), "path": path})
    report = work.canonid("compare", "legacy", "new").stdout
    assert report.startswith("parity: 1 match")
    assert "0 of 1 answer reused" in report
    assert "not the program's own output" in report
    assert f"\n  $.body.{place}: value\nNOT parity" in work.canonid("compare", "legacy", "changed", status=1).stdout


TURNS = [*HI, {"role": "assistant", "content": "hello"}]


def test_swapped_turns_an_added_delete_and_a_400_are_not_parity(work, llm):
    def run(name, messages=TURNS, extra=None):
        with work.serve("cache", "--name", name) as proxy:
            proxy.send({"messages": messages})
            if extra:
                extra(proxy)
        return name

    def rejected(proxy):
        llm.script.append(lambda request: request.reply(400, {"error": {"message": "no"}}))
        proxy.ask("bad")

    run("legacy")
    assert "1 of 1 answer reused" in work.canonid("compare", "legacy", run("same")).stdout
    for name, expected in [
        (run("swapped", TURNS[::-1]), "$.body.messages[1].role: value"),
        (run("delete", extra=lambda proxy: proxy.send(None, "/files/f1", method="DELETE")), "extra: DELETE"),
        (run("400", extra=rejected), "(failed)"),
    ]:
        assert expected in work.canonid("compare", "legacy", name, status=1).stdout
    assert "missing: DELETE /v1/files/f1" in work.canonid("compare", "delete", "legacy", status=1).stdout


def test_a_later_record_does_not_change_an_earlier_run(work):
    record(work, "first", chat_body())
    with work.serve("replay", "--name", "replayed") as proxy:
        proxy.ask()
    record(work, "second", chat_body())
    work.canonid("compare", "first", "replayed")
    assert '"answer 1" -> "answer 2"' in work.canonid("compare", "first", "second", "--show-values", status=1).stdout


def test_evidence_is_stable_and_holds_no_users_data(work):
    def requests(version):
        tool_use = {"role": "assistant", "content": [{"type": "tool_use", "input": {"PRIVATE": version}}]}
        return [
            chat_body(f"PRIVATE question {version}", metadata={f"PRIVATE-{version}": "x"}),
            {"body": {"messages": [tool_use], "own": {"PRIVATE": version}}, "path": "/messages"},
            {"body": None, "path": f"/files/PRIVATE-{version}", "method": "DELETE"},
        ]

    def evidence(*flags):
        work.canonid("compare", "legacy", "new", "--evidence", "evidence.json", *flags, status=1)
        return (work.folder / "evidence.json").read_text()

    record(work, "legacy", *requests(1))
    record(work, "new", *requests(2)[::-1])
    assert evidence() == evidence()
    assert "PRIVATE" not in evidence()
    assert "PRIVATE question 2" in evidence("--show-values")
    found = json.loads(evidence())
    assert (found["parity"], found["counts"]["request_differs"]) == (False, 2)
    assert {difference["path"] for call in found["calls"] for difference in call["differences"]} == {
        "$.body.messages[0].content",
        "$.body.metadata[*]",
        "$.body.messages[0].content[0].input[*]",
        "$.body.own[*]",
    }
    assert "DELETE /v1/files/*" in {call["name"] for call in found["calls"]}


def test_an_export_replays_from_another_store(work, llm):
    llm.script.append(lambda request: request.reply(200, b"\xff\x00", {"content-type": "audio/mpeg"}))
    requests = [
        ({}, "/audio/speech"),
        (chat_body("日本語 \ud83d"),),
        (chat_body(stream=True),),
        (chat_body(stream=True),),
    ]
    with work.serve() as proxy:
        live = [proxy.send(*request).body for request in requests]
    work.canonid("calls", "export", "-o", "calls.jsonl")
    work.canonid("calls", "import", "calls.jsonl", "--store", "other.db")
    with work.serve("replay", "--store", "other.db") as proxy:
        assert [proxy.send(*request).body for request in requests] == live
    exported = (work.folder / "calls.jsonl").read_text()
    assert work.canonid("calls", "export", "--store", "other.db").stdout == exported
    assert exported.splitlines() == sorted(exported.splitlines())
    assert "日本語" in exported


def test_order_counts_among_the_writes_to_one_server(work, llm):
    with MockLLM() as desk, MockLLM() as bank:
        steps = {
            "refund": lambda proxy: proxy.fetch(f"{desk.url}/tickets/1/refund", {}),
            "close": lambda proxy: proxy.fetch(f"{desk.url}/tickets/1", method="DELETE"),
            "read": lambda proxy: proxy.fetch(f"{desk.url}/tickets/1"),
            "pay": lambda proxy: proxy.fetch(f"{bank.url}/payments", {}),
            "a": lambda proxy: proxy.ask("a"),
            "b": lambda proxy: proxy.ask("b"),
        }
        flags = ["--upstream", f"DESK={desk.url}", "--upstream", f"BANK={bank.url}"]
        for name, mode, order in [
            ("legacy", "cache", "a b read refund close pay"),
            ("alike", "replay", "pay b refund a read close"),
            ("swapped", "replay", "a b read close refund pay"),
        ]:
            with work.serve(mode, "--name", name, *flags) as proxy:
                assert {steps[step](proxy).status for step in order.split()} == {200}
    work.canonid("compare", "legacy", "alike")
    report = work.canonid("compare", "legacy", "swapped", "--evidence", "evidence.json", status=1).stdout
    assert re.search(r"another order: DELETE /tickets/1 \w+ came in place of POST /tickets/1/refund", report)
    evidence = json.loads((work.folder / "evidence.json").read_text())
    assert (evidence["parity"], evidence["objections"]) == (False, ["a server got the same writes in another order"])
    work.canonid("compare", "legacy", "swapped", "--any-order")
