"""Limits on what uploads may hold: in size, in time, and all together in memory."""

import asyncio
import contextlib
from collections import deque
from typing import Any

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_BYTES = 32_000_000
MAX_HELD_BYTES = 4 * MAX_BYTES
"""Of all requests that have not been answered."""
STALL_S = 10
UPLOAD_S = 60
LINGER_S = 10


class LimitedUploads:
    """Passes a request on once all of it has arrived.

    Starlette's own limit answers in plain text, and resets a client that sends all before it reads.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._uploads: list[_Upload] = []
        """The oldest first."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        upload = _Upload(receive)
        self._uploads.append(upload)
        try:
            await self._read(upload, int(Headers(scope=scope).get("content-length", 0)))
            await self._app(scope, upload.replay, send)
        except HTTPException as refusal:
            await upload.refuse(refusal, send)
        finally:
            self._uploads.remove(upload)

    async def _read(self, upload: "_Upload", declared_bytes: int) -> None:
        _refuse_beyond_limit(declared_bytes)
        now = asyncio.get_running_loop().time
        deadline = now() + UPLOAD_S
        with contextlib.suppress(TimeoutError):
            async with upload.timeout:
                while upload.has_more and not upload.is_evicted:
                    upload.timeout.reschedule(min(now() + STALL_S, deadline))
                    await upload.keep_next()
                    _refuse_beyond_limit(upload.size_bytes)
                    self._make_room(upload)
        if upload.is_evicted:
            raise HTTPException(503, "The server is holding too many requests. Send fewer at once, or smaller frames.")
        if upload.has_more:
            raise HTTPException(408, f"The upload stalled for {STALL_S} s, or took over {UPLOAD_S} s. Send it again.")

    def _make_room(self, growing: "_Upload") -> None:
        """Evicts the oldest unfinished uploads. Refusing the newest would let stalled ones lock everyone out."""
        while sum(upload.size_bytes for upload in self._uploads) > MAX_HELD_BYTES:
            next(one for one in self._uploads if one.size_bytes and (one.has_more or one is growing)).evict()


class _Upload:
    def __init__(self, receive: Receive) -> None:
        self._receive, self.timeout = receive, asyncio.timeout(None)
        self._messages: deque[Message] = deque()
        self.size_bytes, self.has_more, self.is_evicted = 0, True, False

    async def keep_next(self) -> None:
        message = await self._next()
        if not self.is_evicted:
            self._messages.append(message)
            self.size_bytes += len(message.get("body", b""))

    async def replay(self) -> Message:
        return self._messages.popleft() if self._messages else await self._receive()

    def evict(self) -> None:
        self._drop()
        self.is_evicted = True
        if not self.timeout.expired():
            self.timeout.reschedule(0)

    async def refuse(self, refusal: HTTPException, send: Send) -> None:
        """Sends the refusal at once, but the connection stays open while the rest arrives and is dropped."""
        self._drop()
        reply = JSONResponse({"error": refusal.detail}, refusal.status_code, {"Connection": "close"})
        await send({"type": "http.response.start", "status": reply.status_code, "headers": reply.raw_headers})
        await send({"type": "http.response.body", "body": reply.body, "more_body": True})
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0 if refusal.status_code == 408 else LINGER_S):
                while self.has_more:
                    await self._next()
        await send({"type": "http.response.body"})

    def _drop(self) -> None:
        self._messages.clear()
        self.size_bytes = 0

    async def _next(self) -> Message:
        message = await self._receive()
        self.has_more = message.get("more_body", False)
        return message


class HeaderTimeout(H11Protocol):
    """Closes a connection whose headers never arrive. uvicorn would keep it for ever, and run out of sockets."""

    _closing: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._watch()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._watch()

    def _watch(self) -> None:
        if not self.cycle or self.cycle.response_complete:
            self._closing = self._closing or self.loop.call_later(STALL_S, self.transport.close)
        elif self._closing:
            self._closing.cancel()
            self._closing = None


def _refuse_beyond_limit(size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise HTTPException(
            413, f"The request is larger than {MAX_BYTES // 10**6} MB. Frames of 640 px on the long side are enough."
        )
