#!/bin/bash
# Installs what is missing, builds, and runs the ImageNet pipeline on real photographs.
#
#   scripts/demo.sh [DIRECTORY OF PHOTOGRAPHS] [FLAG OF headrace demo...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages build
if (($# == 0)) || [[ $1 == -* ]]; then
    install_packages demo
    # The package shares its directory with other backgrounds, so its own are set apart.
    photographs=$build/demo-photographs
    mkdir -p "$photographs"
    dpkg-query -L lomiri-wallpapers-16.04 | grep '\.jpg$' | xargs -d '\n' ln -sft "$photographs"
    set -- "$photographs" "$@"
fi

step "Building"
compile "$build"
step "Running headrace demo"
"$build/cli/headrace" demo --out "$build/demo" "$@"
