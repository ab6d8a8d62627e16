"""Made-up odometry and GPS of the simulator's routes, without rendering them."""

from dataclasses import fields, replace

import numpy as np
from scipy.signal import lfilter

from wildnav_data.reconstruct.motion import Motion
from wildnav_data.telemetry.fixes import Fix

HOME_DEG = (48.137154, 11.576124)


def odometry(t, path_m, height_m, rng):
    """Its heading drifts by some degrees a minute."""
    steps = np.diff(path_m, prepend=path_m[0]) / height_m * np.exp(1j * np.cumsum(rng.normal(0, 0.002, len(t))))
    blank = Motion(*(np.zeros(len(t)) for _ in fields(Motion)))
    return replace(blank, t=t, step_forward=steps.real, step_left=steps.imag, still=np.abs(steps) < 0.005)


def received(t, path_m, rng, drift_m=2.0, jitter_m=0.3, speed_noise_mps=None):
    """A fix at each time. The drift is along each axis, and is forgotten in a minute."""

    def noise():
        return rng.normal(size=len(t)) + 1j * rng.normal(size=len(t))

    kept = np.exp(-np.median(np.diff(t)) / 60)
    drift = lfilter([np.sqrt(1 - kept**2)], [1, -kept], noise(), zi=kept * noise()[:1])[0]
    position_m = path_m * np.exp(2j) + drift_m * drift + jitter_m * noise()
    latitude, longitude = HOME_DEG[0] + position_m.imag / 111_193, HOME_DEG[1] + position_m.real / 74_427
    speed_mps = np.abs(np.gradient(path_m, t) + (np.nan if speed_noise_mps is None else speed_noise_mps) * noise())
    return [
        Fix(*row) for row in zip(t, latitude, longitude, np.full(len(t), np.nan), speed_mps, t + 1.7e9, strict=True)
    ]


def route(rng, duration_s, turns=True):
    """Times at 10 Hz and metres, with a corner or a stop about every 25 s."""
    t = np.arange(0, duration_s, 0.1)
    speed_mps, yaw = rng.uniform(0.9, 1.7) * (1 + 0.04 * np.sin(t / 9 + rng.uniform(0, 6))), np.zeros(len(t))
    for at_s in np.cumsum(rng.uniform(12, 38, int(duration_s / 12))) if turns else ():
        if rng.random() < 0.25:
            speed_mps *= np.clip(np.abs(t - at_s) - rng.uniform(1, 4), 0, 1)
        else:
            yaw += rng.choice([-1, 1]) * rng.choice([np.pi / 2, rng.uniform(0.3, 1.8)]) * np.clip((t - at_s) / 3, 0, 1)
    return t, np.cumsum(0.1 * speed_mps * np.exp(1j * yaw))
