"""Everything here uses a tree that was installed, and then moved."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import make_id_records

SOURCE = Path(__file__).resolve().parent
STRICT = ["-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter", "-Wno-missing-field-initializers"]


def call(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture(scope="module")
def executable(tmp_path_factory):
    directory = tmp_path_factory.mktemp("install")
    staging = f"{directory}/staging"
    call("meson", "install", "--no-rebuild", "-C", os.environ["BUILD"], "--destdir", staging)
    tree = shutil.move(staging + os.environ["PREFIX"], directory / "moved")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PKG_CONFIG_PATH", str(next(tree.rglob("headrace.pc")).parent))
        # Meson points these at the build tree, which must play no part.
        patch.delenv("LD_LIBRARY_PATH", raising=False)
        patch.delenv("HEADRACE_PLUGIN_PATH", raising=False)
        yield tree / "bin/headrace"


def run_pkg_config(*options):
    return shlex.split(call("pkg-config", *options, "headrace"))


def test_command_finds_builtin_plugins(cli):
    catalog = cli.get_result("list")
    assert catalog["broken"] == []
    files = [Path(plugin["file"]) for plugin in catalog["plugins"]]
    found = {file for file in files if file.is_absolute()}
    assert found == {path.resolve() for path in cli.command.parents[1].glob("**/headrace/*.so")}
    assert found


def test_config_uses_out_of_tree_stage(cli):
    shutil.copy(SOURCE / "outside.c", ".")
    flags = [*STRICT, *run_pkg_config("--cflags")]
    call("cc", "-std=c11", "-shared", "-fPIC", *flags, "outside.c", "-o", "outside.so")
    cli.write("a", make_id_records([2, 3]))
    cli.write(
        "c.yaml",
        "mode: eval\nfiles: a\nbatch_size: 2\nplugins: [./outside.so]\n"
        "features: {id: {type: int64}}\nstages: [square: {field: id}]\n",
    )
    cli.get_output("run c.yaml -o out")
    assert cli.read_written_ids("out") == [4, 9]


def test_program_links_to_library(cli):
    cli.write("client.c", "#include <headrace.h>\nint main(void) { puts(hr_version()); }\n")
    rpath = f"-Wl,-rpath,{run_pkg_config('--variable=libdir')[0]}"
    call("cc", "client.c", *run_pkg_config("--cflags", "--libs"), rpath)
    assert call("./a.out").split() == run_pkg_config("--modversion")


def test_each_header_compiles_alone(cli):
    include = SOURCE.parents[1] / "sdk/include"
    names = [header.relative_to(include) for header in include.rglob("*.h")]
    assert Path("headrace.h") in names
    for name in names:
        cli.write(f"{name.stem}.c", f"#include <{name}>\n")
    flags = [*STRICT, "-Wpedantic", "-fsyntax-only", *run_pkg_config("--cflags")]
    call("cc", "-std=c11", *flags, *Path().glob("*.c"))
    call("c++", "-std=c++17", "-xc++", *flags, *Path().glob("*.c"))
