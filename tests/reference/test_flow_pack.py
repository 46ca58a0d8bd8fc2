"""`pack flow` on each file format and directory layout, and previews of flow."""

import itertools
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from flow_utils import (
    COMMAND,
    CROP,
    NO_COLOR,
    load_samples,
    make_grid,
    run_pack,
    sample_bilinear,
    write_flo,
    write_original,
)
from PIL import Image


@pytest.mark.parametrize(
    ("extension", "mode"),
    [("ppm", "RGB"), ("ppm", "L"), ("png", "RGB"), ("png", "RGBA"), ("png", "P")],
)
def test_tensorflow_reads_what_is_packed(tmp_path, extension, mode):
    rng = np.random.default_rng(6)
    flow = rng.normal(size=(5, 7, 2)).astype("<f4")
    write_flo(tmp_path / "00001_flow.flo", flow)
    pixels = {}
    for number, key in enumerate(["image_a", "image_b"], 1):
        image = Image.fromarray(rng.integers(0, 256, (5, 7, 3), np.uint8)).convert(mode)
        image.save(tmp_path / f"00001_img{number}.{extension}")
        pixels[key] = np.asarray(image.convert("RGB"))[..., ::-1]

    def pack_and_parse(name, compression):
        assert run_pack(tmp_path, tmp_path / name, f"format={name}").returncode == 0
        [record] = tf.data.TFRecordDataset(tmp_path / f"{name}_train.tfrecords", compression)
        features = tf.train.Example.FromString(record.numpy()).features.feature
        return {key: (f.bytes_list.value or f.int64_list.value)[0] for key, f in features.items()}

    floats = {key: (array / 255).tobytes() for key, array in pixels.items()}
    assert pack_and_parse("original", "ZLIB") == {"flow": flow.tobytes(), **floats}
    levels = {key: array.tobytes() for key, array in pixels.items()}
    sizes = {"format_version": 1, "height": 5, "width": 7}
    assert pack_and_parse("compact", "") == {"flow": flow.tobytes(), **levels, **sizes}


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_flat_png(path, level):
    write_file(path, tf.io.encode_png(np.full((3, 4, 3), level, np.uint8)).numpy())


def write_pfm(path, flow, byte_order="<"):
    header = f"PF\n{flow.shape[1]} {flow.shape[0]}\n{-1.0 if byte_order == '<' else 1.0}\n"
    values = np.pad(flow, [(0, 0), (0, 0), (0, 1)])[::-1].astype(f"{byte_order}f4")
    write_file(path, header.encode() + values.tobytes())


def read_pairs(path):
    """Returns the level of A, the level of B and the flow of each pair of 3 x 4 pixels."""
    return [
        (round(a.max() * 255), round(b.max() * 255), flow.tolist())
        for a, b, flow in load_samples(path, None, (3, 4), (3, 4), mode="eval")
    ]


TEST_FLOW = (np.arange(24).reshape(3, 4, 2) - 10.25) * 13


@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_pack_reads_pfm_and_ignores_visualizations(tmp_path, byte_order):
    for name, level in ("1_img1", 1), ("1_img2", 2), ("1_flow", 3), ("2_flow", 4):
        write_flat_png(tmp_path / f"{name}.png", level)
    assert "1_flow.png: has 3 channels of 8 bits" in run_pack(tmp_path, tmp_path / "out").stderr
    write_pfm(tmp_path / "1_flow.pfm", TEST_FLOW, byte_order)
    assert run_pack(tmp_path, tmp_path / "out").returncode == 0
    assert read_pairs(tmp_path / "out_train.tfrecords") == [(1, 2, TEST_FLOW.tolist())]


@pytest.mark.parametrize("source", ["training", "training/image_2/"])
def test_pack_reads_kitti_and_marks_invalid_pixels(tmp_path, source):
    is_valid = np.arange(12).reshape(3, 4, 1) % 5 > 0
    pixels = np.concatenate([TEST_FLOW * 64 + 32768, is_valid], -1).astype(np.uint16)
    write_file(tmp_path / "training/flow_occ/000007_10.png", tf.io.encode_png(pixels).numpy())
    for frame in 10, 11:
        write_flat_png(tmp_path / f"training/image_2/000007_{frame}.png", frame)
    assert run_pack(f"{tmp_path}/{source}", tmp_path / "out").returncode == 0
    expected = np.where(is_valid, TEST_FLOW, 1e10).tolist()
    assert read_pairs(tmp_path / "out_train.tfrecords") == [(10, 11, expected)]


def test_pack_reads_sintel_layout(tmp_path):
    (tmp_path / "flow/alley_1").mkdir(parents=True)
    for frame in 9, 10:
        write_flat_png(tmp_path / f"final/alley_1/frame_{frame:04}.png", frame)
    write_flo(tmp_path / "flow/alley_1/frame_0009.flo", TEST_FLOW.astype("<f4"))
    assert run_pack(tmp_path / "final", tmp_path / "out").returncode == 0
    assert read_pairs(tmp_path / "out_train.tfrecords") == [(9, 10, TEST_FLOW.tolist())]


def test_pack_reads_flying_things_layout(tmp_path):
    for (split, offset), frame in itertools.product([("TRAIN", 0), ("TEST", 100)], [6, 7]):
        scene = f"{split}/A/0000"
        write_flat_png(tmp_path / f"frames_cleanpass/{scene}/left/{frame:04}.png", offset + frame)
        for direction, sign in ("Future", 1), ("Past", -1):
            name = f"into_{direction.lower()}/left/OpticalFlowInto{direction}_{frame:04}_L.pfm"
            write_pfm(tmp_path / "optical_flow" / scene / name, TEST_FLOW * sign * frame)
    assert run_pack(tmp_path / "frames_cleanpass", tmp_path / "out.tfrecords").returncode == 0
    for split, offset in ("train", 0), ("val", 100):
        assert read_pairs(tmp_path / f"out_{split}.tfrecords") == [
            (offset + 6, offset + 7, (TEST_FLOW * 6).tolist()),
            (offset + 7, offset + 6, (TEST_FLOW * -7).tolist()),
        ]


def test_16_bit_image_is_rejected(tmp_path):
    write_flo(tmp_path / "1_flow.flo", np.zeros((2, 2, 2), "<f4"))
    for number in 1, 2:
        Image.fromarray(np.full((2, 2), 300, np.uint16)).save(tmp_path / f"1_img{number}.png")
    assert "1_img1.png: has 16 bits a value" in run_pack(tmp_path, tmp_path / "out").stderr


def test_preview_shows_color_wheel_and_warped_b(tmp_path):
    size = (64, 224)
    vectors = [(8, 0), (0, 8), (-8, 0), (0, -8), (-4, 0), (0, 0), (np.nan, 0)]
    expected_colors = [
        (255, 0, 0),
        (255, 229, 0),
        (0, 209, 255),
        (88, 0, 255),
        (127, 232, 255),
        (255, 255, 255),
        (0, 0, 0),
    ]
    flow = np.broadcast_to(np.repeat(vectors, 32, 0), (*size, 2))
    b = np.random.default_rng(7).integers(0, 256, (*size, 3))
    files = write_original(tmp_path / "stripes", np.zeros_like(b), b / 255, flow)
    preview_path = tmp_path / "preview.png"
    sizes = [f"{of}_{side}" for of in ("source", "crop") for side in ("height=64", "width=224")]
    command = [
        "preview",
        "flow",
        "--mode",
        "eval",
        "--files",
        files,
        "-o",
        preview_path,
        "--size",
        "224",
    ]
    subprocess.run([COMMAND, *command, *sizes], check=True, capture_output=True)
    rows = np.asarray(Image.open(preview_path).convert("RGB")).tobytes()

    assert np.repeat(np.uint8(expected_colors), 32, 0).tobytes() in rows
    x, shift = np.arange(192), flow[40, :192].astype(int)
    assert np.uint8(b[40 + shift[:, 1], x + shift[:, 0], ::-1]).tobytes() + bytes(96) in rows


def test_real_pairs_match_along_their_flow(real_data, tmp_path):
    assert run_pack(real_data / "flow", tmp_path / "fc").returncode == 0
    x, y = make_grid(CROP)
    for params, max_error in ({"preset": "none"}, 0.013), (NO_COLOR, 1):
        for a, b, flow in load_samples(tmp_path / "fc_train.tfrecords", 9, **params):
            to_x, to_y = x + flow[..., 0], y + flow[..., 1]
            inside = (to_x >= 0) & (to_x <= CROP[1] - 1) & (to_y >= 0) & (to_y <= CROP[0] - 1)
            error = np.median(
                np.abs(sample_bilinear(b[..., 1:2], to_x, to_y) - a[..., 1:2])[inside]
            )
            assert error < min(max_error, np.median(np.abs(b - a)[..., 1]) / 2)
