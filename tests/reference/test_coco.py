"""The pipelines `coco` and `object_detection` against TensorFlow, and against synthetic images."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import headrace

COORDINATES = ("ymin", "xmin", "ymax", "xmax")
NOISE = -70


def encode_image(pixels, kind):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def make_record(image, boxes, labels, **others):
    objects = {f"bbox/{side}": np.float32(boxes)[:, i] for i, side in enumerate(COORDINATES)}
    objects |= {"class/label": labels, **others}
    per_object = {f"image/object/{key}": value for key, value in objects.items() if len(labels)}
    return {"image/encoded": image, "image/source_id": str(len(image)), **per_object}


def write_records(path, records):
    with headrace.Writer(path) as writer:
        for each in records:
            writer.write(each)
    return str(path)


def iterate_rows(loader, epochs=1):
    for _ in range(epochs):
        for batch in loader:
            for row in range(len(batch["record"])):
                yield {name: values[row] for name, values in batch.items()}


# ---- Evaluation ----


def compute_tokens(boxes, labels):
    bins = tf.cast(tf.clip_by_value(tf.round(boxes * 999), 0, 999), tf.int64) + 1000
    tokens = tf.concat([bins, labels[:, None] + 100], 1)
    return tf.reshape(tf.where(labels[:, None] == 0, tf.zeros_like(tokens), tokens), [-1]).numpy()


def evaluate_in_tensorflow(payload, canvas, rows):
    floats = [*(f"bbox/{side}" for side in COORDINATES), "area"]
    request = dict.fromkeys(floats, tf.float32) | {"class/label": tf.int64, "is_crowd": tf.int64}
    parsed = tf.io.parse_single_example(
        payload,
        {f"image/object/{key}": tf.io.VarLenFeature(dtype) for key, dtype in request.items()}
        | {
            key: tf.io.FixedLenFeature([], tf.string)
            for key in ("image/encoded", "image/source_id")
        },
    )
    objects = {key: parsed[f"image/object/{key}"].values for key in request}
    image = tf.image.convert_image_dtype(tf.io.decode_image(parsed["image/encoded"], 3), tf.float32)
    size = tf.cast(tf.shape(image)[:2], tf.float32)
    image = tf.image.resize(image, canvas, antialias=True, preserve_aspect_ratio=True)
    inner = tf.shape(image)[:2]
    boxes = tf.stack([objects[f"bbox/{side}"] for side in COORDINATES], 1) * tf.tile(1 / size, [2])
    boxes *= tf.tile(tf.cast(inner, tf.float32) / canvas, [2])

    def pad_rows(values):
        padding = tf.zeros([rows, *values.shape[1:]], values.dtype)
        return tf.concat([values, padding], 0)[:rows]

    return {
        "image": tf.image.pad_to_bounding_box(image - 0.3, 0, 0, *canvas) + 0.3,
        "image/id": tf.strings.to_number(parsed["image/source_id"], tf.int64),
        "bbox": pad_rows(boxes),
        "label": pad_rows(objects["class/label"]),
        "area": pad_rows(objects["area"]),
        "is_crowd": pad_rows(objects["is_crowd"] > 0),
        "orig_image_size": tf.cast(size, tf.int32),
        "unpadded_image_size": inner,
    }


def assert_evaluation_matches(files, canvas, rows):
    params = {"image_size": canvas, "max_instances_per_image": rows, "dct": "fast"}
    loader = headrace.Loader("coco", mode="eval", files=files, params=params)
    for actual, payload in zip(iterate_rows(loader), tf.data.TFRecordDataset(files), strict=True):
        for name, expected in evaluate_in_tensorflow(payload, canvas, rows).items():
            assert actual[name].dtype == expected.dtype.as_numpy_dtype
            tolerance = {"image": 1e-4, "bbox": 1e-6}.get(name, 0)
            np.testing.assert_allclose(actual[name], expected, 0, tolerance, err_msg=name)
        expected = compute_tokens(tf.constant(actual["bbox"]), tf.constant(actual["label"]))
        np.testing.assert_array_equal(actual["response"], expected)


def test_evaluation_matches_tensorflow(tmp_path):
    rng = np.random.default_rng(0)

    def make_random_record(count):
        size = rng.integers(9, 200, 2)
        boxes = (np.sort(rng.random((count, 2, 2)), 1) * size).reshape(-1, 4)
        image = encode_image(
            rng.integers(0, 256, (*size, 3), np.uint8), "JPEG" if count % 2 else "PNG"
        )
        flags = {"area": rng.random(count), "is_crowd": rng.integers(0, 2, count)}
        return make_record(image, boxes, rng.integers(1, 91, count), **flags)

    assert_evaluation_matches(
        write_records(tmp_path / "data", map(make_random_record, range(11))), [64, 96], 8
    )


def test_real_images_match_tensorflow_once_packed(real_data, tmp_path):
    source = real_data / "coco/annotations/instances_val2017.json"
    command = [sys.executable, "-m", "headrace", "pack", "coco", source, tmp_path / "val"]
    subprocess.run(command, check=True, capture_output=True)
    (path,) = map(str, tmp_path.glob("val-*"))
    assert_evaluation_matches(path, [640, 640], 100)

    objects = json.loads(source.read_text())["annotations"]
    for row in iterate_rows(headrace.Loader("coco", mode="eval", files=path)):
        matching = [each for each in objects if each["image_id"] == row["image/id"]]
        assert row["label"][row["label"] > 0].tolist() == [each["category_id"] for each in matching]
        corners = row["bbox"][: len(matching), [1, 0, 3, 2]].reshape(-1, 2, 2) * 640
        corners = corners @ row["to_source"][:, :2].T + row["to_source"][:, 2]
        expected = np.reshape([each["bbox"] for each in matching], (-1, 2, 2)).cumsum(1)
        np.testing.assert_allclose(corners, expected, atol=1e-3)


# ---- Training ----

RECTANGLES = np.array([[10, 20, 60, 70], [70, 10, 110, 100], [20, 110, 100, 150]])


@pytest.fixture(scope="module")
def rectangle_records(tmp_path_factory):
    """A black image in which the object of label n is a rectangle in channel n - 1."""
    pixels = np.zeros((120, 160, 3), np.uint8)
    for channel, (top, left, bottom, right) in enumerate(RECTANGLES):
        pixels[top:bottom, left:right, channel] = 255
    boxes = [*RECTANGLES, [0, 0, 120, 160]]
    record = make_record(encode_image(pixels, "PNG"), boxes, [1, 2, 3, 4], is_crowd=[0, 0, 0, 1])
    return write_records(tmp_path_factory.mktemp("rectangles") / "data", [record] * 50)


def read_training_rows(files, epochs, pipeline="coco", **params):
    settings = {"mode": "train", "files": files, "batch_size": 10}
    loader = headrace.Loader(pipeline, params={"image_size": [96, 128]} | params, **settings)
    return list(iterate_rows(loader, epochs))


@pytest.mark.parametrize("scale", [0.37, 1.9])
def test_training_pixels_match_tensorflow(tmp_path, scale):
    pixels = np.random.default_rng(0).integers(0, 256, (90, 111, 3), np.uint8)
    files = write_records(
        tmp_path / "data", [make_record(encode_image(pixels, "PNG"), [[0, 0, 9, 9]], [1])] * 10
    )
    size = np.float32(scale) * 96 / 90 * np.float32([90, 111])
    resized = tf.image.resize(np.float32(pixels / 255), size.astype(int)).numpy()
    flips = set()
    for row in read_training_rows(files, 1, jitter_scale=[scale, scale]):
        (top, left), flipped = row["crop_offset"], row["to_source"][0, 0] < 0
        expected = resized[top : top + 96, left : left + 128][:, :: -1 if flipped else 1]
        height, width = row["unpadded_image_size"]
        np.testing.assert_allclose(row["image"][:height, :width], expected, 0, 1 / 255)
        flips.add(flipped)
    assert len(flips) == 2


def assert_boxes_match_rectangles(image, boxes, labels):
    for channel in range(3):
        colored = np.argwhere(image[..., channel] > 0.5)
        matching = boxes[labels == channel + 1]
        if len(colored):
            np.testing.assert_allclose(
                matching, [[*colored.min(0), *colored.max(0) + 1]], atol=1.01
            )
        else:
            assert all(min(box[2:] - box[:2]) < 1 for box in matching)


def test_boxes_stay_on_their_objects_and_tokens_decode_to_them(rectangle_records):
    rows = read_training_rows(rectangle_records, 3, batch_duplicates=2, jitter_scale=[0.3, 4])
    assert len(rows) == 300
    assert len({row["bbox"].tobytes() for row in rows}) == 300
    for row in rows:
        boxes, labels = row["bbox"], row["label"]
        assert_boxes_match_rectangles(row["image"], boxes * [96, 128, 96, 128], labels)
        height, width = row["unpadded_image_size"]
        assert np.all(row["image"][height:] == np.float32(0.3))
        assert np.all(row["image"][:, width:] == np.float32(0.3))
        assert boxes.min() >= 0
        assert np.all(boxes * [96, 128, 96, 128] <= np.array([height, width] * 2) + 1e-4)

        real = np.count_nonzero(labels != NOISE)
        assert set(labels[:real]) <= {1, 2, 3}
        assert not row["area"][real:].any() and not row["is_crowd"].any()
        tokens = row["target"].reshape(100, 5)
        np.testing.assert_allclose((tokens[:, :4] - 1000) / 999, boxes, atol=0.5001 / 999)
        np.testing.assert_array_equal(tokens[:, 4], labels + 100)
        weights = [[1] * 5] * real + [[0, 0, 0, 0, 1]] * (100 - real)
        np.testing.assert_array_equal(row["weights"].reshape(100, 5), weights)
        assert row["input"][0] == 10
        shifted = np.roll(row["input"], -1).reshape(100, 5)
        np.testing.assert_array_equal(shifted[:, :4], tokens[:, :4])


def test_object_detection_boxes_stay_on_their_objects_and_map_back(rectangle_records):
    params = {"box_unit": "pixel", "jitter_scale": [0.3, 4], "box_format": "xywh", "layout": "CHW"}
    for row in read_training_rows(rectangle_records, 2, "object_detection", **params):
        count = row["num_boxes"]
        assert not row["label"][count:].any() and not row["bbox"][count:].any()
        corners, labels = row["bbox"][:count].reshape(-1, 2, 2).cumsum(1), row["label"][:count]
        boxes = corners[..., ::-1].reshape(-1, 4)
        assert_boxes_match_rectangles(row["image"].transpose(1, 2, 0), boxes, labels)
        source = (corners @ row["to_source"][:, :2].T + row["to_source"][:, 2])[..., ::-1]
        assert np.all(source >= RECTANGLES[labels - 1, None, :2] - 1e-3)
        assert np.all(source <= RECTANGLES[labels - 1, None, 2:] + 1e-3)


def make_reference_noise(rng, real, count):
    """Follows Pix2Seq's algorithm exactly: makes all candidates, and keeps a random subset."""

    def sample_truncated_normal(sigma, shape):
        samples = rng.normal(size=4 * int(np.prod(shape)) + 20)
        return sigma * samples[abs(samples) <= 2][: np.prod(shape)].reshape(shape)

    def make_boxes_at_random_centers(sizes):
        centres = rng.random(sizes.shape)
        return np.hstack([centres - sizes / 2, centres + sizes / 2])

    jittered_count = rng.integers(count + 1)
    negative_count, pool = count - jittered_count, np.tile(real, (count // len(real) + 1, 1))
    shifted, copies = rng.permutation(pool)[:negative_count], rng.permutation(pool)[:jittered_count]
    sizes = np.vstack(
        [shifted[:, 2:] - shifted[:, :2], abs(sample_truncated_normal(0.5, (negative_count, 2)))]
    )
    copies += sample_truncated_normal(0.05, (jittered_count, 4)) * np.tile(
        copies[:, 2:] - copies[:, :2], 2
    )
    return np.vstack(
        [rng.permutation(make_boxes_at_random_centers(sizes))[:negative_count], copies]
    ).clip(0, 1)


def test_noise_box_distribution_matches_reference(rectangle_records):
    params = {"image_size": [12, 16], "jitter_scale": [1, 1], "flip": False}
    rows = read_training_rows(rectangle_records, 40, max_instances_per_image=10, **params)
    rng = np.random.default_rng(0)
    real = RECTANGLES / [120, 160, 120, 160]
    actual = np.vstack([row["bbox"][3:] for row in rows])
    expected = np.vstack([make_reference_noise(rng, real, 7) for _ in range(len(rows))])
    for measure in (*np.eye(4), [-1, 0, 1, 0], [0, -1, 0, 1]):
        levels = np.linspace(0.001, 0.999, 100)
        below = [(boxes @ measure < levels[:, None]).mean(1) for boxes in (actual, expected)]
        np.testing.assert_allclose(*below, atol=0.025)


@pytest.mark.parametrize(
    ("corruption", "probabilities"),
    [
        ("none", [1, 0, 0]),
        ("rand_cls", [0, 1, 0]),
        ("real_n_fake_cls", [0.5, 0, 0.5]),
        ("rand_n_fake_cls", [0, 0.5, 0.5]),
        ("real_n_rand_n_fake_cls", [0.5, 0.25, 0.25]),
    ],
)
def test_class_corruption_probabilities(rectangle_records, corruption, probabilities):
    params = {"image_size": 8, "jitter_scale": [1, 1], "noise_boxes": False, "max_seq_len": 503}
    rows = read_training_rows(rectangle_records, 10, class_label_corruption=corruption, **params)
    corrupted = np.array([row["input"][5:16:5] for row in rows])
    original = np.array([row["target"][4:15:5] for row in rows])
    random = (corrupted != original) & (corrupted >= 100) & (corrupted <= 999)
    frequencies = [np.mean(corrupted == original), np.mean(random), np.mean(corrupted == 30)]
    np.testing.assert_allclose(frequencies, probabilities, atol=0.04)
    assert not rows[0]["input"][16:].any() and not rows[0]["target"][15:].any()
    np.testing.assert_array_equal(rows[0]["weights"], np.float32([1] * 15 + [0.1] * 488))


def test_color_jitter_probabilities(tmp_path):
    image = encode_image(np.full((8, 8, 3), (150, 100, 50), np.uint8), "PNG")
    files = write_records(tmp_path / "data", [make_record(image, [[0, 0, 8, 8]], [1])] * 50)
    rows = read_training_rows(
        files, 20, image_size=8, jitter_scale=[1, 1], color_jitter_strength=0.5
    )
    pixels = np.array([row["image"][0, 0] for row in rows])
    assert 0 <= pixels.min() <= pixels.max() <= 1
    assert np.mean(np.ptp(pixels, axis=1) == 0) == pytest.approx(0.2, abs=0.04)
    unchanged = np.abs(pixels * 255 - (150, 100, 50)).max(1) < 1e-3
    assert np.mean(unchanged) == pytest.approx(0.2 * 0.8, abs=0.04)


def test_pets_config_trains_torchvision_detector(real_data, tmp_path):
    import torch
    import torchvision

    from headrace.torch import Loader

    config = tmp_path / "pets.yaml"
    config.write_text(f"""
pipeline: object_detection
mode: train
files: {real_data}/records/pets_examples.record
batch_size: 2
params: {{image_size: 320, jitter_scale: [0.8, 1.2], layout: CHW}}
""")
    batch = next(iter(Loader(config)))
    targets = [
        {"boxes": boxes[:count], "labels": labels[:count]}
        for boxes, labels, count in zip(
            batch["bbox"], batch["label"], batch["num_boxes"], strict=True
        )
    ]
    torch.set_num_threads(1)
    backbone = torch.nn.Conv2d(3, 8, 16, stride=16)
    backbone.out_channels = 8
    anchors = torchvision.models.detection.rpn.AnchorGenerator([(64, 128)], [(1.0,)])
    model = torchvision.models.detection.RetinaNet(backbone, 38, 320, anchor_generator=anchors)
    loss = sum(model(list(batch["image"]), targets).values())
    loss.backward()
    assert batch["num_boxes"].sum() == 2
    assert torch.isfinite(loss)
