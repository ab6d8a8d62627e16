"""Which of HDBSCAN's groups are real.

It finds groups in any data, and splits a true one by its bystanders. So each group is reduced to a signature: the
features that most of it has, and that make failure more likely in the whole corpus. Chance leaves none, and the
fragments of one pattern leave the same.
"""

import math
from collections import Counter
from functools import lru_cache

import numpy as np
from scipy.special import rel_entr

from wildnav_data.longtail.events import HardSet
from wildnav_data.longtail.features import JOINT, Features, implied_by

MIN_PIECES = 5
CORE_SHARE = 0.7
FALSE_ALARM = 0.05
TELLING_LIFT = 2.0
"""How many times as often a feature must be hard, to count by itself."""
MIN_LIFT = 1.5
"""The same for a whole signature."""
MAX_CACHED = 256

Signature = tuple[int, ...]
"""Columns of the features."""


class Evidence:
    def __init__(self, features: Features, hard: HardSet, is_scored: np.ndarray, weights: np.ndarray) -> None:
        self._names, self._hard, self._is_scored, self._weights = features.names, hard, is_scored, weights
        in_hard = features.matrix[hard.rows]
        # A joint feature is a place and an action together, which a signature can say itself.
        is_plain = np.array([not name.startswith(JOINT) for name in features.names])
        self._tested = np.flatnonzero(is_plain & (np.bincount(in_hard.indices, minlength=len(is_plain)) >= MIN_PIECES))
        self._in_hard = in_hard[:, self._tested]
        self._columns = features.matrix[:, self._tested].tocsc()
        self._least_strength = math.log(max(len(self._tested), 1) / FALSE_ALARM)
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
        least_rate = MIN_LIFT * self._rate(self._is_scored)
        for core in sorted(cores, key=lambda core: (-votes[first[core]], -cores[core], core)):
            # Judged again, since its features may have been hard only through a pattern that is now explained.
            if signature := first[core] and self._signature(core, left):
                matching = self._matching(signature, left)
                pieces = len(np.unique(self._hard.piece[matching[self._hard.rows]]))
                if pieces >= MIN_PIECES and self._rate(matching) >= least_rate and self._stands_out(matching, left):
                    confirmed[signature], left = matching, left & ~matching
        return confirmed

    def _signature(self, core: Signature, among: np.ndarray) -> Signature:
        least_rate = TELLING_LIFT * self._rate(among)
        having = {column: among & self._has(column) for column in core}
        telling = [c for c in core if self._rate(having[c]) >= least_rate and self._stands_out(having[c], among)]
        names = {self._names[column] for column in telling}
        signature = [column for column in telling if names.isdisjoint(implied_by(self._names[column]))]
        while (column := self._sharpening(self._matching(tuple(signature), among), core)) is not None:
            signature.append(column)
        return tuple(sorted(signature))

    def _sharpening(self, matching: np.ndarray, core: Signature) -> int | None:
        """A finer feature, or one that is harmless alone, which makes failure likelier still.

        In a cluttered scene HDBSCAN may have missed it, so those of most of the matching hard episodes are tried too.
        """
        members = matching[self._hard.rows].astype(float)
        usual = self._tested[members @ self._in_hard > members.sum() / 2].tolist()
        strengths = [(self._strength(matching & self._has(column), matching), column) for column in {*core, *usual}]
        strength, column = max(strengths, default=(0, None))
        return column if strength >= self._least_strength else None

    def _stands_out(self, some: np.ndarray, among: np.ndarray) -> bool:
        return self._strength(some, among) >= self._least_strength

    def _strength(self, some: np.ndarray, among: np.ndarray) -> float:
        """Minus the log of Chernoff's bound on the chance that so many of `some` are hard by accident."""
        rate, usual = self._rate(some), self._rate(among)
        if rate <= usual:
            return 0
        # Hard episodes come in runs, which shrinks the sample by Kish's design effect.
        runs = np.bincount(self._hard.piece[some[self._hard.rows]])
        trials = np.count_nonzero(some) * runs.sum() / (runs @ runs)
        return trials * (rel_entr(rate, usual) + rel_entr(1 - rate, 1 - usual))

    def _rate(self, some: np.ndarray) -> float:
        return np.count_nonzero(some[self._hard.rows]) / (int(np.count_nonzero(some)) or 1)

    def _matching(self, signature: Signature, among: np.ndarray) -> np.ndarray:
        return np.logical_and.reduce([among, *map(self._has, signature)])

    def _column(self, column: int) -> np.ndarray:
        return self._columns[:, [np.searchsorted(self._tested, column)]].toarray()[:, 0]
