"""Reading, decoding and encoding the images of the frames table."""

import bisect
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

import cv2
import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from wildnav_format.errors import RunError
from wildnav_format.snapshot import Shard

PADDING_GREY = 114


ENCODER_BATCH_SIZE = 16


def fit(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Letterboxes an image to `size`. Cropping would hide the ground, and stretching would bend angles."""
    (height, width), (wanted_width, wanted_height) = image.shape[:2], size
    if (width, height) == size:
        return image
    scale = min(wanted_width / width, wanted_height / height)
    width, height = max(round(width * scale), 1), max(round(height * scale), 1)
    top, left = (wanted_height - height) // 2, (wanted_width - width) // 2
    fitted = np.full((wanted_height, wanted_width, 3), PADDING_GREY, np.uint8)
    fitted[top : top + height, left : left + width] = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    return fitted


def decode(jpeg: bytes, size: tuple[int, int], is_mirrored: bool = False) -> np.ndarray:
    """Decodes a JPEG and letterboxes it, to (height, width, 3) uint8 RGB."""
    if (image := cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)) is None:
        raise RunError("An image is not a JPEG. Run `wildnav verify` on the dataset.")
    return fit(cv2.flip(image, 1) if is_mirrored else image, size)


def read_jpegs(shard: Shard, seconds: Collection[int]) -> dict[int, bytes]:
    """Reads the JPEGs of those seconds that have a frame, touching only their row groups."""
    with shard.frames.open(in_part=True) as parquet:
        column, groups = parquet.schema.names.index("t"), range(parquet.num_row_groups)

        def first_second(group: int) -> int:
            return parquet.metadata.row_group(group).column(column).statistics.min

        wanted = sorted({max(bisect.bisect(groups, t, key=first_second) - 1, 0) for t in seconds})
        # Group by group, in the file's order. Column by column, what a store fetches beyond each `t` would be wasted.
        tables = [parquet.read_row_group(group, ["t", "image.bytes"], use_threads=False) for group in wanted]
    table = pa.concat_tables(tables).flatten()
    return {
        t: jpeg.as_py() for t, jpeg in zip(table["t"].to_pylist(), table["image.bytes"], strict=True) if t in seconds
    }


@dataclass(frozen=True, slots=True)
class ImageSource:
    """Gives the loader decoded images."""

    size: tuple[int, int]
    is_encoded: ClassVar[bool] = False

    def fetch(self, shard: Shard, seconds: Collection[int]) -> dict[int, bytes]:
        return read_jpegs(shard, seconds)

    def load(self, fetched: Sequence[bytes], is_mirrored: bool) -> Iterator[np.ndarray]:
        return (decode(jpeg, self.size, is_mirrored) for jpeg in fetched)


def stacked(frames: Iterator[np.ndarray], count: int) -> Tensor:
    """Stacks frames one by one, reusing each one's memory. Gathering them first costs as much as decoding."""
    first = next(frames)
    stack = np.empty((count, *first.shape), first.dtype)
    for row, frame in zip(stack, chain([first], frames), strict=True):
        row[:] = frame
    return torch.from_numpy(stack)


class FrameEncoder(nn.Module):
    """A frozen image encoder, separate from the network. It encodes each image alone, so features can be cached."""

    size: tuple[int, int]
    """The width and height to which images are fitted."""
    variant: str = ""
    """Whatever changes its results besides its class, weights and size."""

    @abstractmethod
    def forward(self, images: Tensor) -> Tensor:
        """(images, 3, height, width) uint8 RGB to (images, tokens, width)."""

    @torch.no_grad()
    def encode(self, images: Tensor) -> Tensor:
        """Returns features in float16, the cache's dtype, so that results are the same with and without the cache."""
        device = next(self.parameters()).device
        return torch.cat([self(some.to(device)).half() for some in images.split(ENCODER_BATCH_SIZE)])
