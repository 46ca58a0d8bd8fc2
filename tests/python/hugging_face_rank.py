"""One of two ranks that train, evaluate and resume with accelerate and with Trainer.

Usage: hugging_face_rank.py RECORD_FILE OUTPUT_DIRECTORY. It forks the other rank, and each writes
what it observed to OUTPUT_DIRECTORY/RANK.json.
"""

import json
import os
import sys
from pathlib import Path

import accelerate
import torch
import transformers
from torch.utils.data import DataLoader

import headrace.torch
from headrace.transformers import Trainer

record_file, output_directory = sys.argv[1], Path(sys.argv[2])


class Model(torch.nn.Module):
    """Its loss is the mean of `n`, and it records what it was trained on."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.trained = []

    def forward(self, n, labels=None):
        if self.training:
            self.trained += n.tolist()
        return {"loss": n.float().mean() + 0 * self.weight, "logits": n[:, None] * 2}


def open_loader(mode, batch_size, **settings):
    features = {"n": "int64", "label": {"type": "int64", "key": "n"}}
    return headrace.torch.Loader(
        files=record_file, features=features, mode=mode, batch_size=batch_size, **settings
    )


def collect_numbers(batches):
    return [n for batch in batches for n in batch["n"].tolist()]


def get_error_message(function):
    try:
        function()
    except headrace.Error as error:
        return str(error)
    return ""


def run_accelerate():
    accelerator = accelerate.Accelerator(cpu=True)
    loader = open_loader("train", 5, device=accelerator.device)
    accelerator.register_for_checkpointing(loader)
    first_batch = next(iter(loader))
    accelerator.save_state(output_directory / "accelerate")
    accelerator.wait_for_everyone()
    remainder = collect_numbers(loader)
    accelerator.load_state(output_directory / "accelerate")
    sums = torch.zeros(2)
    for batch in open_loader("eval", 8):
        sums += torch.tensor([batch["n"].sum(), len(batch["n"])])
    prepared = accelerator.prepare(DataLoader(open_loader("train", 5), batch_size=None))
    return {
        "trained": collect_numbers([first_batch]) + remainder,
        "resumed": collect_numbers(loader),
        "sums": accelerator.reduce(sums, "sum").tolist(),
        "prepared_error": get_error_message(lambda: list(prepared)),
    }


def make_trainer(batch_size, trainer_type=Trainer):
    arguments = transformers.TrainingArguments(
        output_directory / "trainer",
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
        num_train_epochs=2,
        gradient_accumulation_steps=2,
        save_steps=7,
    )
    return trainer_type(Model(), arguments, train_dataset=open_loader("train", batch_size))


def run_trainer():
    trainer, resumed = make_trainer(5), make_trainer(5)
    trainer.train()
    trainer.accelerator.wait_for_everyone()
    checkpoint = str(output_directory / "trainer/checkpoint-7")
    resumed.args.save_steps = 1000
    resumed.train(checkpoint)
    loaders = open_loader("eval", 8), open_loader("eval", 8, pad=True)
    predictions = [trainer.predict(loader) for loader in loaders]
    return {
        "trained": trainer.model.trained,
        "resumed": resumed.model.trained,
        "logits": [prediction.predictions[:, 0].tolist() for prediction in predictions],
        "labels": [prediction.label_ids.tolist() for prediction in predictions],
        "losses": [trainer.evaluate(loader)["eval_loss"] for loader in loaders],
        "resized_error": get_error_message(lambda: make_trainer(4).train(checkpoint)),
        "base_class_error": get_error_message(make_trainer(5, transformers.Trainer).train),
    }


rank = int(os.fork() == 0)
os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
store = (output_directory / "store").as_uri()
torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
result = {"accelerate": run_accelerate(), "trainer": run_trainer()}
(output_directory / f"{rank}.json").write_text(json.dumps(result))
torch.distributed.destroy_process_group()
os._exit(0 if rank else os.waitstatus_to_exitcode(os.wait()[1]))
