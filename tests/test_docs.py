"""Runs the examples of the README and of each page under docs/, as a reader would.

A page's `python` and `sh` blocks run in order in a scratch folder that holds a copy of examples/. Its Python
blocks share one namespace. A fence such as `sh no-run` marks a block that cannot run offline.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import canonid

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```([^\n`]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    """The language, first line number and code of each block that is to be run."""
    text = page.read_text(encoding="utf-8")
    for match in FENCE.finditer(text):
        indent, language, code = match.groups()
        if language in ("python", "sh"):
            yield language, text.count("\n", 0, match.start(3)) + 1, re.sub(f"(?m)^{indent}", "", code)


def script(page):
    """One real file, since examples may read their own source. Python code keeps the page's line numbers."""
    lines = []
    for language, line, code in blocks(page):
        lines += [""] * (line - 1 - len(lines))
        shell = f"__import__('subprocess').run(['sh', '-ec', {code!r}], check=True)"
        lines += code.splitlines() if language == "python" else [shell]
    return "\n".join(lines) + "\n"


def run(page, scratch, command):
    programs, folder = scratch / "bin", scratch / "work"
    shutil.copytree(ROOT / "examples", folder / "examples")
    programs.mkdir()
    for name, words in {"canonid": command, "python": [sys.executable]}.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (programs / name).chmod(0o755)
    (folder / "page.py").write_text(script(page), encoding="utf-8")
    # No example may reach a real service, or the store of whoever runs the tests.
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("OPENAI", "ANTHROPIC", "CANONID"))
    }
    paths = {"PATH": f"{programs}{os.pathsep}{kept['PATH']}", "PYTHONPATH": str(Path(canonid.__file__).parent.parent)}
    return subprocess.run(
        [sys.executable, "page.py"],
        cwd=folder,
        env=kept | paths,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks(page))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, command):
    done = run(page, tmp_path, command)
    assert done.returncode == 0, f"line numbers are those of {page.name}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?![a-z]+:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("last_block", "passes"),
    [
        ("```python\nassert open('made').read() == word\n```", True),
        ("```python no-run\nassert False\n```", True),
        ("```python\nassert not word\n```", False),
        ("- item\n  ```sh\n  false\n  true\n  ```", False),
    ],
)
def test_the_runner_runs_blocks_in_order_and_notices_failures(last_block, passes, tmp_path, command):
    page = tmp_path / "page.md"
    page.write_text(f"```python\nword = 'hi'\n```\n\n```sh\nprintf hi > made\n```\n\n{last_block}\n")
    assert (run(page, tmp_path, command).returncode == 0) == passes
