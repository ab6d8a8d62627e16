"""Clusters of the hard set: kinds of scene in which the policy fails, their names, and the causes enriched in each.

HDBSCAN finds groups in any data, and splits a true one by irrelevant features. So each group is reduced to a signature:
the features that most of it has, and that make failure more likely in the whole corpus. A chance group leaves none,
and the fragments of one pattern leave the same.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import rel_entr

from wildnav_data.longtail.columns import argmax_by_group
from wildnav_data.longtail.ranking import JOINT, Features, HardSet, describe, idf, implied_by
from wildnav_data.longtail.tail import NO_CLUSTER
from wildnav_data.teacher.reflection import CAUSES
from wildnav_format.schema import Row

MIN_WINDOWS = 5
CORE_SHARE = 0.7
FALSE_ALARM_RATE = 0.05
MIN_FEATURE_LIFT = 2.0
"""How many times as often a feature must be hard, to count by itself."""
MIN_LIFT = 1.5
"""The same for a whole signature."""
MAX_CACHED = 256

Signature = tuple[int, ...]
"""Columns of the features."""

MIN_TO_CLUSTER = 2 * MIN_WINDOWS
ENOUGH_TO_CLUSTER = 30
"""With fewer windows, finding no cluster says nothing of the policy."""
NAMING_SHARE = 0.9
MAX_IN_NAME = 4

FALSE_DISCOVERY_RATE = 0.05


@dataclass(frozen=True, slots=True)
class Cluster:
    name: str
    features: list[str]
    hard_rate: float


@dataclass(frozen=True, slots=True)
class Clustering:
    clusters: list[Cluster]
    labels: np.ndarray
    positions: np.ndarray
    """On the 2-D map. Like the labels, there is one for each hard episode."""
    note: str | None
    """Why there are no clusters."""


def cluster(features: Features, hard: HardSet, is_scored: np.ndarray, seed: int) -> Clustering:
    too_few = (
        f"Too few hard episodes to cluster: {len(hard.rows):,}, or {hard.windows} without their overlaps, "
        f"where most patterns take {ENOUGH_TO_CLUSTER} to show. Predict more episodes."
    )
    if hard.windows < MIN_TO_CLUSTER:
        return not_clustered(hard, too_few)
    from wildnav_data.longtail.embedding import propose

    weights = 1 / np.bincount(hard.window)[hard.window]
    unknown = [np.count_nonzero(~features.known[name]) if name in features.known else 0 for name in features.names]
    shares = features.frequency / np.maximum(len(is_scored) - np.array(unknown), 1)
    positions, groups = propose(
        features.matrix[hard.rows], idf(features.frequency, len(is_scored)), weights, MIN_WINDOWS, seed
    )
    confirmed = SignatureSearch(features, hard, is_scored, weights).confirm(groups)
    clusters: list[Cluster] = []
    labels = np.full(len(hard.rows), NO_CLUSTER)
    for signature, matching in sorted(confirmed.items(), key=lambda item: -item[1][hard.rows].sum()):
        members = matching[hard.rows]
        labels[members] = len(clusters)
        name = _name(features, shares, signature, hard.rows[members])
        clusters.append(Cluster(name, [features.names[column] for column in signature], members.sum() / matching.sum()))
    by_chance = "No clusters: no kind of scene or motion is hard more often than chance explains."
    note = too_few if hard.windows < ENOUGH_TO_CLUSTER else by_chance
    return Clustering(clusters, labels, positions, None if clusters else note)


def not_clustered(hard: HardSet, why: str) -> Clustering:
    return Clustering([], np.full(len(hard.rows), NO_CLUSTER), np.full((len(hard.rows), 2), np.nan), why)


def _name(features: Features, shares: np.ndarray, signature: Signature, rows: np.ndarray) -> str:
    """The signature, and what else nearly all its members have and most episodes lack."""
    own_shares = np.bincount(features.matrix[rows].indices, minlength=len(shares)) / len(rows)
    columns = {*signature, *np.flatnonzero((own_shares >= NAMING_SHARE) & (shares < 0.5)).tolist()}
    names = [features.names[column] for column in sorted(columns, key=lambda column: (shares[column], column))]
    implied = {coarser for name in names for coarser in implied_by(name)}
    finest = [name for name in names if name not in implied and not name.startswith(JOINT)]
    return " + ".join(map(describe, finest[:MAX_IN_NAME]))


class SignatureSearch:
    """Tests HDBSCAN's groups against the whole corpus."""

    def __init__(self, features: Features, hard: HardSet, is_scored: np.ndarray, weights: np.ndarray) -> None:
        self._names, self._hard, self._is_scored, self._weights = features.names, hard, is_scored, weights
        self._known, in_hard = features.known, features.matrix[hard.rows]
        # A joint feature is a place and an action together, which a signature can say itself.
        is_plain = np.array([not name.startswith(JOINT) for name in features.names])
        self._tested = np.flatnonzero(is_plain & (np.bincount(in_hard.indices, minlength=len(is_plain)) >= MIN_WINDOWS))
        self._in_hard = in_hard[:, self._tested]
        self._columns = features.matrix[:, self._tested].tocsc()
        self._min_strength = math.log(max(len(self._tested), 1) / FALSE_ALARM_RATE)
        self._has = lru_cache(MAX_CACHED)(self._column)

    def confirm(self, groups: np.ndarray) -> dict[Signature, np.ndarray]:
        """Each signature with the episodes of the corpus that have it, and no signature before it."""
        cores: Counter[Signature] = Counter()
        for group in range(groups.max() + 1):
            weights = self._weights * (groups == group)
            cores[tuple(self._tested[weights @ self._in_hard >= CORE_SHARE * weights.sum()].tolist())] += weights.sum()
        first = {core: self._signature(core, self._is_scored) for core in cores}
        votes: Counter[Signature] = Counter()
        for core, signature in first.items():
            votes[signature] += cores[core]

        confirmed, left = {}, self._is_scored
        min_rate = MIN_LIFT * self._rate(self._is_scored)
        proposed = sorted(cores, key=lambda core: (-votes[first[core]], -cores[core], core))
        # A condition is one feature among many of objects, so its episodes may lie in no group together.
        strengths = {
            column: self._strength(self._is_scored & self._has(column), self._told(column, self._is_scored))
            for column in self._tested.tolist()
            if self._names[column] in self._known
        }
        alone = [(column,) for column in sorted(strengths, key=strengths.__getitem__, reverse=True)]
        first |= {core: self._signature(core, self._is_scored) for core in alone}
        for core in [*proposed, *alone]:
            # Judged again, since its features may have been hard only through a pattern that is now explained.
            if signature := first[core] and self._signature(core, left):
                matching = self._matching(signature, left)
                windows = len(np.unique(self._hard.window[matching[self._hard.rows]]))
                if windows >= MIN_WINDOWS and self._rate(matching) >= min_rate and self._is_significant(matching, left):
                    confirmed[signature], left = matching, left & ~matching
        return confirmed

    def _signature(self, core: Signature, among: np.ndarray) -> Signature:
        predictive = [column for column in core if self._is_predictive(column, self._told(column, among))]
        names = {self._names[column] for column in predictive}
        signature = [column for column in predictive if names.isdisjoint(implied_by(self._names[column]))]
        while (column := self._refinement(self._matching(tuple(signature), among), core)) is not None:
            signature.append(column)
        return tuple(sorted(signature))

    def _is_predictive(self, column: int, among: np.ndarray) -> bool:
        having = among & self._has(column)
        return self._rate(having) >= MIN_FEATURE_LIFT * self._rate(among) and self._is_significant(having, among)

    def _told(self, column: int, among: np.ndarray) -> np.ndarray:
        """Those of which the feature is known. Else daylight would be blamed wherever tagged videos are the harder."""
        return among & self._known.get(self._names[column], among)

    def _refinement(self, matching: np.ndarray, core: Signature) -> int | None:
        """A finer feature, or one that is harmless alone, which makes failure likelier still.

        In a cluttered scene HDBSCAN may have missed it, so those of most of the matching hard episodes are tried too.
        """
        members = matching[self._hard.rows].astype(float)
        usual = self._tested[members @ self._in_hard > members.sum() / 2].tolist()
        strengths = [(self._strength(matching & self._has(c), self._told(c, matching)), c) for c in {*core, *usual}]
        strength, column = max(strengths, default=(0, None))
        return column if strength >= self._min_strength else None

    def _is_significant(self, some: np.ndarray, among: np.ndarray) -> bool:
        return self._strength(some, among) >= self._min_strength

    def _strength(self, some: np.ndarray, among: np.ndarray) -> float:
        """Minus the log of Chernoff's bound on the chance that so many of `some` are hard by accident."""
        rate, usual = self._rate(some), self._rate(among)
        if rate <= usual:
            return 0
        # Hard episodes come in runs, which shrinks the sample by Kish's design effect.
        runs = np.bincount(self._hard.window[some[self._hard.rows]])
        trials = np.count_nonzero(some) * runs.sum() / (runs @ runs)
        return trials * (rel_entr(rate, usual) + rel_entr(1 - rate, 1 - usual))

    def _rate(self, some: np.ndarray) -> float:
        return np.count_nonzero(some[self._hard.rows]) / (int(np.count_nonzero(some)) or 1)

    def _matching(self, signature: Signature, among: np.ndarray) -> np.ndarray:
        return np.logical_and.reduce([among, *map(self._has, signature)])

    def _column(self, column: int) -> np.ndarray:
        return self._columns[:, [np.searchsorted(self._tested, column)]].toarray()[:, 0]


def enrichment(hard: HardSet, labels: np.ndarray, causes: np.ndarray) -> list[Row]:
    """Which causes are more common in a cluster than in the rest of the hard set.

    Each event counts once, by its worst episode; in a cluster that it touches, by its worst one there.
    """
    clusters = labels.max(initial=-1) + 1
    if not clusters:
        return []
    from scipy.stats import false_discovery_control, hypergeom

    by_event = causes[hard.worst_of_events]
    support, total, sizes = np.zeros((3, clusters, len(CAUSES)), int)
    for cluster in range(clusters):
        members = np.flatnonzero(labels == cluster)
        representatives = members[argmax_by_group(hard.event[members], hard.ade[members])]
        support[cluster], sizes[cluster] = causes[representatives].sum(axis=0), len(representatives)
        total[cluster] = support[cluster] + np.delete(by_event, hard.event[representatives], axis=0).sum(axis=0)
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
