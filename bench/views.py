"""Measures the pipeline dino through Python, in turn with the DataLoaders of peer_views.py.

usage: views.py PHOTOS      (a directory of JPEG files; about a minute)
"""

import argparse
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from record_store import page_cache
from runners import Run, Server

BATCH_SIZE = 32
TARGET_RATIOS = {"opencv": 2, "torchvision": 8, "pillow": 8}
MAX_MEGABYTES = 400


def measure_runs(
    photos: Path, peer_names: list[str], round_count: int, seconds: float
) -> dict[str, list[Run]]:
    """Each of our runs starts with an empty cache, so it includes listing the files."""
    paths = [str(path) for path in sorted(photos.glob("*.[jJ][pP]*[gG]"))]
    config = {"pipeline": "dino", "mode": "train", "files": str(photos), "batch_size": BATCH_SIZE}
    ours, peers = Server("headrace"), Server("peer_views")
    runs = defaultdict(list)
    for _ in range(round_count):
        with page_cache(paths, cold=False), tempfile.TemporaryDirectory() as cache:
            runs["headrace"].append(ours.request_run(config=config, seconds=seconds, cache=cache))
            for name in peer_names:
                runs[name].append(
                    peers.request_run(
                        workload=name, files=paths, batch_size=BATCH_SIZE, seconds=seconds
                    )
                )
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--peers", nargs="*", choices=TARGET_RATIOS, default=list(TARGET_RATIOS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4)
    arguments = parser.parse_args()
    runs = measure_runs(
        arguments.photos.absolute(), arguments.peers, arguments.rounds, arguments.seconds
    )
    rates = {name: [run["samples_per_s"] for run in results] for name, results in runs.items()}
    megabytes = max(run["peak_rss_mb"] for run in runs["headrace"])
    print("Loader       Images/s (range)   Ratio  Target")
    for name, values in rates.items():
        line = (
            f"{name:12} {statistics.median(values):5.0f} ({min(values):4.0f} to {max(values):4.0f})"
        )
        if name in TARGET_RATIOS:
            ratio = statistics.median(rates["headrace"]) / statistics.median(values)
            line += f" {ratio:5.1f} {TARGET_RATIOS[name]:7}"
        print(line)
    print(f"Peak memory: {megabytes:.0f} MB (target: under {MAX_MEGABYTES})")


if __name__ == "__main__":
    main()
