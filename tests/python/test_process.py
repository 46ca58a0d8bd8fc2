"""Signals, threads, forks, exits and imports. A blocking stage simulates any long wait."""

import io
import signal
import sys
import threading
import time

import pytest

import headrace


@pytest.fixture
def blocked_loader(numbers):
    """A loader whose workers wait, an event that is set when they do, and one to release them."""
    waiting, release_event = threading.Event(), threading.Event()

    def wait(sample, rng):
        waiting.set()
        return release_event.wait(30)

    with headrace.Loader(numbers, shuffle="none", stages=[headrace.Filter(wait)]) as loader:
        yield loader, waiting, release_event
        release_event.set()


def run_after_event(event, action):
    thread = threading.Thread(target=lambda: (event.wait(30), action()))
    thread.start()
    return thread


def test_ctrl_c_interrupts_a_wait_and_loses_nothing(blocked_loader):
    loader, waiting, release_event = blocked_loader
    with pytest.raises(KeyboardInterrupt):
        run_after_event(waiting, lambda: signal.raise_signal(signal.SIGINT))
        next(iter(loader))
    release_event.set()
    assert next(iter(loader))["n"].tolist() == list(range(10))


def test_progress_leaves_the_terminals_line_clear(numbers, monkeypatch):
    def sleep_briefly(sample, rng):
        time.sleep(0.1)  # a quick call shows none
        return sample

    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    headrace.preview(numbers, count=1, batch_size=1, stages=[sleep_briefly])
    *progress_lines, last, rest = terminal.getvalue().split("\r")
    assert progress_lines[0].startswith("headrace: ")
    assert (last, rest) == ("\033[K", "")


def test_a_signal_handler_can_save_the_state_during_a_wait(blocked_loader):
    loader, waiting, release_event = blocked_loader
    start, saved = loader.state_dict(), []
    before = signal.signal(
        signal.SIGUSR1, lambda *_: (saved.append(loader.state_dict()), release_event.set())
    )
    run_after_event(waiting, lambda: signal.raise_signal(signal.SIGUSR1))
    next(iter(loader))
    signal.signal(signal.SIGUSR1, before)
    assert saved == [start]


def test_another_thread_can_close_during_a_wait(blocked_loader):
    loader, waiting, _ = blocked_loader
    closer = run_after_event(waiting, loader.close)
    with pytest.raises(headrace.UsageError, match="closed"):
        next(iter(loader))
    closer.join(10)
    assert not closer.is_alive()


def test_threads_can_share_a_loader(numbers):
    loader = headrace.Loader(numbers, batch_size=1, repeat=True)
    seen = []

    def take_batches():
        seen.extend(int(batch["n"][0]) for _, batch in zip(range(25), loader, strict=False))

    threads = [threading.Thread(target=take_batches) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert sorted(seen) == list(range(100))


@pytest.mark.parametrize(
    "blocking_statement", ["time.sleep(1000)", "any(False for _ in iter(int, 1))"]
)
def test_exit_does_not_wait_for_a_stage(run_script, blocking_statement):
    output = run_script(f"""
        import threading, time
        busy = threading.Event()
        def stage(sample, rng):
            if sample["n"] >= 10:
                busy.set()
                {blocking_statement}
            return sample
        loader = headrace.Loader(numbers, mode="eval", threads=2, stages=[stage])
        for batch in loader:
            break
        print(busy.wait(30))
    """)
    assert output == "True\n"


def test_a_forked_child_needs_a_new_loader_and_the_parent_continues(run_script):
    output = run_script("""
        import os, sys
        def collect_numbers(batches):
            return [batch["n"].tolist() for batch in batches]
        config = numbers | {"stages": [lambda sample, rng: sample]}
        expected = collect_numbers(headrace.Loader(config))
        loader = headrace.Loader(config)
        first = next(iter(loader))
        if os.fork() == 0:
            try:
                next(iter(loader))
            except headrace.UsageError as error:
                print(error)
            reopened = collect_numbers(headrace.Loader(config))
            print(collect_numbers([first]) == expected[:1], reopened == expected)
            del first
            sys.exit()
        print(os.wait()[1], collect_numbers(loader) == expected[1:])
    """)
    error_message, child, parent = output.splitlines()
    assert "fork" in error_message
    assert (child, parent) == ("True True", "0 True")


def test_slow_modules_are_imported_lazily(run_script):
    output = run_script("""
        import sys
        print(sorted({"numpy", "importlib.metadata", "logging"} & sys.modules.keys()))
        next(iter(headrace.Loader(numbers)))
        print(sorted({"torch", "jax", "tensorflow"} & sys.modules.keys()))
    """)
    assert output == "[]\n[]\n"
