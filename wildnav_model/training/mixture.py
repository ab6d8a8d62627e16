"""The episodes that a run trains on, and how often each set of them is drawn."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from wildnav_format.errors import UsageError
from wildnav_format.folder import Folder
from wildnav_format.id_lists import read_ids
from wildnav_format.snapshot import Shard
from wildnav_model.data.dataset import HELD_OUT, Dataset, Episodes, first_hours, with_ids
from wildnav_model.task import Task

Weighted = tuple[str, float | None]
"""A location, and its weight if it was given one."""


@dataclass(frozen=True, slots=True)
class Mixture:
    datasets: list[Dataset]
    sets: list[Episodes]
    weights: list[float]
    added_videos: int = 0
    """How many videos were left out, as not among `only_videos`."""

    @classmethod
    def choose(
        cls,
        locations: Sequence[Weighted],
        lists: Sequence[Weighted],
        hours: float | None,
        only_videos: Collection[str] | None = None,
    ) -> "Mixture":
        """Selects the training episodes. Without any weight, every episode is as likely as any other."""
        whole = [Dataset.open(location) for location, _ in locations]
        datasets = [_only(dataset, only_videos) for dataset in whole]
        added = len(video_ids(whole) - video_ids(datasets))
        for dataset in datasets[1:]:
            dataset.check_task(datasets[0].task, str(datasets[0].folder))
        _refuse_shared_videos(datasets)
        if lists and any(weight for _, weight in locations):
            raise UsageError("With --episodes, the weights go on the lists, not on the datasets.")
        weights = [weight for _, weight in lists or locations]
        if lists:
            shards = [shard for dataset in datasets for shard in dataset.shards]
            files = [Folder.of_file(location) for location, _ in lists]
            ids = [(f"{folder}/{name}", read_ids(folder, name)) for folder, name in files]
            if any(weights):
                sets = [_listed(shards, own, origin) for origin, own in ids]
            else:
                sets = [_listed(shards, set().union(*dict(ids).values()), " and ".join(dict(ids)))]
        else:
            sets = [Episodes.of(dataset.require("train")) for dataset in datasets]
        if hours is not None:
            total = sum(map(len, sets))
            sets = [first_hours(episodes, hours * len(episodes) / total) for episodes in sets]
        if any(weights):
            return cls(datasets, sets, [weight or 1.0 for weight in weights], added)
        return cls(datasets, [Episodes(part for episodes in sets for part in episodes.parts)], [1.0], added)

    def __len__(self) -> int:
        return sum(map(len, self.sets))

    @property
    def task(self) -> Task:
        return self.datasets[0].task

    @property
    def validation(self) -> Episodes:
        return Episodes.of(shard for dataset in self.datasets for shard in dataset.in_splits("val"))

    def digest(self) -> str:
        sets = [(episodes.digest(), weight) for episodes, weight in zip(self.sets, self.weights, strict=True)]
        return hashlib.sha256(repr(sets).encode()).hexdigest()[:16]

    def rationale_sources(self) -> Counter[str | None]:
        sources: Counter[str | None] = Counter()
        for episodes in self.sets:
            for _, table in episodes.tables("rationale_source"):
                sources.update(table.column(0).to_pylist())
        return sources


def video_ids(datasets: list[Dataset]) -> set[str]:
    return {shard.video_id for dataset in datasets for shard in dataset.shards}


def _only(dataset: Dataset, videos: Collection[str] | None) -> Dataset:
    if videos is None:
        return dataset
    return replace(dataset, shards=tuple(shard for shard in dataset.shards if shard.video_id in videos))


def _listed(shards: list[Shard], ids: set[str], origin: str) -> Episodes:
    episodes = with_ids(shards, ids, origin)
    if held_out := [part for part in episodes.parts if part.shard.split in HELD_OUT]:
        raise UsageError(
            f"{origin} lists {len(Episodes(held_out)):,} episodes that are kept for evaluation, such as some of "
            f"{held_out[0].shard.episodes.path}. List only episodes of train and mine."
        )
    return episodes


def _refuse_shared_videos(datasets: list[Dataset]) -> None:
    """Refuses a video that is in two datasets, since they may put it in different splits."""
    owners: dict[str, Dataset] = {}
    for dataset in datasets:
        for shard in dataset.shards:
            if (owner := owners.setdefault(shard.video_id, dataset)) is not dataset:
                raise UsageError(
                    f"The video {shard.video_id} is in both {owner.folder} and {dataset.folder}. Give each video once; "
                    "`wildnav remove` takes one out."
                )
