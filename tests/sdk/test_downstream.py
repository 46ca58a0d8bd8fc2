"""Projects of their own, built against a system install and nothing else."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def executable(tmp_path_factory):
    """Installs into a staging directory, and puts that installation on the search paths."""
    staging = tmp_path_factory.mktemp("staging")
    install = ["meson", "install", "--no-rebuild", "-C", os.environ["BUILD"], "--destdir"]
    subprocess.run([*install, staging], check=True, stdout=subprocess.DEVNULL)
    tree = Path(f"{staging}{os.environ['PREFIX']}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{tree}/bin", prepend=":")
        patch.setenv("PKG_CONFIG_PATH", str(next(tree.rglob("headrace.pc")).parent))
        patch.delenv("LD_LIBRARY_PATH", raising=False)
        yield tree / "bin/headrace"


def run_shell(line):
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_template_builds_and_installs(cli):
    cli.get_output("plugin new pets")
    os.chdir("pets")
    run_shell("meson setup -Dwerror=true build && meson test -C build --print-errorlogs")
    run_shell("meson install -C build")
    assert cli.get_result("run train.yaml")["samples"] == 64


def test_segmentation(cli):
    shutil.copytree(ROOT / "examples/segmentation", ".", dirs_exist_ok=True)
    assert len(Path("segmentation.c").read_text().splitlines()) < 150
    run_shell("meson setup -Dwerror=true build && meson install -C build")
    installed = Path(cli.get_result("plugin sdk")["plugins"], "segmentation.so")
    assert "ok       pipeline segmentation" in cli.get_output("plugin check", installed)


def test_container(cli):
    shutil.copytree(ROOT / "examples/fvecs", ".", dirs_exist_ok=True)
    source = Path("fvecs.c").read_text()
    assert len(source.splitlines()) < 150
    assert source in (ROOT / "docs/plugins.md").read_text()
    run_shell("meson setup -Dwerror=true build && meson install -C build")
    vectors = [struct.pack("<i3f", 3, n, n + 0.5, -n) for n in range(40)]
    Path("base.fvecs").write_bytes(b"".join(vectors))
    cli.get_output("run records --mode eval --files base.fvecs --batch-size 40 --out out")
    (dumped,) = Path("out").rglob("*vector*.npy")
    assert dumped.read_bytes().endswith(b"".join(vector[4:] for vector in vectors))


def test_cmake_and_cpp(cli):
    shutil.copytree(ROOT / "examples/cpp", ".", dirs_exist_ok=True)
    run_shell("cmake -G Ninja -B build && cmake --build build")
    assert "ok       stage square" in cli.get_output("plugin check build/square.so")
