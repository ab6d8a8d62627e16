"""Follow points from one image to the next: roughly by pyramidal Lucas-Kanade, then exactly by affine patch alignment.

Optical flow from frame to frame drifts, because a patch grows and shears as the camera nears it. Matching against
the patch as it first looked does not.
"""

from typing import Any

import cv2
import numpy as np

from wildnav_data.reconstruct import simd
from wildnav_data.reconstruct.numerics import inline_kernel, kernel

LEVELS = 3
WINDOW = 8
FLOW_ITERATIONS = 8
FLOW_TOLERANCE_PX = 0.1
MIN_TEXTURE = 0.065
"""Of a window: the smaller eigenvalue of its sum of squared gradients, in grey levels a pixel."""
BORDER = WINDOW + 1

RADIUS = 5
AREA = (2 * RADIUS + 1) ** 2
PATCH = 128
"""A patch's lanes. Those beyond its area are 0."""
_ALONG, _INVERSE, TEMPLATE = 3 * PATCH, 3 * PATCH + 6, 3 * PATCH + 48
"""A template holds the patch at unit contrast, its two gradients, how much of the patch is in each of its six
derivatives, and the inverse of their normal matrix."""
ITERATIONS = 6
# Holds back the warp where the texture says little about it, relative to the patch's own gradient energy.
WARP_DAMPING = 0.3
BLUR_PX = 0.6
SUBLEVELS = 256
"""Steps of a smoothed image to one grey level."""

_ROW, _COLUMN, _INSIDE = (
    np.pad(values.astype(np.float32).ravel(), (0, PATCH - AREA))
    for values in (*np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1], np.ones(AREA))
)
_SIDE_WEIGHT, _MIDDLE_WEIGHT, _ = cv2.getGaussianKernel(3, BLUR_PX).ravel().astype(np.float32)

Real = float | np.float32
Pyramid = tuple[np.ndarray, ...]
"""For each level, the finest first: the image and its gradients across and down, with a border."""


def pyramid(grey: np.ndarray) -> Pyramid:
    levels = [grey]
    while len(levels) < LEVELS:
        levels.append(cv2.pyrDown(levels[-1]))
    return tuple(_with_gradients(_bordered(level, BORDER)) for level in levels)


def _bordered(grey: np.ndarray, width: int) -> np.ndarray:
    return cv2.copyMakeBorder(grey, width, width, width, width, cv2.BORDER_REFLECT_101)


@kernel
def _with_gradients(grey: np.ndarray) -> np.ndarray:
    """By Scharr's operator. They are 0 in the border, whose mirrored pixels move the wrong way."""
    height, width = grey.shape
    planes = np.zeros((3, height, width), np.float32)
    for y in range(height):
        for x in range(width):
            planes[0, y, x] = grey[y, x]
    side, middle = np.float32(3 / 32), np.float32(10 / 32)
    for y in range(BORDER, height - BORDER):
        above, level, below = planes[0, y - 1, BORDER - 1 :], planes[0, y, BORDER - 1 :], planes[0, y + 1, BORDER - 1 :]
        across, down = planes[1, y, BORDER:], planes[2, y, BORDER:]
        for x in range(width - 2 * BORDER):
            falling, rising = below[x + 2] - above[x], above[x + 2] - below[x]
            across[x] = side * (falling + rising) + middle * (level[x + 2] - level[x])
            down[x] = side * (falling - rising) + middle * (below[x + 1] - above[x + 1])
    return planes


@kernel
def lucas_kanade(before: Pyramid, after: Pyramid, xy: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Where the points went, as OpenCV's calcOpticalFlowPyrLK finds it, but with each pyramid built only once."""
    found = guesses / np.float32(2**LEVELS)
    for level in range(LEVELS - 1, -1, -1):
        old, new, shrink = before[level], after[level], np.float32(0.5**level)
        for i in range(len(xy)):
            found[i, 0], found[i, 1] = _flow(
                old, new, shrink * xy[i, 0], shrink * xy[i, 1], 2 * found[i, 0], 2 * found[i, 1]
            )
    return found


@inline_kernel
def _flow(old: np.ndarray, new: np.ndarray, old_x: Real, old_y: Real, x: Real, y: Real) -> tuple[Real, Real]:
    if not _has_window(old, old_x, old_y):
        return x, y
    template, across, down = _window(old, 0, old_x, old_y), _window(old, 1, old_x, old_y), _window(old, 2, old_x, old_y)
    xx, xy, yy = simd.total(across * across), simd.total(across * down), simd.total(down * down)
    if xx + yy - np.sqrt((xx - yy) ** 2 + 4 * xy**2) < 2 * MIN_TEXTURE:
        return x, y
    scale = np.float32(1) / (xx * yy - xy * xy)
    last_x = last_y = np.float32(np.inf)
    for _ in range(FLOW_ITERATIONS):
        if not _has_window(new, x, y):
            break
        difference = _window(new, 0, x, y) - template
        along_x, along_y = simd.total(difference * across), simd.total(difference * down)
        step_x, step_y = (xy * along_y - yy * along_x) * scale, (xy * along_x - xx * along_y) * scale
        x, y = x + step_x, y + step_y
        if step_x**2 + step_y**2 <= FLOW_TOLERANCE_PX**2:
            break
        if max(abs(step_x + last_x), abs(step_y + last_y)) < 0.01:  # it swings about the answer
            return x - step_x / np.float32(2), y - step_y / np.float32(2)
        last_x, last_y = step_x, step_y
    return x, y


@inline_kernel
def _has_window(planes: np.ndarray, x: Real, y: Real) -> bool | np.bool_:
    reach = (WINDOW + 1) / 2
    return (
        -reach <= x < planes.shape[2] - 2 * BORDER + reach - 1
        and -reach <= y < planes.shape[1] - 2 * BORDER + reach - 1
    )


@inline_kernel
def _window(planes: np.ndarray, plane: int, x: Real, y: Real) -> Any:
    _, height, width = planes.shape
    x, y = x + np.float32(BORDER - (WINDOW - 1) / 2), y + np.float32(BORDER - (WINDOW - 1) / 2)
    at = (plane * height + int(y)) * width + int(x)
    corners = (
        simd.load_square(planes, at, width, WINDOW),
        simd.load_square(planes, at + width, width, WINDOW),
        simd.load_square(planes, at + 1, width, WINDOW),
        simd.load_square(planes, at + width + 1, width, WINDOW),
    )
    return _bilinear(corners, x - np.floor(x), y - np.floor(y))


@inline_kernel
def _bilinear(corners: tuple[Any, ...], across: Any, down: Any) -> Any:
    """`corners` are the upper and lower left, then the upper and lower right."""
    left, right = corners[0] + down * (corners[1] - corners[0]), corners[2] + down * (corners[3] - corners[2])
    return left + across * (right - left)


def smoothed(grey: np.ndarray) -> np.ndarray:
    """The image for patches, as (rows, columns, 2): each pixel and the one below, so that one load gives four."""
    return _smooth(_bordered(grey, 1))


@kernel
def _smooth(grey: np.ndarray) -> np.ndarray:
    height, width = grey.shape[0] - 2, grey.shape[1] - 2
    levels, columns = np.zeros((height + 1, width), np.uint16), np.empty(width + 2, np.float32)
    for y in range(height):
        above, own, below, row = grey[y], grey[y + 1], grey[y + 2], levels[y]
        for x in range(width + 2):
            columns[x] = _blur(np.float32(above[x]), np.float32(own[x]), np.float32(below[x])) * np.float32(SUBLEVELS)
        for x in range(width):
            row[x] = np.int32(_blur(columns[x], columns[x + 1], columns[x + 2]) + np.float32(0.5))
    pairs, flat = np.empty(height * width, np.uint32), levels.ravel()
    lower = flat[width:]
    for at in range(len(pairs)):
        pairs[at] = flat[at] | lower[at] << 16
    return pairs.view(np.uint16).reshape(height, width, 2)


@inline_kernel
def _blur(before: Real, own: Real, after: Real) -> Real:
    return _SIDE_WEIGHT * (before + after) + _MIDDLE_WEIGHT * own


@inline_kernel
def _has_patch(image: np.ndarray, x: Real, y: Real, reach_x: Real, reach_y: Real) -> bool | np.bool_:
    return reach_x <= x < image.shape[1] - 1.01 - reach_x and reach_y <= y < image.shape[0] - 1.01 - reach_y


@kernel
def _sample(image: np.ndarray, x: Real, y: Real, warp: tuple[Real, Real, Real, Real]) -> Any:
    column, row = simd.load(_COLUMN, 0, PATCH), simd.load(_ROW, 0, PATCH)
    # Rounding may put a patch that touches the edge just outside.
    u, v = simd.maximum(x + column * warp[0] + row * warp[1], 0), simd.maximum(y + column * warp[2] + row * warp[3], 0)
    left, top = simd.floor(u), simd.floor(v)
    corners = simd.gather(image, 2 * (top * image.shape[1] + left))
    return _bilinear(corners, u - left, v - top) * simd.load(_INSIDE, 0, PATCH) / SUBLEVELS


@inline_kernel
def _centred(patch: Any) -> Any:
    return patch - simd.load(_INSIDE, 0, PATCH) * (simd.total(patch) / np.float32(AREA))


@inline_kernel
def _gain(patch: Any) -> np.float32:
    """What brings a centred patch to unit contrast."""
    return np.float32(1) / np.sqrt(simd.total(patch * patch) + np.float32(1e-3))


@kernel
def _invert(matrix: np.ndarray) -> None:
    """In place, for a positive definite matrix."""
    for pivot in range(len(matrix)):
        scale = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1
        for column in range(len(matrix)):
            matrix[pivot, column] *= scale
        for row in range(len(matrix)):
            if row != pivot:
                factor = matrix[row, pivot]
                matrix[row, pivot] = 0
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]


@kernel
def capture(image: np.ndarray, xy: np.ndarray, slots: np.ndarray, templates: np.ndarray, warps: np.ndarray) -> None:
    """Remember how the points look now in a `smoothed` image, as templates for `align`."""
    basis, normal, along = np.empty((6, PATCH), np.float32), np.empty((6, 6)), np.empty(6, np.float32)
    one, zero = np.float32(1), np.float32(0)
    identity = one, zero, zero, one
    for slot in slots:
        x, y, at = xy[slot, 0], xy[slot, 1], slot * TEMPLATE
        for n in range(4):
            warps[slot, n] = identity[n]
        if not _has_patch(image, x, y, RADIUS + 1, RADIUS + 1):
            templates[slot] = 0
            continue
        patch = _centred(_sample(image, x, y, identity))
        gain = _gain(patch)
        patch *= gain
        simd.store(templates, at, patch)
        for axis, (dx, dy) in enumerate(((one, zero), (zero, one))):
            difference = _sample(image, x + dx, y + dy, identity) - _sample(image, x - dx, y - dy, identity)
            simd.store(templates, at + (1 + axis) * PATCH, difference * (gain / 2))
        for a in range(6):
            # Brightness and contrast are free, so what looks like either says nothing about the warp.
            own = _derivative(templates, at, a)
            along[a] = simd.total(own * patch)
            own = _centred(own) - along[a] * patch
            simd.store(basis, a * PATCH, own)
            for b in range(a + 1):
                normal[a, b] = normal[b, a] = simd.total(own * simd.load(basis, b * PATCH, PATCH))
        energy = normal[0, 0] + normal[1, 1] + 1e-6
        for a in range(6):
            normal[a, a] += energy * (1e-3 if a < 2 else WARP_DAMPING)
        _invert(normal)
        for a in range(6):
            templates[slot, _ALONG + a] = along[a]
            for b in range(6):
                templates[slot, _INVERSE + 6 * a + b] = normal[a, b]


@inline_kernel
def _derivative(templates: np.ndarray, at: int, parameter: int) -> Any:
    """Of a template's patch: by x, by y, and by the warp's four entries."""
    if parameter < 2:
        return simd.load(templates, at + (1 + parameter) * PATCH, PATCH)
    lever = simd.load(_ROW, 0, PATCH) if parameter % 2 else simd.load(_COLUMN, 0, PATCH)
    return simd.load(templates, at + parameter // 2 * PATCH, PATCH) * lever


@kernel
def align(
    image: np.ndarray, guesses: np.ndarray, slots: np.ndarray, templates: np.ndarray, warps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's position, its warp, and its correlation with the template (0 where it left the image)."""
    found, fitted = guesses.copy(), np.empty((len(slots), 4), np.float32)
    correlation, step = np.zeros(len(slots), np.float32), np.empty(6, np.float32)
    for i, slot in enumerate(slots):
        x, y, at = found[i, 0], found[i, 1], slot * TEMPLATE
        a00, a01, a10, a11 = warps[slot, 0], warps[slot, 1], warps[slot, 2], warps[slot, 3]
        for _ in range(ITERATIONS):
            if not _has_patch(image, x, y, RADIUS * (abs(a00) + abs(a01)), RADIUS * (abs(a10) + abs(a11))):
                correlation[i] = 0
                break
            patch = _centred(_sample(image, x, y, (a00, a01, a10, a11)))
            gain = _gain(patch)
            correlation[i] = gain * simd.total(patch * simd.load(templates, at, PATCH))
            step[:] = 0
            for a in range(6):
                residual = gain * simd.total(patch * _derivative(templates, at, a))
                residual -= correlation[i] * templates[slot, _ALONG + a]
                for b in range(6):
                    step[b] += residual * templates[slot, _INVERSE + 6 * a + b]
            a00, a01 = a00 - a00 * step[2] - a01 * step[4], a01 - a00 * step[3] - a01 * step[5]
            a10, a11 = a10 - a10 * step[2] - a11 * step[4], a11 - a10 * step[3] - a11 * step[5]
            x, y = x - (a00 * step[0] + a01 * step[1]), y - (a10 * step[0] + a11 * step[1])
            if step[0] ** 2 + step[1] ** 2 < 0.05**2:
                break
        found[i, 0], found[i, 1] = x, y
        fitted[i, 0], fitted[i, 1], fitted[i, 2], fitted[i, 3] = a00, a01, a10, a11
    return found, fitted, correlation
