"""Where a config's `stages` run in each built-in pipeline."""

import io

import numpy as np
import pytest
from PIL import Image

import headrace

FLIP = {"random_flip": {"p": 1}}
BOXES = np.array([[8, 4, 24, 12], [16, 24, 40, 40]]) / 64  # y0, x0, y1, x1


def encode_noise(seed):
    pixels = np.random.default_rng(seed).integers(1, 256, (64, 64, 3), np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def write_records(path, records):
    with headrace.Writer(path) as writer:
        for record in records:
            writer.write(record)
    return path


def read_batch(config, *stages, **settings):
    with headrace.Loader(config, stages=list(stages), **settings) as loader:
        return next(iter(loader))


@pytest.fixture
def imagenet(tmp_path):
    records = [{"image/encoded": encode_noise(i), "image/class/label": 1 + i % 4} for i in range(8)]
    params = {"recipe": "basic", "num_classes": 4, "crop_size": 16}
    files = write_records(tmp_path / "data", records)
    return {"pipeline": "imagenet", "mode": "train", "files": files, "batch_size": 8} | {
        "params": params
    }


def make_objects_config(path, pipeline, boxes, **params):
    """Record i has the boxes `boxes[i]`, and the pipeline itself leaves the geometry alone."""
    sides = "ymin", "xmin", "ymax", "xmax"
    records = [
        {"image/encoded": encode_noise(0), "image/object/class/label": [1, 2][: len(each)]}
        | {f"image/object/bbox/{side}": each[:, i] for i, side in enumerate(sides)}
        for each in boxes
    ]
    params |= {"image_size": 64, "jitter_scale": [1, 1], "flip": False, "box_unit": "fraction"}
    config = {"pipeline": pipeline, "mode": "train", "batch_size": 1, "params": params}
    return config | {"files": write_records(path, records)}


def mirror_boxes(boxes):
    return np.stack([boxes[:, 0], 1 - boxes[:, 3], boxes[:, 2], 1 - boxes[:, 1]], axis=1)


def test_imagenet_normalizes_and_encodes_after_stages(imagenet):
    def blacken_and_relabel(sample, rng):
        assert sample["image"].shape == (16, 16, 3) and sample["image"].dtype == np.uint8
        return sample | {"image": 0 * sample["image"], "label": 3 - sample["label"]}

    batch = read_batch(imagenet, blacken_and_relabel)
    black = -np.array([0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(batch["image"][:, :, 5, 7], [black] * 8, rtol=1e-5)
    assert batch["label"].tolist() == (3 - batch["record"] % 4).tolist()
    assert batch["target"].tolist() == np.eye(4)[batch["label"]].tolist()


@pytest.mark.parametrize("recipe", ["basic", "regnet", "deit"])
def test_inert_stages_change_no_byte(imagenet, recipe):
    imagenet["params"]["recipe"] = recipe
    expected = read_batch(imagenet)
    batch = read_batch(
        imagenet, {"random_flip": {"p": 0}}, {"filter": {"field": "label", "min": 0}}
    )
    assert {name: value.tolist() for name, value in batch.items()} == {
        name: value.tolist() for name, value in expected.items()
    }


@pytest.mark.parametrize("duplicates", [1, 2])
def test_filter_rejects_before_decoding(imagenet, tmp_path, duplicates):
    records = [
        {"image/encoded": encode_noise(0), "image/class/label": 1},
        {"image/encoded": b"not an image", "image/class/label": 2},
    ]
    imagenet["files"] = write_records(tmp_path / "mixed", records * 8)
    imagenet["params"]["batch_duplicates"] = duplicates
    batch = read_batch(imagenet, FLIP, {"filter": {"field": "label", "max": 0}})
    assert batch["label"].tolist() == [0] * 8 * duplicates


def test_filter_stays_after_the_stage_that_sets_its_input(imagenet):
    def relabel(sample, rng):
        return sample | {"label": 3 - sample["label"]}

    batch = read_batch(imagenet, relabel, {"filter": {"field": "label", "max": 0}}, mode="eval")
    assert batch["record"].tolist() == [3, 7]


def test_batch_and_extract_stages_can_use_the_target(imagenet):
    imagenet["params"]["layout"] = "HWC"
    mixed = read_batch(imagenet, {"mixup": {"alpha": 100}})
    assert (mixed["target"].max(axis=1) < 0.9).any()
    cast = read_batch(imagenet, FLIP, {"cast": {"field": "target", "dtype": "uint8"}})
    assert cast["target"].dtype == np.uint8


def test_later_field_error_names_the_remedy(imagenet):
    def halve_target(sample, rng):
        return sample | {"target": sample["target"] / 2}

    remedy = r"edit: \{insert: STAGE, after: one_hot\}"
    with pytest.raises(KeyError, match=remedy):
        read_batch(imagenet, halve_target)
    with pytest.raises(headrace.ConfigError, match=remedy):
        read_batch(imagenet, {"cast": {"field": "target", "dtype": "uint8"}}, FLIP)
    with pytest.raises(KeyError, match="edit"):
        read_batch(imagenet, headrace.Filter(lambda sample, rng: sample["target"][0]))
    with pytest.raises(headrace.ConfigError, match=r"one_hot.*`stages` run before"):
        read_batch(imagenet, lambda sample, rng: {"image": sample["image"]})
    batch = read_batch(imagenet, edit={"insert": halve_target, "after": "one_hot"})
    assert batch["target"].sum(axis=1).tolist() == [0.5] * 8


@pytest.mark.parametrize(
    "edit",
    [
        {"remove": "random_flip"},
        {"replace": "random_flip", "with": [FLIP, "random_grey"]},
        {"insert": "random_grey", "before": "one_hot"},
        {"insert": "random_grey", "after": "one_hot"},
        {"replace": "one_hot", "with": {"one_hot": {"classes": 5}}},
    ],
)
def test_edits_keep_the_insertion_point(imagenet, edit):
    def whiten(sample, rng):
        assert "target" not in sample
        return sample | {"image": np.full((16, 16, 3), [255, 0, 0], np.uint8)}

    image = read_batch(imagenet, whiten, edit=edit)["image"]
    assert (image == image[:, :, :1, :1]).all()


def test_coco_tokens_follow_flip_and_crop(tmp_path):
    params = {"noise_boxes": False, "object_order": "none"}
    config = make_objects_config(tmp_path / "data", "coco", [BOXES], **params)
    crop = {"center_crop": {"size": 32}}
    for stage, expected in (FLIP, mirror_boxes(BOXES)), (crop, np.array([[0, 8, 24, 24]]) / 64):
        batch = read_batch(config, stage)
        tokens = batch["target"][0, : 5 * len(expected)].reshape(-1, 5)[:, :4]
        assert tokens.tolist() == (1000 + np.rint(expected * 999)).tolist()
        assert (batch["label"][0] > 0).sum() == len(expected)
    assert batch["unpadded_image_size"].tolist() == [[32, 32]]


def test_box_count_follows_crop_and_can_be_filtered(tmp_path):
    config = make_objects_config(tmp_path / "data", "object_detection", [BOXES, BOXES[:1]])
    crop = {"center_crop": {"size": 32}}
    batch = read_batch(config, crop, batch_size=2, shuffle="none")
    assert batch["num_boxes"].tolist() == [1, 0]
    batch = read_batch(config, {"filter": {"field": "num_boxes", "min": 1}}, crop, batch_size=2)
    assert batch["record"].tolist() == [0, 0]


def test_anchor_targets_follow_flip(tmp_path):
    def make_config(name, boxes):
        video = {"length": 1, "images": headrace.Steps([encode_noise(0)])}
        video |= {"anno/bboxes": headrace.Steps([boxes]), "anno/label": headrace.Steps([[1, 2]])}
        config = {"pipeline": "detection", "mode": "eval", "params": {"image_size": 64}}
        return config | {"files": write_records(tmp_path / name, [video])}

    config = make_config("data", BOXES)
    batch = read_batch(config, {"random_flip": {"field": "images", "p": 1}})
    expected = read_batch(make_config("mirrored", mirror_boxes(BOXES)))
    assert expected["num_positives"].sum() > 0
    assert batch["images"].tolist() == expected["images"][:, :, :, ::-1].tolist()
    for name in expected.keys() - {"images"}:
        assert batch[name].tolist() == expected[name].tolist(), name


def test_video_alignment_normalizes_after_stages(tmp_path):
    video = {"name": "a", "len": 2, "video": headrace.Steps([encode_noise(0), encode_noise(1)])}
    config = {"pipeline": "video_alignment", "mode": "train", "batch_size": 1}
    config |= {"files": write_records(tmp_path / "data", [video]), "params": {"image_size": 8}}
    batch = read_batch(config, lambda sample, rng: sample | {"frames": 0 * sample["frames"]})
    assert np.unique(batch["frames"]).tolist() == [-1]
