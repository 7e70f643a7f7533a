"""Runs a command with a toy help desk and a toy model on loopback: python toy_services.py CMD..."""

import json
import os
import re
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TICKETS = [{"id": 1, "text": "My mug for 12 came broken."}, {"id": 2, "text": "My lamp for 80 came broken."}]
writes: Counter[str] = Counter()


class Service(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.reply(TICKETS)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path.startswith("/tickets"):
            writes[self.path] += 1
            return self.reply({"done": True})
        # The model refunds the price, or the prompt's limit if that is less.
        amount = min(map(int, re.findall(r"\d+", json.dumps(request["messages"]))))
        self.reply({"choices": [{"message": {"content": str(amount)}, "finish_reason": "stop"}]})

    def reply(self, value: object) -> None:
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def start() -> str:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Service)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


status = subprocess.call(sys.argv[1:], env={**os.environ, "DESK_URL": start(), "MODEL_URL": start()})
print("== The writes that reached the desk", *(f"{count} x {path}" for path, count in writes.items()), sep="\n")
sys.exit(status or max(writes.values()) != 1)
