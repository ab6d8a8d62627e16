"""A numbered set of episodes that stays in its Parquet files."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wildnav_model.data.dataset import Shard


@dataclass(frozen=True, slots=True)
class Part:
    shard: Shard
    rows: Sequence[int]
    """Ascending; a range where it can be, so that memory does not grow with the episodes."""

    def read(self, columns: Sequence[str]) -> pa.Table:
        return self.shard.episodes.take(self.rows, columns)


class Episodes:
    def __init__(self, parts: Iterable[Part]) -> None:
        self.parts = [part for part in parts if len(part.rows)]
        self._starts = np.cumsum([0, *(len(part.rows) for part in self.parts)])

    @classmethod
    def of(cls, shards: Iterable[Shard]) -> "Episodes":
        return cls(Part(shard, range(shard.episodes.rows)) for shard in shards)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def between(self, start: int, stop: int) -> "Episodes":
        first, end = np.searchsorted(self._starts, [start + 1, stop])
        return Episodes(
            Part(part.shard, part.rows[max(start - begins, 0) : stop - begins])
            for part, begins in zip(self.parts[first - 1 : end], self._starts[first - 1 : end].tolist(), strict=False)
        )

    def spread(self, count: int, run: int) -> "Episodes":
        """About `count` of them, in evenly spaced runs, since neighbours share their pictures."""
        if len(self) <= count:
            return self
        starts = np.linspace(0, len(self), -(-count // run), endpoint=False).astype(int).tolist()
        return Episodes(part for start in starts for part in self.between(start, start + min(run, count)).parts)

    def tables(self, *columns: str) -> Iterator[tuple[Part, pa.Table]]:
        return ((part, part.read(columns)) for part in self.parts)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for part in self.parts:
            digest.update(f"{part.shard.episodes.sha256} {part.shard.frames.sha256}".encode())
            digest.update(np.asarray(part.rows, "<i8").tobytes())
        return digest.hexdigest()


def points(column: pa.ChunkedArray | pa.Array, *shape: int) -> np.ndarray:
    """A column of points, or of paths of one length, as an array (rows, *shape)."""
    for _ in shape:
        column = pc.list_flatten(column)
    return column.to_numpy(zero_copy_only=False).astype(np.float32).reshape(-1, *shape)
