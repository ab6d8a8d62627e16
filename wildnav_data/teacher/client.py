"""The teacher's HTTP client. All of a build's videos share it, so that together they keep the server full."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar

import msgspec
import openai

from wildnav_data.teacher.conversation import Conversation, Question, Reply
from wildnav_data.teacher.server import KEY_VARIABLE, Server
from wildnav_format.errors import TeacherError, UsageError

T = TypeVar("T")

CONTACT_TIMEOUT_S = 10
MAX_QUOTE_CHARS = 400
_REMEDIES = {
    400: "It must take JSON schemas, 10 images a request and a context with room for teacher.max_tokens",
    401: f"Put its key in {KEY_VARIABLE}",
    403: f"Put its key in {KEY_VARIABLE}",
    404: "Check the URL, which usually ends in /v1, and the model",
    429: "Lower --teacher-requests",
}


@dataclass(slots=True)
class Usage:
    replies: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    busy_s: float = 0
    """While at least one request was in flight."""


class _Message(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Tokens(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    usage: _Tokens | None = None


class _Model(msgspec.Struct):
    id: str


class _Models(msgspec.Struct):
    data: list[_Model]


class Client:
    """A thread-safe client. The requests run in an event loop of its own, where Ctrl-C can end them at once."""

    def __init__(self, server: Server, model: str) -> None:
        self.usage = Usage()
        self.requests = server.requests
        self._server, self._model = server, model
        key = server.key or "none"
        self._api = openai.AsyncOpenAI(
            base_url=server.origin + server.path,
            api_key=key,
            default_headers=_without_ambient_headers() | {"Authorization": f"Bearer {key}"},
            timeout=openai.Timeout(server.timeout_s, connect=min(CONTACT_TIMEOUT_S, server.timeout_s)),
            max_retries=server.retries,
        )
        self._slots = asyncio.Semaphore(server.requests)
        # As many again wait their turn, so that a slot is never idle while a reply is stored.
        self._queue = threading.Semaphore(2 * server.requests)
        self._in_flight, self._busy_since = 0, 0.0
        self._server_down: str | None = None
        self._cancelled = False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def check_server(self) -> None:
        if problem := self._start(self._server_problem()).result():
            raise UsageError(problem)

    def complete(self, conversations: Iterable[Conversation], on_queued: Callable[[], object] = lambda: None) -> None:
        """Runs each conversation to its end. After a failure it asks no more, but stores the replies under way."""
        failed = threading.Event()
        running: list[Future[None]] = []
        for conversation in conversations:
            self._queue.acquire()
            running.append(self._start(self._converse(conversation, failed)))
            running[-1].add_done_callback(lambda _: self._queue.release())
            if failed.is_set() or self._cancelled:
                break
            running = [future for future in running if not future.done() or future.exception()]
        on_queued()
        for error in [future.exception() for future in running]:
            if error:
                raise error

    def cancel(self) -> None:
        """Drops what is in flight and refuses more. Waiting callers get CancelledError."""
        self._cancelled = True
        self._loop.call_soon_threadsafe(lambda: [task.cancel() for task in asyncio.all_tasks()])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        self._start(self._close()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _close(self) -> None:
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
        await self._api.close()

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _converse(self, conversation: Conversation, failed: threading.Event) -> None:
        try:
            while isinstance(question := conversation.advance(), Question):
                async with self._slots:
                    if self._cancelled:
                        raise CancelledError
                    if failed.is_set():
                        return
                    reply = await self._ask(question)
                await asyncio.to_thread(conversation.replies.put, question, reply)
        except Exception:
            failed.set()
            raise

    async def _ask(self, question: Question) -> Reply:
        problem = self._server_down
        if problem is None:
            try:
                return await self._timed_request(question)
            except (openai.APIError, msgspec.DecodeError, _Aborted) as error:
                # One bad request must not stop the other videos; a dead server must not be waited for by each.
                self._server_down = self._server_down or await self._server_problem()
                problem = self._server_down or self._describe(error)
        raise TeacherError(f"{problem} The answers so far are kept; run the command again to go on.")

    async def _timed_request(self, question: Question) -> Reply:
        if not self._in_flight:
            self._busy_since = time.monotonic()
        self._in_flight += 1
        try:
            # The library retries lost connections, time-outs, 408, 409, 429 and 5xx, but not these faults in a 200.
            for _ in range(self._server.retries):
                try:
                    return await self._request(question)
                except (msgspec.DecodeError, _Aborted):
                    continue
            return await self._request(question)
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self.usage.busy_s += time.monotonic() - self._busy_since

    async def _request(self, question: Question) -> Reply:
        # Not chat.completions.create, which would walk and serialise every image again for each request.
        body = await self._api.post("/chat/completions", content=question.request_body(), cast_to=bytes)
        completion = msgspec.json.decode(body, type=_Completion)
        choice, tokens = completion.choices[0], completion.usage or _Tokens()
        self.usage.input_tokens += tokens.prompt_tokens or 0
        self.usage.output_tokens += tokens.completion_tokens or 0
        if choice.finish_reason in ("abort", "error"):
            raise _Aborted
        self.usage.replies += 1
        is_cut = choice.finish_reason in ("length", "repetition")
        return Reply(self._server.without_key(choice.message.content or ""), question.max_tokens if is_cut else None)

    async def _server_problem(self) -> str | None:
        timeout_s = min(CONTACT_TIMEOUT_S, self._server.timeout_s)
        api = self._api.with_options(timeout=timeout_s, max_retries=min(2, self._server.retries))
        try:
            served = [
                model.id for model in msgspec.json.decode(await api.get("/models", cast_to=bytes), type=_Models).data
            ]
        except (openai.APIError, msgspec.DecodeError) as error:
            return self._describe(error)
        if self._model in served:
            return None
        return (
            f"The teacher at {self._server.origin} does not serve {self._model}, but "
            f"{self._quote(', '.join(served)) or 'nothing'}. Serve that model, or name another with --teacher-model."
        )

    def _describe(self, error: Exception) -> str:
        if isinstance(error, openai.APITimeoutError):
            problem = "did not answer in time. If it is just slow, raise --teacher-timeout or lower --teacher-requests"
        elif isinstance(error, openai.APIConnectionError):
            problem = f"cannot be reached ({self._quote(error.__cause__ or error)}). Start it, or correct --teacher"
        elif isinstance(error, openai.APIStatusError):
            said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            remedy = _REMEDIES.get(error.status_code, "See its log")
            problem = f"answered {error.status_code} ({self._quote(said)}). {remedy}"
        elif isinstance(error, _Aborted):
            problem = "keeps aborting a request. See its log"
        else:
            problem = f"does not answer as an OpenAI-compatible server does. {_REMEDIES[404]}"
        return f"The teacher at {self._server.origin} {problem}."

    def _quote(self, said: object) -> str:
        text = " ".join(self._server.without_secrets(str(said)).split())[:MAX_QUOTE_CHARS]
        return "".join(filter(str.isprintable, text))


def _without_ambient_headers() -> dict[str, Any]:
    """Headers that suppress what the library would send from OPENAI_* variables, which are meant for another server."""
    custom = (line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"))
    names = ["OpenAI-Organization", "OpenAI-Project", *custom]
    omitted = {name: openai.omit for name in names if name.lower() not in ("", "authorization", "content-type")}
    return omitted | {"Content-Type": "application/json"}


class _Aborted(Exception):
    """The server gave up on a request, as it does when it shuts down. That says nothing of the question."""
