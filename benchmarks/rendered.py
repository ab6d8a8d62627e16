"""Accuracy on rendered walks, whose truth is exact: python -m benchmarks.rendered [PART...]"""

import functools
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.harness.scoring import Checked, Score, check, episodes_of, score, window
from benchmarks.harness.stages import noisy_boxes, solve
from tests.video.traits import write_with_trait
from wildnav_data.episodes.meta_actions import meta_action
from wildnav_sim.degrade import DEGRADATIONS, degrade
from wildnav_sim.encode import write_video
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

TRAITS = ("rotate_90", "variable_rate", "hlg", "pq", "interlaced", "non_square", "start_offset", "wrong_header")


def solved_walk(video: Path, spec: WalkSpec, *degradation):
    walk = Walk.generate(spec)
    write_video(video, degrade(walk.frames(), *degradation) if degradation else walk.frames(), spec.fps)
    return walk, walk.truth(walk.frame_times), solve(video, noisy_boxes(walk))


def cameras(video: Path) -> None:
    print(f"| FOV, height | Given | Found | {Score.HEADER} |\n{'|---' * 8}|")
    for seed, camera in enumerate([(55, 1.0), (55, 1.9), (70, 1.3), (85, 1.6), (100, 1.0), (100, 1.9)], start=100):
        _, truth, solved = solved_walk(video, WalkSpec(seed, 60, "walk", *camera, fps=10))
        for given in ((), camera):
            segments, _ = solved.screened(*given)
            found = f"{segments[0].lens.fov_deg:.1f}°, {segments[0].camera_height_m:.2f} m ({segments[0].scale_source})"
            print(f"| {camera} | {'both' if given else 'neither'} | {found} | {score(truth, segments)} |", flush=True)


def long_walk(video: Path) -> None:
    _, truth, solved = solved_walk(video, WalkSpec(200, 300, fps=10))
    segments, _ = solved.screened()
    first, last = (score(truth, segments, seconds).scale for seconds in (range(60), range(240, 300)))
    print(f"Five minutes, nothing given: {Score.HEADER} = {score(truth, segments)}")
    print(f"Scale of the last minute over the first: {last / first:.3f}")
    hits = defaultdict(list)
    for second in range(4, 295):
        true, *found = (label for path in (truth, *segments) if (label := _meta_action(path, second)))
        hits[true].append(found == [true])
    print(f"Macro-recall over {len(hits)} meta-actions: {np.mean([np.mean(row) for row in hits.values()]):.1%}")


def _meta_action(path, second: int) -> str | None:
    if (seen := window(path, second, np.arange(-4, 6))) is None:
        return None
    points = np.stack([seen[0].real, seen[0].imag], axis=1)
    return meta_action(points[:5], points[5:], "walk")


def degraded(video: Path) -> None:
    print(f"| Degradation | Strength | {Score.HEADER} | confidence |\n{'|---' * 8}|")
    checked = []
    for seed, kind in enumerate(DEGRADATIONS, start=300):
        for strength in (0.3, 0.7, 1.0):
            walk, truth, solved = solved_walk(video, WalkSpec(seed, 25, fps=10, stops=False), kind, strength)
            segments, _ = solved.screened(walk.mount.lens.fov_deg, walk.mount.height_m)
            own = check(truth, episodes_of(segments))
            confidence = f"{own.confidence.mean():.2f}" if len(own.confidence) else ""
            print(f"| {kind} | {strength} | {score(truth, segments)} | {confidence} |", flush=True)
            checked.append(own)
    every = Checked.join(checked)
    rank = spearmanr(every.confidence, every.relative_error).statistic
    print(f"Spearman of confidence and error over {len(every.confidence)} episodes: {rank:.2f}")


def traits(video: Path) -> None:
    render = functools.cache(Walk.generate(WalkSpec(400, 31)).render)
    found = {}
    for trait in ("clean", *TRAITS):
        write_with_trait(video, render, 30, trait, options={"preset": "veryfast", "crf": "20"})
        found[trait], _ = solve(video).screened()
        print(f"| {trait} | {score(found['clean'][0], found[trait])} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in (cameras, long_walk, degraded, traits):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part(Path(folder, "walk.mp4"))
