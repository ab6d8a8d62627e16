"""Walks as recordings, which go into a dataset with their true poses and boxes and no video between."""

import functools
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np

from wildnav_data.exchange.importing.options import Rig
from wildnav_data.exchange.importing.recording import CameraPath, Identity, Keys, Survey
from wildnav_data.io.entry import fingerprint
from wildnav_data.pipeline.cache import Cache
from wildnav_data.video.images import Decode
from wildnav_format.objects import Detections
from wildnav_format.vocabulary import Platform
from wildnav_sim.spec import WalkSpec, WalkStyle, walk_series

if TYPE_CHECKING:
    from wildnav_sim.walk import Walk

POSE_RATE_HZ = 10
"""At 1 Hz, screening could not tell a quick turn back from a jump."""


def rendered_walks(minutes: float, seed: int, platform: Platform, style: WalkStyle = "steady") -> list["RenderedWalk"]:
    return [RenderedWalk(name, spec) for name, spec in walk_series(minutes, seed, platform, style).items()]


@dataclass(frozen=True)
class RenderedWalk:
    name: str
    spec: WalkSpec

    format = "renderer"
    files = ()
    rig = Rig()

    @property
    def video_id(self) -> str:
        """By its town, so that walks of two lengths through one town cannot lie in two splits."""
        style = [] if self.spec.stops else ["recoveries" if self.spec.lapses else "no whims"]
        return fingerprint("rendered", self.spec.platform, self.spec.seed, *style)

    def identify(self, cache: Cache) -> Identity:
        # Stored walks that use neither were identified without these two, and must not count as changed.
        spec = {name: value for name, value in asdict(self.spec).items() if value or name not in ("tidy", "lapses")}
        return Identity(self.video_id, fingerprint(spec), "")

    def survey(self) -> Survey:
        walk, spec = _walk(self.spec), self.spec
        seconds = range(math.ceil(spec.duration_s))
        t, x, y, yaw = walk.truth(np.arange(len(seconds) * POSE_RATE_HZ + 1) / POSE_RATE_HZ)
        attitudes = np.transpose([(camera.pitch_rad, camera.roll_rad) for camera in map(walk.camera, seconds)])
        pitch_rad, roll_rad = (np.interp(t, seconds, angles) for angles in attitudes)
        path = CameraPath(t, x, y, np.zeros(len(t)), yaw, pitch_rad, roll_rad)
        keys: Keys = {second: [] for second in seconds}
        size_px = spec.width, spec.height
        return Survey(path, walk.mount.lens, walk.mount.height_m, size_px, 1, spec.duration_s, keys, pose_error=0)

    def images(self, keys: Keys, decode: Decode) -> Iterator[tuple[int, np.ndarray]]:
        from PIL import Image

        for second in keys:
            yield second, decode(Image.fromarray(_walk(self.spec).render(second)))

    def true_boxes(self, seconds: list[int]) -> Detections:
        return {second: _walk(self.spec).boxes(second) for second in seconds}


@functools.lru_cache(maxsize=4)
def _walk(spec: WalkSpec) -> "Walk":
    """A worker is often given several stages of one walk, and planning it costs as much as twenty images."""
    from wildnav_sim.walk import Walk

    return Walk.generate(spec)
