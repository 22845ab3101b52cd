#!/bin/bash
# ./dev test [--full] [--sanitize address|thread] [PYTEST ARGUMENTS]
set -euo pipefail
source scripts/common.sh

pytest_options=()
selection=()
while (($#)); do
    case $1 in
    --full) pytest_options+=(--full) ;;
    --sanitize)
        [[ ${2:-} == address || ${2:-} == thread ]] || die "--sanitize takes address or thread"
        RDMABENCH_BUILD=build-$2
        configure_options=("--enable-sanitizer=$2")
        pytest_options+=(-m "not lab")
        export UBSAN_OPTIONS=${UBSAN_OPTIONS:-halt_on_error=1:print_stacktrace=1}
        shift
        ;;
    *) selection+=("$1") ;;
    esac
    shift
done

need build harness lab test
build_all

status=0
report=$RDMABENCH_BUILD/pytest.xml
find "$RDMABENCH_BUILD" \( -name '*.trs' -o -path "$report" \) -delete
if ((${#selection[@]} == 0)); then
    step "Unit tests"
    run_make V=0 VERBOSE=1 check || status=1
fi

step "Tests of the real binaries"
"$PYTHON" -m pytest --junitxml="$report" "${pytest_options[@]}" "${selection[@]}" || status=1
"$PYTHON" scripts/count_tests.py "$RDMABENCH_BUILD" || status=1
exit $status
