"""Findings, paths and memory on real kernels."""

import pytest

from harness import wait_until

WITHOUT_IPC_LOCK = "setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock"


def rails_of(host):
    return [(port["rail"], port["rail_source"]) for port in host.api.ports().values()]


def findings_of(host):
    """The lab's daemons have no TLS, which is not what these tests are about."""
    return {(finding["code"], finding["device"]) for finding in host.api.host_info()["findings"]
            if finding["code"] != "token_in_clear"}


def ends_of(host, peer, key, **fields):
    test = host.api.pass_test(peer.name, iterations=2, size_bytes=8192, **fields)
    return test["local"][key], test["remote"][key]


def wait_for_gid(host, device, ip):
    wait_until(lambda: ip in [gid["ip"] for gid in host.api.ports()[device]["gids"]],
               what=f"a GID for {ip}")


def test_a_real_port_is_described(node1):
    port = node1.api.ports()["rxe1"]
    assert port.items() >= {"state": "active", "link_layer": "roce", "mtu": 4096, "netdev": "eth3",
                            "rail": "198.51.100.0/24", "rail_index": 1, "routes": []}.items()
    assert {"198.51.100.1/24", "2001:db8:2::1/64"} <= {gid["ip"] for gid in port["gids"]}
    assert "rcvd_seq_err" in port["counters"] and "lifespan" not in port["counters"]
    assert findings_of(node1) == set()


def test_hosts_that_differ_in_names_addresses_and_mtu(node1, node2):
    assert ends_of(node1, node2, "device") == ("rxe0", "rxe0")
    node2.node.alter("""
        rdma link delete rxe0; rdma link delete rxe1
        ip addr del 192.0.2.2/24 dev eth2
        ip addr add 10.9.0.2/24 dev eth2; ip addr add 192.0.2.77/24 dev eth2
        ip link set eth2 mtu 1500
        rdma link add rxe0 type rxe netdev eth3; rdma link add other type rxe netdev eth2""")
    node2.api.await_devices()
    test = node1.api.pass_test("node2", iterations=2, local={"device": "rxe0"})
    assert test["remote"].items() >= {"device": "other", "ip": "192.0.2.77", "mtu": 1024}.items()
    assert test["local"]["gid_index"] != test["remote"]["gid_index"]
    assert ends_of(node2, node1, "device", rail="198.51.100.0/24") == ("rxe0", "rxe1")


def test_ipv6_alone_and_then_link_local_alone(node1, node2):
    node2.node.alter("ip -4 addr flush dev eth2")
    wait_until(lambda: rails_of(node2)[0] == ("2001:db8:1::/64", "subnet"), what="the GID to go")
    port = {"device": "rxe0"}
    for connect in ("direct", "cm"):
        assert ends_of(node1, node2, "gid", local=port, connect=connect) == (
            "2001:db8:1::1", "2001:db8:1::2")
    node2.node.alter("ip addr flush dev eth2 scope global")
    wait_until(lambda: findings_of(node2) == {("no_address", "rxe0")}, what="the GID to go")
    assert all(gid.startswith("fe80::") for gid in ends_of(node1, node2, "gid", remote=port))


def test_a_routed_fabric_with_a_port_that_goes_down(lab, node1, node2):
    lab.use_routed_addresses()
    by_order = [("0", "pci_order"), ("1", "pci_order")]
    assert rails_of(node1) == rails_of(node2) == by_order
    assert ends_of(node1, node2, "ip", rail="1") == (node1.node.address(1), node2.node.address(1))
    assert ends_of(node2, node1, "device", remote={"device": "rxe0"}) == ("rxe0", "rxe0")
    node2.link(0).down()
    wait_until(lambda: findings_of(node2) == {("port_inactive", "rxe0")}, what="the port to go")
    assert rails_of(node2) == by_order
    assert ends_of(node1, node2, "device") == ("rxe1", "rxe1")
    error = node1.api.run_test("node2", local={"device": "rxe0"})["error"]
    assert (error["code"], error["side"]) == ("port_down", "remote")


def test_no_common_network_until_routes_in_another_table_join_them(node1, node2):
    node2.node.alter("ip addr flush dev eth2 scope global; ip addr add 10.9.0.2/24 dev eth2")
    wait_for_gid(node2, "rxe0", "10.9.0.2/24")
    error = node1.api.run_test("node2", local={"device": "rxe0"})["error"]
    assert (error["code"], error["side"]) == ("no_common_network", "path")
    assert "192.0.2.1/24" in error["detail"] and "10.9.0.2/24" in error["detail"]
    node2.node.alter("ip route add 192.0.2.0/24 table 7 nexthop via 10.9.0.8 nexthop via 10.9.0.9")
    assert node2.api.ports()["rxe0"]["routes"] == ["192.0.2.0/24"]
    node2.node.alter("ip route add 192.0.2.0/24 dev eth2")
    node1.node.alter("ip route add 10.9.0.0/24 dev eth2")
    assert ends_of(node1, node2, "ip", local={"device": "rxe0"}) == ("192.0.2.1", "10.9.0.2")


def test_two_nics_in_one_subnet_need_safe_arp_settings(node1):
    node1.node.alter("ip addr add 192.0.2.101/24 dev eth3")
    wait_for_gid(node1, "rxe1", "192.0.2.101/24")
    assert findings_of(node1) == {("arp_unsafe", "rxe0"), ("arp_unsafe", "rxe1")}
    script = "cd /proc/sys/net/ipv4/conf; echo {} >all/arp_ignore; echo {} >eth2/arp_announce"
    try:
        node1.node.run(script.format(1, 2))
        assert findings_of(node1) == {("arp_unsafe", "rxe1")}
    finally:
        node1.node.run(script.format(0, 0))


def test_memlock_is_raised_reported_and_named(node1, node2):
    node2.restart(wrapper=f"prlimit --memlock=4096:{4 << 20} {WITHOUT_IPC_LOCK}")
    node1.api.pass_test("node2", iterations=2)
    assert node2.api.host_info()["memlock"]["allowed_bytes"] == 4 << 20
    assert findings_of(node2) == {("memlock_low", None)}
    # The second fits, until the kernel counts its pages once for each registration.
    for fields in ({"size_bytes": "8MiB"}, {"size_bytes": 64, "qps": 600, "mr_per_buffer": True}):
        error = node1.api.run_test("node2", iterations=1, **fields)["error"]
        assert (error["code"], error["side"]) == ("memlock_limit", "remote")
        assert str(4 << 20) in error["detail"] and "LimitMEMLOCK" in error["hint"]
    node1.api.pass_test("node2", iterations=2)


@pytest.mark.full
def test_cap_ipc_lock_lifts_the_limit(node1, node2):
    node2.restart(wrapper="prlimit --memlock=4096:4096")
    assert findings_of(node2) == set()
    node1.api.pass_test("node2", iterations=2)


def test_huge_pages_are_used_or_missed_by_name(node1, node2):
    def free_pages():
        return int(node1.node.run("grep HugePages_Free /proc/meminfo").split()[1])

    pool = free_pages()
    fields = {"local": {"memory": "hugepages"}, "direction": "forward"}
    node1.api.pass_test("node2", iterations=5, **fields)
    node1.link().shape(rate="2mbit")
    test = node1.api.start_test("node2", duration_s=100, rail="0", **fields)["id"]
    wait_until(lambda: node1.api.get_test(test)["state"] == "running", what="the test to run")
    assert free_pages() < pool
    node1.api.cancel_test(test)
    wait_until(lambda: free_pages() == pool, what="the huge page to be freed")

    try:
        node1.node.run("echo 0 >/proc/sys/vm/nr_hugepages")
        error = node1.api.run_test("node2", iterations=2, **fields)["error"]
    finally:
        node1.node.run(f"echo {pool} >/proc/sys/vm/nr_hugepages")
    assert (error["code"], error["side"]) == ("unsupported", "local")
    assert "nr_hugepages" in error["hint"]
