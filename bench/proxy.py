"""The proxy: python bench/proxy.py [hits] [commands] [bodies] [routes] [vcrpy]

Both vendors' upstreams are the tests' mock on loopback.
"""

import base64
import contextlib
import json
import os
import random
import re
import shlex
import socket
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness import BINARY, ROOT, print_table, race, standard_records

sys.path.append(str(ROOT / "tests"))
from mock_llm import MockLLM, make_certificate  # noqa: E402

DISTINCT_CHATS = 1000
ANSWER_PADDING = " lorem ipsum" * 50


class Client:
    """As little as HTTP allows, so that the time is the server's."""

    def __init__(self, url: str, env: dict[str, str] | None = None) -> None:
        """With the proxy's variables, it goes through a tunnel."""
        self.url = urlsplit(url)
        proxy = urlsplit(env["HTTPS_PROXY"] if env else url)
        self.socket = socket.create_connection(("127.0.0.1", proxy.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if env:
            login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
            self.socket.sendall(
                f"CONNECT {self.url.netloc} HTTP/1.1\r\nproxy-authorization: Basic {login}\r\n\r\n".encode()
            )
            self.socket.recv(4096)
            context = ssl.create_default_context(cafile=env["SSL_CERT_FILE"])
            self.socket = context.wrap_socket(self.socket, server_hostname=self.url.hostname)
        self.reader = self.socket.makefile("rb")

    def time(self, body: bytes, outcome: str | None) -> float:
        head = f"POST {self.url.path}/chat/completions HTTP/1.1\r\nhost: {self.url.netloc}\r\n"
        head += f"authorization: Bearer sk-{'x' * 48}\r\ncontent-type: application/json\r\n"
        request = f"{head}content-length: {len(body)}\r\n\r\n".encode() + body
        start = time.perf_counter()
        self.socket.sendall(request)
        headers = {}
        while line := self.reader.readline().strip():
            name, _, value = line.decode().partition(": ")
            headers[name.lower()] = value
        self.reader.read(int(headers["content-length"]))
        elapsed = time.perf_counter() - start
        assert headers.get("x-canonid") == outcome, headers
        return elapsed


@contextlib.contextmanager
def serve(store: Path, mode: str, name: str) -> Iterator[str]:
    with variables(store, mode, name) as env:
        yield env["OPENAI_BASE_URL"]


@contextlib.contextmanager
def variables(store: Path, mode: str, name: str, *flags: str) -> Iterator[dict[str, str]]:
    command = [BINARY, "serve", "--store", store, "--mode", mode, "--name", name, "--repeats", "same", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdout
        try:
            env: dict[str, str] = {}
            while "no_proxy" not in env:
                name, _, env[name] = shlex.split(process.stdout.readline())[1].partition("=")
            yield env
        finally:
            process.terminate()


def chats(count: int) -> list[Any]:
    """The standard chat requests. Making one takes longer than a hit, so they repeat with a new last turn."""
    base = list(standard_records("chat", DISTINCT_CHATS))
    return [
        {**chat, "messages": [*chat["messages"], {"role": "user", "content": f"Grade item {number}."}]}
        for number in range(count)
        for chat in [base[number % len(base)]]
    ]


def encode(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


def milliseconds(times: Sequence[float], percentile: int = 50) -> str:
    return f"{statistics.quantiles(times, n=100, method='inclusive')[percentile - 1] * 1000:.3f} ms"


def fill(store: Path, count: int) -> list[bytes]:
    """Stores `count` chat calls and returns their bodies. The mock is slow, so it answers only the first 1,000."""
    bodies = [encode(chat) for chat in chats(count)]
    with serve(store, "record", "fill") as url:
        client = Client(url)
        for body in bodies[:DISTINCT_CHATS]:
            client.time(body, "called")
    export = subprocess.check_output([BINARY, "calls", "export", "--store", store])
    with subprocess.Popen([BINARY, "calls", "import", "-", "--store", store], stdin=subprocess.PIPE) as importer:
        assert importer.stdin
        for line in export.splitlines(keepends=True):
            found = re.fullmatch(rb'{"key":"\w+(.*?"request":)(.*Grade item )(\d+)(.*)(,"answer":.*\n)', line)
            assert found
            for number in range(int(found[3]) + DISTINCT_CHATS, count, DISTINCT_CHATS):
                request = b"%s%d%s" % (found[2], number, found[4])
                importer.stdin.write(b'{"key":"' + sha256(request).hexdigest().encode() + found[1] + request + found[5])
    return bodies


def edited(body: bytes) -> bytes:
    return body.replace(b"Grade item", b"Strictly grade item")


def hits(folder: Path, llm: MockLLM) -> None:
    stores, rng = {count: folder / f"{count}.db" for count in (1_000, 100_000)}, random.Random(0)
    bodies = max((fill(store, count) for count, store in stores.items()), key=len)
    with contextlib.ExitStack() as stack:
        clients = {count: Client(stack.enter_context(serve(stores[count], "replay", "hits"))) for count in stores}
        times: dict[int, list[float]] = {count: [] for count in stores}
        for _ in range(50):
            for count, client in clients.items():
                times[count] += [client.time(body, "hit") for body in rng.sample(bodies[:count], 100)]
        misses = {count: [clients[count].time(edited(body), "missed") for body in bodies[:50]] for count in stores}
    print_table(
        "A proxy hit on a chat request, round trip",
        ["Calls stored", "Hit, median", "Hit, 99th percentile", "First replay miss", "Later misses, median"],
        (
            [
                f"{n:,}",
                milliseconds(times[n]),
                milliseconds(times[n], 99),
                f"{first * 1000:.0f} ms",
                milliseconds(later),
            ]
            for n, (first, *later) in misses.items()
        ),
    )


def commands(folder: Path, llm: MockLLM) -> None:
    store, export = folder / "calls.db", folder / "export.jsonl"
    bodies = fill(store, 100_000)
    runs = [("legacy", "replay", bytes, "hit"), ("same", "replay", bytes, "hit"), ("edited", "stub", edited, "stubbed")]
    for name, mode, change, outcome in runs:
        with serve(store, mode, name) as url:
            client = Client(url)
            for body in bodies:
                client.time(change(body), outcome)

    def job(status: int, *arguments: str | Path) -> Callable[[], None]:
        def run() -> None:
            assert subprocess.run([BINARY, *arguments], capture_output=True).returncode == status

        return run

    jobs = {
        "compare, all equal": job(0, "compare", "legacy", "same", "--store", store),
        "compare, every prompt edited": job(1, "compare", "legacy", "edited", "--store", store),
        "export": job(0, "calls", "export", "--store", store, "-o", export),
        "import": job(0, "calls", "import", export, "--store", folder / "imported.db"),
    }
    rows = [[name, f"{seconds:.2f} s"] for name, seconds in race(jobs, rounds=1).items()]
    print_table(f"Commands on 100,000 calls ({export.stat().st_size / 1e6:.0f} MB exported)", ["Command", "Time"], rows)


def bodies(folder: Path, llm: MockLLM) -> None:
    def measure(client: Client, label: str, content: str, padding: str, count: int) -> list[str]:
        llm.padding = padding
        batch = [encode({"messages": [{"content": content}], "user": f"{label} {n}"}) for n in range(count)]
        direct, called = [], []
        for body in batch:
            direct.append(upstream.time(body, None))
            called.append(client.time(body, "called"))
            llm.requests.clear()
        hit = [client.time(body, "hit") for body in batch]
        return [label, *map(milliseconds, (direct, called, hit))]

    sentence, upstream = 'A "quoted" line of a prompt, with 50 bytes in it.\n', Client(f"{llm.url}/v1")
    cases = [
        ("100 B request", sentence * 2, "", 1000),
        ("10 KB request", sentence * 200, "", 500),
        ("1 MB request", sentence * 20_000, "", 30),
        ("1 MB request, CJK", "日本語の文。\n" * 52_000, "", 30),
        ("10 MB request, base64", "QUJD" * 2_500_000, "", 7),
        ("100 MB request, base64", "QUJD" * 25_000_000, "", 3),
        ("1 MB answer", "hi", sentence * 20_000, 30),
        ("10 MB answer", "hi", sentence * 200_000, 7),
    ]
    with serve(folder / "bodies.db", "cache", "bodies") as url:
        client = Client(url)
        header = ["Body", "The mock alone", "Through the proxy, stored", "Hit"]
        print_table("Small and large bodies, median round trip", header, (measure(client, *case) for case in cases))
    llm.padding = ANSWER_PADDING


def routes(folder: Path, llm: MockLLM) -> None:
    certificate, block, blocks = make_certificate(folder), bytes(1 << 20), 500
    os.environ["SSL_CERT_FILE"] = str(certificate)

    def send_file(request: Any) -> None:
        request.reply(200, b"", {"content-length": len(block) * blocks})
        for _ in range(blocks):
            request.wfile.write(block)

    def download(server: MockLLM, proxy: str) -> Callable[[], None]:
        def run() -> None:
            server.script.append(send_file)
            curl = ["curl", "-sfo", os.devnull, "--cacert", str(certificate), "--noproxy", "", "--proxy", proxy]
            subprocess.run([*curl, f"{server.url}/file"], check=True)

        return run

    with (
        MockLLM(padding=ANSWER_PADDING).secure(certificate) as model,
        MockLLM().secure(certificate) as files,
        variables(folder / "routes.db", "cache", "routes", "--upstream", f"MODEL={model.url}/v1") as env,
    ):
        clients = {"Base URL": Client(env["MODEL"]), "HTTPS proxy": Client(f"{model.url}/v1", env)}
        requests = [encode(chat) for chat in chats(DISTINCT_CHATS)]
        for body in requests:
            clients["Base URL"].time(body, "called")
        times = {name: [client.time(body, "hit") for body in requests] for name, client in clients.items()}
        rows = ([name, milliseconds(found), milliseconds(found, 99)] for name, found in times.items())
        print_table("A proxy hit by each route", ["Route", "Median", "99th percentile"], rows)

        def speeds(label: str, server: MockLLM) -> list[str]:
            best = race({"direct": download(server, ""), "proxied": download(server, env["HTTPS_PROXY"])}, rounds=4)
            rates = [f"{len(block) * blocks / seconds / 1e6:.0f} MB/s" for seconds in best.values()]
            return [label, *rates, f"{best['direct'] / best['proxied']:.0%}"]

        header = ["Download", "Direct", "Through the proxy", "Share"]
        print_table("500 MiB passed on, with curl on loopback", header, [speeds("HTTPS", files), speeds("HTTP", llm)])
    del os.environ["SSL_CERT_FILE"]


def vcrpy(folder: Path, llm: MockLLM) -> None:
    import openai
    import vcr

    requests, store, cassette = chats(1000), folder / "sdk.db", str(folder / "cassette.yaml")
    answers: dict[str, list[str | None]] = {}

    def ask_all(url: str) -> list[str | None]:
        with openai.OpenAI(base_url=url, api_key="sk-mock") as client:
            return [client.chat.completions.create(**request).choices[0].message.content for request in requests]

    def with_canonid(mode: str) -> None:
        with serve(store, mode, mode) as url:
            found = ask_all(url)
        assert answers.setdefault("canonid", found) == found

    def with_vcrpy(mode: str, *also: str) -> None:
        with vcr.use_cassette(cassette, record_mode=mode, match_on=["method", "uri", *also]):
            found = ask_all(f"{llm.url}/v1")
        assert answers.setdefault("vcrpy", found) == found

    with_canonid("record")
    with_vcrpy("all")
    calls = llm.calls
    times = race(
        {
            "canonid": lambda: with_canonid("replay"),
            "vcrpy, matching on the body": lambda: with_vcrpy("none", "body"),
            "vcrpy, by order alone (wrong answers if calls move)": lambda: with_vcrpy("none"),
        },
        rounds=1,
    )
    assert llm.calls == calls
    rows = ([name, f"{seconds:.2f} s", f"{seconds / times['canonid']:.1f}x"] for name, seconds in times.items())
    print_table("A full replay of 1,000 chat calls through the openai SDK", ["Tool", "Time", "Against canonid"], rows)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (hits, commands, bodies, routes, vcrpy)}
    with MockLLM(padding=ANSWER_PADDING) as mock:
        os.environ.update(mock.upstreams, NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")
        for chosen in sys.argv[1:] or sections:
            with tempfile.TemporaryDirectory() as scratch:
                sections[chosen](Path(scratch), mock)
