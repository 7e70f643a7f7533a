"""Who may use the proxy, where it forwards to, and what it keeps."""

import json

import openai
import pytest
from mock_llm import MockLLM

from .support import chat_body


def test_a_foreign_host_an_origin_and_a_wrong_secret_are_refused(work, llm):
    with work.serve(repeats="same") as proxy:
        assert proxy.ask().status == 200
        for headers in [{"host": "pages.example.test"}, {"origin": "https://pages.example.test"}, {"origin": "null"}]:
            assert proxy.send(chat_body(), headers=headers).status == 403
        origin, secret, _, _ = proxy.env["OPENAI_BASE_URL"].rsplit("/", 3)
        for path, status in [("v1", 403), (f"{'0' * 32}/0/v1", 403), (f"{secret}/99", 404)]:
            proxy.env["WRONG"] = f"{origin}/{path}"
            assert proxy.send(chat_body(), variable="WRONG").status == status
        for login in ["", "Basic Y2Fub25pZDp3cm9uZw=="]:
            for method, url in [("GET", llm.url), ("CONNECT", llm.url.removeprefix("http://"))]:
                assert proxy.fetch(url, method=method, headers={"proxy-authorization": login}).status == 407
    assert llm.calls == 1


def test_a_redirect_is_not_followed(work, llm):
    with MockLLM() as elsewhere, work.serve() as proxy:
        llm.script.append(lambda request: request.reply(307, b"", {"location": elsewhere.url}))
        assert (proxy.ask().status, elsewhere.calls) == (307, 0)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_above_the_limit_gets_413(work, llm, is_chunked):
    pieces = [b" " * 1_000_000] * 20
    with work.serve("cache", "--max-body", "1000") as proxy:
        reply = proxy.send(iter(pieces) if is_chunked else b"".join(pieces))
        assert proxy.send(b"{}".ljust(1000)).status == 200
    assert (reply.status, llm.calls) == (413, 1)
    assert "--max-body" in reply.error
    assert work.outcomes("run-1") == ["undigested", "called"]


def test_the_default_limit_is_applied_before_the_body_is_read(work):
    with work.serve() as proxy:
        assert proxy.send(b"", headers={"content-length": str(1 << 40)}).status == 413


def test_no_credential_reaches_a_file_or_a_message(work, llm):
    def secret(place):
        return f"SECRET-{place}-0123456789"

    def echo(status):
        def step(request):
            seen = [request.path, request.headers["authorization"], request.headers["cookie"], request.body.decode()]
            request.reply(
                status, {**request.build()[0], "seen": seen}, {"set-cookie": f"session={secret('set')}; Path=/"}
            )

        return step

    headers = {
        "authorization": f"Bearer {secret('bearer')}",
        "cookie": f"theme=dark; session={secret('cookie')}",
        **{name: secret(name) for name in ["x-api-key", "api-key", "x-goog-api-key", "x-gateway-pass"]},
    }
    tool = {"type": "mcp", "authorization": secret("tool"), "headers": {"x-own": secret("own")}}
    bodies = [
        chat_body(f"My key is {secret('bearer')}", api_key=secret("body")),
        chat_body(tools=[tool], input=[{"tools": [tool]}]),
        {"requests": [{"params": {"mcp_servers": [{"authorization_token": secret("mcp")}]}}]},
    ]
    with work.serve() as proxy:
        for status in [200, 401]:
            for body in bodies:
                llm.script.append(echo(status))
                reply = proxy.send(body, f"/chat/completions?key={secret('query')}", headers)
                assert secret("bearer").encode() in reply.body
                assert secret("set") in reply.headers["set-cookie"]
        proxy.send(chat_body(tools=[{"type": "mcp", "server_url": f"https://mcp.example.test/{secret('url')}"}]))
        proxy.send(chat_body(), f"/chat/completions?own_name={secret('unknown')}")
        for path, name in [
            ("/v1/oauth/token", "value"),
            ("/v1/realtime/client_secrets", "value"),
            ("/s", "client_secret"),
        ]:
            llm.script.append(lambda request, name=name: request.reply(200, {name: secret("minted")}))
            body = {"assertion": secret("assertion")} if "oauth" in path else {}
            assert secret("minted").encode() in proxy.send(body, path, variable="ANTHROPIC_BASE_URL").body
        written = work.everything_written()
    messages = proxy.stderr
    with work.serve("replay", status=1) as proxy:
        gateway = {"x-gateway-pass": headers["x-gateway-pass"]}
        assert proxy.send(bodies[2], "/chat/completions?key=other", gateway).outcome == "hit"
        messages += proxy.send({**bodies[1], "model": "new"}, headers=headers).error
        assert "access_token" in json.loads(proxy.send({}, "/v1/oauth/token", variable="ANTHROPIC_BASE_URL").body)
    work.canonid("calls", "export", "-o", "export.jsonl")
    work.canonid("compare", "run-1", "run-2", "--evidence", "evidence.json", "--show-values", status=1)
    written += work.everything_written()
    work.canonid("calls", "prune")
    assert b"[credential]" in written
    assert b"SECRET" not in written + work.everything_written() + (messages + proxy.stderr).encode()
    assert b"oauth" not in written


def test_a_login_in_the_base_url_is_sent_and_not_kept(work, llm):
    work.env["OPENAI_BASE_URL"] = llm.url.replace("//", "//me:SECRET-password@") + "/v1/"
    with work.serve() as proxy:
        assert proxy.send(chat_body(), headers={"authorization": "Bearer unused"}).text == "answer 1"
    assert llm.requests[0].headers.get_all("authorization") == ["Basic bWU6U0VDUkVULXBhc3N3b3Jk"]
    assert b"SECRET" not in work.everything_written() + json.dumps(proxy.env).encode()


def test_a_word_used_as_a_key_stays_in_a_stored_answer(work, llm):
    llm.padding = " about anything"
    with work.serve(repeats="same") as proxy:
        chat = proxy.client(openai, api_key="anything").chat.completions
        assert [chat.create(**chat_body()).choices[0].message.content for _ in "12"] == ["answer 1 about anything"] * 2


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
def test_tls_is_verified_against_the_programs_roots(work, certificate, variable):
    with MockLLM().secure(certificate) as secure:
        work.env.update(secure.upstreams)
        with work.serve() as proxy:
            assert (proxy.ask().status, secure.calls) == (502, 0)
        work.env[variable] = str(certificate)
        with work.serve("cache", "--upstream", f"OTHER={secure.url.replace('127.0.0.1', 'localhost')}") as proxy:
            assert proxy.ask().text == "answer 1"
            assert proxy.send(chat_body(), variable="OTHER").status == 502


def test_ordinary_text_under_a_name_like_a_credentials_stays_in_a_stored_answer(work, llm):
    answer = {"output": [{"text": "Washington, application/json", "logprobs": [{"token": "Washington"}]}]}
    body = {"tools": [{"type": "mcp", "headers": {"Accept": "application/json"}}]}
    llm.script.append(lambda request: request.reply(200, answer))
    for mode in ["record", "replay"]:
        with work.serve(mode) as proxy:
            reply = proxy.send(body, "/responses")
        assert (json.loads(reply.body), reply.headers["content-type"]) == (answer, "application/json")
