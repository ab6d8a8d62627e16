import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wildnav_data.perceive.blur import Detected, anonymized, obscured
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_format.objects import Detection

SETTINGS = PerceiveSettings()
NOISE = np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8)


def found(left, top, right, bottom, category="person", score=0.95):
    return Detection(category, score, (left / 640, top / 360, right / 640, bottom / 360))


def covered(rgb, *detections, settings=SETTINGS):
    return anonymized(Detected(rgb, detections), settings)


def is_smooth(rgb, left, top, right, bottom):
    """Neighbouring pixels of noise differ by 85 on average."""
    return np.abs(np.diff(rgb[top:bottom, left:right].astype(int), axis=0)).max() <= 20


@pytest.mark.parametrize(
    ("body", "face"),
    [
        pytest.param((300, 100, 360, 300), (320, 106, 340, 128), id="standing"),
        pytest.param((300, 110, 335, 220), (311, 102, 323, 116), id="box starts below the head"),
        pytest.param((300, 60, 360, 300), (320, 106, 340, 128), id="arm raised"),
        pytest.param((300, 100, 400, 300), (374, 106, 394, 130), id="leaning"),
        pytest.param((300, 150, 400, 300), (308, 156, 332, 182), id="seated"),
        pytest.param((300, 100, 400, 260), (370, 116, 394, 142), id="riding"),
        pytest.param((200, 280, 420, 330), (394, 292, 420, 314), id="lying"),
        pytest.param((200, 120, 440, 360), (275, 145, 365, 255), id="head and shoulders"),
        pytest.param((250, 200, 364, 360), (260, 225, 354, 360), id="head alone"),
        pytest.param((300, 150, 340, 200), (310, 152, 330, 176), id="head above a crowd"),
        pytest.param((0, 120, 60, 360), (0, 130, 50, 260), id="half a face at the side"),
        pytest.param((140, 0, 500, 360), (230, 40, 410, 260), id="close-up"),
        pytest.param((220, 0, 420, 360), (270, 0, 370, 110), id="brow cut off"),
    ],
)
def test_no_detail_is_left_where_the_face_is(body, face):
    assert is_smooth(covered(NOISE, found(*body)), *face)


def test_the_body_the_scene_and_the_original_are_untouched():
    original = NOISE.copy()
    rows, columns = np.nonzero((covered(original, found(300, 100, 360, 300)) != NOISE).any(axis=-1))
    assert (original == NOISE).all()
    assert rows.min() >= 88 and rows.max() <= 145 and columns.min() >= 295 and columns.max() <= 365


def test_a_face_too_small_to_know_is_left_until_the_image_is_larger():
    far = found(300, 150, 320, 210)
    assert (covered(NOISE, far) == NOISE).all()
    assert is_smooth(covered(np.tile(NOISE, (3, 3, 1)), far), 922, 456, 938, 476)


def test_different_faces_give_the_same_pixels():
    """So no inverse exists, as it would for a Gaussian blur."""
    faces = np.full((2, 360, 640, 3), 128, np.uint8)
    faces[0, 137, 320], faces[0, 138, 320] = 28, 228
    faces[1, 137, 320], faces[1, 138, 320] = 228, 28
    first, second = (covered(face, found(220, 100, 440, 340)) for face in faces)
    assert (first == second).all()


def test_doubtful_boxes_count_together_unless_they_are_grounding_dinos():
    boxes = [found(300 + shift, 100, 360 + shift, 300, score=0.12) for shift in (0, 4)]
    assert (covered(NOISE, boxes[0]) == NOISE).all()
    assert is_smooth(covered(NOISE, *boxes), 320, 106, 340, 128)
    assert (covered(NOISE, *boxes, settings=PerceiveSettings(backend="grounding-dino")) == NOISE).all()


def walker_at(left):
    """A figure of blotches that crosses a grey street, and its box."""
    rgb = np.full_like(NOISE, 128)
    rgb[100:300, left : left + 60] = NOISE[:200, :60] // 2 + cv2.resize(NOISE[:25, :8] // 2, (60, 200))
    return Detected(rgb, [found(left, 100, left + 60, 300)])


@pytest.mark.parametrize("seen", [(True, True), (True, False), (False, True)], ids=["both", "before", "after"])
def test_a_missed_head_is_covered_from_the_neighbours(seen):
    before, after = (walker_at(left) if is_seen else None for left, is_seen in zip((230, 370), seen, strict=True))
    assert is_smooth(anonymized(Detected(walker_at(300).rgb, []), SETTINGS, before, after), 320, 106, 340, 128)


def test_someone_who_looks_different_while_missed_is_covered_between_their_places():
    assert is_smooth(anonymized(Detected(NOISE, []), SETTINGS, walker_at(130), walker_at(470)), 320, 106, 340, 128)


def test_neighbours_add_nothing_for_someone_who_was_found_or_has_left():
    now = walker_at(300)
    assert (anonymized(now, SETTINGS, walker_at(240), walker_at(360)) == anonymized(now, SETTINGS)).all()
    assert (anonymized(Detected(NOISE, []), SETTINGS, walker_at(560)) == NOISE).all()


@pytest.mark.parametrize(
    ("paper", "ink"), [(250, 215), (230, 20), (20, 230), (34, 22)], ids=["washed out", "white", "black", "in the dark"]
)
@pytest.mark.parametrize("category", ["car", "truck", "bus", "motorcycle"])
def test_the_characters_of_a_plate_are_erased_and_a_bollard_in_front_stays(category, paper, ink):
    rgb = np.full_like(NOISE, 90)
    rgb[270:292, 270:370], rgb[200:340, 410:415] = paper, 255
    cv2.putText(rgb, "KA 4718", (282, 286), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (ink,) * 3)
    erased = covered(rgb, found(200, 100, 450, 330, category))
    before, after = (np.abs(np.diff(one[272:290, 275:365].astype(int), axis=1)).sum() for one in (rgb, erased))
    assert after < before / 5
    assert (erased[:, 380:] == rgb[:, 380:]).all()


def test_far_vehicles_and_things_without_plates_are_untouched():
    assert (covered(NOISE, found(300, 150, 350, 185, "car"), found(0, 100, 200, 300, "bicycle")) == NOISE).all()


spans = st.tuples(st.floats(0, 1), st.floats(0, 1)).map(sorted)
boxes = st.builds(lambda x, y: (x[0], y[0], x[1], y[1]), spans, spans)
detections = st.lists(st.builds(Detection, st.sampled_from(["person", "car"]), st.just(0.95), boxes), max_size=2)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(detections, detections, detections, st.integers(1, 200), st.integers(1, 200), st.integers(-3, 3))
def test_any_boxes_fit_any_images(own, before, after, width, height, wider):
    rgb, other = NOISE[:height, :width], NOISE[:height, : max(width + wider, 1)]
    assert anonymized(Detected(rgb, own), SETTINGS, Detected(other, before), Detected(rgb, after)).shape == rgb.shape


@pytest.mark.parametrize(("rgb", "shape"), [(NOISE, (90, 160, 3)), (NOISE.transpose(1, 0, 2), (160, 90, 3))])
def test_an_obscured_image_keeps_the_shape_and_no_detail(rgb, shape):
    small = obscured(rgb)
    assert small.shape == shape
    assert np.abs(np.diff(small.astype(int), axis=0)).max() <= 2
