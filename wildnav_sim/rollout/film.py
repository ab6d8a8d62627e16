"""A trial as a video: what the robot saw with its latest plan, beside the street from above."""

import bisect
import cmath
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from wildnav_data.perceive.vocabulary import PERSON
from wildnav_data.report import sketching
from wildnav_data.report.overlay import PREDICTED_WIDTH_M
from wildnav_data.report.sketching import BACKGROUND, FAINT, GOAL, GRID, PLANNED, TEXT, WALKED, Colour
from wildnav_data.video.encode import write_video
from wildnav_data.video.files import PAINTED_MARK
from wildnav_sim.carrier.dodging import BODY_RADIUS_M, within
from wildnav_sim.carrier.handling import STEP_S
from wildnav_sim.rollout.pilots import picture
from wildnav_sim.rollout.robot import Moment
from wildnav_sim.rollout.trials import Trial
from wildnav_sim.world.models import HALF_SIZES_M, MODEL_INDEX
from wildnav_sim.world.street import KERB_M, inset

FPS, LAST_FRAME_S = 5, 2
MAP_PX, PX_A_METRE, ROBOT_ON_MAP_PX = 360, 20, complex(180, 250)
PEOPLE = (255, 190, 70)
ENDINGS = {"person": "touched a person", "obstacle": "hit an obstacle", "wall": "hit a wall", "late": "ran out of time"}


def write_film(path: Path, trial: Trial, plans: list[tuple[Moment, np.ndarray]], walked: Trial) -> None:
    def frame(step: int) -> np.ndarray:
        now, course = trial.moments[step], trial.course
        then, waypoints = plans[bisect.bisect(plans, now.t, key=lambda plan: plan[0].t) - 1]
        seen = picture(course, now)
        ahead_m, left_m = then.seen(now.point)
        pose = ahead_m, left_m, now.heading - then.heading
        sketching.draw_path(seen, course.mount, waypoints, PREDICTED_WIDTH_M, PLANNED, pose=pose)
        above = Image.fromarray(_from_above(trial, step, then.placed(waypoints), walked))
        ending = f": {ENDINGS[trial.outcome]}" if now is trial.moments[-1] else ""
        lines = (f"{now.t:.1f} s{ending}", TEXT), ("plan", PLANNED), ("walker", WALKED), ("people", PEOPLE)
        for row, (line, colour) in enumerate((*lines, (f"goal, {abs(course.goal - now.point):.0f} m", GOAL))):
            ImageDraw.Draw(above).text((8, 6 + 18 * row), line, colour, sketching.font())
        return np.hstack([seen, np.asarray(above)])

    def frames() -> Iterator[np.ndarray]:
        yield from map(frame, range(0, len(trial.moments) - 1, round(1 / FPS / STEP_S)))
        yield from [frame(len(trial.moments) - 1)] * FPS * LAST_FRAME_S

    write_video(path, frames(), FPS, ending=PAINTED_MARK)


def _from_above(trial: Trial, step: int, planned: np.ndarray, walked: Trial) -> np.ndarray:
    """Centred on the robot, with the way that it first faced at the top. Footprints are those that count as touches."""
    now, course = trial.moments[step], trial.course
    rgb = np.full((course.spec.height, MAP_PX, 3), BACKGROUND, np.uint8)
    scenery = course.town.around(now.point.real, now.point.imag, now.t)

    def pixels(points: np.ndarray) -> np.ndarray:
        on_map = ROBOT_ON_MAP_PX - 1j * ((points - now.point) * cmath.rect(PX_A_METRE, -course.heading)).conj()
        return np.stack([on_map.real, on_map.imag], axis=-1)

    def fill(outline: np.ndarray, colour: Colour) -> None:
        cv2.fillPoly(rgb, [sketching.subpixels(pixels(outline))], colour, cv2.LINE_AA, sketching.SUBPIXEL_BITS)

    def line(points: np.ndarray, colour: Colour) -> None:
        cv2.polylines(
            rgb, [sketching.subpixels(pixels(points))], False, colour, 2, cv2.LINE_AA, sketching.SUBPIXEL_BITS
        )

    reach_m = MAP_PX / PX_A_METRE
    for corners in scenery.grounds["corners"]:
        if abs(corners.mean() - now.point) < abs(corners[0] - corners[2]):
            fill(inset(corners, KERB_M), GRID)
    for wall in scenery.walls[
        (scenery.walls["bottom_m"] == 0) & (abs(scenery.walls["start"] - now.point) < 2 * reach_m)
    ]:
        line(np.array([wall["start"], wall["end"]]), FAINT)
    line(walked.points, WALKED)
    for prop in scenery.props[within(scenery.props, now.point, reach_m)]:
        half_x, half_y = HALF_SIZES_M[prop["model"]] * prop["scale"]
        box = half_x * np.array([1, -1, -1, 1]) + half_y * np.array([1j, 1j, -1j, -1j])
        colour = PEOPLE if prop["model"] == MODEL_INDEX[PERSON] else FAINT
        fill(prop["x"] + 1j * prop["y"] + box * cmath.rect(1, prop["yaw"]), colour)
    line(trial.points[: step + 1], TEXT)
    line(planned, PLANNED)
    sketching.draw_dots(rgb, pixels(np.array([course.goal])), GOAL, 6)
    sketching.draw_dots(rgb, pixels(np.array([now.point])), TEXT, round(BODY_RADIUS_M * PX_A_METRE))
    return rgb
