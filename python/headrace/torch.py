"""Batches of PyTorch tensors."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, NoReturn, Self, Unpack

import torch
import torch.distributed
from torch.utils.data import IterableDataset, get_worker_info
from torch.utils.dlpack import from_dlpack

import headrace
from headrace import _native, _ranks
from headrace._config import Config, Source
from headrace._loader import open_loaders, reject_accelerate_wrapper
from headrace._settings import SettingsWithoutDevice

__all__ = ["Loader"]


class Loader(headrace.Loader, IterableDataset[dict[str, Any]]):
    """As `headrace.Loader`, with tensors. Fields of bytes stay NumPy arrays.

    With a `device`, tensors arrive there. In another process, a forked or pickled loader reopens
    at the same position, with the config that it was constructed with.
    """

    batch_sampler = None  # Lightning reads it from anything that has a `sampler`

    def __init__(
        self,
        source: Source = None,
        /,
        *,
        device: torch.device | str | int | None = None,
        **settings: Unpack[SettingsWithoutDevice],
    ) -> None:
        self._device = None if device is None else torch.device(device)
        self._saved_state: str | None = None  # the position at which a copy reopens
        self._owner_process: int | None = os.getpid()  # the process in which it is open
        super().__init__(source, **settings)

    def _is_device_cuda(self) -> bool:
        """PyTorch's builds for AMD GPUs call those "cuda" too."""
        return self._device is not None and self._device.type == "cuda" and not torch.version.hip

    def _select_cuda_device(self) -> str:
        """Initializes CUDA if there is a GPU. If not, the library reports what is missing."""
        current_index = torch.cuda.current_device() if torch.cuda.device_count() else 0
        index: int | None = self._device.index if self._device else None
        return f"cuda:{current_index if index is None else index}"

    def _open(self, config: Config, state: str | None) -> None:
        device = "cpu"
        if self._is_device_cuda():
            if torch.cuda.is_initialized() or not torch.cuda.device_count():
                device = self._select_cuda_device()
            else:  # until its first loop, the program may still fork or choose another GPU
                config.native.set("execution", "cpu")
        if self._device is not None:
            config.native.set("device", f'"{device}"')
        super()._open(config, state)
        self._open_device = device
        self._plain_names = None if config.native.has("device") else self._find_plain_names()

    def _find_plain_names(self) -> list[str] | None:
        """Returns the numeric arrays' names, if from_numpy alone converts them in every batch."""
        first, *others = (
            [output["name"] for output in source["outputs"] if output["dtype"] != "bytes"]
            for source in self._description["sources"]
        )
        return None if self._bfloat16_names or any(names != first for names in others) else first

    def _get_native(self) -> _native.Loader:
        """Reopens the loader if it was forked or unpickled."""
        if get_worker_info():
            raise headrace.UsageError(
                "the loader has its own threads, and cannot run in a DataLoader's workers; pass "
                "num_workers=0, or iterate over the loader itself"
            )
        if self._owner_process != os.getpid():
            if self._saved_state is None:
                raise headrace.UsageError("the loader is closed")
            self._reopen(self._saved_state)
            self._owner_process = os.getpid()
        return super()._get_native()

    def _save_state_for_copy(self) -> None:
        if self._owner_process == os.getpid():
            self._saved_state = self._native.save()

    def __getstate__(self) -> dict[str, Any]:
        self._save_state_for_copy()
        return {**vars(self), "_native": None, "_owner_process": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def set_epoch(self, epoch: int) -> None:
        reject_accelerate_wrapper()
        super().set_epoch(epoch)

    @property
    def sampler(self) -> Self:
        """For `sampler.set_epoch`, which is all that Lightning restores at the end of an epoch."""
        return self

    @property
    def dataset(self) -> NoReturn:
        """Absent. accelerate reads it to build the DataLoader that skips batches on resuming."""
        reject_accelerate_wrapper()
        raise AttributeError("a loader has no dataset")

    def check_ranks(self, group: "torch.distributed.ProcessGroup | None" = None) -> None:
        """Raises ConfigError on every rank unless all have the same data, settings and position.

        This is a collective: every rank of the group must call it. With no process group, there is
        nothing to compare.
        """
        if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            return
        reports = [""] * torch.distributed.get_world_size(group)
        torch.distributed.all_gather_object(reports, _ranks.create_report(self), group)
        _ranks.compare_reports(reports)

    def close(self) -> None:
        if self._owner_process == os.getpid():
            super().close()
        self._saved_state = self._owner_process = None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if self._is_device_cuda() and self._open_device != self._select_cuda_device():
            self._reopen(self._get_native().save())
        return map(self._convert_to_tensors, self._iterate_batches())

    def _convert_to_tensors(self, batch: dict[str, Any]) -> dict[str, Any]:
        if self._plain_names is not None:  # for small records, the checks below are a large cost
            from_numpy = torch.from_numpy
            for name in self._plain_names:
                batch[name] = from_numpy(batch[name])
            return batch
        for name, array in batch.items():
            if isinstance(array, headrace.DeviceArray):
                batch[name] = from_dlpack(array)
            elif not array.dtype.hasobject:
                tensor = torch.from_numpy(array)
                if name in self._bfloat16_names and tensor.dtype == torch.uint16:
                    tensor = tensor.view(torch.bfloat16)
                batch[name] = tensor if self._device is None else tensor.to(self._device)
        return batch


def _save_states_before_fork() -> None:
    for loader in list(open_loaders):
        if isinstance(loader, Loader):
            with contextlib.suppress(headrace.Error):
                loader._save_state_for_copy()


os.register_at_fork(before=_save_states_before_fork)
