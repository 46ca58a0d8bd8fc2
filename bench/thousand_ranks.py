"""Simulates 1,000 ranks on 10^9 records: the order of a full epoch, and one rank's cost.

The shards are links to one file of empty records, so the loader sees a dataset of the full size.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from runners import BUILD

sys.path.insert(0, str(BUILD / "python"))

import headrace

RECORDS, RANKS, BATCH = 10**9, 1000, 256


def get_private_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) / 1024


def link_shards(directory: Path, shards: int) -> None:
    with headrace.Writer(directory / "one") as writer:
        for _ in range(RECORDS // shards):
            writer.write(b"")
    for index in range(shards):
        os.symlink("one", directory / f"train-{index:06}")


def read_last_step(loader: headrace.Loader) -> list[int]:
    state = loader.state_dict()
    step = RECORDS // (RANKS * BATCH) - 1
    state["step"] = step
    state["position"] = state["sources"][0]["position"] = step * RANKS * BATCH
    loader.load_state_dict(state)
    (batch,) = loader
    return list(batch["record"])


def check_ranks(config: dict[str, Any]) -> bool:
    """Some ranks' last batches must be their slices of a single loader's full step."""
    before, start = get_private_megabytes(), time.perf_counter()
    rank_slices = {}
    for rank in 0, 517, RANKS - 1:
        with headrace.Loader(config, batch_size=BATCH, rank=rank, world_size=RANKS) as loader:
            batches = iter(loader)
            next(batches)
            if rank == 0:
                print(f"a rank's first batch: {time.perf_counter() - start:.1f} s")
                for _ in range(len(loader) - 2):
                    next(batches)
                megabytes = get_private_megabytes() - before
                print(f"its private memory, late in the epoch: {megabytes:.0f} MB")
                print(f"its state: {len(json.dumps(loader.state_dict()))} bytes")
            rank_slices[rank] = read_last_step(loader)
    with headrace.Loader(config, batch_size=RANKS * BATCH, prefetch=1) as loader:
        full_step = read_last_step(loader)
    agree = all(
        full_step[rank * BATCH :][:BATCH] == rank_slice for rank, rank_slice in rank_slices.items()
    )
    print(f"the ranks' slices of the last step are {'correct' if agree else 'WRONG'}")
    return agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", type=int, default=25_000, help="a divisor of 10^9")
    with tempfile.TemporaryDirectory() as directory:
        link_shards(Path(directory), parser.parse_args().shards)
        agree = check_ranks(
            {"mode": "train", "files": f"{directory}/train-*", "index": f"{directory}/i"}
        )
    command = [str(word) for word in (BUILD / "bench/whole_epoch", RECORDS, RANKS, BATCH)]
    return subprocess.run(command, check=False).returncode or int(not agree)


if __name__ == "__main__":
    sys.exit(main())
