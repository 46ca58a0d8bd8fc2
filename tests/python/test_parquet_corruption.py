"""Parquet files that are corrupt, unsupported or beyond a limit."""

import os
import random
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_utils import read_batches, read_field

import headrace

pytestmark = pytest.mark.usefixtures("working_directory")


def encode_varint(number):
    return (
        bytes([number])
        if number < 128
        else bytes([number & 127 | 128]) + encode_varint(number >> 7)
    )


def encode_struct(fields):
    """Thrift's compact protocol, for integers, byte strings, structs and lists of structs."""
    encoded, previous_id = b"", 0
    for field_id, value in fields.items():
        if isinstance(value, int):
            kind, body = 6, encode_varint(2 * value)
        elif isinstance(value, bytes):
            kind, body = 8, encode_varint(len(value)) + value
        elif isinstance(value, dict):
            kind, body = 12, encode_struct(value)
        else:
            kind, body = (
                9,
                b"\xfc" + encode_varint(len(value)) + b"".join(map(encode_struct, value)),
            )
        encoded += bytes([field_id - previous_id << 4 | kind]) + body
        previous_id = field_id
    return encoded + b"\0"


def encode_page(body, value_count, size=None, encoding=0, level_encoding=3):
    details = {1: value_count, 2: encoding, 3: level_encoding, 4: level_encoding}
    return encode_struct({1: 0, 2: size or len(body), 3: len(body), 5: details}) + body


def write_column(pages, row_count, value_count=None, codec=0, schema=None, footer=None):
    """Writes layouts that pyarrow does not. The column is a required int32 by default."""
    schema = schema or [{1: 1, 3: 0, 4: b"n"}]
    chunk = {3: {4: codec, 5: value_count or row_count, 6: len(pages), 7: len(pages), 9: 4}}
    fields = {2: [{4: b"root", 5: 1}, *schema], 4: [{1: [chunk], 3: row_count}]}
    encoded = encode_struct(fields | (footer or {}))
    Path("data").write_bytes(b"PAR1" + pages + encoded + struct.pack("<I", len(encoded)) + b"PAR1")


def test_a_row_may_span_version_1_pages():
    def encode_list_page(repetition_levels, values):
        runs = [
            b"".join(bytes([2, v]) for v in vs) for vs in [repetition_levels, [1] * len(values)]
        ]
        body = b"".join(struct.pack("<I", len(run)) + run for run in runs)
        return encode_page(body + np.int32(values).tobytes(), len(values))

    pages = [([0, 0, 1], [1, 2, 3]), ([1], [4]), ([1, 0], [5, 6]), ([0, 1], [7, 8])]
    content = b"".join(encode_list_page(*page) for page in pages)
    write_column(content, 4, 8, schema=[{1: 1, 3: 2, 4: b"n"}])
    records = headrace.records("data")
    assert [records[i]["n"].tolist() for i in [3, 2, 1, 0]] == [[7, 8], [6], [2, 3, 4, 5], [1]]


def test_snappy_without_independent_blocks_is_decoded_whole():
    value = random.Random(0).randbytes(100_000)
    plain = struct.pack("<I", len(value)) + value
    one_literal = encode_varint(len(plain)) + b"\xfc" + struct.pack("<I", len(plain) - 1) + plain
    write_column(
        encode_page(one_literal, 1, len(plain)), 1, codec=1, schema=[{1: 6, 3: 0, 4: b"n"}]
    )
    assert headrace.records("data")[0]["n"].tolist() == [value]


PAGE = encode_page(b"1234", 1)
OPTIONAL_COLUMN = [{1: 1, 3: 1, 4: b"n"}]
REJECTED_FILES = {
    "codec BROTLI": {"codec": 4},
    "codec LZ4_RAW": {"codec": 7},
    "codec number 99": {"codec": 99},
    "encoding number 10": {"pages": encode_page(b"1234", 1, encoding=10)},
    "BIT_PACKED": {"pages": encode_page(b"", 1, level_encoding=4), "schema": OPTIONAL_COLUMN},
    "encryption": {"footer": {8: {}}},
    "a page has 2000000000 bytes": {"pages": encode_page(b"1234", 1, size=2_000_000_000)},
    "and 2000000000 values": {"pages": encode_page(b"", 2 * 10**9), "row_count": 2 * 10**9},
    "more rows than the limit": {"row_count": 2**60},
    "limit of 64 levels": {"schema": [{4: b"g", 5: 1}] * 1000 + OPTIONAL_COLUMN},
    "more columns than the limit": {"schema": [{4: b"g", 5: 20000}, *OPTIONAL_COLUMN * 20000]},
    "two columns have the key g/n": {"schema": [{4: b"g", 5: 2}, *OPTIONAL_COLUMN * 2]},
}


@pytest.mark.parametrize("message", REJECTED_FILES)
def test_unsupported_features_and_limits_are_named(message):
    write_column(**{"pages": PAGE, "row_count": 1} | REJECTED_FILES[message])
    with pytest.raises(headrace.Error, match=f"data: .*{message}"):
        headrace.records("data", on_error="skip")


def test_a_truncated_file_is_named():
    pq.write_table(pa.table({"n": range(100)}), "data")
    os.truncate("data", 300)
    with pytest.raises(headrace.DataError, match=r"data: .* does not end with a Parquet footer"):
        headrace.records("data")


@pytest.mark.parametrize("size", [10, 1000])
def test_a_corrupt_page_loses_only_its_rows_and_column(size):
    table = pa.table({"n": range(30), "text": [b"<%03d>" % n + bytes(size) for n in range(30)]})
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(table, "data", max_rows_per_page=10, write_page_checksum=True, **options)
    Path("data").write_bytes(Path("data").read_bytes().replace(b"<015>", b"<915>"))
    with pytest.raises(headrace.DataError, match=r"record 10: column text: .* checksum"):
        read_batches("data")
    assert read_field("data", "n", on_error="skip") == [*range(10), *range(20, 30)]
    assert read_field("data", "n", features={"n": "int64"}) == list(range(30))


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_max_record_size_applies(compression):
    pq.write_table(pa.table({"text": [bytes(5000)]}), "data", compression=compression)
    with pytest.raises(headrace.ConfigError, match=r"column text.* max_record_size"):
        read_batches("data", max_record_size=4000)


def test_the_expansion_of_a_dictionary_is_limited():
    dictionary = pa.array([bytes(500_000), *(b"%d" % n for n in range(50_000))])
    column = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), dictionary)
    pq.write_table(pa.table({"text": column}), "data", compression="zstd", write_statistics=False)
    with pytest.raises((headrace.Error, MemoryError), match="decoded together exceed the limit"):
        read_batches("data", features={"text": "bytes"})
