"""The action expert: from the state at <PLAN_QUERY> to a meta-action and waypoints."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear

from wildnav_format.vocabulary import FUTURE_STEPS
from wildnav_model.data.batch import Observations
from wildnav_model.policies.formulas import FORMULAS
from wildnav_model.policies.steps import MOTION_NUMBERS, motion_numbers, step_m
from wildnav_model.policies.wildnav.settings import WildNavSettings
from wildnav_model.task import Task

HIDDEN_WIDTH = 512
PICTURE_TOKEN_WIDTH = 8
"""Narrow, or a few thousand pictures are learnt by heart."""


class ActionExpert(nn.Module):
    def __init__(self, settings: WildNavSettings, task: Task, width: int, picture_tokens: int) -> None:
        super().__init__()
        self.settings, self.goal_kind = settings, task.goal
        self.numbers = _Float32Linear(MOTION_NUMBERS, width) if settings.numbers_to_heads else None
        self.picture = None
        if settings.picture_to_heads:
            self.picture = nn.Sequential(
                _Float32Linear(width, PICTURE_TOKEN_WIDTH),
                nn.GELU(),
                nn.Flatten(),
                nn.LayerNorm(picture_tokens * PICTURE_TOKEN_WIDTH, elementwise_affine=False),
                _Float32Linear(picture_tokens * PICTURE_TOKEN_WIDTH, width),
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

    def forward(self, states: Tensor, seen: Observations) -> tuple[Tensor, Tensor]:
        """From the states at the newest picture and, last, at the query: meta-actions' logits, and waypoints."""
        with torch.autocast(states.device.type, enabled=False):
            states = states.float()
            if self.settings.standardise_states:
                states = layer_norm(states, states.shape[-1:])
            state = states[:, -1]
            if self.picture is not None:
                state = state + self.picture(states[:, :-1])
            if self.numbers is not None:
                state = state + self.numbers(motion_numbers(seen, self.goal_kind))
            waypoints = self.trajectory(state).unflatten(1, (FUTURE_STEPS, 2))
            if self.settings.corrects:
                formula = FORMULAS[self.settings.corrects](seen.history, seen.goal, self.goal_kind)
                waypoints = formula + step_m(seen) * waypoints
            return self.meta_action(state), waypoints


class _Float32Linear(nn.Linear):
    """Even in a module that was cast: at 40 m, fp16 counts in steps of 3 cm."""

    def forward(self, values: Tensor) -> Tensor:
        return linear(values, self.weight.float(), self.bias.float())
