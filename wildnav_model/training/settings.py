"""What a recipe says about training."""

from typing import Literal

from pydantic import Field

from wildnav_model.task import Precision, Section


class TrainingSettings(Section):
    seed: int = Field(default=0, ge=0, lt=2**32)
    epochs: float = Field(default=10, gt=0)
    least_steps: int = Field(default=1, ge=1)
    """A small dataset gets more epochs."""
    steps: int | None = Field(default=None, ge=1)
    """Instead of those two."""
    batch_size: int = Field(default=32, ge=1)
    """Episodes in a step, over all ranks."""
    device_batch_size: int = Field(default=32, ge=1)
    """The most that a rank takes at once; gradients are accumulated beyond it."""
    learning_rate: float = Field(default=2e-4, gt=0)
    head_learning_rate: float | None = Field(default=None, gt=0)
    fine_tuning_rate_factor: float = Field(default=0.25, gt=0)
    """Multiplies both under --init."""
    weight_decay: float = Field(default=0.01, ge=0)
    warmup_share: float = Field(default=0.03, ge=0, lt=1)
    clip_norm: float = Field(default=1.0, gt=0)
    precision: Precision = "fp32"
    """On a GPU; a CPU always trains in fp32. `auto` is bf16 on a card that has it, and fp32 on any other."""
    zero_stage: Literal[1, 2] | None = None
    """Of DeepSpeed; without it, ranks use plain data parallelism."""
    mirror: bool = False
    """Half the episodes are shown with left and right swapped. A policy then learns no side of the road."""
    redrawn_goal_share: float = Field(default=0, ge=0, le=1)
    """Of the episodes that get a new far goal from their route each time they are shown."""
    near_goal_share: float = Field(default=0, ge=0, le=1)
    """Of those, the ones whose goal is a waypoint, at which the path then ends. A robot has to get all the way."""
    cache_features: bool = True
    loader_workers: int = Field(default=0, ge=0)
    checkpoint_minutes: float = Field(default=10, ge=0)
    validation_episodes: int = Field(default=256, ge=0)
    validations: int = Field(default=10, ge=0)
    """In the course of the run."""
