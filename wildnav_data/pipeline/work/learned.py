"""The model that the device's worker holds, and the second decoding that feeds it."""

import functools
from collections.abc import Iterator

import cv2
import numpy as np

from wildnav_data.pipeline.jobs import Footage
from wildnav_data.reconstruct.model_runs import ModelRun, broken_intervals, reconstruct
from wildnav_data.reconstruct.pose_models import load_model
from wildnav_data.reconstruct.settings import ReconstructSettings
from wildnav_data.reconstruct.solution import ClipSolution
from wildnav_data.reconstruct.stitching import Windows, image_size
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_data.video.clips import Clip
from wildnav_data.video.decode import decode
from wildnav_data.video.info import VideoInfo
from wildnav_format.errors import SourceError


@functools.lru_cache(maxsize=1)
def loaded_windows(settings: ReconstructSettings, device: str) -> Windows:
    learned = settings.learned
    size = learned.loger.window if settings.backend == "loger" else learned.pi3x.window
    return Windows(load_model(settings.backend, learned, device), size)


def infer(footage: Footage, info: VideoInfo, clip: Clip) -> list[ModelRun]:
    settings = footage.settings.reconstruct
    t = footage.entry("tracks", clip).load(Tracks).t
    skipped = broken_intervals(t, footage.entry("solution", clip).load(ClipSolution).breaks)
    skipped += [(span.start_s, span.end_s) for span in footage.dropped_intervals()]
    windows = loaded_windows(settings, footage.settings.device)
    runs = reconstruct(windows, functools.partial(_pictures_at, footage, info), t, skipped, settings.learned.rate_hz)
    footage.check_unchanged()
    return runs


def _pictures_at(footage: Footage, info: VideoInfo, times: np.ndarray) -> Iterator[np.ndarray]:
    """Of frames that were tracked. They are not blurred, so they are kept nowhere."""
    settings, missing = footage.settings.reconstruct, set(times.tolist())
    size = image_size(info.width / info.height, settings.learned.pixels)
    for frame in decode(footage.path, info, max(times[0] - 1, 0), times[-1] + 1, settings.rate_hz):
        if frame.t in missing:
            missing.remove(frame.t)
            yield cv2.resize(frame.rgb(max(size)), size)
    if missing:
        raise SourceError(f"its frame at {min(missing):.2f} s did not decode a second time; re-encode the file")
