"""Runs a script under torchrun, and writes each batch's records to a file for its rank.

usage: instrumented_rank.py DIRECTORY LAST_STEP SCRIPT ARGUMENT...

Every step gets a collective, which hangs unless all ranks take equally many. A rank that gets a
training batch beyond LAST_STEP prints its process id, and waits to be killed.
"""

import json
import os
import runpy
import signal
import sys
from pathlib import Path

import torch.distributed

import headrace.torch

directory, last_step = Path(sys.argv[1]), float(sys.argv[2])
iterate_batches = headrace.torch.Loader.__iter__


def iterate_and_log(loader):
    for batch in iterate_batches(loader):
        torch.distributed.barrier()
        mode = loader.describe()["mode"]
        if mode == "train" and loader.state_dict()["step"] > last_step:
            os.write(1, b"waiting %d\n" % os.getpid())
            signal.pause()
        with open(directory / f"{mode}-{os.environ['RANK']}", "a") as file:
            print(json.dumps(batch["record"].tolist()), file=file)
        yield batch


headrace.torch.Loader.__iter__ = iterate_and_log
del sys.argv[:3]
runpy.run_path(sys.argv[0], run_name="__main__")
