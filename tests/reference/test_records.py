"""The pipeline `tfrecord` against TensorFlow's parser."""

import random
import struct

import numpy as np
import pytest
import tensorflow as tf

import headrace

TYPES = {"bytes": tf.string, "float32": tf.float32, "int64": tf.int64}
KINDS = {"bytes_list": "bytes", "float_list": "float32", "int64_list": "int64"}


def load(files, **settings):
    return headrace.Loader("tfrecord", mode="eval", files=files, **settings)


def assert_same(ours, theirs):
    theirs = np.asarray(theirs, dtype=object if ours.dtype == object else None)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_array_equal(ours, theirs)


def dense(parsed):
    return (tf.sparse.to_dense(parsed) if isinstance(parsed, tf.SparseTensor) else parsed).numpy()


# ---- Real files ----


def keys_of(payloads):
    """The type of each key, in the context and in the lists."""
    context, lists = {}, {}
    for example in map(tf.train.SequenceExample.FromString, payloads):
        named = [(context, key, value) for key, value in example.context.feature.items()]
        for key, steps in example.feature_lists.feature_list.items():
            named += [(lists, key, step) for step in steps.feature]
        for found, key, value in named:
            found[key] = found.get(key) or KINDS.get(value.WhichOneof("kind"))
    return context, lists


@pytest.mark.parametrize(
    "pattern",
    [
        "deepconsensus_eval.tfrecord.gz",
        "mnist.tfrecord",
        "pets_examples.record",
        "snapshot_serengeti_sequence_examples.record",
        "tfds/bridge_dataset/1.0.0/*-train.*",
        "tfds/bridge_dataset/1.0.0/*-val.*",
        "tfx_sequence/*",
        "tfx_taxi/*",
        "torchdata/example.tfrecord",
        "torchdata/sequence_example.tfrecord",
    ],
)
def test_a_real_file_gives_tensorflows_values_with_no_features(real_data, pattern):
    files = sorted(map(str, (real_data / "records").glob(pattern)))
    compression = "GZIP" if files[0].endswith(".gz") else ""
    payloads = next(iter(tf.data.TFRecordDataset(files, compression).batch(10**5))).numpy()
    context, lists = keys_of(payloads)
    requests = [
        {key: tf.io.VarLenFeature(TYPES[kind or "bytes"]) for key, kind in keys.items()}
        for keys in (context, lists)
    ]
    parsed = tf.io.parse_sequence_example(payloads, *requests)

    (batch,) = load(files, batch_size=len(payloads))
    values = {name for name in batch if not name.endswith(("/lengths", "/row_lengths"))}
    assert values == {"record", *context, *lists}
    for key, theirs in (parsed[0] | parsed[1]).items():
        assert_same(batch[key].reshape(theirs.shape), dense(theirs))
        lengths = batch.get(f"{key}/row_lengths", batch.get(f"{key}/lengths"))
        if lengths is not None and lengths.ndim == len(theirs.shape) - 1:
            counted = np.zeros_like(lengths)
            np.add.at(counted, tuple(theirs.indices.numpy().T[:-1]), 1)
            assert_same(lengths, counted)


def test_real_raw_arrays_match_decode_raw(real_data):
    path = str(real_data / "records/deepconsensus_eval.tfrecord.gz")
    features = {
        "subreads/encoded": {"type": "bytes"},
        "subreads/shape": {"type": "int64", "shape": [3]},
        "label/encoded": {"type": "float32", "shape": [-1], "raw": True},
    }
    stage = {"field": "subreads/encoded", "dtype": "float32", "shape_from": "subreads/shape"}
    (batch,) = load(path, batch_size=65, features=features, stages=[{"decode_raw": stage}])
    request = {
        "subreads/encoded": tf.io.FixedLenFeature([], tf.string),
        "subreads/shape": tf.io.FixedLenFeature([3], tf.int64),
        "label/encoded": tf.io.FixedLenFeature([], tf.string),
    }
    payloads = next(iter(tf.data.TFRecordDataset(path, "GZIP").batch(65)))
    parsed = tf.io.parse_example(payloads, request)
    subreads = tf.io.decode_raw(parsed["subreads/encoded"], tf.float32).numpy()
    assert_same(batch["subreads/encoded"], subreads.reshape(65, *parsed["subreads/shape"][0]))
    assert_same(batch["label/encoded"], tf.io.decode_raw(parsed["label/encoded"], tf.float32))


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_real_records_that_are_no_examples_come_whole(real_data, suffix):
    path = str(real_data / "records/nucleus/test_reads.fastq.tfrecord")
    (batch,) = load(path + suffix, batch_size=4)
    assert list(batch["payload"]) == list(tf.data.TFRecordDataset(path).as_numpy_iterator())


# ---- The wire format, written by hand so that it can be unusual ----


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return varint(8 * number + 2) + varint(len(content)) + content


def value_list(kind, values, packed=True):
    if kind == "bytes":
        return b"".join(field(1, value) for value in values)
    chunks = [varint(value) if kind == "int64" else struct.pack("<f", value) for value in values]
    if packed:
        return field(1, b"".join(chunks)) if chunks else b""
    return b"".join((b"\x08" if kind == "int64" else b"\x0d") + chunk for chunk in chunks)


def feature(kind, values, packed=True):
    return field(list(TYPES).index(kind) + 1, value_list(kind, values, packed))


def entry(key, value):
    return field(1, field(1, key) + field(2, value))


def draw_values(rng, kind, count):
    choices = {
        "bytes": [b"", b"a", b"\0\xff", rng.randbytes(200)],
        "float32": [0.0, -1.5, float("inf"), rng.random()],
        "int64": [0, -1, 2**63 - 1, -(2**63), rng.getrandbits(rng.randrange(1, 63))],
    }
    return rng.choices(choices[kind], k=count)


def draw_feature(rng, kind, size, may_lack_kind=True):
    if may_lack_kind and rng.random() < 0.1:
        return b""
    kind = kind if rng.random() < 0.9 else rng.choice(list(TYPES))
    count = size if rng.random() < 0.7 else rng.choice([0, 1, 2, 3, 2 * size])
    # TensorFlow writes beyond its buffer if it finds more unpacked floats than it was asked for.
    packed = rng.random() < 0.7 or (kind == "float32" and count > size)
    return feature(kind, draw_values(rng, kind, count), packed)


def draw_record(rng, kind, size, sequence):
    """Perhaps no key "k", perhaps two, among others that hold junk; in one message or several."""
    copies = rng.choice([0, 1, 1, 1, 1, 2])
    values = [
        b"".join(field(1, draw_feature(rng, kind, size)) for _ in range(rng.randrange(4)))
        if sequence
        else draw_feature(rng, kind, size, may_lack_kind=copies == 1)
        for _ in range(copies)
    ]
    entries = [entry(b"k", value) for value in values]
    for key in rng.sample([b"j", b"kk", b"k\0", b""], rng.randrange(3)):
        entries.insert(rng.randint(0, len(entries)), entry(key, b"\xff\xff"))
    groups = entries if rng.random() < 0.2 else [b"".join(entries)]
    unknown = b"\x48\x01" if rng.random() < 0.1 else b""
    return unknown + b"".join(field(2 if sequence else 1, group) for group in groups)


def requests_of(kind, shape):
    """Each way to ask for a key: ours, and TensorFlow's."""
    dtype, default = TYPES[kind], {"bytes": "x", "float32": 0.5, "int64": -7}[kind]
    rows = tf.io.FixedLenSequenceFeature
    return [
        ({"shape": shape}, tf.io.FixedLenFeature(shape, dtype)),
        (
            {"shape": shape, "default": default},
            tf.io.FixedLenFeature(shape, dtype, tf.constant(default, dtype, shape)),
        ),
        ({"shape": [-1]}, tf.io.VarLenFeature(dtype)),
        ({"shape": [-1, *shape]}, rows(shape, dtype, allow_missing=True)),
        ({"shape": shape, "sequence": True}, rows(shape, dtype)),
        ({"shape": shape, "sequence": True, "optional": True}, rows(shape, dtype, True)),
        ({"shape": [-1], "sequence": True}, tf.io.VarLenFeature(dtype)),
    ]


def parse_all(path, payloads, request):
    """Our value of "k" in each record, or None for a bad one."""
    with headrace.Writer(path, overwrite=True) as writer:
        for payload in payloads:
            writer.write(payload)
    values = [None] * len(payloads)
    settings = {"on_error": "skip", "max_skipped": len(payloads), "threads": 1}
    with load(path, batch_size=1, features={"k": request}, **settings) as loader:
        for batch in loader:
            for record in batch["record"]:
                values[record] = batch["k"][0, ...]
    return values


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("shape", [[], [2], [2, 3]], ids=str)
def test_random_records_parse_as_in_tensorflow(tmp_path, kind, shape):
    rng = random.Random(f"{kind}{shape}")
    for number, (ours, theirs) in enumerate(requests_of(kind, shape)):
        sequence = "sequence" in ours
        payloads = [draw_record(rng, kind, int(np.prod(shape)), sequence) for _ in range(50)]
        values = parse_all(tmp_path / str(number), payloads, {"type": kind, **ours})
        assert any(value is not None for value in values)
        for payload, value in zip(payloads, values, strict=True):
            try:
                parsed = (
                    tf.io.parse_single_sequence_example(payload, None, {"k": theirs})[1]
                    if sequence
                    else tf.io.parse_single_example(payload, {"k": theirs})
                )
            except tf.errors.InvalidArgumentError:
                assert value is None, (ours, payload)
            else:
                assert value is not None, (ours, payload)
                assert_same(value, dense(parsed["k"]))


ONE, TWO = feature("int64", [1]), feature("int64", [2])
PACKED, UNPACKED = value_list("int64", [1, 2]), value_list("int64", [3], packed=False)
UNKNOWN = b"\x48\x01"


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (entry(b"k", ONE) + entry(b"k", b""), []),
        (entry(b"k", field(3, PACKED + UNPACKED)), [1, 2, 3]),
        (entry(b"k", field(3, PACKED + PACKED)), [1, 2, 1, 2]),
        (entry(b"k", field(3, UNPACKED + PACKED)), [3, 1, 2]),
        (entry(b"k", feature("bytes", [b"x"]) + TWO), [2]),
        (UNKNOWN + entry(b"k", ONE), [1]),
        (field(1, UNKNOWN + field(1, b"k") + field(2, ONE)), [1]),
        (entry(b"k", UNKNOWN + ONE), [1]),
        (field(1, field(2, ONE) + field(1, b"k")), [1]),
        (field(1, field(1, b"k")), []),
    ],
)
def test_unusual_encodings_read_as_protocol_buffers_define(tmp_path, features, expected):
    payload = field(1, features)
    (value,) = parse_all(tmp_path / "data", [payload], {"type": "int64", "shape": [-1]})
    assert value.tolist() == expected


@pytest.mark.filterwarnings("ignore")
def test_cut_messages_are_bad_records(tmp_path):
    whole = field(1, entry(b"k", feature("float32", [1, 2])))
    odd = field(1, entry(b"k", field(2, field(1, b"12345"))))
    payloads = [whole, odd, *(whole[:size] for size in range(1, len(whole)))]
    first, *others = parse_all(tmp_path / "data", payloads, {"type": "float32", "shape": [-1]})
    assert first.tolist() == [1, 2]
    assert all(value is None for value in others)
