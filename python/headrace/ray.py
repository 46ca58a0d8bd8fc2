"""A source for Ray Data, in which each task makes a range of steps.

dataset = headrace.ray.Datasource("train.yaml", epoch=3).read()
for row in dataset.iter_rows():
    row["step"], row["batch"]["image"]
"""

import itertools
import math
import uuid
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Unpack

import pyarrow
import ray.data
from ray import cloudpickle
from ray.data.block import BlockMetadata

import headrace
from headrace import _arrow, _ranks
from headrace._config import Config, Source
from headrace._settings import Settings

__all__ = ["Datasource"]

# Ray leaves a CPU idle for about 0.1 s between tasks, so tasks are large, but keep CPUs balanced.
_TASK_BYTES = 256 << 20
_TASKS_PER_CPU = 4

# Ray has a fixed overhead for each table, so small batches share one.
_TABLE_BYTES = 1 << 20

# Ray copies tables to join them into a block, and emits nothing until the block is full.
_BLOCK_BYTES = 8 << 20

# The most recently used loaders, by job and thread count. A task removes the one that it uses.
_idle_loaders: dict[tuple[uuid.UUID, int], headrace.Loader] = {}
_MAX_IDLE_LOADERS = 2


class Datasource(ray.data.Datasource):
    """One row for each batch of a `headrace.Loader`: {"step": its number, "batch": the batch}.

    It makes one `epoch`, by default the first, or else a range of `steps`, which count from the
    start of epoch 0. The other arguments are the loader's.
    """

    def __init__(
        self,
        source: Source = None,
        /,
        *,
        epoch: int | None = None,
        steps: range | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        if steps is not None and (
            epoch is not None or not isinstance(steps, range) or steps.step != 1
        ):
            raise headrace.ConfigError(
                "steps: needs a range(start, stop), and no `epoch` beside it"
            )
        self._job = _Job(source, settings)
        with self._job.open(threads=None) as loader:
            self.steps_per_epoch = len(loader)
            self._job.signature = _ranks.compute_signature(loader)
            if steps is None:
                loader.set_epoch(epoch or 0)
                steps = range(len(loader) * loader.epoch, len(loader) * (loader.epoch + 1))
            self._steps = steps
            (first,) = _read_steps(loader, range(steps.start, steps.start + 1))
            self._batch_bytes = _arrow.PackedBatch(first).size  # Ray sizes the tasks by it

    def read(self, **options: Any) -> ray.data.Dataset:
        """`ray.data.read_datasource` with these options, small blocks, and larger tasks."""
        if not ray.is_initialized():
            ray.init()
        concurrent_task_count = ray.cluster_resources().get("CPU", 1) / (
            options.get("num_cpus") or 1
        )
        tasks = max(
            _TASKS_PER_CPU * concurrent_task_count, self.estimate_inmemory_data_size() / _TASK_BYTES
        )
        options.setdefault("override_num_blocks", max(1, min(math.ceil(tasks), len(self._steps))))
        dataset: ray.data.Dataset = ray.data.read_datasource(self, **options)
        dataset.context.target_max_block_size = _BLOCK_BYTES
        return dataset

    def get_name(self) -> str:
        return "Headrace"

    def estimate_inmemory_data_size(self) -> int:
        return len(self._steps) * self._batch_bytes

    def get_read_tasks(
        self,
        parallelism: int,
        per_task_row_limit: int | None = None,
        data_context: ray.data.DataContext | None = None,
    ) -> list[ray.data.ReadTask]:
        count = max(1, min(parallelism, len(self._steps)))
        bounds = (len(self._steps) * i // count for i in range(count + 1))
        task_steps = (self._steps[a:b][:per_task_row_limit] for a, b in itertools.pairwise(bounds))
        return [
            ray.data.ReadTask(
                partial(self._job.generate_tables, steps),
                BlockMetadata(
                    num_rows=len(steps),
                    size_bytes=len(steps) * self._batch_bytes,
                    input_files=None,
                    exec_stats=None,
                ),
            )
            for steps in task_steps
        ]


class _TaskLoader(headrace.Loader):
    def _get_process_group(self) -> tuple[int, int]:
        """Ray's processes are not ranks, even if srun or Ray Train started them."""
        return 0, 1


class _Job:
    """The config with which a worker opens the driver's loader, and the signature to verify it."""

    def __init__(self, source: Source, settings: Mapping[str, Any]) -> None:
        self.signature: _ranks.Signature = {}
        self._id = uuid.uuid4()
        config = Config(source, {**settings, "threads": None})
        try:
            self._config = cloudpickle.dumps(config)
        except Exception as error:
            raise headrace.ConfigError(f"the config cannot be sent to workers: {error}") from error

    def open(self, threads: int | None) -> headrace.Loader:
        config = cloudpickle.loads(self._config)
        config.update({"threads": threads, "device": "cpu", "execution": "cpu"})
        return _TaskLoader(config)

    def _open_checked(self, threads: int) -> headrace.Loader:
        loader = self.open(threads)
        if difference := _ranks.find_difference(_ranks.compute_signature(loader), self.signature):
            loader.close()
            node = ray.util.get_node_ip_address()
            raise headrace.ConfigError(f"the worker on {node}: {difference} as on the driver")
        return loader

    def generate_tables(self, steps: range) -> Iterator[pyarrow.Table]:
        """The body of a read task."""
        cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
        key = self._id, max(1, math.floor(cpus))
        loader = _idle_loaders.pop(key, None)
        if loader is None:
            loader = self._open_checked(threads=key[1])
        batches, size = [], 0
        for step, batch in enumerate(
            map(_arrow.PackedBatch, _read_steps(loader, steps)), steps.start
        ):
            batches.append(batch)
            size += batch.size
            if size >= _TABLE_BYTES or step == steps[-1]:
                step_numbers = range(step + 1 - len(batches), step + 1)
                yield pyarrow.table({"step": step_numbers, "batch": _arrow.create_column(batches)})
                batches, size = [], 0
        _idle_loaders[key] = loader
        for oldest in list(_idle_loaders)[:-_MAX_IDLE_LOADERS]:
            _idle_loaders.pop(oldest, None)


def _read_steps(loader: headrace.Loader, steps: range) -> Iterator[dict[str, Any]]:
    loader._seek(steps.start, len(steps))
    return itertools.islice(itertools.chain.from_iterable(itertools.repeat(loader)), len(steps))
