"""The flow of the long-tail loop."""

from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, State
from pydantic import Field

from wildnav_flows.ablation import run_experiment
from wildnav_flows.forms import Count, Empty, Group, Location, OptionalLocation, number_box
from wildnav_flows.options import SEEDS, STEPS, Experiment, Installation
from wildnav_flows.runs import as_task_run, form_flow


class FineTuning(Group):
    """The same for all three sets."""

    steps: Count = Field(STEPS, title="Steps", description="Of each fine-tune.")
    seeds: Count = Field(SEEDS, title="Seeds", description="How many times each is repeated.")
    gpus: Count | Empty = number_box("GPUs", "On this machine; under Slurm, on each node.")


@form_flow("longtail", run_name="{run}")
def longtail(
    dataset: Location,
    run: Location,
    out: OptionalLocation = "",
    fine_tuning: FineTuning = FineTuning(),  # noqa: B008
    use_teacher: bool = False,
) -> State:
    """Mines a policy's hard episodes, fine-tunes it on +Random, +Hard and +Hard+Random, and compares the results.

    Args:
        dataset: A folder or an s3:// URL, with episodes in the splits mine and tail_test.
        run: The trained policy's folder.
        out: The folder for the tail, the fine-tuned runs and the table. If empty, the run's with "-longtail" added.
            What it already holds is not done again.
        use_teacher: Ask the teacher why the hard episodes failed.
    """
    experiment = Experiment(dataset, run, out, use_teacher=use_teacher, **fine_tuning.options())
    ablation = run_experiment(experiment, Installation.from_environment(), as_task_run)
    create_markdown_artifact(ablation.markdown(), key="ablation", description="Fine-tuning on the long tail")
    return Completed(message=f"The table and the runs are in {experiment.folder}.", data=ablation)
