"""Choosing the episodes whose pictures the report holds."""

from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc

from wildnav_data.report.census import Census

SEED = 0
FEATURED = 4
IN_VIEW_M = 5


def stratified(episodes: int, strata: Iterable[np.ndarray], size: int) -> np.ndarray:
    """Rows in a shuffled order: one of each stratum, then a second of each, and so on up to `size`.

    The first round is always completed, so that whatever can be clicked has an episode to show.
    """
    luck = np.random.default_rng(SEED).permutation(episodes)
    rounds = np.full(episodes, episodes)
    for rows in strata:
        luckiest = rows[np.argpartition(luck[rows], size)[:size]] if len(rows) > size else rows
        luckiest = luckiest[np.argsort(luck[luckiest])]
        rounds[luckiest] = np.minimum(rounds[luckiest], np.arange(len(luckiest)))
    chosen = np.lexsort((luck, rounds))[: max(size, int((rounds == 0).sum()))]
    # Shuffled anew, since the luckiest would otherwise all be from the first round, and so the oddest.
    return np.random.default_rng(SEED).permutation(chosen)


def featured(census: Census, sample: np.ndarray) -> list[int]:
    """A few rows for the first page: well measured, with their path and objects in view, and unlike each other."""
    if not len(sample):
        return []
    confidence = census["pose_confidence"][sample]
    in_view = census["end_x_m"][sample] > np.maximum(IN_VIEW_M, 2 * np.abs(census["end_y_m"][sample]))
    merit = 4 * in_view + 2 * (confidence >= np.quantile(confidence, 0.25))
    merit += 2 * (pc.list_value_length(census.table["categories"].take(sample)).to_numpy() > 0)
    kinds = census.video_numbers[sample], np.array(census.table["meta_action"].take(sample).to_pylist())
    chosen = []
    for _ in range(min(FEATURED, len(sample))):
        chosen.append(best := np.argmax(merit))
        merit = merit - 3 * (kinds[0] == kinds[0][best]) - (kinds[1] == kinds[1][best])
        merit[best] = -100
    return sample[chosen].tolist()
