"""Reads one epoch, and keeps the loader open until standard input ends.

usage: hold_loader.py CONFIG

Other loaders of the same files then find the record metadata that they would in a second epoch.
"""

import sys

import headrace

if __name__ == "__main__":
    with headrace.Loader(sys.argv[1]) as loader:
        print(sum(1 for _ in loader), flush=True)
        sys.stdin.read()
