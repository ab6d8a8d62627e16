"""A trajectory as a CSV file."""

from pathlib import Path

from wildnav_data.io.store import Store
from wildnav_data.reconstruct.trajectory import Segment

HEADER = b"t,x,y,yaw,segment\n"


def is_replaceable(out: Path) -> bool:
    """Swapped arguments must not cost a video, nor a slip a manifest or a file of true poses."""
    if not out.is_file():
        return not out.exists()
    with out.open("rb") as file:
        return file.read(len(HEADER)) in (HEADER, b"")


def write_poses(segments: list[Segment], out: Path) -> float:
    """Returns the seconds that the segments cover."""
    store, part = Store.at(str(out.parent)), f".{out.name}.part"
    with store.create(part) as file:
        file.write(HEADER)
        for index, segment in enumerate(segments):
            for pose in zip(segment.t, segment.x, segment.y, segment.yaw, strict=True):
                file.write(b"%.6f,%.6f,%.6f,%.6f,%d\n" % (*pose, index))
    store.move(part, out.name)
    return float(sum(segment.t[-1] - segment.t[0] for segment in segments))
