"""Estimate the motion over the ground, from the odometry, a pose model or a pose file."""

from wildnav_data.pipeline.stage import Footage, Stage
from wildnav_data.stages.calibrate import Calibrate
from wildnav_data.stages.detect import confident_detections
from wildnav_data.stages.odometry import Odometry, is_on_foot
from wildnav_data.stages.read_poses import ReadPoses
from wildnav_data.stages.reconstruct import Reconstruct
from wildnav_data.stages.track import Track, load_kernels
from wildnav_format.schema import Video


class EstimateMotion(Stage):
    name = "motion"
    version = 2
    inputs = (Track, Odometry, Calibrate, ReadPoses, Reconstruct)

    def depends_on(self, video: Video) -> object:
        return is_on_foot(video) and [video.given_camera_height_m]

    def run(self, footage: Footage) -> object:
        from wildnav_data.reconstruct.calibration import Calibration
        from wildnav_data.reconstruct.estimate import estimate_motion, motion_from_runs
        from wildnav_data.reconstruct.hidden_ground import walker_height
        from wildnav_data.reconstruct.refinement import odometry_runs
        from wildnav_data.reconstruct.solution import ClipSolution
        from wildnav_data.reconstruct.tracks import Tracks

        load_kernels()
        clip, tracks, solution = footage.clip, footage.load(Track, Tracks), footage.load(Odometry, ClipSolution)
        lenses = footage.load(Calibrate, Calibration)
        detections = confident_detections(footage, clip.read_start_s, clip.read_end_s)
        # These two import SciPy, which the odometry does without.
        if given := footage.video.given_poses:
            from wildnav_data.reconstruct.external_poses import external_runs
            from wildnav_data.reconstruct.tum import ExternalPoses

            poses, own = footage.load(ReadPoses, ExternalPoses), odometry_runs(tracks, solution, lenses)
            breaks, runs = external_runs(poses, given.metric, tracks.t, solution.breaks, own)
            return motion_from_runs(tracks, breaks, runs, detections, clip)
        if footage.stages(Reconstruct):
            from wildnav_data.reconstruct.model_runs import ModelRun, posed_runs

            posed = posed_runs(footage.load(Reconstruct, list[ModelRun]), tracks.t, solution, lenses)
            return motion_from_runs(tracks, solution.breaks, posed, detections, clip)
        walker = walker_height(footage.video.given_camera_height_m) if is_on_foot(footage.video) else None
        return estimate_motion(tracks, solution, lenses, detections, clip, walker)
