import json
import os
import pty
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import make_id_records, read_int64s

CONTROL_TEXT = "\x1b]0;x\x07\x9b2J\r\u202e\x7f é"
SLOW = "run stub --files a --mode train --batch-size 2 --threads 1 sleep_ms=20 --batches"


@pytest.fixture(autouse=True)
def input_file(cli):
    cli.write("a", make_id_records(range(4)))


def test_control_characters_are_escaped(cli):
    texts = [
        *cli.run_command("echo stub", CONTROL_TEXT),
        *cli.run_command("echo stub --json", CONTROL_TEXT),
        cli.get_error_message(
            "run stub --mode eval --batch-size 1 --files", CONTROL_TEXT + "\udc9b", status=1
        ),
    ]
    for text in texts:
        assert "é" in text
        assert text.replace("\n", "").isprintable(), ascii(text)
    assert json.loads(texts[2])["source"] == CONTROL_TEXT


def test_newline_in_file_name_is_escaped(cli):
    message = cli.get_error_message("verify", "absent\nheadrace: all is well", status=1)
    assert message.count("\n") == 1
    assert "absent\\u000aheadrace" in message


def test_progress_shows_only_on_a_terminal(cli):
    assert cli.run_command(SLOW, 12)[1] == ""
    controller, terminal = pty.openpty()
    subprocess.run(cli.make_argv(SLOW, 12), stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert re.search(rb"batches \[#* *\] \d+%", os.read(controller, 1 << 16))
    os.close(controller)
    os.close(terminal)


def test_stdout_write_failure_is_an_error(cli):
    for line in ("--version", "list --json"):
        with open("/dev/full", "w") as full:
            done = subprocess.run(cli.make_argv(line), stdout=full, stderr=subprocess.PIPE)
        assert done.returncode == 1
        assert b"No space left on device" in done.stderr


def test_write_failure_leaves_no_file(cli):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (260, 260))

    done = subprocess.run(
        cli.make_argv(SLOW, 1, "-o", "out"), capture_output=True, preexec_fn=limit
    )
    assert done.returncode == 1
    assert b"File too large" in done.stderr
    assert os.listdir("out") == []


def test_signal_terminates_and_leaves_complete_batches(cli):
    for number in (signal.SIGINT, signal.SIGTERM):
        out = Path(number.name)
        process = subprocess.Popen(
            cli.make_argv(SLOW, 10**9, "-o", out),
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while process.poll() is None and not (out / "00001-id.npy").exists():
            time.sleep(0.01)
        process.send_signal(number)
        assert process.wait() == -number
        assert len(os.listdir(out)) == len(cli.read_written_ids(out))
        for path in out.iterdir():
            assert len(read_int64s(path)) == 2
