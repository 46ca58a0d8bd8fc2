#!/bin/bash
# Installs what is missing, builds, and measures headrace beside its peers. See --help.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

[[ " $* " =~ \ (-h|--help)\  ]] && exec python3 "$root/bench/compare.py" --help

install_packages build python
venv=${HEADRACE_VENV:-$("$root/scripts/environment.sh" "$root/scripts/requirements.txt")}
compile "$build" -Dpython="$venv/bin/python"
HEADRACE_BUILD=$build exec "$venv/bin/python" "$root/bench/compare.py" "$@"
