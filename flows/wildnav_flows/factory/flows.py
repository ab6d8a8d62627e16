"""The factory's flows. Their docstrings are the text of their forms."""

from dataclasses import replace
from typing import Annotated

from prefect import flow
from prefect.states import State
from pydantic import Field

from wildnav_data.dataset.layout import Dataset
from wildnav_data.pipeline.building import make_plan
from wildnav_data.pipeline.plan import NEW, Remark
from wildnav_flows.factory import summary
from wildnav_flows.factory.building import build, given_here, logged
from wildnav_flows.factory.forms import Settings, Videos
from wildnav_flows.factory.inbox import read_inbox
from wildnav_flows.factory.sweep import plan_sweep
from wildnav_flows.forms import Location, OptionalLocation, Text
from wildnav_flows.runs import without_tracebacks


@flow(name="build-city")
@without_tracebacks
def build_city(
    city: Annotated[Text, Field(min_length=1)],
    source: Location,
    dataset: Location,
    videos: Videos = Videos(),  # noqa: B008
    settings: Settings = Settings(),  # noqa: B008
    config: OptionalLocation = "",
    use_teacher: bool = False,
    dry_run: bool = False,
) -> State:
    """Adds a city's videos to a dataset. What is already there is not built again.

    Args:
        city: Where the videos were filmed.
        source: A folder, a video or a CSV manifest, by its path or URL; or a web video or playlist.
        dataset: A folder or an s3:// URL, new or already built.
        config: A YAML file of further settings.
        use_teacher: Have the teacher write the rationales, for the videos that the dataset already holds too.
        dry_run: Only say what would be done.
    """
    given = given_here([source], dataset, config, use_teacher, city=city, **videos.options(), **settings.options())
    plan = make_plan(replace(given, dry_run=dry_run), status=logged())
    return summary.planned(plan) if dry_run else summary.built(plan, build(given, plan), dataset)


@flow(name="sweep-inbox")
@without_tracebacks
def sweep_inbox(
    inbox: Location,
    dataset: Location,
    settle_minutes: Annotated[float, Field(ge=0)] = 10,
    config: OptionalLocation = "",
    use_teacher: bool = False,
) -> State:
    """Builds whatever is new or out of date in an inbox, with the dataset's settings.

    Args:
        inbox: A folder or an s3:// URL that holds a folder for each city. A city may have a manifest.csv.
        dataset: A folder or an s3:// URL, new or already built.
        settle_minutes: A file that changed more recently may still be being copied, and is left for the next sweep.
        config: A YAML file of further settings.
        use_teacher: Have the teacher write the rationales, for the videos that the dataset already holds too.
    """
    given = given_here([], dataset, config, use_teacher)
    found = read_inbox(inbox, settle_minutes * 60)
    if not found.cities:
        return summary.conclude("Nothing in the inbox is ready", found.failures, found.waiting)
    plan = plan_sweep(given, found, logged())
    return summary.built(plan, build(given, plan), dataset, found.waiting)


@flow(name="reprocess")
@without_tracebacks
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
        sources: Where the dataset's videos are, such as the inbox. Goals, splits and rationales need none; a change
            of profile or blurring does.
        dry_run: Only say what would be done.
    """
    given = given_here(sources, dataset, config, use_teacher, reprocess=True, **settings.options())
    Dataset.open(dataset)
    plan = make_plan(replace(given, dry_run=dry_run), status=logged())
    # The sources may hold videos that nobody has given a city yet.
    plan.jobs = [job for job in plan.jobs if job.reason != NEW]
    if dry_run:
        return summary.planned(plan)
    outcome = build(given, plan)
    failed = {failure.source for failure in outcome.failures}
    for record in plan.dataset.records().values():
        if record.source not in failed and plan.description.old_values(record):
            outcome.failures.append(Remark(record.source, "it is still on the old settings; add its file to sources"))
    return summary.built(plan, outcome, dataset)
