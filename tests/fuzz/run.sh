#!/bin/bash
# ./dev fuzz [SECONDS] [TARGET...]: runs each target, or all of them, for 10 s or SECONDS.
# Corpora and findings stay in build-fuzz/.
set -euo pipefail
source scripts/common.sh

seconds=10
if [[ ${1:-} =~ ^[1-9][0-9]*$ ]]; then
    seconds=$1
    shift
fi
mapfile -t known < <(basename -s .txt tests/fuzz/seeds/*.txt)
(($#)) || set -- "${known[@]}"
for target; do
    [[ -f tests/fuzz/seeds/$target.txt ]] || die "no target \"$target\"; there are: ${known[*]}"
done

RDMABENCH_BUILD="build-fuzz"
configure_options=(--enable-sanitizer=address --disable-werror CC=clang
    "CFLAGS=-g -O1 -fsanitize=fuzzer-no-link,float-cast-overflow")
configure_build
step "Building"
run_make V=0 client/directories.h # make builds it first only for its usual targets
run_make V=0 tests/fuzz/fuzzer

failed=()
for target; do
    work=$RDMABENCH_BUILD/targets/$target
    mkdir -p "$work/corpus"
    awk -v out="$work/corpus/seed" '
        $0 == "%%" { printf "%s", text > (out (++count)); text = glue = ""; next }
        { text = text glue $0; glue = "\n" }' "tests/fuzz/seeds/$target.txt"
    if FUZZ_TARGET=$target "$RDMABENCH_BUILD/tests/fuzz/fuzzer" -max_total_time="$seconds" \
        -timeout=10 -max_len=8192 -artifact_prefix="$work/" "$work/corpus" >"$work/log" 2>&1; then
        printf '%-10s %s\n' "$target" "$(tail -n 1 "$work/log")"
    else
        grep -av '^#[0-9]\|^INFO' "$work/log" | tail -n 60
        echo "To repeat it: FUZZ_TARGET=$target $RDMABENCH_BUILD/tests/fuzz/fuzzer FILE"
        failed+=("$target")
    fi
done
((${#failed[@]} == 0)) || die "fuzzing failed: ${failed[*]}"
