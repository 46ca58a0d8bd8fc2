"""Compares the pipeline `segmentation`, through Python, with a tuned OpenCV loader."""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw
from runners import Run, Server, run_headrace

RECORD_COUNT = 10_000
BATCH_SIZE = 16
TARGET_RATIO = 1.5
MAX_MEGABYTES = 400


def prepare_dataset(coco: Path, directory: Path) -> None:
    """The masks are COCO's polygons, filled with their classes. Hard links repeat the files."""
    content = json.loads((coco / "annotations/instances_val2017.json").read_text())
    images = content["images"]
    for name in ("images", "masks"):
        (directory / name / "train").mkdir(parents=True)
    for index, image in enumerate(images):
        mask = Image.new("L", (image["width"], image["height"]))
        for annotation in content["annotations"]:
            if annotation["image_id"] == image["id"] and not annotation["iscrowd"]:
                for polygon in annotation["segmentation"]:
                    ImageDraw.Draw(mask).polygon(polygon, annotation["category_id"])
        paths = directory / f"images/train/{index}.jpg", directory / f"masks/train/{index}.png"
        shutil.copyfile(coco / "val2017" / image["file_name"], paths[0])
        mask.save(paths[1])
        for path in paths:
            for copy in range(index + len(images), RECORD_COUNT, len(images)):
                path.with_stem(str(copy)).hardlink_to(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="holds val2017/ and annotations/, or part of them")
    parser.add_argument("directory", type=Path, help="for the dataset, which is written once")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5)
    arguments = parser.parse_args()
    files, indexed_cache = arguments.directory / "images/train", arguments.directory / "cache"
    if not files.exists():
        prepare_dataset(arguments.coco, arguments.directory)
    run_headrace("index", "segmentation", "--files", files, HEADRACE_CACHE=indexed_cache)

    ours, peer = Server("headrace"), Server("peer_segmentation")
    config = {"pipeline": "segmentation", "mode": "train", "files": files, "batch_size": BATCH_SIZE}
    request = {"config": config, "files": files, "batch_size": BATCH_SIZE, "workload": "train"}
    request["seconds"] = arguments.seconds
    runs: dict[str, list[Run]] = {"opencv": [], "as-is": [], "indexed": []}
    for _ in range(arguments.rounds):
        runs["opencv"].append(peer.request_run(**request))
        with tempfile.TemporaryDirectory() as empty_cache:
            runs["as-is"].append(ours.request_run(**request, cache=empty_cache))
        runs["indexed"].append(ours.request_run(**request, cache=indexed_cache))

    rates = {key: statistics.median(run["samples_per_s"] for run in runs[key]) for key in runs}
    print(f"opencv {rates['opencv']:.0f} samples/s")
    meets_targets = True
    for key in ("as-is", "indexed"):
        ratio, peak = rates[key] / rates["opencv"], max(run["peak_rss_mb"] for run in runs[key])
        print(f"{key} {rates[key]:.0f} samples/s, {ratio:.2f} times, {peak:.0f} MB")
        meets_targets &= ratio >= TARGET_RATIO and peak < MAX_MEGABYTES
    return 0 if meets_targets else 1


if __name__ == "__main__":
    sys.exit(main())
