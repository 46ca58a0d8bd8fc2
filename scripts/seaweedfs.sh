#!/bin/bash
# Prints the path of SeaweedFS, the S3 store of the tests. If need be, micromamba installs it from
# conda-forge, in the user's cache directory.
set -euo pipefail

directory=${XDG_CACHE_HOME:-$HOME/.cache}/headrace-environments/seaweedfs
if [[ ! -x $directory/bin/weed ]]; then
    if ! command -v micromamba >/dev/null; then
        echo "The tests of S3 need SeaweedFS: install micromamba, or name its program in WEED." >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$directory" --channel conda-forge seaweedfs=4.18 >&2
fi
echo "$directory/bin/weed"
