"""The `policy` section of a recipe, for each kind of policy. It imports nothing heavy."""

from typing import ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from wildnav_format.vocabulary import HISTORY_STEPS
from wildnav_model.task import Precision, Section


class PolicySettings(Section):
    backbone_files: ClassVar[tuple[str, ...]] = ()
    """Patterns for what its backbone needs besides weights. Empty for a policy that has none."""


class BlindSettings(PolicySettings):
    kind: Literal["blind"] = "blind"
    width: PositiveInt = 128
    dropout: float = Field(default=0.0, ge=0, lt=1)


class CityWalkerSettings(PolicySettings):
    """The defaults are those of the authors' code."""

    backbone_files = ("config.json",)

    kind: Literal["citywalker"] = "citywalker"
    backbone: str = Field(default="facebook/dinov2-base", min_length=1)
    """A hub id or a folder, of DINOv2."""
    picture_size: tuple[PositiveInt, PositiveInt] = (630, 350)
    """Width and height, in whole patches of 14."""
    vision_layers: PositiveInt | None = None
    """Keeps only this many of DINOv2's first layers."""
    grid: tuple[PositiveInt, PositiveInt] | None = None
    """Columns and rows. An image's token is then made from its patches, pooled to these, not from the class token."""
    fine_patches: bool = False
    """With a grid: a larger network makes that token, and keeps where in the image things are."""
    latest_pictures: int = Field(default=HISTORY_STEPS, ge=1, le=HISTORY_STEPS)
    """How many of the five past frames it uses."""

    width: PositiveInt = 768
    layers: PositiveInt = 16
    heads: PositiveInt = 8
    dropout: float = Field(default=0.1, ge=0, lt=1)
    corrects_velocity: bool = False
    """The head gives changes to the last step, and the coordinates' token also holds the motion features."""
    history_noise_m: NonNegativeFloat = 0.0
    """Noise on each step of the history in training, so that it cannot just extrapolate."""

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
    """Penalises passing them closer than the walker did."""

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width must be a multiple of heads ({self.heads})")
        if self.fine_patches and not self.grid:
            raise ValueError("fine_patches needs a grid")
        return self


class WildNavSettings(PolicySettings):
    """The defaults are the paper's design."""

    backbone_files = ("config.json", "tokenizer.json", "tokenizer_config.json", "*processor_config.json")

    kind: Literal["wildnav"] = "wildnav"
    backbone: str = Field(default="Qwen/Qwen3.5-4B", min_length=1)
    """A hub id or a folder, of Qwen3.5 or SmolVLM."""
    variant: Literal["inst", "think"] = "inst"
    """The query stands before the rationale, or after it."""
    picture_size: tuple[PositiveInt, PositiveInt] = (448, 256)
    """Width and height: multiples of 32 for Qwen3.5, and of 64 for SmolVLM-256M."""
    instruction: str = (
        "These are your last five views, one second apart. Positions are in metres, x forward and y left. "
        "Plan the next five seconds towards the goal."
    )
    decimals: int = Field(default=2, ge=0, le=3)
    """Of the positions in the prompt. Every digit is a token."""

    vision_layers: PositiveInt | None = None
    """Keeps only this many of the vision tower's first layers."""
    layers: PositiveInt | None = None
    """Keeps only this many of the language model's first layers."""
    lora_layers: PositiveInt | None = None
    """Adapts only this many last layers. The backward pass stops there, so the query's embedding is not trained."""
    lora_rank: PositiveInt = 16
    lora_alpha: PositiveInt = 32
    frozen_precision: Precision = "fp32"
    """Of the language model's own weights, from the moment they are loaded. `auto` is that of training."""
    activation_checkpointing: bool = False

    language_weight: float = Field(default=1.0, ge=0)
    meta_action_weight: float = Field(default=1.0, ge=0)
    trajectory_weight: float = Field(default=1.0, ge=0)
    trajectory_loss: Literal["squared", "distance"] = "squared"
    rationale_share: float = Field(default=1.0, ge=0, le=1)
    """The share of episodes, chosen by their ids, that get the language loss."""
    max_rationale_tokens: PositiveInt = 512
    """A longer rationale is cut here, whether it is learnt or generated."""

    corrects: Literal["constant-velocity", "straight-to-goal", "arc-to-goal"] | None = None
    """The trajectory head gives a correction to this formula, in units of the history's mean step."""
    standardise_states: bool = False
    """Applies a layer norm to the states before the heads."""
    numbers_to_heads: bool = False
    """History and goal reach the heads as numbers too, and not only through the prompt."""
    picture_to_heads: bool = False
    """So do the language model's final states at the newest image's tokens, and not only through the query."""

    @model_validator(mode="after")
    def _can_think(self) -> Self:
        if self.variant == "think" and self.layers:
            raise ValueError("think needs the whole language model to write with; set policy.layers to null")
        return self


AnyPolicySettings = BlindSettings | CityWalkerSettings | WildNavSettings
