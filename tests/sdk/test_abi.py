"""abidiff compares the client library and the plugin ABI with each frozen set of headers.

Both sides are a small library that points to every function of the real one and to every public
type, so no description of one processor's layout has to be stored.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent
CURRENT = SOURCE.parents[1] / "sdk/include"
FROZEN = sorted(SOURCE.glob("abi/*/include"))

pytestmark = pytest.mark.usefixtures("working_directory")

GROWTH = re.compile(
    r"'struct (\w+)(?: at [^']*)?' changed:\n"
    r"  type size (?:changed from|hasn't changed).*\n"
    r"  \d+ data member insertions?:\n(?:    .*, at offset .*\n)+(?=\n|\Z)"
)


def generate_usage_source(text, headers):
    """C that uses all that the headers declare, and asserts the values of their constants."""
    lines = [f"#include <{header}>" for header in headers]
    for name in re.findall(r"^HR_API [^(]*?(hr_\w+)\(", text, re.M):
        lines.append(f"__typeof__({name}) *use_{name} = {name};")
    for name in set(re.findall(r"struct (hr_\w+) \{", text)):
        lines.append(f"struct {name} *use_{name};")
    for name, value in re.findall(r"\b(HR_[A-Z0-9_]+) = (-?\d+)", text):
        lines.append(f'_Static_assert({name} == {value}, "{name} changed");')
    return "\n".join(sorted(lines))


def find_incompatibilities(frozen, current):
    headers = sorted(path.relative_to(frozen) for path in frozen.rglob("*.h"))
    text = "".join((frozen / header).read_text() for header in headers)
    Path("usage.c").write_text(generate_usage_source(text, headers))
    for name, include in ("old.so", frozen), ("new.so", current):
        command = ["cc", "-g", "-shared", "-fPIC", "-Wl,-z,defs", f"-I{include}", "usage.c"]
        command += [os.environ["LIBRARY"], "-o", name]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            return done.stderr
    command = ["abidiff", "--leaf-changes-only", "--no-default-suppression", "old.so", "new.so"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode & 3 == 0, done.stderr

    # These start with their size, or lie in tables that give their stride.
    extensible = {"hr_param", *re.findall(r"struct (hr_\w+) \{\s*uint32_t struct_size;", text)}
    report = GROWTH.sub(lambda match: "" if match[1] in extensible else match[0], done.stdout)
    return re.sub(r"(?m)^.* summary: .*$", "", report).strip()


def test_abi_is_compatible():
    assert FROZEN
    for frozen in FROZEN:
        report = find_incompatibilities(frozen, CURRENT)
        assert not report, report


def compare_modified_header(header, old, new):
    shutil.copytree(FROZEN[0], "changed", dirs_exist_ok=True)
    path = Path("changed", header)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return find_incompatibilities(FROZEN[0], "changed")


def test_only_appending_to_sized_struct_is_compatible():
    stage, types = "headrace/stage.h", "headrace/types.h"
    assert compare_modified_header(stage, "} hr_stage;", "void *more; } hr_stage;") == ""
    assert "hr_stage" in compare_modified_header(
        stage, "int32_t kind;", "void *more; int32_t kind;"
    )
    assert "hr_tag" in compare_modified_header(types, "} hr_tag;", "void *more; } hr_tag;")
    assert "HR_INT8" in compare_modified_header(types, "HR_INT8 = 1,", "HR_INT8 = 14,")
    assert compare_modified_header("headrace.h", "int64_t epoch, hr_error", "int epoch, hr_error")
