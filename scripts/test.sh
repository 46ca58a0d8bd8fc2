#!/bin/bash
# Installs what is missing, builds, and runs the tests of the C code and the command line.
#
#   scripts/test.sh [--all | --gpu]
#
# --all adds warnings as errors, the linters, the sanitizers, and the tests of the Python package
# and against TensorFlow and Pillow. These use the virtual environment $HEADRACE_VENV, or else one
# that scripts/environment.sh makes. Tests on real files run if $HEADRACE_TEST_DATA names them.
#
# --gpu needs an NVIDIA GPU and compute-sanitizer. It runs the tests of plugins/cuda on that GPU, and
# bench/gpu.py on $HEADRACE_TEST_DATA/photos. JAX is tested if $HEADRACE_VENV has its CUDA plugin.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$root"

# run_tests DIRECTORY OPTION...: meson hides each runner's closing line, so those are shown after it.
run_tests() {
    local directory=$1
    shift
    meson test -C "$directory" --no-rebuild --print-errorlogs "$@"
    grep -E '^([0-9]+%: Checks:|[0-9]+ (passed|skipped))' "$directory/meson-logs/testlog.txt"
}

# sanitize NAME SANITIZERS
sanitize() {
    step "Testing with $2 sanitizers"
    compile "$build-$1" -Dtests=enabled -Dwerror=true -Dbuildtype=custom -Doptimization=1 \
        -Ddebug=true -Db_sanitize="$2" -Dc_args=-fno-sanitize-recover=all -Dgpu_kernels=disabled
    CK_TIMEOUT_MULTIPLIER=20 TSAN_OPTIONS=halt_on_error=1 UBSAN_OPTIONS=print_stacktrace=1 \
        run_tests "$build-$1" --timeout-multiplier 10 --no-suite install
}

case "$*" in
"")
    install_packages build test
    step "Building and testing"
    compile "$build" -Dtests=enabled
    run_tests "$build"
    ;;
--all)
    install_packages build test python fuzz lint
    install_cuda_compiler
    if [[ -z ${HEADRACE_VENV:-} ]]; then
        # The download goes on beside the compiler. The second call waits for it.
        scripts/environment.sh scripts/requirements.txt >/dev/null &
    fi
    sanitize asan address,undefined
    sanitize tsan thread
    step "Fuzzing"
    HEADRACE_BUILD=$build tests/fuzz/run.sh

    HEADRACE_VENV=${HEADRACE_VENV:-$(scripts/environment.sh scripts/requirements.txt)}
    export HEADRACE_VENV HEADRACE_BUILD=$build
    WEED=${WEED:-$(scripts/seaweedfs.sh)}
    export WEED
    step "Building and testing, with warnings as errors"
    compile "$build" -Dtests=enabled -Dwerror=true -Dgpu_kernels=enabled \
        -Dpython="$HEADRACE_VENV/bin/python"
    run_tests "$build"
    # Much of what follows uses one core, or waits.
    nice scripts/lint.sh >"$build/lint.txt" 2>&1 &
    linting=$!
    step "Building the wheel"
    HEADRACE_WHEEL=$(scripts/wheel.sh "$build/dist")
    export HEADRACE_WHEEL
    step "Testing Python, and against TensorFlow and Pillow"
    PYTHONPATH=$build/python "$HEADRACE_VENV/bin/python" -m pytest -q --durations=5
    step "Linting"
    wait "$linting" || { cat "$build/lint.txt" && false; }
    cat "$build/lint.txt"
    ;;
--gpu)
    install_packages build test python
    install_cuda_compiler
    HEADRACE_VENV=${HEADRACE_VENV:-$(scripts/environment.sh scripts/requirements.txt)}
    compile "$build" -Dtests=enabled -Dgpu_kernels=enabled -Dpython="$HEADRACE_VENV/bin/python"
    tests/cuda/run_on_gpu.sh "$build" "$HEADRACE_VENV/bin/python"
    ;;
*)
    echo "usage: $0 [--all | --gpu]" >&2
    exit 2
    ;;
esac
step "All passed"
