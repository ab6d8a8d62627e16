"""A dataset that is open for writing, and the precondition of a run's writes."""

from dataclasses import dataclass

import msgspec

from wildnav_data.io.leases import Lease
from wildnav_data.io.store import Store
from wildnav_format.dataset import CARD, REMOVED, STAGING, DatasetReader, SaveIndex, digest, table_path, video_id_of
from wildnav_format.description import Description
from wildnav_format.errors import UsageError
from wildnav_format.folder import LITTER
from wildnav_format.schema import CUSTOM_TABLES, TABLES, Video, VideoRecord

ORIGINS = "origins"
LOST = f"{CARD} listed it, but all its files are gone, as if copied in part"


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    """What a site said of a video. It lies beside the tables, whose columns are fixed by the format's version."""

    video_id: str
    url: str
    title: str | None
    channel: str | None
    channel_url: str | None
    license: str | None


class Precondition(msgspec.Struct, frozen=True, kw_only=True):
    """What a run found and wanted when it planned. Planning holds no lock, so each write checks this first.

    It holds digests, since every task carries it.
    """

    description_found: str
    description_wanted: str
    videos_found: str
    changes_blurring: bool
    replaces: Video | None = None
    """For one video's job: the published version that it was planned against."""
    origin: Origin | None = None
    is_held: bool = False
    """Its staged write is committed only once the dataset has the wanted settings."""

    @classmethod
    def of(cls, found: Description | None, wanted: Description, records: dict[str, VideoRecord]) -> "Precondition":
        return cls(
            description_found=digest(found),
            description_wanted=digest(wanted),
            videos_found=builds_digest(records),
            changes_blurring=found is not None and found.blurring != wanted.blurring,
        )


@dataclass(frozen=True, slots=True)
class Dataset(DatasetReader):
    store: Store
    precondition: Precondition | None = None
    """Of the run that planned to write here."""

    @classmethod
    def open(cls, location: str) -> "Dataset":
        dataset = cls(Store.at(location))
        dataset.check_exists()
        dataset._refuse_harm()
        return dataset

    @classmethod
    def open_or_new(cls, location: str) -> "Dataset":
        """Opens a dataset, or a folder that is new or empty. It writes nothing."""
        dataset = cls(Store.at(location))
        dataset._refuse_harm()
        return dataset

    def lease(self) -> Lease:
        """The lock that is held to change the settings, and for the moment in which a staged write is committed."""
        # Runs of earlier versions know it by this name.
        return self.store.lease(f"{STAGING}/card.lock")

    def table_paths(self, video_id: str) -> list[str]:
        """Where a video may have files, besides its record. Each comes before those that its rows refer to."""
        own = [table for table in reversed(TABLES) if table not in ("episodes", "videos")]
        return [*self.episode_files(video_id), *(table_path(name, video_id) for name in (*self.custom_tables(), *own))]

    def origins(self, save_index: SaveIndex | None = None) -> dict[str, Origin]:
        def parse(_path: str, data: bytes) -> Origin | None:
            try:
                return msgspec.json.decode(data, type=Origin)
            except msgspec.DecodeError:
                return None

        versions = {f"{ORIGINS}/{name}": version for name, version in self.store.listing(ORIGINS).items() if version}
        return self._read_indexed(ORIGINS, versions, Origin, parse, save_index)

    def _refuse_harm(self) -> None:
        """Refuses a folder in which writing could harm something else."""
        others = sorted(self.store.sizes().keys() - LITTER - {STAGING})
        if self.description() is None and others:
            self._refuse_lost_description()
            raise UsageError(
                f"{self.store} is not a dataset, and holds other files ({others[0]}). Give a new or empty folder."
            )
        # A build would take pointers for damage, and replace or delete them.
        for folder in (name for name in (*TABLES, CUSTOM_TABLES, "signatures", "hashes", REMOVED) if name in others):
            files = self.store.files(folder).items()
            self.refuse_lfs_pointers({f"{folder}/{name}": one.size for name, one in files if not name.endswith(".txt")})


def origin_path(video_id: str) -> str:
    return f"{ORIGINS}/{video_id}.json"


def lost_ids(dataset: Dataset, files: dict[str, int]) -> set[str]:
    """The videos that the card lists and that have no file. Writing the card forgets them."""
    return dataset.listed_ids() - set(map(video_id_of, files)) - dataset.removed_ids()


def builds_digest(records: dict[str, VideoRecord]) -> str:
    return digest({video_id: record.build_id for video_id, record in records.items()})


def video_of(record: Video) -> Video:
    return Video(**{name: getattr(record, name) for name in Video.__struct_fields__})
