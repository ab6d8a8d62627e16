"""CityWalker (Liu et al., CVPR 2025): frozen DINOv2 features and coordinates through a transformer.

Positions are in units of the history's mean step, until `plan` returns metres.
"""

import json
import math
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity, cross_entropy, mse_loss, pad

from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_model.data.batch import Batch, Objects, Observations
from wildnav_model.policies.base import MOTION_FEATURES, Network, OnwardLoss, Plans, motion_features, step_m
from wildnav_model.policies.baselines import constant_velocity
from wildnav_model.policies.settings import CityWalkerSettings
from wildnav_model.task import GoalKind, Task

HEAD_WIDTHS = (256, 128, 64, 32)
MIN_DISTANCE_STEPS = 0.25
"""A true waypoint nearer than this has no direction to learn."""


FREQUENCIES = 6
PATCH_WIDTH, MAP_WIDTH, MAP_CELLS = 16, 32, (3, 4)
PATCH_DROPOUT = 0.25
FINE_PATCH_WIDTH, FINE_DROPOUT = 24, 0.08


AHEAD_M, LEFT_M = torch.arange(2.0, 10.0), torch.arange(-2.75, 3.0, 0.5)
"""The cells of the occupancy map. Nearer ground is below most images."""
SIGMAS_M = (0.9, 0.4)
"""Of an object on the map, ahead and sideways. One camera judges distance worse than direction."""
EMPTY_LOGIT = -3.5
CLEAR_S, CLEAR_M = 4, 1.0
THING_MARGIN_M, PERSON_MARGIN_M = 0.3, 0.1
FOLLOWED_M = 0.5
"""Someone who seems to be met closer than this was walking the same way."""


class _Outputs(NamedTuple):
    waypoints_steps: Tensor
    state: Tensor
    image_tokens: Tensor
    """After the transformer."""
    last_image: Tensor
    """Before it."""


class CityWalker(Network):
    def __init__(self, settings: CityWalkerSettings, backbone: Path, task: Task) -> None:
        super().__init__()
        self.settings, self.needs_future_frames, self._goal_kind = settings, settings.feature_weight > 0, task.goal
        self.latest_pictures = settings.latest_pictures
        self.uses_objects = bool(settings.occupancy_weight or settings.clearance_weight)
        # Not through transformers, whose import takes longer than evaluating from cached features.
        features, width = json.loads((backbone / "config.json").read_bytes())["hidden_size"], settings.width
        patch_token = FinePatchToken if settings.fine_patches else PatchToken
        # The names of submodules are keys in saved weights.
        self.pictures = patch_token(features, settings.grid, width) if settings.grid else _bridge(features, width)
        self.coordinates = MotionToken(width, task.goal) if settings.corrects_velocity else CoordinateToken(width)
        tokens = settings.latest_pictures + 1
        self.register_buffer("position_encoding", _sinusoids(tokens, width), persistent=False)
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
        self.foresight = _bridge(width, features) if self.needs_future_frames else None
        if settings.corrects_velocity:
            nn.init.zeros_(self.action.weight)
            nn.init.zeros_(self.action.bias)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if self.training and self.settings.history_noise_m:
            batch = replace(batch, history=_jittered(batch.history, self.settings.history_noise_m))
        waypoints, state, image_tokens, last_image = self._outputs(batch)
        weights = self.settings.discount ** torch.arange(FUTURE_STEPS, device=waypoints.device)[:, None]
        true = batch.future / step_m(batch)
        has_direction = true.norm(dim=-1) > MIN_DISTANCE_STEPS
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
            losses["occupancy"] = self.occupancy(last_image, batch.objects)
        if self.settings.clearance_weight:
            losses["clearance"] = clearance_loss(waypoints * step_m(batch), batch)
        if self.foresight is not None and batch.future_features is not None:
            future = batch.future_features[:, : self.latest_pictures].mean(dim=2).float()
            losses["feature"] = mse_loss(self.foresight(image_tokens).float(), future)
        total = torch.stack([getattr(self.settings, f"{name}_weight") * loss for name, loss in losses.items()]).sum()
        return {"loss": total} | losses

    def plan(self, observations: Observations) -> Plans:
        waypoints, state, *_ = self._outputs(observations)
        meta_action = None if self.meta_action is None else self.meta_action(state).argmax(dim=1)
        arrived = self.arrival(state)[:, 0] > 0 if self.settings.arrival_weight else None
        return Plans(waypoints * step_m(observations), meta_action, arrived)

    def _outputs(self, observations: Observations) -> _Outputs:
        assert observations.features is not None
        features = observations.features[:, -self.latest_pictures :].to(self.action.weight.dtype)
        images = self.pictures(features if self.settings.grid else features[:, :, 0])
        tokens = torch.cat([images, self.coordinates(observations)[:, None]], dim=1)
        tokens = self.transformer(tokens + self.position_encoding.to(features.dtype))
        state = self.head(tokens.flatten(1))
        waypoints = self.action(state).float().unflatten(1, (FUTURE_STEPS, 2)).cumsum(dim=1)
        if self.settings.corrects_velocity:
            waypoints = waypoints + constant_velocity(
                observations.history, observations.goal, self._goal_kind
            ) / step_m(observations)
        return _Outputs(waypoints, state, tokens[:, :-1], images[:, -1])


def _jittered(history: Tensor, noise_m: float) -> Tensor:
    """Adds a random walk to the history, which still ends at the origin."""
    return history + pad((noise_m * torch.randn_like(history[:, 1:])).cumsum(dim=1).flip(1), (0, 0, 0, 1))


def _bridge(width: int, other: int) -> nn.Module:
    return nn.Identity() if width == other else nn.Linear(width, other)


def _sinusoids(tokens: int, width: int) -> Tensor:
    channels = torch.arange(width)
    angles = torch.arange(tokens)[:, None] / 10_000 ** (2 * (channels // 2) / width)
    return (angles + math.pi / 2 * (channels % 2)).sin()


class CoordinateToken(nn.Module):
    """Embeds history and goal, each as range and bearing with their sines and cosines."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear((HISTORY_STEPS + 1) * (2 + 4 * FREQUENCIES), width)

    def forward(self, observations: Observations) -> Tensor:
        points = torch.cat([observations.history, observations.goal[:, None]], dim=1) / step_m(observations)
        # From behind for the history, or a straight walk would lie on the jump from pi to -pi.
        x, y = torch.cat([-points[:, :-1], points[:, -1:]], dim=1).unbind(-1)
        polar = torch.stack([x.hypot(y), (y + 0.0).atan2(x + 0.0)], dim=-1)
        phases = (polar[..., None] * 2 ** torch.arange(FREQUENCIES, device=polar.device)).flatten(2)
        return self.linear(torch.cat([polar, phases.sin(), phases.cos()], dim=-1).flatten(1).to(self.linear.weight))


class MotionToken(nn.Module):
    def __init__(self, width: int, goal_kind: GoalKind) -> None:
        super().__init__()
        self._goal_kind = goal_kind
        self.layers = nn.Sequential(nn.Linear(MOTION_FEATURES, 2 * width), nn.GELU(), nn.Linear(2 * width, width))

    def forward(self, observations: Observations) -> Tensor:
        return self.layers(motion_features(observations, self._goal_kind).to(self.layers[0].weight))


class PatchToken(nn.Module):
    """A small convolutional network over an image's patches. It is narrow, or it would overfit."""

    def __init__(self, feature_width: int, grid: tuple[int, int], width: int) -> None:
        super().__init__()
        columns, rows = grid
        self._grid = rows, columns
        self.narrow = nn.Linear(feature_width, PATCH_WIDTH, bias=False)
        self.place = nn.Parameter(torch.zeros(rows * columns, PATCH_WIDTH))
        self.drop = nn.Dropout1d(PATCH_DROPOUT)
        self.layers = nn.Sequential(
            nn.GELU(),
            nn.Conv2d(PATCH_WIDTH, MAP_WIDTH, 3, padding=1),
            nn.GELU(),
            nn.AdaptiveAvgPool2d(MAP_CELLS),
            nn.Flatten(),
            nn.Dropout(PATCH_DROPOUT),
            nn.Linear(MAP_WIDTH * MAP_CELLS[0] * MAP_CELLS[1], width),
        )

    def forward(self, features: Tensor) -> Tensor:
        """(episodes, images, patches, feature width) to (episodes, images, width)."""
        patches = self.drop(self.narrow(features.flatten(0, 1)) + self.place)
        return self.layers(patches.unflatten(1, self._grid).permute(0, 3, 1, 2)).unflatten(0, features.shape[:2])


class FinePatchToken(nn.Module):
    """PatchToken without pooling, for steering round things. It needs hours of walks."""

    def __init__(self, feature_width: int, grid: tuple[int, int], width: int) -> None:
        super().__init__()
        columns, rows = grid
        self._grid = rows, columns
        self.narrow = nn.Linear(feature_width, FINE_PATCH_WIDTH, bias=False)
        self.place = nn.Parameter(torch.zeros(rows * columns, FINE_PATCH_WIDTH))
        self.drop = nn.Dropout1d(FINE_DROPOUT)
        self.maps = nn.Sequential(
            *(nn.GELU(), nn.Conv2d(FINE_PATCH_WIDTH, MAP_WIDTH, 3, padding=1)),
            *(nn.GELU(), nn.Conv2d(MAP_WIDTH, MAP_WIDTH, 3, stride=2, padding=1), nn.GELU()),
        )
        cells = math.ceil(rows / 2) * math.ceil(columns / 2)
        self.token = nn.Sequential(nn.Linear(MAP_WIDTH * cells, width), nn.LayerNorm(width))

    def forward(self, features: Tensor) -> Tensor:
        patches = self.narrow(features.flatten(0, 1))
        # What all of an image's patches share is most of their size, and says only what colour the street is.
        patches = self.drop(patches - patches.mean(dim=1, keepdim=True) + self.place)
        maps = self.maps(patches.unflatten(1, self._grid).permute(0, 3, 1, 2))
        return self.token(maps.permute(0, 2, 3, 1).flatten(1)).unflatten(0, features.shape[:2])


class OccupancyLoss(nn.Module):
    """An auxiliary loss: predicts from an image's token a map of where people and things stand.

    Waypoints alone say too little about what a walker steered round.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.head = nn.Sequential(nn.GELU(), nn.Linear(width, 2 * len(AHEAD_M) * len(LEFT_M)))
        nn.init.constant_(self.head[-1].bias, EMPTY_LOGIT)

    def forward(self, token: Tensor, objects: Objects) -> Tensor:
        ahead, left = (
            (-0.5 * ((cells_m.to(token.device) - position_m[..., None]) / sigma_m) ** 2).clamp(min=-20).exp()
            for cells_m, position_m, sigma_m in zip(
                (AHEAD_M, LEFT_M), objects.positions.unbind(-1), SIGMAS_M, strict=True
            )
        )
        each = (ahead[..., None] * left[..., None, :]).flatten(2)
        is_person = objects.is_person[..., None]
        true = torch.cat([(each * ~is_person).amax(dim=1), (each * is_person).amax(dim=1)], dim=1)
        return binary_cross_entropy_with_logits(self.head(token).float(), true, objects.is_labelled[:, None].float())


def clearance_loss(waypoints_m: Tensor, batch: Batch) -> Tensor:
    """An auxiliary loss: how much closer to each object a plan comes than the walker did, with a margin.

    Errors towards an object so cost more than errors away from it, and a plan halfway between passing left and passing
    right costs most. It moves plans only sideways, or they would learn to hang back.
    """
    assert batch.objects is not None
    # Which way a person walks is not labelled, so each is taken to come head-on, as fast as the walker goes.
    velocity = (batch.future[:, -1] - batch.future[:, 0]) / (batch.future.shape[1] - 1)
    sideways = torch.stack([waypoints_m[..., 0].detach(), waypoints_m[..., 1]], dim=-1)
    planned_m, true_m = (_nearest_m(path, batch.objects, velocity) for path in (sideways, batch.future))
    margin_m = torch.where(batch.objects.is_person, PERSON_MARGIN_M * (true_m > FOLLOWED_M), THING_MARGIN_M)
    return ((true_m + margin_m).clamp(max=CLEAR_M) - planned_m).relu().sum(dim=1).mean()


def _nearest_m(waypoints_m: Tensor, objects: Objects, velocity: Tensor) -> Tensor:
    """The path's closest approach to each object, as (episodes, objects)."""
    path = pad(waypoints_m[:, :CLEAR_S], (0, 0, 1, 0))
    closing = velocity[:, None] * torch.arange(CLEAR_S + 1, device=path.device)[:, None]
    apart = path[:, :, None] + closing[:, :, None] * objects.is_person[:, None, :, None] - objects.positions[:, None]
    start, step = apart[:, :-1], apart.diff(dim=1)
    share = (-(start * step).sum(-1) / (step.square().sum(-1) + 1e-4)).clamp(0, 1).detach()
    return ((start + share[..., None] * step).square().sum(-1) + 1e-4).sqrt().amin(dim=1)
