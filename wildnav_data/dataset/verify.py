"""Checks every invariant of the format, one video at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_data.dataset import invariants, signature_checks
from wildnav_data.dataset.card import card_is_current
from wildnav_data.dataset.description import Description
from wildnav_data.dataset.layout import Dataset, table_path, video_id_of
from wildnav_data.dataset.originals import repeats_in, stands
from wildnav_data.dataset.parquet import FRAMES_PER_GROUP, open_parquet, rows_of
from wildnav_data.dataset.publishing import drafted_ids, measure
from wildnav_data.dataset.reading import files_by_video, is_changing, listed_ids, missing_row
from wildnav_data.dataset.removal import fingerprint_path, read_fingerprints
from wildnav_data.dataset.signatures import signed_ids
from wildnav_data.screen.spans import original_id
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.schema import TABLES, Row, TableFile, VideoRecord

JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"


@dataclass(slots=True)
class Findings:
    videos: int = 0
    episodes: int = 0
    faults: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """What an interrupted or partial run may leave. No reader is misled by it."""

    def add(self, other: "Findings") -> None:
        self.videos += other.videos
        self.episodes += other.episodes
        self.faults += other.faults
        self.notices += other.notices


class _Broken(Exception):
    """Completes a sentence that begins with a file's path."""


def verify(dataset: Dataset) -> Findings:
    findings = Findings()
    drafted: dict[str, dict[str, int]] = {video_id: {} for video_id in drafted_ids(dataset)}
    files = drafted | files_by_video(dataset)
    findings.faults += [f"{path} does not belong in a table's folder; move it out" for path in dataset.strays()]
    removed, description = dataset.removed_ids(), dataset.description()
    for video_id, paths in sorted(files.items()):
        own, earlier = _verify_files(dataset, description, video_id, list(paths)), None
        # A run may have been replacing its files. A true fault stays.
        while own.faults and own != earlier:
            own, earlier = _verify_files(dataset, description, video_id, list(dataset.files_of(video_id))), own
        if video_id in removed:
            findings.notices.append(f"{video_id} is only partly removed; run `wildnav remove` again")
        findings.add(own)
    findings.faults += signature_checks.index_faults(dataset)
    try:
        for video_id in sorted(removed - read_fingerprints(dataset).keys()):
            findings.notices.append(f"{fingerprint_path(video_id)} is missing, so that video's copies can come back")
    except SourceError as error:
        findings.faults.append(str(error))
    for video_id in sorted(signed_ids(dataset) - files.keys()):
        findings.notices.append(f"{video_id} is unfinished; run the same command again to complete it")
    if not findings.faults and not card_is_current(dataset):
        findings.notices.append("README.md is out of date; `wildnav build --out DATASET` rewrites it")
    return findings


def _verify_files(dataset: Dataset, description: Description | None, video_id: str, paths: list[str]) -> Findings:
    findings = Findings()
    rows: dict[str, list[Row]] = {}
    for path in sorted(paths):
        try:
            rows[path] = _read_sound_file(dataset, path)
        except _Broken as fault:
            findings.faults.append(f"{path} {fault}")
    if not findings.faults:
        _verify_video(dataset, description, video_id, rows, findings)
    return findings


def _verify_video(
    dataset: Dataset, description: Description | None, video_id: str, rows: dict[str, list[Row]], findings: Findings
) -> None:
    try:
        record = dataset.record(video_id)
    except UsageError as error:
        findings.faults.append(str(error))
        return
    frames, spans = (rows.get(table_path(table, video_id), []) for table in ("frames", "spans"))
    episodes = {path.split("/")[1]: own for path, own in rows.items() if path.startswith("episodes/")}
    faults = [*invariants.frames_and_episodes(frames, episodes)]
    # A first build that was killed while it wrote has published nothing, and so lacks nothing.
    if record is None and (rows or video_id in listed_ids(dataset)) and not is_changing(dataset, video_id):
        findings.faults.append(missing_row(video_id, bool(rows)))
    elif record is None:
        findings.notices.append(f"{video_id} is unfinished; run the same command again to complete it")
    else:
        # These checks take well-formed episodes for granted.
        faults = faults or [*invariants.whole_video(record, frames, spans, episodes)]
        faults += _changed_files(dataset, record, list(rows))
        findings.videos += 1
        findings.episodes += sum(map(len, episodes.values()))
        repeats = repeats_in(spans)
        faults += signature_checks.video_faults(dataset, video_id, repeats)
        if any(original_id(repeat) and not stands(dataset, repeat) for repeat in repeats):
            findings.notices.append(
                f"{record.source} ({video_id}) repeats a video that is no longer in the dataset; build it again"
            )
        if description and (old := description.old_values(record)):
            values = ", ".join(f"{name}={value}" for name, value in old.items())
            findings.notices.append(f"{record.source} ({video_id}) is still on old values ({values}); build it again")
    name = f"{record.source} ({video_id})" if record else video_id
    findings.faults += [f"{name}: {fault}" for fault in faults]


def _read_sound_file(dataset: Dataset, path: str) -> list[Row]:
    """Its rows, without objects and frames' pictures."""
    table, video_id, rows = path.partition("/")[0], video_id_of(path), []
    try:
        with dataset.store.open(path) as file:
            parquet = open_parquet(file)
            _check_layout(parquet, table)
            for row in rows_of(parquet, without="objects"):
                if row["video_id"] != video_id:
                    raise _Broken("holds rows of another video")
                if table == "frames" and not _is_jpeg(row["image"]):
                    raise _Broken(f"has no whole JPEG at t={row['t']}")
                if missing := [name for name in invariants.REQUIRED[table] if row[name] is None]:
                    raise _Broken(f"has a row without {missing[0]}")
                row.pop("image", None)
                rows.append(row)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise _Broken(f"cannot be read ({error}); copy it again, or delete it and build that video again") from None
    return rows


def _check_layout(parquet: pq.ParquetFile, table: str) -> None:
    found, wanted = parquet.schema_arrow, TABLES[table]
    if not found.equals(wanted) or not (wanted.metadata or {}).items() <= (found.metadata or {}).items():
        raise _Broken(f"does not have the schema of {table}")
    if parquet.metadata.num_rows == 0:
        raise _Broken("has no rows")
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    if table == "frames" and any(group.num_rows > FRAMES_PER_GROUP for group in groups):
        raise _Broken(f"has more than {FRAMES_PER_GROUP} rows in a group")


def _is_jpeg(image: Row | None) -> bool:
    data = (image or {}).get("bytes") or b""
    return data.startswith(JPEG_START) and data.endswith(JPEG_END)


def _is_unchanged(dataset: Dataset, file: TableFile) -> bool:
    try:
        return measure(dataset.store, file.path) == (file.bytes, file.sha256)
    except FileNotFoundError:  # a run has just deleted it
        return False


def _changed_files(dataset: Dataset, record: VideoRecord, paths: list[str]) -> Iterator[str]:
    for file in record.files:
        if file.path not in paths:
            yield f"{file.path} is missing; copy it again, or build the video again"
        elif not _is_unchanged(dataset, file):
            yield f"{file.path} has changed since it was published; copy it again, or delete it and build it again"
    for path in sorted(set(paths) - {file.path for file in record.files} - {table_path("videos", record.video_id)}):
        yield f"{path} was not published with it; move it out"
