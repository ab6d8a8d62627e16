"""The hard set's clusters, and their names."""

from dataclasses import dataclass

import numpy as np

from wildnav_data.longtail.clustering.signatures import MIN_PIECES, Evidence, Signature
from wildnav_data.longtail.events import HardSet
from wildnav_data.longtail.features import JOINT, Features, idf, implied_by, in_words
from wildnav_data.longtail.tail import NO_CLUSTER

MIN_TO_CLUSTER = 2 * MIN_PIECES
ENOUGH_TO_CLUSTER = 30
"""With fewer pieces, finding no cluster says nothing of the policy."""
NAMING_SHARE = 0.9
MAX_IN_NAME = 4


@dataclass(frozen=True, slots=True)
class Cluster:
    name: str
    features: list[str]
    hard_rate: float


@dataclass(frozen=True, slots=True)
class Clustering:
    clusters: list[Cluster]
    labels: np.ndarray
    places: np.ndarray
    """On the map. Like the labels, there is one for each hard episode."""
    note: str | None
    """Why there are no clusters."""


def cluster(features: Features, hard: HardSet, is_scored: np.ndarray, seed: int) -> Clustering:
    too_few = (
        f"Too few hard episodes to cluster: {len(hard.rows):,}, or {hard.pieces} without their overlaps, "
        f"where most patterns take {ENOUGH_TO_CLUSTER} to show. Predict more episodes."
    )
    if hard.pieces < MIN_TO_CLUSTER:
        return not_clustered(hard, too_few)
    from wildnav_data.longtail.clustering.embedding import propose

    weights = 1 / np.bincount(hard.piece)[hard.piece]
    shares = features.frequency / len(is_scored)
    places, groups = propose(features.matrix[hard.rows], idf(features.frequency, len(is_scored)), weights, seed)
    confirmed = Evidence(features, hard, is_scored, weights).confirm(groups)
    clusters: list[Cluster] = []
    labels = np.full(len(hard.rows), NO_CLUSTER)
    for signature, matching in sorted(confirmed.items(), key=lambda item: -item[1][hard.rows].sum()):
        members = matching[hard.rows]
        labels[members] = len(clusters)
        name = _name(features, shares, signature, hard.rows[members])
        clusters.append(Cluster(name, [features.names[column] for column in signature], members.sum() / matching.sum()))
    by_chance = "No clusters: no kind of scene or motion is hard more often than chance explains."
    note = too_few if hard.pieces < ENOUGH_TO_CLUSTER else by_chance
    return Clustering(clusters, labels, places, None if clusters else note)


def not_clustered(hard: HardSet, why: str) -> Clustering:
    return Clustering([], np.full(len(hard.rows), NO_CLUSTER), np.full((len(hard.rows), 2), np.nan), why)


def _name(features: Features, shares: np.ndarray, signature: Signature, rows: np.ndarray) -> str:
    """The signature, and what else nearly all its members have and most episodes lack."""
    own_shares = np.bincount(features.matrix[rows].indices, minlength=len(shares)) / len(rows)
    columns = {*signature, *np.flatnonzero((own_shares >= NAMING_SHARE) & (shares < 0.5)).tolist()}
    names = [features.names[column] for column in sorted(columns, key=lambda column: (shares[column], column))]
    implied = {coarser for name in names for coarser in implied_by(name)}
    finest = [name for name in names if name not in implied and not name.startswith(JOINT)]
    return " + ".join(map(in_words, finest[:MAX_IN_NAME]))
