"""Tests that every kind of store must pass."""

import functools
import gzip
import json
import os
import random
import shutil
import subprocess
import time
import zlib
from pathlib import Path

from example_encoding import encode_example, frame_records
from harness import Cli, requires_plugin
from servers import FAULTS

ORDERS = (
    {"mode": "eval"},
    {"mode": "eval", "rank": 1, "world_size": 3},
    {"mode": "train", "shuffle": "full"},
    {"mode": "train", "shuffle": "blocks"},
    {"mode": "train", "shuffle": "blocks", "rank": 40, "world_size": 50, "batch_size": 4},
    {"mode": "train", "cache": True},
)


@functools.cache
def make_frames(size):
    rng = random.Random(size)
    return [
        frame_records([encode_example({"id": n, "pad": rng.randbytes(size + n)})])
        for n in range(16)
    ]


def make_records(count, seed=0, size=5000):
    return b"".join(random.Random(seed).choices(make_frames(size), k=count))


def make_tfds_directory(shards, count, size):
    info = {"name": "mnist", "splits": [{"name": "train", "shardLengths": [str(count)] * shards}]}
    files = {"dataset_info.json": json.dumps(info).encode()}
    for n in range(shards):
        files[f"mnist-train.tfrecord-{n:05}-of-{shards:05}"] = make_records(count, n, size)
    return files


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Store(Cli):
    """`put` writes files both locally and, through `upload`, under the URL `root` of `server`."""

    def __init__(self, command, server, root, upload, index_root=None):
        super().__init__(command)
        self.server, self.root, self.upload, self.index_root = server, root, upload, index_root
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            process.kill()
            process.communicate()

    def put(self, files):
        for name, content in files.items():
            self.write(name, content)
        self.upload(files)

    def write_config(self, files, **settings):
        defaults = {"mode": "eval", "batch_size": 50, "threads": 2, "features": {"id": "int64"}}
        self.write("config.json", json.dumps({**defaults, "files": files, **settings}))
        return "config.json"

    def read_batches(self, files, *arguments, **settings):
        shutil.rmtree("out", ignore_errors=True)
        self.get_output("run --out out", self.write_config(files, **settings), *arguments)
        written = {path.name: path.read_bytes() for path in Path("out").iterdir()}
        assert written
        return written

    def assert_matches_local(self, name, *arguments, local=None, **settings):
        expected = self.read_batches(local or name, *arguments, **settings)
        assert self.read_batches(self.root + name, *arguments, **settings) == expected

    def get_run_error(self, files, status=1, **settings):
        return self.get_error_message("run", self.write_config(files, **settings), status=status)

    def clear_cache(self):
        shutil.rmtree(os.environ["HEADRACE_CACHE"], ignore_errors=True)
        self.server.reset_statistics()

    def start_run(self, files, **settings):
        """Starts an endless run, and returns its process once it has made 300 requests."""
        self.get_output("index", self.write_config(files, mode="train", connections=64, **settings))
        self.server.reset_statistics()
        command = self.make_argv("run config.json --batches 100000000")
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.processes.append(process)
        wait_until(lambda: len(self.server.requests) >= 300 or process.poll() is not None)
        return process


class StoreTests:
    def test_batches_match_local_files(self, store, subtests):
        store.put({f"x-{n}": make_records(150 * n, n) for n in range(3)})
        for order in ORDERS:
            with subtests.test(str(order)):
                store.assert_matches_local("x-{0..2}", **order)

    def test_compressed_files_are_read_from_restart_points(self, store):
        store.put({"a.gz": gzip.compress(make_records(40, size=30000) * 5, 1)})
        store.put({"b.z": zlib.compress(make_records(900), 1)})
        for order in ORDERS[0], ORDERS[3]:
            store.assert_matches_local("b.z", **order)
        store.assert_matches_local("a.gz", "--batches", 1, mode="train", shuffle="full")
        store.clear_cache()
        store.get_output("index", store.root + "a.gz")
        assert len(store.server.requests) < 40  # it has some 60 restart points

    def test_transient_failures_do_not_change_batches(self, store):
        store.put({f"x-{n:05}-of-00002": make_records(400, n) for n in range(2)})
        store.server.fail_at_random(0.05)
        store.assert_matches_local("x@2", mode="train", connections=64)
        assert set(store.server.faults) == set(FAULTS)
        store.server.fail_at_random(0.3)
        store.clear_cache()
        store.assert_matches_local("x@2")

    def test_an_object_that_changes_is_an_error(self, store):
        before = make_records(200)
        store.put({"x": before})
        process = store.start_run(store.root + "x", on_error="skip")
        store.upload({"x": before[::-1]})
        assert f"{store.root}x: the object changed during" in process.communicate(timeout=60)[1]
        assert process.returncode == 1

    def test_a_missing_object_is_named(self, store):
        store.put({"x-00000-of-00002": make_records(3)})
        assert f'matches "{store.root}x-00001-of-00002"' in store.get_run_error(store.root + "x@2")
        assert f'no record file matches "{store.root}y"' in store.get_run_error(store.root + "y")

    @requires_plugin("records")
    def test_a_tfds_directory_gives_the_local_batches(self, store):
        store.put(
            {f"mnist/1.0.0/{name}": data for name, data in make_tfds_directory(40, 3, 20).items()}
        )
        settings = {"pipeline": "tfds", "params": {"split": "train", "schema": False}}
        store.assert_matches_local("mnist/1.0.0", mode="train", shuffle="blocks", **settings)


class BucketTests(StoreTests):
    def test_globs_directories_and_shard_specs_match_local_files(self, store, subtests):
        directory = "a b/k=v [1]+é&(x)"
        store.put({f"{directory}/x-{n:05}-of-00002": make_records(3, n) for n in range(2)})
        store.put({f"{directory}/{name}": b"no" for name in ("a.txt", ".hidden", "deeper/x-9")})
        store.put({"a b/k": make_records(2)})
        for name in (
            *(directory + rest for rest in ("", "/", "/*", "/x-*", "/x@2", "/x-0000?-of-00002")),
            *(
                directory + rest
                for rest in ("/x-0000[01]-*", "/x-0000{1,7}-*", "/x-00001-of-00002")
            ),
            "a*/*/x*",
            "a b/k",
        ):
            with subtests.test(name):
                store.assert_matches_local(name)

    def test_keys_may_contain_control_characters(self, store):
        store.put(
            {"x-\x01\t%41+": make_records(3), "x-\x1b.txt": b"no", "x-\x02/y": make_records(2)}
        )
        store.assert_matches_local("x-*+")
        store.assert_matches_local("x-?/y")

    def test_a_published_index_avoids_the_download(self, store, monkeypatch):
        store.put(
            {"x-0": make_records(600), "x-1": gzip.compress(make_records(40, size=30000) * 4, 1)}
        )
        shared = {"mode": "train", "shuffle": "full", "batch_size": 2}
        shared["index"] = store.index_root + "published"
        expected = store.read_batches("x-*", "--batches", 1, **{**shared, "index": "local"})
        result = store.get_result("index", store.write_config(store.root + "x-*", **shared))
        assert (result["records"], result["folder"]) == (760, shared["index"])
        assert store.server.bytes_sent > 5e6

        def measure_download_size(**settings):
            store.clear_cache()
            settings = {**shared, "connections": 2, **settings}
            assert store.read_batches(store.root + "x-*", "--batches", 1, **settings) == expected
            return store.server.bytes_sent

        assert measure_download_size() < 2.5e6
        assert measure_download_size(index=store.index_root + "nothing") > 5e6
        monkeypatch.setenv("HEADRACE_CACHE", "config.json/not-a-directory")
        assert measure_download_size() < 2.5e6

        store.put({"x-0": make_records(600, seed=1)})
        store.assert_matches_local("x-*", "--batches", 3, **shared)

    def test_a_wrong_bucket_is_named_at_once(self, store):
        scheme = store.root.partition(":")[0]
        for name in "x", "x*":
            store.server.reset_statistics()
            assert "no such bucket" in store.get_run_error(f"{scheme}://absent/{name}")
            assert len(store.server.requests) == 1
        assert "a bucket's name has only" in store.get_run_error(f"{scheme}://a#.example/x")
        assert "is no pattern" in store.get_run_error(f"{scheme}://data*/x", status=2)
        message = store.get_run_error(f"{scheme}://me:sec/ret@data/x", status=2)
        assert "belong in the environment" in message
        assert "sec" not in message
