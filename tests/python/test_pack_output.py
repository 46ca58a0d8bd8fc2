"""What the `pack` commands leave beside their records, and what pipelines take from it."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import headrace


@pytest.fixture(autouse=True)
def enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_pack(arguments):
    command = [sys.executable, "-m", "headrace", "pack", *arguments.split()]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def pack(arguments):
    result = run_pack(arguments)
    assert result.returncode == 0, result.stderr


def write_image(name, color=0):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (32, 32), color).save(name)


def pack_classes(name, classes):
    for class_name in classes:
        write_image(f"{name}_images/{class_name}/0.jpg")
    pack(f"imagenet {name}_images {name}/x")


def get_class_count(*files, **params):
    with headrace.Loader("imagenet", mode="eval", files=list(files), params=params) as loader:
        return next(iter(loader))["target"].shape[1]


def test_imagenet_takes_the_class_count_from_the_manifest():
    pack_classes("a", "abc")
    assert get_class_count("a") == get_class_count("a/x@1") == 3
    assert get_class_count("a", num_classes=7) == 7


def test_manifests_must_agree():
    for name, classes in [("a", "ab"), ("b", "abcd"), ("c", "xy")]:
        pack_classes(name, classes)
    assert get_class_count("a", "b") == 4
    with pytest.raises(headrace.Error, match=r"a/x\S+ and c/x\S+ differ in class_names"):
        get_class_count("a", "c")
    assert get_class_count("a", "c", num_classes=2) == 2
    os.remove("c/x.manifest.json")
    assert get_class_count("a", "c") == 1000


def test_stale_manifest_gives_no_metadata():
    pack_classes("a", "ab")
    pack_classes("b", "xyz")
    os.replace("b/x-00000-of-00001", "a/x-00000-of-00001")
    assert get_class_count("a") == 1000


def test_object_detection_takes_the_box_unit_from_the_manifest():
    write_image("images/a.jpg")
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 32, "height": 32}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [2, 4, 8, 16]}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    Path("boxes.json").write_text(json.dumps(document))
    pack("coco boxes.json out/x images=images")
    params = {"image_size": 32}
    with headrace.Loader("object_detection", mode="eval", files="out", params=params) as loader:
        assert next(iter(loader))["bbox"].tolist() == [[[2, 4, 10, 20]]]


@pytest.fixture
def flow_source():
    for number in (1, 2, 3):
        write_image(f"pairs/{number}_img1.ppm", number)
        write_image(f"pairs/{number}_img2.ppm")
        flow = b"PIEH" + struct.pack("<ii", 32, 32) + bytes(32 * 32 * 8)
        Path(f"pairs/{number}_flow.flo").write_bytes(flow)
    Path("split.txt").write_text("1\n2\n1\n")


def list_outputs():
    return sorted(name.removesuffix(".manifest.json") for name in os.listdir("out"))


@pytest.mark.usefixtures("flow_source")
@pytest.mark.parametrize(
    ("out", "expected"), [("out/x", "x_train.tfrecords"), ("out/x.tfrecord", "x.tfrecord")]
)
def test_pack_flow_replaces_its_entire_output(out, expected):
    pack(f"flow pairs {out} split=split.txt")
    names = list_outputs()
    assert "exists already" in run_pack(f"flow pairs {out}").stderr
    pack(f"flow pairs {out} overwrite=true")
    assert list_outputs() == [expected] * 2
    pack(f"flow pairs {out} split=split.txt overwrite=true")
    assert list_outputs() == names


@pytest.mark.usefixtures("flow_source")
def test_pack_flow_keeps_the_output_of_another_pack():
    pack("flow pairs out/x_val.tfrecords")
    pack("flow pairs out/x overwrite=true")
    assert len(headrace.records("out/x_val.tfrecords")) == 3


@pytest.mark.usefixtures("flow_source")
def test_truncated_flow_file_is_an_error():
    pack("flow pairs out/x")
    path = Path("out/x_train.tfrecords")
    os.truncate(path, path.stat().st_size // 3)
    with pytest.raises(headrace.Error, match="holds 1 records, but its manifest says 3"):
        headrace.records(path)
