"""A recipe is a YAML file in this folder: a policy, and how to train it."""

from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import Field, ValidationError, model_validator

from wildnav_model.errors import UsageError
from wildnav_model.policies.blind.settings import BlindSettings
from wildnav_model.policies.citywalker.settings import CityWalkerSettings
from wildnav_model.policies.wildnav.settings import WildNavSettings
from wildnav_model.recipes.names import recipe_path
from wildnav_model.task import Section
from wildnav_model.training.settings import TrainingSettings

Layer = dict[str, Any]
"""Some of a recipe's settings, by section."""


class Recipe(Section):
    policy: Annotated[BlindSettings | CityWalkerSettings | WildNavSettings, Field(discriminator="kind")]
    training: TrainingSettings

    @model_validator(mode="after")
    def _rationales_stay_true(self) -> Self:
        if isinstance(self.policy, WildNavSettings) and (self.training.mirror or self.training.redrawn_goal_share):
            raise ValueError("WILD-Nav's rationales would be wrong with training.mirror or redrawn_goal_share")
        return self


def named_layer(name: str) -> Layer:
    return read_layer(recipe_path(name))


def read_layer(path: Path) -> Layer:
    try:
        with path.open("rb") as file:
            layer = yaml.safe_load(file) or {}
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"{path} cannot be read as YAML: {error}") from None
    if not isinstance(layer, dict):
        raise UsageError(f"{path} must hold sections of settings, such as 'training: {{batch_size: 64}}'.")
    return {name: section for name, section in layer.items() if section is not None}


def resolve_recipe(*layers: Layer) -> Recipe:
    """Each layer overrides those before it."""
    merged: Layer = {}
    for layer in layers:
        merged = _merge(merged, layer)
    try:
        return Recipe.model_validate(merged)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise UsageError(f"Wrong settings ({faults}). docs/training.md lists them.") from None


def _merge(base: Layer, over: Layer) -> Layer:
    return base | {
        key: _merge(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in over.items()
    }
