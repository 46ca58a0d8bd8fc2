"""The wheel that scripts/wheel.sh built, which HEADRACE_WHEEL names, in a new environment."""

import json
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import numpy
import pytest

WHEEL = os.environ.get("HEADRACE_WHEEL")
pytestmark = pytest.mark.skipif(not WHEEL, reason="HEADRACE_WHEEL names no wheel")


def run_command(*command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(list(map(str, command)), text=True, env=environment, cwd="/")


@pytest.fixture(scope="module")
def environment_directory(tmp_path_factory):
    environment_directory = tmp_path_factory.mktemp("environment")
    venv.create(environment_directory, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", environment_directory / "bin/python"]
    run_command(*pip, "install", "--no-index", "--no-deps", os.path.abspath(WHEEL))
    (get_site_packages(environment_directory) / "numpy").symlink_to(Path(numpy.__file__).parent)
    return environment_directory


def get_site_packages(environment_directory):
    return next(environment_directory.glob("lib/*/site-packages"))


def test_the_wheel_is_small_and_uses_the_stable_abi():
    assert os.path.getsize(WHEEL) < 10_000_000
    assert "-abi3-manylinux" in WHEEL


def test_the_wheel_bundles_its_libraries_and_their_licences(environment_directory):
    binaries = [
        *get_site_packages(environment_directory).glob("headrace/**/*.so*"),
        get_site_packages(environment_directory) / "headrace/bin/headrace",
    ]
    needed = {
        name
        for binary in binaries
        for name in re.findall(r"NEEDED.*\[(.*?)\.so", run_command("readelf", "--dynamic", binary))
    }
    bundled = {
        path.name.split(".so")[0]
        for path in get_site_packages(environment_directory).glob("headrace.libs/*")
    }
    system = {name for name in needed - bundled if not name.startswith("ld-linux")}
    assert system <= {"libheadrace", "libc", "libcurl", "libm", "libz"}

    licences = next(get_site_packages(environment_directory).glob("headrace-*/licenses"))
    assert all((licences / f"{name.rsplit('-', 1)[0]}.txt").exists() for name in bundled)
    assert "apt-get source libtool=" in (licences / "libltdl.txt").read_text()


def test_the_command_and_python_run_the_main_job(environment_directory, tmp_path):
    from PIL import Image

    (tmp_path / "photos/cat").mkdir(parents=True)
    Image.new("RGB", (300, 200), (9, 99, 199)).save(tmp_path / "photos/cat/1.jpg", quality=100)
    run_command(
        environment_directory / "bin/headrace",
        "pack",
        "imagenet",
        tmp_path / "photos",
        tmp_path / "data/val",
    )
    output = run_command(
        environment_directory / "bin/python",
        "-c",
        "import headrace, os, sys\n"
        "assert os.path.exists(headrace.get_include() + '/headrace/plugin.h')\n"
        "(batch,) = headrace.Loader('imagenet', mode='eval', files=sys.argv[1], batch_size=1)\n"
        "print([list(batch['image'].shape), batch['image'][0, 0, 0].tolist()])",
        tmp_path / "data/val*",
    )
    assert json.loads(output) == [[1, 224, 224, 3], pytest.approx([9, 99, 199], abs=2)]
