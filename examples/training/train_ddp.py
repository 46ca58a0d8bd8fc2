"""Trains on the shapes under torchrun. Kill it and start it on any number of ranks: it resumes."""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import headrace.torch

CONFIG = Path(__file__).with_name("shapes.yaml")
EVALUATION_CONFIG = CONFIG.with_name("shapes_eval.yaml")


def save_checkpoint(path: Path, stateful_objects: dict[str, Any]) -> None:
    """All ranks have the same state, so one writes it. A crash keeps the previous checkpoint."""
    if dist.get_rank() != 0:
        return
    temporary_path = path.with_name(path.name + ".partial")
    with temporary_path.open("wb") as file:
        torch.save({name: item.state_dict() for name, item in stateful_objects.items()}, file)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)


@torch.no_grad()
def evaluate(model: nn.Module, loader: headrace.torch.Loader, device: torch.device) -> str:
    """Batches differ in size, so this accumulates sums and divides once."""
    model.eval()
    sums = torch.zeros(3, dtype=torch.float64, device=device)
    for batch in loader:
        logits, labels = model(batch["image"].permute(0, 3, 1, 2)), batch["label"]
        sums[0] += len(labels)
        sums[1] += nn.functional.cross_entropy(logits, labels, reduction="sum")
        sums[2] += (logits.argmax(1) == labels).sum()
    dist.all_reduce(sums)
    model.train()
    row_count, loss, correct_count = sums.tolist()
    accuracy = correct_count / row_count
    return f"samples {row_count:.0f} loss {loss / row_count:.4f} accuracy {accuracy:.4f}"


def train(options: argparse.Namespace, device: torch.device) -> None:
    # Rank and world size come from the process group.
    settings = {"batch_size": options.batch_size, "device": device}
    loader = headrace.torch.Loader(CONFIG, files=options.files, **settings)
    held_out = headrace.torch.Loader(EVALUATION_CONFIG, files=options.held_out, **settings)

    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 5), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(16, 4)
    ).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    stateful_objects = {"model": model, "optimizer": optimizer, "loader": loader}
    if options.checkpoint.exists():
        saved = torch.load(options.checkpoint, map_location="cpu")
        for name, item in stateful_objects.items():
            item.load_state_dict(saved[name])

    # Stops all ranks if one has other files or settings, or found another checkpoint.
    loader.check_ranks()
    held_out.check_ranks()

    ddp_model = nn.parallel.DistributedDataParallel(model)
    step = loader.state_dict()["step"]
    while (epoch := loader.epoch) < options.epochs:
        for batch in loader:
            logits = ddp_model(batch["image"].permute(0, 3, 1, 2))
            loss = nn.functional.cross_entropy(logits, batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            if step % options.save_every == 0:
                save_checkpoint(options.checkpoint, stateful_objects)
        result = evaluate(model, held_out, device)
        save_checkpoint(options.checkpoint, stateful_objects)
        if dist.get_rank() == 0:
            print(f"epoch {epoch} step {step} {result}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files")
    parser.add_argument("held_out")
    parser.add_argument("--checkpoint", type=Path, default=Path("shapes-ddp.pt"))
    parser.add_argument("--save-every", type=int, default=25, metavar="STEPS")
    parser.add_argument("--batch-size", type=int, help="for each rank")
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()

    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    train(options, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
