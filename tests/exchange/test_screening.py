import numpy as np
import pytest

from wildnav_data.exchange.importing.recording import CameraPath, Survey, keys_by_second
from wildnav_data.exchange.importing.screening import screen
from wildnav_data.screen.settings import ScreenSettings
from wildnav_format.camera import Lens

SECONDS = 50
RATES_HZ = [1, 4, 30]


def spans_of(rate_hz, speed=lambda t: 1, turn=lambda t: 0.05, change=lambda path: None, lever_m=0, images=None):
    """`speed` is along the heading, or if complex also across it. `change` edits the arrays, or returns a mask."""
    t = np.arange(SECONDS * rate_hz + 1) / rate_hz
    yaw = np.append(0, np.cumsum(np.broadcast_to(turn(t), t.shape))[:-1]) / rate_hz
    place = np.append(0, np.cumsum(speed(t) * np.exp(1j * yaw))[:-1]) / rate_hz + lever_m * np.exp(1j * yaw)
    values = {"t": t, "x": place.real, "y": place.imag, "yaw": yaw, "z": 0 * t, "pitch_rad": 0 * t, "roll_rad": 0 * t}
    kept = change(values)
    path = CameraPath(**{name: value if kept is None else value[kept] for name, value in values.items()})
    image_t = t if images is None else t[images(t)]
    keys = keys_by_second(image_t, np.arange(len(image_t))[:, None], SECONDS)
    survey = Survey(path, Lens.from_fov(1.5, 80), 0.5, (60, 40), rate_hz, SECONDS, keys)
    segments, spans = screen(survey, keys, "robot", ScreenSettings())
    assert [(s.t[0], s.x[0], s.yaw[0]) for s in segments] == [(s.start_s, 0, 0) for s in spans if s.verdict == "kept"]
    return [(span.verdict, span.start_s, span.end_s) for span in spans]


def during(t):
    return (t >= 20) & (t < 25)


def shift(name, amount):
    def change(path):
        path[name][path["t"] > 20.1] += amount

    return change


def heading_reset(path):
    after, place = path["t"] > 20.1, path["x"] + 1j * path["y"]
    turned = place[after][0] + (place[after] - place[after][0]) * np.exp(1.5j)
    path["x"][after], path["y"][after] = turned.real, turned.imag
    path["yaw"][after] += 1.5


def lost_and_found(path):
    for name in ("x", "y", "yaw"):
        path[name][during(path["t"])] = path[name][path["t"] == 20]


def upside_down(path):
    path["roll_rad"][during(path["t"])] = np.pi


def climbing(path):
    path["z"] += 0.6 * np.clip(path["t"] - 20, 0, 5)


FAULTS = {
    "gap": ("bad_poses", 19, 25, {"change": lambda path: ~during(path["t"])}),
    "jump": ("bad_poses", 20, 21, {"change": shift("y", 2.5)}),
    "reset": ("bad_poses", 20, 21, {"change": shift("x", -17)}),
    "heading jump": ("bad_poses", 20, 21, {"change": heading_reset}),
    "frozen": ("bad_poses", 20, 25, {"change": lost_and_found}),
    "no images": ("missing_frames", 20, 25, {"images": lambda t: ~((t > 19.5) & (t < 24.5))}),
    "reversing": ("backward", 20, 25, {"speed": lambda t: np.where(during(t), -0.4, 0.4)}),
    "sideways": ("looking_away", 20, 25, {"speed": lambda t: np.where(during(t), 0.5j, 0.5)}),
    "upside down": ("looking_away", 20, 25, {"change": upside_down}),
    "stairs": ("stairs", 20, 25, {"change": climbing}),
}


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("fault", FAULTS)
def test_only_the_bad_interval_is_dropped(fault, rate_hz):
    verdict, start_s, end_s, arguments = FAULTS[fault]
    assert spans_of(rate_hz, **arguments) == [("kept", 0, start_s), (verdict, start_s, end_s), ("kept", end_s, SECONDS)]


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_waiting_and_turning_on_the_spot_are_kept(rate_hz):
    stopping = {"speed": lambda t: 1.0 * ~during(t), "turn": lambda t: 0.8 * during(t), "lever_m": 0.4}
    assert spans_of(rate_hz, **stopping) == [("kept", 0, SECONDS)]


def test_noise_is_no_jump():
    def noisy(path):
        rng = np.random.default_rng(0)
        for name, spread in [("t", 0.004), ("x", 0.01), ("y", 0.01), ("yaw", 0.01)]:
            path[name][1:-1] += rng.normal(0, spread, len(path["t"]) - 2)

    assert spans_of(30, change=noisy) == [("kept", 0, SECONDS)]


@pytest.mark.parametrize(("speed", "verdict"), [(0, "static_camera"), (9, "wrong_motion"), (-1, "backward")])
def test_recordings_with_nothing_to_keep(speed, verdict):
    spans = spans_of(4, speed=lambda t: speed)
    assert spans[0][0] == verdict and "kept" not in [span[0] for span in spans]


def test_poses_every_two_seconds_are_not_interpolated():
    assert spans_of(1, change=lambda path: path["t"] % 2 == 0) == [("bad_poses", 0, SECONDS)]
