"""Options that several commands share."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import click

from wildnav_data.platforms import Platform
from wildnav_data.profiles import PROFILES
from wildnav_data.video.manifest import CAMERA_HEIGHT_RANGE_M, FOV_RANGE_DEG, PARSERS
from wildnav_data.video.sources import Source

DEFAULT_TIMEOUT_S = 900
TEACHER_REQUESTS, TEACHER_TIMEOUT_S, TEACHER_RETRIES = 32, 600, 6
FOLDER = click.Path(file_okay=False, path_type=Path)


@dataclass(frozen=True, slots=True)
class Given:
    """What the user said to build or track. None stands for not given."""

    sources: tuple[str, ...]
    out: str
    city: str | None = None
    platform: Platform | None = None
    fov_deg: float | None = None
    camera_height_m: float | None = None
    split: str | None = None
    goal: str | None = None
    detect: bool | None = None
    keep_faces: bool | None = None
    profile: str | None = None
    device: str | None = None
    config: Path | None = None
    cache: str | None = None
    workers: int | None = None
    timeout_s: float = DEFAULT_TIMEOUT_S
    reprocess: bool = False
    dry_run: bool = False
    teacher: str | None = None
    teacher_model: str | None = None
    teacher_requests: int = TEACHER_REQUESTS
    teacher_timeout_s: float = TEACHER_TIMEOUT_S
    teacher_retries: int = TEACHER_RETRIES

    @property
    def video_values(self) -> dict[str, Any]:
        return self._present("city", "platform", "fov_deg", "camera_height_m", "split")

    def fill(self, source: Source) -> Source:
        """A manifest's row is more particular than an option, so it wins."""
        return replace(source, **{name: v for name, v in self.video_values.items() if getattr(source, name) is None})

    def settings_layers(self) -> list[dict[str, Any]]:
        from wildnav_data.settings import read_config

        sections = {"episodes": self._present("goal"), "perceive": self._present("detect", "keep_faces")}
        from_options = {name: values for name, values in sections.items() if values}
        if self.teacher_model is not None:
            from_options["teacher"] = {"model": self.teacher_model}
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


class Range(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, context: click.Context | None) -> float:
        number = super().convert(value, param, context)
        return self.fail("nan is not a number.", param, context) if math.isnan(number) else number


def clean_name(_context: click.Context, _option: click.Parameter, name: str | None) -> object:
    """As in a manifest, so that both ways of giving a city give the same one."""
    return PARSERS["city"](os.fsencode(name or "").decode(errors="replace")) or None


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


camera = _together(
    click.option("--platform", type=click.Choice(get_args(Platform)), help="What carries the camera (default: walk)."),
    click.option(
        "--fov",
        "fov_deg",
        type=Range(*FOV_RANGE_DEG),
        metavar="DEG",
        help="Horizontal field of view of the picture as displayed (default: estimated).",
    ),
    click.option(
        "--camera-height",
        "camera_height_m",
        type=Range(*CAMERA_HEIGHT_RANGE_M),
        metavar="M",
        help="Above the ground; it sets the scale (default: estimated).",
    ),
)
teacher = _together(
    click.option("--teacher", metavar="URL", help="An OpenAI-compatible server, whose model writes the rationales."),
    click.option("--teacher-model", metavar="NAME", help="As the server lists it (default: Qwen/Qwen3.6-27B)."),
    click.option(
        "--teacher-requests",
        type=click.IntRange(1, 1000),
        default=TEACHER_REQUESTS,
        show_default=True,
        metavar="N",
        help="In flight at once.",
    ),
    click.option(
        "--teacher-timeout",
        "teacher_timeout_s",
        type=Range(0.1, 86_400),
        default=TEACHER_TIMEOUT_S,
        show_default=True,
        metavar="SECONDS",
        help="For one answer.",
    ),
    click.option(
        "--teacher-retries",
        type=click.IntRange(0, 1000),
        default=TEACHER_RETRIES,
        show_default=True,
        metavar="N",
        help="After a lost connection, a time-out, 429 or 5xx.",
    ),
)
cache = click.option("--cache", metavar="FOLDER", help="The stage cache (default: $WILDNAV_CACHE or the user's).")
running = _together(
    click.option("--profile", type=click.Choice(list(PROFILES)), help="The backends: cpu (default), or the paper's."),
    click.option("--device", metavar="NAME", help="For the paper's models: auto (the first GPU), cuda:N or cpu."),
    click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="Settings in YAML; options win."),
    cache,
    click.option("--workers", type=click.IntRange(1, 1024), metavar="N", help="Processes (default: one a core)."),
    click.option(
        "--timeout",
        "timeout_s",
        type=Range(1, 86_400),
        default=DEFAULT_TIMEOUT_S,
        show_default=True,
        metavar="SECONDS",
        help="A step on one minute of video that takes longer counts as hung.",
    ),
)
