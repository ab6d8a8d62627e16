"""Arrow columns as NumPy arrays, and statistics by group. Nothing here loops over rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True, slots=True)
class Categorical:
    """A categorical column: its distinct values, and each row's index among them."""

    names: list[str]
    codes: np.ndarray

    def __getitem__(self, row: int) -> str:
        return self.names[self.codes[row]]

    def take(self, rows: np.ndarray) -> "Categorical":
        return Categorical(self.names, self.codes[rows])

    def map(self, value_of: Callable[..., object]) -> np.ndarray:
        return np.array([value_of(name) for name in self.names])[self.codes]

    def equals(self, name: str) -> np.ndarray:
        return self.codes == (self.names.index(name) if name in self.names else -1)

    def to_arrow(self) -> pa.Array:
        """A negative code is null."""
        indices = pa.array(self.codes, pa.int32(), mask=self.codes < 0)
        return pa.DictionaryArray.from_arrays(indices, pa.array(self.names, pa.string()))


def categorical(texts: pa.ChunkedArray) -> Categorical:
    """Encode a column. The names are sorted, so that the codes do not depend on the order of the rows."""
    names = pc.unique(texts).sort()
    return Categorical(names.to_pylist(), pc.index_in(texts, names).to_numpy())


def combined(name_of: Callable[..., str], *columns: Categorical) -> Categorical:
    """One column of the combinations that occur in several."""
    shape = [max(len(column.names), 1) for column in columns]
    flat = np.ravel_multi_index([column.codes for column in columns], shape)
    occurs = np.bincount(flat) > 0
    parts = zip(*np.unravel_index(np.flatnonzero(occurs), shape), strict=True)
    names = [name_of(*(column.names[code] for column, code in zip(columns, codes, strict=True))) for codes in parts]
    return Categorical(names, (np.cumsum(occurs, dtype=np.int32) - 1)[flat])


def points(lists: pa.ChunkedArray) -> np.ndarray:
    """A column of points, or of paths of one length, as (rows, points, 2)."""
    return pc.list_flatten(lists, recursive=True).to_numpy().reshape(len(lists), -1, 2)


def as_complex(points_m: np.ndarray) -> np.ndarray:
    return points_m[..., 0] + 1j * points_m[..., 1]


def argmax_by_group(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each group that occurs, in order, the index of its highest value; the first of them if several."""
    order = np.lexsort([-values, groups])
    return order[np.unique(groups[order], return_index=True)[1]]


def distinct_by_group(groups: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(np.unique([groups, values], axis=1)[0], minlength=size)


def mean_by_group(groups: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Each group's mean, or zero for a group that does not occur."""
    return np.bincount(groups, values, size) / np.maximum(np.bincount(groups, minlength=size), 1)
