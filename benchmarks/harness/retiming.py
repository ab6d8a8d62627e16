"""Rendered walks that are played at another speed, wholly or in part, without saying so."""

from dataclasses import dataclass

import numpy as np

from benchmarks.harness.stages import Solved, noisy_boxes, solve
from wildnav_sim.encode import write_video
from wildnav_sim.walk import Walk


@dataclass(frozen=True)
class Playback:
    speed: float = 1.0
    from_s: float = 0.0
    source_fps: float | None = 30
    """An editor picks among the frames that were filmed. None gives every frame its exact time, leaving no trace."""

    def true_time(self, t):
        return t + np.maximum(t - self.from_s, 0) * (self.speed - 1)

    def solve(self, video, walk: Walk) -> Solved:
        """The video ends with the walk, or after the walk's duration if that comes first."""
        times = self.true_time(walk.frame_times)
        if self.source_fps:
            times = np.floor(times * self.source_fps + 1e-6) / self.source_fps
        times = times[times < walk.spec.duration_s]
        write_video(video, map(walk.render, times), walk.spec.fps)
        return solve(video, noisy_boxes(walk, times[:: round(walk.spec.fps)]))
