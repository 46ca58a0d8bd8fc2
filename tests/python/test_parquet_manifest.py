"""Hugging Face's metadata.parquet, whose rows name files."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import headrace


def write_split(directory, rows, **options):
    directory.mkdir(parents=True)
    for name in {row["file_name"] for row in rows}:
        Image.new("RGB", (40, 30), (int(name[0]) * 50, 0, 0)).save(directory / name)
    pq.write_table(pa.Table.from_pylist(rows), directory / "metadata.parquet", **options)


def read_records(files, **settings):
    return [
        {key: values.tolist() for key, values in record.items()}
        for record in headrace.records(str(files), **settings)
    ]


def test_rows_equal_those_of_json_lines(tmp_path):
    generator = np.random.default_rng(0)
    rows = [
        {
            "file_name": f"{index % 3}.png",
            "label": ["cat", "dog"][index % 2],
            "id": 2**40 + index,
            "caption": "007" if index % 5 else None,
            "objects": {"bbox": generator.random((index % 3, 4), np.float32).tolist()},
        }
        for index in range(9000)
    ]
    write_split(tmp_path / "d", rows, row_group_size=5000)
    records = read_records(tmp_path / "d")
    assert records[4]["image"] == [(tmp_path / "d/1.png").read_bytes()]
    assert records[4]["objects/bbox"] == rows[4]["objects"]["bbox"][0]
    assert records == read_records(tmp_path / "d/metadata.parquet")
    (tmp_path / "d/rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert records == read_records(tmp_path / "d/rows.jsonl")


def test_splits_share_their_classes(tmp_path):
    rows = [{"file_name": "1.png", "label": "cat"}, {"file_name": "2.png", "label": "dog"}]
    write_split(tmp_path / "train", rows)
    write_split(tmp_path / "test", rows[1:])
    with headrace.Loader(
        "imagenet", mode="eval", files=str(tmp_path / "test"), batch_size=1
    ) as loader:
        batch = next(iter(loader))
    assert batch["label"].tolist() == [1]
    assert batch["image"][0, 0, 0].tolist() == [100, 0, 0]


def test_binary_columns_need_the_format_parquet(tmp_path):
    write_split(tmp_path / "d", [{"file_name": "1.png", "vector": b"a\0b"}])
    with pytest.raises(headrace.Error, match="the column vector holds binary data"):
        read_records(tmp_path / "d")
    assert read_records(tmp_path / "d/metadata.parquet", format="parquet") == [
        {"file_name": [b"1.png"], "vector": [b"a\0b"]}
    ]


def test_a_truncated_manifest_is_named(tmp_path):
    write_split(tmp_path / "d", [{"file_name": "1.png"}])
    path = tmp_path / "d/metadata.parquet"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(headrace.Error, match=r"metadata\.parquet.*footer"):
        read_records(tmp_path / "d")
