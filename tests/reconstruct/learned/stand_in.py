"""Sets up a video and the stand-in model that knows its geometry."""

import json
from pathlib import Path

import numpy as np

from tests.reconstruct.truth import true_points, true_poses
from wildnav_data.reconstruct.stitching import PATCH_PX, image_size

BITS = 12
PIXELS = 60_000


def numbered(walk):
    """Its frames, each with its number in binary along the top edge."""
    for number, frame in enumerate(walk.frames()):
        frame[:6] = 255 * (number >> (np.arange(frame.shape[1]) * BITS // frame.shape[1]) & 1)[:, None]
        yield frame


def true_geometry(walk):
    across, down = np.array(image_size(walk.mount.lens.aspect, PIXELS)) // PATCH_PX
    positions = ((np.indices((down, across))[::-1].reshape(2, -1).T + 0.5) / (across, down)).astype(float)
    turned, centres = true_poses(walk, walk.frame_times)
    return {"turned": turned, "centres": centres, "points": [true_points(walk, t, positions) for t in walk.frame_times]}


def write_stand_in(folder, geometry, log_scales, most_frames, **settings):
    """Returns the command's options and environment. `log_scales` are the errors of its windows, in turn."""
    from safetensors.numpy import save_file

    np.savez(folder / "truth.npz", log_scales=log_scales, **geometry)
    save_file({"most_frames": np.array(most_frames)}, folder / "model.safetensors")
    pi3x = {"checkout": str(Path(__file__).with_name("checkout")), "weights": str(folder / "model.safetensors")}
    settings["reconstruct"] = settings.get("reconstruct", {}) | {"learned": {"pixels": PIXELS, "pi3x": pi3x}}
    (folder / "config.yaml").write_text(json.dumps({"vlm_screen": {"enabled": False}} | settings))
    return ("--profile", "paper", "--device", "cpu", "--config", folder / "config.yaml"), {"STAND_IN": str(folder)}
