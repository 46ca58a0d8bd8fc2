"""Writes small images of discs, rings, crosses and bars to a TFRecord file."""

import argparse

import numpy as np

import headrace


def draw_shape(label: int, rng: np.random.Generator) -> bytes:
    y, x = np.abs(np.mgrid[:20, :20] - rng.uniform(8, 11, (2, 1, 1))) / rng.uniform(4, 6)
    radius = np.hypot(y, x)
    shapes = [radius < 1, abs(radius - 0.9) < 0.2, np.minimum(y, x) < 0.2, y < 0.4]
    image = rng.integers(0, 64, (20, 20, 3), np.uint8)
    image[shapes[label] & (np.maximum(y, x) < 1.1)] = rng.integers(128, 256, 3)
    return image.tobytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--count", type=int, default=4096)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    with headrace.Writer(options.path) as writer:
        for index in range(options.count):
            writer.write({"image": draw_shape(index % 4, rng), "label": index % 4})


if __name__ == "__main__":
    main()
