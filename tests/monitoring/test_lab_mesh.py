"""The mesh on Soft-RoCE, through Linux routers that spread flows over two spines."""

import time

import pytest

from harness.mesh import wait_for_fleet, wait_for_routes, wait_until_ok


def routed_fleet(lab, leaves, **options):
    fabric = lab.leaf_spine(leaves=leaves, single_rail=True, **options)
    daemons = lab.daemons(leaves)
    for daemon in daemons:
        daemon.stop()
        daemon.node.run(f"rm -r {daemon.state_dir}")  # with the other rail, and earlier suspects
        daemon.start(f"[fleet]\nhosts = node[1-{leaves}]\n")
    wait_until_ok(daemons[0])
    wait_for_routes(daemons[0], 2 * leaves)
    return fabric, daemons[0]


def history(daemon):
    return daemon.api.get("/v1/fleet/history").expect(200)["suspects"]


def wait_for_uplink(daemon, fabric, leaf, spine, ways):
    """A spine has an address on each of its cables, and may go by any."""
    def names_it(view):
        return [(each["scope"], each["direction"], len(each.get("uplinks", [])))
                for each in view["suspects"]] == [("uplink", ways, 1)]
    started = time.monotonic()
    [suspect] = wait_for_fleet(daemon, names_it, "one uplink")["suspects"]
    print(f"named in {time.monotonic() - started:.1f} s: {suspect['evidence']['detail']}")
    assert suspect["switches"][0] == fabric.gateway(leaf)
    assert suspect["switches"][1] in [fabric.uplink(each + 1, spine).addresses[1]
                                      for each in range(len(fabric.hosts))]
    return suspect


@pytest.mark.full
@pytest.mark.parametrize("leaves, ways, options", [
    (2, "send", {}),
    (2, "both", {"rations_icmp": True}),
    (3, "both", {}),
    (3, "receive", {}),
    (3, "receive", {"inbound_addresses": True}),
    (2, "send", {"ipv6": True}),
])
def test_a_dead_uplink_is_one_suspect_and_clears(lab, leaves, ways, options):
    fabric, daemon = routed_fleet(lab, leaves, **options)
    assert history(daemon) == []
    links = {"send": [fabric.uplink(1, 2)], "receive": [fabric.downlink(1, 2)],
             "both": [fabric.uplink(1, 2), fabric.downlink(1, 2)]}[ways]
    for link in links:
        link.cut()
    suspect = wait_for_uplink(daemon, fabric, 1, 2, ways)
    assert suspect["reason"] == "rdma_path_blocked"
    for link in links:
        link.clear()
    wait_until_ok(daemon)
    assert [(each["id"], each["ended"]) for each in history(daemon)] == [(suspect["id"], "cleared")]


@pytest.mark.full
def test_a_lossy_uplink_is_one_suspect(lab):
    fabric, daemon = routed_fleet(lab, 3)
    fabric.uplink(2, 1).shape(loss="20%")
    suspect = wait_for_uplink(daemon, fabric, 2, 1, "send")
    assert suspect["reason"] == "loss"
    assert {each["severity"] for each in history(daemon)} == {"warning"}
