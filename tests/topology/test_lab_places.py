"""Gateways on a real kernel, and a real lldpd at both ends of each cable."""

import signal

import pytest
from harness import wait_until
from harness.guest import HOME


@pytest.fixture(autouse=True)
def tidy(node1):
    """What a guest's reset() does not undo."""
    yield
    node1.node.try_run(f"rm -f /run/lldpd.socket; ip link delete cable4; chown -R root {HOME}")


def topology_of(host):
    host.api.await_devices()
    return host.api.get("/v1/topology").expect(200)


def ports_of(host):
    return {port["device"]: port for port in topology_of(host)["ports"]}


def add_switch(node, name, forwards=True):
    node.alter(f"ip netns add {name}; "
               f"ip netns exec {name} sysctl -qw net.ipv4.ip_forward={int(forwards)}")


def lay_cable(node, netdev, switch, port):
    node.try_run(f"ip link delete {netdev}")  # an earlier test's goes only with its namespace
    node.alter(f"ip link add {netdev} up type veth peer name {port} netns {switch}; "
               f"ip -n {switch} link set {port} up")


def start_lldpd(node, switch=None, settings=""):
    """On the host, or in a switch's namespace."""
    config = f"/run/lldpd-{switch}.conf"
    node.write(config, f"configure lldp tx-interval 1\nconfigure lldp tx-hold 100\n{settings}\n")
    start = (f"ip netns exec {switch} lldpd -u /run/{switch}.socket" if switch
             else "lldpd -I 'cable*'")
    return node.spawn(f"chmod 644 {config}; rm -f /run/{switch or 'lldpd'}.socket*\n"
                      f"exec {start} -d -O {config}")


def restart_unprivileged(host, groups):
    host.stop()
    host.start(wrapper=f"sh -c 'chown -R nobody {HOME}; exec \"$@\"' - "
                       f"setpriv --reuid nobody --regid nogroup {groups} --no-new-privs")


def test_lldp_names_the_leaf_under_a_vlan_and_a_hung_lldpd_holds_up_nothing(node1):
    node = node1.node
    add_switch(node, "leaf")
    lay_cable(node, "cable0", "leaf", "swp7")
    node.alter("""
        ip link add link cable0 name vlan7 up type vlan id 7
        ip addr add 198.18.0.1/31 dev vlan7
        ip route add 198.18.0.0/15 via 198.18.0.0 table 7
        rdma link add rxe2 type rxe netdev cable0""")
    start_lldpd(node, "leaf", "configure system hostname leaf1.example.com")
    lldpd = start_lldpd(node)
    port = wait_until(lambda: (port := ports_of(node1)["rxe2"])["leaf"] == "leaf1.example.com"
                      and port, what="LLDP to be heard", interval=0.5)
    assert (port["source"], port["leaf_port"], port["gateway"]) == ("lldp", "swp7", "198.18.0.0")
    assert ports_of(node1)["rxe0"]["lldp"] is None

    node.run(f"kill -{signal.SIGSTOP} $(cat /proc/{lldpd.pid}/task/*/children)")
    known = topology_of(node1)
    assert (known["lldpd"], known["ports"][-1]) == ("silent", port)


@pytest.mark.full
def test_bonds_loops_hosts_and_odd_names(node1):
    node = node1.node
    for name in ("left", "right", "odd"):
        add_switch(node, name)
    add_switch(node, "server", forwards=False)
    for number, (switch, port) in enumerate(
            [("left", "swp1"), ("right", "swp1"), ("server", "eth9"), ("odd", "swp2")]):
        lay_cable(node, f"cable{number}", switch, port)
    node.alter("""
        ip link add cable4 up type veth peer name cable5; ip link set cable5 up
        ip link add team type bond mode 2
        for member in cable0 cable1; do ip link set $member down master team; done
        ip link set team up
        for netdev in team cable2 cable3 cable4; do
            rdma link add rxe_$netdev type rxe netdev $netdev
        done""")
    for name in ("left", "right", "server"):
        start_lldpd(node, name, f"configure system hostname {name}.example.com")
    start_lldpd(node, "odd", f"configure system hostname '<b>%s\x1b{'x' * 200}'\n"
                             "configure ports swp2 lldp portidsubtype local Eth1/2")
    start_lldpd(node)
    wait_until(lambda: node.try_run("lldpctl -f keyvalue")[1].count(".via=LLDP") == 6,
               what="lldpd to hear every neighbour", interval=1)
    restart_unprivileged(node1, "--clear-groups")
    assert topology_of(node1)["lldpd"] == "denied"
    assert node1.log().count("group of lldpd's socket") == 1

    restart_unprivileged(node1, "--groups _lldpd")
    wait_until(lambda: ports_of(node1)["rxe_team"]["leaf"], what="lldpd to answer")
    assert {name: (port["leaf"], port["leaf_port"]) for name, port in ports_of(node1).items()
            if port["leaf"]} == {"rxe_team": ("left+right", "swp1"),
                                 "rxe_cable3": ("<b>%s?" + "x" * 57, "Eth1/2")}


@pytest.mark.full
def test_a_gateway_is_found_in_a_vrf_and_over_ipv6_before_any_traffic(node1):
    node = node1.node
    add_switch(node, "leaf")
    for number in range(3):
        lay_cable(node, f"cable{number}", "leaf", f"swp{number}")
    node.alter("""
        for port in swp0 swp1; do ip -n leaf link set $port address 02:00:00:00:00:01; done
        ip -n leaf link set swp2 address 02:00:00:00:00:02
        ip -n leaf addr add 198.18.0.0/31 dev swp0
        ip -n leaf addr add 198.18.0.2/31 dev swp1
        ip -n leaf addr add fe80::1/64 dev swp2 nodad
        ip link add red up type vrf table 7; ip link set cable1 master red
        ip addr add 198.18.0.1/31 dev cable0; ip route add 198.19.0.0/16 via 198.18.0.0
        ip addr add 198.18.0.3/31 dev cable1; ip route add default via 198.18.0.2 vrf red
        ip addr add 2001:db8:18::2/64 dev cable2 nodad
        ip route add 2001:db8:18::/47 via fe80::1 dev cable2
        for n in 0 1 2; do rdma link add rxe_$n type rxe netdev cable$n; done""")
    restart_unprivileged(node1, "--clear-groups")
    expected = {"rxe_0": ("198.18.0.0", "198.18.0.0"), "rxe_1": ("198.18.0.0", "198.18.0.2"),
                "rxe_2": ("02:00:00:00:00:02", "fe80::1")}
    wait_until(lambda: {name: (port["leaf"], port["gateway"])
                        for name, port in ports_of(node1).items() if port["gateway"]} == expected,
               what="the gateways' MAC addresses")
    assert "lldpd" not in node1.log()
