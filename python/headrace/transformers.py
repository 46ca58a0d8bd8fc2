"""A Hugging Face Trainer that takes `headrace.torch.Loader` objects as its datasets."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import torch
import transformers
from accelerate.utils import find_batch_size, recursively_apply

import headrace
from headrace.torch import Loader

__all__ = ["Trainer"]

Batch: TypeAlias = dict[str, Any]

# The key of the loader's state in a checkpoint's trainer_state.json.
_STATE_KEY = "headrace"


class _Batches:
    """The part of a DataLoader's interface that Trainer uses."""

    def __init__(self, loader: Loader, select_inputs: Callable[[Batch], Batch]) -> None:
        self.loader = loader
        self._select_inputs = select_inputs
        # Trainer reads only its length, as the sample count that it reports.
        self.dataset = range(sum(source["samples"] for source in loader.state_dict()["sources"]))

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Batch]:
        return map(self._select_inputs, self.loader)

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)


class _LoaderPosition(transformers.TrainerCallback):  # type: ignore[misc]
    """Moves the loader to Trainer's step, and checks that against the checkpoint's position."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        if not isinstance(objects["train_dataloader"], _Batches):
            return
        loader = objects["train_dataloader"].loader
        accumulation = args.gradient_accumulation_steps
        epoch, update_count = divmod(state.global_step, math.ceil(len(loader) / accumulation))
        batch_count = 0 if args.ignore_data_skip else update_count * accumulation
        saved_state = None if args.ignore_data_skip else state.stateful_callbacks.get(_STATE_KEY)
        if saved_state:
            loader.load_state_dict(saved_state)  # rejects other data or another seed
        loader._seek(epoch * len(loader) + batch_count)
        position = loader.state_dict()
        if saved_state and any(position[key] != saved_state[key] for key in ("epoch", "position")):
            raise headrace.ConfigError(
                "Trainer resumes by step count, so batch_size times world_size times "
                "gradient_accumulation_steps must equal the checkpoint's; to start the epoch "
                "again instead, set ignore_data_skip=True"
            )

    def on_step_end(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        if isinstance(objects["train_dataloader"], _Batches):
            state.stateful_callbacks[_STATE_KEY] = objects["train_dataloader"].loader.state_dict()


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """As `transformers.Trainer`, where any dataset may be a `headrace.torch.Loader`.

    A loader's own `batch_size` applies, and its batches skip the data collator.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._is_evaluating_loader = False
        self.add_callback(_LoaderPosition())

    def _get_dataloader(self, dataset: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(dataset, Loader):
            return _Batches(dataset, self._select_inputs)
        return super()._get_dataloader(dataset, *arguments, **keywords)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, _Batches):
            return dataloader  # _LoaderPosition has moved it
        return super().get_resumed_dataloader(dataloader, num_batches)

    def _select_inputs(self, batch: Batch) -> Batch:
        """Renames `label` as the default collator does, and removes the unused fields."""
        self._set_signature_columns_if_needed()
        names = self._signature_columns
        if "label" in batch and "labels" not in batch and "labels" in names:
            batch["labels"] = batch.pop("label")
        if not self.args.remove_unused_columns:
            return batch
        keeps_mask = self._is_evaluating_loader
        return {k: v for k, v in batch.items() if k in names or (k == "valid" and keeps_mask)}

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **keywords: Any) -> Any:
        if not isinstance(dataloader, _Batches):
            return super().evaluation_loop(dataloader, *arguments, **keywords)
        if self.args.batch_eval_metrics:
            raise headrace.ConfigError("a loader's evaluation needs batch_eval_metrics=False")
        # Trainer repeats each loss by the batch size, but prediction_step gives one for each row.
        batch_size, self.args.per_device_eval_batch_size = self.args.per_device_eval_batch_size, 1
        self._is_evaluating_loader, self.gather_function = True, self._gather_rows
        try:
            return super().evaluation_loop(dataloader, *arguments, **keywords)
        finally:
            self.args.per_device_eval_batch_size = batch_size
            self._is_evaluating_loader = False
            self.gather_function = self.accelerator.gather_for_metrics

    def prediction_step(
        self, model: Any, inputs: Mapping[str, Any], *arguments: Any, **keywords: Any
    ) -> Any:
        """For a loader's batch, returns one loss for each real row, and no padding rows."""
        if not self._is_evaluating_loader:
            return super().prediction_step(model, inputs, *arguments, **keywords)
        row_count = int(inputs["valid"].sum()) if "valid" in inputs else find_batch_size(inputs)
        # A rank with only padding still runs the model, which may contain collectives.
        inputs = {k: v[: max(1, row_count)] for k, v in inputs.items() if k != "valid"}
        loss, *outputs = super().prediction_step(model, inputs, *arguments, **keywords)
        losses = None if loss is None else loss.repeat(row_count)
        return losses, *recursively_apply(lambda tensor: tensor[:row_count], outputs)

    def _gather_rows(self, tensors: Any) -> Any:
        """As `accelerator.gather`, where the ranks may have different row counts."""

        def gather_tensor(tensor: torch.Tensor) -> torch.Tensor:
            row_count = torch.tensor([len(tensor)], device=tensor.device)
            row_counts = self.accelerator.gather(row_count).tolist()
            padded = tensor.new_zeros(max(1, *row_counts), *tensor.shape[1:])
            padded[: len(tensor)] = tensor
            parts = self.accelerator.gather(padded).chunk(len(row_counts))
            return torch.cat([part[:count] for part, count in zip(parts, row_counts, strict=True)])

        return recursively_apply(gather_tensor, tensors)
