"""Batches on a GPU, from Python. tests/cuda compares every operation with the CPU's."""

import subprocess
import sys
from pathlib import Path

import pytest

import headrace

FAKE_DRIVER = Path(headrace.__file__).parents[2] / "tests/cuda/libcuda.so.1"
HAS_GPU = Path("/dev/nvidiactl").exists()

needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")


@pytest.fixture
def fake_driver(monkeypatch):
    """Child processes load the simulated driver, whose device memory is host memory."""
    if not FAKE_DRIVER.exists():
        pytest.skip("needs a build with tests")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(FAKE_DRIVER.parent), prepend=":")


@pytest.mark.skipif(HAS_GPU, reason="needs a machine with no NVIDIA GPU")
def test_a_missing_driver_is_a_config_error(numbers):
    with pytest.raises(headrace.ConfigError, match="device cuda: no NVIDIA driver is installed"):
        headrace.Loader(numbers, device="cuda")


def test_the_plugin_is_loaded_only_for_a_device(run_script):
    output = run_script("""
        next(iter(headrace.Loader(numbers)))
        print("cuda.so" in open("/proc/self/maps").read())
    """)
    assert output == "False\n"


def test_device_arrays_equal_host_arrays(fake_driver, run_script):
    run_script("""
        import numpy
        with headrace.Loader(numbers, device="cuda:1") as loader:
            batches = list(loader)
            assert loader.stats()["device"]["memory_bytes"] > 0
        for batch, expected in zip(batches, headrace.Loader(numbers), strict=True):
            assert batch.pop("name").tolist() == expected.pop("name").tolist()
            for name, array in batch.items():
                assert array.__dlpack_device__() == (2, 1) and len(array) == 10
                assert (array.dtype, array.shape) == (expected[name].dtype, expected[name].shape)
                numpy.testing.assert_array_equal(array.numpy(), expected[name], strict=True)
    """)


def test_numpy_consumes_both_versions_of_dlpack(fake_driver, run_script):
    """NumPy takes only host memory, so each tensor's device type is overwritten first."""
    run_script("""
        import ctypes, numpy
        get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
        get_pointer.restype = ctypes.c_void_p
        get_pointer.argtypes = ctypes.py_object, ctypes.c_char_p
        count_objects = ctypes.CDLL("libcuda.so.1").fake_cuda_count_objects

        class Producer:
            def __init__(self, capsule, name, device_offset):
                address = get_pointer(capsule, name) + device_offset
                device_type = ctypes.c_int32.from_address(address)
                assert device_type.value == 2
                device_type.value = 1
                self.__dlpack__ = lambda **options: capsule

        stages = [{"cast": {"field": "n", "dtype": "bool"}}]
        expected = next(iter(headrace.Loader(numbers, stages=stages)))
        with headrace.Loader(numbers, stages=stages, device="cuda") as loader:
            batch = next(iter(loader))
        arrays = []
        for name in ("pair", "digits", "n"):
            array = batch[name]
            array.__dlpack__(stream=1), array.__dlpack__(max_version=(1, 0))  # never consumed
            for producer in (
                Producer(array.__dlpack__(stream=7), b"dltensor", 8),
                Producer(array.__dlpack__(max_version=(1, 1)), b"dltensor_versioned", 40),
            ):
                arrays.append((numpy.from_dlpack(producer), expected[name]))
        del batch, array, producer
        assert all(a.dtype == b.dtype and numpy.array_equal(a, b) for a, b in arrays)
        assert count_objects() > 0
        del arrays
        assert count_objects() == 0
    """)


def test_the_command_line_writes_the_same_files(fake_driver, numbers, tmp_path):
    for device in ("cpu", "cuda"):
        command = [sys.executable, "-m", "headrace", "run", "tfrecord", "--mode", "eval"]
        options = ["--files", numbers["files"], "--device", device, "--out", tmp_path / device]
        subprocess.run([*command, *options], check=True, capture_output=True)
    files = {path.name: path.read_bytes() for path in (tmp_path / "cpu").iterdir()}
    assert files
    assert {path.name: path.read_bytes() for path in (tmp_path / "cuda").iterdir()} == files


def test_torch_opens_the_gpu_that_is_current_at_each_loop(fake_driver, run_script):
    """PyTorch cannot use the simulated driver, so its CUDA functions are replaced."""
    run_script("""
        import headrace.torch, torch
        selected = []
        torch.cuda.device_count = lambda: 2
        torch.cuda.is_initialized = lambda: bool(selected)
        torch.cuda.current_device = lambda: selected[-1]
        headrace.torch.from_dlpack = lambda array: array

        expected = iter(headrace.Loader(numbers))
        loader = headrace.torch.Loader(numbers, device="cuda", execution="gpu")
        assert "device" not in loader.stats()
        for index in (1, 0):
            selected.append(index)
            array = next(iter(loader))["n"]
            assert array.__dlpack_device__() == (2, index)
            assert array.numpy().tolist() == next(expected)["n"].tolist()
    """)


@needs_gpu
def test_torch_tensors_equal_host_tensors(numbers):
    import torch

    import headrace.torch

    stages = [{"cast": {"field": "pair", "dtype": "bfloat16"}}]
    batches = list(headrace.torch.Loader(numbers, stages=stages, device="cuda"))
    for batch, expected in zip(batches, headrace.torch.Loader(numbers, stages=stages), strict=True):
        assert batch.pop("name").tolist() == expected.pop("name").tolist()
        for name, tensor in batch.items():
            assert tensor.is_cuda
            assert tensor.dtype == expected[name].dtype
            assert torch.equal(tensor.cpu(), expected[name])


@needs_gpu
def test_kernels_queued_on_any_stream_read_a_dropped_tensor(numbers):
    import torch

    import headrace.torch

    copies = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for batch in headrace.torch.Loader(numbers, device="cuda", prefetch=1):
            torch.cuda._sleep(50_000_000)
            copies.append(batch["n"].clone())
    torch.cuda.synchronize()
    assert [n.tolist() for n in copies] == [b["n"].tolist() for b in headrace.Loader(numbers)]


@needs_gpu
def test_workers_leave_a_graph_capture_intact(numbers):
    import time

    import torch

    import headrace.torch

    def delay(sample):
        time.sleep(0.002)
        return sample

    batches = iter(headrace.torch.Loader(numbers, device="cuda", threads=1, stages=[delay]))
    first, graph = next(batches)["n"], torch.cuda.CUDAGraph()
    first.add(1)
    with torch.cuda.graph(graph):
        incremented = first.add(1)
        time.sleep(0.2)
    graph.replay()
    assert torch.equal(incremented - 1, first)
    assert len(list(batches)) == 9


@needs_gpu
def test_jax_arrays_equal_host_arrays(run_script, monkeypatch):
    pytest.importorskip("jax_plugins", reason="needs JAX for CUDA")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    run_script("""
        import headrace.jax, numpy
        batches = list(headrace.jax.Loader(numbers, device="cuda"))
        for batch, expected in zip(batches, headrace.Loader(numbers), strict=True):
            for name in ("n", "pair", "digits"):
                assert batch[name].device.platform == "gpu"
                assert numpy.array_equal(batch[name], expected[name])
    """)
