"""Compares the rates of small records through the command line, NumPy and PyTorch.

python bench/front_ends.py RECORDS
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from measure import time_headrace
from runners import BUILD, time_command_line
from workloads import WORKLOADS

sys.path.insert(0, str(BUILD / "python"))

import headrace
import headrace.torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path, help="the records that bench/run.sh makes")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=1)
    arguments = parser.parse_args()
    for name in "taxi_eval", "taxi_shuffle":
        workload = WORKLOADS[name]
        pattern = arguments.records.resolve() / workload.records / "trips-*"
        rates: dict[str, list[float]] = {"command line": [], "NumPy": [], "PyTorch": []}
        with tempfile.TemporaryDirectory() as cache:
            config = Path(cache, "config.json")
            config.write_text(json.dumps(workload.create_config([str(pattern)])))
            request = {"cache": cache, "config": config, "seconds": arguments.seconds}
            time_command_line(config, arguments.seconds, HEADRACE_CACHE=cache)  # builds the index
            for _ in range(arguments.rounds):
                run = time_command_line(config, arguments.seconds, HEADRACE_CACHE=cache)
                rates["command line"].append(run["samples_per_s"])
                rates["NumPy"].append(time_headrace(headrace, request))
                rates["PyTorch"].append(time_headrace(headrace.torch, request))
        for front_end, values in rates.items():
            ratios = [a / b for a, b in zip(values, rates["command line"], strict=True)]
            print(
                f"{name}, {front_end}: {statistics.median(values):,.0f} samples/s, "
                f"{statistics.median(ratios):.0%} of the command line "
                f"({min(ratios):.0%} to {max(ratios):.0%})"
            )


if __name__ == "__main__":
    main()
