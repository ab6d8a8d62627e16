"""What workers run. A task whose result is in the cache does nothing.

The driver must import this module to name a task, so each imports its own libraries: the driver then loads none,
and a worker only those that its work needs.
"""

from contextlib import closing
from functools import partial
from pathlib import Path

from wildnav_data.dataset.dataset import Dataset
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.pipeline.cache import Entry
from wildnav_data.pipeline.duplicates.search import Search
from wildnav_data.pipeline.jobs import Footage, Job
from wildnav_data.settings import Settings
from wildnav_data.video.clips import Clip
from wildnav_data.video.info import VideoInfo
from wildnav_format.parquet import RowWriter
from wildnav_format.schema import FRAMES, VideoRecord


def check_driver() -> str | None:
    from wildnav_data.devices import driver_fault

    return (fault := driver_fault()) and f"{fault} Using the CPU, where the paper's models are very slow."


def prepare_models(settings: PerceiveSettings, device: str) -> None:
    from wildnav_data.pipeline.work import detection

    detection.prepare(settings, device)


def load_pose_model(settings: Settings) -> None:
    from wildnav_data.pipeline.work import learned

    learned.loaded_windows(settings.reconstruct, settings.device)


def probe(footage: Footage) -> VideoInfo:
    from wildnav_data.video.probe import probe as probe_file

    entry = footage.entry("probe")
    if not entry.is_whole():
        info = probe_file(footage.path)
        footage.check_unchanged()
        entry.save(info)
    return entry.load(VideoInfo)


def read_poses(footage: Footage, info: VideoInfo) -> None:
    if (given := footage.video.given_poses) and not (entry := footage.entry("poses")).is_whole():
        from wildnav_data.pipeline.work import pose_files

        entry.save(pose_files.read(footage, info, given))


def scan(footage: Footage, info: VideoInfo, with_pictures: bool, detector_threads: int, clip: Clip) -> None:
    from wildnav_data.pipeline.work.scan import scan_clip

    scan_clip(footage, info, clip, with_pictures, detector_threads)


def view(footage: Footage, info: VideoInfo, with_pictures: bool, detector_threads: int, clip: Clip) -> None:
    """The part of a scan that needs the detector."""
    if not footage.entry("sightings", clip).is_whole():
        from wildnav_data.pipeline.work.scan import scan_clip

        scan_clip(footage, info, clip, with_pictures, detector_threads, with_tracks=False)


def solve(footage: Footage, info: VideoInfo, clip: Clip) -> None:
    if not (entry := footage.entry("solution", clip)).is_whole():
        from wildnav_data.pipeline.work import geometry

        entry.save(geometry.solve(footage, info, clip))


def infer(footage: Footage, info: VideoInfo, clip: Clip) -> None:
    if not (entry := footage.entry("inference", clip)).is_whole():
        from wildnav_data.pipeline.work import learned

        entry.save(learned.infer(footage, info, clip))


def glimpse(footage: Footage, info: VideoInfo) -> None:
    if not (footage.entry("glimpses").is_whole() and footage.entry("keys").is_whole()):
        from wildnav_data.pipeline.duplicates import searching

        searching.glimpse(footage, info)


def overlapping(footage: Footage, others: dict[str, Entry]) -> set[str]:
    from wildnav_data.pipeline.duplicates import searching

    return searching.overlapping(footage, others)


def ids_to_reconcile(dataset: Dataset) -> list[str]:
    from wildnav_data.pipeline.duplicates import signing

    return signing.ids_to_reconcile(dataset)


def reconcile(dataset: Dataset, video_id: str) -> None:
    from wildnav_data.pipeline.duplicates import signing

    signing.reconcile(dataset, video_id)


def search(job: Job, footage: Footage, ignored: frozenset[str]) -> Search:
    from wildnav_data.pipeline.duplicates import searching

    return searching.search(job, footage, ignored)


def calibrate(footage: Footage, info: VideoInfo) -> None:
    if not (entry := footage.entry("calibration")).is_whole():
        from wildnav_data.pipeline.work import geometry

        entry.save(geometry.calibrate(footage, info))


def measure(footage: Footage, info: VideoInfo, clip: Clip) -> None:
    if not (entry := footage.entry("motion", clip)).is_whole():
        from wildnav_data.pipeline.work import geometry

        entry.save(geometry.measure(footage, info, clip))


def publish(job: Job, footage: Footage, info: VideoInfo, searched: Search) -> VideoRecord:
    from wildnav_data.pipeline.duplicates import searching
    from wildnav_data.pipeline.work import geometry, labelling, measuring

    segments, spans = geometry.screen(footage, info)
    return labelling.publish(
        job,
        measuring.measured_video(footage, info, segments, spans),
        measuring.frame_rows(footage, info, segments, spans),
        measuring.span_rows(footage, info, spans),
        before_publishing=partial(searching.enter, job, footage, spans, searched),
    )


def write_frames(footage: Footage, info: VideoInfo, name_in_cache: str) -> None:
    from wildnav_data.pipeline.work import geometry, measuring

    with footage.cache.store.create(name_in_cache) as file, closing(RowWriter(file, FRAMES)) as writer:
        for row in measuring.frame_rows(footage, info, *geometry.screen(footage, info)):
            writer.add(row)


def relabel(job: Job) -> VideoRecord:
    from wildnav_data.pipeline.work import labelling

    return labelling.relabel(job)


def write_track(footage: Footage, info: VideoInfo, out: Path) -> float:
    from wildnav_data.pipeline.work import geometry
    from wildnav_data.pipeline.work.trajectory_file import write_poses

    segments, _ = geometry.screen(footage, info)
    return write_poses(segments, out)
