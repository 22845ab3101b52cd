#!/bin/bash
# Slurm's HealthCheckProgram: drains this node when `rdmabench check` is critical, and resumes it
# when the check is OK.
#
#     HealthCheckProgram=/usr/share/rdmabenchd/slurm/rdmabench-healthcheck.sh
#     HealthCheckInterval=300
#
# Slurm passes no arguments, so settings come from /etc/default/rdmabench-healthcheck:
#
#     CHECK_OPTIONS="--bandwidth"   more options for rdmabench check
#     RESUME=no                     leave a node drained when it is well again
#     BOOT_GRACE_S=300              for so long after boot, a port may still be coming up
#     RDMABENCH_TOKEN_FILE=...      and the client's other variables
#
# It exits with 3 when it could not check the node, and with 1 when Slurm could not be told.
set -u
export PATH=${PATH:-}${PATH:+:}/usr/local/bin:/usr/bin:/bin

settings=${RDMABENCH_HEALTHCHECK_SETTINGS:-/etc/default/rdmabench-healthcheck}
if [[ -r $settings ]]; then
    set -a
    # shellcheck source=/dev/null
    source "$settings"
    set +a
fi
read -ra options <<<"${CHECK_OPTIONS:-}"
node=${SLURMD_NODENAME:-$(hostname -s)}
mark="rdmabench: "
booting="${mark}after boot: "

# A field of the node, which is listed once for each of its partitions.
ask_slurm() {
    local rows
    rows=$(SLURM_TIME_FORMAT=%s sinfo --noheader --Node --nodes "$node" "$@") || return
    rows=${rows%%$'\n'*}
    echo "${rows%"${rows##*[! ]}"}"
}

tell_slurm() {
    scontrol update NodeName="$node" "$@" || give_up "scontrol could not set $1"
}

give_up() {
    echo "$1"
    logger --tag rdmabench-healthcheck --priority daemon.err -- "$1"
    exit 1
}

# Shows what an operator must look at, or with no text that nothing is left. Somebody else's comment
# stays, and Slurm before 20.11 has none.
set_comment() {
    local comment
    comment=$(ask_slurm --Format comment:1024 2>/dev/null) || return 0
    [[ $comment == "(null)" ]] && comment=
    if [[ (-z $comment || $comment == "$mark"*) && $comment != "${1:+$mark$1}" ]]; then
        tell_slurm Comment="${1:+$mark$1}"
    fi
}

is_coming_up() {
    local uptime
    read -r uptime _ </proc/uptime
    ((${uptime%.*} < ${BOOT_GRACE_S:-300})) &&
        [[ $reason == none || $reason == "$booting"* ]] &&
        [[ $summary =~ port_down|port_lost|no_device|expected\ ports ]]
}

# A daemon that has lost its state since the drain, as on a diskless node, would take the loss of
# the bad NIC for a repair.
has_forgotten_ports() {
    [[ $reason == "$mark"* && " ${options[*]}" != *" --active-ports"* ]] &&
        [[ $line =~ \ record_since=([0-9]+) ]] || return
    local since=${BASH_REMATCH[1]} drained
    drained=$(ask_slurm --format %H)
    [[ ! $drained =~ ^[0-9]+$ ]] || ((since > drained))
}

drain() {
    local cause=$mark$summary
    is_coming_up && cause=$booting$summary
    # Setting a reason moves the time of the drain.
    [[ $cause == "$reason" ]] || has_forgotten_ports || tell_slurm State=DRAIN Reason="$cause"
}

# RESUME also lifts DOWN, which UNDRAIN does not, but it would cancel a pending reboot.
resume() {
    [[ $(ask_slurm --format %T) =~ @|\^|reboot ]] || tell_slurm State=RESUME
}

line=$(rdmabench check "${options[@]}" 2>&1)
echo "$line"
[[ $line =~ RDMA\ (OK|WARNING|CRITICAL|UNKNOWN)\ -\ ([^|]*) ]]
verdict=${BASH_REMATCH[1]:-UNKNOWN}
summary=${BASH_REMATCH[2]:-$line}
summary=${summary% }
summary=${summary//$'\n'/ }

reason=$(ask_slurm --format %E)
[[ $reason ]] || give_up "sinfo does not tell the state of $node"
# Slurm 24.11 can go on showing the old reason of a node that is back in service.
[[ $(ask_slurm --format %T) =~ ^(idle|allocated|mixed|planned)[*+-]?$ ]] && reason=none

# A reason that somebody else gave is neither replaced nor lifted.
note=
if [[ $verdict == CRITICAL ]]; then
    [[ $reason == none || $reason == "$mark"* ]] && drain
elif [[ $reason == "$booting"* && $line == *" | ports_ok="* ]] && ! has_forgotten_ports; then
    resume
elif [[ $verdict == OK && $reason == "$mark"* && ${RESUME:-yes} == yes ]]; then
    if has_forgotten_ports; then
        note="OK, but not resumed: the daemon has forgotten which NICs the node had"
        note+="; if all are there, run rdmabench check --accept"
    else
        resume
    fi
fi

[[ $verdict == UNKNOWN ]] && note="not checked: $summary"
set_comment "${note:0:500}"
[[ $note ]] && logger --tag rdmabench-healthcheck --priority daemon.warning -- "$note"
[[ $verdict != UNKNOWN ]] || exit 3
