"""The statistics of `inspect`, and the stage that applies them, against NumPy."""

import json
import subprocess
import sys

import numpy as np
import pytest

import headrace

RNG = np.random.default_rng(0)
ACTIONS = (RNG.normal(size=(200, 3)) * [1, 50, 0] + [0, 1000, 7]).astype(np.float32)
SIGNALS = RNG.integers(0, 1000, (200, 400))
QUANTILES = {"q01": 0.01, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q99": 0.99}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("statistics") / "data.tfrecord"
    with headrace.Writer(path) as writer:
        for action, signal in zip(ACTIONS, SIGNALS, strict=True):
            writer.write({"action": action, "signal": np.sort(signal), "name": "text"})
    return path


@pytest.fixture(scope="module")
def statistics(path):
    command = [sys.executable, "-m", "headrace", "inspect", path, "--json"]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return report["statistics"]


def standardize(path, **params):
    features = {"action": {"type": "float32", "shape": [3]}}
    stages = [{"standardize": {"field": "action", **params}}]
    config = {"files": path, "mode": "eval", "batch_size": 200, "features": features}
    with headrace.Loader(config, stages=stages) as loader:
        (batch,) = loader
    return batch["action"]


def test_statistics_match_numpy(statistics):
    assert statistics.keys() == {"action", "signal"}
    for actual, axis in [(statistics["action"], None), (statistics["action"]["components"], 0)]:
        values = ACTIONS.astype(np.float64)
        np.testing.assert_allclose(actual["mean"], values.mean(axis), rtol=1e-6)
        np.testing.assert_allclose(actual["std"], values.std(axis), rtol=1e-6)
        for name, fraction in QUANTILES.items():
            np.testing.assert_allclose(actual[name], np.quantile(values, fraction, axis), rtol=1e-6)


def test_quantiles_of_many_values_are_estimated(statistics):
    actual = statistics["signal"]
    assert actual["mean"] == pytest.approx(SIGNALS.mean())
    for name, fraction in QUANTILES.items():
        assert actual[name] == pytest.approx(np.quantile(SIGNALS, fraction), abs=10)


def test_standardize_by_mean_and_deviation(path, statistics):
    components = statistics["action"]["components"]
    result = standardize(path, mean=components["mean"], std=components["std"])
    np.testing.assert_allclose(result.mean(0), 0, atol=1e-5)
    np.testing.assert_allclose(result.std(0), [1, 1, 0], atol=1e-5)


def test_standardize_by_range(path):
    result = standardize(path, low=-1, high=[3, 1001, 9], clip=True)
    expected = (2 * (ACTIONS + 1.0) / [4, 1002, 10] - 1).clip(-1, 1)
    np.testing.assert_allclose(result, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"mean": 0}, "either `mean` and `std`"),
        ({"mean": [0, 0], "std": 1}, r"shape \[3\], but the statistics have 2 values"),
        ({"mean": [0, 0], "std": [1, 1, 1]}, "have 2 and 3 values"),
        ({"low": 1, "high": 0}, "`high` at least `low`"),
    ],
)
def test_standardize_rejects_bad_statistics(path, params, message):
    with pytest.raises(headrace.ConfigError, match=message):
        standardize(path, **params)
