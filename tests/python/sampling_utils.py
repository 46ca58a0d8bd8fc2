"""The labelled records of the sampling tests, and functions that read epochs of them."""

import itertools
import math

import numpy as np
import pytest

import headrace

RECORD_COUNT = 1500
CLASS_SIZES = [1000, 400, 100]
LABELS = np.repeat(np.arange(3), CLASS_SIZES)
WEIGHTS = (np.arange(RECORD_COUNT) % 5).astype(np.float32)
LENGTHS = np.random.default_rng(0).integers(1, 65, RECORD_COUNT)
FEATURES = {
    "id": {"type": "int64"},
    "label": {"type": "int64"},
    "name": {"type": "bytes"},
    "quality": {"type": "float32"},
    "tokens": {"type": "int64", "shape": [-1]},
}
KEEP_FIRST_TENTH = {"filter": {"field": "id", "max": 149}}
KEEP_RARE_CLASSES = {"filter": {"field": "label", "min": 1}}
SHUFFLES = ["full", "blocks", "none"]


def read_epoch(config, field="id", **settings):
    with headrace.Loader(config, **settings) as loader:
        batches = [batch[field].tolist() for batch in loader]
        assert len(batches) == len(loader)
    return batches


def read_ids(config, **settings):
    return flatten(read_epoch(config, **settings))


def flatten(lists):
    return list(itertools.chain.from_iterable(lists))


def read_steps(config, world_size, step_count=None, state=None):
    """Returns each step's batches by rank, up to the epoch's end, and the ranks' common state."""
    ranks, states = [], []
    for rank in range(world_size):
        threads = 1 + (rank + world_size) % 3
        with headrace.Loader(config, world_size=world_size, rank=rank, threads=threads) as loader:
            if state:
                loader.load_state_dict(state)
            ranks.append([dict(batch) for batch in itertools.islice(loader, step_count)])
            states.append(loader.state_dict())
    assert all(other == states[0] for other in states)
    return list(zip(*ranks, strict=True)), states[0]


def get_rows(steps, field="id"):
    return [value for step in steps for batch in step for value in batch[field].tolist()]


def assert_chi_squared(observed, probabilities):
    """Two-sided, at 4.5 standard deviations of Wilson and Hilferty's normal approximation."""
    expected = probabilities / probabilities.sum() * observed.sum()
    assert not observed[expected == 0].any()
    observed, expected = observed[expected > 0], expected[expected > 0]
    degrees = len(expected) - 1
    statistic = ((observed - expected) ** 2 / expected).sum()
    variance = 2 / (9 * degrees)
    assert abs((statistic / degrees) ** (1 / 3) - 1 + variance) < 4.5 * math.sqrt(variance)


def write_dataset(directory):
    """Writes three class-sorted files that span several runs of `blocks`. Returns their config."""
    for shard in range(3):
        with headrace.Writer(directory / f"data-{shard}.tfrecord") as writer:
            for i in range(shard * 500, shard * 500 + 500):
                record = {"id": i, "label": int(LABELS[i]), "name": f"class {LABELS[i]}"}
                record |= {"quality": float(WEIGHTS[i]), "tokens": [i] * int(LENGTHS[i])}
                writer.write(record | {"padding": bytes(8000)})
    files = str(directory / "data-*")
    return {"files": files, "features": FEATURES, "mode": "train", "batch_size": 10, "threads": 2}


def assert_open_fails(message, config, **settings):
    with pytest.raises(headrace.ConfigError, match=message):
        headrace.Loader(config, **settings)
