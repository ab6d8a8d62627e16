"""Rationales written by rule: the observed facts, put into words."""

from wildnav_data.episodes.episode import Episode, Observation
from wildnav_data.teacher.analysis import analyse
from wildnav_data.teacher.planning import plan
from wildnav_data.teacher.rationale import PerceivedObject, Rationale

RATIONALE_SOURCE = "rules"


def write_rationale(episode: Episode) -> Rationale:
    observation = episode.observation
    return Rationale(perception=perceive(observation), analysis=analyse(observation), planning=plan(episode))


def perceive(observation: Observation) -> list[PerceivedObject]:
    return [
        PerceivedObject(
            category=seen.category, position=seen.position, depth=seen.depth, distance_m=round(seen.distance_m, 1)
        )
        for seen in observation.history_objects[-1] or ()
    ]
