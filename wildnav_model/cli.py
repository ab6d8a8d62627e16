"""The commands and their options. Each imports its work when it is called, so that --help stays quick."""

import math
import os
import sys
import warnings
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import click

from wildnav_format.errors import RunError, UsageError
from wildnav_model.recipes import RECIPES


class _Local(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, context: click.Context | None) -> Path:
        if "://" in str(value):  # as a Path, it would become a local folder named "s3:"
            self.fail("it must be on this machine or a shared drive, not at a URL.", param, context)
        return Path(value).expanduser()


PATH = _Local()


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (UsageError, RunError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            context.exit(2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            hint = " `train --resume` goes on from the last checkpoint." * (context.invoked_subcommand == "train")
            click.echo(f"Interrupted.{hint}", err=True)
            context.exit(130)


class _Positive(click.ParamType):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, context: click.Context | None) -> float:
        number = click.FLOAT.convert(value, param, context)
        return number if 0 < number < math.inf else self.fail(f"{value} is not a positive number.", param, context)


def _weighted(context: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[Any, ...]:
    """LOCATION[:WEIGHT]. What exists as it is written has no weight."""

    def split(value: str) -> tuple[str, float | None]:
        location, _, weight = value.rpartition(":")
        if not location or not weight.replace(".", "", 1).lstrip("-").isdecimal() or Path(value).exists():
            return value, None
        return location, _Positive().convert(weight, param, context)

    return tuple(map(split, values))


gpus = click.option("--gpus", type=click.IntRange(0), metavar="N", help="On this machine (default: one, if any).")
cache = click.option("--cache", type=PATH, metavar="FOLDER", help="For features (default: the factory's cache).")
platform = click.option("--platform", metavar="walk|robot|drive", help="What it steers (default: what it learnt).")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="wildnav" if any(distributions(name="wildnav")) else "wildnav-model")
def commands() -> None:
    """Train navigation policies on a wildnav dataset, evaluate them, and deploy them."""
    # DeepSpeed would make torch go by NVML, and then even work on the CPU calls a driver that is too old.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "0"
    # torch then warns of that driver. `check_gpus` reports it where a GPU is wanted, with the remedy.
    warnings.filterwarnings("ignore", "CUDA initialization")


@commands.command()
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET[:WEIGHT]...", callback=_weighted)
@click.option("--recipe", type=click.Choice(RECIPES), help="The policy and its training. With --init: that run's.")
@click.option("--out", required=True, type=PATH, metavar="RUN", help="A new folder.")
@click.option("--init", type=PATH, metavar="RUN", help="Fine-tune this run.")
@click.option(
    "--episodes",
    multiple=True,
    metavar="FILE[:WEIGHT]",
    callback=_weighted,
    help="Train on the listed ids, instead of the train split. It can be repeated.",
)
@click.option("--hours", type=_Positive(), metavar="H", help="Use only this much data: 3,600 episodes an hour.")
@click.option("--steps", type=click.IntRange(1), metavar="N", help="Instead of the recipe's epochs.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), metavar="S", help="For the first weights and the order.")
@gpus
@click.option("--resume", is_flag=True, help="Go on from RUN's last checkpoint, if it has one.")
@click.option("--config", type=PATH, metavar="FILE", help="Settings in YAML, over the recipe's; options win.")
@cache
def train(**options: Any) -> None:
    """Train a policy.

    A DATASET is a folder or an fsspec URL. Weights are shares of each batch; without any, every episode is as likely
    as any other. Under torchrun, the command joins that job.
    """
    from wildnav_model.training.request import Request
    from wildnav_model.training.train import train as run_train

    run_train(Request(**options))


@commands.command("eval")
@click.argument("policy")
@click.argument("dataset")
@click.option("--out", required=True, type=PATH, metavar="PREDICTIONS.parquet", help="Gets a row for each episode.")
@click.option("--split", "splits", multiple=True, metavar="NAME|all", help="It can be repeated (default: test).")
@click.option("--benchmark", metavar="TAIL", help="Score the frozen list that `wildnav mine` wrote.")
@gpus
@cache
def evaluate(**options: Any) -> None:
    """Score a policy, beside three formulas that see no image.

    POLICY is a run, another model's predictions (.parquet or .jsonl), or one of constant-velocity, straight-to-goal
    and arc-to-goal.
    """
    from wildnav_model.evaluation.evaluate import Request
    from wildnav_model.evaluation.evaluate import evaluate as run_evaluate

    run_evaluate(Request(**options))


@commands.command()
@click.argument("policy")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen at.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes any free one.")
@platform
@click.option("--device", metavar="NAME", help="auto (the default: a GPU, if any works), cpu, cuda or cuda:N.")
def serve(policy: str, **options: Any) -> None:
    """Answer POST /plan with a policy's plans.

    POLICY is a run, or one of constant-velocity, straight-to-goal and arc-to-goal. A request is multipart/form-data:
    five `frames` (JPEG files, 1 s apart, the oldest first), and `history` (5x2, ending at 0,0) and `goal` as JSON, in
    metres, x forward and y left of the camera now.
    """
    from wildnav_model.serving.server import serve as run_serve

    run_serve(policy, **options)


@commands.command()
@click.argument("run", type=PATH)
@click.option("--out", required=True, type=PATH, metavar="FOLDER", help="A new folder.")
@platform
def export(run: Path, out: Path, platform: str | None) -> None:
    """Write CityWalker as ONNX, or WILD-Nav with merged weights.

    The files are checked against the run before they appear. ONNX needs only onnxruntime and NumPy, and is made for
    one platform.
    """
    from wildnav_model.serving.export import export as run_export

    run_export(run, out, platform)


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if sys.stderr.isatty() else "1")
    commands(prog_name="wildnav-model", windows_expand_args=False)
