"""A policy server on loopback around a Python function. It shares no code with `wildnav-model serve`."""

import contextlib
import email
import json
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

import numpy as np

from tests.loopback import LoopbackServer

HANG, DROP = "hang", "drop"


@dataclass
class Request:
    frames: list[bytes]
    history: np.ndarray
    goal: np.ndarray
    platform: str | None


def straight_to_goal(request, speed_mps=1.3):
    distance_m = np.linalg.norm(request.goal)
    return np.minimum(speed_mps * np.arange(1, 6), distance_m)[:, None] * request.goal / max(distance_m, 1e-9)


class PolicyServer(LoopbackServer):
    """`with PolicyServer(policy) as server`, and then `server.url`.

    The policy gets a Request. It returns waypoints, a whole reply as a dict, (status, dict or bytes), HANG or DROP.
    """

    def __init__(self, policy=straight_to_goal):
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.policy, self.requests, self.connections = policy, [], 0
        self.description = None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections += 1
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self._send(*((200, self.server.description) if self.server.description and self.path == "/" else (404, b"No")))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path != "/plan":
            return self._send(404, {"error": f"There is no {self.path} here."})
        request = _parsed(self.headers["Content-Type"], body)
        self.server.requests.append(request)
        reply = self.server.policy(request)
        if reply is HANG:
            self.server.closing.wait()
        if reply is HANG or reply is DROP:
            self.close_connection = True
            return None
        if isinstance(reply, tuple):
            return self._send(*reply)
        return self._send(200, reply if isinstance(reply, dict) else {"waypoints": reply})

    def _send(self, status, body):
        data = body if isinstance(body, bytes) else json.dumps(body, default=np.ndarray.tolist).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def _parsed(content_type, body):
    parts = {}
    for part in email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body).get_payload():
        parts.setdefault(part.get_param("name", header="Content-Disposition"), []).append(part.get_payload(decode=True))
    history, goal = (np.array(json.loads(parts[name][0])) for name in ("history", "goal"))
    return Request(parts["frames"], history, goal, parts["platform"][0].decode() if "platform" in parts else None)
