"""The plugin that was built against the headers of ABI 1.0, in today's host."""

import json
import os
from pathlib import Path

import pytest
from example_encoding import frame_records
from harness import read_int64s, read_npy

PLUGIN = Path(os.environ["BUILD"]) / "tests/sdk/frozen.so"


@pytest.fixture(autouse=True)
def input_file(cli):
    cli.write("records", frame_records([b"T\3\2" + bytes([1, 2, 3, 4, 5, 6])]))


def configure(cli, **settings):
    settings |= {"mode": "eval", "files": "records", "plugins": str(PLUGIN)}
    cli.write("c.json", json.dumps(settings))


def read_pixels(cli, **settings):
    configure(cli, **settings)
    out = f"out{len(os.listdir())}"
    cli.get_output("run c.json -o", out)
    first, second = read_int64s(next(Path(out).glob("*-draws.npy")))
    assert 100 <= first < 200 and second == -first
    return list(read_npy(next(Path(out).glob("*-image.npy")))[2])


def test_codec_decodes_raw_payloads(cli):
    assert read_pixels(cli, pipeline="pictures") == [11, 12, 13, 14, 15, 16]
    crop = {"center_crop": {"size": [2, 1]}}
    assert read_pixels(cli, pipeline="pictures", stages=[crop]) == [12, 15]


def test_pipeline_includes_another(cli):
    assert read_pixels(cli, pipeline="mirrored") == [103, 102, 101, 106, 105, 104]


def test_config_edits_pipeline(cli):
    darker = {"brighten": {"by": 1}}
    for edit, row in [
        ({"remove": "random_flip"}, [101, 102, 103]),
        ({"replace": "brighten", "with": darker}, [4, 3, 2]),
        ({"insert": darker, "after": "decode_image"}, [104, 103, 102]),
    ]:
        assert read_pixels(cli, pipeline="mirrored", edit=[edit])[:3] == row


def test_command_runs(cli):
    assert cli.get_result("count --files records --plugins", PLUGIN) == {"records": 1}


def test_plugin_check_passes(cli):
    configure(cli, pipeline="mirrored")
    assert "ok       config c.json" in cli.get_output("plugin check", PLUGIN, "c.json")
