"""Runs an albumentations transform as a stage, with the same batches on any number of threads.

python augment.py photos/train
"""

import copy
import os
import random
import sys
from typing import Any

import numpy

import headrace

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # else the import asks a server for the latest version
import albumentations


class Albumentations:
    """A stage that applies a Compose to the fields named in `targets`."""

    def __init__(
        self, transform: albumentations.Compose, targets: tuple[str, ...] = ("image",)
    ) -> None:
        self.transform, self.targets = transform, targets
        self.idle_copies: list[albumentations.Compose] = []

    def __call__(self, sample: dict[str, Any], rng: numpy.random.Generator) -> dict[str, Any]:
        # A Compose holds its random state, and calls overlap whenever OpenCV releases the GIL.
        # So each call has a copy to itself, which it seeds from the sample's generator.
        try:
            transform = self.idle_copies.pop()
        except IndexError:
            transform = copy.deepcopy(self.transform)
        # set_random_seed would give all its transforms the same values, and so correlate them.
        transform.set_random_state(rng, random.Random(int(rng.integers(2**63))))
        result = transform(**{name: sample[name] for name in self.targets})
        self.idle_copies.append(transform)
        return sample | {name: result[name] for name in self.targets}


def open_loader(files: str, threads: int | None = None) -> headrace.Loader:
    transform = albumentations.Compose(
        [
            albumentations.GridDistortion(p=0.5),
            albumentations.CLAHE(p=0.5),
            albumentations.CoarseDropout(p=0.5),
        ]
    )
    return headrace.Loader(
        "imagenet",
        mode="train",
        files=files,
        batch_size=8,
        threads=threads,
        params={"recipe": "basic"},
        stages=[Albumentations(transform)],
    )


if __name__ == "__main__":
    for images, labels in open_loader(sys.argv[1]).as_tuple("image", "label"):
        print(images.shape, labels)
