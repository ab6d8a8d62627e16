"""Options that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from wildnav_data.builder.options import PROFILES, BuildOptions, clean_city
from wildnav_data.video.manifest import CAMERA_HEIGHT_RANGE_M, FOV_RANGE_DEG, IMAGE_RATE_RANGE_HZ
from wildnav_format.vocabulary import Platform

DEFAULTS = BuildOptions(sources=(), out="")
FOLDER = click.Path(file_okay=False, path_type=Path)


class Range(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, context: click.Context | None) -> float:
        number = super().convert(value, param, context)
        return self.fail("nan is not a number.", param, context) if math.isnan(number) else number


def clean_name(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    return clean_city(name)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


camera_options = together(
    click.option("--platform", type=click.Choice(get_args(Platform)), help="What carries the camera (default: walk)."),
    click.option(
        "--fov",
        "fov_deg",
        type=Range(*FOV_RANGE_DEG),
        metavar="DEG",
        help="Horizontal field of view of the image as displayed (default: estimated).",
    ),
    click.option(
        "--camera-height",
        "camera_height_m",
        type=Range(*CAMERA_HEIGHT_RANGE_M),
        metavar="M",
        help="Above the ground; it sets the scale (default: estimated).",
    ),
    click.option(
        "--image-rate",
        "image_rate_hz",
        type=Range(*IMAGE_RATE_RANGE_HZ),
        metavar="HZ",
        help="Images a second, for a folder of numbered images. It sets every speed.",
    ),
)
teacher_options = together(
    click.option("--teacher", metavar="URL", help="An OpenAI-compatible server, whose model writes the rationales."),
    click.option("--teacher-model", metavar="NAME", help="As the server lists it (default: Qwen/Qwen3.6-27B)."),
    click.option(
        "--teacher-requests",
        type=click.IntRange(1, 1000),
        default=DEFAULTS.teacher_requests,
        show_default=True,
        metavar="N",
        help="In flight at once.",
    ),
    click.option(
        "--teacher-timeout",
        "teacher_timeout_s",
        type=Range(0.1, 86_400),
        default=DEFAULTS.teacher_timeout_s,
        show_default=True,
        metavar="SECONDS",
        help="For one answer.",
    ),
    click.option(
        "--teacher-retries",
        type=click.IntRange(0, 1000),
        default=DEFAULTS.teacher_retries,
        show_default=True,
        metavar="N",
        help="After a lost connection, a time-out, 429 or 5xx.",
    ),
)
cache_option = click.option(
    "--cache", metavar="FOLDER|URL", help="The stage cache (default: $WILDNAV_CACHE or the user's)."
)
running_options = together(
    click.option("--profile", type=click.Choice(list(PROFILES)), help="The backends: cpu (default), or the paper's."),
    click.option("--device", metavar="NAME", help="For the paper's models: auto (the first GPU), cuda:N or cpu."),
    click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="Settings in YAML; options win."),
    cache_option,
    click.option(
        "--max-height",
        "max_height_px",
        type=click.IntRange(1),
        metavar="PX",
        help="Of the web videos that are downloaded (default: 720).",
    ),
    click.option("--workers", type=click.IntRange(1, 1024), metavar="N", help="Processes (default: one a core)."),
    click.option("--ray", metavar="ADDRESS", help="Work on a running Ray cluster instead: HOST:PORT, or auto."),
    click.option(
        "--timeout",
        "timeout_s",
        type=Range(1, 86_400),
        default=DEFAULTS.timeout_s,
        show_default=True,
        metavar="SECONDS",
        help="A step on one minute of video that takes longer counts as hung.",
    ),
)
one_video_argument = click.argument("sources", metavar="VIDEO", callback=lambda _context, _option, video: (video,))
