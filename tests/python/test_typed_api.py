"""Typed settings, headrace.stages, as_tuple, class_names, and a Python stage's epoch and step."""

import functools
import inspect
import json
import os
import pickle
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import headrace
from headrace import stages


@pytest.fixture(scope="module")
def catalog():
    command = [sys.executable, "-m", "headrace", "list", "--json"]
    return json.loads(subprocess.check_output(command))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("photos")
    rng = np.random.default_rng(0)
    for name in "dog", "cat", "élan":
        (directory / name).mkdir()
        for index in range(4):
            pixels = rng.integers(0, 256, (40, 50, 3), np.uint8)
            Image.fromarray(pixels).save(directory / name / f"{index}.png")
    return directory


def get_literal_values(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return set(typing.get_args(annotation))
    if annotation is bool:
        return {"true", "false"}
    return set().union(*map(get_literal_values, typing.get_args(annotation)))


def test_keywords_match_the_declared_settings(catalog):
    annotations = headrace.Settings.__annotations__
    assert annotations.keys() == {setting["name"] for setting in catalog["settings"]}
    assert list(inspect.signature(headrace.Loader).parameters) == ["source", *annotations]
    for setting in catalog["settings"]:
        annotation = annotations[setting["name"]]
        if "choices" in setting:
            assert get_literal_values(annotation) == set(setting["choices"])
        elif scalar := {"bool": bool, "int": int, "real": float}.get(setting["type"]):
            assert annotation == scalar | None


def test_every_stage_has_a_function_that_passes_each_parameter(catalog):
    assert len(stages.__all__) == len(catalog["stages"])
    for stage in catalog["stages"]:
        function = getattr(stages, stage["name"])
        parameters = inspect.signature(function).parameters
        names = [param["name"] for param in stage["params"]]
        arguments = {name: index for index, name in enumerate(parameters)}
        assert function(**arguments) == {stage["name"]: {n: i for i, n in enumerate(names)}}
        assert [p.default is p.empty for p in parameters.values()] == [
            "required" in param for param in stage["params"]
        ]
        assert stage["help"].split()[0] in function.__doc__


def test_stage_functions_give_the_batches_of_a_config(photos, tmp_path):
    (tmp_path / "train.yaml").write_text(
        "stages: [{decode_image: {from: image, to: pixels}},"
        " {random_resized_crop: {field: pixels, size: [8, 12], area: [0.5, 1]}}, duplicate]"
    )
    settings = {"mode": "train", "files": photos, "batch_size": 12, "features": {"image": "bytes"}}
    (expected,) = headrace.Loader(tmp_path / "train.yaml", **settings)
    entries = [
        stages.decode_image(from_="image", to="pixels"),
        stages.random_resized_crop(field="pixels", size=(8, 12), area=(0.5, 1)),
        stages.duplicate(),
    ]
    (actual,) = headrace.Loader(stages=entries, **settings)
    assert actual["pixels"].shape == (24, 8, 12, 3)
    assert np.array_equal(actual["pixels"], expected["pixels"])


PROGRAM = """
from pathlib import Path
import numpy
import headrace, headrace.jax, headrace.torch
from headrace import stages

def scale(sample: dict[str, object], rng: object, epoch: int) -> dict[str, object]:
    return sample

entries = [stages.resize(size=224, fit="shorter"), stages.random_resized_crop(size=(96, 128))]
loader = headrace.Loader("imagenet", mode="train", files=[Path("a")], batch_size=3, stages=entries)
headrace.Loader(stages=["decode_image", scale, headrace.Stage(scale)], indices=numpy.arange(3))
headrace.torch.Loader("train.yaml", device=0, shuffle=False, seed=None)
headrace.jax.Loader("train.yaml", device="cpu", split={"holdout": 0.1})
headrace.stages.random_flip(p=1)
for images, labels in loader.as_tuple("image", "label"):
    print(images, labels, loader.class_names[0].upper())

headrace.Loader("imagenet", mode="trian")  # arg-type
headrace.Loader("imagenet", batchsize=3)  # call-arg
headrace.Loader("imagenet", batch_size="3")  # arg-type
headrace.torch.Loader("imagenet", mode="trian")  # arg-type
headrace.torch.Loader("imagenet", batchsize=3)  # call-arg
headrace.jax.Loader("imagenet", mode="trian")  # arg-type
headrace.jax.Loader("imagenet", batchsize=3)  # call-arg
headrace.preview("imagenet", batchsize=3)  # call-arg
stages.resize(siz=224)  # call-arg
stages.resize(size=224, fit="shortest")  # arg-type
stages.one_hot()  # call-arg
stages.resise(size=224)  # attr-defined
"""


def test_mypy_reports_exactly_the_mistakes(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    # Reading the frameworks' types would take a minute.
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-torch.*,jax.*]\nfollow_imports = skip\n")
    result = subprocess.run(
        [sys.executable, "-m", "mypy", "--output=json", "--cache-dir=/dev/null", "program.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(headrace.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    reports = [json.loads(line) for line in result.stdout.splitlines()]
    errors = [
        (report["line"], report["code"]) for report in reports if report["severity"] == "error"
    ]
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert errors == [(number, line.split("# ")[1]) for number, line in lines if "# " in line], (
        result.stdout + result.stderr
    )


def test_as_tuple_selects_arrays_and_shares_the_position(numbers):
    expected = list(headrace.Loader(numbers))
    loader = headrace.Loader(numbers)
    view = loader.as_tuple("pair", "n")
    assert len(view) == 10
    next(iter(loader))
    state = view.state_dict()
    for _ in range(2):
        for (pair, n), batch in zip(view, expected[1:], strict=True):
            assert np.array_equal(pair, batch["pair"]) and np.array_equal(n, batch["n"])
        assert view.epoch == loader.epoch == 1
        view.load_state_dict(state)
    for names in (), ("n", "label"):
        with pytest.raises(headrace.ConfigError, match=r"as_tuple: needs names among .*'pair'"):
            loader.as_tuple(*names)


def test_as_tuple_of_a_torch_loader(numbers):
    import torch

    import headrace.torch

    view = pickle.loads(pickle.dumps(headrace.torch.Loader(numbers).as_tuple("n")))
    assert sorted(torch.cat([n for (n,) in view]).tolist()) == list(range(100))
    parameters = inspect.signature(headrace.torch.Loader).parameters
    assert parameters.keys() == {"source", *headrace.Settings.__annotations__}


@pytest.mark.parametrize(
    "source",
    [
        {"pipeline": "imagenet"},
        {"pipeline": "imagenet", "params": {"num_classes": 3}},
        {"pipeline": "records"},
        {"features": {"label": "int64"}},
    ],
)
@pytest.mark.parametrize("class_names", [None, ["élan", "dog", "cat"]])
def test_class_names_are_in_label_order(photos, source, class_names):
    settings = {"mode": "eval", "files": photos, "class_names": class_names}
    loader = headrace.Loader(source, **settings)
    assert loader.class_names == (class_names or ["cat", "dog", "élan"])
    (batch,) = loader
    (files,) = headrace.Loader(features={"filename": "bytes"}, **settings)
    directories = [Path(name.decode()).parent.name for name in files["filename"]]
    assert [loader.class_names[label] for label in batch["label"].ravel()] == directories


def test_class_names_of_unnamed_tagged_and_mixed_data(numbers, photos):
    assert headrace.Loader(numbers).class_names == []
    tag = stages.tag(field="n", key="class_names", value=["zero", "one"])
    assert headrace.Loader(numbers, stages=[tag]).class_names == ["zero", "one"]
    entry = {"files": photos, "features": {"label": "int64"}}
    settings = {"mode": "train", "batch_size": 4}
    assert headrace.Loader(mix=[entry, entry], **settings).class_names == ["cat", "dog", "élan"]
    reordered = entry | {"class_names": ["dog", "cat", "élan"]}
    with pytest.raises(headrace.UsageError, match="differ in their classes"):
        _ = headrace.Loader(mix=[entry, reordered], **settings).class_names


def add_position(sample, rng, step, *, epoch):
    return sample | {"position": [epoch, step]}


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_a_stage_receives_the_epoch_and_the_step(numbers, mode):
    settings = numbers | {"mode": mode, "stages": [add_position], "threads": 3}
    loader = headrace.Loader(settings)
    batches = [batch for _ in range(2) for batch in loader]
    for step, batch in enumerate(batches):
        assert batch["position"].tolist() == [[step // 10, step]] * 10
    next(iter(loader))
    resumed = headrace.Loader(settings)
    resumed.load_state_dict(loader.state_dict())
    assert next(iter(resumed))["position"][0].tolist() == [2, 21]


def test_a_filter_receives_the_epoch(numbers):
    parity = headrace.Filter(lambda sample, rng, epoch: sample["n"] % 2 == epoch % 2)
    loader = headrace.Loader(numbers, stages=[parity])
    for epoch in range(2):
        assert {n % 2 for batch in loader for n in batch["n"].tolist()} == {epoch}


def test_a_parameter_with_a_default_keeps_it(numbers):
    def add_step(sample, rng, step=7):
        return sample | {"step": step}

    for function, expected in (add_step, 7), (functools.partial(add_step, step=5), 5):
        loader = headrace.Loader(numbers, stages=[function])
        assert {step for batch in loader for step in batch["step"].tolist()} == {expected}
