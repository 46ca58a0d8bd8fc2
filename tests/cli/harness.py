"""Runs the command, and writes and reads its files without NumPy."""

import ast
import json
import os
import subprocess
from pathlib import Path

import pytest
from example_encoding import encode_example, frame_records


def make_id_records(numbers):
    return frame_records([encode_example({"id": number}) for number in numbers])


def read_npy(path):
    """The type, the shape and the elements' bytes."""
    content = Path(path).read_bytes()
    assert content[:8] == b"\x93NUMPY\x01\x00"
    start = 10 + int.from_bytes(content[8:10], "little")
    header = ast.literal_eval(content[10:start].decode())
    return header["descr"], header["shape"], content[start:]


def read_int64s(path):
    descr, _, data = read_npy(path)
    assert descr == "<i8"
    return list(memoryview(data).cast("q"))


class Cli:
    """Runs the executable `command` in the working directory. The `cli` fixture provides one."""

    def __init__(self, command):
        self.command = command

    def write(self, name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def make_argv(self, line, *words):
        """`line` is split at spaces, and `words` are not."""
        return [self.command, *line.split(), *map(str, words)]

    def run_command(self, line, *words, status=0):
        done = subprocess.run(self.make_argv(line, *words), capture_output=True, timeout=120)
        assert done.returncode == status, done.stderr.decode(errors="replace")
        return done.stdout.decode(), done.stderr.decode()

    def get_output(self, line, *words):
        return self.run_command(line, *words)[0]

    def get_result(self, line, *words):
        return json.loads(self.get_output(line, *words, "--json"))

    def get_error_message(self, line, *words, status=2):
        stdout, stderr = self.run_command(line, *words, status=status)
        assert stdout == ""
        return stderr

    def read_written_ids(self, directory):
        return [id for path in sorted(Path(directory).glob("*-id.npy")) for id in read_int64s(path)]


def requires_plugin(name):
    is_built = name in os.environ["PLUGINS"].split()
    return pytest.mark.skipif(not is_built, reason=f"requires the plugin {name}")
