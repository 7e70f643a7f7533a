"""A stand-in for the OpenAI and Anthropic APIs on loopback. Its nth request is answered "answer n"."""

import contextlib
import json
import threading
import time
from collections import deque
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    method: str
    path: str
    headers: Message
    body: bytes


class MockLLM(ThreadingHTTPServer):
    """Use it in a `with` block. Each function put on `script` handles one request in place of `Handler.answer`."""

    request_queue_size = 256

    def __init__(self, delay=0.0, padding=""):
        super().__init__(("127.0.0.1", 0), Handler)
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
        with contextlib.suppress(ConnectionError):
            super().handle()

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with self.server.lock:
            self.server.requests.append(Seen(self.command, self.path, self.headers, self.body))
            self.number = self.server.calls
            step = self.server.script.popleft() if self.server.script else Handler.answer
        time.sleep(self.server.delay)
        step(self)

    do_GET = do_POST = do_DELETE = do_PUT = serve

    def answer(self):
        whole, events = self.build()
        if events and json.loads(self.body).get("stream"):
            self.begin_stream()
            for event in events:
                self.send_chunk(event)
            self.send_chunk("")
        else:
            self.reply(200, whole)

    def build(self, text=None):
        """The answer as one value, and as the text of each event."""
        builders = {"chat/completions": chat, "responses": response, "messages": message, "embeddings": embedding}
        builder = builders.get(self.path.partition("?")[0].partition("/v1/")[2])
        text = text or f"answer {self.number}{self.server.padding}"
        return builder(self.number, text) if builder and self.command == "POST" else ({"text": text}, [])

    def reply(self, status, value, headers=()):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for name, text in {"content-type": "application/json", "content-length": len(body), **dict(headers)}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)

    def begin_stream(self):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream; charset=utf-8")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def send_chunk(self, text):
        """An empty text ends the stream."""
        data = text.encode()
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
