"""A change of blurring takes effect for all of a dataset's videos or for none.

Their new versions are held as staged writes. Writing the new settings is the one step that makes them all binding.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from wildnav_data.builder.plan import Plan
from wildnav_data.dataset.commit import holding_writes
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.io.entry import Entry, fingerprint
from wildnav_data.pipeline.cache import UNBLURRED
from wildnav_data.pipeline.job import Job
from wildnav_data.pipeline.temporary import TemporaryFolder, delete_starting_with
from wildnav_data.stages.anonymize import image_prefixes
from wildnav_format.errors import UsageError
from wildnav_format.folder import thread_map

MAX_NAMED = 5
NOT_CHANGED = "it is left as it was, since the blurring changes for all videos or none, and another video failed"


def refuse_partial_change(plan: Plan) -> None:
    if not plan.changes_blurring:
        return
    rebuilt = {job.video.video_id for job in plan.jobs if job.footage}
    left = sorted(
        record.source
        for video_id, record in plan.records.items()
        if not (plan.description.has_blurring(record) or video_id in rebuilt or record.source in plan.downloads)
    )
    if left:
        causes = {failure.source: f" ({failure.text})" for failure in plan.failures}
        names = ", ".join(name + causes.get(name, "") for name in left[:MAX_NAMED])
        more = f" and {len(left) - MAX_NAMED:,} more" if len(left) > MAX_NAMED else ""
        raise UsageError(
            f"The blurring changes for all videos or none, and this lacks the source of {names}{more}. "
            "Give every video's source, or first `wildnav remove` those that are gone. Nothing was changed."
        )


@contextmanager
def changing_blurring(plan: Plan) -> Iterator[None]:
    """Around building the held jobs and writing the settings. Whichever blurring loses, its cached images go."""
    notes = _notes_folder(plan.dataset)
    begun = thread_map(
        lambda name: Entry(plan.cache.store, f"{notes}/{name}").find(list[str]) or [], plan.cache.store.listing(notes)
    )
    ids = {job.video.video_id for job in plan.jobs if job.is_held or not job.published}.union(*begun)
    images = list(image_prefixes(ids))
    with closing(TemporaryFolder(plan.cache.store, plan.dataset.store.root)) as temporary, holding_writes(plan.dataset):
        temporary.delete_too(images)
        delete_starting_with(plan.cache.store, images)
        plan.cache.store.delete(notes)
        yield
        if plan.dataset.description() == plan.description:
            temporary.delete_too([])


def note_unblurred(job: Job) -> None:
    """So that a change to blurring also finds the images of a video that a killed run never published."""
    if job.settings.perceive.keep_faces and not job.published:
        Entry(job.cache.store, f"{_notes_folder(job.dataset)}/{job.video.video_id}").save([job.video.video_id])


def _notes_folder(dataset: Dataset) -> str:
    return f"{UNBLURRED}/{fingerprint(ascii(dataset.store.root))}"
