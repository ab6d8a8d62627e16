"""Ask, check, and ask again with the reason. A conversation is replayed from stored replies, so it has no state."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from string import Template
from typing import Any, Protocol

import msgspec

from wildnav_data.teacher.vlm.questions import Question, Reply

MAX_FAILURES = 8


class Replies(Protocol):
    def get(self, question: Question) -> Reply | None: ...

    def put(self, question: Question, reply: Reply) -> None: ...


@dataclass(frozen=True, slots=True)
class Conclusion:
    answer: dict[str, Any] | None
    """None if every attempt failed."""
    failures: list[str]
    """Of the last attempt."""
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
        """The conclusion, or else the question that has yet to be put."""
        question = self.question
        while (reply := self.replies.get(question)) and not _deserves_more_room(reply, question):
            answer, failures = self._judge(reply)
            if not failures or question.attempt == self.attempts:
                return Conclusion(None if failures else answer, failures, question.attempt)
            reasons = self.retry_prompt.substitute(reasons="\n".join(f"- {failure}" for failure in failures))
            question = replace(question, parts=(*self.question.parts, reasons), attempt=question.attempt + 1)
        return question

    def conclusion(self) -> Conclusion | None:
        step = self.advance()
        return step if isinstance(step, Conclusion) else None

    def _judge(self, reply: Reply) -> tuple[dict[str, Any], list[str]]:
        if reply.cut_at_tokens is not None:
            return {}, [f"truncated: the answer was not finished within {reply.cut_at_tokens} tokens"]
        try:
            answer = msgspec.json.decode(reply.text, type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            return {}, ["schema: the answer is not a JSON object"]
        return answer, self.check(answer)[:MAX_FAILURES]


def _deserves_more_room(reply: Reply, question: Question) -> bool:
    return reply.cut_at_tokens is not None and reply.cut_at_tokens < question.max_tokens
