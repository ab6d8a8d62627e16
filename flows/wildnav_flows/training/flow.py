"""The flow that trains a policy."""

import json
from typing import Annotated

from prefect import flow
from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, State
from pydantic import Field

from wildnav_flows import markdown
from wildnav_flows.forms import Count, Empty, Group, Location, OptionalLocation, Text, number_box
from wildnav_flows.installation import Installation
from wildnav_flows.paths import local_path
from wildnav_flows.runs import as_task_run, without_tracebacks
from wildnav_flows.training.model import RUN_FILE, ModelCommand


class Training(Group):
    """Whatever is left empty comes from the recipe."""

    steps: Count | Empty = number_box("Steps", "How long to train.")
    hours: Annotated[float, Field(gt=0)] | Empty = number_box("Hours", "Use only this much of the footage.")
    seed: Annotated[int, Field(ge=0)] | Empty = number_box("Seed", "For the first weights and the order.")
    gpus: Count | Empty = number_box("GPUs", "On this machine; under Slurm, on each node.")


@flow(name="train")
@without_tracebacks
def train(
    datasets: Annotated[list[Location], Field(min_length=1)],
    run: Location,
    recipe: Text = "",
    init: OptionalLocation = "",
    episodes: list[Location] = [],  # noqa: B006 (the form shows an empty list)
    training: Training = Training(),  # noqa: B008
    config: OptionalLocation = "",
) -> State:
    """Trains a policy with `wildnav-model train`. A run that was interrupted goes on from its last checkpoint.

    Args:
        datasets: Each a folder or an s3:// URL, with :WEIGHT after it to change its share.
        run: The folder for the checkpoints and the trained policy.
        recipe: Such as wildnav-inst, wildnav-think, wildnav-small, citywalker, citywalker-small or blind. A fine-tune
            may leave it empty.
        init: A run to fine-tune.
        episodes: Files of episode ids, to train on those alone.
        config: A YAML file that changes the recipe.
    """
    folder = local_path(run)
    model = ModelCommand(Installation.from_environment(), training.gpus)
    options = training.options() | {"recipe": recipe, "init": init, "episodes": episodes, "config": config}
    as_task_run(f"train {folder.name}", lambda say: model.train(datasets, folder, options, say))

    facts = json.loads((folder / RUN_FILE).read_bytes())
    rows = [("Recipe", facts["recipe"]), ("Steps", f"{facts['steps']:,}")]
    rows += [("Dataset", dataset) for dataset in datasets]
    create_markdown_artifact(
        markdown.table(["Run", str(folder)], rows), key="training", description="The trained policy"
    )
    return Completed(message=f"{folder} is trained: {facts['steps']:,} steps of {facts['recipe']}.")
