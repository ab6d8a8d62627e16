"""The network and its losses. Positions are in units of the history's mean step until the last moment."""

import json
import math
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity, cross_entropy, mse_loss, pad

from wildnav_format.vocabulary import FUTURE_STEPS
from wildnav_model.data.batch import Batch, Observations
from wildnav_model.policies.base import Network, Plans
from wildnav_model.policies.citywalker.settings import CityWalkerSettings
from wildnav_model.policies.citywalker.surroundings import OccupancyLoss, clearance_loss
from wildnav_model.policies.citywalker.tokens import CoordinateToken, FinePatchToken, MotionToken, PatchToken
from wildnav_model.policies.formulas import constant_velocity
from wildnav_model.policies.onward import OnwardLoss
from wildnav_model.policies.steps import step_m
from wildnav_model.task import Task

HEAD_WIDTHS = (256, 128, 64, 32)
MIN_WAY_STEPS = 0.25
"""A true waypoint nearer than this has no direction to learn."""


class _Outputs(NamedTuple):
    waypoints_steps: Tensor
    state: Tensor
    picture_tokens: Tensor
    """After the transformer."""
    last_picture: Tensor
    """Before it."""


class CityWalker(Network):
    def __init__(self, settings: CityWalkerSettings, backbone: Path, task: Task) -> None:
        super().__init__()
        self.settings, self.foresees, self._goal_kind = settings, settings.feature_weight > 0, task.goal
        self.latest_pictures = settings.latest_pictures
        self.heeds_objects = bool(settings.occupancy_weight or settings.clearance_weight)
        # Not through transformers, whose import takes longer than evaluating from cached features.
        features, width = json.loads((backbone / "config.json").read_bytes())["hidden_size"], settings.width
        patch_token = FinePatchToken if settings.fine_patches else PatchToken
        self.pictures = patch_token(features, settings.grid, width) if settings.grid else _bridge(features, width)
        self.coordinates = MotionToken(width, task.goal) if settings.corrects_velocity else CoordinateToken(width)
        tokens = settings.latest_pictures + 1
        self.register_buffer("places", _sinusoids(tokens, width), persistent=False)
        # Made one by one: nn.TransformerEncoder would start them all as copies of the first.
        options = {"activation": "gelu", "batch_first": True, "norm_first": True}
        self.transformer = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, settings.heads, 4 * width, settings.dropout, **options)
                for _ in range(settings.layers)
            )
        )
        sizes = pairwise((tokens * width, *HEAD_WIDTHS))
        self.head = nn.Sequential(*(layer for size in sizes for layer in (nn.Linear(*size), nn.ReLU())))[:-1]
        self.action = nn.Linear(HEAD_WIDTHS[-1], 2 * FUTURE_STEPS)
        self.arrival = nn.Linear(HEAD_WIDTHS[-1], 1)
        self.meta_action = nn.Linear(HEAD_WIDTHS[-1], len(task.meta_actions)) if settings.meta_action_weight else None
        self.onward = OnwardLoss(HEAD_WIDTHS[-1]) if settings.onward_weight else None
        self.occupancy = OccupancyLoss(width) if settings.occupancy_weight else None
        self.foresight = _bridge(width, features) if self.foresees else None
        if settings.corrects_velocity:
            nn.init.zeros_(self.action.weight)
            nn.init.zeros_(self.action.bias)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if self.training and self.settings.history_noise_m:
            batch = replace(batch, history=_jittered(batch.history, self.settings.history_noise_m))
        waypoints, state, picture_tokens, last_picture = self._outputs(batch)
        weights = self.settings.discount ** torch.arange(FUTURE_STEPS, device=waypoints.device)[:, None]
        true = batch.future / step_m(batch)
        has_direction = true.norm(dim=-1) > MIN_WAY_STEPS
        arrival = binary_cross_entropy_with_logits(
            self.arrival(state)[:, 0].float(), batch.arrived.float(), batch.has_own_goal
        )
        losses = {
            "trajectory": ((waypoints - true).abs() * weights / weights.mean()).mean(),
            "orientation": ((1 - cosine_similarity(waypoints, true, dim=-1, eps=1e-2)) * has_direction).mean(),
            "arrival": arrival,
        }
        if self.meta_action is not None:
            losses["meta_action"] = cross_entropy(self.meta_action(state).float(), batch.meta_action)
        if self.onward is not None:
            losses["onward"] = self.onward(state, waypoints, batch)
        if self.occupancy is not None:
            losses["occupancy"] = self.occupancy(last_picture, batch.objects)
        if self.settings.clearance_weight:
            losses["clearance"] = clearance_loss(waypoints * step_m(batch), batch)
        if self.foresight is not None and batch.future_features is not None:
            coming = batch.future_features[:, : self.latest_pictures].mean(dim=2).float()
            losses["feature"] = mse_loss(self.foresight(picture_tokens).float(), coming)
        total = torch.stack([getattr(self.settings, f"{name}_weight") * loss for name, loss in losses.items()]).sum()
        return {"loss": total} | losses

    def plan(self, seen: Observations) -> Plans:
        waypoints, state, *_ = self._outputs(seen)
        meta_action = None if self.meta_action is None else self.meta_action(state).argmax(dim=1)
        arrived = self.arrival(state)[:, 0] > 0 if self.settings.arrival_weight else None
        return Plans(waypoints * step_m(seen), meta_action, arrived)

    def _outputs(self, seen: Observations) -> _Outputs:
        assert seen.features is not None
        features = seen.features[:, -self.latest_pictures :].to(self.action.weight.dtype)
        pictures = self.pictures(features if self.settings.grid else features[:, :, 0])
        tokens = torch.cat([pictures, self.coordinates(seen)[:, None]], dim=1)
        tokens = self.transformer(tokens + self.places.to(features.dtype))
        state = self.head(tokens.flatten(1))
        waypoints = self.action(state).float().unflatten(1, (FUTURE_STEPS, 2)).cumsum(dim=1)
        if self.settings.corrects_velocity:
            waypoints = waypoints + constant_velocity(seen.history, seen.goal, self._goal_kind) / step_m(seen)
        return _Outputs(waypoints, state, tokens[:, :-1], pictures[:, -1])


def _jittered(history: Tensor, noise_m: float) -> Tensor:
    """It still ends at the origin."""
    return history + pad((noise_m * torch.randn_like(history[:, 1:])).cumsum(dim=1).flip(1), (0, 0, 0, 1))


def _bridge(width: int, other: int) -> nn.Module:
    return nn.Identity() if width == other else nn.Linear(width, other)


def _sinusoids(tokens: int, width: int) -> Tensor:
    channels = torch.arange(width)
    angles = torch.arange(tokens)[:, None] / 10_000 ** (2 * (channels // 2) / width)
    return (angles + math.pi / 2 * (channels % 2)).sin()
