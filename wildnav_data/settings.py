"""The settings tree. Each stage owns its part; this module only joins them and layers their sources."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, cast

from pydantic import Field, ValidationError

from wildnav_data.episodes.settings import EpisodeSettings
from wildnav_data.io.paths import locate
from wildnav_data.io.spreadsheet import with_slashes
from wildnav_data.perceive.settings import TUNED_TO_BACKEND, PerceiveSettings
from wildnav_data.perceive.vocabulary import read_vocabulary
from wildnav_data.reconstruct.settings import ReconstructSettings
from wildnav_data.screen.settings import ScreenSettings
from wildnav_data.stage_settings import StageSettings
from wildnav_data.teacher.settings import TeacherSettings, VlmScreenSettings
from wildnav_data.video.settings import VideoSettings
from wildnav_format.errors import UsageError

Layer = dict[str, Any]
"""Some of the settings, nested as in the tree."""


class Settings(StageSettings):
    video: VideoSettings = VideoSettings()
    perceive: PerceiveSettings = PerceiveSettings()
    reconstruct: ReconstructSettings = ReconstructSettings()
    screen: ScreenSettings = ScreenSettings()
    episodes: EpisodeSettings = EpisodeSettings()
    teacher: TeacherSettings = TeacherSettings()
    vlm_screen: VlmScreenSettings = VlmScreenSettings()
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:(0|[1-9][0-9]?))?)$", exclude=True)
    """Where the large models run. It belongs to the machine, so no dataset or fingerprint records it."""

    @property
    def uses_teacher(self) -> bool:
        return self.teacher.explain or self.vlm_screen.enabled


def resolve_settings(*layers: Layer) -> Settings:
    """The defaults, overridden by each layer in turn."""
    # Defaults go through validation too, or a default of 60 and a stored 60.0 would have different fingerprints.
    merged: Layer = {}
    for layer in _for_last_detector([Settings().model_dump(), *layers]):
        merged = _merge(merged, layer)
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        faults = "; ".join(map(_explained, error.errors()))
        raise UsageError(f"Wrong settings ({faults}). docs/commands.md lists them.") from None


def read_config(path: Path) -> Layer:
    from wildnav_format.settings_file import read_sections

    layer = read_sections(path)
    perceive = _perceive(layer)
    if isinstance(name := perceive.get("vocabulary"), str):
        perceive["vocabulary"] = read_vocabulary(cast(Path, locate(with_slashes(name), path.parent))).model_dump()
    return layer


def _explained(fault: Mapping[str, Any]) -> str:
    name, given = ".".join(map(str, fault["loc"])), fault["input"]
    if fault["type"] == "extra_forbidden":
        # By its last part, so that a key under the wrong section is recognised too.
        section = name.partition(".")[0]
        own_last = sorted(_names(Settings), key=lambda each: each.startswith(f"{section}."))
        known = {each.rpartition(".")[2]: each for each in own_last}
        meant = get_close_matches(str(fault["loc"][-1]), known, 1)
        return f"{name} is unknown" + (f"; did you mean {known[meant[0]]}?" if meant else "")
    if isinstance(given, str) and fault["type"].endswith("_parsing") and re.fullmatch(r"[\d. -]*,[\d.,]+", given):
        return f"{name} is '{given}': write numbers with a decimal point, and no comma"
    what = " is empty" if given is None else f" is '{given}'" if isinstance(given, str | int | float) else ""
    return f"{name}{what}: {fault['msg'].removeprefix('Value error, ')}"


def _names(section: type[StageSettings]) -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield name
        if isinstance(field.default, StageSettings):
            yield from (f"{name}.{inner}" for inner in _names(type(field.default)))


def _for_last_detector(layers: list[Layer]) -> list[Layer]:
    """Without the model and scores of layers that name another backend: DETR's 0.9 would blind GroundingDINO."""
    *_, last = (_perceive(layer)["backend"] for layer in layers if "backend" in _perceive(layer))
    return [
        layer | {"perceive": {key: value for key, value in _perceive(layer).items() if key not in TUNED_TO_BACKEND}}
        if _perceive(layer).get("backend", last) != last
        else layer
        for layer in layers
    ]


def _perceive(layer: Layer) -> Layer:
    return layer["perceive"] if isinstance(layer.get("perceive"), dict) else {}


def _merge(base: Layer, over: Layer) -> Layer:
    merged = dict(base)
    for key, value in over.items():
        # A section whose lines are all commented out is None.
        is_section = isinstance(base.get(key), dict) and isinstance(value, dict | None)
        merged[key] = _merge(base[key], value or {}) if is_section else value
    return merged
