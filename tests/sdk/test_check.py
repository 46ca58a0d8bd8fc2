"""`plugin check` on built-in and faulty plugins, and the errors that faulty plugins cause."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from example_encoding import encode_example, frame_records

BUILD = Path(os.environ["BUILD"])
SOURCE = Path(__file__).resolve().parent


def get_faulty_plugin(fault):
    return BUILD / f"tests/sdk/{fault}.so"


def get_failed_checks(cli, *words):
    done = subprocess.run(cli.make_argv("plugin check --json", *words), capture_output=True)
    checks = json.loads(done.stdout)["checks"]
    failed = {c["check"]: c["detail"] for c in checks if c["outcome"] == "failed"}
    assert (done.returncode != 0) == bool(failed)
    return failed


def test_builtin_plugins_pass(cli, subtests):
    for name in os.environ["PLUGINS"].split():
        with subtests.test(name):
            (plugin,) = BUILD.glob(f"plugins/**/{name}.so")
            assert get_failed_checks(cli, plugin) == {}


def test_plugin_level_errors(cli, subtests):
    assert get_failed_checks(cli, get_faulty_plugin("none")) == {}
    for fault, check, cause in [
        ("no_entry", "load", "not a plugin"),
        ("newer", "load", "ABI 1.99, but this headrace has 1."),
        ("unresolved", "load", "undefined symbol: absent_function"),
        ("constructor", "load", "crashed: Segmentation fault"),
        ("export", "symbols", "exports helper_total"),
        ("client", "symbols", "calls hr_version"),
        ("no_help", "declarations", "stage valid: parameter level has no help"),
        ("bad_default", "declarations", "stage valid: its defaults do not fit"),
        ("twice", "declarations", "stage valid: is defined twice"),
    ]:
        with subtests.test(fault):
            assert cause in get_failed_checks(cli, get_faulty_plugin(fault)).get(check, "")


def test_stage_errors(cli, subtests):
    cli.write("records", frame_records([encode_example({"x": x}) for x in range(8)]))
    cli.write("c.yaml", "{pipeline: nondeterministic, mode: eval, files: records}")
    failed = get_failed_checks(cli, get_faulty_plugin("stages"), "c.yaml", "--timeout", 3)
    for check, cause in {
        "stage crashes": "crashed: Segmentation fault",
        "stage exits": "ended the process, with status 3",
        "stage hangs": "hung",
        "stage prints": "printed, which a plugin never does: here",
        "stage counts_calls": "other bytes in a second run",
        "stage counts_samples": "other bytes",
        "stage uses_pid": "other bytes in another process",
        "stage leaves_unset": "other bytes",
        "stage sets_nothing": 'declared "y", but did not set it',
        "stage wrong_shape": "as int64 [2], but gave int64 [3]",
        "stage wrong_type": "as int64 [2], but gave uint8 [2]",
        "stage rejects": "is no filter",
        "stage binds_without_message": "gave no cause",
        "bad input to stage fails_without_message": "gave no cause",
        "bad input to stage trusts_input": "crashed",
        "bad input to stage assumes_input": "crashed",
        "pipeline nondeterministic": "other bytes",
        "pipeline misspelt": "levle",
        "pipeline lacks_input": 'no field "x"',
        "config c.yaml": "other bytes",
    }.items():
        with subtests.test(check):
            assert cause in failed.get(check, "")
    assert not {"stage valid", "bad input to stage valid"} & set(failed)


def test_checked_build_replaces_installed_copy(cli, monkeypatch):
    shutil.copy(get_faulty_plugin("none"), "new.so")
    monkeypatch.setenv("HEADRACE_PLUGIN_PATH", str(get_faulty_plugin("none")))
    assert get_failed_checks(cli, "new.so") == {}


def write_config(cli, plugins, stage, features="x: {type: int64}", files="records"):
    cli.write("records", frame_records([encode_example({"x": 1, "real": 0.5})]))
    cli.write(
        "c.yaml",
        f"mode: eval\nfiles: {files}\nplugins: {json.dumps(list(map(str, plugins)))}\n"
        f"features: {{{features}}}\nstages: [{stage}]\n",
    )


def assert_run_fails(cli, *parts):
    done = subprocess.run(cli.make_argv("run c.yaml"), capture_output=True, text=True)
    assert done.returncode > 0
    for part in parts:
        assert part in done.stderr


def test_load_error_precedes_data_access(cli, subtests):
    cli.write("text.so", "words " * 100)
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", "libgone.so"], check=True)
    link = ["-L.", "-Wl,--no-as-needed", "-lgone", "-o", "needy.so"]
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", *link], check=True)
    os.remove("libgone.so")
    shutil.copy(get_faulty_plugin("none"), "copy.so")
    for plugins, *parts in [
        (["text.so"], "text.so", "invalid ELF header"),
        (["needy.so"], "needy.so", "libgone.so"),
        ([get_faulty_plugin("no_entry")], "no_entry.so", "not a plugin"),
        ([get_faulty_plugin("newer")], "newer.so", "ABI 1.99"),
        ([get_faulty_plugin("none"), "copy.so"], "defined twice", "none.so", "copy.so"),
    ]:
        with subtests.test(str(parts)):
            write_config(cli, plugins, "valid", files="absent")
            assert_run_fails(cli, *parts)


def test_input_error_precedes_data_access(cli):
    cli.write("malformed", "no records")
    write_config(cli, [get_faulty_plugin("none")], "valid", "real: {type: float32}", "malformed")
    assert_run_fails(cli, "stage valid (plugin faulty)", 'no field "x"')
    write_config(
        cli, [get_faulty_plugin("none")], "valid", "real: {type: float32, name: x}", "malformed"
    )
    assert_run_fails(cli, "stage valid (plugin faulty)", "must be int64, but is float32")


def test_shape_mismatch_is_reported(cli):
    write_config(cli, [get_faulty_plugin("stages")], "wrong_shape")
    assert_run_fails(cli, "stage wrong_shape (plugin faulty)", "[2], but gave int64 [3]")


def test_broken_plugin_does_not_affect_others(cli, monkeypatch):
    os.mkdir("path")
    cli.write("path/text.so", "words")
    for fault in ("newer", "unresolved", "none"):
        shutil.copy(get_faulty_plugin(fault), "path")
    write_config(cli, [], "valid")
    monkeypatch.setenv("HEADRACE_PLUGIN_PATH", "path")
    assert cli.get_result("run c.yaml")["samples"] == 1
    assert len(cli.get_result("list")["broken"]) == 3


def test_name_defaults_to_directory_name(cli):
    assert cli.get_result("plugin new", "my work/Big-Cats/")["name"] == "big_cats"
    for file in (SOURCE.parents[1] / "sdk/template").iterdir():
        expected = file.read_text().replace("myplugin", "big_cats")
        assert Path("my work/Big-Cats", file.name).read_text() == expected


def test_invalid_arguments_write_nothing(cli):
    cli.write("full/mine.c", "")
    assert "full is not empty" in cli.get_error_message("plugin new full")
    assert "--name" in cli.get_error_message("plugin new 3d")
    assert "taken by Meson" in cli.get_error_message("plugin new test")
    assert "taken by an installed plugin" in cli.get_error_message("plugin new core")
    assert [str(path) for path in Path().rglob("*")] == ["full", "full/mine.c"]
