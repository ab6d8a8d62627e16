"""One pass of the decoder over a clip, which feeds all the frame and image stages of a task."""

import bisect
import contextvars
import math
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from wildnav_data.pipeline.stage import Footage, FrameStage, Image, ImageStage, Stage
from wildnav_data.pipeline.worker import THREADS, Stopwatch
from wildnav_data.video.info import VideoInfo

DECODE = "decode"
MAX_WAITING_BATCHES = 16
"""The decoder is faster than a detector, and is held back at this lead."""
MAX_IMAGE_THREADS = 8
"""One decoder feeds no more than this."""
PIXELS_PER_THREAD = 1280 * 720 * 30
"""A second of video with fewer gets one decoder thread, as more would cost CPU time and only wait for the tracker."""
DROPPED_MARGIN_S = 1
"""Verdicts change on frames, so a second this close to the end of a dropped interval may still be published."""

Batch = list[tuple[list[int], np.ndarray]]
"""Images, each with the seconds that it stands for."""
_Turns = dict[str, threading.Event]
"""For each stage that is not thread-safe, whether it is done with a batch."""


def scan(stages: Sequence[Stage], footage: Footage, stopwatch: Stopwatch) -> None:
    """Caches each stage's result for `footage.clip`."""
    clip, threads = footage.clip, THREADS.get()
    sinks = {}
    for stage in stages:
        if isinstance(stage, FrameStage):
            with stage.running(stopwatch):
                sinks[stage] = stage.start(footage.seen_by(stage))
    with ThreadPoolExecutor(min(threads, MAX_IMAGE_THREADS)) as image_threads:
        images = _Images([s for s in stages if isinstance(s, ImageStage)], footage, image_threads, stopwatch)
        for frame in stopwatch.timing_each(DECODE, footage.media.frames(footage, decoder_threads(footage.info))):
            if images.stages and (owned := [t for t in frame.seconds if clip.start_s <= t < clip.end_s]):
                with stopwatch.timing(DECODE):
                    rgb = frame.rgb(footage.settings.video.picture_px)
                images.add(owned, rgb)
            for stage, sink in sinks.items():
                with stage.running(stopwatch):
                    sink.add(frame)
        footage.media.check_unchanged()
        for stage, sink in sinks.items():
            with stage.running(stopwatch):
                footage.entry(type(stage)).save(sink.result())
        images.save()


def decoder_threads(info: VideoInfo) -> int:
    return max(1, min(THREADS.get(), int(info.width * info.height * info.fps / PIXELS_PER_THREAD)))


class _Images:
    """Runs the image stages in threads beside the decoder."""

    def __init__(
        self, stages: list[ImageStage], footage: Footage, threads: ThreadPoolExecutor, stopwatch: Stopwatch
    ) -> None:
        self.stages, self._footage, self._threads, self._stopwatch = stages, footage, threads, stopwatch
        self._views = {stage.name: footage.seen_by(stage) for stage in stages}
        self._skipped = {stage.name: skipped_seconds(self._views[stage.name]) for stage in stages if stage.is_costly}
        self._turns: _Turns = {}
        self._values: dict[str, dict[int, Any]] = {stage.name: {} for stage in stages}
        for view in self._views.values():
            for other in view.stages(ImageStage):
                if other.name not in self._values:
                    result_type: Any = dict[int, other.value_type]  # type: ignore[name-defined]
                    self._values[other.name] = footage.load(type(other), result_type)
        # Batches follow the clip's own order, so they are the same however many threads there are.
        self._batch_size = math.lcm(*(stage.batch_size for stage in stages))
        self._batch: Batch = []
        self._waiting: deque[Future[None]] = deque()

    def add(self, seconds: list[int], rgb: np.ndarray) -> None:
        rgb.flags.writeable = False  # the stages share it
        self._batch.append((seconds, rgb))
        if len(self._batch) == self._batch_size:
            self._submit_batch()

    def save(self) -> None:
        if self._batch:
            self._submit_batch()
        for future in self._waiting:
            future.result()
        for stage in self.stages:
            self._footage.entry(type(stage)).save(dict(sorted(self._values[stage.name].items())))

    def _submit_batch(self) -> None:
        if len(self._waiting) == MAX_WAITING_BATCHES:
            self._waiting.popleft().result()
        before, self._turns = self._turns, {s.name: threading.Event() for s in self.stages if not s.is_thread_safe}
        context = contextvars.copy_context()
        self._waiting.append(self._threads.submit(context.run, self._process, self._batch, before, self._turns))
        self._batch = []

    def _process(self, batch: Batch, before: _Turns, own: _Turns) -> None:
        try:
            for stage in self.stages:
                wanted = [pair for pair in batch if not self._skipped.get(stage.name, set()).issuperset(pair[0])]
                if stage.name in before:
                    before[stage.name].wait()
                for start in range(0, len(wanted), stage.batch_size):
                    self._process_with(stage, wanted[start : start + stage.batch_size])
                if stage.name in own:
                    own[stage.name].set()
        finally:
            for turn in own.values():
                turn.set()

    def _process_with(self, stage: ImageStage, batch: Batch) -> None:
        view = self._views[stage.name]
        before = {name: values for name, values in self._values.items() if name in view.steps}
        images = [
            Image(t, rgb, {name: values[t] for name, values in before.items() if t in values}) for (t, *_), rgb in batch
        ]
        with stage.running(self._stopwatch):
            values = stage.process(view, images)
            for (seconds, _), value in zip(batch, values, strict=True):
                self._values[stage.name].update(dict.fromkeys(seconds, value))


def skipped_seconds(footage: Footage) -> set[int]:
    """Those of the clip that a costly stage does not see."""
    seconds, skipped = range(math.ceil(footage.clip.start_s), math.ceil(footage.clip.end_s)), set[int]()
    for span in footage.dropped():
        first_s = span.start_s + DROPPED_MARGIN_S if span.start_s > 0 else 0
        last_s = span.end_s - DROPPED_MARGIN_S if span.end_s < footage.info.duration_s else math.inf
        skipped.update(seconds[bisect.bisect_left(seconds, first_s) : bisect.bisect_right(seconds, last_s)])
    return skipped
