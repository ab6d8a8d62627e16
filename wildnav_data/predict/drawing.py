"""One frame of the result: the picture with the paths on its ground, and beside it a map and a few words."""

import cmath
import functools
import math
import textwrap

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from wildnav_data.predict.asking import Answer, Second
from wildnav_data.predict.pictures import Picture
from wildnav_data.report.overlay import PREDICTED_WIDTH_M, TRUE_WIDTH_M, drawn_points, seen_from
from wildnav_data.report.sketching import (
    BACKGROUND,
    FAINT,
    GOAL,
    GRID,
    PLANNED,
    SUBPIXEL_BITS,
    TEXT,
    WALKED,
    Colour,
    draw_dots,
    draw_path,
    drawable,
    font,
    subpixels,
)

WALKED_OPACITY = 0.45
PICTURE_PX = 960
"""Its long side."""
PANEL_PX, MIN_HEIGHT_PX, MAP_HEIGHT_PX, MARGIN_PX = 320, 540, 280, 14
LINE_PX, LINE_LETTERS = 20, 38
MAP_CELL_PX = 20
MAP_CELLS_M = (1, 2, 5, 10, 20, 50)
CAMERA_ON_MAP_PX = complex(160, 200)


def drawn_frame(picture: Picture, answer: Answer | None, panel: np.ndarray) -> np.ndarray:
    width, height = _shown_size_px(picture)
    shown = cv2.resize(picture.rgb, (width, height), interpolation=cv2.INTER_CUBIC)
    if answer and picture.t <= answer.segment.t[-1]:
        _draw_on_ground(shown, answer, picture.t)
    frame = np.zeros((len(panel), width + PANEL_PX, 3), np.uint8)
    top = (len(panel) - height) // 2
    frame[top : top + height, :width], frame[:, width:] = shown, panel
    return frame


def drawn_panel(second: Second, picture: Picture) -> np.ndarray:
    panel = np.full((max(MIN_HEIGHT_PX, _shown_size_px(picture)[1]), PANEL_PX, 3), BACKGROUND, np.uint8)
    cell_m = _draw_map(panel[:MAP_HEIGHT_PX], second.answer) if second.answer else None
    image = Image.fromarray(panel)
    write = functools.partial(ImageDraw.Draw(image).text, font=font())
    if cell_m:
        legend = ("walked", WALKED), ("plan", PLANNED), ("goal", GOAL), (f"{cell_m} m grid", FAINT)
        for column, (name, colour) in enumerate(legend):
            write((MARGIN_PX + 70 * column, MAP_HEIGHT_PX + 4), name, colour)
    lines = [(line, colour) for text, colour in captions(second) for line in textwrap.wrap(text, LINE_LETTERS)]
    for top, (line, colour) in zip(range(MAP_HEIGHT_PX + 36, len(panel) - LINE_PX, LINE_PX), lines, strict=False):
        write((MARGIN_PX, top), line, colour)
    return np.asarray(image)


def captions(second: Second) -> list[tuple[str, Colour]]:
    said = [(f"{second.t // 60}:{second.t % 60:02d}", TEXT)]
    if second.why_no_plan:
        said.append((f"No {'new ' if second.answer else ''}plan: {second.why_no_plan.meaning}.", TEXT))
    if not second.answer:
        return said
    episode, plan = second.answer.episode, second.answer.plan
    if second.why_no_plan:
        return [*said, (f"The plan shown is {second.t - episode.t} s old.", PLANNED)]
    return [
        *said,
        (f"Goal: {math.hypot(*episode.goal):.1f} m away", GOAL),
        (f"Walked: {episode.meta_action}", WALKED),
        *([(f"Plan: {plan.meta_action}", PLANNED)] if plan.meta_action else []),
        *([("The policy says that it has arrived.", PLANNED)] if plan.arrived else []),
        *([(plan.rationale, FAINT)] if plan.rationale else []),
    ]


def _shown_size_px(picture: Picture) -> tuple[int, int]:
    height, width = picture.rgb.shape[:2]
    scale = PICTURE_PX / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def _draw_on_ground(rgb: np.ndarray, answer: Answer, t: float) -> None:
    """The paths stay where they were laid, while the camera moves on."""
    then, now = answer.segment.pose_at(answer.episode.t), answer.segment.pose_at(t)
    moved = complex(now.x - then.x, now.y - then.y) * cmath.exp(-1j * then.yaw)
    pose, size_px = (moved.real, moved.imag, now.yaw - then.yaw), rgb.shape[1::-1]
    draw_path(rgb, now.camera, answer.episode.future, TRUE_WIDTH_M, WALKED, WALKED_OPACITY, pose)
    draw_path(rgb, now.camera, answer.plan.waypoints, PREDICTED_WIDTH_M, PLANNED, pose=pose)
    draw_dots(rgb, drawn_points(now.camera, size_px, seen_from(pose, drawable(answer.episode.goal))), GOAL, 7)


def _draw_map(rgb: np.ndarray, answer: Answer) -> int:
    """From above, with the camera facing up. Returns the metres of a cell."""
    episode, waypoints = answer.episode, drawable(answer.plan.waypoints)
    reach_m = np.abs([episode.future, waypoints]).max()
    room_cells = CAMERA_ON_MAP_PX.imag / MAP_CELL_PX - 1
    cell_m = next((cell_m for cell_m in MAP_CELLS_M if reach_m <= room_cells * cell_m), MAP_CELLS_M[-1])

    def pixels(points_m: ArrayLike) -> np.ndarray:
        on_map = CAMERA_ON_MAP_PX - np.reshape(points_m, (-1, 2)) @ [1j, 1] * MAP_CELL_PX / cell_m
        return np.column_stack([on_map.real, on_map.imag])

    rgb[::MAP_CELL_PX], rgb[:, ::MAP_CELL_PX] = GRID, GRID
    for path, colour, thickness_px in (
        (episode.history, FAINT, 2),
        (np.vstack([[0, 0], episode.route]), WALKED, 1),
        (np.vstack([[0, 0], episode.future]), WALKED, 6),
        (np.vstack([[0, 0], waypoints]), PLANNED, 2),
    ):
        cv2.polylines(rgb, [subpixels(pixels(path))], False, colour, thickness_px, cv2.LINE_AA, SUBPIXEL_BITS)
    draw_dots(rgb, pixels(episode.future), WALKED, 4)
    draw_dots(rgb, pixels(waypoints), PLANNED, 3)
    draw_dots(rgb, pixels([0, 0]), TEXT, 4)
    _draw_goal(rgb, pixels([0, 0])[0], pixels(drawable(episode.goal))[0])
    return cell_m


def _draw_goal(rgb: np.ndarray, camera_px: np.ndarray, goal_px: np.ndarray) -> None:
    """One that lies beyond the map is an arrow at its margin."""
    way = goal_px - camera_px
    room = np.where(way > 0, np.subtract(rgb.shape[1::-1], camera_px), camera_px) - MARGIN_PX / 2
    if (excess := (np.abs(way) / room).max()) <= 1:
        draw_dots(rgb, goal_px, GOAL, 6)
    else:
        tip = camera_px + way / excess
        tail, head = subpixels([tip - MAP_CELL_PX * way / np.hypot(*way), tip]).tolist()
        cv2.arrowedLine(rgb, tail, head, GOAL, 2, cv2.LINE_AA, SUBPIXEL_BITS, tipLength=0.5)
