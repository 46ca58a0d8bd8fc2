"""Measures the loader on a machine with an NVIDIA GPU. Needs PyTorch and torchvision.

    python bench/gpu.py PHOTO_DIRECTORY [throughput] [training] [scaling]

It repeats the directory's JPEG files into 20,000 records, which it reads from the page cache.
"""

import argparse
import itertools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import headrace

BATCH_SIZE, RECORD_COUNT, WARMUP_BATCH_COUNT, MAX_THROUGHPUT_CORE_COUNT = 256, 20_000, 8, 8
RECIPES = {
    "crop": {"mixup": False, "pca_jitter": False},
    "default": {},
    "basic": {"recipe": "basic"},
}

Batch = dict[str, Any]
Config = dict[str, Any]


class Measurement(NamedTuple):
    images_per_second: float
    cpu_us_per_image: float
    caller_ms_per_batch: float  # the CPU time of the calling thread in next()

    def __str__(self) -> str:
        return (
            f"{self.images_per_second:8,.0f} images/s {self.cpu_us_per_image:7.1f} us of CPU each "
            f"{self.caller_ms_per_batch:6.3f} ms a batch in next()"
        )


def write_records(photo_directory: Path, output_directory: Path) -> Config:
    paths = sorted(p for p in photo_directory.iterdir() if p.suffix.lower() in (".jpg", ".jpeg"))
    images = itertools.cycle(path.read_bytes() for path in paths)
    with headrace.Writer(output_directory / "train", shard_bytes=256 << 20) as writer:
        for index in range(RECORD_COUNT):
            writer.write({"image": next(images), "label": index % 1000})
    return {
        "pipeline": "imagenet",
        "mode": "train",
        "files": str(output_directory / "train-*"),
        "batch_size": BATCH_SIZE,
        "repeat": True,
        "params": RECIPES["crop"],
    }


def measure_loop(
    batches: Iterable[Batch], seconds: float, step: Callable[[Batch], None] | None = None
) -> Measurement:
    """`step` must wait for the GPU work that it queues."""
    iterator, step = iter(batches), step or (lambda batch: None)
    for _ in range(WARMUP_BATCH_COUNT):
        step(next(iterator))
    start, cpu_start, caller_seconds, batch_count = time.perf_counter(), time.process_time(), 0.0, 0
    while (elapsed := time.perf_counter() - start) < seconds:
        caller_start = time.thread_time()
        batch = next(iterator)
        caller_seconds += time.thread_time() - caller_start
        step(batch)
        batch_count += 1
    image_count = batch_count * BATCH_SIZE
    return Measurement(
        image_count / elapsed,
        1e6 * (time.process_time() - cpu_start) / image_count,
        1e3 * caller_seconds / batch_count,
    )


def measure_throughput(config: Config) -> None:
    """From files to tensors on the GPU, with no model."""
    import headrace.torch

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:MAX_THROUGHPUT_CORE_COUNT])
    runs = [("crop", "gpu", thread_count) for thread_count in (1, 2, 4)]
    runs += itertools.product(RECIPES, ("gpu", "cpu"), [MAX_THROUGHPUT_CORE_COUNT])
    for recipe, execution, thread_count in runs:
        with headrace.torch.Loader(
            config | {"params": RECIPES[recipe]},
            device="cuda",
            execution=execution,
            threads=thread_count,
        ) as loader:
            result, stats = measure_loop(loader, 2), loader.stats()
        print(
            f"{recipe:8} {execution} {thread_count} threads {result}, "
            f"{stats['device']['samples'] / stats['samples']:4.0%} on the GPU, "
            f"{stats['device']['peak_memory_bytes'] >> 20} MiB"
        )
    os.sched_setaffinity(0, cores)


def measure_training(config: Config) -> None:
    """ResNet-50 in bfloat16, against the same loop on one constant batch."""
    import torch
    import torchvision

    import headrace.torch

    torch.backends.cudnn.benchmark = True
    model = torchvision.models.resnet50().to("cuda", memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.001, fused=True)

    def train_step(batch: Batch) -> None:
        images = batch["image"].permute(0, 3, 1, 2).bfloat16()
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(images), batch["label"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()

    with headrace.torch.Loader(config, device="cuda") as loader:
        constant_batch = next(iter(loader))
    baseline = measure_loop(itertools.repeat(constant_batch), 4, train_step)
    print(f"ResNet-50, no loader        {baseline}")
    for execution, thread_count in (("cpu", 8), ("gpu", 1), ("auto", 8), ("auto", 1)):
        with headrace.torch.Loader(
            config, device="cuda", execution=execution, threads=thread_count
        ) as loader:
            result, stats = measure_loop(loader, 4, train_step), loader.stats()
        print(
            f"ResNet-50, {execution:4} {thread_count} threads   {result}, "
            f"{result.images_per_second / baseline.images_per_second:.1%} of no loader, "
            f"{stats['device']['samples'] / stats['samples']:4.0%} on the GPU"
        )


def measure_cpu_rate(config: Config, thread_count: int, seed: int = 0) -> float:
    with headrace.Loader(config, threads=thread_count, seed=seed) as loader:
        return measure_loop(loader, 5).images_per_second


def measure_scaling(config: Config) -> None:
    """One loader with a thread for each core, against a one-thread process for each."""
    core_count = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("spawn").Pool(core_count) as pool:
        arguments = [(config, 1, seed) for seed in range(core_count)]
        process_rate = sum(pool.starmap(measure_cpu_rate, arguments, chunksize=1))
    thread_rate = measure_cpu_rate(config, core_count)
    print(
        f"CPU only: {core_count} threads {thread_rate:,.0f} images/s, {core_count} processes "
        f"{process_rate:,.0f}, ratio {thread_rate / process_rate:.2f}"
    )


def main() -> None:
    sections = {
        "throughput": measure_throughput,
        "training": measure_training,
        "scaling": measure_scaling,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo_directory", type=Path)
    parser.add_argument("sections", nargs="*", default=list(sections))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        config = write_records(arguments.photo_directory, Path(directory))
        for name in arguments.sections:
            sections[name](config)


if __name__ == "__main__":
    main()
