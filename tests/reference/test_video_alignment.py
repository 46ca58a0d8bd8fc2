"""The video alignment pipeline, against TensorFlow's pixels and the documented distributions."""

import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from image_utils import (
    compute_max_error,
    encode_image,
    have_same_distribution,
    load_epoch,
    make_test_image,
)

import headrace

LEVEL = 2 / 255
ONE_PIXEL_PNG = encode_image(np.zeros((1, 1, 3)))
NO_AUGMENTATION = {"random_flip": False, "brightness": False, "contrast": False}


def write_videos(path, videos, rgb_videos=None):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for i, video in enumerate(videos):
            record = tf.train.SequenceExample()
            record.context.feature["name"].bytes_list.value.append(b"video")
            record.context.feature["len"].int64_list.value.append(len(video))
            for key, clip in {
                "video": video,
                "rgb_video": rgb_videos[i] if rgb_videos else [],
            }.items():
                for frame in clip:
                    load_sampled_steps = record.feature_lists.feature_list[key].feature
                    load_sampled_steps.add().bytes_list.value.append(frame)
            writer.write(record.SerializeToString())
    return path


def load_video_epoch(mode, files, **params):
    return load_epoch("video_alignment", mode=mode, files=files, batch_size=1, params=params)


def make_video(height, width, mode=None, seed=0):
    return [
        encode_image(make_test_image(seed + i, height, width), "JPEG", mode, quality=95)
        for i in range(4)
    ]


def make_test_videos():
    directory = os.environ.get("HEADRACE_TEST_DATA")
    real = [
        sorted(Path(directory, "video", n).glob("*.jpg")) for n in ("cup", "vtest") if directory
    ]
    synthetic = [make_video(224, 224), make_video(120, 331), make_video(250, 240, "L")]
    return synthetic + [[path.read_bytes() for path in paths[::25]] for paths in real]


def decode_video(video, dct="INTEGER_ACCURATE"):
    return np.stack([tf.io.decode_jpeg(f, channels=3, dct_method=dct) for f in video]) / np.float32(
        255
    )


def compute_reference(
    clip, size=224, flip=False, brightness=0, contrast=1, hue=None, saturation=None
):
    clip = tf.image.resize(clip, (size, size))
    clip = tf.image.adjust_contrast((clip[:, :, ::-1] if flip else clip) + brightness, contrast)
    if hue is not None:
        clip = tf.image.adjust_hue(clip, hue)
    if saturation is not None:
        clip = tf.image.adjust_saturation(clip, saturation)
    return (np.clip(clip, 0, 1) - 0.5) / 0.5


@pytest.mark.parametrize(("dct", "method"), [("accurate", "INTEGER_ACCURATE"), ("fast", "")])
def test_evaluation_has_tensorflows_pixels(tmp_path, dct, method):
    clips = make_test_videos()
    actual = load_video_epoch(
        "eval", write_videos(tmp_path / "data", clips), num_frames=2, frame_stride=1, dct=dct
    )
    for video, frames, numbers in zip(
        clips, actual["frames"], actual["frame_numbers"], strict=True
    ):
        assert (
            compute_max_error(frames, compute_reference(decode_video(video, method)[numbers]))
            <= LEVEL
        )


def test_evaluation_crops_the_center(tmp_path):
    video = make_video(120, 331)
    actual = load_video_epoch(
        "eval", write_videos(tmp_path / "data", [video]), whole_video=True, random_crop=True
    )
    assert (
        compute_max_error(
            actual["frames"][0], compute_reference(decode_video(video)[:, :, 105:225])
        )
        <= LEVEL
    )


def recover_augmentation_params(directory, count, **params):
    """Returns an epoch's flips, brightnesses and contrasts, from an image that is never clamped."""
    probe = encode_image([[[112] * 3, [144] * 3]] * 2)
    files = write_videos(directory / "probes", [[probe] * 4] * count)
    frames = load_video_epoch("train", files, **params | {"image_size": 2})["frames"]
    assert np.array_equal(frames, np.broadcast_to(frames[:, :1], frames.shape))
    left, right = (frames[:, 0, 0, :, 0].T + 1) / 2
    return left > right, (left + right) / 2 - 128 / 255, abs(left - right) * 255 / 32


@pytest.mark.parametrize("fixed", [{}, {"contrast_lower": 1.5}, {"contrast_upper": 3}])
def test_training_has_tensorflows_pixels(tmp_path, fixed):
    clips, params = make_test_videos() * 2, {"whole_video": True} | fixed
    actual = load_video_epoch("train", write_videos(tmp_path / "data", clips), **params)
    sampled = recover_augmentation_params(tmp_path, len(clips), **params)
    assert 0 < sampled[0].sum() < len(clips)
    for record, frames, *coefficients in zip(
        actual["record"], actual["frames"], *sampled, strict=True
    ):
        assert (
            compute_max_error(
                frames, compute_reference(decode_video(clips[record]), 224, *coefficients)
            )
            <= LEVEL
        )


def test_all_colour_changes_in_their_order_with_one_clamp(tmp_path):
    params = {"whole_video": True, "hue": True, "saturation": True}
    params |= {"saturation_lower": 1.4, "saturation_upper": 1.4}
    clips = make_test_videos()
    actual = load_video_epoch("train", write_videos(tmp_path / "data", clips), **params)
    sampled = recover_augmentation_params(tmp_path, len(clips), **params)
    # A constant colour reveals the hue shift, which the other changes do not affect.
    probes = write_videos(tmp_path / "hues", [[encode_image([[[100, 140, 140]]])] * 4] * len(clips))
    shifted = (
        load_video_epoch("train", probes, **params, image_size=1)["frames"][:, 0, 0, 0] + 1
    ) / 2
    hue_shifts = tf.image.rgb_to_hsv(shifted).numpy()[:, 0] - 0.5
    assert 0.02 < abs(hue_shifts).max() <= 0.2
    for record, frames, *coefficients in zip(
        actual["record"], actual["frames"], *sampled, hue_shifts, strict=True
    ):
        assert (
            compute_max_error(
                frames, compute_reference(decode_video(clips[record]), 224, *coefficients, 1.4)
            )
            <= LEVEL
        )


def test_color_distributions(tmp_path):
    flips, brightness, contrast = recover_augmentation_params(tmp_path, 1000, num_frames=2)
    assert 450 < flips.sum() < 550
    assert have_same_distribution(brightness, np.linspace(-32, 32, 1000) / 255)
    assert have_same_distribution(contrast, np.linspace(0.5, 1.5, 1000))


def test_flow_gets_same_crop_and_no_color_change(tmp_path):
    flow, rgb = make_video(20, 26), make_video(20, 26, seed=9)
    files = write_videos(tmp_path / "data", [flow] * 12, [rgb] * 12)
    params = {"opticalflow": True, "random_crop": True, "whole_video": True, "image_size": 16}
    actual, unaugmented = (
        load_video_epoch("train", files, **params),
        load_video_epoch("train", files, **params | NO_AUGMENTATION),
    )
    assert np.array_equal(actual["frames"], unaugmented["frames"])
    assert compute_max_error(actual["video_frames"], unaugmented["video_frames"]) > 0.1

    regions = [
        np.s_[:, top : top + side, left : left + side]
        for side in range(16, 20)
        for top in range(21 - side)
        for left in range(27 - side)
    ]
    flow, rgb = decode_video(flow), decode_video(rgb)
    crops, seen = [compute_reference(flow[region], 16) for region in regions], set()
    for frames, rgb_frames in zip(unaugmented["frames"], unaugmented["video_frames"], strict=True):
        (found,) = [i for i, crop in enumerate(crops) if compute_max_error(frames, crop) <= LEVEL]
        assert compute_max_error(rgb_frames, compute_reference(rgb[regions[found]], 16)) <= LEVEL
        seen.add(found)
    assert len(seen) > 6

    with_flip = load_video_epoch("train", files, **params | NO_AUGMENTATION | {"random_flip": True})
    flipped = (with_flip["frames"] != unaugmented["frames"]).any((1, 2, 3, 4))
    assert 0 < flipped.sum() < 12
    for name in "frames", "video_frames":
        assert np.array_equal(with_flip[name][flipped], unaugmented[name][flipped, :, :, ::-1])


@pytest.fixture(scope="module")
def tiny_videos(tmp_path_factory):
    path = tmp_path_factory.mktemp("dots") / "data"
    with headrace.Writer(path) as writer:
        for _ in range(2000):
            writer.write({"name": "dot", "len": 30, "video": headrace.Steps([ONE_PIXEL_PNG] * 30)})
    return path


def load_sampled_steps(files, **params):
    params |= {"image_size": 1, "num_frames": 4}
    return load_epoch("video_alignment", mode="train", files=files, batch_size=100, params=params)


def test_offset_uniform_is_a_uniform_subset_in_order(tiny_videos):
    actual = load_sampled_steps(tiny_videos, random_offset=10, num_steps=3, frame_stride=7)
    rng = np.random.default_rng(0)
    expected = np.sort([rng.choice(np.arange(10, 30), 4, replace=False) for _ in range(4000)])
    assert set(actual["chosen_steps"].flat) == set(range(10, 30))
    assert (np.diff(actual["chosen_steps"]) > 0).all()
    assert all(
        have_same_distribution(actual["chosen_steps"][:, i], expected[:, i]) for i in range(4)
    )
    context = np.maximum(actual["chosen_steps"][..., None] + [-14, -7, 0], 0)
    assert np.array_equal(actual["frame_numbers"], context.reshape(-1, 12))


def test_strides_reach_the_last_frame(tiny_videos):
    chosen = load_sampled_steps(tiny_videos, sampling_strategy="stride", stride=6)["chosen_steps"]
    assert (np.diff(chosen) == 6).all()
    assert set(chosen[:, -1]) == set(range(18, 30))
    assert have_same_distribution(chosen[:, 0], np.arange(1200) % 12)


def test_partners_precede_their_steps(tiny_videos):
    chosen = load_sampled_steps(tiny_videos, training_algo="alignment_sal_tcn", random_offset=5)[
        "chosen_steps"
    ]
    gaps = chosen[:, 1::2] - chosen[:, ::2]
    assert set(gaps.flat) == {1, 2, 3, 4, 5}
    assert have_same_distribution(gaps, np.arange(1000) % 5 + 1)
    assert load_sampled_steps(tiny_videos, training_algo="tcn")["chosen_steps"].min() == 0


def test_evaluation_is_the_same_in_every_epoch(tiny_videos):
    params = {"image_size": 1, "num_frames": 4}
    loader = headrace.Loader(
        "video_alignment", mode="eval", files=tiny_videos, batch_size=999, params=params
    )
    first, second = ([batch["chosen_steps"] for batch in loader] for _ in range(2))
    assert [len(batch) for batch in first] == [999, 999, 2]
    assert np.array_equal(np.concatenate(first), np.concatenate(second))


def test_a_fraction_takes_the_first_videos(tiny_videos):
    assert sorted(load_sampled_steps(tiny_videos, per_dataset_fraction=0.15)["record"]) == list(
        range(300)
    )
