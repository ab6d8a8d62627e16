import numpy as np
import pytest

from wildnav_format.errors import UsageError
from wildnav_sim.degrade import DEGRADATIONS, degrade
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk


@pytest.fixture(scope="module")
def image():
    return Walk.generate(WalkSpec(0, 1, width=320, height=180)).render(0)


@pytest.mark.parametrize("kind", DEGRADATIONS)
def test_damage_is_seeded_and_grows_from_nothing(image, kind):
    results = [next(degrade([image], kind, strength, 3)) for strength in (0, 0.3, 1)]
    none, some, most = (np.abs(result.astype(int) - image).mean() for result in results)
    assert 0 == none < some < most
    assert results[2].dtype == np.uint8
    assert np.array_equal(results[2], next(degrade([image], kind, 1, 3)))


@pytest.mark.parametrize(("kind", "stays"), [("watermark", True), ("fog", True), ("rain", False), ("night", False)])
def test_overlays_stay_put_while_rain_and_noise_change(image, kind, stays):
    assert np.array_equal(*degrade([image, image], kind, 0.7)) == stays


def test_motion_blur_moves_nothing():
    dot = np.zeros((101, 101, 3), np.uint8)
    dot[50, 50] = 255
    for blurred in degrade([dot] * 5, "motion_blur", 1):
        assert np.array_equal(blurred, blurred[::-1, ::-1])


@pytest.mark.parametrize(("kind", "strength"), [("snow", 0.5), ("rain", 2)])
def test_wrong_calls_are_refused(kind, strength):
    with pytest.raises(UsageError):
        degrade([], kind, strength)
