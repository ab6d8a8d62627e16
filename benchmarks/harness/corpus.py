"""A valid dataset of any size with a made-up policy's predictions, in which two patterns are planted.

The real code labels a few walks. Every video is one of them, with objects and errors of its own. Their rationales and
scenarios know nothing of those objects.
"""

import io
import json
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from wildnav_data.dataset.card import refresh_card
from wildnav_data.dataset.commit import write_description
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.episodes.cutting import EPISODE_STEPS, cut_episodes, episode_id
from wildnav_data.episodes.episode import PosedFrame
from wildnav_data.longtail.columns import points
from wildnav_data.perceive.scene import SCENE_STRIDE_S
from wildnav_data.screen.spans import KEPT, Span
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.explain import explained_by_rules
from wildnav_data.stages.rows import describe, episode_row, frame_row, span_row
from wildnav_format.camera import Camera, Lens
from wildnav_format.dataset import table_path
from wildnav_format.folder import size_and_sha256
from wildnav_format.parquet import FRAMES_PER_GROUP
from wildnav_format.schema import (
    EPISODES,
    FORMAT_VERSION,
    FRAMES,
    OBJECT_TRACKS,
    SCENE_EMBEDDINGS,
    SPANS,
    VIDEOS,
    Seconds,
    TableFile,
    Video,
    VideoRecord,
)
from wildnav_format.vocabulary import HISTORY_STEPS, LABEL_RULES_VERSION

RARE_AND_HARD = "place:wheelchair/left/near"
"""With a dog, in sharp left turns."""
COMMON_BUT_HARD = "place:person/center/near"
"""In stops."""

SETTINGS = resolve_settings({"episodes": {"goal": "paper", "split_by": "video"}})
SPLITS = ("mine", "tail_test", "mine")
PLACES = (("Lisbon", "PT"), ("Porto", "PT"), ("Osaka", "JP"), ("Lima", "PE"), ("Nairobi", "KE"))
CAMERA = Camera(Lens.from_fov(16 / 9, 70, 0), 1.5, 0.1, 0)
WALKS, DROPPED_S = 4, 3
CATEGORIES = np.array(["person", "car", "bicycle", "bench", "pole", "traffic light", "wheelchair", "dog"])
CATEGORY_SHARES = [0.5, 0.2, 0.08, 0.08, 0.08, 0.06, 0, 0]
POSITIONS, DEPTHS = np.array(["left", "center", "right"]), np.array(["near", "mid", "far"])
NIGHT_SHARE = 0.06
SLOTS = 4
"""The most objects in an image."""


def make_corpus(
    folder: Path, episodes: int, seed: int = 0, planted: bool = True, max_per_video: int = 1000, embedding_size: int = 0
) -> tuple[Path, Path]:
    """The dataset's folder and the predictions. With nothing planted, errors have nothing to do with the scene.

    With an `embedding_size`, episodes have embeddings, tags and tracks too, and every third video a stretch of night.
    """
    dataset = Dataset.open_or_new(str(folder / "data"))
    write_description(dataset, describe(SETTINGS.model_dump(mode="json")))
    per_video, predicted = min(max_per_video, max(episodes // 6, 1)), []
    for index, start in enumerate(range(0, episodes, per_video)):
        random, (city, country) = np.random.default_rng([seed, index]), PLACES[index % len(PLACES)]
        split = SPLITS[index % len(SPLITS)]
        video = Video(
            video_id=random.bytes(8).hex(), source=f"walk-{index}.mp4", city=city, country=country, given_split=split
        )
        frames, rows = _walk(index % WALKS, min(per_video, episodes - start))
        objects, is_planted = _objects(rows["meta_action"].to_numpy().astype(str), random, planted)
        ids = pa.array([episode_id(video.video_id, t) for t in rows["t"].to_pylist()])
        rows = _own(rows, video, objects=objects.slice(HISTORY_STEPS - 1, len(rows)), episode_id=ids, split=split)
        predicted.append(_predict(rows, is_planted, random))
        tables = {}
        if embedding_size:
            rows, tables = _with_scenes(video, rows, objects, index % 3 == 0, embedding_size, random)
        _publish(dataset, video, _own(frames, video, objects=objects), rows, tables)
    refresh_card(dataset)
    about = {"policy": "made-up", "splits": sorted(set(SPLITS)), "goal": "paper", "benchmark": None}
    about |= {"episodes": episodes, "videos": len(predicted), "scores": []}
    table = pa.concat_tables(predicted).replace_schema_metadata({"wildnav": json.dumps(about)})
    pq.write_table(table, folder / "predictions.parquet")
    return folder / "data", folder / "predictions.parquet"


@cache
def _walk(seed: int, episodes: int) -> tuple[pa.Table, pa.Table]:
    """Frames and episodes: straight on, with a turn or a stop every half minute or so."""
    random, seconds = np.random.default_rng(seed), episodes + EPISODE_STEPS - 1
    speeds_mps, turns_rad = np.full(seconds, 1.3), np.zeros(seconds)
    for t in range(12, seconds - 4, 30):
        t += random.integers(4)
        if random.random() < 0.4:
            speeds_mps[t : t + 4] = [0.6, 0, 0, 0.6][: seconds - t]
        else:
            turns_rad[t : t + 2] = random.choice([-0.8, -0.35, 0.35, 0.8])
    yaws = np.cumsum(turns_rad)
    path = np.cumsum(speeds_mps * np.exp(1j * yaws))
    moments = [PosedFrame(t, path[t].real, path[t].imag, yaws[t], 0, 0.8, "given", None) for t in range(seconds)]
    video = Video(video_id="0" * 16, source="")
    frames = [frame_row(video, moment, CAMERA, _jpeg(moment.t % 256)) for moment in moments]
    cut = cut_episodes(moments, video.video_id, video.city, "walk", "mine", SETTINGS.episodes)
    rows = [episode_row(video, episode, explained_by_rules(episode)) for episode in cut]
    return pa.Table.from_pylist(frames, FRAMES), pa.Table.from_pylist(rows, EPISODES)


@cache
def _jpeg(shade: int) -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (64, 36), (shade, 120, 255 - shade)).save(file, "JPEG", optimize=True)
    return file.getvalue()


def _objects(actions: np.ndarray, random: np.random.Generator, planted: bool) -> tuple[pa.Array, np.ndarray]:
    """For each frame; and which episodes hold a planted pattern. An object stays for three seconds."""
    seconds = len(actions) + EPISODE_STEPS - 1
    scene, shape = np.arange(seconds) // 3, (seconds // 3 + 1, SLOTS)
    category = random.choice(len(CATEGORIES), shape, p=CATEGORY_SHARES)[scene]
    position, depth = random.integers(3, size=shape)[scene], np.sort(random.integers(3, size=shape))[scene]
    position[(position == 1) & (depth == 0)] = 2
    present = (random.random(shape) < 0.45)[scene]

    episode = np.arange(len(actions))
    chance = random.random(seconds)[episode // 30] if planted else np.ones(len(actions))
    common, rare = (actions == "stop") & (chance < 0.3), np.char.startswith(actions, "sharp_left") & (chance < 0.4)
    for chosen, things in (common, [(0, 1, 0)]), (rare, [(6, 0, 0), (7, 2, 0)]):
        t = episode[chosen] + HISTORY_STEPS - 1
        present[t] &= (random.random(len(t)) < 0.1)[:, None]
        for slot, thing in enumerate(things):
            present[t, slot], (category[t, slot], position[t, slot], depth[t, slot]) = True, thing

    category, position, depth = category[present], position[present], depth[present]
    distance_m, bearing_rad = np.array([3.5, 9, 22])[depth], 0.4 * (1 - position)
    middle, size = 0.5 - 0.75 * bearing_rad, 1 / distance_m
    boxes = np.column_stack([middle - size / 5, 0.37 - size / 5, middle + size / 5, 0.37 + 1.9 * size])
    fields = [CATEGORIES[category], np.full(len(size), 0.95), _lists(boxes)]
    fields += [distance_m * np.cos(bearing_rad), distance_m * np.sin(bearing_rad), distance_m]
    kind = FRAMES.field("objects").type
    things = pa.StructArray.from_arrays([*fields, POSITIONS[position], DEPTHS[depth]], fields=list(kind.value_type))
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(present.sum(axis=1))), things, kind), common | rare


def _with_scenes(
    video: Video, rows: pa.Table, objects: pa.Array, has_night: bool, size: int, random: np.random.Generator
) -> tuple[pa.Table, dict[str, pa.Table]]:
    """Each video has a look of its own, which changes every ten seconds. Every object stands still."""
    t = np.arange(0, len(objects), SCENE_STRIDE_S)
    is_night = has_night & (t >= 20) & (t < 20 + NIGHT_SHARE * len(rows))
    looks = 0.5 * random.normal(size=size) + 0.3 * random.normal(size=(len(t), size))[t // 10]
    looks += np.random.default_rng(0).normal(size=(2, size))[is_night.astype(int)]
    looks += 0.1 * random.normal(size=looks.shape)
    looks = (looks / np.linalg.norm(looks, axis=1, keepdims=True)).astype(np.float16).astype(np.float32)
    tags = {"weather": "clear", "place": "street", "surface": "sidewalk"}
    tags = {name: pa.repeat(value, len(t)) for name, value in tags.items()}
    tags["time_of_day"] = pa.array(np.where(is_night, "night", "day"))

    frame, offsets = objects.value_parent_indices().to_numpy(), objects.offsets.to_numpy()
    track = {"track_id": np.arange(len(frame)), "velocity_error_mps": np.full(len(frame), 0.3)}
    track |= {f"velocity_{axis}_mps": random.normal(0, 0.05, len(frame)) for axis in "xy"}
    kind = EPISODES.field("object_tracks").type
    tracks = pa.record_batch(track, pa.schema(kind.value_type)).to_struct_array()
    tracks = pa.ListArray.from_arrays(offsets, tracks, kind).slice(HISTORY_STEPS - 1, len(rows))

    def table(schema: pa.Schema, **columns: Any) -> pa.Table:
        columns |= {name: pa.repeat(getattr(video, name), len(columns["t"])) for name in ("video_id", "city")}
        return pa.table(columns, schema)

    own_tags = {name: column.take(rows["t"].to_numpy() // SCENE_STRIDE_S) for name, column in tags.items()}
    return _own(rows, video, object_tracks=tracks, **own_tags), {
        "scene_embeddings": table(SCENE_EMBEDDINGS, t=t, model=["made-up"] * len(t), embedding=_lists(looks), **tags),
        "object_tracks": table(OBJECT_TRACKS, t=frame, object_index=np.arange(len(frame)) - offsets[frame], **track),
    }


def _predict(rows: pa.Table, is_planted: np.ndarray, random: np.random.Generator) -> pa.Table:
    """Errors come in runs, as a real policy's do."""
    size = len(rows)
    drift = np.convolve(random.normal(size=size + 5), np.ones(6) / 6**0.5, "valid")
    miss_m = np.where(is_planted, random.uniform(2, 3, size), 0.2 * np.exp(0.5 * drift))
    growth = np.linspace(0.2, 1, 5) ** random.uniform(0.3, 2.5, (size, 1))
    offsets = (miss_m * np.exp(2j * np.pi * random.random(size)))[:, None] * growth
    waypoints = points(rows["future"]) + np.stack([offsets.real, offsets.imag], axis=-1)
    return pa.table(
        {
            "episode_id": rows["episode_id"],
            "waypoints": _lists(waypoints.astype(np.float32)),
            "meta_action": pa.array(np.where(is_planted, "straight_keep", rows["meta_action"].to_numpy())),
            "arrived": rows["arrived"],
            "rationale": pa.nulls(size, pa.string()),
            "ade": np.abs(offsets).mean(axis=1),
            "fde": np.abs(offsets[:, -1]),
            "maoe": pa.nulls(size, pa.float64()),
        }
    )


def _lists(values: np.ndarray) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values)
    inner = _lists(values.reshape(-1, *values.shape[2:]))
    return pa.ListArray.from_arrays(np.arange(len(values) + 1, dtype=np.int32) * values.shape[1], inner)


def _own(table: pa.Table, video: Video, **columns: object) -> pa.Table:
    columns |= {name: getattr(video, name) for name in ("video_id", "city", "country", "source")}
    for index, field in enumerate(table.schema):
        if (column := columns.get(field.name)) is not None:
            table = table.set_column(index, field, pa.repeat(column, len(table)) if isinstance(column, str) else column)
    return table


def _publish(dataset: Dataset, video: Video, frames: pa.Table, episodes: pa.Table, others: dict[str, pa.Table]) -> None:
    def write(name: str, table: pa.Table, split: str | None = None, **options: object) -> TableFile:
        path = table_path(name, video.video_id, split)
        with dataset.store.create(path) as file:
            pq.write_table(table, file, **options)
        return TableFile(path, len(table), *size_and_sha256(dataset.store, path))

    kept_s = len(frames)
    spans = [span_row(video, Span(0, kept_s, KEPT), None)]
    spans.append(span_row(video, Span(kept_s, kept_s + DROPPED_S, "close_up"), _jpeg(0)))
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": ["video_id", "t"]}
    record = VideoRecord(
        **msgspec.structs.asdict(video),
        width_px=64,
        height_px=36,
        fps=30,
        duration_s=kept_s + DROPPED_S,
        fov_deg=70,
        camera_height_m=CAMERA.height_m,
        median_speed_mps=1.3,
        seconds_by_verdict=[Seconds("close_up", DROPPED_S), Seconds(KEPT, kept_s)],
        seconds_by_scale_source=[Seconds("given", kept_s)],
        backends={"detect": None, "reconstruct": "pose_file", "screen": "geometry", "explain": "rules"},
        footage_id=video.video_id,
        rejected_rationales=0,
        teacher_outcomes=[],
        settings=SETTINGS.model_dump_json(),
        label_rules_version=LABEL_RULES_VERSION,
        build_id=video.video_id,
        format_version=FORMAT_VERSION,
        files=[
            write("frames", frames, row_group_size=FRAMES_PER_GROUP, **plain),
            write("spans", pa.Table.from_pylist(spans, SPANS)),
            *(write(name, table, compression="zstd") for name, table in others.items()),
            write("episodes", episodes, video.given_split),
        ],
    )
    write("videos", pa.Table.from_pylist([msgspec.to_builtins(record)], VIDEOS))
