"""The request for a review of a policy's plan: what the teacher is shown, and how its answer is checked."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from wildnav_data.teacher.checks import schema_failures
from wildnav_data.teacher.conversation import (
    PLATFORM_NOUNS,
    Conversation,
    JpegImage,
    Question,
    Replies,
    objects_text,
    path_text,
    point_text,
    prompt,
)
from wildnav_data.teacher.rationale import Text
from wildnav_data.teacher.settings import TeacherSettings
from wildnav_format.objects import GroundedObject
from wildnav_format.vocabulary import HISTORY_STEPS

Cause = Literal[
    "perception",
    "prediction",
    "collision_risk",
    "rule",
    "action",
    "planning",
    "trajectory_shape",
    "bad_label",
    "unknown",
]
CAUSES: tuple[Cause, ...] = get_args(Cause)
"""The reasons for which a plan can fail."""
MAX_CAUSES = 3
MAX_QUOTE_CHARS = 3000
"""A policy that rambles must not push a request past the server's context."""


class Answer(BaseModel):
    # The explanation comes first, so that the causes can follow from it.
    model_config = ConfigDict(extra="forbid")
    explanation: Text
    causes: list[Cause] = Field(min_length=1, max_length=MAX_CAUSES)

    @property
    def counted_causes(self) -> list[Cause]:
        """The causes that count: bad_label overrides the others, and any other overrides unknown."""
        if "bad_label" in self.causes:
            return ["bad_label"]
        return [cause for cause in self.causes if cause != "unknown"] or ["unknown"]


_SCHEMA = Answer.model_json_schema()


@dataclass(frozen=True, slots=True)
class ReflectionRequest:
    """All that the teacher is told. It has no place for an error, a rarity or a rank, which it would only restate."""

    platform: str
    images: Sequence[JpegImage]
    """t-4 to t+5."""
    history: np.ndarray
    goal: np.ndarray
    objects: list[GroundedObject] | None
    future: np.ndarray
    meta_action: str
    waypoints: np.ndarray
    stated_action: str | None
    rationale: str | None

    @property
    def possible_causes(self) -> list[Cause]:
        """The causes that can apply. A policy is not blamed for what it never said."""
        needs = {"perception": self.rationale, "action": self.stated_action}
        return [cause for cause in CAUSES if needs.get(cause, True)]

    def conversation(self, settings: TeacherSettings, replies: Replies) -> Conversation:
        version = settings.prompt_version
        parts: tuple[str | JpegImage, ...] = (
            prompt("reflection", version).substitute(platform=PLATFORM_NOUNS[self.platform]),
            *self.images[:HISTORY_STEPS],
            prompt("reflection_plan", version).substitute(
                history=path_text(self.history),
                goal=point_text(self.goal),
                objects=objects_text(self.objects),
                rationale=_quoted(self.rationale),
                stated_action=_quoted(self.stated_action),
                waypoints=path_text(self.waypoints),
            ),
            *self.images[HISTORY_STEPS:],
            prompt("reflection_outcome", version).substitute(
                future=path_text(self.future), meta_action=self.meta_action, causes=", ".join(self.possible_causes)
            ),
        )
        causes = _SCHEMA["properties"]["causes"] | {"items": {"type": "string", "enum": self.possible_causes}}
        schema = _SCHEMA | {"properties": _SCHEMA["properties"] | {"causes": causes}}
        question = Question(settings.model, parts, schema, settings.max_tokens)
        return Conversation(question, self.check, prompt("retry", version), settings.attempts, replies)

    def check(self, answer: dict[str, Any]) -> list[str]:
        try:
            causes = Answer.model_validate(answer).causes
        except ValidationError as error:
            return schema_failures(error, "answer")
        return [
            f"cause: the policy said nothing that could show a fault of {cause}"
            for cause in causes
            if cause not in self.possible_causes
        ]


def _quoted(said: str | None) -> str:
    """Quotes a policy's words on one line, so that they cannot pass for a part of the prompt."""
    return json.dumps(said[:MAX_QUOTE_CHARS], ensure_ascii=False) if said else "(not given, which is no fault)"
