"""The tutorial and the example plugins, from the wheel that HEADRACE_WHEEL names or the build."""

import io
import json
import os
import re
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import headrace

ROOT = Path(__file__).resolve().parents[2]
WHEEL = os.environ.get("HEADRACE_WHEEL")


def encode_image(pixels, image_format, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, image_format, **options)
    return file.getvalue()


def write_records(path, records):
    with headrace.Writer(path) as writer:
        for record in records:
            writer.write(record)
    return str(path)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs commands in a new environment with the wheel. The build tools are this one's."""
    if not WHEEL:
        pytest.skip("HEADRACE_WHEEL names no wheel")
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=True)
    (next(home.glob("lib/*/site-packages")) / "tools.pth").write_text(sysconfig.get_path("purelib"))
    (home / "bin/pip").write_text('#!/bin/sh\nexec python -m pip "$@"\n')
    (home / "bin/pip").chmod(0o755)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {
        "PATH": f"{home}/bin:{sysconfig.get_path('scripts')}:{os.environ['PATH']}",
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this as build_isolation = 0
    }

    def run(script, directory):
        command = ["bash", "-euo", "pipefail", "-c", script]
        return subprocess.check_output(command, cwd=directory, env=environment, text=True)

    run(f"pip install --no-deps --no-compile '{os.path.abspath(WHEEL)}'", home)
    return run


def test_the_tutorial(shell, tmp_path):
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/plugins.md").read_text(), re.M | re.S)
    output = shell("".join(blocks), tmp_path)
    assert "copies: 2" in output
    assert "ok       config train.yaml" in output
    assert "site-packages/headrace_pets/pets.so" in output
    assert "(8, 16)" in output


def test_webp_from_its_wheel(shell, tmp_path):
    shutil.copytree(ROOT / "examples/webp", tmp_path / "source")
    shell("pip install ./source", tmp_path)
    rng = np.random.default_rng(0)
    photos = [rng.integers(0, 256, (40 + 3 * n, 90 - n, 3 + n % 2), np.uint8) for n in range(16)]
    files = [encode_image(photo, "WEBP", lossless=n % 4 == 0) for n, photo in enumerate(photos)]
    write_records(tmp_path / "webp", [{"image": file, "label": 1} for file in files])
    # The reference is Pillow's decoding, stored without loss.
    files = [encode_image(np.asarray(Image.open(io.BytesIO(file))), "PNG") for file in files]
    write_records(tmp_path / "png", [{"image": file, "label": 1} for file in files])

    edit = {"replace": "decode_image", "with": {"decode_image": {"codecs": "webp"}}}
    config = {"pipeline": "imagenet", "mode": "train", "batch_size": 16, "files": "webp"}
    (tmp_path / "c.json").write_text(json.dumps(config | {"edit": [edit]}))
    shell(
        "headrace run c.json --threads 1 -o 1; headrace run c.json --threads 7 -o 7\n"
        "headrace run imagenet --mode train --batch-size 16 --files webp -o unedited\n"
        "headrace run imagenet --mode train --batch-size 16 --files png -o pillow\n"
        'headrace plugin check "$(python -c "import headrace_webp as w; print(*w.__path__)")"'
        "/webp.so c.json",
        tmp_path,
    )
    expected, *others = (
        np.load(next((tmp_path / name).glob("*-image.npy")))
        for name in ("pillow", "1", "7", "unedited")
    )
    assert expected.shape == (16, 224, 224, 3)
    assert all(np.array_equal(expected, other) for other in others)

    write_records(tmp_path / "cut", [{"image": encode_image(photos[0], "WEBP")[:-200], "label": 1}])
    assert "corrupt or truncated" in shell(
        "! headrace run imagenet --mode eval --files cut 2>&1", tmp_path
    )


@pytest.fixture(scope="module")
def segmentation(tmp_path_factory):
    """Each image is blocks of classes, and its red channel is 40 times the class, plus 40."""
    directory = tmp_path_factory.mktemp("segmentation")
    source = ROOT / "examples/segmentation/segmentation.c"
    build = ["cc", "-shared", "-fPIC", "-I", headrace.get_include(), source, "-o", "plugin.so"]
    subprocess.run(build, cwd=directory, check=True)
    rng = np.random.default_rng(0)
    records = []
    for n in range(32):
        mask = np.kron(rng.integers(0, 5, (3 + n % 3, 5 - n % 2)), np.ones((19, 17))).astype("u1")
        records.append(
            {
                "image/encoded": encode_image(np.dstack([40 * mask + 40] * 3), "PNG"),
                "image/segmentation/class/encoded": encode_image(mask, "PNG"),
            }
        )
    return {
        "files": write_records(directory / "records", records),
        "plugins": [str(directory / "plugin.so")],
    }


def test_a_private_pipeline_takes_precedence_over_the_built_in_one(segmentation):
    settings = {"mode": "eval", "params": {"size": 96, "class_shift": 10}} | segmentation
    (batch,) = headrace.Loader("segmentation", **settings)
    assert batch["mask"].min() == 10
    with pytest.raises(headrace.Error, match="class_shift"):
        headrace.Loader({"pipeline": "semantic_segmentation.segmentation"}, **settings)


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_masks_stay_aligned_with_their_pixels(segmentation, mode):
    (batch,) = headrace.Loader("segmentation", mode=mode, params={"size": 96}, **segmentation)
    red, mask = batch["image"][..., 0].astype(int), batch["mask"][..., 0].astype(int)
    assert set(np.unique(mask)) == {0, 1, 2, 3, 4, 255}
    assert np.array_equal(red == 0, mask == 255)

    # Only a pixel that blends several classes may differ, and any shift of the mask fits worse.
    def compute_shift_error(dy, dx):
        moved = np.roll(mask, (dy, dx), (1, 2))
        return np.abs(red - np.where(moved == 255, 0, 40 * moved + 40)).mean((1, 2))

    assert (red == 40 * mask + 40)[mask != 255].mean() > 0.85
    for shift in (0, 1), (0, -1), (1, 0), (-1, 0):
        assert np.all(compute_shift_error(0, 0) < compute_shift_error(*shift))


def test_the_imagenet_recipe_as_a_stage_list(tmp_path):
    rng = np.random.default_rng(0)
    photos = (rng.integers(0, 256, (90, 70 + n, 3), np.uint8) for n in range(8))
    records = [{"image": encode_image(photo, "JPEG"), "label": n} for n, photo in enumerate(photos)]
    settings = {
        "mode": "train",
        "batch_size": 8,
        "files": write_records(tmp_path / "records", records),
    }
    (preset,) = headrace.Loader("imagenet", **settings)
    (explicit,) = headrace.Loader(str(ROOT / "examples/imagenet.yaml"), **settings)
    assert all(
        np.array_equal(explicit[name], preset[name]) for name in ("image", "target", "label")
    )


def test_an_editable_install_without_an_activated_environment(shell, tmp_path):
    output = shell(
        """
        headrace plugin new fish
        bin=$(dirname "$(command -v headrace)")
        PATH=${PATH#"$bin:"} "$bin/python" -m pip install --editable ./fish
        trap 'pip uninstall --yes headrace-fish' EXIT
        headrace describe fish
        sed -i 's/Labelled signals/Edited signals/' fish/plugin.c
        headrace describe fish
        """,
        tmp_path,
    )
    assert "headrace-fish" in output and "already satisfied: headrace " in output
    assert re.search("Labelled signals.*Edited signals", output, re.S)


def test_cmake_and_the_stage_functions_from_the_wheel(shell, tmp_path):
    output = shell(
        f"""
        cmake -G Ninja -S {ROOT}/examples/client -B . -Dheadrace_DIR="$(headrace plugin sdk cmake)"
        cmake --build .
        headrace plugin new mice
        ./sum_labels <(echo "{{mode: eval, files: $PWD/mice/sample.tfrecord,
                              features: {{label: int64}}}}")
        python -c 'import headrace; print(headrace.stages.resize(size=8))'
        """,
        tmp_path,
    )
    assert '"epoch"' in output
    assert "{'resize': {'size': 8}}" in output
