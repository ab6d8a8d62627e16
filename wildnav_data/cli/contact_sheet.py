"""A few of a small dataset's episodes, drawn on their frames from the published files alone."""

from collections import defaultdict
from itertools import chain, zip_longest

import numpy as np

from wildnav_data.dataset.layout import Dataset, table_path
from wildnav_data.dataset.parquet import read_rows
from wildnav_data.dataset.rows import camera_of, moment_of
from wildnav_data.dataset.schema import Row
from wildnav_data.report.overlay import draw_episode
from wildnav_data.video.pictures import decode_jpeg, encode_jpeg

COLUMNS, ROWS = 3, 3
JPEG_QUALITY = 90


def contact_sheet(dataset: Dataset) -> bytes | None:
    """A JPEG, of the video with the most episodes. None if there are none."""
    record = max(dataset.records().values(), key=lambda record: sum(record.episodes_by_split.values()), default=None)
    if record is None or not record.episodes_by_split:
        return None
    episodes: list[Row] = []
    for path in dataset.episode_files(record.video_id):
        with dataset.store.open(path) as file:
            episodes += read_rows(file)
    chosen = {episode["t"]: episode for episode in _varied(episodes)[: COLUMNS * ROWS]}
    with dataset.store.open(table_path("frames", record.video_id)) as file:
        tiles = [_draw(chosen[frame["t"]], frame) for frame in read_rows(file) if frame["t"] in chosen]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % COLUMNS)
    rows = [np.hstack(tiles[start : start + COLUMNS]) for start in range(0, len(tiles), COLUMNS)]
    return encode_jpeg(np.vstack(rows), JPEG_QUALITY)


def _varied(episodes: list[Row]) -> list[Row]:
    """One of each meta-action first, then a second of each, and so on."""
    by_action = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(episodes)):
        by_action[episodes[index]["meta_action"]].append(episodes[index])
    return [episode for episode in chain(*zip_longest(*by_action.values())) if episode]


def _draw(episode: Row, frame: Row) -> np.ndarray:
    rgb, caption = decode_jpeg(frame["image"]["bytes"]), f"t = {episode['t']} s: {episode['meta_action']}"
    return draw_episode(rgb, camera_of(frame), np.array(episode["future"]), moment_of(frame).objects or [], caption)
