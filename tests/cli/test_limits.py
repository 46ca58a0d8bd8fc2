import os
import subprocess

import oversized_inputs as oversized
import pytest
from example_encoding import encode_example
from harness import read_npy, requires_plugin

PLUGINS = os.environ["PLUGINS"].split()


def prepare(cli, files, command):
    for name, content in files.items():
        cli.write(name, content)
    return command


# The sanitizers reserve terabytes of addresses.
@pytest.mark.skipif(os.environ["SANITIZERS"] != "none", reason="requires a cap on memory")
def test_exceeded_limit_is_named_within_memory_cap(cli, subtests):
    for name, case in oversized.cases().items():
        if case.plugin and case.plugin not in PLUGINS:
            continue
        with subtests.test(name):
            command = cli.make_argv(prepare(cli, case.files, case.command))
            done = subprocess.run(
                command, capture_output=True, text=True, preexec_fn=oversized.cap_memory
            )
            assert done.returncode in (1, 2), done.stderr
            assert case.message in done.stderr


def assert_limit(cli, job, name, needed):
    command = prepare(cli, *job)
    cli.get_output(command, "--limits", f"{{{name}: {needed}}}")
    message = cli.get_error_message(command, "--limits", f"{{{name}: {needed - 1}}}", status=1)
    assert name in message


@requires_plugin("vision")
def test_image_limits_are_exact_and_configurable(cli):
    assert_limit(cli, oversized.decoding(oversized.black_png(9)), "max_pixels", 81)
    assert_limit(cli, oversized.decoding(oversized.jpeg(8, 600)), "max_scans", 600)
    clip = encode_example({"image": [oversized.black_png(2)] * 3})
    settings = "features: {image: {type: bytes, shape: -1}}, stages: decode_image"
    assert_limit(cli, oversized.run(settings, clip), "max_frames", 3)


@requires_plugin("imagenet")
def test_limits_apply_to_packers_and_pipeline_stages(cli):
    assert_limit(cli, oversized.packing(oversized.jpeg(8, 600)), "max_scans", 600)
    assert_limit(cli, oversized.packing(oversized.black_png(9)), "max_pixels", 81)
    assert_limit(cli, ({}, "run imagenet --mode eval --files out/train-*"), "max_pixels", 81)


@requires_plugin("fields")
def test_inflation_counts_all_strings_of_a_field(cli):
    for shape in [-1], [3 << 20]:
        job = oversized.inflating(shape, [oversized.deflated_zeros(3)] * 2)
        assert_limit(cli, job, "max_inflated", 6 << 20)
        cli.get_output("run job.yaml --out batches")
        _, actual_shape, values = read_npy("batches/00000-x.npy")
        assert (actual_shape, values.count(0)) == ((1, 2, 3 << 20), 6 << 20)


@requires_plugin("vision")
def test_stage_parameter_overrides_limit_and_invalid_limits_fail(cli):
    stage = "{decode_image: {max_pixels: 81}}"
    command = prepare(cli, *oversized.decoding(oversized.black_png(9)))
    cli.get_output(command, "--limits", "{max_pixels: 1}", "--stages", stage)
    for limits, message in [
        ("{max_pixel: 1}", 'did you mean "max_pixels"'),
        ("{max_pixels: 0}", "limits: max_pixels: "),
        ("{max_record_size: 9}", "belongs beside"),
        ("7", "limits: expected {name: value"),
    ]:
        assert message in cli.get_error_message(command, "--limits", limits)


def test_environment_sets_config_limits(cli, monkeypatch):
    cli.write("large.yaml", "features: {id: int64}\n#" + "-" * 2**24)
    cli.write("deep.yaml", "features: {id: int64}\nunknown: " + "[" * 40 + "]" * 40)
    monkeypatch.setenv("HEADRACE_MAX_CONFIG_SIZE", "2e7")
    monkeypatch.setenv("HEADRACE_MAX_CONFIG_DEPTH", "40")
    cli.get_output("describe large.yaml")
    assert "unknown setting" in cli.get_error_message("describe deep.yaml")
    monkeypatch.setenv("HEADRACE_MAX_CONFIG_DEPTH", "39")
    assert "limit of 39" in cli.get_error_message("describe deep.yaml")
    monkeypatch.setenv("HEADRACE_MAX_CONFIG_SIZE", "20 MB")
    assert "must be a number from" in cli.get_error_message("describe large.yaml")
