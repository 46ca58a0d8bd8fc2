"""Python functions as stages."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, TypeAlias

if TYPE_CHECKING:
    from numpy.random import Generator

Sample: TypeAlias = dict[str, Any]


class Stage:
    """A stage made of `function(sample, rng)`, which returns the new sample.

    A bare function in a stage list does the same. The first sample fixes the outputs' names,
    types and shapes; `shapes` overrides the inferred shapes, with -1 where a size varies. `name`
    keys the stage's random number generator.

    A function that also has a parameter `epoch` or `step`, with no default, receives the batch's.
    """

    def __init__(
        self,
        function: "Callable[Concatenate[Sample, Generator, ...], Mapping[str, Any]]",
        *,
        name: str | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        self.function = function
        self.name = name or _get_function_name(function)
        self.shapes = {field: tuple(map(int, shape)) for field, shape in (shapes or {}).items()}


class Filter:
    """A stage that keeps the samples for which `function(sample, rng)` is true."""

    def __init__(
        self,
        function: "Callable[Concatenate[Sample, Generator, ...], Any]",
        *,
        name: str | None = None,
    ) -> None:
        self.function = function
        self.name = name or _get_function_name(function)


def _get_function_name(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__).strip("<>")
