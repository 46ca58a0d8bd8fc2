"""Trains a small network on the shapes with JAX. Kill it and start it again: it resumes."""

import argparse
import json
import zlib
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import headrace.jax

Weights = dict[str, jax.Array]


def compute_loss(weights: Weights, images: jax.Array, labels: jax.Array) -> jax.Array:
    axes = ("NHWC", "HWIO", "NHWC")
    feature_maps = jax.lax.conv_general_dilated(
        images, weights["filters"], (1, 1), "VALID", None, None, axes
    )
    logits = jax.nn.relu(feature_maps).max((1, 2)) @ weights["classes"]
    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, 4)).sum(1).mean()


@jax.jit
def train_step(weights: Weights, images: jax.Array, labels: jax.Array) -> tuple[Weights, jax.Array]:
    loss, gradients = jax.value_and_grad(compute_loss)(weights, images, labels)
    return jax.tree.map(lambda weight, gradient: weight - 0.05 * gradient, weights, gradients), loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files")
    parser.add_argument("--checkpoint", type=Path, default=Path("shapes.npz"))
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()

    row_sharding = NamedSharding(Mesh(jax.devices(), ["data"]), PartitionSpec("data"))
    config = Path(__file__).with_name("shapes.yaml")
    loader = headrace.jax.Loader(config, files=options.files, sharding=row_sharding)

    rng = np.random.default_rng(0)
    weights = {
        "filters": rng.normal(0, 0.05, (5, 5, 3, 16)),
        "classes": rng.normal(0, 0.1, (16, 4)),
    }
    step = 0
    if options.checkpoint.exists():
        with np.load(options.checkpoint) as saved:
            step, weights = int(saved["step"]), {name: saved[name] for name in weights}
            loader.load_state_dict(json.loads(str(saved["loader"])))

    while loader.epoch < options.epochs:
        for batch in loader:
            weights, loss = train_step(weights, batch["image"], batch["label"])

            step += 1
            checksum = zlib.crc32(np.asarray(batch["image"]))
            print(f"step {step} loss {loss:.3f} batch {checksum:08x}", flush=True)
            if step % 25 == 0:
                temporary_path = options.checkpoint.with_suffix(".partial.npz")
                np.savez(
                    temporary_path, step=step, loader=json.dumps(loader.state_dict()), **weights
                )
                temporary_path.replace(options.checkpoint)


if __name__ == "__main__":
    main()
