"""The workloads of video.py on torchcodec, decord and PyAV, behind a DataLoader.

A workload is named WORKLOAD/PEER. Each worker decodes on one thread, and all deliver uint8.
"""

import functools
import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av
import decord
import numpy as np
import torch
from torch.utils import data
from torchcodec.decoders import VideoDecoder
from torchvision.transforms import v2

CLIP_FRAME_COUNT, CLIP_STRIDE, VIDEO_FRAME_COUNT = 16, 4, 300
CROP = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
RESIZE = v2.Resize((224, 224))


def choose_clip() -> list[int]:
    start = random.randrange(VIDEO_FRAME_COUNT - (CLIP_FRAME_COUNT - 1) * CLIP_STRIDE)
    return list(range(start, start + CLIP_FRAME_COUNT * CLIP_STRIDE, CLIP_STRIDE))


def open_torchcodec(path: str) -> Any:
    return VideoDecoder(path, num_ffmpeg_threads=1, seek_mode="exact")


def open_pyav(path: str) -> Any:
    container = av.open(path)
    container.streams.video[0].codec_context.thread_count = 1
    return container


def decode_with_pyav(container: Any, indices: list[int]) -> Iterator[Any]:
    stream = container.streams.video[0]
    timestamps = [round(index / stream.average_rate / stream.time_base) for index in indices]
    container.seek(timestamps[0], stream=stream)
    frames = container.decode(stream)
    for pts in timestamps:
        yield next(frame for frame in frames if frame.pts >= pts)


@functools.cache
def get_reformatter() -> Any:
    return av.video.reformatter.VideoReformatter()


def load_clip_with_pyav(path: str) -> Any:
    with open_pyav(path) as container:
        frames = [
            get_reformatter().reformat(frame, format="rgb24", threads=1).to_ndarray()
            for frame in decode_with_pyav(container, choose_clip())
        ]
    return CROP(torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2))


def load_clip_with_decord(path: str) -> Any:
    decord.bridge.set_bridge("torch")
    frames = decord.VideoReader(path, num_threads=1).get_batch(choose_clip())
    return CROP(frames.permute(0, 3, 1, 2))


# For single frames the decoders stay open, as in LeRobot.
get_open_torchcodec, get_open_pyav = functools.cache(open_torchcodec), functools.cache(open_pyav)


def load_frame_with_pyav(path: str) -> Any:
    """Resizes and converts in one call of swscale."""
    (frame,) = decode_with_pyav(get_open_pyav(path), [random.randrange(VIDEO_FRAME_COUNT)])
    resized = get_reformatter().reformat(frame, 224, 224, "rgb24", threads=1)
    return torch.from_numpy(resized.to_ndarray())


LOADERS: dict[str, Callable[[str], Any]] = {
    "kinetics/torchcodec": lambda path: CROP(
        open_torchcodec(path).get_frames_at(choose_clip()).data
    ),
    "kinetics/decord": load_clip_with_decord,
    "kinetics/pyav": load_clip_with_pyav,
    "robot/torchcodec": lambda path: RESIZE(
        get_open_torchcodec(path)[random.randrange(VIDEO_FRAME_COUNT)]
    ),
    "robot/pyav": load_frame_with_pyav,
}


class RandomVideos(data.Dataset[Any]):
    def __init__(self, directory: str, load_sample: Callable[[str], Any]) -> None:
        self.paths = sorted(map(str, Path(directory).glob("*/*.mp4")))
        self.load_sample = load_sample

    def __len__(self) -> int:
        return 10**7

    def __getitem__(self, index: int) -> Any:
        return self.load_sample(random.choice(self.paths))


def create_batch_iterator(workload: str, files: str, batch_size: int) -> Iterator[Any]:
    loader = data.DataLoader(
        RandomVideos(files, LOADERS[workload]),
        batch_size,
        num_workers=len(os.sched_getaffinity(0)),
        multiprocessing_context="fork",
    )
    return iter(loader)
