"""The settings tree. Each stage owns its part; this module only joins them and layers their sources."""

from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from wildnav_data.episodes.settings import EpisodeSettings
from wildnav_data.errors import UsageError
from wildnav_data.perceive.settings import TUNED_TO_BACKEND, PerceiveSettings
from wildnav_data.perceive.vocabulary_file import read_vocabulary
from wildnav_data.reconstruct.settings import ReconstructSettings
from wildnav_data.screen.settings import ScreenSettings
from wildnav_data.stage_settings import StageSettings
from wildnav_data.teacher.settings import TeacherSettings, VlmScreenSettings
from wildnav_data.video.settings import VideoSettings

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
        settings = Settings.model_validate(merged)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise UsageError(f"Wrong settings ({faults}). docs/commands.md lists them.") from None
    model = Path(settings.perceive.model)
    if model.is_relative_to(Path.home()):
        # Settings are published with the dataset, which must not name anyone's home.
        return resolve_settings(merged, {"perceive": {"model": f"~/{model.relative_to(Path.home()).as_posix()}"}})
    return settings


def read_config(path: Path) -> Layer:
    import yaml

    try:
        with path.open("rb") as file:
            layer = yaml.safe_load(file)
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"{path} cannot be read as YAML: {error}") from None
    if not isinstance(layer, dict | None):
        raise UsageError(f"{path} must hold sections of settings, such as 'episodes: {{goal: paper}}'.")
    perceive = _perceive(layer or {})
    if isinstance(name := perceive.get("vocabulary"), str):
        perceive["vocabulary"] = read_vocabulary(path.parent / Path(name).expanduser()).model_dump()
    return layer or {}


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
    return base | {
        key: _merge(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in over.items()
    }
