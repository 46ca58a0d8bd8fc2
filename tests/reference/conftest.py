"""What the comparisons with TensorFlow and Pillow share.

PYTHONPATH=build/python pytest tests/reference
"""

import os
import sys
from pathlib import Path

import pytest

os.environ.update(
    TF_CPP_MIN_LOG_LEVEL="3",
    CUDA_VISIBLE_DEVICES="",
    # TensorFlow's Cloud Storage client would otherwise ask a metadata server for credentials.
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
)
# torchvision imports Triton if it can, whose copy of LLVM aborts beside TensorFlow's.
sys.modules["triton"] = None


@pytest.fixture(scope="session")
def real_data():
    """The directory of real files."""
    directory = os.environ.get("HEADRACE_TEST_DATA")
    if not directory:
        pytest.skip("HEADRACE_TEST_DATA names no directory of real files")
    return Path(directory)


@pytest.fixture(scope="session")
def tfds():
    """tensorflow_datasets, kept quiet and away from its bucket. Never import it any other way."""
    import tensorflow_datasets
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True
    tensorflow_datasets.disable_progress_bar()
    return tensorflow_datasets
