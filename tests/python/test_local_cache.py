"""The setting `local_cache`, against a web server that counts its requests."""

import random
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from servers import CloudStorage, WebServer, build_range_response

import headrace


@pytest.fixture(autouse=True)
def work_in_temporary_directory(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("case"))
    monkeypatch.setenv("HEADRACE_CACHE", str(Path("indexes").absolute()))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    with WebServer() as server:
        yield server


def upload_records(server, name, seed=0, count=40, size=30_000):
    rng = random.Random(seed)
    values = [rng.randbytes(size + n) for n in range(count)]
    with headrace.Writer(f"{name}-{seed}") as writer:
        for value in values:
            writer.write({"data": value})
    server.files[name] = Path(f"{name}-{seed}").read_bytes()
    return sorted(values)


def read_values(files, max_bytes=5e11, field="data", **settings):
    settings = {"mode": "train", "batch_size": 5, "connections": 8} | settings
    settings["features"] = {field: "bytes"}
    settings["local_cache"] = {"directory": "copy", "max_bytes": max_bytes}
    with headrace.Loader("records", files=files, **settings) as loader:
        return sorted(value for batch in loader for value in batch[field])


def count_fetched_bytes(server, name, expected, **settings):
    """Leaves out look-ups, and the requests of an earlier loader that arrive late."""
    query = f"run={uuid.uuid4().hex}"
    assert read_values(f"{server.url}/{name}?{query}", **settings) == expected
    requests = [request for request in server.requests if request.target.endswith(query)]
    assert requests
    ranges = [request.headers.get("Range", "bytes=0-0")[6:].split("-") for request in requests]
    return sum(int(last) - int(first) for first, last in ranges)


def list_cached_files():
    return [path for path in Path("copy").glob("*/*/*") if path.stat().st_size]


def measure_cache():
    return sum(path.stat().st_size for path in list_cached_files())


def test_later_runs_fetch_nothing(server):
    expected = upload_records(server, "data", size=120_000)
    assert count_fetched_bytes(server, "data", expected) > 0
    assert count_fetched_bytes(server, "data", expected, seed=1) == 0
    assert count_fetched_bytes(server, "data", expected, mode="eval") == 0
    assert measure_cache() < 1.01 * len(server.files["data"])


def test_ranks_share_the_copy_and_its_limit(server):
    expected = upload_records(server, "data")

    def read_ranks(max_bytes):
        def read_rank(rank):
            return read_values(server.url + "/data", max_bytes, rank=rank, world_size=4)

        with ThreadPoolExecutor(4) as pool:
            return sorted(value for values in pool.map(read_rank, range(4)) for value in values)

    assert count_fetched_bytes(server, "data", expected) > 0  # This builds the index.
    shutil.rmtree("copy")
    assert read_ranks(400_000) == expected
    assert 200_000 < measure_cache() <= 400_000
    assert read_ranks(1e9) == expected
    assert count_fetched_bytes(server, "data", expected, seed=1) == 0


def test_unused_data_is_evicted(server):
    datasets = {name: upload_records(server, name, seed) for seed, name in enumerate("abc")}
    for name, expected in datasets.items():
        assert count_fetched_bytes(server, name, expected, max_bytes=1.5e6) > 0
        assert count_fetched_bytes(server, name, expected, max_bytes=1.5e6) == 0
        assert measure_cache() <= 1.5e6
    Path("copy/pages1/usage").write_bytes(b"damaged")
    assert count_fetched_bytes(server, "c", datasets["c"], max_bytes=100_000) > 0
    assert measure_cache() <= 100_000


def test_a_changed_object_is_fetched_again(server):
    for seed in range(2):
        assert count_fetched_bytes(server, "data", upload_records(server, "data", seed)) > 0


def test_an_object_with_no_version_is_not_cached(server):
    respond = server.respond
    server.respond = lambda request: (
        build_range_response(request, server.files["data"], {})
        if request.path == "/data"
        else respond(request)
    )
    assert count_fetched_bytes(server, "data", upload_records(server, "data")) > 0
    assert list_cached_files() == []


@pytest.mark.parametrize("damage", ["table", "page", "cut"])
def test_a_damaged_copy_is_repaired(server, damage):
    expected = upload_records(server, "data")
    count_fetched_bytes(server, "data", expected)
    (path,) = list_cached_files()
    content = bytearray(path.read_bytes())
    if damage == "table":
        content[8:24] = content[16:24] + content[8:16]
    elif damage == "page":
        content[500_000] ^= 1
    else:
        del content[500_000:]
    path.write_bytes(content)
    assert count_fetched_bytes(server, "data", expected) > 0
    assert count_fetched_bytes(server, "data", expected) == 0


def test_the_files_of_a_directory_are_cached(monkeypatch):
    files = {f"photos/{n % 2}/{n}.jpg": b"\xff\xd8\xff" + bytes([n]) * 900 for n in range(20)}
    for is_cached in [False, True]:
        with CloudStorage() as server:
            monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
            server.buckets["data"] |= files
            assert read_values("gs://data/photos", field="image") == sorted(files.values())
            assert any(r.path.endswith(".jpg") for r in server.requests) != is_cached


def test_an_incomplete_or_unusable_setting_is_an_error(numbers):
    with pytest.raises(headrace.ConfigError, match="needs a local `directory` and `max_bytes`"):
        headrace.Loader(numbers, local_cache={"directory": "copy"})
    Path("file").touch()
    with pytest.raises(headrace.FileError, match="local_cache: file/copy: Not a directory"):
        headrace.Loader(numbers, local_cache={"directory": "file/copy", "max_bytes": 1e9})
