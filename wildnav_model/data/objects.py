"""The episodes' `objects` column as arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wildnav_format.objects import PERSON

NEAREST = 12
NOWHERE_M = 100.0
"""Fills the unused places: too far away to matter."""


def nearest_objects(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each episode, the fields of `batch.Objects`. A dataset lists the nearest first."""
    lists = column.combine_chunks()
    objects, owners = pc.list_flatten(lists), pc.list_parent_indices(lists).to_numpy()
    found = np.column_stack([objects.field(name).to_numpy(zero_copy_only=False) for name in ("x_m", "y_m")])
    placed = np.flatnonzero(np.isfinite(found).all(axis=1))
    ranks = np.arange(len(placed)) - np.searchsorted(owners[placed], owners[placed])
    kept, ranks = placed[ranks < NEAREST], ranks[ranks < NEAREST]
    places, are_people = np.full((len(lists), NEAREST, 2), NOWHERE_M, np.float32), np.zeros((len(lists), NEAREST), bool)
    places[owners[kept], ranks] = found[kept]
    are_people[owners[kept], ranks] = pc.equal(objects.field("category"), PERSON).to_numpy(zero_copy_only=False)[kept]
    return places, are_people, lists.is_valid().to_numpy(zero_copy_only=False)
