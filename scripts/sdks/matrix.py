"""Each client records, hits, and replays with its server stopped. Start it with scripts/test-sdks."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from mock_llm import MockLLM, make_certificate

HERE = Path(__file__).resolve().parent
# Each client's variable, the path that it expects there, and its vendor's host.
CLIENTS = {
    "openai": ("OPENAI_BASE_URL", "/v1", "api.openai.com"),
    "azure": ("AZURE_OPENAI_ENDPOINT", "", None),
    "anthropic": ("ANTHROPIC_BASE_URL", "", "api.anthropic.com"),
    "google": ("GOOGLE_GEMINI_BASE_URL", "", "generativelanguage.googleapis.com"),
    "boto3": ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "", "bedrock-runtime.us-east-1.amazonaws.com"),
    "ollama": ("OLLAMA_HOST", "", None),
    "langchain": ("OPENAI_API_BASE", "/v1", "api.openai.com"),
    "llamaindex": ("OPENAI_API_BASE", "/v1", "api.openai.com"),
    "litellm": ("OPENAI_API_BASE", "/v1", "api.openai.com"),
    "dspy": ("ANTHROPIC_API_BASE", "/v1", "api.anthropic.com"),
    "pydantic_ai": ("OPENAI_BASE_URL", "/v1", "api.openai.com"),
    "inspect_ai": ("OPENAI_BASE_URL", "/v1", "api.openai.com"),
    "node": ("OPENAI_BASE_URL", "/v1", "api.openai.com"),
}
VENDORS = sorted({host for _, _, host in CLIENTS.values() if host})
KEYS = ["OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"]
KEYS += ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]


def passes(name: str, place: str, certificate: Path) -> bool:
    variable, path, _ = CLIENTS[name]
    server = MockLLM(port=443 if place == "vendor" else 0).secure(certificate)
    command = ["node", f"{HERE}/client.mjs"] if name == "node" else [sys.executable, f"{HERE}/clients.py", name]
    command += [server.url + path] * (place == "code")
    flags = ["--host", server.url.removeprefix("https://")] * (place == "code")
    env = {inherited: os.environ[inherited] for inherited in ["PATH", "NODE_PATH"]} | dict.fromkeys(KEYS, "mock-key")
    env |= {"AWS_DEFAULT_REGION": "us-east-1", "SSL_CERT_FILE": str(certificate)}
    env |= {variable: server.url + path} if place == "environment" else {}

    def run(mode: str, totals: str) -> bool:
        whole = [os.environ["CANONID"], "run", "--mode", mode, *flags, "--", *command]
        done = subprocess.run(whole, cwd=folder, env=env | {"HOME": folder}, capture_output=True, text=True)
        is_right = done.returncode == 0 and "answer 1" in done.stdout and totals in done.stderr
        if not is_right:
            print(name, place, mode, done.stdout, done.stderr[-1500:], file=sys.stderr)
        return is_right

    with tempfile.TemporaryDirectory() as folder:
        with server:
            is_cached = run("cache", "0 hits, 1 call") and run("cache", "1 hit, 0 calls") and server.calls == 1
        return is_cached and run("replay", "1 hit, 0 calls")


def main(names: list[str]) -> int:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this names the vendors' hosts, so it runs only where there is nothing but loopback")
    cells = []
    with tempfile.TemporaryDirectory() as scratch:
        certificate, hosts = make_certificate(Path(scratch), *VENDORS), Path(scratch, "hosts")
        hosts.write_text(f"127.0.0.1 localhost {' '.join(VENDORS)}\n")
        subprocess.run(["mount", "--bind", hosts, "/etc/hosts"], check=True)
        for name in names or CLIENTS:
            places = ["environment", "code"] + ["vendor"] * bool(CLIENTS[name][2])
            row = {place: passes(name, place, certificate) for place in places}
            print(name, *(f"{place}: {'yes' if it else 'NO'}" for place, it in row.items()), sep="\t", flush=True)
            cells += row.values()
    return int(not all(cells))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
