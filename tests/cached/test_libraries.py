"""Real clients and models: each setting that shapes a request makes a new call, and no other does."""

import http.server
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

ASKED = {"model": "large", "temperature": 1.0, "prompt": "Judge"}
SENT = {**ASKED, "headers": {"x-team": "a"}, "url": "/other"}
JUDGES = {
    "openai_client": ("openai", {**SENT, "default_query": {"a": "1"}, "organization": "o"}),
    "openai_in_self": ("openai", SENT),
    "openai_module": ("openai", SENT),
    "azure": ("openai", {**SENT, "api_version": "2"}),
    "anthropic_client": ("anthropic", SENT),
    "google": ("google.genai", {**SENT, "api_version": "v2"}),
    "httpx_client": ("httpx", {**SENT, "params": {"a": "1"}}),
    "requests_session": ("requests", {**SENT, "params": {"a": "1"}}),
    "langchain": ("langchain_openai", {**SENT, "tool": "Sums", "seed": 1, "extra_body": {"timeout": 1}}),
    "langchain_anthropic": ("langchain_anthropic", {**SENT, "stop": ["."]}),
    "dspy_program": ("dspy", {**SENT, "json": True, "demos": ["a"]}),
    "pydantic_ai_agent": ("pydantic_ai", {**SENT, "tool": True}),
    "litellm_module": ("litellm", SENT),
    "litellm_function": ("litellm", {"model": "large"}),
    "litellm_router": ("litellm", {"model": "large", "url": "/other"}),
    "omegaconf_settings": ("omegaconf", ASKED),
    "scikit_learn": ("sklearn", ASKED),
    "tokenizer": ("tokenizers", ASKED),
}


class Model(http.server.BaseHTTPRequestHandler):
    """Answers in the shapes of three APIs at once."""

    def do_POST(self):
        asked = self.rfile.read(int(self.headers["content-length"]))
        text = '{"grade": "4"}' if b"JSON object" in asked else "[[ ## grade ## ]]\n4"
        answer = {"id": "1", "model": "m", "created": 1, "object": "chat.completion"}
        if "/messages" in self.path:
            answer |= {"type": "message", "role": "assistant", "content": [{"type": "text", "text": text}]}
            answer |= {"usage": {"input_tokens": 1, "output_tokens": 1}, "stop_reason": "end_turn"}
        elif "/responses" in self.path:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            message = {"type": "message", "id": "1", "role": "assistant", "status": "completed", "content": content}
            answer |= {"object": "response", "created_at": 1, "status": "completed", "output": [message]}
        elif "generateContent" in self.path:
            answer = {"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": "STOP"}]}
        else:
            answer["choices"] = [
                {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
            ]
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("set-cookie", f"session={os.urandom(4).hex()}")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def url():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("judge", JUDGES)
def test_a_judge_pays_when_a_request_changes_and_only_then(tmp_path, url, judge):
    package, changes = JUDGES[judge]
    environment = {**os.environ, "LITELLM_LOCAL_MODEL_COST_MAP": "True", "DSPY_CACHEDIR": str(tmp_path / "dspy")}
    if subprocess.run([sys.executable, "-c", f"import {package}"], env=environment, capture_output=True).returncode:
        pytest.skip(f"needs {package}")

    def calls(**settings):
        arguments = [judge, url + settings.pop("url", "/v1"), json.dumps(settings)]
        command = [sys.executable, Path(__file__).with_name("judges.py"), *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads((tmp_path / "summary.json").read_text())["calls"], done.stderr

    assert calls()[0] == 2
    paid, said = calls(key="sk-second-secret", timeout=31, retries=2)
    assert paid == 0, said
    assert {name: calls(**{name: value})[0] for name, value in changes.items()} == dict.fromkeys(changes, 2)
    assert not [file for file in tmp_path.glob("calls.db*") if b"sk-first" in file.read_bytes()]
