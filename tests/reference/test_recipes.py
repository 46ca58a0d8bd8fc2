"""The classification recipes and their stages, against timm, torchvision and Pillow."""

import os
import random

import numpy as np
import pytest
import timm
import torch
from image_utils import (
    compute_max_error,
    decode_rgb,
    encode_image,
    have_same_distribution,
    load_epoch,
    load_photographs,
    make_test_image,
    write_labelled_images,
)
from PIL import Image
from timm.data import Mixup, auto_augment, create_transform
from timm.data.random_erasing import RandomErasing
from torchvision.transforms import RandomResizedCrop, TrivialAugmentWide, autoaugment

import headrace

SAMPLE_COUNT = 8192
FILL = (124, 116, 104)
FILTERS = {"nearest": Image.NEAREST, "bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC}
# In the order of their numbers, with timm's function and some amounts for each.
OPERATIONS = {
    "identity": (lambda image, **_: image, [None]),
    "auto_contrast": (auto_augment.auto_contrast, [None]),
    "equalize": (auto_augment.equalize, [None]),
    "invert": (auto_augment.invert, [None]),
    "posterize": (auto_augment.posterize, [0, 1, 4, 8]),
    "solarize": (auto_augment.solarize, [0, 26, 127.5, 256]),
    "solarize_add": (auto_augment.solarize_add, [0, 99]),
    "brightness": (auto_augment.brightness, [0.1, 1.9]),
    "contrast": (auto_augment.contrast, [0.1, 1.99]),
    "color": (auto_augment.color, [0.01, 1.99]),
    "sharpness": (auto_augment.sharpness, [0.1, 1.99]),
    "rotate": (auto_augment.rotate, [-27.3, 4.5, 135]),
    "shear_x": (auto_augment.shear_x, [-0.27, 0.99]),
    "shear_y": (auto_augment.shear_y, [0.2713]),
    "translate_x": (auto_augment.translate_x_abs, [-90.72, 32]),
    "translate_y": (auto_augment.translate_y_abs, [17.31]),
}
NAMES = list(OPERATIONS)


@pytest.fixture(autouse=True)
def seed_generators():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)  # its threads spin when the cores are busy


def make_config(files, *stages, channels=3, batch_size=1):
    stages = [{"decode_image": {"channels": channels}}, *stages]
    features = {"image": {"type": "bytes"}, "label": {"type": "int64"}}
    return {"mode": "eval", "files": files, "batch_size": batch_size} | {
        "features": features,
        "stages": stages,
    }


def write_copies(directory, pixels, count=SAMPLE_COUNT):
    return write_labelled_images(directory / "copies", [encode_image(pixels)] * count, [0] * count)


@pytest.fixture(scope="module")
def source_images(tmp_path_factory):
    """Photographs at a crop's size, and edge cases."""
    pixels = [decode_rgb(image).resize((224, 224)) for image in load_photographs(12)[3:]]
    pixels += [
        make_test_image(0, 1, 1),
        make_test_image(1, 3, 300),
        make_test_image(2, 100, 1),
        make_test_image(3, 2, 2),
    ]
    pixels += [np.full((20, 30, 3), (255, 7, 0)), np.indices((40, 41, 3)).sum(0) % 2 * 255]
    images = list(map(encode_image, pixels))
    return write_labelled_images(tmp_path_factory.mktemp("subjects") / "all", images), list(
        map(decode_rgb, images)
    )


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_operation(source_images, name, mode):
    files, images = source_images
    function, amounts = OPERATIONS[name]
    fill = FILL if mode == "RGB" else FILL[:1]
    for amount in amounts if mode == "RGB" else amounts[-1:]:
        for sampling in FILTERS if NAMES.index(name) >= NAMES.index("rotate") else ["nearest"]:
            given = {} if amount is None else {"amount": amount}
            stage = {"image_operation": {"op": name, "filter": sampling, "fill": fill, **given}}
            loader = headrace.Loader(make_config(files, stage, channels=len(mode)))
            for batch, image in zip(loader, images, strict=True):
                expected_result = function(
                    image.convert(mode), *given.values(), fillcolor=fill, resample=FILTERS[sampling]
                )
                error = compute_max_error(batch["image"][0], np.atleast_3d(expected_result))
                assert error <= 1, (amount, sampling, image.size)


def assert_same_operation_distribution(actual, expected_result):
    """Both are rows of an operation's number and its amount."""
    actual, expected_result = np.reshape(actual, (-1, 2)), np.reshape(expected_result, (-1, 2))
    assert set(actual[:, 0]) == set(expected_result[:, 0])
    for number in set(expected_result[:, 0]):
        actual_values, other = (
            np.round(rows[rows[:, 0] == number, 1], 4) for rows in (actual, expected_result)
        )
        fraction = len(other) / len(expected_result)
        assert len(actual_values) / len(actual) == pytest.approx(
            fraction, abs=5 * (fraction / len(actual)) ** 0.5
        )
        assert have_same_distribution(actual_values, other), NAMES[int(number)]


@pytest.mark.parametrize(("magnitude", "std"), [(9, 0.5), (2, 3)])
def test_rand_augment_distribution(tmp_path, magnitude, std):
    height, width = 6, 10
    stage = {"rand_augment": {"magnitude": magnitude, "magnitude_std": std, "draws": "draws"}}
    files = write_copies(tmp_path, make_test_image(0, height, width))
    actual = load_epoch(make_config(files, stage, batch_size=256))["draws"]

    policy = auto_augment.rand_augment_transform(f"rand-m{magnitude}-mstd{std}-inc1", {})
    numbers = {function: (i, 1) for i, (function, _) in enumerate(OPERATIONS.values())}
    numbers[auto_augment.translate_x_rel] = NAMES.index("translate_x"), width
    numbers[auto_augment.translate_y_rel] = NAMES.index("translate_y"), height
    expected_result = []
    for op in policy.ops:
        op.aug_fn = lambda image, amount=0, number=numbers[op.aug_fn], **_: expected_result.append(
            (number[0], amount * number[1])
        )
    for _ in range(2 * SAMPLE_COUNT):
        policy(None)
    assert_same_operation_distribution(
        actual, expected_result + [(0, 0)] * (4 * SAMPLE_COUNT - len(expected_result))
    )


def test_trivial_augment_distribution(tmp_path, monkeypatch):
    stage = {"trivial_augment": {"draws": "draws"}}
    actual = load_epoch(
        make_config(write_copies(tmp_path, make_test_image(0, 4, 4)), stage, batch_size=256)
    )["draws"]

    def describe(image, name, amount, **_):
        number = [word.replace("_", "") for word in NAMES].index(name.lower())
        if name.startswith("Translate"):
            return number, int(amount)
        return number, amount + (name in ("Brightness", "Color", "Contrast", "Sharpness"))

    monkeypatch.setattr(autoaugment, "_apply_op", describe)
    policy, image = TrivialAugmentWide(), Image.new("RGB", (4, 4))
    space = policy._augmentation_space(31)
    policy._augmentation_space = lambda bins: space
    assert_same_operation_distribution(actual, [policy(image) for _ in range(2 * SAMPLE_COUNT)])


def test_policy_applies_the_operation_it_reports(tmp_path):
    pixels = make_test_image(0, 40, 56)
    stage = {"rand_augment": {"layers": 1, "p": 1, "fill": FILL, "draws": "draws"}}
    actual = load_epoch(make_config(write_copies(tmp_path, pixels, 200), stage, batch_size=50))
    for image, ((number, amount),) in zip(actual["image"], actual["draws"], strict=True):
        function, examples = OPERATIONS[NAMES[int(number)]]
        given = [] if examples == [None] else [int(amount) if amount % 1 == 0 else amount]
        expected_result = function(
            Image.fromarray(pixels), *given, fillcolor=FILL, resample=Image.BICUBIC
        )
        assert compute_max_error(image, expected_result) <= 1, (number, amount)


def get_bounds(changed):
    """Top, left, height and width of what must be a rectangle."""
    rows, columns = np.flatnonzero(changed.any(1)), np.flatnonzero(changed.any(0))
    assert changed.sum() == len(rows) * len(columns)
    return (rows[0], columns[0], len(rows), len(columns)) if len(rows) else (-1, -1, 0, 0)


def assert_same_rectangles(actual, expected_result):
    actual, expected_result = (
        np.array(list(map(get_bounds, actual))),
        np.array(list(map(get_bounds, expected_result))),
    )
    for weights in [*np.eye(4), [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, -1], [0, 0, 1, 1]]:
        assert have_same_distribution(actual @ weights, expected_result @ weights), weights


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_random_erasing(tmp_path, layout):
    files = write_copies(tmp_path, np.zeros((20, 28, 3)), 4096)
    stages = {"normalize": {"layout": layout}}, {"random_erasing": {"p": 0.75}}
    actual = load_epoch(make_config(files, *stages, batch_size=256))["image"]
    actual = actual if layout == "CHW" else actual.transpose(0, 3, 1, 2)
    expected_result = RandomErasing(0.75, mode="pixel", device="cpu")(
        torch.zeros(actual.shape)
    ).numpy()
    assert np.array_equal((actual != 0).all(1), (actual != 0).any(1))
    assert_same_rectangles(actual[:, 0] != 0, expected_result[:, 0] != 0)
    noise = actual[actual != 0]
    assert have_same_distribution(noise[:100000], expected_result[expected_result != 0][:100000])
    assert abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.01


def test_mixup_and_cutmix(tmp_path):
    """Each batch has a black image of class 0 and a white one of class 1."""
    height, width, pairs = 12, 18, 3000
    images = [encode_image(np.full((height, width, 3), level)) for level in (0, 255)]
    files = write_labelled_images(tmp_path / "pairs", images * pairs, [0, 1] * pairs)
    stages = [{"one_hot": {"classes": 5, "smoothing": 0.1}}, "normalize"]
    stages += [{"center_crop": {"size": [height, width]}}]
    stages += [{"mixup": {"alpha": 0.8, "cutmix_alpha": 1, "cutmix_p": 0.4, "p": 0.9}}]
    actual = load_epoch(make_config(files, *stages, batch_size=2))
    whiteness, targets = actual["image"][..., 0], actual["target"]
    assert compute_max_error(targets.sum(1), np.ones(2 * pairs)) < 1e-6
    assert compute_max_error(targets[:, 1], 0.02 + 0.9 * whiteness.mean((1, 2))) < 1e-5
    assert compute_max_error(whiteness[::2], 1 - whiteness[1::2]) < 1e-6

    mix = Mixup(0.8, 1.0, prob=0.9, switch_prob=0.4, label_smoothing=0.1, num_classes=5)
    pair, labels = torch.arange(2.0).view(2, 1, 1, 1).repeat(1, 1, height, width), torch.arange(2)
    timm_images, timm_targets = zip(*(mix(pair.clone(), labels) for _ in range(pairs)), strict=True)
    assert have_same_distribution(
        targets[::2, 1].round(4), torch.stack(timm_targets)[:, 0, 1].numpy().round(4)
    )
    assert_same_rectangles(whiteness[::2] == 1, torch.stack(timm_images)[:, 0, 0].numpy() == 1)


def test_crop_distribution_matches_torchvision(tmp_path):
    image = Image.new("RGB", (64, 40))
    params = {"recipe": "basic", "crop_size": 8, "flip": 0}
    files = write_copies(tmp_path, image, 4096)
    loader = headrace.Loader("imagenet", mode="train", files=files, batch_size=1, params=params)
    (crop,) = (s for s in loader.describe()["sources"][0]["stages"] if "random_resized_crop" in s)
    tracking = {"track_source": {"to": "map"}}
    maps = load_epoch(make_config(files, tracking, crop, batch_size=256))["map"]
    actual = np.round([maps[:, 1, 2], maps[:, 0, 2], 8 * maps[:, 1, 1], 8 * maps[:, 0, 0]]).T
    expected_result = [
        RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(4096)
    ]
    for weights in [*np.eye(4), [0, 0, 1, -1]]:
        assert have_same_distribution(actual @ weights, np.array(expected_result) @ weights), (
            weights
        )


def evaluate(files, recipe):
    params = {"recipe": recipe}
    return load_epoch("imagenet", mode="eval", files=files, batch_size=32, params=params)["image"]


@pytest.mark.parametrize(
    ("recipe", "interpolation", "fraction"),
    [("basic", "bilinear", 0.875), ("deit", "bicubic", 0.875), ("resnet_a1", "bicubic", 0.95)],
)
def test_evaluation_is_timms(tmp_path, recipe, interpolation, fraction):
    images = load_photographs()
    transform = create_transform(224, interpolation=interpolation, crop_pct=fraction)
    levels = 255 * np.reshape(timm.data.IMAGENET_DEFAULT_STD, (3, 1, 1))
    for actual, image in zip(
        evaluate(write_labelled_images(tmp_path / "val", images), recipe), images, strict=True
    ):
        assert (
            compute_max_error(actual * levels, transform(decode_rgb(image)).numpy() * levels)
            < 0.001
        )


@pytest.mark.skipif(
    not os.environ.get("HEADRACE_TEST_MODELS"),
    reason="downloads a model and takes a minute; set HEADRACE_TEST_MODELS=1",
)
def test_a_pretrained_network_sees_the_same(tmp_path, real_data):
    images = [path.read_bytes() for path in sorted((real_data / "photos").glob("*.JPEG"))]
    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    transform = create_transform(**timm.data.resolve_data_config(model=model))
    actual = torch.from_numpy(
        evaluate(write_labelled_images(tmp_path / "val", images), "resnet_a1")
    )
    expected_result = torch.stack([transform(decode_rgb(image)) for image in images])
    with torch.inference_mode():
        actual_values, other = (
            torch.cat([model(x).argmax(1) for x in s.split(8)]) for s in (actual, expected_result)
        )
    print(f"of {len(images)} photographs, {(actual_values == other).sum()} agree")
    assert (actual_values == other).float().mean() >= 0.99
