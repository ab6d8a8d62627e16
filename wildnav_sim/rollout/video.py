"""Writes a trial as a video: the robot's view with its latest plan, beside a top-down map."""

import bisect
import cmath
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from wildnav_format.images import PAINTED_MARK
from wildnav_format.objects import PERSON
from wildnav_format.overlay import PREDICTED_WIDTH_M
from wildnav_sim import drawing
from wildnav_sim.agent import BODY_RADIUS_M, STEP_S, within
from wildnav_sim.drawing import BACKGROUND, FAINT, GOAL, GRID, PLANNED, TEXT, TRUE_PATH, Colour
from wildnav_sim.encode import write_video
from wildnav_sim.rollout.agents import State, render
from wildnav_sim.rollout.trials import Trial
from wildnav_sim.shapes import HALF_SIZES_M, MODEL_INDEX
from wildnav_sim.town import KERB_M, inset

FPS, LAST_FRAME_S = 5, 2
MAP_PX, PX_PER_M, ROBOT_ON_MAP_PX = 360, 20, complex(180, 250)
PEOPLE = (255, 190, 70)
CAPTIONS = {
    "person": "touched a person",
    "obstacle": "hit an obstacle",
    "wall": "hit a wall",
    "late": "ran out of time",
}


def write_trial_video(path: Path, trial: Trial, plans: list[tuple[State, np.ndarray]], walker: Trial) -> None:
    def frame(step: int) -> np.ndarray:
        now, scenario = trial.states[step], trial.scenario
        then, waypoints = plans[bisect.bisect(plans, now.t, key=lambda plan: plan[0].t) - 1]
        image = render(scenario, now)
        ahead_m, left_m = then.to_local(now.point)
        pose = ahead_m, left_m, now.heading - then.heading
        drawing.draw_path(image, scenario.mount, waypoints, PREDICTED_WIDTH_M, PLANNED, pose=pose)
        top_down = Image.fromarray(_top_down(trial, step, then.to_world(waypoints), walker))
        ending = f": {CAPTIONS[trial.outcome]}" if now is trial.states[-1] else ""
        lines = (f"{now.t:.1f} s{ending}", TEXT), ("plan", PLANNED), ("walker", TRUE_PATH), ("people", PEOPLE)
        for row, (line, colour) in enumerate((*lines, (f"goal, {abs(scenario.goal - now.point):.0f} m", GOAL))):
            ImageDraw.Draw(top_down).text((8, 6 + 18 * row), line, colour, drawing.font())
        return np.hstack([image, np.asarray(top_down)])

    def frames() -> Iterator[np.ndarray]:
        yield from map(frame, range(0, len(trial.states) - 1, round(1 / FPS / STEP_S)))
        yield from [frame(len(trial.states) - 1)] * FPS * LAST_FRAME_S

    write_video(path, frames(), FPS, ending=PAINTED_MARK)


def _top_down(trial: Trial, step: int, planned: np.ndarray, walker: Trial) -> np.ndarray:
    """A map centred on the robot, with its first heading up. It shows the footprints that count for collisions."""
    now, scenario = trial.states[step], trial.scenario
    rgb = np.full((scenario.spec.height, MAP_PX, 3), BACKGROUND, np.uint8)
    scenery = scenario.town.around(now.point.real, now.point.imag, now.t)

    def pixels(points: np.ndarray) -> np.ndarray:
        on_map = ROBOT_ON_MAP_PX - 1j * ((points - now.point) * cmath.rect(PX_PER_M, -scenario.heading)).conj()
        return np.stack([on_map.real, on_map.imag], axis=-1)

    def fill(outline: np.ndarray, colour: Colour) -> None:
        cv2.fillPoly(rgb, [drawing.subpixels(pixels(outline))], colour, cv2.LINE_AA, drawing.SUBPIXEL_BITS)

    def line(points: np.ndarray, colour: Colour) -> None:
        cv2.polylines(rgb, [drawing.subpixels(pixels(points))], False, colour, 2, cv2.LINE_AA, drawing.SUBPIXEL_BITS)

    reach_m = MAP_PX / PX_PER_M
    for corners in scenery.grounds["corners"]:
        if abs(corners.mean() - now.point) < abs(corners[0] - corners[2]):
            fill(inset(corners, KERB_M), GRID)
    for wall in scenery.walls[
        (scenery.walls["bottom_m"] == 0) & (abs(scenery.walls["start"] - now.point) < 2 * reach_m)
    ]:
        line(np.array([wall["start"], wall["end"]]), FAINT)
    line(walker.points, TRUE_PATH)
    for prop in scenery.props[within(scenery.props, now.point, reach_m)]:
        half_x, half_y = HALF_SIZES_M[prop["model"]] * prop["scale"]
        box = half_x * np.array([1, -1, -1, 1]) + half_y * np.array([1j, 1j, -1j, -1j])
        colour = PEOPLE if prop["model"] == MODEL_INDEX[PERSON] else FAINT
        fill(prop["x"] + 1j * prop["y"] + box * cmath.rect(1, prop["yaw"]), colour)
    line(trial.points[: step + 1], TEXT)
    line(planned, PLANNED)
    drawing.draw_dots(rgb, pixels(np.array([scenario.goal])), GOAL, 6)
    drawing.draw_dots(rgb, pixels(np.array([now.point])), TEXT, round(BODY_RADIUS_M * PX_PER_M))
    return rgb
