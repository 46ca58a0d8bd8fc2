"""DataLoaders that make DINO's ten views, on OpenCV, on torchvision's tensors or on Pillow.

They deliver uint8, with a worker for each CPU. OpenCV's bicubic resize has no antialiasing, so it
does less work than the others and than headrace.
"""

import os
import random
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image, ImageFilter
from torchvision.io import decode_image
from torchvision.transforms import v2

# The size, the range of the area, and the probabilities of blurring and of solarizing.
VIEWS = [(224, (0.4, 1), 1, 0), (224, (0.4, 1), 0.1, 0.2), *[(96, (0.05, 0.4), 0.5, 0)] * 8]
LEVELS: Any = np.arange(256, dtype=np.float32)
SOLARIZE_TABLE = np.where(LEVELS < 128, LEVELS, 255 - LEVELS).astype(np.uint8)
ViewLoader = Callable[[str], list[torch.Tensor]]


def create_torchvision_loader(use_pillow: bool) -> ViewLoader:
    def blur_image(image: Any) -> Any:
        sigma = random.uniform(0.1, 2)
        if use_pillow:
            return image.filter(ImageFilter.GaussianBlur(sigma))
        return v2.functional.gaussian_blur(image, 9, sigma)

    transforms = [
        v2.Compose(
            [
                v2.RandomResizedCrop(size, area, interpolation=v2.InterpolationMode.BICUBIC),
                v2.RandomHorizontalFlip(),
                v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
                v2.RandomGrayscale(0.2),
                v2.RandomApply([v2.Lambda(blur_image)], blur_probability),
                v2.RandomSolarize(128, solarize_probability),
                v2.ToImage(),
            ]
        )
        for size, area, blur_probability, solarize_probability in VIEWS
    ]

    def load_views(path: str) -> list[torch.Tensor]:
        image = Image.open(path).convert("RGB") if use_pillow else decode_image(path, mode="RGB")
        return [transform(image).as_subclass(torch.Tensor) for transform in transforms]

    return load_views


def scale_levels(image: Any, factor: float, offset: float) -> Any:
    return cv2.LUT(image, (LEVELS * factor + offset).clip(0, 255).astype(np.uint8))


def convert_to_grey(image: Any) -> Any:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def jitter_brightness(image: Any) -> Any:
    return scale_levels(image, random.uniform(0.6, 1.4), 0)


def jitter_contrast(image: Any) -> Any:
    factor = random.uniform(0.6, 1.4)
    mean = cv2.mean(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))[0]
    return scale_levels(image, factor, (1 - factor) * mean)


def jitter_saturation(image: Any) -> Any:
    factor = random.uniform(0.8, 1.2)
    return cv2.addWeighted(image, factor, convert_to_grey(image), 1 - factor, 0)


def jitter_hue(image: Any) -> Any:
    hue, saturation, value = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV))
    hue = cv2.LUT(hue, ((LEVELS + random.uniform(-18, 18)) % 180).astype(np.uint8))
    return cv2.cvtColor(cv2.merge([hue, saturation, value]), cv2.COLOR_HSV2RGB)


JITTERS = [jitter_brightness, jitter_contrast, jitter_saturation, jitter_hue]


def sample_crop(image: Any, area_range: tuple[float, float]) -> Any:
    height, width = image.shape[:2]
    for _ in range(10):
        area = height * width * random.uniform(*area_range)
        ratio = (4 / 3) ** random.uniform(-1, 1)
        crop_height, crop_width = round((area / ratio) ** 0.5), round((area * ratio) ** 0.5)
        if 0 < crop_height <= height and 0 < crop_width <= width:
            top = random.randint(0, height - crop_height)
            left = random.randint(0, width - crop_width)
            return image[top : top + crop_height, left : left + crop_width]
    return image


def load_opencv_views(path: str) -> list[torch.Tensor]:
    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    views = []
    for size, area, blur_probability, solarize_probability in VIEWS:
        view = cv2.resize(sample_crop(image, area), (size, size), interpolation=cv2.INTER_CUBIC)
        if random.random() < 0.5:
            view = cv2.flip(view, 1)
        if random.random() < 0.8:
            for jitter in random.sample(JITTERS, len(JITTERS)):
                view = jitter(view)
        if random.random() < 0.2:
            view = convert_to_grey(view)
        if random.random() < blur_probability:
            view = cv2.GaussianBlur(view, (9, 9), random.uniform(0.1, 2))
        if random.random() < solarize_probability:
            view = cv2.LUT(view, SOLARIZE_TABLE)
        views.append(torch.from_numpy(view))
    return views


class RandomViews(torch.utils.data.Dataset):
    def __init__(self, paths: list[str], load_views: ViewLoader) -> None:
        self.paths, self.load_views = paths, load_views

    def __len__(self) -> int:
        return 10**7

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        return self.load_views(random.choice(self.paths))


def create_batch_iterator(workload: str, files: list[str], batch_size: int) -> Iterator[Any]:
    """`workload` is opencv, torchvision or pillow."""
    cv2.setNumThreads(0)
    load_views: ViewLoader = load_opencv_views
    if workload != "opencv":
        load_views = create_torchvision_loader(use_pillow=workload == "pillow")
    worker_count = len(os.sched_getaffinity(0))
    dataset = RandomViews(files, load_views)
    return iter(torch.utils.data.DataLoader(dataset, batch_size, num_workers=worker_count))
