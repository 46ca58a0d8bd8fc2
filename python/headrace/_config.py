"""Builds the library's config from Python values."""

import contextlib
import io
import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from headrace import _installation, _native
from headrace._report import ConfigError
from headrace._settings import Path
from headrace._stage import Filter, Stage

if TYPE_CHECKING:
    from headrace._runner import Runner

Source: TypeAlias = Path | Mapping[str, Any] | None

# Characters that JSON allows unescaped, but that YAML rejects or reads as line breaks.
_YAML_UNSAFE_CHARACTERS = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


# As keywords, these add to the source's lists instead of replacing them.
_APPENDED_SETTINGS = ("stages", "edit", "plugins")

# These take a number for each of millions of records, too many to pass as YAML.
_ARRAY_SETTINGS = ("indices", "weights")

# The name of a method of _native.Config, and its arguments.
_NativeCall: TypeAlias = tuple[str, tuple[Any, ...]]


class Config:
    """A source and settings. Each Python function among them becomes a named stage.

    A config serves one loader. A copy, also in another process, replays the calls that built it,
    so it does not depend on later changes to the file, the settings or the working directory.
    """

    def __init__(self, source: Source, settings: Mapping[str, Any]) -> None:
        self._create_native()
        self._calls: list[_NativeCall] = []
        self._directory = b""
        with contextlib.suppress(FileNotFoundError):  # the working directory may be deleted
            self._directory = os.path.join(os.getcwdb(), b"")
        self._calls.append(("set_origin", (self._directory,)))
        if isinstance(source, Mapping):
            self.update(source)
        elif isinstance(source, str) and not _is_file_name(source):
            self.update({"pipeline": source})
        elif source is not None:
            self._load_file(os.fsencode(os.path.expanduser(source)))
        self.update(settings)

    def __getstate__(self) -> dict[str, Any]:
        return {"calls": self._calls, "stages": [runner.stage for runner in self.runners]}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._create_native()
        self._calls = []
        for stage in state["stages"]:
            self._add_stage(stage)
        for method, arguments in state["calls"]:
            self._call_native(method, *arguments)
        self._reserve_source_field()

    def _create_native(self) -> None:
        self.native = _native.Config()
        self.runners: tuple[Runner, ...] = ()
        for directory in _installation.find_plugin_directories():
            self.native.add_plugin_directory(os.fsencode(directory))

    def _call_native(self, method: str, *arguments: Any) -> None:
        getattr(self.native, method)(*arguments)
        self._calls.append((method, arguments))

    def _load_file(self, path: bytes) -> None:
        self.native.load(path)
        absolute_path = os.path.join(self._directory, path)
        if not os.path.isfile(path):  # a pipe cannot be read again for its content
            self._calls.append(("load", (absolute_path,)))
            return
        self._calls += [
            ("set_origin", (absolute_path,)),
            ("set", ("", _read_config_file(path))),
            ("set_origin", (self._directory,)),
        ]

    def _reserve_source_field(self) -> None:
        if self.native.has("mix"):
            for runner in self.runners:
                runner.reserved_fields.add("source")

    def update(self, settings: Mapping[str, Any]) -> None:
        for key, value in settings.items():
            if value is None:
                continue
            if key == "files":  # names need not be UTF-8, as YAML must
                self._call_native("set_text", key, _encode_paths(value))
            else:
                is_appended = key in _APPENDED_SETTINGS and self.native.has(key)
                text = self._encode_yaml(key, self._extract_arrays(key, value))
                self._call_native("append" if is_appended else "set", key, text)
        self._reserve_source_field()

    def _extract_arrays(self, key: str, value: Any) -> Any:
        """Returns a setting's value with each array replaced by the name of a file in memory."""
        if key == "mix" and isinstance(value, list | tuple):
            return [
                {name: self._extract_arrays(name, item) for name, item in entry.items()}
                if isinstance(entry, Mapping)
                else entry
                for entry in value
            ]
        if key not in _ARRAY_SETTINGS or isinstance(value, str | bytes | Mapping):
            return value
        if not isinstance(value, Iterable):
            return value
        name = f"array {len(self._calls)} from Python"
        self._call_native("add_memory_file", name, _encode_npy(key, value))
        return name

    def _encode_yaml(self, key: str, value: Any) -> str:
        try:
            text = json.dumps(value, ensure_ascii=False, default=self._convert_for_json)
            text.encode()
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{key}: {error}") from None
        return _YAML_UNSAFE_CHARACTERS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)

    def _convert_for_json(self, value: Any) -> Any:
        import numpy

        if isinstance(value, bytes | os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, numpy.ndarray | numpy.generic):
            return value.tolist()
        if isinstance(value, numpy.dtype | type):
            return numpy.dtype(value).name
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, Iterable) and not callable(value):
            return list(value)
        if isinstance(value, Stage | Filter):
            return self._add_stage(value)
        if callable(value):
            return self._add_stage(Stage(value))
        raise TypeError(f"a config cannot hold {value!r}")

    def _add_stage(self, stage: Stage | Filter) -> str:
        from headrace._runner import Runner

        duplicate_count = sum(runner.stage.name == stage.name for runner in self.runners)
        name = f"python:{stage.name}" + (f":{duplicate_count + 1}" if duplicate_count else "")
        self.runners += (Runner(stage, name),)
        return name


def _encode_npy(key: str, values: Iterable[Any]) -> bytes:
    import numpy

    try:
        array = numpy.asarray(values if hasattr(values, "__array__") else list(values))
    except (TypeError, ValueError, RuntimeError) as error:
        raise ConfigError(f"{key}: {error}") from None
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.squeeze().ndim > 1:
        raise ConfigError(
            f"{key}: needs a one-dimensional array of numbers, not {array.dtype} {array.shape}"
        )
    file = io.BytesIO()
    numpy.save(file, array.astype(array.dtype.newbyteorder("<"), copy=False))
    return file.getvalue()


def _read_config_file(path: bytes) -> str:
    with open(path, "rb") as file:
        data = file.read()
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")


def _is_file_name(source: str) -> bool:
    """As on the command line: no pipeline has a dot or a slash in its name."""
    return "." in source or "/" in source


def _encode_paths(files: Any) -> list[bytes]:
    try:
        paths = [files] if isinstance(files, str | bytes | os.PathLike) else files
        return [os.fsencode(path) for path in paths]
    except TypeError:
        raise ConfigError(f"files: needs a path or a list of paths, not {files!r}") from None
