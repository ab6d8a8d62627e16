"""What a recipe says about WILD-Nav. The defaults are the paper's design."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from wildnav_model.policies.settings import PolicySettings
from wildnav_model.task import Precision, Task

if TYPE_CHECKING:
    from wildnav_model.policies.base import FrameEncoder, Network


class WildNavSettings(PolicySettings):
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
    """Only the vision tower's first so many."""
    layers: PositiveInt | None = None
    """Only the language model's first so many."""
    lora_layers: PositiveInt | None = None
    """Only the last so many of those. The backward pass stops there, so the query's embedding stays as it starts."""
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
    """Of the episodes, chosen by their ids, that get the language loss."""
    max_rationale_tokens: PositiveInt = 512
    """A longer rationale is cut here, whether it is learnt or generated."""

    corrects: Literal["constant-velocity", "straight-to-goal", "arc-to-goal"] | None = None
    """The trajectory head gives a correction to this formula, in units of the history's mean step."""
    standardise_states: bool = False
    """Each by its own mean and spread, before the heads see it."""
    numbers_to_heads: bool = False
    """History and goal reach the heads as numbers too, and not only through the prompt."""
    picture_to_heads: bool = False
    """So do the language model's final states at the newest picture's tokens, and not only through the query."""

    @model_validator(mode="after")
    def _can_think(self) -> Self:
        if self.variant == "think" and self.layers:
            raise ValueError("think needs the whole language model to write with; set policy.layers to null")
        return self

    def store_backbone(self, folder: Path) -> None:
        from wildnav_model.policies.wildnav.checkpoint import store

        store(self, folder)

    def build_encoder(self, backbone: Path) -> "FrameEncoder":
        from wildnav_model.policies.wildnav.checkpoint import load

        family, model = load(self, backbone)
        return family.encoder(model, backbone, self.vision_layers).float().requires_grad_(False).eval()

    def build(self, backbone: Path, task: Task) -> "Network":
        from wildnav_model.policies.wildnav.policy import WildNav

        return WildNav(self, backbone, task)
