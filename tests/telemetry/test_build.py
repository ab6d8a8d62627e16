"""GPS through the real command."""

import struct

import numpy as np
import pytest

from benchmarks.harness.scoring import Path
from benchmarks.harness.stages import solve
from tests.cli.command import QUICK, snapshot, table, wildnav
from tests.dataset.made import all_rows
from tests.reconstruct.gps_walks import HOME_DEG, received
from tests.reconstruct.truth import label_errors
from tests.reconstruct.walks import make_walk, seconds_of
from tests.s3_server import s3, s3_server  # noqa: F401
from tests.telemetry.written import camm_packets, gpmf_packets, gpx_text, with_track
from wildnav_data.io.store import Store
from wildnav_data.settings import resolve_settings
from wildnav_data.video.sources import find_sources, misnamed_gpx_files
from wildnav_sim.encode import write_video

NO_MODELS = {"perceive": {"detect": False, "keep_faces": True}}


@pytest.fixture(scope="module")
def walk():
    """So tall that gait takes the steps for shorter than they are."""
    return make_walk(7, 30, width=320, height=180, stature_m=1.9, people_per_100m=0, stops=False)


@pytest.fixture(scope="module")
def video(walk, tmp_path_factory):
    write_video(path := tmp_path_factory.mktemp("walk") / "walk.mp4", walk.frames(), 10)
    return path


def fixes_of(walk, rate_hz):
    truth = walk.truth(t := np.arange(0, walk.spec.duration_s, 1 / rate_hz))
    return received(t, truth.x + 1j * truth.y, np.random.default_rng(0), 0.2, 0.1, 0.05)


def built(walk, folder):
    """The source of its scale, and the error of its labels."""
    frames = table(all_rows(folder), "frames")
    path = Path(*(np.array([frame[name] for frame in frames]) for name in ("t", "x", "y", "yaw")))
    return {frame["scale_source"] for frame in frames}, label_errors(walk, [path])[1]


def assert_holds_no_coordinate(folder, printed):
    """As text, or as a number of any kind that cameras use, within 100 m and at any alignment."""
    rows = str(all_rows(folder / "data")) + printed
    assert not any(f"{degrees:.6f}"[:6] in rows for degrees in HOME_DEG)
    for file in (file for name in ("data", "cache") for file in (folder / name).rglob("*") if file.is_file()):
        assert not holds_coordinates(file.read_bytes()), file


def holds_coordinates(data):
    if all(f"{degrees:.6f}"[:6].encode() in data for degrees in HOME_DEG):
        return True
    for kind, unit in ("<f8", 1), (">f8", 1), ("<f8", 180 / np.pi), (">i4", 1e-7), ("<i4", 1e-7):
        size = np.dtype(kind).itemsize
        for shift in range(min(size, len(data))):
            with np.errstate(all="ignore"):
                values = np.frombuffer(data, kind, (len(data) - shift) // size, shift) * unit
                if all((np.abs(values - degrees) < 0.001).sum() >= 20 for degrees in HOME_DEG):
                    return True
    return False


@pytest.mark.slow
def test_a_gpx_rebuilds_only_the_metres_and_leaves_no_coordinate(walk, video, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/walk.mp4").write_bytes(video.read_bytes())
    gpx, stages = tmp_path / "in/walk.gpx", tmp_path / "cache/stages"
    build = "build", gpx.parent, "--out", tmp_path / "data", "--cache", stages.parent, *QUICK, "--workers", 1
    wildnav(*build)
    (sources, by_gait), before = built(walk, tmp_path / "data"), snapshot(stages)
    assert sources == {"gait"}

    gpx.with_stem("Morning_Walk").write_text(gpx_text(fixes_of(walk, 1)), encoding="utf-8")
    assert "its video or first chapter: Morning_Walk.gpx." in wildnav(*build)
    gpx.write_text(gpx_text(fixes_of(walk, 1)[:3]), encoding="utf-8")
    assert "The GPX file did not give the scale" in wildnav(*build)

    gpx.write_text(gpx_text(fixes_of(walk, 1))[:999], encoding="utf-8")
    printed = wildnav(*build, status=1)
    assert "its GPX file walk.gpx: it is not well-formed XML" in printed

    gpx.write_text(gpx_text(fixes_of(walk, 1)), encoding="utf-8")
    printed += wildnav(*build)
    sources, by_gps = built(walk, tmp_path / "data")
    assert sources == {"gps"} and by_gps < 0.7 * by_gait
    assert "did not give the scale" not in printed and "Not read" not in printed
    changed = [path for path, time in snapshot(stages).items() if before.get(path) != time]
    assert {path.relative_to(stages).parts[1].partition("-")[0] for path in changed} == {"read_gps", "screen"}
    assert holds_coordinates(gpx.read_bytes())
    assert_holds_no_coordinate(tmp_path, printed)

    gpx.unlink()
    wildnav(*build)
    assert built(walk, tmp_path / "data") == ({"gait"}, by_gait)


@pytest.mark.slow
def test_a_cameras_own_gps_gives_a_robot_its_height_and_leaves_no_coordinate(walk, video, tmp_path):
    file = with_track(video, tmp_path / "walk.mp4", camm_packets(fixes_of(walk, 5)))
    options = "--cache", tmp_path / "cache", *QUICK, "--workers", 1, "--platform", "robot"
    printed = wildnav("build", file, "--out", tmp_path / "data", *options)
    sources, error = built(walk, tmp_path / "data")
    assert sources == {"gps"} and error < 0.05
    assert holds_coordinates(b"".join(struct.pack("<2d", *fix[1:3]) for fix in fixes_of(walk, 1)))
    assert_holds_no_coordinate(tmp_path, printed)


@pytest.mark.slow
def test_a_time_lapse_is_dropped_for_its_clock(walk, tmp_path):
    write_video(tmp_path / "fast.mp4", (walk.render(t) for t in np.arange(0, 30, 0.4)), 10)
    packets = gpmf_packets([fix._replace(t=fix.t / 4) for fix in fixes_of(walk, 2.5)])
    file = with_track(tmp_path / "fast.mp4", tmp_path / "walk.mp4", packets)
    assert seconds_of(solve(file, settings=resolve_settings(NO_MODELS)).screened().spans, "wrong_clock") > 7


def test_the_gopro_walk_has_the_speed_of_its_gps(footage):
    [segment] = solve(footage / "walks/gopro_hero7_path.mp4", settings=resolve_settings(NO_MODELS)).screened().segments
    assert segment.scale_source == "gps"
    assert np.hypot(segment.x[-1], segment.y[-1]) / np.ptp(segment.t) == pytest.approx(1.77, rel=0.03)


@pytest.mark.parametrize("is_remote", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_gpx_of_a_video_has_its_name(request, tmp_path, is_remote):
    store = Store.at(root := request.getfixturevalue("s3") if is_remote else str(tmp_path))
    for name in "a.1.mp4", "a.1.gpx", "B.MP4", "B.GPX", "c.mp4", "other.gpx", "inner/a.1.mp4":
        store.put(name, b"x", via="part")
    for given, expected in (root, ["b.gpx", "a.1.gpx", None, None]), (f"{root}/a.1.mp4", ["a.1.gpx"]):
        assert [source.gpx and source.gpx.name.lower() for source in find_sources([given])] == expected
    assert misnamed_gpx_files(find_sources([root])) == ["other.gpx"]
