"""What a user asks of the long-tail loop: the command's options, or the flow's form."""

from dataclasses import dataclass
from pathlib import Path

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
        return Path(self.run).expanduser().resolve()

    @property
    def folder(self) -> Path:
        return Path(self.out or f"{self.base}-longtail").expanduser().resolve()
