"""Generates the small datasets that the manual's examples name."""

import io
import itertools
import json
import os
import shutil
import struct
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from array_record.python.array_record_module import ArrayRecordWriter
from example_encoding import encode_example
from PIL import Image

import headrace

CLASS_NAMES = ["bird", "cat", "dog"]
IMAGE_COUNT = 66
HEIGHT, WIDTH = 48, 64
BOX = {"ymin": 0.25, "xmin": 0.25, "ymax": 0.75, "xmax": 0.5}


def encode_image(pixels, format):
    output = io.BytesIO()
    Image.fromarray(pixels).save(output, format)
    return output.getvalue()


def make_image(seed, format="JPEG", size=(HEIGHT, WIDTH)):
    return encode_image(np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8), format)


IMAGES = [make_image(n) for n in range(IMAGE_COUNT)]
LABELS = [n % len(CLASS_NAMES) for n in range(IMAGE_COUNT)]
MASK = encode_image(np.eye(HEIGHT, WIDTH, dtype=np.uint8), "PNG")


def write_file(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


def write_records(path, records):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with headrace.Writer(path) as writer:
        for record in records:
            writer.write(record)


def write_classification_data():
    examples = [{"image": i, "label": n} for i, n in zip(IMAGES, LABELS, strict=True)]
    for split, mode in ("train", "train"), ("val", "eval"):
        for n, label in enumerate(LABELS):
            write_file(f"photos/{split}/{CLASS_NAMES[label]}/{n}.jpg", IMAGES[n])
        write_records(f"data/{split}-00000-of-00001", examples)
        settings = {"pipeline": "imagenet", "mode": mode, "files": f"photos/{split}"}
        write_file(f"{mode}.yaml", json.dumps({**settings, "batch_size": 16}))
    for copy in "real", "synthetic", "imagenet":
        shutil.copytree("data", copy)
    np.save("scores.npy", np.linspace(0, 1, IMAGE_COUNT))

    os.mkdir("arrays")
    writer = ArrayRecordWriter("arrays/train.array_record-00000-of-00001", "group_size:1")
    for example in examples:
        writer.write(encode_example(example))
    writer.close()

    for n in range(3):
        write_file(f"ILSVRC/Data/CLS-LOC/val/{n}.JPEG", IMAGES[n])
    rows = "".join(f"{n},{name} 1 2 3 4\n" for n, name in enumerate(CLASS_NAMES))
    write_file("LOC_val_solution.csv", "ImageId,PredictionString\n" + rows)


def write_tar_shards():
    depth = io.BytesIO()
    np.save(depth, np.ones((HEIGHT, WIDTH), np.float16))
    annotation = json.dumps({"caption": "a cat", "objects": [{"box": list(BOX.values())}]})
    os.mkdir("shards")
    for shard in range(2):
        with tarfile.open(f"shards/train-{shard:06}.tar", "w") as archive:
            for n in range(shard, IMAGE_COUNT, 2):
                members = {"jpg": IMAGES[n], "cls": b"%d" % LABELS[n], "txt": b"a cat"}
                members |= {"json": annotation.encode(), "depth.npy": depth.getvalue()}
                for extension, content in members.items():
                    member = tarfile.TarInfo(f"{n}.{extension}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))


def write_parquet_files():
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": CLASS_NAMES}}
    images = [{"bytes": image, "path": "a.jpg"} for image in IMAGES]
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    os.mkdir("parquet")
    table = pa.table({"image": images, "label": LABELS}, metadata=metadata)
    pq.write_table(table, "parquet/train-00000-of-00001.parquet")
    tokens = [[n] * (8 + 8 * (n % 2)) for n in range(200)]
    pq.write_table(pa.table({"id": range(200), "tokens": tokens}), "table.parquet")


def write_detection_data():
    objects = {f"image/object/bbox/{name}": [value] for name, value in BOX.items()}
    objects |= {"image/object/class/label": [1], "segmentation": MASK}
    write_records("pets.record", [{"image/encoded": image, **objects} for image in IMAGES])


def write_coco_and_yolo_data():
    polygon = [16, 12, 32, 12, 32, 36]
    annotation = {"category_id": 1, "bbox": [16, 12, 16, 24], "segmentation": [polygon]}
    annotation |= {"area": 192, "iscrowd": 0, "keypoints": [20, 20, 2] * 17}
    ids = range(IMAGE_COUNT)
    content = {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "height": HEIGHT, "width": WIDTH} for n in ids
        ],
        "annotations": [{"id": n, "image_id": n, **annotation} for n in ids],
        "categories": [{"id": 1, "name": "person"}],
    }
    for split in "train", "val":
        write_file(f"coco/annotations/instances_{split}2017.json", json.dumps(content))
        for n, image in enumerate(IMAGES):
            write_file(f"coco/{split}2017/{n}.jpg", image)
            write_file(f"dataset/images/{split}/{n}.jpg", image)
            write_file(f"dataset/labels/{split}/{n}.txt", "0 0.5 0.5 0.4 0.4\n")


def write_segmentation_data():
    for split, n in itertools.product(["train", "val"], range(16)):
        write_file(f"scenes/images/{split}/{n}.jpg", IMAGES[n])
        write_file(f"scenes/masks/{split}/{n}.png", MASK)


def write_video_detection_data():
    box = "<xmin>16</xmin><ymin>12</ymin><xmax>32</xmax><ymax>36</ymax>"
    annotation = (
        f"<annotation><size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        f"<object><name>n02691156</name><bndbox>{box}</bndbox></object></annotation>"
    )
    frame_counts = [50] + [4] * 15
    for video, frame in ((v, f) for v, count in enumerate(frame_counts) for f in range(count)):
        write_file(f"ILSVRC/Data/VID/train/{video}/{frame}.JPEG", IMAGES[frame])
        write_file(f"ILSVRC/Annotations/VID/train/{video}/{frame}.xml", annotation)

    frame = {f"region/bbox/{name}": [value] for name, value in BOX.items()}
    frame |= {"image/encoded": IMAGES[0], "region/label/index": [1]}
    clip = {key: headrace.Steps([value] * 6) for key, value in frame.items()}
    write_records("snapshot_serengeti_sequence_examples.record", [clip])


def write_video_files():
    source = f"testsrc=size={WIDTH}x{HEIGHT}:rate=25:duration=2"
    command = ["ffmpeg", "-loglevel", "error", "-f", "lavfi", "-i", source, "-pix_fmt", "yuv420p"]
    subprocess.run([*command, "clip.mp4"], check=True)
    content = Path("clip.mp4").read_bytes()
    for name in "pour1", "pour2":
        write_file(f"{name}.mp4", content)
    for split, name, n in itertools.product(["train", "val"], CLASS_NAMES, range(6)):
        write_file(f"videos/{split}/{name}/{n}.mp4", content)


def write_tfds_directory(name, directory, features, records):
    def describe(feature):
        if isinstance(feature, list):
            return {"type": "Sequence", "content": {"feature": describe(feature[0]), "length": -1}}
        if isinstance(feature, tuple):
            return {"type": feature[0], "content": feature[1]}
        content = {key: describe(value) for key, value in feature.items()}
        return {"type": "FeaturesDict", "content": content}

    directory = Path("tensorflow_datasets", directory)
    splits = [{"name": "train", "shardLengths": [len(records)]}]
    write_file(directory / "dataset_info.json", json.dumps({"name": name, "splits": splits}))
    write_file(directory / "features.json", json.dumps(describe(features)))
    write_records(directory / f"{name}-train.tfrecord-00000-of-00001", records)


def write_tfds_directories():
    image = "Image", {"shape": [None, None, 3], "dtype": "uint8"}
    vector = "Tensor", {"shape": [2], "dtype": "float32"}
    features = {"image": image, "objects": [{"bbox": ("BBoxFeature", {})}]}
    records = [{"image": image, "objects/bbox": list(BOX.values())} for image in IMAGES]
    write_tfds_directory("voc", "voc/2007/4.0.0", features, records)

    features = {"steps": [{"observation": {"image_0": image, "state": vector}, "action": vector}]}
    episode = {"steps/observation/image_0": IMAGES[:20]}
    episode |= dict.fromkeys(["steps/observation/state", "steps/action"], [0.5] * 40)
    write_tfds_directory("bridge_dataset", "bridge_dataset/1.0.0", features, [episode] * 2)


def write_encoded_arrays():
    record = {"subreads/encoded": bytes(24), "subreads/shape": [3, 2, 1], "passes": 4}
    write_records("reads/train-00000-of-00001", [record] * 40)


def write_flow_data():
    size = 384, 512
    image = make_image(0, "PPM", size)
    flow = b"PIEH" + struct.pack("<2i", *reversed(size)) + bytes(8 * size[0] * size[1])
    for n in range(1, 10):
        for suffix, content in ("img1.ppm", image), ("img2.ppm", image), ("flow.flo", flow):
            write_file(f"FlyingChairs/data/{n:05}_{suffix}", content)
    write_file("FlyingChairs_train_val.txt", "1\n" * 8 + "2\n")


def write_all():
    """Writes into the working directory."""
    write_classification_data()
    write_tar_shards()
    write_parquet_files()
    write_detection_data()
    write_coco_and_yolo_data()
    write_segmentation_data()
    write_video_detection_data()
    write_video_files()
    write_tfds_directories()
    write_encoded_arrays()
    write_flow_data()
