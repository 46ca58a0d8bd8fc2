import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import headrace
from headrace._installation import get_command_path

# The models here are tiny, and PyTorch's idle threads would spin against the loader's.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def executable():
    return get_command_path()


@pytest.fixture(scope="session")
def numbers(tmp_path_factory):
    """A config for 100 records in batches of 10, each of which holds its index as `n`."""
    path = tmp_path_factory.mktemp("data") / "numbers.tfrecord"
    with headrace.Writer(path) as writer:
        for n in range(100):
            writer.write({"n": n, "pair": [n, n + 0.5], "name": f"#{n}", "digits": [n] * (n % 4)})
    features = {
        "n": {"type": "int64"},
        "pair": {"type": "float32", "shape": [2]},
        "name": {"type": "bytes"},
        "digits": {"type": "int64", "shape": [-1]},
    }
    return {"files": str(path), "mode": "train", "batch_size": 10, "features": features}


@pytest.fixture(scope="session")
def start_python():
    """Starts a new interpreter that imports the same headrace, with its output on a pipe."""

    def start(*arguments, path=(), **options):
        directories = [*map(str, path), str(Path(headrace.__file__).parents[1])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(directories)}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True, **options
        )

    return start


@pytest.fixture(scope="session")
def run_script(start_python, numbers):
    """Runs code in a new interpreter, with `headrace` and `numbers` defined; returns stdout."""

    def run(code, **options):
        code = f"import headrace\nnumbers = {numbers!r}\n{textwrap.dedent(code)}"
        with start_python("-c", code, stderr=subprocess.PIPE, **options) as process:
            try:
                output, errors = process.communicate(timeout=60)
            finally:
                process.kill()
        assert process.returncode == 0, errors
        return output

    return run
