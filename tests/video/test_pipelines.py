"""Video files in each container, and in the pipelines and packers that take them."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from video_files import (
    X264,
    create_frames,
    decode_with_ffmpeg,
    encode,
    get_max_difference,
    load_samples,
    load_video,
    write_records,
)

import headrace

NAMES = ["jump/a.mp4", "jump/b.mp4", "run/c.mp4", "run/d.mp4"]
SMALL = {"frames": 4, "stride": 3, "size": 32}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    for index, name in enumerate(NAMES):
        encode(directory / name, f"{X264} -g 10", create_frames(50)[index * 5 :][: 20 + 5 * index])
    return directory


@pytest.fixture(scope="module")
def large_video(tmp_path_factory):
    """2 MB of noise, with a key frame every 5 frames."""
    frames = np.random.default_rng(0).integers(256, size=(100, 96, 128, 3), dtype=np.uint8)
    path = tmp_path_factory.mktemp("large") / "large.mp4"
    return Path(encode(path, "-c:v libx264 -preset ultrafast -qp 0 -g 5", frames))


def load_batches(pipeline, files, mode="eval", batch_size=2, **params):
    settings = {"files": str(files), "mode": mode, "batch_size": batch_size, "params": params}
    with headrace.Loader(pipeline, **settings) as loader:
        return list(loader)


def assert_same_batches(actual, expected, fields):
    assert len(actual) == len(expected) > 0
    for left, right in zip(actual, expected, strict=True):
        for field in fields:
            assert np.array_equal(left[field], right[field]), field


def run_command(*arguments):
    command = [sys.executable, "-m", "headrace", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def get_read_byte_count():
    return int(Path("/proc/self/io").read_text().split()[1])


# ---- kinetics ----


def test_evaluation_matches_pillow(videos):
    (batch,) = load_batches("kinetics", videos, batch_size=4, **SMALL, clips=2)
    assert batch["video"].shape == (4, 2, 4, 32, 32, 3)
    assert batch["label"].tolist() == [0, 0, 1, 1]
    frames = decode_with_ffmpeg(videos / NAMES[1])[[0, 3, 6, 9, 15, 18, 21, 24]]
    resized = [Image.fromarray(frame).resize((48, 36), Image.BILINEAR) for frame in frames]
    expected = np.stack(resized)[:, 2:34, 8:40].reshape(2, 4, 32, 32, 3)
    assert get_max_difference(batch["video"][1], expected) <= 2
    (planar,) = load_batches(
        "kinetics", videos, batch_size=4, **SMALL, clips=2, layout="CHW", mean=0.5
    )
    assert np.allclose(planar["video"], np.moveaxis(batch["video"], -1, 3) / 255 - 0.5, atol=1e-6)


def test_batches_do_not_depend_on_threads_index_or_resuming(videos):
    settings = {"params": SMALL, "batch_size": 2, "files": str(videos), "mode": "train", "seed": 3}
    with headrace.Loader("kinetics", threads=1, **settings) as loader:
        first = next(iter(loader))
        state = loader.state_dict()
    with headrace.Loader("kinetics", threads=1, **settings) as loader:
        expected = [*loader, *loader]
    assert not np.array_equal(expected[0]["video"], expected[2]["video"])
    assert run_command("index", "kinetics", "--files", videos, "--mode", "train").returncode == 0
    assert list(Path(os.environ["HEADRACE_CACHE"]).rglob("*.notes*"))
    with headrace.Loader("kinetics", threads=5, **settings) as loader:
        loader.load_state_dict(state)
        assert_same_batches([first, *loader, *loader], expected, ["video", "label"])


@pytest.mark.parametrize("files", ["list.csv", "list.jsonl", "a.tar", "a.parquet", "a.tfrecord"])
def test_every_container_gives_the_same_batches(videos, files):
    shutil.copytree(videos, ".", dirs_exist_ok=True)
    rows = [(name, Path(name).read_bytes(), int(name.startswith("run"))) for name in NAMES]
    Path("list.csv").write_text("path,label\n" + "".join(f"{n},{n.split('/')[0]}\n" for n in NAMES))
    Path("list.jsonl").write_text(
        "".join(f'{{"video": "{n}", "label": {c}}}\n' for n, _, c in rows)
    )
    write_records("a.tfrecord", [{"video": content, "label": c} for _, content, c in rows])
    table = [{"video": {"bytes": content, "path": n}, "label": c} for n, content, c in rows]
    pq.write_table(pa.Table.from_pylist(table), "a.parquet")
    with tarfile.open("a.tar", "w") as archive:
        for name, _, label in rows:
            Path(name).with_suffix(".cls").write_text(str(label))
            archive.add(Path(name).with_suffix(".cls"))
            archive.add(name)
    expected = load_batches("kinetics", videos, **SMALL)
    assert_same_batches(load_batches("kinetics", files, **SMALL), expected, ["video", "label"])


# ---- Large files ----


def test_only_the_needed_packets_of_a_large_file_are_read(large_video):
    shutil.copy(large_video, "large.mp4")
    Path("list.csv").write_text("video,at\nlarge.mp4,7\nlarge.mp4,93\n")
    expected = load_video(large_video.read_bytes())["video"]
    stage = {"decode_video": {"frames": 2, "start_from": "at"}}
    before = get_read_byte_count()
    samples = load_samples("list.csv", [stage], {"at": {"type": "int64"}})
    assert get_read_byte_count() - before < large_video.stat().st_size / 4
    assert np.array_equal([sample["video"] for sample in samples], expected[[[7, 8], [93, 94]]])


def test_other_readers_get_all_bytes_of_a_large_file(large_video):
    shutil.copy(large_video, "large.mp4")
    Path("empty").touch()
    Path("list.csv").write_text(
        "a_file_name,video_file_name,b_file_name\nempty,large.mp4,large.mp4\n"
    )
    features = {"a": {"type": "bytes"}, "b": {"type": "bytes"}}
    decode = {"decode_video": {"frames": 1}}
    (sample,) = load_samples("list.csv", [decode], features)
    assert (sample["a"], sample["b"]) == (b"", large_video.read_bytes())
    copy = {"rename": {"from": "video", "to": "copy", "copy": True}}
    (other,) = load_samples("list.csv", [copy, decode], features)
    assert other["copy"] == large_video.read_bytes()
    assert np.array_equal(other["video"], sample["video"])


# ---- video_alignment and detection: a video file against its frames as PNG files ----


@pytest.fixture
def unpacked(videos):
    for name in NAMES:
        directory = Path("frames", name).with_suffix("")
        directory.mkdir(parents=True)
        for index, frame in enumerate(load_video((videos / name).read_bytes())["video"]):
            Image.fromarray(frame).save(directory / f"{index:06}.png")
    return Path("frames")


def test_video_alignment(videos, unpacked):
    labels = "".join(f"{name},0,1\n{name},9,{i}\n" for i, name in enumerate(NAMES))
    Path("files.csv").write_text(labels)
    Path("frames.csv").write_text(labels.replace(".mp4", ""))
    for source, name in (videos, "files"), (unpacked, "frames"):
        result = run_command("pack", "video_alignment", source, f"out/{name}", f"labels={name}.csv")
        assert result.returncode == 0, result.stderr
    settings = {"mode": "train", "image_size": 32, "num_frames": 5, "random_crop": True}
    expected = load_batches("video_alignment", "out/frames-*", **settings)
    actual = load_batches("video_alignment", "out/files-*", **settings)
    assert_same_batches(actual, expected, expected[0])
    actual = load_batches("video_alignment", videos, **settings)
    assert_same_batches(actual, expected, ["frames", "chosen_steps", "seq_lens"])
    assert [NAMES[index] for index in actual[0]["record"]] == [
        n.decode() for n in actual[0]["name"]
    ]


def test_video_alignment_with_flow(videos, unpacked):
    for source, name in (videos, "files"), (unpacked, "frames"):
        result = run_command("pack", "video_alignment", source, f"out/{name}", f"flow={videos}")
        assert result.returncode == 0, result.stderr
    settings = {"mode": "train", "image_size": 32, "num_frames": 5, "opticalflow": True}
    expected = load_batches("video_alignment", "out/frames-*", **settings)
    actual = load_batches("video_alignment", "out/files-*", **settings)
    assert_same_batches(actual, expected, expected[0])


def write_annotations(unpacked, width=64, height=48):
    for path in unpacked.rglob("*.png"):
        left = int(path.stem)
        box = f"<xmin>{left}</xmin><ymin>5</ymin><xmax>{left + 12}</xmax><ymax>40</ymax>"
        path.with_suffix(".xml").write_text(
            f"<annotation><size><width>{width}</width><height>{height}</height></size>"
            f"<object><name>n02691156</name><bndbox>{box}</bndbox></object></annotation>"
        )


def test_detection(videos, unpacked):
    write_annotations(unpacked)
    for source, name in (videos, "files"), (unpacked, "frames"):
        result = run_command("pack", "detection", source, f"out/{name}", "annotations=frames")
        assert result.returncode == 0, result.stderr
    settings = {"mode": "train", "image_size": 64, "sequence_length": 24, "batch_size": 2}
    expected = load_batches("detection", "out/frames-*", **settings)
    assert_same_batches(load_batches("detection", "out/files-*", **settings), expected, expected[0])

    result = run_command("pack", "detection", videos, "other", "annotations=frames", "window=9")
    assert "a video file is stored whole" in result.stderr
    write_annotations(unpacked, width=48, height=64)
    result = run_command("pack", "detection", videos, "other", "annotations=frames")
    assert "must refer to the frames as displayed" in result.stderr


def test_packer_stops_at_a_bad_video_or_skips_it(videos):
    shutil.copytree(videos, "source")
    Path("source/run/c.mp4").write_bytes(Path("source/run/c.mp4").read_bytes()[:900])
    result = run_command("pack", "video_alignment", "source", "out/a")
    assert "run/c.mp4: is truncated or damaged" in result.stderr
    assert (
        run_command("pack", "video_alignment", "source", "out/a", "on_error=skip").returncode == 0
    )
    assert len(headrace.records("out/a-*")) == 3
    shutil.copy("source/jump/a.mp4", "source/jump/a.mov")
    result = run_command("pack", "video_alignment", "source", "out/b", "on_error=skip")
    assert "two video files have the name 'jump/a'" in result.stderr
