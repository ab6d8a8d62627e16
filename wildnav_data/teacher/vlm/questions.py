"""A question to the teacher, and its reply."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from string import Template
from typing import Any

import msgspec

RETRY_TEMPERATURE = 0.7
"""A first answer is greedy. A retry is not, or the same reason would bring the same answer."""


@dataclass(frozen=True)
class Picture:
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
    parts: tuple[str | Picture, ...]
    """Fixed text comes first, for the server's prefix cache."""
    schema: dict[str, Any]
    max_tokens: int
    attempt: int = 1

    @cached_property
    def id(self) -> str:
        """Leaves out `max_tokens`, on which a finished answer does not depend."""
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
    """The limit under which it was asked, if the model did not finish."""


@cache
def prompt(name: str, version: int) -> Template:
    file = resources.files("wildnav_data.teacher") / "prompts" / f"{name}.v{version}.txt"
    return Template(file.read_text("utf-8"))
