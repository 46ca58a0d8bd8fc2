import copy
import itertools
import os
import pickle

import lightning
import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import headrace
import headrace.torch


def collect_numbers(batches):
    return [n for batch in batches for n in batch["n"].tolist()]


def read_epochs(config, count, **settings):
    loader = headrace.Loader(config, **settings)
    return [collect_numbers(loader) for _ in range(count)]


def test_tensors(numbers):
    batch = next(iter(headrace.torch.Loader(numbers, mode="eval", batch_size=2)))
    assert torch.equal(batch["pair"], torch.tensor([[0, 0.5], [1, 1.5]]))
    assert batch["name"].tolist() == [b"#0", b"#1"]


def test_bfloat16(numbers):
    import ml_dtypes

    def narrow(sample, rng):
        return {"pair": sample["pair"].astype(ml_dtypes.bfloat16)}

    config = numbers | {"mode": "eval", "batch_size": 2, "stages": [narrow, narrow]}
    tensor = next(iter(headrace.torch.Loader(config)))["pair"]
    array = next(iter(headrace.Loader(config)))["pair"]
    assert (tensor.dtype, array.dtype) == (torch.bfloat16, ml_dtypes.bfloat16)
    assert tensor.tolist() == array.tolist() == [[0, 0.5], [1, 1.5]]


def test_device(numbers):
    batch = next(iter(headrace.torch.Loader(numbers, device="meta")))
    assert (batch["pair"].device.type, batch["pair"].shape) == ("meta", (10, 2))
    assert batch["name"].dtype == object


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda(numbers):
    batches = list(headrace.torch.Loader(numbers, device="cuda"))
    assert all(batch["n"].is_cuda for batch in batches)
    assert [collect_numbers(batches)] == read_epochs(numbers, 1)


@pytest.mark.parametrize(
    "names",
    [
        ("RANK", "WORLD_SIZE"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ],
)
@pytest.mark.parametrize("loader_type", [headrace.Loader, headrace.torch.Loader])
def test_rank_from_the_launcher_unless_given(numbers, monkeypatch, names, loader_type):
    monkeypatch.setenv(names[0], "1")
    monkeypatch.setenv(names[1], "2")
    assert [collect_numbers(loader_type(numbers))] == read_epochs(numbers, 1, rank=1, world_size=2)
    assert len(loader_type(numbers, world_size=1)) == 10


@pytest.mark.parametrize("loader_type", [headrace.Loader, headrace.torch.Loader])
def test_rank_from_a_process_group_that_starts_later(numbers, loader_type):
    from torch.testing._internal.distributed.fake_pg import FakeStore

    loader = loader_type(numbers)
    loader.set_epoch(1)
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=2, world_size=5)
    try:
        assert collect_numbers(loader) == read_epochs(numbers, 2, rank=2, world_size=5)[1]
    finally:
        torch.distributed.destroy_process_group()


def test_an_abandoned_evaluation_restarts(numbers):
    loader = headrace.torch.Loader(numbers, mode="eval")
    next(iter(loader))
    assert collect_numbers(loader) == list(range(100))


def test_a_pickled_loader_keeps_the_position(numbers):
    loader = headrace.torch.Loader(numbers)
    next(iter(loader))
    assert collect_numbers(pickle.loads(pickle.dumps(loader))) == collect_numbers(loader)


def test_a_closed_loader_stays_closed(numbers):
    with headrace.torch.Loader(numbers) as loader:
        pickle.dumps(loader)
    with pytest.raises(headrace.UsageError, match="closed"):
        len(loader)


def test_a_copy_keeps_the_config_of_construction(numbers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(numbers["files"])
    (tmp_path / "train.yaml").write_text("mode: train\nbatch_size: 10\n")
    features = {"n": "int64"}
    loader = headrace.torch.Loader("train.yaml", files=iter(["data"]), features=features)
    (tmp_path / "train.yaml").write_text("mode: train\nbatch_size: 20\n")
    features.clear()
    monkeypatch.chdir("/")
    duplicate = copy.deepcopy(loader)
    assert len(duplicate) == 10
    assert [collect_numbers(duplicate), collect_numbers(duplicate)] == read_epochs(numbers, 2)


def test_construction_under_the_meta_device(numbers):
    with torch.device("meta"):
        assert [collect_numbers(headrace.torch.Loader(numbers))] == read_epochs(numbers, 1)


def test_closed_loaders_hold_no_descriptors(numbers):
    descriptor_count = len(os.listdir("/proc/self/fd"))
    loaders = [headrace.torch.Loader(numbers) for _ in range(10)]
    for loader in loaders:
        loader.close()
    assert len(os.listdir("/proc/self/fd")) <= descriptor_count


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wrapper_type", [DataLoader, StatefulDataLoader])
def test_dataloader_workers_are_rejected(numbers, wrapper_type):
    loader = headrace.torch.Loader(numbers)
    with pytest.raises(headrace.UsageError, match="num_workers=0"):
        list(wrapper_type(loader, None, num_workers=1, multiprocessing_context="fork"))
    assert [collect_numbers(wrapper_type(loader, None)) for _ in range(2)] == read_epochs(
        numbers, 2
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", ["train", "eval"])
def test_stateful_dataloader_resumes(numbers, mode):
    saved, restored = (
        StatefulDataLoader(headrace.torch.Loader(numbers, mode=mode), None) for _ in range(2)
    )
    first_batch = next(iter(saved))
    restored.load_state_dict(saved.state_dict())
    assert [collect_numbers([first_batch, *restored]), collect_numbers(restored)] == read_epochs(
        numbers, 2, mode=mode
    )


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.trained, self.validated = [], []

    def training_step(self, batch):
        self.trained.append(batch)
        return self.weight * batch["pair"].sum()

    def validation_step(self, batch):
        if not self.trainer.sanity_checking:
            self.validated.append(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.filterwarnings("ignore")
def test_lightning_resumes_from_its_checkpoints(numbers, tmp_path):
    def fit(checkpoint=None, **options):
        model = Recorder()
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", **quiet, **options)
        loaders = headrace.torch.Loader(numbers), headrace.torch.Loader(numbers, mode="eval")
        trainer.fit(model, *loaders, ckpt_path=checkpoint)
        return model

    checkpoint_options = {"dirpath": tmp_path, "save_top_k": -1}
    checkpoint = lightning.pytorch.callbacks.ModelCheckpoint
    uninterrupted = fit(
        callbacks=[
            checkpoint(filename="{step}", every_n_train_steps=1, **checkpoint_options),
            checkpoint(filename="{epoch}", **checkpoint_options),
        ]
    )
    assert collect_numbers(uninterrupted.trained) == list(itertools.chain(*read_epochs(numbers, 2)))
    assert collect_numbers(uninterrupted.validated) == 2 * list(range(100))
    for name, steps in [("step=4", 4), ("step=10", 10), ("epoch=0", 10), ("step=13", 13)]:
        resumed = fit(tmp_path / f"{name}.ckpt", enable_checkpointing=False)
        assert collect_numbers(resumed.trained) == collect_numbers(uninterrupted.trained[steps:]), (
            name
        )
