"""The street and its crowd together."""

from dataclasses import dataclass, replace

from wildnav_sim.world.crowd import Crowd
from wildnav_sim.world.models import joined
from wildnav_sim.world.street import Scenery, Street, indices_around


@dataclass(frozen=True, slots=True)
class Town:
    street: Street
    crowd: Crowd

    def around(self, x: float, y: float, t: float) -> Scenery:
        """All that can be seen from a place at a time, with people as props."""
        scenery = self.street.scenery(indices_around(complex(x, y), 3))
        people = self.crowd.people(indices_around(complex(x, y), 2), t)
        return replace(scenery, props=joined([scenery.props, people]))
