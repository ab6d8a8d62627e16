"""One video outside any dataset, for `track` and `predict`."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path

from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.plan import described
from wildnav_data.builder.workers import new_executor
from wildnav_data.io.store import Store
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.executor import Status
from wildnav_data.pipeline.nodes import SharedFolder
from wildnav_data.pipeline.runner import OnProgress, Shared, VideoRun
from wildnav_data.pipeline.stage import Footage, Stage
from wildnav_data.pipeline.temporary import TemporaryFolder
from wildnav_data.reconstruct.trajectory import Segment
from wildnav_data.settings import Settings
from wildnav_data.stages.anonymize import Anonymize
from wildnav_data.stages.ingest import Copy, Item, delete_leftovers, identify, joined, visit
from wildnav_data.stages.pipelines import new_footage, without_dataset
from wildnav_data.video.sources import Source
from wildnav_format.errors import SourceError
from wildnav_format.schema import Video

TRAJECTORY_HEADER = b"t,x,y,yaw,segment\n"


@contextmanager
def single_footage(
    source: Source, settings: Settings, cache: Cache, chapters: Sequence[Source] = ()
) -> Iterator[Footage]:
    """Its download and its unblurred images last only within this. `chapters` are the files that follow it."""
    delete_leftovers(cache)
    with closing(TemporaryFolder(cache.store)) as temporary:
        item, height_px = Item(source, (0,)), settings.video.download_height_px
        copy = visit(item, cache, height_px, temporary.path("video"), None) if source.address else identify(item, cache)
        if not isinstance(copy, Copy):
            raise SourceError("it is a playlist; give one of its videos")
        pairs = pairwise([source, *chapters])
        later = [identify(Item(after, (0,), previous=before.path), cache) for before, after in pairs]
        if apart := [each.source.name for each in later if not each.continues]:
            raise SourceError(f"{apart[0]} does not go on where the file before it ends; name one of the files")
        copy = joined(copy, *later)
        video = described(Video(video_id=copy.video_id, source=source.name, chapters=copy.chapters), copy, cache)
        footage = new_footage(video, copy.media, settings, cache)
        images = f"stages/{video.video_id}/{Anonymize.name}-{footage.steps[Anonymize.name].fingerprint}"
        # Those that are there already belong to a dataset that keeps faces.
        if settings.perceive.keep_faces and not cache.store.is_folder(images):
            temporary.delete_too([images])
        yield footage


def run_until(
    options: BuildOptions, footage: Footage, wanted: tuple[type[Stage], ...], status: Status, on_progress: OnProgress
) -> Footage:
    """Fills the cache with those stages' results."""
    footage, folders = without_dataset(footage, *wanted), [SharedFolder("the cache", footage.cache.store)]
    with new_executor(options, footage.settings, folders, footage.media.paths, status) as executor:
        shared = Shared(executor, status)
        shared.prepare([step.stage for step in footage.steps.values()])
        return VideoRun(shared, footage, on_progress=on_progress).run()


def is_replaceable(out: Path) -> bool:
    """Swapped arguments must not cost a video, nor a slip a manifest or a file of true poses."""
    if not out.is_file():
        return not out.exists()
    with out.open("rb") as file:
        return file.read(len(TRAJECTORY_HEADER)) in (TRAJECTORY_HEADER, b"")


def write_poses(segments: list[Segment], out: Path) -> float:
    """Returns the seconds that the segments cover."""
    store, part = Store.at(str(out.parent)), f".{out.name}.part"
    with store.create(part) as file:
        file.write(TRAJECTORY_HEADER)
        for index, segment in enumerate(segments):
            for pose in zip(segment.t, segment.x, segment.y, segment.yaw, strict=True):
                file.write(b"%.6f,%.6f,%.6f,%.6f,%d\n" % (*pose, index))
    store.move(part, out.name)
    return float(sum(segment.t[-1] - segment.t[0] for segment in segments))
