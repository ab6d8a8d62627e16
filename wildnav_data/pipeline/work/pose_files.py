"""A video's pose file: into the cache, and from there into each clip's motion."""

from pathlib import Path
from typing import cast

from wildnav_data.pipeline.jobs import Footage
from wildnav_data.reconstruct.external_poses import explain_mismatch, mostly_mismatched
from wildnav_data.reconstruct.motion import Break, ClipMotion, Motion
from wildnav_data.reconstruct.solution import ClipSolution
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_data.reconstruct.tum import ExternalPoses, read_tum
from wildnav_data.video.clips import plan_clips
from wildnav_data.video.identity import content_id
from wildnav_data.video.info import VideoInfo
from wildnav_format.errors import SourceError
from wildnav_format.schema import PoseFile


def read(footage: Footage, info: VideoInfo, given: PoseFile) -> ExternalPoses:
    if footage.poses_path is None:
        raise SourceError("it was built with a pose file, which is needed again; build it from its manifest")
    file = cast(Path, footage.poses_path)  # a RemotePath has the methods that are used
    poses = read_tum(file, given.rate_hz, given.offset_s, info.duration_s)
    if content_id(footage.poses_path) != given.content_id:
        raise SourceError("its pose file changed while it was being read; build it again once that is complete")
    return poses


def refuse_mismatch(footage: Footage, info: VideoInfo, given: PoseFile, motions: list[ClipMotion]) -> None:
    if mostly_mismatched(Motion.join([clip.motion for clip in motions])):
        first = next(index for index, clip in enumerate(motions) if Break.MISMATCH in clip.motion.breaks)
        clip = plan_clips(info.duration_s, footage.settings.video)[first]
        t, solution = footage.entry("tracks", clip).load(Tracks).t, footage.entry("solution", clip).load(ClipSolution)
        poses = footage.entry("poses").load(ExternalPoses)
        raise SourceError(explain_mismatch(poses, given.offset_s, info.duration_s, t, solution))
