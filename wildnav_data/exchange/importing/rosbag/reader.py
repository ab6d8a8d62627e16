"""Opens a bag of any kind, picks its topics of images, poses and calibration, and decodes their messages.

Each connection is decoded by its own definition. rosbags' AnyReader checks every topic's definition as it opens a bag,
so one bad topic would hide all the others.
"""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinition, MessageDefinitionFormat
from rosbags.rosbag2.storage_mcap import McapReader, Schema, skip_sized
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype
from rosbags.typesys.store import Typestore

from wildnav_data.exchange.importing.recording import Keys
from wildnav_data.exchange.importing.rosbag.messages import is_depth, stamp_ns
from wildnav_format.errors import SourceError

MCAP_MAGIC = b"\x89MCAP0\r\n"
MCAP_FOOTER_BYTES = 37
IDL_SEPARATOR = "=" * 80 + "\nIDL: "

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
MIN_POSES = 10
"""A topic with fewer holds goals or initial poses, and no path."""


class _Schemas(dict[int, Schema]):
    """Schemas that McapReader accepts: ROS 1's in the terms of ROS 2, and other frameworks' without a definition."""

    def __setitem__(self, key: int, schema: Schema) -> None:
        if schema.encoding == "ros1msg":
            schema = schema._replace(name=normalize_msgtype(schema.name), encoding="ros2msg")
        elif schema.encoding not in ("ros2msg", "ros2idl", "omgidl"):
            schema = schema._replace(encoding="")
        super().__setitem__(key, schema)


class _Mcap(McapReader):
    """Reads MCAP files of any profile. McapReader refuses all but ROS 2's, though the container is the same."""

    def _open(self) -> None:
        file, self.schemas = self.bio, _Schemas()
        assert file
        if file.read(len(MCAP_MAGIC) + 1)[:-1] != MCAP_MAGIC:
            raise ValueError("it does not begin as an MCAP file does")
        skip_sized(file)
        self.data_start, footer_start = file.tell(), file.seek(-MCAP_FOOTER_BYTES, os.SEEK_END)
        if not (footer := file.read()).endswith(MCAP_MAGIC):
            raise ValueError("its end is missing")
        summary_start = int.from_bytes(footer[9:17], "little")
        self.data_end = summary_start or footer_start
        if summary_start:
            self.read_index()
        if not (self.statistics and self.schemas):
            self.meta_scan()
        assert self.statistics
        counts = self.statistics.channel_message_counts
        self.connections = [one._replace(msgcount=counts.get(one.id, 0)) for one in self.connections]


Reader = rosbag1.Reader | rosbag2.Reader | _Mcap


@contextlib.contextmanager
def open_bag(path: Path) -> Iterator[Reader]:
    kinds: dict[str, Callable[[Path], Reader]] = {".bag": rosbag1.Reader, ".mcap": _Mcap}
    reader = (rosbag2.Reader if path.is_dir() else kinds.get(path.suffix, rosbag2.Reader))(path)
    reader.open()
    with contextlib.closing(reader):
        yield reader


def decode(connection: Connection, raw: bytes) -> Any:
    is_ros1 = getattr(connection.ext, "serialization_format", "ros1") == "ros1"
    types = _types(connection.msgtype, connection.msgdef, is_ros1)
    return (types.deserialize_ros1 if is_ros1 else types.deserialize_cdr)(raw, connection.msgtype)


@functools.lru_cache(maxsize=64)
def _types(name: str, definition: MessageDefinition, is_ros1: bool) -> Typestore:
    """The types of a definition, or the standard ones if it is unusable. Bags from before ROS 2 Iron hold none."""
    with contextlib.suppress(TypesysError, KeyError):
        if definition.data.strip():
            types = get_typestore(Stores.EMPTY)
            if definition.format == MessageDefinitionFormat.MSG:
                types.register(get_types_from_msg(definition.data, name))
            else:
                parts = [part.partition("\n")[2] for part in definition.data.split(IDL_SEPARATOR)[1:]]
                for part in parts or [definition.data]:
                    types.register(get_types_from_idl(part))
            types.get_msgdef(name)  # fails if a type that it refers to is not defined
            return types
    types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    if name not in types.fielddefs:  # of what is read, only ROS 1's two names for TF
        types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return types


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
    """A bag's topics. Each has a connection for every publisher, and their types can differ."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._all: dict[str, list[Connection]] = defaultdict(list)
        for connection in sorted(reader.connections, key=lambda connection: connection.topic):
            if connection.msgcount:
                self._all[connection.topic].append(connection)

    def of(self, kinds: tuple[str, ...]) -> list[str]:
        return [name for name, connections in self._all.items() if any(one.msgtype in kinds for one in connections)]

    def messages(self, names: list[str]) -> Iterator[tuple[str, int, Any]]:
        """Yields (topic, arrival time in nanoseconds, message)."""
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

    def image(self, asked: str | None) -> str:
        found = [name for name in self.of(IMAGES) if _is_named(name, asked) and not is_depth(self.first(name))]
        if not asked:  # a camera that was recorded both raw and compressed is one camera
            found = [name for name in found if name.removesuffix("/compressed") not in set(found) - {name}]
        return self._choose(asked, found, "colour or grey images", "--image-topic")

    def pose(self, asked: str | None) -> str:
        """The pose topic. A topic of transforms stands for the whole TF tree."""
        moving = [name for name in self.of(TRANSFORMS) if not is_static(name)]
        paths = [name for name in self.of(POSES) if self._count(name) >= MIN_POSES]
        found = paths if len(paths) == 1 and not asked else paths + moving
        return self._choose(asked, found, "poses", "--pose-topic")

    def camera_info(self, asked: str | None, image: str) -> str:
        """The CameraInfo topic, which by convention lies beside its image topic and has the same frame."""
        found = self.of(CAMERA_INFO)
        if not asked:
            beside = f"{image.removesuffix('/compressed').rpartition('/')[0]}/camera_info"
            frame = self.first(image).header.frame_id
            found = [beside] if beside in found else [one for one in found if self.first(one).header.frame_id == frame]
        return self._choose(asked, found, f"camera_info for {image}", "--camera-info-topic", " or --fov")

    def _choose(self, asked: str | None, found: list[str], what: str, option: str, otherwise: str = "") -> str:
        named = [name for name in found if _is_named(name, asked)]
        if len(named) == 1:
            return named[0]
        if named:
            raise SourceError(f"it has several topics of {what}; give one as {option}:{self._listed(named)}")
        lack = f"{asked} is not one of its topics of {what}" if asked else f"it has no topic of {what}"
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


def _is_named(name: str, asked: str | None) -> bool:
    return asked is None or name.lstrip("/") == asked.lstrip("/")


def is_static(topic: str) -> bool:
    return topic.endswith("tf_static")
