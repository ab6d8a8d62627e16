"""Estimate the lens from all of a video's clips."""

from dataclasses import dataclass

from wildnav_data.pipeline.stage import Footage, Stage
from wildnav_data.reconstruct.solution import LensEvidence
from wildnav_data.stages.odometry import Odometry
from wildnav_format.schema import Video


@dataclass(frozen=True, slots=True)
class _LensPart:
    """Of a ClipSolution. Decoding passes over the other fields."""

    lens_evidence: list[LensEvidence]


class Calibrate(Stage):
    name = "calibrate"
    version = 2
    scope = "video"
    inputs = (Odometry,)

    def depends_on(self, video: Video) -> object:
        return video.given_fov_deg

    def run(self, footage: Footage) -> object:
        from wildnav_data.reconstruct.calibration import calibrate

        evidence = [piece for part in footage.load_all(Odometry, _LensPart) for piece in part.lens_evidence]
        return calibrate(evidence, footage.info.width / footage.info.height, footage.video.given_fov_deg)
