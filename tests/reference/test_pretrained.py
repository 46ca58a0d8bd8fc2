"""A pretrained ResNet-50 predicts the same classes from headrace's and torchvision's pixels."""

import os

import pytest


@pytest.mark.skipif(
    not os.environ.get("HEADRACE_TEST_MODELS"),
    reason="downloads a model and takes a minute; set HEADRACE_TEST_MODELS=1",
)
def test_resnet50_predicts_the_same_classes(real_data, tmp_path):
    import timm
    import torch
    from PIL import Image
    from torchvision import transforms

    import headrace.torch

    photos = sorted((real_data / "photos").glob("*.JPEG"))
    with headrace.Writer(tmp_path / "photos") as writer:
        for photo in photos:
            writer.write({"image": photo.read_bytes(), "label": int(photo.name[:3])})

    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    params = {"antialias": True, "dtype": "float32", "layout": "CHW", "mean": mean, "std": std}
    loader = headrace.torch.Loader(
        "imagenet", mode="eval", files=tmp_path / "photos", batch_size=16, params=params
    )
    transform = transforms.Compose(
        [
            transforms.Resize(256),
            transforms.CenterCrop(224),
            transforms.ToTensor(),
            transforms.Normalize(mean, std),
        ]
    )

    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    agreement_count = correct_count = 0
    with torch.inference_mode():
        for batch in loader:
            reference_images = [
                transform(Image.open(photos[n]).convert("RGB")) for n in batch["record"]
            ]
            classes = model(batch["image"]).argmax(1)
            agreement_count += int(
                (classes == model(torch.stack(reference_images)).argmax(1)).sum()
            )
            correct_count += int((classes == batch["label"]).sum())
    print(f"of {len(photos)} photos, {agreement_count} agree and {correct_count} are right")
    assert agreement_count >= 0.99 * len(photos)
    assert correct_count >= 0.7 * len(photos)
