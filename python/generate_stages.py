"""Writes the module headrace.stages from the declarations of the built-in plugins.

python3 python/generate_stages.py build/cli/headrace OUTPUT
"""

import json
import keyword
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

PREAMBLE = '''"""The built-in stages as typed functions. Each returns an entry for `stages=[...]`.

A parameter that is left out or None keeps its default. A name that Python reserves ends in an
underscore, as in `from_`. This file is generated from the plugins' declarations.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal


def _create_entry(name: str, params: dict[str, Any]) -> dict[str, Any]:
    return {name: {key: value for key, value in params.items() if value is not None}}
'''

ITEM_TYPES = {"bool": "bool", "int": "int", "real": "float", "text": "str | PathLike[str]"}
LIST_TYPES = {"ints": "int", "reals": "real", "texts": "text"}


def get_identifier(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def format_item_type(param: Entry, type_name: str) -> str:
    if choices := param.get("choices"):
        literal = f"Literal[{', '.join(map(json.dumps, choices))}]"
        return f"{literal} | bool" if {"true", "false"} & set(choices) else literal
    return ITEM_TYPES[type_name]


def format_type(param: Entry) -> str:
    if param["type"] in ("map", "yaml"):
        return "Mapping[str, Any]" if param["type"] == "map" else "Any"
    if param["type"] not in LIST_TYPES:
        return format_item_type(param, param["type"])
    item = format_item_type(param, LIST_TYPES[param["type"]])
    if param["type"] == "texts" and "choices" not in param:
        item += " | float"  # such as the values of `filter`
    return f"Sequence[{item}]" if param.get("min_count", 0) > 1 else f"{item} | Sequence[{item}]"


def format_docstring(stage: Entry) -> str:
    lines = [*textwrap.wrap(stage["help"], 90), "", "Args:"]
    for param in stage["params"]:
        default = f" Default: {param['default']}." if param.get("default") else ""
        text = f"{get_identifier(param['name'])}: {param['help']}{default}"
        lines += textwrap.wrap(text, 90, initial_indent=" " * 4, subsequent_indent=" " * 8)
    text = "\n".join(lines if stage["params"] else lines[:-2])
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return textwrap.indent(f'"""{escaped}\n"""', " " * 4)


def format_function(stage: Entry) -> str:
    parameters, items = [], []
    for param in stage["params"]:
        name = get_identifier(param["name"])
        default = "" if param.get("required") else " | None = None"
        parameters.append(f"    {name}: {format_type(param)}{default},\n")
        items.append(f'        "{param["name"]}": {name},\n')
    return (
        f"def {get_identifier(stage['name'])}(\n{'    *,' if parameters else ''}\n"
        f"{''.join(parameters)}) -> dict[str, Any]:\n{format_docstring(stage)}\n"
        f'    return _create_entry("{stage["name"]}", {{\n{"".join(items)}    }})\n'
    )


def main() -> None:
    command, output_path = sys.argv[1:]
    environment = os.environ | {"HEADRACE_PLUGIN_PATH": ""}
    catalog = json.loads(subprocess.check_output([command, "list", "--json"], env=environment))
    if catalog["broken"]:
        sys.exit(f"a plugin does not load: {catalog['broken']}")
    stages = sorted(catalog["stages"], key=lambda stage: stage["name"])
    names = "".join(f'    "{get_identifier(stage["name"])}",\n' for stage in stages)
    parts = [PREAMBLE, f"__all__ = [\n{names}]\n", *map(format_function, stages)]
    Path(output_path).write_text("\n\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    main()
