"""Windows of a made-up path, each in a world and at a scale of its own."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wildnav_data.reconstruct.model_runs import broken_intervals, reconstruct
from wildnav_data.reconstruct.motion import Break
from wildnav_data.reconstruct.stitching import Scaled, Window, Windows, image_size, stitch
from wildnav_format.errors import SourceError

YAW = 0.6 * np.sin(np.arange(400) / 20)
TURNED = Rotation.from_euler("y", YAW[:, None]).as_matrix()
CENTRES = np.cumsum(0.25 * TURNED[:, :, 2], axis=0)
POINTS = np.random.default_rng(0).uniform([-3, -1, 2], [3, 1.5, 15], (400, 60, 3))


class Model:
    """An image is its frame's number."""

    def __init__(self, scales=(), most_frames=1000, spoil=None):
        self.scales, self.most_frames, self.spoil = scales, most_frames, spoil
        self.calls, self.refusals = [], 0

    def __call__(self, images):
        if len(images) > self.most_frames:
            self.refusals += 1
            raise MemoryError
        frames, call = [int(image) for image in images], len(self.calls)
        self.calls.append(frames)
        window = Window(TURNED[frames], CENTRES[frames], POINTS[frames])
        window = self.spoil(window) if self.spoil and call == 2 else window
        scale = self.scales[call] if call < len(self.scales) else 1
        return window.moved(scale, Rotation.random(rng=call).as_matrix(), np.full(3, 10.0 * call))


def stitched(model, count, size=32):
    return list(stitch(Windows(model, size).over(map(np.array, range(count)))))


def assert_true(start, turned, centres, tolerance_m=1e-6):
    true = CENTRES[start : start + len(centres)]
    assert (centres - centres[0]) @ turned[0] == pytest.approx((true - true[0]) @ TURNED[start], abs=tolerance_m)


@pytest.mark.parametrize(("count", "size"), [(5, 32), (32, 32), (33, 32), (56, 32), (100, 32), (50, 6), (50, 7)])
def test_every_frame_comes_once_and_in_place(count, size):
    [part] = stitched(Model(), count, size)
    assert (part.start, len(part.frames)) == (0, count)
    assert_true(0, part.frames.world_from_camera, part.frames.centres)


def test_the_metre_comes_from_all_windows_and_a_wild_one_has_no_say():
    [part] = stitched(Model(scales=[1.2, 1 / 1.2, 9, 1.1, 1 / 1.1]), 128)
    assert_true(0, part.frames.world_from_camera, part.frames.centres)


def unrelated(shape):
    return np.exp(np.random.default_rng(1).normal(0, 0.7, shape))


SPOILED = {
    "unsure": lambda w: replace(w, points=w.points * np.nan),
    "overflowed": lambda w: Window(w.world_from_camera * np.nan, w.centres * np.nan, w.points * np.nan),
    "other depths": lambda w: replace(w, points=w.points * unrelated((32, 60, 1))),
    "too fast": lambda w: replace(w, centres=w.centres * 1.5),
    "backwards": lambda w: replace(w, centres=-w.centres),
    "spinning": lambda w: replace(
        w, world_from_camera=w.world_from_camera @ Rotation.from_euler("y", np.arange(32)[:, None] / 30).as_matrix()
    ),
}


@pytest.mark.parametrize("fault", SPOILED)
def test_a_window_that_does_not_align_is_never_bridged(fault):
    parts = stitched(Model(spoil=SPOILED[fault]), 140)
    assert [(part.start, part.start + len(part.frames)) for part in parts] == [(0, 48), (80, 140)]
    for part in parts:
        assert_true(part.start, part.frames.world_from_camera, part.frames.centres)


def test_a_wait_is_aligned_despite_its_jitter():
    jitter = np.random.default_rng(0).normal

    def standing(images):
        frames = [0] * len(images)
        return Window(TURNED[frames], jitter(0, 0.015, (len(frames), 3)), POINTS[frames])

    [part] = stitched(standing, 200)
    assert len(part.frames) == 200 and part.slip.max() < 0.1


def test_wrong_pixels_do_not_move_the_seam():
    wrong = np.where(np.arange(60)[:, None] < 20, 3.0, 1.0)
    [part] = stitched(Model(spoil=lambda w: replace(w, points=w.points * wrong)), 140)
    assert_true(0, part.frames.world_from_camera, part.frames.centres)


def test_running_out_of_memory_shrinks_the_window_for_good():
    model = Model()
    windows = Windows(model, 32)

    def images():
        for frame in range(150):
            model.most_frames = 32 if frame < 60 else 11  # as when another program takes the GPU's memory
            yield np.array(frame)

    [part] = stitch(windows.over(images()))
    assert (len(model.calls[-2]), model.refusals, len(part.frames)) == (8, 2, 150)
    assert (max(len(window) for _, window in windows.over(map(np.array, range(50)))), model.refusals) == (8, 2)
    assert_true(0, part.frames.world_from_camera, part.frames.centres)
    with pytest.raises(SourceError, match="ran out of memory on only 6 frames"):
        stitched(Model(most_frames=5), 50)


def test_clips_that_run_out_of_memory_together_get_the_windows_that_each_would_alone():
    def sizes(windows, count):
        return [(start, len(window)) for start, window in windows.over(map(np.array, range(count)))]

    def refusing_all_at_once(images):
        if len(images) > 25:
            together.wait(60)
        return Model(most_frames=25)(images)

    counts, together, shared = [100, 70, 30, 28], threading.Barrier(4), Windows(refusing_all_at_once, 32)
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(partial(sizes, shared), counts))
    found.append(sizes(shared, 20))
    assert found == [sizes(Windows(Model(most_frames=25), 32), count) for count in [*counts, 20]]


def test_only_one_window_of_images_is_held():
    made = []

    def images():
        for frame in range(400):
            made.append(weakref.ref(image := np.array(frame)))
            assert sum(each() is not None for each in made) <= 32
            yield image

    assert len(next(stitch(Windows(Model(), 32).over(images()))).frames) == 400


def test_a_model_without_metres_takes_them_from_a_few_frames_of_one_that_has():
    metric = Model(scales=[1.1, 1 / 1.1, 1.2, 1 / 1.2])
    [part] = stitched(Scaled(Model(scales=[0.01, 30]), metric), 248, size=128)
    assert_true(0, part.frames.world_from_camera, part.frames.centres)
    assert sum(map(len, metric.calls)) == 64


def test_skipped_intervals_are_neither_decoded_nor_crossed():
    t, breaks, model = np.arange(400) / 10, np.zeros(400, np.uint8), Model()
    breaks[[0, 101]], breaks[300:311] = Break.CUT, Break.DAMAGED
    skipped = [*broken_intervals(t, breaks), (20, 25), (26, 27)]
    runs = reconstruct(Windows(model, 32), lambda times: (times * 10).round(), t, skipped, rate_hz=5)
    kept = [(0, 100), (101, 200), (270, 299), (310, 399)]
    assert [(run.start, run.start + len(run.centres) - 1) for run in runs] == kept
    assert all(any(first <= call[0] and call[-1] <= last for first, last in kept) for call in model.calls)
    assert model.calls[0][:3] == [0, 2, 4]
    for run in runs:
        assert_true(run.start, run.world_from_camera, run.centres, tolerance_m=1e-3)


@pytest.mark.parametrize(("aspect", "size"), [(16 / 9, (672, 378)), (9 / 16, (378, 672)), (1, (504, 504))])
def test_images_are_whole_patches(aspect, size):
    assert image_size(aspect, 255_000) == size
