"""wildnav track and predict, which work on one video outside any dataset."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import click

from wildnav_data.builder.options import BuildOptions
from wildnav_data.cli.options import Range, camera_options, one_video_argument, running_options
from wildnav_data.cli.terminal import STATUS, bar, progress_bars, say, stage_bar
from wildnav_data.video.chapters import previous_chapters
from wildnav_data.video.sources import Source
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.urls import is_url

if TYPE_CHECKING:
    from wildnav_data.pipeline.stage import Footage, Stage
    from wildnav_data.screen.spans import Reason
    from wildnav_data.settings import Settings

MAX_GOAL_M = 1000
SMOOTH_FPS = 10
NO_TEACHER = {"vlm_screen": {"enabled": False}}
"""These commands take no teacher, so a config that is shared with build must not ask for one."""


@click.command()
@one_video_argument
@click.option("--out", required=True, metavar="POSES.csv", help="Gets the columns t,x,y,yaw,segment.")
@camera_options
@click.option("--detect/--no-detect", default=None, help="Use pedestrians and scenes (default).")
@running_options
def track(**values: Any) -> int:
    """Write a video's trajectory, as build finds it, in metres and radians."""
    from wildnav_data.builder.single import is_replaceable, write_poses
    from wildnav_data.stages.screen import Screen, Screened

    options = BuildOptions(**values)
    out, files = _local_out(options.out, "track"), _one_recording(options, "track")
    if not is_replaceable(out):
        raise UsageError(f"{out} exists, and `wildnav track` did not write it. Give another --out.")
    with _opened(options, files, _settings(options)) as footage:
        footage = _run_stages(options, footage, Screen)
        tracked_s, duration_s = write_poses(footage.load(Screen, Screened).segments, out), footage.info.duration_s
    say(f"Tracked {tracked_s:.1f} s of {duration_s:.1f} s. The poses are in {options.out}")
    if not tracked_s:
        say("No part of it could be trusted. `wildnav build` gives the reason for each second.", "yellow")
    return 0


@click.command()
@click.argument("policy_url")
@one_video_argument
@click.option("--out", default="", metavar="FILE.mp4", help="Default: NAME.plans.mp4, in the current folder.")
@camera_options
@click.option(
    "--goal",
    type=click.Choice(["far", "paper"]),
    help="6 to 50 s ahead, or the fifth waypoint (default: as the policy learnt, or else far).",
)
@click.option(
    "--goal-at",
    "goal_at_m",
    type=Range(-MAX_GOAL_M, MAX_GOAL_M),
    nargs=2,
    metavar="X Y",
    help="Instead, always so many metres forward and left of the camera.",
)
@click.option(
    "--fps", type=click.IntRange(1, 60), metavar="N", help="Images a second (default: 1, or 10 with --keep-faces)."
)
@click.option("--detect/--no-detect", default=None, help="Use pedestrians and scenes (default). Blurring needs it.")
@click.option("--keep-faces/--blur-faces", default=None, help="Show heads as they are, or blur them (default).")
@running_options
def predict(policy_url: str, goal_at_m: tuple[float, float] | None, fps: int | None, **values: Any) -> int:
    """Draw a served policy's plans on a video, beside the path that was walked.

    POLICY_URL is what `wildnav-model serve` prints. The video is tracked as by build, with the same cache.
    """
    if goal_at_m and values["goal"]:
        raise click.UsageError("--goal and --goal-at both say where the goal is. Give one of them.")
    from wildnav_data.predict.plans import plan_each_second
    from wildnav_data.predict.video import check_out, resampled_frames, write_plans
    from wildnav_data.stages.anonymize import Anonymize
    from wildnav_data.stages.screen import Screen
    from wildnav_sim.policy_client import PolicyClient

    options = BuildOptions(**values)
    with PolicyClient(policy_url) as client:
        files, perceive = _one_recording(options, "predict"), _settings(options).perceive
        source, keeps_faces = files[0], perceive.keep_faces
        if not (perceive.detect or keeps_faces):
            raise UsageError("Without the detector, heads cannot be blurred. Add --keep-faces, or drop --no-detect.")
        out = _local_out(options.out or _default_name(source), "predict")
        if isinstance(source.path, Path) and source.path.exists() and out.exists() and out.samefile(source.path):
            raise UsageError(f"{out} is the video itself. Give another --out.")
        check_out(out)
        learnt_goal = client.check_listening().goal
        settings = _settings(replace(options, goal=options.goal or learnt_goal))
        # Each further image is one more run of the detector, and one more chance that it misses a head.
        fps = fps or (SMOOTH_FPS if keeps_faces else 1)

        with _opened(options, files, settings) as footage:
            footage = _run_stages(options, footage, Screen, Anonymize)
            seconds, images = plan_each_second(client, footage, goal_at_m), resampled_frames(footage, fps)
            with progress_bars() as bars, bar(bars, source.name) as on_progress:
                counts = write_plans(
                    out, seconds, images, fps, lambda t: on_progress("planning", t / footage.info.duration_s)
                )
    _print_plan_counts(counts, out, keeps_faces)
    if fps == 1:
        say(f"It has one image a second, as the policy sees them. --fps {SMOOTH_FPS} makes it smooth.")
    return 0


def _default_name(source: Source) -> str:
    """In the current folder. A web video's name is its address, which no file can be called."""
    name = PurePosixPath(source.name)
    return "./" + re.sub(r'[\\:*?"<>|]', "_", name.name if source.is_images else name.stem) + ".plans.mp4"


def _print_plan_counts(counts: Counter["Reason | None"], out: Path, keeps_faces: bool) -> None:
    say(f"Planned at {counts[None]} of {counts.total()} seconds.", None if counts[None] else "yellow")
    for reason, seconds in counts.most_common():
        if reason:
            say(f"  {seconds} s without a plan: {reason.meaning}. {reason.advice}".rstrip())
    say(f"The video is {out}")
    if keeps_faces:
        say("Its faces are not blurred.", "yellow")


def _one_recording(options: BuildOptions, command: str) -> list[Source]:
    """A video, or its chapters in order."""
    from wildnav_data.builder.workers import cluster_address

    cluster_address(options)  # a wrong one is refused before the video is read
    sources = options.find_sources()
    if len(sources) - len(previous_chapters(sources)) != 1:
        raise UsageError(f"{command} takes one video, and {options.sources[0]} holds {len(sources)}. Name one of them.")
    return list(map(options.fill, sources))


def _local_out(out: str, command: str) -> Path:
    if is_url(out):
        raise UsageError(f"{command} writes a file on this machine. Give a path as --out.")
    return Path(out).expanduser().resolve()


def _settings(options: BuildOptions) -> "Settings":
    from wildnav_data.stages.pipelines import checked_settings

    return checked_settings(*options.settings_layers(), NO_TEACHER)


@contextmanager
def _opened(options: BuildOptions, files: list[Source], settings: "Settings") -> Iterator["Footage"]:
    """A web video can be read only within this. Failures get the video's name."""
    from wildnav_data.builder.intake import cause
    from wildnav_data.builder.single import single_footage
    from wildnav_data.pipeline.cache import Cache
    from wildnav_sim.policy_client import PolicyError

    cache, (source, *chapters) = Cache.at(options.cache), files
    try:
        with single_footage(source, settings, cache, chapters) as footage:
            yield footage
    except (UsageError, PolicyError):
        raise
    except Exception as error:
        raise SourceError(f"{source.name}: {cause(error)}") from None


def _run_stages(options: BuildOptions, footage: "Footage", *wanted: type["Stage"]) -> "Footage":
    from wildnav_data.builder.single import run_until

    with progress_bars() as bars, stage_bar(bars, footage.video.source) as on_progress:
        return run_until(options, footage, wanted, STATUS, on_progress)
