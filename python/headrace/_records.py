"""Reading and writing records one at a time, with no schema."""

import copy
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, Self, overload

from headrace import _native
from headrace._config import Config
from headrace._report import ConfigError
from headrace._settings import Path


class Steps(list[Any]):
    """A feature list of a SequenceExample: one feature for each step."""

    def __repr__(self) -> str:
        return f"Steps({super().__repr__()})"


class Records(Sequence[dict[str, Any]]):
    """The records of some files, as `records` gives them. A slice reads nothing until used."""

    def __init__(self, reader: _native.Records) -> None:
        self._reader = reader
        self._indexes = range(reader.count())

    def __len__(self) -> int:
        return len(self._indexes)

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> dict[str, Any] | Self:
        if isinstance(index, slice):
            part = copy.copy(self)
            part._indexes = self._indexes[index]
            return part
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no record {index} among {len(self)}")
        return self._read(self._indexes[index])

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._read, self._indexes)

    def _read(self, index: int) -> dict[str, Any]:
        entries = self._reader.get(index)
        if isinstance(entries, bytes):
            return {"payload": entries}
        record: dict[str, Any] = {}
        for key, values, lengths in entries:
            while key in record:  # the context has this key too
                key += "/steps"
            record[key] = values if lengths is None else _split_steps(values, lengths.tolist())
        return record

    def close(self) -> None:
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{len(self)} records>"


def _split_steps(values: Any, lengths: list[int]) -> Steps:
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return Steps(None if values is None else values[start:end] for start, end in bounds)


def records(files: Path | Iterable[Path], **settings: Any) -> Records:
    """The records of `files`, in any format, as a sequence of dicts.

    A feature is a flat array of int64, float32 or bytes objects, or None if it has no kind. A
    feature list is a `Steps` of those. A record that is no Example is {"payload": its bytes}.
    """
    return Records(_native.Records(Config({"files": files}, settings).native))


class Writer:
    """Writes dicts as Examples or, if a value is a `Steps`, as SequenceExamples.

    Nothing appears under `path` until the writer closes, and nothing at all if it is never closed
    or its `with` block raises. With `shard_bytes` the files are path-00000-of-0000N, each of about
    that size, and path.manifest.json has their record counts.
    """

    def __init__(
        self,
        path: Path,
        *,
        compression: Literal["gzip", "zlib"] | None = None,
        shard_bytes: int | None = None,
        overwrite: bool = False,
    ) -> None:
        self._path: Path | None = None
        codes = {None: 0, "gzip": 1, "zlib": 2}
        if compression not in codes:
            raise ConfigError(f"compression: needs 'gzip', 'zlib' or None, not {compression!r}")
        if shard_bytes is not None and shard_bytes < 1:
            raise ConfigError(f"shard_bytes: must be at least 1, not {shard_bytes}")
        options = codes[compression], shard_bytes or 0, overwrite
        self._native = _native.Writer(os.fsencode(os.path.expanduser(path)), *options, Steps)
        self._path, self._process = path, os.getpid()

    def write(self, record: dict[str, Any] | bytes) -> None:
        """Adds a record. Bytes are written as they are.

        Integers and bools become int64, reals float32, and str UTF-8 bytes. Lists and arrays are
        flattened. None and an empty list are a feature with no kind.
        """
        self._native.write(record)

    def close(self) -> None:
        """Completes the files, and gives them their names."""
        try:
            if self._path is not None:
                self._native.finish()
        finally:
            self._discard()

    def _discard(self) -> None:
        self._path = None
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
        else:
            self._discard()

    def __del__(self) -> None:
        """Discards the records: they may be the start of a run that failed."""
        if self._path is not None and self._process == os.getpid():
            path = self._path
            self._discard()
            warnings.warn(
                f"the writer of {path} was not closed, so nothing was written; "
                "call close(), or use it in a `with` block",
                RuntimeWarning,
                stacklevel=2,
            )
