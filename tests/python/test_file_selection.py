"""Which files the setting `files` selects, for local paths and for URLs alike."""

import gzip
import json
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from servers import CloudStorage
from stored_data import encode_records

import headrace


class Store:
    """A directory or a bucket, which tests fill by relative names."""

    def __init__(self, root, server=None):
        self.root, self.server = root, server

    def put(self, name, content):
        if self.server:
            self.server.buckets["data"][name] = content
        else:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content)

    def put_set(self, stem, counts, first_id=0, suffix=""):
        """Writes consecutive ids to shards with these counts; None leaves a shard out."""
        for index, count in enumerate(counts):
            if count is not None:
                name = f"{stem}-{index:05}-of-{len(counts):05}{suffix}"
                self.put(name, encode_records(first_id, first_id + count))
                first_id += count

    def upload(self):
        for path in Path().iterdir():
            self.put(path.name, path.read_bytes())

    def open(self, *patterns, **settings):
        files = [self.root + pattern for pattern in patterns]
        defaults = {"mode": "eval", "features": {"id": "int64"}, "batch_size": 100, "threads": 1}
        return headrace.Loader(defaults | settings, files=files)

    def read_ids(self, *patterns, **settings):
        with self.open(*patterns, **settings) as loader:
            return sorted(value for batch in loader for value in batch["id"].tolist())

    def get_error(self, *patterns, **settings):
        with pytest.raises(headrace.Error) as error:
            self.read_ids(*patterns, **settings)
        return str(error.value)


@pytest.fixture
def local_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Store("")


@pytest.fixture(params=["local", "bucket"])
def store(request, local_store, monkeypatch):
    if request.param == "local":
        yield local_store
        return
    with CloudStorage() as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield Store("gs://data/", server)


def get_range(*bounds):
    return list(range(*bounds))


def write_shards(stem, count, shard_bytes=400, **options):
    with headrace.Writer(stem, shard_bytes=shard_bytes, **options) as writer:
        for record_id in range(count):
            writer.write({"id": record_id})
    return sorted(Path().glob(f"{stem}-*"))


def split_frames(content):
    frames = []
    while content:
        size = struct.unpack_from("<Q", content)[0] + 16
        frames.append(content[:size])
        content = content[size:]
    return frames


@pytest.mark.parametrize("missing", [0, 2, 3])
@pytest.mark.parametrize("pattern", ["d", "d/x-*", "d/*.rec", "*/x-0000?-of-*", "**"])
def test_missing_shard_is_an_error(store, missing, pattern):
    store.put_set("d/x", [None if index == missing else 5 for index in range(4)], suffix=".rec")
    assert f"d/x-0000{missing}-of-00004.rec is missing" in store.get_error(pattern)


def test_shards_can_be_chosen_on_purpose(store):
    store.put_set("x", [5, None, 5, 5])
    assert store.read_ids("x-0000[02]-*") == get_range(10)
    assert store.read_ids("x-0000{2,3}-*") == get_range(5, 15)
    assert store.read_ids("x-00000-of-00004", "x-00003-*") == [*range(5), *range(10, 15)]


def test_set_may_span_directories(store):
    store.put_set("disk0/x", [5, None, 5])
    store.put_set("disk1/x", [None, 5, None], first_id=10)
    assert store.read_ids("disk*/x-*") == store.read_ids("disk0", "disk1") == get_range(15)
    store.put_set("disk2/x", [5, 5, 5])
    assert "is missing" in store.get_error("disk*/x-*")


def test_set_may_be_numbered_from_one(store):
    for index in (1, 2, 3):
        store.put(f"x-{index}-of-3", encode_records(index, index + 1))
    store.put("y-1-of-3", encode_records(0, 1))
    store.put("y-3-of-3", encode_records(0, 1))
    assert store.read_ids("x-*") == [1, 2, 3]
    assert store.read_ids("x-[0-2]-*") == [1, 2]
    assert "y-2-of-3 is missing" in store.get_error("y-*")


def test_partial_download_is_no_shard(store):
    store.put_set("x", [5, None])
    store.put("x-00001-of-00002.part", encode_records(5, 7))
    assert "x-00001-of-00002 is missing" in store.get_error("x-*")


@pytest.mark.parametrize("mode", ["train", "eval"])
@pytest.mark.parametrize("counts", [[60, 0, 60, 60], [60, 60, 60, 0], [0, 120]])
def test_empty_shard_among_full_ones_is_an_error(store, counts, mode):
    store.put_set("x", counts)
    assert f"x-0000{counts.index(0)}-of-0000{len(counts)}: has 0 bytes" in store.get_error(
        "x-*", mode=mode
    )


@pytest.mark.parametrize("counts", [[1, 0, 1, 0, 1], [4, 0, 3, 2, 5, 1]])
def test_empty_shards_of_a_sparse_set_load(store, counts):
    store.put_set("x", counts)
    assert store.read_ids("x-*") == get_range(sum(counts))


def test_empty_last_shard_of_a_set_filled_in_order_loads(local_store):
    counts = [15] * 18 + [11, 0]  # 281 records, ceil(281 / 20) in each shard
    local_store.put_set("x", counts)
    assert local_store.read_ids("x-*") == get_range(281)


@pytest.mark.parametrize("counts", [[60, None, 60], [60, 0, 60]])
def test_verify_fails_on_an_incomplete_set(local_store, counts):
    local_store.put_set("x", counts)
    command = [sys.executable, "-m", "headrace", "verify", "x-*"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert "x-00001-of-00003" in result.stderr


@pytest.mark.parametrize(
    ("original", "copy"),
    [
        ("x-00000-of-00001", "x-00000-of-00001.bak"),
        ("x-00000-of-00001.rec", "x-00000-of-00001 (1).rec"),
        ("x-00000-of-00001", "x-00000-of-00001.20270101"),
        ("x.rec", "x.rec.tmp"),
        ("x.rec", "x.rec~"),
        ("x.rec", "x.rec.gz"),
        ("x.rec", "x (12).rec"),
        ("x.rec", "x - Copy.rec"),
    ],
)
def test_copy_is_an_error(store, original, copy):
    store.put(original, encode_records(0, 3))
    store.put(copy, encode_records(0, 3))
    message = store.get_error("x*")
    assert f"{store.root}{copy} " in message
    assert f"{store.root}{original} " in message


def test_similar_names_are_no_copies(store):
    for index, name in enumerate(["x", "x.1", "x.partition", "y (1)", "y (2)"]):
        store.put(name, encode_records(index, index + 1))
    assert store.read_ids("*") == get_range(5)


def test_two_shard_counts_are_an_error(store):
    store.put_set("x", [2, 2])
    store.put_set("x", [2, 2, 2], first_id=4)
    assert re.search("-of-00002 and .*-of-00003", store.get_error("x-*"))
    assert store.read_ids("x-*-of-00002", "x@3") == get_range(10)


@pytest.mark.parametrize(
    ("first", "second", "pattern"),
    [
        ("d/train-00000-of-00001", "d/validation-00000-of-00001", "d"),
        ("d/coco_train2017.rec", "d/coco_val2017.rec", "d/*.rec"),
        ("d/Train/x", "d/Test/x", "d/**"),
    ],
)
def test_mixed_splits_are_an_error(store, first, second, pattern):
    store.put(first, encode_records(0, 3))
    store.put(second, encode_records(3, 5))
    message = store.get_error(pattern, mode="train")
    assert "several splits" in message
    assert first in message
    assert second in message
    assert store.read_ids(first, second) == get_range(5)
    assert len(headrace.records(store.root + pattern)) == 5


def test_other_words_are_no_splits(store):
    for index, name in enumerate(["train-a", "train-latest", "train-interval", "extra"]):
        store.put(f"test/{name}", encode_records(index, index + 1))
    assert store.read_ids("test") == get_range(4)


def test_double_star_recurses(store):
    names = ["d/0.rec", "d/a/1.rec", "d/a/b/2.rec", "d/a/b/c/3.rec", "d/.hidden/4.rec"]
    for index, name in enumerate(names):
        store.put(name, encode_records(index, index + 1))
    for pattern in ["d/**/*.rec", "d/**", "d/**.rec", "**/**/*"]:
        assert store.read_ids(pattern) == get_range(4)
    assert store.read_ids("d/**/b/*.rec") == [2]
    assert store.read_ids("*/a/**/c/*") == [3]


def test_links_neither_loop_nor_repeat_records(local_store):
    local_store.put("d/2027/x", encode_records(0, 2))
    local_store.put("elsewhere/x", encode_records(2, 4))
    for link, target in [("d/latest", "2027"), ("d/2027/up", ".."), ("d/more", "../elsewhere")]:
        os.symlink(target, link)
    assert local_store.read_ids("d/**/x") == local_store.read_ids("d/*/x") == get_range(4)


@pytest.mark.parametrize("pattern", ["d", "d/*"])
def test_subdirectory_with_records_is_an_error(store, pattern):
    store.put("d/x", encode_records(0, 2))
    for index in range(600):
        store.put(f"d/images/{index}.jpg", b"")
    store.put("d/checkpoints/model.pt", bytes(100))
    store.put("d/logs/events.out.tfevents.1", encode_records(0, 2))
    assert store.read_ids(pattern) == [0, 1]
    store.put("d/2027/01/y", gzip.compress(encode_records(2, 4)))
    assert "subdirectory " + store.root + "d/2027 holds records" in store.get_error(pattern)
    assert store.read_ids(pattern, "d/2027/01") == get_range(4)


@pytest.mark.parametrize("pattern", ["d", "d/*/x", "d/**"])
def test_unreadable_subdirectory_is_an_error(local_store, pattern):
    for name in ["d/x", "d/open/x", "d/closed/x"]:
        local_store.put(name, encode_records(0, 2))
    command = [sys.executable, "-m", "headrace", "verify", pattern]
    if os.geteuid() == 0:  # root ignores file modes unless it gives up these capabilities
        dropped = "-dac_override,-dac_read_search"
        command = ["setpriv", f"--bounding-set={dropped}", f"--inh-caps={dropped}", *command]
    os.chmod("d/closed", 0)
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    os.chmod("d/closed", 0o700)
    assert result.returncode != 0
    assert re.search("d/closed.*Permission denied", result.stderr)


def test_metadata_files_are_left_out(store):
    store.put_set("d/x", [2, 2])
    store.put("d/messages.pb", encode_records(4, 6))
    suffixes = [".index", ".tfidx", ".md5", ".sha256", ".JSON"]
    names = [
        "schema.pb",
        "_committed_7",
        "_started_7",
        "_SUCCESS",
        "README",
        "MD5SUMS",
        "a_$folder$",
    ]
    for name in names + ["x-00000-of-00002" + suffix for suffix in suffixes]:
        store.put(f"d/{name}", b"0 30\n30 30\n60 30\n")
    assert store.read_ids("d") == get_range(6)


def test_braces_expand(store):
    for index in range(12):
        store.put(f"x-{index:04}.rec", encode_records(index, index + 1))
        store.put(f"{index}/y", encode_records(index, index + 1))
    assert store.read_ids("x-{0000..0011}.rec") == get_range(12)
    assert store.read_ids("{8..11}/*") == store.read_ids("{8..11}") == get_range(8, 12)
    assert store.read_ids("x-00{0{1..2},10}.rec") == [1, 2, 10]
    assert 'x-0012.rec"' in store.get_error("x-{0000..0012}.rec")
    assert 'x-0099.rec"' in store.get_error("x-{0001,0099}.rec")
    assert '12/*"' in store.get_error("{10..12}/*")


def test_huge_brace_range_is_an_error(local_store):
    assert "alternatives" in local_store.get_error("x{0..999999999999}")


@pytest.mark.parametrize("kept_count", [0, 1, 7])
def test_manifest_reveals_a_truncated_shard(store, kept_count):
    shard = write_shards("x", 40)[1]
    frames = split_frames(shard.read_bytes())
    shard.write_bytes(b"".join(frames[:kept_count]))
    store.upload()
    expected = f"{shard}: holds {kept_count} records, but its manifest says {len(frames)}"
    assert expected in store.get_error("x-*")
    assert expected in store.get_error(shard.name, mode="train")


def test_manifest_lets_rewritten_shards_load(store):
    shards = write_shards("x", 39)
    frames = split_frames(shards[0].read_bytes())
    assert len(shards) == 3
    shards[0].write_bytes(b"".join(frames[:2] + frames[-1:]))
    shards[1].write_bytes(encode_records(50, 52))
    with headrace.Writer(shards[2], overwrite=True) as writer:
        writer.write({"id": 2 * len(frames)})
    store.upload()
    assert store.read_ids("x-*") == [0, 1, len(frames) - 1, 2 * len(frames), 50, 51]


def test_manifest_leaves_a_cut_record_to_on_error(local_store):
    shard = write_shards("x", 40)[-1]
    shard.write_bytes(shard.read_bytes()[:-1])
    assert local_store.read_ids("x-*", on_error="skip") == get_range(39)


def test_manifest_is_no_part_of_a_state(local_store):
    write_shards("x", 400)
    with local_store.open("x-*", mode="train") as loader:
        state = loader.state_dict()
    os.remove("x.manifest.json")
    with local_store.open("x-*", mode="train") as loader:
        assert loader.state_dict() == state


def test_manifest_is_validated(local_store):
    write_shards("x", 40)
    path = Path("x.manifest.json")
    text = path.read_text()
    path.write_text("\ufeff" + text.replace("\n", "\r\n"))
    assert local_store.read_ids("x-*") == get_range(40)
    path.write_text('{"of": "another program"}')
    assert local_store.read_ids("x-*") == get_range(40)
    path.write_text(text[:-20])
    assert "x.manifest.json: is not a valid manifest" in local_store.get_error("x-*")
    path.write_text(json.dumps(json.loads(text) | {"version": 2}))
    assert "x.manifest.json: has version 2" in local_store.get_error("x-*")


def test_dropped_writer_changes_nothing(local_store):
    write_shards("x", 40)
    names = sorted(os.listdir())
    writer = headrace.Writer("x", shard_bytes=400, overwrite=True)
    writer.write({"id": 0})
    with pytest.warns(RuntimeWarning, match="the writer of x was not closed"):
        del writer
    assert sorted(os.listdir()) == names
    assert local_store.read_ids("x-*") == get_range(40)


@pytest.mark.parametrize("shard_bytes", [None, 100])
def test_writer_removes_only_the_parts_of_dead_writers(local_store, shard_bytes):
    program = f"""if True:
        import headrace, os
        writer = headrace.Writer("x", shard_bytes={shard_bytes})
        for record_id in range(20):
            writer.write({{"id": record_id}})
        os._exit(0)"""
    with headrace.Writer("x", shard_bytes=shard_bytes, overwrite=True) as live_writer:
        for record_id in range(10):
            live_writer.write({"id": record_id})
        live_parts = set(Path().rglob("*"))
        subprocess.run([sys.executable, "-c", program], check=True)
        assert set(Path().rglob("*")) > live_parts
        with headrace.Writer("x", shard_bytes=shard_bytes):
            pass
    assert not [name for name in os.listdir() if name.startswith(".")]
    assert local_store.read_ids("x*") == get_range(10)


def test_writer_rejects_a_pil_image(local_store):
    from PIL import Image

    with headrace.Writer("x") as writer:
        for value in (Image.new("RGB", (4, 3)), [Image.new("L", (4, 3))]):
            with pytest.raises(TypeError, match="'image' holds a PIL image"):
                writer.write({"image": value})
