"""What re-uploaders do to a video, and a search for duplicates without a dataset."""

from dataclasses import replace

import cv2
import numpy as np

from wildnav_data.dedup.duplicates import Query, Signature, find_duplicates, find_removed
from wildnav_data.dedup.fingerprint import Fingerprint
from wildnav_data.dedup.hashes import probes_of
from wildnav_data.dedup.index import Index
from wildnav_data.dedup.thumbnails import Thumbnails
from wildnav_sim.walk import Walk

ORIGINAL_ID = "0123456789abcdef"


def watermarked(rgb, t):
    """An opaque logo, a translucent word across the middle, and a caption that comes and goes."""
    height, width = rgb.shape[:2]
    scale = min(width / 384, height / 216)

    def at(x, y):
        return round(x * width), round(y * height)

    marked = cv2.rectangle(rgb.copy(), at(0.7, 0.04), at(0.98, 0.2), (235, 40, 40), -1)
    word = cv2.putText(marked.copy(), "PREVIEW", at(0.1, 0.6), 0, 2.2 * scale, (255,) * 3, max(1, round(7 * scale)))
    marked = cv2.addWeighted(marked, 0.65, word, 0.35, 0)
    if int(t / 2.5) % 2:
        cv2.rectangle(marked, at(0.16, 0.83), at(0.84, 0.95), (10,) * 3, -1)
        cv2.putText(marked, f"caption {int(t / 2.5)}", at(0.2, 0.93), 0, 0.7 * scale, (255,) * 3, 1)
    return marked


def graded(rgb, t):
    return np.clip((rgb / np.float32(255)) ** 0.85 * np.float32([280, 270, 255]) - 8, 0, 255).astype(np.uint8)


def cropped(rgb, t):
    height, width = rgb.shape[:2]
    return cv2.resize(
        rgb[height * 4 // 100 : height * 96 // 100, width * 5 // 100 : width * 97 // 100], (width, height)
    )


def mirrored(rgb, t):
    return np.ascontiguousarray(rgb[:, ::-1])


def boxed(rgb, t):
    return cv2.copyMakeBorder(rgb, *[rgb.shape[0] // 16 * 2] * 2, 0, 0, cv2.BORDER_CONSTANT, value=(0, 0, 0))


def edited(image_at, start_s, end_s, fps, *edits):
    for t in np.arange(start_s, end_s, 1 / fps):
        rgb = image_at(t)
        for edit in edits:
            rgb = edit(rgb, t)
        yield rgb


def aside(walk, left_m):
    shift = 1j * left_m * np.exp(1j * walk.path.heading)
    return replace(walk, path=replace(walk.path, x=walk.path.x + shift.real, y=walk.path.y + shift.imag))


def other_walks(spec):
    """Along the same route with the same lens, each differing in one small way. `spec` gives all that they vary."""
    walk = Walk.generate(spec)
    return {
        "3% faster": Walk.generate(replace(spec, speed_mps=1.03 * spec.speed_mps)),
        "another gait": Walk.generate(replace(spec, gait=abs(spec.gait - 0.5))),
        "shakier": Walk.generate(replace(spec, shake_deg=spec.shake_deg + 0.4)),
        "20 cm aside": aside(walk, 0.2),
        "50 cm aside": aside(walk, 0.5),
    }


def query(timed_images, cuts_s=()):
    """Of (t, rgb) pairs."""
    t, greys = [], []
    for time, rgb in timed_images:
        t.append(time)
        greys.append(cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (32, 18), interpolation=cv2.INTER_AREA))
    return Query(
        Thumbnails.of(np.array(t), np.array(greys)), np.searchsorted(t, np.subtract(cuts_s, 1e-6)), t[-1] + 0.1
    )


def signature(original):
    return Signature(ORIGINAL_ID, "tour.mp4", original.duration_s, original.thumbnails.each_second(), [])


def duplicates(video, original):
    signed = signature(original)
    candidates = Index.of(ORIGINAL_ID, signed.seconds).candidates(probes_of(video.thumbnails))
    return find_duplicates(video, candidates, lambda _: signed, [])


def duplicates_of_removed(video, original):
    fingerprint = Fingerprint.of(ORIGINAL_ID, original.duration_s, original.thumbnails.each_second())
    return find_removed(video, probes_of(video.thumbnails), {ORIGINAL_ID: fingerprint}, [])
