"""What workers run for an import. Each imports its own libraries, so that the driver loads none."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby

import msgspec
import numpy as np

from wildnav_data.dedup.image_hashes import IMAGE_PX, Hashes
from wildnav_data.exchange.importing.footage import RecordingFootage
from wildnav_data.exchange.importing.images import resized_rgb, small_grey
from wildnav_data.exchange.importing.originals import stored_hashes
from wildnav_data.exchange.importing.recording import KnowsObjects, Survey
from wildnav_data.pipeline.jobs import Job, Stage
from wildnav_data.screen.spans import DUPLICATE
from wildnav_data.video.clips import Clip, plan_clips
from wildnav_data.video.info import Layout, Track, VideoInfo
from wildnav_format.schema import VideoRecord

ASPECT_TOLERANCE = 0.05


def survey(footage: RecordingFootage) -> float:
    """Returns the recording's length in seconds."""
    if not (entry := footage.entry("poses")).is_whole():
        found = footage.recording.survey()
        footage.check_unchanged()
        entry.save(found)
    return entry.load(Survey).duration_s


def hash_images(footage: RecordingFootage) -> None:
    if not footage.hashes_entry.is_whole():
        found = footage.entry("poses").load(Survey)
        images = footage.recording.images(dict(enumerate(found.image_keys)), lambda image: small_grey(image, IMAGE_PX))
        hashes = Hashes.of(((found.image_t[number], grey, ()) for number, grey in images), found.duration_s)
        footage.check_unchanged()
        footage.hashes_entry.save(hashes)


def view(footage: RecordingFootage, detector_threads: int, clips: list[Clip]) -> None:
    """Detects, blurs and caches the clips' pictures, in one reading of the recording."""
    from wildnav_data.pipeline.work.scan import Viewer

    found, recording, settings = footage.entry("poses").load(Survey), footage.recording, footage.settings
    stages: list[Stage] = ["pictures", "sightings"] if settings.perceive.detect else ["pictures"]
    clips = [clip for clip in clips if not all(footage.entry(stage, clip).is_whole() for stage in stages)]
    clip_of = {t: clip for clip in clips for t in _seconds(clip, found) if not footage.is_duplicate(t)}
    decode = partial(resized_rgb, long_side_px=settings.video.picture_px)
    pictures = recording.images({t: found.keys[t] for t in clip_of}, decode) if clip_of else ()
    by_clip = groupby(pictures, lambda pair: clip_of[pair[0]])
    coming = next(by_clip, None)
    with ThreadPoolExecutor(detector_threads) as threads:
        for clip in clips:
            if isinstance(recording, KnowsObjects) and settings.perceive.detect:
                boxes = recording.true_boxes(_seconds(clip, found))
                known = {category.name for category in settings.perceive.vocabulary}
                named = {t: [box for box in seen if box.category in known] for t, seen in boxes.items()}
                footage.entry("sightings", clip).save(named)
            viewer = Viewer(footage, clip, True, threads)
            if coming and coming[0] == clip:
                for second, rgb in coming[1]:
                    if _fits_lens(rgb, found):
                        viewer.add([second], rgb)
                coming = next(by_clip, None)
            footage.check_unchanged()
            viewer.save()


def _seconds(clip: Clip, found: Survey) -> list[int]:
    """Those that have a picture."""
    return [t for t in range(math.ceil(clip.start_s), math.ceil(clip.end_s)) if t in found.keys]


def _fits_lens(rgb: np.ndarray, found: Survey) -> bool:
    return abs(rgb.shape[1] / rgb.shape[0] / found.lens.aspect - 1) < ASPECT_TOLERANCE


def publish(job: Job, footage: RecordingFootage) -> VideoRecord:
    from wildnav_data.exchange.importing.screening import screen
    from wildnav_data.pipeline.work import labelling, measuring
    from wildnav_data.pipeline.work.scan import Pictures

    found, settings = footage.entry("poses").load(Survey), footage.settings
    entries = [footage.entry("pictures", clip) for clip in plan_clips(found.duration_s, settings.video)]
    pictured = [second for entry in entries for second in entry.load(Pictures)]
    segments, spans = screen(found, pictured, job.video.platform, settings.screen, footage.repeats)
    # There is no video file, so the track and the layout mean nothing.
    info = VideoInfo(*found.size_px, found.duration_s, found.fps, Track(0, (1, 1), 0, False), Layout(found.lens.aspect))
    measured = measuring.measured_video(footage, info, segments, spans)
    if settings.perceive.detect and not footage.needs_detector:
        measured = msgspec.structs.replace(measured, backends=measured.backends | {"detect": footage.backend})
    frames = measuring.frame_rows(footage, info, segments, spans)
    # A duplicate's own images were never viewed, and its neighbour's would mislead.
    span_rows = (
        row | {"thumbnail": None} if row["verdict"] == DUPLICATE else row
        for row in measuring.span_rows(footage, info, spans)
    )

    def store_hashes() -> None:
        if footage.can_be_copied:
            hash_images(footage)
            seconds = footage.hashes_entry.load(Hashes).each_second()
            stored_hashes(job.dataset, job.video.video_id).save(seconds[seconds.outside(footage.repeats)])

    record = labelling.publish(job, measured, frames, span_rows, store_hashes)
    if isinstance(footage.recording, KnowsObjects):  # its pictures cost too little to be worth keeping twice
        for entry in entries:
            entry.store.delete(entry.name)
    return record
