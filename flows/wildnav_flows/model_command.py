"""Calls of wildnav-model. It is a command and not an import, since V100s need their own torch."""

import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wildnav_flows import processes
from wildnav_flows.options import Installation
from wildnav_flows.processes import Say
from wildnav_format.errors import UsageError

RUN_FILE = "run.json"

Options = Mapping[str, object]
"""By name, without the dashes. A list repeats its option, True is a flag, and None or "" leaves it out."""


@dataclass(frozen=True, slots=True)
class ModelCommand:
    installation: Installation
    gpus: int | None

    def train(self, datasets: Sequence[str], run: Path, options: Options, say: Say) -> None:
        """Goes on from the last checkpoint, if the run has one."""
        self._call("train", datasets, run, {**options, "resume": True}, say)
        # A wrapper, or a job that is cancelled in the queue, can end well without having trained.
        if not is_finished(run):
            raise ChildProcessError(f"wildnav-model train ended, but {run} holds no finished run on this machine.")

    def evaluate(self, run: Path, dataset: str, predictions: Path, options: Options, say: Say) -> None:
        self._call("eval", [str(run.absolute()), dataset], predictions, options, say)

    def _call(self, verb: str, inputs: Sequence[str], out: Path, options: Options, say: Say) -> None:
        slurm, command = self.installation.slurm, self.installation.model_command
        arguments = [verb, *words({"out": out, **options, "gpus": None if slurm else self.gpus}), "--", *inputs]
        say(f"wildnav-model {shlex.join(arguments)}")
        if slurm:
            *asked, script = shlex.split(slurm)
            size = words({"gpus-per-node": self.gpus, "nodes": None if verb == "train" else 1})
            batch = [*asked, *size, script, *arguments]
            processes.run_slurm_job(batch, out.with_name(f"{out.name}.log"), f"wildnav-model {verb}", say)
        else:
            program = shlex.split(command) if command else [sys.executable, "-m", "wildnav_model"]
            processes.run([*program, *arguments], f"wildnav-model {verb}", say)


def is_finished(run: Path) -> bool:
    return bool(read_run(run).get("finished"))


def read_run(run: Path) -> dict[str, Any]:
    """Its run.json, or nothing if it has none."""
    try:
        return dict(json.loads((run / RUN_FILE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, TypeError) as error:
        raise UsageError(f"{run / RUN_FILE} cannot be read ({error}). Copy the run again.") from None


def words(options: Options) -> list[str]:
    """Each value is joined to its option, so that one that begins with a dash stays a value."""
    return [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, values in options.items()
        for value in (values if isinstance(values, list) else [values])
        if value not in (None, "")
    ]
