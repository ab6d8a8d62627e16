"""The frozen encoder's features for a batch: computed once and cached on disk, or computed on the fly."""

import hashlib
import os
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import platformdirs
import torch
from accelerate import PartialState
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from wildnav_format.errors import RunError
from wildnav_format.snapshot import Shard
from wildnav_model.data.batch import Batch
from wildnav_model.data.dataset import Episodes
from wildnav_model.data.images import FrameEncoder, ImageSource, decode, read_jpegs, stacked
from wildnav_model.data.loader import FrameSource, split_features
from wildnav_model.devices import on_first_rank
from wildnav_model.terminal import with_progress

VERSION = 2
"""Raise this whenever the same encoder would get other pixels. Version 1 took images without checking them."""
BLOCK_S = 30
"""Seconds in a cache file. It divides the dataset's blocks, so that splits are encoded separately."""
BLOCKS_PER_READ = 4
"""Blocks are not aligned with row groups, so reading each alone would fetch half as much again."""


class Block(NamedTuple):
    shard: Shard
    number: int
    is_mirrored: bool

    @property
    def seconds(self) -> range:
        return range(self.number * BLOCK_S, (self.number + 1) * BLOCK_S)


class RequiredFrames(NamedTuple):
    """The frames at `offsets` seconds from any of the episodes."""

    episodes: Episodes
    offsets: range
    with_mirror: bool = False

    def blocks(self) -> Iterator[Block]:
        ends, sides = (self.offsets[0], self.offsets[-1]), (False, True)[: 1 + self.with_mirror]
        for part, table in self.episodes.tables("t"):
            numbers = {(t + offset) // BLOCK_S for t in table["t"].to_pylist() for offset in ends}
            yield from (Block(part.shard, number, side) for number in sorted(numbers) for side in sides)


def cache_folder(given: Path | None) -> Path:
    """Defaults to the factory's cache if that is local, so that `wildnav remove` takes a video's features too."""
    if given:
        return given
    named = os.environ.get("WILDNAV_CACHE", "")
    if named and "://" not in named:
        return Path(named).expanduser()
    return platformdirs.user_cache_path("wildnav", appauthor=False)


@dataclass(frozen=True, slots=True)
class FeatureCache:
    """Gives the loader cached features."""

    folder: Path
    encoder_id: str
    is_encoded: ClassVar[bool] = True

    @classmethod
    def of(cls, encoder: FrameEncoder, folder: Path) -> "FeatureCache":
        digest = hashlib.sha256(repr((VERSION, type(encoder).__name__, encoder.size, encoder.variant)).encode())
        for weights in encoder.state_dict().values():
            digest.update(weights.cpu().contiguous().flatten().view(torch.uint8).numpy())
        return cls(folder, digest.hexdigest()[:16])

    def missing(self, blocks: Iterable[Block]) -> list[Block]:
        return list({path: block for block in blocks if not (path := self._path(block)).exists()}.values())

    def fill(self, blocks: Sequence[Block], encoder: FrameEncoder) -> None:
        """Encodes some blocks of one video, reading their frames once."""
        if not (blocks := self.missing(blocks)):
            return
        jpegs = read_jpegs(blocks[0].shard, {t for block in blocks for t in block.seconds})
        for block in blocks:
            seconds = [t for t in block.seconds if t in jpegs]
            images = stacked((decode(jpegs[t], encoder.size, block.is_mirrored) for t in seconds), len(seconds))
            features = encoder.encode(images.movedim(-1, 1)).cpu()
            path = self._path(block)
            path.parent.mkdir(parents=True, exist_ok=True)
            part = path.with_suffix(f".{uuid.uuid4().hex}.part")
            # Not save_file, whose files only their owner can read: a team shares its cache.
            part.write_bytes(save({str(t): frame.clone() for t, frame in zip(seconds, features, strict=True)}))
            part.replace(path)

    def fetch(self, shard: Shard, seconds: Collection[int]) -> dict[int, tuple[Shard, int]]:
        return {t: (shard, t) for t in seconds}

    def load(self, fetched: Sequence[tuple[Shard, int]], is_mirrored: bool) -> Iterator[np.ndarray]:
        for number, seconds in groupby((t for _, t in fetched), lambda t: t // BLOCK_S):
            path = self._path(Block(fetched[0][0], number, is_mirrored))
            try:
                with safe_open(path, "np") as file:
                    yield from (file.get_tensor(str(t)) for t in seconds)
            except SafetensorError as error:
                raise RunError(f"{path} is damaged ({error}). Delete it, and repeat the command.") from None

    def _path(self, block: Block) -> Path:
        folder = f"stages/{block.shard.video_id}/features-{self.encoder_id}-{block.shard.frames.sha256[:16]}"
        return self.folder / f"{folder}/{block.number}{'-mirrored' * block.is_mirrored}.safetensors"


@dataclass(frozen=True, slots=True)
class FeatureSource:
    """Supplies a batch's features: from the cache, or by encoding its images."""

    frames: FrameSource | None
    encoder: FrameEncoder | None
    """Set only if there is no cache."""
    device: torch.device

    @classmethod
    def prepare(
        cls, encoder: FrameEncoder | None, cache: Path | None, needs: Iterable[RequiredFrames], ranks: PartialState
    ) -> "FeatureSource":
        """Fills the cache with what is needed. Every rank calls it."""
        if encoder is None:
            return cls(None, None, ranks.device)
        encoder = encoder.requires_grad_(False).eval()
        if cache is None:
            return cls(ImageSource(encoder.size), encoder.to(ranks.device), ranks.device)
        features = FeatureCache.of(encoder, cache)
        blocks = on_first_rank(lambda: [block for need in needs for block in need.blocks()])
        reads = [list(own) for _, own in groupby(blocks, lambda block: (block.shard, block.number // BLOCKS_PER_READ))]
        # The second round is for machines that share no disk. There the ranks start at different places.
        shares = reads[ranks.process_index :: ranks.num_processes]
        start = len(reads) * ranks.process_index // ranks.num_processes
        for wanted in (shares, reads[start:] + reads[:start]):
            for read in with_progress([read for read in wanted if features.missing(read)], "Encoding images"):
                features.fill(read, encoder.to(ranks.device))
            ranks.wait_for_everyone()
        return cls(features, None, ranks.device)

    def to_device(self, batch: Batch) -> Batch:
        """Moves a batch to the device, encoding its images if it has any."""
        if self.encoder and batch.images is not None:
            features = self.encoder.encode(batch.images.flatten(0, 1)).unflatten(0, batch.images.shape[:2])
            batch = replace(batch, images=None, **split_features(features))
        return batch.to(self.device)
