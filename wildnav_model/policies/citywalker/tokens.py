"""Pictures and coordinates as the transformer's tokens."""

import math

import torch
from torch import Tensor, nn

from wildnav_format.vocabulary import HISTORY_STEPS
from wildnav_model.data.batch import Observations
from wildnav_model.policies.steps import MOTION_NUMBERS, motion_numbers, step_m
from wildnav_model.task import GoalKind

FREQUENCIES = 6
PATCH_WIDTH, MAP_WIDTH, MAP_CELLS = 16, 32, (3, 4)
PATCH_DROPOUT = 0.25
FINE_PATCH_WIDTH, FINE_DROPOUT = 24, 0.08


class CoordinateToken(nn.Module):
    """History and goal, each as range and bearing with their sines and cosines."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear((HISTORY_STEPS + 1) * (2 + 4 * FREQUENCIES), width)

    def forward(self, seen: Observations) -> Tensor:
        points = torch.cat([seen.history, seen.goal[:, None]], dim=1) / step_m(seen)
        # From behind for the history, or a straight walk would lie on the jump from pi to -pi.
        x, y = torch.cat([-points[:, :-1], points[:, -1:]], dim=1).unbind(-1)
        polar = torch.stack([x.hypot(y), (y + 0.0).atan2(x + 0.0)], dim=-1)
        phases = (polar[..., None] * 2 ** torch.arange(FREQUENCIES, device=polar.device)).flatten(2)
        return self.linear(torch.cat([polar, phases.sin(), phases.cos()], dim=-1).flatten(1).to(self.linear.weight))


class MotionToken(nn.Module):
    def __init__(self, width: int, goal_kind: GoalKind) -> None:
        super().__init__()
        self._goal_kind = goal_kind
        self.layers = nn.Sequential(nn.Linear(MOTION_NUMBERS, 2 * width), nn.GELU(), nn.Linear(2 * width, width))

    def forward(self, seen: Observations) -> Tensor:
        return self.layers(motion_numbers(seen, self._goal_kind).to(self.layers[0].weight))


class PatchToken(nn.Module):
    """A small convolutional network over a picture's patches. It is narrow, or it would learn the pictures by heart."""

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
        """(episodes, pictures, patches, feature width) to (episodes, pictures, width)."""
        patches = self.drop(self.narrow(features.flatten(0, 1)) + self.place)
        return self.layers(patches.unflatten(1, self._grid).permute(0, 3, 1, 2)).unflatten(0, features.shape[:2])


class FinePatchToken(nn.Module):
    """The same without pooling, for steering round things. It needs hours of walks."""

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
        # What all of a picture's patches share is most of their size, and says only what colour the street is.
        patches = self.drop(patches - patches.mean(dim=1, keepdim=True) + self.place)
        maps = self.maps(patches.unflatten(1, self._grid).permute(0, 3, 1, 2))
        return self.token(maps.permute(0, 2, 3, 1).flatten(1)).unflatten(0, features.shape[:2])
