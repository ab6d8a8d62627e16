"""The teacher in a build from a video file, with real workers."""

import shutil

import pytest

from tests.cli.command import QUICK, table, wildnav
from tests.dataset.made import all_rows, new_dataset
from tests.teacher.server import MODEL, completion, sensible
from wildnav_data.builder.verification import verify
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

CONFIG = "video: {clip_s: 10, overlap_s: 2}\nreconstruct: {pixels: 82944, points: 300}\n"


def render(folder, seconds, config):
    """Returns the arguments that build it."""
    spec = WalkSpec(1, seconds, fov_deg=75, camera_height_m=1.5, width=384, height=216, fps=10, stops=False)
    write_walk(Walk.generate(spec), folder / "walk.mp4")
    (folder / "config.yaml").write_text(CONFIG + config)
    places = "--out", folder / "data", "--cache", folder / "cache", "--config", folder / "config.yaml"
    return "build", folder / "walk.mp4", *places, *QUICK, "--fov", 75, "--camera-height", 1.5, "--workers", 1


@pytest.mark.slow
def test_screening_comes_before_reconstruction_and_its_intervals_reach_the_spans(tmp_path, teacher):
    build = render(tmp_path, 20, "vlm_screen: {enabled: true}\nteacher: {attempts: 1}")
    data, cache, asking = tmp_path / "data", tmp_path / "cache", ("--teacher", teacher.url, "--teacher-retries", 0)
    measured_while_screening = []

    def answer(request):
        if not request.is_screening:
            return sensible(request)
        measured_while_screening.extend(cache.glob("stages/*/motion-*"))
        is_first = len(teacher.requests) == 1
        return completion({"labels": ["clear"] * 3 + ["doorway"] + ["clear"] * 6}) if is_first else sensible(request)

    assert "at most 4 rationales (one in 3 s) and the screening of 3 windows" in wildnav(*build, *asking, "--dry-run")
    teacher.answer = answer
    teacher.die_after(4)
    assert "cannot be reached" in wildnav(*build, *asking, "--teacher-requests", 1, status=1)
    assert all_rows(data) == {}
    assert not measured_while_screening

    teacher.revive()
    assert "1 answer in" in wildnav(*build, *asking)
    rows = all_rows(data)
    assert not verify(new_dataset(data)).faults
    (doorway,) = (span for span in table(rows, "spans") if span["verdict"] == "doorway")
    assert (doorway["start_s"], doorway["end_s"]) == pytest.approx((2.5, 3.5), abs=0.11)
    assert MODEL in doorway["detail"] and doorway["thumbnail"]
    frames = {frame["t"]: frame["image"]["bytes"] for frame in table(rows, "frames")}
    assert min(frames) == 4
    assert teacher.requests[1].images == [frames[t] for t in range(9, 19)]
    assert sorted(row["t"] for row in table(rows, "episodes") if row["rationale_attempts"]) == [9, 12]

    (tmp_path / "config.yaml").write_text(CONFIG)
    assert "--reprocess" in wildnav(*build, "--profile", "cpu", status=2)

    shutil.rmtree(data)
    (tmp_path / "config.yaml").write_text(CONFIG + "vlm_screen: {enabled: true}\nteacher: {attempts: 1, explain: true}")
    wildnav(*build)  # every answer is cached, so no server is needed
    assert all_rows(data) == rows
