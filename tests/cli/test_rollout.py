import json

import av
import numpy as np
import pytest

from tests.cli.command import wildnav
from tests.policy_server import PolicyServer, straight_to_goal
from wildnav_data.video.probe import probe
from wildnav_format.errors import SourceError
from wildnav_format.images import decode_jpeg


def test_a_served_policy_is_scored_beside_the_two_and_each_failure_gets_a_video(tmp_path):
    def at_the_present_speed(request):
        return straight_to_goal(request, np.linalg.norm(request.history[-2]))

    (tmp_path / "rollout-1").mkdir()
    with PolicyServer(at_the_present_speed) as server:
        printed = wildnav("rollout", server.url, "--streets", 3, "--rate", 1, "--workers", 1, cwd=tmp_path)
    results = json.loads((tmp_path / "rollout-2" / "results.json").read_bytes())
    outcomes = {(trial["street"], trial["pilot"]): trial["outcome"] for trial in results["trials"]}
    assert [outcomes["000-forward", pilot] for pilot in ("policy", "straight-to-goal", "walker")] == ["arrived"] * 3
    assert [outcomes["002-right", pilot] for pilot in ("policy", "straight-to-goal")] == ["wall"] * 2
    overall = results["scores"][0]
    assert [overall[name] for name in ("scenario", "pilot", "success", "collisions")] == ["all", "policy", 2 / 3, 1 / 3]
    assert overall["spl"] == pytest.approx(2 / 3, abs=0.01) and overall["off_walkway_s"] > 1 and "67%" in printed

    (failure,) = (tmp_path / "rollout-2" / "failures").iterdir()
    assert failure.name == "002-right-wall.mp4"
    with pytest.raises(SourceError, match="painted"):
        probe(failure)
    with av.open(str(failure)) as video:
        assert video.duration / 1e6 == pytest.approx(results["trials"][6]["time_s"] + 2, abs=0.3)

    first, second = server.requests[:2]
    assert first.frames[1:] == second.frames[:4] and len(set(first.frames)) == 5
    assert decode_jpeg(first.frames[0]).shape == (360, 640, 3) and first.platform == "walk"
    assert np.linalg.norm(first.goal) - np.linalg.norm(second.goal) == pytest.approx(-second.history[-2, 0], abs=0.05)


def test_a_failing_server_leaves_no_results_and_a_used_folder_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with PolicyServer(lambda request: (400, {"error": "no such [platform]"})) as server:
        assert "is not empty (notes.txt)" in wildnav("rollout", server.url, "--out", tmp_path, status=2)
        server.description = {"goal": "paper"}
        assert "would sprint" in wildnav("rollout", server.url, cwd=tmp_path, status=2)
        server.description = {"goal": "far", "platforms": ["robot", "drive"]}
        assert "no such [platform]" in wildnav("rollout", server.url, "--workers", 1, cwd=tmp_path, status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    assert server.requests[0].platform == "robot"
