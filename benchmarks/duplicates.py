"""The figures in docs/benchmarks.md: python -m benchmarks.duplicates copies|walks|index [SIZE]

copies [CLIPS]  edited and re-encoded copies of the real footage, and all pairs of different clips
walks [TOWNS]   other walks down the same rendered street
index [HOURS]   looking up and entering one hour of video in a dataset of that many hours
"""

import sys
import tempfile
import time
import tracemalloc
from collections import Counter
from itertools import permutations
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import copies
from benchmarks.harness.command import clips
from benchmarks.harness.editing import player
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dedup import store as signatures
from wildnav_data.dedup.duplicates import Query, find_duplicates
from wildnav_data.dedup.hashes import probes_of
from wildnav_data.dedup.index import Index
from wildnav_data.dedup.thumbnails import HEIGHT, WIDTH, Thumbnails
from wildnav_data.video.decode import decode
from wildnav_data.video.probe import probe
from wildnav_sim.encode import write_video
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

MAX_VIDEO_S = 15
EDITS = {
    "trimmed, 24 fps": (0.35, 24, 1, []),
    "watermarked and graded, 25 fps": (1.45, 25, 1, [copies.watermarked, copies.graded]),
    "black bars, 15 fps": (0.55, 15, 1, [copies.boxed]),
    "mirrored and cropped by 8%, 20 fps": (0.77, 20, 1, [copies.mirrored, copies.cropped]),
    "10% slower": (0.25, 25, 0.9, []),
    "4% faster": (0.25, 30, 1.04, []),
    "10% faster": (0.25, 25, 1.1, []),
    "7% faster, watermarked and graded": (0.6, 25, 1.07, [copies.watermarked, copies.graded]),
}
SEARCHES = {"published": copies.duplicates, "removed": copies.duplicates_of_removed}


def decoded(video):
    info = probe(video)
    return copies.query((frame.t, frame.rgb(128)) for frame in decode(video, info, 0, MAX_VIDEO_S, 10))


def real_copies(folder, count=99):
    found, originals, marked = Counter(), [], []
    for video in [*clips("walks"), *clips("posed"), *clips("tours")][:count]:
        image_at, duration_s = player(video, 384, 30)
        originals.append(decoded(video))
        for name, (trim_s, fps, speed, edits) in EDITS.items():
            frames = copies.edited(image_at, trim_s, min(duration_s, MAX_VIDEO_S) - 0.1, fps / speed, *edits)
            write_video(folder / "copy.mp4", frames, fps)
            copy = decoded(folder / "copy.mp4")
            marked += [copy] * (copies.watermarked in edits and speed == 1)
            for kind, search in SEARCHES.items():
                share = sum(span.end_s - span.start_s for span in search(copy, originals[-1])) / copy.duration_s
                found[name, kind] += share > 0.8
                if share <= 0.8:
                    print(f"  {video.parent.name}/{video.name} {kind}, {name}: {share:.0%}")
    pairs = [*permutations(originals, 2), *permutations(marked, 2)]
    for kind, search in SEARCHES.items():
        for name in EDITS:
            print(f"{kind}, {name}: {found[name, kind]} of {len(originals)} found")
        wrong = sum(bool(search(*pair)) for pair in pairs)
        print(f"{kind}, different clips, plain or watermarked alike: {wrong} of {len(pairs)}")


def rendered_walks(folder, towns=6):
    def seen(walk):
        return copies.query(zip(walk.frame_times, walk.frames(), strict=True))

    fired = Counter()
    for seed in range(20, 20 + towns):  # the thresholds were set on 10 to 17
        people = 0 if seed % 2 else None
        spec = WalkSpec(seed, 15, width=192, height=108, fps=10, speed_mps=1.3, shake_deg=0.08, people_per_100m=people)
        original = seen(Walk.generate(spec))
        for name, walk in copies.other_walks(spec).items():
            other = seen(walk)
            for kind, search in SEARCHES.items():
                fired[kind, name] += bool(search(other, original)) + bool(search(original, other))
    for (kind, name), times in sorted(fired.items()):
        print(f"{kind}, {name}: taken for a duplicate {times} times of {2 * towns}")


def made_hour(rng):
    """Smooth noise that drifts as a street does."""
    noise = rng.normal(0, 1, (3600, HEIGHT * WIDTH)).astype(np.float32)
    images = 128 + 40 * cv2.resize(noise, (HEIGHT * WIDTH, 36000), interpolation=cv2.INTER_CUBIC)
    thumbnails = Thumbnails.of(np.arange(36000) / 10, images.reshape(-1, HEIGHT, WIDTH))
    return Query(thumbnails, np.empty(0, int), 3600.0)


def index_cost(folder, hours=50_000):
    """All hours but one are random keys. Those of real streets collide more often."""
    rng, dataset = np.random.default_rng(0), Dataset.open_or_new(str(folder))
    per_file = signatures.FULL_BYTES // (8 * 3600) + 1
    for first in range(0, hours, per_file):
        ids = np.arange(first, min(first + per_file, hours), dtype=np.uint64)
        rows = np.arange(3600 * len(ids), dtype=np.uint64)
        entries = np.sort(rng.integers(2**32, size=len(rows), dtype=np.uint64) << np.uint64(32) | rows)
        data = Index(ids, 3600 * (ids - ids[0] + 1), entries).pack().tobytes()
        dataset.store.put(f"{signatures.INDEX}/{signatures.index_name(data)}", data, via="part")

    def search(video):
        probes = list(probes_of(video.thumbnails))
        candidates = {
            candidate for index in signatures.unread_indexes(dataset, set()) for candidate in index.candidates(probes)
        }
        spans = find_duplicates(video, candidates, lambda video_id: signatures.read_signature(dataset, video_id), [])
        return f"{sum(span.end_s - span.start_s for span in spans):.0f} s repeated, {len(candidates)} candidates"

    def enter(video):
        with signatures.signing(dataset) as lease:
            signatures.add_signature(dataset, copies.signature(video), lease)
        return f"signature {dataset.store.sizes(signatures.SIGNATURES)[f'{copies.ORIGINAL_ID}.npz'] / 1e6:.1f} MB"

    video = made_hour(rng)
    print(f"{hours:,} hours: index of {sum(signatures.index_files(dataset).values()) / 1e6:,.0f} MB")
    for name, step in ("a new hour", search), ("entering it", enter), ("a copy of it", search):
        started = time.process_time()
        result = step(video)
        print(f"{name}: {time.process_time() - started:.2f} CPU-s; {result}")
    tracemalloc.start()
    search(video)
    print(f"most memory allocated in a search: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    parts = {"copies": real_copies, "walks": rendered_walks, "index": index_cost}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        parts[sys.argv[1]](Path(scratch), *map(int, sys.argv[2:]))
