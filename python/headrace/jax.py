"""Batches of JAX arrays."""

from collections.abc import Iterator
from typing import Any, Unpack

import jax
import numpy
from jax.experimental.multihost_utils import process_allgather

import headrace
from headrace import _ranks
from headrace._config import Source
from headrace._settings import Settings
from headrace._values import Array

__all__ = ["Loader"]


class Loader(headrace.Loader):
    """As `headrace.Loader`, with JAX arrays. Fields of bytes stay NumPy arrays.

    If JAX has several processes, rank and world size default to its process index and count. With
    a `sharding` of the rows, each array is global: `batch_size` rows from every process. Without
    one, this process's rows go to its default device, or stay on the setting `device`.
    """

    def __init__(
        self,
        source: Source = None,
        /,
        *,
        sharding: jax.sharding.Sharding | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(source, **settings)
        self._sharding = sharding
        if sharding is not None and not sharding.is_fully_addressable:
            self._check_across_processes(sharding)

    def _get_process_group(self) -> tuple[int, int] | None:
        if jax.process_count() > 1:
            return jax.process_index(), jax.process_count()
        return super()._get_process_group()

    def _check_across_processes(self, sharding: jax.sharding.Sharding) -> None:
        """JAX does not check that processes agree on shapes and on replicated values."""
        rows = len(sharding.device_set)
        indices = sharding.addressable_devices_indices_map((rows,)).values()
        group_count = rows // len(
            {row for index in indices if index for row in range(rows)[index[0]]}
        )
        if group_count != self._description["world_size"]:
            raise headrace.ConfigError(
                f"the sharding assigns the rows to {group_count} group(s) of processes; give "
                f"world_size={group_count}, and the same rank to the processes of a group"
            )
        outputs = self.outputs
        if self._description["mode"] == "eval" and "valid" not in outputs:
            raise headrace.ConfigError("evaluation across processes needs pad=True")
        for name, output in outputs.items():
            if -1 in output.shape and output.dtype != "bytes":
                raise headrace.ConfigError(f"'{name}' needs one shape in all processes, but varies")

    def check_ranks(self) -> None:
        """Raises ConfigError in every process unless all have the same data, settings and position.

        This is a collective: every process must call it.
        """
        report = _ranks.create_report(self).encode()
        size = int(process_allgather(numpy.int32(len(report))).max())
        rows = process_allgather(numpy.frombuffer(report.ljust(size), numpy.uint8))
        _ranks.compare_reports([row.tobytes().decode() for row in rows])

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._put_on_devices, super().__iter__())

    def _put_on_devices(self, batch: dict[str, Any]) -> dict[str, Any]:
        arrays = {
            name: _import_array(name, array)
            for name, array in batch.items()
            if array.dtype != "object"
        }
        if self._sharding is None:
            return batch | dict(jax.device_put(arrays))
        try:
            # One call for each array: JAX takes a dict across processes only from 0.7.1 on.
            return batch | {
                name: jax.make_array_from_process_local_data(self._sharding, array)
                for name, array in arrays.items()
            }
        except ValueError as error:
            error.add_note(
                f"The batch has {len(batch['record'])} rows. In evaluation, pad=True fills short "
                "batches up, and marks the real rows in 'valid'."
            )
            raise


def _import_array(name: str, array: Array | headrace.DeviceArray) -> Any:
    if not isinstance(array, headrace.DeviceArray):
        return _narrow_dtype(name, array)
    if not array.dtype.endswith("64") or jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype:
        return jax.numpy.from_dlpack(array)
    _, index = array.__dlpack_device__()
    device = next(
        gpu for gpu in jax.local_devices(backend="cuda") if gpu.local_hardware_id == index
    )
    return jax.device_put(_narrow_dtype(name, array.numpy()), device)


def _narrow_dtype(name: str, array: Array) -> Array:
    """Without jax_enable_x64, JAX narrows 64-bit integers, and large values would overflow."""
    if array.itemsize < 8:
        return array
    narrow = array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
    if narrow is not array and array.dtype.kind in "iu" and not numpy.array_equal(narrow, array):
        raise headrace.ConfigError(
            f"'{name}' holds values beyond {narrow.dtype}; drop it, or turn on jax_enable_x64"
        )
    return narrow
