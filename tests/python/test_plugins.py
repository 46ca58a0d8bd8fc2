"""Plugins that other wheels bring, and the command."""

import subprocess

import pytest

import headrace

PLUGIN = """
#include <headrace/plugin.h>
static hr_status bind(void *self, hr_binder *binder, hr_error *err)
{
    binder->drop(binder, binder->find(binder, "pair"));
    return HR_OK;
}
static const hr_stage unpair = {
    sizeof unpair, "unpair", "Drops the pair.", HR_STAGE_EXTRACT, .bind = bind};
HR_PLUGIN(.name = "pets", .version = "1", .stages = HR_LIST(hr_stage, &unpair));
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A site-packages directory in which a plugin is installed."""
    site = tmp_path_factory.mktemp("site")
    (site / "acme/pets").mkdir(parents=True)
    (site / "acme/__init__.py").write_text("raise SystemExit('imported')")
    build = ["cc", "-shared", "-fPIC", "-I", headrace.get_include(), "-xc", "-", "-o", "pets.so"]
    subprocess.run(build, input=PLUGIN, text=True, cwd=site / "acme/pets", check=True)
    (site / "acme-1.dist-info").mkdir()
    (site / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (site / "acme-1.dist-info/entry_points.txt").write_text(
        "[headrace.plugins]\npets = acme.pets\nlost = acme.lost\n"
    )
    return site


def test_python_finds_an_installed_plugin(numbers, site, monkeypatch, caplog):
    monkeypatch.syspath_prepend(site)
    assert "pair" not in headrace.Loader(numbers, stages=["unpair"], plugins=[]).outputs
    assert "the plugin 'lost' of acme is not in" in caplog.text


def test_the_working_directory_is_never_searched(numbers, site, monkeypatch):
    monkeypatch.chdir(site)
    monkeypatch.syspath_prepend("")
    with pytest.raises(headrace.ConfigError, match="unpair"):
        headrace.Loader(numbers, stages=["unpair"])


def test_the_command_finds_an_installed_plugin(site, start_python):
    with start_python("-m", "headrace", "list", path=[site]) as command:
        assert "unpair" in command.stdout.read()
    assert command.returncode == 0
