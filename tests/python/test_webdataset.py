"""Tar shards, as Python's tarfile and GNU tar write them."""

import gzip
import io
import json
import lzma
import random
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from servers import WebServer

import headrace


@pytest.fixture(autouse=True)
def work_in_temporary_directory(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("case"))
    monkeypatch.setenv("HEADRACE_CACHE", str(Path("cache").absolute()))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def write_tar(path, members, tar_format=tarfile.PAX_FORMAT):
    with tarfile.open(path, "w", format=tar_format) as archive:
        for name, content in members:
            header = tarfile.TarInfo(name)
            header.size, header.mtime = len(content), 1.5  # A fraction forces a pax header.
            archive.addfile(header, io.BytesIO(content))


def make_members(numbers):
    for n in numbers:
        yield f"{n:06}.cls", b"%d\n" % n
        yield f"{n:06}.txt", b"caption " * (n % 90)


def read_field(files, field="cls", **settings):
    with headrace.Loader("records", **{"mode": "eval", "files": files} | settings) as loader:
        return [value for batch in loader for value in batch[field].tolist()]


def run_command(*arguments):
    command = [sys.executable, "-m", "headrace", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "tar_format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]
)
def test_random_archives_give_their_members(tar_format):
    rng = random.Random(tar_format)
    directories = ["", "./", "a.b/", "größe/", "d" * 120 + "/"]
    expected = [
        {"__key__": f"{rng.choice(directories)}{n}".encode()}
        | {
            field: rng.randbytes(rng.choice([0, 1, 511, 512, 513, 40_000]))
            for field in rng.sample(["jpg", "seg.png", "json", "npy"], rng.randint(1, 4))
        }
        for n in range(200)
    ]
    members = [
        (f"{row['__key__'].decode()}.{field.upper()}", content)
        for row in expected
        for field, content in row.items()
        if field != "__key__"
    ]
    write_tar("data", members, tar_format)
    actual = [{key: values[0] for key, values in row.items()} for row in headrace.records("data")]
    assert actual == expected


def test_gnu_tar_with_directories_links_and_metadata():
    for name, content in make_members(range(3)):
        Path("files").mkdir(exist_ok=True)
        Path("files", name).write_bytes(content)
    Path("files/__meta__").mkdir()
    for name in ["__meta__/a.cls", "._000001.cls", "LICENSE"]:
        Path("files", name).write_text("9")
    Path("files/000001.link").symlink_to("000001.cls")
    subprocess.run(["tar", "--sort=name", "-cf", "data.tar", "-C", "files", "."], check=True)
    assert read_field("data.tar") == [0, 1, 2]


def test_concatenated_archives_are_read_completely():
    write_tar("first", make_members(range(3)))
    write_tar("second", make_members(range(3, 5)))
    Path("data.tar").write_bytes(Path("first").read_bytes() + Path("second").read_bytes())
    assert read_field("data.tar") == [0, 1, 2, 3, 4]


def test_full_shuffle_resumes_on_another_world_size_and_from_urls():
    for shard in range(4):
        write_tar(f"shard-{shard}.tar", make_members(range(60 * shard, 60 * shard + 60)))
    settings = {"mode": "train", "batch_size": 10}
    epoch = read_field("shard-*.tar", **settings)
    assert sorted(epoch) == list(range(240))
    assert len({n // 60 for n in epoch[:20]}) == 4

    with headrace.Loader("records", files="shard-*.tar", **settings) as loader:
        batches = iter(loader)
        for _ in range(4):
            next(batches)
        state = loader.state_dict()
    with WebServer() as server:
        server.files |= {path.name: path.read_bytes() for path in Path().glob("*.tar")}
        files = server.url + "/shard-{0..3}.tar"
        with headrace.Loader("records", files=files, rank=1, world_size=2, **settings) as loader:
            loader.load_state_dict(state)
            actual = [batch["cls"].tolist() for batch in loader]
    assert actual == [epoch[first : first + 10] for first in range(50, 240, 20)]


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_imagenet_gives_the_pixels_of_tfrecord(mode):
    rng = np.random.default_rng(0)
    members = []
    with headrace.Writer("data.tfrecord") as writer:
        for n in range(12):
            extension, image_format = [("jpg", "JPEG"), ("JPEG", "JPEG"), ("png", "PNG")][n % 3]
            encoded = io.BytesIO()
            pixels = rng.integers(0, 255, (80 + n, 90, 3), np.uint8)
            Image.fromarray(pixels).save(encoded, image_format)
            writer.write({"image": encoded.getvalue(), "label": n})
            members += [(f"{n}.{extension}", encoded.getvalue()), (f"{n}.cls", b"%d" % n)]
    write_tar("data.tar", members)

    def read_batch(files):
        with headrace.Loader("imagenet", mode=mode, files=files, batch_size=12) as loader:
            return next(iter(loader))

    expected = read_batch("data.tfrecord")
    for _ in range(2):  # The second time, with JPEG checkpoints.
        actual = read_batch("data.tar")
        for name in ["image", "label", "target"]:
            np.testing.assert_array_equal(actual[name], expected[name])
        assert run_command("index", "imagenet", "--files", "data.tar").returncode == 0


def test_every_cut_is_an_error_that_names_a_member():
    write_tar("complete", make_members([70, 71, 72]), tarfile.USTAR_FORMAT)
    content = Path("complete").read_bytes()
    with tarfile.open("complete") as archive:
        last = archive.getmembers()[-1]
    for size in range(512, last.offset_data + 1024 + 512, 128):
        Path("cut.tar").write_bytes(content[:size])
        with pytest.raises(headrace.DataError, match=r'cut\.tar.* member "0000\d\d\.(cls|txt)"'):
            read_field("cut.tar", features={"cls": "int64"})


def test_skipping_keeps_the_samples_before_a_cut():
    write_tar("data.tar", make_members(range(10)))
    with tarfile.open("data.tar") as archive:
        offset = archive.getmember("000007.txt").offset_data
    Path("data.tar").write_bytes(Path("data.tar").read_bytes()[: offset + 5])
    assert read_field("data.tar", on_error="skip") == list(range(7))
    report = json.loads(run_command("verify", "data.tar", "--json").stdout)
    assert [(bad["record"], "000007.txt" in bad["error"]) for bad in report["bad"]] == [(7, True)]


@pytest.mark.parametrize("pipeline", ["records", "imagenet"])
def test_scattered_members_are_an_error(pipeline):
    write_tar("data.tar", sorted(make_members(range(5)), key=lambda member: member[0][-3:]))
    with pytest.raises(headrace.Error, match=r'data\.tar: the member "000000\.txt" is not adj'):
        headrace.Loader(pipeline, mode="eval", files="data.tar", on_error="skip")


def test_a_repeated_field_is_an_error():
    write_tar("data.tar", [("a.jpg", b"1"), ("a.JPG", b"2")])
    with pytest.raises(headrace.Error, match=r'data\.tar: the member "a\.JPG" repeats'):
        headrace.records("data.tar")


def test_an_unrecognised_file_is_named_with_the_formats():
    Path("data.bin").write_bytes(b"not records" * 100)
    with pytest.raises(headrace.Error, match=r"data\.bin.*formats: tfrecord, .*webdataset"):
        read_field("data.bin")


def test_format_overrides_the_content_and_formats_do_not_mix():
    write_tar("a", make_members(range(3)))
    with headrace.Writer("b") as writer:
        writer.write({"cls": 3})
    assert read_field("a", format="webdataset") == [0, 1, 2]
    with pytest.raises(headrace.Error, match=r"a: .* webdataset, but .* read as tfrecord"):
        read_field("a", format="tfrecord")
    with pytest.raises(headrace.Error, match=r"b: .* tfrecord, but .* read as webdataset"):
        read_field(["a", "b"], on_error="skip")
    with pytest.raises(headrace.ConfigError, match='did you mean "webdataset"'):
        read_field("a", format="webdatset")


def test_inspect_suggests_a_config_that_works():
    write_tar("data.tar", make_members(range(40)))
    Path("suggested.yaml").write_text(run_command("inspect", "data.tar", "--config").stdout)
    with headrace.Loader("suggested.yaml", mode="eval") as loader:
        assert [n for batch in loader for n in batch["cls"].tolist()] == list(range(40))


def encode_array(array):
    output = io.BytesIO()
    np.save(output, array)
    return output.getvalue()


def test_json_members_are_fields():
    rows = [
        {"score": 1, "text": "é", "objects": [{"box": [1, 2]}, {"box": [3, 4]}], "safe": True},
        {"score": 0.5, "text": "", "objects": [], "safe": False, "size": {"width": None}},
    ]
    write_tar("data.tar", [(f"{n}.json", json.dumps(row).encode()) for n, row in enumerate(rows)])
    assert read_field("data.tar", "json/score") == [1, 0.5]
    assert read_field("data.tar", "json/safe") == [1, 0]
    first = headrace.records("data.tar")[0]
    assert (first["json/text"], json.loads(first["json"][0])) == (["é".encode()], rows[0])
    features = {"json/objects/box": {"type": "int64", "shape": [-1, 2]}}
    boxes = read_field("data.tar", "json/objects/box", features=features)
    assert boxes == [[[1, 2], [3, 4]], [[0, 0], [0, 0]]]
    features = {"json/size/width": {"type": "int64", "default": -1}}
    assert read_field("data.tar", "json/size/width", features=features) == [-1, -1]


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", ">i2", "u4", "u8", "f2", ">f4", "f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_members_equal_the_arrays(dtype, order):
    array = (np.random.default_rng(0).random((2, 3, 4)) * 100).astype(dtype, order=order)
    write_tar("data.tar", [("a.npy", encode_array(array))])
    expected = array.astype("float32" if "f" in dtype else "int64")
    assert read_field("data.tar", "npy") == [expected.ravel().tolist()]
    features = {"npy": {"type": array.dtype.name, "shape": [-1, 3, 4], "raw": True}}
    assert read_field("data.tar", "npy", features=features) == [array.tolist()]
    with pytest.raises(headrace.DataError, match=r"is \w+ \[2, 3, 4\], but .* \[2, 4, 3\]"):
        read_field("data.tar", features={"npy": {"type": expected.dtype.name, "shape": [2, 4, 3]}})


def test_gzip_members_are_inflated():
    text = random.Random(0).randbytes(100_000)
    members = [
        ("a.txt.gz", gzip.compress(text) + gzip.compress(b"!")),
        ("a.json.gz", gzip.compress(b'{"label": 3}')),
        ("a.npy.gz", gzip.compress(encode_array(np.arange(3)))),
    ]
    write_tar("data.tar", members)
    assert headrace.records("data.tar")[0]["txt.gz"] == [text + b"!"]
    assert read_field("data.tar", "json.gz/label") == [3]
    assert read_field("data.tar", "npy.gz") == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("name", "content", "key", "message"),
    [
        ("a.json", b'{"a": ', "json/a", "invalid JSON at byte 6"),
        ("a.json", b'{"a":' * 300 + b"1" + b"}" * 300, "json/a", "more than 511 bytes"),
        ("a.npy", encode_array(np.array([{}])), "npy", r'type "\|O" is not'),
        ("a.npy", encode_array(np.arange(9))[:-1], "npy", "has 71 bytes of data"),
        ("a.npy", encode_array(np.uint64(1 << 63)), "npy", "exceeds int64"),
        ("a.id.gz", gzip.compress(b"1")[:-8] + bytes(8), "id.gz", "stream is corrupt"),
        ("a.id.gz", gzip.compress(bytes(200_000)), "id.gz", "inflates to more than 100000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_member_is_an_error_only_if_selected(name, content, key, message):
    write_tar("data.tar", [("a.cls", b"5"), (name, content)])
    assert read_field("data.tar", features={"cls": "int64"}) == [5]
    with pytest.raises(headrace.DataError, match=message):
        read_field("data.tar", features={key: "int64"}, max_record_size=100_000)


@pytest.mark.parametrize(("count", "max_size"), [(60, 200_000), (1500, 300)])
def test_gzip_archives_equal_uncompressed_ones(count, max_size):
    rng = random.Random(count)
    members = []
    for n in range(count):
        members += [(f"{n}.bin", rng.randbytes(rng.randrange(max_size))), (f"{n}.cls", b"%d" % n)]
    write_tar("plain", members)
    content = gzip.compress(Path("plain").read_bytes(), 1)
    Path("compressed").write_bytes(content)
    settings = {"mode": "train", "shuffle": "full", "batch_size": 10}
    expected = read_field("plain", "bin", **settings)
    for _ in range(2):  # The second time, from the cached index.
        assert read_field("compressed", "bin", **settings) == expected
    with WebServer() as server:
        server.files["data.tgz"] = content
        assert read_field(server.url + "/data.tgz") == list(range(count))
    assert json.loads(run_command("verify", "compressed", "--json").stdout)["bad"] == []
    Path("damaged").write_bytes(content[:-8] + bytes(4) + content[-4:])
    with pytest.raises(headrace.FileError, match="damaged: the compressed stream is corrupt"):
        read_field("damaged", on_error="skip")


@pytest.mark.parametrize(("mode", "name"), [("w:xz", "xz"), ("w:bz2", "bzip2")])
def test_other_compressions_are_named(mode, name):
    with tarfile.open(f"data.tar.{mode[2:]}", mode) as archive:
        archive.addfile(tarfile.TarInfo("a.txt"))
    with pytest.raises(headrace.FileError, match=f"{mode[2:]}: is compressed with {name}"):
        read_field("data.tar.*")


def test_a_compressed_file_does_not_hide_a_directory_of_images():
    Path("photos/cat").mkdir(parents=True)
    Image.new("RGB", (8, 8)).save("photos/cat/0.jpg")
    Path("photos/notes.xz").write_bytes(lzma.compress(b"notes"))
    assert read_field("photos", "filename") == [b"cat/0.jpg"]


def test_a_pipe_is_not_run():
    with pytest.raises(headrace.ConfigError, match="`pipe:` runs a command"):
        read_field("pipe:touch marker")
    assert not Path("marker").exists()


def test_two_colons_join_patterns():
    Path("sub/x::y").mkdir(parents=True)
    for n, name in enumerate(["a-0.tar", "a-1.tar", "b.tar", "x::y/c.tar"]):
        write_tar(f"sub/{name}", make_members([n]))
    Path("sub/config.yaml").write_text("pipeline: records\nfiles: a-{0..1}.tar::b.tar::x::y/*")
    with headrace.Loader("sub/config.yaml", mode="eval") as loader:
        assert next(iter(loader))["cls"].tolist() == [0, 1, 2, 3]
    with WebServer() as server:
        server.files |= {path.name: path.read_bytes() for path in Path("sub").glob("*.tar")}
        assert read_field(f"{server.url}/a-1.tar::{server.url}/b.tar") == [1, 2]
