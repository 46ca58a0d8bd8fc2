"""Writes a set of benchmark records, with TensorFlow's own writer.

usage: records.py SET SOURCE DIRECTORY

Images, flow and COCO boxes are real. The clips' boxes and frame labels are synthetic.
"""

import gzip
import io
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw
from workloads import FLOW_PAIRS

SHARDS = 4
TAXI_RECORDS = 1_000_000


def create_feature(value: Any) -> Any:
    values = value if isinstance(value, list) else [value]
    if not values:
        return tf.train.Feature()
    if isinstance(values[0], bytes):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))
    if isinstance(values[0], float):
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def create_features(fields: dict[str, Any]) -> Any:
    return tf.train.Features(feature={key: create_feature(value) for key, value in fields.items()})


def encode_example(fields: dict[str, Any]) -> bytes:
    return tf.train.Example(features=create_features(fields)).SerializeToString()


def encode_sequence_example(context: dict[str, Any], lists: dict[str, list[Any]]) -> bytes:
    steps = {
        key: tf.train.FeatureList(feature=map(create_feature, rows)) for key, rows in lists.items()
    }
    return tf.train.SequenceExample(
        context=create_features(context), feature_lists=tf.train.FeatureLists(feature_list=steps)
    ).SerializeToString()


def get_shard_paths(stem: Path) -> list[Path]:
    return [stem.with_name(f"{stem.name}-{i:05d}-of-{SHARDS:05d}") for i in range(SHARDS)]


def repeat_records(records: Iterable[bytes], count: int) -> list[bytes]:
    return list(itertools.islice(itertools.cycle(records), count))


def write_shards(stem: Path, records: list[bytes]) -> None:
    """Writes the records round-robin to uncompressed shards, with the index that DALI needs."""
    (stem.parent / "idx").mkdir()
    for shard, path in enumerate(get_shard_paths(stem)):
        offset, index = 0, []
        with tf.io.TFRecordWriter(str(path)) as writer:
            for record in records[shard::SHARDS]:
                writer.write(record)
                index.append(f"{offset} {len(record) + 16}\n")
                offset += len(record) + 16
        (stem.parent / "idx" / path.name).write_text("".join(index))


def encode_photographs(
    paths: list[Path], size: tuple[int, int] | None, png: bool, restart_rows: int
) -> Iterator[bytes]:
    for number, path in enumerate(paths):
        with Image.open(path) as image:
            if image.format not in ("JPEG", "MPO"):
                continue  # the peers decode nothing else
            width, height = size or image.size
            content = io.BytesIO(b"" if size or png else path.read_bytes())
            if size or png:
                scaled = image.convert("RGB").resize((width, height))
                scaled.save(
                    content, "PNG" if png else "JPEG", quality=90, restart_marker_rows=restart_rows
                )
        fields = {"image": content.getvalue(), "height": height, "width": width}
        label = number % 1000
        names = {"filename": os.fsencode(path.name), "synset": b"n%08d" % label}
        yield encode_example({**fields, **names, "label": label})


def write_imagenet(
    source: Path,
    directory: Path,
    size: tuple[int, int] | None = None,
    png: bool = False,
    distinct: int | None = None,
    count: int = 6000,
    restart_rows: int = 0,
) -> None:
    paths = sorted(
        path
        for path in source.rglob("*")
        if path.suffix.lower() in (".jpg", ".jpeg") and not path.name.startswith(".")
    )
    if not paths:
        sys.exit(f"{source} holds no JPEG photographs")
    records = list(encode_photographs(paths[: distinct or count], size, png, restart_rows))
    max_count = 2**30 * len(records) // sum(map(len, records))
    write_shards(directory / "train", repeat_records(records, min(count, max(256, max_count))))


def list_clips(source: Path) -> list[list[Path]]:
    return [
        sorted(directory.glob("*.jpg"))
        for directory in sorted(source.iterdir())
        if directory.is_dir()
    ]


def encode_square_jpeg(path: Path) -> bytes:
    out = io.BytesIO()
    Image.open(path).resize((224, 224)).save(out, "JPEG", quality=95)
    return out.getvalue()


def write_video_alignment(source: Path, directory: Path) -> None:
    records = [
        encode_sequence_example(
            {"name": frames[0].parent.name.encode(), "len": len(frames), "label": label},
            {
                "video": [encode_square_jpeg(frame) for frame in frames],
                "frame_labels": [i // 20 for i in range(len(frames))],
            },
        )
        for label, frames in enumerate(list_clips(source))
    ]
    write_shards(directory / "clips_train", repeat_records(records, 60))


def write_detection(source: Path, directory: Path) -> None:
    rng = np.random.default_rng(0)
    records = []
    for clip, half in itertools.product(list_clips(source), (0, 1)):
        frames = clip[half::2]
        counts = rng.integers(0, 6, len(frames))
        corners = [rng.uniform(0, 0.6, (n, 2)) for n in counts]
        boxes = [np.hstack([c, c + rng.uniform(0.05, 0.4, c.shape)]) for c in corners]
        lists: dict[str, list[Any]] = {
            "images": [frame.read_bytes() for frame in frames],
            "anno/bboxes": [frame_boxes.ravel().tolist() for frame_boxes in boxes],
            "anno/label": [rng.integers(1, 31, n).tolist() for n in counts],
        }
        records.append(encode_sequence_example({"length": len(frames)}, lists))
    write_shards(directory / "train", repeat_records(records, 120))


def encode_coco_example(
    source: Path, image: dict[str, Any], objects: list[dict[str, Any]]
) -> bytes:
    x, y, width, height = (
        np.array([annotation["bbox"] for annotation in objects], float).reshape(-1, 4).T
    )
    per_object = {
        "bbox/ymin": y.tolist(),
        "bbox/xmin": x.tolist(),
        "bbox/ymax": (y + height).tolist(),
        "bbox/xmax": (x + width).tolist(),
        "class/label": [annotation["category_id"] for annotation in objects],
        "area": [float(annotation["area"]) for annotation in objects],
        "is_crowd": [annotation["iscrowd"] for annotation in objects],
    }
    return encode_example(
        {
            "image/encoded": (source / "val2017" / image["file_name"]).read_bytes(),
            "image/source_id": str(image["id"]).encode(),
            "image/filename": image["file_name"].encode(),
            "image/height": image["height"],
            "image/width": image["width"],
            **{f"image/object/{key}": value for key, value in per_object.items() if objects},
        }
    )


def write_coco(source: Path, directory: Path) -> None:
    ground_truth = json.loads((source / "annotations/instances_val2017.json").read_bytes())
    records = (
        encode_coco_example(
            source,
            image,
            [
                annotation
                for annotation in ground_truth["annotations"]
                if annotation["image_id"] == image["id"]
            ],
        )
        for image in ground_truth["images"]
    )
    write_shards(directory / "train", repeat_records(records, 1000))


def write_segmentation(source: Path, directory: Path) -> None:
    """The masks are COCO's outlines, filled with their classes."""
    ground_truth = json.loads((source / "annotations/instances_val2017.json").read_bytes())

    def record(image: dict[str, Any]) -> bytes:
        mask, png = Image.new("L", (image["width"], image["height"])), io.BytesIO()
        for annotation in ground_truth["annotations"]:
            if annotation["image_id"] == image["id"] and not annotation["iscrowd"]:
                for outline in annotation["segmentation"]:
                    ImageDraw.Draw(mask).polygon(outline, annotation["category_id"])
        mask.save(png, "PNG")
        jpeg = (source / "val2017" / image["file_name"]).read_bytes()
        return encode_example(
            {"image/encoded": jpeg, "image/segmentation/class/encoded": png.getvalue()}
        )

    write_shards(directory / "train", repeat_records(map(record, ground_truth["images"]), 1000))


def encode_flow_example(flo: Path) -> bytes:
    def read_image(number: int) -> bytes:
        rgb = np.asarray(
            Image.open(flo.with_name(flo.name.replace("flow.flo", f"img{number}.ppm")))
        )
        return (rgb[..., ::-1] / 255.0).tobytes()

    return encode_example(
        {"image_a": read_image(1), "image_b": read_image(2), "flow": flo.read_bytes()[12:]}
    )


def write_flow(source: Path, directory: Path) -> None:
    with tf.io.TFRecordWriter(str(directory / "fc_train.tfrecords"), "ZLIB") as writer:
        for record in repeat_records(
            map(encode_flow_example, sorted(source.glob("*_flow.flo"))), FLOW_PAIRS
        ):
            writer.write(record)


def create_taxi_shard(source: Path) -> bytes:
    """The trips repeat only after megabytes, beyond what a compressor can see."""
    files = sorted(source.glob("*.gz"))
    count = sum(1 for _ in tf.data.TFRecordDataset([str(file) for file in files], "GZIP"))
    trips = b"".join(gzip.decompress(file.read_bytes()) for file in files)
    return trips * -(-TAXI_RECORDS // (count * SHARDS))


def write_copies(stem: Path, content: bytes) -> None:
    for path in get_shard_paths(stem):
        path.write_bytes(content)


def write_taxi(source: Path, directory: Path) -> None:
    write_copies(directory / "trips", create_taxi_shard(source))


def write_taxi_gzip(source: Path, directory: Path) -> None:
    write_copies(directory / "trips", gzip.compress(create_taxi_shard(source), compresslevel=6))


WRITERS: dict[str, Callable[[Path, Path], None]] = {
    "imagenet": write_imagenet,
    "imagenet_32": partial(write_imagenet, size=(32, 32), count=50_000),
    "imagenet_4000": partial(write_imagenet, size=(4000, 3000), distinct=16, count=512),
    "imagenet_4000_restart": partial(
        write_imagenet, size=(4000, 3000), distinct=16, count=512, restart_rows=1
    ),
    "imagenet_png": partial(write_imagenet, png=True, distinct=64, count=1000),
    "video_alignment": write_video_alignment,
    "detection": write_detection,
    "coco": write_coco,
    "segmentation": write_segmentation,
    "flow": write_flow,
    "taxi": write_taxi,
    "taxi_gzip": write_taxi_gzip,
}

if __name__ == "__main__":
    WRITERS[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
