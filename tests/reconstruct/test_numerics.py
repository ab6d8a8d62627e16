import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wildnav_data.reconstruct.bundle import adjust, fit_rotation
from wildnav_data.reconstruct.features import nearby_median
from wildnav_data.reconstruct.normal_equations import NOISE, linearise
from wildnav_data.reconstruct.numerics import local_sum, random_walk, solve_banded
from wildnav_data.reconstruct.points import cut_points
from wildnav_data.reconstruct.solution import LensBelief, Scene
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_format.camera import Camera, Lens

pytestmark = pytest.mark.parametrize("seed", range(5))


def random_lens(rng):
    return Lens(rng.uniform(0.5, 3), rng.uniform(0.7, 1.6), rng.uniform(-0.3, 0.05), *rng.uniform(-0.03, 0.03, 2))


def tracks_of(first_frame, xy_by_track, frames):
    offsets = np.cumsum([0, *map(len, xy_by_track)])
    xy = np.concatenate(xy_by_track).astype(np.float32)
    return Tracks(
        1.5, np.arange(frames) / 10, np.zeros(frames, bool), None, None, np.array(first_frame), offsets, xy, None
    )


def test_a_pixel_of_ground_projects_back_to_itself(seed):
    rng = np.random.default_rng(seed)
    camera = Camera(random_lens(rng), rng.uniform(0.3, 2), rng.uniform(0.2, 1), rng.uniform(-0.1, 0.1))
    positions = rng.uniform([0, 0.6], [1, 1], (50, 2))
    assert camera.project(camera.ground_points(positions)) == pytest.approx(positions)


def test_left_in_the_image_is_left_on_the_ground_and_the_given_angle_spans_it(seed):
    fov_deg = np.random.default_rng(seed).uniform(40, 120)
    camera = Camera(Lens.from_fov(16 / 9, fov_deg, -0.05 * seed), 1.5)
    assert camera.lens.fov_deg == pytest.approx(fov_deg)
    assert (camera.ground_points(np.array([0.2, 0.9])) > 0).all()
    assert np.isnan(camera.project(np.array([-1.0, 0]))).all()


def test_the_banded_solver_agrees_with_a_dense_one(seed):
    rng = np.random.default_rng(seed)
    band, sides = rng.normal(size=(30, 1 + 3 * seed)), rng.normal(size=(2, 30))
    band[:, 0] = 40
    upper = sum(np.diag(band[: 30 - d, d], d) for d in range(band.shape[1]))
    expected = np.linalg.solve(upper + np.triu(upper, 1).T, sides.T).T
    solve_banded(band, sides)
    assert sides == pytest.approx(expected)


def test_the_random_walk_agrees_with_a_dense_inverse(seed):
    information, pull, variance = np.random.default_rng(seed).uniform(0.1, 2, (3, 20))
    differences = np.diff(np.eye(20), axis=0)
    covariance = np.linalg.inv(np.diag(information) + differences.T / variance[1:] @ differences)
    value, spread = random_walk(information, pull, variance[1:])
    assert value == pytest.approx(covariance @ pull)
    assert spread == pytest.approx(np.diag(covariance))


def test_a_rotation_is_found_among_outliers(seed):
    rng = np.random.default_rng(seed)
    true, rays = Rotation.from_rotvec(rng.normal(0, 0.15, 3)).as_matrix(), rng.uniform([-1, -1, 1], 1, (100, 3))
    targets, found = rays @ true.T, np.eye(3)
    targets[:30] += rng.normal(0, 0.2, (30, 3))
    fit_rotation(rays, targets, np.ones(100), found, 0.003)
    assert found == pytest.approx(true, abs=5e-4)


def test_cutting_tracks_into_points_keeps_every_step_once_in_either_direction(seed):
    rng = np.random.default_rng(seed)
    first, lengths = rng.integers(0, 20, 30), rng.integers(2, 60, 30)
    tracks = tracks_of(first, [rng.normal(size=(length, 2)) for length in lengths], 80)
    for version in tracks, tracks.reversed():
        points = cut_points(version, np.ones(30), range(80))
        rows = np.concatenate([np.arange(row, row + length - 1) for _, row, length in points.spans])
        assert sorted(rows) == sorted(set(range(len(tracks.xy))) - set(tracks.offsets[1:] - 1))
    assert (tracks.reversed().at(np.arange(30), 79 - first) == tracks.at(np.arange(30), first)).all()


def test_adjustment_recovers_the_whole_lens_and_the_poses(seed):
    rng = np.random.default_rng(seed)
    lens, frames = random_lens(rng), 12
    rotations = Rotation.from_rotvec(np.cumsum(rng.normal(0, 0.03, (frames, 3)), axis=0)).as_matrix()
    centres = np.cumsum(rng.normal([0, 0, 0.1], 0.03, (frames, 3)), axis=0)
    local = lens.rays(rng.uniform(0.15, 0.85, (200, 2))) * rng.uniform(4, 15, (200, 1))
    seen = np.einsum("pfi,fij->pfj", (local @ rotations[0].T + centres[0])[:, None] - centres, rotations)
    tracks = tracks_of([0] * 200, list((lens.project(seen) - 0.5) * lens.extent), frames)
    # Exact points deserve more weight than tracked ones, or inertia would smooth this jerky path a little.
    points = cut_points(tracks, np.full(200, 100.0), range(frames))
    guess = Lens(lens.aspect, 1.1 * lens.focal)
    scene = Scene(guess, rotations.copy(), centres.copy(), np.full(200, 0.12), np.zeros(frames, bool))
    for _ in range(4):
        adjust(scene, points, range(1, frames), 10, lens_prior=LensBelief(guess.parameters, 1e-3 * np.eye(4)))
    assert scene.lens.parameters == pytest.approx(lens.parameters, abs=2e-3)
    assert scene.world_from_camera == pytest.approx(rotations, abs=1e-3)


@pytest.mark.parametrize("first", [1, 12])
def test_the_normal_equations_agree_with_numerical_derivatives(seed, first):
    rng, end, count = np.random.default_rng(seed), 18, 12
    lens = random_lens(rng)
    rotations = Rotation.from_rotvec(rng.normal(0, 0.03, (end, 3)))
    centres = np.cumsum(rng.normal([0, 0, 0.1], 0.03, (end, 3)), axis=0)
    anchors = np.sort(rng.integers(0, end - 1, count))
    lengths = np.minimum(rng.integers(np.maximum(first + 1 - anchors, 2), 17), end - anchors)
    spans = np.stack([anchors, np.cumsum(lengths) - lengths, lengths], axis=1)
    xy, rho = rng.uniform(-0.3, 0.3, (lengths.sum(), 2)).astype(np.float32), rng.uniform(0.05, 0.2, count)
    point, frame = np.array([(p, f) for p, (a, _, n) in enumerate(spans) for f in range(max(a + 1, first), a + n)]).T
    anchor, size = anchors[point], 6 * (end - first)

    def residuals(step):
        poses = np.vstack([np.zeros((first, 6)), step[:size].reshape(-1, 6)])
        turned, moved = Rotation.from_rotvec(poses[:, :3]) * rotations, centres + poses[:, 3:]
        own = Lens.from_parameters(lens.aspect, lens.parameters + step[size : size + 4])
        rays = turned[anchor].apply(own.centred_rays(xy[spans[point, 1]].astype(float)))
        rays += (rho + step[size + 4 :])[point, None] * (moved[anchor] - moved[frame])
        seen = (own.project(turned[frame].apply(rays, inverse=True)) - 0.5) * own.extent
        return (seen - xy[spans[point, 1] + frame - anchor]) / NOISE

    errors = residuals(np.zeros(size + 4 + count))
    weight = (1 + (errors**2).sum(axis=1, keepdims=True)) ** -0.5
    columns = [(residuals(step) - residuals(-step)) / 2e-6 for step in 1e-6 * np.eye(size + 4 + count)]
    jacobian = (np.array([-errors, *columns]) * weight).reshape(len(columns) + 1, -1)
    kept, depths = jacobian[:-count], jacobian[-count:]
    reduced = kept @ kept.T - kept @ depths.T @ np.linalg.solve(depths @ depths.T + np.eye(count), depths @ kept.T)
    ones = np.ones(count)
    cost, band, sides, by_lens, *_ = linearise(
        xy, spans, ones, rho, rho, ones, rotations.as_matrix(), centres, lens.parameters, first, end, True
    )
    upper = sum(np.diag(band[: size - d, d], d) for d in range(band.shape[1]))
    assert cost == pytest.approx(-2 * np.log(weight).sum())
    assert upper == pytest.approx(np.triu(reduced[1:-4, 1:-4]), abs=1e-4)
    assert np.hstack([sides, by_lens]) == pytest.approx(reduced[[0, -4, -3, -2, -1], 1:], abs=1e-4)


def test_a_sweep_finds_the_tracks_that_span_each_pair(seed):
    rng = np.random.default_rng(seed)
    tracks = tracks_of(rng.integers(0, 60, 90), [np.zeros((length, 2)) for length in rng.integers(2, 20, 90)], 80)
    pairs = np.sort(np.sort(rng.integers(0, 80, 60)).reshape(-1, 2) + np.array([0, 2]), axis=0)
    assert [sorted(seen) for seen in tracks.spanning_each(pairs)] == [list(tracks.spanning(*pair)) for pair in pairs]


def test_local_sums_over_a_long_clip_have_no_seams(seed):
    rng = np.random.default_rng(seed)
    t, values = np.cumsum(rng.exponential(0.1, 1100)), rng.normal(size=(1100, 2))
    whole = np.exp(-0.5 * np.minimum(((t[:, None] - t) / 0.8) ** 2, 200)) @ values
    assert np.allclose(local_sum(t, values, 0.8), whole, rtol=0, atol=1e-12)


@pytest.mark.parametrize("known_count", [1, 4, 17, 300])
def test_the_nearby_median_agrees_with_sorting_all_distances(seed, known_count):
    rng = np.random.default_rng(seed)
    # Whole numbers, so that distances tie.
    wanted, known, values = (rng.integers(0, 30, (n, 2)).astype(np.float32) for n in (50, known_count, known_count))
    nearest = np.argsort((wanted[:, None] - known) ** 2 @ [1, 3], axis=1, kind="stable")[:, :5]
    assert (nearby_median(wanted, known, values) == np.sort(values[nearest], axis=1)[:, nearest.shape[1] // 2]).all()
