"""The examples that docs/plugins.md teaches from, built against this build's SDK."""

import json
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from example_encoding import encode_example, frame_records
from harness import make_id_records, read_npy

ROOT = Path(__file__).resolve().parents[2]
DOCUMENTS = ["the cat sat\nzzz\nthe  zzz dog\n", "", "cat\ndog cat the dog\r\nsat sat"]


def get_sdk_path(part):
    command = [os.environ["HEADRACE"], "plugin", "sdk", part]
    return subprocess.check_output(command, text=True).strip()


def build_with_cmake(name, directory):
    options = [f"-Dheadrace_DIR={get_sdk_path('cmake')}", "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror"]
    source = ROOT / "examples" / name
    subprocess.run(["cmake", "-GNinja", "-S", source, "-B", directory, *options], check=True)
    subprocess.run(["cmake", "--build", directory], check=True)


@pytest.fixture(scope="module")
def text_plugin(tmp_path_factory):
    directory = tmp_path_factory.mktemp("text")
    build_with_cmake("text", directory)
    return directory / "text.so"


@pytest.fixture
def text_cli(cli, text_plugin, monkeypatch):
    monkeypatch.setenv("HEADRACE_PLUGIN_PATH", str(text_plugin))
    shutil.copy(ROOT / "examples/text/eval.yaml", ".")
    records = [encode_example({"text": document.encode()}) for document in DOCUMENTS]
    cli.write("documents.tfrecord", frame_records(records))
    cli.write("vocabulary.txt", "\ufeffthe\r\ncat\r\nsat\r\ndog\r\n")
    return cli


def read_token_rows(directory, name):
    rows = []
    for path in sorted(Path(directory).glob(f"*-{name}.npy")):
        _, (_, width), data = read_npy(path)
        rows += [[t for t in row if t] for row in struct.iter_unpack(f"<{width}i", data)]
    return rows


def test_text_stages(text_cli):
    text_cli.get_output("run eval.yaml --out out")
    tokens, negatives = (read_token_rows("out", name) for name in ("tokens", "negative"))
    assert tokens == [[2, 3, 4], [2, 1, 5], [5, 3, 2, 5], [4, 4]]
    assert negatives in [tokens[shift:] + tokens[:shift] for shift in (1, 2, 3)]


def test_a_changed_vocabulary_invalidates_the_cached_filter(text_cli):
    text_cli.get_output("run eval.yaml")
    text_cli.write("vocabulary.txt", "\ufeffthe\r\ncat\r\nsit\r\nzzz\r\n")
    text_cli.get_output("run eval.yaml --out out")
    assert read_token_rows("out", "tokens") == [[2, 3, 1], [2, 5, 1], [1, 3, 2, 1]]


def test_vocabulary_is_relative_to_the_config_and_must_exist(text_cli):
    os.mkdir("other")
    os.chdir("other")
    assert text_cli.get_result("run ../eval.yaml")["samples"] == 4
    os.remove("../vocabulary.txt")
    assert "vocabulary.txt" in text_cli.get_error_message("run ../eval.yaml", status=1)


def test_text_command(text_cli):
    assert text_cli.get_result("coverage eval.yaml") == {"known_words": 11, "unknown_words": 1}


def test_text_plugin_passes_its_checks(text_cli, text_plugin):
    output = text_cli.get_output("plugin check", text_plugin, "eval.yaml")
    assert "ok       bad input to config eval.yaml" in output


def test_storage(cli, monkeypatch):
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-I", get_sdk_path("include")]
    subprocess.run(["cc", *flags, ROOT / "examples/storage/store.c", "-o", "store.so"], check=True)
    for shard in range(2):
        cli.write(f"root/set/part-{shard}", make_id_records(range(50 * shard, 50 * shard + 50)))
    cli.write("c.yaml", "{mode: train, batch_size: 10, features: {id: int64}, plugins: store.so}")
    line = "run c.yaml --files store://set/part-{0..1}"
    assert "STORE_ROOT must name" in cli.get_error_message(line)
    monkeypatch.setenv("STORE_ROOT", "root")
    cli.get_output(f"{line} --out stored")
    cli.get_output("run c.yaml --files root/set/part-* --out local")
    assert sorted(cli.read_written_ids("stored")) == list(range(100))
    assert cli.read_written_ids("stored") == cli.read_written_ids("local")


def test_client(cli):
    build_with_cmake("client", "build")
    cli.write("records", frame_records([encode_example({"label": n}) for n in range(100)]))
    cli.write("c.yaml", "{mode: eval, files: records, features: {label: int64}}")
    total, state = subprocess.check_output(["build/sum_labels", "c.yaml"], text=True).split("\n", 1)
    assert (int(total), json.loads(state)["epoch"]) == (4950, 1)


@pytest.mark.parametrize(
    ("version", "is_found"), [("0.1", True), ("99", False), ("0...<0.1", False)]
)
def test_cmake_package_version(cli, version, is_found):
    project = "cmake_minimum_required(VERSION 4.4)\nproject(p NONE)\n"
    cli.write("CMakeLists.txt", f"{project}find_package(headrace {version} REQUIRED)")
    command = ["cmake", "-GNinja", "-B", "build", f"-Dheadrace_DIR={get_sdk_path('cmake')}"]
    assert (subprocess.run(command).returncode == 0) == is_found


def test_each_excerpt_is_in_its_example():
    pattern = r"\]\(\.\./(examples/[\w/]+\.\w+)\)[^\n]*:\n\n```(?:c|cmake)\n(.*?)^```"
    excerpts = re.findall(pattern, (ROOT / "docs/plugins.md").read_text(), re.M | re.S)
    assert len(excerpts) >= 9
    for path, excerpt in excerpts:
        assert excerpt in (ROOT / path).read_text(), path
