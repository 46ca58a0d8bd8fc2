import jax
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import headrace
import headrace.jax

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)


@pytest.fixture
def row_sharding():
    return NamedSharding(Mesh(jax.devices(), ["data"]), PartitionSpec("data"))


def test_batches_have_the_sharding(numbers, row_sharding):
    batch = next(
        iter(headrace.jax.Loader(numbers, mode="eval", batch_size=4, sharding=row_sharding))
    )
    assert batch["pair"].sharding == row_sharding
    assert [shard.data.tolist() for shard in batch["n"].addressable_shards] == [[0, 1], [2, 3]]
    assert batch["name"].tolist() == [b"#0", b"#1", b"#2", b"#3"]


def test_global_arrays_are_made_one_at_a_time(numbers, row_sharding, monkeypatch):
    """Across processes, JAX before 0.7.1 takes only a single array."""
    make_array = jax.make_array_from_process_local_data
    shapes = []

    def make_single_array(sharding, array):
        shapes.append(array.shape)
        return make_array(sharding, array)

    monkeypatch.setattr(jax, "make_array_from_process_local_data", make_single_array)
    next(iter(headrace.jax.Loader(numbers, sharding=row_sharding)))
    assert (10, 2) in shapes


def test_a_short_batch_needs_padding(numbers, row_sharding):
    config = numbers | {"mode": "eval", "batch_size": 64, "sharding": row_sharding}
    odd = [headrace.Filter(lambda sample, rng: sample["n"] > 0)]
    with pytest.raises(ValueError, match="pad=True"):
        list(headrace.jax.Loader(**config, stages=odd))
    padded = headrace.jax.Loader(**config, stages=odd, pad=True)
    assert sum(batch["valid"].sum() for batch in padded) == 99


def test_rank_from_the_process(numbers, monkeypatch):
    monkeypatch.setattr(jax, "process_index", lambda: 1)
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    batch = next(iter(headrace.jax.Loader(numbers)))
    expected = next(iter(headrace.Loader(numbers, rank=1, world_size=2)))
    assert isinstance(batch["n"], jax.Array)
    assert batch["n"].tolist() == expected["n"].tolist()


def test_large_integers_never_overflow(numbers):
    loader = headrace.jax.Loader(numbers, stages=[lambda sample, rng: {"id": 2**40}])
    with pytest.raises(headrace.ConfigError, match="'id' holds values beyond int32"):
        next(iter(loader))


def test_processes_are_compared(numbers):
    headrace.jax.Loader(numbers).check_ranks()
    with pytest.raises(headrace.ConfigError, match="but 0 have rank=0"):
        headrace.jax.Loader(numbers, rank=1, world_size=2).check_ranks()
