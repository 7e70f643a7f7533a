"""Seeing why a call hits or misses, and dropping a recording."""

import pytest

import canonid

PROGRAM = """
    import logging, os, threading
    PROMPT, LOG, TOOLS = "a private prompt", logging.getLogger(), {"lock": threading.Lock()}
    @store.cached(ignore=["timeout", "row.id"])
    def f(row, timeout=1):
        LOG.debug(len(TOOLS))
        return PROMPT + open("rubric.txt").read() + os.getenv("JUDGE_" + "mode".upper(), ""), paid()
"""
ROW = {"id": 1, "text": "private", "n": 1}


@pytest.fixture
def app(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUDGE_MODE", "a private mode")
    (tmp_path / "rubric.txt").write_text("a private rubric")
    return load(PROGRAM)


def test_explain_lists_what_counts_and_what_does_not(app, store):
    assert "no recording" in str(app.f.explain(ROW))
    app.f(ROW)
    explanation = app.f.explain(ROW)
    assert explanation.is_recorded and not explanation.differences
    assert {"argument row", "app.f", "app.PROMPT"} <= set(explanation.covered)
    inert = dict.fromkeys(["LOG", "TOOLS.lock", "paid.__self__"], "decides no answer")
    assert explanation.left_out == {"timeout": "ignored", "row.id": "ignored", **inert}
    assert explanation.reads == ["file: rubric.txt", "variable: JUDGE_MODE"]
    assert "private" not in str(explanation) and (store.summary()["hits"], store.summary()["calls"]) == (0, 1)


def test_explain_names_each_difference(app, tmp_path):
    app.f(ROW)
    assert app.f.explain({**ROW, "n": 2}).differences == ["$.arguments.row.n (value)"]
    assert app.f.explain(dict(reversed(ROW.items()))).differences == ["the order of a dict in the arguments"]
    (tmp_path / "rubric.txt").write_text("another")
    assert app.f.explain(ROW).differences == ["file: rubric.txt"]
    app.PROMPT = "another"
    assert app.f.explain(ROW).differences == ['$.reads["app.PROMPT"] (value)']


def test_a_replay_names_the_file_that_differs(app, load, path, tmp_path):
    app.f(ROW)
    (tmp_path / "rubric.txt").write_text("another")
    replayed = canonid.Store(path, "replay").cached(app.f.__wrapped__, ignore=["timeout", "row.id"])
    with pytest.raises(canonid.ReplayMiss, match="differs at file: rubric.txt"):
        replayed(ROW)


def test_forget_drops_only_the_recording_that_would_answer(app, tmp_path):
    first, other = app.f(ROW), app.f({**ROW, "n": 2})
    (tmp_path / "rubric.txt").write_text("another")
    second = app.f(ROW)
    assert app.f.forget(ROW) and not app.f.forget(ROW)
    assert app.f(ROW) != second
    (tmp_path / "rubric.txt").write_text("a private rubric")
    assert (app.f(ROW), app.f({**ROW, "n": 2})) == (first, other)


def test_no_file_or_variable_is_stored_but_as_a_hash(app, load, tmp_path):
    load("import os\n@store.cached\ndef f(n): return len(open('rubric.txt').read() + os.environ[n])").f("JUDGE_MODE")
    assert not [file for file in tmp_path.glob("calls.db*") if b"private" in file.read_bytes()]


def test_a_file_that_changes_after_it_was_read_is_not_recorded(load, tmp_path, store):
    (file := tmp_path / "p").write_text("a")
    app = load(
        "import functools\nh = functools.cache(lambda p: open(p).read())\n@store.cached\ndef f(p, n): return h(p)"
    )
    assert app.f(str(file), 1) == "a"
    file.write_text("bb")
    with pytest.warns(canonid.UnstableKeyWarning, match="changed after it was read"):
        assert app.f(str(file), 2) == "a"
    app.h.cache_clear()
    assert app.f(str(file), 2) == "bb"


def test_a_run_of_only_misses_says_what_differed(script, tmp_path):
    source = "import canonid\n@canonid.Store().cached\ndef f(n): return open('p').read()\nf(1), f(2)"
    for text, note in [("a", None), ("a", None), ("b", "its first call differs from the nearest at file: p")]:
        (tmp_path / "p").write_text(text)
        script(source)
        assert [line[-len(note) :] for line in script.notes] == ([note] if note else [])
