import io

import numpy as np
from PIL import Image

import headrace


def test_a_preview_shows_the_output_of_the_stages(tmp_path):
    jpeg = io.BytesIO()
    Image.new("RGB", (32, 32)).save(jpeg, "JPEG")
    with headrace.Writer(tmp_path / "black") as writer:
        writer.write({"image": jpeg.getvalue()})

    def paint(sample, rng):
        sample["image"][:] = (200, 10, 90)
        return sample

    preview = headrace.preview(
        {"mode": "eval", "batch_size": 1, "features": {"image": {"type": "bytes"}}},
        files=tmp_path / "black",
        stages=[{"decode_image": {"from": "image"}}, paint],
        size=64,
    )
    pixels = np.asarray(Image.open(io.BytesIO(preview._repr_png_())).convert("RGB"))
    assert (pixels == (200, 10, 90)).all(axis=2).sum() >= 0.9 * 64 * 64


def test_a_preview_draws_only_visible_keypoints(tmp_path):
    jpeg = io.BytesIO()
    Image.new("RGB", (64, 64), "white").save(jpeg, "JPEG")
    with headrace.Writer(tmp_path / "white") as writer:
        writer.write({"image": jpeg.getvalue(), "keypoints": [16.0, 48, 2, 40, 20, 0]})
    features = {"image": {"type": "bytes"}, "keypoints": {"type": "float32", "shape": [2, 3]}}
    preview = headrace.preview(
        {"mode": "eval", "batch_size": 1, "features": features},
        files=tmp_path / "white",
        stages=["decode_image", "attach_keypoints"],
        size=128,
    )
    pixels = np.asarray(Image.open(io.BytesIO(preview._repr_png_())).convert("RGB"))
    is_white = (pixels == 255).all(axis=2)
    top, left = (np.argmax(is_white.sum(axis) > 100) for axis in (1, 0))
    drawn = np.argwhere(~is_white[top : top + 128, left : left + 128])
    np.testing.assert_allclose([drawn.min(0), drawn.max(0)], [[96, 32]] * 2, atol=4)
