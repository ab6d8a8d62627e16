"""SVD, UMAP and HDBSCAN on the hard set's distinct feature rows. Their libraries take seconds to import."""

import inspect
import warnings
from typing import Any
from unittest import mock

import numpy as np
from scipy import sparse
from sklearn.cluster import HDBSCAN
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

COMPONENTS = 32
NEIGHBOURS = 15
EPOCHS = 200
MIN_FOR_UMAP = 4 * NEIGHBOURS
"""With fewer distinct rows, a neighbourhood is much of the set, and the SVD is laid out as it is."""
MAX_LAID_OUT = 8_000
"""Keeps the cost linear. Any other row takes the position of the nearest one that was laid out."""
MAX_GROUPS = 400
MIN_FEATURE_WEIGHT = 2


def propose(
    matrix: sparse.csr_array, idf: np.ndarray, weights: np.ndarray, min_size: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's position on the map and its group (-1 for none). `weights` add up to one for each window."""
    # A feature that was seen once is like nothing else, yet it has the highest IDF.
    shared = np.flatnonzero(weights @ matrix >= MIN_FEATURE_WEIGHT)
    matrix = matrix[:, shared]
    random = np.random.default_rng(seed)
    keys = matrix.astype(np.uint64) @ random.integers(2**64, size=len(shared), dtype=np.uint64)
    _, first, distinct = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.bincount(distinct, weights)
    reduced = _reduce(normalize(sparse.csr_array(matrix[first].multiply(idf[shared]))), weights, seed)

    chosen = np.sort(np.argsort(random.exponential(size=len(first)) / weights)[:MAX_LAID_OUT])
    index = NearestNeighbors(algorithm="brute").fit(reduced[chosen])
    if len(chosen) >= MIN_FOR_UMAP:
        space = _umap(reduced[chosen], index, seed)
    else:
        space = np.pad(reduced[chosen], [(0, 0), (0, 1)])
    nearest = index.kneighbors(reduced, 1, return_distance=False)[:, 0]
    nearest[chosen] = np.arange(len(chosen))
    groups = _hdbscan(space, np.bincount(nearest, weights), min_size)
    return space[nearest[distinct], :2], groups[nearest[distinct]]


def _reduce(rows: sparse.csr_array, weights: np.ndarray, seed: int) -> np.ndarray:
    _, _, axes = randomized_svd(sparse.diags_array(np.sqrt(weights)) @ rows, COMPONENTS, random_state=seed)
    return normalize(rows @ axes.T).astype(np.float32)


def _umap(reduced: np.ndarray, index: NearestNeighbors, seed: int) -> np.ndarray:
    # Exact neighbours take less time than compiling UMAP's own search does.
    distances, others = index.kneighbors(n_neighbors=NEIGHBOURS - 1)
    neighbours = np.column_stack([np.arange(len(reduced)), others]), np.pad(distances, [(0, 0), (1, 0)])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"precomputed_knn\[2\]")  # that it could not place further rows
        return _import_umap()(
            NEIGHBOURS,
            precomputed_knn=neighbours,
            init="pca",
            n_epochs=EPOCHS,
            compatibility_layout=True,
            random_state=seed,
            n_jobs=1,
        ).fit_transform(reduced)


def _import_umap() -> Any:
    """Import UMAP with lazy compilation.

    Its first import compiles every kernel that declares a signature: over a minute, for few that are ever called.
    Without their signatures they are compiled when they are called, if at all.
    """
    import numba

    njit: Any = numba.njit
    with mock.patch("numba.njit", lambda *args, **options: njit(*filter(inspect.isfunction, args), **options)):
        from umap import UMAP
    return UMAP


def _hdbscan(space: np.ndarray, weights: np.ndarray, min_size: int) -> np.ndarray:
    """HDBSCAN takes no weights, so a row is repeated: at most often enough to be a group by itself."""
    size = max(min_size, round(weights.sum() / MAX_GROUPS))
    copies = np.clip(weights.round(), 1, size).astype(int)
    if copies.sum() < 2 * size:
        return np.zeros(len(space), int)
    search = HDBSCAN(size, min_samples=min_size, cluster_selection_method="leaf", copy=False)
    groups = search.fit_predict(np.repeat(space, copies, axis=0))[np.cumsum(copies) - 1]
    return groups if groups.max() >= 0 else np.zeros_like(groups)
