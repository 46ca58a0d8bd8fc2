#!/bin/bash
# Lints the given files, or all that git does not ignore. With --fix, formats them first.
#
#   scripts/lint.sh [--fix] [FILE...]
#
# clang-tidy reads the compile commands of $HEADRACE_BUILD (default: build), so build first.
# ruff and mypy come from the virtual environment $HEADRACE_VENV, or else from PATH.
set -uo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

PATH=${HEADRACE_VENV:+$HEADRACE_VENV/bin:}$PATH

fix=false
if [[ ${1:-} == --fix ]]; then
    fix=true
    shift
fi
if (($#)); then
    listing=$(realpath -e --relative-to="$root" -- "$@") || exit
    mapfile -t paths <<<"$listing"
fi
cd "$root" || exit
listing=$(git ls-files --cached --others --exclude-standard -- ${paths+"${paths[@]}"}) || exit
mapfile -t files <<<"$listing"

failed=()

# check PATTERN COMMAND...: runs the command on the files that match, if any do.
check() {
    local pattern=$1 file matching=()
    shift
    for file in "${files[@]}"; do
        [[ -f $file && $file =~ $pattern ]] && matching+=("$file")
    done
    ((${#matching[@]} == 0)) || "$@" "${matching[@]}" || failed+=("$1")
}

# A file outside the build, such as a plugin that a test compiles, gets a neighbour's flags.
# shellcheck disable=SC2317 # called through check
clang_tidy() {
    printf '%s\0' "$@" |
        xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 -p "$build" --quiet \
            --extra-arg="-I$root/sdk/include" --extra-arg=-Wno-unknown-warning-option \
            --extra-arg=-Wno-ignored-optimization-argument 2>&1 |
        sed '/^[0-9]* warnings\? generated\.$/d'
}

if $fix; then
    check '\.(c|h|cc|cpp|cu)$' clang-format-22 -i
    check '\.pyi?$' ruff check --quiet --fix-only
    check '\.pyi?$' ruff format --quiet
fi
check '\.(c|h|cc|cpp|cu)$' clang-format-22 --dry-run --Werror
check '\.c$' clang_tidy
check '\.pyi?$' ruff check --quiet
check '\.pyi?$' ruff format --quiet --diff
check '^python/.*\.pyi?$' mypy --no-error-summary
check '^(bench|scripts)/.*\.py$' mypy --no-error-summary --config-file= --disallow-untyped-defs \
    --ignore-missing-imports --follow-imports=skip
check '\.sh$|^\.ci/run$' shellcheck --external-sources

if ((${#failed[@]})); then
    echo "lint: failed: ${failed[*]}" >&2
    exit 1
fi
echo "lint: ${#files[@]} files are clean"
