import json
import subprocess

import pytest


class Cli:
    """Runs the command in a scratch folder."""

    def __init__(self, command, folder):
        self.command, self.folder = command, folder

    def __call__(self, *arguments, status=0, **options):
        options = {"stdout": subprocess.PIPE, "input": b"", **options}
        done = subprocess.run(self.line(*arguments), cwd=self.folder, stderr=subprocess.PIPE, timeout=120, **options)
        assert done.returncode == status, done.stderr.decode()
        return done

    def line(self, *arguments):
        return [*self.command, *map(str, arguments)]

    def start(self, *arguments, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(self.line(*arguments), cwd=self.folder, **pipes | options)

    def lines(self, *arguments, **options):
        return self(*arguments, **options).stdout.decode().split("\n")[:-1]

    def error(self, *arguments, **options):
        return self(*arguments, status=2, **options).stderr.decode()

    def report(self, *arguments, **options):
        """What a command prints under --json: its lines of output, and its summary."""
        done = self(*arguments, "--json", **options)
        return [json.loads(line) for line in done.stdout.splitlines()], json.loads(done.stderr)

    def write(self, name, content):
        """Writes bytes, text, or a list of rows as JSONL."""
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def read(self, name):
        return (self.folder / name).read_bytes()

    def rows(self, name):
        return [json.loads(line) for line in self.read(name).splitlines()]


@pytest.fixture
def cli(command, tmp_path):
    return Cli(command, tmp_path)
