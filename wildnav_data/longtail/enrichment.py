"""Which causes are more common in a cluster than in the rest of the hard set. Each event counts once."""

import numpy as np

from wildnav_data.longtail.columns import highest_by_group
from wildnav_data.longtail.events import HardSet
from wildnav_data.teacher.reflection import CAUSES
from wildnav_format.schema import Row

FALSE_DISCOVERY_RATE = 0.05


def enrichment(hard: HardSet, labels: np.ndarray, causes: np.ndarray) -> list[Row]:
    """An event speaks through its worst episode; in a cluster that it touches, through its worst one there."""
    clusters = labels.max(initial=-1) + 1
    if not clusters:
        return []
    from scipy.stats import false_discovery_control, hypergeom

    by_event = causes[hard.worst_of_events]
    support, total, sizes = np.zeros((3, clusters, len(CAUSES)), int)
    for cluster in range(clusters):
        members = np.flatnonzero(labels == cluster)
        speakers = members[highest_by_group(hard.event[members], hard.ade[members])]
        support[cluster], sizes[cluster] = causes[speakers].sum(axis=0), len(speakers)
        total[cluster] = support[cluster] + np.delete(by_event, hard.event[speakers], axis=0).sum(axis=0)
    # Fisher's one-sided test. Pairs without support are tests too, and count in the correction.
    p_values, q_values, is_tested = np.ones(support.shape), np.ones(support.shape), total > 0
    p_values[is_tested] = hypergeom.sf(support[is_tested] - 1, len(by_event), total[is_tested], sizes[is_tested])
    q_values[is_tested] = false_discovery_control(p_values[is_tested].clip(0, 1))
    share, baseline = support / sizes, total / len(by_event)
    return [
        {
            "cluster": pair[0],
            "cause": CAUSES[pair[1]],
            "support": support[pair],
            "share": share[pair],
            "baseline": baseline[pair],
            "enrichment": share[pair] / baseline[pair],
            "p_value": p_values[pair],
            "q_value": q_values[pair],
            "is_enriched": q_values[pair] <= FALSE_DISCOVERY_RATE,
        }
        for pair in zip(*np.nonzero(support), strict=True)
    ]
