"""The stage mosaic, and through it hr_sample.draw_sample."""

import io
import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import headrace

RECORD_COUNT = 40
FILL = 114
FEATURES = {
    "image": {"type": "bytes"},
    "boxes": {"type": "float32", "shape": [-1, 4]},
    "labels": {"type": "int64", "shape": [-1]},
    "index": {"type": "int64"},
}
ATTACH = {"attach_boxes": {"format": "xyxy", "unit": "pixel", "labels": "labels"}}


def make_image(index):
    return np.random.default_rng(index).integers(0, 256, (20 + index % 9, 34 - index % 7, 3), "u1")


def encode_image(pixels, kind="PNG"):
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, kind)
    return out.getvalue()


def write_records(path, replaced_images=None, **options):
    """Each record has one box, which covers its image, and whose label is the record's index."""
    with headrace.Writer(path, **options) as writer:
        for index in range(RECORD_COUNT):
            pixels = make_image(index)
            image = (replaced_images or {}).get(index) or encode_image(pixels)
            box = [0.0, 0.0, float(pixels.shape[1]), float(pixels.shape[0])]
            writer.write({"image": image, "boxes": box, "labels": [index], "index": index})
    return str(path)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return write_records(tmp_path_factory.mktemp("mosaic") / "images.tfrecord")


def make_config(files, before=(), after=(), mosaic=None, **settings):
    stages = ["decode_image", ATTACH, *before, {"mosaic": {"size": [56, 64]} | (mosaic or {})}]
    config = {"files": files, "mode": "train", "batch_size": 4, "features": FEATURES}
    return config | {"stages": [*stages, *after]} | settings


def list_samples(batches):
    return [
        {name: array[row] for name, array in batch.items()}
        for batch in batches
        for row in range(len(batch["record"]))
    ]


def read_epochs(config, epoch_count=1):
    with headrace.Loader(config) as loader:
        return [sample for _ in range(epoch_count) for sample in list_samples(loader)]


def get_drawn_labels(samples):
    return np.concatenate([sample["labels"][1:] for sample in samples])


def assert_equal_samples(actual, expected):
    for actual_sample, expected_sample in zip(actual, expected, strict=True):
        np.testing.assert_equal(actual_sample, expected_sample)


def test_pixels_and_boxes_match_pasting_with_pillow(records):
    centres = []
    for sample in read_epochs(make_config(records), 3):
        assert sample["labels"][0] == sample["record"] == sample["index"]
        x, y = map(int, sample["boxes"][0, 2:])
        centres.append((x, y))
        expected = Image.new("RGB", (64, 56), (FILL,) * 3)
        for position, (index, box) in enumerate(
            zip(sample["labels"], sample["boxes"], strict=True)
        ):
            tile = Image.fromarray(make_image(index))
            left = x if position % 2 else x - tile.width
            top = y if position > 1 else y - tile.height
            expected.paste(tile, (left, top))
            bounds = [left, top, left + tile.width, top + tile.height]
            assert box.tolist() == np.clip(bounds, 0, [64, 56, 64, 56]).tolist()
        assert np.array_equal(sample["image"], expected)
    assert np.min(centres, axis=0).tolist() == [16, 14]
    assert np.max(centres, axis=0).tolist() == [47, 41]


@pytest.mark.parametrize("shuffle", ["full", "blocks", "none"])
def test_tiles_are_uniform_over_the_dataset_on_each_rank(records, shuffle):
    config = make_config(records, shuffle=shuffle, world_size=2, rank=1)
    counts = np.bincount(get_drawn_labels(read_epochs(config, 40)), minlength=RECORD_COUNT)
    assert np.abs(counts - 60).max() < 30


@pytest.mark.parametrize(
    "settings",
    [
        {"split": "[:25%]"},
        {"split": {"holdout": 0.5, "part": "train"}},
        {"split": {"holdout": 0.5, "part": "holdout"}, "mode": "eval"},
        {"indices": [3, 9, 27, 28], "shuffle": "blocks"},
        {"weights": np.arange(RECORD_COUNT) % 5 == 0},
        {"before": [{"filter": {"field": "index", "max": 7}}]},
        {"after": [{"filter": {"field": "index", "max": 7}}]},
    ],
)
def test_tiles_come_from_the_selected_samples_only(records, settings):
    samples = read_epochs(make_config(records, **settings), 20)
    selected, drawn = {int(sample["record"]) for sample in samples}, set(get_drawn_labels(samples))
    assert len(selected) <= RECORD_COUNT / 2
    assert drawn <= selected
    assert len(drawn) > 0.8 * len(selected)


def test_each_source_of_a_mix_draws_from_itself(records):
    config = make_config(records)
    source = {name: config.pop(name) for name in ("files", "features", "stages")}
    mix = [source | {"split": "[:50%]"}, source | {"split": "[50%:]"}]
    for sample in read_epochs(config | {"mix": mix, "mix_unit": "sample"}, 2):
        assert (sample["labels"] // 20 == sample["source"]).all()


def test_each_tile_has_its_own_random_values(records):
    config = make_config(records, [{"random_crop": {"size": 8}}], indices=[5], batch_size=1)
    [sample] = read_epochs(config)
    tiles = {
        sample["image"][y : y + 8, x : x + 8].tobytes() for x, y, *_ in sample["boxes"].astype(int)
    }
    assert len(tiles) == 4


def test_threads_cache_compression_and_resume_change_no_byte(records, tmp_path):
    def make(files=records, **settings):
        stages = {"before": ["random_flip"], "after": [{"random_affine": {"degrees": 30}}]}
        return make_config(files, shuffle="full", **stages, **settings)

    expected = read_epochs(make(threads=1), 2)
    compressed = write_records(tmp_path / "images.tfrecord.gz", compression="gzip")
    for config in make(threads=5), make(cache=True), make(compressed), make(batch_size=8):
        assert_equal_samples(read_epochs(config, 2), expected)
    with headrace.Loader(make()) as loader:
        list(itertools.islice(loader, 3))
        state = loader.state_dict()
    with headrace.Loader(make(threads=3)) as loader:
        loader.load_state_dict(state)
        assert_equal_samples(list_samples(loader) + list_samples(loader), expected[12:])


def test_evaluation_draws_the_same_tiles_in_each_loop(records):
    samples = read_epochs(make_config(records, mode="eval", mosaic={"stop_epoch": 1}), 2)
    assert_equal_samples(samples[RECORD_COUNT:], samples[:RECORD_COUNT])
    assert max(get_drawn_labels(samples[:8])) > 20


def test_from_stop_epoch_on_the_image_is_alone_in_the_centre(records):
    samples = read_epochs(make_config(records, mosaic={"stop_epoch": 2}), 3)
    assert [sample["labels/lengths"] for sample in samples] == [4] * 80 + [1] * 40
    for sample in samples[80:]:
        tile = Image.fromarray(make_image(sample["record"]))
        expected = Image.new("RGB", (64, 56), (FILL,) * 3)
        expected.paste(tile, ((64 - tile.width) // 2, (56 - tile.height) // 2))
        assert np.array_equal(sample["image"], expected)


def test_p_is_the_probability_of_a_mosaic(records):
    samples = read_epochs(make_config(records, mosaic={"p": 0.25}), 10)
    assert 70 < sum(sample["labels/lengths"] == 4 for sample in samples) < 130


def test_a_mosaic_of_mosaics_has_16_tiles(records):
    [sample, *_] = read_epochs(make_config(records, after=[{"mosaic": {"size": 128}}]))
    assert len(sample["labels"]) == 16
    assert len(set(sample["labels"])) > 8


BAD_IMAGES = {
    "header": b"not an image",
    "pixels": encode_image(make_image(7))[:200],  # which fails only when the batch is written
}


@pytest.mark.parametrize("image", BAD_IMAGES.values(), ids=BAD_IMAGES)
def test_a_bad_tile_is_named_or_skipped(tmp_path, image):
    files = write_records(tmp_path / "images.tfrecord", {39: image})
    with (
        headrace.Loader(make_config(files, mode="eval")) as loader,
        pytest.raises(headrace.DataError, match=r"images\.tfrecord: record 39: [^;]*image"),
    ):
        list(itertools.islice(loader, 9))  # whose own records are good
    with headrace.Loader(make_config(files, mode="eval", on_error="skip")) as loader:
        samples = list_samples(loader)
        assert loader.stats()["skipped"] == 1
    assert [sample["record"] for sample in samples] == list(range(39))
    assert 39 not in get_drawn_labels(samples)
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps(make_config(files)))
    command = [sys.executable, "-m", "headrace", "verify", config, "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    assert [bad["record"] for bad in report["bad"]] == [39]


def test_a_tile_that_does_not_show_is_not_decoded(tmp_path):
    files = write_records(tmp_path / "images.tfrecord", {39: BAD_IMAGES["pixels"]})
    crop = [{"center_crop": {"size": 4}}]
    config = make_config(files, after=crop, mosaic={"center": [0.7, 0.7]}, mode="eval")
    with headrace.Loader(config) as loader:
        assert 39 in get_drawn_labels(list_samples(itertools.islice(loader, 9)))


def test_mosaic_cannot_follow_a_batch_stage(records):
    one_hot = {"one_hot": {"from": "index", "classes": RECORD_COUNT}}
    stages = ["decode_image", {"resize": {"size": 8}}, one_hot, "mixup", {"mosaic": {"size": 16}}]
    config = make_config(records) | {"stages": stages}
    with pytest.raises(headrace.ConfigError, match="cannot be or follow a batch stage"):
        headrace.Loader(config)


def test_the_example_plugin_draws_images_of_other_classes(records, tmp_path):
    source = Path(__file__).parents[2] / "examples/negatives/negatives.c"
    plugin = tmp_path / "negatives.so"
    build = ["cc", "-shared", "-fPIC", "-I", headrace.get_include(), source, "-o", plugin]
    subprocess.run(build, check=True)
    stages = ["decode_image", {"center_crop": {"size": 8}}, {"draw_negative": {"label": "index"}}]
    config = make_config(records, plugins=[str(plugin)], batch_size=1) | {"stages": stages}
    first, second = read_epochs(config | {"indices": [3, 8]})
    assert first["has_negative"]
    assert np.array_equal(first["negative"], second["image"])
    assert np.array_equal(second["negative"], first["image"])
    [alone] = read_epochs(config | {"indices": [3]})
    assert not alone["has_negative"]
