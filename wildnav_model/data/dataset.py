"""A dataset as training and evaluation see it: its task, and its episodes by split."""

from dataclasses import dataclass

from wildnav_format.errors import UsageError
from wildnav_format.folder import Folder
from wildnav_format.snapshot import Shard, Snapshot
from wildnav_model.task import Task

HELD_OUT = ("val", "test", "tail_test")
"""The splits that nothing is trained on."""


@dataclass(frozen=True, slots=True)
class Dataset:
    """It holds no records and no connection, so that the first rank can send it to the others."""

    folder: Folder
    task: Task
    splits: tuple[str, ...]
    shards: tuple[Shard, ...]
    notes: tuple[str, ...]

    @classmethod
    def open(cls, location: str) -> "Dataset":
        snapshot = Snapshot.open(location)
        if (description := snapshot.description) is None:
            raise UsageError(f"{snapshot.folder} has no video yet. Run its `wildnav build` again.")
        snapshot.check_labels()
        vocabularies = description.vocabularies
        task = Task(goal=description.settings["episodes"]["goal"], meta_actions=tuple(vocabularies["meta_actions"]))
        splits = tuple(vocabularies["splits"])
        return cls(snapshot.folder, task, splits, tuple(snapshot.shards()), tuple(snapshot.notes()))

    def in_splits(self, *splits: str) -> list[Shard]:
        return [shard for shard in self.shards if shard.split in splits]

    def require(self, split: str) -> list[Shard]:
        if shards := self.in_splits(split):
            return shards
        sizes = {name: sum(shard.episodes.rows for shard in self.in_splits(name)) for name in self.splits}
        held = ", ".join(f"{name} has {size:,}" for name, size in sizes.items() if size) or "nor has any other"
        raise UsageError(
            f"The {split} split of {self.folder} has no episodes ({held}). Add video with "
            f"`wildnav build VIDEO --out DATASET --split {split}`: one under two minutes lies wholly in one split."
        )

    def check_task(self, task: Task, owner: str) -> None:
        """Refuses a dataset with other goals or meta-actions than `task`, which belongs to `owner`."""
        if self.task.goal != task.goal:
            raise UsageError(
                f"{self.folder} has '{self.task.goal}' goals, but {owner} has '{task.goal}' goals. "
                f"`wildnav build --out DATASET --goal {task.goal} --reprocess` relabels it, without its videos."
            )
        if self.task.meta_actions != task.meta_actions:
            raise UsageError(f"{self.folder} has other meta-actions than {owner}. Build both with one wildnav.")
