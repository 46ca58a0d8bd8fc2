import gc
import time
import traceback
import weakref

import numpy as np
import pytest

import headrace


def add_noise(sample, rng):
    sample["pair"] += rng.random(2, np.float32)
    return sample


def concatenate_field(loader, name):
    return np.concatenate([batch[name] for batch in loader])


def test_random_values_depend_on_the_key_and_not_on_threads(numbers):
    def noise(**settings):
        loader = headrace.Loader(numbers, stages=[add_noise], **settings)
        return [concatenate_field(loader, "pair") % 1 for _ in range(2)]

    first, second = noise(threads=1)
    assert np.array_equal([first, second], noise(threads=7))
    assert len(np.unique(first[:, 0])) > 95
    assert not np.allclose(first, second, atol=0.01)
    assert not np.allclose(first, noise(seed=1)[0], atol=0.01)


def test_two_stages_of_one_name_have_independent_generators(numbers):
    stages = [lambda s, rng: s | {"a": rng.random()}, lambda s, rng: s | {"b": rng.random()}]
    loader = headrace.Loader(numbers, stages=stages)
    batch = next(iter(loader))
    assert not np.any(batch["a"] == batch["b"])
    assert {"python:lambda", "python:lambda:2"} <= loader.stats()["seconds"].keys()


def test_fields_are_added_changed_and_dropped(numbers):
    def transform(sample, rng):
        return {
            "odd": sample["n"] % 2 == 1,
            "grid": np.arange(6, dtype=">i2").reshape(2, 3).T,
            "name": sample["name"] + b"\0",
            "words": ["é", b"\0"],
            "digits": sample["digits"].astype(np.uint8),
        }

    loader = headrace.Loader(numbers, mode="eval", batch_size=3, stages=[transform])
    assert loader.outputs["grid"] == ("int16", (3, 2))
    assert loader.outputs["digits"] == ("uint8", (-1,))
    assert {name: array.tolist() for name, array in next(iter(loader)).items()} == {
        "record": [0, 1, 2],
        "odd": [False, True, False],
        "grid": [[[0, 3], [1, 4], [2, 5]]] * 3,
        "name": [b"#0\0", b"#1\0", b"#2\0"],
        "words": [["é".encode(), b"\0"]] * 3,
        "digits": [[0, 0], [1, 0], [2, 2]],
        "digits/lengths": [0, 1, 2],
    }


def test_python_stages_interleave_with_c_stages(numbers):
    stages = [
        lambda sample, rng: {"label": sample["n"] % 3},
        {"one_hot": {"classes": 3}},
        lambda sample, rng: {"twice": 2 * sample["target"]},
    ]
    batch = next(iter(headrace.Loader(numbers, mode="eval", batch_size=3, stages=stages)))
    assert np.array_equal(batch["twice"], 2 * np.eye(3))


@pytest.mark.parametrize("shape", [(6, 8, 3), (4, 4, 3), (6, 8, 1), (6, 8, 5)])
def test_a_channels_first_result_is_not_taken_for_channels_last(numbers, shape):
    image = np.arange(np.prod(shape), dtype=np.uint8).reshape(shape)

    def create_image(sample, rng):
        return {"image": image}

    def to_chw(sample, rng):
        return {"image": sample["image"].transpose(2, 0, 1)}

    def to_hwc(sample, rng):
        return {"image": sample["image"].transpose(1, 2, 0)}

    flip = {"random_flip": {"p": 1}}
    with pytest.raises(headrace.ConfigError, match="channels first"):
        headrace.Loader(numbers, stages=[create_image, to_chw, flip])
    loader = headrace.Loader(numbers, stages=[create_image, to_chw, to_hwc, flip])
    assert np.array_equal(next(iter(loader))["image"][0], image[:, ::-1])


def test_varying_axes_follow_a_change_of_layout(numbers):
    def create_image(sample, rng):
        return {"image": np.zeros((5 + sample["n"], 7, 3), np.uint8)}

    stages = [
        headrace.Stage(create_image, shapes={"image": [-1, -1, 3]}),
        lambda sample, rng: {"image": sample["image"].transpose(2, 0, 1)},
    ]
    assert headrace.Loader(numbers, stages=stages).outputs["image"].shape == (3, -1, -1)


def test_a_kept_sample_is_a_copy(numbers):
    kept = []
    list(headrace.Loader(numbers, stages=[lambda s, rng: kept.append(s) or s]))
    assert len(kept) >= 100
    assert all(s["pair"].tolist() == [s["n"], s["n"] + 0.5] for s in kept)


def test_a_new_field_of_varying_shape_must_be_declared(numbers):
    def count(sample, rng):
        return {"up": np.arange(sample["n"] + 1)}

    config = numbers | {"mode": "eval", "batch_size": 2}
    with pytest.raises(headrace.PluginError, match=r"record 1: .*shape \[2\], not \[1\].*shapes="):
        next(iter(headrace.Loader(config, stages=[count])))
    loader = headrace.Loader(config, stages=[headrace.Stage(count, shapes={"up": [-1]})])
    assert next(iter(loader))["up"].tolist() == [[0, 0], [0, 1]]


def test_filter(numbers):
    even = headrace.Filter(lambda sample, rng: sample["n"] % 2 == 0)
    loader = headrace.Loader(numbers, mode="eval", stages=[even])
    assert concatenate_field(loader, "n").tolist() == list(range(0, 100, 2))


@pytest.mark.parametrize("record", [0, 37])
def test_an_exception_arrives_with_its_traceback_and_record(numbers, record):
    def raise_key_error(sample, rng):
        if sample["n"] >= record:
            raise KeyError(int(sample["n"]))
        return sample

    with pytest.raises(KeyError) as caught:
        list(headrace.Loader(numbers, mode="eval", threads=4, stages=[raise_key_error]))
    assert caught.value.args == (record,)
    formatted = "".join(traceback.format_exception(caught.value))
    assert "in raise_key_error" in formatted
    assert f"numbers.tfrecord: record {record}: " in formatted
    assert "<python exception" not in formatted


def test_only_a_data_error_is_skipped(numbers, caplog):
    def open_failing_loader(kind):
        def check(sample, rng):
            if sample["n"] == 5:
                raise kind("five")
            return sample

        return headrace.Loader(numbers, mode="eval", on_error="skip", stages=[check])

    assert len(concatenate_field(open_failing_loader(headrace.DataError), "n")) == 99
    assert "record 5: stage python:check: five" in caplog.text
    with pytest.raises(ValueError, match="five"):
        list(open_failing_loader(ValueError))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(open_failing_loader(StopIteration))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda s, rng: None, "must return the sample"),
        (lambda s, rng: {"x": None}, "'x' holds None"),
        (lambda s, rng: {"x": [1, "a"]}, "'x' holds 1"),
        (lambda s, rng: {"x": 1j}, "'x' is complex128"),
        (lambda s, rng: {"x": np.zeros([1] * 8)}, "'x' has more than 7 axes"),
        (lambda s, rng: {"x": 0.5 if s["n"] else 1}, "'x' is float64, but was int64"),
        (lambda s, rng: {"x" if s["n"] else "y": 1}, r"returned \['x'\], but at first \['y'\]"),
    ],
)
def test_wrong_results_are_explained(numbers, function, message):
    with pytest.raises(headrace.Error, match=message):
        list(headrace.Loader(numbers, mode="eval", stages=[function]))


def test_a_loader_in_a_cycle_with_its_stage_is_collected(numbers):
    class Trainer:
        def __init__(self):
            self.loader = headrace.Loader(numbers, stages=[self.stage])

        def stage(self, sample, rng):
            return sample

    trainer = Trainer()
    next(iter(trainer.loader))
    alive = weakref.ref(trainer)
    del trainer
    for _ in range(100):  # a worker may be in the method, which holds the trainer
        time.sleep(0.05)  # collecting holds the GIL, which the workers need to finish
        gc.collect()
        if not alive():
            break
    assert not alive()
