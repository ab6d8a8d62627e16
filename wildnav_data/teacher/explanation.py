"""The request for an episode's rationale: what the teacher is shown, and how its answer is checked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from wildnav_data.episodes.episode import Episode
from wildnav_data.teacher.checks import check_rationale, hindsight_failures
from wildnav_data.teacher.claims import fact_failures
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
from wildnav_data.teacher.rationale import DISTANCES_M, SIDES_DEG, Analysis, Planning, Rationale
from wildnav_data.teacher.rules import analyse, perceive
from wildnav_data.teacher.settings import TeacherSettings
from wildnav_format.objects import GroundedObject
from wildnav_format.scene_tags import SceneTags
from wildnav_format.vocabulary import HISTORY_STEPS

RATIONALE_SOURCE = "teacher"
_WORD = re.compile(r"[A-Za-z]+")
"""A weak model fills the schema with "1.5" or "none", and may still guess the plan."""


class Answer(BaseModel):
    # Perception is not asked for: the detector has measured it, and a model could only copy or invent it.
    model_config = ConfigDict(extra="forbid")
    analysis: Analysis
    planning: Planning


SCHEMA = Answer.model_json_schema()


@dataclass(frozen=True, slots=True)
class RationaleRequest:
    """An episode with the evidence that only the teacher gets."""

    episode: Episode
    images: Sequence[JpegImage]
    """t-4 to t+5."""
    future_objects: Sequence[list[GroundedObject] | None]

    def conversation(self, settings: TeacherSettings, replies: Replies) -> Conversation:
        version, episode = settings.prompt_version, self.episode
        parts: tuple[str | JpegImage, ...] = (
            prompt("rationale", version).substitute(_meanings(episode)),
            *self.images[:HISTORY_STEPS],
            prompt("rationale_observed", version).substitute(
                history=path_text(episode.history),
                goal=point_text(episode.goal),
                objects=objects_text(episode.objects),
                facts=_facts(episode, version),
            ),
            *self.images[HISTORY_STEPS:],
            prompt("rationale_evidence", version).substitute(meta_action=episode.meta_action),
        )
        question = Question(settings.model, parts, SCHEMA, settings.max_tokens)
        return Conversation(question, self.check, prompt("retry", version), settings.attempts, replies)

    def rationale(self, answer: dict[str, Any]) -> Rationale:
        return Rationale.model_validate(self._with_perception(answer))

    def check(self, answer: dict[str, Any]) -> list[str]:
        failures = check_rationale(self._with_perception(answer), self.episode)
        if any(failure.startswith("schema") for failure in failures):
            return failures
        rationale = self.rationale(answer)
        texts = [*rationale.analysis, ("text", rationale.planning.text)]
        return [
            *(f"schema: {name}: not a sentence" for name, text in texts if len(_WORD.findall(text)) < 2),
            *failures,
            *hindsight_failures(rationale, self.episode.history_objects, self.future_objects, self.episode.vocabulary),
            *dict.fromkeys(fact_failures(rationale, self.episode)),
        ]

    def _with_perception(self, answer: dict[str, Any]) -> dict[str, Any]:
        return answer | {"perception": perceive(self.episode.observation)}


def _facts(episode: Episode, version: int) -> str:
    """Empty without tracks and tags. So a question about older footage stays the same, and its answer is kept."""
    if not episode.tracks and episode.tags == SceneTags():
        return ""
    analysis = analyse(episode.observation)
    facts = analysis.scene_evolution, analysis.goal_location, analysis.traversable_space, analysis.collision_risk
    return "\n" + prompt("rationale_facts", version).substitute(facts=" ".join(facts)).rstrip()


def _meanings(episode: Episode) -> dict[str, object]:
    """The prompt's definitions of side and distance, from the tables that the checks use."""
    return {
        "platform": PLATFORM_NOUNS[episode.platform],
        "ahead_deg": SIDES_DEG["ahead"][1],
        "behind_deg": 180 - SIDES_DEG["behind"][1],
        **{f"{name}_m": f"{max_m:g}" for name, (_, max_m) in DISTANCES_M[episode.platform].items()},
    }
