"""Measures clips from video files beside torchcodec, decord and PyAV, and memory over many files.

  video.py prepare FRAMES DATA    FRAMES has a directory of 100 JPEG frames for each video
  video.py measure DATA [WORKLOAD...] [--peer-python PYTHON]
  video.py memory DATA [--quick]

`measure` and `memory` exit with 1 if they miss a target.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from runners import BUILD, Server

MEMORY_FILE_COUNT = 10_000
MAX_PEAK_MB, MAX_GROWTH_MB = 300, 16


class Workload(NamedTuple):
    encoding: str
    copy_count: int
    config: dict[str, Any]
    peers: list[str]
    min_ratio: float


WORKLOADS = {
    # Kinetics as it is usually resized: 16 frames, 4 apart, with a random crop and flip.
    "kinetics": Workload(
        "-vf scale=342:256:out_range=tv -c:v libx264 -crf 23",
        40,
        {"pipeline": "kinetics", "batch_size": 8},
        ["torchcodec", "decord", "pyav"],
        1.7,
    ),
    # LeRobot's default encoding: one random frame, resized. decord cannot decode AV1.
    "robot": Workload(
        "-vf scale=640:480:out_range=tv -c:v libsvtav1 -g 2 -crf 30 -preset 12 -movflags faststart",
        4,
        {
            "features": {"video": {"type": "bytes"}},
            "stages": [
                {"decode_video": {"to": "image", "frames": 1}},
                {"resize": {"size": [224, 224], "filter": "antialias"}},
            ],
            "batch_size": 12,
        },
        ["torchcodec", "pyav"],
        1,
    ),
}


def prepare(frames_directory: Path, data: Path) -> None:
    """Encodes each video forwards, backwards and forwards again: 300 frames, 30 a second."""
    for source in sorted(path for path in frames_directory.iterdir() if path.is_dir()):
        frames = [path.read_bytes() for path in sorted(source.glob("*.jpg"))]
        for name, workload in WORKLOADS.items():
            first = data / name / source.name / "000.mp4"
            first.parent.mkdir(parents=True, exist_ok=True)
            options = f"-v error -y -f image2pipe -r 30 -i - {workload.encoding} -pix_fmt yuv420p"
            subprocess.run(
                ["ffmpeg", *options.split(), "-color_range", "tv", first],
                input=b"".join(frames + frames[::-1] + frames),
                check=True,
            )
            for index in range(1, workload.copy_count):
                shutil.copyfile(first, first.with_stem(f"{index:03}"))


def measure(args: argparse.Namespace) -> bool:
    ours, peers = Server("headrace"), Server("peer_video", args.peer_python)
    meets_targets = True
    for name in args.workloads or WORKLOADS:
        workload, files = WORKLOADS[name], args.data / name
        config = workload.config | {"files": files, "mode": "train"}
        rates: dict[str, list[float]] = {loader: [] for loader in ["headrace", *workload.peers]}
        for _ in range(args.rounds):
            with tempfile.TemporaryDirectory() as cache:
                run = ours.request_run(config=config, cache=cache, seconds=args.seconds)
            rates["headrace"].append(run["samples_per_s"])
            for peer in workload.peers:
                run = peers.request_run(
                    workload=f"{name}/{peer}",
                    files=files,
                    batch_size=config["batch_size"],
                    seconds=args.seconds,
                )
                rates[peer].append(run["samples_per_s"])
        medians = {loader: round(statistics.median(runs), 1) for loader, runs in rates.items()}
        ratio = medians["headrace"] / max(medians[peer] for peer in workload.peers)
        result = {"samples_per_s": medians, "ratio": round(ratio, 2), "target": workload.min_ratio}
        print(json.dumps({name: result}), flush=True)
        meets_targets &= ratio >= workload.min_ratio
    return meets_targets


def get_status_megabytes(key: str) -> float:
    return round(int(Path("/proc/self/status").read_text().split(key)[1].split()[0]) / 1024, 1)


def measure_memory(args: argparse.Namespace) -> bool:
    """Runs one epoch of kinetics over hard links, so that each record is a file of its own."""
    sys.path.insert(0, str(BUILD / "python"))
    import headrace

    sources = sorted((args.data / "kinetics").glob("*/*.mp4"))
    with tempfile.TemporaryDirectory(dir=args.data) as directory:
        os.environ["HEADRACE_CACHE"] = f"{directory}/cache"
        for index in range(MEMORY_FILE_COUNT):
            link = Path(directory, "videos", f"class{index % 100}", f"{index}.mp4")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(sources[index % len(sources)])
        params = {"start": 0, "stride": 1} if args.quick else {}
        files = f"{directory}/videos"
        with headrace.Loader("kinetics", files=files, mode="train", params=params) as loader:
            resident = [get_status_megabytes("VmRSS:") for _ in loader]
    tenth = len(resident) // 10
    medians = [statistics.median(resident[i * tenth : (i + 1) * tenth]) for i in range(10)]
    peak = get_status_megabytes("VmHWM:")
    print(json.dumps({"resident_mb_by_tenth": medians, "peak_mb": peak}))
    return peak < MAX_PEAK_MB and medians[-1] - medians[1] < MAX_GROWTH_MB


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    prepare_parser, measure_parser = commands.add_parser("prepare"), commands.add_parser("measure")
    prepare_parser.add_argument("frames", type=Path)
    memory_parser = commands.add_parser("memory")
    memory_parser.add_argument("--quick", action="store_true", help="decode only the first frames")
    for each in prepare_parser, measure_parser, memory_parser:
        each.add_argument("data", type=Path)
    measure_parser.add_argument("workloads", nargs="*")
    measure_parser.add_argument("--peer-python", default=sys.executable)
    measure_parser.add_argument("--seconds", type=float, default=8)
    measure_parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.command == "prepare":
        prepare(args.frames, args.data)
    elif not (measure if args.command == "measure" else measure_memory)(args):
        sys.exit(1)


if __name__ == "__main__":
    main()
