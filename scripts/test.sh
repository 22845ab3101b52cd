#!/bin/bash
# ./dev test [--full] [--sanitize address|thread] [--on SYSTEM] [PYTEST ARGUMENTS]
set -euo pipefail
source scripts/common.sh
source scripts/systems.sh

full=()
sanitizer=
system=
selection=()
while (($#)); do
    case $1 in
    --full) full=(--full) ;;
    --sanitize)
        [[ ${2:-} == address || ${2:-} == thread ]] || die "--sanitize takes address or thread"
        sanitizer=$2
        shift
        ;;
    --on)
        system_check_name "${2:-}"
        system=$2
        shift
        ;;
    *) selection+=("$1") ;;
    esac
    shift
done
[[ ! $system || ! $sanitizer ]] || die "--on does not go with --sanitize"

status=0
counted=()

# Leaves no result of an earlier run to be counted.
begin_results() {
    counted+=("$1")
    [[ ! -d $1 ]] || find "$1" \( -name '*.trs' -o -path "$1/pytest*.xml" \) -delete
}

# Builds $RDMABENCH_BUILD, and runs its units unless tests were selected.
run_units() {
    begin_results "$RDMABENCH_BUILD"
    build_all
    if ((${#selection[@]} == 0)); then
        step "Unit tests in $RDMABENCH_BUILD"
        run_make V=0 VERBOSE=1 check || status=1
    fi
}

# run_pytest [OPTIONS]
run_pytest() {
    step "Tests of the real binaries in $RDMABENCH_BUILD"
    "$PYTHON" -m pytest --junitxml="$RDMABENCH_BUILD/pytest.xml" "$@" "${selection[@]}" || status=1
}

# run_side_by_side MARKS [PYTEST OPTIONS]: most tests only wait, so several files run at once.
run_side_by_side() {
    local workers="${RDMABENCH_TEST_JOBS:-$((JOBS + 1))}*popen//python=$PYTHON"
    run_pytest -m "$1" --tx "$workers" --dist loadfile "${@:2}"
}

# run_lab [PYTEST OPTIONS]
# shellcheck disable=SC2317 # begin_beside calls it
run_lab() {
    run_pytest --junitxml="$RDMABENCH_BUILD/pytest-lab.xml" -m "lab and not alone" "$@"
}

# run_alone [PYTEST OPTIONS]: only once everything else has ended.
run_alone() {
    run_pytest --junitxml="$RDMABENCH_BUILD/pytest-alone.xml" -m alone "$@"
}

# begin_beside FUNCTION: runs it while the script goes on. It has a process
# group of its own, which ends with this script.
begin_beside() {
    beside_log=$RDMABENCH_BUILD/beside.log
    set -m
    (
        "$1"
        exit $status
    ) &>"$beside_log" </dev/null &
    beside=$!
    set +m
    trap 'kill -- "-$beside"; remove_shared' EXIT
}

end_beside() {
    step "Tests that ran beside these; $beside_log has their progress"
    wait "$beside" || status=1
    trap remove_shared EXIT
    cat "$beside_log"
}

# run_sanitized address|thread [PYTEST OPTIONS]
run_sanitized() {
    local -x RDMABENCH_BUILD=build-$1
    configure_options=("--enable-sanitizer=$1")
    export UBSAN_OPTIONS=${UBSAN_OPTIONS:-halt_on_error=1:print_stacktrace=1}
    export TSAN_OPTIONS=${TSAN_OPTIONS:-suppressions=$PWD/scripts/tsan.supp}
    local left_out=()
    # TSan adds a thread of its own, which never rests.
    [[ $1 != thread ]] ||
        left_out=(--deselect tests/api/test_api_http.py::test_an_idle_daemon_never_wakes)
    run_units
    # A sanitizer is too slow for the figures and deadlines of the tests that run alone.
    run_side_by_side "not lab and not alone" "${left_out[@]}" "${@:2}"
}

# shellcheck disable=SC2317 # begin_beside calls it
run_full_lab_and_tsan() {
    run_lab --full
    run_sanitized thread
}

run_in_system() {
    local left_out=()
    # Its Prometheus cannot read our config, and its systemd rates only a running unit.
    [[ $RDMABENCH_SYSTEM != debian11 ]] || left_out=(
        --deselect tests/monitoring/test_prometheus.py::test_every_alert_has_a_passing_rule_test
        --deselect tests/monitoring/test_prometheus.py::test_alerts_name_the_bad_ports
        --deselect tests/monitoring/test_prometheus.py::test_with_the_mesh_off
        --deselect tests/monitoring/test_prometheus.py::test_a_port_that_loses_one_percent
        --deselect tests/monitoring/test_prometheus.py::test_one_seed_is_enough
        --deselect tests/release/test_release.py::test_the_unit_is_hardened)
    # Its Slurm does not set a drained node DOWN for a reboot, from which that test starts.
    [[ $RDMABENCH_SYSTEM != debian13 ]] || left_out=(
        --deselect 'tests/monitoring/test_slurm.py::test_a_node_comes_back_from_the_reboot_of_its_repair[True]')
    run_units
    # Kubernetes's programs are installed only on this machine.
    left_out+=(--ignore tests/kubernetes --ignore tests/fleet/test_real_api_server.py)
    # The relocatable tarball is made in another system, which cannot be entered from this one.
    run_side_by_side "not lab" --ignore tests/release/test_relocatable.py "${left_out[@]}" "$@"
}

# The tests get a build directory whose programs are scripts that start the emulator.
run_emulated() {
    local program wrappers=$RDMABENCH_BUILD/emulated report=$RDMABENCH_BUILD/pytest.xml
    run_units
    for program in daemon/rdmabenchd client/rdmabench; do
        # shellcheck disable=SC2016 # the script expands it
        printf '#!/bin/bash\nexec qemu-aarch64 %q "$@"\n' "$PWD/$RDMABENCH_BUILD/$program" |
            install -D /dev/stdin "$wrappers/$program"
    done
    ln -sfn ../tests "$wrappers/tests"
    ((${#selection[@]})) || selection=(tests/measuring/test_ping.py
        tests/measuring/test_engine.py::test_every_count_adds_up_in_every_kind_and_mode)
    RDMABENCH_BUILD=$wrappers run_pytest -m "not lab and not alone" --junitxml="$report" "$@"
}

# run_on SYSTEM [ARGUMENTS]
run_on() {
    begin_results "build-$1"
    system_refresh_tree
    system_dev "$1" test "${@:2}" || status=1
}

# Compiles on Debian 11 beside the tests, with only the CPU time that they leave.
begin_oldest_build() {
    need systems
    as_root true # asks for a password now
    chrt --idle 0 ./dev build --on debian11 &>"$RDMABENCH_BUILD/debian11.log" </dev/null &
    oldest_build=$!
}

end_oldest_build() {
    step "Building on Debian 11"
    if wait "$oldest_build"; then
        counted+=(--passed)
    else
        counted+=(--failed)
        tail -n 60 "$RDMABENCH_BUILD/debian11.log"
    fi
}

# shellcheck disable=SC2317 # traps call it
remove_shared() {
    rm -rf "$RDMABENCH_SHARED"
}

need build harness lab test package rpm
if [[ ! $system && ! $RDMABENCH_SYSTEM ]] && ((${#full[@]})); then
    need_kubernetes
    need systems image
    mkdir -p "$SYSTEMS"
    # What the Containerfile is built on, in place of a base image from a registry.
    [[ -d $SYSTEMS/image-base ]] || system_make bookworm "$SYSTEMS/image-base"
fi
# For what this run's pytest processes would otherwise each build.
RDMABENCH_SHARED=$(mktemp -d)
export RDMABENCH_SHARED
trap remove_shared EXIT
if [[ $system ]]; then
    run_on "$system" "${full[@]}" "${selection[@]}"
    exit $status
elif [[ $sanitizer ]]; then
    run_sanitized "$sanitizer" "${full[@]}"
elif [[ $RDMABENCH_SYSTEM == arm64 ]]; then
    run_emulated "${full[@]}"
elif [[ $RDMABENCH_SYSTEM ]]; then
    run_in_system "${full[@]}"
elif ((${#selection[@]})); then
    run_units
    run_pytest "${full[@]}"
elif ((${#full[@]})); then
    run_units
    begin_results build-thread
    begin_beside run_full_lab_and_tsan
    run_side_by_side "not lab and not alone" --full
    for system in debian11 debian13 arm64; do
        run_on "$system"
    done
    run_sanitized address
    end_beside
    run_alone --full
else
    run_units
    begin_oldest_build
    begin_beside run_lab
    run_side_by_side "not lab and not alone"
    end_beside
    end_oldest_build
    run_alone
fi
"$PYTHON" scripts/count_tests.py "${counted[@]}" || status=1
exit $status
