"""Which frames decode_video chooses."""

from pathlib import Path

import numpy as np
import pytest
from video_files import X264, encode, load_samples, load_video, write_records

import headrace


def choose_frames(content, **params):
    return load_video(content, frame_numbers="numbers", **params)["numbers"].tolist()


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"frames": 3, "stride": 4}, [15, 19, 23]),
        ({"frames": 2, "stride": 3, "start": 5}, [5, 8]),
        ({"frames": 2, "stride": 3, "clips": 3}, [0, 3, 18, 21, 36, 39]),
        ({"frames": 4, "sampling": "uniform"}, [4, 14, 24, 34]),
        ({"frames": 2, "sampling": "uniform", "clips": 2}, [0, 20, 19, 39]),
        ({"frames": 4, "stride": 15}, [0, 15, 30, 39]),
        ({"frames": 4, "stride": 15, "short_video": "loop"}, [0, 15, 30, 5]),
        ({"frames": 42, "sampling": "random"}, [*range(40), 39, 39]),
        ({"frames": 4, "fps": 10, "start": 1}, [2, 5, 7, 10]),
        ({"frames": 4, "fps": 50, "start": 77}, [38, 39, 39, 39]),
    ],
)
def test_evaluation(clip_path, params, expected):
    assert choose_frames(clip_path.read_bytes(), **params) == expected


@pytest.mark.parametrize("sampling", ["strided", "uniform", "random"])
def test_training_draws_every_frame(clip_path, sampling):
    files = write_records("same.tfrecord", [{"video": clip_path.read_bytes()}] * 10)
    stages = [
        {"decode_video": {"frames": 4, "sampling": sampling, "clips": 60, "frame_numbers": "n"}},
        {"select": {"keep": "n"}},
    ]
    samples = load_samples(files, stages, mode="train")
    clips = np.concatenate([sample["n"] for sample in samples]).reshape(-1, 4)
    assert set(clips.flat) == set(range(40))
    assert (np.diff(clips) > 0).all()
    assert (np.diff(clips) == 1).all() == (sampling == "strided")
    assert (clips // 10 == np.arange(4)).all() == (sampling == "uniform")


@pytest.mark.parametrize("name", ["variable.mp4", "variable.mkv"])
def test_time_follows_the_timestamps(name):
    """The first 10 frames last 0.04 seconds each, and the others 0.2."""
    timing = r"-vf setpts=(N+4*max(N-10\,0))/25/TB -vsync vfr"
    content = Path(encode(name, f"{X264} {timing}")).read_bytes()
    assert choose_frames(content, frames=7, fps=10, start=0) == [0, 2, 5, 7, 10, 10, 11]
    files = write_records("times.tfrecord", [{"video": content, "t": t} for t in (0.12, 0.6, 0.79)])
    stage = {"decode_video": {"frames": 1, "start_from": "t", "frame_numbers": "n"}}
    samples = load_samples(files, [stage], {"t": {"type": "float32"}})
    assert [sample["n"].item() for sample in samples] == [3, 11, 11]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"frames": 4, "stride": 15, "short_video": "error"}, "40 frames, but the clip needs 46"),
        ({"frames": 1, "start": 40}, "has 40 frames, so no clip starts at 40"),
        ({"frames": 1, "start": "middle"}, "a frame number, center or random"),
        ({"frames": 1, "start": 3, "clips": 2}, "a fixed start needs"),
        ({"stride": 2}, "need `frames`"),
    ],
)
def test_impossible_clip(clip_path, params, message):
    with pytest.raises(headrace.Error, match=message):
        load_video(clip_path.read_bytes(), **params)
