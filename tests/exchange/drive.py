"""A robot's drive with a known path, written in each format by code that shares nothing with the importers."""

import io
import math
import pickle

import numpy as np
import pyarrow.parquet as pq
from PIL import Image
from scipy.spatial.transform import Rotation

from wildnav_data.builder.build import Build, make_plan
from wildnav_data.builder.options import BuildOptions
from wildnav_data.pipeline.local import ThreadExecutor

WIDTH, HEIGHT = 64, 48
RADIUS_M, TURN_RAD_S, START_RAD = 10.0, 0.1, 2.5
LEVELS_PER_S = 8


def pose(t):
    """x, y and yaw on a left-hand circle at 1 m/s. The yaw wraps round after 6 s."""
    yaw = START_RAD + TURN_RAD_S * np.asarray(t, float)
    return 100 + RADIUS_M * np.sin(yaw), -50 - RADIUS_M * np.cos(yaw), np.angle(np.exp(1j * yaw))


def future(forward_m=0.0, left_m=0.0, yaw_deg=0.0):
    """The five waypoints of a camera so mounted, which on a circle are the same at every time."""
    turned = np.exp(1j * TURN_RAD_S * np.arange(1, 6))
    from_centre = complex(forward_m, left_m - RADIUS_M)
    points = from_centre * (turned - 1) * np.exp(-1j * math.radians(yaw_deg))
    return np.column_stack([points.real, points.imag])


def image(t):
    """Red on the left and blue on the right. The green of both tells the time."""
    rgb = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    rgb[:, : WIDTH // 2, 0] = rgb[:, WIDTH // 2 :, 2] = 200
    rgb[..., 1] = round(20 + t * LEVELS_PER_S) % 256
    return rgb


def elsewhere(place):
    """The images of another drive. Only their right half differs, so they tell the time too."""

    def image_at(t):
        rgb, waves = image(t), np.random.default_rng(place).uniform(-1, 1, (HEIGHT // 8, WIDTH // 16))
        rgb[:, WIDTH // 2 :] = np.kron(128 + 100 * np.sin(3 * waves * (t + 9)), np.ones((8, 8)))[..., None]
        return rgb

    return image_at


def encoded(rgb, kind="JPEG"):
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, kind, quality=98)
    return file.getvalue()


def time_shown(jpeg):
    rgb = np.array(Image.open(io.BytesIO(jpeg)))
    red, green, blue = rgb[:, : rgb.shape[1] // 3].mean(axis=(0, 1))
    assert red > 180 and blue < 20
    return (green - 20) / LEVELS_PER_S


def write_vint(folder, seconds=20, rate_hz=4, start_s=0, image=image):
    t = start_s + np.arange(seconds * rate_hz) / rate_hz
    folder.mkdir(parents=True)
    for index, time_s in enumerate(t):
        (folder / f"{index}.jpg").write_bytes(encoded(image(time_s)))
    x, y, yaw = pose(t)
    (folder / "traj_data.pkl").write_bytes(pickle.dumps({"position": np.column_stack([x, y]), "yaw": yaw}))
    return folder


def write_teleop(root, number, seconds=16, flags=lambda t: "0,0,0,0,0,1", image=image):
    (images := root / "obs" / f"traj_{number:02}").mkdir(parents=True)
    (root / "pose_label").mkdir(exist_ok=True)
    lines = []
    for t in range(seconds):
        x, y, yaw = pose(t + number)
        vector = Rotation.from_euler("z", yaw + math.pi).as_rotvec()
        lines += ["0,40.7,-74.0,5,10", ",".join(map(str, [0, x, y, 0, *vector, 3 * t + 7])), flags(t)]
        (images / f"forward_{3 * t + 7:04}.jpg").write_bytes(encoded(image(t)))
    (root / "pose_label" / f"pose_traj_{number:02}.txt").write_text("\n".join(lines) + "\n")


def rows(dataset, table):
    found = [row for file in sorted((dataset / table).rglob("*.parquet")) for row in pq.read_table(file).to_pylist()]
    return sorted(found, key=lambda row: (row["video_id"], row.get("t", 0)))


def imported(recordings, out, **options):
    """An import in this process, which saves a test the seconds that workers take to start."""
    options = {"detect": False, "keep_faces": True, "cache": f"{out}-cache", "split": "train"} | options
    options = BuildOptions(sources=(), out=str(out), **options)
    plan = make_plan(options, recordings=recordings)
    assert not plan.failures
    errors = []

    def noting_errors(_job, attempt):
        try:
            return attempt(lambda _: None)
        except Exception as error:
            errors.append(error)
            raise

    Build(options, plan, executor=ThreadExecutor(1)).run(noting_errors)
    if errors:
        raise errors[0]
    return out


def assert_is_the_drive(dataset, episodes, tolerance_m=0.01, **mount):
    found = rows(dataset, "episodes")
    assert len(found) == episodes
    assert np.abs(np.array([row["future"] for row in found]) - future(**mount)).max() < tolerance_m
    for frame in rows(dataset, "frames"):
        assert abs(time_shown(frame["image"]["bytes"]) - frame["t"]) < 0.24
