"""Runs the geometry on a video file in this process, so that the renderer's boxes can stand in for a detector."""

from dataclasses import dataclass, replace

import numpy as np

from wildnav_data.reconstruct.calibration import calibrate
from wildnav_data.reconstruct.measure import measure_clip
from wildnav_data.reconstruct.odometry.solve import solve_clip
from wildnav_data.reconstruct.tracking.tracker import Tracker
from wildnav_data.screen.verdicts import screen_video
from wildnav_data.settings import Settings
from wildnav_data.simulate.walk import Walk
from wildnav_data.video.clips import plan_clips
from wildnav_data.video.decode import decode
from wildnav_data.video.probe import probe

BOX_NOISE = 0.004
SMALLEST_BOX = 0.05
"""Both as shares of the picture, and about what the default detector manages."""


def noisy_boxes(walk: Walk):
    rng = np.random.default_rng(walk.spec.seed)
    return {
        second: [
            replace(found, box=tuple(np.clip(found.box + rng.normal(0, BOX_NOISE, 4), 0, 1)))
            for found in walk.boxes(second)
            if found.box[3] - found.box[1] > SMALLEST_BOX
        ]
        for second in range(int(walk.spec.duration_s))
    }


@dataclass
class Solved:
    """Everything that does not depend on what the user gives."""

    info: object
    settings: Settings
    clips: list

    def screened(self, fov_deg=None, height_m=None, platform="walk", screen=None):
        """Segments and spans."""
        evidence = [piece for *_, solution in self.clips for piece in solution.lens_evidence]
        lenses = calibrate(evidence, self.info.width / self.info.height, fov_deg)
        motions = [measure_clip(tracks, solved, lenses, seen, clip) for clip, seen, tracks, solved in self.clips]
        return screen_video(motions, self.info.duration_s, platform, height_m, screen or self.settings.screen)


def solve(video, sightings=None, settings=None) -> Solved:
    solved = Solved(info := probe(video), settings := settings or Settings(), [])
    for clip in plan_clips(info.duration_s, settings.video):
        tracker = Tracker(info.width, info.height, settings.reconstruct)
        for frame in decode(video, info, clip.read_start_s, clip.read_end_s, settings.reconstruct.rate_hz):
            tracker.add(frame.t, frame.grey(*tracker.size), frame.damaged)
        seen = {s: found for s, found in (sightings or {}).items() if clip.read_start_s <= s < clip.read_end_s}
        solved.clips.append((clip, seen, tracks := tracker.tracks(), solve_clip(tracks, seen)))
    return solved
