#!/bin/bash
# Builds a wheel that carries its native libraries and their licences, and prints its path.
#
#   scripts/wheel.sh [DIRECTORY]      (default: dist)
#
# The libraries are this Debian or Ubuntu system's, so the wheel needs a glibc as new as its own.
# The tools come from the virtual environment $HEADRACE_VENV, or else from one that is made here.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

out=$(realpath -m "${1:-$root/dist}")
install_packages build python
install_cuda_compiler
venv=${HEADRACE_VENV:-$("$root/scripts/environment.sh" "$root/python/packaging/wheel-tools.txt")}
PATH=$venv/bin:$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# licence LIBRARY: the terms and the source of the package that a bundled library came from.
licence() {
    local original package
    original=$(basename "$1" | sed -E 's/-[0-9a-f]{8}\.so/.so/')
    package=$(dpkg-query --search "/*lib/*-linux-gnu/$original" | sed -n '1s/:.*//p')
    dpkg-query --show --showformat "$(basename "$1") is $original of the package \${Package}, \
with only its name and search path changed.\nIt is linked dynamically, and may be replaced. \
Its source: apt-get source \${source:Package}=\${source:Version}\n\n" "$package"
    cat "/usr/share/doc/$package/copyright"
    sed -nE 's|.*(/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]).*|\1|p' \
        "/usr/share/doc/$package/copyright" | sort -u | xargs -r tail -v -n +1
}

{
    python -m build --wheel --no-isolation -Cbuild-dir="$build-wheel" \
        -Csetup-args=-Dgpu_kernels=enabled -Csetup-args=-Dffmpeg=disabled \
        --outdir "$work/plain" "$root"
    # A copy of libcurl would keep this system's path to the certificates, and miss its updates.
    auditwheel repair --exclude libcurl.so.4 --wheel-dir "$work/repaired" "$work"/plain/*.whl
    python -m wheel unpack --dest "$work/unpacked" "$work"/repaired/*.whl
    licences=$(echo "$work"/unpacked/*/*.dist-info/licenses)
    for library in "$work"/unpacked/*/headrace.libs/*; do
        licence "$library" >"$licences/$(basename "$library" | sed -E 's/-[0-9a-f]{8}\.so.*//').txt"
    done
    for compiled_in in fonts-dejavu-core libarchive-dev libexpat1-dev libgif-dev libhighwayhash-dev \
        librandom123-dev libsnappy-dev libstb-dev libwebp-dev libxml2-dev libzstd-dev; do
        cp "/usr/share/doc/$compiled_in/copyright" "$licences/$compiled_in.txt"
    done
    mkdir -p "$work/final" "$out"
    python -m wheel pack --dest-dir "$work/final" "$work"/unpacked/*
} >&2
cp "$work"/final/*.whl "$out"
echo "$out/$(ls "$work/final")"
