"""Track points through the frames."""

import functools
import threading
from typing import Any

from wildnav_data.pipeline.cache import machine_store
from wildnav_data.pipeline.stage import Footage, FrameSink, FrameStage


class Track(FrameStage):
    name = "track"
    reads = ("video.overlap_s", "reconstruct.rate_hz", "reconstruct.pixels", "reconstruct.points")

    def start(self, footage: Footage) -> FrameSink:
        return _Tracking(footage)


class _Tracking:
    def __init__(self, footage: Footage) -> None:
        from wildnav_data.reconstruct.tracker import Tracker

        load_kernels()
        self._tracker = Tracker(footage.info.width, footage.info.height, footage.settings.reconstruct)

    def add(self, frame: Any) -> None:
        self._tracker.add(frame.t, frame.grey(*self._tracker.size), frame.damaged)

    def result(self) -> object:
        return self._tracker.tracks()


@functools.cache
def load_kernels() -> None:
    """On a first run one worker compiles the odometry while the others wait. On later runs all load it at once."""
    from numba.core import event

    from wildnav_data.reconstruct.kernels import compile_kernels

    thread = threading.current_thread()

    class NotCached(Exception):
        pass

    class RefuseToCompile(event.Listener):
        def on_start(self, _event: event.Event) -> None:
            if threading.current_thread() is thread:  # Numba tells a listener of every thread's work
                raise NotCached

        def on_end(self, _event: event.Event) -> None:
            pass

    try:
        with event.install_listener("numba:compile", RefuseToCompile()):
            compile_kernels()
    except NotCached:
        with machine_store("").lease("kernels.lock"):
            compile_kernels()
