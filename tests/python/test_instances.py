"""Instance masks and keypoints in `object_detection`, against pycocotools."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask

import headrace

pytestmark = [
    pytest.mark.usefixtures("working_directory"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools"),
]

HEIGHT, WIDTH = 48, 64
TRIANGLE = [[10, 10, 40, 12, 20, 30]]
KEYPOINT_NAMES = ["nose", "left_eye", "right_eye"]


def write_coco(objects_by_image, keypoint_names=None, **image_options):
    images, annotations = [], []
    for index, objects in enumerate(objects_by_image):
        size = Image.new("RGB", (WIDTH, HEIGHT))
        size.save(f"{index}.jpg", **image_options)
        width, height = ImageOps.exif_transpose(Image.open(f"{index}.jpg")).size
        images.append({"id": index, "file_name": f"{index}.jpg", "width": width, "height": height})
        defaults = {"image_id": index, "category_id": 1, "bbox": [10, 10, 30, 20]}
        annotations += [defaults | annotation for annotation in objects]
    category = {"id": 1, "name": "thing", "keypoints": keypoint_names}
    content = {"images": images, "annotations": annotations, "categories": [category]}
    Path("instances.json").write_text(json.dumps(content))
    return "instances.json"


@pytest.fixture(params=["container", "packed"])
def open_source(request, cli):
    """Gives the `files` of an annotation file, as it is or packed."""

    def open_source(path):
        if request.param == "container":
            return path
        cli.get_result("pack coco", path, "packed/train")
        return "packed/train*"

    return open_source


def read_batch(files, mode="eval", stages=(), **params):
    params = {"image_size": [HEIGHT, WIDTH]} | params
    config = {"mode": mode, "files": str(files), "params": params, "stages": list(stages)}
    with headrace.Loader(
        "object_detection", batch_size=64 if mode == "eval" else 1, **config
    ) as it:
        return next(iter(it))


def decode_reference(segmentation, height=HEIGHT, width=WIDTH):
    """COCO.annToMask."""
    if isinstance(segmentation, list):
        segmentation = coco_mask.merge(coco_mask.frPyObjects(segmentation, height, width))
    elif isinstance(segmentation["counts"], list):
        segmentation = coco_mask.frPyObjects(segmentation, height, width)
    return coco_mask.decode(segmentation)


def create_segmentation(rng):
    kind = rng.integers(4)
    if kind < 2:
        # These cross themselves and the border. Few decimals give many ties.
        return [
            rng.uniform(-15, 80, 2 * rng.integers(3, 9)).round(rng.integers(3)).tolist()
            for _ in range(rng.integers(1, 4))
        ]
    pixels = rng.random((HEIGHT, WIDTH)) < rng.choice([0, 0.01, 0.5, 0.995, 1])
    if kind == 2:
        encoded = coco_mask.encode(np.asfortranarray(pixels, np.uint8))
        return encoded | {"counts": encoded["counts"].decode()}
    changes = np.flatnonzero(np.diff(pixels.T.ravel(), prepend=False))
    return {"size": [HEIGHT, WIDTH], "counts": np.diff([0, *changes, pixels.size]).tolist()}


def test_masks_equal_pycocotools(open_source):
    rng = np.random.default_rng(0)
    images = [[create_segmentation(rng) for _ in range(count)] for count in range(40)]
    files = open_source(write_coco([[{"segmentation": s} for s in image] for image in images]))
    batch = read_batch(files, masks=True)
    assert batch["masks"].shape == (40, 39, HEIGHT, WIDTH, 1)
    for image, masks in zip(images, batch["masks"][..., 0], strict=True):
        for segmentation, mask in zip(image, masks, strict=False):
            np.testing.assert_array_equal(mask, decode_reference(segmentation))
        assert not masks[len(image) :].any()

    # Only the region that shows is rasterised.
    cropped = read_batch(files, stages=[{"center_crop": {"size": [20, 30]}}], masks=True)
    np.testing.assert_array_equal(
        cropped["masks"][:, :, :20, :30], batch["masks"][:, :, 14:34, 17:47]
    )
    strided = read_batch(files, masks=True, mask_stride=4)
    np.testing.assert_array_equal(strided["masks"], batch["masks"][:, :, 2::4, 2::4])


@pytest.mark.skipif("HEADRACE_TEST_DATA" not in os.environ, reason="needs the real files")
def test_real_masks_equal_pycocotools():
    path = Path(os.environ["HEADRACE_TEST_DATA"], "coco/annotations/instances_val2017.json")
    annotations = json.loads(path.read_text())["annotations"]
    features = {
        "image/encoded": {"type": "bytes", "name": "image"},
        "image/source_id": {"type": "bytes", "name": "id"},
        "image/object/mask": {"type": "bytes", "shape": [-1], "name": "masks"},
    }
    config = {"files": str(path), "features": features, "stages": ["decode_image", "decode_masks"]}
    checked_count = 0
    for batch in headrace.Loader(config, mode="eval", batch_size=1):
        objects = [a for a in annotations if a["image_id"] == int(batch["id"][0])]
        for annotation, mask in zip(objects, batch["masks"][0, ..., 0], strict=True):
            expected = decode_reference(annotation["segmentation"], *mask.shape)
            np.testing.assert_array_equal(mask, expected)
            checked_count += 1
    assert checked_count == len(annotations)


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ([[1, 2, 3, 4, 5, 6, 7]], r'annotations\[1\]: "segmentation": polygon 0: .*odd count'),
        ([[1, 2, 3, 4, 5, "x"]], "coordinate 5 is not a number"),
        ([[1, 2, 3, 4, 5, 1e6]], "far outside the image"),
        ({"size": [HEIGHT, WIDTH], "counts": [3000, 100]}, "overruns the image's 3072 pixels"),
        ({"size": [HEIGHT, WIDTH], "counts": "hm2T3"}, "overruns the image's 3072 pixels"),
        ({"size": [HEIGHT, WIDTH], "counts": [3000]}, "covers only 3000"),
        ({"size": [HEIGHT, WIDTH], "counts": [-1, 3073]}, "not an integer from 0"),
        ({"size": [HEIGHT, WIDTH], "counts": "hm"}, "truncated"),
        ({"size": [WIDTH, HEIGHT], "counts": [3072]}, "RLE is 48 wide and 64 high"),
        ({"counts": [3072]}, '"size"'),
        ([], "has no polygon or RLE"),
    ],
)
def test_an_invalid_mask_is_a_bad_record_only_if_masks_are_read(open_source, segmentation, message):
    files = open_source(write_coco([[{"segmentation": TRIANGLE}, {"segmentation": segmentation}]]))
    assert read_batch(files)["num_boxes"].tolist() == [2]
    with pytest.raises(headrace.Error, match=f"masks: object 1: .*{message}"):
        read_batch(files, masks=True)


def test_annotations_without_masks_or_keypoints_are_reported(open_source):
    files = open_source(write_coco([[{}]]))
    with pytest.raises(headrace.Error, match="masks: has 0 masks for 1 boxes"):
        read_batch(files, masks=True)
    with pytest.raises(headrace.Error, match="set `keypoint_count`"):
        read_batch(files, keypoints=True)


FLIP = [{"random_flip": {"p": 1}}]


def test_keypoints_swap_by_their_names(open_source):
    objects = [{"keypoints": [20, 15, 2, 25, 12, 1, 9, 9, 0]}, {}]
    files = open_source(write_coco([objects, []], KEYPOINT_NAMES))
    keypoints = read_batch(files, keypoints=True)["keypoints"]
    assert keypoints.shape == (2, 2, 3, 3)
    assert keypoints[0, 0].tolist() == [[20, 15, 2], [25, 12, 1], [0, 0, 0]]
    assert not keypoints[0, 1].any()
    assert not keypoints[1].any()
    flipped = read_batch(files, stages=FLIP, keypoints=True, output_unit="fraction")["keypoints"]
    np.testing.assert_allclose(
        flipped[0, 0] * [WIDTH, HEIGHT, 1], [[44, 15, 2], [0, 0, 0], [39, 12, 1]], atol=1e-4
    )
    unswapped = read_batch(files, stages=FLIP, keypoints=True, flip_pairs=[])["keypoints"]
    assert unswapped[0, 0].tolist() == [[44, 15, 2], [39, 12, 1], [0, 0, 0]]


@pytest.mark.parametrize("names", [None, ["nose", "l_eye", "r_eye"], ["left", "right", "left_ear"]])
def test_keypoints_without_flip_pairs_cannot_be_flipped(names):
    files = write_coco([[{"keypoints": [20, 15, 2] * 3}]], names)
    with pytest.raises(headrace.Error, match="'keypoints', which have no flip pairs"):
        read_batch(files, "train", keypoints=True)
    assert "keypoints" in read_batch(files, "train", keypoints=True, flip=False)
    assert "keypoints" in read_batch(files, "train", keypoints=True, flip_pairs=[[1, 2]])


@pytest.mark.parametrize(
    ("pairs", "message"),
    [([[1, 3]], "not an index from 0 to 2"), ([[0, 1], [1, 2]], "two pairs"), ([1], "two indices")],
)
def test_invalid_flip_pairs_are_refused(pairs, message):
    files = write_coco([[{"keypoints": [20, 15, 2] * 3}]])
    with pytest.raises(headrace.Error, match=f"flip_pairs of 'keypoints': .*{message}"):
        read_batch(files, keypoints=True, flip_pairs=pairs)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_masks_and_keypoints_follow_the_annotated_orientation(open_source, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    points = [20, 15, 2, 25, 12, 1, 15, 12, 2]
    objects = [{"segmentation": TRIANGLE, "keypoints": points}]
    files = open_source(write_coco([objects], KEYPOINT_NAMES, exif=exif))
    batch = read_batch(files, image_size=[WIDTH, HEIGHT], masks=True, keypoints=True)
    assert batch["keypoints"].ravel().tolist() == points
    expected = decode_reference(TRIANGLE, WIDTH, HEIGHT)
    np.testing.assert_array_equal(batch["masks"][0, 0, ..., 0], expected)


@pytest.mark.parametrize("box_format", ["yxyx", "xyxy", "xywh", "cxcywh"])
@pytest.mark.parametrize("reordering", [[], ["order_objects"]])
def test_training_drops_an_emptied_box_with_all_its_fields(box_format, reordering):
    def create_object(x, **others):
        return {
            "bbox": [x, 20, 6, 6],
            "area": x,
            "segmentation": [[x, 20, x + 6, 20, x + 6, 26, x, 26]],
            "keypoints": [x + 1, 21, 2],
        } | others

    objects = [create_object(2), create_object(24), create_object(28, iscrowd=1), create_object(34)]
    batch = read_batch(
        write_coco([objects]),
        "train",
        [{"center_crop": {"size": [HEIGHT, 24]}}, *reordering],
        jitter_scale=[1, 1],
        flip=False,
        masks=True,
        keypoints=True,
        box_format=box_format,
    )
    assert sorted(batch["area"][0]) == [24, 34]
    objects = (batch[name][0] for name in ("area", "masks", "keypoints"))
    for x, mask, keypoints in zip(*objects, strict=True):
        assert np.flatnonzero(mask.any(axis=0)).tolist() == list(range(int(x) - 20, int(x) - 14))
        assert keypoints.tolist() == [[x - 19, 21, 2]]


def test_records_of_the_object_detection_api():
    mask, image, png = np.zeros((HEIGHT, WIDTH), np.uint8), io.BytesIO(), io.BytesIO()
    mask[12:24, 16:32] = 255
    Image.fromarray(mask).save(png, "PNG")
    Image.new("RGB", (WIDTH, HEIGHT)).save(image, "JPEG")
    corners = {"ymin": 0.25, "xmin": 0.25, "ymax": 0.5, "xmax": 0.5}
    objects = {f"bbox/{name}": [value] for name, value in corners.items()} | {
        "class/label": [1],
        "mask": [png.getvalue()],
        "keypoint/x": [0.25],
        "keypoint/y": [0.5],
        "keypoint/visibility": [2],
    }
    with headrace.Writer("api.record") as writer:
        keys = {f"image/object/{name}": values for name, values in objects.items()}
        writer.write({"image/encoded": image.getvalue()} | keys)
    batch = read_batch("api.record", masks=True, keypoints=True, keypoint_count=1)
    np.testing.assert_array_equal(batch["masks"][0, 0, ..., 0], mask // 255)
    assert batch["keypoints"].ravel().tolist() == [16, 24, 2]


def write_yolo(line, data_yaml="names: [thing]"):
    for directory in "images/train", "labels/train":
        Path(directory).mkdir(parents=True)
    Image.new("RGB", (WIDTH, HEIGHT)).save("images/train/1.jpg")
    Path("labels/train/1.txt").write_text(line)
    Path("data.yaml").write_text(data_yaml)
    return "images/train"


def test_yolo_polygons():
    batch = read_batch(write_yolo("0 0.25 0.25 0.75 0.25 0.5 0.75\n"), masks=True)
    expected = decode_reference([[16, 12, 48, 12, 32, 36]])
    np.testing.assert_array_equal(batch["masks"][0, 0, ..., 0], expected)
    assert batch["bbox"][0].tolist() == [[16, 12, 48, 36]]
    assert batch["area"][0].tolist() == [32 * 24 / 2]


@pytest.mark.parametrize(
    ("size", "points"), [(3, ".5 .5 2 .25 .75 2 0 0 0"), (2, ".5 .5 .25 .75 -1 -1")]
)
def test_yolo_keypoints(size, points):
    layout = f"names: [thing]\nkpt_shape: [3, {size}]\nflip_idx: [0, 2, 1]\n"
    batch = read_batch(write_yolo(f"0 .5 .5 .5 .5 {points}", layout), stages=FLIP, keypoints=True)
    assert batch["keypoints"][0, 0].tolist() == [[32, 24, 2], [0, 0, 0], [48, 36, 2]]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("names: [thing]", "line 1: the polygon has an odd count of coordinates, 7"),
        ("kpt_shape: [2, 3]", "line 1: has 8 numbers, but .* are 11"),
        ("kpt_shape: [1, 4]", "data.yaml: `kpt_shape` must be"),
        ("kpt_shape: [3, 3]\nflip_idx: [1, 2, 0]", "data.yaml: `flip_idx` must"),
    ],
)
def test_invalid_yolo_labels(layout, message):
    with pytest.raises(headrace.Error, match=message):
        read_batch(write_yolo("0 .5 .5 .5 .5 .5 .5 1", layout))
