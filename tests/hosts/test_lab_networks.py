"""VLANs, VRFs, bonds, namespaces and renamed devices, on real kernels."""

import pytest

from harness import wait_until

BRIEF = {"iterations": 4, "size_bytes": 8192}


def wait_for_ip(host, device, ip):
    wait_until(lambda: ip in [gid["ip"] for gid in host.api.ports()[device]["gids"]],
               what=f"a GID for {ip}")


@pytest.mark.full
def test_a_device_can_be_renamed_and_two_names_swapped(node1, node2):
    node1.api.pass_test("node2", **BRIEF)
    node1.node.alter("rdma dev set rxe0 name x")
    assert list(node1.api.ports()) == ["x", "rxe1"]
    assert node1.api.pass_test("node2", **BRIEF)["local"]["device"] == "x"
    assert node1.api.get("/v1/check").json["lost_ports"] == []

    node1.node.alter("rdma dev set rxe1 name rxe0; rdma dev set x name rxe1")
    for connect in ("direct", "cm"):
        local = node1.api.pass_test("node2", local={"device": "rxe0"}, connect=connect,
                                    **BRIEF)["local"]
        assert (local["netdev"], local["ip"]) == ("eth3", "198.51.100.1")
        assert local["counters"]["sent_pkts"] >= 8

    node1.link().shape(rate="8mbit")
    test = node1.api.start_test("node2", duration_s=1.5, local={"device": "rxe1"})["id"]
    wait_until(lambda: node1.api.get_test(test)["state"] == "running", what="the test to run")
    node1.node.alter("rdma dev set rxe1 name y; rdma dev set rxe0 name rxe1")
    test = node1.api.wait_test(test)
    assert test["verdict"] == "pass" and test["local"]["counters"]["sent_pkts"] > 100
    node1.restart()  # librdmacm holds the devices


@pytest.mark.full
def test_a_vlan_with_a_smaller_mtu_than_its_port(node1, node2):
    for number, host in enumerate((node1, node2), 1):
        host.node.alter(f"""
            ip link add link eth2 name vlan7 mtu {1500 * number} type vlan id 7
            ip addr add 10.7.0.{number}/24 dev vlan7; ip link set vlan7 up""")
        wait_for_ip(host, "rxe0", f"10.7.0.{number}/24")
    for fields in (BRIEF, BRIEF | {"connect": "cm"}, {"transport": "ud", "iterations": 4}):
        test = node1.api.pass_test("node2", rail="10.7.0.0/24", **fields)
        assert (test["local"]["netdev"], test["request"]["mtu"]) == ("vlan7", 1024)
    assert node1.api.pass_test("node2", rail="192.0.2.0/24", **BRIEF)["request"]["mtu"] == 4096


@pytest.mark.full
def test_the_tcp_baseline_binds_in_a_vrf(lab, node1, node2):
    for number, host in enumerate((node1, node2), 1):
        host.node.alter(f"""
            ip link add red type vrf table 7; ip link set red up; ip link set eth2 master red
            ip addr flush dev eth2 scope global; ip addr add 10.{number}.0.1/24 dev eth2
            ip route add 10.{3 - number}.0.0/24 dev eth2 vrf red""")
        wait_for_ip(host, "rxe0", f"10.{number}.0.1/24")
    test = node1.api.pass_test("node2", transport="tcp", local={"device": "rxe0"}, **BRIEF)
    assert (test["local"]["ip"], test["remote"]["ip"]) == ("10.1.0.1", "10.2.0.1")


def test_a_pods_addresses_are_not_the_hosts(node1, node2):
    node1.node.alter("""
        ip netns add pod; ip link add link eth2 name net1 type macvlan
        ip link set net1 netns pod; ip -n pod addr add 192.0.2.0/24 dev net1
        ip -n pod link set net1 up""")
    wait_until(lambda: "c000:0200" in node1.node.run(
        "cat /sys/class/infiniband/rxe0/ports/1/gids/{0..9}"), what="the pod's GID")
    assert {gid["netdev"] for gid in node1.api.ports()["rxe0"]["gids"]} == {"eth2"}
    assert node1.api.pass_test("node2", **BRIEF)["local"]["ip"] == "192.0.2.1"


def test_a_bond_has_its_members_rate_and_queue_pairs_for_each(node1, node2):
    for number, host in enumerate((node1, node2), 1):
        host.node.alter(f"""
            rdma link delete rxe0; rdma link delete rxe1
            ip link add team mtu 4200 type bond miimon 100 mode 2 xmit_hash_policy layer3+4
            for member in eth2 eth3; do
                ip addr flush dev $member; ip link set $member down
                ethtool -s $member speed 10000 duplex full; ip link set $member master team
            done
            ip addr add 10.8.0.{number}/24 dev team; ip link set team up
            rdma link add rxe_bond type rxe netdev team""")
        wait_for_ip(host, "rxe_bond", f"10.8.0.{number}/24")
    port = node1.api.ports()["rxe_bond"]
    assert (port["link_bits_per_s"], port["bond_members"]) == (20e9, 2)

    def sent():
        text = node1.node.run("cat /sys/class/net/eth{2,3}/statistics/tx_bytes")
        return [int(word) for word in text.split()]

    before = sent()
    sweep = node1.api.run_sweep(hosts=["node1", "node2"], test={"duration_s": 0.5},
                                expect={"min_ratio_to_median": 0})
    assert node1.api.get_test(sweep["links"][0]["test_id"])["request"]["qps"] == 16
    assert all(now - then > 65536 for now, then in zip(sent(), before))

    node1.node.alter("ip link set eth3 down")
    wait_until(lambda: "bond_degraded" in [finding["code"] for finding in
                                           node1.api.host_info()["findings"]], what="the finding")
    port = node1.api.ports()["rxe_bond"]
    assert (port["link_bits_per_s"], port["bond_members"]) == (10e9, None)
