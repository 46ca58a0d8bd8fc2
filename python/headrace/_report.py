"""Exceptions, log messages and progress output. The extension module calls these functions."""

import itertools
import re
import sys
import weakref
from collections.abc import MutableMapping
from typing import ClassVar, NoReturn


class Error(Exception):
    """The base of headrace's exceptions."""


class ConfigError(Error, ValueError):
    """A setting, a parameter, a stage list or a saved state is wrong."""


class DataError(Error):
    """A record is bad. `on_error="skip"` passes over these, also if a Python stage raises one."""


class FileError(Error, OSError):
    """A file cannot be found, read or written."""


class PluginError(Error):
    """A plugin cannot load, or a stage's output does not match its declaration."""


class UsageError(Error, RuntimeError):
    """An object was used after it was closed, across a fork, or in another way that cannot work."""


for _public in (Error, *Error.__subclasses__()):
    _public.__module__ = "headrace"

# The statuses of headrace/error.h.
_STATUSES: dict[type[Exception], int] = {
    ConfigError: 1,
    DataError: 2,
    FileError: 3,
    PluginError: 4,
    MemoryError: 5,
    UsageError: 7,
}


def _escape_unprintable(message: bytes) -> str:
    """Escapes control characters, which names from records and files could send to a terminal."""
    text = message.decode(errors="backslashreplace")
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Failure:
    """An exception that a worker thread raised, and that the caller will re-raise.

    The library carries only a status and a message, so the message includes this object's id.
    """

    TAG = re.compile(r"<python exception (\d+)> ")
    _ids = itertools.count()
    _by_id: ClassVar[MutableMapping[str, "Failure"]] = weakref.WeakValueDictionary()

    def __init__(self, exception: BaseException) -> None:
        failure_id = str(next(self._ids))
        self._by_id[failure_id] = self
        self.exception: BaseException | None = exception
        self.status = _STATUSES[DataError if isinstance(exception, DataError) else PluginError]
        cause = exception if isinstance(exception, Error) else repr(exception)
        self.message = f"<python exception {failure_id}> {cause}"

    @classmethod
    def extract_from_message(cls, message: bytes) -> tuple[str, "Failure | None"]:
        text = _escape_unprintable(message)
        tag = cls.TAG.search(text)
        return cls.TAG.sub("", text, 1), cls._by_id.get(tag[1]) if tag else None


def raise_error(status: int, message: bytes) -> NoReturn:
    text, failure = Failure.extract_from_message(message)
    exception = failure.exception if failure else None
    if exception is None:
        raise next(
            (error_type for error_type in _STATUSES if _STATUSES[error_type] == status), Error
        )(text)
    if isinstance(exception, Error):
        exception.args = (text,)
    elif text not in getattr(exception, "__notes__", ()):
        exception.add_note(text)
    raise exception


def log_warning(text: str) -> None:
    import logging  # slow to import

    logging.getLogger("headrace").warning("headrace: %s", text)


def log_message(message: bytes) -> None:
    text, failure = Failure.extract_from_message(message)
    if failure:
        failure.exception = None  # its record was skipped, and its traceback holds the sample
    log_warning(text)


def print_progress(task: bytes, done: int, total: int) -> bool:
    """Returns whether it printed a line, which the extension module later erases."""
    if not sys.stderr or not sys.stderr.isatty():
        return False
    line = f"headrace: {task.decode(errors='replace')} {done}/{total}"
    print(line, end="\033[K\r", file=sys.stderr, flush=True)
    return True
