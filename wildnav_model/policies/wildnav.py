"""WILD-Nav: a vision-language model with an action expert behind its <PLAN_QUERY> token."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, layer_norm, linear

from wildnav_format.vocabulary import FUTURE_STEPS
from wildnav_model.data.batch import Batch, Observations
from wildnav_model.policies.base import MOTION_FEATURES, Network, Plans, motion_features, step_m
from wildnav_model.policies.baselines import BASELINES
from wildnav_model.policies.language_model import QUERY, LanguageModel
from wildnav_model.policies.settings import WildNavSettings
from wildnav_model.task import Task

ACTION_LABEL = re.compile(r" Action: \w+\.$")
"""Ends a dataset's rationale. It is the meta-action head's target, which `think` would learn to copy from the text."""


HIDDEN_WIDTH = 512
IMAGE_TOKEN_WIDTH = 8
"""Narrow, or it would memorise a few thousand images."""


@dataclass(frozen=True, slots=True)
class TokenSequence:
    ids: list[int]
    supervised: range = range(0)
    """The indices of the tokens that get the language loss."""


class WildNav(Network):
    def __init__(self, settings: WildNavSettings, backbone: Path, task: Task) -> None:
        super().__init__()
        self.settings = settings
        self.reasons_first = settings.variant == "think"
        self.has_language_loss = settings.language_weight > 0 and settings.rationale_share > 0
        self.uses_rationales, self.needs_rationales = self.reasons_first or self.has_language_loss, self.reasons_first
        self.language = LanguageModel(settings, backbone)
        self.tokenizer = self.language.tokenizer
        self.expert = ActionExpert(settings, task, self.language.width, len(self.language.last_image_tokens))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        sequences = [
            self._training_sequence(*episode)
            for episode in zip(self.tokenizer.prompts(batch), batch.rationales, batch.episode_ids, strict=True)
        ]
        states, language = self._run_language_model(sequences, batch.features)
        logits, waypoints = self.expert(states, batch)
        # `think` always plans after a rationale, so an episode without one has nothing to teach it.
        mask = logits.new_tensor([bool(rationale) or not self.reasons_first for rationale in batch.rationales])
        meta_action = (mask * cross_entropy(logits, batch.meta_action, reduction="none")).mean()
        # In the unit that the head predicts, or a few cars would outweigh all the walkers.
        errors = (waypoints - batch.future) / (step_m(batch) if self.settings.corrects else 1)
        squared = self.settings.trajectory_loss == "squared"
        trajectory = (mask[:, None] * (errors.square().sum(dim=-1) if squared else errors.norm(dim=-1))).mean()
        loss = (
            self.settings.language_weight * language
            + self.settings.meta_action_weight * meta_action
            + self.settings.trajectory_weight * trajectory
        )
        return {"loss": loss, "language": language, "meta_action": meta_action, "trajectory": trajectory}

    @torch.no_grad()
    def plan(self, observations: Observations) -> Plans:
        prompts = self.tokenizer.prompts(observations)
        if self.reasons_first:
            replies = self.language.generate(prompts, observations.features)
            # A fresh pass, laid out as in training: in the cache, short replies are followed by padding.
            sequences = [self._with_rationale(prompt, reply) for prompt, reply in zip(prompts, replies, strict=True)]
            rationales = [self.tokenizer.decode(reply) for reply in replies]
        else:
            sequences, rationales = [[*prompt, QUERY] for prompt in prompts], None
        states, _ = self._run_language_model([TokenSequence(ids) for ids in sequences], observations.features)
        logits, waypoints = self.expert(states, observations)
        return Plans(waypoints, logits.argmax(dim=-1), rationales=rationales)

    def head_parameters(self) -> list[nn.Parameter]:
        return list(self.expert.parameters())

    def _with_rationale(self, prompt: list[int], reply: list[int]) -> list[int]:
        return [*prompt, *reply, self.tokenizer.end, QUERY]

    def _training_sequence(self, prompt: list[int], rationale: str | None, episode_id: str) -> TokenSequence:
        limit = self.settings.max_rationale_tokens
        supervised = self.has_language_loss and _uniform_hash(episode_id) < self.settings.rationale_share
        if not (rationale and (supervised or self.reasons_first)):
            return TokenSequence([*prompt, QUERY])
        reply = self.tokenizer.encode(ACTION_LABEL.sub("", rationale))
        # With its end token, unless it was cut: stopping in mid-sentence is not to be learnt.
        count = (len(reply) + 1 if len(reply) <= limit else limit) if supervised else 0
        if self.reasons_first:
            ids, first = self._with_rationale(prompt, reply[:limit]), len(prompt)
        else:
            ids, first = [*prompt, QUERY, *reply[:limit], self.tokenizer.end], len(prompt) + 1
        return TokenSequence(ids, range(first, first + count))

    def _run_language_model(self, sequences: list[TokenSequence], features: Tensor) -> tuple[Tensor, Tensor]:
        """The states that the expert takes, and the language loss."""
        taken, language = {}, torch.zeros((), device=features.device)
        # Sequences with a language loss run separately, so that the others are not padded to a rationale's length.
        for is_supervised in (False, True):
            rows = [row for row, sequence in enumerate(sequences) if bool(sequence.supervised) == is_supervised]
            if not rows:
                continue
            passed = self.language([sequences[row].ids for row in rows], features[rows])
            for row, states in zip(rows, passed, strict=True):
                ids, supervised = sequences[row].ids, sequences[row].supervised
                taken[row] = states[[*self.language.last_image_tokens, ids.index(QUERY)]]
                if supervised:
                    before = states[supervised.start - 1 : supervised.stop - 1]
                    language = language + self.language.language_loss(before, ids[supervised.start : supervised.stop])
        return torch.stack([taken[row] for row in range(len(sequences))]), language / len(sequences)


def _uniform_hash(episode_id: str) -> float:
    """Hashes an id to a number from 0 to 1, the same on every rank and in every epoch."""
    return int.from_bytes(hashlib.blake2b(episode_id.encode(), digest_size=4, person=b"rationale").digest()) / 2**32


class ActionExpert(nn.Module):
    """The heads: from the state at <PLAN_QUERY> to a meta-action and waypoints. Its attributes name saved weights."""

    def __init__(self, settings: WildNavSettings, task: Task, width: int, image_tokens: int) -> None:
        super().__init__()
        self.settings, self.goal_kind = settings, task.goal
        self.numbers = _Float32Linear(MOTION_FEATURES, width) if settings.numbers_to_heads else None
        self.picture = None
        if settings.picture_to_heads:
            self.picture = nn.Sequential(
                _Float32Linear(width, IMAGE_TOKEN_WIDTH),
                nn.GELU(),
                nn.Flatten(),
                nn.LayerNorm(image_tokens * IMAGE_TOKEN_WIDTH, elementwise_affine=False),
                _Float32Linear(image_tokens * IMAGE_TOKEN_WIDTH, width),
            )
        self.meta_action = _Float32Linear(width, len(task.meta_actions))
        self.trajectory = nn.Sequential(
            _Float32Linear(width, HIDDEN_WIDTH),
            nn.GELU(),
            _Float32Linear(HIDDEN_WIDTH, HIDDEN_WIDTH),
            nn.GELU(),
            _Float32Linear(HIDDEN_WIDTH, HIDDEN_WIDTH),
            nn.GELU(),
            _Float32Linear(HIDDEN_WIDTH, 2 * FUTURE_STEPS),
        )
        if settings.corrects:
            for parameter in self.trajectory[-1].parameters():
                nn.init.zeros_(parameter)

    def forward(self, states: Tensor, observations: Observations) -> tuple[Tensor, Tensor]:
        """From the states at the newest image and, last, at the query: meta-actions' logits, and waypoints."""
        with torch.autocast(states.device.type, enabled=False):
            states = states.float()
            if self.settings.standardise_states:
                states = layer_norm(states, states.shape[-1:])
            state = states[:, -1]
            if self.picture is not None:
                state = state + self.picture(states[:, :-1])
            if self.numbers is not None:
                state = state + self.numbers(motion_features(observations, self.goal_kind))
            waypoints = self.trajectory(state).unflatten(1, (FUTURE_STEPS, 2))
            if self.settings.corrects:
                baseline = BASELINES[self.settings.corrects](observations.history, observations.goal, self.goal_kind)
                waypoints = baseline + step_m(observations) * waypoints
            return self.meta_action(state), waypoints


class _Float32Linear(nn.Linear):
    """Computes in float32 even in a module that was cast: at 40 m, fp16 counts in steps of 3 cm."""

    def forward(self, values: Tensor) -> Tensor:
        return linear(values, self.weight.float(), self.bias.float())
