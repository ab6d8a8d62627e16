"""What the page shows of the videos: totals and dropped spans, and each one's path, sampled episodes and images."""

import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from wildnav_data.report.folder import ReportFiles
from wildnav_data.report.sql import last_part
from wildnav_data.report.statistics import Statistics, numbers_in
from wildnav_data.screen.spans import KEPT, REASONS, Reason
from wildnav_format.camera import camera_of
from wildnav_format.overlay import PREDICTED_WIDTH_M, TRUE_WIDTH_M, project_path, project_points
from wildnav_format.parquet import rows_at
from wildnav_format.scene_tags import TAGS
from wildnav_format.schema import SPANS, Row, VideoRecord
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS

PATHS = ["history", "future", "route", "goal"]
LABELS = [
    *("video_id", "source", "city", "t", "split", "goal_horizon_s", "arrived", "meta_action", "scenarios", "objects"),
    *("rationale", "rationale_source", "rationale_failure", "pose_confidence", "expected_error_m", "scale_source"),
    *TAGS,
]
FACTS = [
    *("width_px", "height_px", "fps", "fov_deg", "given_fov_deg", "camera_height_m", "seconds_by_scale_source"),
    *("median_speed_mps", "platform", "url", "license"),
]
POSES = ["t", "x", "y", "segment"]
MAP_POINTS = 1000
SMALL_QUALITY = 75

SPAN_COLUMNS = ["start_s", "end_s", "verdict", "detail"]
EXAMPLE_SPANS = 42
"""Of each reason, the longest."""
STAGES = {
    "reconstruct": "Paths",
    "detect": "Objects",
    "screen": "Screening",
    "scene": "Scenes",
    "explain": "Rationales",
}


@dataclass(frozen=True, slots=True)
class Spans:
    by_video: list[pa.Table]
    reasons: list[Row]
    """Those that cost most come first. Each has its totals and its longest spans."""


def read_spans(stats: Statistics) -> Spans:
    def read(video: VideoRecord) -> pa.Table:
        return stats.snapshot.files(video.video_id, "spans")[0].read(SPAN_COLUMNS)

    by_video = stats.snapshot.folder.map(read, stats.videos)
    spans = pa.concat_tables([SPANS.empty_table().select(SPAN_COLUMNS), *by_video]).combine_chunks()
    starts = np.cumsum([0, *map(len, by_video)])
    seconds = spans["end_s"].to_numpy() - spans["start_s"].to_numpy()
    names = sorted(set(spans["verdict"].unique().to_pylist()) - {KEPT})
    verdicts = numbers_in(names, spans["verdict"])
    reasons = []
    for number, name in enumerate(names):
        rows = np.flatnonzero(verdicts == number)
        longest = rows[np.argsort(-seconds[rows], kind="stable")[:EXAMPLE_SPANS]]
        examples = spans.take(longest).to_pylist()
        for span, row, video in zip(examples, longest, np.searchsorted(starts, longest, "right") - 1, strict=True):
            record = stats.videos[video]
            span |= {"video_id": record.video_id, "source": record.source, "index": int(row - starts[video])}
        reason = REASONS.get(name, Reason("", ""))
        totals = {"seconds": float(seconds[rows].sum()), "count": len(rows)}
        reasons.append({"name": name, "meaning": reason.meaning, "advice": reason.advice, "spans": examples, **totals})
    return Spans(by_video, sorted(reasons, key=lambda reason: -reason["seconds"]))


def totals(videos: list[VideoRecord]) -> Row:
    return {
        "videos": len(videos),
        "seconds": sum(video.duration_s for video in videos),
        "kept_s": sum(part.seconds for video in videos for part in video.seconds_by_verdict if part.name == KEPT),
        "episodes": sum(sum(video.episodes_by_split.values()) for video in videos),
    }


def video_row(video: VideoRecord) -> Row:
    names = {"id": video.video_id, "source": video.source, "city": video.city, "country": video.country}
    return names | totals([video])


def places(videos: list[VideoRecord], column: str) -> list[Row]:
    groups = defaultdict(list)
    for video in videos:
        groups[getattr(video, column)].append(video)
    rows = [{"id": name, "label": name or "Not given"} | totals(group) for name, group in groups.items()]
    return sorted(rows, key=lambda row: -row["seconds"])


def how_built(videos: list[VideoRecord]) -> list[Row]:
    """The backends, goals and licences in use. Other settings, and a model's full name, may be local paths."""
    uses = {
        title: [last_part(video.backends.get(stage) or "none") for video in videos] for stage, title in STAGES.items()
    }
    uses["Goals"] = [json.loads(video.settings)["episodes"]["goal"] for video in videos]
    uses["Licences"] = [video.license or "not given" for video in videos]
    return [
        {"title": title, "values": [{"name": name, "videos": count} for name, count in Counter(names).most_common()]}
        for title, names in uses.items()
    ]


def footage_notices(stats: Statistics) -> list[str]:
    notices = []
    if unblurred := sum(json.loads(video.settings)["perceive"]["keep_faces"] for video in stats.videos):
        which = "" if unblurred == len(stats.videos) else f" in {unblurred:,} of the videos"
        notices.append(f"Heads are not blurred{which} (--keep-faces). Look before you pass this report on.")
    if left_out := stats.snapshot.left_out:
        notices.append(f"Unfinished videos are left out: {len(left_out):,}. `wildnav verify` lists them.")
    return notices


@dataclass(frozen=True, slots=True)
class VideoWriter:
    stats: Statistics
    files: ReportFiles
    extras: dict[int, Row]
    """For each sampled row, its `predictions` and its `tail`."""

    def write(self, number: int, spans: pa.Table, examples: list[Row]) -> None:
        """`examples` are those of its spans whose thumbnails are wanted. Each is given its `image`."""
        video, (start, end) = self.stats.videos[number], self.stats.starts[number : number + 2]
        episodes = list(self._sampled(video, start))
        now = {episode["t"] for episode in episodes}
        needed = [t - ago for t in now for ago in range(HISTORY_STEPS)]
        poses, frames = None, {}
        for published in self.stats.snapshot.files(video.video_id, "frames"):
            with published.open(in_part=True) as file:
                poses = _read_poses(file, published.folder.is_remote)
                for frame in rows_at(file, np.flatnonzero(np.isin(poses["t"], needed))):
                    jpeg = frame.pop("image")["bytes"]
                    self.files.put(_image_name(video, frame["t"]), jpeg if frame["t"] in now else _halved(jpeg))
                    frames[frame["t"]] = frame
        for episode in episodes:
            self.files.put_data(f"episodes/{episode['id']}", _with_overlays(video, episode, frames[episode["t"]]))
        facts = {name: getattr(video, name) for name in FACTS}
        span_rows = self._span_rows(video, spans, examples, np.sort(self.stats.table["t"][start:end]))
        segments = [] if poses is None else list(_segments(poses, episodes))
        self.files.put_data(
            f"videos/{video.video_id}", video_row(video) | facts | {"spans": span_rows, "segments": segments}
        )

    def _sampled(self, video: VideoRecord, start: int) -> Iterator[Row]:
        for published in self.stats.snapshot.files(video.video_id, "episodes"):
            if rows := [row for row in range(start, start + published.rows) if row in self.extras]:
                with published.open() as file:
                    episodes = list(rows_at(file, np.subtract(rows, start), ["episode_id", *PATHS, *LABELS]))
                for row, episode in zip(rows, episodes, strict=True):
                    paths = {name: np.round(episode[name], 3).tolist() for name in PATHS}
                    yield episode | paths | self.extras[row] | {"id": episode["episode_id"]}
            start += published.rows

    def _span_rows(self, video: VideoRecord, spans: pa.Table, examples: list[Row], episode_t: np.ndarray) -> list[Row]:
        counts = np.searchsorted(episode_t, spans["end_s"]) - np.searchsorted(episode_t, spans["start_s"])
        span_rows = spans.append_column("episodes", pa.array(counts)).to_pylist()
        if examples:
            by_index = {span["index"]: span for span in examples}
            with self.stats.snapshot.files(video.video_id, "spans")[0].open() as file:
                rows = list(rows_at(file, by_index, ["thumbnail"]))
            for index, row in zip(sorted(by_index), rows, strict=True):
                if row["thumbnail"]:
                    name = self.files.put(f"pictures/{video.video_id}-span-{index}.jpg", row["thumbnail"]["bytes"])
                    span_rows[index]["image"] = by_index[index]["image"] = name
        return span_rows


def _read_poses(frames: pq.ParquetFile, is_remote: bool) -> pa.Table:
    if not is_remote:
        return frames.read(POSES, use_threads=False)
    # Arrow would go through the file once for each column.
    return pa.concat_tables(frames.read_row_group(n, POSES, use_threads=False) for n in range(frames.num_row_groups))


def _image_name(video: VideoRecord, t: int) -> str:
    return f"pictures/{video.video_id}-{t:06d}.jpg"


def _halved(jpeg: bytes) -> bytes:
    """Halve an image that is only ever shown small."""
    image, small = Image.open(io.BytesIO(jpeg), formats=["JPEG"]), io.BytesIO()
    image.draft("RGB", (image.width // 2, image.height // 2))
    image.save(small, "JPEG", quality=SMALL_QUALITY)
    return small.getvalue()


def _with_overlays(video: VideoRecord, episode: Row, frame: Row) -> Row:
    camera, size = camera_of(frame), (frame["width_px"], frame["height_px"])
    return episode | {
        "images": [_image_name(video, episode["t"] - ago) for ago in reversed(range(HISTORY_STEPS))],
        "size": size,
        "drawn": project_path(camera, size, episode["future"], TRUE_WIDTH_M),
        "drawn_onward": project_points(camera, size, episode["route"][FUTURE_STEPS : episode["goal_horizon_s"]]),
        "drawn_goal": next(iter(project_points(camera, size, [episode["goal"]])), None),
        "predictions": [
            prediction | {"drawn": project_path(camera, size, prediction["waypoints"], PREDICTED_WIDTH_M)}
            for prediction in episode["predictions"]
        ],
    }


def _segments(poses: pa.Table, episodes: list[Row]) -> Iterator[Row]:
    """A segment's path is broken into runs where seconds were dropped."""
    t, segment = poses["t"].to_numpy(), poses["segment"].to_numpy()
    points = np.column_stack([poses["x"], poses["y"]]).round(2)
    every = 1 + len(t) // MAP_POINTS
    for rows in np.split(np.arange(len(t)), np.flatnonzero(np.diff(segment)) + 1):
        runs = np.split(rows, np.flatnonzero(np.diff(t[rows]) > 1) + 1)
        start_s, end_s = int(t[rows[0]]), int(t[rows[-1]])
        yield {
            "start_s": start_s,
            "end_s": end_s,
            "length_m": float(sum(np.hypot(*np.diff(points[run], axis=0).T).sum() for run in runs)),
            "runs": [points[[*run[:-1:every], run[-1]]].tolist() for run in runs],
            "episodes": [
                {"id": episode["id"], "t": episode["t"], "at": points[np.searchsorted(t, episode["t"])].tolist()}
                for episode in episodes
                if start_s <= episode["t"] <= end_s
            ],
        }
