"""The base of users' stages that add a table to the dataset."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import pyarrow as pa

from wildnav_data.pipeline.stage import Footage, Stage
from wildnav_data.stages.anonymize import Anonymize, Jpegs
from wildnav_format.errors import SourceError
from wildnav_format.images import decode_jpeg
from wildnav_format.schema import FRAMES, Row


class Annotator(Stage):
    """Adds the table `tables/NAME`. `run` returns rows with a second `t`; those of published frames are kept."""

    inputs: tuple[type[Stage], ...] = (Anonymize,)
    schema: ClassVar[pa.Schema]
    """Of its own columns, which follow `video_id` and `t`."""

    def images(self, footage: Footage) -> Iterator[tuple[int, np.ndarray]]:
        """The images of the clip, or of the video, as the dataset stores them, blurred, each after its second."""
        parts = [footage.load(Anonymize, Jpegs)] if self.scope == "clip" else footage.load_all(Anonymize, Jpegs)
        return ((t, decode_jpeg(jpeg)) for jpegs in parts for t, jpeg in jpegs.items())

    def checked(self, result: object, footage: Footage) -> object:
        rows, (start_s, end_s) = self.converted(result, list[Row], "a list of dicts"), footage.interval_s
        names = ["t", *self.schema.names]
        whole = ["t", *(column.name for column in self.schema if pa.types.is_integer(column.type))]
        for row in rows:
            if row.keys() != set(names):
                raise SourceError(f"the stage {self.name} gave a row of {list(row)}, and must give {names}")
            for name in whole:  # Arrow would cut off a fraction without a word
                if isinstance(row[name], float) and not row[name].is_integer():
                    raise SourceError(f"the stage {self.name} gave {name} = {row[name]}, which must be a whole number")
            if not (isinstance(row["t"], int | float) and start_s <= row["t"] < end_s):
                raise SourceError(f"the stage {self.name} gave t = {row['t']!r}, outside {footage.interval_text}")
        try:
            self._as_table(rows)
        except (pa.ArrowException, OverflowError) as error:
            raise SourceError(f"the stage {self.name} gave a value that does not fit its schema ({error})") from None
        return rows

    def table(self, footage: Footage, published_seconds: set[int]) -> pa.Table:
        parts = footage.load_all(type(self), list[Row])
        return self._as_table([row for part in parts for row in part if row["t"] in published_seconds])

    def _as_table(self, rows: list[Row]) -> pa.Table:
        return pa.Table.from_pylist(rows, self.schema.insert(0, FRAMES.field("t")))
