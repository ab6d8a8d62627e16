"""What the odometry makes of a clip before the video's lens is known."""

from dataclasses import dataclass, field

import numpy as np

from wildnav_format.camera import Lens


@dataclass(slots=True)
class Scene:
    """One run of frames and its points, at an arbitrary scale."""

    lens: Lens
    world_from_camera: np.ndarray
    centres: np.ndarray
    inverse_depth: np.ndarray
    """Per point: one over its depth in its first frame."""
    still: np.ndarray
    """Per frame: the camera may have turned since the last one, but has not moved."""

    def copy(self) -> "Scene":
        return Scene(
            self.lens, self.world_from_camera.copy(), self.centres.copy(), self.inverse_depth.copy(), self.still
        )


@dataclass(frozen=True, slots=True)
class LensBelief:
    """A Gaussian over `Lens.parameters`."""

    mean: np.ndarray
    information: np.ndarray


@dataclass(frozen=True, slots=True)
class LensChange:
    """Of the log focal length, from one run to the next. The error is infinite if the clip shows only part of it."""

    zoom: float
    error: float


@dataclass(frozen=True, slots=True)
class Zoom:
    """As far as it was seen."""

    start_s: float
    end_s: float
    rate_per_s: float
    """Of the log focal length, either way."""


@dataclass(frozen=True, slots=True)
class LensEvidence:
    """What one run says about the lens. Evidence adds up; `pull` is `information` times the value it favours."""

    start_s: float
    end_s: float
    information: np.ndarray
    pull: np.ndarray
    shape_information: np.ndarray = field(default_factory=lambda: np.zeros((3, 3)))
    shape_pull: np.ndarray = field(default_factory=lambda: np.zeros(3))
    """The same for the image's shape, as in `lens_shape`."""
    wander: float = 0.0
    """How far the log focal length seems to stray either way within the run."""
    change: LensChange | None = None
    """Since the run before, if the lens zoomed or was switched."""
    zooms: tuple[Zoom, ...] = ()
    """All that were found in the clip."""


@dataclass(frozen=True, slots=True)
class ClipSolution:
    breaks: np.ndarray
    track_weights: np.ndarray
    scenes: list[Scene]
    """One for each run between the breaks."""
    lens_evidence: list[LensEvidence]
