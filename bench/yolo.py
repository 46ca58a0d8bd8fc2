"""Compares the pipeline `yolo`, through Python, with a tuned OpenCV loader of the same work."""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from runners import Run, Server, run_headrace

RECORD_COUNT = 10_000
BATCH_SIZE = 16
TARGET_RATIO = 1.5
MAX_MEGABYTES = 400
WORKLOADS: dict[str, dict[str, Any]] = {"yolo": {}, "yolo_rotated": {"degrees": 10}}


def format_label(annotation: dict[str, Any], image: dict[str, Any]) -> str:
    x, y, width, height = annotation["bbox"]
    xs, ys = image["width"], image["height"]
    box = ((x + width / 2) / xs, (y + height / 2) / ys, width / xs, height / ys)
    return f"{annotation['category_id']} {' '.join(f'{number:.6f}' for number in box)}\n"


def prepare_dataset(coco: Path, directory: Path) -> None:
    """Writes a YOLO dataset whose images are hard links to those of COCO's validation split."""
    annotations = json.loads((coco / "annotations/instances_val2017.json").read_text())
    images = {image["id"]: image for image in annotations["images"]}
    labels = dict.fromkeys(images, "")
    for annotation in annotations["annotations"]:
        if not annotation["iscrowd"]:
            image_id = annotation["image_id"]
            labels[image_id] += format_label(annotation, images[image_id])
    for name in ("images", "labels"):
        (directory / name / "train").mkdir(parents=True)
    image_ids = list(images)
    for index in range(RECORD_COUNT):
        original = index % len(image_ids)
        path = directory / f"images/train/{index}.jpg"
        if index == original:
            shutil.copyfile(coco / "val2017" / images[image_ids[index]]["file_name"], path)
        else:
            path.hardlink_to(path.with_stem(str(original)))
        (directory / f"labels/train/{index}.txt").write_text(labels[image_ids[original]])


def measure_workload(name: str, files: Path, arguments: argparse.Namespace) -> bool:
    """Prints the medians, and returns whether they meet the targets."""
    ours, peer = Server("headrace"), Server("peer_yolo")
    config = {"pipeline": "yolo", "mode": "train", "files": files, "batch_size": BATCH_SIZE}
    config["params"] = WORKLOADS[name]
    indexed_cache = arguments.directory / "cache"
    if not indexed_cache.exists():
        run_headrace("index", "yolo", "--files", files, HEADRACE_CACHE=indexed_cache)
    runs: dict[str, list[Run]] = {"opencv": [], "as-is": [], "indexed": []}
    seconds = arguments.seconds
    for _ in range(arguments.rounds):
        runs["opencv"].append(
            peer.request_run(workload=name, files=files, batch_size=BATCH_SIZE, seconds=seconds)
        )
        with tempfile.TemporaryDirectory() as empty_cache:
            runs["as-is"].append(
                ours.request_run(config=config, cache=empty_cache, seconds=seconds)
            )
        runs["indexed"].append(
            ours.request_run(config=config, cache=indexed_cache, seconds=seconds)
        )
    rates = {key: statistics.median(run["samples_per_s"] for run in runs[key]) for key in runs}
    print(f"{name}: opencv {rates['opencv']:.0f} samples/s")
    meets_targets = True
    for key in ("as-is", "indexed"):
        ratio, peak = rates[key] / rates["opencv"], max(run["peak_rss_mb"] for run in runs[key])
        print(f"{name}: {key} {rates[key]:.0f} samples/s, {ratio:.2f} times, {peak:.0f} MB")
        meets_targets &= ratio >= TARGET_RATIO and peak < MAX_MEGABYTES
    return meets_targets


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="holds val2017/ and annotations/, or part of them")
    parser.add_argument("directory", type=Path, help="for the dataset, which is written once")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5)
    arguments = parser.parse_args()
    files = arguments.directory / "images/train"
    if not files.exists():
        prepare_dataset(arguments.coco, arguments.directory)
    results = [measure_workload(name, files, arguments) for name in arguments.workloads]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
