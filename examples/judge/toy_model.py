"""Runs a command with a toy model on loopback in place of the vendors: python toy_model.py CMD..."""

import json
import operator
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        a, sign, b, _, claimed = request["messages"][-1]["content"].split()
        verdict = "pass" if OPERATORS[sign](int(a), int(b)) == int(claimed) else "fail"
        choice = {"index": 0, "message": {"role": "assistant", "content": verdict}, "finish_reason": "stop"}
        usage = {
            "prompt_tokens": sum(len(turn["content"].split()) for turn in request["messages"]),
            "completion_tokens": 1,
        }
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    settings = {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url, "OPENAI_API_KEY": "toy", "TOY_MODEL": url}
    sys.exit(subprocess.call(sys.argv[1:], env={**os.environ, **settings}))
