"""A limit on a request's size whose refusal reaches the client."""

import asyncio
import contextlib

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 32_000_000
LINGER_S = 10


def limited(app: ASGIApp) -> ASGIApp:
    """Starlette's own limit answers in plain text, and resets a client that sends all before it reads."""

    async def limited_app(scope: Scope, receive: Receive, send: Send) -> None:
        exchange = _Exchange(int(Headers(scope=scope).get("content-length", 0)), receive, send)
        await app(scope, exchange.receive, exchange.send)

    return limited_app


class _Exchange:
    def __init__(self, declared_bytes: int, receive: Receive, send: Send) -> None:
        self._declared_bytes, self._receive, self._send = declared_bytes, receive, send
        self._received_bytes, self._has_more = 0, True

    async def receive(self) -> Message:
        _refuse_beyond_limit(self._declared_bytes)
        message = await self._next()
        self._received_bytes += len(message.get("body", b""))
        _refuse_beyond_limit(self._received_bytes)
        return message

    async def send(self, message: Message) -> None:
        """A refusal goes out at once, but the connection stays open while the rest arrives and is dropped."""
        if self._has_more and message["type"] == "http.response.body":
            await self._send({**message, "more_body": True})
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LINGER_S):
                    while self._has_more:
                        await self._next()
            message = {"type": "http.response.body"}
        await self._send(message)

    async def _next(self) -> Message:
        message = await self._receive()
        self._has_more = message.get("more_body", False)
        return message


def _refuse_beyond_limit(size_bytes: int) -> None:
    if size_bytes > MOST_BYTES:
        raise HTTPException(
            413, f"The request is larger than {MOST_BYTES // 10**6} MB. Frames of 640 px on the long side are enough."
        )
