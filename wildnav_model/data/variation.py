"""Ways to show an episode otherwise than it was stored, so that a small dataset is not learnt by heart."""

import hashlib
import struct
from dataclasses import dataclass

from wildnav_format.vocabulary import FUTURE_STEPS


@dataclass(frozen=True, slots=True)
class Variant:
    is_mirrored: bool = False
    goal_place: float | None = None
    """From 0 to 1 along the route beyond the waypoints. None keeps the episode's own goal."""
    is_near: bool = False
    """The goal is one of the waypoints instead, and the path ends there."""

    @classmethod
    def at(cls, seed: int, position: int, mirror: bool, redrawn_goal_share: float, near_goal_share: float) -> "Variant":
        """Like the order, it depends on the position in the run alone."""
        digest = hashlib.blake2b(f"{seed} {position}".encode(), digest_size=6).digest()
        side, chance, place = (number / 2**16 for number in struct.unpack("<3H", digest))
        is_near = chance < redrawn_goal_share * near_goal_share
        return cls(mirror and side < 0.5, place if chance < redrawn_goal_share else None, is_near)

    def goal_index(self, route_steps: int) -> int | None:
        if self.is_near and self.goal_place is not None:
            return int(self.goal_place * FUTURE_STEPS)
        beyond = route_steps - FUTURE_STEPS
        return None if self.goal_place is None or not beyond else FUTURE_STEPS + int(self.goal_place * beyond)


def mirrored(meta_action: str) -> str:
    return "_".join({"left": "right", "right": "left"}.get(word, word) for word in meta_action.split("_"))
