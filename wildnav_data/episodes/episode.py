"""The input and output of labelling: posed frames, episodes, and the part of an episode that a policy is given.

An episode's positions are metres on the ground, rounded to the millimetre. The origin is the camera at time t, x is
where it faces and y is to its left.
"""

from dataclasses import dataclass, field

import numpy as np

from wildnav_data.perceive.vocabulary import Vocabulary
from wildnav_data.reconstruct.trajectory import ScaleSource
from wildnav_format.objects import GroundedObject, ObjectTrack
from wildnav_format.scene_tags import SceneTags
from wildnav_format.vocabulary import MetaAction, Platform, Scenario


@dataclass(frozen=True, slots=True)
class PosedFrame:
    """One kept whole second, as a row of the frames table has it, so a dataset can be relabelled from its own files.

    The pose is in the coordinates of its segment; the objects are in those of its camera.
    """

    t: int
    x: float
    y: float
    yaw: float
    segment: int
    confidence: float
    scale_source: ScaleSource
    objects: list[GroundedObject] | None
    """None where no detector ran, which is not the same as having seen nothing."""
    tracks: list[ObjectTrack] | None = None
    """One for each object, from the object_tracks table. None where they were not tracked."""
    tags: SceneTags = field(default_factory=SceneTags)
    """From the scene_embeddings table."""


@dataclass(frozen=True, slots=True, eq=False)
class Observation:
    """What is known at time t. Code that is handed only this cannot leak the future."""

    platform: Platform
    history: np.ndarray
    history_objects: tuple[list[GroundedObject] | None, ...]
    tracks: list[ObjectTrack] | None
    """Of the objects at time t."""
    tags: SceneTags
    scale_source: ScaleSource
    goal: np.ndarray
    vocabulary: Vocabulary


@dataclass(frozen=True, slots=True, eq=False)
class Episode:
    episode_id: str
    video_id: str
    city: str
    t: int
    split: str
    platform: Platform
    history: np.ndarray
    """(5, 2): t-4 to t, ending at the origin."""
    future: np.ndarray
    """(5, 2): t+1 to t+5."""
    route: np.ndarray
    """(5 to 50, 2): from t+1 on, so it starts with the future."""
    goal: np.ndarray
    """(2,): route[goal_horizon_s - 1]."""
    goal_horizon_s: int
    arrived: bool
    meta_action: MetaAction
    scenarios: tuple[Scenario, ...]
    expected_error_m: float
    """The mean error of the five future waypoints is below this about nine times in ten."""
    pose_confidence: float
    scale_source: ScaleSource
    tracks: list[ObjectTrack] | None
    """Of the objects at time t."""
    tags: SceneTags
    history_objects: tuple[list[GroundedObject] | None, ...]
    """The objects of the five history frames, each in the frame of its own camera. Not a column."""
    vocabulary: Vocabulary
    """The vocabulary that names those objects. Not a column."""

    @property
    def objects(self) -> list[GroundedObject] | None:
        """The objects at time t, or None where no detector ran."""
        return self.history_objects[-1]

    @property
    def observation(self) -> Observation:
        return Observation(
            self.platform,
            self.history,
            self.history_objects,
            self.tracks,
            self.tags,
            self.scale_source,
            self.goal,
            self.vocabulary,
        )
