"""The loader beside decord under CityWalker's sampler, and training with and without cached features.

python -m benchmarks.loader FOLDER [--minutes 2]
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness.command import wildnav, wildnav_model
from wildnav_model.data.dataset import Dataset, Episodes
from wildnav_model.data.images import ImageSource
from wildnav_model.data.loader import PAST, PAST_AND_FUTURE, Loader
from wildnav_model.data.sampler import Sampler

FPS, SIZE, BATCH, EPOCHS = 30, (640, 360), 16, 10


def decord_rate(videos: list[Path], frames: int) -> float:
    """A window every five seconds, shuffled within its clip, from one open reader."""
    import decord

    start, samples = time.process_time(), 0
    for video in videos:
        reader = decord.VideoReader(str(video), num_threads=1)
        for second in np.random.default_rng(0).permutation(range(0, len(reader) // FPS - 15, 5)):
            images = torch.from_numpy(reader.get_batch([FPS * (second + k) for k in range(frames)]).asnumpy())
            assert images.shape == (frames, SIZE[1], SIZE[0], 3)
            samples += 1
    return samples / (time.process_time() - start)


def loader_rate(location: Path, offsets: range) -> float:
    """Each epoch has a new reader, so that it reads everything once, as it must on a large dataset."""
    start, samples = time.process_time(), 0
    dataset = Dataset.open(str(location))
    episodes = Episodes.of(dataset.shards)
    for seed in range(3):
        sampler = Sampler([len(episodes)], [1], seed, BATCH)
        keys = [[sampler[at + k] for k in range(BATCH)] for at in range(0, len(episodes) - BATCH + 1, BATCH)]
        for batch in Loader([episodes], dataset.task, ImageSource(SIZE), offsets).batches(keys):
            assert batch.images.shape == (BATCH, len(offsets), 3, SIZE[1], SIZE[0])
            samples += BATCH
    return samples / (time.process_time() - start)


def training_cpu_s(folder: Path, cached: bool) -> float:
    """The whole command, from an empty cache."""
    scratch = folder / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    settings = scratch / "settings.yaml"
    settings.write_text(f"training: {{epochs: {EPOCHS}, least_steps: 1, cache_features: {cached}}}")
    options = "--config", settings, "--cache", scratch / "cache", "--out", scratch / "run"
    return wildnav_model("train", folder / "dataset", "--recipe", "citywalker-small", *options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the clips and their dataset between runs")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--no-training", action="store_true")
    args = parser.parse_args()
    clips, dataset = args.folder / "clips", args.folder / "dataset"
    if not (clips / "manifest.csv").exists():
        wildnav("simulate", "--out", clips, "--minutes", args.minutes, "--split", "train")
    wildnav("build", clips / "manifest.csv", "--out", dataset, "--no-detect", "--keep-faces")
    torch.set_num_threads(1)
    for offsets in PAST, PAST_AND_FUTURE:
        theirs, ours = decord_rate(sorted(clips.glob("*.mp4")), len(offsets)), loader_rate(dataset, offsets)
        print(f"{len(offsets)} images: {ours:.0f} samples a CPU-second, decord {theirs:.1f}: {ours / theirs:.1f}x")
    if not args.no_training:
        cached, plain = (training_cpu_s(args.folder, cached) for cached in (True, False))
        print(f"{EPOCHS} epochs: {cached:.0f} CPU-s with the cache, {plain:.0f} without: {plain / cached:.1f}x")


if __name__ == "__main__":
    main()
