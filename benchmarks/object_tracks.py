"""Objects' ids and velocities, on rendered walks and on real footage: python -m benchmarks.object_tracks

Nothing is given: the lens, the height and the path are estimated, except in the rows with true poses. The thresholds
were chosen on the seeds 1 to 4 and the clips marked as tuned on. What is parked in the real clips is model-labelled.
"""

import argparse
import itertools
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.harness.command import footage
from benchmarks.harness.stages import Solved, noisy_boxes
from wildnav_data.episodes.cutting import cut_episodes
from wildnav_data.episodes.episode import PosedFrame
from wildnav_data.episodes.object_motion import is_moving, object_motion, velocity
from wildnav_data.exchange.importing.rendered import RenderedWalk
from wildnav_data.exchange.importing.screening import screen
from wildnav_data.object_tracking.tracker import Second, track_objects
from wildnav_data.perceive.detector import overlap
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.ground import tracked_objects, whole_seconds
from wildnav_data.stages.screen import Screen, Screened
from wildnav_format.objects import PERSON
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

DURATION_S, NEAR_M, NEAR_VEHICLE_M, SAME_BOX = 40, 10, 20, 0.3
SETTINGS = resolve_settings({"perceive": {"scene_model": None}})
TUNED_ON = (
    *("posed/kitti_00", "posed/night_rain_alley", "posed/crowd_sidewalk", "posed/city_sidewalk"),
    *("tours/seaside_town", "tours/dense_crowd", "walks/crosswalk_shaky"),
)
HELD_OUT = (
    *("posed/kitti_raw_05", "posed/kitti_raw_13", "tours/slows_to_a_stop", "tours/narrow_pavement_looks_across"),
    "tours/night_arcade_and_back_4fps",
)
PARKED = ("posed/kitti_00", "posed/night_rain_alley", "tours/slows_to_a_stop")
"""Every vehicle within `NEAR_VEHICLE_M` is."""


def with_true_poses(walk, detections):
    """As a robot's log is tracked: from boxes alone."""
    tracked, ids = {}, itertools.count()
    survey = RenderedWalk("", walk.spec).survey()
    for segment, span in Screened(*screen(survey, list(detections), "walk", SETTINGS.screen)).kept:
        seconds = (Second(t, detections[t]) for t in whole_seconds(span))
        tracked |= track_objects(segment, seconds, SETTINGS.perceive, ids)
    return tracked


def compared(walk, tracked):
    """For each true person or car nearby: the truth, the object and track if any, and whether the id has changed."""
    last_ids = {}
    for t, objects in tracked.items():
        truths, matched = walk.objects(t), {}
        pairs = [(overlap(true.detection, one[0]), true, one) for true in truths for one in objects]
        for iou, true, one in sorted(pairs, key=lambda pair: -pair[0]):
            is_alike = (true.detection.category == PERSON) == (one[0].category == PERSON)
            if iou > SAME_BOX and is_alike and true.identity not in matched and one not in matched.values():
                matched[true.identity] = one
        for true in truths:
            seen, track = matched.get(true.identity, (None, None))
            before = last_ids.get((t - 1, true.identity))
            last_ids[t, true.identity] = track and track.track_id
            if abs(true.position_m) < NEAR_M and true.detection.category in (PERSON, "car"):
                yield true, seen, track, None if before is None or not track else before != track.track_id


def is_false(motion, true_mps):
    if motion == "standing":
        return abs(true_mps) > 0.8
    course = {"same_way": 1, "oncoming": -1, "crossing_left": 1j, "crossing_right": -1j}.get(motion, true_mps)
    return abs(true_mps) < 0.2 or abs(np.angle(true_mps / course, deg=True)) > 60


def rendered_row(name, rows):
    found = [row for row in rows if row[1]]
    timed = [(true, track) for true, _, track, _ in found if velocity(track) is not None]
    errors = np.array([abs(velocity(track) - true.velocity_mps) for true, track in timed] or [np.nan])
    bars = np.array([track.velocity_error_mps for _, track in timed] or [np.nan])
    said = [(object_motion(seen, track, 0j), true.velocity_mps) for true, seen, track, _ in found]
    false = [is_false(*pair) for pair in said if pair[0] != "unknown"]
    changed = [row[3] for row in rows if row[3] is not None]
    print(
        f"| {name} | {len(rows)} | {len(found)} | {len(timed) / max(len(found), 1):.0%} | {np.median(errors):.2f} | "
        f"{np.quantile(errors, 0.9):.2f} | {np.median(bars):.2f} | {np.mean(errors <= bars):.0%} | "
        f"{sum(false)} of {len(false)} | {sum(changed)} of {len(changed)} |"
    )


def rendered(seeds, folder):
    rows = {}
    for seed in seeds:
        walk, video = Walk.generate(WalkSpec(seed, DURATION_S, fps=10)), folder / f"walk-{seed}.mp4"
        if not video.exists():
            write_walk(walk, video)
        boxes = noisy_boxes(walk)
        ways = {"true poses, noisy boxes, no features": with_true_poses(walk, boxes)}
        for name, given, cache in (("video, noisy boxes", boxes, "cache-true"), ("video, detector", None, "cache")):
            solved = Solved(video, given, SETTINGS, folder / cache).screened_footage()
            ways[name] = tracked_objects(solved, solved.load(Screen, Screened))
        for name, tracked in ways.items():
            rows.setdefault(name, []).extend(compared(walk, tracked))
    print(
        f"| Within {NEAR_M} m | In view | Found | With a velocity | Median error, m/s | 90% | Median stated error | "
        f"Within it | False motions | Changed ids |\n{'|---' * 10}|"
    )
    for category, (name, own) in itertools.product((PERSON, "car"), rows.items()):
        rendered_row(f"{category}: {name}", [row for row in own if row[0].detection.category == category])


def real(folder):
    print(
        f"\n| Clip | Tuned on | Vehicles within {NEAR_VEHICLE_M} m | Standing | Moving | Episodes | "
        f"Scenarios | CPU ms per second |\n{'|---' * 8}|"
    )
    for name in *TUNED_ON, *HELD_OUT:
        platform = "drive" if "kitti" in name else "walk"
        video = next(footage().glob(f"{name}.m*"))
        solved = Solved(video, None, SETTINGS, folder / "cache").screened_footage(platform=platform)
        screened, started = solved.load(Screen, Screened), time.process_time()
        tracked = tracked_objects(solved, screened)
        cost_ms = 1000 * (time.process_time() - started) / max(len(tracked), 1)
        frames, motions = [], []
        for index, (segment, span) in enumerate(screened.kept):
            for t in whole_seconds(span):
                pose, before = segment.pose_at(t), segment.pose_at(t - 1)
                own_mps = complex(pose.x - before.x, pose.y - before.y) * np.exp(-1j * pose.yaw)
                objects, tracks = [seen for seen, _ in tracked[t]], [track for _, track in tracked[t]]
                frames.append(PosedFrame(t, pose.x, pose.y, pose.yaw, index, pose.confidence, "given", objects, tracks))
                motions += [
                    object_motion(seen, track, own_mps)
                    for seen, track in tracked[t]
                    if SETTINGS.perceive.vocabulary[seen.category].role == "vehicle"
                    and seen.distance_m < NEAR_VEHICLE_M
                ]
        episodes = list(cut_episodes(frames, "", "", platform, "train", SETTINGS.episodes))
        scenarios = Counter(scenario for episode in episodes for scenario in episode.scenarios)
        print(
            f"| {name}{' (parked)' * (name in PARKED)} | {'yes' if name in TUNED_ON else 'no'} | {len(motions)} | "
            f"{motions.count('standing')} | {sum(map(is_moving, motions))} | "
            f"{len(episodes)} | {', '.join(f'{key} {n}' for key, n in sorted(scenarios.items()))} | {cost_ms:.1f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=range(101, 109))
    parser.add_argument("--cache", type=Path, help="keeps the videos and the stages' results for another run")
    parser.add_argument("--no-footage", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (args.cache or Path(scratch)).mkdir(parents=True, exist_ok=True)
        rendered(args.seeds, args.cache or Path(scratch))
        if not args.no_footage:
            real(args.cache or Path(scratch))
