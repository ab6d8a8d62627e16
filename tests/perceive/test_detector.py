"""The default detector, with its real weights."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.harness.faces import MAX_DETAIL, detail_left
from wildnav_data.perceive.blur import Detected, anonymized
from wildnav_data.perceive.detector import candidates, confident, load_detector
from wildnav_data.perceive.resize import input_size_px
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.video.decode import decode
from wildnav_data.video.probe import probe
from wildnav_format.objects import Detection

SETTINGS = PerceiveSettings()


@pytest.fixture(scope="module")
def detector(models_folder):
    return load_detector(SETTINGS, models_folder)


def image(path, second):
    return next(decode(path, probe(path), second, second + 1, 1)).rgb(640)


@pytest.fixture(scope="module")
def hiker(footage):
    return image(footage / "reject/backward_facing_hikers.m4v", 2)


WALKER_PX = (186, 107, 266, 292)
"""Model-labelled, by the same weights in fp32 at 960 px."""


@pytest.mark.parametrize(
    "window",
    [(0, 0, 640, 360), (150, 0, 352, 360), (80, 0, 560, 360), (0, 90, 640, 310)],
    ids=["landscape", "portrait", "4:3", "wide"],
)
def test_a_box_is_true_in_images_of_any_shape(detector, footage, window):
    left, top, right, bottom = window
    rgb = image(footage / "reject/tripod_pedestrians.mp4", 5)[top:bottom, left:right]
    people = [one.box for one in confident(detector.detect(rgb), SETTINGS) if one.category == "person"]
    boxes_px = np.multiply(people, (right - left, bottom - top) * 2) + (left, top) * 2
    assert np.abs(boxes_px - WALKER_PX).max(axis=1).min() <= 8


def test_a_face_is_wiped_however_much_of_the_person_shows(detector, hiker):
    for left, top, right, bottom in [(0, 0, 640, 360), (240, 80, 400, 170), (319, 90, 479, 180)]:
        crop = hiker[top:bottom, left:right]
        blurred = hiker.copy()
        blurred[top:bottom, left:right] = anonymized(Detected(crop, detector.detect(crop)), SETTINGS)
        assert detail_left(hiker, blurred, np.array([317, 123, 332, 144])) < MAX_DETAIL


def test_cars_in_a_very_wide_image(detector, footage):
    found = confident(detector.detect(image(footage / "posed/kitti_00.mp4", 0)), SETTINGS)
    assert "car" in {one.category for one in found}


def test_threads_get_the_same_answers_and_only_people_are_doubtful(detector, footage):
    crowd = image(footage / "posed/crowd_sidewalk.mp4", 3)
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(detector.detect, [crowd, crowd])
    assert first == second
    assert {one.category for one in first if one.score < SETTINGS.label_score} == {"person"}


@pytest.mark.parametrize("shape", [(360, 640, 3), (2, 640, 3), (16, 16, 3)])
def test_a_blank_image_has_no_objects(detector, shape):
    assert confident(detector.detect(np.zeros(shape, np.uint8)), SETTINGS) == []


def test_a_prepared_model_runs_without_torch_or_the_hub(detector, models_folder):
    program = """if True:
        import pathlib, sys, numpy
        from wildnav_data.perceive.detector import PerceiveSettings, load_detector
        load_detector(PerceiveSettings(), pathlib.Path(sys.argv[1])).detect(numpy.zeros((90, 160, 3), numpy.uint8))
        print(*sys.modules)
    """
    modules = subprocess.check_output([sys.executable, "-c", program, models_folder], text=True).split()
    assert {"onnxruntime", "torch", "transformers", "huggingface_hub"} & set(modules) == {"onnxruntime"}


@pytest.mark.parametrize("aspect", [16 / 9, 9 / 16, 4 / 3, 3 / 4, 3 / 2, 1, 2, 2.35, 9 / 19.5, 3.3])
def test_every_shape_costs_about_the_same_and_is_barely_stretched(aspect):
    width, height = input_size_px(aspect, 384 * 216, 32)
    assert width * height == pytest.approx(384 * 216, rel=0.2)
    assert width / height == pytest.approx(aspect, rel=0.05)


def test_confident_keeps_each_sure_object_once():
    rider = Detection("person", 0.99, (0.1, 0.1, 0.3, 0.9))
    bicycle = Detection("bicycle", 0.95, (0.1, 0.2, 0.3, 0.9))
    companion = Detection("person", 0.92, (0.2, 0.1, 0.4, 0.9))
    again = Detection("person", 0.9, (0.11, 0.12, 0.3, 0.9))
    doubtful = Detection("person", 0.4, (0.6, 0.1, 0.8, 0.9))
    car, truck = Detection("car", 0.91, (0.5, 0.4, 0.9, 0.7)), Detection("truck", 0.9, (0.5, 0.4, 0.9, 0.72))
    found = confident([doubtful, truck, car, again, companion, bicycle, rider], SETTINGS)
    assert found == [rider, bicycle, companion, car]


def test_a_likely_vehicle_is_labelled_if_it_is_near_and_a_likely_person_if_in_a_crowd():
    near, far = Detection("car", 0.85, (0.8, 0.5, 1, 0.9)), Detection("car", 0.85, (0.7, 0.5, 0.75, 0.55))
    *company, likely = (Detection("person", 0.99 - i / 17, (i / 8, 0.3, i / 8 + 0.1, 0.8)) for i in (0, 0.9, 1.5, 3))
    hint, wheel = Detection("dog", 0.2, (0.6, 0.7, 0.65, 0.8)), Detection("car", 0.8, (0.85, 0.7, 0.95, 0.9))
    assert candidates([near, far, likely, hint, wheel], PerceiveSettings()) == ([near], [far, likely])
    assert candidates([*company, likely], PerceiveSettings()) == ([*company, likely], [])
