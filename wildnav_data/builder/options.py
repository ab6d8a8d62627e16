"""What a user asks of a build, in plain values: the command's options, or a flow's form."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wildnav_data.video.manifest import PARSERS
from wildnav_data.video.sources import Source, find_sources
from wildnav_format.errors import UsageError
from wildnav_format.vocabulary import Platform

PROFILES: dict[str, dict[str, Any]] = {
    "cpu": {
        "perceive": {"backend": "closed-set"},
        "reconstruct": {"backend": "odometry"},
        "vlm_screen": {"enabled": False},
    },
    "paper": {
        "perceive": {"backend": "grounding-dino"},
        "reconstruct": {"backend": "pi3x"},
        "vlm_screen": {"enabled": True},
    },
}
"""Named layers of settings. They only choose backends, which a config file can still mix."""


@dataclass(frozen=True, slots=True)
class BuildOptions:
    """None stands for not given."""

    sources: tuple[str, ...]
    out: str
    city: str | None = None
    platform: Platform | None = None
    fov_deg: float | None = None
    camera_height_m: float | None = None
    image_rate_hz: float | None = None
    split: str | None = None
    goal: str | None = None
    detect: bool | None = None
    keep_faces: bool | None = None
    max_height_px: int | None = None
    profile: str | None = None
    device: str | None = None
    config: Path | None = None
    cache: str | None = None
    workers: int | None = None
    ray: str | None = None
    timeout_s: float = 900
    reprocess: bool = False
    published_only: bool = False
    """Sources that are not in the dataset are passed over."""
    dry_run: bool = False
    teacher: str | None = None
    teacher_model: str | None = None
    teacher_requests: int = 32
    teacher_timeout_s: float = 600
    teacher_retries: int = 6

    def __post_init__(self) -> None:
        object.__setattr__(self, "city", clean_city(self.city))

    @property
    def video_values(self) -> dict[str, Any]:
        return self._present("city", "platform", "fov_deg", "camera_height_m", "image_rate_hz", "split")

    def find_sources(self) -> list[Source]:
        # The dataset knows the rates of the folders that it holds.
        sources = find_sources(self.sources, with_images=self.image_rate_hz is not None or self.published_only)
        if self.image_rate_hz is not None and not any(source.is_images for source in sources):
            raise UsageError("--image-rate is for folders of numbered images, and no source is one. Leave it out.")
        return sources

    def fill(self, source: Source) -> Source:
        """A manifest's row is more particular than an option, so it wins."""
        return replace(source, **{name: v for name, v in self.video_values.items() if getattr(source, name) is None})

    def settings_layers(self) -> list[dict[str, Any]]:
        from wildnav_data.settings import read_config

        sections = {"episodes": self._present("goal"), "perceive": self._present("detect", "keep_faces")}
        from_options = {name: values for name, values in sections.items() if values}
        if self.teacher_model is not None:
            from_options["teacher"] = {"model": self.teacher_model}
        if self.max_height_px is not None:
            from_options["video"] = {"download_height_px": self.max_height_px}
        # Beneath the file, so that it can have the teacher screen without explaining.
        implied = {} if self.teacher is None else {"teacher": {"explain": True}}
        profile = PROFILES[self.profile] if self.profile else {}
        return [
            profile,
            implied,
            read_config(self.config) if self.config else {},
            from_options,
            self._present("device"),
        ]

    def _present(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def clean_city(name: str | None) -> str | None:
    """As in a manifest, so that every way of giving a city gives the same one."""
    return str(PARSERS["city"](os.fsencode(name or "").decode(errors="replace"))) or None
