"""Complete batches as the values of an Arrow column.

Arrow's own types would change some arrays: empty ones, those of bytes or of bfloat16, and those
that only some sources of a mix have. So a value is a list of bytes, made of aligned buffers: the
header's size, the JSON header, and the arrays. An array of bytes is its lengths, then its content.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy
import pyarrow

from headrace._values import Array, get_dtype_name, get_numpy_dtype

_ALIGNMENT = 64


def _align_size(size: int) -> int:
    return size + -size % _ALIGNMENT


class PackedBatch:
    """A batch, ready to be copied into a column."""

    def __init__(self, batch: Mapping[str, Array]) -> None:
        header = json.dumps(
            [(name, get_dtype_name(a), a.shape) for name, a in batch.items()]
        ).encode()
        buffers: list[Array] = [
            numpy.array(len(header), numpy.int64),
            numpy.frombuffer(header, numpy.uint8),
        ]
        for array in batch.values():
            if array.dtype.hasobject:
                buffers.append(numpy.fromiter(map(len, array.flat), numpy.int64, array.size))
                array = numpy.frombuffer(b"".join(array.flat), numpy.uint8)
            buffers.append(array)
        self.buffers = [buffer.reshape(-1).view(numpy.uint8) for buffer in buffers]
        self.size = sum(_align_size(buffer.size) for buffer in self.buffers)


def create_column(batches: Sequence[PackedBatch]) -> pyarrow.Array:
    offsets = numpy.cumsum([0, *(batch.size for batch in batches)])
    # Arrow's allocator reuses its pages, whereas NumPy's would cause page faults.
    memory, offset = numpy.frombuffer(pyarrow.allocate_buffer(offsets[-1]), numpy.uint8), 0
    for batch in batches:
        for buffer in batch.buffers:
            memory[offset : offset + buffer.size] = buffer
            memory[offset + buffer.size : offset + _align_size(buffer.size)] = 0
            offset += _align_size(buffer.size)
    return _BatchType().wrap_array(pyarrow.LargeListArray.from_arrays(offsets, memory))


def _unpack(memory: Array) -> Iterator[tuple[str, Array]]:
    offset = 0

    def read_array(dtype: Any, count: int) -> Array:
        nonlocal offset
        buffer: Array = numpy.frombuffer(memory, dtype, count, offset)
        offset += _align_size(buffer.nbytes)
        return buffer

    for name, dtype, shape in json.loads(
        read_array(numpy.uint8, read_array(numpy.int64, 1)[0]).tobytes()
    ):
        if dtype == "bytes":
            lengths = read_array(numpy.int64, math.prod(shape))
            content, ends = read_array(numpy.uint8, lengths.sum()).data, lengths.cumsum()
            items = map(content.__getitem__, map(slice, (ends - lengths).tolist(), ends.tolist()))
            yield name, numpy.fromiter(map(bytes, items), object, len(ends)).reshape(shape)
        else:
            yield name, read_array(get_numpy_dtype(dtype), math.prod(shape)).reshape(shape)


class _BatchScalar(pyarrow.ExtensionScalar):  # type: ignore[misc]
    def as_py(self, **options: Any) -> dict[str, Array] | None:
        """Arrays of numbers are read-only views of the column."""
        return dict(_unpack(self.value.values.to_numpy())) if self.is_valid else None


class _BatchArray(pyarrow.ExtensionArray):  # type: ignore[misc]
    def to_numpy(self, zero_copy_only: bool = False, writable: bool = False) -> Array:
        return numpy.fromiter((batch.as_py() for batch in self), object, len(self))


class _BatchType(pyarrow.ExtensionType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(pyarrow.large_list(pyarrow.uint8()), "headrace.batch")

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pyarrow.DataType, serialized: bytes) -> Self:
        return cls()

    def __arrow_ext_scalar_class__(self) -> type:
        return _BatchScalar

    def __arrow_ext_class__(self) -> type:
        return _BatchArray

    def __hash__(self) -> int:
        return hash(self.extension_name)


pyarrow.register_extension_type(_BatchType())
