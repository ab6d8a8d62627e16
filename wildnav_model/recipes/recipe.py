"""A recipe is a YAML file in this folder: a policy, and how to train it."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import reduce
from typing import Annotated, Any, Self, get_args

from pydantic import Field, ValidationError, model_validator

from wildnav_format.errors import UsageError
from wildnav_model.policies.blind.settings import BlindSettings
from wildnav_model.policies.citywalker.settings import CityWalkerSettings
from wildnav_model.policies.wildnav.settings import WildNavSettings
from wildnav_model.recipes.layers import Layer, merge, read_layer
from wildnav_model.recipes.names import recipe_path
from wildnav_model.task import Section
from wildnav_model.training.settings import TrainingSettings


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


def resolve_recipe(*layers: Layer) -> Recipe:
    """Each layer overrides those before it."""
    given = reduce(merge, layers)
    try:
        recipe = Recipe.model_validate(given)
        faults = _thousands(given, recipe)
    except ValidationError as error:
        faults = [_explained(fault, given) for fault in error.errors()]
    if faults:
        raise UsageError(f"Wrong settings ({'; '.join(faults)}). docs/training.md lists them.")
    return recipe


def _thousands(given: Layer, recipe: Recipe) -> list[str]:
    """pydantic reads `steps: 10.000` as ten."""
    return [
        f"{name}.{key} is '{text}': write a whole number without a point"
        for name, section in recipe
        for key, value in section
        if type(value) is int and re.fullmatch(r"[0-9]+\.000", text := str(given[name].get(key)))
    ]


def _explained(fault: Mapping[str, Any], given: Layer) -> str:
    # The place of a fault in a policy also holds the policy's kind, which nobody typed there.
    place = fault["loc"][:1] + fault["loc"][2:] if fault["loc"][:1] == ("policy",) else fault["loc"]
    name, value, message = ".".join(map(str, place)), fault["input"], fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        known = _full_names(given["policy"])
        meant = get_close_matches(str(place[-1]), known, 1)
        return f"{name} is unknown" + (f"; did you mean {known[meant[0]]}?" if meant else "")
    if isinstance(value, str) and fault["type"].endswith("_parsing") and re.fullmatch(r"[\d. -]*,[\d.,eE-]+", value):
        message = "write numbers with a decimal point, and no comma"
    if isinstance(value, str) and fault["type"] == "literal_error" and value.isdigit():
        message += ", without quotation marks"
    shown = " is empty" if value is None else f" is '{value}'" if isinstance(value, str | int | float) else ""
    return f"{name}{shown}: {message}" if name else message


def _full_names(policy: Any) -> dict[str, str]:
    """By their last part, so that a key under the wrong section is recognised too."""
    names = {name: name for name in Recipe.model_fields}
    for settings in get_args(Recipe.model_fields["policy"].annotation):
        if isinstance(policy, dict) and settings.model_fields["kind"].default == policy.get("kind"):
            names |= {key: f"policy.{key}" for key in settings.model_fields}
    return names | {key: f"training.{key}" for key in TrainingSettings.model_fields}
