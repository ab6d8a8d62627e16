"""A server on loopback that gives the replies, good and bad, that vLLM gives."""

import base64
import contextlib
import json
import math
import re
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from tests.loopback import LoopbackServer

MODEL = "Qwen/Qwen3.6-27B"
INPUT_TOKENS, OUTPUT_TOKENS = 355, 30
HANG, DROP = "hang", "drop"


@dataclass
class Request:
    body: dict
    headers: dict

    @property
    def parts(self):
        return self.body["messages"][0]["content"]

    @property
    def text(self):
        return "\n".join(part.get("text", "<image>") for part in self.parts)

    @property
    def images(self):
        urls = [part["image_url"]["url"] for part in self.parts if part["type"] == "image_url"]
        return [base64.b64decode(url.removeprefix("data:image/jpeg;base64,")) for url in urls]

    @property
    def is_screening(self):
        return "labels" in self.body["response_format"]["json_schema"]["schema"].get("properties", {})


def completion(content, finish_reason="stop"):
    text = content if isinstance(content, str | None) else json.dumps(content)
    message = {"role": "assistant", "content": text, "refusal": None, "reasoning": None}
    return 200, {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "model": MODEL,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "prompt_tokens_details": None},
    }


def error(status, message="It went wrong.", param=None):
    kind = {400: "BadRequestError", 404: "NotFoundError"}.get(status, "InternalServerError")
    return status, {"error": {"message": message, "type": kind, "param": param, "code": status}}


def rationale(request, risk="Nothing is in my way.", **planning):
    """Right for a steady walk, going only by what the request says."""
    x_m, y_m = map(float, re.search(r"those pictures: \((.*?), (.*?)\)", request.text).groups())
    return {
        "analysis": {
            "scene_evolution": "The street slides past.",
            "goal_location": "The goal is ahead.",
            "traversable_space": "The pavement is wide.",
            "interaction_rules": "I keep to my side.",
            "collision_risk": risk,
        },
        "planning": {
            "text": "I will carry on.",
            "meta_action": re.search(r"was taken: (\w+)", request.text)[1],
            "end_side": "ahead",
            "end_distance": "medium" if 1.25 * math.hypot(x_m, y_m) < 8 else "long",
            **planning,
        },
    }


def sensible(request):
    return completion({"labels": ["clear"] * len(request.images)} if request.is_screening else rationale(request))


class Teacher(LoopbackServer):
    """Gives the replies in `script`, and then whatever `answer` returns."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models = 200, {"object": "list", "data": [{"id": MODEL, "object": "model", "owned_by": "vllm"}]}
        self.script, self.answer = [], sensible
        self.requests, self.contacts = [], 0
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()

    def die_after(self, answers):
        """From then on every connection is dropped, until `revive`."""
        models, answer, left = self.models, self.answer, iter(range(answers))

        def dying(request):
            if next(left, None) is not None:
                return answer(request)
            self.models = DROP
            return DROP

        def revive():
            self.models, self.answer = models, answer

        self.answer, self.revive = dying, revive

    def wait_for(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.server.contacts += 1
        self._send(self.server.models if self.path == "/v1/models" else (404, {"detail": f"No {self.path} here"}))

    def do_POST(self):
        server = self.server
        size = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(size)) < size:
            return
        request = Request(json.loads(body), {name.lower(): value for name, value in self.headers.items()})
        with server.lock:
            server.requests.append(request)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
            scripted = server.script.pop(0) if server.script else None
        reply = scripted or server.answer(request)
        with server.lock:
            server.in_flight -= 1
        self._send(reply)

    def _send(self, reply):
        if reply == HANG:
            self.server.closing.wait()
        if reply in (HANG, DROP):
            self.close_connection = True
            return
        status, body = reply
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("retry-after-ms", "1")  # so that tests do not sit through the back-off
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
