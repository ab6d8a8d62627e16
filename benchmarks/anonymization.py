"""What anonymising changes in real footage, and what it leaves bare: python -m benchmarks.anonymization

Every second's image is compared with that of `--keep-faces`. Nothing here reads plates, and the face detector also
finds posters and statues, so look at the sheets. They show faces and plates as filmed.
"""

import argparse
import heapq
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness.command import clips
from benchmarks.harness.faces import MAX_DETAIL, changed_share, detail_left, find_faces
from benchmarks.harness.stages import stored_images
from benchmarks.screening import HALVES, world_cases
from wildnav_data.perceive.blur import Detected, anonymized
from wildnav_data.perceive.detector import confident
from wildnav_data.perceive.plated import PLATED
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.pipeline.cache import Cache
from wildnav_data.video.probe import probe
from wildnav_format.images import decode_jpeg

TUNED_ON = {
    *("crowd_sidewalk", "city_sidewalk", "night_rain_alley", "kitti_00", "crosswalk_shaky", "alleys_two_corners"),
    *("dense_crowd", "seaside_town", "sidewalk_looking_down"),
}
OTHERS = "backward_facing_hikers", "tripod_pedestrians", "hard_cuts", "stairs_forest_up"
"""Rejects with people who face the camera. Their thumbnails are stored too."""
SIZES_PX = {640: 0, 1280: 1200}
"""Of stored images, with the least width of a video that is measured at each."""
WORST_SHARE = 0.08
SHEET_PAIRS, SHEET_COLUMNS, TILE_PX = 40, 4, (180, 120)
PER_VIDEO = 6
SETTINGS = PerceiveSettings()


@dataclass
class Result:
    changed: list[float] = field(default_factory=list)
    bare: list[bool] = field(default_factory=list)
    followed: list[bool] = field(default_factory=list)
    """For each covered face, whether it still is when the detector finds nobody in its image."""


def measure(video: Path, size_px: int, cache: Cache) -> tuple[Result, dict[str, list]]:
    """Also gives, for each sheet, pairs of crops with their sizes."""
    size = {"video": {"picture_px": size_px}}
    stored, detections = stored_images(video, cache, size)
    kept = {
        t: decode_jpeg(jpeg)
        for t, jpeg in stored_images(video, cache, size, {"perceive": {"keep_faces": True}})[0].items()
    }
    result, crops = Result(), defaultdict(list)
    for t, before in kept.items():
        after = decode_jpeg(stored[t])
        result.changed.append(changed_share(before, after))
        for face in find_faces(before):
            result.bare.append(is_bare := detail_left(before, after, face) > MAX_DETAIL)
            crops["bare" if is_bare else "faces"].append(crop_pair(before, after, face, 0.6, f"{video.stem} {t}"))
            if not is_bare and {t - 1, t + 1} <= kept.keys():
                around = (Detected(kept[other], detections[other]) for other in (t - 1, t + 1))
                missed = anonymized(Detected(before, []), SETTINGS, *around)
                result.followed.append(detail_left(before, missed, face) <= MAX_DETAIL)
        for one in confident(detections[t], SETTINGS):
            box = np.multiply(one.box, before.shape[1::-1] * 2)
            if one.category in {vehicle.name for vehicle in PLATED} and box[2] - box[0] < 2 * (box[3] - box[1]):
                crops["vehicles"].append(crop_pair(before, after, box, 0.05, f"{video.stem} {t}"))
    return result, {name: pairs if name == "bare" else largest(pairs, PER_VIDEO) for name, pairs in crops.items()}


def crop_pair(before: np.ndarray, after: np.ndarray, box: np.ndarray, margin: float, title: str) -> tuple:
    size = box[2:] - box[:2]
    left, top, right, bottom = (box + np.r_[-size, size] * margin).clip(0).astype(int)
    tiles = [cv2.resize(rgb[top : bottom + 1, left : right + 1], TILE_PX) for rgb in (before, after)]
    return size[1], cv2.putText(np.hstack(tiles), title, (2, 10), cv2.FONT_HERSHEY_PLAIN, 0.9, (255, 255, 0))


def largest(pairs: list[tuple], count: int) -> list[tuple]:
    return heapq.nlargest(count, pairs, key=lambda pair: pair[0])


def write_sheet(path: Path, pairs: list[tuple]) -> None:
    tiles = [tile for _, tile in largest(pairs, SHEET_PAIRS)]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % SHEET_COLUMNS)
    rows = [np.hstack(tiles[start : start + SHEET_COLUMNS]) for start in range(0, len(tiles), SHEET_COLUMNS)]
    cv2.imwrite(str(path), np.vstack(rows)[..., ::-1])


def row(title: str, results: list[Result]) -> str:
    changed, bare, followed = (np.concatenate([getattr(one, name) for one in results]) for name in vars(Result()))
    return (
        f"| {title} | {len(changed)} | {changed.mean():.1%} | {np.median(changed):.1%} | {changed.max():.0%} "
        f"| {(changed > WORST_SHARE).mean():.0%} | {bare.sum():.0f} of {len(bare)} "
        f"| {followed.sum():.0f} of {len(followed)} |"
    )


def videos() -> dict[Path, bool]:
    """Each with whether it was tuned on."""
    listed = [video for folder in ("posed", "tours", "walks") for video in clips(folder)]
    listed += [video for video in clips("reject") if video.stem in OTHERS]
    return {video: video.stem in TUNED_ON for video in listed} | {
        case.video: case.is_tuned_on for case in world_cases()
    }


def report(size_px: int, cache: Cache, folder: Path | None) -> None:
    halves, sheets = defaultdict(list), defaultdict(list)
    for video, is_tuned_on in videos().items():
        if probe(video).width >= SIZES_PX[size_px]:
            result, crops = measure(video, size_px, cache)
            halves[f"**{HALVES[is_tuned_on]}, {size_px} px**"].append(result)
            if video.parent.name != "world":
                print(row(f"`{video.stem}`, {size_px} px", [result]), flush=True)
            for name, pairs in crops.items():
                sheets[f"{name}_{video.parent.name}" if name == "vehicles" else name] += pairs
    print(*(row(title, results) for title, results in halves.items()), sep="\n", flush=True)
    for name, pairs in sheets.items() if folder else ():
        folder.mkdir(parents=True, exist_ok=True)
        write_sheet(folder / f"{name}_{size_px}.png", pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sheets", type=Path, help="a folder for sheets of the largest faces and vehicles")
    parser.add_argument("--cache", help="keeps detections, and unblurred images, for another run")
    parser.add_argument("--size", type=int, choices=SIZES_PX, help="only this one")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)

    print(f"| | Images | Changed: mean | median | worst | over {WORST_SHARE:.0%} | Faces bare | Followed |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for size_px in [arguments.size] if arguments.size else SIZES_PX:
            report(size_px, Cache.at(arguments.cache or scratch), arguments.sheets)


if __name__ == "__main__":
    main()
