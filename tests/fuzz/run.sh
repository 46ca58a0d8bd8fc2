#!/bin/bash
# Fuzzes our parsers with libFuzzer, under ASan and UBSan. Needs clang.
#
#   tests/fuzz/run.sh [SECONDS [TARGET...]]
#
# With no argument it makes a short seeded run of each target. With SECONDS, each runs for that long,
# and goes on from the corpus of earlier such runs. A target's corpus, log and failing input are in
# build-fuzz/runs/TARGET; there, `../../tests/fuzz/fuzz_TARGET INPUT` tries one input again.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
directory=$build-fuzz
seconds=${1:-}
if [[ ! $seconds =~ ^([1-9][0-9]*)?$ ]]; then
    echo "usage: $0 [SECONDS [TARGET...]]" >&2
    exit 2
fi

# With no scratch memory, each of a JPEG's buffers is an allocation that the sanitizer guards. The
# arenas guard theirs if they see the macro, which only GCC defines. Tracing every comparison would
# cost the inner loops most of their time.
flags="-fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp -fno-sanitize-recover=all"
flags+=" -gline-tables-only -DJPEG_SCRATCH_SIZE=1 -D__SANITIZE_ADDRESS__"
CC="$(command -v ccache || true) clang-22" only=fuzzers compile "$directory" -Dtests=enabled \
    -Dbuildtype=custom -Doptimization=1 -Ddebug=false -Db_sanitize=address,undefined \
    -Db_lundef=false -Dgpu_kernels=disabled -Dc_args="$flags"

fuzz() {
    local name=$1 options
    case $name in
    cache) options=(-runs=100 -max_len=32 -len_control=0) ;;
    features) options=(-runs=100) ;;
    array_record | config | framing | label_map | sampling | tfds | webdataset) options=(-runs=400) ;;
    jpeg | state) options=(-runs=2000) ;;
    *) options=(-runs=20000) ;;
    esac
    mkdir -p "$directory/runs/$name"
    cd "$directory/runs/$name"
    rm -rf seeds cache short
    if [[ $seconds ]]; then
        options+=(-runs=-1 "-max_total_time=$seconds" corpus)
    else
        options+=(-seed=1 short)
    fi
    mkdir -p "${options[-1]}"
    # An allocation that is too large fails, as it does without the sanitizer.
    if ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=1024 \
        UBSAN_OPTIONS=print_stacktrace=1 "$directory/tests/fuzz/fuzz_$name" -timeout=30 \
        -malloc_limit_mb=1000000000 -print_funcs=0 "${options[@]}" seeds >log 2>&1; then
        echo "$name: $(grep -E '^#[0-9]+\s+DONE' log | tr -s '\t ' ' ')"
    else
        echo "$name: FAILED; see $PWD/log"
        grep -Ev '^(#|INFO)' log | head -n 20
        return 1
    fi
}

targets=("${@:2}")
if ((${#targets[@]} == 0)); then
    mapfile -t targets < <(find "$directory/tests/fuzz" -maxdepth 1 -type f -name 'fuzz_*' -printf '%f\n' | sort)
fi
export -f fuzz
export directory seconds
printf '%s\n' "${targets[@]#fuzz_}" | xargs -n 1 -P "$(nproc)" bash -ec 'fuzz "$@"' -
