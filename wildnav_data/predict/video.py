"""The output video: each frame, blurred, with the paths drawn on the ground, beside a top-down map and captions."""

import cmath
import functools
import itertools
import math
import os
import tempfile
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from wildnav_data.pipeline.runner import loaded
from wildnav_data.pipeline.stage import Detector, Footage
from wildnav_data.pipeline.stage import Image as StageImage
from wildnav_data.predict.plans import Prediction, Second
from wildnav_data.screen.spans import Reason
from wildnav_data.stages.anonymize import storable
from wildnav_data.video.decode import TIE_S
from wildnav_data.video.files import is_painted
from wildnav_format.errors import UsageError
from wildnav_format.images import PAINTED_MARK
from wildnav_format.objects import Detection, Detections
from wildnav_format.overlay import PREDICTED_WIDTH_M, TRUE_WIDTH_M, project_points, to_local
from wildnav_sim.drawing import (
    BACKGROUND,
    FAINT,
    GOAL,
    GRID,
    PLANNED,
    SUBPIXEL_BITS,
    TEXT,
    TRUE_PATH,
    Colour,
    clip_range,
    draw_dots,
    draw_path,
    font,
    subpixels,
)
from wildnav_sim.encode import write_video

TRUE_PATH_OPACITY = 0.45
IMAGE_PX = 960
"""The long side of the frame."""
PANEL_PX, MIN_HEIGHT_PX, MAP_HEIGHT_PX, MARGIN_PX = 320, 540, 280, 14
LINE_PX, LINE_CHARS = 20, 38
MAP_CELL_PX = 20
MAP_CELLS_M = (1, 2, 5, 10, 20, 50)
CAMERA_ON_MAP_PX = complex(160, 200)


class TimedImage(NamedTuple):
    t: float
    """When it was taken, which may be a little off its tick."""
    rgb: np.ndarray


def resampled_frames(footage: Footage, fps: int) -> Iterator[TimedImage]:
    """One frame for each tick from 0 to the video's end. Where the video has fewer frames, they repeat."""
    ticks = 0
    for frame, following in itertools.pairwise(itertools.chain(_decoded(footage, fps), [None])):
        assert frame
        until_s = (frame.t + following.t) / 2 + TIE_S if following else footage.info.duration_s - TIE_S
        while ticks < math.ceil(until_s * fps):
            ticks += 1
            yield frame


def _decoded(footage: Footage, fps: int) -> Iterator[TimedImage]:
    detectors = [] if footage.settings.perceive.keep_faces else footage.stages(Detector)
    names, before = [stage.name for stage in detectors], None
    for own, following in itertools.pairwise(itertools.chain(_detected(footage, detectors, fps), [None])):
        assert own
        t, image = own
        after = following[1] if following else None
        yield TimedImage(t, storable(image._replace(before=before, after=after), names, footage.settings))
        before = image
    footage.media.check_unchanged()


def _detected(footage: Footage, detectors: list[Detector], fps: int) -> Iterator[tuple[float, StageImage]]:
    for clip in footage.clips:
        cached = [footage.at(clip).load(type(stage), Detections) for stage in detectors]
        for frame in footage.file.decode(footage.info, clip.start_s, clip.end_s, fps):
            # No sharper than the frames that the detector saw, or faces too small for it could be made out.
            rgb, second = frame.rgb(footage.settings.video.picture_px), next(iter(frame.seconds), -1)
            # Heads move, so one frame's boxes never stand in for another's.
            found = {
                stage.name: known[second] if second in known else _detect(stage, footage, second, rgb)
                for stage, known in zip(detectors, cached, strict=True)
            }
            yield frame.t, StageImage(second, rgb, found)


def _detect(stage: Detector, footage: Footage, second: int, rgb: np.ndarray) -> list[Detection]:
    """With a build's checks, since a wrong box would leave a head unblurred."""
    return cast(list[Detection], loaded(stage).process(footage, [StageImage(second, rgb, {})])[0])


def check_out(out: Path) -> None:
    """Refuse a path that cannot be written, or holds a file that this command did not write."""
    if out.exists() and not _is_ours(out):
        raise UsageError(f"{out} exists, and `wildnav predict` did not write it. Give another --out.")
    if out.suffix.lower() != ".mp4":
        raise UsageError(f"predict writes an MP4 file. End --out in .mp4, as in {out.stem}.mp4.")
    if not os.access(folder := next(filter(Path.exists, out.parents)), os.W_OK) or not folder.is_dir():
        raise UsageError(f"{folder} is not a folder that can be written to. Give another --out.")


def write_plans(
    out: Path, seconds: Iterator[Second], frames: Iterator[TimedImage], fps: int, on_second: Callable[[int], object]
) -> Counter[Reason | None]:
    """Write the video. Returns the number of seconds without a plan for each reason, and under None those with one."""
    counts: Counter[Reason | None] = Counter()

    def drawn() -> Iterator[np.ndarray]:
        for second in seconds:
            on_second(second.t)
            counts[second.why_no_plan] += 1
            panel = None
            for frame in itertools.islice(frames, fps):
                panel = draw_panel(second, frame) if panel is None else panel
                yield draw_frame(frame, second.prediction, panel)

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".wildnav-", dir=out.parent) as folder:
        staged = Path(folder, "staged")
        write_video(staged, drawn(), fps, ending=PAINTED_MARK)
        check_out(out)  # again, as all this may have taken hours
        staged.replace(out)
    return counts


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb", buffering=0) as file:
        return is_painted(file)


def draw_frame(frame: TimedImage, prediction: Prediction | None, panel: np.ndarray) -> np.ndarray:
    width, height = _shown_size_px(frame)
    shown = cv2.resize(frame.rgb, (width, height), interpolation=cv2.INTER_CUBIC)
    if prediction and frame.t <= prediction.segment.t[-1]:
        _draw_on_ground(shown, prediction, frame.t)
    canvas = np.zeros((len(panel), width + PANEL_PX, 3), np.uint8)
    top = (len(panel) - height) // 2
    canvas[top : top + height, :width], canvas[:, width:] = shown, panel
    return canvas


def draw_panel(second: Second, frame: TimedImage) -> np.ndarray:
    panel = np.full((max(MIN_HEIGHT_PX, _shown_size_px(frame)[1]), PANEL_PX, 3), BACKGROUND, np.uint8)
    cell_m = _draw_map(panel[:MAP_HEIGHT_PX], second.prediction) if second.prediction else None
    image = Image.fromarray(panel)
    write = functools.partial(ImageDraw.Draw(image).text, font=font())
    if cell_m:
        legend = ("walked", TRUE_PATH), ("plan", PLANNED), ("goal", GOAL), (f"{cell_m} m grid", FAINT)
        for column, (name, colour) in enumerate(legend):
            write((MARGIN_PX + 70 * column, MAP_HEIGHT_PX + 4), name, colour)
    lines = [(line, colour) for text, colour in captions(second) for line in textwrap.wrap(text, LINE_CHARS)]
    for top, (line, colour) in zip(range(MAP_HEIGHT_PX + 36, len(panel) - LINE_PX, LINE_PX), lines, strict=False):
        write((MARGIN_PX, top), line, colour)
    return np.asarray(image)


def captions(second: Second) -> list[tuple[str, Colour]]:
    lines = [(f"{second.t // 60}:{second.t % 60:02d}", TEXT)]
    if second.why_no_plan:
        lines.append((f"No {'new ' if second.prediction else ''}plan: {second.why_no_plan.meaning}.", TEXT))
    if not second.prediction:
        return lines
    episode, plan = second.prediction.episode, second.prediction.plan
    if second.why_no_plan:
        return [*lines, (f"The plan shown is {second.t - episode.t} s old.", PLANNED)]
    return [
        *lines,
        (f"Goal: {math.hypot(*episode.goal):.1f} m away", GOAL),
        (f"Walked: {episode.meta_action}", TRUE_PATH),
        *([(f"Plan: {plan.meta_action}", PLANNED)] if plan.meta_action else []),
        *([("The policy says that it has arrived.", PLANNED)] if plan.arrived else []),
        *([(plan.rationale, FAINT)] if plan.rationale else []),
    ]


def _shown_size_px(frame: TimedImage) -> tuple[int, int]:
    height, width = frame.rgb.shape[:2]
    scale = IMAGE_PX / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def _draw_on_ground(rgb: np.ndarray, prediction: Prediction, t: float) -> None:
    """Draw both paths, fixed in the world while the camera moves on."""
    then, now = prediction.segment.pose_at(prediction.episode.t), prediction.segment.pose_at(t)
    moved = complex(now.x - then.x, now.y - then.y) * cmath.exp(-1j * then.yaw)
    pose, size_px = (moved.real, moved.imag, now.yaw - then.yaw), rgb.shape[1::-1]
    draw_path(rgb, now.camera, prediction.episode.future, TRUE_WIDTH_M, TRUE_PATH, TRUE_PATH_OPACITY, pose)
    draw_path(rgb, now.camera, prediction.plan.waypoints, PREDICTED_WIDTH_M, PLANNED, pose=pose)
    draw_dots(rgb, project_points(now.camera, size_px, to_local(pose, clip_range(prediction.episode.goal))), GOAL, 7)


def _draw_map(rgb: np.ndarray, prediction: Prediction) -> int:
    """Draw the top-down map, with the camera facing up. Returns a grid cell's size in metres."""
    episode, waypoints = prediction.episode, clip_range(prediction.plan.waypoints)
    reach_m = np.abs([episode.future, waypoints]).max()
    room_cells = CAMERA_ON_MAP_PX.imag / MAP_CELL_PX - 1
    cell_m = next((cell_m for cell_m in MAP_CELLS_M if reach_m <= room_cells * cell_m), MAP_CELLS_M[-1])

    def pixels(points_m: ArrayLike) -> np.ndarray:
        on_map = CAMERA_ON_MAP_PX - np.reshape(points_m, (-1, 2)) @ [1j, 1] * MAP_CELL_PX / cell_m
        return np.column_stack([on_map.real, on_map.imag])

    rgb[::MAP_CELL_PX], rgb[:, ::MAP_CELL_PX] = GRID, GRID
    for path, colour, thickness_px in (
        (episode.history, FAINT, 2),
        (np.vstack([[0, 0], episode.route]), TRUE_PATH, 1),
        (np.vstack([[0, 0], episode.future]), TRUE_PATH, 6),
        (np.vstack([[0, 0], waypoints]), PLANNED, 2),
    ):
        cv2.polylines(rgb, [subpixels(pixels(path))], False, colour, thickness_px, cv2.LINE_AA, SUBPIXEL_BITS)
    draw_dots(rgb, pixels(episode.future), TRUE_PATH, 4)
    draw_dots(rgb, pixels(waypoints), PLANNED, 3)
    draw_dots(rgb, pixels([0, 0]), TEXT, 4)
    _draw_goal(rgb, pixels([0, 0])[0], pixels(clip_range(episode.goal))[0])
    return cell_m


def _draw_goal(rgb: np.ndarray, camera_px: np.ndarray, goal_px: np.ndarray) -> None:
    """Draw the goal as a dot, or as an arrow at the margin if it lies beyond the map."""
    way = goal_px - camera_px
    room = np.where(way > 0, np.subtract(rgb.shape[1::-1], camera_px), camera_px) - MARGIN_PX / 2
    if (excess := (np.abs(way) / room).max()) <= 1:
        draw_dots(rgb, goal_px, GOAL, 6)
    else:
        tip = camera_px + way / excess
        tail, head = subpixels([tip - MAP_CELL_PX * way / np.hypot(*way), tip]).tolist()
        cv2.arrowedLine(rgb, tail, head, GOAL, 2, cv2.LINE_AA, SUBPIXEL_BITS, tipLength=0.5)
