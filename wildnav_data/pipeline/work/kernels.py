"""On a first run one worker compiles the odometry while the others wait. On later runs all load it at once."""

import functools
import threading

from numba.core import event

from wildnav_data.pipeline.folders import machine_store
from wildnav_data.reconstruct.kernels import compile_kernels


class _NotCached(Exception):
    pass


class _RefuseToCompile(event.Listener):
    """In the thread that made it. Numba tells a listener of every thread's work."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def on_start(self, _event: event.Event) -> None:
        if threading.current_thread() is self._thread:
            raise _NotCached

    def on_end(self, _event: event.Event) -> None:
        pass


@functools.cache
def load_kernels() -> None:
    try:
        with event.install_listener("numba:compile", _RefuseToCompile()):
            compile_kernels()
    except _NotCached:
        with machine_store("").lease("kernels.lock"):
            compile_kernels()
