"""The same photographs in every format give the same batches, locally and from an S3 store.

To add a format, write a function that saves `samples` under a directory and returns `files`
relative to it, and add it to FORMATS.
"""

import csv
import io
import json
import os
import tarfile
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from array_record.python.array_record_module import ArrayRecordWriter
from local_seaweed import KEY, SECRET, Seaweed
from PIL import Image

import headrace

CLASSES = ["10", "2", "Zebra", "ant"]
SAMPLE_COUNT = 96
PARAMS = {"crop_size": 16, "resize_pre_crop": 20, "num_classes": len(CLASSES), "mixup": False}


class Sample(NamedTuple):
    name: str
    image: bytes
    label: int


def write_directory(directory, samples):
    for sample in samples:
        path = directory / "photos" / sample.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(sample.image)
    return "photos"


def write_csv(directory, samples):
    write_directory(directory, samples)
    with (directory / "photos.csv").open("w", newline="") as file:
        rows = [(f"photos/{sample.name}", CLASSES[sample.label]) for sample in samples]
        csv.writer(file).writerows([("path", "label"), *rows])
    return "photos.csv"


def write_json_lines(directory, samples):
    write_directory(directory, samples)
    lines = [json.dumps({"file_name": sample.name, "label": sample.label}) for sample in samples]
    (directory / "photos/metadata.jsonl").write_text("\n".join(lines))
    return "photos"


def write_tar(directory, samples):
    with tarfile.open(directory / "photos.tar", "w") as archive:
        for index, sample in enumerate(samples):
            for extension, content in ("cls", b"%d" % sample.label), ("jpg", sample.image):
                header = tarfile.TarInfo(f"{index:04}.{extension}")
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))
    return "photos.tar"


def write_tfrecord(directory, samples):
    with headrace.Writer(directory / "photos.tfrecord") as writer:
        for sample in samples:
            writer.write({"image": sample.image, "label": sample.label})
    return "photos.tfrecord"


def write_array_record(directory, samples):
    writer = ArrayRecordWriter(str(directory / "photos.array_record"), "group_size:1")
    rest = (directory / write_tfrecord(directory, samples)).read_bytes()
    while rest:  # A frame is a length, a checksum, the Example and a checksum.
        end = 12 + int.from_bytes(rest[:8], "little")
        writer.write(rest[12:end])
        rest = rest[end + 4 :]
    writer.close()
    return "photos.array_record"


def write_parquet(directory, samples, **options):
    """The default options are those of Hugging Face `datasets` 4.6 and later."""
    rows = [{"image": {"bytes": s.image, "path": s.name}, "label": s.label} for s in samples]
    options = options or {"compression": "none", "use_dictionary": False}
    pq.write_table(pa.Table.from_pylist(rows), directory / "photos.parquet", **options)
    return "photos.parquet"


def write_snappy_parquet(directory, samples):
    """Earlier versions write one Snappy dictionary page for each row group."""
    options = {"compression": "snappy", "row_group_size": 60, "data_page_version": "1.0"}
    return write_parquet(directory, samples, **options)


FORMATS = {
    "array_record": write_array_record,
    "directory": write_directory,
    "csv": write_csv,
    "jsonl": write_json_lines,
    "parquet": write_parquet,
    "parquet_snappy": write_snappy_parquet,
    "tar": write_tar,
    "tfrecord": write_tfrecord,
}


@pytest.fixture(scope="module")
def samples():
    """JPEG files of noise in several sizes, sorted by class."""
    rng = np.random.default_rng(0)
    result = []
    for index in range(SAMPLE_COUNT):
        encoded, label = io.BytesIO(), index * len(CLASSES) // SAMPLE_COUNT
        pixels = rng.integers(0, 256, (*rng.integers(20, 60, 2), 3), np.uint8)
        Image.fromarray(pixels).save(encoded, "JPEG")
        result.append(Sample(f"{CLASSES[label]}/{index:04} +%.jpg", encoded.getvalue(), label))
    return result


@pytest.fixture(scope="module")
def store():
    if not os.environ.get("WEED"):
        pytest.skip("WEED names no SeaweedFS")
    with Seaweed() as server:
        yield server


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEADRACE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("no_proxy", "127.0.0.1")
        yield patch


@pytest.fixture(scope="module", params=FORMATS)
def local_copy(request, samples, tmp_path_factory):
    directory = tmp_path_factory.mktemp("format")
    return directory, FORMATS[request.param](directory, samples)


@pytest.fixture(scope="module", params=["local", "s3"])
def files(request, local_copy, environment):
    directory, name = local_copy
    if request.param == "local":
        return str(directory / name)
    store = request.getfixturevalue("store")
    environment.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{store.port}")
    environment.setenv("AWS_ACCESS_KEY_ID", KEY)
    environment.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    paths = [path for path in directory.rglob("*") if path.is_file()]
    keys = [f"data/{path.relative_to(directory.parent)}" for path in paths]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(store.put, keys, [path.read_bytes() for path in paths]))
    return f"s3://data/{directory.name}/{name}"


def open_loader(files, **settings):
    defaults = {"files": files, "mode": "train", "batch_size": 4, "params": PARAMS}
    return headrace.Loader("imagenet", **defaults | settings)


def read_field(loader, name):
    return np.concatenate([np.array(batch[name]) for batch in loader])


def test_pixels_and_labels_are_the_files(files, samples):
    with open_loader(files, mode="eval", batch_size=1, params={"augment": False}) as loader:
        for batch, sample in zip(loader, samples, strict=True):
            assert batch["label"].tolist() == [sample.label]
            assert np.array_equal(batch["image"][0], Image.open(io.BytesIO(sample.image)))


@pytest.mark.parametrize("mode", ["eval", "train"])
def test_batches_equal_those_of_tfrecord(files, samples, tmp_path, mode):
    reference = str(tmp_path / write_tfrecord(tmp_path, samples))
    with open_loader(files, mode=mode) as actual, open_loader(reference, mode=mode) as expected:
        for actual_batch, expected_batch in zip(actual, expected, strict=True):
            for name in "image", "label", "target", "record":
                assert np.array_equal(actual_batch[name], expected_batch[name]), name


def test_each_epoch_is_a_full_shuffle(files):
    with open_loader(files) as loader:
        epochs = [read_field(loader, "record") for _ in range(2)]
    assert not np.array_equal(*epochs)
    for order in epochs:
        assert sorted(order) == list(range(SAMPLE_COUNT))
        # Neighbours in a uniform permutation are a third of the dataset apart on average.
        assert np.abs(np.diff(order)).mean() > SAMPLE_COUNT / 4


def test_a_local_state_resumes_on_another_world_size(files, local_copy):
    directory, name = local_copy
    with open_loader(str(directory / name)) as loader:
        expected = read_field(loader, "record")
    with open_loader(str(directory / name), world_size=2, rank=1) as loader:
        batches = iter(loader)
        for _ in range(3):
            next(batches)
        state = loader.state_dict()
    shares = []
    for rank in range(3):
        with open_loader(files, world_size=3, rank=rank) as loader:
            loader.load_state_dict(state)
            shares.append(read_field(loader, "record").reshape(-1, 4))
    assert np.hstack(shares).ravel().tolist() == expected[24:].tolist()
