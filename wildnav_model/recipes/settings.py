"""A recipe's settings (a policy and how to train it), layered from YAML files and options."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, ValidationError, model_validator

from wildnav_format.errors import UsageError
from wildnav_format.settings_file import read_sections
from wildnav_model.policies.settings import AnyPolicySettings, WildNavSettings
from wildnav_model.recipes import recipe_path
from wildnav_model.task import Precision, Section

Layer = dict[str, Any]
"""Some of a recipe's settings, by section."""


class TrainingSettings(Section):
    seed: int = Field(default=0, ge=0, lt=2**32)
    epochs: float = Field(default=10, gt=0)
    least_steps: int = Field(default=1, ge=1)
    """A small dataset gets more epochs."""
    steps: int | None = Field(default=None, ge=1)
    """Overrides `epochs` and `least_steps`."""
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
    """DeepSpeed's ZeRO stage. Without it, ranks use plain data parallelism."""
    mirror: bool = False
    """Half the episodes are shown with left and right swapped. A policy then learns no side of the road."""
    redrawn_goal_share: float = Field(default=0, ge=0, le=1)
    """The share of episodes that get a new far goal from their route each time they are shown."""
    near_goal_share: float = Field(default=0, ge=0, le=1)
    """Of those, the ones whose goal is a waypoint, at which the path then ends. A robot has to get all the way."""
    cache_features: bool = True
    loader_workers: int = Field(default=0, ge=0)
    checkpoint_minutes: float = Field(default=10, ge=0)
    validation_episodes: int = Field(default=256, ge=0)
    validations: int = Field(default=10, ge=0)
    """How many times to validate during the run."""


class Recipe(Section):
    policy: Annotated[AnyPolicySettings, Field(discriminator="kind")]
    training: TrainingSettings

    @model_validator(mode="after")
    def _rationales_stay_true(self) -> Self:
        if isinstance(self.policy, WildNavSettings) and (self.training.mirror or self.training.redrawn_goal_share):
            raise ValueError("WILD-Nav's rationales would be wrong with training.mirror or redrawn_goal_share")
        return self


def read_layer(path: Path) -> Layer:
    # A section whose lines are all commented out is None.
    return {name: section for name, section in read_sections(path).items() if section is not None}


def named_layer(name: str) -> Layer:
    return read_layer(recipe_path(name))


def resolve_recipe(*layers: Layer) -> Recipe:
    """Merges and validates layers. Each overrides those before it."""
    merged = reduce(merge, layers)
    try:
        recipe = Recipe.model_validate(merged)
        problems = _thousands(merged, recipe)
    except ValidationError as error:
        problems = [_explained(problem, merged) for problem in error.errors()]
    if problems:
        raise UsageError(f"Wrong settings ({'; '.join(problems)}). docs/models.md lists them.")
    return recipe


def _thousands(merged: Layer, recipe: Recipe) -> list[str]:
    """Finds thousands separators: pydantic would read `steps: 10.000` as ten."""
    return [
        f"{name}.{key} is '{text}': write a whole number without a point"
        for name, section in recipe
        for key, value in section
        if type(value) is int and re.fullmatch(r"[0-9]+\.000", text := str(merged[name].get(key)))
    ]


def _explained(problem: Mapping[str, Any], merged: Layer) -> str:
    # The location of an error in a policy also holds the policy's kind, which nobody typed there.
    place = problem["loc"][:1] + problem["loc"][2:] if problem["loc"][:1] == ("policy",) else problem["loc"]
    name, value, message = ".".join(map(str, place)), problem["input"], problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        known = _full_names(merged["policy"])
        meant = get_close_matches(str(place[-1]), known, 1)
        return f"{name} is unknown" + (f"; did you mean {known[meant[0]]}?" if meant else "")
    if isinstance(value, str) and problem["type"].endswith("_parsing") and re.fullmatch(r"[\d. -]*,[\d.,eE-]+", value):
        message = "write numbers with a decimal point, and no comma"
    if isinstance(value, str) and problem["type"] == "literal_error" and value.isdigit():
        message += ", without quotation marks"
    shown = " is empty" if value is None else f" is '{value}'" if isinstance(value, str | int | float) else ""
    return f"{name}{shown}: {message}" if name else message


def _full_names(policy: Any) -> dict[str, str]:
    """Maps each key to its dotted name, so that a key under the wrong section is recognised too."""
    names = {name: name for name in Recipe.model_fields}
    for settings in get_args(Recipe.model_fields["policy"].annotation):
        if isinstance(policy, dict) and settings.model_fields["kind"].default == policy.get("kind"):
            names |= {key: f"policy.{key}" for key in settings.model_fields}
    return names | {key: f"training.{key}" for key in TrainingSettings.model_fields}


def merge(base: Layer, over: Layer) -> Layer:
    return base | {
        key: merge(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in over.items()
    }
