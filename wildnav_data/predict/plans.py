"""Queries a policy at each second of a tracked video, or says why it has no plan there."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from wildnav_data.episodes.cutting import cut_episodes
from wildnav_data.episodes.episode import Episode
from wildnav_data.pipeline.stage import Footage
from wildnav_data.reconstruct.trajectory import Segment
from wildnav_data.screen.spans import KEPT, REASONS, Reason, Span
from wildnav_data.stages.ground import frame_rows
from wildnav_data.stages.rows import posed_frame_of
from wildnav_data.stages.screen import Screen, Screened
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_sim.policy_client import OdometryRefusedError, Plan, PolicyClient

NO_HISTORY = Reason("a plan needs five tracked frames, a second apart", "")
NO_FUTURE = Reason("under five seconds of the walked path are left", "")
NO_FRAME = Reason("the video has no frame near one of the ten seconds around this one", "")
REFUSED = Reason("the policy took the path for a jump in odometry", "Check --platform and --camera-height.")


@dataclass(frozen=True, slots=True)
class Prediction:
    episode: Episode
    plan: Plan
    segment: Segment


@dataclass(frozen=True, slots=True)
class Second:
    t: int
    why_no_plan: Reason | None
    prediction: Prediction | None
    """Where the path ends, the last plan stays for as long as its waypoints last."""


def plan_each_second(
    client: PolicyClient, footage: Footage, fixed_goal_m: tuple[float, float] | None
) -> Iterator[Second]:
    """Yield each second's plan. The cache must hold the video's motion and images."""
    segments, spans = screened = footage.load(Screen, Screened)
    episodes = _episodes_with_images(footage, screened)
    upcoming = next(episodes, None)
    kept = iter(segments)
    for span in spans:
        segment, prediction = next(kept) if span.verdict == KEPT else None, None
        for t in range(math.ceil(span.start_s), math.ceil(span.end_s)):
            why_no_plan: Reason | None = _why_no_plan(t, span)
            if segment and upcoming and upcoming[0].t == t:
                episode, jpegs = upcoming
                episode = replace(episode, goal=np.array(fixed_goal_m)) if fixed_goal_m else episode
                try:
                    plan = client.plan(jpegs, episode.history, episode.goal, episode.platform)
                    prediction, why_no_plan = Prediction(episode, plan, segment), None
                except OdometryRefusedError:
                    why_no_plan = REFUSED
                upcoming = next(episodes, None)
            yield Second(t, why_no_plan, prediction if prediction and t < prediction.episode.t + FUTURE_STEPS else None)


def _episodes_with_images(footage: Footage, screened: Screened) -> Iterator[tuple[Episode, list[bytes]]]:
    """The episodes that build would publish, and those across the borders of its splits' blocks too."""
    video = footage.video
    for_poses, for_images = itertools.tee(frame_rows(footage, screened))
    poses = map(posed_frame_of, for_poses)
    undivided = footage.settings.episodes.model_copy(update={"split_by": "video"})
    jpegs: list[bytes] = []
    for episode in cut_episodes(poses, video.video_id, video.city, video.platform, None, undivided):
        for frame in for_images:
            jpegs = [*jpegs[1 - HISTORY_STEPS :], frame["image"]["bytes"]]
            if frame["t"] == episode.t:
                break
        yield episode, jpegs


def _why_no_plan(t: int, span: Span) -> Reason:
    if span.verdict != KEPT:
        return REASONS[span.verdict]
    if t - (HISTORY_STEPS - 1) < span.start_s:
        return NO_HISTORY
    return NO_FUTURE if t + FUTURE_STEPS >= span.end_s else NO_FRAME
