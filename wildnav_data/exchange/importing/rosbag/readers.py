"""Opens a bag of any kind, and decodes each connection by its own definition.

rosbags' AnyReader checks every topic's definition as it opens a bag, so one bad topic would hide all the others.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinition, MessageDefinitionFormat
from rosbags.rosbag2.storage_mcap import McapReader, Schema, skip_sized
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype
from rosbags.typesys.store import Typestore

MCAP_MAGIC = b"\x89MCAP0\r\n"
MCAP_FOOTER_BYTES = 37
IDL_SEPARATOR = "=" * 80 + "\nIDL: "


class _Schemas(dict[int, Schema]):
    """As McapReader knows them: ROS 1's in the terms of ROS 2, and other frameworks' without a definition."""

    def __setitem__(self, key: int, schema: Schema) -> None:
        if schema.encoding == "ros1msg":
            schema = schema._replace(name=normalize_msgtype(schema.name), encoding="ros2msg")
        elif schema.encoding not in ("ros2msg", "ros2idl", "omgidl"):
            schema = schema._replace(encoding="")
        super().__setitem__(key, schema)


class _Mcap(McapReader):
    """McapReader refuses every profile but ROS 2's, though the container is the same."""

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
    """The standard definition stands in for an unusable one. Bags from before ROS 2 Iron hold none at all."""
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
