"""The benchmark workloads, their peers and their performance targets."""

from dataclasses import dataclass, field
from typing import Any

from runners import BUILD

# The files of each set of records, within its directory.
RECORD_SETS = {
    "imagenet": "train-*",
    "imagenet_32": "train-*",
    "imagenet_4000": "train-*",
    "imagenet_4000_restart": "train-*",
    "imagenet_png": "train-*",
    "video_alignment": "clips_train-*",
    "detection": "train-*",
    "coco": "train-*",
    "segmentation": "train-*",
    "flow": "fc_train.tfrecords",
    "flow_compact": "fc_train.tfrecords",
    "taxi": "trips-*",
    "taxi_gzip": "trips-*",
}

FLOW_PAIRS = 36

TAXI_FEATURES = {
    "bytes": "company payment_type",
    "float32": "dropoff_latitude dropoff_longitude fare pickup_latitude pickup_longitude tips "
    "trip_miles",
    "int64": "dropoff_census_tract dropoff_community_area pickup_census_tract "
    "pickup_community_area trip_seconds trip_start_day trip_start_hour trip_start_month "
    "trip_start_timestamp",
}

CROP_ONLY_PARAMS = {"mixup": False, "pca_jitter": False}

STATES = ("as-is", "indexed", "later-epochs")
MIN_PYTHON_RATE_FRACTION = 0.97  # of the command line's rate
MEMORY_THREADS = 2  # memory targets hold for this many threads


@dataclass(frozen=True)
class Workload:
    records: str
    pipeline: str
    batch_size: int
    settings: dict[str, Any] = field(default_factory=dict)
    # Times the best peer's rate, for the records as they are and after `headrace index`. A state
    # with no target is not measured.
    targets: tuple[float | None, float | None] = (None, None)
    max_megabytes: int | None = None
    peers: tuple[str, ...] = ("tfdata",)
    peer_workload: str | None = None  # another workload, whose peers' rates serve for this one too
    variation: bool = False  # of imagenet_crop: measured on the command line, with no index
    cold: bool = False  # its files are kept out of the page cache
    # Whether an as-is run ends with its first epoch. Otherwise it keeps no JPEG checkpoints, which
    # it would reuse far sooner than a run on a full-size dataset.
    one_epoch: bool = False
    later_epochs_target: float | None = None  # with the checkpoints that the first epoch has found

    def get_target(self, state: str) -> float | None:
        return (*self.targets, self.later_epochs_target)[STATES.index(state)]

    def create_config(self, files: list[str]) -> dict[str, Any]:
        base_settings = {"pipeline": self.pipeline, "mode": "train", "batch_size": self.batch_size}
        return {**base_settings, "files": files, **self.settings}


def create_imagenet_workload(
    settings: dict[str, Any], targets: tuple[float, float], **options: Any
) -> Workload:
    return Workload("imagenet", "imagenet", 64, settings, targets, **options)


def create_crop_variation(
    params: dict[str, Any] | None = None,
    records: str = "imagenet",
    batch_size: int = 64,
    shuffle: str = "full",
    target: float = 1,
    **options: Any,
) -> Workload:
    settings = {"params": {**CROP_ONLY_PARAMS, **(params or {})}, "shuffle": shuffle}
    return Workload(
        records, "imagenet", batch_size, settings, (target, None), variation=True, **options
    )


def create_taxi_workload(
    records: str, settings: dict[str, Any], target: float, **options: Any
) -> Workload:
    features = {
        key: {"type": dtype, "default": "" if dtype == "bytes" else 0}
        for dtype, keys in TAXI_FEATURES.items()
        for key in keys.split()
    }
    settings = {"features": features, **settings}
    return Workload(records, "tfrecord", 256, settings, (target, None), **options)


WORKLOADS = {
    "imagenet_crop": create_imagenet_workload(
        {"params": CROP_ONLY_PARAMS},
        (3.0, 4.2),
        one_epoch=True,
        later_epochs_target=4.0,
        max_megabytes=120,
        peers=("tfdata", "dali", "torchvision"),
    ),
    "imagenet_default": create_imagenet_workload({}, (3.5, 4.4), max_megabytes=120),
    "imagenet_val": create_imagenet_workload(
        {"mode": "eval"}, (2.7, 2.7), max_megabytes=120, one_epoch=True
    ),
    "imagenet_deit": create_imagenet_workload(
        {"params": {"recipe": "deit", "batch_duplicates": 1}}, (3.5, 4.0), peers=("timm",)
    ),
    "video_alignment": Workload("video_alignment", "video_alignment", 2, {}, (5.0, None), 350),
    "detection": Workload(
        "detection", "detection", 16, {"params": {"sequence_length": 8}}, (3.0, None), 450
    ),
    "coco": Workload("coco", "coco", 8, {}, (3.0, 3.2), 300),
    "segmentation": Workload(
        "segmentation",
        "segmentation",
        16,
        {"plugins": str(BUILD.resolve() / "bench/segmentation.so")},
        (2.0, None),
    ),
    "flow": Workload("flow", "flow", 8, {}, (None, 5.0), 300),
    "flow_compact": Workload(
        "flow_compact", "flow", 8, {}, (10.0, None), 300, peer_workload="flow"
    ),
    "taxi_eval": create_taxi_workload("taxi", {"mode": "eval"}, 5.0),
    # The peer does not shuffle at all, which favours it.
    "taxi_shuffle": create_taxi_workload(
        "taxi", {"shuffle": "full"}, 3.0, peer_workload="taxi_eval"
    ),
    "taxi_gzip": create_taxi_workload("taxi_gzip", {"mode": "eval"}, 3.0),
    "crop_32": create_crop_variation({"crop_size": 32}, "imagenet_32", 256),
    **{
        f"crop_4000{suffix}": create_crop_variation(
            records=f"imagenet_4000{suffix}",
            batch_size=8,
            target=2.5,
            one_epoch=True,
            later_epochs_target=2.5,
        )
        for suffix in ("", "_restart")
    },
    "crop_png": create_crop_variation(records="imagenet_png"),
    "crop_antialias": create_crop_variation({"antialias": True}),
    "crop_float16_chw": create_crop_variation(
        {"dtype": "float16", "layout": "CHW", "normalize": True}
    ),
    "crop_colour": create_crop_variation({"color_jitter": True}),
    "crop_batch_1": create_crop_variation(batch_size=1),
    "crop_batch_1024": create_crop_variation(batch_size=1024),
    "crop_cold": create_crop_variation(
        target=2.3, cold=True, max_megabytes=150, one_epoch=True, later_epochs_target=2.3
    ),
    "crop_cold_blocks": create_crop_variation(
        shuffle="blocks",
        target=2.3,
        cold=True,
        max_megabytes=150,
        one_epoch=True,
        peer_workload="crop_cold",
    ),
}
