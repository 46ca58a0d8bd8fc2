"""Wraps meson-python, so that a failed build prints the packages to install."""

import sys
from pathlib import Path
from typing import Any

import mesonpy


def __getattr__(hook: str) -> Any:
    return getattr(mesonpy, hook)


def format_apt_command() -> str:
    listing = Path(__file__).parents[2] / "scripts/packages.txt"
    rows = (line.split() for line in listing.read_text().splitlines())
    packages = [row[0] for row in rows if row[1:] in (["build"], ["python"])]
    return f"sudo apt-get install git {' '.join(packages)}"


def build_wheel(*args: Any, **keywords: Any) -> str:
    try:
        return str(mesonpy.build_wheel(*args, **keywords))
    except SystemExit:
        print(
            f"\nTo build headrace on Debian or Ubuntu, run:\n\n  {format_apt_command()}\n",
            file=sys.stderr,
        )
        raise
