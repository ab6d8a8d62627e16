"""Rendered walks, as real video files, taken through the geometry."""

from benchmarks.harness.stages import noisy_boxes, solve
from wildnav_sim.encode import write_video
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk


def make_walk(seed, duration_s, **spec):
    return Walk.generate(WalkSpec(seed, duration_s, **{"width": 512, "height": 288, "fps": 10} | spec))


def solve_frames(folder, frames, detections=None, fps=10):
    write_video(folder / "walk.mp4", frames, fps)
    return solve(folder / "walk.mp4", detections)


def solve_walk(folder, walk):
    """The true path, and the solved video."""
    return walk.truth(walk.frame_times), solve_frames(folder, walk.frames(), noisy_boxes(walk), walk.spec.fps)


def seconds_of(spans, verdict):
    return sum(span.end_s - span.start_s for span in spans if span.verdict == verdict)


def verdict_at(spans, t):
    return next(span.verdict for span in spans if span.start_s <= t < span.end_s)
