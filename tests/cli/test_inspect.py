import gzip
import json
import os
import struct
import zlib
from pathlib import Path

import pytest
from example_encoding import encode_example, frame_records
from harness import make_id_records, read_int64s, read_npy, requires_plugin

pytestmark = requires_plugin("inspect")


def png(height, width):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(bytes((width + 1) * height))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


def run_suggested_config(cli, *files):
    cli.write("elsewhere/c.yaml", cli.get_output("inspect --config", *files))
    return cli.get_result("run elsewhere/c.yaml -o out")


def test_keys_types_shares_and_labels(cli):
    records = [
        encode_example({"label": 7, "box": [0.1, 2.5], "name": b"ab", "mixed": 1}),
        encode_example({"label": 7, "box": [float("nan"), -1.0], "name": [], "mixed": b"x"}),
        encode_example({"label": -3, "box": [0.0, 0.0]}, {"path": [[1, 2], [], [3]]}),
        encode_example({"label": 10, "box": [0.0, 0.0]}),
    ]
    cli.write("d[1]{a,b}/a", gzip.compress(frame_records(records)))
    os.chdir("d[1]{a,b}")
    result = cli.get_result("inspect a --top 2")
    assert (result["records"], result["compression"]) == (4, "gzip")
    found = result["features"]
    histogram = {"distinct": 3, "fewest": 1, "commonest": {"7": 2, "-3": 1}}
    assert found["label"]["labels"] == histogram
    assert found["box"] == {
        "type": "float32",
        "share": 1,
        "length": [2, 2],
        "range": [-1, 2.5],
        "not_finite": 1,
    }
    assert (found["name"]["share"], found["name"]["formats"]) == (0.25, {"text": 1})
    assert found["mixed"]["type"] == "int64 or bytes"
    path = result["feature_lists"]["path"]
    assert (path["steps"], path["length"]) == ([3, 3], [0, 2])

    assert 'leaves out "mixed"' in cli.run_command("inspect a")[1]
    assert run_suggested_config(cli, "a*")["samples"] == 4
    assert read_int64s("out/00000-label.npy") == [7, 7, -3, 10]
    assert read_int64s("out/00000-name.lengths.npy") == [1, 0, 0, 0]


def test_special_characters_in_keys_are_escaped(cli):
    keys = ["a: b", "# c", "\x1b[2J\x9b", "null", "1e3", "- x\nfiles: y", "😀", "'\"", "record"]
    cli.write("a", frame_records([encode_example(dict.fromkeys([*keys, "\udcff"], 5))]))
    assert cli.get_output("inspect a").replace("\n", "").isprintable()
    assert set(cli.get_result("inspect a")["features"]) == {*keys, "\\xff"}
    run_suggested_config(cli, "a")
    values = sorted(read_int64s(path) for path in Path("out").iterdir())
    assert values == [[0]] + [[5]] * len(keys)


def test_one_record_as_json(cli):
    cli.write("a", make_id_records([1]))
    context = {"f": [0.1, float("inf")], "i": -(2**63), "s": [b"\x1b\xc3\xa9", b"\xff\0"]}
    cli.write("b", frame_records([encode_example(context, {"l": [[1], [2, 3]]})]))
    record = json.loads(cli.get_output("inspect a b --record 1"))
    assert record == cli.get_result("inspect a b --record 1")
    binary = {"format": "binary", "bytes": 2, "starts_with": "ff00"}
    assert record["features"] == {"f": [0.1, "inf"], "i": [-(2**63)], "s": ["\x1bé", binary]}
    assert record["feature_lists"] == {"l": [[1], [2, 3]]}
    assert (Path(record["file"]).name, record["number_in_file"]) == ("b", 0)
    assert "2" in cli.get_error_message("inspect a b --record 2", status=1)


@requires_plugin("vision")
def test_images_are_measured_saved_and_decoded(cli):
    cli.write(
        "a",
        frame_records([encode_example({"../i": png(2, 5)}), encode_example({"../i": png(3, 4)})]),
    )
    cli.write("b", frame_records([encode_example({"../i": png(2, 2)[:20]})]))
    found = cli.get_result("inspect a b")["features"]["../i"]
    assert found["formats"] == {"PNG": 2, "damaged image": 1}
    assert (found["height"], found["width"]) == ([2, 3], [4, 5])
    cli.get_output("inspect a --record 1 -o saved")
    assert [path.read_bytes() for path in Path("saved").glob("*.png")] == [png(3, 4)]
    run_suggested_config(cli, "a")
    assert read_npy("out/00000-%2E%2E.i.npy")[1] == (2, 3, 5, 3)


def test_sampling_covers_file_without_aliasing(cli):
    cli.write("a", frame_records([encode_example({"id": i, "label": i % 10}) for i in range(500)]))
    result = cli.get_result("inspect a --sample 50")
    assert (result["records"], result["read"]) == (500, 50)
    assert result["features"]["label"]["labels"]["distinct"] == 10
    assert result["features"]["id"]["range"][1] >= 490


def test_corrupt_and_non_example_records_are_counted(cli):
    cli.write(
        "a",
        frame_records([b"\xff\xff"]) + make_id_records([1])[:-1] + b"?" + make_id_records([2]),
    )
    result = cli.get_result("inspect a")
    assert (result["records"], result["bad"], result["not_examples"]) == (3, 1, 1)
    assert result["features"]["id"]["range"] == [2, 2]
    assert cli.get_result("inspect a --record 0")["payload"][0]["starts_with"] == "ffff"


def test_unreadable_file_fails(cli, subtests):
    cli.write("good", make_id_records([1, 2]))
    cli.write("photo.jpg", b"\xff\xd8\xff\xe0" + bytes(range(200)))
    cli.write("corrupt", make_id_records([1])[:-1] + b"?" + make_id_records([2])[:-1] + b"?")
    for files in "photo.jpg", "good photo.jpg", "--config photo.jpg", "corrupt":
        with subtests.test(files):
            assert files.split()[-1] in cli.get_error_message(f"inspect {files}", status=1)


def test_records_before_truncation_are_shown(cli):
    cli.write("truncated", make_id_records([1, 2, 3])[:-5])
    assert cli.get_result("inspect truncated")["features"]["id"]["range"] == [1, 2]


@pytest.mark.skipif("HEADRACE_TEST_DATA" not in os.environ, reason="requires real files")
def test_the_suggested_config_reads_real_files(cli, subtests):
    directory = Path(os.environ["HEADRACE_TEST_DATA"], "records")
    for name, count in {
        "pets_examples.record": 10,
        "snapshot_serengeti_sequence_examples.record": 1,
        "tfx_taxi": 5091,
        "tfx_sequence": 4500,
        "nucleus/test_reads.fastq.tfrecord.gz": 4,
    }.items():
        with subtests.test(name):
            cli.write("c.yaml", cli.get_output("inspect --config", directory / name))
            assert cli.get_result("run c.yaml")["samples"] == count
