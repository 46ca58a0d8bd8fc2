"""The detection pipeline, against TensorFlow's pixels and a brute-force comparison of all pairs."""

import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from image_utils import (
    compute_max_error,
    encode_image,
    have_same_distribution,
    load_epoch,
    make_test_image,
)

import headrace

DEFAULTS = {
    "image_size": 229,
    "min_level": 3,
    "max_level": 5,
    "num_scales": 2,
    "aspect_ratios": [[1, 1], [1.4, 0.7], [0.7, 1.4]],
    "anchor_scale": 3,
    "match_threshold": 0.5,
}
TINY_IMAGE = encode_image(np.zeros((2, 2, 3)))
F = np.float32


def write_videos(path, videos):
    """Writes (frames, boxes, labels) with TensorFlow. A frame without objects has no list."""
    with tf.io.TFRecordWriter(str(path)) as writer:
        for frames, boxes, labels in videos:
            record = tf.train.SequenceExample()
            record.context.feature["length"].int64_list.value.append(len(frames))
            lists = record.feature_lists.feature_list
            for frame, corners, classes in zip(frames, boxes, labels, strict=True):
                lists["images"].feature.add().bytes_list.value.append(frame)
                floats, integers = (lists[k].feature.add() for k in ("anno/bboxes", "anno/label"))
                if len(classes):
                    floats.float_list.value.extend(np.ravel(corners))
                    integers.int64_list.value.extend(classes)
            writer.write(record.SerializeToString())
    return path


def make_empty_video(length):
    return [TINY_IMAGE] * length, [[]] * length, [[]] * length


def make_anchors(p, height, width):
    coarsest = 2 ** p["max_level"]
    rows = []
    for level in range(p["min_level"], p["max_level"] + 1):
        s = 2**level
        sides = [p["anchor_scale"] * s * 2 ** (z / p["num_scales"]) for z in range(p["num_scales"])]
        halves = [(b * ay / 2, b * ax / 2) for b in sides for ax, ay in p["aspect_ratios"]]
        for y in np.arange(s / 2, height // coarsest * coarsest, s):
            for x in np.arange(s / 2, width // coarsest * coarsest, s):
                rows += [(y - h, x - w, y + h, x + w) for h, w in halves]
    return F(rows)


def clamp_and_filter_boxes(boxes, labels, size):
    boxes, labels = np.clip(F(boxes).reshape(-1, 4) * F(size), 0, size - 1), np.int64(labels)
    kept = (labels > 0) & (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    return boxes[kept], labels[kept] - 1


def match_all_pairs(anchors, boxes, classes, threshold):
    """Class and box targets, in float32 throughout."""
    if not len(boxes):
        return np.full(len(anchors), -1), np.zeros_like(anchors)
    (y0, x0, y1, x1), (p0, q0, p1, q1) = boxes.T[..., None], anchors.T
    intersection = np.maximum(0, np.minimum(y1, p1) - np.maximum(y0, p0))
    intersection *= np.maximum(0, np.minimum(x1, q1) - np.maximum(x0, q0))
    iou = intersection / (((y1 - y0) * (x1 - x0) + (p1 - p0) * (q1 - q0)) - intersection)
    assert iou.dtype == F
    box_index = np.where(iou.max(0) >= F(threshold), iou.argmax(0), -1)
    for box in reversed(range(len(boxes))):
        box_index[iou[box].argmax()] = box

    def get_center_and_size(corners):
        size = corners[:, 2:] - corners[:, :2]
        return corners[:, :2] + size / 2, size + F(1e-8)

    (centre, size), (anchor_centre, anchor_size) = map(
        get_center_and_size, (boxes[box_index], anchors)
    )
    offsets = np.hstack([(centre - anchor_centre) / anchor_size, np.log(size / anchor_size)])
    return np.where(box_index >= 0, classes[box_index], -1), offsets * (box_index >= 0)[:, None]


def flatten_targets(batch, p, frames):
    levels = range(p["min_level"], p["max_level"] + 1)
    return [
        np.concatenate([batch[f"{name}/{n}"].reshape(frames, -1, *tail) for n in levels], 1)
        for name, tail in (("cls_targets", ()), ("box_targets", (4,)))
    ]


def make_edge_case_boxes(rng, size):
    """Of all sizes; some on the anchors' lattice, repeated, empty, inverted or outside."""
    count = rng.integers(0, 9)
    centres, sides = rng.uniform(-0.1, 1.1, (count, 2)), 10 ** rng.uniform(-2.5, 0.1, (count, 2))
    sides[::2, 1] = sides[::2, 0] * rng.uniform(0.5, 2)
    sides[rng.random(count) < 0.05] *= rng.choice([-1, 0, 1e-4])
    boxes = np.hstack([centres - sides / 2, centres + sides / 2])
    on_lattice = rng.random(count) < 0.3
    boxes[on_lattice] = np.round(boxes[on_lattice] * size / 4) * 4 / size
    if count and rng.random() < 0.2:
        boxes[-1] = boxes[0] + rng.choice([0, 1e-3])
    return boxes


def test_reference_anchor_values():
    anchors = make_anchors(DEFAULTS, 229, 229)
    assert len(anchors) == 6174
    expected = F([(-8, -8, 16, 16), (-4.4, -12.8, 12.4, 20.8), (-8, 0, 16, 24)])
    assert np.array_equal(anchors[[0, 1, 6]], expected)


@pytest.mark.parametrize(
    ("frames", "params"),
    [
        (1000, {}),
        (200, {"image_size": 128, "max_level": 7, "num_scales": 3, "anchor_scale": 4}),
        (200, {"image_size": 95, "anchor_scale": 0.3, "match_threshold": 0.05}),
        (
            200,
            {"image_size": 64, "min_level": 1, "aspect_ratios": [[8, 0.1]], "match_threshold": 1},
        ),
    ],
)
def test_targets_match_all_pairs_reference(tmp_path, frames, params):
    p, rng = DEFAULTS | params, np.random.default_rng(frames)
    size = p["image_size"]
    boxes = [make_edge_case_boxes(rng, size) for _ in range(frames)]
    labels = [rng.integers(0, 31, len(each)) for each in boxes]
    videos = [
        ([TINY_IMAGE] * 10, boxes[i : i + 10], labels[i : i + 10]) for i in range(0, frames, 10)
    ]
    files, anchors = write_videos(tmp_path / "data", videos), make_anchors(p, size, size)
    params = params | {"sequence_length": 10}
    frame_index = 0
    for batch in headrace.Loader(
        "detection", mode="eval", files=files, batch_size=1, params=params
    ):
        for i, (cls, offsets) in enumerate(zip(*flatten_targets(batch, p, 10), strict=True)):
            kept, classes = clamp_and_filter_boxes(boxes[frame_index], labels[frame_index], size)
            expected_cls, expected_offsets = match_all_pairs(
                anchors, kept, classes, p["match_threshold"]
            )
            assert np.array_equal(cls, expected_cls)
            assert compute_max_error(offsets, expected_offsets) <= 1e-5
            assert batch["num_positives"][0, i] == (expected_cls >= 0).sum()
            rows = np.hstack([batch["boxes"][0, i], batch["classes"][0, i]])
            assert np.array_equal(rows[: len(kept)], np.column_stack([kept, classes]))
            assert (rows[len(kept) :] == -1).all()
            frame_index += 1
    assert frame_index == frames


def get_test_clips():
    synthetic = [
        [encode_image(make_test_image(i, *size), "JPEG", mode, quality=90) for i in range(3)]
        for size, mode in [((362, 484), None), ((97, 130), None), ((240, 201), "L")]
    ]
    directory = os.environ.get("HEADRACE_TEST_DATA")
    real = [
        tf.io.gfile.glob(f"{directory}/video/{name}/*.jpg")
        for name in ("box", "vtest")
        if directory
    ]
    return synthetic + [[tf.io.read_file(p).numpy() for p in sorted(paths)[:3]] for paths in real]


def preprocess_in_tensorflow(frames, dct="INTEGER_ACCURATE", half_pixel=False, flip=False):
    clip = np.stack([tf.io.decode_jpeg(f, channels=3, dct_method=dct) for f in frames])
    clip = (clip[:, :, ::-1] if flip else clip) - F([123, 117, 104])
    resized = tf.raw_ops.ResizeBilinear(images=clip, size=[229, 229], half_pixel_centers=half_pixel)
    return resized.numpy()


@pytest.mark.parametrize(
    ("params", "options"),
    [({}, {}), ({"dct": "fast"}, {"dct": ""}), ({"filter": "bilinear"}, {"half_pixel": True})],
)
def test_pixels_match_tensorflow(tmp_path, params, options):
    clips = get_test_clips()
    files = write_videos(
        tmp_path / "data", [(frames, *make_empty_video(3)[1:]) for frames in clips]
    )
    actual = load_epoch(
        "detection", mode="eval", files=files, params=params | {"sequence_length": 3}
    )
    assert (
        compute_max_error(actual["images"], [preprocess_in_tensorflow(f, **options) for f in clips])
        <= 1
    )


def test_flip_applies_to_all_frames_and_boxes(tmp_path):
    frames, box = get_test_clips()[0][:2], F([0.1, 0.2, 0.6, 0.45])
    files = write_videos(tmp_path / "data", [(frames, [[box]] * 2, [[1]] * 2)] * 24)
    params = {"random_flip": True}
    actual = load_epoch("detection", mode="train", files=files, batch_size=24, params=params)
    flipped = actual["boxes"][:, 0, 0, 1] > 100
    assert 4 < flipped.sum() < 20
    for flip, expected in enumerate([box, F([box[0], 1 - box[3], box[2], 1 - box[1]])]):
        assert (actual["boxes"][flipped == flip, :, 0] == expected * F(229)).all()
        pixels = preprocess_in_tensorflow(frames, flip=flip)
        assert np.abs(actual["images"][flipped == flip] - pixels).max() <= 1
    assert (
        load_epoch("detection", mode="eval", files=files, params=params)["boxes"][..., 1] < 100
    ).all()


def test_clip_starts_are_uniform_and_short_clips_are_padded(tmp_path):
    files = write_videos(tmp_path / "data", [make_empty_video(12)] * 1024)
    params = {"sequence_length": 5, "image_size": 8, "max_level": 3}
    actual = load_epoch("detection", mode="train", files=files, params=params)
    starts = actual["frame_numbers"][:, 0]
    assert set(starts) == set(range(10))
    assert have_same_distribution(starts, np.arange(1000) % 10)
    assert np.array_equal(actual["example_length"][:, 0], np.minimum(5, 12 - starts))
    assert np.array_equal(actual["loss_masks"], np.arange(5) < actual["example_length"])
    fixed = load_epoch("detection", mode="eval", files=files, batch_size=100, params=params)
    assert np.array_equal(fixed["record"], np.arange(1024))
    assert (fixed["frame_numbers"] == np.arange(5)).all()


def test_state_resumes_with_other_batch_size_and_sequence_length(tmp_path):
    files = write_videos(tmp_path / "data", [make_empty_video(21)] * 248)

    def stage(number):
        params = {"sequence_length": 2 << number, "image_size": 32}
        return headrace.Loader(
            "detection", mode="train", files=files, batch_size=64 >> number, params=params
        )

    state, records = None, []
    for number in range(5):
        loader = stage(number)
        if state:
            loader.load_state_dict(state)
        batches = iter(loader)
        for batch in next(batches), next(batches):
            assert batch["images"].shape[:2] == (64 >> number, 2 << number)
            records += list(batch["record"])
        state = loader.state_dict()
    assert records == [record for batch in stage(4) for record in batch["record"]]
    assert sorted(records) == list(range(248))


SERENGETI = """
mode: eval
features:
  image/encoded: {type: bytes, sequence: true, name: images}
  region/bbox/ymin: {type: float32, shape: [-1], sequence: true, name: ymin}
  region/bbox/xmin: {type: float32, shape: [-1], sequence: true, name: xmin}
  region/bbox/ymax: {type: float32, shape: [-1], sequence: true, name: ymax}
  region/bbox/xmax: {type: float32, shape: [-1], sequence: true, name: xmax}
  region/label/index: {type: int64, shape: [-1], sequence: true, name: labels}
stages:
  - choose_clip: {sequence_length: 12}
  - decode_image: {from: images}
  - attach_boxes: {from: [ymin, xmin, ymax, xmax], image: images}
  - resize: {field: images, size: [384, 512]}
  - pick_frames: {field: images, indices: frame_numbers, also: labels}
  - pad_objects
  - anchor_targets
"""


def test_snapshot_serengeti_from_a_config_alone(tmp_path, real_data):
    path = real_data / "records" / "snapshot_serengeti_sequence_examples.record"
    (tmp_path / "clips.yaml").write_text(SERENGETI)
    actual = load_epoch(tmp_path / "clips.yaml", files=path)
    assert actual["images"].shape == (1, 12, 384, 512, 3)

    record = tf.train.SequenceExample.FromString(next(iter(tf.data.TFRecordDataset(path))).numpy())
    lists = record.feature_lists.feature_list
    anchors, box_count = make_anchors(DEFAULTS, 384, 512), 0
    for i, cls in enumerate(flatten_targets(actual, DEFAULTS, 12)[0][:10]):
        sides = [lists[f"region/bbox/{k}"].feature[i] for k in ("ymin", "xmin", "ymax", "xmax")]
        boxes = F([side.float_list.value for side in sides]).T * F([384, 512] * 2)
        boxes = np.minimum(boxes, F([383, 511] * 2))
        classes = np.int64(lists["region/label/index"].feature[i].int64_list.value) - 1
        assert np.array_equal(actual["boxes"][0, i, : len(boxes)], boxes)
        assert np.array_equal(cls, match_all_pairs(anchors, boxes, classes, 0.5)[0])
        box_count += len(boxes)
    assert box_count > 0


def test_anchors_after_coco(tmp_path):
    if not (Path(__file__).parents[2] / "plugins" / "pix2seq_base").exists():
        pytest.skip("the pipeline coco is not built")
    corners = {"ymin": [9.0, 40.0], "xmin": [5.0, 60.0], "ymax": [50.0, 80.0], "xmax": [70.0, 99.0]}
    record = {f"image/object/bbox/{key}": values for key, values in corners.items()} | {
        "image/encoded": encode_image(make_test_image(0, 90, 120), "JPEG"),
        "image/source_id": "1",
        "image/object/class/label": [1, 7],
        "image/object/area": [1.0, 1.0],
        "image/object/is_crowd": [0, 0],
    }
    with headrace.Writer(tmp_path / "data") as writer:
        for _ in range(4):
            writer.write(record)
    stage = {"anchor_targets": {"boxes": "bbox", "classes": "label", "label_offset": 1}}
    actual = load_epoch("coco", mode="train", files=tmp_path / "data", batch_size=4, stages=[stage])
    anchors = make_anchors(DEFAULTS, 640, 640)
    rows = zip(actual["bbox"], actual["label"], *flatten_targets(actual, DEFAULTS, 4), strict=True)
    for boxes, labels, cls, offsets in rows:
        real = labels > 0
        expected_cls, expected_offsets = match_all_pairs(
            anchors, boxes[real] * F(640), labels[real] - 1, 0.5
        )
        assert np.array_equal(cls, expected_cls)
        assert compute_max_error(offsets, expected_offsets) <= 1e-5
    assert set(actual["cls_targets/5"].flat) == {-1, 0, 6}
