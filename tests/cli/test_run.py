import json
import os
import re
import struct
from pathlib import Path

import pytest
from example_encoding import encode_example, frame_records
from harness import make_id_records, read_int64s, read_npy


@pytest.fixture(autouse=True)
def input_file(cli):
    cli.write("a", make_id_records(range(10)))


def get_counts(cli, flags):
    result = cli.get_result(f"run stub --files a --batch-size 4 {flags}")
    assert result["seconds"] > 0
    return result["batches"], result["samples"]


def test_runs_one_epoch_without_batches_flag(cli):
    assert get_counts(cli, "--mode eval") == (3, 10)
    assert get_counts(cli, "--mode train") == (2, 8)
    assert get_counts(cli, "--mode train --repeat") == (2, 8)
    assert get_counts(cli, "--mode train --batches 5") == (5, 20)


def test_tilde_expands_to_home_directory(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    cli.get_output("run stub --files a --mode eval --batches 1 --out=~/out")
    assert (tmp_path / "out/00000-record.npy").exists()


def test_bad_record_fails_or_is_skipped(cli):
    cli.write("a", make_id_records([0, 1]) + frame_records([encode_example({"id": 0.5})]))
    line = "run stub --files a --batch-size 4 --mode eval"
    assert re.search(r"a: record 2.*id", cli.get_error_message(line, status=1))
    result = cli.get_result(line, "--on-error", "skip")
    assert (result["samples"], result["skipped"]) == (2, 1)


def test_bench_finds_the_slow_stage(cli):
    line = "bench stub --files a --mode train --batch-size 2 --threads 1 sleep_ms=20 --seconds .1"
    result = cli.get_result(line)
    assert result["bottleneck"] == "stub_add"
    assert result["seconds"] >= 0.1
    assert result["stage_seconds"]["stub_add"] >= 0.02 * result["samples"]
    assert result["samples_per_s"] == pytest.approx(result["samples"] / result["seconds"], abs=0.1)
    assert result["peak_rss_mb"] > 1
    assert "bottleneck: stub_add\n" in cli.get_output(line)


def run_on(cli, records, features):
    cli.write("a", frame_records([encode_example(record) for record in records]))
    cli.get_output("run --mode eval --files a --batch-size 2 -o new/out --features", features)
    os.chdir("new/out")


def test_numbers_keep_their_type_and_shape(cli):
    raw = {"u": b"\1\2", "h": struct.pack("<2H", 0x3FC0, 0xC000)}
    run_on(
        cli,
        [{"x/y": [1.0, 2.0], **raw}] * 3,
        "{x/y: {type: float32, shape: [2, 1]}, u: {type: uint8, shape: [2], raw: true},"
        " h: {type: bfloat16, shape: [2], raw: true}}",
    )
    assert read_npy("00000-x.y.npy") == ("<f4", (2, 2, 1), struct.pack("<4f", 1, 2, 1, 2))
    assert read_npy("00001-u.npy") == ("<u1", (1, 2), b"\1\2")
    assert read_npy("00001-h.npy") == ("<f4", (1, 2), struct.pack("<2f", 1.5, -2))
    assert read_int64s("00001-record.npy") == [2]


def test_bytes_are_written_with_sizes(cli):
    run_on(cli, [{"s": b"ab\0"}, {"s": b""}], "{s: {type: bytes}}")
    assert read_npy("00000-s.npy") == ("<S3", (2,), b"ab\0\0\0\0")
    assert read_int64s("00000-s+sizes.npy") == [3, 0]


def test_field_names_map_to_distinct_safe_file_names(cli):
    run_on(
        cli,
        [{"../up": 1, "a/b": 2, "a.b": 3}],
        "{../up: {type: int64}, a/b: {type: int64}, a.b: {type: int64}}",
    )
    assert {path.name: read_int64s(path) for path in Path().iterdir()} == {
        "00000-%2E%2E.up.npy": [1],
        "00000-a.b.npy": [2],
        "00000-a%2Eb.npy": [3],
        "00000-record.npy": [0],
    }


def test_described_stages_are_a_valid_config(cli):
    cli.write("a", make_id_records([1, 2]))
    text = cli.get_output("describe stub amount=7")
    assert re.search(r"amount \(int\) +What to add. From 0 to 1000. Default: 0.", text)
    assert re.search(r"\n  id +int64 +\[\]\n", text)
    cli.write("c.yaml", "mode: eval\nfiles: a\nbatch_size: 2\n" + text[text.index("\n#") :])
    cli.get_output("run c.yaml -o out")
    assert cli.read_written_ids("out") == [8, 9]
    assert "amount: 7" in cli.get_output("describe c.yaml")


def test_listed_entries_can_be_described(cli, subtests):
    catalog = cli.get_result("list")
    for entry in [*catalog["pipelines"], catalog["stages"][0], catalog["stages"][-1]]:
        with subtests.test(entry["name"]):
            text = cli.get_output("describe", entry["name"])
            for param in entry["params"]:
                assert f"\n  {param['name']} ({param['type']})" in text
                for choice, values in param.get("presets", {}).items():
                    assert f"{choice} {values}" in " ".join(text.split())


def test_list_shows_origins_and_broken_plugins(cli, monkeypatch):
    cli.write("more/junk.so", "no plugin")
    monkeypatch.setenv("HEADRACE_PLUGIN_PATH", str(Path("more").resolve()), prepend=":")
    text = cli.get_output("list")
    assert re.search(r"stub_add +Adds to the id. \[stub\]", text)
    assert re.search(r"stub +1.2 +/.*stub.so", text)
    assert re.search(r"did not load:\n.*junk.so", text)


def test_verify_lists_every_bad_record(cli):
    cli.write("a", make_id_records([0, 1]))
    assert cli.get_output("verify a") == "2 records in 1 files: 0 bad\n"
    cli.write(
        "b",
        make_id_records([2])[:-1]
        + b"?"
        + frame_records([encode_example({"id": 0.5})])
        + make_id_records([3]),
    )
    for line, numbers in [("verify a b", [0]), ("verify stub --files a b", [0, 1])]:
        stdout, _ = cli.run_command(line, "--json", status=1)
        bad = [(record["file"], record["record"]) for record in json.loads(stdout)["bad"]]
        assert bad == [("b", number) for number in numbers]
    assert re.search(r"^b: record 0: .*checksum", cli.run_command("verify b", status=1)[0])


def test_index_takes_files_or_a_config(cli):
    cli.write("a", make_id_records(range(3)))
    cli.write("c.yaml", "pipeline: stub\nfiles: a\n")
    for number, source in enumerate(["a", "c.yaml"]):
        assert cli.get_result(f"index {source} --index {number}")["records"] == 3
        assert os.listdir(str(number))
