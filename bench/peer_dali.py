"""imagenet_crop in NVIDIA DALI, on the CPU, with crop-only decoding and the fast IDCT."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nvidia.dali import fn, pipeline_def, tfrecord, types


def create_batch_iterator(workload: str, files: list[str], batch_size: int) -> Iterator[Any]:
    @pipeline_def(batch_size=batch_size, num_threads=len(os.sched_getaffinity(0)), device_id=None)
    def pipeline() -> Any:
        fields = fn.readers.tfrecord(
            path=files,
            index_path=[str(path.parent / "idx" / path.name) for path in map(Path, files)],
            random_shuffle=True,
            features={
                "image": tfrecord.FixedLenFeature((), tfrecord.string, ""),
                "label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
            },
        )
        image = fn.decoders.image_random_crop(
            fields["image"],
            output_type=types.RGB,
            use_fast_idct=True,
            random_area=[0.08, 1],
            random_aspect_ratio=[3 / 4, 4 / 3],
        )
        image = fn.resize(image, size=[224, 224], antialias=False)
        image = fn.flip(image, horizontal=fn.random.coin_flip())
        return image, fn.one_hot(fields["label"], num_classes=1000)

    run = pipeline().run
    while True:
        yield run()
