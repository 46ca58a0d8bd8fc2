"""PyTorch's DataLoader, with torchvision's or timm's transforms.

It gets one shard's JPEG bytes in memory, so it neither reads nor parses. timm also leaves
normalising and erasing to the GPU.
"""

import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from timm.data import FastCollateMixup, create_transform
from torchvision.io import decode_jpeg
from torchvision.transforms import v2


class Photographs(torch.utils.data.Dataset):
    def __init__(self, shard: Path, load: Callable[[bytearray], Any]) -> None:
        content = shard.read_bytes()
        index = (shard.parent / "idx" / shard.name).read_text().splitlines()
        self.jpegs = [
            bytearray(content[content.index(b"\xff\xd8\xff", start + 12) : start + size])
            for start, size in (map(int, line.split()) for line in index)
        ]
        self.load = load

    def __len__(self) -> int:
        return 10**7

    def __getitem__(self, i: int) -> tuple[Any, int]:
        return self.load(self.jpegs[i % len(self.jpegs)]), i % 1000


def create_batch_iterator(workload: str, files: list[str], batch_size: int) -> Iterator[Any]:
    crop = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
    deit = create_transform(
        224,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        use_prefetcher=True,
    )

    def load_with_torchvision(jpeg: bytearray) -> Any:
        return crop(decode_jpeg(torch.frombuffer(jpeg, dtype=torch.uint8), mode="RGB"))

    def load_with_timm(jpeg: bytearray) -> Any:
        return deit(Image.open(io.BytesIO(jpeg)).convert("RGB"))

    timm = workload == "imagenet_deit"
    loader = torch.utils.data.DataLoader(
        Photographs(Path(files[0]), load_with_timm if timm else load_with_torchvision),
        batch_size,
        num_workers=len(os.sched_getaffinity(0)),
        collate_fn=FastCollateMixup(mixup_alpha=0.8, cutmix_alpha=1.0) if timm else None,
    )
    return iter(loader)
