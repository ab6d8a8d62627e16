"""The tracker's kernels, against OpenCV and against known motion."""

import cv2
import numpy as np
import pytest

from wildnav_data.reconstruct import features, optical_flow
from wildnav_data.reconstruct.settings import ReconstructSettings
from wildnav_data.reconstruct.tracker import Tracker


def texture(width, height):
    coarse = np.random.default_rng(0).integers(0, 255, (height // 6 + 1, width // 6 + 1), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def warped(image, matrix):
    return cv2.warpAffine(
        image, np.array(matrix), image.shape[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )


@pytest.mark.parametrize("width", [16, 17, 150])
def test_corner_strength_agrees_with_opencv(width):
    image = texture(width, 40)
    found, expected = features.corner_strength(image), cv2.cornerMinEigenVal(image, 5)
    assert found[4:-4, 4:-4] == pytest.approx(expected[4:-4, 4:-4], abs=1e-6)


def test_smoothing_agrees_with_opencv_and_pairs_each_row_with_the_next():
    image = texture(70, 40)
    pairs = optical_flow.smoothed(image)
    expected = cv2.GaussianBlur(image.astype(np.float32), (3, 3), optical_flow.BLUR_PX)
    assert pairs[..., 0] / optical_flow.SUBLEVELS == pytest.approx(expected, abs=0.003)
    assert (pairs[:-1, :, 1] == pairs[1:, :, 0]).all()


def test_flow_agrees_with_opencv_up_to_the_edges():
    before = texture(160, 90)
    after = warped(before, [[1, 0, 3.3], [0, 1, -2.1]])
    xy = np.random.default_rng(0).uniform(0, (159, 89), (300, 2)).astype(np.float32)
    found = optical_flow.lucas_kanade(optical_flow.pyramid(before), optical_flow.pyramid(after), xy, xy)
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.1)
    expected, _, _ = cv2.calcOpticalFlowPyrLK(before, after, xy, None, winSize=(8, 8), maxLevel=2, criteria=criteria)
    assert np.mean(np.abs(found - expected).max(axis=1) < 0.02) > 0.97
    assert np.median(found - xy, axis=0) == pytest.approx((3.3, -2.1), abs=0.1)


def test_a_patch_is_followed_through_a_warp_and_a_change_of_light():
    before, matrix = texture(160, 90), np.array([[1.08, 0.04, -5], [-0.03, 1.05, 1]])
    after = optical_flow.smoothed(warped(before, matrix) // 2 + 40)
    xy = np.random.default_rng(0).uniform(20, (140, 70), (50, 2)).astype(np.float32)
    templates, warps, slots = np.zeros((50, optical_flow.TEMPLATE), "f4"), np.zeros((50, 4), "f4"), np.arange(50)
    optical_flow.capture(optical_flow.smoothed(before), xy, slots, templates, warps)
    true = (xy @ matrix[:, :2].T + matrix[:, 2]).astype(np.float32)
    found, fitted, correlation = optical_flow.align(after, true + 0.7, slots, templates, warps)
    assert np.median(np.abs(found - true)) < 0.04 and correlation.min() > 0.95
    assert np.median(fitted, axis=0) == pytest.approx(matrix[:, :2].ravel(), abs=0.02)


@pytest.mark.parametrize("wild", [np.nan, np.inf, -1e9, 1e4])
def test_a_wild_guess_is_lost(wild):
    image, xy = texture(160, 90), np.array([[80, 45]], np.float32)
    pyramid, smooth = optical_flow.pyramid(image), optical_flow.smoothed(image)
    templates, warps, slots = np.zeros((1, optical_flow.TEMPLATE), "f4"), np.zeros((1, 4), "f4"), np.arange(1)
    optical_flow.capture(smooth, xy, slots, templates, warps)
    rough = optical_flow.lucas_kanade(pyramid, pyramid, xy, np.full_like(xy, wild))
    assert optical_flow.align(smooth, rough, slots, templates, warps)[2] == 0


@pytest.mark.parametrize("size", [(32, 8192), (8192, 32)])
def test_a_sliver_of_an_image_has_no_tracks(size):
    tracker = Tracker(*size, ReconstructSettings(pixels=160 * 90))
    for t in (0, 0.1):
        tracker.add(t, texture(*tracker.size), False)
    assert (len(tracker.tracks().t), len(tracker.tracks().xy)) == (2, 0)
