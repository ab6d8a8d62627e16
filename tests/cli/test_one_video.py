"""`wildnav track` and `wildnav predict`."""

import itertools
import shutil
from dataclasses import replace
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from tests.cli.command import QUICK, snapshot, table, wildnav
from tests.policy_server import PolicyServer
from tests.video.site import serving
from wildnav_data.builder.single import single_footage
from wildnav_data.cli.main import commands
from wildnav_data.perceive import detector
from wildnav_data.pipeline import worker
from wildnav_data.pipeline.cache import Cache
from wildnav_data.predict.plans import Prediction, Second
from wildnav_data.predict.video import TimedImage, captions, resampled_frames, write_plans
from wildnav_data.screen.spans import REASONS
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.detect import Detect
from wildnav_data.video.probe import probe
from wildnav_data.video.sources import find_sources
from wildnav_format.camera import camera_of
from wildnav_format.errors import SourceError
from wildnav_format.objects import Detection
from wildnav_sim.drawing import PLANNED
from wildnav_sim.encode import write_video
from wildnav_sim.policy_client import Plan, PolicyError

TO_THE_LEFT = np.outer(np.arange(1, 6), [1.6, 0.5])
CUT = Second(0, REASONS["cut"], None)


def predict(built, url, video, *arguments, **how):
    return wildnav("predict", url, video, *QUICK, *built.options, "--cache", built.cache, *arguments, **how)


def refused(*arguments, status=2):
    result = CliRunner().invoke(commands, ["predict", *map(str, arguments)])
    assert result.exit_code == status, result.output
    return result.output


def write_blank(out, seconds):
    write_plans(out, iter(seconds), itertools.repeat(TimedImage(0, np.zeros((36, 64, 3), np.uint8))), 1, print)


def frames_of(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def is_planned(rgb):
    return np.linalg.norm(rgb - np.array(PLANNED), axis=-1) < 45


def test_track_gives_the_trajectory_of_build_and_makes_no_images(reference, tmp_path):
    out, cache = tmp_path / "new/poses.csv", tmp_path / "cache"
    out.parent.mkdir()
    out.write_bytes(b"t,x,y,yaw,segment\n0,9,9,9,0\n")  # an earlier run's
    wildnav("track", reference.videos / "long.mp4", "--out", out, "--no-detect", "--cache", cache, *reference.options)
    poses = np.genfromtxt(out, delimiter=",", names=True)
    frames = [row for row in table(reference.rows(), "frames") if row["video_id"] in str(list(cache.glob("stages/*")))]
    assert poses.dtype.names == ("t", "x", "y", "yaw", "segment")
    assert len(frames) > 20
    for column in "x", "y", "yaw", "segment":
        found = np.interp([frame["t"] for frame in frames], poses["t"], poses[column])
        assert found == pytest.approx([frame[column] for frame in frames], abs=1e-5)
    assert not [*cache.rglob("anonymize-*"), *cache.rglob("detect-*")]


def test_track_overwrites_no_video_and_names_a_bad_one(reference, tmp_path):
    video = shutil.copy(reference.videos / "long.mp4", tmp_path)
    for precious in video, shutil.copy(reference.videos / "long.reference.csv", tmp_path):
        assert "did not write it" in wildnav("track", video, "--out", precious, status=2)
    (tmp_path / "bad.mp4").write_text("words")
    assert "Error: bad.mp4: " in wildnav("track", "bad.mp4", "--out", "p.csv", "--no-detect", status=1, cwd=tmp_path)
    assert not (tmp_path / "p.csv").exists()


def test_the_policy_is_asked_the_datasets_episodes_and_its_plan_lies_on_the_ground(built, tmp_path):
    """The video comes from the web, so its download must last until it is drawn, and no longer."""
    stages = snapshot(built.cache / "stages")
    reply = {"waypoints": TO_THE_LEFT, "rationale": "[red] 路 " * 200}
    with PolicyServer(lambda _: reply) as server, serving(built.videos) as site:
        said = predict(built, server.url, f"{site.url}/long.mp4", "--fps", 2, cwd=tmp_path)
    assert snapshot(built.cache / "stages") == stages
    assert "Planned at 17 of 26 seconds" in said
    assert "4 s without a plan: a plan needs five" in said and "5 s without a plan: under five seconds" in said

    episodes = [row for row in table(built.rows(), "episodes") if row["source"] == "long.mp4"]
    frames = {row["t"]: row for row in table(built.rows(), "frames") if row["video_id"] == episodes[0]["video_id"]}
    requests = dict(enumerate(server.requests, start=4))
    for t, request in requests.items():
        assert request.frames == [frames[second]["image"]["bytes"] for second in range(t - 4, t + 1)]
    assert len(episodes) == 8
    for episode in episodes:
        request = requests[episode["t"]]
        assert request.platform == "walk" and request.history == pytest.approx(np.array(episode["history"]), abs=1e-5)
        if episode["t"] > 13:  # in the first block, the dataset's goals end where the block does
            assert request.goal == pytest.approx(episode["goal"], abs=1e-5)

    shown = frames_of(tmp_path / "long.plans.mp4")
    assert len(shown) == 52 and not is_planned(shown[2 * 3]).any()
    # The last plan is made at 20 s, and stays where it was laid while the walker goes on.
    laid = TO_THE_LEFT[-1] @ [1, 1j] * np.exp(1j * frames[20]["yaw"]) + complex(frames[20]["x"], frames[20]["y"])
    for t in 20, 21, 22:
        end = (laid - complex(frames[t]["x"], frames[t]["y"])) * np.exp(-1j * frames[t]["yaw"])
        column, row = camera_of(frames[t]).project(np.array([end.real, end.imag])) * (960, 540)
        rows, columns = np.nonzero(is_planned(shown[2 * t][:, :960]))
        assert (columns[rows == rows.min()].mean(), rows.min() + 4) == pytest.approx((column, row), abs=4)


@pytest.mark.slow
def test_the_goal_is_of_the_kind_that_the_policy_learnt_or_fixed(built, tmp_path):
    call = built.videos / "[bold] 路/short 100%.mp4", "--out", tmp_path / "plans.mp4", "--fps", 1
    with PolicyServer(lambda _: (413, {"error": "too large"})) as server:
        server.description = {"goal": "paper"}
        said = predict(built, server.url, *call, status=1)
        assert said.startswith(f"Error: The policy at {server.url}/plan answered 413: too large")
        first = next(row for row in table(built.rows(), "episodes") if row["source"] != "long.mp4")
        assert first["goal_horizon_s"] > 5 and server.requests[0].goal == pytest.approx(first["future"][-1], abs=1e-5)
        server.policy = lambda _: TO_THE_LEFT * 1e300
        said = predict(built, server.url, *call, "--goal-at", 7, -2)
    assert "Warning" not in said and "faces are not blurred" in said
    assert server.requests[-1].goal.tolist() == [7, -2]


@pytest.mark.slow
def test_a_second_whose_history_the_policy_refuses_has_no_plan_and_the_rest_go_on(built, tmp_path):
    refusal = 400, {"error": "history moves 11 m in a second", "code": "odometry"}
    with PolicyServer(lambda _: refusal if len(server.requests) == 2 else TO_THE_LEFT) as server:
        said = predict(built, server.url, built.videos / "long.mp4", "--out", tmp_path / "plans.mp4", "--fps", 1)
    assert "Planned at 16 of 26 seconds" in said
    assert "1 s without a plan: the policy took the path for a jump" in said


def test_a_failure_leaves_the_last_result_and_a_rerun_replaces_it(tmp_path):
    def failing():
        yield CUT
        raise PolicyError

    out = tmp_path / "new/-100% [a].MP4"
    write_blank(out, [CUT])
    before = snapshot(tmp_path)
    with pytest.raises(PolicyError):
        write_blank(out, failing())
    assert snapshot(tmp_path) == before
    write_blank(out, [CUT, CUT])
    assert len(frames_of(out)) == 2 and list(out.parent.iterdir()) == [out]


def test_a_result_is_no_footage_under_any_name(tmp_path):
    write_blank(tmp_path / "walk.mp4", [CUT] * 3)
    with pytest.raises(SourceError, match="has painted paths on it"):
        probe(tmp_path / "walk.mp4")


def test_wrong_calls_are_refused_before_the_video_is_read(tmp_path):
    video, theirs, cache = tmp_path / "walk.mp4", tmp_path / "theirs.mp4", tmp_path / "cache"
    write_blank(video, [CUT])
    write_video(theirs, frames_of(video), 1)
    (tmp_path / "link.mp4").hardlink_to(video)
    before = snapshot(tmp_path)
    with PolicyServer() as server:
        call = server.url, video, "--cache", cache, "--out"
        assert "is the video itself" in refused(*call, tmp_path / "link.mp4")
        assert "did not write it" in refused(*call, theirs)
        assert "did not write it" in refused(*call, tmp_path)
        assert "not a folder" in refused(*call, theirs / "a.mp4")
        assert "as in plans.mp4" in refused(*call, tmp_path / "plans.webm")
        call = *call, tmp_path / "plans.mp4"
        assert "cannot be blurred" in refused(*call, "--no-detect")
        assert "Give one of them" in refused(*call, "--goal", "paper", "--goal-at", 1, 2)
        assert "not a policy's URL" in refused(video, server.url)
    assert "Nothing answers" in refused(*call, status=1)
    assert snapshot(tmp_path) == before and not server.requests


def test_captions_say_why_there_is_no_plan_and_how_old_one_is():
    def said(second):
        return " ".join(text for text, _ in captions(second))

    episode = SimpleNamespace(t=61, goal=[3, 4], meta_action="stop")
    prediction = Prediction(episode, Plan(TO_THE_LEFT, "wait", True, "A red light."), segment=None)
    assert said(CUT) == "0:00 No plan: the video cuts to another shot."
    assert said(Second(63, REASONS["cut"], prediction)).endswith("The plan shown is 2 s old.")
    assert said(Second(61, None, prediction)).startswith("1:01 Goal: 5.0 m away Walked: stop Plan: wait")


def test_every_frame_is_blurred_by_its_own_boxes_and_shown_at_its_time(tmp_path, monkeypatch):
    def taken(number):
        rgb = np.zeros((96, 640, 3), np.uint8)
        rgb[16:80, 64 * number : 64 * number + 64] = np.where(np.arange(64) % 4 < 2, 255, 100)[:, None]
        return rgb

    def boxes(rgb):
        columns = np.flatnonzero(rgb[48, :, 0] > 50) / 640
        return [Detection("person", 0.3, (columns[0], 16 / 96, columns[-1], 80 / 96))]

    def detect_all(images):
        detected.extend(images)
        return [boxes(rgb) for rgb in images]

    detected = []
    monkeypatch.setattr(detector, "load_detector", lambda *_: SimpleNamespace(detect_all=detect_all))
    monkeypatch.setattr(worker, "_loaded", {})
    write_video(tmp_path / "a.mp4", map(taken, range(9)), 3)
    settings, info = resolve_settings({"video": {"clip_s": 2}}), probe(tmp_path / "a.mp4")
    with single_footage(find_sources([str(tmp_path / "a.mp4")])[0], settings, Cache.at(str(tmp_path / "cache"))) as one:
        footage = replace(one, known_info=info)
    for clip in footage.clips:
        footage.entry(Detect, clip).save({t: boxes(taken(3 * t)) for t in range(3) if t // 2 == clip.index})

    assert [image.t for image in resampled_frames(footage, 1)] == [0, 1, 2] and not detected
    images = list(resampled_frames(footage, 5))
    assert [round(3 * image.t) for image in images] == [0, 1, 1, 2, 2, 3, 4, 4, 5, 5, 6, 7, 7, 8, 8]
    edges = [(np.abs(np.diff(image.rgb[24, :, 0].astype(int))) > 50).sum() for image in images]
    assert max(edges) <= 2  # the outline stays, and 31 edges of stripes go


@pytest.mark.slow
def test_heads_in_real_footage_are_blurred_unless_asked(footage, tmp_path):
    video = shutil.copy(footage / "posed/crowd_sidewalk.mp4", tmp_path)
    with PolicyServer() as server:
        wildnav("predict", server.url, video, "--out", tmp_path / "blurred.mp4")
        wildnav("predict", server.url, video, "--out", tmp_path / "kept.mp4", "--keep-faces", "--fps", 1)
    for pair in zip(frames_of(tmp_path / "blurred.mp4"), frames_of(tmp_path / "kept.mp4"), strict=True):
        blurred, kept = (cv2.blur(np.abs(cv2.Laplacian(rgb[:, :960, 1], cv2.CV_32F)), (15, 15)) for rgb in pair)
        assert (blurred < kept / 3).mean() > 0.002
