"""From the frames table to pixel tensors."""

import bisect
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from wildnav_format.errors import RunError
from wildnav_model.data.dataset import Shard

PADDING_GREY = 114


def fit(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Scaled to lie whole inside `size`, on grey. Cropping would hide the ground, and stretching would bend angles."""
    (height, width), (wanted_width, wanted_height) = picture.shape[:2], size
    if (width, height) == size:
        return picture
    scale = min(wanted_width / width, wanted_height / height)
    width, height = max(round(width * scale), 1), max(round(height * scale), 1)
    top, left = (wanted_height - height) // 2, (wanted_width - width) // 2
    fitted = np.full((wanted_height, wanted_width, 3), PADDING_GREY, np.uint8)
    fitted[top : top + height, left : left + width] = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    return fitted


def decode(jpeg: bytes, size: tuple[int, int], is_mirrored: bool = False) -> np.ndarray:
    """(height, width, 3) uint8 RGB."""
    if (picture := cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)) is None:
        raise RunError("A picture is not a JPEG. Run `wildnav verify` on the dataset.")
    return fit(cv2.flip(picture, 1) if is_mirrored else picture, size)


def read_jpegs(shard: Shard, seconds: Collection[int]) -> dict[int, bytes]:
    """Of those seconds that have a frame. Only their row groups are read."""
    with shard.frames.open(in_part=True) as parquet:
        column, groups = parquet.schema.names.index("t"), range(parquet.num_row_groups)

        def first_second(group: int) -> int:
            return parquet.metadata.row_group(group).column(column).statistics.min

        wanted = sorted({max(bisect.bisect(groups, t, key=first_second) - 1, 0) for t in seconds})
        table = parquet.read_row_groups(wanted, ["t", "image.bytes"], use_threads=False).flatten()
    return {
        t: jpeg.as_py() for t, jpeg in zip(table["t"].to_pylist(), table["image.bytes"], strict=True) if t in seconds
    }


@dataclass(frozen=True, slots=True)
class Pictures:
    """A loader's frames as pixels."""

    size: tuple[int, int]
    are_encoded: ClassVar[bool] = False

    def fetch(self, shard: Shard, seconds: Collection[int]) -> Callable[[range, bool], Iterator[np.ndarray]]:
        jpegs = read_jpegs(shard, seconds)
        return lambda wanted, is_mirrored: (decode(jpegs[t], self.size, is_mirrored) for t in wanted)
