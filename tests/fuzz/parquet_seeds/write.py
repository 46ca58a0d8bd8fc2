"""Writes the seeds of the fuzz target `parquet` beside this script."""

import decimal
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def write_seed(name: str, table: pa.Table, **options: object) -> None:
    path = Path(__file__).with_name(f"{name}.parquet")
    with pq.ParquetWriter(
        path, table.schema, store_schema=False, write_statistics=False, **options
    ) as writer:
        writer.write_table(table)
        features = {"n": {"_type": "ClassLabel", "names": ["a", "b"]}}
        writer.add_key_value_metadata({"huggingface": json.dumps({"info": {"features": features}})})


nested = pa.table(
    {
        "n": [1, None, 1],
        "list": [[[1.5, None], []], None, [[2.5]]],
        "text": [["ab", "abc"], [], ["ab"]],
        "flag": [True, False, None],
        "price": [decimal.Decimal("1.25")] * 3,
    }
)
encodings = {
    "n": "DELTA_BINARY_PACKED",
    "list.list.element.list.element": "BYTE_STREAM_SPLIT",
    "text.list.element": "DELTA_BYTE_ARRAY",
    "flag": "RLE",
}
write_seed("nested", nested, compression="none", data_page_version="1.0")
write_seed("delta", nested, compression="none", use_dictionary=False, column_encoding=encodings)
image = {"bytes": bytes(range(200)) * 15, "path": "a.jpg"}
codecs = {"image.bytes": "snappy", "image.path": "zstd", "n": "gzip"}
images = pa.table({"image": [image, None], "n": [0, 1]})
write_seed("images", images, compression=codecs, data_page_version="1.0")
write_seed(
    "plain", pa.table({"text": ["a" * 1100, None]}), compression="none", use_dictionary=False
)
