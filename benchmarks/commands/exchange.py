"""import and export. The detector is left out, since its cost for each picture is that of a build."""

import shutil

import numpy as np

from benchmarks.commands.case import case
from benchmarks.harness.command import command
from tests.exchange import drive
from tests.exchange.bags import Bag
from wildnav_format.images import encode_jpeg
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk


def importing(folder, *arguments):
    options = "--out", folder / "data", "--cache", folder / "cache", "--no-detect", "--keep-faces", "--split", "train"
    return command("import", *arguments, *options)


def street_jpeg():
    return encode_jpeg(Walk.generate(WalkSpec(0, 1, width=640, height=480)).render(0), 85)


@case(3, "minutes")
def one_bag(folder, minutes):
    """640x480 JPEGs at 10 Hz, and odometry at 50 Hz."""
    bag = Bag(folder / "drive.bag", seconds=60 * minutes).images("/cam/image_raw/compressed", rate_hz=10)
    jpeg = np.frombuffer(street_jpeg(), np.uint8)
    for _, _, message in bag.messages:
        message.data = jpeg
    path = bag.camera_info().mount().poses(rate_hz=50).write()
    yield "`import rosbag`", importing(folder, "rosbag", path)
    yield "`import rosbag`, again", importing(folder, "rosbag", path)
    for name in ("vint", "citywalker", "socialnav"):
        yield f"`export {name}`", command("export", name, folder / "data", "--out", folder / name)
        shutil.rmtree(folder / name)


@case(20, "trajectories")
def many_trajectories(folder, count):
    """Of 15 s each, as short as those of ViNT's datasets."""
    jpeg = street_jpeg()
    for number in range(count):
        for picture in drive.write_vint(folder / f"vint/{number}", 15, rate_hz=1, start_s=number).glob("*.jpg"):
            picture.write_bytes(jpeg)
    camera = "--rate", 1, "--fov", 80, "--camera-height", 0.6
    yield "`import vint`", importing(folder, "vint", folder / "vint", *camera)
