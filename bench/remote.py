"""Measures imagenet_crop from SeaweedFS behind added latency, alternating with local files.

With --tar, measures WebDataset tar shards against TFRecord instead, locally and from the store.
"""

import argparse
import contextlib
import filecmp
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from record_store import page_cache
from runners import BENCH, BUILD, run_headrace, time_command_line
from workloads import WORKLOADS

sys.path.insert(0, str(BENCH.parent / "scripts"))
sys.path.insert(0, str(BUILD / "python"))

from local_seaweed import KEY, SECRET, Seaweed

REMOTE_RATE_TARGET = 0.8  # of the local rate
TAR_RATE_TARGET = 0.95  # of the TFRecord rate
FIRST_BATCH_TARGET = 10  # seconds
RESET_PERCENT = 5
TFDS_SHARD_COUNT = 1000
TAR_SHARD_COUNT = 8
COMPARED_BATCH_COUNT = 30

# ---- Shared by both measurements ----


@contextlib.contextmanager
def start_relay(store: Seaweed, latency_ms: int, reset_percent: int = 0) -> Iterator[int]:
    """Sends S3 requests through a relay that delays them, and yields the relay's process id."""
    arguments = BUILD / "bench/slow_link", store.port, latency_ms, reset_percent
    with subprocess.Popen(list(map(str, arguments)), stdout=subprocess.PIPE) as process:
        assert process.stdout
        os.environ["AWS_ENDPOINT_URL_S3"] = f"http://127.0.0.1:{int(process.stdout.readline())}"
        try:
            yield process.pid
        finally:
            process.kill()


def write_config(path: Path, files: list[str], **settings: object) -> Path:
    path.write_text(json.dumps(WORKLOADS["imagenet_crop"].create_config(files) | settings))
    return path


def upload_dataset(store: Seaweed, directory: Path, pattern: str, config_path: Path) -> Path:
    """Uploads the files that match `pattern`, publishes their index, and writes a config."""
    for path in directory.glob(pattern):
        # SeaweedFS would gzip the chunks of a tar file, and inflate a whole one for each range.
        store.put(f"data/{path.name}", path.read_bytes(), content_type="image/jpeg")
    write_config(config_path, [f"s3://data/{pattern}"], index="s3://indexes")
    with start_relay(store, 0):
        run_headrace("index", config_path, HEADRACE_CACHE=config_path.with_suffix(".cache"))
    os.sync()
    return config_path


def list_volume_files(store: Seaweed) -> list[str]:
    return list(map(str, Path(store.directory.name).glob("*.dat")))


def set_affinity(process_id: int, cores: list[int]) -> None:
    for thread_id in os.listdir(f"/proc/{process_id}/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread_id), cores)


@contextlib.contextmanager
def partition_cores(store_process_ids: list[int]) -> Iterator[None]:
    """Gives half of the cores to this process's children, and the other half to the store."""
    cores = sorted(os.sched_getaffinity(0))
    for process_id in store_process_ids:
        set_affinity(process_id, cores[len(cores) // 2 :])
    os.sched_setaffinity(0, cores[: len(cores) // 2])
    try:
        yield
    finally:
        for process_id in os.getpid(), *store_process_ids:
            set_affinity(process_id, cores)


def get_cpu_seconds(process_ids: list[int]) -> float:
    stats = (Path(f"/proc/{process_id}/stat").read_text() for process_id in process_ids)
    rows = (stat.rpartition(")")[2].split() for stat in stats)
    return sum(int(row[11]) + int(row[12]) for row in rows) / os.sysconf("SC_CLK_TCK")


def measure_rate(config: Path, files: list[str], seconds: float, excluded_ids: list[int]) -> float:
    """Returns samples per second, with `files` in the page cache.

    The run's time excludes the fraction of its cores that the processes `excluded_ids` used.
    """
    with page_cache(files, False):
        start_cpu_seconds = get_cpu_seconds(excluded_ids)
        run = time_command_line(config, seconds)
    excluded_seconds = get_cpu_seconds(excluded_ids) - start_cpu_seconds
    run_seconds = run["wall_seconds"] - excluded_seconds / len(os.sched_getaffinity(0))
    rate = float(run["samples"] / run_seconds)
    print(f"  {config.stem}: {rate:.0f} samples/s in {run['peak_rss_mb']:.0f} MB")
    return rate


def measure_rate_ratio(
    baseline: Path, candidate: Path, files: list[str], options: argparse.Namespace
) -> float:
    """Returns the median of the candidate's rate over the baseline's, in alternating runs."""
    ratios = []
    for _ in range(options.rounds):
        baseline_rate = measure_rate(baseline, files, options.seconds, [])
        ratios.append(measure_rate(candidate, files, options.seconds, []) / baseline_rate)
    return statistics.median(ratios)


def check_equal_batches(baseline: Path, candidate: Path, description: str, *flags: str) -> bool:
    """Checks that the candidate gives every array that the baseline gives."""
    with tempfile.TemporaryDirectory() as expected, tempfile.TemporaryDirectory() as actual:
        for config, output_directory in (baseline, expected), (candidate, actual):
            limit = "--batches", COMPARED_BATCH_COUNT
            run_headrace("run", config, *limit, "--out", output_directory, *flags)
        names = os.listdir(expected)
        equal_names = filecmp.cmpfiles(expected, actual, names, shallow=False)[0]
    print(f"{description}: {len(equal_names)} of {len(names)} arrays are equal")
    return len(equal_names) == len(names) > 0


# ---- The store against local files ----


def check_remote_rate(
    local: Path, remote: Path, store_ids: list[int], files: list[str], options: argparse.Namespace
) -> bool:
    local_rate = measure_rate(local, files, options.seconds, [])
    ratio = measure_rate(remote, files, options.seconds, store_ids) / local_rate
    print(f"fraction of the local rate, on the store's cores and less its CPU time: {ratio:.1%}")
    with partition_cores(store_ids):
        ratio = measure_rate_ratio(local, remote, files, options)
    print(f"with the store on separate cores: {ratio:.1%} (target {REMOTE_RATE_TARGET:.0%})")
    return ratio >= REMOTE_RATE_TARGET


def read_first_records(path: str, record_count: int) -> bytes:
    content, end = Path(path).read_bytes(), 0
    for _ in range(record_count):
        end += int.from_bytes(content[end : end + 8], "little") + 16
    return content[:end]


def check_tfds_startup(store: Seaweed, source: str, record_count: int, scratch: Path) -> bool:
    directory, shard = f"data/tfds-{record_count}", read_first_records(source, record_count)
    splits = [{"name": "train", "shardLengths": [record_count] * TFDS_SHARD_COUNT}]
    info = json.dumps({"name": "x", "splits": splits})
    store.put(f"{directory}/dataset_info.json", info.encode())
    names = (
        f"{directory}/x-train.tfrecord-{index:05}-of-{TFDS_SHARD_COUNT:05}"
        for index in range(TFDS_SHARD_COUNT)
    )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: store.put(name, shard), names))
    config = write_config(scratch / "tfds.json", [f"s3://{directory}"], shuffle="blocks")
    seconds = run_headrace("run", config, "--batches", 1)["wall_seconds"]
    print(
        f"first batch of {TFDS_SHARD_COUNT} shards of {len(shard) / 1e6:.1f} MB, with no index: "
        f"{seconds:.1f} s (target {FIRST_BATCH_TARGET})"
    )
    arguments = (config, "--shuffle", "full", "--index", "s3://indexes")
    run_headrace("index", *arguments)
    empty_cache = scratch / f"empty-cache-{record_count}"
    run = run_headrace("run", *arguments, "--batches", 1, HEADRACE_CACHE=empty_cache)
    print(f"  and of a full shuffle, fetching a published index: {run['wall_seconds']:.1f} s")
    return bool(seconds <= FIRST_BATCH_TARGET)


def measure_store(store: Seaweed, scratch: Path, options: argparse.Namespace) -> list[bool]:
    files = sorted(map(str, options.source.glob("train-*")))
    local = write_config(scratch / "local.json", files)
    remote = upload_dataset(store, options.source, "train-*", scratch / "remote.json")
    cached_files = files + list_volume_files(store)
    with start_relay(store, options.latency) as relay_id:
        store_ids = [store.process.pid, relay_id]
        results = [check_remote_rate(local, remote, store_ids, cached_files, options)]
        for record_count in options.shard_records:
            results.append(check_tfds_startup(store, files[0], record_count, scratch))
    with start_relay(store, options.latency, RESET_PERCENT):
        description = f"with {RESET_PERCENT}% of requests reset"
        return [*results, check_equal_batches(local, remote, description)]


# ---- Tar against TFRecord ----


def write_both_formats(source: Path, directory: Path, sample_count: int) -> None:
    """Writes the JPEG files under `source`, repeated up to `sample_count`, in both formats."""
    from headrace import Writer

    paths = sorted(path for path in source.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    images = [path.read_bytes() for path in paths[:sample_count]]
    if not images:
        sys.exit(f"{source} holds no JPEG files")
    for shard in range(TAR_SHARD_COUNT):
        with (
            Writer(directory / f"train-{shard:05}-of-{TAR_SHARD_COUNT:05}") as writer,
            tarfile.open(directory / f"shard-{shard:05}.tar", "w") as archive,
        ):
            for index in range(shard, sample_count, TAR_SHARD_COUNT):
                image, label = images[index % len(images)], index % 1000
                writer.write({"image": image, "label": label})
                for extension, content in ("cls", str(label).encode()), ("jpg", image):
                    member = tarfile.TarInfo(f"{index:08}.{extension}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))


def check_tar_rate(
    configs: list[Path], files: list[str], location: str, options: argparse.Namespace
) -> list[bool]:
    tfrecord, tar = configs
    is_equal = check_equal_batches(tfrecord, tar, f"evaluation {location}", "--mode", "eval")
    ratio = measure_rate_ratio(tfrecord, tar, files, options)
    print(f"tar {location}: {ratio:.1%} of the TFRecord rate (target {TAR_RATE_TARGET:.0%})")
    return [is_equal, ratio >= TAR_RATE_TARGET]


def measure_tar(store: Seaweed, scratch: Path, options: argparse.Namespace) -> list[bool]:
    directory = scratch / "shards"
    directory.mkdir()
    write_both_formats(options.source, directory, options.samples)
    local, remote = [], []
    for name, pattern in ("tfrecord", "train-*"), ("tar", "shard-*.tar"):
        local.append(write_config(scratch / f"local_{name}.json", [str(directory / pattern)]))
        remote.append(upload_dataset(store, directory, pattern, scratch / f"remote_{name}.json"))
    results = check_tar_rate(local, list(map(str, directory.iterdir())), "on disk", options)
    with (
        start_relay(store, options.latency) as relay_id,
        partition_cores([store.process.pid, relay_id]),
    ):
        return results + check_tar_rate(remote, list_volume_files(store), "on S3", options)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_argument = parser.add_argument
    add_argument("source", type=Path, help="a directory of train-* records, or of JPEGs for --tar")
    add_argument("--tar", action="store_true", help="compare tar shards with TFRecord")
    add_argument("--quick", action="store_true", help="default to runs of 4 s and 2,000 samples")
    add_argument("--latency", type=int, default=30, help="in ms (default: 30)")
    add_argument("--rounds", type=int, default=3, help="runs of each config (default: 3)")
    add_argument("--seconds", type=float, default=30, help="of a run (default: 30)")
    add_argument("--samples", type=int, default=6000, help="to write for --tar (default: 6000)")
    help_text = "records in each shard of a TFDS directory (default: 1 20)"
    add_argument("--shard-records", type=int, nargs="*", default=[1, 20], help=help_text)
    if parser.parse_args().quick:
        parser.set_defaults(seconds=4, samples=2000, shard_records=[1])
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    for name in list(os.environ):
        if name.startswith(("AWS_", "HEADRACE_S3_")):
            del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch, Seaweed() as store:
        os.environ.update(AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET)
        os.environ.update(HEADRACE_CACHE=f"{scratch}/cache", no_proxy="127.0.0.1")
        measure = measure_tar if options.tar else measure_store
        return int(not all(measure(store, Path(scratch), options)))


if __name__ == "__main__":
    sys.exit(main())
