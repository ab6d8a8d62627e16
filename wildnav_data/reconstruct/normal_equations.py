"""The inner loop of bundle adjustment: reprojection errors, linearised, with the depths eliminated.

Points that begin in one frame, their anchor, involve the same few poses. So each anchor's points are summed into a
small dense system, with a point's observations side by side in SIMD lanes, and that is then added to the band.
"""

from typing import Any

import numpy as np

from wildnav_data.reconstruct import simd
from wildnav_data.reconstruct.numerics import inline_kernel, kernel

PIXEL = 1 / 300
"""About one tracked pixel, in half-diagonals."""
NOISE = 0.4 * PIXEL
"""Errors are counted in this unit, and larger ones are discounted."""
MAX_LENGTH = 16
"""The most frames that one point spans, which is what keeps the system banded."""
MIN_DEPTH = 0.05

GRADIENT, LENS, DEPTH, POSES = 0, 1, 5, 6
"""The columns of a Jacobian and of a dense system: the error, the lens (4), the inverse depth, and 6 for each pose."""
COLUMNS = POSES + 6
LANES, TILE = 8, 16
WIDTH = -(-(POSES + 6 * MAX_LENGTH) // TILE) * TILE
_LANE_NUMBERS = np.arange(LANES, dtype=float)
_ZEROS = np.zeros(TILE)


@kernel
def linearise(
    xy: np.ndarray,
    spans: np.ndarray,
    weights: np.ndarray,
    inverse_depth: np.ndarray,
    expected: np.ndarray,
    prior_weights: np.ndarray,
    rotations: np.ndarray,
    centres: np.ndarray,
    parameters: np.ndarray,
    first: int,
    end: int,
    with_lens: bool,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Linearise the observations in frames `first` to `end`, whose poses are free.

    A point is the ray of its first observation and an inverse depth, which stays finite through stops and
    pure rotation. `spans` holds its first frame, its first row of `xy` and its length, sorted by first frame. The
    unknowns are a turn and a shift per frame, both in world axes, then the lens's `parameters`.

    Returns the robust cost; the poses' band; their gradient and coupling with the lens (5 rows); the lens's own
    gradient and block (5 x 4); each point's couplings and information, for `back_substitute`; and each observation's
    squared error. Whatever concerns the lens means nothing without `with_lens`.
    """
    size, count = 6 * (end - first), len(spans)
    band, sides, lens = np.zeros((size, min(size, 6 * MAX_LENGTH))), np.zeros((5, size)), np.zeros((5, 4))
    couplings, information = np.empty((count, WIDTH), np.float32), np.empty(count)
    errors = np.full((count, MAX_LENGTH), np.nan, np.float32)
    intrinsics = np.exp(parameters[0]), parameters[1], parameters[2], parameters[3]
    poses, blocks = np.empty((12, MAX_LENGTH)), np.empty((MAX_LENGTH // LANES, COLUMNS, COLUMNS, LANES))
    jacobian, lanes, dense = np.zeros((2, COLUMNS, LANES)), np.empty((7, LANES)), np.empty((WIDTH, WIDTH))
    rows, reaches = np.empty((0, WIDTH)), np.empty(count, np.int64)
    cost, start = 0.0, 0
    while start < count:
        anchor, stop = spans[start, 0], start
        while stop < count and spans[stop, 0] == anchor:
            stop += 1
        if len(rows) < stop - start:
            rows = np.empty((2 * (stop - start), WIDTH))
        # Lane 0 is the first frame that sees the points again. A free anchor's own columns come before that frame's.
        base, seeing, anchor_is_free = max(anchor, first), max(anchor + 1, first), anchor >= first
        _poses_by_lane(rotations, centres, anchor, seeing, end, poses)
        blocks[:] = 0
        for point in range(start, stop):
            seen, row, rho = min(anchor + spans[point, 2], end) - seeing, point - start, inverse_depth[point]
            for at in range(0, WIDTH, TILE):
                simd.store(rows, row * WIDTH + at, simd.load(_ZEROS, 0, TILE))
            loss = 1.0
            for lane in range(0, seen, LANES):
                is_seen = simd.load(_LANE_NUMBERS, 0, LANES) < seen - lane
                ages = simd.minimum(simd.load(_LANE_NUMBERS, 0, LANES) + lane, seen - 1) + (seeing - anchor)
                error = _observe(
                    xy, spans[point, 1], ages, is_seen * weights[point], rho, rotations, anchor, poses, lane,
                    intrinsics, with_lens, jacobian,
                )  # fmt: skip
                loss *= simd.product(1 + error * is_seen)
                _add_blocks(jacobian, with_lens, blocks, lane // LANES * COLUMNS**2)
                _couple(jacobian, poses, lane, anchor_is_free, with_lens, rows, row, lanes)
                simd.store(lanes, 6 * LANES, error)
                for n in range(min(seen - lane, LANES)):
                    errors[point, np.uint64(seeing - anchor + lane + n)] = lanes[6, n]
                    for a in range(6):
                        rows[row, np.uint64(POSES + 6 * (seeing - base + lane + n) + a)] = lanes[a, n]
            surprise = rho - expected[point]
            cost += weights[point] * np.log(loss) + prior_weights[point] * surprise**2
            rows[row, GRADIENT] -= prior_weights[point] * surprise
            information[point] = rows[row, DEPTH] + prior_weights[point]
            # A point that would go behind the camera stays at infinity, where it still constrains the rotation.
            scale = 0.0 if rho <= 0 and rows[row, GRADIENT] < 0 else 1 / np.sqrt(information[point])
            reaches[row] = POSES + 6 * (seeing - base + seen)
            for at in range(0, reaches[row], TILE):
                coupling = simd.load(rows, row * WIDTH + at, TILE)
                simd.store(couplings, point * WIDTH + at, coupling)
                simd.store(rows, row * WIDTH + at, scale * coupling)
        reach = _eliminate_depths(rows, reaches[: stop - start], dense)
        for lane in range((reach - POSES) // 6 - (seeing - base)):
            _add_frame(blocks, poses, lane, anchor_is_free, dense)
        _add_to_band(dense, reach, 6 * (base - first), band, sides, lens)
        start = stop
    return cost, band, sides, lens, couplings, information, errors


@kernel
def _poses_by_lane(
    rotations: np.ndarray, centres: np.ndarray, anchor: int, seeing: int, end: int, poses: np.ndarray
) -> None:
    """Rows 0 to 8 get each frame's rotation, and 9 to 11 its baseline to the anchor."""
    for lane in range(MAX_LENGTH):
        frame = min(seeing + lane, end - 1)
        for a in range(3):
            poses[9 + a, lane] = centres[anchor, a] - centres[frame, a]
            for b in range(3):
                poses[3 * a + b, lane] = rotations[frame, a, b]


@inline_kernel
def _triple(array: np.ndarray, at: int, stride: int) -> tuple[Any, Any, Any]:
    return simd.load(array, at, LANES), simd.load(array, at + stride, LANES), simd.load(array, at + 2 * stride, LANES)


@inline_kernel
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline_kernel
def _cross(a: Any, b: Any) -> tuple[Any, Any, Any]:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline_kernel
def _for_anchor(turn: Any, shift: Any, baseline: Any) -> tuple[Any, ...]:
    """Derivatives by the anchor's pose, from those by the seeing frame's: moving both alike changes nothing."""
    lever = _cross(baseline, shift)
    return lever[0] - turn[0], lever[1] - turn[1], lever[2] - turn[2], 0 - shift[0], 0 - shift[1], 0 - shift[2]


@inline_kernel
def _observe(
    xy: np.ndarray,
    row: int,
    ages: Any,
    weights: Any,
    rho: float,
    rotations: np.ndarray,
    anchor: int,
    poses: np.ndarray,
    lane: int,
    intrinsics: tuple[float, float, float, float],
    with_lens: bool,
    jacobian: np.ndarray,
) -> Any:
    """Project one point into the frames from `lane` on. Fills their weighted Jacobian, and gives the squared errors."""
    focal, distortion, cx, cy = intrinsics
    px, py = xy[row, 0] - cx, xy[row, 1] - cy
    squared = px * px + py * py
    flatten = 1 / (1 + distortion * squared)
    rx, ry = px * flatten / focal, py * flatten / focal
    right = rotations[anchor, 0, 0], rotations[anchor, 1, 0], rotations[anchor, 2, 0]
    below = rotations[anchor, 0, 1], rotations[anchor, 1, 1], rotations[anchor, 2, 1]
    r0, r1 = _triple(poses, lane, MAX_LENGTH), _triple(poses, 3 * MAX_LENGTH + lane, MAX_LENGTH)
    r2, baseline = _triple(poses, 6 * MAX_LENGTH + lane, MAX_LENGTH), _triple(poses, 9 * MAX_LENGTH + lane, MAX_LENGTH)
    q = (
        right[0] * rx + below[0] * ry + rotations[anchor, 0, 2] + rho * baseline[0],
        right[1] * rx + below[1] * ry + rotations[anchor, 1, 2] + rho * baseline[1],
        right[2] * rx + below[2] * ry + rotations[anchor, 2, 2] + rho * baseline[2],
    )
    depth = _dot((r0[2], r1[2], r2[2]), q)
    zoom = focal / simd.maximum(depth, MIN_DEPTH)
    u, v = _dot((r0[0], r1[0], r2[0]), q) * zoom, _dot((r0[1], r1[1], r2[1]), q) * zoom
    radius = u * u + v * v
    root = simd.sqrt(simd.maximum(1 - 4 * distortion * radius, 0.05))
    gain = 2 / (1 + root)
    bend = gain * gain / root
    seen_x, seen_y = simd.gather(xy, 2 * (row + ages))
    ex, ey = (gain * u + cx - seen_x) / NOISE, (gain * v + cy - seen_y) / NOISE
    error = simd.minimum(ex * ex + ey * ey, 1e6)
    weight = simd.sqrt(weights * (depth >= MIN_DEPTH) / (1 + error))
    unit = weight / NOISE
    for axis in range(2):
        along, at = v if axis else u, axis * COLUMNS * LANES
        du = (2 * distortion * bend * along * u + gain * (1 - axis)) * unit
        dv = (2 * distortion * bend * along * v + gain * axis) * unit
        swell = du * u + dv * v
        by_camera = du * zoom, dv * zoom, swell * zoom / -focal
        by_world = _dot(r0, by_camera), _dot(r1, by_camera), _dot(r2, by_camera)
        by_turn = _cross(by_world, q)
        for a in range(3):
            simd.store(jacobian, at + (POSES + a) * LANES, by_turn[a])
            simd.store(jacobian, at + (POSES + 3 + a) * LANES, -rho * by_world[a])
        simd.store(jacobian, at + DEPTH * LANES, _dot(by_world, baseline))
        simd.store(jacobian, at + GRADIENT * LANES, 0 - (ey if axis else ex) * weight)
        if with_lens:
            across, down = _dot(by_world, right), _dot(by_world, below)
            sideways = across * rx + down * ry
            by_lens = (
                swell - sideways,
                bend * radius * along * unit - sideways * (squared * flatten),
                (2 * distortion * px * sideways - across / focal) * flatten + unit * (1 - axis),
                (2 * distortion * py * sideways - down / focal) * flatten + unit * axis,
            )
            for a in range(4):
                simd.store(jacobian, at + (LENS + a) * LANES, by_lens[a])
    return error


@inline_kernel
def _column_product(jacobian: np.ndarray, a: int, b: int) -> Any:
    across = simd.load(jacobian, a * LANES, LANES) * simd.load(jacobian, b * LANES, LANES)
    down = simd.load(jacobian, (COLUMNS + a) * LANES, LANES) * simd.load(jacobian, (COLUMNS + b) * LANES, LANES)
    return across + down


@inline_kernel
def _add_products(jacobian: np.ndarray, a: int, first: int, end: int, blocks: np.ndarray, block: int) -> None:
    for b in range(first, end):
        at = (block + a * COLUMNS + b) * LANES
        simd.store(blocks, at, simd.load(blocks, at, LANES) + _column_product(jacobian, a, b))


@inline_kernel
def _add_blocks(jacobian: np.ndarray, with_lens: bool, blocks: np.ndarray, block: int) -> None:
    """Add to the upper triangle of each lane's J'J, leaving out the depth."""
    _add_products(jacobian, GRADIENT, POSES, COLUMNS, blocks, block)
    for a in range(POSES, COLUMNS):
        _add_products(jacobian, a, a, COLUMNS, blocks, block)
    if with_lens:
        _add_products(jacobian, GRADIENT, LENS, DEPTH, blocks, block)
        for a in range(LENS, DEPTH):
            _add_products(jacobian, a, a, DEPTH, blocks, block)
            _add_products(jacobian, a, POSES, COLUMNS, blocks, block)


@inline_kernel
def _couple(
    jacobian: np.ndarray,
    poses: np.ndarray,
    lane: int,
    anchor_is_free: bool,
    with_lens: bool,
    rows: np.ndarray,
    row: int,
    lanes: np.ndarray,
) -> None:
    """Multiply the depth's column by the others: into `lanes` for the seeing frames, and summed into `rows`."""
    for a in range(6):
        simd.store(lanes, a * LANES, _column_product(jacobian, DEPTH, POSES + a))
    for a in range(POSES):
        if with_lens or not LENS <= a < DEPTH:
            rows[row, a] += simd.total(_column_product(jacobian, DEPTH, a))
    if anchor_is_free:
        baseline = _triple(poses, 9 * MAX_LENGTH + lane, MAX_LENGTH)
        own = _for_anchor(_triple(lanes, 0, LANES), _triple(lanes, 3 * LANES, LANES), baseline)
        for a in range(6):
            rows[row, POSES + a] += simd.total(own[a])


@kernel
def _eliminate_depths(rows: np.ndarray, reaches: np.ndarray, dense: np.ndarray) -> int:
    """The Schur complement's term: set the upper triangle of `dense` to -rows'rows, and give its size."""
    reach, starts, zero = reaches.max(), np.empty(len(reaches), np.uint64), simd.load(_ZEROS, 0, TILE)
    for column in range(0, reach, TILE):
        count = 0
        for row in range(len(reaches)):
            starts[count] = row * WIDTH
            count += reaches[row] > column
        for top in range(0, min(column + TILE, reach), 6):
            s0 = s1 = s2 = s3 = s4 = s5 = zero  # six rows of the tile, which stay in registers
            for n in range(count):
                tile, at = simd.load(rows, starts[n] + np.uint64(column), TILE), starts[n] + np.uint64(top)
                s0, s1, s2 = s0 - tile * _at(rows, at, 0), s1 - tile * _at(rows, at, 1), s2 - tile * _at(rows, at, 2)
                s3, s4, s5 = s3 - tile * _at(rows, at, 3), s4 - tile * _at(rows, at, 4), s5 - tile * _at(rows, at, 5)
            for a, sums in enumerate((s0, s1, s2, s3, s4, s5)):
                simd.store(dense, (top + a) * WIDTH + column, sums)
    return reach


@inline_kernel
def _at(array: np.ndarray, at: int, offset: int) -> float:
    return simd.total(simd.load(array, at + np.uint64(offset), 1))


@kernel
def _add_frame(blocks: np.ndarray, poses: np.ndarray, lane: int, anchor_is_free: bool, dense: np.ndarray) -> None:
    """Add one seeing frame's J'J to the upper triangle, and what follows from it for the anchor."""
    chunk, n, own = lane // LANES, lane % LANES, POSES + 6 * (lane + anchor_is_free)
    baseline = poses[9, lane], poses[10, lane], poses[11, lane]
    for a in range(COLUMNS):
        for b in range(a, COLUMNS):
            dense[a if a < POSES else own + a - POSES, b if b < POSES else own + b - POSES] += blocks[chunk, a, b, n]
            blocks[chunk, b, a, n] = blocks[chunk, a, b, n]
    if not anchor_is_free:
        return
    block = blocks[chunk, :, POSES:, n]
    for a in range(COLUMNS):
        turn, shift = (block[a, 0], block[a, 1], block[a, 2]), (block[a, 3], block[a, 4], block[a, 5])
        for b, value in enumerate(_for_anchor(turn, shift, baseline)):
            block[a, b] = value
            if a < POSES:
                dense[a, POSES + b] += value
            else:
                dense[POSES + b, own + a - POSES] += value
    for b in range(6):
        turn, shift = (block[6, b], block[7, b], block[8, b]), (block[9, b], block[10, b], block[11, b])
        for a, value in enumerate(_for_anchor(turn, shift, baseline)):
            dense[POSES + a, POSES + b] += value


@kernel
def _add_to_band(dense: np.ndarray, reach: int, at: int, band: np.ndarray, sides: np.ndarray, lens: np.ndarray) -> None:
    for a in range(POSES, reach):
        row, own = np.uint64(at + a - POSES), np.uint64(a)
        for b in range(np.uint64(reach - a)):
            band[row, b] += dense[own, own + b]
        for side in range(5):
            sides[side, row] += dense[side, own]
    for side in range(5):
        for a in range(4):
            lens[side, a] += dense[min(side, LENS + a), max(side, LENS + a)]


@kernel
def back_substitute(
    spans: np.ndarray,
    inverse_depth: np.ndarray,
    centres: np.ndarray,
    couplings: np.ndarray,
    information: np.ndarray,
    first: int,
    pose_step: np.ndarray,
    lens_step: np.ndarray,
    step_scale: float,
) -> np.ndarray:
    """Each point's inverse depth after a step of the poses and the lens, taken `step_scale` times over."""
    result = np.empty(len(spans))
    for point in range(len(spans)):
        anchor, coupling = spans[point, 0], couplings[point]
        last = min(anchor + spans[point, 2], first + len(pose_step) // 6) - 1
        tail = pose_step[6 * max(anchor - first, 0) : 6 * (last + 1 - first)]
        total = np.float64(coupling[GRADIENT])
        for a in range(4):
            total -= coupling[LENS + a] * lens_step[a]
        for a in range(len(tail)):
            total -= coupling[POSES + a] * tail[a]
        # Images fix inverse depth times baseline. Keeping that product exact lets one step undo a large drift of scale.
        along = length = 0.0
        for axis in range(3):
            baseline = centres[last, axis] - centres[anchor, axis]
            along += baseline * (tail[len(tail) - 3 + axis] - (tail[3 + axis] if anchor >= first else 0.0))
            length += baseline**2
        growth = min(
            max(step_scale * along * inverse_depth[point] ** 2 / (length * inverse_depth[point] ** 2 + 1e-6), -0.7), 3.0
        )
        result[point] = max(inverse_depth[point] + step_scale * total / information[point] / (1 + growth), 0.0)
    return result
