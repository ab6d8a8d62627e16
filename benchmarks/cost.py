"""CPU cost on the tours beside the peers, in one run: python -m benchmarks.cost"""

import shutil
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
import pycolmap

from benchmarks.harness.command import clips, wildnav
from wildnav_data.video.decode import decode
from wildnav_data.video.probe import probe
from wildnav_format.camera import Lens
from wildnav_sim.encode import write_video

REPEATS = 3
"""Of our commands, which are over in seconds and so vary far more than the peers."""


def timed(work, *arguments) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def frames(video: Path):
    with av.open(str(video)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        yield from container.decode(video=0)


def decode_alone(video: Path) -> None:
    for _ in frames(video):
        pass


def split(video: Path, scratch: Path) -> None:
    """What CityWalker's `ffmpeg -c:v libx264 -an` does to make a clip: x264 at its defaults."""
    with av.open(str(video)) as source, av.open(str(scratch / "split.mp4"), "w") as out:
        original = source.streams.video[0]
        stream = out.add_stream("libx264", original.base_rate, {"threads": "1"})
        stream.codec_context.width, stream.codec_context.height = (
            original.codec_context.width,
            original.codec_context.height,
        )
        for index, frame in enumerate(frames(video)):
            frame.pts, frame.time_base, frame.pict_type = index, 1 / original.base_rate, 0
            out.mux(stream.encode(frame))
        out.mux(stream.encode())


def match(video: Path, fov_deg: float, work: Path) -> None:
    """5 fps, 640 px, the reference's focal length, sequential matching."""
    (work / "images").mkdir(parents=True)
    info = probe(video)
    for index, frame in enumerate(decode(video, info, 0, info.duration_s, 5)):
        cv2.imwrite(str(work / f"images/{index:05}.jpg"), (rgb := frame.rgb(640))[..., ::-1])
    height, width = rgb.shape[:2]
    focal_px = Lens.from_fov(width / height, fov_deg).focal * np.hypot(width, height) / 2
    reader = {"camera_model": "SIMPLE_PINHOLE", "camera_params": f"{focal_px},{width / 2},{height / 2}"}
    one_thread = {"num_threads": 1}
    pycolmap.extract_features(
        work / "db", work / "images", camera_mode="SINGLE", reader_options=reader, extraction_options=one_thread
    )
    pycolmap.match_sequential(work / "db", matching_options=one_thread)


def colmap(video: Path, fov_deg: float, work: Path) -> float:
    """With the faster of its two mappers. The second is stopped as soon as it has lost."""
    matching_s = timed(match, video, fov_deg, work)
    paths = work / "db", work / "images", work / "model"
    global_s = timed(pycolmap.global_mapping, *paths, {"num_threads": 1})
    limit = {"num_threads": 1, "max_runtime_seconds": int(2 * global_s) + 1}
    incremental_s = timed(pycolmap.incremental_mapping, *paths, limit)
    shutil.rmtree(work)
    return matching_s + min(global_s, incremental_s)


def ours(scratch: Path, video: Path) -> np.ndarray:
    """`track --no-detect` and `build`, each from an empty cache."""
    work, costs = scratch / "ours", []
    for call in (
        ["track", video, "--no-detect", "--out", work / "poses.csv"],
        ["build", video, "--out", work / "data"],
    ):
        costs.append(wildnav(*call, "--cache", work / "cache"))
        shutil.rmtree(work)
    return np.array(costs)


def main(scratch: Path) -> None:
    pycolmap.logging.minloglevel = 2
    tours = {video: float(row["fov_deg"]) for video, row in clips("posed").items() if not row["camera_height_m"]}
    first = next(iter(tours))
    write_video(scratch / "moment.mp4", (frame.rgb(160) for frame in decode(first, probe(first), 0, 0.5, 10)), 10)
    print(f"| CPU-s per second | decoding | x264 split | pycolmap | `track --no-detect` | `build` |\n{'|---' * 6}|")
    rows, start_ups = [], []
    for video, fov_deg in tours.items():
        peers = timed(decode_alone, video), timed(split, video, scratch), colmap(video, fov_deg, scratch / "colmap")
        # The system may have dropped our models from memory meanwhile, and reading them again is start-up too.
        ours(scratch, scratch / "moment.mp4")
        repeats = [(ours(scratch, scratch / "moment.mp4"), ours(scratch, video)) for _ in range(REPEATS)]
        start_up, whole = np.mean(repeats, axis=0)
        start_ups.append(start_up)
        rows.append(np.array([*peers, *whole - start_up]) / probe(video).duration_s)
        print(f"| {video.stem} | {' | '.join(f'{cost:.2f}' for cost in rows[-1])} |", flush=True)
    decoding, splitting, peer, track, build = np.sum(rows, axis=0)
    print("\nStart-up, left out above: track {:.1f} CPU-s, build {:.1f} CPU-s".format(*np.mean(start_ups, axis=0)))
    print(f"track: {peer / track:.1f}x cheaper than pycolmap, {track / decoding:.2f}x decoding alone")
    print(f"build: {(splitting + peer) / build:.1f}x cheaper than splitting plus pycolmap")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
