"""The paper's three fine-tuning sets, at one budget. None holds a suspect label or an episode that is evaluated on."""

import numpy as np

from wildnav_data.longtail import ranking
from wildnav_data.longtail.corpus import MINING_SPLIT, Corpus

POOLS = (MINING_SPLIT, "train")
"""The first that was predicted is drawn from."""


def pool_of(corpus: Corpus) -> str | None:
    return next((split for split in POOLS if split in corpus.split.names), None)


def draw_sets(
    corpus: Corpus, split: str, is_hard: np.ndarray, is_suspect: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """Rows by the set's name; nothing if the split has no hard episode to learn from."""
    in_split = corpus.split.equals(split)
    in_pool = in_split & ~is_suspect
    if not (is_hard & in_pool).any():
        # Where several splits stand in for the mining set, a few events in another can fill the whole hard set.
        is_hard = ranking.hard(np.where(in_split, corpus.ade, np.nan), np.where(in_split, corpus.fde, np.nan))
    hard = np.flatnonzero(is_hard & in_pool)
    if not len(hard):
        return {}
    random, pool = np.random.default_rng(seed), np.flatnonzero(in_pool)
    others = np.setdiff1d(pool, hard)
    replayed = random.choice(others, min(len(hard) // 2, len(others)), replace=False)
    return {
        "random": np.sort(random.choice(pool, len(hard), replace=False)),
        "hard": hard,
        "hard_random": np.union1d(random.choice(hard, len(hard) - len(replayed), replace=False), replayed),
    }
