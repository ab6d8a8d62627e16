"""Why the policy failed on each hard episode, from paths alone: suspect labels and geometric causes.

Nothing here is told how large an error was. The check of labels never looks at a prediction.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from wildnav_data.episodes.geometry import THRESHOLDS
from wildnav_data.episodes.meta_actions import meta_action
from wildnav_data.longtail.columns import Categorical, as_complex
from wildnav_data.longtail.corpus import Corpus
from wildnav_data.teacher.reflection import CAUSES
from wildnav_format.vocabulary import PLATFORMS

BAD_LABEL = CAUSES.index("bad_label")

REASONS = ["too_fast", "speed_jump", "zigzag", "low_confidence", "teacher"]
TRUSTED = -1
MIN_CONFIDENCE = 0.25
"""An expected error of 30% of the path. A good path at an assumed camera height has 0.4."""
TOP_SPEED_MARGIN = 1.5
MAX_CHANGE_MPS = {"walk": 1.75, "robot": 2.5, "drive": 10.0}
"""Between the speeds of two successive seconds: more than stopping dead from a brisk walk, or emergency braking."""
SPIKE_SHARE = 0.6
"""Of that change, where it is undone a second later, as when the tracker slips once."""
REVERSAL_DEG = 120


@dataclass(frozen=True, slots=True)
class Attribution:
    """The causes of failure of each hard episode."""

    causes: np.ndarray
    """Episodes by CAUSES; true where it applies."""
    explanations: list[str | None]
    """The teacher's. None where the causes are those of the geometric checks."""

    def causes_to_arrow(self) -> pa.Array:
        offsets = pa.array(np.append(0, np.cumsum(self.causes.sum(axis=1))), pa.int32())
        return pa.ListArray.from_arrays(offsets, Categorical(list(CAUSES), np.nonzero(self.causes)[1]).to_arrow())


def suspect_labels(corpus: Corpus) -> Categorical:
    """Find labels that are more likely wrong than hard: the first reason that applies to each episode, or TRUSTED."""
    faults = motion_faults(corpus.history, corpus.future, corpus.platform)
    reasons = [*faults, corpus.pose_confidence < MIN_CONFIDENCE]
    return Categorical(REASONS, np.select(reasons, list(range(len(reasons))), TRUSTED))


def motion_faults(history: np.ndarray, ahead: np.ndarray, platform: Categorical) -> list[np.ndarray]:
    """Which paths are too fast, jump in speed, or zigzag, as no platform can."""
    steps = np.diff(np.hstack([as_complex(history), as_complex(ahead)]))
    speeds_mps = np.abs(steps)
    top_mps = platform.map(lambda name: TOP_SPEED_MARGIN * PLATFORMS[name].top_speed_mps)
    max_change_mps = platform.map(MAX_CHANGE_MPS.get)
    changes_mps = np.diff(speeds_mps)
    spikes_mps = np.minimum(changes_mps[:, :-1], -changes_mps[:, 1:])
    moves = speeds_mps > platform.map(lambda name: THRESHOLDS[name].in_place_m)[:, None]
    turns_deg = np.abs(np.angle(steps[:, 1:] * steps[:, :-1].conj(), deg=True))
    reverses = (turns_deg > REVERSAL_DEG) & moves[:, 1:] & moves[:, :-1]
    return [
        speeds_mps.max(axis=1) > top_mps,
        (np.abs(changes_mps).max(axis=1) > max_change_mps) | (spikes_mps.max(axis=1) > SPIKE_SHARE * max_change_mps),
        (reverses[:, 1:] & reverses[:, :-1]).any(axis=1),
    ]


def geometric_causes(corpus: Corpus, rows: np.ndarray, is_suspect: np.ndarray) -> Attribution:
    """The causes that paths can show. They cannot tell what a policy saw or expected, or which rule it broke."""
    history, planned, platform = corpus.history[rows], corpus.waypoints[rows], corpus.platform.take(rows)
    label = corpus.meta_action.take(rows).map(str)
    # The rules take one path at a time, and are run on the hard few only.
    planned_action = np.array(list(map(meta_action, history, planned, platform.map(str))), str)
    stated_action = corpus.stated_action.take(rows).fill_null("").to_numpy(zero_copy_only=False).astype(str)
    margin_m = corpus.platform.map(lambda name: THRESHOLDS[name].sidestep_m)
    strays = np.abs(as_complex(planned - corpus.future[rows])).max(axis=1) > margin_m[rows]
    is_impossible = np.any(motion_faults(history, planned, platform), axis=0)
    found = {
        "collision_risk": _collides(corpus, rows, margin_m),
        "action": (stated_action != "") & (stated_action != label),
        "planning": planned_action != label,
        "trajectory_shape": is_impossible | ((planned_action == label) & strays),
    }
    found["unknown"] = ~np.any(list(found.values()), axis=0)
    # Against a wrong label, every comparison is void.
    found = {cause: applies & ~is_suspect for cause, applies in found.items()} | {"bad_label": is_suspect}
    causes = np.column_stack([found.get(cause, np.zeros(len(rows), bool)) for cause in CAUSES])
    return Attribution(causes, [None] * len(rows))


def _collides(corpus: Corpus, rows: np.ndarray, margin_m: np.ndarray) -> np.ndarray:
    """Whether the plan leads through a place where something stands, and of which the true path keeps clear."""
    objects = corpus.objects
    standing = {category.name for category in corpus.settings.perceive.vocabulary if category.placement == "standing"}
    chosen = np.isin(objects.row, rows) & objects.category.map(standing.__contains__).astype(bool)
    row, point_m = objects.row[chosen], objects.point_m[chosen]
    planned_m, true_m = (_clearance_m(paths[row], point_m) for paths in (corpus.waypoints, corpus.future))
    return np.isin(rows, row[(planned_m < margin_m[row] / 2) & (true_m > margin_m[row])])


def _clearance_m(paths: np.ndarray, point_m: np.ndarray) -> np.ndarray:
    """The distance from each point to its path, which starts at the origin."""
    ends = as_complex(paths)
    steps = np.diff(ends, prepend=0)
    offsets = point_m[:, None] - (ends - steps)
    along = np.clip((offsets * steps.conj()).real / np.maximum(np.abs(steps) ** 2, 1e-9), 0, 1)
    return np.abs(offsets - along * steps).min(axis=1)
