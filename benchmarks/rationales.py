"""Random episodes beside their rationales, for reading: python -m benchmarks.rationales DATASET FOLDER"""

import argparse
import random
from pathlib import Path

import cv2
import numpy as np
import pyarrow.dataset as ds

from wildnav_format.images import decode_jpeg

SECONDS = (-2, 0, 2, 5)
WIDTH_PX, ROWS = 480, 5


def strip(dataset: Path, episode: dict, number: int) -> np.ndarray:
    seconds = [episode["t"] + offset for offset in SECONDS]
    frames = ds.dataset(dataset / f"frames/{episode['video_id']}.parquet").to_table(filter=ds.field("t").isin(seconds))
    images = [decode_jpeg(image["bytes"]) for image in frames["image"].to_pylist()]
    height_px = round(WIDTH_PX * images[0].shape[0] / images[0].shape[1])
    joined = np.hstack([cv2.resize(image, (WIDTH_PX, height_px), interpolation=cv2.INTER_AREA) for image in images])
    return cv2.putText(joined, f"{number} now", (WIDTH_PX + 5, 25), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255, 0, 0), 2)


def main(dataset: Path, folder: Path, count: int, seed: int, without: list[str]) -> None:
    rows = ds.dataset(dataset / "episodes").to_table().sort_by("episode_id").to_pylist()
    drawn = random.Random(seed).sample([row for row in rows if Path(row["source"]).stem not in without], count)
    drawn.sort(key=lambda row: row["episode_id"])
    folder.mkdir(parents=True, exist_ok=True)
    for start in range(0, count, ROWS):
        sheet = np.vstack([strip(dataset, row, n) for n, row in enumerate(drawn[start : start + ROWS], start)])
        cv2.imwrite(str(folder / f"{start:02}.png"), sheet[..., ::-1])
    for number, row in enumerate(drawn):
        print(f"{number}. {Path(row['source']).stem} at {row['t']} s\n{row['rationale_text']}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=f"Each row of a sheet shows the seconds {SECONDS} of an episode.")
    parser.add_argument("dataset", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--without", nargs="*", default=[], help="names of clips to leave out")
    main(**vars(parser.parse_args()))
