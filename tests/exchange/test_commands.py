import shutil

import numpy as np
import pytest

from tests.cli.command import QUICK, snapshot, wildnav
from tests.exchange import drive
from tests.teacher.server import MODEL, Teacher
from wildnav_data.builder.build import make_plan
from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.verification import verify
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.exchange.importing.folders import find_trajectories
from wildnav_data.exchange.importing.options import Rig
from wildnav_format.errors import UsageError
from wildnav_format.images import decode_jpeg

CAMERA = ("--rate", 2, "--fov", 90, "--camera-height", 0.5)


def assert_sound(dataset):
    findings = verify(Dataset.open(str(dataset)))
    assert (findings.faults, findings.notices) == ([], [])


@pytest.mark.slow
def test_the_life_of_an_import(tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    for name, start_s in [("day 1/[red] 100%", 0), ("long", 1), ("broken", 2)]:
        drive.write_vint(source / name, 80 if name == "long" else 20, 2, start_s, drive.elsewhere(start_s))
    shutil.copytree(source / "long", source / "long copy")
    (source / "broken" / "traj_data.pkl").write_bytes(b"not a pickle")
    command = "import", "vint", source, "--out", out, *CAMERA
    printed = wildnav(*command, *QUICK, "--city", "Zürich", "--split", "train", "--workers", 2, status=1)
    assert "Failed broken: its traj_data.pkl" in printed and "Skipped long copy: it is a duplicate" in printed
    assert "2 built" in printed and "82 episodes" in printed
    assert np.abs([row["future"] - drive.future() for row in drive.rows(out, "episodes")]).max() < 0.002
    assert {row["city"] for row in drive.rows(out, "frames")} == {"Zürich"}
    assert_sound(out)

    shutil.rmtree(source / "broken")
    before = snapshot(out)
    assert "0 built, 2 up to date" in wildnav(*command)
    assert snapshot(out) == before

    frames = snapshot(out / "frames")
    assert "2 built" in wildnav("build", "--out", out, "--goal", "paper", "--reprocess", "--workers", 1)
    assert {row["goal_horizon_s"] for row in drive.rows(out, "episodes")} == {5}
    assert snapshot(out / "frames") == frames
    assert_sound(out)

    wildnav("remove", out, "day 1/[red] 100%")
    printed = wildnav(*command)
    assert "it was removed" in printed and "0 built, 1 up to date" in printed and "71 episodes" in printed


@pytest.mark.slow
def test_citywalkers_flags_are_the_scenarios_also_after_relabelling(tmp_path):
    """By our own rules, every episode of this drive is a turn."""
    names, out = (
        [["crowd"], ["close_person"], ["turn"], ["detour"], ["crossing"], [], ["turn", "crowd"]],
        tmp_path / "out",
    )
    flags = [*np.eye(6, dtype=int), [1, 0, 1, 0, 0, 0]]
    drive.write_teleop(tmp_path / "in", 1, flags=lambda t: ",".join(map(str, flags[t % 7])))
    importing = "import", "citywalker", tmp_path / "in", *CAMERA, "--rate", 1, *QUICK
    for command in importing, ("build", "--goal", "paper", "--reprocess"):
        assert "1 built" in wildnav(*command, "--out", out, "--workers", 1)
        assert [row["scenarios"] for row in drive.rows(out, "episodes")] == [names[t % 7] for t in range(4, 11)]
    assert_sound(out)


def test_what_a_format_does_not_hold_is_asked_for(tmp_path):
    assert "--max-height" not in wildnav("import", "rosbag", "--help")
    assert "--rate" in wildnav("import", "citywalker", tmp_path, "--out", tmp_path / "out", *CAMERA[2:], status=2)


def test_guarded_settings_stay_guarded_and_other_changes_are_made(tmp_path):
    def plan(rate_hz=1, **options):
        found = find_trajectories(str(tmp_path / "a"), rate_hz, Rig(90, 0.5))
        return make_plan(BuildOptions(sources=(), out=str(tmp_path / "out"), **options), recordings=found)

    drive.write_vint(tmp_path / "a", seconds=10, rate_hz=1)
    with pytest.raises(UsageError, match="--keep-faces"):
        plan(detect=False)
    drive.imported(find_trajectories(str(tmp_path / "a"), 1, Rig(90, 0.5)), tmp_path / "out")
    for change in ({"goal": "paper"}, {"split": "test"}, {"detect": True, "keep_faces": False}):
        with pytest.raises(UsageError, match="--reprocess"):
            plan(**change)
        assert len(plan(**change, reprocess=True).jobs) == 1
    assert [job.footage for job in plan(city="Oslo").jobs] == [None]
    assert plan(rate_hz=2).jobs[0].footage


@pytest.mark.slow
def test_the_teacher_explains_imports_afterwards_and_its_work_is_kept(tmp_path):
    out = tmp_path / "out"

    def importing(name, *more, status=0):
        return wildnav("import", "vint", tmp_path / name, "--out", out, *CAMERA, "--workers", 1, *more, status=status)

    for start_s, name in enumerate("ab"):
        drive.write_vint(tmp_path / name, seconds=12, rate_hz=2, start_s=start_s, image=drive.elsewhere(start_s))
    drive.imported(find_trajectories(str(tmp_path / "a"), 2.0, Rig(90.0, 0.5)), out)
    with Teacher() as teacher:
        wildnav("build", "--out", out, "--teacher", teacher.url, "--teacher-model", MODEL, "--workers", 1)
    taught = drive.rows(out, "episodes")
    assert any(row["rationale_attempts"] for row in taught)
    assert "discards the teacher's rationales" in importing("a", "--camera-forward", 0.3, status=1)
    printed = importing(".")
    assert "1 built, 1 up to date" in printed and "b is still on old values of teacher.explain" in printed
    assert [row for row in drive.rows(out, "episodes") if row["source"] == "a"] == taught


@pytest.mark.slow
def test_an_import_on_a_cluster(tmp_path):
    pytest.importorskip("ray")
    from tests.ray_cluster import Node, ray_cluster

    folder, out = drive.write_vint(tmp_path / "a", rate_hz=2), tmp_path / "out"
    with ray_cluster(Node()) as cluster:
        wildnav("import", "vint", folder, "--out", out, *CAMERA, *QUICK, "--ray", cluster.address, env=cluster.env)
    drive.assert_is_the_drive(out, 11)


def test_walks_go_into_a_dataset_with_their_true_poses_and_boxes(tmp_path):
    from wildnav_sim.spec import walk_series
    from wildnav_sim.walk import Walk

    out, no_models = tmp_path / "out", {"WILDNAV_MODELS": str(tmp_path / "models"), "HF_HUB_OFFLINE": "1"}
    command = "simulate", "--dataset", "--out", out, "--minutes", 0.2, "--platform", "robot", "--workers", 1
    wildnav(*command, "--split", "test", env=no_models)
    assert not (tmp_path / "models").exists()
    (video,), (spec,) = drive.rows(out, "videos"), walk_series(0.2, 0, "robot").values()
    assert (video["backends"]["detect"], video["backends"]["reconstruct"]) == ("renderer", "renderer")
    walk, episode = Walk.generate(spec), drive.rows(out, "episodes")[1]
    _, x, y, yaw = walk.truth(range(5, 11))
    truth = (x + 1j * y - complex(x[0], y[0]))[1:] * np.exp(-1j * yaw[0])
    assert np.array(episode["future"]) @ [1, 1j] == pytest.approx(truth, abs=0.001)
    assert (episode["split"], episode["platform"]) == ("test", "robot")
    stored, true = np.array([seen["box"] for seen in episode["objects"]]), np.array([b.box for b in walk.boxes(5)])
    assert np.abs(stored[:, None] - true).max(axis=2).min(axis=1).max() < 1e-4  # of the image's size
    shown = decode_jpeg(drive.rows(out, "frames")[5]["image"]["bytes"]).astype(int)
    assert np.argmin([np.abs(shown - walk.render(t)).mean() for t in (4.9, 5, 5.1)]) == 1
    assert_sound(out)
    for more in [(), ("--whims",)]:
        assert "their own --seed" in wildnav(*command, "--split", "train", *more, status=2)
    assert "change perceive.keep_faces" in wildnav(*command, "--keep-faces", status=2)


@pytest.mark.slow
def test_imported_heads_are_blurred_as_a_videos_are(tmp_path, footage):
    import av

    folder = drive.write_vint(tmp_path / "a", seconds=10, rate_hz=1)
    with av.open(footage / "posed" / "crowd_sidewalk.mp4") as video:
        next(video.decode(video=0)).to_image().save(folder / "0.jpg")
    for index in range(1, 10):
        shutil.copy(folder / "0.jpg", folder / f"{index}.jpg")
    for name, options in [("blurred", ()), ("plain", QUICK)]:
        wildnav("import", "vint", folder, "--out", tmp_path / name, *CAMERA, "--rate", 1, "--workers", 1, *options)
    blurred, plain = (drive.rows(tmp_path / name, "frames")[0] for name in ("blurred", "plain"))
    changed = np.abs(decode_jpeg(blurred["image"]["bytes"]).astype(int) - decode_jpeg(plain["image"]["bytes"])).max(
        axis=2
    )
    people = [seen["box"] for seen in blurred["objects"] if seen["category"] == "person"]
    assert max(box[3] - box[1] for box in people) > 0.5 and np.median(changed) == 0
    for left, top, right, bottom in (np.array(people) * (changed.shape[::-1] * 2)).astype(int):
        if bottom - top > 120:  # or the face is too small to have features
            assert changed[top : (3 * top + bottom) // 4, left:right].mean() > 3
