import math
from dataclasses import replace

import numpy as np
import pytest

from wildnav_data.reconstruct.calibration import calibrate
from wildnav_data.reconstruct.solution import LensChange, LensEvidence, Zoom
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


def zoomed(run, from_deg, to_deg):
    zoom = math.log(Lens.from_fov(ASPECT, to_deg).focal / Lens.from_fov(ASPECT, from_deg).focal)
    return replace(run, change=LensChange(zoom, 0.04))


@pytest.mark.parametrize("switch_s", [10, 50])
def test_a_straight_part_gets_its_lens_from_the_zoom_that_leads_to_a_turn(switch_s):
    runs = [evidence(0, switch_s, 70, error=5), zoomed(evidence(switch_s + 1, 60, 60), 90, 60)]
    assert fovs(runs, [5, 55]) == pytest.approx([90, 60], abs=2)
    assert calibrate(runs, ASPECT, None).at(5).focal_error < 0.15


def test_a_given_angle_goes_to_the_side_of_a_zoom_that_it_fits():
    runs = [evidence(0, 15, 90), zoomed(evidence(16, 60, 60), 90, 60)]
    assert fovs(runs, [5, 55], given=92) == pytest.approx([92, 60], abs=1)


def test_a_borrowed_lens_is_doubted_unless_the_shot_bears_it_out():
    runs = [evidence(0, 50, 95), evidence(51, 70, 70, error=5), evidence(71, 90, 95)]
    main, straight, turning = (calibrate(runs, ASPECT, None).at(t).focal_error for t in (10, 60, 80))
    assert straight > 1.5 * max(main, turning)


def test_a_zoom_that_is_only_suspected_counts_as_an_error():
    suspect, usual = (calibrate([replace(evidence(0, 60, 80), wander=by)], ASPECT, None).at(5) for by in (0.2, 0.03))
    assert suspect.focal_error > 0.15
    assert suspect.zoom_error(np.array([5])) > 0.15 > 0.01 > usual.zoom_error(np.array([5]))


def test_a_slower_zoom_is_doubted_further_beyond_its_end_even_in_the_next_clip():
    def errors(rate_per_s):
        runs = [replace(evidence(0, 40, 80), zooms=(Zoom(40, 58, rate_per_s),)), evidence(60, 120, 80)]
        return calibrate(runs, ASPECT, None).at(90).zoom_error(np.array([65, 110]))

    assert errors(0.02)[0] > 0.15
    assert max(errors(0.02)[1], *errors(0.3)) < 0.01


def test_no_lens_is_borrowed_across_a_zoom_of_unknown_size():
    runs = [evidence(0, 50, 95), replace(evidence(70, 90, 70, error=5), change=LensChange(0, math.inf))]
    assert calibrate(runs, ASPECT, None).at(80).focal_error > 0.2
