#!/bin/bash
# The part of `scripts/test.sh --gpu` that needs the GPU, for a build that may come from elsewhere.
#
#   tests/cuda/run_on_gpu.sh BUILD_DIRECTORY PYTHON
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
build=$(realpath "$1")
python=$2
export PYTHONPATH=$build/python CK_TIMEOUT_MULTIPLIER=10

step "Comparing the GPU with the CPU"
"$build/tests/cuda/test_cuda"

# In one process, which the sanitizer does not have to follow across forks.
for tool in memcheck racecheck synccheck; do
    step "Running compute-sanitizer's $tool"
    CK_FORK=no CK_RUN_CASE=execution compute-sanitizer --tool "$tool" --error-exitcode 1 \
        --report-api-errors no "$build/tests/cuda/test_cuda"
done

step "Testing PyTorch and JAX"
"$python" -m pytest -q "$root/tests/python/test_cuda.py"

if [[ ${HEADRACE_TEST_DATA:-} ]]; then
    step "Measuring"
    "$python" "$root/bench/gpu.py" "$HEADRACE_TEST_DATA/photos"
fi
