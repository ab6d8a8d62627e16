"""What a user asks of the long-tail loop: the command's options, or the flow's form."""

from dataclasses import dataclass
from pathlib import Path

from wildnav_flows.paths import local_path

STEPS, SEEDS = 200, 3


@dataclass(frozen=True, slots=True)
class Experiment:
    dataset: str
    run: str
    out: str
    steps: int
    seeds: int
    gpus: int | None
    use_teacher: bool

    @property
    def base(self) -> Path:
        return local_path(self.run).resolve()

    @property
    def folder(self) -> Path:
        return local_path(self.out or f"{self.base}-longtail").resolve()
