"""The types of the settings, as keywords. A test compares them with the library's declarations."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

from headrace._stage import Filter, Stage

if TYPE_CHECKING:
    from inspect import Signature

Path: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = Path | bytes | Iterable[Path | bytes]

# A stage's name, a result of `headrace.stages`, or a Python stage.
StageEntry: TypeAlias = str | Mapping[str, Any] | Stage | Filter | Callable[..., Mapping[str, Any]]


class SettingsWithoutDevice(TypedDict, total=False):
    """For a loader that has a `device` of another type."""

    mode: Literal["train", "eval"] | None
    pipeline: str | None
    files: Paths | None
    format: str | None
    class_names: Sequence[str] | None
    allow_external_paths: bool | None
    params: Mapping[str, Any] | None
    features: Mapping[str, Any] | None
    stages: StageEntry | Iterable[StageEntry] | None
    edit: Mapping[str, Any] | Iterable[Mapping[str, Any]] | None
    split: str | Mapping[str, Any] | None
    indices: Path | Iterable[Any] | None
    weights: Path | Iterable[Any] | None
    balance: str | None
    buckets: Mapping[str, Any] | None
    shuffle: Literal["full", "blocks", "none"] | bool | None
    cache: bool | None
    batch_size: int | None
    seed: int | None
    threads: int | None
    rank: int | None
    world_size: int | None
    repeat: bool | None
    prefetch: int | None
    pad: bool | None
    drop_last: bool | None
    execution: Literal["auto", "cpu", "gpu"] | None
    on_error: Literal["stop", "skip"] | None
    max_skipped: int | None
    max_record_size: int | None
    max_metadata_bytes: int | None
    limits: Mapping[str, float] | None
    mix: Iterable[Mapping[str, Any]] | None
    mix_unit: Literal["batch", "sample"] | None
    plugins: Paths | None
    index: Path | None
    connections: int | None
    remote_timeout: float | None
    local_cache: Mapping[str, Any] | None


class Settings(SettingsWithoutDevice, total=False):
    """The keywords of a loader. docs/reference.md describes each. None changes nothing."""

    device: str | None


class ExpandedSignature:
    """A class's `__signature__`, in which `**settings` is replaced by the settings' names.

    Type checkers read `Unpack[Settings]`; help() and Jupyter read this.
    """

    def __get__(self, instance: object, owner: type[Any]) -> "Signature":
        from inspect import Parameter, signature  # slow to import

        declared = signature(owner.__init__)
        _, *parameters = declared.parameters.values()
        if parameters and parameters[-1].kind == Parameter.VAR_KEYWORD:
            parameters[-1:] = [
                Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
                for name, annotation in Settings.__annotations__.items()
                if name not in declared.parameters
            ]
        return declared.replace(parameters=parameters)
