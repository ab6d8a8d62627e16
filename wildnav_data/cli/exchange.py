"""wildnav import and export."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from wildnav_data.builder.options import BuildOptions
from wildnav_data.cli.build import run_build
from wildnav_data.cli.options import Range, running_options, together
from wildnav_data.cli.terminal import bar, count, progress_bars, say
from wildnav_data.exchange.importing.options import BagOptions, Rig
from wildnav_data.video.manifest import CAMERA_HEIGHT_RANGE_M, FOV_RANGE_DEG
from wildnav_format.vocabulary import SPLITS, Platform

T = TypeVar("T", Rig, BagOptions)

RATE_RANGE_HZ = (1, 1000)
MOUNT_REACH_M = 20


def _number(flag: str, name: str, limits: tuple[float, float], unit: str, text: str, required: bool = False) -> Any:
    return click.option(flag, name, type=Range(*limits), metavar=unit, help=text, required=required)


def _import_options(holds_camera: bool) -> Callable[[Any], Any]:
    """The options of every format. One that holds no camera has to be told of it."""
    asked, default = not holds_camera, " (default: from the bag)" * holds_camera
    reach = -MOUNT_REACH_M, MOUNT_REACH_M
    return together(
        click.argument("source"),
        click.option("--out", required=True, metavar="DATASET", help="The dataset's folder, new or already built."),
        _number("--fov", "fov_deg", FOV_RANGE_DEG, "DEG", f"Horizontal field of view{default}.", asked),
        _number("--camera-height", "camera_height_m", CAMERA_HEIGHT_RANGE_M, "M", f"Above the ground{default}.", asked),
        _number("--camera-forward", "forward_m", reach, "M", "How far the camera is ahead of the poses' point."),
        _number("--camera-left", "left_m", reach, "M", "And to its left."),
        _number("--camera-yaw", "yaw_deg", (-180, 180), "DEG", "How far it is turned left from the poses' heading."),
        _number("--camera-pitch", "pitch_deg", (-89, 89), "DEG", "And tilted down."),
        click.option("--city", metavar="NAME", help="Where the recordings were made."),
        click.option(
            "--platform", type=click.Choice(get_args(Platform)), help="What carries the camera (default: robot)."
        ),
        click.option("--split", type=click.Choice(SPLITS), help="Put all these recordings' episodes in one split."),
        click.option("--goal", type=click.Choice(["far", "paper"]), help="As for build."),
        click.option("--detect/--no-detect", default=None, help="Detect objects (default). Blurring needs it."),
        click.option(
            "--keep-faces/--blur-faces", default=None, help="Publish heads as they are, or blur them (default)."
        ),
        running_options,
        click.option("--reprocess", is_flag=True, help="Allow new goals, splits or blurring, and renew old rows."),
        click.option("--dry-run", is_flag=True, help="Say what would be done, and leave the dataset as it is."),
    )


_rate = _number("--rate", "rate_hz", RATE_RANGE_HZ, "HZ", "Steps a second. It sets every speed.", required=True)


def _pop_fields(kind: type[T], values: dict[str, Any]) -> T:
    return kind(**{field.name: values.pop(field.name) for field in fields(kind)})


@click.group("import")
def import_() -> None:
    """Add recordings that have their own poses to a dataset.

    Their images are detected, blurred and labelled as a video's are. SOURCE is one recording or a folder of them.
    """


@import_.command()
@_import_options(holds_camera=True)
@click.option("--image-topic", metavar="TOPIC", help="Raw or compressed (default: the only one).")
@click.option("--pose-topic", metavar="TOPIC", help="Odometry, stamped poses, or /tf (default: the only one).")
@click.option("--camera-info-topic", metavar="TOPIC", help="The calibration (default: the one beside the images).")
@click.option("--base-frame", metavar="FRAME", help="What the poses are of (default: the odometry's child frame).")
@click.option("--world-frame", metavar="FRAME", help="For poses from TF (default: odom, or else the root).")
@_number("--pose-offset", "pose_offset_s", (-1e10, 1e10), "SECONDS", "Added to the poses' stamps.")
def rosbag(source: str, **values: Any) -> int:
    """ROS 1 and ROS 2 bags. The mount comes from TF, unless --camera-forward, -left, -yaw or -pitch is given."""
    from wildnav_data.exchange.importing.rosbag.bag import find_bags

    bags = find_bags(source, _pop_fields(BagOptions, values), _pop_fields(Rig, values))
    return run_build(BuildOptions(sources=(source,), **values), bags)


@import_.command()
@_rate
@_import_options(holds_camera=False)
def vint(source: str, rate_hz: float, **values: Any) -> int:
    """The trajectory folders of visualnav-transformer (GNM, ViNT, NoMaD).

    Its bag converter aims at 4 Hz, but gives 3.3 to 3.9. docs/curate.md says which --rate is right for your bags.
    """
    from wildnav_data.exchange.importing.folders import find_trajectories

    trajectories = find_trajectories(source, rate_hz, _pop_fields(Rig, values))
    return run_build(BuildOptions(sources=(source,), **values), trajectories)


@import_.command()
@_rate
@_import_options(holds_camera=False)
def citywalker(source: str, rate_hz: float, **values: Any) -> int:
    """CityWalker's teleoperation set, or any part of it."""
    from wildnav_data.exchange.importing.folders import find_runs

    runs = find_runs(source, rate_hz, _pop_fields(Rig, values))
    return run_build(BuildOptions(sources=(source,), **values), runs)


for command in import_.commands.values():  # nothing is downloaded
    command.params = [option for option in command.params if option.name != "max_height_px"]


@click.command()
@click.argument("format_name", type=click.Choice(["vint", "citywalker", "socialnav"]))
@click.argument("dataset")
@click.option("--out", required=True, type=click.Path(file_okay=False), metavar="FOLDER", help="New or empty.")
@click.option("--split", "splits", multiple=True, type=click.Choice(SPLITS), help="Only this one; may be repeated.")
def export(format_name: str, dataset: str, out: str, splits: tuple[str, ...]) -> int:
    """Write a dataset as another project's loader expects it, with the splits kept apart."""
    if "://" in out:  # as a Path, it would become a local folder named "s3:"
        raise click.BadParameter("it must be on this machine, not at a URL.", param_hint="--out")
    from wildnav_data.exchange.exporting.export import export as write_export
    from wildnav_format.snapshot import Snapshot

    snapshot, folder = Snapshot.open(dataset), Path(out)
    with progress_bars() as bars, bar(bars, format_name) as on_progress:
        totals = write_export(format_name, snapshot, folder, splits or SPLITS, partial(on_progress, "exporting"))
    for split in filter(totals.__contains__, SPLITS):
        say(f"{split}: {count(totals[split].episodes, 'episode')}")
    if format_name != "socialnav" and "train" in totals and "val" not in totals:
        say("There is no val split, so give the training something else to validate on.", "yellow")
    if (description := snapshot.description) and description.values["perceive.keep_faces"]:
        say("Heads are not blurred in these images (--keep-faces).", "yellow")
    say(f"Wrote {folder}. Its episodes.csv leads from trajectories back to episode ids.", "bold")
    return 0
