"""Upstreams, clients and machines that fail."""

import contextlib
import fcntl
import gzip
import http.client
import itertools
import json
import os
import resource
import signal
import sqlite3
import termios
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from mock_llm import MockLLM

from .support import chat_body, wait_until


def stream_of(choose):
    def step(request):
        request.begin_stream()
        for event in [*choose(request.build()[1]), ""]:
            request.send_chunk(event)

    return step


def paused_stream(release):
    def step(request):
        first, *rest = request.build()[1]
        request.begin_stream()
        request.send_chunk(first)
        release.wait(60)
        for event in [*rest, ""]:
            request.send_chunk(event)

    return step


NO_SUCCESS = {
    "429": (429, lambda request: request.reply(429, {"error": {"message": "slow down"}})),
    "error in a 200": (200, lambda request: request.reply(200, {"error": {"message": "overloaded"}})),
    "cut JSON": (200, lambda request: request.reply(200, b'{"choices": [')),
    "login page": (200, lambda request: request.reply(200, b"<html>", {"content-type": "text/html"})),
    "no closing event": (200, stream_of(lambda events: events[:-1])),
    "error event": (200, stream_of(lambda events: [events[0], 'data: {"error": {}}\n\n', events[-1]])),
    "no choices": (200, lambda request: request.reply(200, {"choices": []})),
    "nothing": (200, lambda request: request.reply(200, {})),
    "a gateway's error": (200, lambda request: request.reply(200, {"code": 1305, "msg": "busy"})),
    "aborted": (200, stream_of(lambda events: [event.replace('"stop"', '"abort"') for event in events])),
    "error line": (200, stream_of(lambda events: [*events[:-1], 'error: {"code": 400}\n\n', events[-1]])),
    "closed at once": (502, lambda request: setattr(request, "close_connection", True)),
}


@pytest.mark.parametrize("fault", NO_SUCCESS)
def test_only_complete_successes_are_stored(work, llm, fault):
    status, step = NO_SUCCESS[fault]
    llm.script.append(step)
    with work.serve() as proxy:
        assert proxy.ask(stream=True).status == status
        good = proxy.ask(stream=True)
    with work.serve("replay") as proxy:
        assert proxy.ask(stream=True).body == good.body
    assert work.outcomes("run-1") == ["failed", "called"]


def test_a_dropped_stream_breaks_the_clients_too(work, llm):
    def drop(request):
        request.begin_stream()
        request.send_chunk("data: {}\n\n")
        request.close_connection = True

    llm.script.append(drop)
    with work.serve() as proxy, pytest.raises(http.client.IncompleteRead) as raised:
        proxy.ask(stream=True)
    assert raised.value.partial == b"data: {}\n\n"
    assert work.lines("list", "--json") == []


def test_events_pass_live_and_a_client_that_leaves_has_had_its_sample(work, llm):
    release = threading.Event()
    llm.script.append(paused_stream(release))
    with work.serve() as proxy:
        connection = proxy.open(chat_body(stream=True))
        with connection.getresponse() as response:
            assert b"chatcmpl-1" in response.readline()
        connection.close()
        assert b"chatcmpl-2" in proxy.ask(stream=True).body
        release.set()
    with work.serve("replay") as proxy:
        replayed = proxy.ask(stream=True).body
    assert b"chatcmpl-1" in replayed
    assert replayed.endswith(b"[DONE]\n\n")


def test_a_stream_cut_anywhere_and_left_open_after_its_end_is_stored(work, llm):
    release, chunk = threading.Event(), '{"choices":[{"delta":{},"finish_reason":"stop"}]}'
    text = f"data: {chunk}\r\n\r\n: ping\r\n\r\ndata: [DONE]\r\n\r\n"

    def trickle(request):
        request.begin_stream()
        for character in text:
            request.send_chunk(character)
        release.wait(60)

    llm.script.append(trickle)
    with work.serve(repeats="same") as proxy:
        assert [proxy.ask(stream=True).body.decode() for _ in range(2)] == [text] * 2
    release.set()
    assert llm.calls == 1


def test_a_compressed_answer_is_stored_plain(work, llm):
    packed = gzip.compress(b'{"choices": [{"text": "", "finish_reason": "stop"}], "usage": {"prompt_tokens": 4}}')
    llm.script.append(lambda request: request.reply(200, packed, {"content-encoding": "gzip"}))
    with work.serve(repeats="same") as proxy:
        assert [proxy.ask().body for _ in range(2)] == [gzip.decompress(packed)] * 2
    assert "4 tokens saved" in proxy.stderr


def test_a_hung_upstream_is_given_up_after_its_client_has_left(work, llm):
    release = threading.Event()
    llm.script.append(lambda _: release.wait(60))
    with work.serve("cache", "--linger", "1", repeats="same") as proxy:
        connection = proxy.open(chat_body())
        wait_until(lambda: llm.calls == 1)
        connection.close()
        assert proxy.ask().text == "answer 2"
    release.set()
    assert work.outcomes("run-1") == ["failed", "called"]


def test_a_client_that_leaves_while_another_makes_its_call_is_logged(work, llm):
    release = threading.Event()
    llm.script.append(lambda request: release.wait(60) and request.answer())
    with work.serve(repeats="same") as proxy:
        owner = proxy.open(chat_body())
        wait_until(lambda: llm.calls == 1)
        waiter = proxy.open(chat_body())
        assert proxy.ask("another").text == "answer 2"
        time.sleep(0.2)
        waiter.close()
        wait_until(lambda: "failed" in work.outcomes("run-1"))
        release.set()
        with owner.getresponse() as response:
            assert b"answer 1" in response.read()
    assert (work.outcomes("run-1"), llm.calls) == (["called", "failed", "called"], 2)


def test_an_upstream_that_is_down_gives_502_with_the_cause(work):
    with MockLLM() as gone:
        work.env.update(gone.upstreams)
    with work.serve() as proxy:
        reply = proxy.send(chat_body(), "/chat/completions?key=hidden-value")
    assert (reply.status, reply.headers["x-should-retry"]) == (502, None)
    assert "refused" in reply.error
    assert "hidden-value" not in reply.error


IMPATIENT = """
import os, urllib.request
try:
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b"{}", timeout=0.3)
except OSError:
    pass
"""


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_run_waits_for_a_call_in_flight_until_ctrl_c(work, llm, command, is_interrupted):
    release = threading.Event()
    llm.script.append(lambda request: release.wait(60) and request.answer())
    with work.start("run", "--", command[0], "-c", IMPATIENT) as process:
        assert "waiting to store 1 call in flight" in process.stderr.readline()
        process.send_signal(signal.SIGINT) if is_interrupted else release.set()
        assert process.wait(30) == 0
    release.set()
    assert work.outcomes("run-1") == ["failed" if is_interrupted else "called"]


def test_a_swallowed_miss_and_a_bypassed_proxy_fail_a_replay(work):
    work.run("pass")
    assert "found no recording" in work.run(IMPATIENT.replace("0.3", "30"), "--mode", "replay", status=1).stderr
    assert "bypasses it" in work.run("pass", "--mode", "replay", status=1).stderr


def test_no_finished_call_is_lost_to_kill_9(work):
    numbers, finished = itertools.count(), {}

    def ask_until_killed(proxy):
        with contextlib.suppress(OSError, http.client.HTTPException):
            while True:
                number = next(numbers)
                finished[number] = proxy.ask(str(number), stream=number % 2 == 0).body

    for round_number in range(8):
        with work.serve(status=-9) as proxy, ThreadPoolExecutor(4) as pool:
            goal = len(finished) + 10
            askers = [pool.submit(ask_until_killed, proxy) for _ in range(4)]
            wait_until(lambda goal=goal: len(finished) >= goal)
            time.sleep(round_number * 0.003)
            proxy.process.kill()
            [asker.result() for asker in askers]
    with work.serve("replay") as proxy:
        assert {number: proxy.ask(str(number), stream=number % 2 == 0).body for number in finished} == finished
    assert "unfinished" in work.canonid("compare", "run-1", "run-2", status=1).stdout


def test_on_a_full_disk_the_answer_is_delivered_and_the_run_fails(work, llm):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    with work.serve(status=2, preexec_fn=limit_file_size) as proxy:
        assert proxy.ask("before").text == "answer 1"
        llm.padding = "x" * 400_000
        assert proxy.ask("too much").text == "answer 2" + llm.padding
        llm.padding = ""
    assert "passed on, but not stored" in proxy.stderr
    assert work.lines("runs", "--json")[0]["exit_status"] is None
    with work.serve() as proxy:
        assert [proxy.ask("before").text, proxy.ask("too much").text] == ["answer 1", "answer 3"]


def test_a_damaged_entry_is_an_error_until_it_is_imported_again(work, llm):
    with work.serve() as proxy:
        proxy.ask()
    work.canonid("calls", "export", "-o", "backup.jsonl")
    with contextlib.closing(sqlite3.connect(work.folder / ".canonid/calls.db")) as store, store:
        store.execute("UPDATE calls SET body = ?", [json.dumps({}).encode()])
    with work.serve(status=2) as proxy:
        reply = proxy.ask()
    assert (reply.status, reply.headers["x-should-retry"], llm.calls) == (500, "false", 1)
    assert "damaged" in reply.error
    assert "1 replaced" in work.canonid("calls", "import", "backup.jsonl").stderr
    with work.serve() as proxy:
        assert proxy.ask().text == "answer 1"


COUNTS_INTERRUPTS = """
import signal, time
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
print("ready", flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.3)
raise SystemExit(10 + len(seen))
"""


@pytest.mark.parametrize("source", ["keyboard", "kill"])
def test_an_interrupt_reaches_the_child_once(work, command, source):
    def take_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    keyboard, terminal = os.openpty()
    options = {"stdin": terminal, "start_new_session": True, "preexec_fn": take_terminal}
    with work.start("run", "--", command[0], "-c", COUNTS_INTERRUPTS, **options) as process:
        assert process.stdout.readline() == "ready\n"
        time.sleep(0.1)
        os.write(keyboard, b"\x03") if source == "keyboard" else process.send_signal(signal.SIGINT)
        assert process.wait(30) == 11
    os.close(keyboard)
    os.close(terminal)
