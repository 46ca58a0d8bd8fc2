"""Parquet files, compared with what pyarrow reads."""

import decimal
import io
import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_utils import read_batches, read_field
from PIL import Image
from servers import WebServer

import headrace

IMAGE_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
# The options of Hugging Face `datasets` 2.13 to 4.0, of 4.1 to 4.5, and of 4.6 and later.
LAYOUTS = {
    "dictionary": {
        "compression": "snappy",
        "data_page_version": "1.0",
        "row_group_size": 20,
        "dictionary_pagesize_limit": 1 << 30,
    },
    "fallback": {"compression": "snappy", "write_batch_size": 4, "data_page_size": 300_000},
    "plain": {
        "compression": "none",
        "use_dictionary": False,
        "write_batch_size": 8,
        "write_page_index": True,
    },
}


@pytest.fixture(autouse=True)
def work_in_temporary_directory(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("case"))
    monkeypatch.setenv("HEADRACE_CACHE", str(Path("cache").absolute()))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def run_command(*arguments):
    command = [sys.executable, "-m", "headrace", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


# ---- The expected records, from pyarrow's values ----


def list_leaves(key, data_type, depth=0, select=lambda value: value):
    """Yields each leaf's key, type and list depth, and a function that extracts it from a value."""

    def apply_at_depth(function, value, level):
        if value is None:
            return None
        return [apply_at_depth(function, v, level - 1) for v in value] if level else function(value)

    def compose(function):
        return lambda value: apply_at_depth(function, select(value), depth)

    if pa.types.is_struct(data_type):
        for field in data_type:
            extract = compose(lambda value, name=field.name: value[name])
            yield from list_leaves(f"{key}/{field.name}", field.type, depth, extract)
    elif pa.types.is_map(data_type):
        for i, field in enumerate([data_type.key_field, data_type.item_field]):
            extract = compose(lambda pairs, i=i: [pair[i] for pair in pairs])
            yield from list_leaves(f"{key}/{field.name}", field.type, depth + 1, extract)
    elif pa.types.is_list(data_type) or pa.types.is_fixed_size_list(data_type):
        yield from list_leaves(key, data_type.value_type, depth + 1, select)
    else:
        yield key, data_type, depth, select


def flatten_lists(value, depth):
    if depth == 0:
        return [value]
    return [leaf for item in value or [] for leaf in flatten_lists(item, depth - 1)]


def convert_scalar(value, is_float):
    if is_float:
        return repr(float(np.float32("nan" if value is None else value)))
    if isinstance(value, str | bytes):
        return value.encode() if isinstance(value, str) else value
    return (int(value) + 2**63) % 2**64 - 2**63


def convert_value(value, data_type, depth):
    """Returns the documented form of a value, or raises LookupError for a null element."""
    is_float = pa.types.is_floating(data_type) or pa.types.is_decimal(data_type)
    leaves = flatten_lists(value, depth)
    if value is None or (leaves and not is_float and all(leaf is None for leaf in leaves)):
        return [] if depth > 1 else None
    if None in leaves and not is_float:
        raise LookupError
    if depth > 1:
        return [[convert_scalar(v, is_float) for v in flatten_lists(s, depth - 1)] for s in value]
    return [convert_scalar(leaf, is_float) for leaf in leaves]


def normalize_value(value):
    if isinstance(value, list):
        return [normalize_value(step) for step in value]
    if value is None:
        return None
    return [repr(v) for v in value.tolist()] if value.dtype == np.float32 else value.tolist()


def assert_equals_pyarrow(path, row_step=1):
    table = pq.read_table(path)
    columns = []
    for field, column in zip(table.schema, table.columns, strict=True):
        is_timestamp = pa.types.is_timestamp(field.type)
        values = (column.cast(pa.int64()) if is_timestamp else column).to_pylist()
        columns += [(values, *leaf) for leaf in list_leaves(field.name, field.type)]
    with headrace.records(path) as records:
        assert len(records) == table.num_rows
        # A sequential read decodes many rows at once, and a random one starts within a page.
        for row in [*range(0, len(records), row_step), *range(len(records))[::-37][:20]]:
            try:
                expected = {
                    key: convert_value(select(values[row]), data_type, depth)
                    for values, key, data_type, depth, select in columns
                }
            except LookupError:
                with pytest.raises(headrace.DataError, match="null elements in a list"):
                    records[row]
                continue
            for key in list(expected):
                if key.endswith("/bytes"):
                    expected[key.removesuffix("/bytes")] = expected[key]
            assert {key: normalize_value(v) for key, v in records[row].items()} == expected, row


SCALAR_TYPES = [
    *[pa.bool_(), pa.int8(), pa.uint16(), pa.int32(), pa.uint32(), pa.int64(), pa.uint64()],
    *[pa.float16(), pa.float32(), pa.float64(), pa.decimal128(7, 2), pa.decimal128(30, 9)],
    *[pa.string(), pa.binary(), pa.binary(5)],
]
ENCODINGS = {
    "BOOLEAN": ["RLE"],
    "INT32": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["BYTE_STREAM_SPLIT"],
    "DOUBLE": ["BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"],
    "FIXED_LEN_BYTE_ARRAY": ["DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"],
}


def generate_field(rng, name, depth=0):
    kind = rng.choice(["scalar", "scalar", "list", "struct", "map"]) if depth < 3 else "scalar"
    if kind == "list":
        data_type = pa.list_(generate_field(rng, "item", depth + 1))
    elif kind == "struct":
        data_type = pa.struct(
            [generate_field(rng, n, depth + 1) for n in "abc"[: rng.randint(1, 3)]]
        )
    elif kind == "map":
        data_type = pa.map_(pa.string(), generate_field(rng, "value", depth + 1))
    else:
        data_type = rng.choice(SCALAR_TYPES)
    return pa.field(name, data_type, nullable=rng.random() < 0.7)


def generate_scalar(rng, data_type):
    if rng.random() < 0.3:  # Repeated values make runs.
        rng = random.Random(0)
    if pa.types.is_integer(data_type):
        minimum = -(1 << data_type.bit_width - 1) if pa.types.is_signed_integer(data_type) else 0
        return minimum + rng.getrandbits(data_type.bit_width)
    if pa.types.is_floating(data_type):
        return data_type.to_pandas_dtype()(rng.choice([rng.gauss(0, 100), float("inf"), -0.0]))
    if pa.types.is_decimal(data_type):
        return decimal.Decimal(rng.randint(-(10**6), 10**6)).scaleb(-data_type.scale)
    if data_type == pa.string():
        return "größe" * rng.randrange(3) + str(rng.randrange(100))
    if data_type == pa.bool_():
        return rng.random() < 0.5
    return rng.randbytes(5 if data_type == pa.binary(5) else rng.randrange(9))


def generate_value(rng, field, null_rate):
    data_type = field.type
    if field.nullable and rng.random() < null_rate:
        return None
    if pa.types.is_struct(data_type):
        return {child.name: generate_value(rng, child, null_rate) for child in data_type}
    # One null element can make a whole row bad, so they are rare.
    indices, null_rate = range(rng.randrange(4)), null_rate / 20
    if pa.types.is_map(data_type):
        return [(str(i), generate_value(rng, data_type.item_field, null_rate)) for i in indices]
    if pa.types.is_list(data_type):
        return [generate_value(rng, data_type.value_field, null_rate) for _ in indices]
    return generate_scalar(rng, data_type)


def generate_blob(rng, size):
    """Returns bytes of which Snappy makes both literals and copies."""
    words = [rng.randbytes(rng.choice([5, 70, 3000])) for _ in range(size // 1000 + 1)]
    return b"".join(rng.choices(words, k=size // 200 + 1))[:size]


@pytest.mark.parametrize("seed", range(64))
def test_random_tables_equal_pyarrow(seed):
    rng = random.Random(seed)
    fields = [generate_field(rng, f"column{i}") for i in range(rng.randint(1, 5))]
    row_count, null_rate = rng.choice([1, 9, 70, 300]), rng.choice([0, 0.3, 0.3, 1])
    columns = [[generate_value(rng, f, null_rate) for _ in range(row_count)] for f in fields]
    if seed % 3 == 0:
        blobs = [None, b"", *(generate_blob(rng, rng.randrange(40_000)) for _ in range(20))]
        fields.insert(0, pa.field("image", IMAGE_TYPE))
        rows = [None] + [{"bytes": blob, "path": "a.jpg"} for blob in blobs]
        columns.insert(0, rng.choices(rows, k=row_count))
    table = pa.table(columns, schema=pa.schema(fields)).append_column("none", pa.nulls(row_count))
    options = {
        "compression": ["none", "snappy", "zstd", "gzip"][seed % 4],
        "data_page_version": ["1.0", "2.0"][seed // 4 % 2],
        "row_group_size": rng.choice([7, 100, 1000]),
        "data_page_size": rng.choice([64, 300, 1 << 20]),
        "write_batch_size": rng.choice([3, 50, 1024]),
        "dictionary_pagesize_limit": rng.choice([50, 1 << 20]),
        "write_page_checksum": rng.random() < 0.3,
        "store_decimal_as_integer": rng.random() < 0.5,
    }
    pq.write_table(table, "data", **options)
    if seed // 8 % 2:
        encodings = {
            column.path: rng.choice(["PLAIN", *ENCODINGS[column.physical_type]])
            for column in pq.ParquetFile("data").schema
        }
        pq.write_table(table, "data", use_dictionary=False, column_encoding=encodings, **options)
    assert_equals_pyarrow("data")


def test_files_of_other_writers_equal_pyarrow():
    directory = os.environ.get("HEADRACE_TEST_DATA")
    paths = sorted(Path(directory, "parquet").glob("*.parquet")) if directory else []
    if not paths:
        pytest.skip("HEADRACE_TEST_DATA names no directory with Parquet files")
    for path in paths:
        if "lz4" in path.name:
            with pytest.raises(headrace.Error, match="codec LZ4"):
                headrace.records(path)
        else:
            assert_equals_pyarrow(path)


# ---- Features ----


def test_features_select_and_shape_columns():
    boxes = [[[1.0, 2, 3, 4], [5, 6, 7, 8]], [], None]
    columns = {
        "time": [1e9 + 0.001, 0.1, -2.5],
        "hash": pa.array([2**64 - 1, 0, 7], pa.uint64()),
        "label": [4, None, 6],
        "objects": [{"bbox": rows} for rows in boxes],
        "words": [["a", "b"], ["c"], []],
        "unreadable": [[1, None]] * 3,
    }
    pq.write_table(pa.table(columns), "data")
    features = {
        "time": {"type": "float64", "raw": True},
        "rounded": {"key": "time", "type": "float32"},
        "hash": {"type": "uint64", "raw": True},
        "label": {"key": "class;label", "type": "int64", "default": -1},
        "boxes": {"key": "objects/bbox", "type": "float32", "shape": [-1, 4]},
        "steps": {"key": "objects/bbox", "type": "float32", "shape": [4], "sequence": True},
        "words": {"type": "bytes", "sequence": True},
        "absent": {"type": "int64", "default": 9},
    }
    (batch,) = read_batches("data", features=features)
    assert batch["time"].tolist() == columns["time"]
    assert batch["rounded"].tolist() == np.float32(columns["time"]).tolist()
    assert batch["hash"].tolist() == [2**64 - 1, 0, 7]
    assert batch["label"].tolist() == [4, -1, 6]
    assert batch["boxes"][0].tolist() == batch["steps"][0].tolist() == boxes[0]
    assert batch["boxes/lengths"].ravel().tolist() == [2, 0, 0]
    assert batch["words"].tolist() == [[b"a", b"b"], [b"c", b""], [b"", b""]]
    assert batch["absent"].tolist() == [9, 9, 9]
    assert read_field("data", "n", features={"n": {"type": "int64", "default": 1}}) == [1, 1, 1]
    with pytest.raises(headrace.DataError, match=r"record 0: lable: .* columns are: .* label"):
        read_batches("data", features={"lable": "int64"})
    with pytest.raises(headrace.DataError, match="record 1: label: has no value"):
        read_batches("data", features={"label": "int64"})


# ---- Large values ----


def write_images(path, images, **options):
    names = [f"class {n}" for n in range(len(images))]
    features = {"img": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": names}}
    rows = [{"bytes": image, "path": f"{n}.jpg"} for n, image in enumerate(images)]
    table = pa.table({"img": pa.array(rows, IMAGE_TYPE), "label": range(len(images))})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), path, **options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_shuffled_image_takes_one_small_request(layout):
    rng = random.Random(1)
    images = [generate_blob(rng, rng.randrange(90_000, 130_000)) for _ in range(60)]
    write_images("data", images, **LAYOUTS[layout])
    features = {"img": "bytes", "img/path": "bytes", "label": "int64"}
    settings = {"mode": "train", "batch_size": 10, "features": features}
    with WebServer() as server:
        server.files["data"] = Path("data").read_bytes()
        with headrace.Loader("records", files=server.url + "/data", **settings) as loader:
            server.reset_statistics()
            batches = list(loader)
        # The loader reads ahead into later epochs, which repeat the ranges.
        ranges = {request.headers["Range"] for request in server.requests}
    sizes = [-sum(int(n) for n in re.findall(r"-?\d+", text)) for text in ranges]
    assert 30 < len(sizes) <= 60
    assert max(sizes) <= 256 << 10
    for batch in batches:
        assert batch["img"].tolist() == [images[n] for n in batch["label"]]
        assert batch["img/path"].tolist() == [b"%d.jpg" % n for n in batch["label"]]
    assert sorted(n for batch in batches for n in batch["label"]) == list(range(60))


@pytest.mark.parametrize(
    ("compression", "size", "expected"),
    [
        ("none", 90_000, "full"),
        ("snappy", 90_000, "full"),
        ("zstd", 90_000, "blocks"),
        ("none", 300, "blocks"),
    ],
)
def test_the_default_shuffle_follows_the_cost_of_a_row(compression, size, expected):
    rng = random.Random(2)
    images = [rng.randbytes(size) for _ in range(100)]
    write_images("data", images, compression=compression, dictionary_pagesize_limit=1 << 30)
    settings = {"mode": "train", "batch_size": 10, "features": {"img": "bytes"}}
    with headrace.Loader("records", files="data", **settings) as loader:
        (source,) = loader.state_dict()["sources"]
        assert sorted(image for batch in loader for image in batch["img"]) == sorted(images)
    assert source["shuffle"] == expected
    if compression == "zstd":  # The 9 MB page takes longer runs, and fewer in a window.
        assert (source["run_length"], source["window_runs"]) == ((4 << 20) // size, 16)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_imagenet_and_the_commands_find_images_and_class_names(layout):
    rng = np.random.default_rng(0)
    images = []
    with headrace.Writer("data.tfrecord") as writer:
        for n in range(12):
            encoded = io.BytesIO()
            Image.fromarray(rng.integers(0, 255, (80 + n, 90, 3), np.uint8)).save(encoded, "JPEG")
            images.append(encoded.getvalue())
            writer.write({"image": images[-1], "label": n, "filename": f"{n}.jpg"})
    write_images("data", images, **LAYOUTS[layout])
    run_command("index", "imagenet", "--files", "data")
    settings = {"pipeline": "imagenet", "mode": "train", "batch_size": 12}
    (actual,) = read_batches("data", **settings)
    (expected,) = read_batches("data.tfrecord", **settings)
    for name in ["image", "label", "filename"]:
        np.testing.assert_array_equal(actual[name], expected[name])
    assert actual["target"].shape == (12, 12)
    assert json.loads(run_command("verify", "data", "--json"))["bad"] == []
    assert "img/path" in run_command("inspect", "data")
    run_command("preview", "imagenet", "--files", "data", "--mode", "eval", "-o", "preview.png")
    assert Image.open("preview.png").width > 224
