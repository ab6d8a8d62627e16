from functools import partial

import numpy as np
import pytest

from tests.reconstruct.gps_walks import HOME_DEG, received
from tests.telemetry.written import camm_packets, gpmf_packets, gps9, gpx_text, with_track
from wildnav_data.telemetry.embedded import read_embedded
from wildnav_data.telemetry.fixes import Fix, relative_fixes
from wildnav_data.telemetry.gpmf import gpmf_fixes
from wildnav_data.telemetry.gpx import read_gpx
from wildnav_format.errors import SourceError
from wildnav_sim.encode import write_video

T = np.arange(80) / 10
FIXES = received(T, 1.4 * T + 0j, np.random.default_rng(0), 0, 0, 0)
FORMATS = {"GPS5": gpmf_packets, "GPS9": partial(gpmf_packets, stream=gps9), "CAMM": camm_packets}


def blank(path, seconds=8):
    write_video(path, [np.zeros((32, 32, 3), np.uint8)] * 2 * seconds, 2)
    return path


def embedded(tmp_path, packets, seconds=8):
    return relative_fixes(
        read_embedded(with_track(blank(tmp_path / "a.mp4", seconds), tmp_path / "b.mp4", packets), 0)[0]
    )


@pytest.mark.parametrize("name", FORMATS)
def test_a_track_gives_times_metres_speeds_and_the_clock(tmp_path, name):
    fixes = embedded(tmp_path, FORMATS[name](FIXES))
    assert fixes.t == pytest.approx(T)
    assert fixes.position_m == pytest.approx(1.4 * T, abs=0.03)
    assert fixes.speed_mps == pytest.approx(1.4, abs=0.001)
    assert fixes.error_m == pytest.approx(3.75)
    assert fixes.clock_s[::10] == pytest.approx(T[::10], abs=0.002)


def test_camm_may_give_positions_alone(tmp_path):
    fixes = embedded(tmp_path, camm_packets(FIXES, kind=5))
    assert fixes.position_m == pytest.approx(1.4 * T, abs=0.03)
    assert np.isnan([fixes.speed_mps, fixes.clock_s]).all()


@pytest.mark.parametrize("quality", [{"lock": 0}, {"dop": 9.0}])
@pytest.mark.parametrize("name", FORMATS)
def test_fixes_without_a_lock_or_precision_are_left_out(tmp_path, name, quality):
    assert embedded(tmp_path, FORMATS[name](FIXES, **quality)) is None


def test_a_gopro_track_copied_onto_a_sped_up_video_shows_in_its_clock(tmp_path):
    fixes = embedded(tmp_path, gpmf_packets(FIXES), seconds=4)
    assert fixes.clock_s[70] / fixes.t[70] == pytest.approx(2)


def test_other_data_and_plain_videos_have_no_fixes_but_their_date(tmp_path):
    video = blank(tmp_path / "a.mp4")
    other = with_track(video, tmp_path / "b.mp4", [(0, 1, b"other data")], creation_time="2023-11-14T22:13:20Z")
    assert [read_embedded(path, 0) for path in (video, other)] == [([], None), ([], 1.7e9)]


@pytest.mark.parametrize("name", ["GPS5", "GPS9"])
def test_a_damaged_payload_never_raises(name):
    payload, rng = FORMATS[name](FIXES)[0][2], np.random.default_rng(0)
    for at in range(len(payload)):
        for damaged in payload[:at], payload[:at] + rng.bytes(2) + payload[at + 2 :]:
            assert all(0 <= fix.t < 1 for fix in gpmf_fixes(damaged, 0, 1))


def test_a_real_gopro_file(footage):
    fixes = relative_fixes(read_embedded(footage / "walks/gopro_hero7_path.mp4", 0)[0])
    assert fixes.speed_mps.mean() == pytest.approx(1.78, abs=0.01)
    assert abs(fixes.position_m[-1]) == pytest.approx(20, abs=0.3)
    assert np.nanmax(fixes.clock_s) == pytest.approx(9.955)


def test_metres_are_right_across_the_date_line_and_say_nothing_of_north():
    east, north = ([Fix(0, 0.001, 179.9995), Fix(1, *there)] for there in ((0.001, -179.9995), (0.002, 179.9995)))
    assert relative_fixes(east).position_m == pytest.approx([0, 111.32], abs=0.01)
    assert relative_fixes(north).position_m == pytest.approx([0, 110.57], abs=0.01)


GPX = gpx_text(FIXES[::10])


@pytest.mark.parametrize(
    "data",
    [
        GPX.encode(),
        GPX.replace("\n", "\r\n").encode("utf-8-sig"),
        GPX.replace("UTF-8", "UTF-16").encode("utf-16"),
        GPX.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        GPX.replace("GPX/1/1", "GPX/1/0").replace("Z<", "<").encode(),
        GPX.replace(' xmlns="http://www.topografix.com/GPX/1/1"', "")
        .replace("T22", "T23")
        .replace("Z<", ".0+01:00<")
        .encode(),
        GPX.replace("</trkseg>", '</trkseg><trkseg><trkpt lat="1" lon="1"/></trkseg>').encode(),
    ],
    ids=["plain", "Notepad", "UTF-16", "Latin-1", "1.0 without a zone", "local time", "a point without a time"],
)
def test_gpx_as_apps_write_it(tmp_path, data):
    (path := tmp_path / "walk.gpx").write_bytes(data)
    fixes = relative_fixes(read_gpx(path))
    assert fixes.t == pytest.approx(1.7e9 + np.arange(8), abs=0.001)
    assert fixes.position_m == pytest.approx(1.4 * np.arange(8), abs=0.03)


@pytest.mark.parametrize(("creator", "error_m"), [("OsmAnd+ 4.2.7", 8), ("Locus Map, Android", 8), ("GPSLogger", 20)])
def test_some_apps_hdop_is_in_metres(tmp_path, creator, error_m):
    text = GPX.replace("<gpx ", f'<gpx creator="{creator}" ').replace("</time>", "</time><hdop>8</hdop>")
    (path := tmp_path / "walk.gpx").write_text(text, encoding="utf-8")
    assert {fix.error_m for fix in read_gpx(path)} == {error_m}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        (GPX[:400], r"not well-formed XML \(.*line \d+"),
        (GPX.replace("trkpt", "rtept"), "no track points"),
        (GPX.replace("time>", "cmt>"), "have no times"),
        (GPX.replace("48.", "48,"), "the lat of track point 1 is not a number"),
        (GPX.replace("48.", "148."), "the lat of track point 1 is not a number up to 90"),
        (GPX.replace("2023-11-14T22:13:22", "14/11/2023 22:13:22"), "the time of track point 3 is not written like"),
    ],
    ids=range(7),
)
def test_a_malformed_gpx_gets_its_cause_and_no_coordinate(tmp_path, text, cause):
    (path := tmp_path / "walk.gpx").write_text(text, encoding="utf-8")
    with pytest.raises(SourceError, match=f"its GPX file walk.gpx: .*{cause}") as raised:
        read_gpx(path)
    assert not any(str(degrees)[3:6] in str(raised.value) for degrees in HOME_DEG)
