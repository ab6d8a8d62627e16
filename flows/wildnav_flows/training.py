"""The flow that trains a policy."""

import statistics
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, State
from pydantic import Field

from wildnav_flows import markdown
from wildnav_flows.forms import Count, Empty, Group, Location, OptionalLocation, number_box
from wildnav_flows.model_command import ModelCommand, read_run
from wildnav_flows.options import Installation, local_path
from wildnav_flows.runs import as_task_run, form_flow

RECIPES = sorted(
    file.name.removesuffix(".yaml")
    for file in (files("wildnav_model") / "recipes").iterdir()
    if file.name.endswith(".yaml")
)
EVENTS_FOLDER = "tensorboard"
LOSS_ROWS = 10


class Training(Group):
    """Whatever is left empty comes from the recipe."""

    steps: Count | Empty = number_box("Steps", "How long to train.")
    hours: Annotated[float, Field(gt=0)] | Empty = number_box("Hours", "Use only this much of the footage.")
    seed: Annotated[int, Field(ge=0)] | Empty = number_box("Seed", "For the first weights and the order.")
    gpus: Count | Empty = number_box("GPUs", "On this machine; under Slurm, on each node.")


@form_flow("train", run_name="{run}")
def train(
    datasets: Annotated[list[Location], Field(min_length=1)],
    run: Location,
    recipe: Literal["", *RECIPES] = "",  # type: ignore[valid-type]
    init: OptionalLocation = "",
    episodes: list[Location] = [],  # noqa: B006 (the form shows an empty list)
    training: Training = Training(),  # noqa: B008
    config: OptionalLocation = "",
) -> State:
    """Trains a policy. A run that was interrupted goes on from its last checkpoint.

    Args:
        datasets: Each a folder or an s3:// URL, with :WEIGHT after it to change its share.
        run: A new folder for the checkpoints and the trained policy, or that of an interrupted run.
        recipe: The policy and how it is trained. A fine-tune may leave it empty.
        init: A run to fine-tune.
        episodes: Files of episode ids, to train on those alone.
        config: A YAML file that changes the recipe.
    """
    folder = local_path(run)
    before = read_run(folder)
    model = ModelCommand(Installation.from_environment(), training.gpus)
    options = training.options() | {"recipe": recipe, "init": init, "episodes": episodes, "config": config}
    as_task_run(f"train {folder.name}", lambda say: model.train(datasets, folder, options, say))

    after = read_run(folder)
    state = "was already trained, so nothing was done" if before.get("finished") else "is trained"
    headline = f"{folder} {state}: {after['steps']:,} steps of {after['recipe']}."
    if before.get("steps") and not before["finished"]:
        headline += f" It went on from step {before['steps']:,}, with only the videos that it began with."
    rows = [("Recipe", after["recipe"]), ("Steps", f"{after['steps']:,}"), ("Episodes", f"{after['episodes']:,}")]
    rows += [("Dataset", dataset) for dataset in datasets]
    parts = [f"**{markdown.text(headline)}**", markdown.table(["Run", str(folder)], rows)]
    parts += markdown.section("Loss", ["Steps", "Mean training loss", "Validation ADE"], _loss_rows(folder))
    create_markdown_artifact("\n\n".join(parts), key="training", description="The trained policy")
    return Completed(message=headline)


def _loss_rows(run: Path) -> list[tuple[str, str, str]]:
    """From the run's TensorBoard events: ranges of steps, each with its mean loss and last validation error."""
    from tensorboard.backend.event_processing.event_accumulator import SCALARS, EventAccumulator

    if not (run / EVENTS_FOLDER).is_dir():
        return []
    events = EventAccumulator(str((run / EVENTS_FOLDER).absolute()), {SCALARS: 0}).Reload()
    losses, errors = (
        {point.step: point.value for point in events.Scalars(tag)} if tag in events.Tags()[SCALARS] else {}
        for tag in ("train/loss", "val/ade_m")
    )
    steps, rows, first = sorted(losses), [], 1
    for row in range(LOSS_ROWS):
        if own := steps[len(steps) * row // LOSS_ROWS : len(steps) * (row + 1) // LOSS_ROWS]:
            validated = [f"{errors[step]:.3f} m" for step in own if step in errors]
            stretch = f"{first:,} to {own[-1]:,}" if first < own[-1] else f"{first:,}"
            rows.append((stretch, f"{statistics.fmean(losses[step] for step in own):.3f}", ["-", *validated][-1]))
            first = own[-1] + 1
    return rows
