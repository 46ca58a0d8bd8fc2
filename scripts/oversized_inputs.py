"""Small files that ask for more than a limit allows. bench/growth.py times their rejection."""

import gzip
import resource
import struct
import zlib
from typing import NamedTuple

from example_encoding import compute_checksum, encode_example, encode_submessage, frame_records

Job = tuple[dict[str, bytes], str]  # the input files and the command line


class Case(NamedTuple):
    plugin: str | None
    files: dict[str, bytes]
    command: str  # split at spaces
    message: str


def cap_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))


def deflated_zeros(mebibytes: int) -> bytes:
    """A zlib stream. Full flushes make each mebibyte the same bytes."""
    compressor = zlib.compressobj(9, wbits=-15)
    chunk = compressor.compress(bytes(1 << 20)) + compressor.flush(zlib.Z_FULL_FLUSH)
    adler = struct.pack(">HH", (mebibytes << 20) % 65521, 1)
    return b"\x78\xda" + chunk * mebibytes + compressor.flush() + adler


def png(side: int, data: bytes) -> bytes:
    """Grey, with a zlib stream as its data."""

    def chunk(content: bytes) -> bytes:
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + data) + chunk(b"IEND")


def black_png(side: int) -> bytes:
    return png(side, zlib.compress(bytes(side * (side + 1))))


def jpeg(side: int, scans: int) -> bytes:
    """Progressive and grey. At a side of up to 8 it is complete, and its later scans repeat."""

    def segment(marker: int, content: bytes) -> bytes:
        return bytes([0xFF, marker]) + struct.pack(">H", len(content) + 2) + content

    def scan(first: int, last: int) -> bytes:
        return segment(0xDA, bytes([1, 1, 0, first, last, 0])) + b"\x7f"

    one_code = bytes([1, *[0] * 15, 0])
    return (
        b"\xff\xd8"
        + segment(0xDB, bytes([0, *[1] * 64]))
        + segment(0xC2, struct.pack(">BHHBBBB", 8, side, side, 1, 1, 0x11, 0))
        + segment(0xC4, b"\x00" + one_code + b"\x10" + one_code)
        + scan(0, 0)
        + segment(0xFE, b"\xff\xda\0\2" * 9)  # a comment holds no scans
        + scan(1, 63) * (scans - 1)
        + b"\xff\xd9"
    )


def run(settings: str, payload: bytes) -> Job:
    """The files and the command that evaluate one record."""
    config = f"{{mode: eval, threads: 2, files: data, {settings}}}"
    return {"data": frame_records([payload]), "job.yaml": config.encode()}, "run job.yaml"


def decoding(image: bytes) -> Job:
    return run("features: {image: bytes}, stages: decode_image", encode_example({"image": image}))


def decoding_clip(frame: bytes, count: int) -> Job:
    """The frames after the first are empty."""
    frames = encode_submessage(
        1, encode_submessage(1, frame) + encode_submessage(1, b"") * (count - 1)
    )
    payload = encode_submessage(
        1, encode_submessage(1, encode_submessage(1, b"image") + encode_submessage(2, frames))
    )
    return run("features: {image: {type: bytes, shape: -1}}, stages: decode_image", payload)


def inflating(shape: list[int], streams: list[bytes]) -> Job:
    stage = f"{{decode_raw: {{field: x, dtype: uint8, shape: {shape}, compressed: true}}}}"
    return run(
        f"features: {{x: {{type: bytes, shape: -1}}}}, stages: {stage}",
        encode_example({"x": streams}),
    )


def padding_steps(count: int) -> Job:
    """One step has many values, and many have none."""
    features = "features: {x: {type: int64, shape: -1, sequence: true}}"
    return run(features, encode_example({}, {"x": [[1] * count] + [[]] * count}))


def padding_rows(count: int) -> Job:
    features = "features: {x: &list {type: int64, shape: -1}, lengths: *list}"
    stages = "stages: {split_rows: {field: x, lengths: lengths}}"
    payload = encode_example({"x": [1] * count, "lengths": [count] + [0] * count})
    return run(f"{features}, {stages}", payload)


def tfds_tensor(stream: bytes) -> Job:
    tensor = (
        '{"type": "Tensor", "content": {"shape": [null], "dtype": "uint8", "encoding": "zlib"}}'
    )
    files = {
        "set/dataset_info.json": b'{"name":"a", "splits":[{"name":"test", "shardLengths":[1]}]}',
        "set/features.json": f'{{"type": "FeaturesDict", "content": {{"x": {tensor}}}}}'.encode(),
        "set/a-test.tfrecord-00000-of-00001": frame_records([encode_example({"x": stream})]),
    }
    return files, "run tfds --mode eval --threads 2 --files set"


def packing(image: bytes) -> Job:
    return {"source/class/image": image}, "pack imagenet source out/train --threads 2 --overwrite"


def describing(config: str) -> Job:
    return {"job.yaml": config.encode()}, "describe job.yaml"


def cases() -> dict[str, Case]:
    length = struct.pack("<Q", 2**30 + 1)
    header = length + compute_checksum(length)
    bomb = deflated_zeros(1025)
    aliases = "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(20))
    return {
        "record": Case(None, {"data": header}, "verify data", "max_record_size"),
        "gzip record": Case(None, {"data": gzip.compress(header)}, "index data", "max_record_size"),
        "JPEG pixels": Case("vision", *decoding(jpeg(65000, 2)), "max_pixels"),
        "PNG pixels": Case("vision", *decoding(png(30000, deflated_zeros(9))), "max_pixels"),
        "pixels to pack": Case("imagenet", *packing(jpeg(65000, 2)), "max_pixels"),
        "frames": Case("vision", *decoding_clip(png(9000, b""), 2**20 + 1), "max_frames"),
        "scans": Case("vision", *decoding(jpeg(11000, 501)), "501 scans, more than max_scans"),
        "scans to pack": Case("imagenet", *packing(jpeg(11000, 501)), "max_scans"),
        "PNG data": Case("vision", *decoding(png(8, bomb)), "far more data than its pixels"),
        "inflation": Case("fields", *inflating([-1], [bomb]), "max_inflated"),
        "inflation to a shape": Case("fields", *inflating([4], [bomb]), "all that its shape takes"),
        "inflation in a list": Case(
            "fields", *inflating([-1], [deflated_zeros(11)] * 100), "max_inflated"
        ),
        "TFDS tensor": Case("records", *tfds_tensor(bomb), "max_inflated"),
        "padded steps": Case(None, *padding_steps(20000), "max_record_size"),
        "padded rows": Case("fields", *padding_rows(20000), "max_inflated"),
        "config size": Case(None, *describing("#" * (2**24 + 1)), "HEADRACE_MAX_CONFIG_SIZE"),
        "config aliases": Case(
            None, *describing("a0: &a0 x\n" + aliases), "HEADRACE_MAX_CONFIG_SIZE"
        ),
        "config nesting": Case(None, *describing("[" * 10**6), "HEADRACE_MAX_CONFIG_DEPTH"),
    }
