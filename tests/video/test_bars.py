import cv2
import numpy as np
import pytest

from tests.video.card import card
from tests.video.traits import write_with_trait
from wildnav_data.video.decode import decode
from wildnav_data.video.probe import probe

ROWS, COLUMNS = np.mgrid[-1:1:180j, -1:1:320j]


def day(t):
    return cv2.resize(card(t), (320, 180))


def lit_by(light):
    return lambda t: (day(t) * np.clip(light, 0, 1)[..., None]).astype(np.uint8)


def boxed(image, columns, rows):
    return np.pad(image, ((rows, rows), (columns, columns), (0, 0)))


def subtitled(t):
    return cv2.putText(boxed(day(t), 0, 30), "Rue de Rivoli", (100, 230), 0, 0.5, (255, 255, 255))


def size_of(tmp_path, image_at, keyframe_every=250):
    options = {"g": str(keyframe_every), "crf": "28", "sc_threshold": "0"}
    info = probe(write_with_trait(tmp_path / "a.mp4", image_at, 12, fps=3, options=options))
    return info.width, info.height


CROPPED = {
    "letterbox": lambda t: boxed(day(t), 0, 30),
    "thin letterbox": lambda t: boxed(day(t), 0, 6),
    "wide pillarbox": lambda t: boxed(day(t), 340, 0),
    "box on all sides": lambda t: boxed(day(t), 42, 22),
    "fade-in": lambda t: boxed((day(t) * min(t / 3, 1)).astype(np.uint8), 0, 30),
    "dim": lambda t: boxed(day(t) // 5, 0, 30),
    "subtitles": subtitled,
}
KEPT_WHOLE = {
    "black": lambda t: day(t) * 0,
    "fade-in": lambda t: (day(t) * min(t / 3, 1)).astype(np.uint8),
    "black sky": lit_by(ROWS > -0.3),
    "torch": lit_by(1.2 - 2 * np.hypot(ROWS, COLUMNS)),
    "lit street between black sky and ground": lit_by(1 - 1.6 * abs(ROWS)),
    "tunnel mouth": lit_by(np.hypot(ROWS, COLUMNS) < 0.6),
    "letterboxed opening": lambda t: lit_by((abs(ROWS) < 0.7) | (t > 4))(t),
}


@pytest.mark.parametrize("keyframe_every", [6, 250])
@pytest.mark.parametrize("scene", CROPPED)
def test_bars_are_cut(tmp_path, scene, keyframe_every):
    assert size_of(tmp_path, CROPPED[scene], keyframe_every) == (320, 180)


@pytest.mark.parametrize("scene", KEPT_WHOLE)
def test_darkness_is_not_a_bar(tmp_path, scene):
    assert size_of(tmp_path, KEPT_WHOLE[scene]) == (320, 180)


@pytest.mark.parametrize(("bars", "gain"), [((0, 0), 0.1), ((0, 1 / 6), 1), ((1 / 6, 0), 1)])
def test_a_real_night_keeps_its_image(tmp_path, footage, bars, gain):
    source = footage / "posed" / "night_rain_alley.mp4"
    images = [(frame.rgb(640) * gain).astype(np.uint8) for frame in decode(source, probe(source), 0, 2, 2)]
    info = probe(write_with_trait(tmp_path / "a.mp4", lambda t: images[round(t)], 4, fps=1, bars=bars))
    assert (info.width, info.height) == (640, 360)
