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

from wildnav_data.pipeline.stage import Detector, Footage, Frame, FrameStage, Image, ImageStage, Stage
from wildnav_data.pipeline.worker import THREADS, Stopwatch
from wildnav_data.video.clips import Clip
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
_LEADING = ""
"""The turn of the stages that do not lag, taken together."""


def scan(stages: Sequence[Stage], footage: Footage, stopwatch: Stopwatch) -> None:
    """Caches each stage's result for `footage.clip`."""
    threads = THREADS.get()
    sinks = {}
    for stage in stages:
        if isinstance(stage, FrameStage):
            with stage.running(stopwatch):
                sinks[stage] = stage.start(footage.seen_by(stage))
    with ThreadPoolExecutor(min(threads, MAX_IMAGE_THREADS)) as image_threads:
        images = _Images([s for s in stages if isinstance(s, ImageStage)], footage, image_threads, stopwatch)
        for frame in stopwatch.timing_each(DECODE, footage.media.frames(footage, decoder_threads(footage.info))):
            images.add(frame)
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
    """Runs the image stages in threads beside the decoder.

    A stage that sees neighbours runs one batch behind the others. Detectors also see the second before the clip and the
    one after it, so that an image has the same neighbours wherever the video is cut into clips.
    """

    def __init__(
        self, stages: list[ImageStage], footage: Footage, threads: ThreadPoolExecutor, stopwatch: Stopwatch
    ) -> None:
        self.stages, self._footage, self._threads, self._stopwatch = stages, footage, threads, stopwatch
        self._views = {stage.name: footage.seen_by(stage) for stage in stages}
        self._owned = range(math.ceil(footage.clip.start_s), math.ceil(footage.clip.end_s))
        self._seen = {stage.name: self._seconds_seen(stage) for stage in stages}
        behind = {stage.name for stage in stages if stage.sees_neighbours}
        self._lagging = [s for s in stages if s.sees_neighbours or not behind.isdisjoint(self._views[s.name].steps)]
        self._turns: _Turns = {}
        self._values: dict[str, dict[int, Any]] = {stage.name: {} for stage in stages}
        for view in self._views.values():
            for other in view.stages(ImageStage):
                if other.name not in self._values:
                    result_type: Any = dict[int, other.value_type]  # type: ignore[name-defined]
                    margin = (
                        footage.margin_entry(type(other)).find(result_type) if isinstance(other, Detector) else None
                    )
                    self._values[other.name] = (margin or {}) | footage.load(type(other), result_type)
        # Batches follow the clip's own order, so they are the same however many threads there are.
        self._batch_size = math.lcm(*(stage.batch_size for stage in stages))
        self._batch: Batch = []
        self._submitted: tuple[Batch, Batch] = [], []
        self._waiting: deque[Future[None]] = deque()

    def add(self, frame: Frame) -> None:
        seconds = [t for t in frame.seconds if t in with_margin(self._footage.clip)]
        if not (self.stages and seconds):
            return
        with self._stopwatch.timing(DECODE):
            rgb = frame.rgb(self._footage.settings.video.picture_px)
        rgb.flags.writeable = False  # the stages share it
        owned = [t for t in seconds if t in self._owned]
        if self._batch and not owned:
            self._submit_batch()
        self._batch.append((owned or seconds, rgb))
        if len(self._batch) == self._batch_size or not owned:
            self._submit_batch()

    def save(self) -> None:
        if self._batch:
            self._submit_batch()
        self._submit_batch()  # an empty one, for the stages that lag
        for future in self._waiting:
            future.result()
        for stage in self.stages:
            values = sorted(self._values[stage.name].items())
            # First, as the other entry says that the stage is done.
            if margin := {t: value for t, value in values if t not in self._owned}:
                self._footage.margin_entry(type(stage)).save(margin)
            self._footage.entry(type(stage)).save({t: value for t, value in values if t in self._owned})

    def _seconds_seen(self, stage: ImageStage) -> set[int]:
        view = self._views[stage.name]
        skipped = skipped_seconds(view) if stage.is_costly else set()
        if isinstance(stage, Detector):
            return set(with_margin(view.clip)) - (skipped and skipped - thumbnail_seconds(view))
        return set(self._owned) - skipped

    def _submit_batch(self) -> None:
        if len(self._waiting) == MAX_WAITING_BATCHES:
            self._waiting.popleft().result()
        names = _LEADING, *(stage.name for stage in self.stages if not stage.is_thread_safe)
        before, self._turns = self._turns, {name: threading.Event() for name in names}
        context, (earlier, last), batch = contextvars.copy_context(), self._submitted, self._batch
        self._waiting.append(
            self._threads.submit(context.run, self._process, earlier, last, batch, before, self._turns)
        )
        self._submitted, self._batch = (last, batch), []

    def _process(self, earlier: Batch, last: Batch, batch: Batch, before: _Turns, own: _Turns) -> None:
        """Waits only for tasks that were submitted before it, so any number of threads will do."""
        try:
            for stage in (stage for stage in self.stages if stage not in self._lagging):
                self._take_turn(stage, batch, [], before, own)
            if self._lagging and _LEADING in before:
                before[_LEADING].wait()
            own[_LEADING].set()
            for stage in self._lagging:
                self._take_turn(stage, last, earlier[-1:] + last + batch[:1], before, own)
        finally:
            for turn in own.values():
                turn.set()

    def _take_turn(self, stage: ImageStage, batch: Batch, around: Batch, before: _Turns, own: _Turns) -> None:
        wanted = [pair for pair in batch if not self._seen[stage.name].isdisjoint(pair[0])]
        if stage.name in before:
            before[stage.name].wait()
        for start in range(0, len(wanted), stage.batch_size):
            self._process_with(stage, wanted[start : start + stage.batch_size], around if stage.sees_neighbours else [])
        if stage.name in own:
            own[stage.name].set()

    def _process_with(self, stage: ImageStage, batch: Batch, around: Batch) -> None:
        view = self._views[stage.name]
        inputs = {name: values for name, values in self._values.items() if name in view.steps}

        def image(t: int, rgb: np.ndarray) -> Image:
            return Image(t, rgb, {name: values[t] for name, values in inputs.items() if t in values})

        near = {t: image(t, rgb) for seconds, rgb in around for t in seconds}
        images = [
            image(seconds[0], rgb)._replace(before=near.get(seconds[0] - 1), after=near.get(seconds[-1] + 1))
            for seconds, rgb in batch
        ]
        with stage.running(self._stopwatch):
            values = stage.process(view, images)
            for (seconds, _), value in zip(batch, values, strict=True):
                self._values[stage.name].update(dict.fromkeys(seconds, value))


def with_margin(clip: Clip) -> range:
    """The clip's whole seconds, and one more on each side where the video goes on and the clips overlap."""
    first, stop = math.ceil(clip.start_s), math.ceil(clip.end_s)
    return range(max(first - 1, math.ceil(clip.read_start_s)), min(stop + 1, math.ceil(clip.read_end_s)))


def skipped_seconds(footage: Footage) -> set[int]:
    """Those of the clip that a costly stage does not see."""
    seconds, skipped = with_margin(footage.clip), set[int]()
    for span in footage.dropped():
        first_s = span.start_s + DROPPED_MARGIN_S if span.start_s > 0 else 0
        last_s = span.end_s - DROPPED_MARGIN_S if span.end_s < footage.info.duration_s else math.inf
        skipped.update(seconds[bisect.bisect_left(seconds, first_s) : bisect.bisect_right(seconds, last_s)])
    return skipped


def thumbnail_seconds(footage: Footage) -> set[int]:
    """The middle of each dropped interval. A detector sees these however costly it is, or they could not be shown."""
    return {math.floor((span.start_s + span.end_s) / 2) for span in footage.dropped()}
