#!/bin/bash
# ./dev test [--full] [--sanitize address|thread] [PYTEST ARGUMENTS]
set -euo pipefail
source scripts/common.sh

full=()
sanitizer=
selection=()
while (($#)); do
    case $1 in
    --full) full=(--full) ;;
    --sanitize)
        [[ ${2:-} == address || ${2:-} == thread ]] || die "--sanitize takes address or thread"
        sanitizer=$2
        shift
        ;;
    *) selection+=("$1") ;;
    esac
    shift
done

status=0
builds=()

# run_suite [PYTEST OPTIONS]: builds $RDMABENCH_BUILD and tests it.
run_suite() {
    local report=$RDMABENCH_BUILD/pytest.xml
    build_all
    builds+=("$RDMABENCH_BUILD")
    find "$RDMABENCH_BUILD" \( -name '*.trs' -o -path "$report" \) -delete
    if ((${#selection[@]} == 0)); then
        step "Unit tests in $RDMABENCH_BUILD"
        run_make V=0 VERBOSE=1 check || status=1
    fi
    step "Tests of the real binaries in $RDMABENCH_BUILD"
    "$PYTHON" -m pytest --junitxml="$report" "$@" "${selection[@]}" || status=1
}

# run_sanitized address|thread [PYTEST OPTIONS]
run_sanitized() {
    RDMABENCH_BUILD=build-$1
    configure_options=("--enable-sanitizer=$1")
    export UBSAN_OPTIONS=${UBSAN_OPTIONS:-halt_on_error=1:print_stacktrace=1}
    local left_out=()
    # TSan adds a thread of its own, which never rests.
    [[ $1 != thread ]] ||
        left_out=(--deselect tests/test_api_http.py::test_an_idle_daemon_never_wakes)
    run_suite -m "not lab" "${left_out[@]}" "${@:2}"
}

need build harness lab test
if [[ $sanitizer ]]; then
    run_sanitized "$sanitizer" "${full[@]}"
else
    run_suite "${full[@]}"
    # A selection may be all lab tests, which leaves a sanitizer nothing to run.
    if ((${#full[@]} && ${#selection[@]} == 0)); then
        run_sanitized address
        run_sanitized thread
    fi
fi
"$PYTHON" scripts/count_tests.py "${builds[@]}" || status=1
exit $status
