"""Drawing a served policy's plans on a video."""

from benchmarks.commands.case import case
from benchmarks.harness.command import command
from tests.policy_server import PolicyServer
from wildnav_data.simulate.export import write_walk
from wildnav_data.simulate.spec import WalkSpec
from wildnav_data.simulate.walk import Walk


@case(15, "s of video")
def predict(folder, seconds):
    """The policy is a formula in this process, so the cost is the command's own."""
    video = folder / "walk.mp4"
    write_walk(Walk.generate(WalkSpec(1, seconds, width=640, height=360, fps=10)), video)
    with PolicyServer() as server:
        call = "predict", server.url, video, "--out", folder / "plans.mp4", "--cache", folder / "cache"
        yield "`predict --no-detect --fps 1`", command(*call, "--no-detect", "--keep-faces", "--fps", 1)
        yield "the same, tracked before, at 10 fps", command(*call, "--no-detect", "--keep-faces")
