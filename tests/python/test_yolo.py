"""The pipeline `yolo`, on images whose objects are painted in the colours of their classes."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import headrace

COLOURS = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255]])
SIZES = [(96, 72), (60, 120), (200, 150), (48, 48)] * 4
UNCHANGED_COLOURS = {"hsv_h": 0, "hsv_s": 0, "hsv_v": 0}


def get_box(index):
    """x, y, width and height, in pixels."""
    width, height = SIZES[index]
    return [width // 6 + index % 5, height // 4, width // 2, height // 2 - index % 3]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("yolo")
    images, labels = root / "images/train", root / "labels/train"
    for directory in images, labels:
        directory.mkdir(parents=True)
    names = ["left_corner", "right_corner"]
    categories = [{"id": n, "name": "rgb"[n], "keypoints": names} for n in range(3)]
    coco = {"images": [], "annotations": [], "categories": categories}
    for index, (width, height) in enumerate(SIZES):
        x, y, w, h = get_box(index)
        pixels = np.zeros((height, width, 3), np.uint8)
        pixels[y : y + h, x : x + w] = COLOURS[index % 3]
        Image.fromarray(pixels).save(images / f"{index:02}.png")
        box = [(x + w / 2) / width, (y + h / 2) / height, w / width, h / height]
        (labels / f"{index:02}.txt").write_text(" ".join(map(str, [index % 3, *box])))
        name = f"train/{index:02}.png"
        coco["images"].append({"id": index, "file_name": name, "width": width, "height": height})
        polygon = [x, y, x + w, y, x + w, y + h, x, y + h]
        annotation = {"id": index, "image_id": index, "category_id": index % 3, "iscrowd": 0}
        annotation["keypoints"] = [x, y, 2, x + w, y, 2]
        coco["annotations"].append(annotation | {"bbox": [x, y, w, h], "segmentation": [polygon]})
    (root / "instances.json").write_text(json.dumps(coco))
    pack = [sys.executable, "-m", "headrace", "pack", "coco", root / "instances.json"]
    subprocess.run([*pack, root / "packed/train"], check=True, capture_output=True)
    return {"yolo": images, "coco": root / "instances.json", "packed": root / "packed/train*"}


def read_samples(files, mode="train", epoch_count=1, **params):
    params = {"image_size": 96, "box_format": "xyxy", "output_unit": "pixel"} | params
    with headrace.Loader("yolo", mode=mode, files=str(files), params=params) as loader:
        return [
            {name: array[row] for name, array in batch.items()}
            for _ in range(epoch_count)
            for batch in loader
            for row in range(len(batch["record"]))
        ]


def find_painted_pixels(image, label):
    return image[..., label].astype(int) - image[..., label - 1] > 127


@pytest.mark.parametrize("source", ["yolo", "coco", "packed"])
def test_boxes_cover_their_painted_objects(sources, source):
    samples = read_samples(sources[source], epoch_count=4, flipud=0.5, **UNCHANGED_COLOURS)
    assert max(sample["num_boxes"] for sample in samples) == 4
    for sample in samples:
        count = sample["num_boxes"]
        for box, label in zip(sample["bbox"][:count], sample["label"], strict=False):
            x0, y0, x1, y1 = np.rint(box).astype(int)
            painted = find_painted_pixels(sample["image"], label)
            assert min(box[2:] - box[:2]) > 2
            assert painted[y0 + 1 : y1 - 1, x0 + 1 : x1 - 1].all()
            around = painted[max(y0 - 3, 0) : y1 + 3, max(x0 - 3, 0) : x1 + 3]
            assert around.sum() <= (x1 - x0 + 2) * (y1 - y0 + 2)


def test_masks_follow_a_rotated_mosaic(sources):
    params = {"masks": True, "degrees": 30, "shear": 5, "distortion_scale": 0.3}
    for sample in read_samples(sources["coco"], **params, **UNCHANGED_COLOURS):
        count = sample["num_boxes"]
        for mask, label in zip(sample["masks"][:count], sample["label"], strict=False):
            inside = mask.reshape(96, 96) > 0
            misses = inside & ~find_painted_pixels(sample["image"], label)
            assert inside.any()
            assert misses.sum() <= 3 * np.sqrt(inside.sum())  # along the outline


def test_keypoints_stay_on_their_corners_and_swap_in_a_flip(sources):
    samples = read_samples(sources["coco"], epoch_count=2, keypoints=True)
    boxes = np.concatenate([sample["bbox"] for sample in samples])
    keypoints = np.concatenate([sample["keypoints"] for sample in samples])
    corners, is_visible = boxes[:, [[0, 1], [2, 1]]], keypoints[..., 2] > 0
    assert is_visible.sum() > 32
    assert np.allclose(keypoints[is_visible, :2], corners[is_visible], atol=1e-3)


def test_mosaics_stop_at_the_given_epoch(sources):
    samples = read_samples(sources["yolo"], epoch_count=2, mosaic_stop_epoch=1)
    counts = [sample["num_boxes"] for sample in samples]
    assert max(counts[:16]) > 1
    assert counts[16:] == [1] * 16


def test_evaluation_letterboxes_and_maps_boxes_back(sources):
    for index, sample in enumerate(read_samples(sources["yolo"], "eval")):
        width, height = SIZES[index]
        is_grey = (sample["image"] == 114).all(-1)
        assert (~is_grey).sum() == 96 * 96 * min(width, height) // max(width, height)
        assert np.array_equal(is_grey, is_grey[::-1, ::-1])
        x, y, w, h = get_box(index)
        corners = np.column_stack([sample["bbox"].reshape(2, 2), [1, 1]]) @ sample["to_source"].T
        assert np.allclose(corners.ravel(), [x, y, x + w, y + h], atol=1e-3)


def test_the_default_batch(sources):
    config = {"mode": "train", "files": str(sources["yolo"])}
    [batch] = headrace.Loader("yolo", **config, params={"image_size": [64, 96]})
    [planar] = headrace.Loader("yolo", **config, params={"image_size": [64, 96], "layout": "CHW"})
    assert set(batch) == {"image", "image/id", "bbox", "label", "num_boxes", "record"}
    assert (batch["image"].dtype, batch["image"].shape) == (np.uint8, (16, 64, 96, 3))
    assert np.array_equal(planar["image"], batch["image"].transpose(0, 3, 1, 2))
    centres, sizes = batch["bbox"][..., :2], batch["bbox"][..., 2:]
    assert (np.abs(centres - 0.5) + sizes / 2 <= 0.5 + 1e-6).all()
