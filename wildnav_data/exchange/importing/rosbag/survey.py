"""Reads the times of a bag's images and the camera's path, in one pass."""

from array import array
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wildnav_data.exchange.importing.options import BagOptions, Rig
from wildnav_data.exchange.importing.recording import Survey, keys_by_second
from wildnav_data.exchange.importing.rosbag.messages import encoding_of, image_of, in_order, lens_of, stamp_ns
from wildnav_data.exchange.importing.rosbag.reader import TRANSFORMS, Topics, is_static
from wildnav_data.exchange.importing.rosbag.tf import Link, Tree, frame_name
from wildnav_data.exchange.importing.transforms import body_from_camera, camera_path
from wildnav_data.video.images import UNREADABLE
from wildnav_data.video.info import MAX_DURATION_S, MAX_HOURS, check_size
from wildnav_data.video.manifest import CAMERA_HEIGHT_RANGE_M
from wildnav_format.camera import Lens
from wildnav_format.errors import SourceError

OPTICAL_FROM_BODY = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
GROUND_FRAME = "base_footprint"
"""The only frame that convention puts at ground level; base_link is anywhere on the chassis."""
MAX_CLOCK_DIFFERENCE_S = 2.0
BY_OPTION = "--camera-forward (0 if the poses are the camera's own) and its kin"


@dataclass(slots=True)
class _Log:
    image_keys: array = field(default_factory=lambda: array("q"))
    """Each image's arrival and stamp in turn, in nanoseconds."""
    poses: Link = field(default_factory=Link)
    tree: Tree = field(default_factory=Tree)


def survey_bag(topics: Topics, options: BagOptions, rig: Rig) -> Survey:
    image_topic, pose_topic = topics.image(options.image_topic), topics.pose(options.pose_topic)
    width, height = _size_px(topics, image_topic)
    check_size(width, height)
    if rig.fov_deg:
        lens = Lens.from_fov(width / height, rig.fov_deg)
    else:
        info = topics.first(topics.camera_info(options.camera_info_topic, image_topic))
        lens = lens_of(info, (width, height), is_rectified="rect" in image_topic.replace("/", "_").split("_"))
    camera = frame_name(topics.first(image_topic).header.frame_id)
    log = _read(topics, image_topic, pose_topic)

    keys = np.reshape(log.image_keys, (-1, 2))
    keys = keys[in_order(keys[:, 1] / 1e9)]
    if len(keys) < 2:
        raise SourceError(f"fewer than two images of {image_topic} have header stamps of their own; record it again")
    arrival_s, image_s = keys.T / 1e9
    period_s = float(np.median(np.diff(image_s)))
    duration_s = round(float(image_s[-1] - image_s[0]) + period_s, 3)
    if duration_s > MAX_DURATION_S:
        raise SourceError(f"its stamps span more than {MAX_HOURS} hours; if its clock was set, cut the bag there")

    if pose_topic in topics.of(TRANSFORMS):
        base = frame_name(options.base_frame or "base_link") if rig.has_mount else camera
        link, world_from_base = _from_tree(log.tree, options.world_frame, base)
    else:
        base = frame_name(options.base_frame or getattr(topics.first(pose_topic), "child_frame_id", ""))
        link, world_from_base = log.poses, log.poses.at(log.poses.times)
    if len(pose_s := link.times) < 2:
        raise SourceError(f"fewer than two poses of {pose_topic} are valid and have header stamps; give --pose-topic")
    offset_s = float(np.median(link.clock_at(arrival_s) - image_s))
    if options.pose_offset_s is None and abs(offset_s) > MAX_CLOCK_DIFFERENCE_S:
        raise SourceError(
            f"{image_topic} and {pose_topic} seem to be stamped by clocks {abs(offset_s):,.1f} s apart; "
            f"give --pose-offset={-offset_s:.3f}, or 0 if one of them only arrives late"
        )
    world_from_camera = _mounted(world_from_base, pose_s, log.tree, base, camera, rig)
    return Survey(
        path=camera_path(pose_s - image_s[0] + (options.pose_offset_s or 0), world_from_camera),
        lens=lens,
        camera_height_m=rig.camera_height_m or _height_m(log.tree, camera, pose_s),
        size_px=(width, height),
        fps=1 / period_s,
        duration_s=duration_s,
        keys=keys_by_second(image_s - image_s[0], keys, duration_s),
        image_t=(image_s - image_s[0]).tolist(),
        image_keys=keys.tolist(),
    )


def _size_px(topics: Topics, image_topic: str) -> tuple[int, int]:
    for _, _, message in topics.messages([image_topic]):
        try:
            return image_of(message).size
        except UNREADABLE:
            continue
    encoding = encoding_of(topics.first(image_topic))
    raise SourceError(f"no image of {image_topic} ({encoding}) can be decoded; republish it as rgb8 or JPEG")


def _read(topics: Topics, image_topic: str, pose_topic: str) -> _Log:
    log, transforms = _Log(), topics.of(TRANSFORMS)
    for topic, arrival_ns, message in topics.messages(sorted({image_topic, pose_topic, *transforms})):
        if topic == image_topic:
            log.image_keys.extend((arrival_ns, stamp_ns(message.header)))
        elif topic in transforms:
            log.tree.add(message, arrival_ns, is_static(topic))
        else:
            log.poses.add(message.header, arrival_ns, *_position_and_turn(message))
    return log


def _position_and_turn(message: Any) -> tuple[Any, Any]:
    if hasattr(message, "transform"):
        return message.transform.translation, message.transform.rotation
    pose = getattr(message.pose, "pose", message.pose)  # from inside its covariance
    return pose.position, pose.orientation


def _from_tree(tree: Tree, given_world: str | None, base: str) -> tuple[Link, np.ndarray]:
    """The link that moves most often, and the poses at its times. `odom` drifts but, unlike `map`, never jumps."""
    above = tree.ancestors(base, given_world or "odom")
    world = frame_name(given_world or above[-1])
    moving = [link for links in tree.route(world, base) or () for link in links if not link.is_fixed]
    if not moving:
        raise SourceError(
            f"no moving transform joins '{base}' to '{world}'; give --pose-topic, --world-frame, or --base-frame "
            f"with {BY_OPTION}. Its frames are: {', '.join(tree.names)}"
        )
    densest = max(moving, key=lambda link: len(link.times))
    world_from_base = tree.lookup(world, base, densest.times)
    assert world_from_base is not None
    return densest, world_from_base


def _mounted(world_from_base: np.ndarray, t: np.ndarray, tree: Tree, base: str, camera: str, rig: Rig) -> np.ndarray:
    """world_from_camera, with body axes."""
    if rig.has_mount:
        return _with_body_axes(world_from_base, base) @ body_from_camera(rig)
    if not base:
        raise SourceError(f"its poses do not say which frame they are of; give --base-frame, or {BY_OPTION}")
    if (base_from_camera := tree.lookup(base, camera, t)) is None:
        raise SourceError(
            f"no transform joins its camera '{camera}' to '{base}'; give the mount as {BY_OPTION}. "
            f"Its frames are: {', '.join(tree.names) or 'none'}"
        )
    return _with_body_axes(world_from_base @ base_from_camera, camera)


def _with_body_axes(world_from_frame: np.ndarray, name: str) -> np.ndarray:
    """Converts an optical frame, whose y points down, to body axes. Drivers stamp images with either kind."""
    is_optical = "optical" in name or np.nanmedian(world_from_frame[:, 2, 1]) < -0.3
    return world_from_frame @ OPTICAL_FROM_BODY if is_optical else world_from_frame


def _height_m(tree: Tree, camera: str, t: np.ndarray) -> float:
    ground_from_camera = tree.lookup(GROUND_FRAME, camera, t)
    height_m = np.nan if ground_from_camera is None else float(np.nanmedian(ground_from_camera[:, 2, 3]))
    if not CAMERA_HEIGHT_RANGE_M[0] <= height_m <= CAMERA_HEIGHT_RANGE_M[1]:
        raise SourceError(f"its TF does not put the camera above a {GROUND_FRAME} frame; give --camera-height")
    return height_m
