"""SeaweedFS on loopback, as an S3 store that checks signatures. $WEED is its executable."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Self
from urllib.parse import quote

KEY, SECRET = "READER", "t0ken/t0ken+t0ken"
PARTS = ("master", "volume", "filer", "s3")
# Otherwise Go keeps giving pages back and faulting in new ones: a fifth of a request's CPU time.
GO_HEAP_SETTINGS = {"GOGC": "off", "GOMEMLIMIT": "1GiB", "GODEBUG": "madvdontneed=0"}


def find_free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


class Seaweed:
    """KEY may read all buckets and write `indexes`. Anyone may read `public`."""

    def __enter__(self) -> Self:
        self.directory = tempfile.TemporaryDirectory()
        reader = {"name": "reader", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
        identities = [
            {**reader, "actions": ["Read", "List", "Write:indexes"]},
            {"name": "anonymous", "actions": ["Read:public", "List:public"]},
        ]
        Path(self.directory.name, "s3.json").write_text(json.dumps({"identities": identities}))
        flags = [f"-{part}.port{kind}" for kind in ("", ".grpc") for part in PARTS]
        ports = dict(zip(flags, find_free_ports(len(flags)), strict=True))
        self.port, self.filer = ports["-s3.port"], f"http://127.0.0.1:{ports['-filer.port']}"
        command = [os.environ["WEED"], "server", *(f"{flag}={n}" for flag, n in ports.items())]
        command += ["-ip=127.0.0.1", "-master.telemetry=false", "-master.peers=none", "-dir=."]
        command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"]
        command += [
            "-filer.localSocket=filer.sock",
            "-filer.maxMB=256",
            "-volume.max=100",
            "-volume.minFreeSpace=0",
        ]
        with Path(self.directory.name, "log").open("w") as log:
            self.process = subprocess.Popen(
                command,
                stdout=log,
                stderr=log,
                cwd=self.directory.name,
                env=os.environ | GO_HEAP_SETTINGS,
            )
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            self.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                for bucket in "data", "indexes", "public":
                    self.put(f"{bucket}/.made", b"made")
                self.opener.open(f"http://127.0.0.1:{self.port}/public/.made").close()
                return
            time.sleep(0.2)
        raise RuntimeError(Path(self.directory.name, "log").read_text())

    def put(
        self, name: str, content: bytes, content_type: str = "application/octet-stream"
    ) -> None:
        """Uploads through the filer, which requires no signature."""
        url = f"{self.filer}/buckets/{quote(name)}"
        headers = {"Content-Type": content_type}
        self.opener.open(urllib.request.Request(url, content, headers, method="PUT")).close()

    def __exit__(self, *exception: object) -> None:
        self.process.kill()
        self.process.wait()
        self.directory.cleanup()
