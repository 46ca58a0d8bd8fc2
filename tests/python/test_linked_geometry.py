"""Painted boxes, masks and keypoints stay on their objects through random lists of stages."""

import io

import numpy as np
import pytest
from PIL import Image

import headrace

HEIGHT, WIDTH, CELL = 96, 144, 48
RECORD_COUNT = 6
IGNORE = 255
# In pixels. Each resampling may move an edge by half a pixel, which later stages may enlarge.
TOLERANCE = 3

ALIGNED_STAGES = [
    "random_flip",
    {"random_flip": {"vertical": True}},
    {"resize": {"size": [110, 120]}},
    {"scale_jitter": {"size": 144, "scale": [0.7, 1.3], "filter": "antialias"}},
    {"random_crop": {"size": [80, 100]}},
    {"center_crop": {"size": [100, 90]}},
    {"random_square_crop": {"side": [0.8, 1]}},
    {"random_resized_crop": {"size": 96, "area": [0.6, 1]}},
    {"pad_image": {"margin": 7}},
    {"letterbox": {"size": [128, 112]}},
    {"mosaic": {"size": 160}},
    {"mosaic": {"size": [140, 170], "p": 0.5}},
    {"random_affine": {"translate": 0.2, "scale": [0.8, 1.2]}},
    "filter_boxes",
]
# After these, a box is the bounds of its corners, and so may be larger than its object.
ROTATING_STAGES = [
    {"random_rotate": {"degrees": [-180, 180], "fill": 0}},
    {"random_affine": {"degrees": 40, "shear": 10, "scale": [0.8, 1.2], "size": [110, 130]}},
    {"random_perspective": {"distortion_scale": 0.3, "p": 1}},
]
BOX_FORMATS = {
    "xyxy": lambda x, y, w, h: [x, y, x + w, y + h],
    "yxyx": lambda x, y, w, h: [y, x, y + h, x + w],
    "xywh": lambda x, y, w, h: [x, y, w, h],
    "cxcywh": lambda x, y, w, h: [x + w / 2, y + h / 2, w, h],
}


def encode_png(pixels):
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, "PNG", compress_level=1)
    return out.getvalue()


def get_color(label):
    return [6 * label, 255 - 6 * label, 255]


def paint_record(rng, index, box_format, unit):
    """Record i has i rectangles, each in its own cell and with a label of its own."""
    image, classes = np.zeros((HEIGHT, WIDTH, 3), np.uint8), np.zeros((HEIGHT, WIDTH), np.uint8)
    scale = np.array([WIDTH, HEIGHT] if unit == "fraction" else [1, 1])
    labels, boxes, keypoints = [], [], []
    for cell in rng.permutation(6)[:index]:
        corner = np.array([cell % 3, cell // 3]) * CELL + rng.integers(0, 8, 2)
        (x, y), (w, h) = corner, rng.integers(30, 40, 2)
        labels.append(int(1 + 6 * index + cell))
        image[y : y + h, x : x + w], classes[y : y + h, x : x + w] = (
            get_color(labels[-1]),
            labels[-1],
        )
        boxes.append(BOX_FORMATS[box_format](*corner / scale, *(w, h) / scale))
        # A nose and two eyes, which are in clockwise order on the screen. The last is unlabelled.
        points = (
            corner + np.array([[0.5, 0.7], [0.3, 0.3], [0.7, 0.3], [0.5, 0.5]]) * (w, h)
        ) / scale
        keypoints.append(np.column_stack([points, [2, 2, 1, 0]]))
    objects = {
        "label": labels,
        "label_copy": labels,
        "masks": [encode_png(np.uint8(classes == label)) for label in labels],
        "boxes": np.float32(boxes).ravel(),
        "keypoints": np.float32(keypoints).ravel(),
    }
    return {"image": encode_png(image), "classes": encode_png(classes)} | (
        objects if labels else {}
    )


def read_samples(path, box_format, unit, stages, seed):
    features = {name: {"type": "bytes"} for name in ("image", "classes")}
    features |= {name: {"type": "int64", "shape": [-1]} for name in ("label", "label_copy")}
    features["masks"] = {"type": "bytes", "shape": [-1]}
    features["boxes"] = {"type": "float32", "shape": [-1, 4]}
    features["keypoints"] = {"type": "float32", "shape": [-1, 4, 3]}
    stages = [
        "decode_image",
        {"decode_image": {"from": "classes", "channels": 1, "values": True}},
        {"attach_mask": {"field": "classes", "fill": IGNORE}},
        {
            "attach_boxes": {
                "format": box_format,
                "unit": unit,
                "labels": "label",
                "also": "label_copy",
            }
        },
        {"decode_masks": {"boxes": "boxes"}},
        {"attach_keypoints": {"unit": unit, "flip_pairs": [[1, 2]], "boxes": "boxes"}},
        *stages,
        "filter_boxes",
        {"convert_boxes": {"format": "xyxy", "unit": "pixel"}},
    ]
    config = {"files": str(path), "features": features, "stages": stages}
    with headrace.Loader(config, mode="train", batch_size=1, seed=seed) as loader:
        return [{name: array[0] for name, array in batch.items()} for batch in loader]


def erode(mask):
    """The pixels that are at least TOLERANCE inside `mask`."""
    for axis in 0, 1:
        padded = np.pad(mask, [(TOLERANCE,) * 2 if a == axis else (0, 0) for a in (0, 1)])
        mask = np.lib.stride_tricks.sliding_window_view(padded, 2 * TOLERANCE + 1, axis).all(-1)
    return mask


def check_box(box, mask, is_tight):
    assert box[2] > box[0]
    assert box[3] > box[1]
    rows, columns = np.nonzero(mask)
    if rows.size == 0:
        assert not is_tight or min(box[2:] - box[:2]) < TOLERANCE
        return
    margins = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) - box
    margins *= [1, 1, -1, -1]
    assert margins.min() >= -TOLERANCE
    assert not is_tight or margins.max() <= TOLERANCE


def check_keypoints(points, mask):
    """Returns how many are visible."""
    is_visible = points[:, 2] > 0
    assert not points[~is_visible].any()
    assert not is_visible[3]
    for x, y, _ in points[is_visible]:
        assert 0 <= x <= mask.shape[1] + 1e-3
        assert 0 <= y <= mask.shape[0] + 1e-3
        top, left = max(int(y) - TOLERANCE, 0), max(int(x) - TOLERANCE, 0)
        assert mask[top : int(y) + TOLERANCE, left : int(x) + TOLERANCE].any()
    if is_visible[:3].all():
        assert np.linalg.det(points[1:3, :2] - points[0, :2]) > 0
        assert sorted(points[1:3, 2]) == [1, 2]
    return is_visible.sum()


@pytest.mark.parametrize("seed", range(100))
def test_annotations_stay_on_their_objects(tmp_path, seed):
    rng = np.random.default_rng(seed)
    box_format, unit = list(BOX_FORMATS)[seed % 4], ["pixel", "fraction"][seed // 4 % 2]
    choices = ALIGNED_STAGES + (2 * ROTATING_STAGES if seed % 3 else [])
    stages = [choices[i] for i in rng.integers(len(choices), size=rng.integers(1, 5))]
    is_tight = not any(stage in ROTATING_STAGES for stage in stages)
    with headrace.Writer(tmp_path / "painted") as writer:
        for index in range(RECORD_COUNT):
            writer.write(paint_record(rng, index, box_format, unit))

    painted_count = keypoint_count = 0
    for sample in read_samples(tmp_path / "painted", box_format, unit, stages, seed):
        classes, masks = sample["classes"][..., 0], sample["masks"][..., 0] == 1
        np.testing.assert_array_equal(sample["label"], sample["label_copy"])
        assert not erode((classes > 0) & (classes != IGNORE) & ~masks.any(0)).any()
        sides = [*classes.shape[::-1], 1] if unit == "fraction" else 1
        objects = sample["label"], sample["boxes"], masks, sample["keypoints"] * sides
        for label, box, mask, points in zip(*objects, strict=True):
            assert (classes[mask] == label).all()
            interior = sample["image"][erode(mask)]
            assert np.abs(interior - get_color(label)).max(initial=0) <= 8
            painted_count += len(interior)
            check_box(box, mask, is_tight)
            keypoint_count += check_keypoints(points, mask)
    assert painted_count > 1000
    assert keypoint_count > 3


def open_boxes(path, boxes, *stages, **attach_options):
    with headrace.Writer(path) as writer:
        image = encode_png(np.zeros((HEIGHT, WIDTH, 3), np.uint8))
        writer.write({"image": image, "boxes": np.float32(boxes).ravel(), "label": [0, 1, 2, 3]})
    features = {
        "image": {"type": "bytes"},
        "boxes": {"type": "float32", "shape": [-1, 4]},
        "label": {"type": "int64", "shape": [-1]},
    }
    attach = {"format": "xywh", "unit": "pixel", "labels": "label"} | attach_options
    stages = ["decode_image", {"attach_boxes": attach}, *stages]
    return headrace.Loader(
        files=str(path), features=features, stages=stages, mode="eval", batch_size=1
    )


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({}, [0, 1, 2]),
        ({"min_size": 2}, [0, 2]),
        ({"max_aspect_ratio": 10}, [0, 2]),
        ({"min_visibility": 0.3}, [0, 1]),
    ],
)
def test_filter_boxes(tmp_path, options, labels):
    boxes = [[30, 10, 20, 20], [30, 10, 2, 40], [9, 10, 20, 20], [0, 0, 24, 24]]
    stages = "center_crop", {"filter_boxes": options}
    (batch,) = open_boxes(tmp_path / "boxes", boxes, *stages, visibility="visible")
    assert batch["label"][0].tolist() == labels
    assert batch["visible"][0].tolist() == [[1, 1, 0.25][label] for label in labels]


def test_filter_boxes_reports_what_it_lacks(tmp_path):
    with pytest.raises(headrace.Error, match="label: has 4 entries for 1 boxes"):
        list(open_boxes(tmp_path / "one", [[1, 1, 5, 5]], "filter_boxes"))
    with pytest.raises(headrace.Error, match="give attach_boxes a field name as `visibility`"):
        open_boxes(tmp_path / "two", [[1, 1, 5, 5]], {"filter_boxes": {"min_visibility": 0.5}})
