"""Writes docs/reference.md from the declarations, or with --check fails unless it is current.

python3 scripts/reference.py build/cli/headrace [--check]
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parents[1] / "docs/reference.md"
HEAD = """# Reference

Every setting, pipeline, stage, container, command and service. `headrace describe NAME` shows the
same for what is installed. This page is generated from the declarations, by
`python3 scripts/reference.py build/cli/headrace`.
"""

Entry = dict[str, Any]


def prose(text: str) -> str:
    """Help is plain text, apart from its code spans."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [re.sub(r"([*<])", r"\\\1", part) for part in parts[::2]]
    return "".join(parts)


def values(param: Entry) -> str:
    words = [", ".join(f"`{word}`" for word in param.get("choices", [])) or param["type"]]
    for low, high, unit in ("min", "max", ""), ("min_count", "max_count", " in the list"):
        least, most = (f"{param[key]:.15g}" if key in param else "" for key in (low, high))
        if least and most:
            words.append((least if least == most else f"{least} to {most}") + unit)
        elif least or most:
            words.append((f"at least {least}" if least else f"at most {most}") + unit)
    return "; ".join(words)


def rows(params: list[Entry], prefix: str = "") -> Iterator[str]:
    for param in params:
        default = f"`{param['default']}`" if param.get("default") else ""
        meaning = prose(param["help"])
        for choice, preset in param.get("presets", {}).items():
            meaning += f" `{choice}` sets `{preset}`."
        name = prefix + param["name"]
        cells = f"`{name}`", values(param), "required" if "required" in param else default, meaning
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        yield from rows(param.get("members", []), f"{name}.")


def table(params: list[Entry]) -> list[str]:
    head = ["| Name | Values | Default | Meaning |", "|---|---|---|---|"]
    return [*head, *rows(params), ""] if params else []


def page(catalog: Entry) -> str:
    lines = [HEAD, "## Settings\n", *table(catalog["settings"])]
    for kind in "pipelines", "stages", "containers", "commands", "services":
        lines.append(f"## {kind.capitalize()}\n")
        for entry in sorted(catalog[kind], key=lambda each: each["name"]):
            origin = f"Plugin `{entry['plugin']}`"
            origin += f", kind {entry['kind']}" if "kind" in entry else ""
            lines += [f"### `{entry['name']}`\n", f"{prose(entry['help'])} {origin}.\n"]
            lines += table(entry["params"])
    return "\n".join(lines).rstrip() + "\n"


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--check"]):
        sys.exit(__doc__)
    command = [sys.argv[1], "list", "--json"]
    listing = subprocess.check_output(command, env={**os.environ, "HEADRACE_PLUGIN_PATH": ""})
    text = page(json.loads(listing))
    if "--check" not in sys.argv:
        PAGE.write_text(text, encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != text:
        sys.exit(f"{PAGE} is out of date; run: python3 scripts/reference.py {sys.argv[1]}")


if __name__ == "__main__":
    main()
