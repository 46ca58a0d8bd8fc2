"""Runs an OpenCV peer in one process for each CPU, with its batches in shared memory."""

import itertools
import math
import mmap
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

import cv2
import numpy as np

SLOTS_PER_WORKER = 3

Array = np.ndarray[Any, Any]
# Fills a batch's arrays, and returns any small results, which are pickled.
BatchFiller = Callable[[list[Array], np.random.Generator], Any]


def create_shared_array(shape: tuple[int, ...]) -> Array:
    return np.frombuffer(mmap.mmap(-1, math.prod(shape)), np.uint8).reshape(shape)


def run_worker(
    slots: list[list[Array]], fill_batch: BatchFiller, pipe: Connection, seed: int
) -> None:
    cv2.setNumThreads(0)
    rng = np.random.default_rng(seed)
    for arrays in itertools.cycle(slots):
        try:
            pipe.recv()
            pipe.send(fill_batch(arrays, rng))
        except (EOFError, ConnectionError):
            return


def iterate_shared_batches(
    shapes: Sequence[tuple[int, ...]], fill_batch: BatchFiller
) -> Iterator[tuple[list[Array], Any]]:
    """Yields uint8 arrays of `shapes`, which last until the next batch, and the small results."""
    workers: list[tuple[list[list[Array]], Connection]] = []
    for seed in range(len(os.sched_getaffinity(0))):
        slots = [[create_shared_array(shape) for shape in shapes] for _ in range(SLOTS_PER_WORKER)]
        pipe, worker_pipe = multiprocessing.Pipe()
        workers.append((slots, pipe))
        if os.fork() == 0:
            for _, inherited in workers:  # so that the worker ends when the consumer does
                inherited.close()
            run_worker(slots, fill_batch, worker_pipe, seed)
            os._exit(0)
        worker_pipe.close()
        for _ in slots:
            pipe.send(None)
    for step in itertools.count():
        for slots, pipe in workers:
            yield slots[step % SLOTS_PER_WORKER], pipe.recv()
            pipe.send(None)
