import os
import re
import signal
import socket
import ssl
import subprocess
from base64 import b64encode
from pathlib import Path

import pytest
from cases import Store, StoreTests, make_records, make_tfds_directory, wait_until
from servers import WebServer, build_range_response


@pytest.fixture
def store(cli):
    with (
        WebServer() as server,
        Store(cli.command, server, server.url + "/", server.files.update) as store,
    ):
        yield store


class TestWeb(StoreTests):
    """Runs the shared tests on the `store` of this module."""


def test_libcurl_loads_only_for_urls(store, monkeypatch):
    store.put({"x": make_records(3)})
    monkeypatch.setenv("LD_DEBUG", "files")
    assert "libcurl" not in store.run_command("verify x")[1]
    assert "libcurl" in store.run_command("verify", store.root + "x")[1]


def test_the_tools_read_urls(store):
    store.put({"a b.tfrecord": make_records(9)})
    assert store.get_result("verify", store.root + "a b.tfrecord")["records"] == 9
    assert "records: 9" in store.get_output("inspect", store.root + "a%20b.tfrecord")
    assert "cannot list" in store.get_run_error(store.root + "a*")
    assert "no plugin reads ftp://" in store.get_run_error("ftp://unused/x", status=2)


def test_many_requests_are_in_flight(store):
    store.put({"x": make_records(600)})
    store.get_output("index", store.root + "x")
    serve = store.server.respond

    def respond_once_many_are_in_flight(request):
        wait_until(
            lambda: request.headers["Range"] == "bytes=0-0" or store.server.max_in_flight > 99
        )
        return serve(request)

    store.server.respond = respond_once_many_are_in_flight
    store.read_batches(
        store.root + "x",
        "--batches",
        2,
        "--format",
        "tfrecord",
        mode="train",
        connections=512,
        remote_timeout=9,
    )
    assert store.server.max_in_flight > 99


def test_connections_limits_the_requests_in_flight(store):
    store.put({"x": make_records(600)})
    store.server.latency, in_flight = 0.05, []
    store.server.select_fault = lambda request: in_flight.append(store.server.in_flight)
    store.read_batches(store.root + "x", "--batches", 1, mode="train", connections=5)
    assert max(in_flight[:50]) == 5


def test_a_low_descriptor_limit_is_respected(store):
    store.put({f"x-{n:05}-of-00100": make_records(3, n, 20) for n in range(100)})
    command = store.make_argv("run --json", store.write_config(store.root + "x@100", mode="train"))
    output_bytes = subprocess.check_output(["sh", "-c", 'ulimit -n 64 && exec "$@"', "-", *command])
    assert b'"samples": 300' in output_bytes


def test_a_persistent_failure_is_reported_and_never_skipped(store):
    store.put({"x": make_records(100)})
    causes = {
        "busy": "busy or failing (HTTP 503)",
        "reset": "attempts in remote_timeout",
        "short": "partial file",
        "unframed": "fewer bytes",
        "other_range": "another range",
        "ignore_range": "ignores Range",
    }
    store.get_output("index", store.root + "x")
    for fault, cause in causes.items():
        store.server.select_fault = lambda r, fault=fault: (
            r.headers["Range"] != "bytes=0-0" and fault
        )
        settings = {"mode": "train", "on_error": "skip", "remote_timeout": 0.1, "batch_size": 2}
        message = store.get_run_error(store.root + "x", connections=4, **settings)
        assert store.root + "x: " in message
        assert cause in message


def test_a_change_at_the_end_of_a_long_etag_invalidates_the_index(store):
    first, second = make_records(1, size=10), make_records(1, size=90)
    for suffix, content in ("a", first + second), ("b", second + first):
        headers = {"ETag": f'"{"0" * 200}{suffix}"'}
        store.server.respond = lambda request, c=content, h=headers: build_range_response(
            request, c, h
        )
        store.write("x", content)
        store.assert_matches_local("x", mode="train", batch_size=1)


def test_a_stalled_request_is_retried(store):
    store.put({"x": make_records(100)})
    store.server.select_fault = lambda request: len(store.server.requests) in (2, 400) and "stall"
    store.assert_matches_local("x", "--batches", 12, mode="train", connections=64, remote_timeout=4)
    assert store.server.faults == ["stall"] * 2


def assert_redirected_reads_match(store, monkeypatch):
    store.put({"x": make_records(100)})
    store.server.redirects["/moved"] = "/x"
    store.server.reset_statistics()
    monkeypatch.setenv("HEADRACE_HTTP_TOKEN_COMMAND", "echo t0ken")
    monkeypatch.setenv("HEADRACE_HTTP_TOKEN_ORIGIN", store.root)
    settings = {"mode": "train", "connections": 64, "prefetch": 1}
    store.assert_matches_local("moved", "--batches", 20, local="x", **settings)
    assert [request.path for request in store.server.requests].count("/moved") == 1


def test_redirects_work_when_the_server_closes_connections(store, monkeypatch):
    store.server.select_fault = lambda request: len(store.server.requests) % 50 == 0 and "close"
    assert_redirected_reads_match(store, monkeypatch)


def assert_ends_when_interrupted(process):
    """A process that is stuck would end with SIGALRM instead."""
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == -signal.SIGINT


def test_an_interrupt_ends_a_stall(store):
    store.put({"x": make_records(100)})
    signal.signal(signal.SIGINT, signal.default_int_handler)
    reading = store.start_run(store.root + "x")
    store.server.select_fault = lambda request: "stall"
    wait_until(lambda: len(store.server.faults) >= 32)
    assert_ends_when_interrupted(reading)

    store.server.reset_statistics()
    opening = subprocess.Popen(
        store.make_argv("run config.json"), stderr=subprocess.PIPE, text=True
    )
    wait_until(lambda: any(r.headers["Range"] == "bytes=0-0" for r in store.server.requests))
    assert_ends_when_interrupted(opening)


def test_an_interrupt_ends_the_wait_for_another_threads_index(store):
    store.upload(make_tfds_directory(1, 8000, 5000))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    store.server.select_fault = lambda r: (
        "record" in r.path and r.headers["Range"] != "bytes=0-0" and "stall"
    )
    params = {"split": "train", "schema": False}
    config_path = store.write_config(
        store.root, pipeline="tfds", params=params, cache=True, mode="train", shuffle="blocks"
    )
    process = subprocess.Popen(
        store.make_argv("run", config_path), stderr=subprocess.PIPE, text=True
    )
    wait_until(lambda: store.server.faults)
    assert_ends_when_interrupted(process)


def test_a_server_may_return_403_for_missing_files(store):
    store.put({f"mnist/{name}": data for name, data in make_tfds_directory(2, 3, 20).items()})
    store.server.is_authorized = lambda request: request.path[1:] in store.server.files
    store.assert_matches_local("mnist", pipeline="tfds", params={"split": "train", "schema": False})
    assert "HTTP 403" in store.get_run_error(store.root + "mnist/absent")


def test_an_unreachable_server_is_named(store):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/x"
        assert re.search(f"{url}: Could(n't| not) connect to server\n", store.get_run_error(url))


def test_a_certificate_is_checked(store, start_server, monkeypatch):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a"
    request += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem"
    subprocess.run(request.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("ca.pem", "key.pem")
    server = WebServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    store.server, store.root = start_server(server), f"https{server.url[4:]}/"
    store.upload = server.files.update
    store.put({"x": make_records(60)})
    assert "certificate" in store.get_run_error(store.root + "x")
    monkeypatch.setenv("CURL_CA_BUNDLE", "ca.pem")
    assert_redirected_reads_match(store, monkeypatch)


def test_secrets_in_a_url_reach_the_server_and_nothing_else(store):
    store.put({f"x-{n:05}-of-00002": make_records(30, n) for n in range(2)})
    basic = "Basic " + b64encode(b"me:t0ken").decode()
    store.server.is_authorized = lambda r: (
        (r.headers["Authorization"], r.query) == (basic, {"k": "t0ken"})
    )
    url = store.root.replace("//", "//me:t0ken@") + "x@2?k=t0ken"
    assert store.read_batches(url) == store.read_batches("x@2")
    messages = store.get_output("inspect", url)
    store.upload({"x-00001-of-00002": b"damaged" * 9})
    messages += store.get_run_error(url) + store.get_run_error(url + "t0ken")
    messages += "".join(store.run_command("verify", url, status=1))
    assert f"{store.root}x-00001-of-00002: record 0" in messages
    assert "HTTP 403" in messages
    messages += store.get_run_error(" " + url, status=2) + store.get_run_error("HTTP" + url[4:])
    messages += store.get_error_message("run", url) + store.get_error_message("run tfrecord", url)
    stored = b"".join(path.read_bytes() for path in Path(os.environ["HEADRACE_CACHE"]).iterdir())
    assert "t0ken" not in messages + stored.decode("latin-1")


def test_each_file_gets_its_own_query(store):
    store.put({name: make_records(3) for name in ("a", "a0", "b", "x-00000-of-00001.y")})
    cases = {
        "a?v=1 a?v=2 a": "/a /a?v=1 /a?v=2",
        "a?v=1 a0": "/a0 /a?v=1",
        "{a,b}?v=1": "/a?v=1 /b?v=1",
        "x@1.y?v=1 x@1.y?v=2": "/x-00000-of-00001.y?v=1 /x-00000-of-00001.y?v=2",
    }
    for names, targets in cases.items():
        store.server.reset_statistics()
        result = store.get_result("verify", *(store.root + name for name in names.split()))
        assert {r.target for r in store.server.requests} == set(targets.split())
        assert result["files"] == len(targets.split())
    assert f'matches "{store.root}gone"' in store.get_run_error(store.root + "{a,gone}")


def test_a_token_is_sent_only_to_its_origin(store, start_server, monkeypatch):
    other = start_server(WebServer())
    other.files["x"] = make_records(30)
    store.write("x", other.files["x"])
    store.server.redirects["/x"] = other.url + "/x"
    store.server.is_authorized = lambda request: request.headers["Authorization"] == "Bearer t0ken"
    monkeypatch.setenv("HEADRACE_HTTP_TOKEN_COMMAND", "echo t0ken")
    assert "HEADRACE_HTTP_TOKEN_ORIGIN" in store.get_run_error(store.root + "x", status=2)
    monkeypatch.setenv("HEADRACE_HTTP_TOKEN_ORIGIN", store.server.url)
    store.assert_matches_local("x", "--batches", 20, mode="train", batch_size=20, connections=64)
    store.read_batches(other.url + "/x")
    assert {request.headers["Authorization"] for request in other.requests} == {None}


def test_a_password_is_not_sent_to_another_host_on_the_same_port(store):
    store.put({"x": make_records(30)})
    other_host = f"localhost:{store.server.server_port}"
    store.server.redirects.update({"/first": f"http://{other_host}/second", "/second": "/x"})
    url = store.root.replace("//", "//me:t0ken@") + "first"
    assert store.read_batches(url) == store.read_batches("x")
    headers = [r.headers for r in store.server.requests if r.headers["Host"] == other_host]
    assert {each["Authorization"] for each in headers} == {None}


def test_an_index_is_published_as_a_directory_of_files(store):
    store.put({"x": make_records(600)})
    assert "copy its files" in store.get_error_message(
        "index", store.root + "x", "--index", store.root, status=1
    )
    store.get_output("index", store.root + "x", "--index", "made")
    (entry,) = Path("made").glob("*.index1")
    settings = {"mode": "train", "index": store.root + "made", "connections": 2, "batch_size": 2}
    for content, scans in (
        (entry.read_bytes(), False),
        (entry.read_bytes()[1:], True),
        (b"", True),
    ):
        store.upload({str(entry): content})
        store.clear_cache()
        store.assert_matches_local("x", "--batches", 1, **settings)
        assert (store.server.bytes_sent > 3e6) == scans
