"""The pipeline `tfds` against tensorflow-datasets, on directories that it wrote."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import headrace


def open_loader(directory, batch_size=1, stages=None, **params):
    settings = {"stages": stages} if stages else {}
    return headrace.Loader(
        "tfds", mode="eval", files=directory, batch_size=batch_size, params=params, **settings
    )


def flatten_example(tree, prefix=""):
    """Dense arrays by key."""
    if isinstance(tree, tf.data.Dataset):
        tree = next(iter(tree.batch(10**4)))
    if isinstance(tree, dict):
        parts = [flatten_example(child, f"{prefix}{name}/") for name, child in tree.items()]
        return {key: value for part in parts for key, value in part.items()}
    tensor = tree.to_tensor() if isinstance(tree, tf.RaggedTensor) else tree
    return {prefix[:-1]: np.array(tensor.numpy(), object if tensor.dtype == tf.string else None)}


def read_in_order(tfds, directory, split):
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    return tfds.builder_from_directory(directory).as_dataset(split, read_config=config)


def assert_same_examples(loader, expected_examples):
    for batch, example in zip(loader, map(flatten_example, expected_examples), strict=True):
        assert {name for name in batch if "lengths" not in name} == {"record", *example}
        for key, value in example.items():
            np.testing.assert_array_equal(batch[key][0, ...], value, key, strict=True)


def write_dataset(tfds, directory, features, splits, **identity):
    """`splits` has a list of shards for each name, and a list of examples for each shard."""
    directory.mkdir(parents=True)
    features = tfds.features.FeaturesDict(features)
    for split, shards in splits.items():
        for number, examples in enumerate(shards):
            name = f"mini-{split}.tfrecord-{number:05}-of-{len(shards):05}"
            with tf.io.TFRecordWriter(str(directory / name)) as writer:
                for example in examples:
                    writer.write(features.serialize_example(example))
    infos = [
        tfds.core.SplitInfo(name=split, shard_lengths=list(map(len, shards)), num_bytes=0)
        for split, shards in splits.items()
    ]
    tfds.folder_dataset.write_metadata(
        data_dir=directory, features=features, split_infos=infos, check_data=False, **identity
    )
    return directory


def make_connectors(tfds):
    """By name, a connector and a function that makes a value for it from a generator and a size."""
    f = tfds.features

    def tensor(shape, dtype, **options):
        def make(rng, n):
            sizes = [n + axis if size is None else size for axis, size in enumerate(shape)]
            return (rng.random(sizes) * 100).astype(dtype)

        return f.Tensor(shape=shape, dtype=dtype, **options), make

    def image(shape, dtype=np.uint8):
        return f.Image(shape=shape, dtype=dtype, encoding_format="png"), tensor(shape, dtype)[1]

    def sequence(inner, **options):
        def make(rng, n):
            return [inner[1](rng, n + i) for i in range(options.get("length", n))]

        return f.Sequence(inner[0], **options), make

    def make_box(rng, n):
        return f.BBox(*np.sort(rng.random(4)))

    label = f.ClassLabel(names=["cat", "big dog", "émeu"]), lambda rng, n: n % 3
    text = f.Text(), lambda rng, n: "é" * n
    objects = {"bbox": f.BBoxFeature(), "label": label[0], "is/odd": np.bool_}
    scalars = [np.uint8, np.int8, np.uint16, np.int32, np.uint32, np.float16, np.float64]
    return {
        **{dtype.__name__: tensor((), dtype) for dtype in scalars},
        "uint64": (f.Scalar(np.uint64), lambda rng, n: np.uint64(2**64 - n)),
        "matrix": tensor((2, 3), np.int16),
        "rows": tensor((None, 2), np.float32),
        "raw": tensor((2, 2), np.float64, encoding="bytes"),
        "raw_rows": tensor((None, 2), np.int32, encoding="zlib"),
        "dynamic": tensor((None, None, 2), np.uint8, encoding="zlib"),
        "raw_steps": sequence(tensor((3,), np.int16, encoding="zlib")),
        "text": text,
        "label": label,
        "image": image((None, None, 3)),
        "image/id": tensor((), np.int64),
        "mask": image((4, 5, 1)),
        "deep": image((4, 5, 1), np.uint16),
        "depth": image((4, 5, 1), np.float32),
        "video": (f.Video(shape=(None, 4, 5, 3)), tensor((None, 4, 5, 3), np.uint8)[1]),
        "audio": (f.Audio(), tensor((None,), np.int64)[1]),
        "pair": sequence(text, length=2),
        "ragged": sequence(sequence(tensor((2,), np.int32))),
        "ragged_texts": sequence(sequence(sequence(text))),
        "objects": (
            f.Sequence(objects),
            lambda rng, n: [
                {"bbox": make_box(rng, n), "label": i % 3, "is/odd": i % 2 == 1}
                for i in range(n - 1)
            ],
        ),
        "nested": ({"inner": {"text": text[0]}}, lambda rng, n: {"inner": {"text": "x"}}),
        "both": (f.Translation(["de", "en"]), lambda rng, n: {"de": "ja", "en": "yes"}),
        "many": (f.TranslationVariableLanguages(), lambda rng, n: {"de": ["ja"] * n, "en": "yes"}),
    }


@pytest.fixture(scope="module")
def all_connectors(tfds, tmp_path_factory):
    connectors, rng = make_connectors(tfds), np.random.default_rng(0)
    examples = [{key: make(rng, n) for key, (_, make) in connectors.items()} for n in (1, 2, 3)]
    features = {key: connector for key, (connector, _) in connectors.items()}
    return write_dataset(
        tfds, tmp_path_factory.mktemp("all") / "mini/1.0.0", features, {"test": [examples]}
    )


def test_every_connector_gives_the_same_values(tfds, all_connectors):
    assert_same_examples(open_loader(all_connectors), read_in_order(tfds, all_connectors, "test"))


def test_ragged_features_have_row_lengths(all_connectors):
    *_, batch = open_loader(all_connectors, keep=["ragged", "ragged_texts"])
    assert batch["ragged/row_lengths"].tolist() == [[3, 4, 5]]
    assert batch["ragged_texts/row_lengths_1"].tolist() == [
        [[3, 4, 5, 0, 0], [4, 5, 6, 7, 0], [5, 6, 7, 8, 9]]
    ]


def test_classes_are_named_and_boxes_follow_the_image(all_connectors):
    loader = open_loader(all_connectors, stages=[{"random_flip": {"p": 1}}])
    outputs = {output["name"]: output for output in loader.describe()["sources"][0]["outputs"]}
    for name in ("label", "objects/label"):
        assert outputs[name]["tags"]["class_names"] == "cat\nbig dog\némeu"
        assert outputs[name]["tags"]["class_count"] == "3"
    *_, flipped = loader
    *_, unflipped = open_loader(all_connectors)
    expected = np.abs([0, 1, 0, 1] - unflipped["objects/bbox"][..., [0, 3, 2, 1]])
    np.testing.assert_allclose(flipped["objects/bbox"], expected, atol=1e-6)


def test_masks_and_boxes_of_any_format_follow_the_image(tfds, tmp_path):
    f, rng = tfds.features, np.random.default_rng(0)
    image, mask = rng.integers(0, 256, (4, 8, 3), np.uint8), rng.integers(0, 3, (4, 8, 1), np.uint8)
    features = {
        "photo": f.Image(),
        "segmentation_mask": f.Image(shape=(None, None, 1)),
        "parts": f.LabeledImage(labels=3, shape=(None, None, 1)),
        "objects": f.Sequence({"mask": f.Image(shape=(4, 8, 1))}),
        "video": {"frames": f.Video((None, 4, 8, 3)), "segmentations": f.Video((None, 4, 8, 1))},
        "xywh": f.BBoxFeature(bbox_format="XYWH"),
    }
    example = {
        "photo": image,
        "segmentation_mask": mask,
        "parts": mask,
        "objects": [{"mask": mask}],
        "video": {"frames": [image], "segmentations": [mask]},
        "xywh": np.array([1, 0, 3, 2], np.float32),
    }
    directory = write_dataset(tfds, tmp_path / "mini/1.0.0", features, {"test": [[example]]})
    flips = [{"random_flip": {"field": name, "p": 1}} for name in ("photo", "video/frames")]
    (batch,) = open_loader(directory, stages=flips)
    for name in ("segmentation_mask", "parts", "objects/mask", "video/segmentations"):
        np.testing.assert_array_equal(batch[name].reshape(mask.shape), mask[:, ::-1], name)
    assert batch["xywh"].tolist() == [[4, 0, 3, 2]]

    (batch,) = open_loader(directory, stages=flips[:1], keep=["photo", "parts"], masks=["p?rts"])
    np.testing.assert_array_equal(batch["parts"][0], mask[:, ::-1])


def test_tfrecord_is_read_as_an_alternative_format(numbered_dataset, tmp_path):
    directory = shutil.copytree(numbered_dataset, tmp_path / "1.0.0")
    path = directory / "dataset_info.json"
    info = json.loads(path.read_text()) | {"fileFormat": "riegeli"}
    path.write_text(json.dumps(info | {"alternativeFileFormats": ["parquet"]}))
    with pytest.raises(headrace.ConfigError, match="stored as riegeli"):
        open_loader(directory)
    path.write_text(json.dumps(info | {"alternativeFileFormats": ["parquet", "tfrecord"]}))
    (batch,) = open_loader(directory, 9)
    assert batch["id"].tolist() == list(range(50, 59))


def test_intermediate_features_format(tfds, all_connectors, tmp_path):
    directory = shutil.copytree(all_connectors, tmp_path / "1.0.0")
    features = tfds.builder_from_directory(all_connectors).info.features
    (directory / "features.json").write_text(json.dumps(features.to_json()))
    assert "proto_cls" in features.to_json()
    for actual, expected in zip(open_loader(directory), open_loader(all_connectors), strict=True):
        np.testing.assert_equal(actual, expected)


def test_absent_optional_values_get_the_same_defaults(tfds, tmp_path):
    dtypes = [np.int32, np.int64, np.uint8, np.float32, np.bool_, np.str_]
    features = {
        dtype.__name__: tfds.features.Tensor(shape=(), dtype=dtype, optional=True)
        for dtype in dtypes
    }
    example = dict.fromkeys(features) | {"id": 1}
    directory = write_dataset(
        tfds, tmp_path / "mini/1.0.0", features | {"id": np.int64}, {"test": [[example]]}
    )
    assert_same_examples(open_loader(directory), read_in_order(tfds, directory, "test"))


@pytest.fixture(scope="module")
def numbered_dataset(tfds, tmp_path_factory):
    ids = iter(range(1000))
    lengths = {"train": [7, 0, 30, 13], "test": [4, 5]}
    splits = {
        split: [[{"id": next(ids)} for _ in range(length)] for length in shards]
        for split, shards in lengths.items()
    }
    return write_dataset(
        tfds, tmp_path_factory.mktemp("splits") / "mini/1.0.0", {"id": np.int64}, splits
    )


def test_random_splits_hold_the_same_examples(tfds, numbered_dataset):
    rng = np.random.default_rng(1)
    splits = tfds.builder_from_directory(numbered_dataset).info.splits

    def sample_split_term():
        unit, limit = [("", 52), ("%", 102), ("shard", 5)][rng.integers(3)]
        low, high = (f"{rng.integers(-limit, limit)}{unit}" for _ in range(2))
        forms = [f"[{low}:{high}]", f"[{low}:]", f"[:{high}]", "", "[12.5%:-33.3%]", "[1shard]"]
        return rng.choice(["train", "test"], p=[0.8, 0.2]) + rng.choice(forms)

    first_ids, valid_count = {}, 0
    for spec in [
        "all",
        *(" + ".join(sample_split_term() for _ in range(1 + n % 2)) for n in range(150)),
    ]:
        try:
            expected = []
            for part in splits[spec].file_instructions:
                if part.filename not in first_ids:
                    first_ids[part.filename] = headrace.records(part.filename)[0]["id"][0]
                start = first_ids[part.filename] + part.skip
                expected += range(start, start + part.take)
        except (ValueError, AssertionError, IndexError):
            expected = []
        if not expected:
            with pytest.raises(headrace.ConfigError):
                open_loader(numbered_dataset, split=spec)
            continue
        valid_count += 1
        (batch,) = open_loader(numbered_dataset, 200, split=spec)
        assert batch["id"].tolist() == expected, spec
    assert valid_count > 75


def test_imagenet_pipeline_reads_tfds_split(tfds, tmp_path):
    features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(num_classes=9)}
    examples = [{"image": np.zeros((8, 8, 3), np.uint8), "label": label} for label in range(6)]
    splits = {"train": [examples[:4]], "validation": [examples[4:]]}
    directory = write_dataset(tfds, tmp_path / "mini/1.0.0", features, splits)
    for params, labels in [({}, [4, 5]), ({"split": "train[:50%]"}, [0, 1])]:
        (batch,) = headrace.Loader("imagenet", mode="eval", files=directory, params=params)
        assert batch["label"].tolist() == labels


# ---- Real datasets ----


@pytest.fixture
def bridge(real_data):
    return real_data / "records/tfds/bridge_dataset/1.0.0"


@pytest.mark.parametrize("split", ["train", "val"])
def test_the_bridge_dataset_gives_the_same_values(tfds, bridge, split):
    assert_same_examples(
        open_loader(bridge, split=split, dct="fast"), read_in_order(tfds, bridge, split)
    )


def test_windows_give_each_step_of_the_bridge_dataset_once(tfds, bridge):
    keep = ["steps/observation/image_0", "steps/action", "steps/reward", "episode_metadata"]
    loader = open_loader(bridge, keep=keep, dct="fast", windows={"history": 2, "horizon": 4})
    samples = iter(loader)
    for record, episode in enumerate(map(flatten_example, read_in_order(tfds, bridge, "val"))):
        steps = len(episode["steps/action"])
        for step in range(steps):
            sample = {name: rows[0] for name, rows in next(samples).items()}
            past, future = np.arange(step - 1, step + 1), np.arange(step, step + 4)
            expected = {
                "record": record,
                "step": step,
                "history_mask": past >= 0,
                "horizon_mask": future < steps,
                "steps/observation/image_0": episode["steps/observation/image_0"][past.clip(0)],
                "steps/action": episode["steps/action"][future.clip(0, steps - 1)],
                "steps/reward": episode["steps/reward"][step],
                **{key: value[()] for key, value in episode.items() if "metadata" in key},
            }
            np.testing.assert_equal(sample, expected)
    assert next(samples, None) is None


@pytest.mark.parametrize("name", ["coco/2017/1.1.0", "imagenet2012/5.1.0", "voc/2007/4.0.0"])
def test_real_features_declare_the_same_outputs(tfds, real_data, numbered_dataset, tmp_path, name):
    directory = shutil.copytree(numbered_dataset, tmp_path / "1.0.0")
    shutil.copy(real_data / "records/tfds_metadata" / name / "features.json", directory)
    infos = tfds.features.FeatureConnector.from_config(directory).get_tensor_info()
    expected = {
        key: (
            "bytes" if info.tf_dtype == tf.string else info.tf_dtype.name,
            tuple(size or -1 for size in info.shape),
        )
        for key, info in tfds.core.utils.flatten_nest_dict(infos).items()
    }
    outputs = open_loader(directory).outputs
    assert {key: tuple(outputs[key]) for key in outputs if "/lengths" not in key} == expected | {
        "record": ("int64", ())
    }


def test_real_dataset_infos_name_their_shards_and_containers(real_data):
    metadata = real_data / "records/tfds_metadata"
    with pytest.raises(headrace.FileError, match=r"mnist-test\.tfrecord-00000-of-00001"):
        open_loader(metadata / "mnist")
    with pytest.raises(headrace.FileError, match=r"2012-validation\.tfrecord-00032-of-00064"):
        open_loader(metadata, name="imagenet2012:5.0.*", split="validation[50%:]")
    with pytest.raises(headrace.FileError, match=r"voc-test\.array_record-00000"):
        open_loader(metadata, name="voc/2007", split="test")
