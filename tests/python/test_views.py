"""The stages of self-supervised recipes against torchvision and Pillow, `views`, and `dino`."""

import io
import itertools
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter, ImageOps
from torchvision.transforms.v2 import functional

import headrace

ROOT = Path(__file__).parents[2]
SIZES = [(61, 150), (40, 33), (35, 200)]
ADJUSTMENTS = {
    "brightness": functional.adjust_brightness,
    "contrast": functional.adjust_contrast,
    "hue": functional.adjust_hue,
    "saturation": functional.adjust_saturation,
}
CROP = {"random_resized_crop": {"size": 16}}


def make_image(rng, height, width):
    """Returns noise above, and smooth colours with a grey band below."""
    coarse = Image.fromarray(rng.integers(0, 256, (5, 5, 3), np.uint8))
    image = np.array(coarse.resize((width, height), Image.BICUBIC))
    image[: height // 3] = rng.integers(0, 256, (height // 3, width, 3))
    image[-4:] = image[-4:, :, :1]
    return image


IMAGES = [make_image(np.random.default_rng(index), *size) for index, size in enumerate(SIZES)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    path = tmp_path_factory.mktemp("views") / "images.tfrecord"
    with headrace.Writer(path) as writer:
        for image in IMAGES:
            encoded = io.BytesIO()
            Image.fromarray(image).save(encoded, "PNG")
            writer.write({"image": encoded.getvalue(), "boxes": [0.2, 0.1, 0.6, 0.5]})
    return str(path)


@pytest.fixture
def load(files):
    """Returns each sample's fields after decode_image and the stages."""

    def load_samples(*stages, channels=3, **settings):
        config = {"files": files, "mode": "eval", "batch_size": 1, "features": {"image": "bytes"}}
        config["stages"] = [{"decode_image": {"channels": channels}}, *stages]
        with headrace.Loader(config | settings) as loader:
            return [{name: array[0] for name, array in batch.items()} for batch in loader]

    return load_samples


def apply_torchvision(function, image, *arguments):
    return function(torch.tensor(image).permute(2, 0, 1), *arguments).permute(1, 2, 0).numpy()


def get_max_error(actual, expected):
    assert actual.shape == np.shape(expected)
    return np.abs(actual.astype(float) - expected).max()


def load_pairs(load, stage, is_float=False, channels=3):
    """Returns each image before and after `stage`."""
    first_stages = ["normalize"] if is_float else []
    before, after = (load(*first_stages, *last, channels=channels) for last in ([], [stage]))
    return [(old["image"], new["image"]) for old, new in zip(before, after, strict=True)]


# ---- Pixel stages ----


@pytest.mark.parametrize("is_float", [False, True])
@pytest.mark.parametrize(
    ("sigma", "kernel_size", "channels"),
    [(0.1, 9, 3), (0.4, 9, 3), (2, 9, 3), (1.3, None, 1), (2, 23, 4), (30, 63, 3)],
)
def test_gaussian_blur_matches_torchvision(load, sigma, kernel_size, channels, is_float):
    stage = {"gaussian_blur": {"sigma": sigma, "kernel_size": kernel_size}}
    for before, after in load_pairs(load, stage, is_float, channels):
        expected = apply_torchvision(functional.gaussian_blur, before, kernel_size or 9, sigma)
        assert get_max_error(after, expected) <= (1e-5 if is_float else 1)
        assert abs(after.mean() - expected.mean()) < 0.05


@pytest.mark.parametrize("threshold", [0, 128, 200.5, 255])
def test_random_solarize_matches_pillow(load, threshold):
    stage = {"random_solarize": {"threshold": threshold, "p": 1}}
    pairs = zip(load_pairs(load, stage), load_pairs(load, stage, is_float=True), strict=True)
    for (before, after), (_, after_in_float) in pairs:
        expected = np.asarray(ImageOps.solarize(Image.fromarray(before), threshold))
        assert get_max_error(after, expected) == 0
        assert get_max_error(after_in_float * 255, expected) < 1e-3


@pytest.mark.parametrize(("is_float", "channels"), [(False, 3), (True, 3), (False, 1)])
@pytest.mark.parametrize("seed", range(6))
def test_color_jitter_matches_torchvision_in_some_order(load, seed, is_float, channels):
    rng = np.random.default_rng(seed)
    amounts = {
        name: rng.uniform(-0.5, 0.5) if name == "hue" else rng.uniform(0.2, 1.8)
        for name in ADJUSTMENTS
    }
    params = {name: [amount, amount] for name, amount in amounts.items()}
    stage = {"color_jitter": {"style": "torchvision", **params}}

    def compute_error(before, after, order):
        for name in order:
            before = apply_torchvision(ADJUSTMENTS[name], before, amounts[name])
        return get_max_error(after, before)

    for before, after in load_pairs(load, stage, is_float, channels):
        errors = (compute_error(before, after, order) for order in itertools.permutations(amounts))
        assert any(error <= (1e-4 if is_float else 1) for error in errors)


def test_one_number_is_a_range_around_the_neutral_factor(load):
    def measure_factors(brightness):
        jitter = {"color_jitter": {"style": "torchvision", "brightness": brightness}}
        dim = {"color_jitter": {"gain": [0.25, 0.25]}}
        views = [{"name": "changed", "count": 200, "stages": [jitter]}]
        sample = load("normalize", dim, CROP, {"views": {"views": views, "keep": True}})[0]
        return sample["changed"].mean((1, 2, 3)) / sample["image"].mean()

    for brightness, low, high in (0.4, 0.6, 1.4), (1.5, 0, 2.5):
        quantiles = np.quantile(measure_factors(brightness), [0, 0.5, 1])
        assert quantiles == pytest.approx([low, (low + high) / 2, high], abs=0.1 * (high - low))
        assert low - 1e-4 <= quantiles[0] < quantiles[2] <= high + 1e-4


def test_the_median_example_matches_pillow_inside_a_crop(load, tmp_path):
    plugin = tmp_path / "median.so"
    source = ROOT / "examples/median/median.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-I", ROOT / "sdk/include", source, "-o", plugin], check=True
    )
    crop = {"random_crop": {"size": 30, "offset": "offset"}}
    samples = load({"median_filter": {"radius": 2}}, crop, plugins=str(plugin))
    for image, sample in zip(IMAGES, samples, strict=True):
        top, left = sample["offset"]
        expected = np.asarray(Image.fromarray(image).filter(ImageFilter.MedianFilter(5)))
        assert get_max_error(sample["image"], expected[top : top + 30, left : left + 30]) == 0


# ---- views ----


def test_each_copy_is_its_own_crop_with_its_own_boxes(load):
    stages = [{"random_crop": {"size": 30, "offset": "offset"}}]
    views = [{"name": "a", "count": 3, "stages": stages}, {"name": "b", "stages": stages}] * 2
    samples = load(
        {"attach_boxes": {"from": "boxes", "to": "boxes"}},
        {"convert_boxes": {"field": "boxes", "unit": "pixel"}},
        {"views": {"views": views, "also": ["offset", "boxes"]}},
        features={"image": "bytes", "boxes": {"type": "float32", "shape": [1, 4]}},
    )
    for image, sample in zip(IMAGES, samples, strict=True):
        assert set(sample) == {"record", "a", "a/offset", "a/boxes", "b", "b/offset", "b/boxes"}
        assert (len(sample["a"]), len(sample["b"])) == (6, 2)
        box = np.array([0.2, 0.1, 0.6, 0.5]) * (image.shape[:2] * 2)
        for name in "ab":
            for index, (top, left) in enumerate(sample[f"{name}/offset"]):
                assert (sample[name][index] == image[top : top + 30, left : left + 30]).all()
                expected = (box - [top, left, top, left]).clip(0, 30)
                assert sample[f"{name}/boxes"][index, 0] == pytest.approx(expected, abs=1e-3)
    offsets = np.concatenate([samples[0]["a/offset"], samples[0]["b/offset"]])
    assert len(np.unique(offsets, axis=0)) == 8


def test_views_depend_on_the_seed_and_not_on_threads_or_other_views(load):
    def load_view(*other_views, **settings):
        stage = {"views": [*other_views, {"name": "a", "count": 2, "stages": [CROP]}]}
        return np.stack([sample["a"] for sample in load(stage, mode="train", **settings)])

    expected = load_view(threads=1)
    assert (load_view({"name": "b", "count": 3, "stages": [CROP]}, threads=3) == expected).all()
    assert (load_view(seed=1) != expected).any()


def test_per_batch_values_are_shared_by_rows_but_not_by_copies(files):
    stages = ["track_source", {"random_resized_crop": {"size": 8, "per_batch": True}}]
    views = {"views": [{"name": "a", "count": 4, "stages": stages}], "also": "to_source"}
    config = {"files": files, "mode": "train", "batch_size": 3, "features": {"image": "bytes"}}
    config["stages"] = ["decode_image", {"resize": {"size": [50, 50]}}, {"views": views}]
    with headrace.Loader(config) as loader:
        matrices = next(iter(loader))["a/to_source"]
    assert (matrices == matrices[0]).all()
    assert len(np.unique(matrices[0], axis=0)) == 4


def test_a_python_function_runs_in_a_view(load):
    def add_noise(sample, rng):
        return sample | {"image": np.full((2, 2, 3), rng.integers(1 << 30))}

    stage = {"views": [{"name": "a", "count": 3, "stages": [CROP, add_noise]}]}
    assert len(np.unique([sample["a"] for sample in load(stage)])) == 9


def make_views(*stages, **view):
    return {"views": [{"name": "a", "count": 2, "stages": list(stages), **view}]}


def make_jitter(**params):
    return {"color_jitter": {"style": "torchvision", **params}}


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (make_views("random_flip"), '"image" has the varying shape'),
        (make_views(CROP, "mixup"), "view a: stage mixup: acts on whole samples"),
        (make_views(CROP, "duplicate"), "stage duplicate: acts on whole samples"),
        (make_views({"mosaic": {"size": 16}}), "stage mosaic: reads other samples"),
        (make_views(CROP, "random_flop"), "random_flip"),
        (make_views(CROP, cuont=3), 'unknown parameter "cuont"'),
        (make_views(CROP, name="record"), 'there is a field "record" already'),
        ({"views": []}, "expected a list"),
        ({"views": {"views": [{"name": "a"}], "also": "mask"}}, 'no field "mask", which `also`'),
        (
            {"views": [*make_views(CROP)["views"], *make_views(CROP, "normalize")["views"]]},
            "the same type, shape and tags",
        ),
        ({"gaussian_blur": {"kernel_size": 8}}, "kernel_size must be odd"),
        ({"gaussian_blur": {"sigma": [2, 1]}}, "starts with its lower end"),
        ({"gaussian_blur": {"sigma": 11}}, "the limit of 63 pixels"),
        ({"random_solarize": {"threshold": 0.5}}, "did you mean 127.5"),
        ({"color_jitter": {"contrast": 0.4}}, "one number needs `style: torchvision`"),
        ({"color_jitter": {"brightness": [0.6, 1.4]}}, "a factor needs `style: torchvision`"),
        (make_jitter(hue=0.6), "from -0.5 to 0.5"),
        (make_jitter(brightness=[-0.2, 0.2]), "at least 0"),
        (make_jitter(gain=[1, 2]), "use `brightness`"),
        (make_jitter(hue=0.1, clamp="never"), "clamps after each"),
    ],
)
def test_a_config_mistake_names_its_cause(load, stage, message):
    with pytest.raises(headrace.ConfigError, match=message):
        load(stage)


# ---- dino ----


def load_dino(files, **params):
    with headrace.Loader(
        pipeline="dino", mode="train", files=files, batch_size=3, params=params
    ) as loader:
        return next(iter(loader))


@pytest.mark.parametrize(
    ("recipe", "shapes"),
    [
        ("dino", {"global": (3, 2, 224, 224, 3), "local": (3, 8, 96, 96, 3)}),
        ("simclr", {"global": (3, 2, 224, 224, 3)}),
        ("mae", {"global": (3, 1, 224, 224, 3)}),
    ],
)
def test_dino_recipes_give_their_views_in_any_layout(files, recipe, shapes):
    levels = load_dino(files, recipe=recipe)
    assert {name: array.shape for name, array in levels.items()} == shapes | {"record": (3,)}
    normalized = load_dino(files, recipe=recipe, dtype="float32", layout="CHW")
    for name in shapes:
        expected = (levels[name] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        assert get_max_error(normalized[name], np.moveaxis(expected, -1, 2)) < 1e-5


def test_dino_blurs_the_first_view_and_solarizes_the_second(tmp_path):
    """Two levels in a checkerboard keep their values unless a view is blurred or solarized."""
    (tmp_path / "photos").mkdir()
    levels = (100 + 100 * (np.indices((16, 16)).sum(0) % 2)).astype(np.uint8)
    Image.fromarray(levels).save(tmp_path / "photos/board.png")
    params = {"global_size": 16, "global_area": [1, 1], "local_size": 16, "local_area": [1, 1]}
    params |= {"color_jitter": 0, "blur_sigma": [1, 2]}
    config = {"pipeline": "dino", "mode": "train", "files": str(tmp_path / "photos")}
    with headrace.Loader(config, batch_size=1, params=params, repeat=True) as loader:
        views = np.stack(
            [
                np.concatenate([batch["global"][0], batch["local"][0]])
                for batch in itertools.islice(loader, 400)
            ]
        )
    maxima, minima = views.max((2, 3, 4)), views.min((2, 3, 4))
    is_blurred, is_solarized = maxima - minima < 20, maxima < 128
    assert is_blurred.mean(0) == pytest.approx([1, 0.1, *[0.5] * 8], abs=0.08)
    assert is_solarized.mean(0) == pytest.approx([0, 0.2, *[0] * 8], abs=0.06)


def test_each_dino_view_is_grey_with_its_own_probability(files):
    params = {"global_size": 4, "local_size": 4, "global_area": [1, 1], "local_area": [1, 1]}
    config = {"pipeline": "dino", "mode": "train", "files": files, "batch_size": 3, "repeat": True}
    with headrace.Loader(config, params=params) as loader:
        batches = list(itertools.islice(loader, 300))
    views = np.concatenate([np.hstack([batch["global"], batch["local"]]) for batch in batches])
    is_grey = (views == views[..., :1]).all((2, 3, 4))
    assert is_grey.mean(0) == pytest.approx([0.2] * 10, abs=0.05)
    assert np.corrcoef(is_grey.T) == pytest.approx(np.eye(10), abs=0.13)


def test_the_described_stages_give_the_same_batch_as_dino(files, tmp_path, start_python):
    with start_python("-m", "headrace", "describe", "dino", "--mode", "train") as process:
        description = process.stdout.read()
    (tmp_path / "config.yaml").write_text(description[description.index("\nfeatures:") :])
    with headrace.Loader(
        tmp_path / "config.yaml", files=files, mode="train", batch_size=3
    ) as loader:
        actual = next(iter(loader))
    assert all((actual[name] == expected).all() for name, expected in load_dino(files).items())
