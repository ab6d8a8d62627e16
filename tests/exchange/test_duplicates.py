import functools
import pickle
import shutil
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from tests.cli.command import QUICK, snapshot, wildnav
from tests.exchange import drive
from tests.exchange.test_commands import assert_sound
from wildnav_data.dedup.image_hashes import COLUMNS, IMAGE_PX, ROWS, Hashes
from wildnav_data.video.images import open_image, small_grey
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

STREET = WalkSpec(0, 30, "robot", width=160, height=120, speed_mps=1, along_share=0.3, people_per_100m=0)


@functools.cache
def street(**changes):
    walk = Walk.generate(replace(STREET, **changes))
    return functools.cache(walk.render)


def importing(kind, source, out, *more, rate_hz=4, status=0):
    camera = ("--fov", 90, "--camera-height", 0.5, *(("--rate", rate_hz) if kind != "rosbag" else ()))
    return wildnav("import", kind, source, "--out", out, *camera, *QUICK, "--workers", 1, *more, status=status)


def verdicts(out):
    found = {}
    for row in sorted(drive.rows(out, "spans"), key=lambda row: row["start_s"]):
        found.setdefault(row["source"], []).append((row["start_s"], row["verdict"]))
    return found


def saved_again(folder, to):
    poses = pickle.loads((shutil.copytree(folder, to) / "traj_data.pkl").read_bytes())
    (to / "traj_data.pkl").write_bytes(pickle.dumps(poses, protocol=2))
    return to


@pytest.mark.slow
def test_a_trajectory_saved_again_does_not_reach_a_second_split_nor_return_once_removed(tmp_path):
    first, out = drive.write_vint(tmp_path / "a"), tmp_path / "out"
    importing("vint", first, out, "--split", "train")
    assert "duplicate" in importing("vint", saved_again(first, tmp_path / "b"), out, "--split", "test")
    assert {row["split"] for row in drive.rows(out, "episodes")} == {"train"}
    assert_sound(out)

    shutil.rmtree(out / "hashes", ignore_errors=True)  # as in a dataset of 0.3.0
    wildnav("remove", out, "a")
    importing("vint", drive.write_vint(tmp_path / "c", 17, start_s=1.25), out, rate_hz=3.5)
    assert verdicts(out) == {"b": [(0, "duplicate")], "c": [(0, "duplicate")]}
    assert not drive.rows(out, "frames") and not any(row["thumbnail"] for row in drive.rows(out, "spans"))
    assert_sound(out)

    next(out.glob("removed/*.txt")).unlink()
    importing("vint", tmp_path / "b", out)
    assert verdicts(out)["b"] == [(0, "kept")]


@pytest.mark.slow
def test_copies_are_told_from_other_drives_down_the_same_street(tmp_path):
    """A dataset of 0.3.0 has no hashes, and only its frames tell."""
    source, out, rate_hz = tmp_path / "in", tmp_path / "out", 2
    importing("vint", drive.write_vint(tmp_path / "original", 14, image=street()), out, "--split", "train")
    shutil.rmtree(out / "hashes", ignore_errors=True)
    drive.write_vint(source / "trimmed", 12, start_s=1.25, image=street())
    for file in saved_again(tmp_path / "original", source / "compressed").glob("*.jpg"):
        Image.open(file).resize((128, 96)).save(file, quality=70)
    drive.write_vint(source / "whole", 28, image=street())
    drive.write_vint(source / "other day", 14, image=street(camera_height_m=0.5, shake_deg=1))
    drive.write_vint(source / "other street", 14, image=street(seed=1))
    importing("vint", source, out, "--split", "test", rate_hz=rate_hz)
    found = verdicts(out)
    assert found["trimmed"] == found["compressed"] == [(0, "duplicate")]
    assert [verdict for _, verdict in found["whole"]] == ["duplicate", "kept"]
    assert found["whole"][1][0] == pytest.approx(14 * 4 / rate_hz, abs=1.5)
    assert found["original"] == found["other day"] == found["other street"] == [(0, "kept")]
    assert_sound(out)

    before = snapshot(out)
    assert "0 built, 5 up to date" in importing("vint", source, out, rate_hz=rate_hz)
    assert snapshot(out) == before
    assert "1 built" in importing("vint", tmp_path / "original", out, "--camera-forward", 0.2)
    assert verdicts(out) == found


@pytest.mark.slow
def test_a_bag_converted_or_trimmed_is_a_duplicate_within_one_run(tmp_path):
    pytest.importorskip("rosbags")
    from tests.exchange.bags import Bag, as_ros1_mcap

    (source := tmp_path / "in").mkdir()

    def write(name, topic="/cam/image_raw", start_s=-9, seed=0):
        bag = Bag(source / name, 14).images(topic, image=street(seed=seed)).poses()
        bag.messages = [message for message in bag.messages if message[0] >= start_s]
        return bag.mount().write()

    as_ros1_mcap(write("a.bag"))
    write("b", "/cam/image_raw/compressed")
    write("c.bag", start_s=2.2)
    write("d.bag", seed=1)
    importing("rosbag", source, tmp_path / "out")
    copies = {name: [(0, "duplicate")] for name in ("a.mcap", "b", "c.bag")}
    assert verdicts(tmp_path / "out") == copies | {"a.bag": [(0, "kept")], "d.bag": [(0, "kept")]}


def test_a_wait_is_part_of_a_copy_but_no_evidence_for_one(tmp_path):
    def from_the_dock(seed):
        return lambda t: street()(0) if t < 12 else street(seed=seed)(t - 11)

    for name, seed, start_s in [("a", 0, 0), ("b", 1, 0.5), ("c", 0, 0.25)]:
        drive.write_vint(tmp_path / "in" / name, 22, start_s=start_s, image=from_the_dock(seed))
    importing("vint", tmp_path / "in", tmp_path / "out")
    assert verdicts(tmp_path / "out") == {"a": [(0, "kept")], "b": [(0, "kept")], "c": [(0, "duplicate")]}


def test_a_teleoperation_run_under_another_number(tmp_path):
    for number in 1, 2:
        drive.write_teleop(tmp_path / "in", number)
    importing("citywalker", tmp_path / "in", tmp_path / "out", rate_hz=1)
    assert [own for _, own in sorted(verdicts(tmp_path / "out").items())] == [[(0, "kept")], [(0, "duplicate")]]


@pytest.mark.slow
def test_blurred_heads_do_not_hide_an_original_that_has_only_its_frames(tmp_path, footage):
    import av

    with av.open(footage / "posed" / "crowd_sidewalk.mp4") as video:
        frames = {
            int(frame.time): frame.to_ndarray(format="rgb24") for frame in video.decode(video=0) if frame.time < 10
        }
    first, out = drive.write_vint(tmp_path / "a", 10, 1, image=frames.get), tmp_path / "out"
    command = "--out", out, "--rate", 1, "--fov", 90, "--camera-height", 0.5, "--workers", 1
    wildnav("import", "vint", first, *command)
    shutil.rmtree(out / "hashes", ignore_errors=True)
    wildnav("import", "vint", saved_again(first, tmp_path / "b"), *command)
    assert verdicts(out) == {"a": [(0, "kept")], "b": [(0, "duplicate")]}


@pytest.mark.parametrize("size_px", [(160, 120), (640, 480), (1242, 375)])
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_an_images_hash_is_that_of_its_bilinear_resize_at_whichever_size_it_is_decoded(size_px, kind):
    """Datasets store hashes, so a cheaper decoding must give nearly the same bits."""
    Image.fromarray(street()(3)).resize(size_px).save(file := BytesIO(), kind, quality=90)
    cells = np.asarray(Image.open(file).convert("F").resize((COLUMNS, ROWS), Image.Resampling.BILINEAR))
    hashes = Hashes.of([(0, cells, ()), (1, small_grey(open_image(file), IMAGE_PX), ())], 2)
    assert np.unpackbits(hashes.bits[0] ^ hashes.bits[1]).mean() < 0.04
