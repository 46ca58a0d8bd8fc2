"""Opens, runs, resumes and abandons loaders of every pipeline and container. Nothing may grow.

Each round uses a new loader of each config in each of several ways, and takes some batches from
one that stays open throughout. It checks two things:

- What is left once all loaders are closed, against the same after a first round.
- The trend while they are open, after a quarter of the rounds. An open loader may take a step up,
  as when it starts readers for slow storage, so the trend is the median rise from one interval of
  rounds to the next, times the number of those rises.
"""

import argparse
import contextlib
import ctypes
import functools
import gc
import io
import itertools
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from runners import BUILD, run_headrace
from soak_containers import create_container_configs

sys.path.insert(0, str(BUILD / "python"))
import headrace

Opener = Callable[..., headrace.Loader]
Measurements = dict[str, float]

# The mappings include the arenas and the stacks that glibc keeps for later threads.
MAX_GROWTH = {"heap_mb": 1, "resident_mb": 16, "descriptors": 0, "threads": 0, "mappings": 64}
MAX_TREND = MAX_GROWTH | {"heap_mb": 4}  # what open loaders hold varies with their batches
INTERVAL_COUNT = 8
MIN_ROUNDS = 64
RECORDS = 24

rng = np.random.default_rng(0)

# ---- Records and configs ----


def encode_image(height: int, width: int, kind: str = "JPEG", **options: Any) -> bytes:
    out = io.BytesIO()
    coarse = rng.integers(0, 256, (height // 4, width // 4, 3), np.uint8)
    Image.fromarray(coarse).resize((width, height)).save(out, kind, **options)
    return out.getvalue()


def create_photo_record(index: int) -> dict[str, Any]:
    kind = "PNG" if index % 8 == 0 else "JPEG"
    image = encode_image(120 + 9 * index, 400 - 7 * index, kind, progressive=index % 5 == 0)
    return {"image": image, "label": index}


def create_caption_record(index: int) -> dict[str, Any]:
    return create_photo_record(index) | {"caption": ["a caption " * index] * (1 + index % 3)}


def create_damaged_photo_record(index: int) -> dict[str, Any]:
    return create_photo_record(index) | (
        {} if index % 6 != 5 else {"image": encode_image(64, 64)[:700]}
    )


def create_detection_record(index: int) -> dict[str, Any]:
    edges = {"ymin": 0.1, "xmin": 0.2, "ymax": 0.7, "xmax": 0.9}
    count = 1 + index % 4
    return {
        "image/encoded": create_photo_record(index)["image"],
        "image/source_id": str(index),
        "image/object/class/label": [1 + index] * count,
        **{f"image/object/bbox/{name}": [edge] * count for name, edge in edges.items()},
    }


def create_segmentation_record(index: int) -> dict[str, Any]:
    mask = io.BytesIO()
    Image.fromarray(rng.integers(0, 21, (120, 160), np.uint8)).save(mask, "PNG")
    return {"image": encode_image(120, 160), "mask": mask.getvalue()}


def write_coco(directory: Path) -> str:
    """Each image has objects with a polygon or an RLE, and keypoints."""
    directory.mkdir()
    images, annotations = [], []
    shapes = [[[10, 10, 150, 20, 60, 110]], {"size": [120, 160], "counts": [5000, 9000, 5200]}]
    for index in range(RECORDS):
        (directory / f"{index}.jpg").write_bytes(encode_image(120, 160))
        images.append({"id": index, "file_name": f"{index}.jpg"})
        common = {"image_id": index, "category_id": 1, "bbox": [10, 10, 140, 100]}
        annotations += [
            common | {"segmentation": shape, "keypoints": [40, 30, 2, 90, 30, 2]}
            for shape in shapes
        ]
    categories = [{"id": 1, "name": "face", "keypoints": ["left_eye", "right_eye"]}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (directory / "instances.json").write_text(json.dumps(content))
    return str(directory / "instances.json")


def create_video_record(index: int) -> dict[str, Any]:
    frames = headrace.Steps(encode_image(48, 64) for _ in range(10 + index))
    return {"name": f"video {index}", "len": len(frames), "video": frames}


def create_annotated_video_record(index: int) -> dict[str, Any]:
    frames = create_video_record(index)["video"]
    return {
        "length": len(frames),
        "images": frames,
        "anno/bboxes": headrace.Steps([[0.1, 0.2, 0.7, 0.9]] * len(frames)),
        "anno/label": headrace.Steps([[1 + index]] * len(frames)),
    }


def create_flow_record(index: int) -> dict[str, Any]:
    first, second = rng.integers(0, 256, (2, 96, 128, 3)) / 255
    flow = rng.normal(size=(96, 128, 2)).astype(np.float32)
    return {"image_a": first.tobytes(), "image_b": second.tobytes(), "flow": flow.tobytes()}


def create_table_record(index: int) -> dict[str, Any]:
    return {"id": index, "name": "n" * (index % 50), "list": [0.5] * (1 + index % 7)}


def write_records(
    path: Path, create_record: Callable[[int], dict[str, Any]], count: int = RECORDS, **options: Any
) -> str:
    with headrace.Writer(path, **options) as writer:
        for index in range(count):
            writer.write(create_record(index))
    return f"{path}*"


def write_tfds(directory: Path) -> str:
    write_records(directory / "photos-train.tfrecord-00000-of-00001", create_photo_record)
    info = {"name": "photos", "splits": [{"name": "train", "shardLengths": [RECORDS]}]}
    leaves = {
        "image": {"type": "Image", "content": {"shape": [None, None, 3], "dtype": "uint8"}},
        "label": {"type": "ClassLabel", "content": {"num_classes": RECORDS}},
    }
    (directory / "dataset_info.json").write_text(json.dumps(info))
    (directory / "features.json").write_text(
        json.dumps({"type": "FeaturesDict", "content": leaves})
    )
    return str(directory)


def write_video_files(directory: Path) -> str:
    """Writes a class of each codec. The last video is large enough to be read by range."""
    encoders = {
        "h264": "libx264",
        "av1": "libaom-av1 -cpu-used 8",
        "large": "libx264 -qp 0 -g 5 -vf noise=alls=100:allf=t",
    }
    for name, encoder in encoders.items():
        first = directory / name / "0.mp4"
        first.parent.mkdir(parents=True)
        options = f"-v error -f lavfi -i testsrc=d=1:s=160x120 -pix_fmt yuv420p -c:v {encoder}"
        subprocess.run(["ffmpeg", *options.split(), first], check=True)
        for index in range(1, RECORDS // len(encoders)):
            first.with_stem(str(index)).hardlink_to(first)
    return str(directory)


def jitter(sample: dict[str, Any], generator: np.random.Generator) -> dict[str, Any]:
    return {**sample, "noise": generator.random(100)}


def create_builtin_configs(directory: Path) -> dict[str, dict[str, Any]]:
    """Their epochs are short, since a loader has all its memory only after a few."""

    def create_config(pipeline: str, files: str, **params: Any) -> dict[str, Any]:
        return {"pipeline": pipeline, "files": files, "params": params}

    photos, detection_files = (
        write_records(directory / "photos", create_photo_record),
        write_records(directory / "scenes", create_detection_record),
    )
    packed = write_records(directory / "packed", create_photo_record, compression="gzip")
    rows = write_records(
        directory / "rows", create_table_record, 3000, compression="gzip", shard_bytes=20_000
    )
    pairs = write_records(directory / "pairs", create_flow_record, 8, compression="zlib")
    imagenet = create_config("imagenet", photos, crop_size=64)
    run_headrace("index", "imagenet", "--files", photos)
    configs = {
        "imagenet": imagenet,
        "deit": create_config("imagenet", packed, crop_size=64, recipe="deit"),
        "dino": create_config("dino", photos, global_size=64, local_size=32, local_count=2),
        "image_text": create_config(
            "image_text", write_records(directory / "captions", create_caption_record), size=64
        ),
        "coco": create_config("coco", detection_files, image_size=96, box_unit="fraction"),
        "object_detection": create_config("object_detection", detection_files, image_size=96),
        "yolo": create_config("yolo", detection_files, image_size=96, degrees=10),
        "instances": create_config(
            "object_detection",
            write_coco(directory / "coco"),
            image_size=96,
            masks=True,
            keypoints=True,
        ),
        "segmentation": create_config(
            "segmentation",
            write_records(directory / "masks", create_segmentation_record),
            size=96,
            reduce_zero_label=True,
        ),
        "video_alignment": create_config(
            "video_alignment",
            write_records(directory / "videos", create_video_record),
            image_size=32,
            num_frames=4,
        ),
        "detection": create_config(
            "detection",
            write_records(directory / "clips", create_annotated_video_record),
            image_size=128,
            sequence_length=2,
        ),
        "kinetics": create_config(
            "kinetics", write_video_files(directory / "mp4"), frames=4, stride=2, size=32
        ),
        "flow": create_config(
            "flow", pairs, source_height=96, source_width=128, crop_height=64, crop_width=64
        ),
        "tfds": create_config("tfds", write_tfds(directory / "tfds"), split="train"),
        "tfrecord": create_config("tfrecord", rows) | {"batch_size": 256},
        "sorted_prefetch": create_config(
            "tfrecord",
            write_records(directory / "many", create_table_record, 3000, shard_bytes=1500),
        )
        | {"batch_size": 256},
        "cache": imagenet | {"cache": True},
        "unbatch": create_config("tfrecord", rows)
        | {"stages": [{"unbatch": {"field": "list"}}], "batch_size": 1024},
        "mix": {"mix": [imagenet, imagenet | {"files": packed, "weight": 2}]},
        "python": create_config("tfrecord", write_records(directory / "few", create_table_record))
        | {"stages": [jitter]},
        "skip": imagenet
        | {
            "files": write_records(directory / "damaged", create_damaged_photo_record),
            "on_error": "skip",
        },
    }
    images = [encode_image(120, 160) for _ in range(RECORDS)]
    configs |= create_container_configs(directory / "containers", images)
    return {name: {"mode": "train", "batch_size": 4} | config for name, config in configs.items()}


# ---- Ways to use a loader ----


def take_batches(loader: headrace.Loader, count: int) -> list[dict[str, Any]]:
    epochs = itertools.chain.from_iterable(itertools.repeat(loader))
    return list(itertools.islice(epochs, count))


def evaluate(open_loader: Opener) -> None:
    with open_loader(mode="eval") as loader:
        take_batches(loader, 8)


def resume(open_loader: Opener) -> None:
    seed = int(rng.integers(1 << 30))
    with open_loader(seed=seed) as first, open_loader(seed=seed, threads=1) as second:
        take_batches(first, int(rng.integers(1, 4)))
        take_batches(second, 1)
        second.load_state_dict(first.state_dict())
        np.testing.assert_equal(take_batches(second, 1), take_batches(first, 1))


def drop_mid_epoch(open_loader: Opener) -> None:
    loader = open_loader(threads=3)
    loader.set_epoch(2)
    next(iter(loader))


def drop_while_indexing(open_loader: Opener) -> None:
    with tempfile.TemporaryDirectory() as empty:
        open_loader(mode="eval", index=empty)


def hold_batches(open_loader: Opener) -> None:
    with open_loader() as loader:
        held = take_batches(loader, 4)
    for batch in held:
        for array in batch.values():
            array.copy()


def open_invalid_configs(open_loader: Opener) -> None:
    invalid_settings: list[dict[str, Any]] = [
        {"stages": ["no_such_stage"]},
        {"files": "/no/such/file"},
        {"files": __file__},
        {"max_record_size": 1},
        {"mode": "train", "world_size": 1 << 24},
    ]
    for settings in invalid_settings:
        with contextlib.suppress(headrace.Error):
            take_batches(open_loader(**settings), 1)
            raise AssertionError(f"{settings} was accepted")


USES = [evaluate, resume, drop_mid_epoch, drop_while_indexing, hold_batches, open_invalid_configs]

# ---- Measuring ----


class HeapInfo(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = (("fields", ctypes.c_size_t * 10),)

    def get_bytes_in_use(self) -> int:
        return int(self.fields[4] + self.fields[7])  # hblkhd and uordblks


libc = ctypes.CDLL(None)
libc.mallinfo2.restype = HeapInfo


def return_idle_memory() -> None:
    """The free end of a thread's arena is beyond malloc_trim, and may hold tens of megabytes. Large
    blocks stay in the arenas, so that fragmentation still shows."""
    trim_threshold, mmap_threshold = -1, -3
    libc.mallopt(trim_threshold, 1 << 20)
    libc.mallopt(mmap_threshold, 32 << 20)


def measure_resources() -> Measurements:
    gc.collect()
    time.sleep(0.1)  # for the loaders that stay open to finish their prefetched batches
    libc.malloc_trim(0)
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "heap_mb": libc.mallinfo2().get_bytes_in_use() / 2**20,
        "resident_mb": pages * os.sysconf("SC_PAGESIZE") / 2**20,
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
        "mappings": len(Path("/proc/self/maps").read_bytes().splitlines()),
    }


def print_row(title: str, cells: Iterable[object]) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"{title:14}", *(f"{text:>12}" for text in texts), flush=True)


def soak(
    sources: Iterable[Any], seconds: float
) -> tuple[Measurements, list[Measurements], Measurements]:
    """The figures before, in each round and after."""
    openers = [functools.partial(headrace.Loader, source) for source in sources]

    def use_new_loaders() -> None:
        for open_loader, use in itertools.product(openers, USES):
            use(open_loader)

    use_new_loaders()
    before = measure_resources()
    print_row("", MAX_GROWTH)
    print_row("closed, before", before.values())
    long_lived_loaders = [open_loader() for open_loader in openers]
    rounds: list[Measurements] = []
    start, next_line = time.monotonic(), 0.0
    while (elapsed := time.monotonic() - start) < seconds or len(rounds) < MIN_ROUNDS:
        for loader in long_lived_loaders:
            take_batches(loader, 24)
        use_new_loaders()
        rounds.append(measure_resources())
        if elapsed >= next_line:
            print_row(f"at {elapsed:.0f} s", rounds[-1].values())
            next_line = elapsed + max(seconds / 15, 10)
    for loader in long_lived_loaders:
        loader.close()
    after = measure_resources()
    print_row("closed, after", after.values())
    print(f"{len(rounds)} rounds of {len(openers)} configs")
    return before, rounds, after


def compute_trend(values: list[float]) -> float:
    floors = [part.min() for part in np.array_split(values[len(values) // 4 :], INTERVAL_COUNT)]
    return float(np.median(np.diff(floors))) * (INTERVAL_COUNT - 1)


def check_growth(before: Measurements, rounds: list[Measurements], after: Measurements) -> bool:
    leaked = {name: after[name] - before[name] for name in MAX_GROWTH}
    rise = {
        name: compute_trend([measurements[name] for measurements in rounds]) for name in MAX_GROWTH
    }
    grown = set()
    for title, growth, limits in [
        ("left behind", leaked, MAX_GROWTH),
        ("trend", rise, MAX_TREND),
    ]:
        print_row(title, growth.values())
        print_row("  allowed", limits.values())
        grown |= {name for name in growth if growth[name] > limits[name]}
    print(f"GROWS: {', '.join(sorted(grown))}" if grown else "flat")
    return not grown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", type=Path, help="YAML configs to soak as well")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument(
        "--out", type=Path, help="a JSON file for the figures before, in each round and after"
    )
    arguments = parser.parse_args()
    return_idle_memory()
    logging.getLogger("headrace").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as directory:
        os.environ["HEADRACE_CACHE"] = f"{directory}/cache"
        sources = [*create_builtin_configs(Path(directory)).values(), *arguments.configs]
        measurements = soak(sources, 60 * arguments.minutes)
    if arguments.out:
        arguments.out.write_text(json.dumps(measurements))
    sys.exit(not check_growth(*measurements))


if __name__ == "__main__":
    main()
