"""The settings tree. Each stage owns its part; this module only joins them and layers their sources."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, cast

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_serializer,
)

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
    stages: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Users' own stages by name, each with its options."""
    plugins: tuple[str, ...] = Field(default=(), exclude=True)
    """The files or modules that define them. No dataset records code to run."""
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:(0|[1-9][0-9]?))?)$", exclude=True)
    """Where the large models run. It belongs to the machine, so no dataset or fingerprint records it."""

    @field_validator("stages", mode="before")
    @classmethod
    def _turned_on(cls, value: Any) -> Any:
        """A name alone turns a stage on, and `false` off."""
        if not isinstance(value, dict):
            return value or {}
        return {
            name: options if isinstance(options, dict) else {}
            for name, options in value.items()
            if isinstance(options, dict | None) or _turns_on(name, options)
        }

    @model_serializer(mode="wrap")
    def _without_empty_stages(self, serialize: SerializerFunctionWrapHandler) -> Layer:
        return {name: value for name, value in serialize(self).items() if value or name != "stages"}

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
        faults = "; ".join(_explained(fault, Settings) for fault in error.errors())
        raise UsageError(f"Wrong settings ({faults}). docs/settings.md lists them.") from None


def stored_layer(stored: Layer) -> Layer:
    """A dataset's settings, without any that a build never records and that belong to this machine."""
    return {name: value for name, value in stored.items() if name not in ("plugins", "device")}


def stage_options(settings: Settings, name: str, model: type[StageSettings]) -> StageSettings:
    try:
        return model.model_validate(settings.stages.get(name, {}))
    except ValidationError as error:
        faults = "; ".join(_explained(fault, model) for fault in error.errors())
        raise UsageError(f"Wrong options of the stage {name} ({faults}).") from None


def read_config(path: Path) -> Layer:
    from wildnav_format.settings_file import read_sections

    layer = read_sections(path)
    perceive = _perceive(layer)
    if isinstance(name := perceive.get("vocabulary"), str):
        perceive["vocabulary"] = read_vocabulary(cast(Path, locate(with_slashes(name), path.parent))).model_dump()
    if plugins := layer.pop("plugins", None):
        names = map(str, plugins if isinstance(plugins, list) else [plugins])
        layer["plugins"] = [
            str(locate(with_slashes(name), path.parent).absolute()) if name.endswith(".py") else name for name in names
        ]
    return layer


def _turns_on(name: str, value: object) -> bool:
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise ValueError(f"{name} takes its options, or false") from None


def _explained(fault: Mapping[str, Any], model: type[StageSettings]) -> str:
    name, value = ".".join(map(str, fault["loc"])), fault["input"]
    if fault["type"] == "extra_forbidden":
        # By its last part, so that a key under the wrong section is recognised too.
        section = name.partition(".")[0]
        own_last = sorted(_names(model), key=lambda each: each.startswith(f"{section}."))
        known = {each.rpartition(".")[2]: each for each in own_last}
        meant = get_close_matches(str(fault["loc"][-1]), known, 1)
        return f"{name} is unknown" + (f"; did you mean {known[meant[0]]}?" if meant else "")
    if isinstance(value, str) and fault["type"].endswith("_parsing") and re.fullmatch(r"[\d. -]*,[\d.,]+", value):
        return f"{name} is '{value}': write numbers with a decimal point, and no comma"
    what = " is empty" if value is None else f" is '{value}'" if isinstance(value, str | int | float) else ""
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
