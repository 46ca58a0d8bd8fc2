"""Converts between NumPy's types and the library's. It imports NumPy, so import it lazily."""

from typing import Any, TypeAlias

import numpy

from headrace import _native
from headrace._report import ConfigError, PluginError

Array: TypeAlias = numpy.ndarray[Any, numpy.dtype[Any]]

DTYPES = _native.DTYPES.split("|")


def get_numpy_dtype(name: str) -> numpy.dtype[Any]:
    if name != "bfloat16":
        return numpy.dtype(object if name == "bytes" else name)
    try:
        import ml_dtypes
    except ImportError:
        raise ConfigError("NumPy needs the package ml_dtypes to hold bfloat16") from None
    dtype: numpy.dtype[Any] = numpy.dtype(ml_dtypes.bfloat16)
    return dtype


def get_dtype_name(array: Array) -> str:
    return "bytes" if array.dtype == object else array.dtype.name


def as_array(name: str, value: Any) -> Array:
    """A field's value as a contiguous array of one of DTYPES, with str as UTF-8 bytes."""
    array = numpy.asarray(value, object if isinstance(value, bytes | str) else None, order="C")
    if array.dtype.kind in "OSU":
        # Converts `value` again, since NumPy's string types drop trailing zero bytes.
        array = numpy.array(value, object, order="C")
        for index, item in numpy.ndenumerate(array):
            if not isinstance(item, bytes | str):
                raise PluginError(f"'{name}' holds {item!r:.80}; it needs all numbers or all bytes")
            array[index] = item.encode() if isinstance(item, str) else item
    elif array.dtype.name not in DTYPES:
        raise PluginError(f"'{name}' is {array.dtype}, which a batch cannot hold")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())
