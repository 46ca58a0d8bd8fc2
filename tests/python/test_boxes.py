"""`pack coco` and `pack detection` on annotation files as labelling tools write them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import headrace

PLUGINS = Path(__file__).parents[2] / "plugins"
needs_coco = pytest.mark.skipif(not (PLUGINS / "pix2seq_base").exists(), reason="no coco plugin")
needs_voc = pytest.mark.skipif(not (PLUGINS / "detection").exists(), reason="no detection plugin")
BOX = [2, 4, 10, 8]  # xmin, ymin, xmax, ymax
ORIENTATIONS = range(1, 9)


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_pack(*arguments):
    """Returns the error message, which is empty on success."""
    command = [sys.executable, "-m", "headrace", "pack", *arguments, "overwrite=true"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0 or result.stderr
    return result.stderr if result.returncode else ""


def write_image(path, orientation=1, size=(32, 16)):
    """Writes a PNG of noise, and returns its pixels as stored and as Pillow displays them."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(orientation).integers(0, 256, (*size[::-1], 3), np.uint8)
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(pixels).save(path, exif=exif)
    with Image.open(path) as image:
        return {"stored": pixels, "displayed": np.asarray(ImageOps.exif_transpose(image))}


# ---- COCO ----


def make_document(images=({},), annotation=None, category=None):
    """Returns annotations with one box on each image; the arguments override members."""
    images = [{"id": n, "file_name": f"images/{n}.png"} | image for n, image in enumerate(images)]
    common = {"category_id": 3, "bbox": [2, 4, 8, 4]}
    return {
        "images": images,
        "annotations": [{"image_id": i["id"]} | common | (annotation or {}) for i in images],
        "categories": [{"id": 3, "name": "cat"} | (category or {})],
    }


def pack_coco(document, *arguments, out="out/train"):
    Path("instances.json").write_text(json.dumps(document))
    return run_pack("coco", "instances.json", out, *arguments)


def read_coco(pipeline="object_detection"):
    params = {"image_size": 32, "box_unit": "pixel"}
    (batch,) = headrace.Loader(
        pipeline, mode="eval", files="out/train-*", batch_size=16, params=params
    )
    return batch


def assert_coco_images(expected_images):
    detections, tokens = read_coco(), read_coco("coco")
    assert len(detections["image"]) == len(expected_images)
    np.testing.assert_allclose(detections["bbox"][:, 0], [BOX] * len(expected_images), atol=1e-4)
    np.testing.assert_allclose(tokens["bbox"][:, 0, [1, 0, 3, 2]] * 32, detections["bbox"][:, 0])
    for row, expected in enumerate(expected_images):
        height, width = expected.shape[:2]
        assert detections["orig_image_size"][row].tolist() == [height, width]
        for batch in (detections, tokens):
            np.testing.assert_allclose(
                batch["image"][row, :height, :width] * 255, expected, atol=0.01
            )


@needs_coco
@pytest.mark.parametrize("frame", ["stored", "displayed"])
def test_coco_annotated_size_selects_orientation(frame):
    pixels = [write_image(f"images/{n}.png", n + 5)[frame] for n in range(4)]
    height, width = pixels[0].shape[:2]
    sizes = [{"width": width, "height": height}] * 2 + [{"width": width}, {"height": height}]
    assert pack_coco(make_document(sizes)) == ""
    assert_coco_images(pixels)
    assert pack_coco(make_document(sizes), "orientation=stored") == ""
    assert_coco_images(pixels)


@needs_coco
@pytest.mark.parametrize("frame", ["stored", "displayed"])
@pytest.mark.parametrize(
    ("size", "members"), [((32, 16), {}), ((32, 32), {"width": 32, "height": 32})]
)
def test_coco_ambiguous_size_requires_orientation(frame, size, members):
    pixels = [write_image(f"images/{n - 1}.png", n, size)[frame] for n in ORIENTATIONS]
    document = make_document([members] * 8)
    error = pack_coco(document)
    assert "orientation=stored or orientation=displayed" in error
    assert "7 bad" in error
    assert pack_coco(document, f"orientation={frame}") == ""
    assert_coco_images(pixels)


@needs_coco
def test_coco_record_boxes_refer_to_stored_pixels():
    pixels = write_image("images/0.png", 6)
    assert pack_coco(make_document([{"width": 16, "height": 32}])) == ""
    record = headrace.records("out/train-*")[0]
    left, top, right, bottom = (
        int(record[f"image/object/bbox/{name}"][0]) for name in ("xmin", "ymin", "xmax", "ymax")
    )
    expected = pixels["displayed"][4:8, 2:10]
    np.testing.assert_array_equal(np.rot90(pixels["stored"][top:bottom, left:right], -1), expected)


@needs_coco
@pytest.mark.parametrize(
    ("image", "annotation", "category", "expected_id", "expected_label"),
    [
        ({"id": "007"}, {}, {}, b"007", 3),
        ({"id": 2**62 + 1}, {"image_id": str(2**62 + 1)}, {}, b"%d" % (2**62 + 1), 3),
        ({}, {"category_id": 2**32 - 1}, {"id": 2**32 - 1}, b"0", 2**32 - 1),
        ({}, {"category_id": "feline"}, {"id": "feline"}, b"0", 1),
        ({"width": "32"}, {"category_id": "3", "bbox": ["2", "4.0", "8e0", 4]}, {}, b"0", 3),
        ({"height": np.nan}, {"area": np.nan, "note": ['"NaN\\', -np.inf, "\0"]}, {}, b"0", 3),
        ({"file_name": None, "coco_url": "http://example.invalid/images/0.png"}, {}, {}, b"0", 3),
        ({"file_name": "images\\0.png"}, {}, {}, b"0", 3),
        ({"file_name": "C:\\Users\\me\\images\\0.png"}, {}, {}, b"0", 3),
        ({"file_name": "/absent/data/images/0.png"}, {}, {}, b"0", 3),
    ],
)
def test_coco_dialects(image, annotation, category, expected_id, expected_label):
    write_image("images/0.png")
    assert pack_coco(make_document([image], annotation, category)) == ""
    batch = read_coco()
    assert batch["bbox"].tolist() == [[BOX]]
    assert batch["area"].tolist() == [[32]]
    assert batch["image/id"].tolist() == [expected_id]
    assert batch["label"].tolist() == [[expected_label]]


@needs_coco
def test_coco_absolute_paths():
    expected = write_image("elsewhere/a/1.png")["stored"]
    assert pack_coco(make_document([{"file_name": str(Path("elsewhere/a/1.png").resolve())}])) == ""
    assert_coco_images([expected])
    write_image("1.png")
    document = make_document([{"file_name": f"/absent/{name}/1.png"} for name in "ab"])
    assert "/absent/a/1.png: is missing" in pack_coco(document, "images=.")


@needs_coco
def test_coco_without_categories():
    write_image("images/0.png")
    document = make_document()
    del document["categories"]
    assert pack_coco(document) == ""
    assert read_coco()["label"].tolist() == [[3]]
    assert pack_coco({"images": document["images"]}) == ""
    assert read_coco()["num_boxes"].tolist() == [0]
    assert not Path("out/train.label_map.pbtxt").exists()


@needs_coco
def test_coco_generated_labels_agree_between_splits():
    write_image("images/0.png")
    document = make_document(annotation={"category_id": "dog"}, category={"id": "dog"})
    complete = document | {"categories": [*document["categories"], {"id": "ant"}]}
    assert pack_coco(complete) == ""
    assert read_coco()["label"].tolist() == [[2]]
    assert "train.label_map.pbtxt" in pack_coco(document, out="out/val")
    assert pack_coco(complete, out="out/val") == ""


@needs_coco
@pytest.mark.parametrize(
    ("members", "expected_ids"),
    [
        ({"category_id": 9}, [b"1"]),
        ({"bbox": [1, 2, np.nan, 4]}, [b"1"]),
        ({"bbox": []}, [b"1"]),
        ({"iscrowd": "no"}, [b"1"]),
        ({"image_id": 5}, [b"0", b"1"]),
    ],
)
def test_coco_skip_omits_image_of_invalid_annotation(members, expected_ids):
    write_image("images/0.png")
    write_image("images/1.png")
    document = make_document([{}, {}])
    document["annotations"].append(document["annotations"][0] | members)
    error = pack_coco(document)
    assert "annotations[2]" in error
    assert "on_error=skip" in error
    assert pack_coco(document, "on_error=skip") == ""
    assert read_coco()["image/id"].tolist() == expected_ids


# ---- VOC ----


def make_object(name="cat"):
    corners = zip(("xmin", "ymin", "xmax", "ymax"), BOX, strict=True)
    box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in corners)
    return f"<object><name>{name}</name><bndbox>{box}</bndbox></object>"


def write_xml(path, content, size=None, prolog="", encoding="utf-8"):
    if size:
        content += f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    Path(path).write_text(f"{prolog}<annotation>{content}</annotation>", encoding)


def pack_voc(*arguments, classes="cat\n"):
    Path("classes.txt").write_text(classes)
    return run_pack("detection", "videos", "out/train", "classes=classes.txt", *arguments)


def read_voc():
    params = {"image_size": 32, "sequence_length": 1, "mean": 0, "filter": "antialias"}
    (batch,) = headrace.Loader("detection", mode="eval", files="out/train-*", params=params)
    return batch


def assert_voc_images(expected_images, scale=1):
    batch = read_voc()
    assert len(batch["images"]) == len(expected_images)
    for row, pixels in enumerate(expected_images):
        expected = Image.fromarray(pixels).resize((32, 32), Image.Resampling.BILINEAR)
        np.testing.assert_allclose(batch["images"][row, 0], expected, atol=1)
        expected_box = np.array(BOX) * 32 / np.tile(pixels.shape[1::-1], 2) / scale
        np.testing.assert_allclose(batch["boxes"][row, 0, 0, [1, 0, 3, 2]], expected_box, atol=1e-4)


@needs_voc
@pytest.mark.parametrize("frame", ["stored", "displayed"])
@pytest.mark.parametrize("scale", [1, 3])
def test_voc_annotated_size_selects_orientation(frame, scale):
    pixels = [write_image(f"videos/{n}/0.png", n)[frame] for n in range(5, 9)]
    for n in range(5, 9):
        write_xml(f"videos/{n}/0.xml", make_object(), [s * scale for s in pixels[0].shape[1::-1]])
    assert pack_voc() == ""
    assert_voc_images(pixels, scale)


@needs_voc
@pytest.mark.parametrize("frame", ["stored", "displayed"])
@pytest.mark.parametrize(("size", "annotated_size"), [((32, 16), None), ((32, 32), (32, 32))])
def test_voc_ambiguous_size_requires_orientation(frame, size, annotated_size):
    pixels = [write_image(f"videos/{n}/0.png", n, size)[frame] for n in ORIENTATIONS]
    for n in ORIENTATIONS:
        write_xml(f"videos/{n}/0.xml", make_object(), annotated_size)
    assert "orientation=stored or orientation=displayed" in pack_voc()
    assert pack_voc(f"orientation={frame}") == ""
    assert_voc_images(pixels)


@needs_voc
def test_voc_record_has_one_orientation():
    pixels = [write_image(f"videos/a/{n}.png", n)["displayed"] for n in (1, 3)]
    for n in (1, 3):
        write_xml(f"videos/a/{n}.xml", make_object())
    assert "window=1" in pack_voc("orientation=displayed")
    assert pack_voc("orientation=displayed", "window=1") == ""
    assert_voc_images(pixels)


@needs_voc
def test_voc_wrapped_objects():
    write_image("videos/a/0.png")
    write_xml("videos/a/0.xml", f"<objects>{make_object() * 2}</objects>{make_object()}")
    assert pack_voc() == ""
    assert read_voc()["classes"][0, 0, :4, 0].tolist() == [0, 0, 0, -1]
    write_xml("videos/a/0.xml", make_object().replace("object>", "item>"))
    assert "<bndbox> is in <item>" in pack_voc()


@needs_voc
@pytest.mark.parametrize(
    ("encoding", "name"),
    [("ISO-8859-2", "żubr"), ("GBK", "狗"), ("Shift_JIS", "犬"), ("UTF-16", "é")],
)
def test_voc_declared_encoding(encoding, name):
    write_image("videos/a/0.png")
    prolog = f'<?xml version="1.0" encoding="{encoding}"?>'
    write_xml("videos/a/0.xml", make_object(name), prolog=prolog, encoding=encoding)
    assert pack_voc(classes=f"cat\n{name}\n") == ""
    assert read_voc()["classes"][0, 0, 0] == 1


@needs_voc
def test_voc_external_entity_is_not_loaded():
    write_image("videos/a/0.png")
    Path("name.txt").write_text("cat")
    prolog = f'<!DOCTYPE annotation [<!ENTITY pet SYSTEM "{Path("name.txt").resolve()}">]>'
    write_xml("videos/a/0.xml", make_object("&pet;"), prolog=prolog)
    assert "&pet; is not expanded" in pack_voc()


@needs_voc
def test_voc_class_list_comment_and_header():
    write_image("videos/a/0.png")
    write_xml("videos/a/0.xml", make_object())
    assert pack_voc(classes="# pets\ndog\n  # more\ncat\n") == ""
    assert read_voc()["classes"][0, 0, 0] == 1
    assert "looks like a header" in pack_voc(classes="Name\ncat\n")
    write_xml("videos/a/0.xml", make_object("label"))
    assert pack_voc(classes="label\ncat\n") == ""
    assert read_voc()["classes"][0, 0, 0] == 0
