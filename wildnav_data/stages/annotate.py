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
        """The clip's images as the dataset stores them, blurred, each after its second."""
        return ((t, decode_jpeg(jpeg)) for t, jpeg in footage.load(Anonymize, Jpegs).items())

    def table(self, footage: Footage, published_seconds: set[int]) -> pa.Table:
        schema, rows = self.schema.insert(0, FRAMES.field("t")), []
        for row in (row for part in footage.load_all(type(self), list[Row]) for row in part):
            if row.keys() != set(schema.names):
                raise SourceError(f"the stage {self.name} gave a row of {list(row)}, and must give {schema.names}")
            if row["t"] in published_seconds:
                rows.append(row)
        try:
            return pa.Table.from_pylist(rows, schema)
        except (pa.ArrowException, OverflowError) as error:
            raise SourceError(f"the stage {self.name} gave a value that does not fit its schema ({error})") from None
