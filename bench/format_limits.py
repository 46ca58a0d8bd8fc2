"""Times the rejection of files that exceed a container's limits, under a memory cap of 1 GB.

It fails if one is accepted, takes over a second, or gets a message that names no limit.
"""

import gzip
import io
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from array_record.python.array_record_module import ArrayRecordWriter
from runners import BUILD

MAX_SECONDS, MEMORY_CAP = 1, 10**9
FileWriter = Callable[[Path], object]


def write_bytes(content: bytes, size: int = 0) -> FileWriter:
    """A hole extends the file to `size`."""

    def write(path: Path) -> None:
        with path.open("wb") as file:
            file.write(content)
            file.truncate(max(size, len(content)))

    return write


def write_tar(members: dict[str, bytes]) -> FileWriter:
    def write(path: Path) -> None:
        with tarfile.open(path, "w") as archive:
            for name, content in members.items():
                header = tarfile.TarInfo(name)
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))

    return write


def write_parquet(columns: dict[str, Any], **options: Any) -> FileWriter:
    return lambda path: pq.write_table(pa.table(columns), path, compression="zstd", **options)


def repeat_text(size: int, count: int) -> pa.DictionaryArray:
    """The unused entries make the mean size small, so that whole pages are decoded."""
    dictionary = ["a" * size, *map(str, range(50_000))]
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), dictionary)


def write_array_record(path: Path) -> None:
    writer = ArrayRecordWriter(str(path), "group_size:1100,zstd:1")
    for _ in range(1100):
        writer.write(bytes(1 << 20))
    writer.close()


def write_yolo_labels(path: Path) -> None:
    path.mkdir()
    (path / "1.ppm").write_bytes(b"P6 1 1 255 rgb")
    path.with_name("labels").mkdir()
    (path.with_name("labels") / "1.txt").write_text("0 0.5 0.5 0.1 0.1\n" * 10**6)


def get_cases() -> dict[str, tuple[FileWriter, str]]:
    """Returns the writer and a part of the expected message, by the value of `files`."""
    coco = b'{"images": [], "annotations": [], "categories": '
    return {
        "size.csv": (write_bytes(b"a\n", 1 << 29), "limit of"),
        "lines.csv": (write_bytes(b"1\n" * 10**8), "more than 10000000 lines"),
        "malformed.csv": (write_bytes(b"a\n" + b"1,2\n" * 9_000_000), "malformed rows"),
        "row.csv": (write_bytes(b"a\n" + b"1" * 10**8), "at most"),
        "columns.csv": (write_bytes(b"a," * 10**7), "at most"),
        "row.jsonl": (write_bytes(b"[" * 10**8), "limit of"),
        "nesting.jsonl": (write_bytes(b"[" * 10**6), "depth"),
        "malformed.jsonl": (write_bytes(b"{\n" * 9_000_000), "malformed rows"),
        "size.json": (write_bytes(coco, 3 << 30), "limit of"),
        "nesting.json": (write_bytes(coco + b"[" * 10**7), "depth"),
        "yolo/images": (write_yolo_labels, "4194304"),
        "members.tar": (write_tar({f"a.{n}": b"" for n in range(20_000)}), "4096"),
        "json.tar": (write_tar({"a.json": b'{"a": [' + b"0," * 10**7 + b"0]}"}), "4194304"),
        "gzip.tar": (write_tar({"a.txt.gz": gzip.compress(bytes(1 << 30), 1)}), "268435456"),
        "columns.parquet": (write_parquet({f"c{n}": [0] for n in range(20_000)}), "limit"),
        "dictionary.parquet": (write_parquet({"a": repeat_text(500_000, 20_000)}), "limit"),
        "rows/metadata.parquet": (write_parquet({"a": np.zeros(2 * 10**7, np.int8)}), "rows"),
        "text/metadata.parquet": (write_parquet({"a": repeat_text(2000, 10**6)}), "limit of"),
        "chunk.array_record": (write_array_record, "max_record_size"),
    }


def main() -> None:
    has_passed = True
    for name, (write_file, expected_message) in get_cases().items():
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, name)
            path.parent.mkdir(exist_ok=True)
            write_file(path)
            # inspect shows an oversized JSON member as bytes, so that case asks for a key.
            command = (
                ["inspect"] if name != "json.tar" else ["verify", "--features", "json/a: int64"]
            )
            start = time.perf_counter()
            process = subprocess.run(
                [BUILD / "cli/headrace", *command, path, "--index", f"{directory}/index"],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP,) * 2),
            )
            seconds = time.perf_counter() - start
        is_rejected = process.returncode in (1, 2) and expected_message in process.stdout
        failure = "SLOW: " * (seconds > MAX_SECONDS) if is_rejected else "NOT REJECTED: "
        message = process.stdout.replace(str(path), "").partition("\n")[0][:110]
        print(f"{name:22}{1e3 * seconds:5.0f} ms {failure}{message}", flush=True)
        has_passed &= not failure
    sys.exit(not has_passed)


if __name__ == "__main__":
    main()
