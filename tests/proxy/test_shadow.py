"""Shadow mode, with a second mock as a service that must not be written to twice."""

import json

import pytest
from mock_llm import MockLLM

from .support import chat_body


@pytest.fixture
def desk():
    with MockLLM() as server:
        yield server


@pytest.mark.parametrize("naming", ["--host", "--upstream"])
def test_reads_and_model_calls_go_out_and_writes_never_do(work, llm, desk, naming):
    flags = [naming, f"DESK={desk.url}" if naming == "--upstream" else f"localhost:{desk.server_port}"]
    refund = f"{desk.url}/tickets/1/refund"
    with work.serve("cache", "--name", "legacy", *flags) as proxy:
        desk.script.append(lambda request: request.reply(404, {"message": "no such ticket"}))
        old = [proxy.fetch(f"{desk.url}/tickets/0"), proxy.fetch(refund, {"amount": 5}), proxy.ask()]
        other = proxy.fetch(refund, {"note": "quite another kind of request", "voucher": True})
    with work.serve("shadow", "--name", "new", *flags) as proxy:
        new = [proxy.fetch(f"{desk.url}/tickets/0"), proxy.fetch(refund, {"amount": 5}), proxy.ask()]
        assert [(it.outcome, it.status, it.body) for it in new] == [("hit", it.status, it.body) for it in old]
        assert proxy.ask("a new prompt").outcome == "called"
        assert proxy.fetch(f"{desk.url}/tickets/2").outcome == "passed"
        withheld = [
            proxy.fetch(refund, {"amount": 5}),
            proxy.fetch(refund, {"note": "quite another kind of request", "voucher": False}),
            proxy.fetch(f"{desk.url}/tickets/2", method="DELETE"),
            proxy.fetch(f"{desk.url}/tickets/2/responses", {"input": "Only its path is like a model call's."}),
            proxy.fetch(f"{desk.url}/api_keys", {}),
        ]
    assert {(reply.outcome, reply.status) for reply in withheld} == {("withheld", 200)}
    assert [reply.body for reply in withheld] == [old[1].body, other.body, b"{}", b"{}", b"{}"]
    assert [request.method for request in desk.requests] == ["GET", "POST", "POST", "GET"]
    assert "5 withheld" in proxy.stderr
    report = work.canonid("compare", "legacy", "new", status=1).stdout
    assert "(withheld)\n  $.body.voucher: value" in report and "extra: DELETE /tickets/2" in report
    with work.serve("replay", *flags, status=1) as proxy:
        assert proxy.fetch(f"{desk.url}/tickets/2", method="DELETE").outcome == "missed"


def test_a_write_beside_an_upstreams_base_is_not_sent_either(work, desk):
    with work.serve("shadow", "--upstream", f"DESK={desk.url}/api/v1", status=1) as proxy:
        assert proxy.fetch(f"{desk.url}/api/v2/refunds", {}).status == 403
    assert desk.calls == 0


def test_a_model_call_that_writes_through_mcp_is_replayed_or_refused(work, llm):
    body = chat_body(tools=[{"type": "mcp"}])
    with work.serve() as proxy:
        proxy.send(body, "/responses")
    with work.serve("shadow", status=1) as proxy:
        assert proxy.send(body, "/responses").outcome == "hit"
        assert "through MCP" in proxy.send({**body, "model": "new"}, "/responses").error
        assert proxy.send(chat_body(conversation="c1"), "/responses").outcome == "passed"
        assert json.loads(proxy.send({}, "/oauth/token").body) == {"text": "answer 3"}


def test_no_proxy_inside_a_shadow_run_sends_a_write(work, desk):
    program = f"""
import canonid, urllib.request
with canonid.Store("inner.db", "cache").proxy(hosts=["127.0.0.1:{desk.server_port}"]):
    print(urllib.request.urlopen("{desk.url}/refunds", b"1").headers["x-canonid"])
"""
    assert (work.run(program, "--mode", "shadow").stdout, desk.calls) == ("withheld\n", 0)
