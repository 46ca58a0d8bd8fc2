import contextlib
import json
import math
import os
import runpy
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import headrace
import headrace.torch
from headrace import _ranks

EXAMPLES = Path(__file__).parents[2] / "examples/training"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def start_slurm_job(directory, ranks, last_step, *arguments):
    """Runs the batch script as on one node, with stubs for Slurm's two commands."""
    directory.mkdir()
    for name, text in {
        "scontrol": "echo 127.0.0.1",
        "srun": 'while [ "$1" != torchrun ]; do shift; done; exec "$@"',
    }.items():
        (directory / name).write_text(f"#!/bin/sh\n{text}\n")
        (directory / name).chmod(0o755)
    environment = os.environ | {
        "PATH": os.pathsep.join([str(directory), str(Path(sys.executable).parent), os.defpath]),
        "PYTHONPATH": str(Path(headrace.__file__).parents[1]),
        "SLURM_JOB_ID": "1",
        "SLURM_JOB_NODELIST": "here",
        "SLURM_JOB_NUM_NODES": "1",
        "SLURM_CPUS_PER_TASK": "2",
        "SLURM_GPUS_ON_NODE": str(ranks),
        "MASTER_PORT": str(find_free_port()),
        "PET_LOCAL_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "RES_OPTIONS": "attempts:0",  # or PyTorch asks a name server about 127.0.0.1
        "CUDA_VISIBLE_DEVICES": "",
    }
    rank_script = Path(__file__).with_name("instrumented_rank.py")
    command = [
        EXAMPLES / "slurm.sh",
        rank_script,
        directory,
        last_step,
        EXAMPLES / "train_ddp.py",
        *arguments,
    ]
    with subprocess.Popen(
        list(map(str, command)), env=environment, stdout=subprocess.PIPE, text=True
    ) as job:
        try:
            yield job
        finally:
            job.terminate()  # torchrun stops its ranks


def read_steps(directory, mode, ranks):
    """For each step, the records of each rank."""
    logs = [(directory / f"{mode}-{rank}").read_text().splitlines() for rank in range(ranks)]
    return [list(map(json.loads, step)) for step in zip(*logs, strict=True)]


def flatten_records(steps):
    return [record for step in steps for batch in step for record in batch]


def test_a_killed_job_resumes_with_more_ranks(tmp_path, monkeypatch):
    ranks = 3
    for name, count in ("train", 400), ("held_out", 21):
        monkeypatch.setattr(sys, "argv", ["", str(tmp_path / name), f"--count={count}"])
        runpy.run_path(str(EXAMPLES / "make_shapes.py"), run_name="__main__")
    checkpoint = tmp_path / "run.pt"
    arguments = [tmp_path / "train", tmp_path / "held_out", f"--checkpoint={checkpoint}"]
    arguments += ["--batch-size=6", "--save-every=5", "--epochs=1"]

    with start_slurm_job(tmp_path / "first", 2, 13, *arguments) as job:
        waiting = [int(job.stdout.readline().removeprefix("waiting ")) for _ in range(2)]
        for process in job.pid, *waiting:
            os.kill(process, signal.SIGKILL)
    assert torch.load(checkpoint)["loader"]["step"] == 10
    with start_slurm_job(tmp_path / "second", ranks, "inf", *arguments) as job:
        output, _ = job.communicate(timeout=100 * ranks)
    assert job.returncode == 0

    before, after = (
        read_steps(tmp_path / "first", "train", 2),
        read_steps(tmp_path / "second", "train", ranks),
    )
    assert len(before) == 13
    trained = flatten_records(before[:10] + after)
    assert len(set(trained)) == len(trained) > 400 - 6 * ranks
    assert flatten_records(after)[:36] == flatten_records(
        before[10:]
    )  # the steps after the checkpoint repeat

    evaluated = read_steps(tmp_path / "second", "eval", ranks)
    assert flatten_records(evaluated) == list(range(21))
    assert {len(batch) for step in evaluated for batch in step} == {6, 1}

    # The result is that of the saved weights on all 21 at once.
    weights = torch.load(checkpoint)["model"]
    (batch,) = headrace.torch.Loader(EXAMPLES / "shapes_eval.yaml", files=tmp_path / "held_out")
    maps = torch.conv2d(batch["image"].permute(0, 3, 1, 2), weights["0.weight"], weights["0.bias"])
    logits = maps.relu().amax((2, 3)) @ weights["4.weight"].T + weights["4.bias"]
    tokens = output.split()
    assert dict(zip(tokens[::2], map(float, tokens[1::2]), strict=True)) == pytest.approx(
        {
            "epoch": 0,
            "step": 10 + len(after),
            "samples": 21,
            "loss": torch.nn.functional.cross_entropy(logits, batch["label"]).item(),
            "accuracy": (logits.argmax(1) == batch["label"]).sum().item() / 21,
        },
        abs=1e-4,
    )


@pytest.mark.parametrize(
    "settings", [{"batch_size": 1}, {"batch_size": 4, "pad": True}, {"batch_size": 4}]
)
def test_evaluation_on_any_number_of_ranks_counts_each_record_once(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(
        headrace._installation, "find_plugin_directories", list
    )  # most of an opening's time
    with headrace.Writer(tmp_path / "data") as writer:
        for n in range(21):
            writer.write({"n": n})
    config = {"mode": "eval", "files": tmp_path / "data", "features": {"n": "int64"}, "threads": 1}
    for world_size in range(1, 33):
        batch_count = math.ceil(21 / (settings["batch_size"] * world_size)) * world_size
        if batch_count > 21 and "pad" not in settings:
            with pytest.raises(headrace.ConfigError, match="pad: true"):
                headrace.Loader(config | settings, rank=0, world_size=world_size)
            continue
        ranks = [
            list(headrace.Loader(config | settings, rank=rank, world_size=world_size))
            for rank in range(world_size)
        ]
        batches = [batch for step in zip(*ranks, strict=True) for batch in step]
        assert [n for b in batches for n in b["n"][b.get("valid", ...)]] == list(range(21))
        assert all(len(batch["n"]) > 0 for batch in batches)


def get_error_lines(loaders):
    with pytest.raises(headrace.ConfigError) as caught:
        _ranks.compare_reports(list(map(_ranks.create_report, loaders)))
    return str(caught.value).splitlines()[1:]


def open_ranks(config, *changes):
    return [
        headrace.Loader(config | {"rank": rank, "world_size": len(changes)} | change)
        for rank, change in enumerate(changes)
    ]


def test_the_rank_that_differs_is_named_with_the_cause(numbers, tmp_path):
    same, other = tmp_path / "same", tmp_path / "other"
    same.write_bytes(Path(numbers["files"]).read_bytes())
    with headrace.Writer(other) as writer:
        for record in list(headrace.records(same))[::-1]:
            writer.write({key: value for key, value in record.items() if value is not None})
    config = numbers | {"stages": [{"cast": {"field": "pair", "dtype": "float16"}}]}
    matching = open_ranks(config, {}, {"files": same}, {"threads": 1, "prefetch": 7})
    _ranks.compare_reports(list(map(_ranks.create_report, matching)))

    for change, cause in [
        ({"files": other}, 'data is "100 samples, fingerprint '),
        ({"seed": 1}, "seed is 1, not 0"),
        ({"batch_size": 5}, "batch_size is 5, not 10"),
        ({"world_size": 1}, "world_size is 1, not 3"),
        ({"shuffle": "none"}, 'shuffle is "none", not "full"'),
        ({"stages": [{"cast": {"field": "pair", "dtype": "float64"}}]}, "stages.0.cast.dtype is"),
        ({"pipeline": "tfrecord"}, 'pipeline is "tfrecord", not null'),
    ]:
        (line,) = get_error_lines(open_ranks(config, change, {}, {}))
        assert line.startswith(f"  rank 0: {cause}") and line.endswith(" as on rank 1")

    next(iter(matching[2]))
    assert 'rank 2: position is "epoch 0, step 1, sample 30"' in get_error_lines(matching)[0]
    matching[1].close()
    assert get_error_lines(matching) == ["  rank 1: the loader is closed"]
    assert (
        "2 process(es) have rank=0, but 0 have rank=1"
        in get_error_lines(open_ranks(config, {}, {"rank": 0}))[0]
    )
    many = open_ranks(config | {"batch_size": 1}, *({"seed": seed} for seed in range(20)))
    assert get_error_lines(many)[8:] == ["  and 11 more"]


def test_the_weights_of_a_mix_are_compared(numbers):
    source = {key: numbers[key] for key in ("files", "features")}
    mixes = [{"mix": [source, source | {"weight": weight}]} for weight in (1, 2)]
    assert get_error_lines(open_ranks({"mode": "train"}, *mixes)) == [
        "  rank 1: mix.1.weight is 2.0, not 1.0 as on rank 0"
    ]


def test_every_process_gets_the_error(run_script, tmp_path):
    code = f"""
        import os, torch.distributed as dist, headrace.torch
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        headrace.torch.Loader(numbers).check_ranks()
        rank = int(os.fork() == 0)
        dist.init_process_group("gloo", "file://{tmp_path}/store", rank=rank, world_size=2)
        headrace.torch.Loader(numbers).check_ranks()
        try:
            headrace.torch.Loader(numbers, seed=rank).check_ranks()
        except headrace.ConfigError as error:
            os.write(1, b"%d %r\\n" % (rank, error))
        dist.destroy_process_group()
        os._exit(0 if rank else os.wait()[1])
    """
    first, second = sorted(run_script(code).splitlines())
    assert first[1:] == second[1:] and "rank 1: seed is 1, not 0 as on rank 0" in first
