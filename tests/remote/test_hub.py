import itertools
import os
import re
import time
from pathlib import Path

import pytest
from cases import ORDERS, Store, make_records, make_tfds_directory
from hub_server import Cdn, Hub
from servers import Response, Server

DATASET = "hf://datasets/owner/name"


@pytest.fixture
def store(cli, monkeypatch):
    with Cdn() as cdn, Hub(cdn) as hub, Store(cli.command, hub, DATASET + "/", hub.push) as store:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        yield store


def put_shards(store):
    store.put({f"data/x-{n:05}-of-00003": make_records(100, n) for n in range(3)})


def test_batches_match_local_files(store, subtests):
    put_shards(store)
    for order in ORDERS:
        with subtests.test(str(order)):
            store.assert_matches_local("data/x-*", **order)


def test_globs_directories_and_shard_specs_match_local_files(store, subtests):
    store.server.page_size = 2
    directory = "a b/k=v+é#%41"
    store.put({f"{directory}/x-{n:05}-of-00003": make_records(3, n) for n in range(3)})
    store.put({f"{directory}/README.md": b"no", "a b/small": make_records(2, size=9)})
    suffixes = "", "/", "/*", "/x-*", "/x@3", "/x-0000[01]-*", "/x-00001-of-00003"
    for name in *(directory + suffix for suffix in suffixes), "a*/*/x*", "a b/small", "*/s*":
        with subtests.test(name):
            store.assert_matches_local(name)


def test_the_root_of_a_dataset_is_a_directory(store):
    store.put({"x": make_records(3), ".gitattributes": b"no", "README.md": b"no"})
    for url in DATASET, DATASET + "/", DATASET + "@main":
        assert store.get_result("verify", url)["records"] == 3


def test_a_tfds_directory_matches_local_files(store):
    store.put({f"mnist/{name}": data for name, data in make_tfds_directory(3, 3, 20).items()})
    params = {"split": "train", "schema": False}
    store.assert_matches_local("mnist", pipeline="tfds", params=params)


def test_a_revision_selects_the_files(store):
    revisions = {store.server.push({"x": make_records(1)}): 1, "main": 2, "a%2Fb": 3}
    store.server.push({"x": make_records(2)})
    store.server.push({"x": make_records(3)}, "a/b")
    for record_count, ref in enumerate(("v1.0", "refs/convert/parquet", "refs/pr/7"), 4):
        store.server.push({"x": make_records(record_count)}, ref)
        revisions[ref] = record_count
    for (revision, expected), path in itertools.product(revisions.items(), ("x", "x*")):
        result = store.get_result("verify", f"{DATASET}@{revision}/{path}")
        assert result["records"] == expected, revision


def test_errors_name_their_cause(store):
    store.put({"x": make_records(3)})
    causes = {
        "hf://datasets/owner/other/x": "does not exist, or access to it is denied",
        "hf://datasets/owner/other/*": "set HF_TOKEN",
        DATASET + "@absent/*": "no such revision",
        DATASET + "/absent": "no record file matches",
        DATASET + "/absent/*": "no record file matches",
    }
    for url, cause in causes.items():
        assert cause in store.get_run_error(url)
    for url in "hf://owner/name/x", "hf://datasets/name", DATASET + "@/x", DATASET + "/../x":
        assert "OWNER/NAME[@REVISION]/PATH" in store.get_run_error(url, status=2)
    assert "wildcards" in store.get_run_error(DATASET + "*/x", status=2)
    gated = Response(401, headers={"X-Error-Code": "GatedRepo"})
    store.server.get_access_error = lambda request: gated
    assert "is gated" in store.get_run_error(store.root + "x")


def test_a_malformed_listing_is_an_error(store):
    store.put({"x": make_records(3)})
    first_page = Response(
        200, b"[]", {"Link": '</api/datasets/owner/name/tree/main?a>; rel="next"'}
    )
    for page in (
        *(Response(200, body) for body in (b"", b"{}", b'[{"type": "file", "path": "x"}]')),
        Response(200, b"[]", {"Link": 'elsewhere; rel="next"'}),
        Response(404),
        first_page,
    ):
        store.server.list_tree = lambda r, *_, page=page: page if r.query else first_page
        assert "listing is malformed" in store.get_run_error(store.root + "*")


def test_a_push_during_the_run_changes_nothing(store):
    put_shards(store)
    original_commit = store.server.refs["main"]

    def push_and_expire_urls(request):
        if len(store.server.cdn.requests) == 50:
            store.upload({f"data/x-{n:05}-of-00003": make_records(100, 9) for n in range(3)})
            store.server.cdn.grants.clear()

    store.server.cdn.select_fault = push_and_expire_urls
    store.assert_matches_local("data/x-*", mode="train", connections=8)
    assert store.server.refs["main"] != original_commit
    assert original_commit in store.server.requests[-1].path


def test_a_push_between_the_listing_and_the_first_read_is_an_error(store):
    for size in 9, 5000:
        first, second = make_records(1, 0, size), make_records(1, 1, size)
        store.upload({"x": first + second})
        store.server.reset_statistics()
        store.server.select_fault = lambda request, content=second + first: (
            "/resolve/" in request.path and store.upload({"x": content})
        )
        assert "changed during" in store.get_run_error(store.root + "*", remote_timeout=1)


def test_an_index_serves_later_runs_until_the_file_changes(store):
    store.put({"x": make_records(600)})
    store.get_output("index", store.root + "*")
    store.server.cdn.reset_statistics()
    settings = {"mode": "train", "connections": 2, "batch_size": 2}
    store.server.signs_range = False
    store.assert_matches_local("x", "--batches", 1, **settings)
    assert store.server.cdn.bytes_sent < 1e6
    store.put({"x": make_records(600, seed=1)})
    store.assert_matches_local("x", "--batches", 1, **settings)


def assert_epoch_matches_local(store, files):
    # The prefetch bounds how far into the next epoch a run reads, and so its request count.
    settings = {"mode": "train", "connections": 32, "prefetch": 1, "remote_timeout": 20}
    expected = store.read_batches("data/x-*", **settings)
    store.server.reset_statistics()
    assert store.read_batches(files, **settings) == expected


def get_web_url(store):
    return store.server.url + "/datasets/owner/name/resolve/main/data/x@3"


def test_each_file_is_resolved_once(store):
    """A lookup's URL is useless to other requests if the server signed its Range into it."""
    put_shards(store)
    for files, signs_range, expected_count in (
        (store.root + "data/x-*", True, 3),
        (get_web_url(store), False, 3),
        (get_web_url(store), True, 6),
    ):
        store.server.signs_range = signs_range
        assert_epoch_matches_local(store, files)
        assert store.server.count_resolve_requests() == expected_count


def test_an_expired_url_is_resolved_again(store):
    put_shards(store)
    store.server.cdn.select_fault = lambda r: (
        len(store.server.cdn.requests) == 150 and store.server.cdn.grants.clear()
    )
    assert_epoch_matches_local(store, store.root + "data/x-*")
    assert store.server.count_resolve_requests() == 6


def test_transient_failures_do_not_change_batches(store):
    put_shards(store)
    store.server.fail_at_random(0.3)
    store.server.cdn.fail_at_random(0.05)
    assert_epoch_matches_local(store, store.root + "data/x-*")
    assert store.server.count_resolve_requests() < 20


def test_single_use_urls_work(store):
    put_shards(store)
    store.server.cdn.is_single_use = True
    assert_epoch_matches_local(store, get_web_url(store))
    # Trying each URL again would waste one request for each of the 300 records.
    signatures = [request.query["Signature"] for request in store.server.cdn.requests]
    assert len(signatures) - len(set(signatures)) < 100


def test_a_cdn_that_keeps_failing_is_named_without_its_url(store):
    put_shards(store)
    for status in 403, 503:
        store.server.cdn.respond = lambda r, status=status: Response(status, r.target.encode())
        message = store.get_run_error(store.root + "data/x-*", remote_timeout=1)
        assert re.search(f"{store.root}data/x-.*(HTTP {status}|cannot resolve)", message)
        assert "s1gnature" not in message


def limit_rate(store, seconds):
    """Rejects resolve requests for `seconds` from the first one, and records their times."""
    request_times = []

    def get_access_error(request):
        if "/resolve/" not in request.path or request.path.endswith(".manifest.json"):
            return None
        request_times.append(time.monotonic())
        if request_times[-1] >= request_times[0] + seconds:
            return None
        return Response(429, headers={"RateLimit": f'"api";r=9;t=0, "resolvers";r=0;t={seconds}'})

    store.server.get_access_error = get_access_error
    return request_times


def test_a_rate_limit_is_awaited_beyond_remote_timeout(store):
    store.put({"x": make_records(100)})
    request_times = limit_rate(store, 5)
    # More connections could overload the mock, and a CDN that times out is resolved again.
    store.assert_matches_local("x*", mode="train", remote_timeout=4, connections=8)
    assert len(request_times) == 2


def test_a_rate_limit_that_lasts_too_long_is_an_error(store):
    store.put({"x": make_records(3)})
    request_times = limit_rate(store, 3000)
    assert re.search("rate limit.*or set HF_TOKEN", store.get_run_error(store.root + "*"))
    assert len(request_times) == 1


def get_sent_tokens(store):
    store.server.reset_statistics()
    store.get_output("verify", store.root + "*")
    return {request.headers["Authorization"] for request in store.server.requests}


def test_the_token_goes_only_to_the_endpoint(store, start_server, monkeypatch):
    store.put({"large": make_records(30), "small": make_records(1, size=9)})
    other = start_server(Server())
    store.server.page_size, store.server.link_origin = 1, other.url
    monkeypatch.setenv("HF_TOKEN", "hf_t0ken")
    assert get_sent_tokens(store) == {"Bearer hf_t0ken"}
    assert {r.headers["Authorization"] for r in store.server.cdn.requests} == {None}
    assert other.requests == []
    store.get_output("index", store.root + "*")
    cache = b"".join(path.read_bytes() for path in Path(os.environ["HEADRACE_CACHE"]).iterdir())
    assert not re.search(b"t0ken|s1gnature", cache)


def test_the_token_comes_from_the_variable_or_else_the_file(store, monkeypatch):
    store.put({"x": make_records(3)})
    assert get_sent_tokens(store) == {None}
    for content in "hf_a", "\ufeffhf_a\r\n", "\n hf_a \n":
        store.write("hf_home/token", content)
        assert get_sent_tokens(store) == {"Bearer hf_a"}
    monkeypatch.setenv("HF_TOKEN", "hf_b")
    assert get_sent_tokens(store) == {"Bearer hf_b"}
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    assert get_sent_tokens(store) == {None}


def test_a_wrong_token_is_named_and_not_shown(store):
    store.server.get_access_error = lambda r: Response(401, str(r.headers).encode())
    for content, status, cause in (
        (b"hf_t0ken", 1, "check HF_TOKEN"),
        (b"hf_t0ken\nX-Other: 1", 2, "hf_home/token must hold one token"),
        ("hf_t0ken".encode("utf-16"), 2, "UTF-8"),
    ):
        store.write("hf_home/token", content)
        message = store.get_run_error(store.root + "x", status=status)
        assert cause in message
        assert "t0ken" not in message
