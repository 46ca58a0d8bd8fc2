"""Encodes tf.train.Example records for tests and benchmarks, independently of headrace."""

import os
import struct
from collections.abc import Iterable
from typing import Any


def encode_varint(number: int) -> bytes:
    number &= 2**64 - 1
    return (
        bytes([number])
        if number < 128
        else bytes([number & 127 | 128]) + encode_varint(number >> 7)
    )


def encode_submessage(field: int, payload: bytes) -> bytes:
    return encode_varint(field << 3 | 2) + encode_varint(len(payload)) + payload


def encode_feature(values: Any) -> bytes:
    values = values if isinstance(values, list) else [values]
    if not values:
        return b""
    if isinstance(values[0], bytes):
        return encode_submessage(1, b"".join(encode_submessage(1, value) for value in values))
    if isinstance(values[0], float):
        return encode_submessage(2, encode_submessage(1, struct.pack(f"<{len(values)}f", *values)))
    return encode_submessage(3, encode_submessage(1, b"".join(map(encode_varint, values))))


def encode_example(context: dict[str, Any], lists: dict[str, Any] | None = None) -> bytes:
    def encode_entries(pairs: Iterable[tuple[str, bytes]]) -> bytes:
        return b"".join(
            encode_submessage(1, encode_submessage(1, os.fsencode(k)) + encode_submessage(2, v))
            for k, v in pairs
        )

    def encode_steps(rows: Iterable[Any]) -> bytes:
        return b"".join(encode_submessage(1, encode_feature(row)) for row in rows)

    message = encode_submessage(
        1, encode_entries((key, encode_feature(value)) for key, value in context.items())
    )
    if lists:
        message += encode_submessage(
            2, encode_entries((key, encode_steps(rows)) for key, rows in lists.items())
        )
    return message


def compute_checksum(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def frame_records(payloads: list[bytes]) -> bytes:
    lengths = [struct.pack("<Q", len(payload)) for payload in payloads]
    return b"".join(
        length + compute_checksum(length) + payload + compute_checksum(payload)
        for length, payload in zip(lengths, payloads, strict=True)
    )
