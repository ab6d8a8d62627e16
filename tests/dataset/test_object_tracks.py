"""The table of object tracks, and its copy in the episodes."""

import pytest

from tests.dataset.made import ID, PERSON, all_rows, new_dataset, walk
from tests.dataset.test_publishing import relabel_city_and_split
from tests.dataset.test_verify import TRAIN, edit, set_first
from wildnav_data.builder.verification import verify
from wildnav_data.stages.rows import track_row
from wildnav_format.objects import ObjectTrack

PATH = f"object_tracks/{ID}.parquet"


@pytest.fixture
def dataset(tmp_path):
    made, tracks = walk(), (ObjectTrack(0, 1.25, 0, 0.25), ObjectTrack(1))
    made.objects = (PERSON, PERSON)
    made.tracks = [track_row(made.video, frame["t"], *pair) for frame in made.frames() for pair in enumerate(tracks)]
    made.publish(dataset := new_dataset(tmp_path))
    return dataset


def test_relabelling_keeps_the_tracks_and_the_scenarios_that_come_from_them(dataset, tmp_path):
    before = all_rows(tmp_path)[PATH]
    relabel_city_and_split(dataset)
    after = all_rows(tmp_path)
    assert after[PATH] == [row | {"city": "Oslo"} for row in before]
    assert {"following" in row["scenarios"] for row in after[f"episodes/val/{ID}.parquet"]} == {True}
    assert verify(dataset).faults == []


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (edit(PATH, list.pop), "not one for each object"),
        (edit(PATH, list.reverse), "not one for each object"),
        (set_first(PATH, track_id=1), "the same track_id"),
        (set_first(PATH, track_id=None), "without track_id"),
        (set_first(PATH, city="Oslo"), "do not all have its city"),
        (set_first(PATH, velocity_y_mps=None), "not all null or all finite"),
        (set_first(PATH, velocity_x_mps=float("nan")), "not all null or all finite"),
        (set_first(PATH, velocity_error_mps=-1), "the error is negative"),
        (set_first(TRAIN, object_tracks=None), "not those of its frame"),
    ],
)
def test_verify_finds_a_wrong_row(dataset, tmp_path, damage, fault):
    damage(tmp_path)
    assert fault in "\n".join(verify(dataset).faults)
