import numpy as np
import pytest

from wildnav_data.reconstruct.gait import gait


def cadences(cadence_hz, step=0.5, bob=0.008, sway=0.01, rate_hz=10, noise=0.001):
    """Of a camera that goes round a wide bend. Lengths are in camera heights."""
    t = np.arange(0, 20, 1 / rate_hz)
    heading = np.exp(0.05j * t)
    ground = np.cumsum(heading) * step * cadence_hz / rate_hz + 1j * heading * sway * np.sin(np.pi * cadence_hz * t)
    centres = np.stack([ground.real, ground.imag, bob * np.cos(2 * np.pi * cadence_hz * t)], axis=1)
    centres += np.random.default_rng(0).normal(0, noise, centres.shape)
    return gait(t, np.diff(centres, axis=0), np.tile([0.0, 0, 1], (len(t), 1)), np.ones(len(t), bool))[0][5:-5]


@pytest.mark.parametrize("cadence_hz", [0.85, 1.3, 1.8, 2.9])
def test_steps_are_found_from_slow_motion_to_a_run(cadence_hz):
    assert cadences(cadence_hz) == pytest.approx(cadence_hz, rel=0.04)


@pytest.mark.parametrize("cadence_hz", [1.6, 2.4])
def test_at_four_frames_a_second_the_sway_tells_a_cadence_from_its_alias(cadence_hz):
    assert cadences(cadence_hz, rate_hz=4) == pytest.approx(cadence_hz, rel=0.04)
    assert not cadences(cadence_hz, rate_hz=4, sway=0).any()


def test_the_sway_vouches_for_a_bob_that_noise_half_hides():
    with_sway, without = (cadences(1.7, bob=0.004, sway=sway, noise=0.004) for sway in (0.02, 0))
    assert np.mean(np.abs(with_sway - 1.7) < 0.1) > 0.8 > 0.4 > np.mean(without > 0)


@pytest.mark.parametrize("slowed", [1, 1.5])
def test_a_car_that_bounces_on_its_springs_has_no_gait(slowed):
    assert not cadences(1.8 / slowed, step=3, bob=0.004, sway=0, noise=0.0002).any()


def test_a_drone_that_jitters_has_no_gait():
    assert not cadences(1.8, bob=0, sway=0, noise=0.003).any()
