"""Splits, indices and filters, against models of what each epoch must hold."""

import io
import json
import os
import pickle
import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from sampling_utils import (
    FEATURES,
    KEEP_FIRST_TENTH,
    KEEP_RARE_CLASSES,
    LABELS,
    LENGTHS,
    RECORD_COUNT,
    SHUFFLES,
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
from servers import CloudStorage

import headrace
from headrace._config import Config


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("sampling"))


SUBSETS = {
    "filter": ({"stages": [KEEP_RARE_CLASSES]}, range(1000, 1500)),
    "slices": ({"split": "[:10%]+[-77:]"}, [*range(150), *range(1423, 1500)]),
    "indices": ({"indices": np.arange(1499, 0, -7)}, range(1, 1500, 7)),
    "all": (
        {"split": "[50%:]", "indices": range(0, 1500, 2), "stages": [KEEP_RARE_CLASSES]},
        range(1000, 1500, 2),
    ),
}


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize("name", SUBSETS)
def test_subset_epoch_has_each_sample_once_across_a_resume(data, name, shuffle):
    settings, expected = SUBSETS[name]
    rng = random.Random(name + shuffle)
    config = data | settings | {"shuffle": shuffle, "seed": rng.randrange(100)}
    before, state = read_steps(config, rng.randint(1, 3), rng.randint(1, 5))
    world_size, batch_size = rng.randint(1, 3), rng.randint(3, 12)
    after, state = read_steps(config | {"batch_size": batch_size}, world_size, state=state)
    ids = get_rows(before + after)
    assert len(set(ids)) == len(ids) > len(expected) - world_size * batch_size
    assert set(ids) <= set(expected)
    assert ids == read_ids(config, batch_size=1)[: len(ids)]
    assert (state["version"], state["epoch"]) == (2, 1)
    next_ids = get_rows(read_steps(config, 1, 3, state)[0])
    assert (next_ids == ids[:30]) == (shuffle == "none")


@pytest.mark.parametrize("name", SUBSETS)
def test_subset_evaluation_is_complete_and_in_full_batches(data, name):
    settings, expected = SUBSETS[name]
    steps, _ = read_steps(data | settings | {"mode": "eval"}, 2)
    assert get_rows(steps) == list(expected)
    assert all(len(batch["id"]) == 10 for step in steps[:-2] for batch in step)


def test_python_filter_is_a_subset_only_in_evaluation(data):
    stages = [headrace.Filter(lambda sample, rng: sample["id"] < 750 and rng.random() < 0.5)]
    batches = read_epoch(data, stages=stages, mode="eval")
    assert all(len(batch) == 10 for batch in batches[:-1])
    assert 300 < len(flatten(batches)) < 450
    assert flatten(batches) == read_ids(data, stages=stages, mode="eval", threads=1)
    assert len(read_ids(data, stages=stages, split="[:200]")) == 200


def test_refills_are_uniform_over_the_dataset_with_blocks(data):
    stages = [headrace.Filter(lambda sample, rng: sample["label"] > 0)]
    labels = flatten(read_epoch(data, "label", stages=stages, shuffle="blocks", seed=1))
    assert len(labels) == RECORD_COUNT
    assert abs(labels.count(2) - 300) < 60


def test_random_filter_before_unbatch_decides_for_each_record_and_epoch(data):
    stages = [headrace.Filter(lambda sample, rng: rng.random() < 0.5)]
    stages += [{"unbatch": {"field": "tokens"}}]
    with headrace.Loader(data, stages=stages, split="[:24]", batch_size=1) as loader:
        assert len(loader) == LENGTHS[:24].sum()
        epochs = [Counter(batch["id"].item() for batch in loader) for _ in range(2)]
    for counts in epochs:
        assert 4 < len(counts) < 20
        assert all(count >= LENGTHS[record] for record, count in counts.items())
    assert epochs[0].keys() != epochs[1].keys()


def test_filter_after_unbatch_selects_samples(data):
    stages = [{"unbatch": {"field": "tokens"}}, {"filter": {"field": "tokens", "in": [3, 1400]}}]
    ids = read_ids(data, stages=stages, batch_size=1)
    assert Counter(ids) == {3: LENGTHS[3], 1400: LENGTHS[1400]}


def test_keys_are_cached_and_shared_between_modes_and_seeds(data, tmp_path):
    config = data | {"index": str(tmp_path), "stages": [KEEP_FIRST_TENTH]}
    read_ids(config)
    entries = {path: path.stat().st_ino for path in tmp_path.glob("*.keys1")}
    assert len(entries) == 3
    assert read_ids(config, mode="eval", seed=5, split="[100:]") == list(range(100, 150))
    read_ids(data, index=str(tmp_path), mode="eval", stages=[headrace.Filter(lambda s, rng: True)])
    assert {path: path.stat().st_ino for path in tmp_path.glob("*.keys1")} == entries
    for path in entries:
        path.write_bytes(bytes(16) + path.read_bytes()[16:-1])
    assert sorted(read_ids(config)) == list(range(150))


def test_published_keys_avoid_the_pass_on_other_machines(tmp_path, monkeypatch):
    with headrace.Writer(tmp_path / "data") as writer:
        for i in range(300):
            writer.write({"id": i, "padding": bytes(100)})
    config = {"files": "gs://data/data", "index": "gs://indexes", "mode": "train"}
    config |= {"features": {"id": FEATURES["id"]}, "stages": [KEEP_FIRST_TENTH], "batch_size": 10}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with CloudStorage() as server:
        server.buckets["data"]["data"] = (tmp_path / "data").read_bytes()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "first"))
        command = [sys.executable, "-m", "headrace", "index", tmp_path / "config.json"]
        subprocess.run(command, check=True, stdout=subprocess.PIPE)
        monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "second"))
        server.requests.clear()
        with headrace.Loader(config) as loader:
            assert len(loader) == 15
        ranges = {r.headers["Range"] for r in server.requests if r.path.endswith("/data/o/data")}
    assert ranges <= {"bytes=0-0", "bytes=0-1023"}


@pytest.mark.parametrize("container", ["csv", "parquet"])
def test_sampling_applies_to_other_containers(tmp_path, container):
    table = pyarrow.table({"id": np.arange(RECORD_COUNT), "label": LABELS})
    path = tmp_path / f"data.{container}"
    (pyarrow.csv.write_csv if container == "csv" else pyarrow.parquet.write_table)(table, path)
    config = {"files": path, "features": {key: FEATURES[key] for key in ("id", "label")}}
    config |= {"split": {"holdout": 0.2, "stratify": "label"}, "batch_size": 10}
    holdout = read_ids(config, mode="eval")
    assert np.bincount(LABELS[holdout]).tolist() == [200, 80, 20]
    ids = read_ids(config, mode="train", balance="label")
    assert not set(ids) & set(holdout)
    assert_chi_squared(np.bincount(LABELS[ids]), np.ones(3))


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("[:0.9%]", slice(14)),
        ("[10%:-25%]", slice(150, 1125)),
        (" [ 1_000 : 9999 ] ", slice(1000, None)),
        ("[1shard:2shard]", slice(500, 1000)),
        ("[:]", slice(None)),
    ],
)
def test_split_slices(data, split, expected):
    assert read_ids(data, mode="eval", split=split) == list(range(RECORD_COUNT))[expected]


@pytest.mark.parametrize("stratify", [None, "label", "name"])
def test_holdout_sides_are_disjoint_and_complete(data, stratify):
    split = {"holdout": 0.1, "stratify": stratify}
    train = read_ids(data, split=split, seed=3)
    holdout = read_ids(data, split=split, mode="eval")
    assert sorted(train + holdout) == list(range(RECORD_COUNT))
    assert len(holdout) == 150
    if stratify:
        assert np.bincount(LABELS[holdout]).tolist() == [100, 40, 10]
    assert holdout != read_ids(data, split=split | {"seed": 1}, mode="eval")
    filtered = read_ids(data, split=split, mode="eval", stages=[KEEP_RARE_CLASSES])
    assert filtered == [i for i in holdout if LABELS[i] > 0]


def save_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        b"7\n3\n1200\n",
        b'\xef\xbb\xbf# kept\r\n"7",\r\n\r\n 3\r\n1.2e+03',
        b"[7, 3,\n 1200]\n",
        save_npy(np.array([[7], [3], [1200]], np.uint16)),
        save_npy(np.isin(np.arange(RECORD_COUNT), [3, 7, 1200])),
    ],
    ids=["plain", "spreadsheet", "json", "npy", "mask"],
)
def test_indices_file_is_relative_to_its_config(data, tmp_path, content):
    (tmp_path / "keep").write_bytes(content)
    (tmp_path / "config.json").write_text(json.dumps(data | {"indices": "keep", "mode": "eval"}))
    assert read_ids(tmp_path / "config.json") == [3, 7, 1200]


def test_arrays_survive_pickling(data):
    config = Config(data, {"indices": np.arange(40, dtype=">i4"), "weights": WEIGHTS})
    copy = pickle.loads(pickle.dumps(config))
    assert read_ids(copy) == read_ids(config)


def test_command_line_takes_a_slice(data, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(data))
    command = [sys.executable, "-m", "headrace", "index", tmp_path / "config.json", "--json"]
    for split in ("[:90%]", "[10%:]", "[:1000]+[-350:]"):
        output = subprocess.run([*command, "--split", split], check=True, stdout=subprocess.PIPE)
        assert json.loads(output.stdout)["samples"] == 1350


def test_other_subset_is_accepted_only_between_epochs(data):
    _, within = read_steps(data | {"split": "[:100]"}, 1, 3)
    _, between = read_steps(data | {"split": "[:100]"}, 1)
    with headrace.Loader(data, split="[100:200]") as loader:
        with pytest.raises(headrace.ConfigError, match="within an epoch of other samples"):
            loader.load_state_dict(within)
        loader.load_state_dict(between)
        assert loader.epoch == 1


@pytest.mark.parametrize(
    ("mode", "shuffle"), [("train", "full"), ("train", "blocks"), ("eval", "none")]
)
def test_version_1_state_continues_with_the_kept_samples_not_passed(data, mode, shuffle):
    config = data | {"mode": mode, "shuffle": shuffle}
    unfiltered = read_ids(config)
    _, state = read_steps(config, 1, 110)
    keys = ("samples", "data", "shuffle", "epoch", "position")
    state |= {"version": 1, "sources": [{key: state["sources"][0][key] for key in keys}]}
    config |= {"stages": [KEEP_RARE_CLASSES], "batch_size": 1}
    before, state = read_steps(config, 1, 5, state)
    after, state = read_steps(config, 1, state=state)
    assert get_rows(before + after) == [i for i in unfiltered[1100:] if LABELS[i] > 0]
    assert sorted(get_rows(read_steps(config, 1, state=state)[0])) == list(range(1000, 1500))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"index\n1\n", 'line 1: "index" is not a number'),
        (b"1\n1,234\n", 'line 2: "1,234" is not a number'),
        ("1\n".encode("utf-16"), "neither a .npy file nor UTF-8 text"),
        (save_npy(np.arange(9))[:-8], "declares 9 values, but 64 bytes follow"),
        (save_npy(np.arange(9))[:20], "header is truncated"),
        (save_npy(np.zeros((3, 3))), "one-dimensional"),
    ],
    ids=["header", "comma", "utf16", "short_data", "short_header", "matrix"],
)
def test_bad_indices_file_fails_at_open(data, tmp_path, content, message):
    (tmp_path / "keep").write_bytes(content)
    assert_open_fails(f"indices: .*keep: .*{message}", data, indices=os.fspath(tmp_path / "keep"))
