"""ArrayRecord files, as the array_record package writes them."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from array_record.python.array_record_module import ArrayRecordWriter
from servers import WebServer

import headrace


@pytest.fixture(autouse=True)
def work_in_temporary_directory(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("case"))
    monkeypatch.setenv("HEADRACE_CACHE", str(Path("cache").absolute()))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def write_array_record(path, payloads, options="group_size:1"):
    writer = ArrayRecordWriter(str(path), options)
    for payload in payloads:
        writer.write(payload)
    writer.close()


def encode_field(tag, body):
    length = bytearray()
    size = len(body)
    while size >= 128:
        length.append(size % 128 + 128)
        size //= 128
    return bytes([tag, *length, size]) + body


def encode_example(number, size=10):
    """An Example with `number` as the text `id`, and `size` random bytes as `data`."""
    entries = b""
    for key, value in [(b"id", b"%d" % number), (b"data", random.Random(number).randbytes(size))]:
        feature = encode_field(10, encode_field(10, value))
        entries += encode_field(10, encode_field(10, key) + encode_field(18, feature))
    return encode_field(10, entries)


def read_ids(files, pipeline="records", **settings):
    with headrace.Loader(pipeline, **{"mode": "eval", "files": files} | settings) as loader:
        return [int(value) for batch in loader for value in batch["id"]]


def run_command(*arguments):
    command = [sys.executable, "-m", "headrace", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("group_size", [1, 7, 65536])
@pytest.mark.parametrize(
    "options", ["uncompressed", "zstd:1", "brotli:1", "snappy", "pad_to_block_boundary:true"]
)
def test_payloads_equal_those_written(group_size, options):
    rng = random.Random(group_size)
    sizes = [0, 1, 200, 65_400, 65_536, 140_000]
    expected = [rng.randbytes(rng.choice(sizes) // 2) * 2 for _ in range(40)]
    write_array_record("data", expected, f"group_size:{group_size},{options}")
    settings = {"mode": "eval", "files": "data", "batch_size": 8}
    with headrace.Loader("records", **settings) as loader:
        assert [payload for batch in loader for payload in batch["payload"]] == expected


def test_chunks_may_start_at_any_position_in_a_block():
    # The second chunk's header moves across the first block boundary.
    sizes = range(65_370, 65_440)
    for size in sizes:
        payloads = [bytes(size), encode_example(size)]
        write_array_record(f"data-{size}", payloads, "group_size:1,uncompressed")
    records = headrace.records("data-*")
    assert [int(records[n]["id"][0]) for n in range(1, len(records), 2)] == list(sizes)


def test_full_shuffle_resumes_on_another_world_size_and_from_urls():
    for shard in range(4):
        write_array_record(
            f"shard-{shard}", map(encode_example, range(60 * shard, 60 * shard + 60))
        )
    write_array_record("shard-4", [])
    settings = {"mode": "train", "batch_size": 10}
    epoch = read_ids("shard-*", **settings)
    assert sorted(epoch) == list(range(240))
    assert epoch == read_ids("shard-*", shuffle="full", **settings)
    with headrace.Loader("records", files="shard-*", **settings) as loader:
        batches = iter(loader)
        for _ in range(4):
            next(batches)
        state = loader.state_dict()
    with WebServer() as server:
        server.files |= {path.name: path.read_bytes() for path in Path().glob("shard-*")}
        files = server.url + "/shard-{0..4}"
        with headrace.Loader("records", files=files, rank=1, world_size=2, **settings) as loader:
            loader.load_state_dict(state)
            actual = [list(map(int, batch["id"])) for batch in loader]
    assert actual == [epoch[first : first + 10] for first in range(50, 240, 20)]


def test_large_groups_are_shuffled_in_blocks():
    write_array_record("data", (encode_example(n, 70_000) for n in range(60)), "group_size:20")
    settings = {"mode": "train", "batch_size": 10}
    epoch = read_ids("data", **settings)
    assert sorted(epoch) == list(range(60))
    assert epoch == read_ids("data", shuffle="blocks", **settings)
    assert epoch != read_ids("data", shuffle="full", **settings)
    with pytest.raises(headrace.ConfigError, match="smaller group_size"):
        read_ids("data", max_record_size=100_000)


def test_a_corrupt_chunk_makes_only_its_records_bad():
    payloads = [encode_example(n, 100) for n in range(9)]
    write_array_record("data", payloads, "group_size:3,uncompressed")
    Path("data").write_bytes(Path("data").read_bytes().replace(payloads[4], payloads[0]))
    with pytest.raises(headrace.DataError, match=r"data: record 3: .* checksum of its data"):
        read_ids("data")
    assert read_ids("data", on_error="skip") == [0, 1, 2, 6, 7, 8]
    report = json.loads(run_command("verify", "data", "--json").stdout)
    assert [bad["record"] for bad in report["bad"]] == [3, 4, 5]


def test_cut_and_transposed_files_are_named():
    write_array_record("data", [encode_example(0)])
    Path("cut").write_bytes(Path("data").read_bytes()[:65536])
    with pytest.raises(headrace.DataError, match=r"cut: .*postscript"):
        read_ids("cut", features={"id": "bytes"})
    write_array_record("transposed", [encode_example(0)], "transpose")
    with pytest.raises(headrace.FileError, match="chunks are transposed"):
        read_ids("transposed")


def test_a_tfds_directory_is_read_by_split():
    directory = Path("mini/1.0.0")
    directory.mkdir(parents=True)
    for shard in range(2):
        path = directory / f"mini-train.array_record-{shard:05}-of-00002"
        write_array_record(path, map(encode_example, range(5 * shard, 5 * shard + 5)))
    splits = [{"name": "train", "shardLengths": ["5", "5"]}]
    info = {"name": "mini", "fileFormat": "array_record", "splits": splits}
    (directory / "dataset_info.json").write_text(json.dumps(info))
    params = {"schema": False, "split": "train[30%:]"}
    settings = {"params": params, "features": {"id": "bytes"}, "batch_size": 7}
    assert read_ids(str(directory), "tfds", **settings) == list(range(3, 10))
    assert sorted(read_ids(str(directory), "tfds", mode="train", **settings)) == list(range(3, 10))


def test_inspect_suggests_a_config_that_works():
    write_array_record("data", map(encode_example, range(40)))
    assert run_command("index", "data").returncode == 0
    Path("suggested.yaml").write_text(run_command("inspect", "data", "--config").stdout)
    assert read_ids("data", "suggested.yaml") == list(range(40))
