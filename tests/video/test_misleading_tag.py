"""A robot has no usual pace that would show up a false claim to be slow motion."""

import av
import pytest

from tests.cli.command import QUICK, table, wildnav
from tests.dataset.made import all_rows
from tests.reconstruct.walks import make_walk
from wildnav_sim.encode import write_video


@pytest.mark.slow
def test_a_robots_declared_speed_is_undone_but_not_trusted(tmp_path):
    walk = make_walk(7, 24, width=320, height=180, people_per_100m=0, stops=False, speed_mps=0.8)
    write_video(tmp_path / "plain.mp4", walk.frames(), 10)
    options = {"movflags": "use_metadata_tags"}
    with av.open(tmp_path / "plain.mp4") as source, av.open(tmp_path / "tagged.mp4", "w", options=options) as copy:
        copy.metadata["com.android.capture.fps"] = "20"
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.dts is not None:
                packet.stream = stream
                copy.mux(packet)
    robot = "--platform", "robot", "--camera-height", walk.mount.height_m, "--cache", tmp_path / "cache", "--workers", 1
    printed = wildnav("build", tmp_path / "tagged.mp4", "--out", tmp_path / "data", *QUICK, *robot)
    assert "tagged.mp4 (0.5x)" in printed
    episodes = table(all_rows(tmp_path / "data"), "episodes")
    assert episodes and all(row["pose_confidence"] < 0.2 and row["expected_error_m"] > 2.4 for row in episodes)
