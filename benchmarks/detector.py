"""What each detector setting costs, and what it does to the answers: python -m benchmarks.detector VIDEO...

There are no human labels here. The reference is the same model in fp32, near the size that it was trained at.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from wildnav_data.perceive.blur import Detected, anonymized
from wildnav_data.perceive.detector import confident, load_detector, overlap
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.pipeline.cache import models_folder
from wildnav_data.video.decode import decode
from wildnav_data.video.probe import probe
from wildnav_format.objects import EDGE, PERSON, Detection

REFERENCE = PerceiveSettings(precision="fp32", size_px=960)
OPTIONS = {
    "fp32 640": PerceiveSettings(precision="fp32", size_px=640),
    "int8 512": PerceiveSettings(size_px=512),
    "fp32 384": PerceiveSettings(precision="fp32", size_px=384),
    "default": PerceiveSettings(),
    "int8 320": PerceiveSettings(size_px=320),
}
STORED_PX = 640
HEIGHTS_PX = {"near": (120, np.inf), "mid": (60, 120), "far": (30, 60)}
"""Of a person in the stored image. At 120 px a face is about 11 px wide."""


def sample(path: Path, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Images spread over the video, for the reference and as stored."""
    info = probe(path)
    for second in np.unique(((np.arange(count) + 0.5) / count * info.duration_s).astype(int)).tolist():
        for frame in decode(path, info, second, second + 1, 1):
            yield frame.rgb(1280), frame.rgb(STORED_PX)


def wiped_pixels(shape: tuple[int, ...], detections: list[Detection]) -> np.ndarray:
    people = [one for one in detections if one.category == PERSON]
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    return (anonymized(Detected(noise, people), PerceiveSettings()) != noise).any(axis=-1)


def head_is_wiped(person: Detection, wiped: np.ndarray) -> bool:
    """The middle half of the top sixth of the reference's box stands for the head."""
    left, top, right, bottom = np.multiply(person.box, wiped.shape[::-1] * 2)
    quarter = (right - left) / 4
    head = wiped[int(top) : int(top + (bottom - top) / 6) + 1, int(left + quarter) : int(right - quarter) + 1]
    return head.mean() >= 0.8


def best_match(wanted: Detection, found: list[Detection]) -> Detection | None:
    alike = [one for one in found if one.category == wanted.category and overlap(one, wanted) >= 0.4]
    return max(alike, key=lambda one: overlap(one, wanted), default=None)


def measure(settings: PerceiveSettings, images: list[np.ndarray], truths: list[list[Detection]]) -> dict[str, str]:
    detector = load_detector(settings, models_folder())
    start = time.process_time()
    answers = [detector.detect(rgb) for rgb in images]
    cpu_s = (time.process_time() - start) / len(images)

    people, others, edges, wiped_shares, confirmed = [], [], [], [], []
    for rgb, truth, answer in zip(images, truths, answers, strict=True):
        labels, wiped = confident(answer, settings), wiped_pixels(rgb.shape, answer)
        wiped_shares.append(wiped.mean())
        # Each of the reference's boxes confirms one label at most, so that duplicates count as wrong.
        matches = {best_match(one, truth) for one in labels} - {None}
        confirmed += [True] * len(matches) + [False] * (len(labels) - len(matches))
        for wanted in confident(truth, REFERENCE):
            match, height = best_match(wanted, labels), wanted.box[3] - wanted.box[1]
            if wanted.category != PERSON:
                others.append(match is not None)
                continue
            people.append((height * len(rgb), head_is_wiped(wanted, wiped), match is not None))
            if match and height * len(rgb) >= HEIGHTS_PX["mid"][0] and wanted.box[3] < 1 - EDGE:
                edges.append(np.subtract(match.box, wanted.box)[[1, 3]] / height)

    row = {"CPU s": f"{cpu_s:.2f}"}
    for column, title in ((1, "heads wiped"), (2, "people labelled")):
        for name, (low, high) in HEIGHTS_PX.items():
            row[f"{title}, {name}"] = share([person[column] for person in people if low <= person[0] < high])
    row["other objects labelled"] = share(others)
    row["labels that the reference confirms"] = share(confirmed)
    top, bottom = np.reshape(edges, (-1, 2)).T
    for title, errors in (("top too low", top), ("bottom too low", bottom), ("height too large", bottom - top)):
        row[f"{title}, median"] = f"{np.median(errors):+.1%}"
    row["height error, median"] = f"{np.median(np.abs(bottom - top)):.1%}"
    row["image wiped, mean"] = f"{np.mean(wiped_shares):.1%}"
    return row


def share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)}/{len(outcomes)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--pictures", dest="images", type=int, default=6, help="from each video")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)

    reference = load_detector(REFERENCE.model_copy(update={"label_score": 0.5}), models_folder())
    images, truths = [], []
    for path in arguments.videos:
        for large, stored in sample(path, arguments.images):
            images.append(stored)
            truths.append([one for one in reference.detect(large) if one.score >= 0.5])
    columns = [measure(settings, images, truths) for settings in OPTIONS.values()]
    print(f"| {len(images)} images | {' | '.join(OPTIONS)} |\n{'|---' * (len(OPTIONS) + 1)}|")
    for title in columns[0]:
        print(f"| {title} | {' | '.join(column[title] for column in columns)} |")


if __name__ == "__main__":
    main()
