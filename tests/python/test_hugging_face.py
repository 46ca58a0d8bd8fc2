import json
from pathlib import Path

import pytest

import headrace


@pytest.fixture(scope="module")
def rank_results(numbers, start_python, tmp_path_factory):
    """What each of two ranks observed. One job serves all tests, since its imports are slow."""
    directory = tmp_path_factory.mktemp("hugging_face")
    script = Path(__file__).with_name("hugging_face_rank.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        with start_python(script, numbers["files"], directory) as process:
            try:
                process.communicate(timeout=300)
            finally:
                process.kill()
    assert process.returncode == 0
    return [json.loads((directory / f"{rank}.json").read_text()) for rank in range(2)]


def read_epochs(numbers, rank, epoch_count):
    loader = headrace.Loader(numbers, batch_size=5, rank=rank, world_size=2)
    return [n for _ in range(epoch_count) for batch in loader for n in batch["n"].tolist()]


@pytest.mark.parametrize("rank", [0, 1])
def test_accelerate_trains_evaluates_and_resumes(rank_results, numbers, rank):
    result = rank_results[rank]["accelerate"]
    assert result["trained"] == read_epochs(numbers, rank, 1)
    assert result["resumed"] == result["trained"][5:]
    assert result["sums"] == [sum(range(100)), 100]
    assert "register_for_checkpointing" in result["prepared_error"]


@pytest.mark.parametrize("rank", [0, 1])
def test_trainer_trains_and_resumes(rank_results, numbers, rank):
    result = rank_results[rank]["trainer"]
    assert result["trained"] == read_epochs(numbers, rank, 2)
    assert result["resumed"] == result["trained"][7 * 2 * 5 :]
    assert "must equal the checkpoint's" in result["resized_error"]
    assert "headrace.transformers.Trainer" in result["base_class_error"]


@pytest.mark.parametrize("rank", [0, 1])
def test_trainer_evaluates_each_record_once_with_and_without_padding(rank_results, rank):
    result = rank_results[rank]["trainer"]
    assert result["labels"] == 2 * [list(range(100))]
    assert result["logits"] == 2 * [list(range(0, 200, 2))]
    assert result["losses"] == pytest.approx([49.5, 49.5])
