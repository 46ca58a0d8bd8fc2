"""The flow pipeline against a NumPy reference, its invariants, TensorFlow and Pillow."""

import itertools

import numpy as np
import pytest
from flow_utils import (
    COLOR_NAMES,
    CROP,
    NO_COLOR,
    SOURCE,
    load_samples,
    make_grid,
    sample_bilinear,
    write_original,
)
from scipy import stats

UNKNOWN = np.float32(1e10)


# The reference, in double precision. A pose is (dx, dy, angle, zoom_x, zoom_y).


def map_to_source(pose, x, y, source, crop):
    dx, dy, angle, zoom_x, zoom_y = pose
    x, y = x - crop[1] / 2, y - crop[0] / 2
    return (
        (x * np.cos(angle) - y * np.sin(angle) + dx * crop[1]) / zoom_x + source[1] / 2,
        (x * np.sin(angle) + y * np.cos(angle) + dy * crop[0]) / zoom_y + source[0] / 2,
    )


def map_from_source(pose, x, y, source, crop):
    dx, dy, angle, zoom_x, zoom_y = pose
    x, y = (x - source[1] / 2) * zoom_x - dx * crop[1], (y - source[0] / 2) * zoom_y - dy * crop[0]
    return (
        x * np.cos(angle) + y * np.sin(angle) + crop[1] / 2,
        -x * np.sin(angle) + y * np.cos(angle) + crop[0] / 2,
    )


def sample_nearest(flow, x, y):
    return flow[np.floor(y + 0.5).astype(int), np.floor(x + 0.5).astype(int)]


def is_tied(x, y):
    """Marks the positions where single precision may round to the other neighbour."""
    return (np.abs(x % 1 - 0.5) < 1e-4) | (np.abs(y % 1 - 0.5) < 1e-4)


def adjust_color(v, gamma, brightness, contrast, color):
    gain = v.sum(-1, keepdims=True) / ((color * v).sum(-1, keepdims=True) + 0.01)
    power = np.clip(gain * color * v, 0, 1) ** gamma
    return np.clip(0.5 + contrast * (power + brightness - 0.5), 0, 1)


def transform_flow(flow, pose_a, pose_b, crop):
    source, pixels = flow.shape[:2], make_grid(crop)
    x, y = map_to_source(pose_a, *pixels, source, crop)
    f = sample_nearest(flow, x, y)
    ends = map_from_source(pose_b, x + f[..., 0], y + f[..., 1], source, crop)
    return np.stack(ends, -1) - np.stack(pixels, -1)


# Records and batches


def make_constants(**values):
    return {name: {"rand_type": "uniform", "mean": value} for name, value in values.items()}


def write_ramp_pair(directory, flow):
    """Writes a pair whose first two channels encode each pixel's source position."""
    x, y = make_grid(flow.shape[:2])
    image = np.stack([x / flow.shape[1], y / flow.shape[0], np.zeros_like(x)], -1)
    return write_original(directory / "ramps", image, image, flow)


def decode_positions(image, source=SOURCE):
    return image[..., 0].astype(float) * source[1], image[..., 1].astype(float) * source[0]


def fit_matrix(image, source=SOURCE):
    """Fits the [3, 2] matrix from (x, y, 1) to the source, given an output of a ramp pair."""
    x, y = (axis[::7, ::7].ravel() for axis in make_grid(image.shape[:2]))
    source_positions = np.stack(decode_positions(image[::7, ::7], source), -1).reshape(-1, 2)
    return np.linalg.lstsq(np.stack([x, y, np.ones_like(x)], -1), source_positions, rcond=None)[0]


def apply_matrix(matrix, x, y):
    return np.stack([x, y, np.ones_like(x)], -1) @ matrix


def test_reference_gives_known_values():
    pose_a, pose_b = (0.05, -0.02, 0.1, 1.5, 1.25), (0.06, -0.03, 0.12, 1.53, 1.275)
    assert map_to_source(pose_a, 100, 50, SOURCE, CROP) == pytest.approx(
        (196.0008, 89.4162), abs=1e-4
    )
    flow = transform_flow(np.broadcast_to([3, -2], (*SOURCE, 2)), pose_a, pose_b, CROP)
    assert flow[50, 100] == pytest.approx((-4.0821, 0.8033), abs=1e-4)


@pytest.mark.parametrize(
    ("source", "crop", "angle"),
    [
        (SOURCE, CROP, 0.1),
        ((436, 1024), (320, 768), -0.05),
        ((375, 1242), (33, 1001), 3.1),
        ((9, 7), (3, 1), 1),
    ],
)
def test_fixed_coefficients_agree_with_the_reference(tmp_path, source, crop, angle):
    """Uses white noise, which is the most sensitive to position errors."""
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (2, *source, 3)) / 255
    flow = rng.normal(0, 20, (*source, 2)).astype(np.float32)
    files = write_original(tmp_path / "noise", *images, flow)
    color_params_a = {"gamma": 1.2, "brightness": 0.03, "contrast": 0.9, "color": 1.1}
    a = make_constants(translate=0.05, rotate=angle, zoom=1.4, squeeze=1.1, **color_params_a)
    b = make_constants(
        translate=-0.01, rotate=0.02, zoom=1.02, gamma=0.9, brightness=-0.05, contrast=1.2
    )
    [outputs] = load_samples(files, 1, source, crop, preset="none", image_a=a, image_b=b)

    pose_a = (0.05, 0.05, angle, 1.4 * 1.1, 1.4 / 1.1)
    pose_b = (0.04, 0.04, angle + 0.02, pose_a[3] * 1.02, pose_a[4] * 1.02)
    color_params = [color_params_a.values(), (1.2 * 0.9, -0.02, 0.9 * 1.2, 1.1)]
    for i, pose in enumerate([pose_a, pose_b]):
        warped = sample_bilinear(images[i], *map_to_source(pose, *make_grid(crop), source, crop))
        assert np.abs(outputs[i] - adjust_color(warped, *color_params[i])).max() < 1e-4
    is_clear = ~is_tied(*map_to_source(pose_a, *make_grid(crop), source, crop))
    assert is_clear.mean() > 0.99
    assert np.abs(outputs[2] - transform_flow(flow, pose_a, pose_b, crop))[is_clear].max() < 1e-4


def apply_eigen_color(pixels, sources, coefficients):
    """Caffe's eigen stage. `sources` holds the pixels of both source images."""
    basis = np.array([[0.51, 0.56, 0.65], [0.79, 0.01, -0.62], [0.35, -0.83, 0.44]])
    c, epsilon = coefficients, 0.01
    mean = sources.reshape(-1, 3).mean(0)
    maximum = np.abs(sources.reshape(-1, 3) @ basis.T).max(0)
    is_live, max_length = maximum > epsilon, np.linalg.norm(maximum)
    power, add, mult = (
        np.array([c[f"ladd_{kind}"], c[f"col_{kind}"], c[f"col_{kind}"]])
        for kind in ("pow", "add", "mult")
    )
    e = (pixels - mean) @ basis.T
    curved = (np.sign(e) * np.abs(e / maximum) ** power + add) * mult
    e = np.where(is_live, curved + basis @ mean / maximum, e + basis @ mean)
    saturation = np.hypot(e[..., 1], e[..., 2])
    chroma = (e[..., 1] + 1j * e[..., 2]) * np.exp(1j * c["col_rotate"])
    e = np.stack([e[..., 0], chroma.real, chroma.imag], -1) * np.where(is_live, maximum, 1)
    length = np.linalg.norm(e, axis=-1, keepdims=True)
    target = np.maximum(saturation ** c["sat_pow"] + c["sat_add"], 0) * c["sat_mult"]
    e[..., 1:] *= np.where(saturation > epsilon, target / saturation, 1)[..., None]
    norm = np.linalg.norm(e, axis=-1, keepdims=True)
    target = np.maximum((length / max_length) ** c["lmult_pow"] + c["lmult_add"], 0)
    rescaled = np.minimum(e * max_length * c["lmult_mult"] * target / norm, maximum)
    return np.clip(np.where(norm > epsilon, rescaled, e) @ basis, 0, 1)


@pytest.mark.parametrize("color", [None, (0.629, 0.695, 0.81)], ids=["noise", "no_chroma"])
def test_eigen_color_matches_reference(tmp_path, color):
    source, crop = (40, 300), (20, 280)
    images = np.random.default_rng(8).uniform(0.05, 1, (2, *source, 3))
    if color:
        images = images[..., :1] * color
    files = write_original(tmp_path / "pair", *images, np.zeros((*source, 2)))
    coefficients_a = {"col_rotate": 0.4}
    for index, family in enumerate(["lmult", "sat", "col", "ladd"]):
        coefficients_a[f"{family}_pow"] = 0.8 + 0.15 * index
        coefficients_a[f"{family}_mult"] = 1.2 - 0.13 * index
        coefficients_a[f"{family}_add"] = 0.03 - 0.02 * index
    image_b = make_constants(col_rotate=-0.1, sat_mult=1.5, gamma=1.1)
    [(a, b, _)] = load_samples(
        files,
        1,
        source,
        crop,
        preset="none",
        image_a=make_constants(**coefficients_a),
        image_b=image_b,
    )
    crops = images[:, 10:30, 10:290]
    assert np.abs(a - apply_eigen_color(crops[0], images, coefficients_a)).max() < 1e-4
    coefficients_b = coefficients_a | {
        "col_rotate": 0.3,
        "sat_mult": coefficients_a["sat_mult"] * 1.5,
    }
    expected_b = adjust_color(apply_eigen_color(crops[1], images, coefficients_b), 1.1, 0, 1, 1)
    assert np.abs(b - expected_b).max() < 1e-4


def test_caffe_preset_changes_only_colors(tmp_path):
    source, crop = (48, 64), (40, 56)
    rng = np.random.default_rng(9)
    files = write_original(
        tmp_path / "pair", *rng.random((2, *source, 3)), rng.normal(size=(*source, 2))
    )
    default_samples = load_samples(files, 20, source, crop)
    caffe_samples = load_samples(files, 20, source, crop, preset="caffe")
    for default, caffe in zip(default_samples, caffe_samples, strict=True):
        assert np.array_equal(default[2], caffe[2])
        assert min(np.abs(default[i] - caffe[i]).mean() for i in range(2)) > 0.01


@pytest.mark.parametrize("image_b_transform", ["add", "multiply"])
@pytest.mark.parametrize("squeeze_mode", ["aspect", "zoom"])
def test_port_geometry_matches_reference(tmp_path, image_b_transform, squeeze_mode):
    flow = np.random.default_rng(10).normal(0, 5, (*SOURCE, 2)).astype(np.float32)
    [outputs] = load_samples(
        write_ramp_pair(tmp_path, flow),
        1,
        preset="none",
        image_a=make_constants(translate=0.05, rotate=0.1, zoom=1.5, squeeze=1.1),
        image_b=make_constants(translate=0.03, rotate=-0.02, zoom=1.02),
        image_b_transform=image_b_transform,
        squeeze_mode=squeeze_mode,
    )
    zoom = np.array([1.5 * 1.1, 1.5 * 1.1 if squeeze_mode == "zoom" else 1.5 / 1.1])
    combine = getattr(np, image_b_transform)
    pose_a = (0.05, 0.05, 0.1, *zoom)
    pose_b = (*combine(pose_a[:3], [0.03, 0.03, -0.02]), *zoom * 1.02)
    for image, pose in zip(outputs, [pose_a, pose_b], strict=False):
        expected = map_to_source(pose, *make_grid(CROP), SOURCE, CROP)
        assert np.abs(np.subtract(decode_positions(image), expected)).max() < 1e-3
    is_clear = ~is_tied(*map_to_source(pose_a, *make_grid(CROP), SOURCE, CROP))
    assert np.abs(outputs[2] - transform_flow(flow, pose_a, pose_b, CROP))[is_clear].max() < 1e-4


def test_color_factor_is_sampled_per_channel(tmp_path):
    image = np.random.default_rng(1).uniform(0.1, 0.4, (16, 16, 3))
    files = write_original(tmp_path / "dim", image, image, np.zeros((16, 16, 2)))
    change = {"color": {"rand_type": "uniform", "spread": 0.3}}
    [(a, b, _)] = load_samples(files, 1, (16, 16), (16, 16), preset="none", image_b=change)
    # The formula, rearranged, is linear in the three factors.
    terms = np.eye(3) * (image.sum(-1, keepdims=True) * image)[..., None]
    terms -= b[..., None] * image[..., None, :]
    color = np.linalg.lstsq(terms.reshape(-1, 3), 0.01 * b.ravel(), rcond=None)[0]
    assert np.abs(color - 1).max() <= 0.3
    assert np.diff(np.sort(color)).min() > 1e-3
    assert np.abs(b - adjust_color(image, 1, 0, 1, color)).max() < 1e-4
    assert np.abs(a - image).max() < 1e-6


def test_augmented_flow_points_to_same_source_position(tmp_path):
    flow = np.random.default_rng(2).normal(0, 10, (*SOURCE, 2)).astype(np.float32)
    x, y = make_grid(CROP)
    for a, b, output_flow in load_samples(write_ramp_pair(tmp_path, flow), 6, **NO_COLOR):
        matrix_a, matrix_b = fit_matrix(a), fit_matrix(b)
        start = apply_matrix(matrix_a, x, y)
        assert np.abs(start - np.stack(decode_positions(a), -1)).max() < 1e-3
        assert np.abs(matrix_a - matrix_b).max() > 0.01
        end = apply_matrix(matrix_b, x + output_flow[..., 0], y + output_flow[..., 1])
        error = end - start - sample_nearest(flow, start[..., 0], start[..., 1])
        assert np.abs(error[~is_tied(start[..., 0], start[..., 1])]).max() < 0.01


def test_zero_flow_stays_zero_without_geometry_for_b(tmp_path):
    for _, _, flow in load_samples(
        write_ramp_pair(tmp_path, np.zeros((*SOURCE, 2))), 3, image_b=None
    ):
        assert not flow.any()


def test_preset_distribution_matches_simulation(tmp_path):
    source, crop, count = (48, 64), (40, 56), 1500
    files = write_ramp_pair(tmp_path, np.zeros((*source, 2)))
    poses = []
    for a, b, _ in load_samples(files, count, source, crop, **NO_COLOR):
        for matrix in fit_matrix(a, source), fit_matrix(b, source):
            zoom = 1 / np.hypot(*matrix[:2])
            center = np.array([crop[1] / 2, crop[0] / 2, 1]) @ matrix - np.divide(source[::-1], 2)
            angle = np.arctan2(-matrix[1, 0], matrix[0, 0])
            poses.append([*center * zoom / crop[::-1], angle, *np.log(zoom)])
    actual_a, actual_b = np.array(poses[::2]), np.array(poses[1::2])

    def is_inside(p):
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (np.array(crop[::-1]) - 1)
        x, y = map_to_source((*p[:3], *np.exp(p[3:])), corners[:, :1], corners[:, 1:], source, crop)
        return ((x >= 0) & (x < source[1] - 1) & (y >= 0) & (y < source[0] - 1)).all(0)

    rng = np.random.default_rng(3)
    dx, dy, angle, zoom, squeeze = rng.uniform(-1, 1, (5, 100000)) * [[0.4]]
    zoom, squeeze = zoom + 0.2, squeeze * 0.3 / 0.4
    expected_a = np.array([dx, dy, angle, zoom + squeeze, zoom - squeeze])
    expected_a = expected_a[:, is_inside(expected_a)]
    change = rng.normal(0, 0.03 * 0.5, (4, expected_a.shape[1]))[[0, 1, 2, 3, 3]]
    change = change[:, is_inside(expected_a + change)]
    for k in range(5):
        assert stats.ks_2samp(actual_a[:, k], expected_a[k]).pvalue > 1e-3
        assert stats.ks_2samp((actual_b - actual_a)[:, k], change[k]).pvalue > 1e-3
    assert actual_a[:, 3:].mean() == pytest.approx(0.46, abs=0.015)


def test_unknown_flow_stays_unknown_and_never_blends(tmp_path):
    rng = np.random.default_rng(4)
    flow = np.zeros((*SOURCE, 2), np.float32)
    unknown = rng.random(SOURCE) < 0.3
    count = unknown.sum()
    flow[unknown, rng.integers(0, 2, count)] = rng.choice(
        [np.nan, np.inf, -1.1e7, 1e9, 1e10], count
    )
    files = write_ramp_pair(tmp_path, flow)
    for mode in "train", "eval":
        [(a, _, output_flow)] = load_samples(files, 1, mode=mode, **NO_COLOR)
        x, y = np.moveaxis(apply_matrix(fit_matrix(a), *make_grid(CROP)), -1, 0)
        expected, is_clear = sample_nearest(unknown, x, y), ~is_tied(x, y)
        assert (output_flow[expected & is_clear] == UNKNOWN).all()
        assert np.abs(output_flow[~expected & is_clear]).max() < 100


def test_colour_and_noise_keep_the_range_and_never_change_the_flow(tmp_path):
    rng = np.random.default_rng(5)
    source, crop = (48, 64), (40, 56)
    image = rng.integers(0, 2, (*source, 3))
    files = write_original(tmp_path / "harsh", image, image, rng.normal(0, 3, (*source, 2)))
    extreme_params = {
        name: {"rand_type": "gaussian", "spread": 5} for name in (*COLOR_NAMES, "noise")
    }
    baseline = load_samples(files, 100, source, crop, **NO_COLOR)
    changed = load_samples(files, 100, source, crop, image_a=extreme_params, image_b=extreme_params)
    for (_, _, expected), (a, b, flow) in zip(baseline, changed, strict=True):
        assert np.array_equal(flow, expected)
        assert 0 <= np.min([a, b]) <= np.max([a, b]) <= 1


def write_gray_pair(directory, size):
    image = np.full((*size, 3), 0.5)
    return write_original(directory / "grey", image, image, np.zeros((*size, 2)))


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """In units of sigma: [sample, image, y, x, channel]."""
    files = write_gray_pair(tmp_path_factory.mktemp("noise"), SOURCE)
    pairs = [
        pair[:2]
        for pair in load_samples(files, 8, preset="none", image_a=make_constants(noise=0.05))
    ]
    return (np.array(pairs, float) - 0.5) / 0.05


def test_noise_has_the_normal_moments_and_shape(noise):
    n = noise.ravel()
    error = 4 / np.sqrt(n.size)
    assert abs(n.mean()) < error
    assert abs(n.var() - 1) < error * np.sqrt(2)
    assert abs(np.mean(n * n * n)) < error * np.sqrt(15)
    assert abs(np.mean(np.square(n * n)) - 3) < error * np.sqrt(96)
    counts, _ = np.histogram(stats.norm.cdf(n), 1000, (0, 1))
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("sigmas", [3, 4, 4.5])
def test_noise_has_normal_tails(noise, sigmas):
    for count in (noise > sigmas).sum(), (noise < -sigmas).sum():
        assert stats.binomtest(count, noise.size, stats.norm.sf(sigmas)).pvalue > 1e-3


def test_noise_is_independent_at_every_distance(noise):
    """Checks the cross-correlation of six planes, for the values and for their squares."""
    planes = [noise[0, 0, ..., c] for c in range(3)]
    planes += [noise[0, 1, ..., 0], noise[1, 0, ..., 0], noise[1, 1, ..., 0]]
    for shape in (lambda n: n), (lambda n: (n * n - 1) / np.sqrt(2)):
        spectra = [np.fft.rfft2(shape(plane)) for plane in planes]
        for one, other in itertools.combinations_with_replacement(spectra, 2):
            scores = np.fft.irfft2(one * other.conj()).ravel() / np.sqrt(planes[0].size)
            assert np.abs(scores[int(one is other) :]).max() < 6.5


def test_preset_sigma_is_uniform_and_equal_in_pair(tmp_path):
    size = (64, 64)
    pairs = load_samples(
        write_gray_pair(tmp_path, size), 300, size, size, image_b=dict.fromkeys(COLOR_NAMES)
    )
    sigmas = np.array([[a.std(), b.std()] for a, b, _ in pairs])
    assert stats.kstest(sigmas[:, 0], stats.uniform(0, 0.06).cdf).pvalue > 1e-3
    assert sigmas[:, 1] == pytest.approx(sigmas[:, 0], rel=0.05)
