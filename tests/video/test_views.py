"""Stereo pairs, blurred fills and panoramas, and the plain views that look most like them."""

import struct
from fractions import Fraction
from functools import cache

import cv2
import numpy as np
import pytest

from benchmarks.harness.edits import blurred_fill
from tests.builder.tour import Project
from tests.cli.command import table
from tests.video.traits import write_with_trait
from wildnav_data.video.decode import decode
from wildnav_data.video.info import WHOLE
from wildnav_data.video.probe import probe
from wildnav_format.errors import SourceError
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

ROWS, COLUMNS = np.mgrid[:180, :320].astype(np.float32)


@cache
def walk():
    return Walk.generate(WalkSpec(1, 16, fov_deg=75, camera_height_m=1.5, width=320, height=180, fps=10, stops=False))


@cache
def street(t):
    return walk().render(2 * t)


def pair(axis, squeezed=False, eye=street):
    """The nearer the ground, the further the second eye sees it to the side."""

    def image_at(t):
        other = cv2.remap(
            street(t), COLUMNS + (ROWS - 90).clip(0) / 9, ROWS, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        both = np.concatenate([eye(t), other if eye is street else eye(t)], axis)
        return cv2.resize(both, (320, 180), interpolation=cv2.INTER_AREA) if squeezed else both

    return image_at


def boxed(image_at, columns, rows):
    return lambda t: np.pad(image_at(t), ((rows, rows), (columns, columns), (0, 0)))


def panorama(t):
    """Of solid noise, as seen from within."""
    longitude, latitude = np.meshgrid(np.linspace(-np.pi, np.pi, 512, endpoint=False), np.linspace(-1.565, 1.565, 256))
    rays = np.dstack(
        [np.cos(latitude) * np.cos(longitude + t), np.cos(latitude) * np.sin(longitude + t), np.sin(latitude)]
    )
    waves = np.random.default_rng(0).normal(0, 15, (3, 16))
    return np.dstack([(128 + 14 * np.sin(rays @ waves).sum(axis=2)).clip(0, 255).astype(np.uint8)] * 3)


def written(tmp_path, image_at, **changes):
    return write_with_trait(tmp_path / "a.mp4", image_at, 5, fps=1, **{"options": {"g": "1", "crf": "26"}} | changes)


def error_of(path, expected):
    (frame,) = decode(path, probe(path), 3, 4, 1)
    shown, grey = frame.rgb(160), frame.grey(80, 45)
    assert shown.shape[1] / shown.shape[0] == pytest.approx(expected.shape[1] / expected.shape[0], rel=0.04)
    expected = cv2.resize(expected, (80, 45), interpolation=cv2.INTER_AREA).astype(int)
    shown = cv2.resize(shown, (80, 45), interpolation=cv2.INTER_AREA)
    return max(abs(shown - expected).mean(), abs(grey - expected @ [0.21, 0.72, 0.07]).mean())


PAIRS = {
    "side by side": (pair(1), {}),
    "side by side, half width": (pair(1, True), {}),
    "top and bottom": (pair(0), {}),
    "top and bottom, half height": (pair(0, True), {}),
    "stored on its side": (pair(1), {"turn_deg": 90}),
    "stored upside down": (pair(0), {"turn_deg": 180}),
    "letterboxed": (boxed(pair(1), 0, 90), {}),
    "pillarboxed": (boxed(pair(1), 60, 0), {}),
    "after a title": (lambda t: pair(1)(t) if t else cv2.resize(street(0), (640, 180)), {}),
    "declared": (pair(1, True), {"options": {"x264-params": "frame-packing=3"}}),
}


@pytest.mark.parametrize("case", PAIRS)
def test_a_stereo_pair_gives_one_eye(tmp_path, case):
    image_at, changes = PAIRS[case]
    assert error_of(written(tmp_path, image_at, **changes), street(3)) < 5


def test_eyes_of_no_usual_shape_are_refused(tmp_path):
    with pytest.raises(SourceError, match="stereo pair"):
        probe(written(tmp_path, pair(1, eye=lambda t: street(t)[:, 70:250])))


@pytest.mark.parametrize("turned", [False, True])
def test_a_blurred_fill_is_cut(tmp_path, turned):
    def turn(image):
        return np.ascontiguousarray(image.swapaxes(0, 1)) if turned else image

    path = written(tmp_path, lambda t: turn(blurred_fill().frame(street(t), t)))
    assert error_of(path, turn(street(3)[:, 111:209])) < 6


def test_a_fill_that_was_left_with_the_portraits_shape_is_not_squeezed(tmp_path):
    def squeezed(t):  # as it is displayed
        return cv2.resize(blurred_fill().frame(street(t), t), (304, 540))

    info = probe(written(tmp_path, squeezed, pixel_aspect=Fraction(19, 60)))
    assert info.width / info.height == pytest.approx(9 / 16, rel=0.05)


def out_of_focus(t):
    blurred = np.clip((abs(COLUMNS - 160) - 40) / 20, 0, 1)[..., None]
    return (street(t) * (1 - blurred) + cv2.GaussianBlur(street(t), (0, 0), 4) * blurred).astype(np.uint8)


PLAIN = {
    "street": (street, {}),
    "symmetric street": (lambda t: np.hstack([street(t)[:, :160], street(t)[:, 159::-1]]), {}),
    "shallow focus": (out_of_focus, {}),
    "fog": (lambda t: street(t) // 8 + 180, {}),
    "night": (lambda t: street(t) // 6, {}),
    "twice as wide as high": (lambda t: street(t)[:160], {}),
    "one eye, still declared a pair": (street, {"options": {"x264-params": "frame-packing=3"}}),
}


@pytest.mark.parametrize("case", PLAIN)
def test_a_plain_view_is_left_whole(tmp_path, case):
    image_at, changes = PLAIN[case]
    info = probe(written(tmp_path, image_at, **changes))
    assert (info.layout.crop, info.is_panorama) == (WHOLE, False)


@pytest.mark.parametrize("image_at", [panorama, pair(0, eye=panorama), boxed(panorama, 0, 16)])
def test_a_panorama_is_recognised(tmp_path, image_at):
    assert probe(written(tmp_path, image_at)).is_panorama


def declare_projection(path, kind, content):
    """Adds a Spherical Video V2 box to the sample description of a file whose index comes last."""

    def box(name, body):
        return struct.pack(">I4s", 8 + len(body), name) + body

    added = box(b"sv3d", box(b"svhd", bytes(5)) + box(b"proj", box(b"prhd", bytes(16)) + box(kind, content)))
    data = bytearray(path.read_bytes())
    for name in b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1":
        start = data.rindex(name) - 4
        end = start + int.from_bytes(data[start : start + 4])
        data[start : start + 4] = (end - start + len(added)).to_bytes(4)
    path.write_bytes(data[:end] + added + data[end:])
    return path


@pytest.mark.parametrize(
    ("kind", "content", "image_at", "is_panorama"),
    [
        (b"cbmp", bytes(12), street, True),
        (b"equi", bytes(20), lambda t: np.ascontiguousarray(panorama(t)[:, :400]), True),
        (b"equi", bytes(20), street, False),  # a flat view that was exported with its source's tags
    ],
)
def test_a_declared_panorama_needs_no_seam(tmp_path, kind, content, image_at, is_panorama):
    assert probe(declare_projection(written(tmp_path, image_at), kind, content)).is_panorama == is_panorama


def test_a_panorama_is_dropped_for_what_it_is(tmp_path):
    project = Project(tmp_path, tmp_path)
    project.build(write_with_trait(tmp_path / "a.mp4", lambda t: panorama(t / 20), 2, fps=5))
    assert [(row["start_s"], row["end_s"], row["verdict"]) for row in table(project.rows(), "spans")] == [
        (0, 2, "panoramic")
    ]


@pytest.mark.slow
def test_of_the_real_footage_only_the_panorama_is_not_plain(footage):
    files = [path for path in footage.glob("*/*.m[p4][4v]") if path.parent.name != "formats"]
    odd = {path.name for path in files if (info := probe(path)).is_panorama or info.layout.crop != WHOLE}
    assert odd == {"equirectangular_walk.mp4"}
