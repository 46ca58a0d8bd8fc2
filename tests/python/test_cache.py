"""Cached results never outlive what they depend on."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import headrace

PLUGIN_SOURCE = """
#include <headrace/plugin.h>
int64_t copy_count = COPY_COUNT;
static hr_status bind(void *self, hr_binder *binder, hr_error *err) { return HR_OK; }
static hr_status count(const void *self, hr_sample *sample, int64_t *out, hr_error *err)
{
    *out = copy_count;
    return HR_OK;
}
static const hr_stage copy = {
    sizeof copy, "copy", "Copies.", HR_STAGE_EXTRACT, .bind = bind, .count = count};
HR_PLUGIN(.name = "copy", .version = "1", .stages = HR_LIST(hr_stage, &copy));
"""


@pytest.fixture(autouse=True)
def work_in_temporary_directory(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("case"))
    monkeypatch.setenv("HEADRACE_CACHE", str(Path("cache").absolute()))


def write_records(path, rows):
    with headrace.Writer(path, overwrite=True) as writer:
        for row in rows:
            writer.write(row)


def open_numbers(path, **settings):
    return headrace.Loader(mode="train", files=path, features={"n": "int64"}, **settings)


def list_entries():
    return sorted(Path("cache").glob("*.index1"))


def test_counts_follow_a_rebuilt_plugin():
    write_records("data", ({"n": n} for n in range(8)))
    program = (
        "import headrace; print(len(headrace.Loader(mode='eval', files='data', batch_size=1,"
        " plugins=['./copies.so'], stages=['copy'])))"
    )
    for copy_count in (3, 4):
        flags = ["-shared", "-fPIC", "-I", headrace.get_include(), f"-DCOPY_COUNT={copy_count}"]
        compile_command = ["cc", *flags, "-xc", "-", "-o", "copies.so"]
        subprocess.run(compile_command, input=PLUGIN_SOURCE, text=True, check=True)
        assert int(subprocess.check_output([sys.executable, "-c", program])) == 8 * copy_count


def test_counts_follow_a_raised_limit():
    steps = [[1] * 300] + [[1]] * 49  # Small as a record, but 120,000 bytes once padded.
    write_records("data", [{"steps": headrace.Steps(steps)}] * 20)

    def count_samples(**settings):
        features = {"steps": {"type": "int64", "shape": [-1], "sequence": True}}
        config = {"mode": "eval", "files": "data", "batch_size": 1, "features": features}
        with headrace.Loader(
            config, stages=[{"unbatch": {"field": "steps"}}], **settings
        ) as loader:
            return len(loader)

    assert count_samples(max_record_size=10_000) == 20
    assert count_samples() == 1000
    assert count_samples(max_record_size=10_000) == 20


@pytest.mark.parametrize("change", ["overwrite", "replace", "delete"])
def test_a_changed_file_fails_the_next_epoch_at_once(change):
    write_records("data", ({"n": n} for n in range(1000, 1200)))
    write_records("other", ({"n": n} for n in range(2000, 2200)))
    os.utime("data", (0, 0))
    with open_numbers("data", batch_size=10) as loader:
        assert len(list(loader)) == 20
        if change == "overwrite":
            with open("data", "r+b") as file:
                file.write(Path("other").read_bytes())
        elif change == "replace":
            os.replace("other", "data")
        else:
            os.unlink("data")
        with pytest.raises(headrace.Error, match=r"data: (the file changed|No such file)"):
            next(iter(loader))


def test_versions_of_a_file_keep_their_entries_until_these_are_idle():
    write_records("source", ({"n": n} for n in range(100)))
    write_records("unrelated", ({"n": n} for n in range(100)))
    open_numbers("unrelated").close()
    for expected_count in (2, 3):
        shutil.copy2("source", "copy")
        time.sleep(0.02)  # The kernel's clock must tick between the copies.
        os.replace("copy", "data")
        open_numbers("data").close()
        assert len(list_entries()) == expected_count

    for entry in list_entries():
        os.utime(entry, (0, 0))
    write_records("data", ({"n": n} for n in range(99)))
    open_numbers("data").close()
    assert len(list_entries()) == 2  # The new one, and that of the unrelated file.


def test_a_checksum_error_gives_the_byte_range():
    write_records("data", [bytes(84)] * 3)
    with open("data", "r+b") as file:
        file.seek(250)
        file.write(b"x")
    with pytest.raises(headrace.DataError, match=r"record 2: .* bytes 200 to 299"):
        headrace.records("data")[2]
