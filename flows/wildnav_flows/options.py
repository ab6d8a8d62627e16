"""What the flows are given: the installation's addresses and commands, and the long-tail loop's options."""

import os
import shlex
import shutil
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import msgspec

from wildnav_data.io.paths import locate
from wildnav_format.errors import UsageError

STEPS, SEEDS = 200, 3


@dataclass(frozen=True, slots=True)
class Installation:
    """What belongs to the installation and not to a run. None stands for the default of `wildnav build`.

    None of it is a parameter, since Prefect stores those and lets every user of the UI set them. It travels from
    `serve` to each run in the environment, beside the keys.
    """

    ray: str | None = None
    workers: int | None = None
    cache: str | None = None
    device: str | None = None
    timeout: float | None = None
    teacher: str | None = None
    teacher_requests: int | None = None
    teacher_timeout: float | None = None
    model_command: str | None = None
    slurm: str | None = None

    @classmethod
    def from_environment(cls) -> "Installation":
        values = {field.name: os.environ.get(variable(field.name)) or None for field in fields(cls)}
        return msgspec.convert(values, cls, strict=False)

    def check(self) -> None:
        """Now, and not in the first night's sweep."""
        if self.model_command and self.slurm:
            raise UsageError("Under Slurm, the job script chooses the command. Give --model-command or --slurm.")
        try:
            program = ["sbatch", *shlex.split(self.slurm)] if self.slurm else shlex.split(self.model_command or "")
        except ValueError as error:
            raise UsageError(f"--model-command or --slurm is not as a shell would read it ({error}).") from None
        if program and not shutil.which(program[0]):
            raise UsageError(f"There is no program {program[0]}. Check --model-command or --slurm, and PATH.")

    def export(self) -> None:
        os.environ.update({variable(name): str(value) for name, value in asdict(self).items() if value is not None})

    def teacher_url(self, is_wanted: bool) -> str | None:
        if is_wanted and not self.teacher:
            raise UsageError("No teacher is set up. Give its address as `wildnav-flows serve --teacher URL`.")
        return self.teacher if is_wanted else None


def variable(name: str) -> str:
    return f"WILDNAV_{name.upper()}"


@dataclass(frozen=True, slots=True)
class Experiment:
    """The long-tail loop's options, from the command or from the form."""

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


def local_path(text: str) -> Path:
    """Refuses a URL for a run, result or settings file. As a Path, it would become a local folder named "s3:"."""
    if not isinstance(path := locate(text), Path):
        raise UsageError(f"{text} is not on this machine. Give a path, on a shared drive if other machines need it.")
    return path
