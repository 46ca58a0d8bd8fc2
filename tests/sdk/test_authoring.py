"""Mistakes and variations of a plugin's author: parameters, build flags and unsafe parsers."""

import json
import os
import struct
import subprocess
from pathlib import Path

import pytest
from example_encoding import encode_example, frame_records

STAGE = """
#include <headrace/plugin.h>
typedef struct { TYPE level; hr_slot slot; } parse;
static const hr_param parse_params[] = {HR_PARAM(parse, level, NULL, "Unlike .max = 1.", BOUNDS)};
static hr_status parse_bind(void *self, hr_binder *binder, hr_error *err)
{
    return binder->input(binder, "wav", HR_BYTES, 0, &((parse *)self)->slot, err);
}
static hr_status parse_process(const void *self, hr_sample *sample, hr_error *err)
{
    const hr_bytes wav = *(const hr_bytes *)sample->values[((const parse *)self)->slot].data;
    if (wav.size < 4 || memcmp(wav.data, "RIFF", 4) != 0 || !(IS_VALID))
        return hr_fail(err, HR_ERR_DATA, "wav: is invalid");
    return wav.data[43] + wav.data[44 + wav.data[4]] == 1000 ? HR_ERR_DATA : HR_OK;
}
HR_DEFINE_STAGE(parse, HR_STAGE_DECODE, "Parses.");
static hr_status build(void *self, hr_recipe *recipe, hr_error *err)
{
    HR_FEATURE(recipe, .key = "wav", .dtype = HR_BYTES);
    HR_STAGE(recipe, "parse");
    return HR_OK;
}
static const hr_pipeline wav = {sizeof wav, "wav", "Sounds.", .build = build};
HR_PLUGIN(.name = "wav", .version = "1", .stages = HR_LIST(hr_stage, &parse_stage),
          .pipelines = HR_LIST(hr_pipeline, &wav));
"""
COMPLETE_CHECK = "wav.size > 44 && wav.size > 44 + wav.data[4]"


def compile_plugin(cli, member_type="int64_t", bounds=".min = 0", is_valid=COMPLETE_CHECK):
    """Uses only the flags that docs/plugins.md gives."""
    cli.write("wav.c", STAGE)
    cli.write("records", frame_records([encode_example({"wav": b"RIFF" + bytes(60)})] * 64))
    include = cli.get_result("plugin sdk")["include"]
    macros = [f"-DTYPE={member_type}", f"-DBOUNDS={bounds}", f"-DIS_VALID={is_valid}"]
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-I", include, *macros, "wav.c", "-o", "wav.so"], check=True
    )


@pytest.mark.parametrize(
    ("bounds", "accepted", "rejected"),
    [
        (".min = 0", [0, 10**12], [-1]),
        (".min=-5", [-5, 7], [-6]),
        (".max = 0", [-9, 0], [1]),
        (".max = -1", [-9, -1], [0]),
        (".max = 3", [0, 3], [-1, 4]),
        (".min = -2, .max = 0", [-2, 0], [-3, 1]),
        (".min_count = 0", [-9, 9], []),
    ],
)
def test_parameter_bounds(cli, bounds, accepted, rejected):
    compile_plugin(cli, bounds=bounds)
    for level in accepted + rejected:
        stages = [{"parse": {"level": level}}]
        cli.write("c.yaml", json.dumps({"features": {"wav": "bytes"}, "stages": stages}))
        status = 2 if level in rejected else 0
        _, errors = cli.run_command("describe c.yaml --plugins wav.so", status=status)
        assert ("level: must be" in errors) == (level in rejected)


def test_an_int_member_is_reported(cli):
    compile_plugin(cli, member_type="int")
    output, _ = cli.run_command("plugin check wav.so", status=1)
    assert "parameter level is an int" in output and "int64_t" in output


@pytest.mark.parametrize(
    "config", ["mode: train, features: {wav: bytes}, stages: [parse]", "mode: eval, pipeline: wav"]
)
@pytest.mark.parametrize(
    "is_valid", [COMPLETE_CHECK, "wav.size > 44", "wav.size < 44 || " + COMPLETE_CHECK]
)
def test_check_finds_a_read_past_the_end(cli, config, is_valid):
    compile_plugin(cli, is_valid=is_valid)
    cli.write("c.yaml", f"{{files: records, batch_size: 8, {config}}}")
    is_safe = is_valid == COMPLETE_CHECK
    output, _ = cli.run_command("plugin check wav.so c.yaml", status=0 if is_safe else 1)
    failures = [line for line in output.splitlines() if line.startswith("failed")]
    crash = "failed   bad input to config c.yaml: crashed: Segmentation fault"
    assert failures == ([] if is_safe else [crash])
    assert "not run  bad input to config" not in output


@pytest.mark.parametrize("is_safe", [True, False])
def test_check_corrupts_the_files_of_a_container(cli, is_safe):
    source = (Path(__file__).parents[2] / "examples/fvecs/fvecs.c").read_text()
    size = "uint64_t size = sizeof dimension + dimension * sizeof(float);"
    assert size in source
    cli.write(
        "fvecs.c", source if is_safe else source.replace(size, f"{size} if (!dimension) abort();")
    )
    flags = [
        "-shared",
        "-fPIC",
        "-include",
        "stdlib.h",
        "-I",
        cli.get_result("plugin sdk")["include"],
    ]
    subprocess.run(["cc", *flags, "fvecs.c", "-o", "fvecs.so"], check=True)
    cli.write("base.fvecs", b"".join(struct.pack("<i3f", 3, n, 1, 2) for n in range(40)))
    cli.write("c.yaml", "{pipeline: records, mode: train, batch_size: 4, files: base.fvecs}")
    output, _ = cli.run_command("plugin check fvecs.so c.yaml", status=0 if is_safe else 1)
    assert "ok       config c.yaml" in output
    assert ("failed   bad input to config c.yaml: crashed" in output) != is_safe


def test_the_template_has_no_warnings_and_takes_the_helper_headers(cli):
    cli.get_output("plugin new pets")
    source = Path("pets/plugin.c")
    source.write_text(source.read_text() + "#include <headrace/pack.h>\n")
    subprocess.run(
        ["meson", "setup", "-Dwerror=true", "-Dwarning_level=3", "pets/build", "pets"],
        check=True,
        env=os.environ | {"PATH": f"{Path(cli.command).parent}:{os.environ['PATH']}"},
    )
    subprocess.run(["meson", "compile", "-C", "pets/build", "pets", "test_pets"], check=True)
