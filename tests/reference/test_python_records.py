"""TensorFlow reads what headrace.Writer writes, and agrees with headrace.records."""

import numpy as np
import pytest
import tensorflow as tf

import headrace


def payloads(path, compression=""):
    return list(tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator())


def theirs(payload):
    def values(feature):
        kind = feature.WhichOneof("kind")
        return list(getattr(feature, kind).value) if kind else []

    message = tf.train.SequenceExample.FromString(payload)
    lists = message.feature_lists.feature_list
    return {key: values(feature) for key, feature in message.context.feature.items()} | {
        key: [values(step) for step in lists[key].feature] for key in lists
    }


def ours(value):
    if isinstance(value, dict):
        return {key: ours(item) for key, item in value.items()}
    if isinstance(value, headrace.Steps):
        return [ours(step) for step in value]
    return [] if value is None else value.tolist()


def random_values(rng, kind):
    count = rng.choice([0, 1, 3, 200, 512])
    if kind == 0:
        return rng.integers(-(2**63), 2**63, count) >> rng.integers(64, size=count)
    if kind == 1:
        return rng.normal(size=count).astype(np.float32)
    sizes = rng.choice([0, 5, 127, 128, 2047, 2048, 20_000], min(count, 20))
    return np.array([rng.bytes(size) for size in sizes], object)


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_tensorflow_reads_random_records(tmp_path, compression):
    rng = np.random.default_rng(1)
    records = []
    for number in range(60):
        record = {f"é/{kind}": random_values(rng, kind) for kind in range(3)}
        for kind in range(3 * (number % 2)):
            steps = [random_values(rng, kind) for _ in range(rng.integers(4))]
            record[f"steps/{kind}"] = headrace.Steps(steps)
        records.append(record)
    with headrace.Writer(tmp_path / "file", compression=compression) as writer:
        for record in records:
            writer.write(record)
    read = payloads(tmp_path / "file", (compression or "").upper())
    assert list(map(theirs, read)) == list(map(ours, records))


def test_the_encoding_is_protobufs(tmp_path):
    rng = np.random.default_rng(2)
    with headrace.Writer(tmp_path / "file") as writer:
        for number in range(60):
            steps = [random_values(rng, number % 3) for _ in range(2)]
            writer.write({"x": random_values(rng, number % 3), "y": headrace.Steps(steps)})
    for payload in payloads(tmp_path / "file"):
        assert tf.train.SequenceExample.FromString(payload).SerializeToString() == payload


def test_tensorflows_own_parsers_accept_them(tmp_path):
    with headrace.Writer(tmp_path / "file") as writer:
        writer.write({"x": np.eye(2), "name": "cat", "missing": None})
        writer.write({"id": -3, "boxes": headrace.Steps([[0.5, 1], [], [2]])})
    example, sequence = payloads(tmp_path / "file")
    fixed, varying = tf.io.FixedLenFeature, tf.io.VarLenFeature

    features = {"x": fixed([2, 2], tf.float32), "name": fixed([], tf.string)}
    parsed = tf.io.parse_single_example(example, features | {"missing": fixed([], tf.int64, 9)})
    assert parsed["x"].numpy().tolist() == [[1, 0], [0, 1]]
    assert (parsed["name"].numpy(), parsed["missing"].numpy()) == (b"cat", 9)

    context, lists = tf.io.parse_single_sequence_example(
        sequence, {"id": fixed([], tf.int64)}, {"boxes": varying(tf.float32)}
    )
    assert context["id"].numpy() == -3
    assert tf.sparse.to_dense(lists["boxes"]).numpy().tolist() == [[0.5, 1], [0, 0], [2, 0]]


@pytest.mark.parametrize(
    "name",
    [
        "pets_examples.record",
        "snapshot_serengeti_sequence_examples.record",
        "tfx_sequence/data_tfrecord_eval.gz",
    ],
)
def test_real_records(real_data, name):
    path = real_data / "records" / name
    expected = payloads(path, "GZIP" if name.endswith(".gz") else "")
    records = headrace.records(path)
    assert len(records) == len(expected)
    assert list(map(ours, records[:200])) == list(map(theirs, expected[:200]))
