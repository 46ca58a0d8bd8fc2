"""Weights, buckets and mixes of samples, against models of what each epoch must hold."""

import io
import math
import random
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from sampling_utils import (
    CLASS_SIZES,
    FEATURES,
    KEEP_RARE_CLASSES,
    LABELS,
    LENGTHS,
    RECORD_COUNT,
    WEIGHTS,
    assert_chi_squared,
    assert_open_fails,
    flatten,
    get_rows,
    read_epoch,
    read_ids,
    read_steps,
    write_dataset,
)

import headrace

BUCKETS = {"by": "length", "field": "tokens", "boundaries": [8, 16, 32, 64]}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("sampling"))


# ---- Weights ----


@pytest.mark.parametrize("shuffle", ["full", "blocks"])
@pytest.mark.parametrize(
    ("settings", "probabilities"),
    [
        ({"weights": "quality"}, WEIGHTS),
        ({"weights": np.arange(1500) * 1e300, "split": "[:1000]"}, np.arange(1000) * 1.0),
        ({"balance": "label"}, 1 / np.repeat(CLASS_SIZES, CLASS_SIZES)),
        (
            {"balance": "name", "stages": [KEEP_RARE_CLASSES]},
            np.repeat([0, 1, 4], CLASS_SIZES) * 1.0,
        ),
    ],
    ids=["field", "array", "balance", "filtered"],
)
def test_weighted_frequencies_pass_chi_squared(data, settings, probabilities, shuffle):
    with headrace.Loader(data, batch_size=100, shuffle=shuffle, cache=True, **settings) as loader:
        assert len(loader) * 100 == loader.describe()["sources"][0]["samples"]
        ids = np.concatenate([batch["id"] for _ in range(30) for batch in loader])
    assert_chi_squared(np.bincount(ids, minlength=len(probabilities)), probabilities)


def test_evaluation_ignores_weights(data):
    assert read_ids(data, mode="eval", balance="label") == list(range(RECORD_COUNT))


# ---- Buckets ----


@pytest.mark.parametrize("seed", range(4))
def test_bucketed_epoch_repeats_nothing_across_a_resume(data, seed):
    rng = random.Random(seed)
    buckets = BUCKETS | [{}, {"max_tokens": 256}, {"batch_sizes": [9, 7, 5, 3]}][seed % 3]
    config = data | {"buckets": buckets, "seed": seed, "split": "[100:]"}
    before, state = read_steps(config, rng.randint(1, 3), rng.randint(1, 30))
    world_size = rng.randint(1, 3)
    after, _ = read_steps(config, world_size, state=state)
    batch_sizes = [[10] * 4, [32, 16, 8, 4], [9, 7, 5, 3]][seed % 3]
    bucket_indices = np.searchsorted(BUCKETS["boundaries"], LENGTHS)
    for step in before + after:
        (bucket,) = set(bucket_indices[get_rows([step])])
        assert all(len(batch["id"]) == batch_sizes[bucket] for batch in step)
    ids = get_rows(before + after)
    assert len(set(ids)) == len(ids)
    dropped_counts = np.bincount(bucket_indices[100:]) - np.bincount(bucket_indices[ids])
    assert (dropped_counts < np.array(batch_sizes) * world_size).all()


def test_bucketed_evaluation_has_each_sample_once(data):
    steps, _ = read_steps(data | {"buckets": BUCKETS | {"max_tokens": 256}, "mode": "eval"}, 3)
    assert sorted(get_rows(steps)) == list(range(RECORD_COUNT))


def test_buckets_by_value_keep_the_weights(data):
    buckets = {"by": "value", "field": "label", "boundaries": [0, 1, 2]}
    batches = read_epoch(data, "label", buckets=buckets, balance="label")
    assert Counter(tuple(set(batch)) for batch in batches) == {(0,): 50, (1,): 50, (2,): 50}


@pytest.mark.parametrize("budget", [{}, {"max_tokens": 8192}])
def test_automatic_boundaries_pad_under_a_tenth(tmp_path, budget):
    lengths = np.random.default_rng(1).lognormal(math.log(200), 0.8, 8000).clip(1, 4096).astype(int)
    with headrace.Writer(tmp_path / "text") as writer:
        for length in lengths:
            writer.write({"tokens": np.zeros(length, np.int64)})
    config = {"files": tmp_path / "text", "features": {"tokens": FEATURES["tokens"]}}
    buckets = {"by": "length", "field": "tokens"} | budget
    with headrace.Loader(config, mode="train", batch_size=16, buckets=buckets) as loader:
        first, second = ([dict(batch) for batch in loader] for _ in range(2))
    records = get_rows([first], "record")
    assert len(records) > 0.9 * len(lengths)
    assert sum(batch["tokens"].size for batch in first) < 1.1 * lengths[records].sum()
    assert all(batch["tokens"].size <= budget.get("max_tokens", math.inf) for batch in first)
    assert records != get_rows([second], "record")


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """A config for 30 images: tall, square and wide in turn."""
    path = tmp_path_factory.mktemp("images") / "images.tfrecord"
    with headrace.Writer(path) as writer:
        for i in range(30):
            file = io.BytesIO()
            size = [(30, 50 + i), (40 + i % 4, 41), (60 + i, 35)][i % 3]
            Image.new("RGB", size, (i + 1, 0, 0)).save(file, "PNG")
            writer.write({"image": file.getvalue(), "label": i})
    features = {"image": {"type": "bytes"}, "label": {"type": "int64"}}
    return {"files": str(path), "features": features, "mode": "train", "batch_size": 5}


@pytest.mark.parametrize(
    "stages",
    [
        ["resize"],
        [{"resize": {"fit": "cover"}}, "center_crop"],
        [{"resize": {"fit": "cover"}}, "random_crop"],
        ["random_resized_crop"],
    ],
)
def test_aspect_bucket_sets_the_output_size(images, stages):
    sizes = [[24, 16], [20, 20], [16, 24]]
    buckets = {"by": "aspect", "field": "image", "sizes": sizes}
    with headrace.Loader(images, buckets=buckets, stages=["decode_image", *stages]) as loader:
        batches = list(loader)
    assert sorted(get_rows([batches], "record")) == list(range(30))
    for batch in batches:
        for image, record in zip(batch["image"], batch["record"], strict=True):
            assert list(image.shape[:2]) == sizes[record % 3]
            assert (image[..., 0] == record + 1).all()


def test_filter_that_depends_on_a_random_stage_is_a_subset_only_in_evaluation(images):
    config = images | {"batch_size": 1}
    keep_large = {"filter": {"field": "image", "min_length": 33}}
    stages = ["decode_image", "random_square_crop", keep_large]
    assert len(read_epoch(config, "record", stages=stages)) == 30
    batches = read_epoch(config, "record", stages=stages, mode="eval")
    assert 5 < len(flatten(batches)) == len(batches) <= 20
    keep_tall = {"filter": {"field": "image", "min_length": 50}}
    assert len(read_epoch(config, "record", stages=["decode_image", keep_tall])) == 10


# ---- Mixing samples ----


def make_sample_mix(data, **settings):
    reordered = dict(reversed(FEATURES.items()))
    entries = [
        {"files": data["files"], "features": FEATURES, "split": "[:1000]", "weight": 3},
        {"files": data["files"], "features": reordered, "indices": np.arange(1000, 1007)},
        {"files": data["files"], "features": FEATURES, "split": "[1100:]", "shuffle": "blocks"},
    ]
    return {"mix": entries, "mix_unit": "sample", "mode": "train", "batch_size": 12} | settings


def test_sample_mix_has_the_weights_and_each_entry_its_own_epochs(data):
    config = make_sample_mix(data, stages=[{"cast": {"field": "label", "dtype": "uint8"}}])
    steps, _ = read_steps(config, 2)
    assert len(steps) == 1407 // 24
    ids, sources = np.array(get_rows(steps)), np.array(get_rows(steps, "source"))
    assert steps[0][0]["label"].dtype == np.uint8
    assert get_rows(steps, "label") == LABELS[ids].tolist()
    assert get_rows(steps, "tokens/lengths") == LENGTHS[ids].tolist()
    assert (sources == np.searchsorted([1000, 1100], ids, side="right")).all()
    np.testing.assert_allclose(np.bincount(sources) / len(ids), [0.6, 0.2, 0.2], atol=0.01)
    assert all(len(set(batch["source"])) > 1 for step in steps[:5] for batch in step)
    assert len(set(ids[sources != 1])) == (sources != 1).sum()
    for epoch in ids[sources == 1][:70].reshape(10, 7):
        assert sorted(epoch) == list(range(1000, 1007))


def test_sample_mix_shares_batch_stages(images):
    entry = {"files": images["files"], "features": images["features"]}
    entry["stages"] = ["decode_image", {"resize": {"size": 4}}]
    config = {"mix": [entry | {"split": "[:10]"}, entry | {"split": "[10:]"}], "mode": "train"}
    config |= {"mix_unit": "sample", "batch_size": 10}
    with headrace.Loader(config, stages=[{"one_hot": {"classes": 30}}, "mixup"]) as loader:
        batch = next(iter(loader))
    assert set(batch["source"]) == {0, 1}
    np.testing.assert_allclose(
        batch["image"][:, 0, 0, 0], batch["target"] @ np.arange(1, 31), atol=1
    )


# ---- All orders ----


def test_small_compressed_records_have_short_runs_unless_a_state_has_others(tmp_path):
    with headrace.Writer(tmp_path / "data.gz", compression="gzip") as writer:
        for i in range(400):
            writer.write({"id": i, "padding": bytes(8000)})
    config = {"files": tmp_path / "data.gz", "features": {"id": FEATURES["id"]}, "mode": "train"}
    with headrace.Loader(config) as loader:
        state = loader.state_dict()
        loader.load_state_dict(state | {"version": 1})
        version_1_state = loader.state_dict()
        expected = [batch["id"].tolist() for batch in loader]
    runs = [saved["sources"][0] for saved in (state, version_1_state)]
    assert [(run["run_length"], run["window_runs"]) for run in runs] == [(65, 128), (130, 64)]
    assert get_rows(read_steps(config, 1, state=version_1_state)[0]) == flatten(expected)
    assert read_epoch(config) != expected


@pytest.mark.parametrize("name", ["weights", "weighted_blocks", "buckets", "mix"])
def test_order_is_independent_of_ranks_resumes_and_seeks(data, name):
    config = {
        "weights": data | {"weights": "quality", "batch_size": 12},
        "weighted_blocks": data | {"balance": "label", "shuffle": "blocks", "batch_size": 12},
        "buckets": data | {"buckets": BUCKETS, "batch_size": 12},
        "mix": make_sample_mix(data),
    }[name]
    with headrace.Loader(config) as loader:
        expected = [batch["id"].tolist() for _ in range(2) for batch in loader]
        step_count = len(loader)
        loader._seek(step_count + 17)
        assert next(iter(loader))["id"].tolist() == expected[step_count + 17]
    before, state = read_steps(config | {"batch_size": 4}, 3, random.Random(name).randint(1, 100))
    after, _ = read_steps(config | {"batch_size": 6}, 2, state=state)
    assert get_rows(before + after) == flatten(expected[:step_count])


def test_bad_record_is_reported_by_the_run(data, tmp_path):
    with headrace.Writer(tmp_path / "data") as writer:
        for i in range(20):
            writer.write({"id": i, "label": i % 2} if i != 7 else {"id": i})
    config = data | {"files": tmp_path / "data", "batch_size": 1}
    config |= {"features": {key: FEATURES[key] for key in ("id", "label")}}
    with headrace.Loader(config, stages=[KEEP_RARE_CLASSES], on_error="skip") as loader:
        assert {batch["id"].item() for batch in loader} == set(range(1, 20, 2)) - {7}
        assert loader.stats()["skipped"] == 1
    with pytest.raises(headrace.DataError, match="record 7"):
        read_ids(config, stages=[KEEP_RARE_CLASSES])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"indices": [1, 1500]}, "indices: 1500 is out of range.* 0 to 1499"),
        ({"indices": [-1]}, "indices: -1 is out of range"),
        ({"indices": [0.5]}, "indices: 0.5 is out of range"),
        ({"indices": [4, 4]}, "indices: 4 is listed twice"),
        ({"indices": []}, "indices: none of the 1500 records"),
        ({"indices": np.zeros((2, 2))}, "indices: needs a one-dimensional array"),
        ({"indices": [1, 2]}, "after `indices`: 2 samples are too few for one training step"),
        ({"weights": np.r_[WEIGHTS[:-1], -2]}, "weights: the weight of record 1499 is -2"),
        ({"weights": np.r_[np.nan, WEIGHTS[1:]]}, "weights: the weight of record 0 is .?nan"),
        ({"weights": [1, 2]}, "weights: has 2 values, but needs one for each of the 1500"),
        ({"weights": WEIGHTS * 0}, "weights: all 1500 weights are 0"),
        ({"weights": "qality"}, 'weights: there is no field "qality".*did you mean "quality"'),
        ({"weights": "name"}, 'weights: the field "name" must be one number'),
        ({"balance": "tokens"}, r'balance: the field "tokens" has \d+ values'),
        ({"balance": "label", "weights": "quality"}, "either `weights` or `balance`"),
        ({"split": "train"}, "a named split is a parameter of the pipeline"),
        ({"split": "[:101%]"}, r'split: "\[:101%\]" is invalid'),
        ({"split": "[:10]+[5:]"}, "overlap at record 5"),
        ({"split": "[9:3]"}, r"split \[9:3\]: none of the 1500 records"),
        ({"split": {"holdout": 0.004, "stratify": "label"}}, "holdout=0.004 .* class label=2"),
        ({"buckets": BUCKETS | {"boundaries": [8, 63]}}, "fits no bucket: the length .* is 64"),
        ({"buckets": BUCKETS | {"boundaries": None, "max_tokens": 63}}, "max_tokens is 63"),
        ({"buckets": BUCKETS | {"boundaries": [8, 8]}}, "boundaries must increase"),
        ({"buckets": BUCKETS, "batch_size": 1000}, "none of the 4 buckets"),
        ({"buckets": {"by": "aspect", "field": "id", "sizes": [3]}}, "needs `sizes`"),
        ({"stages": [{"filter": {"field": "id", "max": -1}}]}, "filters reject every record"),
    ],
)
def test_bad_setting_fails_at_open(data, settings, message):
    assert_open_fails(message, data, **settings)


def test_sample_mix_rejects_buckets_and_different_fields(data):
    assert_open_fails("cannot be combined with `mix_unit", make_sample_mix(data, buckets=BUCKETS))
    config = make_sample_mix(data)
    config["mix"][1]["stages"] = [{"cast": {"field": "id", "dtype": "int32"}}]
    assert_open_fails(r'"id" is int64 \[\] in entry 0 and int32 \[\] in entry 1', config)
