#!/bin/bash
# Slurm's HealthCheckProgram: drains this node while `rdmabench check` is critical.
#
#     HealthCheckProgram=/usr/share/rdmabenchd/slurm/rdmabench-healthcheck.sh
#     HealthCheckInterval=300
#
# Slurm passes no arguments, so settings come from /etc/default/rdmabench-healthcheck:
#
#     CHECK_OPTIONS="--active-ports 8"   more options for rdmabench check; without this one, a
#                                        drained node is not resumed
#     RESUME=no                          leave a node drained when it is well again
#     RDMABENCH_TOKEN_FILE=...           and the client's other variables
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

# Without a count of ports, a node is also OK once its bad NIC has left the bus.
may_resume() {
    [[ ${RESUME:-yes} == yes && " ${options[*]}" == *" --active-ports"* ]]
}

line=$(rdmabench check "${options[@]}")
status=$?
echo "$line"

# A reason that somebody else gave is neither replaced nor lifted.
reason=$(sinfo --noheader --Node --nodes "$node" --format %E) || exit
reason=${reason%%$'\n'*}
[[ $reason == none || $reason == "$mark"* ]] || exit 0

if ((status == 2)) && [[ $line == "RDMA CRITICAL - "* ]]; then
    cause=${line#* - }
    cause=$mark${cause%% | *}
    # Saying it again would move the time of the drain.
    [[ $cause == "$reason" ]] || scontrol update NodeName="$node" State=DRAIN Reason="$cause"
elif ((status == 0)) && [[ $line == "RDMA OK - "* && $reason != none ]] && may_resume; then
    scontrol update NodeName="$node" State=UNDRAIN
fi
