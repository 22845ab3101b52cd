"""The lab must be what the other tests take it for. perftest is the witness; no daemon runs."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, wait_until
from harness.perftest import FIRST_PORT, FOR_SLOW_LINKS, bits_per_s, median_ns, start_perftest
from lab import EmulatorFault, LabError

PAYLOAD_SHARE = 4096 / 4154


def rdma_passes(client, server, size=64, rail=0, gid_index=1, port=18600):
    command = f"timeout 6 ibv_rc_pingpong -d rxe{rail} -g {gid_index} -m 4096 -s {size} -n 2"
    listener = server.spawn(f"{command} -p {port}")
    server.run(f"until grep -q ':{port:04X} 0*:0000 0A' /proc/net/tcp*; do sleep 0.1; done")
    status, output = client.try_run(f"stdbuf -oL {command} -p {port} {server.name}")
    listener.kill()
    assert "remote address" in output, output
    return status == 0


def tcp_passes(client, address):
    """Port 7000 is a guest's command server."""
    return client.try_run(f"timeout 3 bash -c ': </dev/tcp/{address}/7000'")[0] == 0


@pytest.mark.full
def test_shaped_links_carry_their_rate_both_ways_at_once(lab):
    one, two = lab.nodes()
    one.link().shape(rate="16mbit")
    two.link().shape(rate="8mbit")
    command = f"ib_write_bw -D 8 -f 2 {FOR_SLOW_LINKS}"
    forward = start_perftest(one, two, command)
    reverse = start_perftest(two, one, command, port=FIRST_PORT + 1)
    # perftest counts whole messages, and one is 1.7% of the slower direction.
    assert bits_per_s(forward) == pytest.approx(16e6 * PAYLOAD_SHARE, rel=0.08)
    assert bits_per_s(reverse) == pytest.approx(8e6 * PAYLOAD_SHARE, rel=0.08)


@pytest.mark.full
def test_delay_adds_to_the_round_trip(lab):
    one, two = lab.nodes()
    for node in (one, two):
        node.link().shape(delay="25ms")
    assert 50e6 < median_ns(start_perftest(one, two, "ib_read_lat -n 30 -u 20")) < 75e6


@pytest.mark.full
def test_drops_hit_only_what_they_name(lab):
    one, two = lab.nodes()
    one.link().drop_large()
    assert rdma_passes(one, two, size=2048)
    assert not rdma_passes(one, two, size=4096)
    one.link().drop_roce()
    assert not rdma_passes(one, two)
    assert not rdma_passes(one, two, gid_index=2)
    assert tcp_passes(one, two.address())
    one.link().clear()
    one.management.cut()
    assert not tcp_passes(one, two.name)
    assert tcp_passes(one, two.address())


@pytest.mark.full
@pytest.mark.parametrize("routed", [False, True])
def test_four_guests_reach_each_other_over_ipv4_and_ipv6(lab, routed):
    one, _, three, four = lab.nodes(4)
    if routed:
        lab.use_routed_addresses()
    assert rdma_passes(one, four, rail=0, gid_index=1)
    assert rdma_passes(three, one, rail=1, gid_index=2)


def test_reset_restores_links_and_devices(lab):
    one, two = lab.nodes()
    sleeper = one.spawn("sleep 600")
    one.link(0).remove_device()
    one.link(0).add_device("other")
    one.link(1).down()
    two.link(1).drop_roce()
    lab.reset()
    assert sleeper.status() == 128 + signal.SIGKILL
    assert one.run("ls /sys/class/infiniband").split() == ["rxe0", "rxe1"]
    assert rdma_passes(one, two, size=4096, rail=1)


def test_a_failing_command_is_loud(lab):
    with pytest.raises(LabError, match="exit status 3(?s:.*)\nwhy\n"):
        lab.nodes()[0].run("echo why >&2; exit 3")


@pytest.mark.full
@pytest.mark.parametrize("flags, kind", [("00010246", LabError), ("9db8f483", EmulatorFault)])
def test_a_dead_guest_is_reported_and_replaced(lab, flags, kind):
    one, _, three = lab.nodes(3)
    three.run(f"echo '<0>EFLAGS: {flags}' >/dev/kmsg")
    wait_until(lambda: flags in lab.consoles()["node3"], what="the line on the console")
    lab._guests[3].kill()
    lab._guests[3].wait()
    with pytest.raises(LabError, match=f"node3 died(?s:.*){flags}") as caught:
        lab.reset()
    assert caught.type is kind
    assert rdma_passes(one, lab.nodes(3)[2])


@pytest.mark.lab
def test_qemu_dies_with_the_process_that_started_it(tmp_path):
    script = ("import pathlib, signal; from lab import qemu\n"
              "print(qemu.start_hubs(pathlib.Path()).pid, flush=True); signal.pause()")
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=tmp_path,
                          env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}) as owner:
        try:
            command_line = Path(f"/proc/{int(owner.stdout.readline())}/cmdline")
            wait_until((tmp_path / "net3-node4").exists, what="the hubs")
        finally:
            owner.kill()

    def gone():
        try:
            return not command_line.read_bytes()
        except OSError:
            return True

    wait_until(gone, what="QEMU to die")
