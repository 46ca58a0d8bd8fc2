"""Bad records and invalid configs."""

import pytest
from image_utils import encode_image, make_test_image
from vision.samples import BYTES, LIST

import headrace

SMALL = encode_image(make_test_image(0, 6, 8))


@pytest.mark.parametrize(
    ("record", "stages", "options", "message"),
    [
        (b"%PDF\1\0", [], {}, r'image: is in no known image format \(JPEG, PNG, .*"%PDF\\x01'),
        (b"", [], {}, "image: is empty"),
        (SMALL, [], {"decoding": {"max_pixels": 47}}, "8 wide and 6 high, more than the 47 pixels"),
        (SMALL, [], {"decoding": {"size": 6}}, "8 wide and 6 high, but `size` says 6 wide"),
        (SMALL, [{"pad_image": {"size": 7}}], {}, "too large to pad"),
        (
            {"image": [SMALL, encode_image(make_test_image(0, 8, 6))]},
            [],
            {"features": {"image": LIST}},
            "decoding image, frame 1: is 6 wide and 8 high, but frame 0 is 8 wide",
        ),
        (
            {"image": [SMALL], "picks": [1]},
            [{"pick_frames": {"indices": "picks"}}],
            {"features": {"image": LIST, "picks": {"type": "int64", "shape": [-1]}}},
            "image: has 1 frames, so no frame 1",
        ),
        (
            {"image": SMALL, "mask": encode_image(make_test_image(0, 8, 6))},
            [{"decode_image": {"from": "mask"}}, {"attach_mask": {"field": "mask"}}, "center_crop"],
            {"features": {"mask": BYTES}},
            "mask: is 6 wide and 8 high, but follows 'image'",
        ),
    ],
    ids=["format", "empty", "pixels", "size", "pad", "frames", "pick", "mask"],
)
def test_bad_records(run, record, stages, options, message):
    with pytest.raises(headrace.DataError, match=f"record 0.*{message}"):
        run([record], *stages, **options)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([{"normalize": {"layout": "CHW"}}, "random_flip"], "already has its channels first"),
        ([{"normalize": {"dtype": "float16"}}, {"resize": {"size": 4}}], "takes uint8 or float32"),
        ([{"normalize": {"mean": 0.5}}, "random_grey"], "no longer on the scale from 0 to 1"),
        ([{"normalize": {"mean": [0, 1]}}], "mean has 2 numbers"),
        ([{"pad_image": {"size": 9, "fill": 0.3}}], "fill is 0.3, which 'image' cannot hold"),
        ([{"color_jitter": {"hue": [0.1, -0.1]}}], "starts with its lower end"),
        (["color_jitter"], "changes nothing"),
        (["mixup"], "only rows of one fixed shape"),
        ([{"resize": {"size": [4, 5], "fit": "shorter"}}], "size is one number"),
    ],
)
def test_invalid_configs(run, stages, message):
    with pytest.raises(headrace.ConfigError, match=message):
        run([SMALL], *stages)
