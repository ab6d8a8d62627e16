"""Running a trained policy over episodes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import gather_object

from wildnav_model.data.batch import Batch, Observations
from wildnav_model.data.dataset import Episodes
from wildnav_model.data.features import FeatureSource
from wildnav_model.data.loader import FrameSource, Loader
from wildnav_model.data.sampler import CHUNK, SampleKey
from wildnav_model.evaluation.predictions import Predictions
from wildnav_model.policies.base import Network
from wildnav_model.task import Task
from wildnav_model.terminal import with_progress


@dataclass(frozen=True, slots=True)
class Predictor:
    """Distributed inference: every rank calls it, plans a share of the episodes, and gets all the results."""

    policy: Network
    feature_source: FeatureSource
    task: Task
    batch_size: int
    ranks: PartialState

    def predict(self, episodes: Episodes, description: str | None = None, swapped: bool = False) -> Predictions:
        """Plans the episodes. `swapped` gives each the images of the one half the set away, seldom of its video."""
        rank, ranks, count = self.ranks.process_index, self.ranks.num_processes, len(episodes)
        share = range(count * rank // ranks, count * (rank + 1) // ranks)
        groups = [share[start : start + self.batch_size] for start in range(0, len(share), self.batch_size)]

        def load(frames: FrameSource | None, shift: int) -> Iterator[Batch]:
            keys = ([SampleKey(0, (index + shift) % count) for index in group] for group in groups)
            return Loader([episodes], self.task, frames).batches(keys, chunk_size=min(CHUNK, len(share)))

        source = self.feature_source
        batches: Iterable[Batch] = map(source.to_device, load(source.frames, swapped * count // 2))
        if swapped:
            own = load(None, 0)
            batches = (replace(one, features=other.features) for one, other in zip(own, batches, strict=True))
        was_training = self.policy.training
        self.policy.eval()
        progress = with_progress(groups, description) if description else groups
        parts = [self._plan(batch) for _, batch in zip(progress, batches, strict=True)]
        self.policy.train(was_training)
        return _joined(gather_object(parts))

    def _plan(self, batch: Batch) -> Predictions:
        # Not the batch itself, which holds the answers.
        observations = Observations(
            history=batch.history, goal=batch.goal, platforms=batch.platforms, features=batch.features
        )
        # No autocast, as under ZeRO: it would halve the products that Qwen's recurrent layers keep in float32.
        with torch.no_grad():
            plans = self.policy.plan(observations.to(self.feature_source.device))
        action, arrived = (None if one is None else one.cpu().numpy() for one in (plans.meta_action, plans.arrived))
        rationales: list[str | None] | None = list(plans.rationales) if plans.rationales else None
        return Predictions(plans.waypoints.cpu().numpy(), action, arrived, rationales)


def _joined(parts: list[Predictions]) -> Predictions:
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("waypoints", "meta_action", "arrived")
        if getattr(parts[0], name) is not None
    }
    return Predictions(**arrays, rationales=list(chain.from_iterable(part.rationales or () for part in parts)) or None)
