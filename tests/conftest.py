import contextlib
import os
import signal

import pytest

pytest.register_assert_rewrite("cases", "harness")

from harness import Cli  # noqa: E402

# A shell starts background jobs with Ctrl-C ignored, and their children inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEADRACE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Runs the test in an empty directory, with a separate cache."""
    directory = tmp_path / "work"
    directory.mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "cache"))
    return directory


@pytest.fixture(scope="session")
def executable():
    """The command under test, which Meson sets. Tests of an installation override this fixture."""
    return os.environ["HEADRACE"]


@pytest.fixture
def cli(executable, working_directory):
    return Cli(executable)


@pytest.fixture
def start_server():
    """Starts a mock server, and stops it after the test."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def offline_environment(monkeypatch):
    """Removes credentials and real endpoints, so that no test reaches a real store by accident."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("AWS_", "HF_")) or "_TOKEN_" in name:
            monkeypatch.delenv(name)
    for name in "AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST", "HF_ENDPOINT":
        monkeypatch.setenv(name, "unset://")
    monkeypatch.setenv("HF_HOME", "hf_home")
    monkeypatch.setenv("AWS_CONFIG_FILE", "aws_config")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "aws_credentials")
