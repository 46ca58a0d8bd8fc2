"""A bad video is a bad record, with a message that names the cause."""

import random
import re
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from video_files import (
    AV1,
    VP9,
    X264,
    X265,
    encode,
    load_samples,
    load_video,
    run_ffmpeg,
    write_records,
)

import headrace


def load_good_samples(contents, **params):
    """Returns the clips of the contents that are not bad, by index."""
    files = write_records("many.tfrecord", [{"video": content} for content in contents])
    samples = load_samples(files, [{"decode_video": params}], on_error="skip", max_skipped=10**6)
    return {int(sample["record"]): sample["video"] for sample in samples}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<html>Not found</html>", 'no known video format.*"<html>Not fo"'),
        (b"#EXTM3U\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n", "is a playlist"),
        (b"ffconcat version 1.0\nfile other.mp4\n", "is a playlist"),
        (b"\0\0\0\x10ftypisom\0\0\0\0", "moov atom not found"),
    ],
)
def test_no_video(content, message, capfd):
    with pytest.raises(headrace.DataError, match=message):
        load_video(content)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("sound.mp4", "-f lavfi -i sine=d=0.2", "has no video stream"),
        ("other.mov", "-f lavfi -i color=d=0.1 -c:v mjpeg", "has the codec mjpeg"),
        ("reordered.avi", f"-f lavfi -i testsrc=d=1:s=64x48 {X264}", "no presentation timestamps"),
    ],
)
def test_unsupported_stream(name, options, message):
    run_ffmpeg(f"{options} {name}")
    with pytest.raises(headrace.DataError, match=message):
        load_video(Path(name).read_bytes())


def test_reference_to_another_file_is_refused(clip_path):
    """Makes the data reference a QuickTime alias of a file that exists."""
    shutil.copy(clip_path, "other.mp4")
    content = bytearray(Path(encode("alias.mov")).read_bytes())
    path = b"other.mp4\0"
    alias = bytes(130) + struct.pack(">hh16xhh", 1, 1, 2, len(path)) + path + b"\xff\xff\0\0"
    entry = struct.pack(">I4sI", 12 + len(alias), b"alis", 0) + alias
    moov = content.rindex(b"moov")
    for box in b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref":
        offset = content.index(box, moov) - 4
        (size,) = struct.unpack_from(">I", content, offset)
        struct.pack_into(">I", content, offset, size + len(alias))
    content[offset + 16 : offset + 28] = entry
    with pytest.raises(headrace.DataError, match="refers to other files or URLs"):
        load_video(bytes(content))


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"max_pixels": 3071}, "64 wide and 48 high"),
        ({"max_frames": 39}, "max_frames, which is 39"),
    ],
)
def test_limits(clip_path, limit, message):
    content = clip_path.read_bytes()
    assert len(load_video(content, max_pixels=3072, max_frames=40)["video"]) == 40
    with pytest.raises(headrace.DataError, match=message):
        load_samples("video.tfrecord", [{"decode_video": {"frames": 1}}], limits=limit)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("last.mp4", X264),
        ("first.mp4", f"{X264} -movflags faststart"),
        ("a.mkv", X264),
        ("a.avi", "-c:v mpeg4"),
    ],
)
def test_truncated_file_is_bad_whichever_frames_are_chosen(name, options):
    content = Path(encode(name, options)).read_bytes()
    cuts = [content[: len(content) * percent // 100] for percent in range(1, 99, 2)]
    assert list(load_good_samples([content, *cuts], frames=1, start=0)) == [0]


@pytest.mark.parametrize("options", [X264, X265, VP9, AV1])
def test_damage_that_a_decoder_reports_is_never_delivered(options):
    content = Path(encode("clip.mp4", f"{options} -g 20")).read_bytes()
    first, end = content.index(b"mdat") + 4, content.rindex(b"moov") - 24
    rng = random.Random(0)
    offsets = [rng.randrange(first, end) for _ in range(16)]
    damaged = [content[:at] + rng.randbytes(16) + content[at + 16 :] for at in offsets]
    delivered = load_good_samples([*damaged, content])
    assert len(delivered.pop(16)) == 40
    assert len(delivered) < 16
    command = ["ffmpeg", "-v", "level+info", "-nostats", "-threads", "1"]
    for index in delivered:
        Path(f"{index}.mp4").write_bytes(damaged[index])
        command += ["-i", f"{index}.mp4"]
    command += [word for i in range(len(delivered)) for word in ("-map", str(i))]
    if delivered:
        log = subprocess.run([*command, "-f", "null", "-"], capture_output=True, check=True).stderr
        # Lines of no context come from a parser, which checks padding bits that no decoder reads.
        assert re.findall(rb"\[(?!NULL)\w+ @ .*(?:\[error]|concealing).*", log) == []


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_damage_anywhere_gives_a_clip_or_a_bad_record(name, capfd):
    content = Path(encode(name, f"{X264} -g 10")).read_bytes()
    rng = np.random.default_rng(0)
    damaged = np.tile(np.frombuffer(content, np.uint8), (300, 1))
    for row in damaged:
        row[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
    delivered = load_good_samples([row.tobytes() for row in damaged], frames=4, stride=5)
    assert 0 < len(delivered) < 300
    assert capfd.readouterr().err == ""


def test_gradual_refresh_never_gives_a_partial_frame():
    path = encode("refresh.mp4", f"{X264} -x264-params intra-refresh=1:keyint=10")
    content = Path(path).read_bytes()
    whole = load_video(content)["video"]
    files = write_records("starts.tfrecord", [{"video": content, "at": at} for at in range(40)])
    stages = [{"decode_video": {"frames": 1, "start_from": "at"}}]
    samples = load_samples(files, stages, {"at": {"type": "int64"}}, on_error="skip")
    assert samples
    for sample in samples:
        assert np.array_equal(sample["video"][0], whole[sample["at"]])


def test_change_of_size_within_a_video():
    for name, size in ("a.h264", "64x48"), ("b.h264", "32x32"):
        run_ffmpeg(f"-f lavfi -i testsrc=d=0.2:s={size} {X264} -bf 0 {name}")
    run_ffmpeg("-i concat:a.h264|b.h264 -c copy joined.mp4")
    with pytest.raises(headrace.DataError, match="must have one size"):
        load_video(Path("joined.mp4").read_bytes())
