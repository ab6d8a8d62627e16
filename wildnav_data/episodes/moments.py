"""The input of labelling: one row of the frames table, so a dataset can be relabelled from its own files."""

from dataclasses import dataclass

from wildnav_data.perceive.objects import GroundedObject
from wildnav_data.reconstruct.trajectory import ScaleSource


@dataclass(frozen=True, slots=True)
class Moment:
    """One kept whole second. The pose is in the frame of its segment; the objects are in that of its camera."""

    t: int
    x: float
    y: float
    yaw: float
    segment: int
    confidence: float
    scale_source: ScaleSource
    objects: list[GroundedObject] | None
    """None where no detector ran, which is not the same as having seen nothing."""
