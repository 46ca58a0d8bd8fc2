"""The loader of NumPy batches, on which the frameworks' loaders build."""

import atexit
import copy
import json
import sys
import traceback
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self, Unpack

from headrace import _native
from headrace._config import Config, Source
from headrace._report import ConfigError, UsageError
from headrace._settings import ExpandedSignature, Settings
from headrace._tuples import TupleView

open_loaders: "weakref.WeakSet[Loader]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Workers must stop calling Python stages before the interpreter exits."""
    for loader in list(open_loaders):
        loader.close()


def reject_accelerate_wrapper() -> None:
    """Raises UsageError if the caller is one of the DataLoaders that accelerate prepares.

    Those divide the batches among the ranks a second time, reset the epoch and read one batch
    ahead of the saved state. They call nothing on a dataset that would identify them.
    """
    frames = traceback.walk_stack(sys._getframe())
    if any(frame.f_globals.get("__name__") == "accelerate.data_loader" for frame, _ in frames):
        raise UsageError(
            "a DataLoader from accelerate would drop or repeat this loader's records. Iterate over "
            "the loader itself and pass it to accelerator.register_for_checkpointing(); in place "
            "of transformers.Trainer, use headrace.transformers.Trainer"
        )


class Output(NamedTuple):
    """One array of a batch. The shape is a row's, with -1 where the size varies."""

    dtype: str
    shape: tuple[int, ...]


class Loader:
    """Batches as dicts of NumPy arrays. Each loop over it is one epoch.

    `source` is a pipeline's name, the path of a YAML config, or a dict of settings. Keywords are
    settings too, and override it, except that `stages`, `edit` and `plugins` add to its lists. A
    keyword that is None is ignored.

    `rank` and `world_size` default to those of torch.distributed, even if it is initialized later,
    or else to the launcher's.
    """

    __signature__ = ExpandedSignature()

    def __init__(self, source: Source | Config = None, /, **settings: Unpack[Settings]) -> None:
        self._config = source if isinstance(source, Config) else Config(source, settings)
        self._has_explicit_rank = all(map(self._config.native.has, ("rank", "world_size")))
        self._is_loop_unfinished = False
        self._loop_count = 0
        self._open(self._config, None)

    def _open(self, config: Config, state: str | None) -> None:
        """Replaces the native loader. A failure leaves the previous one in place."""
        process_group = self._get_process_group()
        if process_group:
            config.native.set_process_group(*process_group)
        native = _native.Loader(config.native, config.runners)
        if state is not None:
            native.restore(state)
        self._native, self._process_group = native, process_group
        open_loaders.add(self)
        self._description = json.loads(native.describe())
        outputs = (output for part in self._description["sources"] for output in part["outputs"])
        self._bfloat16_names = {
            output["name"] for output in outputs if output["dtype"] == "bfloat16"
        }

    def _reopen(self, state: str) -> None:
        self._open(copy.copy(self._config), state)

    def _get_process_group(self) -> tuple[int, int] | None:
        """The framework's rank and world size. With None, the library asks the launcher."""
        distributed = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        return None

    def _get_native(self) -> _native.Loader:
        """Reopens the loader at its position if the process group has changed."""
        if not self._has_explicit_rank and self._get_process_group() != self._process_group:
            self._reopen(self._native.save())
        return self._native

    def _seek(self, step: int, step_count: int = sys.maxsize) -> None:
        """Moves to `step`, counted from epoch 0, and prefetches at most `step_count` batches."""
        self._get_native().seek(step, step_count)
        self._is_loop_unfinished = False

    def _iterate_batches(self) -> Iterator[dict[str, Any]]:
        """Returns an iterator over one loop's batches, with bfloat16 as uint16."""
        self._get_native()
        if self._description["world_size"] > 1:
            reject_accelerate_wrapper()
        return self._generate_batches()

    def _generate_batches(self) -> Iterator[dict[str, Any]]:
        native = self._get_native()
        is_evaluation = self._description["mode"] == "eval"
        if is_evaluation and self._is_loop_unfinished:
            self.set_epoch(native.epoch() + 1)
        self._loop_count = loop_number = self._loop_count + 1
        ends_epoch = False
        while not ends_epoch:
            if is_evaluation and loop_number != self._loop_count:
                raise UsageError(
                    "another loop has restarted this evaluation; open one loader for each loop "
                    "that runs at the same time"
                )
            batch, ends_epoch = self._native.next()
            self._is_loop_unfinished = not ends_epoch
            yield batch

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Iterates to the end of the epoch.

        Training continues after the last batch delivered. Evaluation starts at the first batch,
        unless a state was just loaded.
        """
        batches = self._iterate_batches()
        return map(self._view_bfloat16, batches) if self._bfloat16_names else batches

    def _view_bfloat16(self, batch: dict[str, Any]) -> dict[str, Any]:
        from headrace._values import get_numpy_dtype

        for name in self._bfloat16_names & batch.keys():
            if batch[name].dtype == "uint16":
                batch[name] = batch[name].view(get_numpy_dtype("bfloat16"))
        return batch

    def as_tuple(self, *names: str) -> TupleView:
        """Returns a view that gives these arrays of each batch, as in `for x, y in view`."""
        for source in self._description["sources"]:
            available = [output["name"] for output in source["outputs"]]
            if not names or any(name not in available for name in names):
                raise ConfigError(f"as_tuple: needs names among {available}, not {list(names)}")
        return TupleView(self, names)

    def __len__(self) -> int:
        """The number of batches in a complete epoch, the same on all ranks."""
        return self._get_native().length()

    @property
    def epoch(self) -> int:
        """The epoch of the next batch."""
        return self._get_native().epoch()

    def set_epoch(self, epoch: int) -> None:
        """Moves to the start of `epoch`, unless it is the current one."""
        native = self._get_native()
        previous_epoch = native.epoch()
        native.set_epoch(epoch)
        self._is_loop_unfinished &= epoch == previous_epoch

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch delivered: small, JSON, and equal on all ranks."""
        return dict(json.loads(self._get_native().save()))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Moves to a saved position. A state from other data or another seed is rejected."""
        try:
            text = json.dumps(dict(state), default=lambda number: number.item())
        except (TypeError, ValueError, AttributeError):
            raise ConfigError(f"state: needs a result of state_dict(), not {state!r:.80}") from None
        self._get_native().restore(text)
        self._is_loop_unfinished = False

    @property
    def outputs(self) -> dict[str, Output]:
        """The name, type and shape of each array of a batch."""
        first, *others = (
            {out["name"]: Output(out["dtype"], tuple(out["shape"])) for out in source["outputs"]}
            for source in self._description["sources"]
        )
        if any(other != first for other in others):
            raise UsageError("the sources of this mix differ in their outputs; see describe()")
        return first

    @property
    def class_names(self) -> list[str]:
        """The name of each class, in label order. It is empty if the data has no names."""
        tagged = [
            [
                out["tags"]["class_names"]
                for out in source["outputs"]
                if "class_names" in out["tags"]
            ]
            for source in self._description["sources"]
        ]
        # A pipeline's tag takes precedence, since the pipeline may renumber the stored labels.
        stored = [] if all(tagged) else json.loads(self._get_native().get_metadata("class_names"))
        lists = {
            tuple(names)
            for index, tags in enumerate(tagged)
            for names in [tag.split("\n") for tag in tags] or [stored[index]]
        }
        if len(lists) > 1:
            raise UsageError(
                "the loader's fields or sources differ in their classes; see describe()"
            )
        return list(lists.pop())

    def describe(self) -> dict[str, Any]:
        """What the config expanded to: settings, parameters, features, stages and outputs."""
        return dict(json.loads(self._get_native().describe()))

    def stats(self) -> dict[str, Any]:
        """Counts, the time in each stage and the time spent waiting, since the loader opened."""
        return dict(json.loads(self._get_native().stats()))

    def close(self) -> None:
        """Stops the workers. Any thread may call it, and batches stay valid."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        raise UsageError("a loader cannot be pickled; save its state_dict(), and open another")
