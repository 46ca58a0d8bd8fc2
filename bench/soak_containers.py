"""The soak's configs for every container other than TFRecord, and for each way of sampling."""

import csv
import gzip
import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from formats import SHARD_WRITERS, Samples


def write_manifests(directory: Path, samples: Samples) -> None:
    """Writes the images in class directories, with a manifest of each kind and YOLO's labels."""
    rows: list[dict[str, Any]] = []
    for index, (image, label) in enumerate(samples):
        name = f"images/{label}/{index}.jpg"
        label_file = (directory / name.replace("images", "labels")).with_suffix(".txt")
        for path, content in (directory / name, image), (label_file, b"0 0.5 0.5 0.4 0.4\n"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        rows.append({"file_name": name, "label": label})
    with (directory / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    (directory / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist(rows), directory / "metadata.parquet")
    box = {"category_id": 1, "bbox": [10, 10, 60, 60], "area": 3600, "iscrowd": 0}
    coco = {
        "images": [
            {"id": n, "file_name": row["file_name"], "width": 160, "height": 120}
            for n, row in enumerate(rows)
        ],
        "annotations": [{"id": n, "image_id": n} | box for n in range(len(rows))],
        "categories": [{"id": 1, "name": "object"}],
    }
    (directory / "instances.json").write_text(json.dumps(coco))


def create_container_configs(directory: Path, images: list[bytes]) -> dict[str, dict[str, Any]]:
    """Each of `images` is a JPEG file of 160 x 120 pixels."""
    samples = [(image, index % 4) for index, image in enumerate(images)]
    write_manifests(directory, samples)
    for name, write_shard in SHARD_WRITERS.items():
        write_shard(directory / name, samples)
    (directory / "shard.tar.gz").write_bytes(gzip.compress((directory / "tar").read_bytes()))
    table = pa.table({"id": range(3000), "tokens": [[n] * (1 + n % 40) for n in range(3000)]})
    pq.write_table(table, directory / "rows.parquet", compression="zstd", row_group_size=500)

    def create_config(pipeline: str, files: str, **params: Any) -> dict[str, Any]:
        return {"pipeline": pipeline, "files": str(directory / files), "params": params}

    files = [*SHARD_WRITERS, "shard.tar.gz", "list.csv", "list.jsonl", "metadata.parquet"]
    configs = {name: create_config("imagenet", name, crop_size=64) for name in files}
    photos = create_config("imagenet", "images", crop_size=64) | {"format": "directory"}
    rows = create_config("records", "rows.parquet") | {"batch_size": 256}
    return configs | {
        "directory": photos,
        "holdout": photos | {"split": {"holdout": 0.25, "part": "train", "stratify": "label"}},
        "parquet_rows": rows,
        "buckets": rows | {"buckets": {"by": "length", "field": "tokens"}, "cache": True},
        "coco_json": create_config("object_detection", "instances.json", image_size=96),
        "yolo_labels": create_config("yolo", "images", image_size=96),
    }
