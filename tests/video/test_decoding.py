"""Frames against FFmpeg's own sequential decode."""

import struct
from pathlib import Path

import numpy as np
import pytest
from video_files import (
    AV1,
    VP9,
    X264,
    X265,
    create_frames,
    decode_with_ffmpeg,
    encode,
    get_max_difference,
    load_samples,
    load_video,
    run_ffmpeg,
    write_records,
)

OPEN_GOP = f"{X264} -x264-params open-gop=1:keyint=10:scenecut=0:bframes=3:b-adapt=0:ref=4"
OPEN_GOP_HEVC = f"{X265}:keyint=10:min-keyint=10:bframes=3:scenecut=0"
VARIABLE_RATE = "-vf setpts=N*N/200/TB+N/25/TB -vsync vfr"
BT709 = "-vf scale=out_color_matrix=bt709 -colorspace bt709"
VIDEOS = {
    "b_frames.mp4": f"{X264} -g 15 -bf 5 -b_strategy 0",
    "b_frames.mkv": f"{X264} -g 15 -bf 5 -b_strategy 0",
    "open_gop.mp4": OPEN_GOP,
    "fragmented.mp4": f"{X264} -g 10 -movflags frag_keyframe+empty_moov",
    "late_start.mkv": f"{X264} -g 10 -output_ts_offset 7",
    "variable_rate.mp4": f"{X264} -g 10 {VARIABLE_RATE}",
    "full_range.mp4": f"{X264} -pix_fmt yuvj420p",
    "bt709.mov": f"{X264} {BT709}",
    "bt709_full.mp4": f"{X264} -pix_fmt yuvj422p {BT709}",
    "grey.mp4": f"{X265} -pix_fmt gray",
    "rgb.mp4": "-c:v libx264rgb -preset veryfast -pix_fmt rgb24",
    "10_bits.mp4": f"{X264} -pix_fmt yuv420p10le",
    "hevc.mp4": OPEN_GOP_HEVC,
    "hevc_layers.mp4": f"{OPEN_GOP_HEVC}:temporal-layers=1",
    "hevc_bt2020.mp4": f"{X265} -pix_fmt yuv420p10le -vf scale=out_color_matrix=bt2020 "
    "-colorspace bt2020nc",
    "av1.mp4": f"{AV1} -g 12",
    "vp9.webm": f"{VP9} -g 12 {BT709}",
    "vp9_full.mp4": f"{VP9} -g 12 -vf scale=out_range=pc -color_range pc",
    "mpeg4.avi": "-c:v mpeg4 -g 12",
    "mpeg4.mp4": "-c:v mpeg4 -g 12 -bf 2",
}


def check_all_access_patterns(path, expected, tolerance=1):
    """Reads the whole video, and clips with a stride of 1, 3 or 17 from every frame."""
    content = Path(path).read_bytes()
    whole = load_video(content)["video"]
    assert get_max_difference(whole, expected) <= tolerance
    starts = range(len(expected))
    files = write_records("starts.tfrecord", [{"video": content, "at": at} for at in starts])
    for frames, stride in (1, 1), (4, 3), (3, 17):
        stage = {"decode_video": {"frames": frames, "stride": stride, "start_from": "at"}}
        samples = load_samples(files, [stage], {"at": {"type": "int64"}})
        for start, sample in zip(starts, samples, strict=True):
            indices = np.minimum(start + stride * np.arange(frames), len(expected) - 1)
            assert np.array_equal(sample["video"], whole[indices]), (start, stride)


@pytest.mark.parametrize("name", VIDEOS)
def test_frames_match_ffmpeg(name):
    expected = decode_with_ffmpeg(encode(name, VIDEOS[name]))
    assert len(expected) == 40
    check_all_access_patterns(name, expected)


@pytest.mark.parametrize("options", [f"{X264} -g 15", OPEN_GOP, OPEN_GOP_HEVC])
@pytest.mark.parametrize("extension", ["mp4", "mkv"])
def test_video_cut_with_no_encoding(options, extension):
    """MP4 hides the frames before the cut with an edit list. An open GOP loses leading frames."""
    run_ffmpeg(f"-ss 0.7 -i {encode('whole.mp4', options)} -c copy cut.{extension}")
    expected = decode_with_ffmpeg(f"cut.{extension}")
    assert len(expected) < 40
    check_all_access_patterns(f"cut.{extension}", expected)


def test_audio_between_the_packets(clip_path):
    run_ffmpeg(f"-f lavfi -i sine=d=1.6 -i {clip_path} -map 0 -map 1 -c:v copy sound.mp4")
    check_all_access_patterns("sound.mp4", decode_with_ffmpeg("sound.mp4"))


@pytest.mark.parametrize(
    "matrix",
    [
        (0, 1, -1, 0),
        (-1, 0, 0, -1),
        (0, -1, 1, 0),
        (-1, 0, 0, 1),
        (1, 0, 0, -1),
        (0, 1, 1, 0),
        (0, -1, -1, 0),
    ],
)
def test_display_matrix(clip_path, matrix):
    content = bytearray(clip_path.read_bytes())
    a, b, c, d = (65536 * entry for entry in matrix)
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a, b, 0, c, d)
    Path("turned.mp4").write_bytes(content)
    expected = decode_with_ffmpeg("turned.mp4", *((64, 48) if b else (48, 64)))
    assert get_max_difference(load_video(bytes(content))["video"], expected) <= 1


@pytest.mark.parametrize(("name", "options"), [("odd.webm", VP9), ("odd.mp4", AV1)])
def test_odd_size(name, options):
    """swscale would stretch the chroma planes by half a sample, so the frames are padded for it."""
    planes = run_ffmpeg(f"-i {encode(name, options, create_frames(6, 37, 51))} -f rawvideo -")
    planes = np.frombuffer(planes, np.uint8).reshape(6, -1)
    luma = np.pad(planes[:, : 37 * 51].reshape(6, 37, 51), ((0, 0), (0, 1), (0, 1)))
    Path("even.yuv").write_bytes(np.hstack([luma.reshape(6, -1), planes[:, 37 * 51 :]]).tobytes())
    run_ffmpeg("-s 52x38 -i even.yuv even.y4m")
    check_all_access_patterns(name, decode_with_ffmpeg("even.y4m", 38, 52)[:, :37, :51])


def test_wide_frames():
    path = encode("wide.mp4", X264, create_frames(2, 16, 2100))
    actual = load_video(Path(path).read_bytes())["video"]
    assert get_max_difference(actual, decode_with_ffmpeg(path, 16, 2100)) <= 1


def test_crop_equals_that_region_of_the_whole_frames(clip_path):
    content = clip_path.read_bytes()
    whole = load_video(content, frames=3)["video"]
    stages = [
        {"decode_video": {"to": "image", "frames": 3}},
        {"random_crop": {"size": [21, 33], "offset": "corner"}},
    ]
    samples = load_samples(write_records("crops.tfrecord", [{"video": content}] * 20), stages)
    assert {tuple(sample["corner"] % 2) for sample in samples} == {(0, 0), (0, 1), (1, 0), (1, 1)}
    for sample in samples:
        top, left = sample["corner"]
        assert np.array_equal(sample["image"], whole[:, top : top + 21, left : left + 33])


def test_pick_frames_in_any_order(clip_path):
    content, indices = clip_path.read_bytes(), [30, 2, -1, 30, 17, 39]
    files = write_records("picks.tfrecord", [{"video": content, "indices": indices}])
    stages = ["decode_video", {"pick_frames": {"field": "video", "indices": "indices"}}]
    (sample,) = load_samples(files, stages, {"indices": {"type": "int64", "shape": [6]}})
    expected = load_video(content)["video"][indices]
    expected[2] = 0
    assert np.array_equal(sample["video"], expected)


def test_one_worker_alternates_between_files():
    """A decoder that is reused must keep nothing of the file before."""
    paths = [encode("a.mp4", AV1, create_frames(3)), encode("b.mp4", AV1, 255 - create_frames(3))]
    paths.append(encode("c.mp4", f"{AV1} {BT709} -pix_fmt yuv444p", create_frames(3)))
    records = [{"video": Path(path).read_bytes()} for path in paths] * 2
    samples = load_samples(write_records("mixed.tfrecord", records), ["decode_video"], threads=1)
    for sample, expected in zip(samples, [*map(decode_with_ffmpeg, paths)] * 2, strict=True):
        assert get_max_difference(sample["video"], expected) <= 1
