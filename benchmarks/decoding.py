"""CPU cost of reading videos as a build does, beside plain decoding: python -m benchmarks.decoding VIDEO..."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av

from wildnav_data.video.decode import decode
from wildnav_data.video.identity import content_id
from wildnav_data.video.probe import probe

PARTS = ("id", "probe", "decode", "grey", "rgb")


def measure(path: Path) -> str:
    cpu_s: dict[str, float] = defaultdict(float)

    @contextmanager
    def timed(part: str) -> Iterator[None]:
        start = time.process_time()
        yield
        cpu_s[part] += time.process_time() - start

    with timed("id"):
        content_id(path)
    with timed("probe"):
        info = probe(path)
    with timed("plain"), av.open(str(path)) as container:
        stream = container.streams[info.track.index]
        stream.codec_context.thread_count = 1
        for _ in container.decode(stream):
            pass
    with timed("decode"):
        for frame in decode(path, info, 0, info.duration_s, 10):
            with timed("grey"):
                frame.grey(512, round(512 * info.height / info.width))
            if frame.seconds:
                with timed("rgb"):
                    frame.rgb(640)
    cpu_s["decode"] -= cpu_s["grey"] + cpu_s["rgb"]
    shares = [cpu_s[part] / cpu_s["plain"] for part in PARTS]
    cells = [path.name, f"{1000 * cpu_s['plain'] / info.duration_s:.0f}", *(f"{x:.2f}" for x in [*shares, sum(shares)])]
    return " | ".join(cells)


if __name__ == "__main__":
    print(" | ".join(["video", "plain, ms per second", *PARTS, "all"]))
    for argument in sys.argv[1:]:
        print(measure(Path(argument)))
