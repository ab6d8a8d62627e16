"""Solve each clip's camera path up to scale, and find its cuts."""

from wildnav_data.pipeline.stage import Detector, Footage, Stage
from wildnav_data.settings import Settings
from wildnav_data.stages.detect import confident_detections, uses_grounding_dino
from wildnav_data.stages.track import Track, load_kernels
from wildnav_format.schema import Video


class Odometry(Stage):
    name = "odometry"
    version = 2
    inputs = (Track, Detector)
    reads = ("perceive.label_score",)
    reads_overlap = True

    def depends_on(self, video: Video) -> object:
        return [category.name for category in self.settings.perceive.vocabulary if category.moves], is_on_foot(video)

    def run(self, footage: Footage) -> object:
        return _solve(footage)


class RoughOdometry(Stage):
    """The same without detections, so that the filters can run before a costly detector."""

    name = "rough_odometry"
    version = 2
    inputs = (Track,)

    def applies(self, video: Video) -> bool:
        return uses_grounding_dino(self.settings)

    def run(self, footage: Footage) -> object:
        return _solve(footage)


def first_odometry(settings: Settings) -> type[Stage]:
    return RoughOdometry if uses_grounding_dino(settings) else Odometry


def is_on_foot(video: Video) -> bool:
    """Only then do the camera's rise and fall say how far it goes."""
    return video.platform == "walk"


def _solve(footage: Footage) -> object:
    from wildnav_data.reconstruct.solve import solve_clip
    from wildnav_data.reconstruct.tracks import Tracks

    load_kernels()
    detections = confident_detections(footage, footage.clip.read_start_s, footage.clip.read_end_s)
    return solve_clip(
        footage.load(Track, Tracks), detections, footage.settings.perceive.vocabulary, is_on_foot(footage.video)
    )
