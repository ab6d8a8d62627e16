"""The `serve` command: an HTTP server that answers multipart/form-data requests with plans."""

import asyncio
import contextlib
import errno
import hashlib
import ipaddress
import json
import socket
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp
from torch import Tensor

from wildnav_format.errors import RunError, UsageError
from wildnav_format.vocabulary import HISTORY_STEPS
from wildnav_model.data.batch import Observations
from wildnav_model.serving.inputs import InputError, OdometryError, each_frame
from wildnav_model.serving.policy import Plan, Policy
from wildnav_model.serving.uploads import HeaderTimeout, LimitedUploads
from wildnav_model.terminal import say

MAX_CACHED_FRAMES = 256
"""Four seconds of six clients at 10 Hz."""
SHUTDOWN_S = 5


MAX_PARTS = 32
MAX_TEXT_BYTES = 4096
PARTS = ("frames", "history", "goal", "platform")
_FORM = "Send multipart/form-data with five `frames` files, and `history` and `goal` as JSON text."


@dataclass(frozen=True, slots=True)
class PlanRequest:
    """A request's parts as they were sent. The policy validates them."""

    frames: list[bytes]
    history: Any
    goal: Any
    platform: str | None


class Service:
    """Plans one request at a time, in a thread of its own, so that refusals need not wait for plans."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._thread = policy, ThreadPoolExecutor(1)
        self._busy = asyncio.Lock()
        self._features: OrderedDict[bytes, Tensor | None] = OrderedDict()

    def app(self) -> ASGIApp:
        routes = [Route("/", self._describe), Route("/plan", self._answer, methods=["POST"])]
        handlers = dict.fromkeys([HTTPException, InputError, ClientDisconnect, RunError, Exception], _error)
        return LimitedUploads(Starlette(routes=routes, exception_handlers=handlers))

    def warm_up(self) -> None:
        """Plans once, since the first plan takes many times as long as the others."""
        policy, grey = self._policy, np.full((360, 640), 128, np.uint8)
        standing = [grey] * HISTORY_STEPS, np.zeros((HISTORY_STEPS, 2)), (1, 0)
        self._thread.submit(policy.plan, *standing, platform=policy.platforms[0]).result()

    async def _describe(self, request: Request) -> JSONResponse:
        policy = self._policy
        return JSONResponse({"policy": policy.name, "platforms": policy.platforms, "goal": policy.task.goal})

    async def _answer(self, request: Request) -> JSONResponse:
        asked = await _read_plan_request(request)
        observations = self._policy.observe(asked.history, asked.goal, asked.platform)
        planning = asyncio.create_task(self._queue_plan(observations, asked.frames))
        # The body has been read, so all that can still arrive is the client's hanging up.
        hanging_up = asyncio.ensure_future(request.receive())
        try:
            done, _ = await asyncio.wait([planning, hanging_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            planning.cancel()
            hanging_up.cancel()
        if planning not in done:
            raise ClientDisconnect
        plan = planning.result()
        return JSONResponse(asdict(plan) | {"waypoints": plan.waypoints.tolist()})

    async def _queue_plan(self, observations: Observations, frames: list[bytes]) -> Plan:
        """Queues for the planning thread here, since the thread's own queue would keep a cancelled request's frames."""
        await self._busy.acquire()
        planning = asyncio.wrap_future(self._thread.submit(self._plan, observations, frames))
        planning.add_done_callback(lambda _: self._busy.release())
        return await asyncio.shield(planning)

    def _plan(self, observations: Observations, frames: list[bytes]) -> Plan:
        return self._policy.decide(observations, each_frame(frames, self._encoded))

    def _encoded(self, frame: bytes) -> Tensor | None:
        key = hashlib.sha256(frame).digest()
        if key not in self._features:
            self._features[key] = self._policy.encode(frame)
            if len(self._features) > MAX_CACHED_FRAMES:
                self._features.popitem(last=False)
        self._features.move_to_end(key)
        return self._features[key]


def serve(name: str, host: str, port: int, platform: str | None, device: str | None) -> None:
    # The port first: a large policy takes minutes to load.
    with _listen(host, port) as listener:
        policy = Policy.load(name, platform=platform, device=device)
        service = Service(policy)
        service.warm_up()
        config = uvicorn.Config(
            service.app(),
            http=HeaderTimeout,
            lifespan="off",
            ws="none",
            log_level="warning",
            timeout_graceful_shutdown=SHUTDOWN_S,
        )
        with contextlib.suppress(KeyboardInterrupt):
            _announce(policy, *listener.getsockname()[:2])
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UsageError(f"Port {port} is in use. Give another --port, or 0 for any that is free.") from None
        raise UsageError(f"Nothing can listen at '{host}', port {port} ({error}). Check --host and --port.") from None
    # asyncio leaves this out on such a socket, and each reply would wait 40 ms between its headers and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(policy: Policy, host: str, port: int) -> None:
    address = ipaddress.ip_address(host)
    url = f"http://[{host}]:{port}" if address.version == 6 else f"http://{host}:{port}"
    say(f"Serving {policy.name} (platform {' or '.join(policy.platforms)}, on {policy.device}) at {url}")
    if len(policy.platforms) > 1:
        say("Each request must name its platform, since no --platform was given.")
    if policy.task.goal == "paper":
        say("It learnt 'paper' goals: a goal says where to be in five seconds.")
    if not address.is_loopback:
        say("It has no authentication: anyone who can reach this port can use it.")


async def _error(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        hint = ". Plans are asked for with POST /plan." if error.status_code in (404, 405) else ""
        return JSONResponse({"error": error.detail + hint}, error.status_code, error.headers)
    if isinstance(error, OdometryError):
        return JSONResponse({"error": str(error), "code": "odometry"}, 400)
    if isinstance(error, InputError | ClientDisconnect):
        return JSONResponse({"error": str(error)}, 400)
    return JSONResponse({"error": str(error) if isinstance(error, RunError) else "It failed; see its log."}, 500)


async def _read_plan_request(request: Request) -> PlanRequest:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(415, _FORM)
    async with request.form(max_files=MAX_PARTS, max_fields=MAX_PARTS) as form:
        if unknown := set(form) - set(PARTS):  # a misspelt platform must not become the default one
            raise InputError(f"There is no part named {min(unknown)!r:.40}. The parts are {', '.join(PARTS)}.")
        files = [part for part in form.getlist("frames") if isinstance(part, UploadFile)]
        if len(files) < len(form.getlist("frames")):
            raise InputError("Each of frames must be a file: a part with a filename, such as curl's -F frames=@0.jpg.")
        platform = (await _text(form, "platform")).decode(errors="replace") if "platform" in form else None
        history, goal = await _json(form, "history"), await _json(form, "goal")
        return PlanRequest([await file.read() for file in files], history, goal, platform)


async def _text(form: FormData, name: str) -> bytes:
    parts = form.getlist(name)
    if len(parts) != 1:
        raise InputError(f"The request has {len(parts) or 'no'} parts named {name}. {_FORM}")
    text = parts[0].encode() if isinstance(parts[0], str) else await parts[0].read()
    if len(text) > MAX_TEXT_BYTES:
        raise InputError(f"{name} is longer than {MAX_TEXT_BYTES:,} bytes. {_FORM}")
    return text


async def _json(form: FormData, name: str) -> Any:
    text = await _text(form, name)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not JSON ({error}). Write a position as [1.5, -0.2].") from None
