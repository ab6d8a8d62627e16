"""The first stages of robot logs and rendered walks, which bring their own poses."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dedup.image_hashes import IMAGE_PX, Hashes
from wildnav_data.dedup.recordings import find_duplicates, hash_published, stored_hashes, unhashed_ids
from wildnav_data.exchange.importing.recording import Identity, KnowsObjects, Recording, Survey
from wildnav_data.pipeline.executor import WorkersLost
from wildnav_data.pipeline.runner import DriverStage, VideoRun
from wildnav_data.pipeline.scan import with_margin
from wildnav_data.pipeline.stage import Detector, Filter, Footage, Image, ImageStage, Reader, Stage
from wildnav_data.screen.spans import Span
from wildnav_data.settings import Settings
from wildnav_data.stages.anonymize import Anonymize, Jpegs
from wildnav_data.stages.deduplicate import SIGNING_FACTOR, Enter
from wildnav_data.stages.screen import Screen, Screened
from wildnav_data.video.clips import Clip, plan_clips
from wildnav_data.video.files import file_version
from wildnav_data.video.images import resized_rgb, small_grey
from wildnav_data.video.info import Layout, Track, VideoInfo
from wildnav_format.errors import SourceError
from wildnav_format.folder import thread_map
from wildnav_format.remote import FileVersion
from wildnav_format.schema import Video

ASPECT_TOLERANCE = 0.05
MAX_CLIPS = 16
"""Each clip opens the recording, which for a bag costs in proportion to its length."""


class _Frame(NamedTuple):
    seconds: tuple[int, ...]
    image: np.ndarray

    def rgb(self, long_side: int) -> np.ndarray:
        """It was decoded at that size."""
        return self.image


@dataclass(frozen=True, slots=True)
class RecordingMedia:
    recording: Recording
    identified: Identity
    versions: tuple[FileVersion, ...]

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.recording.files

    @property
    def size(self) -> int:
        return sum(version.size for version in self.versions)

    @property
    def identity(self) -> object:
        return self.identified.images

    def clips(self, duration_s: float, settings: Settings) -> list[Clip]:
        clip_s = max(settings.video.clip_s, math.ceil(duration_s / MAX_CLIPS))
        return plan_clips(duration_s, settings.video.model_copy(update={"clip_s": clip_s}))

    def frames(self, footage: Footage, threads: int) -> Iterator[_Frame]:
        """One for each second that has an image and is no duplicate."""
        survey, clip = footage.load(ReadRecording, Survey), footage.clip
        keys = {
            t: survey.keys[t]
            for t in with_margin(clip)
            if t in survey.keys and not any(span.start_s <= t < span.end_s for span in footage.duplicates)
        }
        decode = partial(resized_rgb, long_side_px=footage.settings.video.picture_px)
        for t, rgb in self.recording.images(keys, decode) if keys else ():
            if abs(rgb.shape[1] / rgb.shape[0] / survey.lens.aspect - 1) < ASPECT_TOLERANCE:
                yield _Frame((t,), rgb)

    def check_unchanged(self) -> None:
        if tuple(map(file_version, self.paths)) != self.versions:
            raise SourceError("it changed while it was being read; import it again once it is complete")


def recording_of(footage: Footage) -> Recording | None:
    return footage.media.recording if isinstance(footage.media, RecordingMedia) else None


class ReadRecording(Reader):
    """Reads the poses, the lens and the images' times. Its version also stands for how images are decoded."""

    name = "read_recording"

    def depends_on(self, video: Video) -> object:
        return video.given_poses

    def run(self, footage: Footage) -> Survey:
        recording = recording_of(footage)
        assert recording
        survey = recording.survey()
        footage.media.check_unchanged()
        return survey

    def info(self, footage: Footage) -> VideoInfo:
        survey = footage.load(ReadRecording, Survey)
        # There is no video file, so the track and the layout mean nothing.
        track, layout = Track(0, (1, 1), 0, False), Layout(survey.lens.aspect)
        return VideoInfo(*survey.size_px, survey.duration_s, survey.fps, track, layout)


class HashImages(Stage):
    name = "hash_images"
    scope = "video"
    reads_media = True

    def timeout_for(self, footage: Footage) -> float:
        return 1 + footage.media.size / Reader.BYTES_PER_TIMEOUT + footage.info.duration_s / 300

    def run(self, footage: Footage) -> Hashes:
        recording = recording_of(footage)
        assert recording
        survey = footage.load(ReadRecording, Survey)
        images = recording.images(dict(enumerate(survey.image_keys)), lambda image: small_grey(image, IMAGE_PX))
        hashes = Hashes.of(((survey.image_t[number], grey, ()) for number, grey in images), survey.duration_s)
        footage.media.check_unchanged()
        return hashes


class DeduplicateRecordings(DriverStage, Filter):
    """Searches for all of a run's recordings at once, as one index serves thousands of short ones."""

    name = "deduplicate"
    inputs = (HashImages,)
    precedes = (ImageStage,)
    finds_duplicates = True

    def coordinate(self, run: VideoRun) -> Enter:
        found = run.shared.once("recordings", partial(_search_all, run))[run.footage.video.video_id]
        if isinstance(found, Exception):
            raise found
        run.footage = replace(run.footage, duplicates=found)
        return partial(_store_hashes, run.job.dataset)


def _search_all(run: VideoRun) -> dict[str, tuple[Span, ...] | Exception]:
    dataset, shared = run.job.dataset, run.shared
    for result in [run.submit(partial(hash_published, dataset, key), SIGNING_FACTOR) for key in unhashed_ids(dataset)]:
        result()
    failures: dict[str, tuple[Span, ...] | Exception] = {}

    def hash_images(footage: Footage) -> None:
        try:
            VideoRun(shared, footage.seen_by(footage.stages(DeduplicateRecordings)[0])).run()
        except (WorkersLost, CancelledError):
            raise
        except Exception as error:
            failures[footage.video.video_id] = error

    footages = [job.footage for job in shared.jobs if job.footage and job.footage.stages(HashImages)]
    thread_map(hash_images, footages, 2 * shared.executor.slots)
    hashed = [
        (one.video, partial(one.load, HashImages, Hashes)) for one in footages if one.video.video_id not in failures
    ]
    return failures | find_duplicates(dataset, hashed)


def _store_hashes(dataset: Dataset, footage: Footage, _spans: list[Span]) -> None:
    seconds = footage.load(HashImages, Hashes).each_second()
    stored_hashes(dataset, footage.video.video_id).save(seconds[seconds.outside(footage.duplicates)])


class TrueBoxes(Detector):
    """The renderer's own boxes, in place of a detector."""

    name = "true_boxes"

    def applies(self, video: Video) -> bool:
        return self.settings.perceive.detect

    def process(self, footage: Footage, images: Sequence[Image]) -> Sequence[object]:
        recording = recording_of(footage)
        assert isinstance(recording, KnowsObjects)
        known = {category.name for category in self.settings.perceive.vocabulary}
        boxes = recording.true_boxes([image.second for image in images])
        return [[box for box in boxes[image.second] if box.category in known] for image in images]


class ScreenRecording(Screen):
    inputs = (ReadRecording, Anonymize, Filter)

    def run(self, footage: Footage) -> Screened:
        from wildnav_data.exchange.importing.screening import screen

        decoded = [second for jpegs in footage.load_all(Anonymize, Jpegs) for second in jpegs]
        survey, dropped = footage.load(ReadRecording, Survey), footage.dropped()[::-1]
        return Screened(*screen(survey, decoded, footage.video.platform, self.settings.screen, dropped))
