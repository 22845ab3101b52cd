"""The health-check script, the NHC check and sweeps of an allocation, under the real slurmctld and
slurmd. NHC itself is stood in for by harness/nhc-driver.sh."""

import json
import subprocess
import time

import pytest

from harness import CLIENT, wait_until
from harness.check import check
from harness.fleet_config import form_fleet
from harness.slurm import HEALTH_CHECK, NHC, run_slurm
from harness.tls import AUTOMATIC_TLS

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
        assert slurm.comment(a).startswith("rdmabench: not checked: ")
        log = (slurm.home / f"slurmd-{a}.log").read_text()
        assert "rc:3" in log or "status 0x0300" in log  # Slurm 20's words
        nodes[a].start()
        wait_until(lambda: "rdmabench" not in slurm.comment(a), what="no comment", interval=0.2)


@pytest.mark.parametrize("late", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_node_comes_back_from_the_reboot_of_its_repair(nodes, late):
    """With `late` the NIC appears after slurmd has registered, so the reboot leaves it DOWN."""
    *_, bad = nodes
    with run_slurm(nodes) as slurm:
        nodes[bad].nic.ports[1].remove()
        slurm.await_node(bad, "drained", "rdmabench: port_lost: the port that was sim1:1")
        slurm.stop_slurmd(bad)
        if not late:
            nodes[bad].nic.ports[1].restore()
        nodes[bad].restart()
        for _ in range(2):  # Slurm works out the time of the boot, to within a second
            await_next_second()
        slurm.start_slurmd(bad, "-b")
        if late:
            wait_until(lambda: "State=DOWN" in slurm.run("scontrol", "show", "node", bad),
                       what="the node to be DOWN", interval=0.2)
            nodes[bad].nic.ports[1].restore()
        else:
            slurm.await_checks(bad)
        slurm.await_node(bad, *IDLE)


@pytest.mark.full
def test_a_port_that_is_still_coming_up_does_not_drain_for_good(nodes):
    *_, late = nodes
    with run_slurm(nodes) as slurm:
        slurm.set(late, "RESUME=no BOOT_GRACE_S=999999999")
        nodes[late].nic.ports[0].set_pcie(width=4)  # so it is never OK
        nodes[late].nic.ports[1].down()
        slurm.await_node(late, "drained", "rdmabench: after boot: sim1:1 port_down")
        nodes[late].nic.ports[1].up()
        slurm.await_node(late, *IDLE)


def await_next_second():
    """Slurm and the port record keep whole seconds."""
    now = int(time.time())
    wait_until(lambda: int(time.time()) > now)


@pytest.mark.full
@pytest.mark.parametrize("nhc", [False, True])
def test_a_node_that_loses_its_state_with_its_nic_stays_drained(nodes, nhc):
    *_, bad = nodes
    with run_slurm(nodes, nhc) as slurm:
        nodes[bad].nic.ports[1].remove()
        slurm.await_node(bad, "drained", ".*port_lost")
        slurm.stop_slurmd(bad)
        nodes[bad].stop()
        for path in (*nodes[bad].state_dir.iterdir(), *(slurm.home / f"run-{bad}").iterdir()):
            path.unlink()
        await_next_second()
        nodes[bad].start()
        slurm.start_slurmd(bad)
        check(nodes[bad], "OK")
        slurm.await_checks(bad, 2)
        state, reason = slurm.nodes()[bad]
        assert state == "drained" and "has forgotten" in reason + slurm.comment(bad)
        check(nodes[bad], "OK", "--accept")
        slurm.await_node(bad, *IDLE)


OK = "RDMA OK - 1 port works | ports_ok=1;;;0;1 record_since=2000;;;0"


@pytest.mark.parametrize("settings, resumed, status", [
    ("", True, 0),
    ("RESUME=no", False, 0),
    ("STATE=drained@", False, 0),
    ("DRAINED=1999", False, 0),
    ("DRAINED=1999 CHECK_OPTIONS='--peers 2 --active-ports 1'", True, 0),
    ("LINE='RDMA WARNING - pcie_narrowed | ports_ok=1;;;0;1'", False, 0),
    ("LINE='RDMA UNKNOWN - no answer'", False, 3),
    ("LINE='rdmabench: command not found'", False, 3),
    ("REASON=", False, 1),
    ("REASON='Node unexpectedly rebooted'", False, 0)])
def test_when_the_script_resumes_a_node(tmp_path, settings, resumed, status):
    (tmp_path / "settings").write_text(f"""
        LINE='{OK}' REASON='rdmabench: sim1:1 port_down' STATE=drained DRAINED=2001
        {settings}
        rdmabench() {{ echo "$LINE"; }}
        sinfo() {{ case $6 in %E) echo "$REASON";; %T) echo $STATE;; %H) echo $DRAINED;; esac; }}
        scontrol() {{ echo "$@"; }}
        logger() {{ echo "logged $*"; }}""")
    done = subprocess.run([HEALTH_CHECK], text=True, capture_output=True,
                          env={"RDMABENCH_HEALTHCHECK_SETTINGS": tmp_path / "settings"})
    assert ("State=RESUME" in done.stdout, done.returncode, done.stderr) == (resumed, status, "")
    assert "logged" in done.stdout or status == 0


def test_the_script_drains_a_tls_host_with_only_the_daemons_config(sim, tmp_path):
    host, *_ = hosts = sim(3, config=AUTOMATIC_TLS)
    form_fleet(hosts, AUTOMATIC_TLS)
    config = host.config_file.with_name("installed.conf")
    config.write_text(f"listen = {host.address}\n[access]\ntoken_file = token\n{AUTOMATIC_TLS}")
    (tmp_path / "settings").write_text(f"""PATH={CLIENT.parent}:$PATH RDMABENCH_CONFIG={config}
        sinfo() {{ echo none; }}
        scontrol() {{ echo "$@"; }}""")
    env = {"RDMABENCH_HEALTHCHECK_SETTINGS": tmp_path / "settings"}
    assert subprocess.check_output([HEALTH_CHECK], text=True, env=env).startswith("RDMA OK - ")
    host.nic.ports[0].block()
    assert "State=DRAIN Reason=rdmabench: sim0:1 rdma_path_blocked" in subprocess.check_output(
        [HEALTH_CHECK], text=True, env=env)


def test_the_nhc_check_passes_the_reason_on_and_fails_until_a_real_ok(nodes, tmp_path):
    host = nodes["127.0.0.2"]

    def nhc(grace_s=0):
        done = subprocess.run([*NHC, "check_rdmabench --peers 2"], text=True, capture_output=True,
                              env={"PATH": f"{CLIENT.parent}:/usr/bin:/bin", "NHC_RM": "none",
                                   "RDMABENCH_HOST": host.address,
                                   "RDMABENCH_TOKEN_FILE": host.token_file,
                                   "RDMABENCH_BOOT_GRACE_S": str(grace_s),
                                   "RDMABENCH_NHC_FILE": tmp_path / "failed"})
        assert (done.returncode, done.stderr) == ("ERROR" in done.stdout, "")
        return done.stdout

    assert nhc() == ""
    host.stop()
    assert "syslog: check_rdmabench: not checked: " in nhc()
    host.start()
    host.nic.ports[1].down()
    cause = "ERROR: check_rdmabench: sim1:1 port_down: its state is down (since "
    assert nhc().startswith(cause)
    host.stop()
    assert nhc().startswith(cause) and "; now UNKNOWN: " in nhc()
    host.start()
    host.nic.ports[1].up()
    host.nic.ports[0].set_pcie(width=4)
    assert "; now WARNING: pcie_narrowed" in nhc()
    host.nic.ports[0].set_pcie()
    assert nhc() == ""

    host.nic.ports[0].set_pcie(width=4)
    host.nic.ports[1].down()
    assert "after boot: sim1:1 port_down" in nhc(grace_s=999999999)
    host.nic.ports[1].up()
    assert "ERROR" not in nhc()


def test_a_sweep_in_a_job_takes_the_hosts_of_its_allocation(nodes):
    a, b, left_out = nodes
    with run_slurm(nodes) as slurm:
        printed = slurm.batch(
            f"RDMABENCH_HOST={nodes[a].address} RDMABENCH_TOKEN_FILE={nodes[a].token_file} "
            f"{CLIENT} sweep --kind ping --json", "--nodes", "2", "--exclude", left_out)
    sweep = json.loads(printed)
    assert [host["host"] for host in sweep["hosts"]] == [a, b]
    assert (sweep["verdict"], len(sweep["links"])) == ("pass", 2)  # a ping on each rail
