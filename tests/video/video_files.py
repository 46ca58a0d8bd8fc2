"""Makes videos with the program ffmpeg, whose sequential decode is the reference."""

import os
import subprocess
from pathlib import Path

import numpy as np

import headrace

X264 = "-c:v libx264 -preset veryfast"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:frame-threads=1"
AV1 = "-c:v libaom-av1 -cpu-used 8"
VP9 = "-c:v libvpx-vp9 -deadline good -cpu-used 5"
# swscale's accurate path, with each chroma sample repeated as its default fast path does.
TO_RGB = "-sws_flags neighbor+accurate_rnd+full_chroma_int -pix_fmt rgb24"


def run_ffmpeg(arguments, stdin=None):
    command = ["ffmpeg", "-v", "error", "-y", *arguments.split()]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def create_frames(count, height=48, width=64):
    """Coloured waves that move, so that no two frames are alike."""
    t, y, x, c = np.ogrid[:count, :height, :width, :3]
    waves = np.sin((x + 2 * t) / 7 + 2 * c) * np.cos((y - 1.3 * t) / (9 + 3 * c))
    return (127.5 + 127 * waves).astype(np.uint8)


def encode(path, options=X264, frames=None):
    frames = create_frames(40) if frames is None else frames
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    source = f"-f rawvideo -pix_fmt rgb24 -s {frames.shape[2]}x{frames.shape[1]} -r 25 -i -"
    run_ffmpeg(f"{source} -threads 1 -pix_fmt yuv420p {options} {path}", frames.tobytes())
    return path


def decode_with_ffmpeg(path, height=48, width=64, conversion=TO_RGB):
    pixels = run_ffmpeg(f"-threads 1 -i {path} -vsync passthrough {conversion} -f rawvideo -")
    return np.frombuffer(pixels, np.uint8).reshape(-1, height, width, 3)


def write_records(path, records):
    with headrace.Writer(path) as writer:
        for record in records:
            writer.write(record)
    return str(path)


def load_samples(files, stages, features=None, **settings):
    """Returns the rows of one epoch."""
    config = {"files": str(files), "mode": "eval", "batch_size": 1, "stages": stages}
    config["features"] = {"video": {"type": "bytes"}} | (features or {})
    with headrace.Loader(config | settings) as loader:
        batches = [batch for batch in loader if len(batch["record"])]
    return [{name: values[0] for name, values in batch.items()} for batch in batches]


def load_video(content, **params):
    """Returns the sample that decode_video makes of a file's bytes."""
    for path in Path().glob("video.tfrecord*"):
        path.unlink()
    write_records("video.tfrecord", [{"video": content}])
    return load_samples("video.tfrecord", [{"decode_video": params}], index="")[0]


def get_max_difference(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual.astype(np.float64) - expected).max()
