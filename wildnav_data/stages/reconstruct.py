"""Get poses in metres from Pi3X or LoGeR, for the footage that the filters have left."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wildnav_data.pipeline.executor import Resources
from wildnav_data.pipeline.scan import decoder_threads
from wildnav_data.pipeline.stage import Footage, Stage
from wildnav_data.pipeline.worker import gpu_lock
from wildnav_data.reconstruct.settings import LICENCE_NOTICE
from wildnav_data.settings import Settings
from wildnav_data.stages.odometry import Odometry
from wildnav_data.stages.track import Track
from wildnav_format.errors import SourceError
from wildnav_format.schema import Video


class Reconstruct(Stage):
    name = "reconstruct"
    inputs = (Track, Odometry)
    resources = Resources(gpus=1)
    locks_gpu_itself = True
    reads_media = True
    notice = LICENCE_NOTICE

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        learned, is_loger = settings.reconstruct.learned, settings.reconstruct.backend == "loger"
        # LoGeR is scaled by Pi3X.
        self._models = (learned.pi3x, learned.loger) if is_loger else (learned.pi3x,)
        names = ["rate_hz", "pixels", "pi3x.weights", "pi3x.window"]
        names += ["loger.variant", "loger.weights", "loger.window"] * is_loger
        self.reads = ("reconstruct.backend", *(f"reconstruct.learned.{name}" for name in names))

    def applies(self, video: Video) -> bool:
        return uses_pose_model(video, self.settings)

    def local_files(self) -> object:
        """A Hub name stands for itself."""
        files = (Path(model.weights).expanduser() for model in self._models)
        return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()] or None

    def load_model(self) -> Any:
        from wildnav_data.reconstruct.pose_models import load_model

        return load_model(self.settings.reconstruct.backend, self.settings.reconstruct.learned, self.settings.device)

    def setup(self) -> None:
        from wildnav_data.reconstruct.stitching import Windows

        model = self.load_model()

        def locked(images: Any) -> Any:
            with gpu_lock():
                return model(images)

        self._windows = Windows(locked, self._models[-1].window)

    def run(self, footage: Footage) -> object:
        from wildnav_data.reconstruct.model_runs import broken_intervals, reconstruct
        from wildnav_data.reconstruct.solution import ClipSolution
        from wildnav_data.reconstruct.tracks import Tracks

        t = footage.load(Track, Tracks).t
        skipped = broken_intervals(t, footage.load(Odometry, ClipSolution).breaks)
        skipped += [(span.start_s, span.end_s) for span in footage.dropped()]
        images_at = functools.partial(_images_at, footage)
        runs = reconstruct(self._windows, images_at, t, skipped, self.settings.reconstruct.learned.rate_hz)
        footage.media.check_unchanged()
        return runs


def uses_pose_model(video: Video, settings: Settings) -> bool:
    return settings.reconstruct.backend != "odometry" and not video.given_poses


def _images_at(footage: Footage, times: np.ndarray) -> Iterator[np.ndarray]:
    """Decodes frames that were tracked once more. They are not blurred, so they are kept nowhere."""
    import cv2

    from wildnav_data.reconstruct.stitching import image_size

    settings, info, missing = footage.settings.reconstruct, footage.info, set(times.tolist())
    size = image_size(info.width / info.height, settings.learned.pixels)
    start_s, end_s = max(times[0] - 1, 0), times[-1] + 1
    for frame in footage.file.decode(info, start_s, end_s, settings.rate_hz, decoder_threads(info)):
        if frame.t in missing:
            missing.remove(frame.t)
            yield cv2.resize(frame.rgb(max(size)), size)
    if missing:
        raise SourceError(f"its frame at {min(missing):.2f} s did not decode a second time; re-encode the file")
