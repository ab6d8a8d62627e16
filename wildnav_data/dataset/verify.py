"""Checks every invariant of the format, one video at a time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_data.dataset import invariants, signature_checks
from wildnav_data.dataset.card import card_is_current
from wildnav_data.dataset.description import Description
from wildnav_data.dataset.layout import Dataset, table_path, video_id_of
from wildnav_data.dataset.originals import repeats_in, stands
from wildnav_data.dataset.parquet import FRAMES_PER_GROUP, read_rows
from wildnav_data.dataset.publishing import drafted_ids, measure
from wildnav_data.dataset.schema import TABLES, Row, VideoRecord
from wildnav_data.dataset.signatures import signed_ids
from wildnav_data.errors import UsageError
from wildnav_data.screen.spans import original_id

JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"


@dataclass(slots=True)
class Findings:
    videos: int = 0
    episodes: int = 0
    faults: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """What an interrupted or partial run may leave. No reader is misled by it."""


def verify(dataset: Dataset) -> Findings:
    findings = Findings()
    files: dict[str, list[str]] = defaultdict(list, {video_id: [] for video_id in drafted_ids(dataset)})
    for path in dataset.files():
        files[video_id_of(path)].append(path)
    findings.faults += [f"{path} does not belong in a table's folder; move it out" for path in dataset.strays()]
    removed, description = dataset.removed_ids(), dataset.description()
    for video_id, paths in sorted(files.items()):
        broken = [f"{path} {fault}" for path in paths if (fault := _file_fault(dataset, path))]
        findings.faults += broken
        if video_id in removed:
            findings.notices.append(f"{video_id} is only partly removed; run `wildnav remove` again")
        if not broken:
            _verify_video(dataset, description, video_id, paths, findings)
    findings.faults += signature_checks.index_faults(dataset)
    for video_id in sorted(signed_ids(dataset) - files.keys()):
        findings.notices.append(f"{video_id} is unfinished; run the same command again to complete it")
    if not findings.faults and not card_is_current(dataset):
        findings.notices.append("README.md is out of date; `wildnav build --out DATASET` rewrites it")
    return findings


def _verify_video(
    dataset: Dataset, description: Description | None, video_id: str, paths: list[str], findings: Findings
) -> None:
    def rows(path: str) -> Iterator[Row]:
        if path in paths:
            with dataset.store.open(path) as file:
                yield from read_rows(file, without="image")

    try:
        record = dataset.record(video_id)
    except UsageError as error:
        findings.faults.append(str(error))
        return
    frames, spans = (list(rows(table_path(table, video_id))) for table in ("frames", "spans"))
    episodes = {path.split("/")[1]: list(rows(path)) for path in paths if path.startswith("episodes/")}
    faults = [*invariants.frames_and_episodes(frames, episodes)]
    if record is None:
        findings.notices.append(f"{video_id} is unfinished; run the same command again to complete it")
    else:
        # These checks take well-formed episodes for granted.
        faults = faults or [*invariants.whole_video(record, frames, spans, episodes)]
        faults += _changed_files(dataset, record, paths)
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


def _file_fault(dataset: Dataset, path: str) -> str | None:
    table = path.partition("/")[0]
    try:
        with dataset.store.open(path) as file:
            parquet = pq.ParquetFile(file)
            found, wanted = parquet.schema_arrow, TABLES[table]
            if not found.equals(wanted) or not (wanted.metadata or {}).items() <= (found.metadata or {}).items():
                return f"does not have the schema of {table}"
            if parquet.metadata.num_rows == 0:
                return "has no rows"
            for row in read_rows(file):
                if row["video_id"] != video_id_of(path):
                    return "holds rows of another video"
                if table == "frames" and not _is_jpeg(row["image"]):
                    return f"has no whole JPEG at t={row['t']}"
                if missing := [name for name in invariants.REQUIRED[table] if row[name] is None]:
                    return f"has a row without {missing[0]}"
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            if table == "frames" and any(group.num_rows > FRAMES_PER_GROUP for group in groups):
                return f"has more than {FRAMES_PER_GROUP} rows in a group"
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        return f"cannot be read ({error}); delete it and build that video again"
    return None


def _is_jpeg(image: Row | None) -> bool:
    data = (image or {}).get("bytes") or b""
    return data.startswith(JPEG_START) and data.endswith(JPEG_END)


def _changed_files(dataset: Dataset, record: VideoRecord, paths: list[str]) -> Iterator[str]:
    for file in record.files:
        if file.path not in paths:
            yield f"{file.path} is missing; build the video again"
        elif measure(dataset.store, file.path) != (file.bytes, file.sha256):
            yield f"{file.path} has changed since it was published; delete it and build the video again"
    for path in sorted(set(paths) - {file.path for file in record.files} - {table_path("videos", record.video_id)}):
        yield f"{path} was not published with it; move it out"
