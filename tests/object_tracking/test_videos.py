"""Through the stages, with estimated poses and the odometry's feature tracks."""

import numpy as np
import pytest

from benchmarks.harness.stages import noisy_boxes
from benchmarks.object_tracks import compared
from tests.cli.command import table, wildnav
from tests.dataset.made import all_rows
from tests.reconstruct.walks import make_walk, solve_frames
from wildnav_data.episodes.object_motion import is_moving, object_motion, velocity
from wildnav_data.stages.ground import tracked_objects
from wildnav_data.stages.screen import Screen, Screened
from wildnav_format.objects import GroundedObject, ObjectTrack


def test_rendered_people_have_their_velocities(tmp_path):
    walk = make_walk(2, 16)
    solved = solve_frames(tmp_path, walk.frames(), noisy_boxes(walk))
    footage = solved.screened_footage()
    rows = compared(walk, tracked_objects(footage, footage.load(Screen, Screened)))
    timed = [
        (true, track) for true, seen, track, _ in rows if velocity(track) is not None and seen.category == "person"
    ]
    errors = np.array([abs(velocity(track) - true.velocity_mps) for true, track in timed])
    assert len(errors) >= 10 and np.median(errors) < 0.3
    assert np.mean(errors <= [track.velocity_error_mps for _, track in timed]) > 0.7


def built(video, folder):
    """Its episodes."""
    wildnav("build", video, "--out", folder, "--workers", 1, "--split", "train")
    wildnav("verify", folder)
    return table(all_rows(folder), "episodes")


@pytest.mark.slow
def test_a_real_group_ahead_is_a_crowd_that_is_followed(footage, tmp_path):
    episodes = built(footage / "posed/crowd_sidewalk.mp4", tmp_path / "data")
    assert sum({"crowd", "following"} <= set(episode["scenarios"]) for episode in episodes) > len(episodes) / 2
    assert set.intersection(*({track["track_id"] for track in episode["object_tracks"]} for episode in episodes))


@pytest.mark.slow
def test_real_parked_cars_stand(footage, tmp_path):
    motions = [
        object_motion(GroundedObject(**seen), ObjectTrack(**track), 0j)
        for episode in built(footage / "tours/seaside_town.mp4", tmp_path / "data")
        for seen, track in zip(episode["objects"], episode["object_tracks"], strict=True)
        if seen["category"] == "car" and seen["distance_m"] < 10
    ]
    assert motions.count("standing") > len(motions) / 2 and not any(map(is_moving, motions))
