"""Trains a small network on the shapes with PyTorch. Kill it and start it again: it resumes."""

import argparse
import zlib
from pathlib import Path

import torch
from torch import nn

import headrace.torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files")
    parser.add_argument("--checkpoint", type=Path, default=Path("shapes.pt"))
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    config = Path(__file__).with_name("shapes.yaml")
    loader = headrace.torch.Loader(config, files=options.files, device=device)

    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 5), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(16, 4)
    ).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)

    # The loader is saved and restored like the model and the optimizer.
    stateful_objects = {"model": model, "optimizer": optimizer, "loader": loader}
    step = 0
    if options.checkpoint.exists():
        saved = torch.load(options.checkpoint)
        step = saved["step"]
        for name, item in stateful_objects.items():
            item.load_state_dict(saved[name])

    while loader.epoch < options.epochs:
        for batch in loader:
            logits = model(batch["image"].permute(0, 3, 1, 2))
            loss = nn.functional.cross_entropy(logits, batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

            step += 1
            checksum = zlib.crc32(batch["image"].cpu().numpy())
            print(f"step {step} loss {loss.item():.3f} batch {checksum:08x}", flush=True)
            if step % 25 == 0:
                saved = {name: item.state_dict() for name, item in stateful_objects.items()}
                temporary_path = options.checkpoint.with_suffix(".partial")
                torch.save(saved | {"step": step}, temporary_path)
                temporary_path.replace(options.checkpoint)


if __name__ == "__main__":
    main()
