"""decode_tensor and split_rows, against TensorFlow."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework import tensor_pb2

import headrace

NUMERIC_DTYPES = [
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64", "bool"),
]


@pytest.fixture
def write_records(tmp_path):
    def write(records):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.tfrecord"
        with headrace.Writer(path) as writer:
            for record in records:
                writer.write(record)
        return str(path)

    return write


@pytest.fixture
def decode_tensors(write_records):
    """Returns the array of each message, or list of messages, after decode_tensor."""

    def decode(messages, feature="bytes", **params):
        with headrace.Loader(
            mode="eval",
            files=write_records({"x": message} for message in messages),
            batch_size=1,
            features={"x": feature},
            stages=[{"decode_tensor": {"field": "x", **params}}],
        ) as loader:
            return [batch["x"][0] for batch in loader]

    return decode


def serialize(value):
    return tf.io.serialize_tensor(value).numpy()


def make_random_tensor(dtype, shape):
    rng = np.random.default_rng(0)
    if dtype.is_integer:
        return tf.constant(rng.integers(dtype.min, dtype.max, shape, dtype.name, endpoint=True))
    if dtype.is_bool:
        return tf.constant(rng.random(shape) < 0.5)
    return tf.cast(tf.constant(rng.normal(size=shape)), dtype)


def assert_equal_to_tensorflow(arrays, messages, dtype):
    for actual, message in zip(arrays, messages, strict=True):
        expected = np.asarray(tf.io.parse_tensor(message, dtype).numpy())
        assert (actual.shape, actual.itemsize) == (expected.shape, expected.itemsize)
        assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", [*map(tf.as_dtype, NUMERIC_DTYPES)], ids=NUMERIC_DTYPES)
def test_numeric_encodings_match_tensorflow(decode_tensors, dtype):
    tensors = [make_random_tensor(dtype, shape) for shape in [(2, 3), (200, 1), (0, 4)]]
    values = tensors[0].numpy().ravel()
    messages = [serialize(tensor) for tensor in tensors]
    # The repeated field: with all values, with the last one to be repeated, and with none.
    for value_count in (6, 2, 0):
        proto = tensor_pb2.TensorProto(
            dtype=dtype.as_datatype_enum, tensor_shape=tf.TensorShape([2, 3]).as_proto()
        )
        for value in values[:value_count]:
            element = tf.make_tensor_proto(value)
            assert not element.tensor_content
            proto.MergeFrom(element)
        messages.append(proto.SerializeToString())
    assert_equal_to_tensorflow(decode_tensors(messages), messages, dtype)
    scalars = [serialize(make_random_tensor(dtype, ()))]
    assert_equal_to_tensorflow(decode_tensors(scalars, dtype=dtype.name, shape=[]), scalars, dtype)


def test_unpacked_values_match_tensorflow(decode_tensors):
    header = tensor_pb2.TensorProto(dtype=3, tensor_shape=tf.TensorShape([3]).as_proto())
    messages = [header.SerializeToString() + b"\x38\x05\x38\xac\x02"]
    assert_equal_to_tensorflow(decode_tensors(messages), messages, tf.int32)


def test_string_encodings_match_tensorflow(decode_tensors):
    header = {"dtype": 7, "tensor_shape": tf.TensorShape([3]).as_proto()}
    messages = [
        serialize([b"a", b"", b"\0\xff" * 100]),
        tensor_pb2.TensorProto(**header, string_val=[b"x", b"y"]).SerializeToString(),
        tensor_pb2.TensorProto(**header, tensor_content=b"\2\0\1abc").SerializeToString(),
        tensor_pb2.TensorProto(**header).SerializeToString(),
    ]
    expected = [tf.io.parse_tensor(message, tf.string).numpy().tolist() for message in messages]
    assert [array.tolist() for array in decode_tensors(messages)] == expected


def test_list_of_tensors_is_stacked(decode_tensors):
    stack = np.arange(24, dtype=np.int16).reshape(4, 2, 3)
    feature = {"type": "bytes", "shape": [-1]}
    [actual] = decode_tensors([[serialize(tensor) for tensor in stack]], feature)
    np.testing.assert_array_equal(actual, stack, strict=True)
    with pytest.raises(headrace.DataError, match=r"int16 \[1, 3\], but int16 \[2, 3\] is expected"):
        decode_tensors([[serialize(stack[0]), serialize(stack[0, :1])]], feature)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (serialize(np.zeros(3, np.int32)), r"int32 \[3\], but float32 \[-1\] is expected"),
        (serialize(np.zeros((3, 1), np.float32)), r"\[3, 1\], but float32 \[-1\] is expected"),
        (serialize(np.zeros(3, np.complex64)), "DataType 8"),
        (serialize(np.zeros(3, np.float32))[:-1], "malformed or truncated"),
        (b"", "has no dtype"),
        (b"\x08\x01\x12\x04\x12\x02\x08\x02\x22\x01a", "has 1 bytes of content"),
        (b"\x08\x01\x12\x04\x12\x02\x08\x01\x2a\x08" + bytes(8), "more than float32"),
        (b"\x08\x01\x12\x09\x12\x07\x08\x80\x80\x80\x80\x80\x01", "max_inflated"),
    ],
    ids=["dtype", "rank", "complex", "truncated", "empty", "content", "values", "size"],
)
def test_invalid_tensor_is_a_bad_record(decode_tensors, message, cause):
    with pytest.raises(headrace.DataError, match=f"record 1.*x: .*{cause}"):
        decode_tensors([serialize(np.zeros(2, np.float32)), message])


@pytest.mark.parametrize("dtype", [tf.int16, tf.float32], ids=lambda dtype: dtype.name)
def test_mutated_tensors_are_rejected_or_match_tensorflow(write_records, dtype):
    rng = np.random.default_rng(0)
    originals = [
        serialize(make_random_tensor(dtype, (2, 3))),
        tf.make_tensor_proto([7, -300], dtype, (2, 3)).SerializeToString(),
    ]
    messages = [bytearray(original) for original in originals * 300]
    for message in messages:
        message[rng.integers(len(message))] ^= 1 << rng.integers(8)
    [batch] = headrace.Loader(
        mode="eval",
        files=write_records({"x": bytes(message)} for message in messages),
        batch_size=len(messages),
        on_error="skip",
        max_skipped=len(messages),
        features={"x": "bytes"},
        stages=[{"decode_tensor": {"field": "x", "dtype": dtype.name, "shape": [2, 3]}}],
    )
    assert 100 < len(batch["record"]) < 500
    for array, index in zip(batch["x"], batch["record"], strict=True):
        # TensorFlow also validates the fields that hold no values of this type.
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            assert_equal_to_tensorflow([array], [bytes(messages[index])], dtype)


@pytest.mark.parametrize("field", ["x", "payload"])
def test_inspect_suggests_decode_tensor(write_records, tmp_path, field):
    tensors = [np.full((length, 2), length, np.float32) for length in (3, 1)]
    messages = [serialize(tensor) for tensor in tensors]
    files = write_records(messages if field == "payload" else ({"x": m} for m in messages))
    config = tmp_path / "config.yaml"
    command = [sys.executable, "-m", "headrace", "inspect", files, "--config"]
    config.write_bytes(subprocess.check_output(command))
    [batch] = headrace.Loader(config)
    expected = [tensors[0], np.pad(tensors[1], [(0, 2), (0, 0)])]
    np.testing.assert_array_equal(batch[field], np.array(expected), strict=True)


def test_inspect_fails_without_a_readable_record(write_records, tmp_path):
    corrupt, foreign = tmp_path / "corrupt", tmp_path / "foreign"
    with open(write_records([{"x": 1}]), "rb") as file:
        corrupt.write_bytes(file.read()[:-4] + bytes(4))
    foreign.write_bytes(bytes(range(200)))
    for path in corrupt, foreign:
        command = [sys.executable, "-m", "headrace", "inspect", path]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode != 0
        assert path.name in result.stderr


def test_split_rows_from_row_splits(write_records):
    def load(splits):
        [batch] = headrace.Loader(
            mode="eval",
            files=write_records([{"values": [1, 2, 3, 4], "splits": splits}]),
            features={name: {"type": "int64", "shape": [-1]} for name in ("values", "splits")},
            stages=[{"split_rows": {"field": "values", "splits": "splits"}}],
        )
        return batch

    ragged = tf.RaggedTensor.from_row_splits([1, 2, 3, 4], [0, 3, 3, 4])
    batch = load([0, 3, 3, 4])
    np.testing.assert_array_equal(batch["values"][0], ragged.to_tensor())
    np.testing.assert_array_equal(batch["values/row_lengths"][0], ragged.row_lengths())
    for splits, cause in ([1, 5], "start at 0"), ([0, 3, 2, 4], "decrease"), ([0, 3], "add up"):
        with pytest.raises(headrace.DataError, match=cause):
            load(splits)
