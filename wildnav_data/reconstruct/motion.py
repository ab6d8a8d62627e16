"""How the camera moved, frame by frame, before anything says how large the world is."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from wildnav_data.reconstruct.series import stretches


class Break(IntEnum):
    NONE = 0
    LOST = 1
    CUT = 2
    DISSOLVE = 3
    DAMAGED = 4
    GAP = 5
    UNPOSED = 6
    """The pose file has no pose here."""
    MISMATCH = 7
    """It has one, and the video shows another."""
    ZOOM = 8
    """The lens zooms, or is switched for another."""
    STRETCHED = 9
    """The pixels are not square, which no `Lens` describes."""


@dataclass(frozen=True, slots=True)
class Motion:
    """One value per frame. A step leads to its frame from the one before, and is in that earlier frame's axes.

    Lengths are in camera heights. Every clip finds the ground for itself, so clips join by being laid end to end.
    """

    t: np.ndarray
    breaks: np.ndarray
    """What parts the frame from the one before. The other values of a frame that stands alone mean nothing."""
    step_s: np.ndarray
    step_forward: np.ndarray
    step_left: np.ndarray
    step_yaw_rad: np.ndarray
    pitch_rad: np.ndarray
    roll_rad: np.ndarray
    still: np.ndarray
    levelled: np.ndarray
    """Whether pitch and roll are against the ground, which takes some travel to find."""
    lens: np.ndarray
    """Rows of `Lens.parameters`."""
    focal_error: np.ndarray
    """This and the other errors are expected ones, as shares of the distance travelled."""
    zoom_error: np.ndarray
    """Of a focal length that may be changing, which no measured distance makes up for."""
    ground_error: np.ndarray
    step_length_error: np.ndarray
    """Where gait stands in for the ground: of the length of this walker's steps, and so alike from frame to frame."""
    tracking_error: np.ndarray
    depth_error: np.ndarray
    """Of the landmarks in view, on average."""
    flat_ahead: np.ndarray
    rough_underfoot: np.ndarray
    slope_rad: np.ndarray
    """Of the path against gravity; 0 where no upright edges tell."""
    cadence_hz: np.ndarray
    """Steps a second; 0 where the camera does not bob."""
    bob: np.ndarray
    subject_share: np.ndarray
    """Of the image, taken by the largest person."""
    height_m: np.ndarray
    """The camera's height according to poses in metres; 0 for poses that have no scale."""
    metres_given: np.ndarray
    """Not 0 where those are the user's own, whose steps times `height_m` are to be published as they are."""

    @property
    def steps(self) -> np.ndarray:
        """Forward plus left times i."""
        return self.step_forward + 1j * self.step_left

    @classmethod
    def join(cls, parts: Sequence["Motion"]) -> "Motion":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __getitem__(self, frames: slice | np.ndarray) -> "Motion":
        return Motion(*(getattr(self, field.name)[frames] for field in fields(self)))


@dataclass(frozen=True, slots=True)
class ScaleReference:
    """Something of a known usual size, seen standing on the ground."""

    t: float
    category: str
    camera_height_m: float
    """What it implies."""
    error: float
    distance: float
    """In camera heights."""


@dataclass(frozen=True, slots=True)
class ClipMotion:
    aspect: float
    motion: Motion
    scale_references: list[ScaleReference]


def level_waits(shot: Motion) -> None:
    """Give each wait the tilt of the walk beside it, in place: a clip of standing alone never sees the ground."""
    for wait in stretches(shot.still & ~shot.levelled):
        own, beside = (wait.start, wait.start - 1) if wait.start else (wait.stop - 1, wait.stop)
        if beside < len(shot.t):
            for angles in (shot.pitch_rad, shot.roll_rad):
                angles[wait] += angles[beside] - angles[own]
