"""Cuts a video's posed frames into episodes, holding less than a minute of them at a time."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from wildnav_data.episodes.episode import Episode, PosedFrame
from wildnav_data.episodes.geometry import to_millimetre
from wildnav_data.episodes.meta_actions import meta_action
from wildnav_data.episodes.sampling import block_of, goal_horizon_s, has_arrived, split_of
from wildnav_data.episodes.scenarios import scenarios
from wildnav_data.episodes.settings import EpisodeSettings
from wildnav_data.episodes.uncertainty import error_and_confidence
from wildnav_data.perceive.vocabulary import URBAN, Vocabulary
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS, ROUTE_STEPS, Platform

EPISODE_STEPS = HISTORY_STEPS + FUTURE_STEPS


def episode_id(video_id: str, t: int) -> str:
    return f"{video_id}-{t:06d}"


def cut_episodes(
    frames: Iterable[PosedFrame],
    video_id: str,
    city: str,
    platform: Platform,
    forced_split: str | None,
    settings: EpisodeSettings,
    vocabulary: Vocabulary = URBAN,
) -> Iterator[Episode]:
    """One episode for each second whose ten frames lie in one stretch. `frames` come in order of time."""
    for stretch in _stretches(_checked(frames), settings):
        for window in _windows(stretch):
            now = window[HISTORY_STEPS - 1]
            positions = _relative_positions(now, window)
            history, route = positions[:HISTORY_STEPS], positions[HISTORY_STEPS:]
            future = route[:FUTURE_STEPS]
            identifier = episode_id(video_id, now.t)
            horizon_s = goal_horizon_s(identifier, len(route), settings)
            goal = route[horizon_s - 1]
            expected_error_m, confidence = error_and_confidence(window[:EPISODE_STEPS])
            yield Episode(
                episode_id=identifier,
                video_id=video_id,
                city=city,
                t=now.t,
                split=forced_split or split_of(video_id, city, now.t, settings),
                platform=platform,
                history=history,
                future=future,
                route=route,
                goal=goal,
                goal_horizon_s=horizon_s,
                arrived=has_arrived(goal, platform),
                meta_action=meta_action(history, future, platform),
                scenarios=scenarios(history, route, window[:HISTORY_STEPS], platform, vocabulary),
                expected_error_m=expected_error_m,
                pose_confidence=confidence,
                scale_source=now.scale_source,
                tracks=now.tracks,
                tags=now.tags,
                history_objects=tuple(frame.objects for frame in window[:HISTORY_STEPS]),
                vocabulary=vocabulary,
            )


def _checked(frames: Iterable[PosedFrame]) -> Iterator[PosedFrame]:
    """Validates frames. Disorder would silently lose episodes, and a NaN would be labelled as going straight."""
    previous_t = -math.inf
    for frame in frames:
        if frame.t <= previous_t:
            raise ValueError(f"frames must be in order of time, but second {frame.t} follows {previous_t}")
        if not math.isfinite(frame.x + frame.y + frame.yaw + frame.confidence):
            raise ValueError(f"the pose at second {frame.t} is not finite; leave out seconds that were not tracked")
        previous_t = frame.t
        yield frame


def _stretches(frames: Iterable[PosedFrame], settings: EpisodeSettings) -> Iterator[Iterator[PosedFrame]]:
    def stretch_key(numbered: tuple[int, PosedFrame]) -> tuple[int, int, int]:
        index, frame = numbered
        # Time less the count stays the same until a second is missing.
        return frame.t - index, frame.segment, block_of(frame.t, settings)

    for _, stretch in groupby(enumerate(frames), stretch_key):
        yield (frame for _, frame in stretch)


def _windows(stretch: Iterable[PosedFrame]) -> Iterator[list[PosedFrame]]:
    """Each episode's history, followed by as much route as the stretch has."""
    window: deque[PosedFrame] = deque()
    for frame in stretch:
        window.append(frame)
        if len(window) == HISTORY_STEPS + ROUTE_STEPS:
            yield list(window)
            window.popleft()
    while len(window) >= EPISODE_STEPS:
        yield list(window)
        window.popleft()


def _relative_positions(now: PosedFrame, window: list[PosedFrame]) -> np.ndarray:
    offsets = np.array([complex(frame.x - now.x, frame.y - now.y) for frame in window])
    turned = offsets * complex(math.cos(now.yaw), -math.sin(now.yaw))
    positions = to_millimetre(turned.view(np.float64).reshape(-1, 2))
    # History, future, route and goal are views of this array, so a write to one would change another.
    positions.flags.writeable = False
    return positions
