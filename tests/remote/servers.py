"""Servers on loopback: a web server, Cloud Storage's JSON API, and a relay. Each injects faults."""

import hashlib
import http.client
import json
import random
import re
import socket
import struct
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

FAULTS = ("throttle", "busy", "failing", "reset", "short", "unframed", "other_range")


@dataclass
class Request:
    method: str
    target: str
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def path(self):
        return unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def build_range_response(request, content, headers):
    requested = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
    if not requested:
        return Response(200, content, headers)
    first, last = int(requested[1]), min(int(requested[2]), len(content) - 1)
    if first >= len(content):
        return Response(416, headers={"Content-Range": f"bytes */{len(content)}"})
    content_range = {"Content-Range": f"bytes {first}-{last}/{len(content)}"}
    return Response(206, content[first : last + 1], headers | content_range)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        with self.server.lock:
            self.server.requests.append(request)
            self.server.in_flight += 1
            self.server.max_in_flight = max(self.server.max_in_flight, self.server.in_flight)
            fault = self.server.select_fault(request)
            self.server.faults += [fault] if fault else []
        time.sleep(self.server.latency)
        if fault == "ignore_range" or (fault == "other_range" and "Range" in request.headers):
            del request.headers["Range"]
            request.headers["Range"] = "bytes=0-6" if fault == "other_range" else ""
        error_statuses = {"throttle": 429, "busy": 503, "failing": 500}
        response = (
            Response(error_statuses[fault], b"<Code>SlowDown</Code>")
            if fault in error_statuses
            else None
        )
        response = response or self.server.respond(request)
        with self.server.lock:
            self.server.in_flight -= 1
            self.server.bytes_sent += len(response.body)
        self.send_to_client(response, fault)

    do_GET = do_PUT = do_POST = serve

    def send_to_client(self, response, fault):
        # Without Content-Length, only Content-Range reveals a truncated body.
        is_truncated = fault in ("short", "stall") or (
            fault == "unframed" and response.status == 206
        )
        self.close_connection = is_truncated or fault in ("reset", "close")
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        if fault == "close":
            self.send_header("Connection", "close")
        if not (is_truncated and fault == "unframed"):
            self.send_header("Content-Length", str(len(response.body)))
        self.end_headers()
        self.wfile.write(
            response.body[: min(len(response.body) // 2, 500)] if is_truncated else response.body
        )
        if fault == "stall":
            self.server.closing.wait()


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.latency, self.select_fault = 0, lambda request: None
        self.in_flight = 0
        self.reset_statistics()

    def reset_statistics(self):
        self.requests, self.faults, self.max_in_flight, self.bytes_sent = [], [], 0, 0

    def fail_at_random(self, probability, kinds=FAULTS):
        rng = random.Random(1)
        self.select_fault = lambda request: (
            rng.choice(kinds) if rng.random() < probability else None
        )

    def handle_error(self, request, address):
        """Ignores the errors of connections that clients close on purpose."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class WebServer(Server):
    def __init__(self):
        super().__init__()
        self.files, self.redirects = {}, {}
        self.is_authorized = lambda request: True

    def respond(self, request):
        if not self.is_authorized(request):
            return Response(403, f"{request.target} {request.headers}".encode())
        if request.path in self.redirects:
            return Response(302, headers={"Location": self.redirects[request.path]})
        content = self.files.get(request.path[1:])
        if content is None:
            return Response(404)
        return build_range_response(request, content, {"ETag": f'"{hash(content):x}"'})


class CloudStorage(Server):
    """objects.list, objects.get with alt=media, and objects.insert with uploadType=media."""

    def __init__(self):
        super().__init__()
        self.buckets, self.read_only = {"data": {}, "indexes": {}}, {"data"}
        self.is_authorized = lambda token: True
        self.page_size = 1000

    def respond(self, request):
        route = r"(/upload)?/storage/v1/b/([^/]+)/o(?:/([^/]+))?"
        upload, bucket, name = re.fullmatch(route, request.target.partition("?")[0]).groups()
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not self.is_authorized(token):
            return self.build_error(401, f"Invalid Credentials: {token}")
        if bucket not in self.buckets:
            return self.build_error(404, "The specified bucket does not exist.")
        objects, query = self.buckets[bucket], request.query
        if upload:
            assert (request.method, query["uploadType"]) == ("POST", "media")
            if bucket in self.read_only:
                return self.build_error(403, "Permission 'storage.objects.create' denied")
            objects[query["name"]] = request.body
            return Response(200, b"{}")
        if not name:
            return self.list_objects(objects, query)
        assert query["alt"] == "media"
        content = objects.get(unquote(name))
        if content is None:
            return self.build_error(404, "No such object")
        generation = self.compute_generation(content)
        if query.get("ifGenerationMatch", generation) != generation:
            return self.build_error(412, "At least one of the pre-conditions did not hold.")
        return build_range_response(request, content, {"x-goog-generation": generation})

    def compute_generation(self, content):
        return str(int(hashlib.md5(content[:4096] + content[-4096:]).hexdigest()[:12], 16))

    def build_error(self, status, message):
        return Response(
            status, json.dumps({"error": {"code": status, "message": message}}).encode()
        )

    def list_objects(self, objects, query):
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        entries = set()
        for name in objects:
            if name.startswith(prefix):
                end = name.find(delimiter, len(prefix)) if delimiter else -1
                entries.add((name[: end + 1], True) if end >= 0 else (name, False))
        start = int(query.get("pageToken", "0+/=").removesuffix("+/="))
        page = {}
        for name, is_directory in sorted(entries)[start : start + self.page_size]:
            if is_directory:
                page.setdefault("prefixes", []).append(name)
            else:
                metadata = {
                    "size": str(len(objects[name])),
                    "generation": self.compute_generation(objects[name]),
                }
                page.setdefault("items", []).append({"name": name, **metadata})
        if start + self.page_size < len(entries):
            page["nextPageToken"] = f"{start + self.page_size}+/="
        return Response(200, json.dumps(page).encode())


class Relay(Server):
    """Forwards requests unchanged, so that their signatures stay valid."""

    def __init__(self, port):
        super().__init__()
        self.port = port

    def respond(self, request):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.putrequest(request.method, request.target, True, True)
        for name, value in request.headers.items():
            connection.putheader(name, value)
        connection.endheaders(request.body)
        response = connection.getresponse()
        forwarded_names = ("ETag", "Content-Range", "Content-Encoding")
        headers = {
            name: response.headers[name] for name in forwarded_names if name in response.headers
        }
        body = response.read()
        connection.close()
        return Response(response.status, body, headers)
