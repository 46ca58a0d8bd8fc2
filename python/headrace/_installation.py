"""Locates the headers, the command and other packages' plugins."""

import glob
import json
import os
import sys

from headrace import _native, _report

_PACKAGE = os.path.dirname(os.path.abspath(__file__))
_GROUP = "headrace.plugins"


def get_include() -> str:
    """Returns the directory of `headrace.h` and `headrace/plugin.h`, for building a plugin."""
    return os.path.join(_PACKAGE, _native.INCLUDE)


def get_command_path() -> str:
    return os.path.join(_PACKAGE, _native.COMMAND)


def _find_entry_point_files() -> list[str]:
    path = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(".")]
    patterns = (os.path.join(glob.escape(entry), "*-info", "entry_points.txt") for entry in path)
    return [name for pattern in patterns for name in glob.glob(pattern) if os.access(name, os.R_OK)]


def _is_editable(direct_url_json: str | None) -> bool:
    return bool(json.loads(direct_url_json or "{}").get("dir_info", {}).get("editable"))


def _find_editable_plugins(package: str) -> list[str]:
    """Importing the package makes meson-python rebuild it."""
    from importlib import resources

    try:
        files = list(resources.files(package).iterdir())
    except (ImportError, ValueError) as error:  # the latter if it has no __init__.py
        _report.log_warning(f"the editable plugin package {package} cannot be read: {error}")
        return []
    return [str(file) for file in files if file.name.endswith(".so")]


def find_plugin_directories() -> list[str]:
    """Returns the directories of the packages that the entry point group `headrace.plugins` names.

    For an editable install, which alone is imported, it returns the files in its build directory.
    The working directory is never searched.
    """
    paths: dict[str, list[str]] = {}
    for entry_point_file in _find_entry_point_files():
        with open(entry_point_file, "rb") as file:
            if _GROUP.encode() not in file.read():
                continue
        from importlib import metadata  # takes longer to import than a loader takes to open

        distribution = metadata.Distribution.at(os.path.dirname(entry_point_file))
        for entry in distribution.entry_points.select(group=_GROUP):
            directory = os.path.abspath(
                str(distribution.locate_file(entry.value.replace(".", "/")))
            )
            if os.path.isdir(directory):
                found = [directory]
            elif _is_editable(distribution.read_text("direct_url.json")):
                found = _find_editable_plugins(entry.value)
            else:
                found = []
            if found:
                paths.setdefault(entry.value, found)  # the first on the path, as for an import
            else:
                _report.log_warning(
                    f"the plugin '{entry.name}' of {distribution.name} is not in {directory}"
                )
    return [path for found in paths.values() for path in found]
