# shellcheck shell=bash
# What the scripts share. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # the scripts use it
build=$(realpath -m "${HEADRACE_BUILD:-$root/build}")

step() {
    printf '\n== %s (at %d s)\n' "$*" "$SECONDS" >&2
}

# install_packages GROUP...: installs those of scripts/packages.txt that are missing.
install_packages() {
    local package group missing=() as_root=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu: the packages of scripts/packages.txt are up to you." >&2
        return
    fi
    while read -r package group; do
        [[ " $* " == *" $group "* && -n $package && $package != \#* ]] || continue
        [[ $(dpkg-query -W -f ' ${db:Status-Status}' "$package" 2>/dev/null) == *" installed"* ]] ||
            missing+=("$package")
    done <"$root/scripts/packages.txt"
    ((${#missing[@]})) || return 0

    step "Installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    if ! command -v "${as_root[0]:-true}" >/dev/null; then
        echo "There is no sudo. As root, run: apt-get install ${missing[*]}" >&2
        return 1
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# install_build_tools: puts the programs of scripts/build-tools.txt first on PATH, but not the
# Python of their virtual environment.
install_build_tools() {
    local environment
    environment=$("$root/scripts/environment.sh" "$root/scripts/build-tools.txt")
    mkdir -p "$environment/path"
    ln -sf ../bin/meson ../bin/cmake "$environment/path"
    PATH=$environment/path:$PATH
}

# install_cuda_compiler: puts the nvcc of scripts/cuda-tools.txt on PATH, unless there is one.
install_cuda_compiler() {
    local environment
    install_packages cuda
    command -v nvcc >/dev/null && return
    environment=$("$root/scripts/environment.sh" "$root/scripts/cuda-tools.txt")
    PATH=$PATH:$(echo "$environment"/lib/python3*/site-packages/nvidia/cu13/bin)
}

configure() {
    local directory=$1
    shift
    if [[ ! -f $directory/build.ninja ]]; then
        meson setup "$directory" "$root" "$@"
    else
        { (($# == 0)) || meson configure "$directory" "$@"; } && ninja -C "$directory" build.ninja
    fi
}

# compile DIRECTORY OPTION...: configures a build directory, new or not, and builds it; or of it
# the target $only.
compile() {
    local directory=$1 log
    install_build_tools
    if ! log=$(configure "$@" 2>&1); then
        echo "$log" >&2
        return 1
    fi
    if [[ -t 2 ]]; then
        ninja -C "$directory" "${only:-all}" >&2
    else
        ninja -C "$directory" "${only:-all}" | sed '/^\[[0-9]*\/[0-9]*\] /d' >&2
    fi
}
