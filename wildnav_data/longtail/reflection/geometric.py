"""The causes that paths alone can show. They cannot tell what a policy saw or expected, or which rule it broke."""

import numpy as np

from wildnav_data.episodes.geometry import THRESHOLDS
from wildnav_data.episodes.meta_actions import meta_action
from wildnav_data.longtail.columns import as_complex
from wildnav_data.longtail.corpus import Corpus
from wildnav_data.longtail.reflection.verdicts import Verdicts
from wildnav_data.longtail.suspects import motion_faults
from wildnav_data.teacher.reflection import CAUSES


def reflect_by_geometry(corpus: Corpus, rows: np.ndarray, is_suspect: np.ndarray) -> Verdicts:
    history, planned, platform = corpus.history[rows], corpus.waypoints[rows], corpus.platform.take(rows)
    label = corpus.meta_action.take(rows).map(str)
    # The rules take one path at a time, and are run on the hard few only.
    drawn = np.array(list(map(meta_action, history, planned, platform.map(str))), str)
    stated = corpus.stated_action.take(rows).fill_null("").to_numpy(zero_copy_only=False).astype(str)
    margin_m = corpus.platform.map(lambda name: THRESHOLDS[name].sidestep_m)
    strays = np.abs(as_complex(planned - corpus.future[rows])).max(axis=1) > margin_m[rows]
    is_impossible = np.any(motion_faults(history, planned, platform), axis=0)
    found = {
        "collision_risk": _runs_into_something(corpus, rows, margin_m),
        "action": (stated != "") & (stated != label),
        "planning": drawn != label,
        "trajectory_shape": is_impossible | ((drawn == label) & strays),
    }
    found["unknown"] = ~np.any(list(found.values()), axis=0)
    # Against a wrong label, every comparison is void.
    found = {cause: applies & ~is_suspect for cause, applies in found.items()} | {"bad_label": is_suspect}
    causes = np.column_stack([found.get(cause, np.zeros(len(rows), bool)) for cause in CAUSES])
    return Verdicts(causes, [None] * len(rows))


def _runs_into_something(corpus: Corpus, rows: np.ndarray, margin_m: np.ndarray) -> np.ndarray:
    """The plan leads through a place where something stands, and of which the true path keeps clear."""
    seen = corpus.objects
    standing = {category.name for category in corpus.settings.perceive.vocabulary if category.placement == "standing"}
    chosen = np.isin(seen.row, rows) & seen.category.map(standing.__contains__).astype(bool)
    row, point_m = seen.row[chosen], seen.point_m[chosen]
    planned_m, true_m = (_clearance_m(paths[row], point_m) for paths in (corpus.waypoints, corpus.future))
    return np.isin(rows, row[(planned_m < margin_m[row] / 2) & (true_m > margin_m[row])])


def _clearance_m(paths: np.ndarray, point_m: np.ndarray) -> np.ndarray:
    """From each point to its path, which starts at the origin."""
    ends = as_complex(paths)
    steps = np.diff(ends, prepend=0)
    offsets = point_m[:, None] - (ends - steps)
    along = np.clip((offsets * steps.conj()).real / np.maximum(np.abs(steps) ** 2, 1e-9), 0, 1)
    return np.abs(offsets - along * steps).min(axis=1)
