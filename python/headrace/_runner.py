"""Calls a stage's function and validates its results for native/stages.c."""

import inspect
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy

from headrace._report import ConfigError, Failure, PluginError
from headrace._stage import Filter, Stage
from headrace._values import DTYPES, Array, as_array, get_dtype_name, get_numpy_dtype

Shape = tuple[int, ...]


def _find_position_names(function: Callable[..., Any]) -> list[str]:
    """Returns which of `epoch` and `step` the function requires, after the sample and the rng."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[2:]
    except (TypeError, ValueError):  # a function of an extension module may have no signature
        return []
    return [p.name for p in parameters if p.name in ("epoch", "step") and p.default is p.empty]


class Runner:
    """One use of a function in one loader."""

    def __init__(self, stage: Stage | Filter, name: str) -> None:
        self.stage = stage
        self.reserved_fields = {"record"}  # a stage sees them, but cannot change or drop them
        self._name = name
        self._position_names = _find_position_names(stage.function)
        self._inputs: dict[str, tuple[numpy.dtype[Any], Shape]] = {}
        self._channels_first_inputs: set[str] = set()
        self._outputs: dict[str, tuple[numpy.dtype[Any], Shape]] = {}
        self._failures: deque[Failure] = deque(maxlen=4096)

    def get_declaration(self) -> tuple[str, bool]:
        return self._name, isinstance(self.stage, Filter)

    def add_input(self, name: str, dtype: str, shape: list[int], is_channels_first: int) -> None:
        self._inputs[name] = get_numpy_dtype(dtype), tuple(shape)
        if is_channels_first:
            self._channels_first_inputs.add(name)

    def infer_outputs(
        self, arrays: list[Array], *context: int
    ) -> list[tuple[str, int, Shape, bool]]:
        """Runs the first sample, and declares each output's name, type, shape and layout."""
        assert isinstance(self.stage, Stage)
        first_sample = {
            name: as_array(name, value) for name, value in self._call_stage(arrays, context).items()
        }
        if unknown := self.stage.shapes.keys() - first_sample.keys():
            raise ConfigError(
                f"shapes names {sorted(unknown)}, but it returns {sorted(first_sample)}"
            )
        declarations = []
        for name, array in first_sample.items():
            is_channels_first = self._infer_channels_first(name, array.shape)
            shape = self.stage.shapes.get(name) or self._infer_shape(name, array, is_channels_first)
            self._outputs[name] = array.dtype, shape
            declarations.append(
                (name, DTYPES.index(get_dtype_name(array)), shape, is_channels_first)
            )
        return declarations

    def _get_input_shape(self, name: str) -> Shape:
        return self._inputs[name][1] if name in self._inputs else ()

    def _infer_channels_first(self, name: str, shape: Shape) -> bool:
        """Whether an output is CHW, so that later image stages do not take it for HWC.

        The channel axis is the only one whose size is the input's channel count, or else the only
        one whose size is a usual channel count. Otherwise the layout is the input's.
        """
        if len(shape) not in (3, 4):
            return False
        was_channels_first = name in self._channels_first_inputs
        input_shape = self._get_input_shape(name)
        input_counts = (input_shape[-3 if was_channels_first else -1],) if input_shape[2:] else ()
        for channel_counts in input_counts, (1, 3), (2, 4):
            if shape[-3] in channel_counts and shape[-1] in channel_counts:
                break
            if shape[-3] in channel_counts or shape[-1] in channel_counts:
                return shape[-3] in channel_counts
        return was_channels_first

    def _infer_shape(self, name: str, array: Array, is_channels_first: bool) -> Shape:
        """An axis that varied before the stage is assumed to vary after it."""
        input_shape = self._get_input_shape(name)
        if len(input_shape) >= 3 and is_channels_first != (name in self._channels_first_inputs):
            split = -1 if is_channels_first else -2
            input_shape = input_shape[:-3] + input_shape[split:] + input_shape[-3:split]
        if len(input_shape) != array.ndim:
            return tuple(array.shape)
        return tuple(
            -1 if old < 0 else new for old, new in zip(input_shape, array.shape, strict=True)
        )

    def run(self, arrays: list[Array], *context: int) -> list[Array] | None:
        """[any worker] The outputs in their declared order, or None to reject the sample."""
        if isinstance(self.stage, Filter):
            return [] if self._call_function(arrays, context) else None
        sample = self._call_stage(arrays, context)
        if sample.keys() != self._outputs.keys():
            raise PluginError(f"returned {sorted(sample)}, but at first {sorted(self._outputs)}")
        return [self._validate_output(name, sample[name]) for name in self._outputs]

    def _call_function(self, arrays: list[Array], context: tuple[int, ...]) -> Any:
        *key, epoch, step = context
        position = {name: epoch if name == "epoch" else step for name in self._position_names}
        sample = {}
        for (name, (dtype, _)), array in zip(self._inputs.items(), arrays, strict=True):
            typed = array if array.dtype == dtype else array.view(dtype)  # bfloat16
            sample[name] = typed if typed.ndim else typed[()]
        bits = numpy.random.Philox(key=numpy.array(key, numpy.uint64))
        try:
            return self.stage.function(sample, numpy.random.Generator(bits), **position)
        except KeyError as error:
            if isinstance(self.stage, Filter) and not self._inputs.keys() & map(str, error.args):
                error.add_note(
                    f"The filter receives the fields {sorted(self._inputs)}. If a pipeline makes "
                    "this one later, move the filter to `edit: {insert: FILTER, after: NAME}`."
                )
            raise

    def _call_stage(self, arrays: list[Array], context: tuple[int, ...]) -> Mapping[str, Any]:
        sample = self._call_function(arrays, context)
        if not isinstance(sample, Mapping) or not all(isinstance(name, str) for name in sample):
            raise PluginError(
                f"must return the sample, a dict of named values, not {sample!r:.80}; "
                "to leave samples out, use headrace.Filter"
            )
        return {name: value for name, value in sample.items() if name not in self.reserved_fields}

    def _validate_output(self, name: str, value: Any) -> Array:
        dtype, shape = self._outputs[name]
        array = as_array(name, value)
        if array.size == 0:
            array = array.astype(dtype)  # an empty list has no element type
        if array.dtype != dtype:
            raise PluginError(f"'{name}' is {array.dtype}, but was {dtype} in the first sample")
        sizes = zip(shape, array.shape, strict=False)
        if array.ndim != len(shape) or any(size not in (-1, actual) for size, actual in sizes):
            raise PluginError(
                f"'{name}' has shape {list(array.shape)}, not {list(shape)}; declare a size that "
                f"varies as -1 in headrace.Stage(function, shapes={{'{name}': [...]}})"
            )
        return array

    def record_exception(self, exception: BaseException) -> tuple[int, bytes]:
        """Stores `exception`, and returns the status and the message that refer to it."""
        failure = Failure(exception)
        self._failures.append(failure)
        return failure.status, failure.message.encode(errors="replace").replace(b"\0", b" ")
