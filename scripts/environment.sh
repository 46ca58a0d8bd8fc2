#!/bin/bash
# Prints the path of a virtual environment that holds a requirements file. The environment lies in
# the user's cache directory, and is made again only when the file changes.
#
#   scripts/environment.sh REQUIREMENTS
set -euo pipefail

requirements=${1:?usage: $0 REQUIREMENTS}
directory=${XDG_CACHE_HOME:-$HOME/.cache}/headrace-environments/$(basename "$requirements" .txt)

mkdir -p "$(dirname "$directory")"
exec 9>"$directory.lock"
flock 9
if ! cmp -s "$requirements" "$directory/installed.txt" || [[ ! -x $directory/bin/python ]]; then
    echo "Installing $requirements in $directory" >&2
    python3 -m venv --clear "$directory" >&2
    "$directory/bin/pip" install --quiet --no-compile --disable-pip-version-check \
        --requirement "$requirements" >&2
    cp "$requirements" "$directory/installed.txt"
fi
echo "$directory"
