"""Each workload in tf.data, tuned: crop-only decoding, fused maps, no ordering, the fast IDCT.

Some skip small steps that headrace takes (marked), which favours them.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from workloads import TAXI_FEATURES

AUTO = tf.data.AUTOTUNE
STRING = tf.io.FixedLenFeature([], tf.string)
INTEGER = tf.io.FixedLenFeature([], tf.int64)
JPEGS = tf.io.FixedLenSequenceFeature([], tf.string)
uniform = tf.random.uniform

ANCHORS = np.array(
    [
        (
            y - half * height_scale,
            x - half * width_scale,
            y + half * height_scale,
            x + half * width_scale,
        )
        for stride in (8, 16, 32)
        for y in range(stride // 2, 224, stride)
        for x in range(stride // 2, 224, stride)
        for half in (1.5 * stride, 1.5 * stride * 2**0.5)
        for width_scale, height_scale in ((1, 1), (1.4, 0.7), (0.7, 1.4))
    ],
    np.float32,
).T
GRID = np.dstack(np.meshgrid(np.arange(448), np.arange(320))).astype(np.float32).reshape(-1, 2)


def decode_jpeg(data: Any) -> Any:
    return tf.io.decode_jpeg(data, channels=3)


def map_imagenet(
    record: Any,
    training: bool = True,
    as_bytes: bool = True,
    crop_size: int = 224,
    png: bool = False,
    antialias: bool = False,
) -> Any:
    keys = {"image": STRING, "height": INTEGER, "width": INTEGER, "label": INTEGER}
    fields = tf.io.parse_single_example(record, keys)
    size = tf.cast(tf.stack([fields["height"], fields["width"]]), tf.int32)
    if training:
        begin, extent, _ = tf.image.sample_distorted_bounding_box(
            tf.concat([size, [3]], 0),
            tf.zeros([1, 0, 4]),
            min_object_covered=0,
            aspect_ratio_range=(3 / 4, 4 / 3),
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        window = tf.concat([begin[:2], extent[:2]], 0)
    else:
        side = tf.reduce_min(size) * 224 // 256
        window = tf.concat([(size - side) // 2, [side, side]], 0)
    if png:
        image = tf.slice(tf.io.decode_png(fields["image"], channels=3), begin, extent)
    else:
        image = tf.io.decode_and_crop_jpeg(fields["image"], window, channels=3)
    image = tf.image.resize(image, (crop_size, crop_size), antialias=antialias)
    if training:
        image = tf.image.random_flip_left_right(image)
    return tf.cast(image + 0.5, tf.uint8) if as_bytes else image, tf.one_hot(fields["label"], 1000)


def map_float16_chw(record: Any) -> Any:
    image, target = map_imagenet(record, as_bytes=False)
    mean, scale = np.float32([[[124]], [[116]], [[104]]]), np.float32([[[0.017]]] * 3)
    return tf.cast((tf.transpose(image, [2, 0, 1]) - mean) * scale, tf.float16), target


def map_colour(record: Any) -> Any:
    """Skips the clamps between the changes."""
    image, target = map_imagenet(record, as_bytes=False)
    image = tf.image.random_contrast(image + uniform([], -127, 127), 0.75, 1.25)
    image = tf.image.random_saturation(tf.image.random_hue(image, 0.25), 0.75, 3.75)
    return tf.cast(tf.clip_by_value(image, 0, 255), tf.uint8), target


def mix_and_jitter(images: Any, targets: Any) -> Any:
    batch = images.shape[0]
    gammas = tf.random.gamma([2], 0.2) + 1e-30
    weight = gammas[0] / tf.reduce_sum(gammas)
    shifts = tf.tile(tf.random.normal([batch, 1, 3], stddev=3.0), [1, 1, 224])
    rows = tf.reshape(images, [batch, 224, 224 * 3])
    rows = weight * rows + (1 - weight) * rows[::-1] + shifts
    rows = tf.cast(tf.clip_by_value(rows, 0, 255), tf.uint8)
    return tf.reshape(rows, [batch, 224, 224, 3]), weight * targets + (1 - weight) * targets[::-1]


def map_video_alignment(record: Any) -> Any:
    keys = {"video": JPEGS, "frame_labels": tf.io.FixedLenSequenceFeature([], tf.int64)}
    context, lists = tf.io.parse_single_sequence_example(record, {"len": INTEGER}, keys)
    chosen = tf.sort(tf.random.shuffle(tf.range(1, context["len"]))[:20])
    steps = tf.maximum(tf.reshape(tf.add(chosen[:, None], [-15, 0]), [-1]), 0)
    distinct, indices = tf.unique(steps)
    frames = tf.map_fn(
        decode_jpeg, tf.gather(lists["video"], distinct), fn_output_signature=tf.uint8
    )
    frames = tf.cond(uniform([]) < 0.5, lambda: frames[:, :, ::-1], lambda: frames)
    brightness = 2 * uniform([], -32 / 255, 32 / 255) - 1
    frames = tf.image.resize(frames, (224, 224)) * (2 / 255) + brightness
    frames = tf.clip_by_value(tf.image.random_contrast(frames, 0.5, 1.5), -1, 1)
    return tf.gather(frames, indices), tf.gather(lists["frame_labels"], steps), chosen


def map_detection(record: Any) -> Any:
    """Skips forced matches."""
    keys = {
        "images": JPEGS,
        "anno/bboxes": tf.io.VarLenFeature(tf.float32),
        "anno/label": tf.io.VarLenFeature(tf.int64),
    }
    context, lists = tf.io.parse_single_sequence_example(record, {"length": INTEGER}, keys)
    start = uniform([], 0, context["length"] - 8, tf.int64)
    clip = slice(start, start + 8)
    images = tf.map_fn(decode_jpeg, lists["images"][clip], fn_output_signature=tf.uint8)
    images = tf.reshape(tf.image.resize(images, (229, 229)), [8, 229, -1])
    images -= np.array([123, 117, 104] * 229, np.float32)
    labels = tf.sparse.to_dense(lists["anno/label"])[clip]
    boxes = tf.reshape(tf.sparse.to_dense(lists["anno/bboxes"])[clip], [8, -1, 4]) * 229

    (y0, x0, y1, x1), (p0, q0, p1, q1) = tf.unstack(boxes[..., None], axis=2), ANCHORS
    overlap = tf.nn.relu(tf.minimum(y1, p1) - tf.maximum(y0, p0))
    overlap *= tf.nn.relu(tf.minimum(x1, q1) - tf.maximum(x0, q0))
    iou = overlap / ((y1 - y0) * (x1 - x0) + (p1 - p0) * (q1 - q0) - overlap)
    best, matched = tf.argmax(iou, 1), tf.reduce_max(iou, 1) >= 0.5
    y0, x0, y1, x1 = tf.unstack(tf.gather(boxes, best, batch_dims=1), axis=2)
    offsets = [
        (y0 + y1 - p0 - p1) / (2 * (p1 - p0)),
        (x0 + x1 - q0 - q1) / (2 * (q1 - q0)),
        tf.math.log((y1 - y0 + 1e-8) / (p1 - p0)),
        tf.math.log((x1 - x0 + 1e-8) / (q1 - q0)),
    ]
    classes = tf.where(matched, tf.gather(labels, best, batch_dims=1) - 1, -1)
    coded = tf.where(matched[..., None], tf.stack(offsets, 2), 0.0)
    return tf.reshape(images, [8, 229, 229, 3]), classes, coded


def create_affine(angle: Any, zoom: Any) -> tuple[Any, Any]:
    linear = tf.stack([[tf.cos(angle), -tf.sin(angle)], [tf.sin(angle), tf.cos(angle)]]) / zoom
    return linear, tf.constant([256.0, 192.0]) - tf.linalg.matvec(linear, [224.0, 160.0])


def warp(pixels: Any, linear: Any, shift: Any, interpolation: str) -> Any:
    rows = tf.concat([linear[0], shift[:1], linear[1], shift[1:], [0, 0]], 0)
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=pixels[None],
        transforms=rows[None],
        output_shape=[320, 448],
        fill_value=0.0,
        interpolation=interpolation,
    )[0]


def map_flow(record: Any) -> Any:
    """Skips the corner test. TensorFlow's own warp stands in for the original's operator."""
    fields = tf.io.parse_single_example(
        record, {"image_a": STRING, "image_b": STRING, "flow": STRING}
    )

    def decode_array(key: str, dtype: Any, channels: int) -> Any:
        stored = tf.reshape(tf.io.decode_raw(fields[key], dtype), [384, 512, channels])
        return tf.cast(stored, tf.float32)

    angle, zoom, sigma = uniform([], -0.2, 0.2), uniform([], 1.3, 1.8), uniform([], 0, 0.06)
    to_a, to_b = (
        create_affine(angle, zoom),
        create_affine(angle + tf.random.normal([], 0, 0.03), zoom * 1.01),
    )
    a = warp(decode_array("image_a", tf.float64, 3), *to_a, "BILINEAR")
    b = warp(decode_array("image_b", tf.float64, 3), *to_b, "BILINEAR")
    b = tf.clip_by_value(b * uniform([], 0.98, 1.02), 0, 1)
    b = tf.pow(b, uniform([], 0.98, 1.02)) * 1.01 + 0.01
    a, b = (tf.clip_by_value(x + tf.random.normal(tf.shape(x), 0, sigma), 0, 1) for x in (a, b))
    motion = tf.reshape(warp(decode_array("flow", tf.float32, 2), *to_a, "NEAREST"), [-1, 2])
    ends = tf.matmul(GRID, to_a[0], transpose_b=True) + motion + (to_a[1] - to_b[1])
    moved = tf.matmul(ends, tf.linalg.inv(to_b[0]), transpose_b=True) - GRID
    return a, b, tf.reshape(moved, [320, 448, 2])


def map_coco(record: Any) -> Any:
    """Skips the filter, the noise boxes and the tokens."""
    sides = [f"image/object/bbox/{side}" for side in ("ymin", "xmin", "ymax", "xmax")]
    keys = {"image/encoded": STRING, **{side: tf.io.VarLenFeature(tf.float32) for side in sides}}
    fields = tf.io.parse_single_example(record, keys)
    image = decode_jpeg(fields["image/encoded"])
    size = tf.cast(tf.shape(image)[:2], tf.float32)
    factor = uniform([], 0.3, 2.0) * 640 / tf.reduce_max(size)
    scaled = tf.cast(size * factor, tf.int32)
    corner = tf.cast(uniform([2]) * tf.cast(tf.maximum(scaled - 640, 0), tf.float32), tf.int32)
    image = tf.image.resize(image, scaled)[corner[0] : corner[0] + 640, corner[1] : corner[1] + 640]
    image = tf.image.random_flip_left_right(image) * (1 / 255)
    padding = 640 - tf.shape(image)
    rows = tf.reshape(image, [tf.shape(image)[0], -1])
    rows = tf.pad(rows, [[0, padding[0]], [0, 3 * padding[1]]], constant_values=0.3)
    boxes = tf.stack([fields[side].values for side in sides], 1) * factor / 640
    boxes = tf.random.shuffle(boxes)[:100]
    return tf.reshape(rows, [640, 640, 3]), tf.pad(boxes, [[0, 100 - tf.shape(boxes)[0]], [0, 0]])


def map_segmentation(record: Any) -> Any:
    """Decodes and resizes only the window that the crop keeps, to the nearest source pixel."""
    keys = "image/encoded", "image/segmentation/class/encoded"
    jpeg, png = map(tf.io.parse_single_example(record, dict.fromkeys(keys, STRING)).get, keys)
    size = tf.cast(tf.image.extract_jpeg_shape(jpeg)[:2], tf.float32)
    factor = uniform([], 0.5, 2.0) * 512 / tf.reduce_max(size)
    visible_size = tf.minimum(size * factor, 512)
    corner = tf.cast(uniform([2]) * tf.nn.relu(size - visible_size / factor), tf.int32)
    extent, visible_size = tf.cast(visible_size / factor, tf.int32), tf.cast(visible_size, tf.int32)
    image = tf.io.decode_and_crop_jpeg(jpeg, tf.concat([corner, extent], 0), channels=3)
    mask = tf.slice(tf.io.decode_png(png, channels=1)[..., 0], corner, extent)
    flip = uniform([]) < 0.5
    image = tf.cond(flip, lambda: tf.reverse(image, [1]), lambda: image)
    image = tf.cast(tf.image.resize(image, visible_size), tf.uint8)
    mask = tf.cond(flip, lambda: tf.reverse(mask, [1]), lambda: mask)
    mask = tf.image.resize(mask[..., None], visible_size, "nearest")[..., 0]
    padding = 512 - visible_size
    rows = tf.pad(tf.reshape(image, [visible_size[0], -1]), [[0, padding[0]], [0, 3 * padding[1]]])
    mask = tf.pad(mask, [[0, padding[0]], [0, padding[1]]], constant_values=255)
    return tf.reshape(rows, [512, 512, 3]), tf.reshape(mask, [512, 512, 1])


def read_taxi(files: list[str], batch_size: int, compression: str) -> Any:
    """Each file is batched by itself, so that no single record passes between threads."""
    keys = {
        key: tf.io.FixedLenFeature([], *(("string", "") if dtype == "bytes" else (dtype, 0)))
        for dtype, names in TAXI_FEATURES.items()
        for key in names.split()
    }

    def read(file: Any) -> Any:
        records = tf.data.TFRecordDataset(file, compression, buffer_size=1 << 20)
        return records.repeat().batch(batch_size, drop_remainder=True)

    data = tf.data.Dataset.from_tensor_slices(files)
    data = data.interleave(read, len(files), num_parallel_calls=AUTO, deterministic=False)
    return data.map(lambda batch: tf.io.parse_example(batch, keys), AUTO, deterministic=False)


SAMPLE_MAPS: dict[str, Any] = {
    "imagenet_crop": map_imagenet,
    "imagenet_default": partial(map_imagenet, as_bytes=False),
    "imagenet_val": partial(map_imagenet, training=False),
    "video_alignment": map_video_alignment,
    "detection": map_detection,
    "flow": map_flow,
    "coco": map_coco,
    "segmentation": map_segmentation,
    "crop_32": partial(map_imagenet, crop_size=32),
    "crop_png": partial(map_imagenet, png=True),
    "crop_antialias": partial(map_imagenet, antialias=True),
    "crop_float16_chw": map_float16_chw,
    "crop_colour": map_colour,
    **dict.fromkeys(
        ["crop_4000", "crop_4000_restart", "crop_batch_1", "crop_batch_1024", "crop_cold"],
        map_imagenet,
    ),
}


def create_batch_iterator(workload: str, files: list[str], batch_size: int) -> Iterator[Any]:
    compression = {"flow": "ZLIB", "taxi_gzip": "GZIP"}.get(workload, "")
    if workload.startswith("taxi"):
        return iter(read_taxi(files, batch_size, compression).prefetch(AUTO))
    data = tf.data.TFRecordDataset(files, compression, num_parallel_reads=len(files))
    data = data.repeat().shuffle(4 * batch_size)
    data = data.map(SAMPLE_MAPS[workload], AUTO, deterministic=False)
    data = data.batch(batch_size, drop_remainder=True)
    if workload == "imagenet_default":
        data = data.map(mix_and_jitter, AUTO)
    return iter(data.prefetch(AUTO))
