"""Give every second its verdict, and turn what is kept into paths in metres."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wildnav_data.pipeline.stage import Filter, Footage, Stage
from wildnav_data.reconstruct.trajectory import Segment, confidence_of
from wildnav_data.screen.spans import KEPT, Span
from wildnav_data.stages.motion import EstimateMotion
from wildnav_data.stages.odometry import Odometry
from wildnav_data.stages.read_gps import ReadGps
from wildnav_data.stages.read_poses import ReadPoses
from wildnav_data.stages.scene import DescribeScene, load_scenes
from wildnav_data.stages.track import Track
from wildnav_data.telemetry.fixes import Gps
from wildnav_format.errors import SourceError
from wildnav_format.schema import PoseFile, Video

if TYPE_CHECKING:
    from wildnav_data.reconstruct.motion import ClipMotion


class Screened(NamedTuple):
    segments: list[Segment]
    spans: list[Span]
    """They tile the video."""

    @property
    def kept(self) -> list[tuple[Segment, Span]]:
        return list(zip(self.segments, (span for span in self.spans if span.verdict == KEPT), strict=True))


class Screen(Stage):
    name = "screen"
    version = 2
    scope = "video"
    inputs: tuple[type[Stage], ...] = (EstimateMotion, DescribeScene, ReadGps, Filter)
    reads = ("screen",)

    def depends_on(self, video: Video) -> object:
        return video.platform, video.given_camera_height_m

    def run(self, footage: Footage) -> Screened:
        from wildnav_data.reconstruct.motion import ClipMotion
        from wildnav_data.screen.verdicts import screen_video

        video, motions = footage.video, list(footage.load_all(EstimateMotion, ClipMotion))
        if video.given_poses:
            _refuse_mismatch(footage, video.given_poses, motions)
        values = video.platform, video.given_camera_height_m, self.settings.screen
        evidence = footage.dropped(), load_scenes(footage), footage.load(ReadGps, Gps)
        segments, spans = screen_video(motions, footage.info.duration_s, *values, *evidence)
        if video.platform != "walk" and not video.given_poses:
            segments = [_with_unchecked_speed(segment, footage.info.time_scale) for segment in segments]
        return Screened(segments, spans)


def _with_unchecked_speed(segment: Segment, time_scale: float) -> Segment:
    """A file's word that it is slow motion outlives a conversion. Only a walker's pace, poses or GPS can check it."""
    if segment.scale_source == "gps":
        return segment
    return replace(segment, confidence=segment.confidence.clip(max=confidence_of(np.abs(np.log(time_scale)))))


def _refuse_mismatch(footage: Footage, given: PoseFile, motions: list["ClipMotion"]) -> None:
    from wildnav_data.reconstruct.external_poses import explain_mismatch, mostly_mismatched
    from wildnav_data.reconstruct.motion import Break, Motion
    from wildnav_data.reconstruct.solution import ClipSolution
    from wildnav_data.reconstruct.tracks import Tracks
    from wildnav_data.reconstruct.tum import ExternalPoses

    if mostly_mismatched(Motion.join([clip.motion for clip in motions])):
        index = next(index for index, clip in enumerate(motions) if Break.MISMATCH in clip.motion.breaks)
        first, poses = footage.at(footage.clips[index]), footage.load(ReadPoses, ExternalPoses)
        t, solution = first.load(Track, Tracks).t, first.load(Odometry, ClipSolution)
        raise SourceError(explain_mismatch(poses, given.offset_s, footage.info.duration_s, t, solution))
