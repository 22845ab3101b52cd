"""An acceptance on real verbs."""

import pytest

from harness.acceptances import assert_passes, wait_for_stage
from harness.sweeps import named

pytestmark = pytest.mark.full

BOOT_ID = "/proc/sys/kernel/random/boot_id"


def test_soft_roce_passes_on_default_limits(node1, node2):
    acceptance = node1.api.run_acceptance(hosts="node[1-2]", duration_s=1, burn_in_s=2)
    assert_passes(acceptance)
    assert [rail["floor_bits_per_s"] for rail in acceptance["rails"]] == [None, None]
    assert acceptance["timeline"][-1]["ports"] == 4


def test_a_slow_sender_a_flap_and_a_new_boot_are_named(lab):
    hosts = lab.daemons(3)
    for host in hosts:
        host.link(0).shape(rate="4mbit")
    hosts[2].link(0).shape(rate="2mbit")
    path = hosts[0].api.start_acceptance(hosts="node[1-3]", rails=["0"], duration_s=1, burn_in_s=8)
    wait_for_stage(hosts[0], path, "burn_in")
    hosts[1].link(0).down()
    hosts[1].link(0).up()
    hosts[0].node.run(f"echo other >/run/boot_id; mount --bind /run/boot_id {BOOT_ID}")
    try:
        acceptance = hosts[0].api.wait_acceptance(path)
    finally:
        hosts[0].node.run(f"umount {BOOT_ID}")
    rebooted, flapped, slow = sorted(named(acceptance), key=lambda suspect: suspect[3])
    assert rebooted == ("host", "both", "host_rebooted", ("node1", "rxe0"))
    assert (flapped[0], flapped[3]) == ("port", ("node2", "rxe0"))
    assert slow == ("port", "send", "below_median", ("node3", "rxe0"))
    assert sum(period["flaps"] for period in acceptance["timeline"]) == 1
