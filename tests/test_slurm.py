"""The health-check script and sweeps of an allocation, under the real slurmctld and slurmd."""

import json
import subprocess

import pytest

from harness import CLIENT, wait_until
from harness.fleet_config import form_fleet
from harness.slurm import HEALTH_CHECK, run_slurm

IDLE = ("idle", "none")


@pytest.fixture
def nodes(fabric, daemon):
    """Daemons by node name. Like real ones they differ in address and share a port."""
    made = {}
    for name in ("127.0.0.2", "127.0.0.3", "127.0.0.4"):
        nic = fabric.add_host(ports=2, bits_per_s=50e6)
        node = made[name] = daemon(config="", env=nic.env(), host=name)
        node.nic = nic
        node.stop()
        node.api.port = made["127.0.0.2"].port
        node.start()
    form_fleet(made.values(), hosts="127.0.0.[2-4]")
    return made


def test_a_node_with_a_bad_port_is_drained_with_the_reason(nodes):
    a, b, bad = nodes
    with run_slurm(nodes) as slurm:
        nodes[bad].nic.ports[1].block()
        wait_until(lambda: slurm.nodes()[bad] != IDLE, what="the drain", interval=0.2)
        slurm.await_checks(a)
        reason = f"rdmabench: sim1:1 rdma_path_blocked with {a}, {b}, which work with others"
        assert slurm.nodes() == {a: IDLE, b: IDLE, bad: ("drained", reason)}

        slurm.run("scontrol", "update", f"NodeName={b}", "State=DRAIN", "Reason=new fans")
        nodes[bad].nic.ports[1].unblock()
        wait_until(lambda: slurm.nodes()[bad] == IDLE, what="the node's return", interval=0.2)
        nodes[a].kill()
        slurm.await_checks(a)
        assert slurm.nodes() == {a: IDLE, b: ("drained", "new fans"), bad: IDLE}


@pytest.mark.parametrize("settings, resumed", [
    ("CHECK_OPTIONS='--peers 2 --active-ports 1'", True),
    ("CHECK_OPTIONS='--active-ports 1' RESUME=no", False),
    ("", False)])
def test_a_node_is_resumed_only_when_its_ports_are_counted(tmp_path, settings, resumed):
    (tmp_path / "settings").write_text(f"""{settings}
        rdmabench() {{ echo 'RDMA OK - 1 port works | ports_ok=1;;;0;1'; }}
        sinfo() {{ echo 'rdmabench: sim1:1 port_down'; }}
        scontrol() {{ echo "$@"; }}""")
    printed = subprocess.check_output(
        [HEALTH_CHECK], text=True, env={"RDMABENCH_HEALTHCHECK_SETTINGS": tmp_path / "settings"})
    assert ("State=UNDRAIN" in printed) == resumed


def test_a_sweep_in_a_job_takes_the_hosts_of_its_allocation(nodes):
    a, b, left_out = nodes
    with run_slurm(nodes) as slurm:
        printed = slurm.batch(
            f"RDMABENCH_HOST={nodes[a].address} RDMABENCH_TOKEN_FILE={nodes[a].token_file} "
            f"{CLIENT} sweep --kind ping --json", "--nodes", "2", "--exclude", left_out)
    sweep = json.loads(printed)
    assert [host["host"] for host in sweep["hosts"]] == [a, b]
    assert (sweep["verdict"], len(sweep["links"])) == ("pass", 2)  # a ping on each rail
