"""The proxy as the program's HTTP proxy: what it sees, what it passes on, and what it refuses.

Other hosts are under `.test`, and are reached through a mock of the user's own proxy, so no name is looked up.
"""

import base64
import contextlib
import json
import os
import resource
import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from mock_llm import MockLLM

from .support import chat_body, wait_until

FILES = "files.example.test"


def address(server):
    return server.url.partition("//")[2]


def join(near, server):
    with socket.create_connection(server.server_address) as far, contextlib.suppress(ConnectionError):
        other = {far: near, near: far}
        while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
            other[ready].sendall(data)


def tunnel_to(server):
    """A step of the user's own proxy, which joins a CONNECT to this server."""

    def step(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        join(request.connection, server)
        request.close_connection = True

    return step


@pytest.fixture
def own_proxy(work):
    with MockLLM() as server:
        work.env["HTTP_PROXY"] = work.env["HTTPS_PROXY"] = server.url.replace("//", "//me:p%40ss@")
        yield server


def test_both_routes_give_a_call_one_key(work, secure):
    url = f"{secure.url}/v1/chat/completions"
    with work.serve("cache", "--host", address(secure)) as proxy:
        assert proxy.fetch(url, chat_body()).outcome == "called"
    work.env.update(secure.upstreams)
    with work.serve("replay") as proxy:
        assert proxy.ask().text == "answer 1"
    with work.serve("replay") as proxy:
        assert proxy.fetch(url, chat_body()).text == "answer 1"
    assert secure.calls == 1


def test_a_local_model_needs_no_flag_even_through_a_tunnel(work):
    with MockLLM() as local, work.serve() as proxy:
        assert proxy.fetch(f"{local.url}/v1/chat/completions", chat_body()).outcome == "called"
    with work.serve("replay") as proxy:
        body = json.dumps(chat_body())
        head = f"POST /v1/chat/completions HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
        connection = proxy.tunnel(address(local))
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        assert b"x-canonid: hit" in connection.recv(65536)


def test_other_traffic_passes_untouched_and_unstored(work, secure, certificate):
    with MockLLM() as app:
        for mode in ["cache", "replay"]:
            with work.serve(mode, status=int(mode == "replay")) as proxy:
                # Only its path is like a model call's.
                reply = proxy.fetch(f"{app.url}/surveys/1/responses?a='", {"PRIVATE": 1}, headers={"X-Own": "1"})
                assert (reply.status, reply.outcome) == (200, None)
                assert proxy.fetch(f"{secure.url}/PRIVATE", roots=certificate).status == 200
            assert f"as loopback or allowed: {', '.join(sorted([address(app), address(secure)]))}" in proxy.stderr
    seen = app.requests[0]
    assert (seen.path, seen.body) == ("/surveys/1/responses?a='", b'{"PRIVATE": 1}')
    assert sorted(seen.headers) == ["Accept-Encoding", "Content-Length", "Host", "X-Own", "content-type"]
    assert b"PRIVATE" not in work.everything_written()
    with work.serve() as proxy, pytest.raises(ConnectionError):
        proxy.fetch(f"{app.url}/health")


def test_an_allowed_port_is_never_taken_for_a_model(work):
    with MockLLM() as app, work.serve("stub", "--allow", address(app)) as proxy:
        assert proxy.fetch(f"{app.url}/v1/chat/completions", chat_body()).text == "answer 1"


def test_a_virtual_host_is_sent_and_keyed(work, llm):
    with work.serve(repeats="same") as proxy:
        replies = [proxy.fetch(f"{llm.url}/v1/chat/completions", chat_body(), headers={"host": it}) for it in "aba"]
    assert [reply.text for reply in replies] == ["answer 1", "answer 2", "answer 1"]
    assert [request.headers["host"] for request in llm.requests] == ["a", "b"]


def test_a_websocket_passes_and_a_replay_refuses_one_to_an_upstream(work, llm):
    def echo(request):
        request.wfile.write(b"HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n")
        request.wfile.write(request.rfile.read(4))
        request.close_connection = True

    def upgrade(proxy):
        connection = proxy.tunnel(address(llm))
        connection.sendall(b"GET /v1/realtime HTTP/1.1\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n")
        return connection, connection.recv(4096)

    llm.script.append(echo)
    with work.serve() as proxy:
        connection, head = upgrade(proxy)
        connection.sendall(b"ping")
        assert (head[9:12], connection.recv(4)) == (b"101", b"ping")
    with work.serve("replay", status=1) as proxy:
        assert upgrade(proxy)[1][9:12] == b"403"
    assert (work.outcomes("run-1"), work.outcomes("run-2"), llm.calls) == (["unseen"], ["refused"], 1)


def test_a_server_that_speaks_first_is_heard(work):
    with socket.create_server(("127.0.0.1", 0)) as server, work.serve() as proxy:
        connection = proxy.tunnel(f"127.0.0.1:{server.getsockname()[1]}")
        with server.accept()[0] as far:
            far.sendall(b"hello")
            assert connection.recv(5) == b"hello"
            connection.sendall(b"back")
            assert far.recv(4) == b"back"


def test_the_users_own_proxy_is_used_for_every_kind_of_traffic(work, own_proxy, secure, certificate):
    with work.serve("cache", "--host", f"{FILES}:8443") as proxy:
        assert proxy.fetch(f"http://{FILES}/file").status == 200
        assert proxy.fetch(f"http://{FILES}:8000/v1/chat/completions", chat_body()).outcome == "called"
        own_proxy.script.extend([tunnel_to(secure)] * 2)
        assert proxy.fetch(f"https://{FILES}/file", roots=certificate).outcome is None
        assert proxy.fetch(f"https://{FILES}:8443/file").outcome == "passed"
    paths = [f"http://{FILES}/file", f"http://{FILES}:8000/v1/chat/completions", f"{FILES}:443", f"{FILES}:8443"]
    assert [request.path for request in own_proxy.requests] == paths
    logins = {request.headers["proxy-authorization"] for request in own_proxy.requests}
    assert logins == {f"Basic {base64.b64encode(b'me:p@ss').decode()}"}
    assert f"passed on unseen: {FILES}:80, {FILES}:443;" in proxy.stderr


def test_the_users_own_socks_proxy_is_used(work, llm):
    asked = []

    class Socks5(socketserver.StreamRequestHandler):
        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            host = self.rfile.read(self.rfile.read(5)[4]).decode()
            asked.append((host, int.from_bytes(self.rfile.read(2), "big")))
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            join(self.connection, llm)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks5) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        work.env["ALL_PROXY"] = f"socks5h://127.0.0.1:{server.server_address[1]}"
        with work.serve() as proxy:
            assert proxy.fetch(f"http://{FILES}/file").status == 200
            assert proxy.fetch(f"http://{FILES}:8000/v1/chat/completions", chat_body()).outcome == "called"
        server.shutdown()
    assert asked == [(FILES, 80), (FILES, 8000)]


@pytest.mark.parametrize("mode", ["replay", "stub", "shadow"])
def test_a_closed_mode_refuses_other_hosts_unless_they_are_allowed(work, own_proxy, mode):
    with work.serve() as proxy:
        proxy.ask()
    with work.serve(mode, status=1) as proxy:
        proxy.ask()
        assert "--allow" in proxy.fetch(f"http://{FILES}/file").error
        for port in [443, 8443]:
            with pytest.raises(OSError):
                proxy.fetch(f"https://{FILES}:{port}/file")
    assert "3 hosts refused" in proxy.stderr
    assert own_proxy.calls == 0
    with work.serve(mode, "--allow", "*.example.test") as proxy:
        proxy.ask()
        assert proxy.fetch(f"http://{FILES}/file").status == 200
    work.canonid("compare", "run-1", "run-2", status=1)
    work.canonid("compare", "run-1", "run-3")


def test_runs_with_unseen_traffic_are_never_parity(work, own_proxy):
    for _ in range(2):
        with work.serve() as proxy:
            proxy.ask(), proxy.fetch(f"http://{FILES}/file")
    report = work.canonid("compare", "run-1", "run-2", "--evidence", "evidence.json", status=1).stdout
    assert "traffic that it did not see" in report and f"not seen: {FILES}:80" in report
    assert FILES not in (work.folder / "evidence.json").read_text()


def test_a_client_that_cannot_be_read_still_works_and_the_run_says_so(work, secure, certificate):
    url = f"{secure.url}/v1/chat/completions"
    with work.serve("cache", "--host", address(secure)) as proxy:
        context = ssl.create_default_context(cafile=certificate)
        context.set_alpn_protocols(["h2"])
        context.wrap_socket(proxy.tunnel(address(secure)), server_hostname="127.0.0.1").close()
    with work.serve("cache", "--host", address(secure)) as proxy:
        with pytest.raises(ssl.SSLCertVerificationError):
            proxy.fetch(url, chat_body(), roots=certificate)
        wait_until(lambda: work.outcomes("run-2"))
        assert proxy.fetch(url, chat_body(), roots=certificate).text == "answer 1"
    assert "rejected the proxy's certificate" in proxy.stderr
    assert work.outcomes("run-1") == work.outcomes("run-2") == ["unseen"]


def test_only_variables_that_are_set_are_redirected(work, llm):
    del work.env["OPENAI_BASE_URL"], work.env["ANTHROPIC_BASE_URL"]
    work.env.update(OPENAI_API_BASE=f"{llm.url}/v1/", AWS_ENDPOINT_URL_BEDROCK_RUNTIME=llm.url, OLLAMA_BASE_URL="none")
    with work.serve() as proxy:
        assert proxy.send(chat_body(), "chat/completions", variable="OPENAI_API_BASE").outcome == "called"
        files = {Path(value) for value in proxy.env.values() if value.endswith(".pem")}
        assert not any("PRIVATE KEY" in file.read_text() for folder in files for file in folder.parent.iterdir())
    assert files and not any(file.exists() for file in files)
    assert not {"OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "OLLAMA_BASE_URL"} & set(proxy.env)
    assert proxy.env["OPENAI_API_BASE"].endswith("/v1/")
    assert proxy.env["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] == llm.url


def test_a_placeholder_key_does_not_outrank_a_profile(work):
    work.env["ANTHROPIC_CONFIG_DIR"] = str(work.folder)
    program = "import os; print(os.environ.get('ANTHROPIC_API_KEY'))"
    assert work.run(program, "--mode", "stub").stdout == "canonid-needs-no-key\n"
    (work.folder / "active_config").write_text("default")
    assert work.run(program, "--mode", "stub").stdout == "None\n"


def test_streams_that_fit_the_programs_file_limit_fit_the_proxys(work, llm):
    def lower_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    everyone = threading.Barrier(100, timeout=60)
    llm.script.extend([lambda request: (everyone.wait(), request.answer())] * 100)
    with work.serve(preexec_fn=lower_limit) as proxy:
        for connection in [proxy.open(chat_body(stream=True)) for _ in range(100)]:
            with contextlib.closing(connection):
                assert connection.getresponse().read().endswith(b"[DONE]\n\n")
    with work.start("run", "--", "sh", "-c", "ulimit -Sn", preexec_fn=lower_limit) as process:
        assert process.communicate()[0] == f"128{os.linesep}"


STRAY = """
import socket, time
with socket.create_server(("192.0.2.1", 8000)), socket.create_connection(("192.0.2.1", 8000), 5, ("192.0.2.2", 0)):
    time.sleep(1)
"""
BLOCK = """
import canonid, socket
with socket.create_server(("192.0.2.1", 8000)), canonid.Store(mode="stub").proxy(allow="198.51.100.2"):
    for host, kind in [("192.0.2.1", 1), ("198.51.100.1", 1), ("198.51.100.2", 1), ("198.51.100.1", socket.SOCK_DGRAM)]:
        with socket.socket(type=kind) as client:
            try:
                print(client.connect((host, 8000)))
            except OSError as error:
                print(type(error).__name__)
"""


@pytest.fixture
def isolated():
    """The start of a command in a network namespace whose only device is loopback, with two more addresses."""
    script = 'ip link set lo up && ip address add 192.0.2.1 dev lo && ip address add 192.0.2.2 dev lo && exec "$@"'
    start = ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or subprocess.run([*start, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    return start


def test_a_block_refuses_only_pythons_streams_to_other_machines(work, isolated):
    work.command = [*isolated, sys.executable]
    ended = work.canonid("-c", BLOCK, status=1)
    assert ended.stdout.split() == ["None", "ConnectionRefusedError", "OSError", "OSError"]
    assert "ReplayMiss: stub mode refused a connection around the proxy to 198.51.100.1:8000" in ended.stderr


def test_a_connection_around_the_proxy_fails_a_closed_run(work, isolated):
    work.command, program = isolated + work.command, ["--", "sh", "-c", '"$@"; true', "sh", sys.executable, "-c", STRAY]
    assert "around the proxy to 192.0.2.1:8000" in work.canonid("run", "--mode", "stub", *program, status=1).stderr
    work.canonid("run", "--mode", "stub", "--allow", "192.0.2.1", *program)
    assert (work.outcomes("run-1"), work.outcomes("run-2")) == (["unseen"], [])
