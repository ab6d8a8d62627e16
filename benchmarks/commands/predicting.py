"""Drawing a served policy's plans on a video."""

from benchmarks.commands.case import case
from benchmarks.harness.command import command
from tests.policy_server import PolicyServer
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk


@case(15, "s of video")
def predict(folder, seconds):
    """The policy is a formula in this process, so the cost is the command's own."""
    video = folder / "walk.mp4"
    write_walk(Walk.generate(WalkSpec(1, seconds, width=384, height=216, fps=10)), video)
    with PolicyServer() as server:
        options = "--out", folder / "plans.mp4", "--cache", folder / "cache", "--no-detect", "--keep-faces", "--fps", 1
        yield "`predict --no-detect --fps 1`", command("predict", server.url, video, *options)
        yield "`predict` again, with the tracking cached", command("predict", server.url, video, *options)
