"""The `headrace` command: the C program, with the plugins that pip has installed."""

import os
import signal
import sys
from typing import NoReturn

from headrace import _installation


def main() -> NoReturn:
    directories = [
        os.environ.get("HEADRACE_PLUGIN_PATH", ""),
        *_installation.find_plugin_directories(),
    ]
    os.environ["HEADRACE_PLUGIN_PATH"] = os.pathsep.join(filter(None, directories))
    # Python ignores these, and the program would inherit that.
    for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signal_number, signal.SIG_DFL)
    os.execv(_installation.get_command_path(), ["headrace", *sys.argv[1:]])


if __name__ == "__main__":
    main()
