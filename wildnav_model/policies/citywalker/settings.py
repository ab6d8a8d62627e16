"""What a recipe says about CityWalker. The defaults are those of the authors' code."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from wildnav_format.vocabulary import HISTORY_STEPS
from wildnav_model.policies.settings import PolicySettings
from wildnav_model.task import Task

if TYPE_CHECKING:
    from wildnav_model.policies.base import FrameEncoder, Network


class CityWalkerSettings(PolicySettings):
    backbone_files = ("config.json",)

    kind: Literal["citywalker"] = "citywalker"
    backbone: str = Field(default="facebook/dinov2-base", min_length=1)
    """A hub id or a folder, of DINOv2."""
    picture_size: tuple[PositiveInt, PositiveInt] = (630, 350)
    """Width and height, in whole patches of 14."""
    vision_layers: PositiveInt | None = None
    """Only DINOv2's first so many."""
    grid: tuple[PositiveInt, PositiveInt] | None = None
    """Columns and rows. A picture's token is then made from its patches, pooled to these, not from the class token."""
    fine_patches: bool = False
    """With a grid: a larger network makes that token, and keeps where in the picture things are."""
    latest_pictures: int = Field(default=HISTORY_STEPS, ge=1, le=HISTORY_STEPS)
    """It looks at only so many of the five."""

    width: PositiveInt = 768
    layers: PositiveInt = 16
    heads: PositiveInt = 8
    dropout: float = Field(default=0.1, ge=0, lt=1)
    corrects_velocity: bool = False
    """The head gives changes to the last step, and the coordinates' token also holds the motion numbers."""
    history_noise_m: NonNegativeFloat = 0.0
    """On each step of the history, in training, so that it cannot simply go on as before."""

    discount: float = Field(default=1.0, gt=0, le=1)
    """Each waypoint weighs this share of the one before. A robot that plans again follows only the first."""
    trajectory_weight: NonNegativeFloat = 1.0
    orientation_weight: NonNegativeFloat = 5.0
    arrival_weight: NonNegativeFloat = 1.0
    feature_weight: NonNegativeFloat = 0.1
    meta_action_weight: NonNegativeFloat = 0.0
    """Above zero there is a meta-action head, which the authors' model lacks."""
    onward_weight: NonNegativeFloat = 0.0
    """Likewise for a head that learns the five seconds after the waypoints."""
    occupancy_weight: NonNegativeFloat = 0.0
    """Likewise for one that learns where people and things stand."""
    clearance_weight: NonNegativeFloat = 0.0
    """For passing them closer than the walker did."""

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width must be a multiple of heads ({self.heads})")
        if self.fine_patches and not self.grid:
            raise ValueError("fine_patches needs a grid")
        return self

    def store_backbone(self, folder: Path) -> None:
        from wildnav_model.policies.citywalker.encoder import store

        store(self, folder)

    def build_encoder(self, backbone: Path) -> "FrameEncoder":
        from wildnav_model.policies.citywalker.encoder import Dinov2

        return Dinov2(self, backbone)

    def build(self, backbone: Path, task: Task) -> "Network":
        from wildnav_model.policies.citywalker.policy import CityWalker

        return CityWalker(self, backbone, task)
