"""Directories, and manifests that name files."""

import csv
import json
import os
import random
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from servers import CloudStorage, WebServer

import headrace


@pytest.fixture(autouse=True)
def work_in_temporary_directory(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("case"))
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def write_file(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)


def write_names(*paths):
    for path in paths:
        write_file(path, path)


def write_image(path, size=(40, 30), orientation=1):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[274] = orientation
    pixels = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    Image.fromarray(pixels).save(path, exif=exif)


def convert_record(record):
    """Gives lists for arrays, and a single value by itself."""
    return {key: v.tolist()[0] if len(v) == 1 else v.tolist() for key, v in record.items()}


def read_records(files, **settings):
    return [convert_record(record) for record in headrace.records(files, **settings)]


def read_labels(files, key="label", **settings):
    return [record[key] for record in read_records(files, **settings)]


def read_batch(pipeline, files, **settings):
    with headrace.Loader(
        pipeline, **{"mode": "eval", "batch_size": 8} | settings, files=files
    ) as x:
        return next(iter(x))


def run_command(*arguments, **options):
    command = [sys.executable, "-m", "headrace", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


# ---- Directories ----


def test_random_trees_are_in_torchvision_order():
    from torchvision.datasets import ImageFolder

    rng = random.Random(1)
    names = ["10", "2", "Z", "a", "a-b", "a b", "a.jpg", "é"]
    extensions = ["jpg", "JPEG", "Png", "webp", "tif", "txt", "jpg.json"]
    for root in map(str, range(5)):
        write_names(*(f"{root}/{name}/first.jpg" for name in names), f"{root}/loose.jpg")
        for index in range(60):
            directory = "/".join(rng.choices(names, k=rng.randint(1, 3)))
            write_names(f"{root}/{directory}/{rng.choice(names)}{index}.{rng.choice(extensions)}")
        actual = [(r["image"].decode(), r["label"]) for r in read_records(root)]
        assert actual == ImageFolder(root).samples


def test_more_classes_than_the_probed_entries():
    write_names(*(f"d/{label:04}/clip/1.jpg" for label in range(1100)))
    assert read_labels("d") == list(range(1100))


def test_links_are_followed_and_hidden_files_are_skipped():
    write_names("d/a/1.jpg", "d/a/._1.jpg", "d/.cache/2.jpg", "d/__MACOSX/a/1.jpg", "other/3.jpg")
    Path("d/b").symlink_to("../other")
    Path("d/a/cycle").symlink_to("..")
    assert read_records("d") == [
        {"filename": b"a/1.jpg", "image": b"d/a/1.jpg", "label": 0},
        {"filename": b"b/3.jpg", "image": b"other/3.jpg", "label": 1},
    ]


def test_flat_directories_have_no_labels():
    write_names("d/b.png", "d/a.jpg", "d/notes.txt", "d/logs/run.txt", "v/walk/1.mp4")
    assert read_records("d/") == [
        {"filename": b"a.jpg", "image": b"d/a.jpg"},
        {"filename": b"b.png", "image": b"d/b.png"},
    ]
    assert read_records("v") == [{"filename": b"walk/1.mp4", "label": 0, "video": b"v/walk/1.mp4"}]


@pytest.mark.parametrize("layout", ["{}", "seg_{}", "{}2017", "{}/images"])
def test_splits_share_one_class_list(layout):
    train, val, test = (f"d/{layout.format(split)}" for split in ("Train", "Val", "Test"))
    write_names(f"{train}/a/1.jpg", f"{train}/c/1.jpg", f"{val}/c/1.jpg", f"{test}/0/1.jpg")
    assert [read_labels(split) for split in (train, val, test)] == [[0, 1], [1], [0]]
    write_names(f"{val}/b/1.jpg")
    assert [read_labels(split) for split in (train, val, [train, val])] == [
        [0, 2],
        [1, 2],
        [0, 2, 1, 2],
    ]


def test_class_names_set_the_labels():
    write_names("d/2/1.jpg", "d/10/1.jpg", "e/2/1.jpg")
    assert read_labels("d") == [0, 1]
    assert read_labels("d", class_names=["1", "2", "10"]) == [2, 1]
    with pytest.raises(headrace.Error, match="the class '10' is not among `class_names`"):
        read_labels("d", class_names=["2"])
    with pytest.raises(headrace.Error, match="have different classes"):
        read_labels(["d", "e"])


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["train/a/1.jpg", "val/a/1.jpg"], "holds splits, not classes"),
        (["a/1.jpg", "logs/1.txt", "z/1.jpg"], "'logs' holds no images"),
        (["1.jpg", "2.jpg", "thumbnails/1.jpg"], "2 images beside class directories"),
    ],
)
def test_ambiguous_directories_are_rejected(paths, message):
    write_names(*(f"d/{path}" for path in paths))
    with pytest.raises(headrace.Error, match=message):
        read_records("d")


def test_record_files_take_precedence():
    write_names("d/preview.png")
    with headrace.Writer("d/data") as writer:
        writer.write({"n": 7})
    assert read_records("d") == [{"n": 7}]
    assert read_labels("d", "filename", format="directory") == [b"preview.png"]


def test_the_listing_is_cached_until_a_directory_changes():
    write_names("d/a/deep/1.jpg", "d/b/1.jpg")
    read_records("d")
    (entry,) = Path(os.environ["HEADRACE_CACHE"]).rglob("*.directory1")
    before = entry.stat()
    assert read_labels("d") == [0, 1]
    assert (entry.stat().st_ino, entry.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    write_names("d/a/deep/2.jpg")
    assert read_labels("d") == [0, 0, 1]
    shutil.rmtree("d/a")
    assert read_labels("d") == [0]


def test_a_damaged_listing_is_never_used():
    write_names("d/a/1.jpg", "d/a/2.jpg")
    expected = read_records("d")
    (entry,) = Path(os.environ["HEADRACE_CACHE"]).rglob("*.directory1")
    entry.write_bytes(entry.read_bytes().replace(b"a/1.jpg", b"a/2.jpg"))
    with pytest.raises(headrace.Error, match="cached listing is damaged"):
        read_records("d")
    assert read_records("d") == expected


@pytest.mark.parametrize("files", ["d", "d/list.csv"])
@pytest.mark.parametrize("change", ["rewrite", "delete"])
def test_a_file_that_changes_after_listing_is_an_error(files, change):
    write_names("d/1.jpg", "d/2.jpg")
    write_file("d/list.csv", "path\n1.jpg\n2.jpg\n")
    records = headrace.records(files, on_error="skip")
    if change == "rewrite":
        write_file("d/1.jpg", "changed")
    else:
        Path("d/1.jpg").unlink()
    with pytest.raises(headrace.Error, match=r"1\.jpg: .*cached listing .* was discarded"):
        records[0]
    assert not [p for p in Path(os.environ["HEADRACE_CACHE"]).rglob("*1") if "." in p.name]
    if change == "rewrite":
        assert read_labels(files, "image") == [b"changed", b"d/2.jpg"]


def test_a_state_is_refused_after_a_file_is_renamed():
    write_names(*(f"d/{n}.jpg" for n in range(4)))
    with headrace.Loader("records", files="d", mode="train", batch_size=1) as loader:
        state = loader.state_dict()
    Path("d/0.jpg").rename("d/5.jpg")
    with (
        headrace.Loader("records", files="d", mode="train", batch_size=1) as loader,
        pytest.raises(headrace.Error, match="other"),
    ):
        loader.load_state_dict(state)


def test_imagenet_takes_the_class_count_and_orient():
    write_image("d/a/1.jpg", orientation=6)
    write_image("d/b/1.jpg", orientation=6)
    batch = read_batch("imagenet", "d")
    assert batch["target"].tolist() == [[1, 0], [0, 1]]
    with headrace.Loader("imagenet", files="d", mode="eval") as loader:
        assert r'"class_names": "a\nb"' in json.dumps(loader.describe())
    assert list(batch["filename"]) == [b"a/1.jpg", b"b/1.jpg"]
    stored = read_batch("imagenet", "d", params={"augment": False})["image"]
    displayed = read_batch("imagenet", "d", params={"augment": False, "orient": True})["image"]
    assert np.array_equal(displayed, np.rot90(stored, -1, (1, 2)))


@pytest.mark.parametrize("files", ["d", "list.csv"])
def test_commands_read_files_in_place(files):
    write_image("d/a/1.jpg")
    write_image("d/b/1.png")
    write_file("list.csv", "file_name,label\nd/a/1.jpg,a\nd/b/1.png,b\n")
    settings = ["imagenet", "--files", files, "--mode", "eval", "--batch-size", "2"]
    for arguments in ["index", *settings], ["verify", *settings], ["preview", *settings]:
        result = run_command(*arguments)
        assert result.returncode == 0, result.stderr
    assert "label" in run_command("inspect", files).stdout


def test_a_store_is_listed_with_no_request_for_each_object(monkeypatch):
    with CloudStorage() as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        server.buckets["data"] |= {f"d/{'ab'[n % 2]}/{n:02}.jpg": b"%d" % n for n in range(40)}
        records = headrace.records("gs://data/d")
        assert len(records) == 40
        assert len(server.requests) < 15
        assert records[20]["image"].tolist() == [b"1"]
        server.buckets["data"]["d/b/00.jpg"] = b"new"
        assert headrace.records("gs://data/d")[20]["image"].tolist() == [b"new"]

        settings = {"local_cache": {"directory": "copy", "max_bytes": 1e9}}
        expected = read_records("gs://data/d", **settings)
        server.requests.clear()
        assert read_records("gs://data/d", **settings) == expected
        assert not [request for request in server.requests if ".jpg" in request.target]


# ---- CSV and JSON lines ----


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_csv_dialects_give_the_same_rows(delimiter, encoding, quoting):
    rng = random.Random(2)
    texts = ["x" + "".join(rng.choices('a,;\t"\né ', k=8)) + "x" for _ in range(20)]
    write_names("a b/0.jpg")
    with Path("t.csv").open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
        writer.writerow(["file_name", "text", "n", "x", "code", ""])
        for n, text in enumerate(texts):
            half = f"{n}{',' if delimiter == ';' else '.'}5"
            writer.writerows([["a b\\0.jpg", text, -n, half, f"{n:03}", ""], [], [""] * 6])
    assert read_records("t.csv") == [
        {"file_name": b"a b\\0.jpg", "image": b"a b/0.jpg", "text": text.encode()}
        | {"n": -n, "x": n + 0.5, "code": b"%03d" % n}
        for n, text in enumerate(texts)
    ]


def test_declared_features_set_the_types():
    write_file("t.csv", "a,b,c,d\n007,1,2.0,NA\n8,2,3,4\n")
    types = {"a": "int64", "b": "bytes", "c": "int64", "d": "float32"}
    features = {key: {"type": name} for key, name in types.items()}
    features["d"]["default"] = -1
    batch = read_batch("records", "t.csv", features=features)
    assert [list(batch[key]) for key in "abcd"] == [[7, 8], [b"1", b"2"], [2, 3], [-1, 4]]


def test_named_labels_are_numbered_across_splits():
    write_image("1.jpg")
    write_file("train.csv", "image,label\n1.jpg,dog\n1.jpg,cat\n")
    write_file("val.csv", "image,label\n1.jpg,dog\n")
    assert read_batch("imagenet", "val.csv")["target"].tolist() == [[0, 1]]
    assert read_labels("t*.csv", "label/index") == [1, 0]
    assert read_labels("train.csv") == [b"dog", b"cat"]
    write_file("typo.csv", "image,label\n1.jpg,5\n1.jpg,1O\n1.jpg,7\n")
    with pytest.raises(headrace.Error, match='record 1: label: "1O" is not a number'):
        read_batch("imagenet", "typo.csv")


def test_json_strings_and_nulls_shift_nothing():
    write_image("1.jpg")
    rows = [{"path": "1.jpg", "label": label, "x": [1, None, 3]} for label in ("10", "2")]
    write_file("t.jsonl", "\n".join(map(json.dumps, rows)))
    assert read_batch("imagenet", "t.jsonl")["label"].tolist() == [10, 2]
    assert np.array_equal(read_labels("t.jsonl", "x")[0], [1, np.nan, 3], equal_nan=True)


def test_hugging_face_metadata_names_files_and_nests():
    write_names("d/a/1.jpg", "d/a/1.png", "d/a/unlisted.jpg", "d/b/2.jpg")
    first = {"file_name": "1.jpg", "mask_file_name": "1.png", "ok": True, "none": None}
    first |= {"objects": {"bbox": [[1, 2.5], [3, 4]]}, "file_names": ["1.png", "./1.jpg"]}
    write_file("d/a/metadata.jsonl", f"\ufeff{json.dumps(first)}\r\n\r\n")
    write_file("d/b/metadata.jsonl", '{"file_name": "2.jpg"}')
    assert read_records("d") == [
        {"file_name": b"1.jpg", "image": b"d/a/1.jpg", "ok": 1, "objects/bbox": [1, 2.5, 3, 4]}
        | {"mask_file_name": b"1.png", "mask": b"d/a/1.png"}
        | {"file_names": [b"1.png", b"./1.jpg"], "images": [b"d/a/1.png", b"d/a/1.jpg"]},
        {"file_name": b"2.jpg", "image": b"d/b/2.jpg"},
    ]


def test_a_linked_manifest_is_relative_to_the_link():
    write_names("snapshot/1.jpg")
    write_file("blobs/abc", "file_name\n1.jpg\n")
    Path("snapshot/metadata.csv").symlink_to("../blobs/abc")
    assert read_labels("snapshot", "image") == [b"snapshot/1.jpg"]


def test_a_missing_file_is_a_bad_record_until_it_exists():
    write_names("d/1.jpg")
    write_file("t.csv", "path,n\nd/1.jpg,1\ne/2.jpg,2\nd/1.jpg,3,4\n")
    with pytest.raises(
        headrace.Error, match=r"t\.csv: record 1: .*e/2\.jpg: there is no such file"
    ):
        read_batch("records", "t.csv")
    assert read_batch("records", "t.csv", on_error="skip")["n"].tolist() == [1]
    write_names("e/2.jpg")
    assert read_batch("records", "t.csv", on_error="skip")["n"].tolist() == [1, 2]
    with pytest.raises(headrace.Error, match="line 4 has 3 cells, but the header has 2"):
        read_batch("records", "t.csv")


@pytest.mark.parametrize(
    "path", ["../dd/1.jpg", "a/../../dd/1.jpg", "..\\dd\\1.jpg", "{}/dd/1.jpg"]
)
def test_paths_leave_the_directory_only_if_allowed(path):
    write_names("dd/1.jpg")
    write_file("d/t.csv", f"path\n{path.format(Path.cwd())}\n")
    assert read_labels("d/t.csv", "image", allow_external_paths=True) == [b"dd/1.jpg"]
    with pytest.raises(headrace.Error, match="allow_external_paths"):
        read_records("d/t.csv")


def test_a_manifest_on_a_web_server_reads_only_its_neighbours():
    write_names("secret.jpg")
    with WebServer() as server:
        rows = ["path", "a/1.jpg", str(Path("secret.jpg").absolute()), f"{server.url}/2.jpg"]
        server.files |= {"d/t.csv": "\n".join(rows).encode(), "d/a/1.jpg": b"1", "2.jpg": b"2"}
        confined = headrace.records(f"{server.url}/d/t.csv")
        assert confined[0]["image"].tolist() == [b"1"]
        with pytest.raises(headrace.Error, match="allow_external_paths"):
            confined[2]
        assert not [request for request in server.requests if "2.jpg" in request.target]
        trusted = headrace.records(f"{server.url}/d/t.csv", allow_external_paths=True)
        assert trusted[2]["image"].tolist() == [b"2"]
        with pytest.raises(headrace.Error, match="same URL scheme"):
            trusted[1]


MALFORMED_FILES = {
    "quote.csv": (b'a,b\n1,"2\n', "line 2: a quote is not closed"),
    "twice.csv": (b"a,a\n1,2\n", "two columns are named 'a'"),
    "wide.csv": (b"a," * 2000 + b"a\n", "at most 1024 columns"),
    "utf16.csv": ("a,b\n".encode("utf-16"), "save it as UTF-8"),
    "long.jsonl": (b"[" + b"0," * (3 << 20) + b"0]", "exceeds the limit"),
    "deep.jsonl": (b"[" * 100_000, "maximum parsing depth"),
    "wide.jsonl": (b"".join(b'{"k%d": 1}\n' % n for n in range(2000)), "more than 1024 columns"),
    "rows.csv": (b"a\n" * 10_000_002, "more than 10000000 lines"),
    "text.jsonl": (b"a\n" * 100_001, "100000 malformed rows: line 100001"),
    "huge.csv": (None, "more than the limit"),
}


@pytest.mark.parametrize("name", MALFORMED_FILES)
def test_malformed_tables_are_rejected_by_cause(name):
    content, message = MALFORMED_FILES[name]
    write_file(name, content or b"")
    if content is None:
        os.truncate(name, 4 << 30)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with pytest.raises(headrace.Error, match=message):
        read_records(name)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 200_000


# ---- COCO and YOLO ----


def write_coco(categories=(3, 7), **second_image):
    write_image("val2017/1.jpg")
    write_image("val2017/2.jpg", orientation=6)
    write_image("val2017/3.png")
    images = [
        {"id": 1, "file_name": "1.jpg", "width": 40, "height": 30},
        {"id": 2, "file_name": "2.jpg", "width": 30, "height": 40} | second_image,
        {"id": 3, "file_name": "3.png"},
    ]
    annotations = [
        {"image_id": 2, "category_id": categories[1], "bbox": [1, 2, 10, 20], "iscrowd": 1},
        {"image_id": 1, "category_id": categories[0], "bbox": [4, 3, 20, 15], "area": 9.5},
    ]
    names = [{"id": key, "name": name} for key, name in zip(categories, "ab", strict=True)]
    content = {"images": images, "annotations": annotations, "categories": names}
    write_file("annotations/instances_val2017.json", json.dumps(content))
    return "annotations/instances_val2017.json"


def test_coco_gives_what_its_packed_records_give():
    source = write_coco()
    assert run_command("pack", "coco", source, "packed/val").returncode == 0
    assert read_records(source) == read_records("packed/val-*")
    actual, expected = (read_batch("coco", files) for files in (source, "packed/val-*"))
    for key in "image", "bbox", "label", "area":
        assert np.array_equal(actual[key], expected[key]), key


@pytest.mark.parametrize(
    ("second_image", "message"),
    [
        ({"file_name": "absent.jpg"}, "no such file"),
        ({"file_name": "../val2017/../annotations/x.jpg"}, "allow_external_paths"),
        ({"width": 300, "height": 400}, "boxes were drawn on 300 by 400"),
        ({"width": "wide"}, "is not an integer"),
    ],
)
def test_an_invalid_coco_image_is_a_bad_record(second_image, message):
    source = write_coco(**second_image)
    with pytest.raises(headrace.Error, match=message):
        read_records(source)
    assert list(read_batch("coco", source, on_error="skip")["image/id"]) == [1, 3]


def test_coco_string_ids_need_class_names():
    source = write_coco(("x", "y"))
    with pytest.raises(headrace.Error, match="class_names"):
        read_records(source)
    records = read_records(source, class_names=["b", "c", "a"])
    assert [np.ravel(r["image/object/class/label"]).tolist() for r in records[:2]] == [[3], [1]]


@pytest.mark.parametrize(
    ("images", "labels", "names_path", "names"),
    [
        ("d/images/val", "d/labels/val", "d/data.yaml", "val: x\nnames:\n  0: cat\n  1: dog\n"),
        ("d/val/images", "d/val/labels", "d/data.yaml", "names: ['cat', 'dog']\nnc: 2\n"),
        ("d", "d", "d/classes.txt", "cat\r\ndog\r\n"),
    ],
)
def test_yolo_boxes_follow_the_displayed_image(images, labels, names_path, names):
    write_image(f"{images}/a/1.jpg")
    write_image(f"{images}/b.2.jpg", orientation=6)
    write_image(f"{images}/background.png")
    write_file(f"{labels}/a/1.txt", "\ufeff1 0.5 0.25 0.5 0.1\r\n\r\n")
    write_file(f"{labels}/b.2.txt", "0 0.25 0.5 0.1 0.5")
    write_file(names_path, names)
    settings = {"format": "yolo"} if images == labels else {}
    records = read_records(images, **settings)
    assert [np.ravel(r.get("image/object/class/text", [])).tolist() for r in records] == [
        [b"dog"],
        [b"cat"],
        [],
    ]
    batch = read_batch("object_detection", images, **settings, params={"image_size": [40, 40]})
    # The images keep their size. Boxes are xmin, ymin, xmax and ymax in pixels.
    expected = [[10, 6, 30, 9], [6, 10, 9, 30], [0, 0, 0, 0]]
    assert np.allclose(batch["bbox"][:, 0], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 20 15 4 4", "not a fraction"),
        ("0 0 0 1 1 1 0 1", "odd count"),
        ("cat 0 0 1 1", "number"),
    ],
)
def test_a_malformed_yolo_line_is_a_bad_record(line, message):
    write_image("images/1.jpg")
    write_file("labels/1.txt", f"0 .5 .5 1 1\n{line}\n")
    with pytest.raises(headrace.Error, match=f"1.txt: line 2: .*{message}"):
        read_records("images")
