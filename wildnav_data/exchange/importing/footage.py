"""A recording in the place of a video file, so that the same code detects, blurs and writes its rows."""

from dataclasses import dataclass

from wildnav_data.exchange.importing.recording import Identity, KnowsObjects, Recording
from wildnav_data.pipeline.cache import Entry, fingerprint
from wildnav_data.pipeline.jobs import Footage, Stage, fingerprints
from wildnav_data.video.clips import Clip
from wildnav_data.video.files import file_version
from wildnav_format.errors import SourceError
from wildnav_format.remote import FileVersion

IMPORT_VERSION = 1
"""Raise it to have every import that is run again rebuild what it published."""
CACHE_VERSION = 3
"""Raise it whenever the same recording and options would give another survey, or other pictures or hashes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordingFootage(Footage):
    """Of a video's stages it has `poses`, which holds its survey, `sightings` and `pictures`."""

    recording: Recording
    identity: Identity
    stamps: list[FileVersion]
    """Of all its files. `path` and `stamp` are those of the first."""

    @property
    def backend(self) -> str:
        return self.recording.format

    @property
    def needs_model(self) -> bool:
        return False

    @property
    def needs_detector(self) -> bool:
        return self.settings.perceive.detect and not isinstance(self.recording, KnowsObjects)

    def entry(self, stage: Stage, clip: Clip | None = None) -> Entry:
        left_out = () if stage == "poses" else [(span.start_s, span.end_s) for span in self.repeats]
        own = fingerprint(
            fingerprints(self.video, self.settings)[stage], self.identity.pictures, CACHE_VERSION, left_out
        )
        return self.cache.entry(self.video.video_id, f"{stage}-{own}/{clip.index}" if clip else f"{stage}-{own}")

    @property
    def hashes_entry(self) -> Entry:
        return self.cache.entry(self.video.video_id, f"hashes-{fingerprint(self.identity.pictures, CACHE_VERSION)}")

    @property
    def can_be_copied(self) -> bool:
        """A rendered walk has no files, and is known by its seed."""
        return bool(self.stamps)

    def is_duplicate(self, second: int) -> bool:
        return any(span.start_s <= second < span.end_s for span in self.repeats)

    def check_unchanged(self) -> None:
        if stamps_of(self.recording) != self.stamps:
            raise SourceError("it changed while it was being read; import it again once it is complete")


def stamps_of(recording: Recording) -> list[FileVersion]:
    return [file_version(file) for file in recording.files]
