import math
import sqlite3
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

pytest.importorskip("rosbags")

from tests.exchange import bags, drive
from tests.exchange.bags import MOUNT, Bag
from wildnav_data.exchange.importing.options import BagOptions, Rig
from wildnav_data.exchange.importing.rosbag.bag import find_bags
from wildnav_data.exchange.importing.rosbag.messages import image_of, in_order, lens_of
from wildnav_format.errors import SourceError

CAMERA = {"fov_deg": 70, "camera_height_m": 0.5}


def found(path, rig=None, **options):
    return find_bags(str(path), BagOptions(**options), Rig(**(rig or {})))


def assert_imports_whole(path, out, rig=None, **options):
    drive.assert_is_the_drive(drive.imported(found(path, rig, **options), out), 11, **MOUNT)
    frame = drive.rows(out, "frames")[5]
    assert math.degrees(frame["pitch_rad"]) == pytest.approx(bags.PITCH_DEG)
    assert frame["roll_rad"] == pytest.approx(0, abs=1e-6)
    return drive.rows(out, "videos")[0]


@pytest.mark.parametrize(
    ("name", "image", "frame", "poses", "mount"),
    [
        ("a.bag", "/cam/image_raw", "cam_optical", "/odom", "/tf_static"),
        ("a.bag", "/cam/image_raw/compressed", "/cam", "/tf", "/tf"),
        ("a.mcap", "/cam/image_raw/compressed", "cam_optical", "/tf", "/tf_static"),
        ("a", "/cam/image_raw", "cam", "/odom", "/tf_static"),
    ],
)
def test_a_bag_that_says_everything_needs_no_option(tmp_path, name, image, frame, poses, mount):
    """The images arrive 0.7 s late, so only their stamps give each second its own."""
    path = Bag(tmp_path / name).images(image, frame).depth().camera_info().mount(mount).poses(poses).write()
    video = assert_imports_whole(path, tmp_path / "out")
    assert (video["fov_deg"], video["camera_height_m"]) == pytest.approx((bags.FOV_DEG, bags.HEIGHT_M), abs=1e-3)
    assert (video["backends"]["reconstruct"], video["platform"], video["source"]) == ("rosbag", "robot", name)


def test_a_ros2_bag_without_message_definitions(tmp_path):
    path = Bag(tmp_path / "a").images().camera_info().mount().poses().write()
    with sqlite3.connect(path / "a.db3") as database:
        database.execute("DELETE FROM message_definitions")
    database.close()
    assert_imports_whole(path, tmp_path / "out")


@pytest.mark.parametrize("topic", ["/battery", "/odom"])
@pytest.mark.parametrize("fault", ["stale md5", "empty", "not a definition", "lacks its parts"])
def test_a_bad_definition_costs_nothing(tmp_path, topic, fault):
    bag = Bag(tmp_path / "a.bag").images().camera_info().mount().poses()
    bag.messages.append((0, "/battery", bag.make("std_msgs/Float32", 0.5)))
    true, md5 = bag.store.generate_msgdef(next(one.__msgtype__ for _, name, one in bag.messages if name == topic))
    text = {"stale md5": true, "empty": "", "not a definition": "?!", "lacks its parts": "nowhere/Part part"}[fault]
    path = bag.write({topic: {"msgdef": text, "md5sum": "0" * 32 if fault == "stale md5" else md5}})
    assert_imports_whole(path, tmp_path / "out")


def test_a_message_that_is_not_what_it_is_declared_to_be_names_its_topic(tmp_path):
    path = Bag(tmp_path / "a.bag", 3).images().poses().write({"/odom": {"msgdef": "float64[999] x", "md5sum": "0"}})
    with pytest.raises(SourceError, match="a message of /odom is no nav_msgs/msg/Odometry"):
        found(path, CAMERA)[0].survey()


def test_a_ros1_mcap(tmp_path):
    path = Bag(tmp_path / "a.bag").images().camera_info().mount().poses().write()
    assert_imports_whole(bags.as_ros1_mcap(path), tmp_path / "out")


def test_tf_from_publishers_of_both_its_types(tmp_path):
    bag = Bag(tmp_path / "a.bag").images().camera_info().mount("/tf", "tf/tfMessage").poses("/tf")
    assert_imports_whole(bag.write(), tmp_path / "out")


@pytest.mark.parametrize(
    ("declared", "kind"),
    [
        ("bayer_rggb8; jpeg compressed ", "JPEG"),
        ("bayer_gbrg16; png compressed bayer_gbrg16", "PNG"),
        ("bayer_rggb8; jpeg compressed bgr8", "JPEG"),
    ],
)
def test_compressed_bayer_images_keep_their_colours(tmp_path, declared, kind):
    bag = Bag(tmp_path / "a.bag").images("/cam/image_raw/compressed")
    for arrival_s, _, message in bag.messages:
        pixels = drive.image(arrival_s - bags.IMAGE_DELAY_S)
        pixels = pixels if declared.endswith("bgr8") else raw_bytes(declared, pixels)[..., 0]
        pixels = pixels.astype(np.uint16) * 257 if "16" in declared else pixels
        message.format, message.data = declared, np.frombuffer(drive.encoded(pixels, kind), np.uint8)
    assert_imports_whole(bag.camera_info().mount().poses().write(), tmp_path / "out")


def test_what_a_bag_lacks_is_asked_for_and_can_be_given(tmp_path):
    path = Bag(tmp_path / "a.bag").images().images("/rear/image", image=lambda t: drive.image(0)).poses("/pose")
    path = path.poses("/wheel_odom").write()
    rig, options = {}, {}
    for complaint, rig_answer, answer in [
        (r"--image-topic:\n  /cam/image_raw \(sensor_msgs/msg/Image, 100\)\n  /rear", {}, {"image_topic": "/nope"}),
        (r"(?s)/nope is not.*/wheel_odom", {}, {"image_topic": "cam/image_raw"}),
        (r"(?s)--pose-topic:.*/pose.*/wheel_odom", {}, {"pose_topic": "/pose"}),
        ("--fov", {"fov_deg": 70}, {}),
        ("--base-frame", {}, {"base_frame": "base_link"}),
        ("no transform joins its camera 'cam_optical'", MOUNT | {"pitch_deg": bags.PITCH_DEG}, {}),
        ("--camera-height", {"camera_height_m": 0.5}, {}),
    ]:
        with pytest.raises(SourceError, match=complaint):
            found(path, rig, **options)[0].survey()
        rig, options = rig | rig_answer, options | answer
    assert_imports_whole(path, tmp_path / "out", rig, **options)


def test_poses_on_another_clock_are_refused_until_it_is_said_by_how_much(tmp_path):
    path = Bag(tmp_path / "a.bag").images().camera_info().mount().poses(clock=lambda t: t + 7).write()
    with pytest.raises(SourceError, match=r"--pose-offset=-7\.\d"):
        found(path)[0].survey()
    assert_imports_whole(path, tmp_path / "out", pose_offset_s=-7)


def test_times_that_a_clock_showed_twice_are_dropped(tmp_path):
    def clock(t):
        return t - 4 * (t >= 18)

    bag = Bag(tmp_path / "a.bag", seconds=36).images(clock=clock).poses(clock=clock).mount()
    out = drive.imported(found(bag.write(), CAMERA), tmp_path / "out")
    assert [row["t"] for row in drive.rows(out, "frames")] == [*range(13), *range(19, 32)]
    assert np.abs([row["future"] - drive.future(**MOUNT) for row in drive.rows(out, "episodes")]).max() < 0.01


def test_a_stamp_of_zero_counts_only_where_a_clock_starts_there():
    assert in_order(np.array([0, 0.2, 0.1, 0.1])).tolist() == [0, 2, 1]
    assert in_order(np.array([0, 1e9, 0, 1e9 + 1])).tolist() == [1, 3]


def test_images_that_change_shape_or_do_not_decode_cost_only_their_seconds(tmp_path):
    bag = Bag(tmp_path / "a.bag", seconds=26).mount().poses()
    bag.images("/a/compressed", image=lambda t: drive.image(t)[: 32 if t == 12 else None])
    next(message for arrival_s, _, message in bag.messages if arrival_s == 13 + bags.IMAGE_DELAY_S).data = np.ones(
        9, "u1"
    )
    out = drive.imported(found(bag.write(), CAMERA), tmp_path / "out")
    assert [(row["end_s"], row["verdict"]) for row in drive.rows(out, "spans")] == [
        (12, "kept"),
        (14, "damaged"),
        (26, "kept"),
    ]


@pytest.mark.parametrize("name", ["a.bag", "a.mcap", "a"])
def test_a_bag_that_was_cut_off_says_so(tmp_path, name):
    path = Bag(tmp_path / name, seconds=3).images().poses().write()
    file = path / "a.db3" if path.is_dir() else path
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(SourceError, match="cannot be read as a bag"):
        found(path, CAMERA)[0].survey()


def raw_bytes(encoding, rgb):
    if encoding.startswith("bayer"):
        channels = np.array(["rgb".index(letter) for letter in encoding[6:10]]).reshape(2, 2)
        return np.take_along_axis(rgb, np.tile(channels, (drive.HEIGHT // 2, drive.WIDTH // 2))[..., None], 2)
    if encoding.startswith("yuv"):
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUY2 if encoding.endswith("yuy2") else cv2.COLOR_RGB2YUV_UYVY)
    return np.dstack([rgb, rgb[..., :1]])[..., ["rgba".index(letter) for letter in encoding[:-1]]]


@pytest.mark.parametrize(
    "encoding",
    [
        "rgb8",
        "bgr8",
        "rgba8",
        "bgra8",
        "yuv422",
        "yuv422_yuy2",
        *(f"bayer_{o}8" for o in ("rggb", "bggr", "gbrg", "grbg")),
    ],
)
def test_raw_encodings_with_padded_rows_keep_their_colours(encoding):
    rgb = drive.image(9)
    rows = np.pad(raw_bytes(encoding, rgb).reshape(drive.HEIGHT, -1), [(0, 0), (0, 8)])
    size = {"height": drive.HEIGHT, "width": drive.WIDTH, "step": rows.shape[1]}
    image = np.array(image_of(SimpleNamespace(encoding=encoding, data=rows.ravel(), **size)))
    assert np.abs(image.astype(int) - rgb)[10, [10, -10]].max() <= 3


@pytest.mark.parametrize(
    ("model", "distortion"),
    [("plumb_bob", [0, 0, 0, 0, 0]), ("plumb_bob", [-0.25, 0.07, 0.001, -0.001, 0]), ("equidistant", [0.01, 0, 0, 0])],
)
def test_the_lens_draws_points_where_the_calibration_does(model, distortion):
    matrix, distortion = np.array([[400, 0, 330], [0, 402, 225], [0, 0, 1.0]]), np.array(distortion, float)
    region = SimpleNamespace(width=0, height=0)
    info = SimpleNamespace(
        width=640, height=480, distortion_model=model, roi=region, k=matrix.ravel(), d=distortion, p=[0] * 12
    )
    points = np.column_stack([np.random.default_rng(0).uniform(-0.5, 0.5, (50, 2)), np.ones(50)])
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    pixels = project(points[:, None], np.zeros(3), np.zeros(3), matrix, distortion)[0][:, 0] + 0.5
    assert np.abs(lens_of(info, (320, 240), is_rectified=False).project(points) * (640, 480) - pixels).max() < 3
    with pytest.raises(SourceError, match="another shape"):
        lens_of(info, (640, 360), is_rectified=False)
