"""One pass of the decoder over a clip, into tracks, detections and pictures: whichever the cache lacks."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from wildnav_data.perceive.blur import blur_heads
from wildnav_data.perceive.settings import GROUNDING_DINO
from wildnav_data.pipeline.jobs import Footage
from wildnav_data.pipeline.work import detection, geometry
from wildnav_data.video.clips import Clip
from wildnav_data.video.decode import decode
from wildnav_data.video.info import VideoInfo
from wildnav_format.images import encode_jpeg
from wildnav_format.objects import Detections

Pictures = dict[int, bytes]
"""JPEGs by whole second of the video."""

MAX_WAITING_BATCHES = 16
"""The decoder is faster than the detector, and is held back at this lead."""


def scan_clip(
    footage: Footage, info: VideoInfo, clip: Clip, with_pictures: bool, detector_threads: int, with_tracks: bool = True
) -> None:
    settings = footage.settings
    tracks_entry = footage.entry("tracks", clip)
    needs_tracks = with_tracks and not tracks_entry.is_whole()
    with ThreadPoolExecutor(detector_threads) as threads:
        viewer = Viewer(footage, clip, with_pictures, threads)
        if not (needs_tracks or viewer.is_needed):
            return
        tracker = geometry.start_tracker(footage, info) if needs_tracks else None
        for frame in decode(footage.path, info, clip.read_start_s, clip.read_end_s, settings.reconstruct.rate_hz):
            owned = [second for second in frame.seconds if clip.start_s <= second < clip.end_s]
            if owned and viewer.is_needed:
                viewer.add(owned, frame.rgb(settings.video.picture_px))
            if tracker:
                tracker.add(frame.t, frame.grey(*tracker.size), frame.damaged)
        footage.check_unchanged()
        if tracker:
            tracks_entry.save(tracker.tracks())
        viewer.save()


class Viewer:
    """Detects, blurs and encodes in threads beside the decoder. A picture is blurred before it is kept anywhere."""

    def __init__(self, footage: Footage, clip: Clip, with_pictures: bool, threads: ThreadPoolExecutor) -> None:
        self._settings = footage.settings
        self._threads = threads
        self._waiting: deque[Future[None]] = deque()
        # Batches follow the clip's own order, so they are the same however many threads there are.
        perceive = footage.settings.perceive
        self._batch_pictures = perceive.batch_pictures if perceive.backend == GROUNDING_DINO else 1
        self._batch: list[tuple[list[int], np.ndarray]] = []
        self._sightings_entry = footage.entry("sightings", clip)
        self._pictures_entry = footage.entry("pictures", clip)
        self._pictures: Pictures = {}
        self._sightings: Detections = {}
        self._detector = None
        if perceive.detect and (cached := self._sightings_entry.find(Detections)) is not None:
            self._sightings = cached
        elif perceive.detect:
            self._detector = threads.submit(detection.detector, perceive, self._settings.device)
        self._needs_pictures = with_pictures and not self._pictures_entry.is_whole()
        self.is_needed = self._needs_pictures or self._detector is not None

    def add(self, seconds: list[int], rgb: np.ndarray) -> None:
        self._batch.append((seconds, rgb))
        if len(self._batch) == self._batch_pictures:
            self._submit_batch()

    def save(self) -> None:
        if self._batch:
            self._submit_batch()
        for future in self._waiting:
            future.result()
        if self._detector:
            self._sightings_entry.save(dict(sorted(self._sightings.items())))
        if self._needs_pictures:
            self._pictures_entry.save(dict(sorted(self._pictures.items())))

    def _submit_batch(self) -> None:
        if len(self._waiting) == MAX_WAITING_BATCHES:
            self._waiting.popleft().result()
        self._waiting.append(self._threads.submit(self._view, self._batch))
        self._batch = []

    def _view(self, batch: list[tuple[list[int], np.ndarray]]) -> None:
        if self._detector:
            answers = self._detector.result().detect_all([rgb for _, rgb in batch])
            for (seconds, _), detections in zip(batch, answers, strict=True):
                self._sightings.update(dict.fromkeys(seconds, detections))
        if self._needs_pictures:
            for seconds, rgb in batch:
                shown = rgb if self._settings.perceive.keep_faces else blur_heads(rgb, self._sightings[seconds[0]])
                self._pictures.update(dict.fromkeys(seconds, encode_jpeg(shown, self._settings.video.jpeg_quality)))
