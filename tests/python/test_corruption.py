"""A thousand seeded corruptions of record files, real ones if HEADRACE_TEST_DATA names them.

The expected content of a damaged file comes from libz and a comparison with the original's frames,
so it depends on no checksum and on no code of the library.
"""

import ctypes
import functools
import gzip
import io
import json
import os
import random
import struct
import subprocess
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

import headrace
from headrace._installation import get_command_path

TRIAL_COUNT = 1000
MAX_FILE_BYTES = 1 << 20  # of records used from each file, but at least two records
BAD_RECORD = None  # in place of a payload


class Original(NamedTuple):
    name: str
    content: bytes
    window_bits: int | None  # zlib's wbits
    frames: list[bytes]
    pipeline: dict | None


def run_command(*arguments):
    return subprocess.run(
        [get_command_path(), *map(str, arguments)], capture_output=True, timeout=120
    )


# ---- The independent reader ----


class ZStream(ctypes.Structure):
    """zlib's z_stream. Python's zlib module discards the output just before the damage."""

    _fields_ = (
        ("next_in", ctypes.c_char_p),
        ("avail_in", ctypes.c_uint),
        ("total_in", ctypes.c_ulong),
        ("next_out", ctypes.c_void_p),
        ("avail_out", ctypes.c_uint),
        ("rest", ctypes.c_void_p * 9),
    )


libz = ctypes.CDLL("libz.so.1")
inflated = ctypes.create_string_buffer(64 << 20)


def inflate(content, window_bits):
    """Returns the bytes that can be inflated, and whether the stream ended normally."""
    if window_bits is None or not content:
        return content, True
    stream = ZStream(content, len(content), 0, ctypes.addressof(inflated), len(inflated))
    z = ctypes.byref(stream)
    assert libz.inflateInit2_(z, window_bits, b"1", ctypes.sizeof(stream)) == 0
    while (ended := libz.inflate(z, 0) == 1) and stream.avail_in:
        libz.inflateReset(z)
    libz.inflateEnd(z)
    assert stream.avail_out
    return inflated[: len(inflated) - stream.avail_out], ended


def split_frames(content):
    frames, offset = [], 0
    while offset < len(content):
        size = 16 + struct.unpack_from("<Q", content, offset)[0]
        frames.append(content[offset : offset + size])
        offset += size
    return frames


def get_expected_payloads(content, original):
    """The rest of a file whose framing is lost counts as one bad record."""
    content, is_complete = inflate(content, original.window_bits)
    known, headers = set(original.frames), {frame[:12] for frame in original.frames}
    payloads, offset = [], 0
    while content[offset : offset + 12] in headers:
        size = 16 + struct.unpack_from("<Q", content, offset)[0]
        if offset + size > len(content):
            break
        frame = content[offset : offset + size]
        payloads.append(frame[12:-4] if frame in known else BAD_RECORD)
        offset += size
    return payloads if is_complete and offset == len(content) else [*payloads, BAD_RECORD]


# ---- Files ----


def write_synthetic_files(directory):
    rng = np.random.default_rng(0)

    def create_photo_record(number):
        out = io.BytesIO()
        Image.fromarray(rng.integers(0, 256, (200, 240, 3), np.uint8)).save(out, "JPEG")
        return {"image": out.getvalue(), "label": number}

    kinds = {
        "rows": (500, lambda n: {"id": n, "list": rng.random(n % 9)}, {"pipeline": "tfrecord"}),
        "alike": (100, lambda n: {"id": n, "zeros": bytes(300)}, None),
        "masks": (9, lambda n: {"mask": rng.integers(0, 3, 100_000, np.uint8).tobytes()}, None),
        "photos": (16, create_photo_record, {"pipeline": "imagenet", "params": {"crop_size": 32}}),
    }
    for name, (count, create_record, pipeline) in kinds.items():
        with headrace.Writer(directory / name) as writer:
            for number in range(count):
                writer.write(create_record(number))
        yield directory / name, pipeline


def find_real_files(data, directory):
    for path in sorted((data / "records").rglob("*")):
        if (
            path.suffix in (".record", ".tfrecord")
            or "-00000-of-" in path.name
            or (path.suffix == ".gz" and "-of-" not in path.name)
        ):
            yield path, {"pipeline": "tfrecord"}

    for number, photo in enumerate(sorted((data / "photos").glob("*.JPEG"))[:12]):
        link = directory / "photos" / str(number) / photo.name
        link.parent.mkdir(parents=True)
        link.symlink_to(photo.resolve())
    sources = {
        "imagenet": (directory / "photos", {"crop_size": 32}),
        "coco": (data / "coco/annotations/instances_val2017.json", {"image_size": 64}),
        "video_alignment": (data / "video", None),
        "flow": (data / "flow", None),
    }
    for name, (source, params) in sources.items():
        if name in list_pipelines():
            assert run_command("pack", name, source, directory / name / "train").returncode == 0
            path = max((directory / name).iterdir(), key=lambda path: path.stat().st_size)
            yield path, params and {"pipeline": name, "params": params}


@functools.cache
def list_pipelines():
    return {
        pipeline["name"]
        for pipeline in json.loads(run_command("list", "--json").stdout)["pipelines"]
    }


def create_variants(path, pipeline):
    """Yields a file's first records uncompressed, as gzip and as zlib, and any gzip file as is."""
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b\x08"):
        yield Original(path.name, content, 31, split_frames(gzip.decompress(content)), pipeline)
        content = gzip.decompress(content)
    frames = split_frames(content)
    frames = frames[: max(2, len(frames) * MAX_FILE_BYTES // len(content))]
    uncompressed = b"".join(frames)
    half = len(uncompressed) // 2
    members = b"".join(
        gzip.compress(part, 1, mtime=0) for part in (uncompressed[:half], uncompressed[half:])
    )
    for content, window_bits in [
        (uncompressed, None),
        (uncompressed, None),
        (members, 31),
        (zlib.compress(uncompressed, 4), 15),
    ]:
        yield Original(path.name, content, window_bits, frames, pipeline)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    directory, data = tmp_path_factory.mktemp("originals"), os.getenv("HEADRACE_TEST_DATA")
    files = find_real_files(Path(data), directory) if data else write_synthetic_files(directory)
    return [
        variant
        for path, pipeline in files
        for variant in create_variants(
            path, pipeline if pipeline and pipeline["pipeline"] in list_pipelines() else None
        )
    ]


def corrupt(original, rng):
    """Half of the corruptions target the framing, which uniform offsets would rarely hit."""
    content = bytearray(original.content)

    def sample_offset():
        if rng.random() < 0.5:
            return rng.randrange(len(content))
        if original.window_bits:
            return rng.randrange(-12, 12) % len(content)
        before = original.frames[: rng.randrange(len(original.frames) + 1)]
        return (sum(map(len, before)) + rng.randrange(-4, 12)) % len(content)

    kind = rng.choice(["flip", "cut", "zero", "insert", "swap"])
    offset, size = sample_offset(), int(2 ** rng.uniform(0, 13))
    if kind == "flip":
        content[offset] ^= 1 << rng.randrange(8)
    elif kind == "cut":
        del content[offset : rng.choice([offset + size, None])]
    elif kind == "zero":
        content[offset : offset + size] = bytes(len(content[offset : offset + size]))
    elif kind == "insert":
        content[offset:offset] = rng.randbytes(size)
    else:
        first, second = sorted([offset, sample_offset()])
        size = min(size, second - first, len(content) - second)
        one, other = slice(first, first + size), slice(second, second + size)
        content[one], content[other] = content[other], content[one]
    return kind, bytes(content)


# ---- Trials ----


def read_rows(loader):
    """An epoch's rows, as (record, the rest), and the error that ended it early."""
    rows = []
    try:
        for batch in loader:
            numbers = batch.pop("record").tolist()
            if "payload" in batch:
                rows += zip(numbers, batch["payload"], strict=True)
            elif numbers:  # a pipeline's batch of one
                arrays = {
                    k: v.tolist() if v.dtype == object else v.tobytes() for k, v in batch.items()
                }
                rows.append((numbers[0], arrays))
    except (headrace.DataError, headrace.FileError) as error:
        return rows, error
    return rows, None


def load_rows(**settings):
    try:
        with headrace.Loader(**settings) as loader:
            return read_rows(loader)
    except (headrace.DataError, headrace.ConfigError) as error:
        return [], error


def check_verify(path, expected_payloads):
    process = run_command("verify", path, "--json", "--threads", 2)
    bad = [number for number, payload in enumerate(expected_payloads) if payload is BAD_RECORD]
    result = json.loads(process.stdout)
    assert [entry["record"] for entry in result["bad"]] == bad
    assert (result["records"], process.returncode) == (len(expected_payloads), 1 if bad else 0)


def check_loader(settings, expected_payloads):
    rows, error = load_rows(**settings)
    good = [row for row in enumerate(expected_payloads) if row[1] is not BAD_RECORD]
    assert all(payload == expected_payloads[number] for number, payload in rows)
    if not good:
        return
    if settings["on_error"] == "stop" and BAD_RECORD in expected_payloads:
        assert isinstance(error, headrace.DataError) and settings["files"].name in str(error)
        return
    assert error is None
    if settings["mode"] == "eval":
        assert rows == good
    else:
        assert len(rows) == len(expected_payloads) and sorted(set(rows)) == good


def check_pipeline(settings, original, damaged, expected_payloads):
    """Each row is what the intact file gives for its record."""
    path = settings["files"]
    settings = settings | original.pipeline | {"mode": "eval", "batch_size": 1}
    rows, error = load_rows(**settings)
    assert error is None or BAD_RECORD in expected_payloads or not expected_payloads
    path.write_bytes(original.content)
    expected_rows = dict(load_rows(**settings)[0])
    path.write_bytes(damaged)
    for number, arrays in rows:
        assert expected_payloads[number] is not BAD_RECORD
        # Features that are inferred from fewer records may need fewer arrays of lengths.
        if expected_payloads[number] == original.frames[number][12:-4]:
            assert (
                arrays == expected_rows[number] or arrays.items() <= expected_rows[number].items()
            )


def check_corruption_after_open(settings, original, damaged):
    """Corrupts the file while its index is in use, and preserves its modification time."""
    path = settings["files"]
    with headrace.Loader(**settings) as loader:
        assert len(loader) > 0
        times = path.stat()
        with path.open("r+b") as file:
            file.write(damaged)
            file.truncate()
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        rows, error = read_rows(loader)
    assert all(payload == original.frames[number][12:-4] for number, payload in rows)
    if settings["on_error"] == "stop" and not error:
        assert len(set(rows)) == len(original.frames)


def run_trial(seed, originals, directory):
    rng = random.Random(seed)
    original = originals[seed % len(originals)]
    kind, damaged = corrupt(original, rng)
    expected_payloads = get_expected_payloads(damaged, original)
    path, mode = directory / "data", rng.choice(["train", "eval"])
    settings = {
        "files": path,
        "mode": mode,
        "shuffle": rng.choice(["full", "blocks"]) if mode == "train" else None,
        "on_error": rng.choice(["stop", "skip"]),
        "max_skipped": 10**9,
        "threads": rng.choice([1, 3]),
        "batch_size": 1 if mode == "train" else rng.choice([3, 100]),
    }
    index = rng.choice(["none", "stale", "in use"])
    path.unlink(missing_ok=True)
    path.write_bytes(original.content)
    if index == "stale":
        headrace.records(path).close()
    elif index == "in use":
        check_corruption_after_open(settings, original, damaged)
    if index != "in use":
        path.write_bytes(damaged)
    check_verify(path, expected_payloads)
    check_loader(settings, expected_payloads)
    if original.pipeline and len(expected_payloads) < 50 and rng.random() < 0.3:
        check_pipeline(settings, original, damaged, expected_payloads)

    is_unchanged = expected_payloads == [frame[12:-4] for frame in original.frames]
    return (
        kind,
        "reported"
        if BAD_RECORD in expected_payloads
        else "harmless"
        if is_unchanged
        else "still a valid file",
    )


def test_corruptions_give_no_wrong_batch_and_verify_reports_them(
    originals, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(
        "headrace._installation.find_plugin_directories", list
    )  # a third of the time
    caplog.set_level("ERROR", "headrace")
    outcomes = Counter()
    for seed in range(TRIAL_COUNT):
        try:
            outcomes[run_trial(seed, originals, tmp_path)] += 1
        except Exception as error:
            error.add_note(f"seed {seed}, of {originals[seed % len(originals)].name}")
            raise
    print(*sorted(outcomes.items()), sep="\n")
    reported = [count for (_, outcome), count in outcomes.items() if outcome == "reported"]
    assert len(reported) == 5 and sum(reported) > 0.8 * TRIAL_COUNT
