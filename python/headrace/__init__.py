"""Feeds training loops from data where it lies.

loader = headrace.Loader("imagenet", mode="train", files="data/train-*", batch_size=64)
for batch in loader:
    batch["image"]

`headrace.stages` has a typed function for each built-in stage.
`headrace.torch` and `headrace.jax` have loaders that give those frameworks' arrays,
`headrace.transformers` has a Hugging Face Trainer, and `headrace.ray` has a source for Ray Data.
"""

import headrace.stages as stages  # the build generates it
from headrace._device import DeviceArray
from headrace._installation import get_include
from headrace._loader import Loader, Output
from headrace._native import VERSION as __version__
from headrace._preview import Preview, preview
from headrace._records import Records, Steps, Writer, records
from headrace._report import ConfigError, DataError, Error, FileError, PluginError, UsageError
from headrace._settings import Settings
from headrace._stage import Filter, Stage
from headrace._tuples import TupleView

__all__ = [
    "ConfigError",
    "DataError",
    "DeviceArray",
    "Error",
    "FileError",
    "Filter",
    "Loader",
    "Output",
    "PluginError",
    "Preview",
    "Records",
    "Settings",
    "Stage",
    "Steps",
    "TupleView",
    "UsageError",
    "Writer",
    "__version__",
    "get_include",
    "preview",
    "records",
    "stages",
]
