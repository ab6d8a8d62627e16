import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wildnav_data.perceive.blur import blur_heads, thumbnail
from wildnav_format.objects import Detection

NOISE = np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8)


def person(left, top, right, bottom):
    return Detection("person", 0.3, (left / 640, top / 360, right / 640, bottom / 360))


@pytest.mark.parametrize(
    ("body", "head"),
    [
        pytest.param((300, 100, 360, 300), (318, 100, 342, 128), id="standing"),
        pytest.param((300, 110, 325, 180), (306, 100, 318, 114), id="box starts below the head"),
        pytest.param((300, 60, 360, 300), (318, 100, 342, 128), id="arm raised"),
        pytest.param((300, 100, 400, 300), (375, 100, 400, 130), id="leaning"),
        pytest.param((300, 150, 400, 300), (305, 150, 335, 182), id="seated"),
        pytest.param((300, 100, 400, 260), (370, 110, 400, 142), id="riding"),
        pytest.param((200, 280, 420, 330), (390, 295, 420, 325), id="lying"),
        pytest.param((200, 120, 440, 360), (270, 120, 370, 255), id="head and shoulders"),
        pytest.param((250, 200, 364, 360), (250, 200, 364, 360), id="head alone"),
        pytest.param((300, 150, 330, 195), (300, 150, 330, 195), id="head above a crowd"),
        pytest.param((0, 120, 60, 360), (0, 120, 50, 260), id="half a face at the side"),
        pytest.param((580, 0, 640, 360), (580, 20, 640, 340), id="half a face that fills the side"),
        pytest.param((220, 0, 420, 360), (260, 0, 380, 150), id="brow cut off"),
    ],
)
def test_no_detail_is_left_where_the_head_is(body, head):
    left, top, right, bottom = head
    blurred = blur_heads(NOISE, [person(*body)])[top:bottom, left:right].astype(int)
    assert np.abs(np.diff(blurred, axis=0)).max() <= 3


def test_the_rest_of_the_scene_and_the_original_are_untouched():
    original = NOISE.copy()
    blurred = blur_heads(original, [person(300, 100, 360, 300), Detection("car", 0.9, (0, 0, 0.3, 0.9))])
    assert (original == NOISE).all()
    rows, columns = np.nonzero((blurred != NOISE).any(axis=-1))
    assert rows.min() >= 85 and rows.max() <= 170 and columns.min() >= 290 and columns.max() <= 370


def test_different_faces_give_the_same_pixels():
    """So no inverse exists, as it would for a Gaussian blur."""
    faces = np.full((2, 360, 640, 3), 128, np.uint8)
    faces[0, 112:118, 326:329], faces[0, 112:118, 329:332] = 28, 228
    faces[1, 112:115, 326:332], faces[1, 115:118, 326:332] = 228, 28
    first, second = (blur_heads(face, [person(300, 100, 360, 300)]) for face in faces)
    assert (first == second).all()


spans = st.tuples(st.floats(0, 1), st.floats(0, 1)).map(sorted)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(spans, spans, st.integers(1, 90), st.integers(1, 90))
def test_any_box_fits_any_image(columns, rows, width, height):
    detection = Detection("person", 0.5, (columns[0], rows[0], columns[1], rows[1]))
    assert blur_heads(NOISE[:height, :width], [detection]).shape == (height, width, 3)


@pytest.mark.parametrize(("rgb", "shape"), [(NOISE, (90, 160, 3)), (NOISE.transpose(1, 0, 2), (160, 90, 3))])
def test_a_thumbnail_keeps_the_shape_and_no_detail(rgb, shape):
    small = thumbnail(rgb)
    assert small.shape == shape
    assert np.abs(np.diff(small.astype(int), axis=0)).max() <= 2
