"""Each export is read here as its project's loader reads it, with none of our code."""

import csv
import json
import pickle
import pickletools
import shutil

import av
import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from tests.cli.command import wildnav
from tests.dataset.made import new_dataset, walk
from tests.exchange import drive
from tests.s3_server import s3, s3_server  # noqa: F401
from wildnav_data.exchange.exporting.export import export
from wildnav_data.exchange.importing.folders import find_trajectories
from wildnav_data.exchange.importing.options import Rig
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.snapshot import Snapshot
from wildnav_format.vocabulary import SPLITS

RIG = Rig(fov_deg=90.0, camera_height_m=0.5)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Three videos in three splits. They speed up, so that no two episodes are alike, and one has two stretches."""
    root = tmp_path_factory.mktemp("exports")
    (root / "small.yaml").write_text("video: {picture_px: 64}")
    for number, (split, seconds) in enumerate([("train", 26), ("val", 11), ("test", 12)]):
        folder = drive.write_vint(root / split, seconds, rate_hz=1, image=drive.elsewhere(number))
        x, y, yaw = drive.pose(np.cumsum(0.5 + number / 7 + np.arange(seconds) / 20))
        (folder / "traj_data.pkl").write_bytes(pickle.dumps({"position": np.column_stack([x, y]), "yaw": yaw}))
        (folder / "12.jpg").unlink(missing_ok=True)
        drive.imported(find_trajectories(str(folder), 1, RIG), root / "data", split=split, config=root / "small.yaml")
    return root / "data"


def exported(name, dataset, out, splits=SPLITS):
    """Each of our episodes, with its trajectory and its index there."""
    export(name, Snapshot.open(str(dataset)), out, splits, lambda share: None)
    episodes = {row["episode_id"]: row for row in drive.rows(dataset, "episodes") if row["split"] in splits}
    places = list(csv.DictReader((out / "episodes.csv").read_text().splitlines()))
    assert sorted(place["episode_id"] for place in places) == sorted(episodes)
    for place in places:
        video_id, start_s = place["trajectory"].split("-")
        assert f"{video_id}-{int(start_s) + int(place['index']):06}" == place["episode_id"]
    return [(episodes[place["episode_id"]], place["trajectory"], int(place["index"])) for place in places]


def as_right_and_forward(points):
    return np.array(points)[:, ::-1] * [-1, 1]


def test_vint(dataset, tmp_path):
    places = exported("vint", dataset, tmp_path)
    names = {path.parent.name: path.read_text().split() for path in tmp_path.glob("splits/*/traj_names.txt")}
    assert {split: len(own) for split, own in names.items()} == {"train": 2, "val": 1, "test": 1}
    for episode, name, index in places:
        data = (tmp_path / "trajectories" / name / "traj_data.pkl").read_bytes()
        assert {text for code, text, _ in pickletools.genops(data) if code.name == "GLOBAL"} == {"numpy array"}
        position, yaw = pickle.loads(data).values()
        cos, sin = np.cos(yaw[index]), np.sin(yaw[index])
        local = (position[index + 1 : index + 6] - position[index]) @ [[cos, -sin], [sin, cos]]
        assert local == pytest.approx(np.array(episode["future"]), abs=0.001)
        shown_s = drive.time_shown((tmp_path / "trajectories" / name / f"{index}.jpg").read_bytes())
        assert round(shown_s) == episode["t"] and name in names[episode["split"]]
    spacing_m = yaml.safe_load((tmp_path / "data_config.yaml").read_text())["wildnav"]["metric_waypoint_spacing"]
    assert spacing_m == pytest.approx(0.5 + np.mean([*range(1, 12), *range(14, 26)]) / 20, abs=0.002)


def test_vint_there_and_back(dataset, tmp_path):
    places = exported("vint", dataset, tmp_path / "vint")
    back = drive.imported(find_trajectories(str(tmp_path / "vint" / "trajectories"), 1, RIG), tmp_path / "back")
    returned = {(row["source"], row["t"]): row for row in drive.rows(back, "episodes")}
    assert len(returned) == len(places)
    for episode, name, index in places:
        assert np.array(returned[name, index]["route"]) == pytest.approx(np.array(episode["route"]), abs=0.0011)


def test_citywalker(dataset, tmp_path):
    places = exported("citywalker", dataset, tmp_path)
    files = {}
    for group in ("train_val", "test"):
        data = yaml.safe_load((tmp_path / group / "data.yaml").read_text())["data"]
        listed = sorted((tmp_path / data["pose_dir"]).iterdir())
        if group == "test":
            files["test"] = listed[-data["num_test"] :]
        else:
            files["train"], files["val"] = listed[: data["num_train"]], listed[-data["num_val"] :]
    assert {split: len(own) for split, own in files.items()} == {"train": 2, "val": 1, "test": 1}
    for episode, name, index in places:
        (file,) = (file for file in files[episode["split"]] if name in file.name)
        poses = np.loadtxt(file, delimiter=" ")[:, 1:]
        local = Rotation.from_quat(poses[index, 3:]).inv().apply(poses[index + 1 : index + 6, :3] - poses[index, :3])
        assert local[:, [0, 2]] == pytest.approx(as_right_and_forward(episode["future"]), abs=0.001)
        with av.open(file.parents[1] / "videos" / f"{file.stem}.mp4") as video:
            images = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        assert len(images) == len(poses)
        assert round(drive.time_shown(drive.encoded(images[index]))) == episode["t"]


def test_decord_finds_each_image_of_a_citywalker_clip_even_after_one_of_another_size(tmp_path):
    decord = pytest.importorskip("decord")
    folder = drive.write_vint(tmp_path / "a", seconds=12, rate_hz=1)
    (folder / "5.jpg").write_bytes(drive.encoded(drive.image(5)[:-1]))
    data = drive.imported(find_trajectories(str(folder), 1, RIG), tmp_path / "data")
    exported("citywalker", data, tmp_path / "out")
    with next(tmp_path.glob("out/*/videos/*.mp4")).open("rb") as file:
        images = decord.VideoReader(file, num_threads=1).get_batch([9, 2, 5, 6, 11]).asnumpy()
    assert [round(drive.time_shown(drive.encoded(image))) for image in images] == [9, 2, 5, 6, 11]


def test_socialnav(dataset, tmp_path):
    places = exported("socialnav", dataset, tmp_path, splits=("train", "test"))
    lines = {path.stem: list(map(json.loads, path.read_text().splitlines())) for path in tmp_path.glob("*.jsonl")}
    assert {split: len(own) for split, own in lines.items()} == {"train": 7, "test": 3}
    for episode, _, _ in places:
        (sample,) = (line for line in lines[episode["split"]] if line["id"] == episode["episode_id"])
        for labels in (sample["metadata"], sample["messages"][1]):
            inputs, future = (
                np.array(labels[key]) * labels["step_scale"] for key in ("input_waypoints", "gt_waypoints")
            )
            assert inputs == pytest.approx(as_right_and_forward([*episode["history"], episode["goal"]]), abs=1e-4)
            assert future == pytest.approx(as_right_and_forward(episode["future"]), abs=1e-4)
            assert labels["categories"][2] == ("turn" in episode["scenarios"]) and any(labels["categories"])
        assert sample["images"] == [str(tmp_path / name) for name in sample["image"]]
        shown_s = [round(drive.time_shown((tmp_path / name).read_bytes())) for name in sample["image"]]
        assert shown_s == list(range(episode["t"] - 4, episode["t"] + 1))
        assert sample["conversations"][0]["value"].count("<image>") == 5


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ('=HYPERLINK("#A1")', '\'=HYPERLINK("#A1")'),
        ("+1+1", "'+1+1"),
        ("-1+1", "'-1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("CC0;=1+1", "CC0;'=1+1"),
        ("CC-BY 4.0; see a=b", "CC-BY 4.0; see a=b"),
    ],
)
def test_no_text_becomes_a_formula_in_a_spreadsheet(tmp_path, given, written):
    walk(source=given, license=given, url=given).publish(new_dataset(tmp_path / "data"))
    exported("vint", tmp_path / "data", tmp_path / "out")
    (row,) = csv.DictReader((tmp_path / "out/sources.csv").read_text().splitlines())
    assert [row["source"], row["license"], row["url"]] == [written] * 3


def test_nothing_is_overwritten_or_left_half_done(dataset, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "not at a URL" in wildnav("export", "vint", dataset, "--out", "memory://exports/vint", status=2)
    assert "not empty" in wildnav("export", "vint", dataset, "--out", tmp_path, status=2)
    with pytest.raises(UsageError, match="no episodes in mine"):
        exported("vint", dataset, tmp_path / "out", splits=["mine"])
    damaged = shutil.copytree(dataset, tmp_path / "damaged")
    last = max((damaged / "frames").iterdir())
    last.write_bytes(bytes(last.stat().st_size))
    with pytest.raises(SourceError, match="wildnav verify"):
        exported("vint", damaged, tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("section", "change", "complaint"),
    [("perceive", {"keep_faces": False}, "still has its faces"), ("episodes", {"goal": "paper"}, "old goals")],
)
def test_a_video_that_a_change_left_behind_is_refused(dataset, tmp_path, section, change, complaint):
    changed = shutil.copytree(dataset, tmp_path / "changed")
    description = json.loads((changed / "dataset.json").read_bytes())
    description["settings"][section] |= change
    (changed / "dataset.json").write_text(json.dumps(description))
    with pytest.raises(UsageError, match=complaint):
        exported("vint", changed, tmp_path / "out")


@pytest.mark.slow
def test_into_s3_and_out_again(tmp_path, s3):  # noqa: F811
    folder = drive.write_vint(tmp_path / "a", rate_hz=1)
    camera = "--rate", 1, "--fov", 90, "--camera-height", 0.5
    wildnav("import", "vint", folder, "--out", s3, *camera, "--no-detect", "--keep-faces", "--split", "val")
    assert "val: 11 episodes" in wildnav("export", "vint", s3, "--out", tmp_path / "out")
    assert round(drive.time_shown(next(tmp_path.glob("out/trajectories/*/7.jpg")).read_bytes())) == 7
