"""The pipeline image_text, and the example that tokenizes its captions."""

import csv
import io
import itertools
import json
import runpy
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers
from torchvision.transforms import v2

import headrace

CAPTIONS = ["a red cat", 'a dog, "asleep"', "un café", "a cat and a dog"]
SIZES = [(90, 60), (51, 120), (70, 70), (40, 47)]


def encode_png(index):
    pixels = np.random.default_rng(index).integers(0, 256, (*SIZES[index], 3), np.uint8)
    Image.fromarray(pixels).save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


PAIRS = [(encode_png(index), caption) for index, caption in enumerate(CAPTIONS)]


def write_tar(directory, extension="txt", encode_caption=lambda text: f"\ufeff{text}\r\n"):
    with tarfile.open(directory / "shard.tar", "w") as archive:
        for index, (image, caption) in enumerate(PAIRS):
            for suffix, content in ("png", image), (extension, encode_caption(caption).encode()):
                header = tarfile.TarInfo(f"{index}.{suffix}")
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))
    return directory / "shard.tar"


def write_tar_with_json(directory):
    return write_tar(directory, "json", lambda text: json.dumps({"caption": text}))


def write_parquet(directory):
    rows = [{"image": {"bytes": image, "path": "a.png"}, "text": text} for image, text in PAIRS]
    pq.write_table(pa.Table.from_pylist(rows), directory / "train.parquet")
    return directory / "train.parquet"


def write_images(directory):
    for index, (image, _) in enumerate(PAIRS):
        (directory / f"{index}.png").write_bytes(image)
    return [(f"{index}.png", caption) for index, caption in enumerate(CAPTIONS)]


def write_csv(directory):
    with (directory / "train.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows([("filepath", "caption"), *write_images(directory)])
    return directory / "train.csv"


def write_jsonl(directory):
    rows = [json.dumps({"file_name": name, "text": text}) for name, text in write_images(directory)]
    (directory / "metadata.jsonl").write_text("\n".join(rows))
    return directory


def write_tfrecord(directory, captions=CAPTIONS):
    with headrace.Writer(directory / "pairs") as writer:
        for (image, _), caption in zip(PAIRS, captions, strict=True):
            writer.write({"image": image} | ({"caption": caption} if caption else {}))
    return directory / "pairs"


def load_batches(files, count=1, mode="eval", settings=None, **params):
    config = {"pipeline": "image_text", "files": str(files), "mode": mode, "batch_size": 4}
    with headrace.Loader(config | (settings or {}), params=params, repeat=True) as loader:
        return list(itertools.islice(loader, count))


@pytest.mark.parametrize(
    "write_data",
    [write_tar, write_tar_with_json, write_parquet, write_csv, write_jsonl, write_tfrecord],
)
def test_each_format_gives_clips_preprocessing_and_the_caption(tmp_path, write_data):
    (batch,) = load_batches(write_data(tmp_path), size=32, dtype="float32", layout="CHW")
    assert [caption.decode() for caption in batch["caption"]] == CAPTIONS
    transform = v2.Compose([v2.Resize(32, v2.InterpolationMode.BICUBIC), v2.CenterCrop(32)])
    levels = np.stack([transform(Image.open(io.BytesIO(image))) for image, _ in PAIRS])
    mean, std = [0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]
    assert batch["image"] == pytest.approx(
        np.moveaxis((levels / 255 - mean) / std, -1, 1), abs=1e-5
    )


def test_diffusion_crops_the_resized_image_and_scales_it_to_plus_or_minus_one(tmp_path):
    files = write_tar(tmp_path)
    (batch,) = load_batches(files, mode="train", recipe="diffusion", size=32, dtype="float32")
    for record, actual, caption in zip(
        batch["record"], batch["image"], batch["caption"], strict=True
    ):
        assert caption.decode() == CAPTIONS[record]
        resized = np.asarray(v2.Resize(32)(Image.open(io.BytesIO(PAIRS[record][0])))) / 127.5 - 1
        crops = np.lib.stride_tricks.sliding_window_view(resized, actual.shape)
        assert np.abs(crops - actual).max((3, 4, 5)).min() < 1e-5


def test_aspect_buckets_set_the_size(tmp_path):
    buckets = {"by": "aspect", "field": "image", "sizes": [[48, 32], [32, 48]]}
    settings = {"buckets": buckets, "batch_size": 1}
    batches = load_batches(
        write_tar(tmp_path), 4, "train", settings, recipe="diffusion", use_buckets=True
    )
    shapes = {int(batch["record"][0]): batch["image"].shape[1:3] for batch in batches}
    assert (shapes[0], shapes[1], shapes[3]) == ((48, 32), (32, 48), (32, 48))


def test_training_chooses_among_captions_and_drops_some(tmp_path):
    files = write_tfrecord(tmp_path, [["first", "second", "third"]] * 4)
    assert set(load_batches(files, size=4, caption_dropout=0.25)[0]["caption"]) == {b"first"}
    batches = load_batches(files, 200, "train", size=4, caption_dropout=0.25)
    counts = Counter(caption for batch in batches for caption in batch["caption"])
    expected = dict.fromkeys([b"", b"first", b"second", b"third"], 200)
    assert counts == pytest.approx(expected, abs=40)


def test_a_missing_caption_is_an_error_unless_there_is_a_default(tmp_path):
    files = write_tfrecord(tmp_path, ["a", "b", None, "d"])
    with pytest.raises(headrace.DataError, match=r"record 2.*caption: the record has none"):
        load_batches(files)
    assert list(load_batches(files, default_caption="")[0]["caption"]) == [b"a", b"b", b"", b"d"]
    with pytest.raises(headrace.ConfigError, match=r"set `caption_key` to one of its keys:.* alt"):
        load_batches(write_tar(tmp_path, "alt"))


def test_the_tokenizer_example(tmp_path):
    vocabulary = {"[PAD]": 0, "[UNK]": 1, "a": 2, "red": 3, "cat": 4, "dog": 5, "café": 6}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    example = runpy.run_path(Path(__file__).parents[2] / "examples/captions/tokenize_captions.py")
    arguments = map(str, (write_tar(tmp_path), tmp_path / "tokenizer.json"))
    with example["create_loader"](*arguments, batch_size=4) as loader:
        batch = next(iter(loader))
    assert batch["image"].shape == (4, 224, 224, 3)
    expected = [[2, 3, 4], [2, 5, 1, 1, 1, 1], [1, 6], [2, 4, 1, 2, 5]]
    for row, record in enumerate(batch["record"]):
        ids = expected[record]
        assert list(batch["input_ids"][row]) == ids + [0] * (77 - len(ids))
        assert batch["attention_mask"][row].sum() == len(ids)
