"""docs/fine-tuning.md and examples/albumentations, on generated images."""

import functools
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
CLASS_NAMES = ["checks", "horizontal", "vertical"]


@pytest.fixture
def photos(working_directory):
    """20 textures of each class, in random colours, so that a colour reveals no class."""
    rng = np.random.default_rng(0)
    for name in CLASS_NAMES:
        Path("photos/train", name).mkdir(parents=True)
        for index in range(20):
            y, x = np.indices((80, 70 + index)) // rng.integers(4, 8)
            pattern = {"checks": x + y, "horizontal": y, "vertical": x}[name] % 2
            colours = np.uint8([rng.integers(0, 100, 3), rng.integers(156, 256, 3)])
            Image.fromarray(colours[pattern]).save(f"photos/train/{name}/{index}.jpg")
    return "photos/train"


def run_fine_tuning(**constants):
    page = (ROOT / "docs/fine-tuning.md").read_text()
    program = "".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S))
    for name, value in ({"IMAGE_SIZE": 64} | constants).items():
        program, count = re.subn(rf"^{name} = .*", f"{name} = {value!r}", program, flags=re.M)
        assert count == 1
    variables = {}
    exec(program, variables)
    return variables


def test_fine_tuning_learns_and_resumes_exactly(photos, monkeypatch, capsys):
    import torch
    from timm.models import _hub

    # Only the first of the three runs contacts the hub.
    monkeypatch.setattr(_hub, "hf_hub_download", functools.cache(_hub.hf_hub_download))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    uninterrupted = run_fine_tuning(CHECKPOINT="uninterrupted.pt")
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == f"classes: {CLASS_NAMES}"
    assert float(re.fullmatch(r"epoch 2: hold-out accuracy (.*)%", lines[-1])[1]) >= 80

    train_records, holdout_records = (
        {record for batch in uninterrupted[name] for record in batch["record"].tolist()}
        for name in ("train_loader", "holdout_loader")
    )
    assert (len(train_records), len(holdout_records)) == (48, 12)
    assert not train_records & holdout_records

    # An epoch has 3 steps, so the last checkpoint before the sixth step is inside epoch 1.
    cross_entropy, losses = torch.nn.functional.cross_entropy, []

    def interrupt_sixth_step(*arguments):
        losses.append(cross_entropy(*arguments))
        if len(losses) == 6:
            raise KeyboardInterrupt
        return losses[-1]

    monkeypatch.setattr(torch.nn.functional, "cross_entropy", interrupt_sixth_step)
    with pytest.raises(KeyboardInterrupt):
        run_fine_tuning(CHECKPOINT_INTERVAL=4)
    resumed = run_fine_tuning()
    assert len(losses) == 6 + 9 - 4
    torch.testing.assert_close(
        resumed["model"].state_dict(), uninterrupted["model"].state_dict(), rtol=0, atol=0
    )


def test_albumentations_is_reproducible(photos, monkeypatch):
    import headrace

    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    open_loader = runpy.run_path(str(ROOT / "examples/albumentations/augment.py"))["open_loader"]

    def read_images(loader):
        return np.stack([batch["image"] for batch in loader])

    expected = read_images(open_loader(photos, threads=1))
    assert np.array_equal(read_images(open_loader(photos, threads=7)), expected)

    interrupted, resumed = open_loader(photos), open_loader(photos)
    next(iter(interrupted))
    resumed.load_state_dict(interrupted.state_dict())
    assert np.array_equal(read_images(resumed), expected[1:])

    # Each of three transforms applies to half of the images, so one in eight is unchanged.
    settings = {"mode": "train", "files": photos, "batch_size": 8, "params": {"recipe": "basic"}}
    is_changed = (read_images(headrace.Loader("imagenet", **settings)) != expected).any((2, 3, 4))
    assert 0.7 < is_changed.mean() < 1
