import json
import logging
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import headrace


def collect_numbers(batches):
    return [n for batch in batches for n in batch["n"].tolist()]


def test_batches_hold_the_records(numbers):
    with headrace.Loader(numbers, mode="eval", batch_size=32) as loader:
        batches = list(loader)
    assert [len(batch["n"]) for batch in batches] == [32, 32, 32, 4]
    assert collect_numbers(batches) == list(range(100))
    last = batches[-1]
    assert last["record"].tolist() == [96, 97, 98, 99]
    assert last["pair"].dtype == np.float32
    assert last["pair"].tolist() == [[n, n + 0.5] for n in range(96, 100)]
    assert last["name"].dtype == object
    assert last["name"].tolist() == [b"#96", b"#97", b"#98", b"#99"]
    assert last["digits"].tolist() == [[0, 0, 0], [97, 0, 0], [98, 98, 0], [99, 99, 99]]
    assert last["digits/lengths"].tolist() == [0, 1, 2, 3]


def test_outputs_are_known_before_the_first_batch(numbers):
    loader = headrace.Loader(numbers)
    assert loader.outputs == {
        "record": ("int64", ()),
        "n": ("int64", ()),
        "pair": ("float32", (2,)),
        "name": ("bytes", ()),
        "digits": ("int64", (-1,)),
        "digits/lengths": ("int64", ()),
    }
    assert loader.stats()["batches"] == 0
    assert next(iter(loader)).keys() == loader.outputs.keys()


def test_each_loop_is_the_next_epoch(numbers):
    loader = headrace.Loader(numbers)
    assert len(loader) == 10
    first, second = collect_numbers(loader), collect_numbers(loader)
    assert sorted(first) == sorted(second) == list(range(100))
    assert first != second
    assert loader.epoch == 2
    loader.set_epoch(1)
    assert collect_numbers(loader) == second
    assert loader.stats()["samples"] == 300


def test_a_training_loop_continues_after_a_break(numbers):
    loader = headrace.Loader(numbers)
    start = next(iter(loader))
    loader.set_epoch(0)
    assert collect_numbers([start, *loader]) == collect_numbers(headrace.Loader(numbers))


def test_evaluation_restarts_unless_a_state_was_just_loaded(numbers):
    loader = headrace.Loader(numbers, mode="eval")
    abandoned = iter(loader)
    next(abandoned)
    state = loader.state_dict()
    assert collect_numbers(loader) == list(range(100))
    with pytest.raises(headrace.UsageError, match="another loop"):
        next(abandoned)
    next(iter(loader))
    loader.load_state_dict(state)
    assert collect_numbers(loader) == list(range(10, 100))
    next(iter(loader))
    loader.set_epoch(5)
    assert collect_numbers(loader) == list(range(100))
    assert loader.epoch == 6


@pytest.mark.parametrize("template", ["{}", "[{}]"])
def test_the_stages_keyword_appends(numbers, tmp_path, template):
    path = tmp_path / "train.yaml"
    path.write_text("stages: " + template.format("{filter: {field: n, max: 2}}"))
    settings = numbers | {"mode": "eval", "stages": lambda sample, rng: {"n": sample["n"] + 100}}
    assert collect_numbers(headrace.Loader(path, **settings)) == [100, 101, 102]


@pytest.mark.parametrize("delivered", [0, 3, 10])
def test_resume_through_json(numbers, delivered):
    loader = headrace.Loader(numbers, seed=5)
    list(zip(range(delivered), loader, strict=False))
    resumed = headrace.Loader(numbers, seed=5, threads=1)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    assert collect_numbers(resumed) == collect_numbers(loader)


@pytest.mark.parametrize("state", [{}, {"epoch": "x"}, None, 3, {"epoch": object()}])
def test_an_invalid_state_is_rejected(numbers, state):
    with pytest.raises(headrace.ConfigError, match="state"):
        headrace.Loader(numbers).load_state_dict(state)


def test_a_state_of_another_seed_is_rejected(numbers):
    with pytest.raises(headrace.ConfigError, match="seed"):
        headrace.Loader(numbers).load_state_dict(headrace.Loader(numbers, seed=1).state_dict())


def test_arrays_are_writable_views_of_their_own_memory(numbers):
    batch = next(iter(headrace.Loader(numbers)))
    pair = batch["pair"]
    assert pair.flags.writeable and pair.flags.c_contiguous and not pair.flags.owndata
    assert pair.ctypes.data % 64 == 0
    assert pair.base is not batch["n"].base


def test_kept_batches_outlive_the_loader(numbers):
    with headrace.Loader(numbers, mode="eval", batch_size=1) as loader:
        kept = list(loader)
    del loader
    for batch in headrace.Loader(numbers, batch_size=1):
        batch["pair"][:] = -1
    assert [batch["pair"].tolist() for batch in kept] == [[[n, n + 0.5]] for n in range(100)]


def test_keywords_override_a_yaml_file(numbers, tmp_path):
    (tmp_path / "data").symlink_to(numbers["files"])
    path = tmp_path / "train.yaml"
    path.write_text("mode: eval\nfiles: data\nbatch_size: 7\nfeatures: {n: {type: int64}}\n")
    assert len(headrace.Loader(path)) == 15
    assert len(headrace.Loader(str(path), batch_size=np.int64(50), seed=None)) == 2


@pytest.mark.parametrize("name", ["a b [1]*", "é😀\u2028\x85: #", os.fsdecode(b"\xff"), "null"])
def test_any_file_name(numbers, tmp_path, name):
    (tmp_path / name).symlink_to(numbers["files"])
    assert len(headrace.Loader(numbers, files=tmp_path / name)) == 10
    assert len(headrace.Loader(numbers, files=tmp_path.iterdir())) == 10


@pytest.mark.parametrize("key", ["a.b", "é😀\u2028\x85\x7f\ufeff", 'q"\\\n\t', "null"])
def test_any_feature_key(tmp_path, key):
    with headrace.Writer(tmp_path / "one") as writer:
        writer.write({key: 7})
    features = {key: {"type": np.int64}}
    loader = headrace.Loader(files=tmp_path / "one", mode="eval", batch_size=1, features=features)
    assert [batch[key].tolist() for batch in loader] == [[7]]


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"batch_sise": 3}, headrace.ConfigError, "batch_size"),
        ({"batch_size": "many"}, headrace.ConfigError, "batch_size.*many"),
        ({"seed": object()}, headrace.ConfigError, "seed.*cannot hold"),
        ({"files": 3}, headrace.ConfigError, "files"),
        ({"files": "/no/such/file"}, headrace.FileError, "/no/such/file"),
        ({"pipeline": "no_such"}, headrace.ConfigError, "no_such"),
    ],
)
def test_config_errors_are_raised_at_construction(numbers, settings, error, message):
    with pytest.raises(error, match=message):
        headrace.Loader(numbers, **settings)


def test_a_bad_record_is_named_or_skipped(numbers, tmp_path, caplog):
    data = bytearray(Path(numbers["files"]).read_bytes())
    data[-10] ^= 1
    (tmp_path / "bad").write_bytes(data)
    config = numbers | {"files": tmp_path / "bad", "mode": "eval"}
    with pytest.raises(headrace.DataError, match=r"bad: record 99: .*checksum") as caught:
        list(headrace.Loader(config))
    assert type(pickle.loads(pickle.dumps(caught.value))) is headrace.DataError

    loader = headrace.Loader(config, on_error="skip")
    with caplog.at_level(logging.WARNING, "headrace"):
        assert collect_numbers(loader) == list(range(99))
    assert "record 99" in caplog.text
    assert loader.stats()["skipped"] == 1


def test_control_characters_in_messages_are_escaped(tmp_path, caplog):
    with headrace.Writer(tmp_path / "data") as writer:
        writer.write({"é\x1b[2J\n\u202e": 1})
        writer.write({"absent": 1})
    config = {"files": tmp_path / "data", "mode": "eval", "features": {"absent": "int64"}}
    with pytest.raises(headrace.DataError) as raised:
        list(headrace.Loader(config))
    list(headrace.Loader(config, on_error="skip"))
    for message in str(raised.value), caplog.messages[0]:
        assert r"é\x1b[2J\n\u202e" in message


def test_a_closed_loader_raises_usage_error(numbers):
    loader = headrace.Loader(numbers)
    batches = iter(loader)
    next(batches)
    loader.close()
    loader.close()
    for use in (lambda: next(batches), lambda: len(loader), loader.state_dict):
        with pytest.raises(headrace.UsageError, match="closed"):
            use()


def test_dropped_loaders_leave_nothing_open(numbers):
    def count_descriptors():
        return len(os.listdir("/proc/self/fd"))

    before = count_descriptors()
    for _ in range(20):
        next(iter(headrace.Loader(numbers)))
    assert count_descriptors() <= before
