"""What belongs to the installation and not to a run: addresses and commands.

None of it is a parameter, since Prefect stores those and lets every user of the UI set them. It travels from `serve`
to each run in the environment, beside the keys.
"""

import os
import shlex
import shutil
from dataclasses import asdict, dataclass, fields

import msgspec

from wildnav_format.errors import UsageError


@dataclass(frozen=True, slots=True)
class Installation:
    """None stands for the default of `wildnav build`."""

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
