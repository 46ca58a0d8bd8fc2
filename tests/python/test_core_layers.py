"""The core's includes follow the layers that docs/architecture.md lists."""

import graphlib
import re
from collections import defaultdict
from pathlib import Path

SOURCE = Path(__file__).parents[2]


def read_dependencies():
    """Maps each module, such as "io/file" for file.c and file.h, to those that it includes."""
    dependencies = defaultdict(set)
    for path in SOURCE.glob("core/*/*.[ch]"):
        module = f"{path.parent.name}/{path.stem}"
        included = re.findall(r'^#include "(\w+/\w+)\.h"', path.read_text(), re.MULTILINE)
        in_core = {name for name in included if (SOURCE / f"core/{name}.h").exists()}
        dependencies[module] |= in_core - {module}
    return dependencies


def test_each_part_uses_only_earlier_parts():
    table = (SOURCE / "docs/architecture.md").read_text().split("| Part | Job |")[1]
    parts = re.findall(r"^\| `(\w+)/` \|", table, re.MULTILINE)
    assert sorted(parts) == sorted({path.parent.name for path in SOURCE.glob("core/*/*.c")})
    upward_includes = [
        (module, name)
        for module, included in read_dependencies().items()
        for name in included
        if parts.index(name.split("/")[0]) > parts.index(module.split("/")[0])
    ]
    assert upward_includes == []


def test_modules_form_no_cycle():
    dependencies = read_dependencies()
    assert dependencies["loader/loader"]
    graphlib.TopologicalSorter(dependencies).prepare()  # raises CycleError, which names the cycle
