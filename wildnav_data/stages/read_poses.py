"""Read the pose file that came with a video."""

from pathlib import Path
from typing import cast

from wildnav_data.pipeline.stage import Footage, FrameStage, ImageStage, Stage
from wildnav_data.video.identity import content_id
from wildnav_format.errors import SourceError
from wildnav_format.schema import Video


class ReadPoses(Stage):
    name = "read_poses"
    scope = "video"
    waited_for_by = (FrameStage, ImageStage)  # so that a bad file costs no decoding

    def applies(self, video: Video) -> bool:
        return video.given_poses is not None

    def depends_on(self, video: Video) -> object:
        return video.given_poses

    def run(self, footage: Footage) -> object:
        from wildnav_data.reconstruct.tum import read_tum

        given, path = footage.video.given_poses, footage.file.poses_path
        if given is None or path is None:
            raise SourceError("it was built with a pose file, which is needed again; build it from its manifest")
        # A RemotePath has the methods that are used.
        poses = read_tum(cast(Path, path), given.rate_hz, given.offset_s, footage.info.duration_s)
        if content_id(path) != given.content_id:
            raise SourceError("its pose file changed while it was being read; build it again once that is complete")
        return poses
