"""WILD-Nav's two variants and three losses."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from wildnav_model.data.batch import Batch, Observations
from wildnav_model.policies.base import Network, Plans
from wildnav_model.policies.steps import step_m
from wildnav_model.policies.wildnav.expert import ActionExpert
from wildnav_model.policies.wildnav.language import LanguageModel
from wildnav_model.policies.wildnav.settings import WildNavSettings
from wildnav_model.policies.wildnav.wording import QUERY
from wildnav_model.task import Task

ACTION_LABEL = re.compile(r" Action: \w+\.$")
"""Ends a dataset's rationale. It is the meta-action head's target, which `think` would learn to copy from the text."""


@dataclass(frozen=True, slots=True)
class Dialogue:
    ids: list[int]
    taught: range = range(0)
    """The places of the tokens that get the language loss."""


class WildNav(Network):
    def __init__(self, settings: WildNavSettings, backbone: Path, task: Task) -> None:
        super().__init__()
        self.settings = settings
        self.thinks = settings.variant == "think"
        self.teaches = settings.language_weight > 0 and settings.rationale_share > 0
        self.explains, self.needs_rationales = self.thinks or self.teaches, self.thinks
        self.language = LanguageModel(settings, backbone)
        self.wording = self.language.wording
        self.expert = ActionExpert(settings, task, self.language.width, len(self.language.newest_picture))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        dialogues = [
            self._lesson(*episode)
            for episode in zip(self.wording.prompts(batch), batch.rationales, batch.episode_ids, strict=True)
        ]
        states, language = self._read(dialogues, batch.features)
        logits, waypoints = self.expert(states, batch)
        # `think` always plans after a rationale, so an episode without one has nothing to teach it.
        counts = logits.new_tensor([bool(rationale) or not self.thinks for rationale in batch.rationales])
        meta_action = (counts * cross_entropy(logits, batch.meta_action, reduction="none")).mean()
        # In the unit that the head predicts, or a few cars would outweigh all the walkers.
        misses = (waypoints - batch.future) / (step_m(batch) if self.settings.corrects else 1)
        squared = self.settings.trajectory_loss == "squared"
        trajectory = (counts[:, None] * (misses.square().sum(dim=-1) if squared else misses.norm(dim=-1))).mean()
        loss = (
            self.settings.language_weight * language
            + self.settings.meta_action_weight * meta_action
            + self.settings.trajectory_weight * trajectory
        )
        return {"loss": loss, "language": language, "meta_action": meta_action, "trajectory": trajectory}

    @torch.no_grad()
    def plan(self, seen: Observations) -> Plans:
        prompts = self.wording.prompts(seen)
        if self.thinks:
            replies = self.language.generate(prompts, seen.features)
            # A fresh pass, laid out as in training: in the cache, short replies are followed by padding.
            dialogues = [self._thought(prompt, reply) for prompt, reply in zip(prompts, replies, strict=True)]
            rationales = [self.wording.decode(reply) for reply in replies]
        else:
            dialogues, rationales = [[*prompt, QUERY] for prompt in prompts], None
        states, _ = self._read([Dialogue(ids) for ids in dialogues], seen.features)
        logits, waypoints = self.expert(states, seen)
        return Plans(waypoints, logits.argmax(dim=-1), rationales=rationales)

    def head_parameters(self) -> list[nn.Parameter]:
        return list(self.expert.parameters())

    def _thought(self, prompt: list[int], reply: list[int]) -> list[int]:
        return [*prompt, *reply, self.wording.end, QUERY]

    def _lesson(self, prompt: list[int], rationale: str | None, episode_id: str) -> Dialogue:
        limit = self.settings.max_rationale_tokens
        taught = self.teaches and _draw(episode_id) < self.settings.rationale_share
        if not (rationale and (taught or self.thinks)):
            return Dialogue([*prompt, QUERY])
        reply = self.wording.encode(ACTION_LABEL.sub("", rationale))
        # With its end token, unless it was cut: stopping in mid-sentence is not to be learnt.
        count = (len(reply) + 1 if len(reply) <= limit else limit) if taught else 0
        if self.thinks:
            ids, first = self._thought(prompt, reply[:limit]), len(prompt)
        else:
            ids, first = [*prompt, QUERY, *reply[:limit], self.wording.end], len(prompt) + 1
        return Dialogue(ids, range(first, first + count))

    def _read(self, dialogues: list[Dialogue], features: Tensor) -> tuple[Tensor, Tensor]:
        """The states that the expert takes, and the language loss."""
        taken, language = {}, torch.zeros((), device=features.device)
        # Those with a lesson go apart, so that the others are not padded to a rationale's length.
        for with_lesson in (False, True):
            rows = [row for row, dialogue in enumerate(dialogues) if bool(dialogue.taught) == with_lesson]
            if not rows:
                continue
            passed = self.language([dialogues[row].ids for row in rows], features[rows])
            for row, states in zip(rows, passed, strict=True):
                ids, taught = dialogues[row].ids, dialogues[row].taught
                taken[row] = states[[*self.language.newest_picture, ids.index(QUERY)]]
                if taught:
                    before = states[taught.start - 1 : taught.stop - 1]
                    language = language + self.language.surprise(before, ids[taught.start : taught.stop])
        return torch.stack([taken[row] for row in range(len(dialogues))]), language / len(dialogues)


def _draw(episode_id: str) -> float:
    """From 0 to 1, and the same on every rank and in every epoch."""
    return int.from_bytes(hashlib.blake2b(episode_id.encode(), digest_size=4, person=b"rationale").digest()) / 2**32
