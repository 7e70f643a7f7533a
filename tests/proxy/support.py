"""The real command in a scratch folder, with both vendors' upstreams set to the mock."""

import base64
import contextlib
import http.client
import json
import os
import re
import shlex
import socket
import ssl
import subprocess
import sys
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import anthropic
import openai

HI = [{"role": "user", "content": "hi"}]


def chat_body(prompt="hi", **extra):
    return {"model": "m", "messages": [{"role": "user", "content": prompt}], **extra}


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Workspace:
    def __init__(self, command, llm, folder):
        self.command, self.folder = command, folder
        dropped = re.compile(r"(OPENAI|ANTHROPIC|CANONID)_.*|.*_(PROXY|BASE_URL|API_BASE|ENDPOINT)", re.IGNORECASE)
        self.env = {name: value for name, value in os.environ.items() if not dropped.fullmatch(name)}
        self.env.update(llm.upstreams)

    def start(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        return subprocess.Popen([*self.command, *arguments], cwd=self.folder, env=self.env, **options)

    def canonid(self, *arguments, status=0):
        with self.start(*arguments) as process:
            stdout, stderr = process.communicate(timeout=120)
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def run(self, program, *flags, status=0):
        return self.canonid("run", *flags, "--", sys.executable, "-c", program, status=status)

    def lines(self, *arguments):
        return [json.loads(line) for line in self.canonid("calls", *arguments).stdout.splitlines()]

    def outcomes(self, run):
        return [entry["outcome"] for entry in self.lines("list", run, "--json")]

    def everything_written(self):
        return b"".join(path.read_bytes() for path in self.folder.rglob("*") if path.is_file())

    @contextlib.contextmanager
    def serve(self, mode="cache", *flags, repeats="distinct", status=0, **options):
        with self.start("serve", "--mode", mode, "--repeats", repeats, *flags, **options) as process:
            try:
                proxy = Served(process)
                yield proxy
                proxy.close()
                process.terminate()
                proxy.stderr = process.communicate(timeout=60)[1]
                assert process.returncode == status, proxy.stderr
            finally:
                process.kill()


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def outcome(self):
        return self.headers["x-canonid"]

    @property
    def text(self):
        return json.loads(self.body)["choices"][0]["message"]["content"]

    @property
    def error(self):
        return json.loads(self.body)["error"]["message"]


class Served:
    def __init__(self, process):
        self.process, self.env, self.clients = process, {}, []
        while "no_proxy" not in self.env:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            self.env.update([shlex.split(line)[1].split("=", 1)])

    def close(self):
        for client in self.clients:
            client.close()

    def client(self, sdk, is_async=False, **options):
        url = self.env[f"{sdk.__name__.upper()}_BASE_URL"]
        name = {openai: "OpenAI", anthropic: "Anthropic"}[sdk]
        transport = (sdk.DefaultAsyncHttpxClient if is_async else sdk.DefaultHttpxClient)(trust_env=False, verify=False)
        kind = getattr(sdk, "Async" * is_async + name)
        client = kind(**{"base_url": url, "api_key": "sk-test", "http_client": transport, **options})
        if not is_async:
            self.clients.append(client)
        return client

    def open(self, body, path="/chat/completions", headers=(), method="POST", variable="OPENAI_BASE_URL"):
        """Sends a request, and returns its connection."""
        url = urlsplit(self.env[variable])
        connection = http.client.HTTPConnection(url.netloc, timeout=60)
        self.clients.append(connection)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, url.path + path, body, {"content-type": "application/json", **dict(headers)})
        return connection

    def send(self, *arguments, **options):
        with contextlib.closing(self.open(*arguments, **options)) as connection:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    @property
    def login(self):
        url = urlsplit(self.env["HTTPS_PROXY"])
        return {"proxy-authorization": "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()}

    @property
    def address(self):
        return "127.0.0.1", urlsplit(self.env["HTTPS_PROXY"]).port

    def fetch(self, url, body=None, method=None, headers=(), roots=None):
        """Sends a request as a client with the URL in its code does, through the HTTP proxy."""
        parts, headers = urlsplit(url), dict(headers)
        if parts.scheme == "https":
            context = ssl.create_default_context(cafile=roots or self.env["SSL_CERT_FILE"])
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            connection = http.client.HTTPSConnection(*self.address, context=context, timeout=60)
            connection.set_tunnel(parts.netloc, headers=self.login)
            url = url.partition(parts.netloc)[2]
        else:
            connection, headers = http.client.HTTPConnection(*self.address, timeout=60), self.login | headers
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"content-type": "application/json", **headers}
        with contextlib.closing(connection):
            connection.request(method or ("GET" if body is None else "POST"), url, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def tunnel(self, address):
        connection = socket.create_connection(self.address, timeout=60)
        self.clients.append(connection)
        connection.sendall(
            f"CONNECT {address} HTTP/1.1\r\nproxy-authorization: {self.login['proxy-authorization']}\r\n\r\n".encode()
        )
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += connection.recv(1) or b"closed\r\n\r\n"
        assert b" 200 " in head, head
        return connection

    def ask(self, prompt="hi", **extra):
        return self.send(chat_body(prompt, **extra))
