"""The factory's flows. Their docstrings are the text of their forms."""

from collections.abc import Sequence
from typing import Annotated, Any

from prefect.states import State
from pydantic import Field

from wildnav_data.builder.build import make_plan
from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.plan import Failure, Plan
from wildnav_data.dataset.dataset import Dataset
from wildnav_flows.factory import summary
from wildnav_flows.factory.inbox import plan_sweep, read_inbox
from wildnav_flows.factory.task_runs import build, log_status
from wildnav_flows.forms import Location, OptionalLocation, Settings, Text, Videos
from wildnav_flows.options import Installation, local_path
from wildnav_flows.runs import form_flow


@form_flow("build-city", run_name="{city}")
def build_city(
    city: Annotated[Text, Field(min_length=1)],
    source: Location,
    dataset: Location,
    videos: Videos = Videos(),  # noqa: B008
    settings: Settings = Settings(),  # noqa: B008
    config: OptionalLocation = "",
    use_teacher: bool = False,
    dry_run: bool = False,
    reprocess: bool = False,
) -> State:
    """Adds a city's videos to a dataset. What is already there is not built again.

    Args:
        city: Where the videos were filmed.
        source: A folder, a video or a CSV manifest, by its path or URL; or a web video or playlist.
        dataset: A folder or an s3:// URL, new or already built.
        config: A YAML file of further settings.
        use_teacher: Have the teacher write the rationales, for the videos that the dataset already holds too.
        dry_run: Only say what would be done.
        reprocess: Allow moving published videos to another split, and changing the goals, blurring or teacher.
    """
    values = {"city": city, "dry_run": dry_run, "reprocess": reprocess, **videos.options(), **settings.options()}
    options = build_options([source], dataset, config, use_teacher, **values)
    return _run(options, make_plan(options, status=log_status()))


@form_flow("sweep-inbox", run_name="{inbox} into {dataset}")
def sweep_inbox(
    inbox: Location,
    dataset: Location,
    settle_minutes: Annotated[float, Field(ge=0)] = 10,
    config: OptionalLocation = "",
    use_teacher: bool = False,
    reprocess: bool = False,
) -> State:
    """Builds whatever is new or out of date in an inbox, with the dataset's settings.

    Args:
        inbox: A folder or an s3:// URL that holds a folder for each city. A city may have a manifest.csv.
        dataset: A folder or an s3:// URL, new or already built.
        settle_minutes: A file that changed more recently may still be being copied, and is left for the next sweep.
        config: A YAML file of further settings.
        use_teacher: Have the teacher write the rationales, for the videos that the dataset already holds too.
        reprocess: Allow moving published videos to another split, and changing the goals, blurring or teacher.
    """
    options = build_options([], dataset, config, use_teacher, reprocess=reprocess)
    found = read_inbox(inbox, settle_minutes * 60)
    if not found.cities:
        return summary.conclude("Nothing in the inbox is ready", found.failures, found.waiting)
    return _run(options, plan_sweep(options, found, log_status()), found.waiting)


@form_flow("reprocess", run_name="{dataset}")
def reprocess(
    dataset: Location,
    settings: Settings = Settings(),  # noqa: B008
    config: OptionalLocation = "",
    use_teacher: bool = False,
    sources: list[Location] = [],  # noqa: B006
    dry_run: bool = False,
) -> State:
    """Changes a dataset's settings, and redoes what they touch. It adds no video.

    Args:
        dataset: A folder or an s3:// URL.
        config: A YAML file of further settings.
        use_teacher: Have the teacher write the rationales.
        sources: Where the dataset's videos are, such as the inbox. Goals and rationales need none; a change of
            profile or blurring does. Whatever else they hold is ignored.
        dry_run: Only say what would be done.
    """
    values = {"reprocess": True, "published_only": True, "dry_run": dry_run, **settings.options()}
    options = build_options(sources, dataset, config, use_teacher, **values)
    Dataset.open(dataset)
    return _run(options, make_plan(options, status=log_status()))


def build_options(sources: list[str], dataset: str, config: str, use_teacher: bool, **values: Any) -> BuildOptions:
    """A form's values, joined with the installation's."""
    here = Installation.from_environment()
    installed = {name: getattr(here, name) for name in ("ray", "workers", "cache", "device", "teacher_requests")}
    installed |= {"timeout_s": here.timeout, "teacher_timeout_s": here.teacher_timeout}
    return BuildOptions(
        tuple(sources),
        dataset,
        config=local_path(config) if config else None,
        teacher=here.teacher_url(use_teacher),
        **{name: value for name, value in installed.items() if value is not None},
        **values,
    )


def _run(options: BuildOptions, plan: Plan, waiting: Sequence[Failure] = ()) -> State:
    if options.dry_run:
        return summary.planned(plan)
    return summary.built(options, plan, build(options, plan), waiting)
