"""Arrays in a GPU's memory."""

from typing import TYPE_CHECKING

from headrace import _native

if TYPE_CHECKING:
    from headrace._values import Array


class DeviceArray:
    """One array of a batch, in the memory of the loader's `device`.

    Pass it to a framework's `from_dlpack`, which shares the memory. That memory stays valid until
    this object and the framework's arrays are gone, and the kernels queued by then have run.
    """

    __slots__ = ("_buffer", "_device", "dtype", "shape")

    def __init__(
        self, buffer: object, dtype: str, shape: tuple[int, ...], device: tuple[int, int]
    ) -> None:
        self._buffer, self._device = buffer, device
        self.dtype, self.shape = dtype, shape

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """The elements are complete before a batch is delivered, so `stream` needs no wait."""
        if copy or (dl_device is not None and tuple(dl_device) != self._device):
            raise BufferError("a DeviceArray exports only its own memory; numpy() copies it")
        return _native.export_dlpack(self._buffer, max_version is not None and max_version[0] >= 1)

    def numpy(self) -> "Array":
        """Returns a copy in host memory."""
        import numpy

        from headrace._values import get_numpy_dtype

        array = numpy.empty(self.shape, get_numpy_dtype(self.dtype))
        _native.copy_to_host(self._buffer, array)
        return array

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, index={self._device[1]})"
