"""Private plugins that define built-in names, and pipelines that include others."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import headrace

# Each stage appends its digit to the decimal number in the field `n`.
PLUGIN = r"""
#include <headrace/plugin.h>

static hr_status bind(void *self, hr_binder *binder, hr_error *err)
{
    HR_PASS(binder->input(binder, "n", HR_INT64, 0, self, err));
    return binder->output(binder, binder->field(binder, *(hr_slot *)self), self, err);
}
static hr_status append_digit(const void *self, hr_sample *sample, hr_error *err)
{
    int64_t n = *(const int64_t *)sample->values[*(const hr_slot *)self].data;
    *(int64_t *)hr_emit(sample, *(const hr_slot *)self, HR_INT64, HR_SCALAR) = 10 * n + DIGIT;
    return HR_OK;
}
static const hr_stage flip = {sizeof flip, "random_flip", "Appends a digit.", HR_STAGE_AUGMENT,
                              sizeof(hr_slot), .bind = bind, .process = append_digit};

#define PIPELINE(word, ...)                                                       \
    static hr_status build_##word(void *self, hr_recipe *r, hr_error *err)        \
    { __VA_ARGS__; return HR_OK; }                                                \
    static const hr_pipeline word = {sizeof word, #word, "A test.", .build = build_##word}
#define FLIP HR_STAGE(r, "random_flip")
#define INCLUDE HR_PASS(r->include(r, "marked", NULL, err))
PIPELINE(marked, HR_FEATURE(r, "n", HR_INT64); FLIP; r->mark_insertion_point(r); FLIP);
PIPELINE(unmarked, HR_FEATURE(r, "n", HR_INT64); FLIP; FLIP);
PIPELINE(wrapper, INCLUDE);
PIPELINE(extension, INCLUDE; FLIP);
PIPELINE(marked_before, r->mark_insertion_point(r); INCLUDE);
PIPELINE(marked_after, INCLUDE; r->mark_insertion_point(r); FLIP);
PIPELINE(tfrecord, HR_PASS(r->include(r, "unmarked", NULL, err)));

static hr_status report_digit(void *self, hr_call *call, hr_error *err)
{
    const void *table;
    HR_PASS(call->service(call, "vision/1", &table, err));
    call->report(call, HR_ARG("digit", *(const int *)table));
    return HR_OK;
}
static const hr_command verify = {sizeof verify, "verify", "A test.", .run = report_digit};
static const hr_service service = {sizeof service, "vision/1", "A test.", &(const int){DIGIT}};

HR_PLUGIN(.name = NAME, .version = "1", .stages = HR_LIST(hr_stage, &flip),
          .pipelines = HR_LIST(hr_pipeline, &marked, &unmarked, &wrapper, &extension,
                               &marked_before, &marked_after, &tfrecord),
          .commands = HR_LIST(hr_command, &verify), .services = HR_LIST(hr_service, &service));
"""


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    """Paths by digit: 1 and 3 are two builds of the plugin `alpha`, and 2 is `beta`."""
    directory = tmp_path_factory.mktemp("plugins")
    paths = {}
    for digit, name in (1, "alpha"), (2, "beta"), (3, "alpha"):
        paths[digit] = str(directory / f"{name}{digit}.so")
        command = ["cc", "-shared", "-fPIC", "-I", headrace.get_include(), "-xc", "-"]
        command += [f"-DDIGIT={digit}", f'-DNAME="{name}"', "-o", paths[digit]]
        subprocess.run(command, input=PLUGIN, text=True, check=True)
    return paths


@pytest.fixture
def read_digits(numbers, plugins, monkeypatch):
    """With plugin 1 installed, returns the digits that the stages append to record 0."""
    monkeypatch.setenv("HEADRACE_PLUGIN_PATH", plugins[1])

    def read(**settings):
        settings.setdefault("features", None if "pipeline" in settings else {"n": "int64"})
        with headrace.Loader(mode="eval", files=numbers["files"], **settings) as loader:
            return next(iter(loader))["n"][0]

    return read


def run_json(*words, program=(sys.executable, "-m", "headrace")):
    return json.loads(subprocess.check_output([*program, *words, "--json"]))


def get_stage_names(description):
    return [next(iter(stage)) for stage in description["sources"][0]["stages"]]


def test_config_prefers_named_then_installed_plugins(read_digits, plugins):
    assert read_digits(stages=["random_flip"]) == 1
    assert read_digits(stages=["random_flip", "alpha.random_flip"], plugins=plugins[2]) == 21
    assert read_digits(stages=["random_flip", "alpha.random_flip"], plugins=plugins[3]) == 33
    assert read_digits(pipeline="tfrecord") == 11
    assert read_digits(pipeline="records.tfrecord") == 0


def test_tie_names_both_qualified_names(read_digits, plugins):
    with pytest.raises(headrace.PluginError, match=r'"beta\.random_flip" or "alpha\.random_flip"'):
        read_digits(stages=["random_flip"], plugins=[plugins[2], plugins[3]])


def test_pipeline_prefers_its_own_plugin(read_digits, plugins):
    assert read_digits(pipeline="alpha.wrapper", plugins=plugins[2]) == 11
    edit = {"replace": "alpha.random_flip#2", "with": "random_flip"}
    assert read_digits(pipeline="alpha.wrapper", plugins=plugins[2], edit=edit) == 12


def test_builtin_pipeline_keeps_builtin_stage_and_service(plugins):
    description = run_json("describe", "imagenet", "--plugins", plugins[1])
    assert "vision.random_flip" in get_stage_names(description)
    assert (
        description["sources"][0]["outputs"]
        == (run_json("describe", "imagenet")["sources"][0]["outputs"])
    )
    for words in [], ["--plugins", plugins[1]]:
        assert run_json("describe", "vision.random_flip", *words)["plugin"] == "vision"


def test_plugin_in_the_install_directory_is_private(plugins, tmp_path):
    paths = run_json("plugin", "sdk")
    shutil.copy(paths["library"], tmp_path / "libheadrace.so.1")
    (tmp_path / "headrace").mkdir()
    for name in os.listdir(paths["plugins"]):
        if name.endswith(".so"):
            os.symlink(os.path.join(paths["plugins"], name), tmp_path / "headrace" / name)
    shutil.copy(plugins[1], tmp_path / "headrace")
    preloaded = [os.environ.get("LD_PRELOAD", ""), str(tmp_path / "libheadrace.so.1")]
    program = "env", f"LD_PRELOAD={' '.join(preloaded)}", sys.executable, "-m", "headrace"
    assert run_json("describe", "random_flip", program=program)["plugin"] == "alpha"
    assert "vision.random_flip" in get_stage_names(
        run_json("describe", "imagenet", program=program)
    )


def test_private_command_wins_and_gets_its_own_service(numbers, plugins, monkeypatch):
    monkeypatch.setenv("HEADRACE_PLUGIN_PATH", plugins[1])
    assert run_json("verify") == {"digit": 1}
    assert run_json("alpha.verify", "--plugins", plugins[2]) == {"digit": 1}
    assert run_json("cli.verify", "--files", numbers["files"])["records"] == 100


def test_qualified_name_keeps_the_random_values(tmp_path):
    with headrace.Writer(tmp_path / "data") as writer:
        for _ in range(64):
            writer.write({"image": bytes([1, 2])})
    features = {"image": {"type": "uint8", "shape": [1, 2, 1], "raw": True}}
    config = {"mode": "eval", "files": tmp_path / "data", "batch_size": 64, "features": features}
    (expected,) = headrace.Loader(config, stages=["random_flip"])
    (batch,) = headrace.Loader(config, stages=["vision.random_flip"])
    assert set(expected["image"][:, 0, 0, 0]) == {1, 2}
    assert batch["image"].tolist() == expected["image"].tolist()


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ("marked", 121),
        ("unmarked", 112),
        ("wrapper", 121),
        ("extension", 1112),
        ("marked_before", 211),
        ("marked_after", 1121),
    ],
)
def test_insertion_point_with_included_pipelines(read_digits, plugins, pipeline, expected):
    stages = ["beta.random_flip"]
    assert read_digits(pipeline=f"alpha.{pipeline}", plugins=plugins[2], stages=stages) == expected


def test_containers_are_listed_and_described():
    assert {"tfrecord", "webdataset"} <= {each["name"] for each in run_json("list")["containers"]}
    assert run_json("describe", "webdataset")["name"] == "webdataset"
