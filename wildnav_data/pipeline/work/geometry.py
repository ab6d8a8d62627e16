"""Every call into reconstruct/ and screen/, with its inputs taken from the cache."""

from dataclasses import dataclass

from wildnav_data.pipeline.jobs import Footage
from wildnav_data.pipeline.work.detection import confident_sightings
from wildnav_data.pipeline.work.kernels import load_kernels
from wildnav_data.reconstruct import calibration
from wildnav_data.reconstruct.calibration import Calibration
from wildnav_data.reconstruct.estimate import estimate_motion, motion_from_runs
from wildnav_data.reconstruct.motion import ClipMotion
from wildnav_data.reconstruct.refinement import odometry_runs
from wildnav_data.reconstruct.solution import ClipSolution, LensEvidence
from wildnav_data.reconstruct.solve import solve_clip
from wildnav_data.reconstruct.tracker import Tracker
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_data.reconstruct.trajectory import Segment
from wildnav_data.screen import verdicts
from wildnav_data.screen.spans import Span
from wildnav_data.video.clips import Clip, plan_clips
from wildnav_data.video.info import VideoInfo


@dataclass(frozen=True, slots=True)
class _LensPart:
    """Of a ClipSolution. Decoding passes over the other fields."""

    lens_evidence: list[LensEvidence]


def start_tracker(footage: Footage, info: VideoInfo) -> Tracker:
    load_kernels()
    return Tracker(info.width, info.height, footage.settings.reconstruct)


def solve(footage: Footage, info: VideoInfo, clip: Clip) -> ClipSolution:
    load_kernels()
    tracks = footage.entry("tracks", clip).load(Tracks)
    detections = confident_sightings(footage, info, clip.read_start_s, clip.read_end_s)
    return solve_clip(tracks, detections, footage.settings.perceive.vocabulary)


def calibrate(footage: Footage, info: VideoInfo) -> Calibration:
    solutions = (footage.entry("solution", clip).load(_LensPart) for clip in _clips(footage, info))
    evidence = [piece for solution in solutions for piece in solution.lens_evidence]
    return calibration.calibrate(evidence, info.width / info.height, footage.video.given_fov_deg)


def measure(footage: Footage, info: VideoInfo, clip: Clip) -> ClipMotion:
    load_kernels()
    tracks = footage.entry("tracks", clip).load(Tracks)
    solution = footage.entry("solution", clip).load(ClipSolution)
    lenses = footage.entry("calibration").load(Calibration)
    detections = confident_sightings(footage, info, clip.read_start_s, clip.read_end_s)
    # These two import SciPy, which the odometry does without.
    if given := footage.video.given_poses:
        from wildnav_data.reconstruct.external_poses import external_runs
        from wildnav_data.reconstruct.tum import ExternalPoses

        poses, own = footage.entry("poses").load(ExternalPoses), odometry_runs(tracks, solution, lenses)
        return motion_from_runs(
            tracks, *external_runs(poses, given.metric, tracks.t, solution.breaks, own), detections, clip
        )
    if footage.needs_model:
        from wildnav_data.reconstruct.model_runs import ModelRun, posed_runs

        runs = posed_runs(footage.entry("inference", clip).load(list[ModelRun]), tracks.t, solution, lenses)
        return motion_from_runs(tracks, solution.breaks, runs, detections, clip)
    return estimate_motion(tracks, solution, lenses, detections, clip)


def screen(footage: Footage, info: VideoInfo) -> tuple[list[Segment], list[Span]]:
    motions = [footage.entry("motion", clip).load(ClipMotion) for clip in _clips(footage, info)]
    video = footage.video
    if video.given_poses:
        from wildnav_data.pipeline.work.pose_files import refuse_mismatch

        refuse_mismatch(footage, info, video.given_poses, motions)
    height_m, dropped = video.given_camera_height_m, [*footage.dropped_intervals(), *footage.repeats]
    return verdicts.screen_video(motions, info.duration_s, video.platform, height_m, footage.settings.screen, dropped)


def _clips(footage: Footage, info: VideoInfo) -> list[Clip]:
    return plan_clips(info.duration_s, footage.settings.video)
