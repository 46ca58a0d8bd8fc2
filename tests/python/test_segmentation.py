"""The pipeline `segmentation`, on each layout of images and masks."""

import io
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import headrace

pytestmark = pytest.mark.usefixtures("working_directory")

HEIGHT, WIDTH = 24, 32
MASKS = np.random.default_rng(0).integers(0, 5, (3, HEIGHT // 8, WIDTH // 8), np.uint8)
MASKS = MASKS.repeat(8, axis=1).repeat(8, axis=2)


def encode_image(mask, kind="JPEG"):
    """Each pixel's level is 40 times its class, plus 20."""
    out = io.BytesIO()
    Image.fromarray(mask * 40 + 20).convert("RGB").save(out, kind, quality=100)
    return out.getvalue()


def encode_mask(mask, mode="P"):
    out, image = io.BytesIO(), Image.fromarray(mask)
    if mode in ("P", "RGB"):
        image.putpalette(np.random.default_rng(1).bytes(768))
    image.convert(mode).save(out, "PNG")
    return out.getvalue()


def write_file(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def write_pairs(image_pattern="images/{}.jpg", mask_pattern="masks/{}.png", masks=MASKS):
    for index, mask in enumerate(masks):
        write_file(image_pattern.format(index), encode_image(mask))
        write_file(mask_pattern.format(index), encode_mask(mask))


def read_batch(files, mode="eval", settings=None, **params):
    config = {"mode": mode, "files": files, "params": {"size": [HEIGHT, WIDTH]} | params}
    with headrace.Loader("segmentation", batch_size=3, **config, **(settings or {})) as loader:
        return next(iter(loader))


def check_pairs(batch):
    np.testing.assert_array_equal(batch["mask"][..., 0], MASKS)
    np.testing.assert_array_equal(batch["image"][..., :1] // 40, batch["mask"])


@pytest.mark.parametrize(
    ("files", "image_pattern", "mask_pattern"),
    [
        ("set/images", "set/images/{}.jpg", "set/masks/{}.png"),
        ("set", "set/images/{}.jpg", "set/masks/{}_mask.png"),
        ("train", "train/img/{}.png", "train/mask/{}.png"),
        ("images/training", "images/training/{}.jpg", "annotations/training/{}.png"),
        ("img_dir/val", "img_dir/val/{}.jpg", "ann_dir/val/{}.png"),
        ("images", "images/{}.jpg", "annotations/trimaps/{}.png"),
        ("images", "images/a.{}.jpg", "labels/a.{}.png"),
        (
            "leftImg8bit/train",
            "leftImg8bit/train/ulm/{}_leftImg8bit.png",
            "gtFine/train/ulm/{}_gtFine_labelIds.png",
        ),
    ],
)
def test_directories(files, image_pattern, mask_pattern):
    write_pairs(image_pattern, mask_pattern)
    check_pairs(read_batch(files))


def test_grey_masks_that_are_saved_as_rgb():
    write_pairs()
    for index, mask in enumerate(MASKS):
        Image.fromarray(mask).convert("RGB").save(f"masks/{index}.png")
    check_pairs(read_batch("images"))


def test_a_split_of_pascal_voc():
    write_pairs("voc/JPEGImages/{}.jpg", "voc/SegmentationClass/{}.png")
    write_file("voc/JPEGImages/unlabelled.jpg", encode_image(MASKS[0]))
    write_file("voc/ImageSets/Segmentation/val.txt", b"0\r\n1\r\n2\r\n")
    batch = read_batch("voc/ImageSets/Segmentation/val.txt")
    check_pairs(batch)
    assert list(batch["filename"]) == [b"0", b"1", b"2"]


@pytest.mark.parametrize(
    "header", ["image,mask", "image_path,mask_path", "file_name,mask_file_name", "path,annotation"]
)
def test_manifests(header):
    write_pairs("a/{}.jpg", "b/{}.png")
    rows = [header, *(f"a/{index}.jpg,b/{index}.png" for index in range(3))]
    write_file("list.csv", "\n".join(rows).encode())
    check_pairs(read_batch("list.csv"))


def test_a_mask_column_that_names_no_images_stays_text():
    write_pairs()
    write_file("list.csv", b"image,mask\nimages/0.jpg,yes\n")
    assert [record["mask"] for record in headrace.records("list.csv")] == [[b"yes"]]


@pytest.mark.parametrize("extensions", [("jpg", "png"), ("png", "mask.png"), ("jpg", "seg.png")])
def test_tar(extensions):
    with tarfile.open("shard.tar", "w") as archive:
        for index, mask in enumerate(MASKS):
            contents = encode_image(mask), encode_mask(mask, "L")
            for extension, content in zip(extensions, contents, strict=True):
                header = tarfile.TarInfo(f"{index}.{extension}")
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))
    check_pairs(read_batch("shard.tar"))


@pytest.mark.parametrize("names", [("image", "annotation"), ("pixel_values", "label")])
def test_parquet(names):
    rows = [
        {
            names[0]: {"bytes": encode_image(m), "path": "a"},
            names[1]: {"bytes": encode_mask(m), "path": "b"},
        }
        for m in MASKS
    ]
    pq.write_table(pa.Table.from_pylist(rows), "train.parquet")
    check_pairs(read_batch("train.parquet"))


def test_records_of_deeplab_and_other_keys():
    with headrace.Writer("deeplab") as deeplab, headrace.Writer("other") as other:
        for mask in MASKS:
            image, png = encode_image(mask), encode_mask(mask)
            deeplab.write({"image/encoded": image, "image/segmentation/class/encoded": png})
            other.write({"image": image, "label": 3, "truth": png})
    check_pairs(read_batch("deeplab"))
    check_pairs(read_batch("other", mask_key="truth"))
    with pytest.raises(headrace.Error, match="set `mask_key` to one of its keys: image, label, tr"):
        read_batch("other")


def test_training_keeps_masks_on_their_pixels_and_pads_with_ignore():
    write_pairs()
    padded_count = 0
    for seed in range(10):
        batch = read_batch("images", "train", {"seed": seed}, filter="nearest", ignore=9)
        levels = batch["image"][..., :1]
        np.testing.assert_array_equal(np.where(levels == 0, 9, levels // 40), batch["mask"])
        padded_count += (batch["mask"] == 9).any(axis=(1, 2, 3)).sum()
    assert 0 < padded_count < 30


def test_evaluation_equals_pillow():
    write_pairs()
    batch = read_batch("images", size=80, filter="bicubic")
    assert batch["orig_image_size"][0].tolist() == [HEIGHT, WIDTH]
    assert batch["unpadded_image_size"][0].tolist() == [60, 80]
    expected = Image.open("images/0.jpg").resize((80, 60), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(batch["image"][0, :60], np.int16(expected), atol=1)
    expected = Image.open("masks/0.png").resize((80, 60), Image.Resampling.NEAREST)
    np.testing.assert_array_equal(batch["mask"][0, :60, :, 0], expected)
    assert (batch["mask"][:, 60:] == 255).all()


@pytest.mark.parametrize(
    ("params", "classes"),
    [
        ({"reduce_zero_label": True}, [255, 0, 1, 2, 255]),
        ({"threshold": 2}, [0, 0, 1, 1, 1]),
        ({"class_map": [7, 0, 7], "ignore": 8}, [7, 0, 7, 8, 8]),
    ],
)
def test_class_mappings(params, classes):
    write_pairs(masks=np.where(MASKS == 4, 255, MASKS))
    masks = read_batch("images", **params)["mask"][..., 0]
    np.testing.assert_array_equal(masks, np.take(classes, MASKS))


@pytest.mark.parametrize("mode", ["train", "eval"])
@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        (
            "masks/1.png",
            encode_mask(MASKS[1, ::2, ::2]),
            "mask: is 16 wide and 12 high, but follows",
        ),
        ("masks/1.png", encode_mask(MASKS[1], "RGB"), "mask: .* is a colour, not a class"),
        ("masks/1.png", encode_mask(MASKS[1].astype(np.uint16) + 300, "I;16"), "mask: .*16"),
        ("masks/1.bmp", b"", r"images/1.jpg: has several masks masks/1\.\*"),
        ("images/3.jpg", b"", r"images/3.jpg: has no mask masks/3\.\*"),
    ],
    ids=["size", "colours", "depth", "several", "missing"],
)
def test_a_bad_mask_is_reported(mode, path, content, message):
    write_pairs()
    write_file(path, content)
    with pytest.raises(headrace.Error, match=message):
        list(headrace.Loader("segmentation", mode=mode, files="images", batch_size=1))


def test_a_directory_of_splits_is_refused():
    for split in "train", "val":
        write_pairs(f"set/images/{split}/{{}}.jpg", f"set/masks/{split}/{{}}.png")
    with pytest.raises(headrace.Error, match=r"several splits; .*set/images/train"):
        read_batch("set")
