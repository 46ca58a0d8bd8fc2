"""Deleting a dataset's directory from plugins/ breaks neither the build nor another plugin."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import headrace

SOURCE = Path(__file__).parents[2]
BUILD = Path(headrace.__file__).parents[2]
DATASETS = [
    "detection",
    "flow",
    "imagenet",
    "pix2seq_base",
    "semantic_segmentation",
    "video_alignment",
]

pytestmark = [
    pytest.mark.skipif(not (BUILD / "build.ninja").exists(), reason="needs the build directory"),
    pytest.mark.parametrize("dataset", [d for d in DATASETS if (SOURCE / "plugins" / d).exists()]),
]


def run_program(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def link_entries(source, destination, excluded_name):
    destination.mkdir(parents=True)
    for entry in source.iterdir():
        if entry.name != excluded_name:
            (destination / entry.name).symlink_to(entry)


def test_project_configures_without_dataset(tmp_path, dataset):
    for name in ("cli", "core", "formats", "plugins", "sdk", "tests"):
        if (SOURCE / name).exists():
            shutil.copytree(SOURCE / name, tmp_path / name)
    for entry in SOURCE.iterdir():
        if entry != BUILD and not (tmp_path / entry.name).exists():
            (tmp_path / entry.name).symlink_to(entry)
    shutil.rmtree(tmp_path / "plugins" / dataset)
    regenerate = re.search(r"command = (.*) --internal regen", (BUILD / "build.ninja").read_text())
    run_program(*shlex.split(regenerate[1]), "setup", tmp_path / "configured", tmp_path)
    targets = run_program("ninja", "-C", tmp_path / "configured", "-n")
    built = {name for name in DATASETS if f"plugins/{name}.so" in targets}
    assert built == {path.name for path in (tmp_path / "plugins").iterdir()} & set(DATASETS)


def test_no_other_target_includes_dataset_headers(dataset):
    dependents = {
        block.partition(":")[0]
        for block in run_program("ninja", "-C", BUILD, "-t", "deps").split("\n\n")
        if f"/{dataset}/" in block.partition("\n")[2] and "(VALID)" in block
    }
    assert any(name.startswith(f"plugins/{dataset}.so") for name in dependents)
    assert [n for n in dependents if dataset not in n and not n.startswith("tests/fuzz/")] == []


def test_other_pipelines_expand_without_dataset(tmp_path, dataset):
    # The program finds the library, and the library its plugins, by relative paths.
    for directory, pattern in (("cli", "headrace"), ("core", "libheadrace.so.*")):
        (tmp_path / directory).mkdir()
        for path in filter(Path.is_file, (BUILD / directory).glob(pattern)):
            shutil.copy(path, tmp_path / directory)
    link_entries(BUILD / "plugins", tmp_path / "core/headrace", f"{dataset}.so")
    complete, reduced = BUILD / "cli/headrace", tmp_path / "cli/headrace"

    def list_pipelines(program):
        listing = json.loads(run_program(program, "list", "--json"))
        assert not listing["broken"]
        return {entry["name"]: entry["plugin"] for entry in listing["pipelines"]}

    expected = {name: owner for name, owner in list_pipelines(complete).items() if owner != dataset}
    assert list_pipelines(reduced) == expected
    for name in expected:
        for mode in ("train", "eval"):
            arguments = ["describe", name, "--mode", mode, "--json"]
            assert run_program(reduced, *arguments) == run_program(complete, *arguments)
