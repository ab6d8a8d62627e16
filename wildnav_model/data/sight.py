"""How a policy gets its features: from the cache, or by encoding each batch's pictures."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from accelerate import PartialState

from wildnav_model.data.batch import Batch
from wildnav_model.data.features import FeatureCache, Need
from wildnav_model.data.loader import Frames, seen_and_coming
from wildnav_model.data.pictures import Pictures
from wildnav_model.policies.base import FrameEncoder
from wildnav_model.terminal import tracked


@dataclass(frozen=True, slots=True)
class Sight:
    frames: Frames | None
    encoder: FrameEncoder | None
    """Only where there is no cache."""
    device: torch.device

    @classmethod
    def prepare(
        cls, encoder: FrameEncoder | None, cache: Path | None, needs: Iterable[Need], ranks: PartialState
    ) -> "Sight":
        """Fills the cache with what is needed. Every rank calls it."""
        if encoder is None:
            return cls(None, None, ranks.device)
        encoder = encoder.requires_grad_(False).eval()
        if cache is None:
            return cls(Pictures(encoder.size), encoder.to(ranks.device), ranks.device)
        features = FeatureCache.of(encoder, cache)
        blocks = [block for need in needs for block in need.blocks()]
        # The second round is for machines that share no disk. There the ranks start at different places.
        shares = blocks[ranks.process_index :: ranks.num_processes]
        start = len(blocks) * ranks.process_index // ranks.num_processes
        for wanted in (shares, blocks[start:] + blocks[:start]):
            for block in tracked(features.missing(wanted), "Encoding pictures"):
                features.fill(block, encoder.to(ranks.device))
            ranks.wait_for_everyone()
        return cls(features, None, ranks.device)

    def ready(self, batch: Batch) -> Batch:
        """On the device, with its features."""
        if self.encoder and batch.pictures is not None:
            features = self.encoder.encode(batch.pictures.flatten(0, 1)).unflatten(0, batch.pictures.shape[:2])
            batch = replace(batch, pictures=None, **seen_and_coming(features))
        return batch.to(self.device)
