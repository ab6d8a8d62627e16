"""Writes a report: counts every episode, samples some to show with images, and writes the page with its data."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from wildnav_data.longtail.tail import Tail
from wildnav_data.report.facets import Facet, label_facets, packed
from wildnav_data.report.folder import INDEX, ReportFiles, report_folder
from wildnav_data.report.policies import Policy, policy_facet, read_policies, resolved
from wildnav_data.report.sql import Paths, equals, last_part, literal
from wildnav_data.report.statistics import Statistics, read_statistics
from wildnav_data.report.tail import MinedTail
from wildnav_data.report.videos import (
    Spans,
    VideoWriter,
    footage_notices,
    how_built,
    places,
    read_spans,
    totals,
    video_row,
)
from wildnav_format.dataset import STAGING
from wildnav_format.errors import UsageError
from wildnav_format.schema import CUSTOM_TABLES, TABLES, Row
from wildnav_format.snapshot import Snapshot

PAGE = Path(__file__).with_name("page")

SEED = 0
FEATURED = 4
IN_VIEW_M = 5


@dataclass(frozen=True, slots=True)
class Written:
    index: Path
    videos: int
    episodes: int
    sampled: int


def write_report(
    location: str, folder: Path, predictions: Sequence[str], tail: str | None, sample_size: int
) -> Written:
    snapshot, opened_tail = Snapshot.open(location), None if tail is None else Tail.open(tail)
    root = snapshot.folder.root
    if any(folder.resolve().is_relative_to(Path(root, name)) for name in [*TABLES, CUSTOM_TABLES, STAGING]):
        raise UsageError(
            f"{folder} lies among the dataset's tables, whose readers it would break. Give another folder."
        )
    output = report_folder(folder)
    output.check()
    paths = Paths.of([root, *map(resolved, predictions), *([opened_tail.store.root] if opened_tail else [])])

    stats = read_statistics(snapshot)
    spans = read_spans(stats)
    policies = read_policies(stats, predictions, paths)
    mined = MinedTail.read(stats, opened_tail, str(tail), paths) if opened_tail else None
    facets = {facet.key: facet for facet in _facets(stats, policies, mined)}
    sample = stratified(len(stats), _strata(facets, policies, mined, sample_size), sample_size)

    with output.replacing() as staged:
        files = ReportFiles(staged)
        for path in [PAGE / INDEX, *PAGE.glob("*/[a-z]*.css"), *PAGE.glob("*/[a-z]*.js")]:
            files.put(path.relative_to(PAGE).as_posix(), path.read_bytes())
        _write_videos(VideoWriter(stats, files, _extras(sample, policies, mined)), spans)
        _write_statistics(files, stats, facets, sample, policies, mined)
        if mined:
            files.put_data("tail", mined.described(facets))
        benchmark = mined and mined.tail.summary.benchmark
        summary = _summary(stats, spans, paths) | {
            "facets": [facet.described() for facet in facets.values()],
            "featured": [stats.table["episode_id"][row].as_py() for row in featured(stats, sample)],
            "policies": [policy.described() for policy in policies],
            "tail": mined and {"benchmark": benchmark.version if benchmark else None},
        }
        files.put_data("summary", summary)
    return Written(folder / INDEX, len(stats.videos), len(stats), len(sample))


def _facets(stats: Statistics, policies: list[Policy], mined: MinedTail | None) -> Iterator[Facet]:
    yield from label_facets(stats)
    yield policy_facet(stats, policies)
    yield from (policy.error_facet() for policy in policies)
    yield from mined.facets() if mined else ()


def _strata(
    facets: dict[str, Facet], policies: list[Policy], mined: MinedTail | None, size: int
) -> Iterator[np.ndarray]:
    for facet in facets.values():
        # One episode of each of thousands of videos would be the whole sample, and more.
        if facet.key != "video" or len(facet.values) <= size // 2:
            yield from facet.groups()
    for policy in policies:
        yield from policy.strata(facets)
    yield from mined.strata(facets) if mined else ()


def _extras(sample: np.ndarray, policies: list[Policy], mined: MinedTail | None) -> dict[int, Row]:
    predicted, in_tail = [policy.sampled(sample) for policy in policies], mined.sampled(sample) if mined else {}
    return {
        row: {"predictions": [found[row] for found in predicted if row in found], "tail": in_tail.get(row)}
        for row in sample.tolist()
    }


def _write_videos(writer: VideoWriter, spans: Spans) -> None:
    videos, examples = writer.stats.videos, defaultdict(list)
    for reason in spans.reasons:
        for span in reason["spans"]:
            examples[span["video_id"]].append(span)

    def write(number: int) -> None:
        writer.write(number, spans.by_video[number], examples.get(videos[number].video_id, []))

    writer.stats.snapshot.folder.map(write, range(len(videos)))
    writer.files.put_data("videos", list(map(video_row, videos)))


def _write_statistics(
    files: ReportFiles,
    stats: Statistics,
    facets: dict[str, Facet],
    sample: np.ndarray,
    policies: list[Policy],
    mined: MinedTail | None,
) -> None:
    orders = {
        "time": ("By video and time", stats.video_numbers * 2**32 + stats["t"]),
        "confidence": ("Least pose confidence", stats["pose_confidence"]),
        **{policy.error_key: (f"Worst for {policy.name}", -policy.ade) for policy in policies},
    }
    if mined:
        orders |= mined.orders
    ranks = np.transpose([keys[sample].argsort(kind="stable").argsort() for _, keys in orders.values()]).tolist()
    ids = stats.table["episode_id"].take(sample).to_pylist()
    columns = {key: facet.column for key, facet in facets.items()} | {"t": stats["t"].astype(np.uint32)}
    episodes = zip(sample.tolist(), ids, ranks, strict=True)
    described = {
        "orders": [{"key": key, "label": label} for key, (label, _) in orders.items()],
        "episodes": [{"row": row, "id": episode_id, "places": own} for row, episode_id, own in episodes],
    }
    files.put_data("statistics", {"columns": [packed(*column) for column in columns.items()], "sample": described})


def _summary(stats: Statistics, spans: Spans, paths: Paths) -> Row:
    root, videos, left_out = stats.snapshot.folder.root, stats.videos, stats.snapshot.left_out
    name = paths.name(root)
    published = [f"video_id NOT IN ({', '.join(map(literal, left_out))})"] if left_out else []
    select = f"SELECT * EXCLUDE (thumbnail)\nFROM {paths.table(root, '/spans/*.parquet')}\nWHERE "
    argument = f"~/{shlex.quote(name[2:])}" if name.startswith("~/") else shlex.quote(name)
    return {
        "dataset": {
            "title": last_part(name),
            "name": name,
            "argument": argument,
            "remote": stats.snapshot.folder.is_remote,
        },
        "totals": totals(videos) | {"detected": int(stats["is_detected"].sum())},
        "notices": footage_notices(stats),
        "cities": places(videos, "city"),
        "countries": places(videos, "country"),
        "reasons": [
            reason | {"query": select + "\n  AND ".join([*published, equals("verdict", reason["name"])]) + ";"}
            for reason in spans.reasons
        ],
        "built": how_built(videos),
        "query": {"select": f"SELECT *\nFROM {paths.table(root, '/episodes/*/*.parquet')}", "conditions": published},
    }


def stratified(episodes: int, strata: Iterable[np.ndarray], size: int) -> np.ndarray:
    """Rows in a shuffled order: one of each stratum, then a second of each, and so on up to `size`.

    The first round is always completed, so that whatever can be clicked has an episode to show.
    """
    keys = np.random.default_rng(SEED).permutation(episodes)
    rounds = np.full(episodes, episodes)
    for rows in strata:
        first = rows[np.argpartition(keys[rows], size)[:size]] if len(rows) > size else rows
        first = first[np.argsort(keys[first])]
        rounds[first] = np.minimum(rounds[first], np.arange(len(first)))
    chosen = np.lexsort((keys, rounds))[: max(size, int((rounds == 0).sum()))]
    # Shuffled anew, since the leading rows would otherwise all be from the first round, and so the oddest.
    return np.random.default_rng(SEED).permutation(chosen)


def featured(stats: Statistics, sample: np.ndarray) -> list[int]:
    """A few rows for the first page: well measured, with their path and objects in view, and unlike each other."""
    if not len(sample):
        return []
    confidence = stats["pose_confidence"][sample]
    in_view = stats["end_x_m"][sample] > np.maximum(IN_VIEW_M, 2 * np.abs(stats["end_y_m"][sample]))
    score = 4 * in_view + 2 * (confidence >= np.quantile(confidence, 0.25))
    score += 2 * (pc.list_value_length(stats.table["categories"].take(sample)).to_numpy() > 0)
    kinds = stats.video_numbers[sample], np.array(stats.table["meta_action"].take(sample).to_pylist())
    chosen = []
    for _ in range(min(FEATURED, len(sample))):
        chosen.append(best := np.argmax(score))
        score = score - 3 * (kinds[0] == kinds[0][best]) - (kinds[1] == kinds[1][best])
        score[best] = -100
    return sample[chosen].tolist()
