"""The flow that trains a policy."""

from importlib.resources import files
from typing import Annotated, Literal

from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, State
from pydantic import Field

from wildnav_flows import markdown
from wildnav_flows.forms import Count, Empty, Group, Location, OptionalLocation, number_box
from wildnav_flows.installation import Installation
from wildnav_flows.paths import local_path
from wildnav_flows.runs import as_task_run, form_flow
from wildnav_flows.training.losses import loss_rows
from wildnav_flows.training.model import ModelCommand, read_run

RECIPES = sorted(
    file.name.removesuffix(".yaml")
    for file in (files("wildnav_model") / "recipes").iterdir()
    if file.name.endswith(".yaml")
)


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

    facts = read_run(folder)
    state = "was already trained, so nothing was done" if before.get("finished") else "is trained"
    headline = f"{folder} {state}: {facts['steps']:,} steps of {facts['recipe']}."
    if before.get("steps") and not before["finished"]:
        headline += f" It went on from step {before['steps']:,}, with only the videos that it began with."
    rows = [("Recipe", facts["recipe"]), ("Steps", f"{facts['steps']:,}"), ("Episodes", f"{facts['episodes']:,}")]
    rows += [("Dataset", dataset) for dataset in datasets]
    parts = [f"**{markdown.text(headline)}**", markdown.table(["Run", str(folder)], rows)]
    parts += markdown.section("Loss", ["Steps", "Mean training loss", "Validation ADE"], loss_rows(folder))
    create_markdown_artifact("\n\n".join(parts), key="training", description="The trained policy")
    return Completed(message=headline)
