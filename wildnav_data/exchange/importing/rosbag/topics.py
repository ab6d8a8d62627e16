"""Which of a bag's topics hold the pictures, the poses and the calibration."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rosbags.interfaces import Connection

from wildnav_data.exchange.importing.recording import Keys
from wildnav_data.exchange.importing.rosbag.images import is_depth
from wildnav_data.exchange.importing.rosbag.readers import Reader, decode
from wildnav_data.exchange.importing.rosbag.stamps import stamp_ns
from wildnav_format.errors import SourceError

IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
POSES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
)
TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
CAMERA_INFO = ("sensor_msgs/msg/CameraInfo",)
KNOWN = (*IMAGES, *POSES, *TRANSFORMS, *CAMERA_INFO)
FEWEST_POSES = 10
"""A topic with fewer holds goals or initial poses, and no path."""


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except SourceError:
        raise
    except Exception as error:  # those of rosbags, SQLite and three decompressors have no common base
        raise SourceError(
            f"it cannot be read as a bag ({error}); copy it again, or reindex it if the recording was cut off"
        ) from None


class Topics:
    """A topic has a connection for each publisher, and their types can differ."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._all: dict[str, list[Connection]] = defaultdict(list)
        for connection in sorted(reader.connections, key=lambda connection: connection.topic):
            if connection.msgcount:
                self._all[connection.topic].append(connection)

    def of(self, kinds: tuple[str, ...]) -> list[str]:
        return [name for name, connections in self._all.items() if any(one.msgtype in kinds for one in connections)]

    def messages(self, names: list[str]) -> Iterator[tuple[str, int, Any]]:
        """Each with its topic and its time of arrival in nanoseconds."""
        with reading():
            for connection, arrival_ns, raw in self._reader.messages(self._readable(names)):
                yield connection.topic, arrival_ns, _decoded(connection, raw)

    def keyed(self, name: str, keys: Keys) -> Iterator[tuple[int, Any]]:
        """Each second's message, found by its arrival and its stamp. Those between are not unpacked."""
        seconds = {tuple(key): second for second, key in keys.items()}
        arrivals_ns, last = {arrival_ns for arrival_ns, _ in seconds}, -1
        window = min(arrivals_ns), max(arrivals_ns) + 1
        with reading():
            for connection, arrival_ns, raw in self._reader.messages(self._readable([name]), *window):
                if arrival_ns in arrivals_ns:
                    message = _decoded(connection, raw)
                    if (second := seconds.get((arrival_ns, stamp_ns(message.header)), -1)) > last:
                        last = second
                        yield second, message

    def first(self, name: str) -> Any:
        return next(self.messages([name]))[2]

    def image(self, given: str | None) -> str:
        found = [name for name in self.of(IMAGES) if _is_named(name, given) and not is_depth(self.first(name))]
        if not given:  # a camera that was recorded both raw and compressed is one camera
            found = [name for name in found if name.removesuffix("/compressed") not in set(found) - {name}]
        return self._choose(given, found, "colour or grey images", "--image-topic")

    def pose(self, given: str | None) -> str:
        """A topic of transforms stands for the whole TF tree."""
        moving = [name for name in self.of(TRANSFORMS) if not is_static(name)]
        paths = [name for name in self.of(POSES) if self._count(name) >= FEWEST_POSES]
        found = paths if len(paths) == 1 and not given else paths + moving
        return self._choose(given, found, "poses", "--pose-topic")

    def camera_info(self, given: str | None, image: str) -> str:
        """By convention it lies beside its image, and has the same frame."""
        found = self.of(CAMERA_INFO)
        if not given:
            beside = f"{image.removesuffix('/compressed').rpartition('/')[0]}/camera_info"
            frame = self.first(image).header.frame_id
            found = [beside] if beside in found else [one for one in found if self.first(one).header.frame_id == frame]
        return self._choose(given, found, f"camera_info for {image}", "--camera-info-topic", " or --fov")

    def _choose(self, given: str | None, found: list[str], what: str, option: str, otherwise: str = "") -> str:
        named = [name for name in found if _is_named(name, given)]
        if len(named) == 1:
            return named[0]
        if named:
            raise SourceError(f"it has several topics of {what}; give one as {option}:{self._listed(named)}")
        lack = f"{given} is not one of its topics of {what}" if given else f"it has no topic of {what}"
        raise SourceError(f"{lack}; give {option}{otherwise}. Its topics are:{self._listed(list(self._all))}")

    def _listed(self, names: list[str]) -> str:
        kinds = {name: " and ".join(sorted({one.msgtype for one in self._all[name]})) for name in names}
        return "".join(f"\n  {name} ({kinds[name]}, {self._count(name):,})" for name in names)

    def _count(self, name: str) -> int:
        return sum(connection.msgcount for connection in self._all[name])

    def _readable(self, names: list[str]) -> list[Connection]:
        return [connection for name in names for connection in self._all[name] if connection.msgtype in KNOWN]


def _decoded(connection: Connection, raw: bytes) -> Any:
    try:
        return decode(connection, raw)
    except Exception as error:  # the generated decoders raise whatever the bytes lead them to
        raise SourceError(
            f"a message of {connection.topic} is no {connection.msgtype} ({error}); "
            "copy the bag again, or filter that topic out of it"
        ) from None


def _is_named(name: str, given: str | None) -> bool:
    return given is None or name.lstrip("/") == given.lstrip("/")


def is_static(topic: str) -> bool:
    return topic.endswith("tf_static")
