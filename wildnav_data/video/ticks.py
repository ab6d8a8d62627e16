"""Choose, for each tick of a regular clock, the frame nearest to it."""

import math
from dataclasses import dataclass

# A tick halfway between two frames goes to the earlier one, however their times were rounded.
TIE_S = 1e-6
FARTHEST_PICTURE_S = 0.5


@dataclass(frozen=True, slots=True)
class Ticks:
    """The multiples of 1 / rate_hz, and the whole seconds, with start_s <= t < end_s.

    A frame is described by its time and those of its neighbours, which are infinite at the ends of the video.
    """

    start_s: float
    end_s: float
    rate_hz: float

    def needs(self, before_s: float, t: float, after_s: float) -> bool:
        return bool(self._nearest_to(before_s, t, after_s, self.rate_hz) or self.seconds(before_s, t, after_s))

    def seconds(self, before_s: float, t: float, after_s: float) -> tuple[int, ...]:
        """The whole seconds that the frame is the picture of."""
        return tuple(s for s in self._nearest_to(before_s, t, after_s, 1) if abs(s - t) <= FARTHEST_PICTURE_S)

    def _nearest_to(self, before_s: float, t: float, after_s: float, rate_hz: float) -> range:
        low = max((before_s + t) / 2 + TIE_S, self.start_s - TIE_S)
        high = min((t + after_s) / 2 + TIE_S, self.end_s - TIE_S)
        return range(math.ceil(low * rate_hz), math.ceil(high * rate_hz))
