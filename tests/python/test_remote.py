import json
import threading
from pathlib import Path

import pytest
from servers import WebServer

import headrace


@pytest.fixture
def server(numbers, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with WebServer() as server:
        server.files["numbers"] = Path(numbers["files"]).read_bytes()
        yield server


def test_a_url_resumes_a_local_run_and_hides_its_secret(numbers, server):
    url = server.url.replace("//", "//me:t0ken@") + "/numbers?signature=t0ken"
    with headrace.Loader(numbers) as local, headrace.Loader(numbers, files=url) as remote:
        next(iter(local))
        remote.load_state_dict(local.state_dict())
        assert [batch["n"].tolist() for batch in remote] == [batch["n"].tolist() for batch in local]
        assert "t0ken" not in json.dumps([remote.state_dict(), remote.describe(), remote.stats()])
    assert headrace.records(url)[42]["n"] == 42


def test_closing_ends_the_wait_for_a_server_that_stalls(numbers, server):
    loader = headrace.Loader(numbers, files=server.url + "/numbers", remote_timeout=1e6)
    stalled = threading.Event()
    server.select_fault = lambda request: stalled.set() or "stall"
    closer = threading.Thread(target=lambda: stalled.wait(60) and loader.close())
    closer.start()
    with pytest.raises(headrace.UsageError, match="closed"):
        next(iter(loader))
    closer.join()
