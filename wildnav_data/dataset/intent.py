"""What a run found and meant when it planned. Planning holds no lease, so each write checks it first."""

import hashlib

import msgspec

from wildnav_data.dataset.description import Description
from wildnav_format.schema import Video, VideoRecord


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    """What a site said of a video. It lies beside the tables, whose columns are fixed by the format's version."""

    video_id: str
    url: str
    title: str | None
    channel: str | None
    channel_url: str | None
    license: str | None


class Intent(msgspec.Struct, frozen=True, kw_only=True):
    """Digests, since every task carries it."""

    description_found: str
    description_wanted: str
    videos_found: str
    changes_blurring: bool
    replaces: Video | None = None
    """For one video's job: the published version that it was planned against."""
    origin: Origin | None = None
    is_held: bool = False
    """Its draft is binding only once the dataset has the wanted settings."""

    @classmethod
    def of(cls, found: Description | None, wanted: Description, records: dict[str, VideoRecord]) -> "Intent":
        return cls(
            description_found=digest(found),
            description_wanted=digest(wanted),
            videos_found=builds(records),
            changes_blurring=found is not None and found.blurring != wanted.blurring,
        )


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def builds(records: dict[str, VideoRecord]) -> str:
    return digest({video_id: record.build_id for video_id, record in records.items()})


def video_of(record: Video) -> Video:
    return Video(**{name: getattr(record, name) for name in Video.__struct_fields__})
