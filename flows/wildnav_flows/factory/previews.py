"""A few of a run's episodes for its artifact: each one's image, with the path that followed drawn on it."""

import io
from collections.abc import Collection

import numpy as np
from PIL import Image, ImageDraw

from wildnav_flows import markdown
from wildnav_format.camera import camera_of
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.folder import thread_map
from wildnav_format.overlay import TRUE_WIDTH_M, project_path
from wildnav_format.parquet import rows_at
from wildnav_format.schema import Row
from wildnav_format.snapshot import Shard, Snapshot

TITLE = "### Episodes"
MAX_PREVIEWS, COLUMNS = 6, 3
SIZE_PX, QUALITY = 256, 70
"""Small, since Prefect's database keeps them for every run."""
PATH_COLOUR = (0, 220, 120, 110)


def preview_section(location: str, video_ids: Collection[str]) -> list[str]:
    """Markdown. The images are copies that `wildnav remove` cannot reach, so none with unblurred heads is made."""
    if not video_ids:
        return []
    try:
        snapshot = Snapshot.open(location)
        shards = [shard for shard in snapshot.shards() if shard.video_id in video_ids]
        blurred = [shard for shard in shards if _is_blurred(snapshot, shard.video_id)]
        if not blurred:
            return [TITLE, "No images are shown, since their heads are not blurred."] if shards else []
        cells = thread_map(lambda chosen: _cell(snapshot, *chosen), _spread(blurred))
    except (UsageError, SourceError, OSError) as error:  # the build itself has succeeded
        return [TITLE, markdown.paragraph(f"No images are shown: {error}")]
    rows = [cells[start : start + COLUMNS] for start in range(0, len(cells), COLUMNS)]
    lines = [[""] * len(rows[0]), ["---"] * len(rows[0]), *rows]
    return [
        TITLE,
        "\n".join(f"| {' | '.join(line)} |" for line in lines),
        "Green is the path of the next five seconds.",
    ]


def _is_blurred(snapshot: Snapshot, video_id: str) -> bool:
    description = snapshot.description
    return bool(
        description and description.blurring is not None and description.has_blurring(snapshot.videos[video_id])
    )


def _spread(shards: list[Shard]) -> list[tuple[Shard, int]]:
    """Episodes at even steps through the shards, each as its shard and row."""
    starts = np.cumsum([0, *(shard.episodes.rows for shard in shards)])
    number = min(MAX_PREVIEWS, starts[-1])
    chosen = (2 * np.arange(number) + 1) * starts[-1] // (2 * number)
    owners = np.searchsorted(starts, chosen, side="right") - 1
    return [(shards[owner], int(episode - starts[owner])) for episode, owner in zip(chosen, owners, strict=True)]


def _cell(snapshot: Snapshot, shard: Shard, row: int) -> str:
    with shard.episodes.open(in_part=True) as episodes:
        (episode,) = rows_at(episodes, [row], ["t", "future", "meta_action"])
    with shard.frames.open(in_part=True) as frames:
        (frame,) = rows_at(frames, [frames.read(["t"], use_threads=False)["t"].to_pylist().index(episode["t"])])
    caption = f"{snapshot.videos[shard.video_id].source} at {episode['t']} s: {episode['meta_action']}"
    return f"{markdown.image(_thumbnail(frame, episode))} {markdown.text(caption)}"


def _thumbnail(frame: Row, episode: Row) -> bytes:
    image, jpeg = Image.open(io.BytesIO(frame["image"]["bytes"]), formats=["JPEG"]).convert("RGB"), io.BytesIO()
    image.thumbnail((SIZE_PX, SIZE_PX))
    for band in project_path(camera_of(frame), image.size, episode["future"], TRUE_WIDTH_M)["bands"]:
        ImageDraw.Draw(image, "RGBA").polygon([tuple(point) for point in band], PATH_COLOUR)
    image.save(jpeg, "JPEG", quality=QUALITY)
    return jpeg.getvalue()
