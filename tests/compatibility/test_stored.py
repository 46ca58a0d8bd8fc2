"""What release 0.1.0 stored still opens: saved states, published indexes and flow records."""

import json
import subprocess
import sys

import numpy as np
import pytest
import stored_data
from servers import CloudStorage
from stored_data import FROZEN_DIRECTORY

import headrace

STATES = json.loads((FROZEN_DIRECTORY / "states.json").read_text())
PROBES = {"bytes=0-0", "bytes=0-1023"}  # For the size, and for the format.


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("datasets")
    stored_data.write_state_datasets(directory)
    return directory


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the frozen data and its published entries to a machine with an empty cache."""
    with CloudStorage() as server:
        for bucket, objects in server.buckets.items():
            objects |= {p.name: p.read_bytes() for p in (FROZEN_DIRECTORY / bucket).iterdir()}
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


def get_data_ranges(server, name):
    return {r.headers["Range"] for r in server.requests if r.path.endswith(f"/data/o/{name}")}


def run_index_command(name, directory):
    config_path = directory / "config.json"
    config_path.write_text(json.dumps(stored_data.make_published_config(name)))
    command = [sys.executable, "-m", "headrace", "index", config_path, "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@pytest.mark.parametrize("name", stored_data.STATE_CASES)
def test_saved_state_resumes(name, dataset_directory, monkeypatch):
    monkeypatch.chdir(dataset_directory)
    with headrace.Loader(stored_data.make_state_config(name)) as loader:
        loader.load_state_dict(STATES[name]["state"])
        assert stored_data.summarize_two_epochs(loader) == STATES[name]["expected"]


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_state_with_a_python_filter_before_unbatch_resumes(mode, dataset_directory, monkeypatch):
    monkeypatch.chdir(dataset_directory)
    state = json.loads((FROZEN_DIRECTORY / "record_filter_states.json").read_text())[mode]
    all_items = [item for record_id in range(100) for item in stored_data.get_items(record_id)]
    kept_items = [item for item in all_items if item // 10 % 3 > 0]
    with headrace.Loader(stored_data.make_record_filter_config(mode)) as loader:
        loader.load_state_dict(state)
        items = [item for batch in loader for item in batch["items"].tolist()]
        state["sources"][0]["samples"] -= 1
        with pytest.raises(headrace.ConfigError, match="other data"):
            loader.load_state_dict(state)
    if mode == "eval":
        assert items == kept_items[40:]
    else:
        position = 40 * len(all_items) // len(kept_items)
        assert len(items) == (len(all_items) - position) // 8 * 8
        assert set(items) <= set(kept_items)


def test_published_gzip_index_is_used(server, tmp_path):
    name = "indexed.tfrecord.gz"
    assert run_index_command(name, tmp_path)["records"] == stored_data.INDEXED_RECORD_COUNT
    assert get_data_ranges(server, name) <= PROBES


def test_published_restart_points_are_used(server):
    name = "indexed.tfrecord.gz"
    with headrace.records(f"gs://data/{name}", index="gs://indexes") as records:
        assert records[-1]["id"].tolist() == [stored_data.INDEXED_RECORD_COUNT - 1]
        ranges = get_data_ranges(server, name) - PROBES
        assert ranges
        assert not any(byte_range.startswith("bytes=0-") for byte_range in ranges)
        for record_id in reversed(range(stored_data.INDEXED_RECORD_COUNT)):
            assert records[record_id]["padding"][0] == stored_data.get_indexed_padding(record_id)


def test_published_counts_are_used(server, tmp_path):
    name = "counted.tfrecord"
    record_ids = range(stored_data.COUNTED_RECORD_COUNT)
    expected = [item for record_id in record_ids for item in stored_data.get_items(record_id)]
    assert run_index_command(name, tmp_path)["samples"] == len(expected)
    assert get_data_ranges(server, name) <= PROBES
    with headrace.Loader(stored_data.make_published_config(name)) as loader:
        assert sorted(batch["items"].item() for batch in loader) == expected


@pytest.mark.parametrize(
    ("name", "suffix"), [("indexed.tfrecord.gz", ".index1"), ("counted.tfrecord", ".counts1")]
)
def test_data_is_read_without_published_entries(name, suffix, server, tmp_path):
    """The control for the tests above: rebuilding an entry shows in the server's log."""
    entries = server.buckets["indexes"]
    server.buckets["indexes"] = {key: entries[key] for key in entries if not key.endswith(suffix)}
    run_index_command(name, tmp_path)
    assert get_data_ranges(server, name) - PROBES


def test_compact_flow_records_open():
    params = {"crop_height": stored_data.FLOW_HEIGHT, "crop_width": stored_data.FLOW_WIDTH}
    files = FROZEN_DIRECTORY / "flow_train.tfrecords"
    with headrace.Loader("flow", mode="eval", files=files, params=params) as loader:
        (batch,) = loader
    assert len(batch["flow"]) == stored_data.FLOW_PAIR_COUNT
    for index in range(stored_data.FLOW_PAIR_COUNT):
        image_a, image_b, flow = stored_data.make_flow_pair(index)
        np.testing.assert_array_equal(np.rint(batch["image_a"][index] * 255), image_a[..., ::-1])
        np.testing.assert_array_equal(np.rint(batch["image_b"][index] * 255), image_b[..., ::-1])
        np.testing.assert_array_equal(batch["flow"][index], flow)
