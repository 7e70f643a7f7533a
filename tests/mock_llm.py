"""A stand-in for the model APIs on loopback. Its nth request is answered "answer n"."""

import base64
import contextlib
import json
import re
import ssl
import struct
import subprocess
import threading
import time
import zlib
from collections import deque
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

EVENTS = "text/event-stream; charset=utf-8"
JSON_LINES = "application/x-ndjson"
AMAZON_EVENTS = "application/vnd.amazon.eventstream"


@dataclass
class Seen:
    method: str
    path: str
    headers: Message
    body: bytes


def make_certificate(folder, *hosts):
    """A self-signed certificate for 127.0.0.1 and these hosts, with its key beside it."""
    path, names = folder / "server.pem", ",".join(["IP:127.0.0.1", *(f"DNS:{host}" for host in hosts)])
    make = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    make += ["-subj", "/CN=mock", "-addext", f"subjectAltName={names}"]
    subprocess.run([*make, "-keyout", path.with_suffix(".key"), "-out", path], check=True, capture_output=True)
    return path


class MockLLM(ThreadingHTTPServer):
    """Use it in a `with` block. Each function put on `script` handles one request in place of `Handler.answer`."""

    request_queue_size = 1024

    def __init__(self, delay=0.0, padding="", port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.delay = delay
        self.padding = padding
        self.requests = []
        self.script = deque()
        self.lock = threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}"

    @property
    def calls(self):
        return len(self.requests)

    @property
    def upstreams(self):
        return {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url}

    @property
    def env(self):
        return {**self.upstreams, "OPENAI_API_KEY": "sk-mock-openai", "ANTHROPIC_API_KEY": "sk-mock-anthropic"}

    def secure(self, certificate):
        """Speaks TLS, under a result of `make_certificate`."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = self.url.replace("http:", "https:")
        return self

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with self.server.lock:
            self.server.requests.append(Seen(self.command, self.path, self.headers, self.body))
            self.number = self.server.calls
            step = self.server.script.popleft() if self.server.script else Handler.answer
        time.sleep(self.server.delay)
        # An earlier step on this connection may have replaced it.
        vars(self).pop("build", None)
        step(self)

    do_GET = do_POST = do_DELETE = do_PUT = do_CONNECT = serve

    def answer(self):
        whole, events = self.build()
        is_ollama, is_bedrock = self.path.startswith("/api/"), self.path.startswith("/model/")
        if events and json.loads(self.body).get("stream", is_ollama or "stream" in self.path.lower()):
            self.begin_stream(JSON_LINES if is_ollama else AMAZON_EVENTS if is_bedrock else EVENTS)
            for event in events:
                self.send_chunk(event)
            self.send_chunk("")
        else:
            self.reply(200, whole)

    def build(self, text=None):
        """The answer as one value, and as the text of each event."""
        path = self.path.partition("?")[0]
        builder = next((builder for ending, builder in BUILDERS.items() if re.search(f"{ending}$", path)), None)
        text = text or f"answer {self.number}{self.server.padding}"
        return builder(self.number, text) if builder and self.command == "POST" else ({"text": text}, [])

    def reply(self, status, value, headers=()):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for name, text in {"content-type": "application/json", "content-length": len(body), **dict(headers)}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)

    def begin_stream(self, content_type=EVENTS):
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def send_chunk(self, text):
        """An empty text ends the stream."""
        data = text if isinstance(text, bytes) else text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def pieces(number, text):
    """Cut at a place that varies from call to call, as real streams are."""
    cut = 1 + number % 5
    return [text[:cut], text[cut:]]


def named(events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def chat(number, text):
    head = {"id": f"chatcmpl-{number}", "created": 1700000000 + number, "model": "mock"}
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in pieces(number, text)), {}]
    choices = [{"index": 0, "delta": delta, "finish_reason": None if delta else "stop"} for delta in deltas]
    chunks = [json.dumps({**head, "object": "chat.completion.chunk", "choices": [choice]}) for choice in choices]
    whole = {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"]]


def response(number, text):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": [part]}
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1700000000 + number, "model": "mock"}
    usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    whole = {**head, "status": "completed", "error": None, "output": [item], "usage": usage}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    events = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
        {"type": "response.content_part.added", **place, "part": {**part, "text": ""}},
        *({"type": "response.output_text.delta", **place, "delta": piece} for piece in pieces(number, text)),
        {"type": "response.completed", "response": whole},
    ]
    return whole, named({**event, "sequence_number": index} for index, event in enumerate(events))


def message(number, text):
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "mock"}
    usage = {"input_tokens": 7, "output_tokens": 3}
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces(number, text)]
    events = [
        {"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *[{"type": "ping"}] * (number % 2),
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
        {"type": "message_stop"},
    ]
    whole = {**head, "content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "usage": usage}
    return whole, named(events)


def embedding(number, _):
    data = [{"object": "embedding", "index": 0, "embedding": [float(number), 0.5]}]
    return {"object": "list", "model": "mock", "data": data, "usage": {"prompt_tokens": 2, "total_tokens": 2}}, []


def gemini(number, text):
    def chunk(piece, **rest):
        candidate = {"content": {"role": "model", "parts": [{"text": piece}]}, **rest}
        usage = {"promptTokenCount": 7, "candidatesTokenCount": 3, "totalTokenCount": 10}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "mock", "responseId": str(number)}

    first, last = pieces(number, text)
    events = [f"data: {json.dumps(event)}\r\n\r\n" for event in [chunk(first), chunk(last, finishReason="STOP")]]
    return chunk(text, finishReason="STOP"), events


def amazon_event(name, value, kind="event"):
    headers = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    head = b"".join(
        struct.pack(f">B{len(a)}sBH", len(a), a.encode(), 7, len(b)) + b.encode() for a, b in headers.items()
    )
    payload = json.dumps(value).encode()
    frame = struct.pack(">II", 16 + len(head) + len(payload), len(head))
    frame += struct.pack(">I", zlib.crc32(frame)) + head + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def converse(number, text):
    counts = {"usage": {"inputTokens": 7, "outputTokens": 3, "totalTokens": 10}, "metrics": {"latencyMs": number}}
    events = [
        ("messageStart", {"role": "assistant"}),
        *(("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": it}}) for it in pieces(number, text)),
        ("contentBlockStop", {"contentBlockIndex": 0}),
        ("messageStop", {"stopReason": "end_turn"}),
        ("metadata", counts),
    ]
    whole = {"output": {"message": {"role": "assistant", "content": [{"text": text}]}}, "stopReason": "end_turn"}
    return whole | counts, [amazon_event(name, {**event, "p": "a" * number}) for name, event in events]


def invocation(number, text):
    whole, events = message(number, text)
    chunks = [base64.b64encode(event.partition("data: ")[2].encode()).decode() for event in events]
    return whole, [amazon_event("chunk", {"bytes": chunk}) for chunk in chunks]


def ollama(number, text):
    def line(piece, **rest):
        return {"model": "mock", "created_at": str(number), "message": {"role": "assistant", "content": piece}, **rest}

    end = {"done": True, "done_reason": "stop", "total_duration": number, "prompt_eval_count": 7, "eval_count": 3}
    lines = [*(line(piece, done=False) for piece in pieces(number, text)), line("", **end)]
    return line(text, **end), [f"{json.dumps(line)}\n" for line in lines]


BUILDERS = {
    "/chat/completions": chat,
    "/responses": response,
    "/v1/messages": message,
    ":(raw|streamRaw)Predict": message,
    "/embeddings": embedding,
    ":(g|streamG)enerateContent": gemini,
    "/converse(-stream)?": converse,
    "/invoke(-with-response-stream)?": invocation,
    "/api/chat": ollama,
}
