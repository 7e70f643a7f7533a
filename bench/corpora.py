"""Real text for the benchmarks of leaks and near duplicates, from Debian's packages.

The packages are fetched with `apt-get download` and read in place; nothing is installed.
"""

import gzip
import html
import itertools
import re
import subprocess
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from files import lines, scratch, write_once

Documents = Iterable[str]


def members(package: str, pattern: str) -> Iterator[tuple[str, bytes]]:
    """The files of a package whose names match, unpacked."""
    folder = scratch("packages")
    folder.mkdir(exist_ok=True)
    if not any(folder.glob(f"{package}_*.deb")):
        subprocess.run(["apt-get", "download", package], cwd=folder, check=True, capture_output=True)
    command = ["dpkg-deb", "--fsys-tarfile", next(folder.glob(f"{package}_*.deb"))]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as unpacker,
        tarfile.open(fileobj=unpacker.stdout, mode="r|") as archive,
    ):
        for member in archive:
            if member.isfile() and re.search(pattern, member.name):
                file = archive.extractfile(member)
                if member.name.endswith(".tar.xz"):
                    with tarfile.open(fileobj=file, mode="r|xz") as inner:
                        yield from ((one.name, inner.extractfile(one).read()) for one in inner if one.isfile())
                else:
                    is_packed = member.name.endswith((".gz", ".dz"))
                    yield member.name, gzip.decompress(file.read()) if is_packed else file.read()


def texts(package: str, pattern: str) -> Documents:
    """As a crawler would leave them: no markup, and no indentation."""
    for name, content in members(package, pattern):
        text = content.decode(errors="replace")
        if name.endswith(".html"):
            text = html.unescape(re.sub(r"(?s)<(script|style|head)\b.*?</\1>|<[^>]*>", "", text))
        elif name.endswith(".dict.dz"):
            text = re.sub(r"\n(?=\S)", "\n\n", text)
        elif "/man/" in name:
            text = re.sub(r"(?m)^\.\\\".*\n|^\.\w+ ?|\\f[A-Z]|\\", "", text)
        yield re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)^[ \t]+", "", text))


def passages(documents: Documents, sizes: Iterable[int]) -> Iterator[str]:
    """Cuts documents at blank lines into rows of at least these sizes, in turn."""
    sizes = itertools.cycle(sizes)
    for document in documents:
        row, size = "", next(sizes)
        for paragraph in document.split("\n\n"):
            row += paragraph + "\n\n"
            if len(row) >= size:
                yield row.strip()
                row, size = "", next(sizes)
        if row.strip():
            yield row.strip()


def prose() -> Documents:
    return itertools.chain(
        texts("linux-doc-6.1", r"/Documentation/(?!translations).*\.rst\.gz$"),
        texts("python3.11-doc", r"\.rst\.txt$"),
        texts("perl-doc", r"\.pod$"),
        texts("postgresql-doc-15", r"\.html$"),
        texts("debian-handbook", r"/(en-US|de-DE|es-ES|fr-FR)/.*\.html$"),
        texts("libreoffice-help-en-us", r"\.html$"),
        texts("dict-foldoc", r"\.dict\.dz$"),
        texts("dict-gcide", r"\.dict\.dz$"),
        texts("dict-wn", r"\.dict\.dz$"),
    )


def code() -> Documents:
    files = members("linux-source-6.1", r"\.tar\.xz$")
    return (content.decode(errors="replace") for name, content in files if name.endswith((".c", ".h")))


def cjk() -> Documents:
    return itertools.chain(
        *(texts(f"manpages-{language}", r"/man/.*\.gz$") for language in ("ja", "ja-dev", "zh")),
        *(texts(f"libreoffice-help-{language}", r"\.html$") for language in ("ja", "zh-cn", "zh-tw")),
        texts("debian-handbook", r"/(ja-JP|zh-CN)/.*\.html$"),
    )


SOURCES: dict[str, Callable[[], Documents]] = {"prose": prose, "code": code, "CJK": cjk}


def corpus(name: str, megabytes: int = 105) -> Path:
    """Rows of {"id", "text"}, up to about this size. Most have 0.5 to 4 kB."""

    def pieces() -> Iterator[bytes]:
        rows = ({"id": at, "text": text} for at, text in enumerate(passages(SOURCES[name](), [500, 4000, 1000, 2000])))
        size = 0
        for line in lines(rows, ensure_ascii=False):
            yield line
            if (size := size + len(line)) >= megabytes * 1e6:
                return

    return write_once(f"text-{name}-{megabytes}.jsonl", pieces())
