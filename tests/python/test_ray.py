"""headrace.ray on a cluster of two nodes. Stages are local functions, which pickle by value."""

import itertools
import os
import signal
import threading

import local_ray
import numpy as np
import pyarrow
import pytest
import ray

import headrace
import headrace.ray
from headrace import _arrow


@pytest.fixture(scope="module")
def cluster():
    with local_ray.cluster(
        [{"resources": {"first": 1}}, {"resources": {"second": 1}, "num_cpus": 2}]
    ):
        ray.data.DataContext.get_current().execution_options.preserve_order = True
        yield


def read_dataset(*source, tasks=3, options=None, **settings):
    datasource = headrace.ray.Datasource(*source, **settings)
    return datasource.read(override_num_blocks=tasks, **(options or {}))


def read_local_batches(config, steps):
    with headrace.Loader(config) as loader:
        batches = itertools.chain.from_iterable(itertools.repeat(loader))
        return list(itertools.islice(batches, steps.start, steps.stop))


def describe_exactly(batch):
    assert type(batch) is dict
    return [
        (name, a.dtype, a.shape, a.tolist() if a.dtype.hasobject else a.tobytes())
        for name, a in batch.items()
    ]


def assert_equals_local_batches(dataset, config, steps):
    rows = list(dataset.iter_rows())
    assert [row["step"] for row in rows] == list(steps)
    assert [describe_exactly(row["batch"]) for row in rows] == list(
        map(describe_exactly, read_local_batches(config, steps))
    )
    return [row["batch"] for row in rows]


def test_any_array_round_trips_through_a_column():
    rng = np.random.default_rng(0)
    batches = [{}]
    for shape in [(0,), (3,), (0, 4), (2, 0), (2, 3, 5)]:
        noise = rng.integers(0, 100, shape)
        strings = np.array([b"\0" * (n % 3) for n in noise.flat], object).reshape(shape)
        kinds = [kind for kind in headrace._values.DTYPES if kind != "bytes"]
        batches.append(
            {"é": strings} | {k: noise.astype(headrace._values.get_numpy_dtype(k)) for k in kinds}
        )
    column = _arrow.create_column(list(map(_arrow.PackedBatch, batches)))
    joined = pyarrow.concat_arrays([column[:2], column[2:]])
    for copies in column.to_pylist(), joined.to_numpy():
        assert list(map(describe_exactly, copies)) == list(map(describe_exactly, batches))
        assert all(array.flags.aligned for batch in copies for array in batch.values())


def test_training_at_an_epoch_or_across_epochs(cluster, numbers):
    def noise(sample, rng):
        return sample | {"noise": rng.random((90, 200)), "odd": sample["n"] % 2 == 1}

    config = numbers | {"stages": [noise], "seed": 5}
    dataset = ray.data.read_datasource(headrace.ray.Datasource(config, epoch=2))
    assert dataset.count() == 10
    assert_equals_local_batches(dataset, config, range(20, 30))
    assert_equals_local_batches(
        headrace.ray.Datasource(config, steps=range(7, 24)).read(), config, range(7, 24)
    )
    assert headrace.ray.Datasource(config, steps=range(7, 7)).read().take_all() == []


def test_evaluation_keeps_short_and_empty_batches(cluster, numbers):
    def reject_gap(sample, rng):
        if 10 <= sample["n"] < 45:
            raise headrace.DataError("is in the gap")
        return sample

    config = numbers | {
        "mode": "eval",
        "stages": [reject_gap],
        "on_error": "skip",
        "batch_size": 8,
        "world_size": 2,
        "rank": 1,
    }
    batches = assert_equals_local_batches(read_dataset(config), config, range(7))
    assert [len(batch["n"]) for batch in batches] == [2, 0, 3, 8, 8, 8, 1]


def test_arrays_and_buckets_reach_the_workers(cluster, numbers):
    config = numbers | {"indices": range(10, 90), "weights": [n % 3 for n in range(100)]}
    config["buckets"] = {"by": "length", "field": "digits", "boundaries": [1, 3]}
    assert_equals_local_batches(read_dataset(config, steps=range(5, 20)), config, range(5, 20))


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_a_mix_of_sources_with_other_fields(cluster, numbers, mode):
    first = {key: numbers[key] for key in ("files", "features")}
    cast = {"cast": {"field": "pair", "dtype": "bfloat16"}}
    second = first | {
        "features": {"pair": first["features"]["pair"]},
        "stages": [cast],
        "weight": 2,
    }
    config = {"mode": mode, "batch_size": 16, "mix": [first, second]}
    length = len(headrace.Loader(config))
    batches = assert_equals_local_batches(
        read_dataset(config, epoch=1), config, range(length, 2 * length)
    )
    assert {batch["pair"].dtype.name for batch in batches} == {"float32", "bfloat16"}


def test_workers_need_neither_the_working_directory_nor_the_config_file(
    cluster, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for directory in "a", "b":
        with headrace.Writer(f"{directory}/data") as writer:
            writer.write({"directory": directory})
    config = tmp_path / "a/eval.yaml"
    config.write_text("mode: eval\r\nfiles: data\r\nfeatures: {directory: bytes}\r\n", "utf-16")
    datasets = [read_dataset("a/eval.yaml"), read_dataset("a/eval.yaml", files="b/d*")]
    config.unlink()
    assert [d.take_all()[0]["batch"]["directory"].tolist() for d in datasets] == [[b"a"], [b"b"]]


def test_a_worker_with_other_data_is_an_error(cluster, tmp_path):
    def write(number):
        with headrace.Writer(tmp_path / "data", overwrite=True) as writer:
            writer.write({"n": number})

    write(1)
    dataset = read_dataset(mode="eval", files=tmp_path / "data", features={"n": "int64"})
    write(2)
    with pytest.raises(Exception, match=r"worker on 127.0.0.1: data is .* as on the driver"):
        dataset.take_all()


def test_tasks_share_a_loader_and_keep_to_their_steps_and_cpus(cluster, numbers, tmp_path):
    def has_log_stage(loader):
        return "python:log" in str(getattr(loader, "_description", ""))

    def log(sample, rng):
        loaders = list(headrace._loader.open_loaders)
        threads = [loader._description["threads"] for loader in loaders if has_log_stage(loader)]
        with open(tmp_path / str(os.getpid()), "a") as file:
            print(sample["n"], *threads, file=file)
        return sample

    settings = {"mode": "eval", "stages": [log], "prefetch": 8, "threads": 7}
    dataset = read_dataset(numbers, **settings, steps=range(1, 7), options={"num_cpus": 2})
    assert len(dataset.take_all()) == 6
    (tmp_path / str(os.getpid())).unlink()
    for path in tmp_path.iterdir():
        assert path.read_text().split("\n").count("0") == 1  # a loader tries one sample as it opens
    lines = [line for path in tmp_path.iterdir() for line in path.read_text().splitlines()]
    assert len(list(tmp_path.iterdir())) < 3
    assert sorted(line for line in lines if line != "0") == [f"{n} 2" for n in range(10, 70)]


def test_a_killed_worker_changes_nothing(cluster, numbers, tmp_path):
    driver = os.getpid()

    def die_once(sample, rng):
        if sample["n"] == 85 and os.getpid() != driver and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return sample | {"noise": rng.random(20000)}

    config = numbers | {"mode": "eval", "stages": [die_once]}
    dataset = read_dataset(config, tasks=2, options={"resources": {"second": 0.1}})
    dataset.context.target_max_block_size = 1 << 20  # so the task has delivered some blocks by then
    assert_equals_local_batches(dataset, config, range(10))
    assert (tmp_path / "killed").exists()


def test_inference_and_feeding_trainers(cluster, numbers):
    def infer(row):
        return [{"n": n} for n in row["batch"]["n"].tolist()]

    def count(rows):
        return {"rows": [len(batch["n"]) for batch in rows["batch"]]}

    dataset = read_dataset(numbers, mode="eval", batch_size=30)
    assert [row["n"] for row in dataset.flat_map(infer).take_all()] == list(range(100))
    assert [row["rows"] for row in dataset.map_batches(count, batch_size=2).take_all()] == [
        30,
        30,
        30,
        10,
    ]
    assert [row["step"] for row in dataset.limit(1).take_all()] == [0]

    @ray.remote(num_cpus=0)
    def train(shard):
        return [row["batch"]["n"].tolist() for row in shard.iter_rows()]

    first, second = ray.get(
        [train.remote(shard) for shard in read_dataset(numbers).streaming_split(2, equal=True)]
    )
    assert len(first) == len(second) == 5
    assert sorted(first + second) == sorted(
        b["n"].tolist() for b in read_local_batches(numbers, range(10))
    )


def test_config_errors_are_raised_on_the_driver(numbers, tmp_path):
    lock = threading.Lock()
    for settings, cause in [
        ({"epoch": -1}, "there is no epoch -1"),
        ({"steps": range(-1, 3)}, "there is no step -1"),
        ({"steps": range(0, 9, 2)}, "steps: needs a range"),
        ({"steps": 9}, "steps: needs a range"),
        ({"steps": range(9), "epoch": 1}, "no `epoch` beside it"),
        ({"batchsize": 2}, "^unknown setting.*batch_size"),
        ({"stages": [lambda sample, rng: lock and sample]}, "cannot be sent to workers"),
    ]:
        with pytest.raises(headrace.Error, match=cause):
            headrace.ray.Datasource(numbers, **settings)
    with pytest.raises(headrace.Error, match=r"absent\.yaml"):
        headrace.ray.Datasource(tmp_path / "absent.yaml")


def test_ray_is_imported_lazily(run_script):
    assert run_script("import sys; print({'ray', 'pyarrow'} & set(sys.modules))") == "set()\n"
