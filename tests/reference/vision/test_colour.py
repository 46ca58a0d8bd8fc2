"""Colour, type, layout and mixup."""

import numpy as np
import pytest
import tensorflow as tf
from image_utils import compute_max_error, encode_image, have_same_distribution, make_test_image
from vision.samples import CHANGES, LABEL, decode_pixels, get_images, make_jitter_stage, stack_field


def apply_tensorflow_changes(source, names, clamp):
    image = source / np.float32(255)
    for name in names:
        amount, change = CHANGES[name]
        image = change(image, amount)
        if clamp == "each":
            image = tf.clip_by_value(image, 0, 1)
    return np.asarray(image) if clamp == "never" else np.clip(image, 0, 1)


@pytest.mark.parametrize(
    ("names", "clamp"),
    [([name], "never") for name in CHANGES] + [(list(CHANGES), "each"), (list(CHANGES), "last")],
)
def test_colours_change_as_in_tensorflow(run, files, names, clamp):
    some = files[2:8] + files[-4:]
    floats = get_images(run(some, "normalize", make_jitter_stage(names, clamp=clamp)))
    levels = get_images(run(some, make_jitter_stage(names, clamp=clamp)))
    for file, exact, rounded in zip(some, floats, levels, strict=True):
        expected = apply_tensorflow_changes(decode_pixels(file), names, clamp)
        assert compute_max_error(exact, expected) < 1e-3
        assert compute_max_error(rounded, 255 * np.clip(expected, 0, 1)) < 0.75


def test_colour_distribution(run):
    grey = encode_image(np.full((1, 1, 3), 102))
    stage = {"color_jitter": {"brightness": [-0.1, 0.3], "p": 0.8}}
    shifts = (
        stack_field(run([grey] * 2000, "normalize", stage, batch_size=100), "image")[:, 0, 0, 0]
        - 0.4
    )
    changed = np.abs(shifts) > 1e-7
    assert 0.77 < changed.mean() < 0.83
    assert have_same_distribution(
        shifts[changed], np.random.default_rng(0).uniform(-0.1, 0.3, 4000)
    )


def test_random_order_takes_each_order(run):
    source, names = make_test_image(0, 4, 4), ["brightness", "gain"]
    stage = make_jitter_stage(names, order="random")
    actual = get_images(run([encode_image(source)] * 400, "normalize", stage, batch_size=100))
    for order in (names, names[::-1]):
        expected = apply_tensorflow_changes(source, order, "each")
        assert 160 < sum(compute_max_error(image, expected) < 1e-5 for image in actual) < 240


def test_grey(run):
    source = make_test_image(0, 9, 31)
    [actual] = get_images(run([encode_image(source)], "normalize", {"random_grey": {"p": 1}}))
    expected = tf.image.rgb_to_grayscale(source / np.float32(255))
    assert compute_max_error(actual, np.repeat(expected, 3, 2)) < 1e-6


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-6), ("float16", 1e-3), ("bfloat16", 8e-3)]
)
def test_normalize(run, dtype, tolerance, layout):
    source, mean, std = make_test_image(0, 19, 45), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    stage = {"normalize": {"mean": mean, "std": std, "dtype": dtype, "layout": layout}}
    [actual] = get_images(run([encode_image(source)], stage))
    expected = (source / 255 - mean) / std
    assert actual.dtype.name == dtype
    assert (
        compute_max_error(actual, expected.transpose(2, 0, 1) if layout == "CHW" else expected)
        < tolerance
    )


def test_floats_return_to_their_levels(run):
    source = np.arange(768).reshape(8, 32, 3) // 3
    back = {"normalize": {"dtype": "uint8", "layout": "CHW"}}
    assert np.array_equal(
        get_images(run([encode_image(source)], "normalize", back))[0], source.transpose(2, 0, 1)
    )


@pytest.mark.parametrize("rows", [1, 4, 5])
@pytest.mark.parametrize(("before", "tolerance"), [([], 0.51), (["normalize"], 1e-6)])
def test_mixup_blends_opposite_rows(run, rows, before, tolerance):
    sources = np.array([make_test_image(i, 7, 13) for i in range(rows)])
    records = [{"image": encode_image(s), "label": i} for i, s in enumerate(sources)]
    stages = [*before, {"one_hot": {"classes": 5}}, {"mixup": {"alpha": 5}}]
    samples = run(records, *stages, features=LABEL, decoding={"size": [7, 13]}, batch_size=rows)
    weight = samples[0]["target"][0]
    targets, sources = np.eye(5)[:rows], sources / (255 if before else 1)
    assert (
        compute_max_error(
            stack_field(samples, "target"), weight * targets + (1 - weight) * targets[::-1]
        )
        < 1e-6
    )
    assert (
        compute_max_error(get_images(samples), weight * sources + (1 - weight) * sources[::-1])
        <= tolerance
    )


def test_mixup_weight_follows_beta(run):
    records = [{"image": encode_image(np.zeros((1, 1, 3))), "label": i % 2} for i in range(2000)]
    stages = [{"one_hot": {"classes": 2}}, {"mixup": {"alpha": 0.8}}]
    samples = run(records, *stages, features=LABEL, decoding={"size": 1}, batch_size=2)
    assert have_same_distribution(
        stack_field(samples, "target")[::2, 0], np.random.default_rng(0).beta(0.8, 0.8, 4000)
    )


@pytest.mark.parametrize("params", [{"alpha": 1}, {"alpha": 0, "cutmix_alpha": 1}], ids=str)
def test_mixup_label_has_largest_target_weight(run, params):
    records = [{"image": encode_image(np.zeros((8, 8, 3))), "digit": 1 + i % 7} for i in range(200)]
    one_hot = {"from": "digit", "classes": 7, "offset": 1, "smoothing": 0.1}
    stages = [{"one_hot": one_hot}, {"mixup": params}]
    features = {"digit": {"type": "int64"}}
    samples = run(records, *stages, features=features, decoding={"size": 8}, batch_size=5)
    labels, targets = stack_field(samples, "digit"), stack_field(samples, "target")
    assert (labels != np.arange(200) % 7).any()
    np.testing.assert_array_equal(targets[np.arange(200), labels], targets.max(1))
