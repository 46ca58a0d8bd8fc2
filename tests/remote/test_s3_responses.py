"""Responses of Amazon S3 that SeaweedFS never sends."""

import hashlib
import hmac
import json
import re
from urllib.parse import quote

import pytest
from cases import Store, make_records
from local_seaweed import KEY, SECRET
from servers import Response, Server, build_range_response


def is_signed(request):
    """Verifies the signature by Amazon's published steps, from the decoded path and query."""
    fields = r"AWS4-HMAC-SHA256 Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    scope, names, signature = re.fullmatch(fields, request.headers["Authorization"]).groups()
    query = "&".join(f"{k}={quote(v, safe='')}" for k, v in sorted(request.query.items()))
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = [request.method, quote(request.path), query, headers, names, "UNSIGNED-PAYLOAD"]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    summary = f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{digest}"
    key = b"AWS4" + SECRET.encode()
    for text in *scope.split("/"), summary:
        key = hmac.digest(key, text.encode(), "sha256")
    return key.hex() == signature


@pytest.fixture
def store(cli, monkeypatch):
    with Server() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", server.url)
        yield Store(cli.command, server, "s3://data/", upload=None)


def serve_bucket(request):
    """Serves one object, whose key is x, in every bucket."""
    data = make_records(3)
    if "list-type" in request.query:
        entry = f"<Contents><Key>x</Key><Size>{len(data)}</Size></Contents>"
        return Response(200, f"<ListBucketResult>{entry}</ListBucketResult>".encode())
    return build_range_response(request, data, {})


def set_keys(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)


def test_each_bucket_is_signed_for_its_region(store, monkeypatch):
    regions = {"a": "eu-west-3", "b": "ap-east-1", "c": "us-east-1"}
    redirected_buckets = []

    def respond(request):
        bucket = request.path.split("/")[1]
        region = regions[bucket]
        if f"/{region}/s3/" in request.headers["Authorization"] and is_signed(request):
            return serve_bucket(request)
        redirected_buckets.append(bucket)
        if bucket == "a":
            return Response(301, headers={"x-amz-bucket-region": region})
        elements = f"<Code>AuthorizationHeaderMalformed</Code><Region>{region}</Region>"
        return Response(400, f"<Error>{elements}</Error>".encode())

    set_keys(monkeypatch)
    store.server.respond = respond
    assert store.get_result("verify s3://a/x s3://b/x* s3://c/x")["records"] == 9
    assert sorted(redirected_buckets) == ["a", "b"]


def test_region_redirects_are_bounded(store):
    store.server.respond = lambda request: Response(
        301, headers={"x-amz-bucket-region": f"region-{len(store.server.requests)}"}
    )
    assert "region region-3, not region-2" in store.get_run_error("s3://data/x")


def get_requested_urls(store, monkeypatch, files, endpoint="http://localhost:1"):
    """Uses the server as a proxy, so that it receives requests for every host name."""
    monkeypatch.setenv("http_proxy", store.server.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
    store.server.respond = serve_bucket
    store.server.reset_statistics()
    assert store.get_result("verify", files)["records"] == 3
    return {request.path.removesuffix(".manifest.json") for request in store.server.requests}


def test_addressing_style_comes_from_the_config_file(store, monkeypatch):
    virtual, path = {"http://data.localhost:1/x"}, {"http://localhost:1/data/x"}
    nested = "s3 =\n  addressing_style = virtual\n"
    configs = {
        "": path,
        "[default]\n" + nested: virtual,
        "\ufeff# a\r\n[default] ; b\r\nS3=\r\n\r\n\tAddressing_Style='virtual' # c": virtual,
        "[profile default]\ns3.addressing_style: virtual": virtual,
        "[default]\ns3 =\n  addressing_style = path\n[profile other]\n" + nested: path,
        "[default]\nother =\n  addressing_style = virtual\n": path,
    }
    for content, expected in configs.items():
        store.write("aws_config", content)
        assert get_requested_urls(store, monkeypatch, "s3://data/x") == expected, content
    store.write("aws_config", "[profile other]\n" + nested)
    monkeypatch.setenv("AWS_PROFILE", "other")
    assert get_requested_urls(store, monkeypatch, "s3://data/x") == virtual
    assert get_requested_urls(store, monkeypatch, "s3://A_b/x") == {"http://localhost:1/A_b/x"}
    urls = get_requested_urls(store, monkeypatch, "s3://data/x", store.server.url)
    assert urls == {store.server.url + "/data/x"}


def test_a_store_that_rejects_path_style_names_the_setting(store):
    store.server.respond = lambda request: Response(400, b"<Code>PathStyleRequestNotAllowed</Code>")
    assert "addressing_style virtual" in store.get_run_error("s3://data/x")


def test_a_selected_profile_gives_keys_region_and_endpoint(store, monkeypatch):
    store.server.respond = serve_bucket
    keys = f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
    store.write("aws_credentials", f"[default]\n{keys}[team]\n{keys}aws_session_token = a==\n")
    store.get_output("verify s3://data/x")
    assert {r.headers["Authorization"] for r in store.server.requests} == {None}
    services = "[services local]\ns3 =\n  endpoint_url = " + store.server.url
    profile = "[profile team]\nregion = eu-west-3\nendpoint_url = unset://\nservices = local\n"
    store.write("aws_config", profile + services)
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert "AWS_PROFILE=absent is in neither" in store.get_run_error("s3://data/x", status=2)
    monkeypatch.setenv("AWS_PROFILE", "team")
    # If the profile's endpoint were ignored, the proxy would keep requests on this machine.
    monkeypatch.setenv("https_proxy", store.server.url)
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    store.server.reset_statistics()
    store.get_output("verify s3://data/x")
    assert all(map(is_signed, store.server.requests))
    assert "/eu-west-3/s3/" in store.server.requests[0].headers["Authorization"]
    assert store.server.requests[0].headers["x-amz-security-token"] == "a=="


def test_a_malformed_profile_is_named_without_its_content(store, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "default")
    causes = {
        f"[default]\n{SECRET}\n".encode(): 'aws_credentials, line 2: expected "key = value"',
        f"a = {SECRET}\n".encode(): "line 1: expected a section header",
        f"[{SECRET}\n".encode(): "no closing",
        f"[default]\na = {SECRET}\n".encode("utf-16"): "UTF-8",
        f"[default]\naws_secret_access_key = {SECRET}".encode(): "must both be set",
        f"[default]\naddressing_style = {SECRET}".encode(): "auto, virtual or path",
    }
    for content, cause in causes.items():
        store.write("aws_credentials", content)
        message = store.get_run_error("s3://data/x", status=2)
        assert cause in message
        assert SECRET not in message


def test_requester_pays_needs_an_opt_in(store, monkeypatch):
    set_keys(monkeypatch)
    store.server.respond = lambda request: (
        serve_bucket(request)
        if request.headers["x-amz-request-payer"] == "requester"
        else Response(403, b"<Error><Code>AccessDenied</Code></Error>")
    )
    for name in "x", "x*":
        assert "set AWS_REQUEST_PAYER=requester" in store.get_run_error("s3://data/" + name)
    monkeypatch.setenv("AWS_REQUEST_PAYER", "no")
    assert "AWS_REQUEST_PAYER must be" in store.get_run_error("s3://data/x", status=2)
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    store.server.reset_statistics()
    assert store.get_result("verify s3://data/x*")["records"] == 3
    for request in store.server.requests:
        assert is_signed(request)
        assert "x-amz-request-payer" in request.headers["Authorization"]


def test_an_error_with_status_200_is_an_error(store):
    bodies = [b"<Error><Code>SlowDown</Code></Error>"]
    bodies += [b'<?xml version="1.0"?>\n <Error><Code>InternalError</Code></Error>']
    store.server.respond = lambda r: Response(200, bodies.pop()) if bodies else serve_bucket(r)
    assert store.get_result("verify s3://data/x*")["records"] == 3
    denial = Response(200, b"<Error><Code>AccessDenied</Code></Error>")
    store.server.respond = lambda request: denial
    assert "AccessDenied" in store.get_run_error("s3://data/x*")
    store.write("x", make_records(3))
    store.server.respond = lambda request: denial if request.method == "PUT" else Response(404)
    assert "AccessDenied" in store.get_error_message("index x --index s3://indexes", status=1)


def test_keys_are_decoded_only_if_the_listing_says_that_they_are_encoded(store):
    data = make_records(3)
    entry = f"<Contents><Key>x+%2B%01</Key><Size>{len(data)}</Size></Contents>"
    for encoding, key in ("<EncodingType>url</EncodingType>", "x +\x01"), ("", "x+%2B%01"):
        page = Response(200, f"<ListBucketResult>{entry}{encoding}</ListBucketResult>".encode())
        store.server.respond = lambda r, page=page: (
            page if r.query else build_range_response(r, data, {})
        )
        assert store.get_result("verify s3://data/x*")["records"] == 3
        assert store.server.requests[-1].path == "/data/" + key


def test_keys_may_list_only_inside_a_directory(store):
    data = make_records(3)
    page = f"<ListBucketResult><Contents><Key>d/x</Key><Size>{len(data)}</Size></Contents>"

    def respond(request):
        if request.query.get("prefix", "").startswith("d/"):
            return Response(200, f"{page}</ListBucketResult>".encode())
        denial = Response(403, b"<Code>AccessDenied</Code>")
        return build_range_response(request, data, {}) if request.path == "/data/d/x" else denial

    store.server.respond = respond
    for name in "d", "d/?":
        assert store.get_result("verify", "s3://data/" + name)["records"] == 3
    assert "AccessDenied" in store.get_run_error("s3://data/e")


def test_a_malformed_listing_is_an_error(store):
    truncated = b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"
    for page in b"<ListBucketResult>", b"<html/>", b"", truncated:
        store.server.respond = lambda request, page=page: Response(200, page)
        assert "listing is malformed" in store.get_run_error("s3://data/x*")


def test_temporary_keys_are_sent_with_their_token_and_renewed_in_time(store, monkeypatch):
    """The keys expire in an hour in UTC, and have just expired in the zone +01:00."""
    store.server.respond = lambda request: Response(503)
    keys = {"AccessKeyId": KEY, "SecretAccessKey": SECRET, "SessionToken": "t0ken%s"}
    for zone, renews in ("Z", False), (".25+01:00", True):
        text = json.dumps({**keys, "Expiration": "%s" + zone})
        monkeypatch.setenv(
            "HEADRACE_S3_TOKEN_COMMAND", f"printf '{text}' $$ $(date -u -d '1 hour' +%FT%T)"
        )
        store.server.reset_statistics()
        store.get_run_error("s3://data/k=v/a b+é*", remote_timeout=1)
        assert all(map(is_signed, store.server.requests))
        tokens = {request.headers["x-amz-security-token"] for request in store.server.requests}
        assert (len(tokens) > 1) == renews
        assert "x-amz-security-token" in store.server.requests[0].headers["Authorization"]
