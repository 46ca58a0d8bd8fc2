"""The vision plugin's stages, against TensorFlow, Pillow, torchvision and NumPy."""

import pytest
from image_utils import encode_image, load_photographs, make_test_image
from vision.samples import BYTES, EDGE_CASE_SIZES

import headrace


@pytest.fixture
def run(tmp_path):
    """Gives each record's fields after decode_image and the stages, cut to their own lengths."""

    def run(records, *stages, features=None, decoding=None, **settings):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.tfrecord"
        with headrace.Writer(path) as writer:
            for record in records:
                writer.write(record if isinstance(record, dict) else {"image": record})
        config = {
            "mode": "eval",
            "files": str(path),
            "batch_size": 1,
            "features": {"image": BYTES} | (features or {}),
            "stages": [{"decode_image": decoding or {}}, *stages],
        }
        with headrace.Loader(config | settings) as loader:
            return [
                {name: array[row] for name, array in batch.items()}
                for batch in loader
                for row in range(len(batch["record"]))
            ]

    return run


@pytest.fixture(scope="module")
def files():
    return load_photographs(12) + [
        encode_image(make_test_image(1, *size)) for size in EDGE_CASE_SIZES
    ]
