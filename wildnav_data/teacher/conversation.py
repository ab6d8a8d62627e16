"""Questions to the teacher: their prompts, and the loop that asks, checks, and asks again with the reason.

A conversation is replayed from stored replies, so it has no state.
"""

import base64
import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import resources
from string import Template
from typing import Any, Protocol

import msgspec
import numpy as np

from wildnav_format.objects import GroundedObject

RETRY_TEMPERATURE = 0.7
"""A first answer is greedy. A retry is not, or the same reason would bring the same answer."""
MAX_FAILURES = 8
MAX_OBJECTS = 20
"""A crowd must not push a request past the server's context."""
PLATFORM_NOUNS = {"walk": "pedestrian", "robot": "ground robot", "drive": "driver"}


@dataclass(frozen=True)
class JpegImage:
    """A stored JPEG, sent as it is. Questions share the object, so it is hashed and encoded once."""

    jpeg: bytes

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.jpeg).hexdigest()

    @cached_property
    def part(self) -> msgspec.Raw:
        url = f"data:image/jpeg;base64,{base64.b64encode(self.jpeg).decode()}"
        return msgspec.Raw(msgspec.json.encode({"type": "image_url", "image_url": {"url": url}}))


@dataclass(frozen=True)
class Question:
    model: str
    parts: tuple[str | JpegImage, ...]
    """Fixed text comes first, for the server's prefix cache."""
    schema: dict[str, Any]
    max_tokens: int
    attempt: int = 1

    @cached_property
    def id(self) -> str:
        """The key of the stored reply. It leaves out `max_tokens`, on which a finished answer does not depend."""
        parts = [part if isinstance(part, str) else part.digest for part in self.parts]
        return hashlib.sha256(msgspec.json.encode([self.model, parts, self.schema, self.attempt])).hexdigest()[:32]

    def request_body(self) -> bytes:
        content = [{"type": "text", "text": part} if isinstance(part, str) else part.part for part in self.parts]
        return msgspec.json.encode(
            {
                "model": self.model,
                "messages": [{"role": "user", "content": content}],
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "answer", "schema": self.schema, "strict": True},
                },
                "max_tokens": self.max_tokens,
                "temperature": 0 if self.attempt == 1 else RETRY_TEMPERATURE,
                "seed": self.attempt,
                # Qwen would otherwise spend max_tokens on thinking before it begins the answer.
                "chat_template_kwargs": {"enable_thinking": False},
            }
        )


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    cut_at_tokens: int | None
    """The token limit that cut it off, if the model did not finish."""


class Replies(Protocol):
    def get(self, question: Question) -> Reply | None: ...

    def put(self, question: Question, reply: Reply) -> None: ...


@dataclass(frozen=True, slots=True)
class Conclusion:
    answer: dict[str, Any] | None
    """None if every attempt failed."""
    failures: list[str]
    """The last attempt's failures."""
    attempts: int


@dataclass(frozen=True, slots=True)
class Conversation:
    question: Question
    check: Callable[[dict[str, Any]], list[str]]
    """Gives an answer's failures, each starting with the name of its check."""
    retry_prompt: Template
    attempts: int
    replies: Replies

    def advance(self) -> Conclusion | Question:
        """The conclusion, or else the question that has yet to be asked."""
        question = self.question
        while (reply := self.replies.get(question)) and not _had_fewer_tokens(reply, question):
            answer, failures = self._parse(reply)
            if not failures or question.attempt == self.attempts:
                return Conclusion(None if failures else answer, failures, question.attempt)
            reasons = self.retry_prompt.substitute(reasons="\n".join(f"- {failure}" for failure in failures))
            question = replace(question, parts=(*self.question.parts, reasons), attempt=question.attempt + 1)
        return question

    def conclusion(self) -> Conclusion | None:
        step = self.advance()
        return step if isinstance(step, Conclusion) else None

    def _parse(self, reply: Reply) -> tuple[dict[str, Any], list[str]]:
        if reply.cut_at_tokens is not None:
            return {}, [f"truncated: the answer was not finished within {reply.cut_at_tokens} tokens"]
        try:
            answer = msgspec.json.decode(reply.text, type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            return {}, ["schema: the answer is not a JSON object"]
        return answer, self.check(answer)[:MAX_FAILURES]


def _had_fewer_tokens(reply: Reply, question: Question) -> bool:
    return reply.cut_at_tokens is not None and reply.cut_at_tokens < question.max_tokens


@cache
def prompt(name: str, version: int) -> Template:
    file = resources.files("wildnav_data.teacher") / "prompts" / f"{name}.v{version}.txt"
    return Template(file.read_text("utf-8"))


def objects_text(objects: list[GroundedObject] | None) -> str:
    if objects is None:
        return "(no detector was run)"
    nearest = sorted(objects, key=lambda seen: math.hypot(seen.x_m, seen.y_m))[:MAX_OBJECTS]
    lines = [f"- {one.category} ({one.position}, {one.depth}) at {point_text([one.x_m, one.y_m])}" for one in nearest]
    return "\n".join(lines) or "(none)"


def path_text(path: np.ndarray) -> str:
    return ", ".join(map(point_text, path))


def point_text(point: np.ndarray | list[float]) -> str:
    return f"({point[0]:z.1f}, {point[1]:z.1f})"
