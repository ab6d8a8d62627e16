import numpy as np
import pytest

from wildnav_data.reconstruct.calibration import calibrate
from wildnav_data.reconstruct.solution import LensEvidence
from wildnav_format.camera import Lens
from wildnav_format.errors import SourceError

ASPECT = 16 / 9


def evidence(start_s, end_s, fov_deg, error=0.02):
    information = np.diag([error**-2, 1e4, 1e4, 1e4])
    return LensEvidence(start_s, end_s, information, information @ Lens.from_fov(ASPECT, fov_deg).parameters)


def fovs(runs, times, given=None):
    calibration = calibrate(runs, ASPECT, given)
    return [calibration.at(t).lens.fov_deg for t in times]


def test_a_straight_shot_borrows_the_lens_of_one_that_turns():
    assert fovs([evidence(0, 50, 70, error=0.4), evidence(51, 80, 95)], [10, 60]) == pytest.approx([95, 95], abs=0.5)


def test_a_shot_with_another_lens_gets_its_own_even_when_one_is_given():
    runs = [evidence(0, 50, 70), evidence(51, 70, 105), evidence(71, 99, 70)]
    assert fovs(runs, [10, 60, 80]) == pytest.approx([70, 105, 70], abs=0.5)
    assert fovs(runs, [10, 60, 80], given=72) == pytest.approx([72, 105, 72], abs=0.5)


def test_one_wild_clip_does_not_move_a_long_shot():
    runs = [evidence(60 * i - 4, 60 * i + 64, 30 if i == 2 else 80) for i in range(6)]
    assert fovs(runs, [10, 150]) == pytest.approx([80, 80], abs=0.5)


def test_a_given_angle_is_refused_only_on_clear_evidence():
    assert fovs([evidence(0, 20, 45, error=0.5)], [1], given=75) == pytest.approx([75])
    with pytest.raises(SourceError, match=r"given as 75°.*about 45°"):
        calibrate([evidence(0, 20, 45)], ASPECT, 75)
