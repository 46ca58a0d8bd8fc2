import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples/training"


@pytest.mark.parametrize("script", ["train_torch.py", "train_jax.py"])
def test_the_loss_falls_and_a_killed_run_resumes(
    script, tmp_path, monkeypatch, capsys, start_python
):
    def run_example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return [line.split() for line in capsys.readouterr().out.splitlines()]

    run_example("make_shapes.py", tmp_path / "shapes")
    arguments = [tmp_path / "shapes", "--epochs", 2, "--checkpoint"]
    with start_python(EXAMPLES / script, *arguments, tmp_path / "killed") as killed:
        next(line for line in killed.stdout if line.startswith("step 30 "))
        killed.kill()
    resumed = run_example(script, *arguments, tmp_path / "killed")
    uninterrupted = run_example(script, *arguments, tmp_path / "uninterrupted")

    # Each line is: step N loss L batch CHECKSUM
    losses = [float(line[3]) for line in uninterrupted]
    assert sum(losses[-10:]) < 0.5 * sum(losses[:10])
    assert 0 < len(resumed) <= len(uninterrupted) - 25
    for actual, expected in zip(resumed, uninterrupted[-len(resumed) :], strict=True):
        assert (actual[1], actual[5]) == (expected[1], expected[5])
        assert float(actual[3]) == pytest.approx(float(expected[3]), abs=0.01)
