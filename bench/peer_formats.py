"""DataLoaders that crop the photographs of formats.py: from a directory, tar shards or Parquet.

They deliver uint8, with a worker for each CPU. The tar and Parquet peers shuffle only within a
buffer or a row group, which is less work than a full shuffle.
"""

import os
import random
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import torch
from torchvision.io import decode_jpeg
from torchvision.transforms import v2

SHUFFLE_BUFFER_SIZE = 1000
Samples = Iterator[tuple[Any, int]]


def read_directory(paths: list[str]) -> Samples:
    for path in map(Path, random.sample(paths, len(paths))):
        yield path.read_bytes(), int(path.parent.name)


def read_tar(paths: list[str]) -> Samples:
    buffer: list[tuple[Any, int]] = []
    for path in paths:
        with tarfile.open(path, "r|") as archive:
            contents = (file.read() for member in archive if (file := archive.extractfile(member)))
            for label, image in zip(contents, contents, strict=True):
                buffer.append((image, int(label)))
                if len(buffer) > SHUFFLE_BUFFER_SIZE:
                    yield buffer.pop(random.randrange(len(buffer)))
    yield from buffer


def read_parquet(paths: list[str]) -> Samples:
    for path in paths:
        file = pq.ParquetFile(path, memory_map=True)
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, use_threads=False).flatten()
            images, labels = table["image.bytes"], table["label"].to_pylist()
            for row in random.sample(range(len(labels)), len(labels)):
                yield images[row].as_buffer(), labels[row]


class Crops(torch.utils.data.IterableDataset):
    def __init__(self, read_samples: Callable[[list[str]], Samples], paths: list[str]) -> None:
        self.read_samples, self.paths = read_samples, paths

    def __iter__(self) -> Samples:
        worker = torch.utils.data.get_worker_info()
        transform = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
        while True:
            for jpeg, label in self.read_samples(self.paths[worker.id :: worker.num_workers]):
                encoded = torch.frombuffer(bytearray(jpeg), dtype=torch.uint8)
                yield transform(decode_jpeg(encoded, mode="RGB")), label


def create_batch_iterator(workload: str, files: list[str], batch_size: int) -> Iterator[Any]:
    read_samples = {"directory": read_directory, "tar": read_tar}.get(workload, read_parquet)
    worker_count = min(len(os.sched_getaffinity(0)), len(files))
    dataset = Crops(read_samples, files)
    return iter(torch.utils.data.DataLoader(dataset, batch_size, num_workers=worker_count))
