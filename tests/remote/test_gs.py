import json
import re
from pathlib import Path

import pytest
from cases import BucketTests, Store, make_records, make_tfds_directory, wait_until
from harness import read_int64s
from servers import CloudStorage, Response


@pytest.fixture
def store(cli, monkeypatch):
    with CloudStorage() as server:
        server.page_size = 2
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        upload = server.buckets["data"].update
        with Store(cli.command, server, "gs://data/", upload, "gs://indexes/") as store:
            yield store


class TestGs(BucketTests):
    """Runs the shared tests on the `store` of this module."""


def test_a_large_tfds_directory_starts_from_a_few_shards(store):
    store.server.page_size = 1000
    files = make_tfds_directory(1, 200, 5000)
    shard = files.pop("mnist-train.tfrecord-00000-of-00001")
    info = {"name": "mnist", "splits": [{"name": "train", "shardLengths": [200] * 1000}]}
    store.upload({f"mnist-train.tfrecord-{n:05}-of-01000": shard for n in range(1000)})
    store.upload({"dataset_info.json": json.dumps(info).encode()})
    params = {"split": "train", "schema": False}
    store.read_batches(
        store.root,
        "--batches",
        1,
        pipeline="tfds",
        params=params,
        mode="train",
        shuffle="blocks",
    )
    assert len(read_int64s(next(Path("out").glob("*-id.npy")))) == 50
    assert len({request.path for request in store.server.requests}) < 300
    assert {request.method for request in store.server.requests} == {"GET"}


def test_a_pipeline_that_peeks_at_a_record_causes_no_second_listing(store):
    store.put({f"x-{n}": make_records(3, n) for n in range(5)})
    store.get_output("run tfrecord --mode eval --files gs://data/x-*")
    pages = [request.target for request in store.server.requests if "prefix" in request.query]
    assert len(pages) == 3


def test_published_counts_avoid_the_download(store):
    store.put({"x": make_records(600)})
    features = {"id": {"type": "int64", "shape": [-1]}}
    shared = {"features": features, "stages": [{"unbatch": {"field": "id"}}], "mode": "train"}
    shared |= {"index": "gs://indexes", "connections": 2, "batch_size": 2}
    store.get_output("index", store.write_config("gs://data/x", **shared))
    kinds = {name.partition(".")[2] for name in store.server.buckets["indexes"]}
    assert kinds == {"index1", "counts1"}
    store.clear_cache()
    store.assert_matches_local("x", "--batches", 2, **shared)
    assert store.server.bytes_sent < 1e6


def test_an_index_of_format_1_opens(store):
    """These bytes were published by version 0.1.0, and must never be regenerated."""
    store.put({"x": b"".join(make_records(1, seed, 9) for seed in range(3))})
    store.server.buckets["indexes"]["75dcaf3421b399c5.index1"] = bytes.fromhex(
        "0300000000000000bd000000000000006f983de32e0961f50000000000000000"
        "000000000000000042000000000000007900000000000000bd00000000000000"
        "97716ec2df3e57a30000000000000000400000000000000031e73fb800000000"
    )
    command = "index gs://data/x --index gs://indexes --format tfrecord"  # No probe is read.
    assert store.get_result(command)["records"] == 3
    ranges = {r.headers["Range"] for r in store.server.requests if "/data/" in r.path}
    assert ranges == {"bytes=0-0"}


def test_publishing_to_a_read_only_bucket_fails(store):
    store.put({"x": make_records(3)})
    message = store.get_error_message("index gs://data/x --index gs://data/index", status=1)
    assert re.search(r"gs://data/index/\w+.index1: HTTP 403", message)


def test_requester_pays_needs_a_user_project(store, monkeypatch):
    store.put({"x": make_records(3)})
    serve = store.server.respond
    cause = "Bucket is a requester pays bucket but no user project provided."
    store.server.respond = lambda request: (
        serve(request)
        if request.query.get("userProject") == "team:a"
        else store.server.build_error(400, cause)
    )
    for name in "x", "x*":
        message = store.get_run_error(store.root + name)
        assert re.search("requester-pays.*HEADRACE_GS_USER_PROJECT", message)
    monkeypatch.setenv("HEADRACE_GS_USER_PROJECT", "team:a")
    assert store.get_result("index gs://data/x* --index gs://indexes")["records"] == 3


def test_a_malformed_listing_is_an_error(store):
    store.put({f"x-{n}": make_records(3) for n in range(3)})
    pages = (b"{", b"[]", b'{"items": [{"name": "x-0"}]}', b'{"nextPageToken": "again"}')
    for page in (
        *pages,
        b'{"error": {"code": 500}}',
        b'{"items": [{"name": "y", "size": "1"}]}',
    ):
        store.server.list_objects = lambda objects, query, page=page: Response(200, page)
        assert "listing is malformed" in store.get_run_error("gs://data/x-*")


def test_a_token_is_renewed_before_it_expires(store, monkeypatch):
    store.put({"x": make_records(100)})
    script = 'printf \'{"access_token": "%s", "expires_in": 4}\' "$(date +%s.%N | tee -a made)"'
    monkeypatch.setenv("HEADRACE_GS_TOKEN_COMMAND", script)
    seen = {}
    store.server.latency = 0.02
    store.server.is_authorized = lambda token: seen.setdefault(float(token), True)
    process = store.start_run("gs://data/x")
    wait_until(lambda: len(seen) >= 2 or process.poll() is not None)
    assert max(seen) - min(seen) < 4
    assert process.poll() is None
    assert len(Path("made").read_text().split()) < len(store.server.requests) / 4


def test_a_token_that_is_rejected_is_renewed(store, monkeypatch):
    store.put({"x": make_records(100)})
    monkeypatch.setenv("HEADRACE_GS_TOKEN_COMMAND", "echo >> runs; wc -l < runs")
    store.server.is_authorized = lambda token: (
        token == ("1" if len(store.server.requests) < 300 else "2")
    )
    store.assert_matches_local("x", "--batches", 10, mode="train", connections=64)
    assert Path("runs").read_text() == "\n\n"


def test_a_command_that_fails_is_not_run_by_each_thread(store, monkeypatch):
    store.put({"x": make_records(100)})
    monkeypatch.setenv(
        "HEADRACE_GS_TOKEN_COMMAND", "echo >> runs; test $(wc -l < runs) = 1 && echo 1"
    )
    store.server.is_authorized = lambda token: len(store.server.requests) < 9
    assert "failed with status 1" in store.get_run_error("gs://data/x", mode="train")
    assert Path("runs").read_text() == "\n\n"


def test_whole_buckets_and_many_directories_may_be_listed(store):
    store.put({f"{n}/x": make_records(1, n) for n in range(40)})
    store.server.buckets["indexes"]["y"] = make_records(3)
    store.server.latency, in_flight = 0.1, []
    store.server.select_fault = lambda request: in_flight.append(store.server.in_flight)
    files = [f"gs://data/{n}/x" for n in range(40)]
    assert store.get_result("index", "gs://indexes", *files)["records"] == 43
    assert max(in_flight[:40]) > 1  # the look-ups


def test_a_wrong_token_is_named_and_not_shown(store, monkeypatch):
    store.put({"x": make_records(3)})
    store.server.is_authorized = lambda token: False
    causes = {
        "": "anonymous access is denied; set HEADRACE_GS_TOKEN_COMMAND",
        "echo t0ken": "the token is wrong, or has expired",
        "echo t0ken; exit 3": "HEADRACE_GS_TOKEN_COMMAND: failed with status 3",
        "echo t0ken; echo X-Other: t0ken": "must print one token",
        "exec yes t0ken": "printed too much",
        "exec sleep 60 # t0ken": "did not exit within remote_timeout",
    }
    for command, cause in causes.items():
        monkeypatch.setenv("HEADRACE_GS_TOKEN_COMMAND", command)
        message = store.get_run_error(
            "gs://data/x", remote_timeout=0.2 if "sleep" in command else 60
        )
        assert cause in message
        assert "t0ken" not in message
