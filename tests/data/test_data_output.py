"""Output appears whole or not at all."""

import contextlib
import gzip
import os
import pty
import resource
import signal
import subprocess
import sys
import time

import pyarrow
import pyarrow.parquet
import pytest

MANY = "".join(f'{{"n": {n}}}\n' for n in range(100_000)).encode()
WRITERS = [
    ["id", "-o", "out/a.jsonl"],
    ["dedup", "-o", "out/a.jsonl", "--dropped", "out/dropped", "--rejects", "out/bad"],
    ["split", "--ratios", "a=1,b=1", "--out-dir", "out"],
]


def leave_little_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))


@pytest.fixture
def is_untouched(cli):
    (cli.folder / "out").mkdir()
    cli.write("out/a.jsonl", "old")
    return lambda: os.listdir(cli.folder / "out") == ["a.jsonl"] and cli.read("out/a.jsonl") == b"old"


@pytest.mark.parametrize("job", WRITERS)
def test_after_a_bad_row(cli, job, is_untouched):
    cli.error(*job, "--format", "json", input=b"[" + MANY.replace(b"\n", b",") + b"{")
    assert is_untouched()


@pytest.mark.parametrize("job", WRITERS)
def test_when_there_is_no_room(cli, job, is_untouched):
    assert "out/" in cli.error(*job, cli.write("in.jsonl", MANY), preexec_fn=leave_little_room)
    assert is_untouched()


def test_when_there_is_no_room_for_parquet(cli, is_untouched):
    pyarrow.parquet.write_table(pyarrow.table({"n": range(100_000)}), cli.folder / "a.parquet")
    assert "out/b: " in cli.error("dedup", "a.parquet", "-o", "out/b", preexec_fn=leave_little_room)
    assert is_untouched()


def test_when_there_is_no_room_for_temporary_files(cli):
    cli.write("a", MANY)
    assert "TMPDIR" in cli.error("diff", "a", "a", "--key", "n", preexec_fn=leave_little_room)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    "job", [["id"], ["canon"], ["dedup"], ["overlap", "a"], ["diff", "-"], ["dedup", "--compress", "zstd"]]
)
def test_standard_output_on_a_full_disk(cli, job):
    with open("/dev/full", "wb") as full:
        assert "No space left" in cli.error(*job, cli.write("a", "1"), stdout=full)


@pytest.mark.parametrize("job", WRITERS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_after_a_signal(cli, job, number, is_untouched):
    with cli.start(*job) as process:
        process.stdin.write(MANY)
        process.stdin.flush()
        assert not is_untouched()
        process.send_signal(number)
        assert process.wait(30) == -number
    assert is_untouched()


@pytest.mark.parametrize(
    ("job", "status"), [(["id"], 0), (["canon"], 0), (["dedup"], 0), (["overlap", "a"], 1), (["diff", os.devnull], 1)]
)
def test_a_closed_pipe_is_quiet(cli, job, status):
    with cli.start(*job, cli.write("a", MANY)) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (status, b"")


@pytest.mark.parametrize("flag", ["--dropped", "--rejects"])
def test_a_closed_pipe_on_a_side_output_is_an_error(cli, flag, is_untouched):
    cli.write("a", MANY + (MANY if flag == "--dropped" else b"NaN\n" * 50_000))
    with cli.start("dedup", "a", "-o", "out/a.jsonl", flag, "-") as process:
        process.stdout.read(10)
        process.stdout.close()
        assert process.wait(60) == 2 and b"reader left" in process.stderr.read()
    assert is_untouched()


@pytest.mark.parametrize("job", [["id"], ["overlap", "-", os.devnull], ["diff", "-", os.devnull, "--key", "n"]])
def test_ctrl_c_ends_a_job_that_waits_for_input(cli, job):
    with cli.start(*job, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(MANY)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (-signal.SIGINT, b"")


def test_the_output_may_be_the_input(cli):
    path = cli.folder / cli.write("a.jsonl", MANY * 2)
    path.chmod(0o640)
    (cli.folder / "link.jsonl").symlink_to(path)
    cli("dedup", "a.jsonl", "-o", "link.jsonl")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (MANY, 0o640)


@pytest.mark.parametrize(
    "job",
    [
        "id a -o a",
        "dedup a --rejects a",
        "dedup a --dropped ./a",
        "dedup b --against a -o a",
        "dedup b -o a --dropped a",
        "dedup b -o out.csv",
        "dedup b -o out.jsonl.xz",
        "id b -o out.ZIP",
        "id b -o out.parquet",
        "dedup b --rejects out.csv",
        "dedup b --dropped out.bz2",
        "dedup b missing -o a",
    ],
)
def test_outputs_that_would_lose_rows_are_refused(cli, job):
    cli.write("a", "1\n")
    cli.write("b", "2\n")
    cli.error(*job.split())
    assert cli.read("a") == b"1\n" and sorted(os.listdir(cli.folder)) == ["a", "b"]


def test_an_input_is_not_appended_to(cli):
    with (cli.folder / cli.write("a.jsonl", "1\n")).open("ab") as file:
        for job in (["canon"], ["dedup", "-o", "/dev/stdout"]):
            assert "also where the output goes" in cli.error(*job, "a.jsonl", stdout=file)
    assert cli.read("a.jsonl") == b"1\n"


def test_an_input_that_grows_meanwhile_is_not_replaced(cli):
    cli.write("a.jsonl", MANY * 2)
    # The job cannot end before its list of dropped rows has been read.
    with cli.start("dedup", "a.jsonl", "-o", "a.jsonl", "--dropped", "-") as process:
        process.stdout.read(1)
        with (cli.folder / "a.jsonl").open("ab") as file:
            file.write(b"1\n")
        assert b"changed while the job ran" in process.communicate()[1] and process.returncode == 2
    assert cli.read("a.jsonl") == MANY * 2 + b"1\n" and os.listdir(cli.folder) == ["a.jsonl"]


def test_an_output_is_what_its_name_says(cli):
    cli("dedup", cli.write("a.jsonl", "1\r\n[2]\n"), "-o", "b.json")
    cli("dedup", cli.write("c.json", '{\n  "a": 1\n}\n2'), "b.json", "-o", "d.jsonl")
    assert (cli.read("b.json"), cli.read("d.jsonl")) == (b"[\n1,\n[2]\n]\n", b'{"a": 1}\n2\n1\n[2]\n')
    assert "end the name in .csv" in cli.error("dedup", cli.write("a.csv", "q,a\nx,y\n"), "-o", "b.tsv")


def test_compressed_output(cli):
    cli("dedup", cli.write("a.jsonl", MANY), "-o", "b.jsonl.GZ")
    assert gzip.decompress(cli.read("b.jsonl.GZ")) == MANY
    cli("dedup", "b.jsonl.GZ", "-o", "c.jsonl.zst")
    cli("split", "c.jsonl.zst", "--ratios", "all=1,none=0", "--out-dir", ".")
    for name, content in [("all", MANY), ("none", b"")]:
        assert pyarrow.CompressedInputStream(cli.folder / f"{name}.jsonl.zst", "zstd").read() == content


def test_more_files_than_descriptors(cli):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    names = [cli.write(f"{n}.jsonl", [n]) for n in range(200)]
    assert len(cli.lines("dedup", *names, preexec_fn=limit)) == 200
    cli("split", *names, "--ratios", ",".join(f"p{n}=1" for n in range(200)), "--out-dir", "out", preexec_fn=limit)
    assert len(os.listdir(cli.folder / "out")) == 200


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory that is enforced")
def test_an_endless_row_is_refused_when_memory_runs_out(cli):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))

    cli.write("a.gz", gzip.compress(b'"') + gzip.compress(b"a" * (1 << 20)) * 1000)
    assert "a.gz: " in cli.error("id", "a.gz", preexec_fn=limit)


def test_a_terminal_gets_a_progress_bar(cli):
    screen, terminal = pty.openpty()
    line, environment = cli.line("dedup", "-o", "out"), {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(line, cwd=cli.folder, stdin=subprocess.PIPE, stderr=terminal, env=environment) as process:
        os.close(terminal)
        process.stdin.write(MANY)
        time.sleep(0.4)
        process.communicate(MANY)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as file:
        while piece := file.read(4096):
            shown += piece
    assert b"iB/s" in shown and b"100,000 kept" in shown
