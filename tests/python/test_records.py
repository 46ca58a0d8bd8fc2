import os

import numpy as np
import pytest

import headrace


def write_and_read(path, *records, **options):
    with headrace.Writer(path, **options) as writer:
        for record in records:
            writer.write(record)
    return headrace.records(path)


def test_records_are_a_sequence(numbers):
    records = headrace.records(numbers["files"])
    assert len(records) == 100
    assert {key: value.tolist() for key, value in records[-1].items()} == {
        "digits": [99, 99, 99],
        "n": [99],
        "name": [b"#99"],
        "pair": [99, 99.5],
    }
    assert records[0]["digits"] is None
    assert [record["n"][0] for record in records[10:][::-30]] == [99, 69, 39]
    with pytest.raises(IndexError, match="no record 100"):
        records[100]


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (True, "int64", [1]),
        (-(2**63), "int64", [-(2**63)]),
        (np.uint64(2**63 - 1), "int64", [2**63 - 1]),
        (range(3), "int64", [0, 1, 2]),
        (np.arange(6, dtype=">i2").reshape(2, 3).T, "int64", [0, 3, 1, 4, 2, 5]),
        (np.zeros(0, np.int8), "int64", []),
        ([1, [2.5, 3], np.float16(4)], "float32", [1, 2.5, 3, 4]),
        (-np.inf, "float32", [-np.inf]),
        (["é", b"a\0", bytearray(b"b")], "object", ["é".encode(), b"a\0", b"b"]),
        (np.array([["a"], ["bc"]]), "object", [b"a", b"bc"]),
        (np.array(b"a", object), "object", [b"a"]),
    ],
)
def test_values(tmp_path, value, dtype, expected):
    (record,) = write_and_read(tmp_path / "file", {"before": 0.5, "x": value, "after": b"z"})
    assert (record["x"].dtype, record["x"].tolist()) == (dtype, expected)
    assert (record["before"].tolist(), record["after"].tolist()) == ([0.5], [b"z"])


def test_steps(tmp_path):
    record = {"id": 1, "boxes": headrace.Steps([[1, 2], [], None, np.float32([0.5])])}
    (first,) = write_and_read(tmp_path / "first", record)
    (again,) = write_and_read(tmp_path / "again", first)
    assert isinstance(again["boxes"], headrace.Steps)
    assert [step.tolist() for step in again["boxes"]] == [[1, 2], [], [], [0.5]]


def test_a_record_that_is_no_example(tmp_path):
    assert list(write_and_read(tmp_path / "file", b"\xff\xff")) == [{"payload": b"\xff\xff"}]


def make_recursive_list():
    values = []
    values.append(values)
    return values


@pytest.mark.parametrize(
    ("record", "error", "message"),
    [
        ({"x": 2**63}, OverflowError, "'x'.*int64"),
        ({"x": np.uint64([2**63])}, OverflowError, "'x'.*int64"),
        ({"x": 1e39}, OverflowError, "'x'.*float32"),
        ({"x": [1, "a"]}, TypeError, "'x' mixes"),
        ({"x": [1, None]}, TypeError, "'x'.*NoneType"),
        ({"x": {"y": 1}}, TypeError, "'x'.*dict"),
        ({"x": 1j}, TypeError, "'x'.*complex"),
        ({"x": make_recursive_list()}, RecursionError, "feature"),
        ({3: 1}, TypeError, "3.*key"),
        ({"a\0b": 1}, ValueError, "zero byte"),
        ([1], TypeError, "dict or bytes"),
    ],
)
def test_rejected_record_leaves_the_writer_usable(tmp_path, record, error, message):
    with headrace.Writer(tmp_path / "file") as writer:
        with pytest.raises(error, match=message):
            writer.write(record)
        writer.write({"good": 1})
    assert [list(record) for record in headrace.records(tmp_path / "file")] == [["good"]]


def test_a_failed_block_leaves_no_file(tmp_path):
    with pytest.raises(KeyError), headrace.Writer(tmp_path / "file") as writer:
        writer.write({"x": 1})
        raise KeyError
    assert os.listdir(tmp_path) == []


def test_overwriting_needs_overwrite(tmp_path):
    write_and_read(tmp_path / "file", {})
    with pytest.raises(headrace.Error, match="exists"):
        headrace.Writer(tmp_path / "file")
    assert len(write_and_read(tmp_path / "file", {}, {}, overwrite=True)) == 2


@pytest.mark.parametrize(
    ("path", "shard_bytes", "message"),
    [
        ("directory", None, "is a directory"),
        ("new/", None, "file's name"),
        ("directory/", 100, "file's name"),
        ("", None, "file's name"),
        ("store://bucket/train", 100, "URL"),
    ],
)
def test_invalid_path_is_rejected_at_open(tmp_path, monkeypatch, path, shard_bytes, message):
    monkeypatch.chdir(tmp_path)
    os.mkdir("directory")
    with pytest.raises(headrace.FileError, match=message):
        headrace.Writer(path, shard_bytes=shard_bytes, overwrite=True)
    assert [entry.name for entry in tmp_path.rglob("*")] == ["directory"]


def test_tilde_expands_to_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert len(write_and_read("~/file", {"x": 1})) == 1
    (tmp_path / "home/config.yaml").write_text("{mode: eval, files: file}")
    assert len(headrace.Loader("~/config.yaml")) == 1
    assert os.listdir(tmp_path) == ["home"]


def test_shards(tmp_path):
    with headrace.Writer(tmp_path / "train", shard_bytes=2000) as writer:
        for n in range(6):
            writer.write({"n": n, "filler": bytes(1000)})
    shards = [f"train-0000{i}-of-00003" for i in range(3)]
    assert sorted(os.listdir(tmp_path)) == [*shards, "train.manifest.json"]
    assert [record["n"][0] for record in headrace.records(tmp_path)] == list(range(6))


@pytest.mark.parametrize("feature_count", [1, 2])
def test_nested_examples_are_payloads(tmp_path, feature_count):
    """TF-Ranking's ExampleListWithContext has Examples in fields 1 and 2."""

    def encode_field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    with headrace.Writer(tmp_path / "example") as writer:
        writer.write({f"key{i}": "text" for i in range(feature_count)})
    example = (tmp_path / "example").read_bytes()[12:-4]
    payload = encode_field(1, example) * 2 + encode_field(2, example)
    with headrace.Writer(tmp_path / "ranking") as writer:
        writer.write(payload)
    assert headrace.records(tmp_path / "ranking")[0] == {"payload": payload}
