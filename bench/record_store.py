"""Locates each set of benchmark records, and writes it first if necessary."""

import hashlib
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runners import BENCH, RunError, run_headrace
from workloads import FLOW_PAIRS, RECORD_SETS

# The source of each set, relative to the data directory.
SOURCES = {
    "imagenet": "photos",
    "imagenet_32": "photos",
    "imagenet_4000": "photos",
    "imagenet_4000_restart": "photos",
    "imagenet_png": "photos",
    "video_alignment": "video",
    "detection": "video",
    "coco": "coco",
    "segmentation": "coco",
    "flow": "flow",
    "flow_compact": "flow",
    "taxi": "records/tfx_taxi",
    "taxi_gzip": "records/tfx_taxi",
}


def pack_compact_flow(source: Path, directory: Path) -> None:
    """Packs the pairs of the `flow` set, with the same repetitions, in the compact format."""
    flows = itertools.cycle(sorted(source.glob("*_flow.flo")))
    with tempfile.TemporaryDirectory() as pairs:
        for index, flo in zip(range(1, FLOW_PAIRS + 1), flows, strict=False):
            for part in ("flow.flo", "img1.ppm", "img2.ppm"):
                original = flo.with_name(flo.name.replace("flow.flo", part))
                Path(pairs, f"{index:05d}_{part}").symlink_to(original.resolve())
        run_headrace("pack", "flow", pairs, directory / "fc", "--format", "compact")


def write_set(name: str, source: Path, directory: Path) -> None:
    if name == "flow_compact":
        pack_compact_flow(source, directory)
        return
    command = [sys.executable, str(BENCH / "records.py"), name, str(source), str(directory)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RunError(result.stderr.strip().rpartition("\n")[2])


def compute_fingerprint(source: Path) -> str:
    listing = [(path, path.stat().st_size) for path in sorted(source.rglob("*")) if path.is_file()]
    return hashlib.sha256(repr(listing).encode() + (BENCH / "records.py").read_bytes()).hexdigest()


class RecordStore:
    def __init__(
        self, work: Path, existing: Path | None, data: Path | None, photographs: Path | None
    ) -> None:
        self.work, self.existing = work, existing
        self.sources = (
            {name: data / subdirectory for name, subdirectory in SOURCES.items()} if data else {}
        )
        if photographs:
            self.sources |= {name: photographs for name in SOURCES if SOURCES[name] == "photos"}

    def prepare_directory(self, name: str) -> Path | None:
        if self.existing and (self.existing / name).is_dir():
            return self.existing / name
        if name not in self.sources or not self.sources[name].is_dir():
            return None
        directory, fingerprint = self.work / name, compute_fingerprint(self.sources[name])
        stamp = directory / "source.sha256"
        if not stamp.exists() or stamp.read_text() != fingerprint:
            print(f"writing {directory}", file=sys.stderr)
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir(parents=True)
            write_set(name, self.sources[name], directory)
            stamp.write_text(fingerprint)
        return directory

    def files(self, name: str) -> list[str]:
        """Returns the set's files, or an empty list if its source is missing."""
        directory = self.prepare_directory(name)
        return sorted(map(str, directory.glob(RECORD_SETS[name]))) if directory else []


@contextmanager
def page_cache(files: list[str], cold: bool) -> Iterator[None]:
    """Puts the files in the page cache for one run, or keeps dropping them from it."""
    if not cold:
        for path in files:
            with open(path, "rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass
        yield
        return

    def evict_files() -> None:
        for path in files:
            with open(path, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def evict_periodically() -> None:
        while not stop_event.wait(0.5):
            evict_files()

    evict_files()
    stop_event, thread = threading.Event(), threading.Thread(target=evict_periodically)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
