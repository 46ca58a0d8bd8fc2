"""The plugin that was built against the headers of ABI 1.1, in today's host."""

import json
import os
from pathlib import Path

import pytest
from harness import read_npy

PLUGIN = Path(os.environ["BUILD"]) / "tests/sdk/frozen_1_1.so"
ROWS = [bytes(range(start, start + 4)) for start in range(0, 80, 10)]


@pytest.fixture(autouse=True)
def input_files(cli):
    cli.write("records", b"ROWS" + b"".join(ROWS))
    cli.write("offset", bytes([100]))


def run_pipeline(cli, field, **settings):
    settings |= {"pipeline": "shifted_rows", "mode": "eval", "batch_size": len(ROWS)}
    cli.write("c.json", json.dumps(settings | {"files": "records", "plugins": str(PLUGIN)}))
    cli.get_output("run c.json -o out")
    data = read_npy(next(Path("out").glob(f"*-{field}.npy")))[2]
    return [data[start : start + 4] for start in range(0, len(data), 4)]


def test_container_file_and_neighborhood(cli):
    expected = [bytes(100 + row[x] for x in (1, 2, 3, 3)) for row in ROWS]
    assert run_pipeline(cli, "image") == expected


def test_config_stages_run_at_the_insertion_point(cli):
    expected = [bytes(100 + row[x] for x in (2, 1, 0, 0)) for row in ROWS]
    assert run_pipeline(cli, "image", stages=[{"random_flip": {"p": 1}}]) == expected


def test_drawn_samples_come_from_the_dataset(cli):
    drawn = run_pipeline(cli, "other")
    assert set(drawn) <= set(ROWS) and drawn != ROWS
