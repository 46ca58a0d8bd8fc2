"""The datasets and configs of the frozen fixtures. The writer here shares no code with headrace.

The frozen states contain digests of these records, so existing entries must never change.
"""

import functools
import gzip
import hashlib
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

import headrace

FROZEN_DIRECTORY = Path(__file__).with_name("frozen")
LISTED_BATCH_COUNT = 3
FLOW_PAIR_COUNT, FLOW_HEIGHT, FLOW_WIDTH = 2, 6, 8
INDEXED_RECORD_COUNT, COUNTED_RECORD_COUNT = 24, 60

ID = {"features": {"id": "int64"}}
ITEMS = {"features": {"items": {"type": "int64", "shape": [-1]}}}
UNBATCH = ITEMS | {"stages": [{"unbatch": {"field": "items"}}]}
TFDS = {"pipeline": "tfds", "files": "tfds", "params": {"split": "train[10%:90%]"}}
MIX = [ID | {"files": "plain", "weight": 1}, ID | {"files": "shards-*", "weight": 3}]

# Name: the number of batches delivered before the state was saved, and the settings.
STATE_CASES: dict[str, tuple[int, dict[str, Any]]] = {
    "plain": (5, ID | {"files": "plain"}),
    "plain_second_epoch": (17, ID | {"files": "plain", "seed": 7}),
    "plain_eval": (5, ID | {"files": "plain", "mode": "eval"}),
    "plain_rank": (2, ID | {"files": "plain", "rank": 1, "world_size": 3}),
    "gzip_blocks": (30, ID | {"files": "large-*", "batch_size": 500}),
    "shards": (9, ID | {"files": "shards-*"}),
    "tfds": (4, TFDS),
    "tfds_blocks": (4, TFDS | {"shuffle": "blocks"}),
    "mix": (11, {"mix": MIX}),
    "multi_sample": (6, UNBATCH | {"files": "plain"}),
    "filtered": (5, ID | {"files": "plain", "stages": [{"filter": {"field": "id", "min": 40}}]}),
}
PUBLISHED_CASES: dict[str, dict[str, Any]] = {
    "indexed.tfrecord.gz": ID,
    "counted.tfrecord": UNBATCH,
}


def make_state_config(name: str) -> dict[str, Any]:
    return {"mode": "train", "batch_size": 8, "threads": 2} | STATE_CASES[name][1]


def make_record_filter_config(mode: str) -> dict[str, Any]:
    """A Python filter keeps two records in three, before `unbatch`."""
    stages = [headrace.Filter(lambda sample, rng: sample["id"] % 3 > 0), *UNBATCH["stages"]]
    features = ID["features"] | ITEMS["features"]
    return {"files": "plain", "mode": mode, "batch_size": 8, "features": features, "stages": stages}


def make_published_config(name: str) -> dict[str, Any]:
    settings = {"files": f"gs://data/{name}", "index": "gs://indexes", "mode": "train"}
    return settings | {"batch_size": 1, "threads": 2} | PUBLISHED_CASES[name]


def summarize_two_epochs(loader: Any) -> dict[str, Any]:
    """Reads the rest of this epoch and the next. Lists the first batches and hashes all of them."""
    epochs = [
        [{key: batch[key].tolist() for key in sorted(batch)} for batch in loader] for _ in range(2)
    ]
    return {
        "batch_counts": [len(epoch) for epoch in epochs],
        "first_records": [batch["record"][:8] for batch in epochs[0][:LISTED_BATCH_COUNT]],
        "sha256": hashlib.sha256(json.dumps(epochs).encode()).hexdigest(),
    }


@functools.cache
def compute_crc_entry(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ 0x82F63B78 * (value & 1)
    return value


def compute_masked_crc(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ compute_crc_entry((crc ^ byte) & 0xFF)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def encode_varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode_varint(value >> 7)


def encode_field(number: int, payload: bytes) -> bytes:
    return encode_varint(number << 3 | 2) + encode_varint(len(payload)) + payload


def get_items(record_id: int) -> list[int]:
    return [10 * record_id + index for index in range(record_id % 4)]


@functools.cache
def encode_record(record_id: int, padding: bytes = b"") -> bytes:
    """Returns a framed Example with the keys `id`, `items` and `padding`."""
    features = {
        b"id": encode_field(3, encode_field(1, encode_varint(record_id))),
        b"items": encode_field(
            3, encode_field(1, b"".join(map(encode_varint, get_items(record_id))))
        ),
        b"padding": encode_field(1, encode_field(1, padding)),
    }
    entries = (encode_field(1, key) + encode_field(2, value) for key, value in features.items())
    example = encode_field(1, b"".join(encode_field(1, entry) for entry in entries))
    length = struct.pack("<Q", len(example))
    return length + compute_masked_crc(length) + example + compute_masked_crc(example)


def encode_records(start: int, stop: int) -> bytes:
    return b"".join(map(encode_record, range(start, stop)))


def encode_padded_records(count: int, padding_size: int) -> bytes:
    """Repeats 61 distinct records, because checksums are slow in Python."""
    ids = (index % 61 for index in range(count))
    return b"".join(encode_record(n, bytes(padding_size + n)) for n in ids)


def get_indexed_padding(record_id: int) -> bytes:
    """Repeats across records, so that inflating from a restart point needs its window."""
    return hashlib.shake_128(b"padding").digest(200) * (100 + record_id)


def write_state_datasets(directory: Path) -> None:
    (directory / "plain").write_bytes(encode_records(0, 100))
    for index, bounds in enumerate([(100, 170), (170, 183), (183, 260), (260, 300)]):
        (directory / f"shards-{index:05}-of-00004").write_bytes(encode_records(*bounds))
    # 72 MiB once inflated: `blocks` makes more than 64 runs of it, and so two windows.
    for index, count in enumerate([40_000, 30_123]):
        content = gzip.compress(encode_padded_records(count, 970), compresslevel=1)
        (directory / f"large-{index:05}-of-00002.gz").write_bytes(content)
    (directory / "tfds").mkdir()
    lengths = [1500, 700, 1100]
    for index, count in enumerate(lengths):
        path = directory / f"tfds/frozen-train.tfrecord-{index:05}-of-00003"
        path.write_bytes(encode_padded_records(count, 970))
    info = {
        "name": "frozen",
        "splits": [{"name": "train", "shardLengths": list(map(str, lengths))}],
    }
    (directory / "tfds/dataset_info.json").write_text(json.dumps(info))
    tensor = {
        "pythonClassName": "tensorflow_datasets.core.features.tensor_feature.Tensor",
        "tensor": {"shape": {}, "dtype": "int64", "encoding": "none"},
    }
    features = {
        "pythonClassName": "tensorflow_datasets.core.features.features_dict.FeaturesDict",
        "featuresDict": {"features": {"id": tensor}},
    }
    (directory / "tfds/features.json").write_text(json.dumps(features))


def make_flow_pair(index: int) -> tuple[Any, Any, Any]:
    """Returns two RGB images and their flow."""
    pixels = np.arange(FLOW_HEIGHT * FLOW_WIDTH * 3).reshape(FLOW_HEIGHT, FLOW_WIDTH, 3)
    flow = (pixels[..., :2] / 8 - 5 * index).astype("<f4")
    return (pixels + index).astype("uint8"), (255 - pixels - index).astype("uint8"), flow
