"""Drop what the odometry alone shows to be of no use, before a costly model looks at it."""

import numpy as np

from wildnav_data.pipeline.stage import Filter, Footage
from wildnav_data.screen.spans import Span
from wildnav_data.settings import Settings
from wildnav_data.stages.detect import uses_grounding_dino
from wildnav_data.stages.odometry import first_odometry
from wildnav_data.stages.reconstruct import uses_pose_model
from wildnav_data.stages.track import Track
from wildnav_format.schema import Video


class Prefilter(Filter):
    """Only what screening would drop whatever the models said: short shots, and a camera that stands for too long."""

    name = "prefilter"
    scope = "video"
    reads = ("screen.max_wait_s",)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.inputs = (Track, first_odometry(settings))

    def applies(self, video: Video) -> bool:
        settings = self.settings
        return uses_grounding_dino(settings) or uses_pose_model(video, settings) or settings.vlm_screen.enabled

    def run(self, footage: Footage) -> list[Span]:
        from wildnav_data.screen.verdicts import useless_spans

        t, breaks, still = map(np.concatenate, zip(*(self._frames(footage.at(c)) for c in footage.clips), strict=True))
        # A pose file outranks the odometry's word that the camera stands.
        still &= footage.video.given_poses is None
        return useless_spans(t, breaks, still, footage.info.duration_s, self.settings.screen.max_wait_s)

    def depends_on(self, video: Video) -> object:
        return video.given_poses is None

    def _frames(self, footage: Footage) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of each frame that the clip owns: its time, the break before it, and whether the camera stands."""
        from wildnav_data.reconstruct.solution import ClipSolution
        from wildnav_data.reconstruct.stillness import joined_stillness
        from wildnav_data.reconstruct.tracks import Tracks

        t, solution = footage.load(Track, Tracks).t, footage.load(self.inputs[1], ClipSolution)
        owned = (footage.clip.start_s <= t) & (t < footage.clip.end_s)
        return t[owned], solution.breaks[owned], joined_stillness(solution)[owned]
