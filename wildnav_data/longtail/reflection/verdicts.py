"""What reflection concludes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from wildnav_data.longtail.columns import Coded
from wildnav_data.teacher.reflection import CAUSES

BAD_LABEL = CAUSES.index("bad_label")


@dataclass(frozen=True, slots=True)
class Verdicts:
    """One for each hard episode."""

    causes: np.ndarray
    """Episodes by CAUSES; true where it applies."""
    explanations: list[str | None]
    """The teacher's. None where the causes are those of the geometric checks."""

    def causes_to_arrow(self) -> pa.Array:
        offsets = pa.array(np.append(0, np.cumsum(self.causes.sum(axis=1))), pa.int32())
        return pa.ListArray.from_arrays(offsets, Coded(list(CAUSES), np.nonzero(self.causes)[1]).to_arrow())
