import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from cases import BucketTests, Store, make_records
from local_seaweed import KEY, SECRET, Seaweed
from servers import Relay

pytestmark = pytest.mark.skipif(not os.environ.get("WEED"), reason="WEED names no SeaweedFS")


@pytest.fixture(scope="module")
def seaweed():
    with Seaweed() as seaweed:
        yield seaweed


@pytest.fixture
def store(cli, seaweed, monkeypatch, request):
    directory = request.node.name

    def upload(files):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(seaweed.put, (f"data/{directory}/{n}" for n in files), files.values()))

    root, index_root = f"s3://data/{directory}/", f"s3://indexes/{directory}/"
    with Relay(seaweed.port) as relay, Store(cli.command, relay, root, upload, index_root) as store:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        yield store


class TestS3(BucketTests):
    """Runs the shared tests on the `store` of this module."""


def test_a_listing_has_several_pages(store):
    store.put({f"k=v/{n}+": make_records(1, n, 9) for n in range(1010)})
    store.assert_matches_local("k=v/*")
    assert any("continuation-token" in r.query for r in store.server.requests)


def test_anonymous_access(store, seaweed, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    store.put({"x": make_records(3)})
    seaweed.put("public/x", make_records(3))
    assert store.read_batches("s3://public") == store.read_batches("x")
    assert "anonymous access is denied; set AWS_ACCESS" in store.get_run_error(store.root + "x")


def test_a_wrong_key_is_named_at_once_and_not_shown(store, monkeypatch):
    store.put({"x": make_records(3)})
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET + "x")
    messages = store.get_run_error(store.root + "x")
    assert "the secret key is wrong" in messages
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY + "X")
    messages += store.get_run_error(store.root + "x*")
    assert "the access key is unknown" in messages
    assert len(store.server.requests) == 2
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    messages += store.get_run_error(store.root + "x", status=2)
    assert "must both be set" in messages
    assert not re.search(f"t0ken|{KEY}", messages)


def test_keys_come_from_a_command(store, monkeypatch):
    store.put({"x": make_records(3)})
    keys = {"Version": 1, "AccessKeyId": KEY, "SecretAccessKey": SECRET}
    store.write("keys.json", json.dumps(keys, indent=2))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "stale")
    monkeypatch.setenv("HEADRACE_S3_TOKEN_COMMAND", "cat keys.json")
    store.assert_matches_local("x")
