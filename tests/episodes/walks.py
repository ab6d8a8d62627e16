"""Paths with known answers, and real pedestrians' tracks as posed frames."""

import cmath
import csv
import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from wildnav_data.episodes.cutting import cut_episodes
from wildnav_data.episodes.episode import PosedFrame
from wildnav_data.episodes.settings import EpisodeSettings
from wildnav_format.objects import GroundedObject, ObjectTrack
from wildnav_format.scene_tags import SceneTags


def path(speeds_mps, headings_deg=0.0):
    """Complex positions a second apart, from the speed and heading of each step."""
    steps = np.asarray(speeds_mps) * np.exp(1j * np.radians(headings_deg))
    return np.concatenate([[0], np.cumsum(steps)])


def window(points, camera_deg=0.0):
    """History and future of ten points, seen by a camera at the fifth that faces `camera_deg`."""
    local = (points - points[4]) * cmath.exp(-1j * math.radians(camera_deg))
    xy = np.stack([local.real, local.imag], axis=1)
    return xy[:5], xy[5:]


def seen(category, x_m, y_m=0.0):
    distance_m = math.hypot(x_m, y_m)
    position = "center" if abs(y_m) < 0.75 else "left" if y_m > 0 else "right"
    depth = "near" if distance_m < 5 else "mid" if distance_m < 15 else "far"
    left = {"left": 0.2, "center": 0.4, "right": 0.6}[position]
    return GroundedObject(category, 0.9, (left, 0.4, left + 0.2, 0.8), x_m, y_m, distance_m, position, depth)


def posed_frames(points, yaws=0.0, start_s=0, segment=0, objects=lambda t: None):
    return [
        PosedFrame(t, point.real, point.imag, float(yaw), segment, 1.0, "given", objects(t))
        for t, (point, yaw) in enumerate(zip(points, np.broadcast_to(yaws, len(points)), strict=True), start_s)
    ]


def cut(walk, video_id="video", city="Oslo", platform="walk", forced_split=None, **settings):
    return list(cut_episodes(walk, video_id, city, platform, forced_split, EpisodeSettings(**settings)))


def episode_among(objects, points=None, camera_deg=0, platform="walk", tags=None):
    """The first episode of a walk. An object may be paired with its velocity, as x + iy."""
    pairs = [each if isinstance(each, tuple) else (each, None) for each in objects or ()]
    tracks = [ObjectTrack(n) if v is None else ObjectTrack(n, v.real, v.imag, 0.15) for n, (_, v) in enumerate(pairs)]
    known = {} if objects is None else {"objects": [thing for thing, _ in pairs], "tracks": tracks}
    walk = posed_frames(path([1.3] * 9) if points is None else points, math.radians(camera_deg))
    return cut([replace(frame, tags=tags or SceneTags(), **known) for frame in walk], platform=platform)[0]


def wander(seed, seconds, speed_mps=1.3):
    """A walk with turns and stops, past things scattered at random."""
    rng = np.random.default_rng(seed)
    headings = np.cumsum(rng.normal(0, 4, seconds) + rng.uniform(-150, 150, seconds) * (rng.random(seconds) < 0.06))
    speeds = np.repeat(rng.choice([0, 0.5, 1, 1, 1, 1.3], seconds), 8)[:seconds] * speed_mps
    categories = ["person"] * 8 + ["car", "bus", "bicycle", "bench", "traffic light", "traffic sign", "animal"]

    def objects(_):
        things = [
            seen(str(rng.choice(categories)), rng.uniform(1, 25), rng.normal(0, 3)) for _ in range(rng.poisson(6))
        ]
        return sorted(things, key=lambda thing: thing.distance_m)

    return posed_frames(path(speeds, headings)[1:], np.radians(headings), objects=objects)


def pedestrians(file):
    """Each person's posed frames. The tracks have no heading, so the camera faces along the last clear step."""
    tracks = defaultdict(list)
    with file.open() as lines:
        for row in csv.DictReader(lines):
            tracks[row["person"]].append((float(row["t"]), complex(float(row["x"]), float(row["y"]))))
    for track in tracks.values():
        times, positions = map(np.array, zip(*track, strict=True))
        seconds = np.arange(math.ceil(times[0]), math.floor(times[-1]) + 1)
        if len(seconds) >= 10:
            points = np.interp(seconds, times, positions)
            steps = np.interp(seconds + 0.4, times, positions) - np.interp(seconds - 0.4, times, positions)
            clear = np.abs(steps) > 0.2
            latest = np.maximum.accumulate(np.where(clear, np.arange(len(steps)), clear.argmax()))
            yield posed_frames(points, np.angle(steps[latest]), int(seconds[0]))
