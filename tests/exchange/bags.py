"""The drive as a bag."""

import functools
import math
import struct

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from tests.exchange import drive

START_S = 1_700_000_000
MOUNT = {"forward_m": 0.4, "left_m": 0.1, "yaw_deg": 20}
HEIGHT_M, PITCH_DEG, FOV_DEG = 0.6, 10, 80
IMAGE_DELAY_S = 0.7


@functools.cache
def typestore(is_ros1):
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    if is_ros1:
        for name in "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage":
            store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


class Bag:
    """Collects messages, and writes them in order of arrival. The suffix chooses ROS 1, MCAP or (none) SQLite."""

    def __init__(self, path, seconds=20):
        self.path, self.seconds, self.is_ros1 = path, seconds, path.suffix == ".bag"
        self.store, self.messages = typestore(self.is_ros1), []

    def make(self, kind, *values, **named):
        package, name = kind.split("/")
        return self.store.types[f"{package}/msg/{name}"](*values, **named)

    def header(self, t, frame):
        stamp = self.make("builtin_interfaces/Time", *divmod(round(t * 1e9) + START_S * 10**9, 10**9))
        return self.make("std_msgs/Header", *[0] * self.is_ros1, stamp, frame)

    def transform(self, t, parent, child, position, rotation):
        parts = (
            self.make("geometry_msgs/Vector3", *position),
            self.make("geometry_msgs/Quaternion", *rotation.as_quat()),
        )
        moved = self.make("geometry_msgs/Transform", *parts)
        return self.make("geometry_msgs/TransformStamped", self.header(t, parent), child, moved)

    def times(self, rate_hz, margin_s=0):
        return np.arange(-margin_s * rate_hz, (self.seconds + margin_s) * rate_hz) / rate_hz

    def images(self, topic="/cam/image_raw", frame="cam_optical", clock=lambda t: t, image=drive.image, rate_hz=5):
        for t in self.times(rate_hz):
            header, rgb = self.header(clock(t), frame), image(t)
            if topic.endswith("compressed"):
                data = np.frombuffer(drive.encoded(rgb), np.uint8)
                message = self.make("sensor_msgs/CompressedImage", header, "rgb8; jpeg compressed bgr8", data)
            else:
                height, width, _ = rgb.shape
                message = self.make(
                    "sensor_msgs/Image", header, height, width, "bgr8", 0, 3 * width, rgb[..., ::-1].ravel()
                )
            self.messages.append((t + IMAGE_DELAY_S, topic, message))
        return self

    def depth(self):
        message = self.make("sensor_msgs/Image", self.header(0, "d"), 40, 40, "16UC1", 0, 80, np.zeros(3200, np.uint8))
        self.messages.append((0, "/cam/aligned", message))
        return self

    def camera_info(self):
        focal = drive.WIDTH / 2 / math.tan(math.radians(FOV_DEG / 2))
        matrix = np.array([[focal, 0, drive.WIDTH / 2 - 0.5], [0, focal, drive.HEIGHT / 2 - 0.5], [0, 0, 1]])
        arrays = np.zeros(5), matrix.ravel(), np.eye(3).ravel(), np.pad(matrix, [(0, 0), (0, 1)]).ravel()
        region = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        size = self.header(0, "cam_optical"), drive.HEIGHT, drive.WIDTH
        message = self.make("sensor_msgs/CameraInfo", *size, "plumb_bob", *arrays, 0, 0, region)
        self.messages.append((0, "/cam/camera_info", message))
        return self

    def mount(self, topic="/tf_static", kind="tf2_msgs/TFMessage"):
        turned = Rotation.from_euler("ZY", [MOUNT["yaw_deg"], PITCH_DEG], degrees=True)
        links = [
            ("base_footprint", "base_link", (0, 0, 0.2), Rotation.identity()),
            ("/base_link", "cam", (MOUNT["forward_m"], MOUNT["left_m"], HEIGHT_M - 0.2), turned),
            ("cam", "cam_optical", (0, 0, 0), Rotation.from_quat([-0.5, 0.5, -0.5, 0.5])),
        ]
        for t in [-1] if topic == "/tf_static" else self.times(0.5):
            message = self.make(kind, [self.transform(t, *link) for link in links])
            self.messages.append((t, topic, message))
        return self

    def poses(self, topic="/odom", clock=lambda t: t, rate_hz=10):
        for t in self.times(rate_hz, margin_s=1) + 0.03:
            x, y, yaw = map(float, drive.pose(t))
            rotation, header = Rotation.from_euler("z", yaw), self.header(clock(t), "odom")
            parts = (
                self.make("geometry_msgs/Point", x, y, 0),
                self.make("geometry_msgs/Quaternion", *rotation.as_quat()),
            )
            pose = self.make("geometry_msgs/Pose", *parts)
            if topic == "/tf":
                # The map is corrected by a metre each second, which the path must not show.
                correction = self.transform(t, "map", "odom", (math.floor(t), 0, 0), Rotation.identity())
                moved = self.transform(clock(t), "odom", "base_footprint", (x, y, 0), rotation)
                message = self.make("tf2_msgs/TFMessage", [correction, moved])
            elif "odom" in topic:
                twist = self.make("geometry_msgs/Twist", *[self.make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
                pose = self.make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
                twist = self.make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
                message = self.make("nav_msgs/Odometry", header, "base_footprint", pose, twist)
            else:
                message = self.make("geometry_msgs/PoseStamped", header, pose)
            self.messages.append((t + 0.01, topic, message))
        return self

    def write(self, definitions=None):
        """`definitions` has, by topic, what a ROS 1 connection declares in place of the truth."""
        if self.is_ros1:
            writer, serialize = rosbag1.Writer(self.path), self.store.serialize_ros1
        else:
            plugin = rosbag2.StoragePlugin["MCAP" if self.path.suffix == ".mcap" else "SQLITE3"]
            writer = rosbag2.Writer(self.path.with_suffix(""), version=8, storage_plugin=plugin)
            serialize = self.store.serialize_cdr
        connections = {}
        with writer:
            for arrival_s, topic, message in sorted(self.messages, key=lambda one: one[0]):
                if (key := (topic, message.__msgtype__)) not in connections:
                    declared = (definitions or {}).get(topic, {"typestore": self.store})
                    connections[key] = writer.add_connection(*key, **declared)
                arrival_ns = round(arrival_s * 1e9) + START_S * 10**9
                writer.write(connections[key], arrival_ns, serialize(message, message.__msgtype__))
        return self.path.with_suffix("") / self.path.name if self.path.suffix == ".mcap" else self.path


def as_ros1_mcap(path):
    """What `mcap convert` makes of a ROS 1 bag, by the specification, with a channel of JSON beside its own."""

    def text(value):
        return struct.pack("<I", len(value.encode())) + value.encode()

    def record(code, *parts):
        return struct.pack("<BQ", code, sum(map(len, parts))) + b"".join(parts)

    def channel(number, topic, encoding, *schema):
        key = struct.pack("<H", number + 1)
        return record(3, key, *map(text, schema)) + record(4, key, key, text(topic), text(encoding), bytes(4))

    magic = b"\x89MCAP0\r\n"
    records = [magic, record(1, text("ros1"), text("")), channel(99, "/notes", "json", "Note", "jsonschema", "{}")]
    with rosbag1.Reader(path) as reader:
        for one in reader.connections:
            records.append(
                channel(one.id, one.topic, "ros1", one.msgtype.replace("/msg/", "/"), "ros1msg", one.msgdef.data)
            )
        for one, arrival_ns, raw in reader.messages():
            records.append(record(5, struct.pack("<HIQQ", one.id + 1, 0, arrival_ns, arrival_ns), raw))
    path.with_suffix(".mcap").write_bytes(b"".join([*records, record(15, bytes(4)), record(2, bytes(20)), magic]))
    return path.with_suffix(".mcap")
