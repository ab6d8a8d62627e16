"""What a recipe says about CityWalker."""

from typing import Literal

from wildnav_model.policies.settings import PolicySettings


class CityWalkerSettings(PolicySettings):
    kind: Literal["citywalker"] = "citywalker"
