import os
import re

from harness import make_id_records

EVAL = "--mode eval --batch-size 4 --out out"


def test_flags_override_config_in_any_order(cli):
    cli.write("data/a", make_id_records(range(6)))
    cli.write("data/c.yaml", "pipeline: stub\nmode: eval\nfiles: a\nbatch_size: 6\n")
    assert cli.get_result("run data/c.yaml")["batches"] == 1
    assert cli.get_result("run --batch-size 2 data/c.yaml")["batches"] == 3
    assert cli.get_result("run data/c.yaml --batch_size=1")["batches"] == 6


def test_assignments_set_parameters(cli):
    cli.write("a", make_id_records([1, 2]))
    cli.get_output(f"run stub --files a amount=10 {EVAL}")
    assert cli.read_written_ids("out") == [11, 12]


def test_files_accepts_glob_or_expanded_paths(cli):
    names = ["d/0 #: [x]", "part=1", "true", os.fsdecode(b"\xff")]
    for number, name in enumerate(names):
        cli.write(name, make_id_records([number]))
    cli.get_output(f"run {EVAL} --files", *names, "amount=5", "stub")
    assert cli.read_written_ids("out") == [5, 6, 7, 8]
    cli.get_output(f"run stub {EVAL} --files d/0* --files tru?")
    assert cli.read_written_ids("out") == [0, 2]


def test_pipeline_name_precedes_directory_name(cli):
    cli.write("stub/a", make_id_records([1]))
    assert cli.get_result(f"run stub --files stub {EVAL}")["samples"] == 1


def test_plugins_flag_adds_commands(cli, monkeypatch):
    plugin = os.environ["STUB_PLUGIN"]
    monkeypatch.delenv("HEADRACE_PLUGIN_PATH")
    assert 'unknown command "echo"' in cli.get_error_message("echo stub a")
    assert cli.get_result("echo stub a --plugins", plugin)["source"] == "a"


def test_defaults_and_positionals(cli):
    stdout, stderr = cli.run_command("echo stub a b ~")
    expected = 'source: a\nmore: [b, "~"]\nout: here\nsize: [1]\ntiny_rate: 1.0e-05\ntidy: true\n'
    assert stdout == expected
    assert stderr == "headrace: echoing a\n"


def test_flag_syntax_variants(cli):
    result = cli.get_result("echo stub -o [x --size [2,3] --tiny-rate -0.5 --no-tidy a")
    expected = {"source": "a", "out": "[x", "size": [2, 3], "tiny_rate": -0.5, "tidy": False}
    assert result == result | expected
    for words in ("--tidy false", "--tidy=False", "tidy=false"):
        assert cli.get_result(f"echo stub {words} a")["tidy"] is False


def test_arguments_after_double_dash_are_positional(cli):
    assert 'source: "--help"\nmore: ["tidy=false"]' in cli.get_output(
        "echo stub -- --help tidy=false"
    )


def test_misspelling_suggests_nearest_name(cli, subtests):
    for line, nearest in [
        ("bnech", "bench"),
        ("echo stuub", "echo stub"),
        ("ecco stub", "echo stub"),
        ("run stub --bacth-size 4", "--batch-size"),
        ("run stub --jsno", "--json"),
        ("echo stub a --tyni-rate 1", "--tiny-rate"),
        ("echo stub a tidi=true", "--tidy"),
        ("describe stub_ad", "stub_add"),
        ("describe stub amuont=1", "amount"),
        ("run stuub --mode eval --files none --batch-size 1", "stub"),
    ]:
        with subtests.test(line):
            assert f'did you mean "{nearest}"' in cli.get_error_message(line)


def test_usage_error_names_cause(cli, subtests):
    for line, cause in [
        ("run stub --mode", "--mode needs a value"),
        ("run stub --files --mode eval", "--files needs a value"),
        ("run stub --batches many", "many"),
        ("run stub --batches 0", "batches"),
        ("run stub stub", 'unexpected "stub"'),
        ("run stub --amount 3", "name=value"),
        ("echo stub", "source"),
        ("echo stub a --batch-size 3", "no flag --batch-size"),
        ("echo something", "headrace echo --help"),
    ]:
        with subtests.test(line):
            assert cause in cli.get_error_message(line)


def test_missing_config_error_names_file(cli):
    assert "none.yaml: No such file" in cli.get_error_message("run none.yaml", status=1)


def test_help_lists_every_parameter(cli, subtests):
    catalog = cli.get_result("list")
    overview = cli.get_output("--help")
    for command in catalog["commands"]:
        with subtests.test(command["name"]):
            assert f"\n  {command['name']} " in overview
            text = cli.get_output(command["name"], "--help")
            assert f"Usage: headrace {command['name']} " in text
            settings = catalog["settings"] if command["takes_pipeline"] else []
            for param in command["params"] + settings:
                assert param["name"].replace("_", "-") in text.lower().replace("_", "-")


def test_plugin_command_help(cli):
    text = cli.get_output("help echo stub")
    assert "headrace echo stub SOURCE [MORE...] [FLAG...]" in text
    assert re.search(r"-o, --out TEXT +Where it would go. Default: here.", text)
    assert "echo stub" in cli.get_output("echo -h")


def test_version(cli):
    assert re.search(r"^headrace \d+\.\d+\.\d+ (.|\n)*  stub 1\.2\n", cli.get_output("--version"))
