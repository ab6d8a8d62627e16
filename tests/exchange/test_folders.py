import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

from tests.exchange import drive
from wildnav_data.exchange.importing.array_pickles import read_tables
from wildnav_data.exchange.importing.folders import find_runs, find_trajectories
from wildnav_data.exchange.importing.options import Rig
from wildnav_format.errors import SourceError, UsageError

RIG = Rig(fov_deg=90, camera_height_m=0.5)
POSITIONS, YAW = np.arange(8.0).reshape(4, 2) / 4, np.arange(4.0) / 8


def objects(rows):
    result = np.empty(len(rows), object)
    for index, row in enumerate(rows):
        result[index] = row
    return result


SHAPES = {
    "arrays": (POSITIONS, YAW),
    "single precision": (POSITIONS.astype("f4"), YAW.astype("f4")[:, None]),
    "other orders": (np.asfortranarray(POSITIONS), YAW.astype(">f8")),
    "objects": (np.asfortranarray(POSITIONS.astype(object)), YAW.astype(object)),
    "arrays in objects": (objects(POSITIONS), objects(YAW[:, None])),
    "lists": (POSITIONS.tolist(), YAW.tolist()),
    "arrays and scalars in lists": (list(POSITIONS), list(YAW)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_poses_are_read_however_they_were_pickled(shape):
    content = dict(zip(("position", "yaw"), SHAPES[shape], strict=True)) | {"note": np.array(["text"])}
    pickles = [pickle.dumps(content, protocol) for protocol in range(6)]
    numpy_1 = pickles[2].replace(b"numpy._core", b"numpy.core")
    for data in [*pickles, numpy_1]:
        positions, yaw = read_tables(data, ["position", "yaw"])
        assert np.array_equal(positions, POSITIONS) and np.array_equal(yaw, YAW[:, None])


def test_code_in_a_pickle_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(ValueError, match=r"asks to run \w+\.mkdir"):
        read_tables(pickle.dumps({"yaw": [MakesFolder()]}), ["yaw"])
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "content",
    [[1], {"position": POSITIONS}, {"position": POSITIONS, "yaw": YAW[1:]}, {"position": [], "yaw": []}, b"\x80\x04}("],
)
def test_unusable_poses_name_their_file(tmp_path, content):
    folder = drive.write_vint(tmp_path / "a", seconds=1)
    (folder / "traj_data.pkl").write_bytes(content if isinstance(content, bytes) else pickle.dumps(content))
    with pytest.raises(SourceError, match=r"traj_data\.pkl cannot be used"):
        find_trajectories(str(folder), 4, RIG)[0].survey()


@pytest.mark.parametrize("rate_hz", [1, 3, 4])
def test_vint_at_any_rate_gives_the_cameras_path(tmp_path, rate_hz):
    mount = {"forward_m": 0.45, "yaw_deg": -30}
    drive.write_vint(tmp_path / "in" / "a", rate_hz=rate_hz)
    found = find_trajectories(str(tmp_path / "in"), rate_hz, Rig(90, 0.5, **mount))
    drive.assert_is_the_drive(drive.imported(found, tmp_path / "out"), 11, **mount)


def converter_times(image_hz, odometry_hz, seconds):
    """When visualnav-transformer samples a bag: at the first message 0.25 s or more after its last sample."""
    rng = np.random.default_rng(0)
    streams = [
        (np.arange(seconds * hz) + rng.random()) / hz + rng.normal(0, 5e-4, seconds * hz)
        for hz in (image_hz, odometry_hz)
    ]
    times = [0.0]
    for t in np.sort(np.concatenate(streams)):
        times += [t] * bool(t - times[-1] >= 0.25)
    return np.array(times[1:])


def test_the_rates_that_the_manual_gives_for_vints_converter_give_true_metres(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/curate.md").read_text()
    example = re.search(r"import vint .*--rate ([\d.]+)", manual)[1]
    table = re.findall(r"^\| (\d+) Hz \| (\d+) Hz \| ([\d.]+) \|", manual, re.MULTILINE)
    for number, (image_hz, odometry_hz, rate_hz) in enumerate([(30, 10, example), *table]):
        folder, t = drive.write_vint(tmp_path / str(number)), converter_times(int(image_hz), int(odometry_hz), 30)[:80]
        x, y, yaw = drive.pose(t)
        (folder / "traj_data.pkl").write_bytes(pickle.dumps({"position": np.column_stack([x, y]), "yaw": yaw}))
        out = drive.imported(find_trajectories(str(folder), float(rate_hz), RIG), tmp_path / f"out{number}")
        ends = np.array([row["future"][-1] for row in drive.rows(out, "episodes")])
        assert np.hypot(*ends.T).mean() == pytest.approx(np.hypot(*drive.future()[-1]), rel=0.03)
    assert table


def test_a_lost_image_costs_a_second_until_it_is_put_back(tmp_path):
    folder = drive.write_vint(tmp_path / "a", rate_hz=1)
    (folder / "15.jpg").rename(tmp_path / "15.jpg")
    out = drive.imported(find_trajectories(str(folder), 1, RIG), tmp_path / "out")
    assert [row["verdict"] for row in drive.rows(out, "spans")] == ["kept", "missing_frames", "too_short"]
    (tmp_path / "15.jpg").rename(folder / "15.jpg")
    drive.assert_is_the_drive(drive.imported(find_trajectories(str(folder), 1, RIG), out), 11)


def test_half_of_the_teleoperation_set(tmp_path):
    for number in range(1, 10):
        drive.write_teleop(tmp_path / "teleop", number, seconds=10, image=drive.elsewhere(number))
    saved_on_windows = tmp_path / "teleop" / "pose_label" / "pose_traj_02.txt"
    saved_on_windows.write_bytes(b"\xef\xbb\xbf" + saved_on_windows.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    cut_off = saved_on_windows.with_name("pose_traj_03.txt")
    cut_off.write_text(cut_off.read_text() + "0,40.7,-74.0,5,10\n0,1.5,")
    cut_in_its_flags = saved_on_windows.with_name("pose_traj_04.txt")
    cut_in_its_flags.write_text(cut_in_its_flags.read_text() + "0,40.7,-74.0,5,10\n0,1,1,0,0,0,0,7\n0,1,")
    drive.assert_is_the_drive(drive.imported(find_runs(str(tmp_path), 1, RIG), tmp_path / "out"), 9)


def test_a_teleoperation_file_that_lacks_a_line_is_not_read_out_of_step(tmp_path):
    drive.write_teleop(tmp_path, 1)
    file = tmp_path / "pose_label" / "pose_traj_01.txt"
    file.write_text(file.read_text().replace("0,0,0,0,0,1\n", "", 1))
    with pytest.raises(SourceError, match="line 3 is not six scenario flags"):
        find_runs(str(file), 1, RIG)[0].survey()


def test_a_folder_of_another_format_is_a_wrong_call(tmp_path):
    drive.write_teleop(tmp_path, 1, seconds=1)
    with pytest.raises(UsageError, match=r"traj_data\.pkl"):
        find_trajectories(str(tmp_path), 4, RIG)
