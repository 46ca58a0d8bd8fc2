"""Writes the files of frozen/ with the headrace that Python imports.

The committed files were written by release 0.1.0 and stand for what its users have stored. Never
regenerate them with a later build; give a new format its own fixtures instead.

Usage: PYTHONPATH=BUILD/python:tests/remote python tests/compatibility/freeze.py BUILD/cli/headrace
"""

import contextlib
import json
import os
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import stored_data
from servers import CloudStorage
from stored_data import FROZEN_DIRECTORY

import headrace


def freeze_states() -> None:
    stored_data.write_state_datasets(Path())
    lines = []
    for name, (batch_count, _) in stored_data.STATE_CASES.items():
        with headrace.Loader(stored_data.make_state_config(name)) as loader:
            for _ in range(batch_count // len(loader)):
                list(loader)
            batches = iter(loader)
            for _ in range(batch_count % len(loader)):
                next(batches)
            state = loader.state_dict()
            case = {"state": state, "expected": stored_data.summarize_two_epochs(loader)}
        lines.append(f'"{name}": {json.dumps(case)}')
    (FROZEN_DIRECTORY / "states.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def freeze_record_filter_states() -> None:
    states = {}
    for mode in "train", "eval":
        with headrace.Loader(stored_data.make_record_filter_config(mode)) as loader:
            batches = iter(loader)
            for _ in range(5):
                next(batches)
            states[mode] = loader.state_dict()
    (FROZEN_DIRECTORY / "record_filter_states.json").write_text(json.dumps(states) + "\n")


def compress_indexed_records() -> bytes:
    """Ends a deflate block within each record, at any bit, so that there are restart points."""
    deflater, content = zlib.compressobj(wbits=31), b""
    for record_id in range(stored_data.INDEXED_RECORD_COUNT):
        record = stored_data.encode_record(record_id, stored_data.get_indexed_padding(record_id))
        content += deflater.compress(record[:5000]) + deflater.flush(zlib.Z_BLOCK)
        content += deflater.compress(record[5000:])
    return content + deflater.flush()


def freeze_published_entries(command: str) -> None:
    with CloudStorage() as server:
        os.environ["STORAGE_EMULATOR_HOST"] = server.url
        server.buckets["data"] = {
            "indexed.tfrecord.gz": compress_indexed_records(),
            "counted.tfrecord": stored_data.encode_records(0, stored_data.COUNTED_RECORD_COUNT),
        }
        for name in stored_data.PUBLISHED_CASES:
            Path("config.json").write_text(json.dumps(stored_data.make_published_config(name)))
            subprocess.run([command, "index", "config.json"], check=True)
        for bucket, objects in server.buckets.items():
            (FROZEN_DIRECTORY / bucket).mkdir(exist_ok=True)
            for name, content in objects.items():
                (FROZEN_DIRECTORY / bucket / name).write_bytes(content)


def freeze_flow_records(command: str) -> None:
    Path("pairs").mkdir()
    size = stored_data.FLOW_WIDTH, stored_data.FLOW_HEIGHT
    header = b"P6 %d %d 255\n" % size
    for index in range(stored_data.FLOW_PAIR_COUNT):
        image_a, image_b, flow = (array.tobytes() for array in stored_data.make_flow_pair(index))
        Path(f"pairs/{index + 1}_img1.ppm").write_bytes(header + image_a)
        Path(f"pairs/{index + 1}_img2.ppm").write_bytes(header + image_b)
        Path(f"pairs/{index + 1}_flow.flo").write_bytes(b"PIEH" + struct.pack("<ii", *size) + flow)
    subprocess.run([command, "pack", "flow", "pairs", FROZEN_DIRECTORY / "flow"], check=True)


if __name__ == "__main__":
    executable = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        os.environ["HEADRACE_CACHE"] = os.path.abspath("cache")
        freeze_states()
        freeze_record_filter_states()
        freeze_published_entries(executable)
        freeze_flow_records(executable)
