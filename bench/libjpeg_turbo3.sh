#!/bin/bash
# Builds headrace with libjpeg-turbo 3 from conda-forge, tests its codecs, and compares its CPU time
# and its batches with those of the build in $HEADRACE_BUILD. The arguments are those of
# regression.py that follow the other build.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/headrace-environments/libjpeg-turbo3
[[ -f $prefix/lib/libjpeg.so ]] ||
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge libjpeg-turbo=3.2
turbo_build=$build-libjpeg-turbo3
only=cli/headrace compile "$turbo_build" -Dwerror=true -Dpkg_config_path="$prefix/lib/pkgconfig" -Dtests=enabled
meson test -C "$turbo_build" --print-errorlogs codecs # which builds the plugins
"$turbo_build/cli/headrace" --version

venv=${HEADRACE_VENV:-$("$root/scripts/environment.sh" "$root/scripts/requirements.txt")}
HEADRACE_BUILD=$turbo_build exec "$venv/bin/python" "$root/bench/regression.py" "$build" "$@" \
    --workloads imagenet_crop imagenet_val crop_4000
