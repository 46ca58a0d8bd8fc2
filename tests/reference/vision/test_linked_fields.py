"""Boxes, masks and twins, which follow an image."""

import io

import numpy as np
import pytest
from image_utils import compute_max_error, encode_image
from PIL import Image
from vision.samples import BOX, BYTES, GEOMETRY, LIST

import headrace


@pytest.mark.parametrize("unit", ["fraction", "pixel"])
@pytest.mark.parametrize(
    ("order", "numbers"),
    [
        ("yxyx", [20, 30, 45, 70]),
        ("xyxy", [30, 20, 70, 45]),
        ("xywh", [30, 20, 40, 25]),
        ("cxcywh", [50, 32.5, 40, 25]),
    ],
)
def test_boxes_masks_and_twins_stay_on_their_object(run, order, numbers, unit):
    painted = np.zeros((60, 90, 3))
    painted[20:45, 30:70] = 255
    sides = [60, 90] if order == "yxyx" else [90, 60]
    box = np.divide(numbers, sides * 2 if unit == "fraction" else 1)
    record = {
        "image": encode_image(painted),
        "twin": encode_image(painted),
        "mask": encode_image(painted[..., 0] / 255 * 7),
        "boxes": np.float32([*box, 0, 0, 0, 0]),
    }
    samples = run(
        [record] * 40,
        {"attach_boxes": {"format": order, "unit": unit}},
        {"decode_image": {"from": "mask", "channels": 1, "values": True}},
        {"decode_image": {"from": "twin"}},
        {"attach_mask": {"field": "mask", "fill": 0}},
        {"attach_twin": {"field": "twin"}},
        *GEOMETRY,
        {"normalize": {"dtype": "uint8", "layout": "CHW"}},
        {"convert_boxes": {"format": "xyxy", "unit": "pixel"}},
        features=BOX | {"mask": BYTES, "twin": BYTES},
    )
    for sample in samples:
        assert np.array_equal(sample["twin"], sample["image"].transpose(1, 2, 0))
        assert set(np.unique(sample["mask"])) == {0, 7}
        assert not sample["boxes"][1].any()
        for shown in (sample["image"][0] > 127, sample["mask"][..., 0]):
            y, x = np.nonzero(shown)
            assert (
                compute_max_error(sample["boxes"][0], [x.min(), y.min(), x.max() + 1, y.max() + 1])
                <= 1.5
            )


def test_rotated_box_bounds_its_object(run):
    painted = np.zeros((80, 100, 3))
    painted[30:45, 30:70] = 255
    parts = dict(zip("abcd", np.float32([[30], [30], [45], [70]]), strict=True))
    for sample in run(
        [{"image": encode_image(painted)} | parts] * 20,
        {"attach_boxes": {"from": list(parts), "unit": "pixel"}},
        {"random_rotate": {"degrees": [-180, 180], "fill": 0}},
        features={name: {"type": "float32", "shape": [-1]} for name in parts},
    ):
        y, x = np.nonzero(sample["image"][..., 0])
        assert (
            compute_max_error(sample["boxes"][0], [y.min(), x.min(), y.max() + 1, x.max() + 1])
            <= 1.5
        )


def test_the_mapping_leads_back_to_source_pixels(run):
    y, x = np.mgrid[:60, :90]
    ramps = encode_image(np.dstack([x, y, np.full_like(x, 255)]))
    for sample in run([ramps] * 20, {"normalize": {"scale": 1}}, "track_source", *GEOMETRY):
        y, x = np.nonzero(sample["image"][..., 2] > 254.999)
        mapped = sample["to_source"] @ [x + 0.5, y + 0.5, np.ones_like(x)]
        errors = np.abs(mapped - 0.5 - sample["image"][y, x, :2].T)
        assert np.median(errors) < 1e-3
        assert errors.max() < 0.5


DECODE_MASK = {"decode_image": {"from": "mask", "channels": 1, "values": True}}
PADDING_STAGES = [
    {"pad_image": {"margin": 3, "fill": 200}},
    {"center_crop": {"size": 40}},
    {"random_crop": {"size": 40}},
    {"random_resized_crop": {"size": 40, "area": [1, 1], "ratio": [9, 9], "fallback_size": 20}},
    {"random_rotate": {"degrees": [30, 40]}},
    *({"image_operation": {"op": op, "amount": 0.9}} for op in ("shear_x", "translate_y")),
    {"image_operation": {"op": "rotate", "amount": 30, "filter": "bicubic"}},
    "rand_augment",
    "trivial_augment",
]
NON_PADDING_STAGES = [
    "center_crop",
    "random_flip",
    "random_square_crop",
    {"random_crop": {"size": 40, "pad": False}},
    {"random_resized_crop": {"size": 40, "fallback_size": 40}},
    {"rand_augment": {"ops": ["invert", "sharpness"]}},
    {"image_operation": {"op": "invert"}},
    {"resize": {"size": 30}},
    {"center_crop": {"size": 30}},
]


def collect_mask_values(run, stages, **attach_params):
    """Returns the distinct values in masks of class 1 after attach_mask and `stages`."""
    record = {"image": encode_image(np.zeros((20, 30, 3))), "mask": encode_image(np.ones((20, 30)))}
    attach = {"attach_mask": {"field": "mask", **attach_params}}
    samples = run([record] * 20, DECODE_MASK, attach, *stages, features={"mask": BYTES})
    return {value for sample in samples for value in np.unique(sample["mask"])}


@pytest.mark.parametrize("stage", PADDING_STAGES, ids=str)
def test_padding_stage_requires_and_uses_mask_fill(run, stage):
    assert collect_mask_values(run, [stage], fill=255) == {1, 255}
    with pytest.raises(headrace.ConfigError, match="give attach_mask a `fill`"):
        collect_mask_values(run, [stage])


def test_mask_fill_is_optional_without_padding(run):
    assert collect_mask_values(run, NON_PADDING_STAGES) == {1}
    with pytest.raises(headrace.ConfigError, match="fill is 256, which 'mask' cannot hold"):
        collect_mask_values(run, [], fill=256)


def test_batch_pads_mask_with_fill(run):
    masks = [encode_image(np.ones((side, side))) for side in (2, 3)]
    records = [{"image": mask, "mask": mask} for mask in masks]
    stages = DECODE_MASK, {"attach_mask": {"field": "mask", "fill": 9}}
    small, _ = run(records, *stages, features={"mask": BYTES}, batch_size=2)
    assert small["mask"][..., 0].tolist() == [[1, 1, 9], [1, 1, 9], [9, 9, 9]]


def test_blank_frame_of_mask_holds_fill(run):
    frames = [encode_image(np.ones((1, 1)))] * 2
    features = {"image": LIST, "mask": LIST, "indices": {"type": "int64", "shape": [2]}}

    def load_mask(**attach_params):
        [sample] = run(
            [{"image": frames, "mask": frames, "indices": [1, -1]}],
            DECODE_MASK,
            {"attach_mask": {"field": "mask", **attach_params}},
            {"pick_frames": {"indices": "indices"}},
            features=features,
        )
        return sample["mask"].ravel().tolist()

    assert load_mask(fill=9) == [1, 9]
    with pytest.raises(headrace.ConfigError, match="give attach_mask a `fill`"):
        load_mask()


@pytest.mark.parametrize(
    ("mode", "color", "value"), [("P", 5, 5), ("I;16", 5, 5), ("1", 1, 1), ("RGB", (5, 5, 5), 5)]
)
def test_mask_keeps_stored_values_or_is_rejected(run, mode, color, value):
    mask, encoded = Image.new(mode, (4, 3), color), io.BytesIO()
    if mode == "P":
        mask.putpalette([90, 160, 30] * 256)
    mask.save(encoded, "PNG")
    record = {"image": encode_image(np.zeros((3, 4, 3))), "mask": encoded.getvalue()}
    attach = {"attach_mask": {"field": "mask"}}
    [sample] = run([record], DECODE_MASK, attach, features={"mask": BYTES})
    assert (sample["mask"] == value).all()
    decode_luma = {"decode_image": {"from": "mask", "channels": 1}}
    with pytest.raises(headrace.ConfigError, match="`values: true`"):
        run([record], decode_luma, attach, features={"mask": BYTES})


def test_pixel_boxes_require_unit(run):
    def load_box(box):
        record = {"image": encode_image(np.zeros((20, 30, 3))), "boxes": np.float32(box)}
        return run([record], "attach_boxes", features=BOX)[0]["boxes"][0].tolist()

    assert load_box([-0.25, 0, 1, 1.5]) == [-0.25, 0, 1, 1.5]
    with pytest.raises(headrace.DataError, match=r"coordinate 3 .*`unit: pixel`"):
        load_box([0, 1, 3, 2])
