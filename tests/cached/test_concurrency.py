"""Tasks, threads and processes make one call between them, and a death loses nothing."""

import asyncio
import random
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import canonid

from .support import counter

paid = counter()


def test_fifty_threads_make_one_call(store):
    @store.cached
    def f(question):
        time.sleep(0.1)
        return [paid()]

    start = threading.Barrier(50)
    with ThreadPoolExecutor(50) as pool:
        answers = list(pool.map(lambda _: (start.wait(), f("q"))[1], range(50)))
    assert answers == [answers[0]] * 50 and len(set(map(id, answers))) == 50
    assert (store.summary()["calls"], store.summary()["hits"]) == (1, 49)


def test_fifty_tasks_make_one_call(store):
    @store.cached
    async def f(question):
        await asyncio.sleep(0.05)
        return paid()

    async def main():
        return await asyncio.gather(*(f("q") for _ in range(50)))

    assert len(set(asyncio.run(main()))) == store.summary()["calls"] == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("limit", ["LIMIT", "LIMITS['a']", "self.limit"])
def test_a_semaphore_is_not_in_the_key(load, store, limit):
    app = load(f"""
        import asyncio
        LIMIT, LIMITS = asyncio.Semaphore(3), dict(a=asyncio.Semaphore(3))
        class Judge:
            def __init__(self): self.limit = asyncio.Semaphore(3)
            @store.cached
            async def ask(self, n):
                async with {limit}:
                    return await asyncio.sleep(0.01, n)
    """)

    async def main(judge):
        return await asyncio.gather(*(judge.ask(n % 10) for n in range(50)))

    assert asyncio.run(main(app.Judge())) == [n % 10 for n in range(50)]
    assert store.summary()["calls"] == 10


def test_different_calls_run_at_once(store):
    f = store.cached(lambda n, meet: meet.wait(30) * 0 + n, ignore=["meet"])
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(f, range(8), [threading.Barrier(8)] * 8)) == list(range(8))


def test_a_waiter_goes_ahead_when_the_owner_is_cancelled(store):
    @store.cached(ignore=["delay"])
    async def f(delay):
        return await asyncio.sleep(delay, "answer")

    async def main():
        owner, waiter = asyncio.ensure_future(f(600)), asyncio.ensure_future(f(0))
        await asyncio.sleep(0.01)
        assert not waiter.done()
        owner.cancel()
        return await asyncio.wait_for(waiter, 30)

    assert asyncio.run(main()) == "answer"


def test_a_retry_by_recursion_does_not_wait_for_itself(store):
    @store.cached(ignore=["tries"])
    def f(tries):
        return f(tries - 1) if tries else paid()

    @store.cached(ignore=["tries"])
    async def g(tries):
        return await asyncio.ensure_future(g(tries - 1)) if tries else paid()

    assert f(2) == f(0)
    assert asyncio.run(g(2)) == asyncio.run(g(0))


WORKER = """
    import canonid, multiprocessing, os, sys, time
    store = canonid.Store("calls.db", name=NAME)

    @store.cached
    def f(n):
        with open("paid", "a") as file:
            print(n, file=file)
        time.sleep(0.005)
        return n, os.getpid()

    def work(_):
        return [f(n) for n in range(40)]
"""


def _start(tmp_path, source):
    (tmp_path / "worker.py").write_text(textwrap.dedent(source))
    return subprocess.Popen([sys.executable, "worker.py"], cwd=tmp_path, stdout=subprocess.PIPE, text=True)


def _paid(tmp_path):
    return sorted(map(int, (tmp_path / "paid").read_text().split()))


def test_four_processes_make_one_call_for_each_key(tmp_path):
    (tmp_path / "worker.py").write_text(textwrap.dedent(WORKER.replace("NAME", "None") + "\n    print(work(0))"))
    workers = [subprocess.Popen([sys.executable, "worker.py"], cwd=tmp_path, stdout=subprocess.PIPE) for _ in range(4)]
    assert len({worker.communicate(timeout=120)[0] for worker in workers}) == 1
    assert _paid(tmp_path) == list(range(40))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_shares_the_parents_run(script, tmp_path, method):
    main = """
    if __name__ == "__main__":
        f(0)
        with multiprocessing.get_context(sys.argv[1]).Pool(4) as pool:
            answers = pool.map(work, range(4), chunksize=1)
        assert answers == [work(0)] * 4
        print(store.summary()["calls"], store.summary()["hits"])
    """
    assert script(WORKER.replace("NAME", "'pool'") + main, method) == "40 161"
    assert _paid(tmp_path) == list(range(40))


def test_a_child_forked_during_a_call_does_not_block_or_end_the_run(script):
    source = """
        import canonid, os, sys
        store = canonid.Store()

        @store.cached(ignore=["forks"])
        def f(forks):
            return os.fork() if forks else "unused"

        @store.cached
        def g():
            if (child := os.fork()) == 0:
                assert f(False) == "unused"
                os._exit(0)
            return os.waitpid(child, 0)[1]

        if os.fork() == 0:
            sys.exit(g())
        assert os.wait()[1] == 0
        print(g(), f(True), store.summary()["calls"])
    """
    assert script(source) == "0 unused 2"


def test_killing_the_owner_lets_the_next_caller_go_ahead(tmp_path):
    source = """
        import canonid, time
        @canonid.Store().cached(ignore=["delay"])
        def f(delay):
            print("calling", flush=True)
            time.sleep(delay)
            return "answer"
        print("asking", flush=True)
        print(f(DELAY))
    """
    with _start(tmp_path, source.replace("DELAY", "600")) as owner:
        try:
            assert [owner.stdout.readline() for _ in range(2)] == ["asking\n", "calling\n"]
            with _start(tmp_path, source.replace("DELAY", "0")) as waiter:
                waiter.stdout.readline()
                time.sleep(0.2)
                was_waiting = waiter.poll() is None
                owner.kill()
                assert was_waiting and waiter.stdout.read().split() == ["calling", "answer"]
        finally:
            owner.kill()


def test_no_finished_call_is_lost_to_repeated_kills(tmp_path):
    source = """
        import canonid, itertools, os
        @canonid.Store("calls.db").cached
        def f(n):
            return f"{os.getpid()}:" + "x" * (n % 50 * 200)
        for n in itertools.count():
            os.write(1, f"{n} {f(n).partition(':')[0]}\\n".encode())
    """
    chance, finished = random.Random(0), {}
    for _ in range(12):
        with _start(tmp_path, source) as worker:
            lines = [worker.stdout.readline() for _ in range(len(finished) + chance.randrange(1, 100))]
            time.sleep(chance.random() / 200)
            worker.kill()
            lines += worker.stdout.readlines()
        assert worker.returncode == -signal.SIGKILL
        seen = dict(line.split() for line in lines)
        assert finished.items() <= seen.items()
        finished = seen
    assert len(set(finished.values())) > 6
    canonid.Store(tmp_path / "calls.db").close()


def test_forking_while_other_threads_use_the_store(script):
    source = """
        import canonid, os, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        store, stop = canonid.Store(), threading.Event()
        f = store.cached(lambda n: [n])

        def keep_calling(n):
            while not stop.is_set():
                assert f(n := n + 2) == [n]

        f("first")
        threads = [threading.Thread(target=keep_calling, args=[n]) for n in range(2)]
        [thread.start() for thread in threads]
        for child in range(20):
            if os.fork() == 0:
                os._exit(f(f"child {child}") + f("first") != [f"child {child}", "first"])
            assert os.wait()[1] == 0
        stop.set()
        [thread.join() for thread in threads]
        [f(f"child {child}") for child in range(20)]
        print(store.summary()["hits"])
    """
    assert script(source) == "40"


def test_ctrl_c_ends_a_wait_and_a_call_and_frees_the_claim(tmp_path):
    source = """
        import canonid, signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        @canonid.Store().cached(ignore=["delay"])
        def f(delay):
            print("calling", flush=True)
            time.sleep(delay)
        try:
            print("asking", flush=True)
            f(600)
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        f(0)
    """
    with _start(tmp_path, source) as owner:
        assert [owner.stdout.readline() for _ in range(2)] == ["asking\n", "calling\n"]
        with _start(tmp_path, source) as waiter:
            try:
                waiter.stdout.readline()
                time.sleep(0.2)
                waiter.send_signal(signal.SIGINT)
                assert waiter.stdout.readline() == "interrupted\n"
                owner.send_signal(signal.SIGINT)
                outputs = [process.communicate(timeout=60)[0] for process in (owner, waiter)]
            finally:
                owner.kill()
                waiter.kill()
    assert (owner.returncode, waiter.returncode) == (0, 0)
    assert sorted("".join(outputs).split()) == ["calling", "interrupted"]
