"""`split_rows` with row splits, against TensorFlow's ragged tensors."""

import numpy as np
import pytest
import tensorflow as tf

import headrace


def read_rows(path, values, splits):
    with headrace.Writer(path) as writer:
        writer.write({"values": np.array(values, np.int64), "splits": np.array(splits, np.int64)})
    features = {key: {"type": "int64", "shape": [-1]} for key in ("values", "splits")}
    stages = [{"split_rows": {"field": "values", "splits": "splits"}}]
    [batch] = headrace.Loader(mode="eval", files=path, features=features, stages=stages)
    return batch["values"][0]


@pytest.mark.parametrize("splits", [[0, 5], [0, 2, 2, 5], [0, 0, 1, 5, 5]])
def test_rows_match_ragged_tensor(tmp_path, splits):
    values = [3, 1, 4, 1, 5]
    expected = tf.RaggedTensor.from_row_splits(values, splits).to_tensor()
    np.testing.assert_array_equal(read_rows(tmp_path / "data", values, splits), expected)


@pytest.mark.parametrize("splits", [[], [1, 5], [0, 4], [0, 6, 5]])
def test_invalid_splits_are_rejected(tmp_path, splits):
    with pytest.raises(headrace.DataError, match="splits"):
        read_rows(tmp_path / "data", [3, 1, 4, 1, 5], splits)
