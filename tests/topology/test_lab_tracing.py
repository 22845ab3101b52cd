"""One test across real ECMP routers."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.prometheus import Metrics

LABELS = list(range(1, 9))
RAIL = {"local": {"device": "rxe0"}}
WAYS = {"forward": (1, 2), "reverse": (2, 1)}


def entries(test, direction, member):
    return {entry["flow_label"]: entry[member]
            for entry in test["results"][0][direction]["flow_labels"]}


def true_hops(fabric, sender, receiver, labels=LABELS):
    """As routers answer that name the interface by which a packet came in."""
    return {label: [fabric.gateway(sender), fabric.uplink(sender, spine).addresses[1],
                    fabric.downlink(receiver, spine).addresses[1]]
            for label, spine in fabric.spines_of(sender, receiver, labels).items()}


def through_spine_2(fabric):
    return [label for label, spine in fabric.spines_of(1, 2, LABELS).items() if spine == 2]


def traced_ping(node, **fields):
    return node.api.run_test("node2", **{"kind": "ping", "direction": "both", "trace": True,
                                         "flow_label": LABELS, "iterations": 2, **RAIL, **fields})


def assert_true_trace(fabric, test, labels=LABELS):
    assert test["error"] is None
    for direction, ends in WAYS.items():
        assert entries(test, direction, "hops") == true_hops(fabric, *ends, labels)


def test_a_trace_shows_each_labels_routers_and_where_a_dead_uplink_begins(lab, node1, node2):
    fabric = lab.leaf_spine(inbound_addresses=True)
    # Catches what has the length of a trace's datagram on its way to the peer's RoCE port.
    fabric.switches.run(
        "tc -n leaf2 -b - <<EOF\nqdisc add dev host root handle 1: prio\n"
        "filter add dev host parent 1: protocol ip u32 match ip dport 4791 0xffff "
        "match u16 36 0xffff at 2 action drop\nEOF")
    assert_true_trace(fabric, traced_ping(node1))
    assert "(dropped 0," in fabric.switches.run("tc -n leaf2 -s filter show dev host")

    fabric.uplink(1, 2).cut()
    dead = through_spine_2(fabric)
    test = node1.api.run_test("node2", kind="ping", **RAIL)
    assert (test["error"]["code"], test["error"]["side"]) == ("flow_label_blocked", "path")
    assert entries(test, "forward", "blocked") == {label: label in dead for label in LABELS}
    assert re.search(f"flow labels {', '.join(map(str, dead))}, .* from node1 to node2; "
                     f"the last hop to answer node1 is {fabric.gateway(1)}$",
                     test["error"]["detail"])


@pytest.mark.full
def test_pings_and_probes_all_find_a_dead_uplink(lab, node1, node2):
    fabric = lab.leaf_spine(single_rail=True)
    assert Metrics(node1.api.get("/probe", target="node2")).value("probe_success") == 1
    fabric.uplink(1, 2).cut()
    errors = [node1.api.run_test("node2", kind="ping")["error"] for _ in range(6)]
    assert errors == [errors[0]] * 6 and errors[0]["code"] == "flow_label_blocked"
    for _ in range(4):
        assert 'code="flow_label_blocked"' in node2.api.get("/probe", target="node1").text

    # Soft-RoCE's datagrams ignore their label, and these pings must not.
    dead = through_spine_2(fabric)
    for label in 2 * sorted(set(LABELS) - set(dead)):
        assert node1.api.pass_test("node2", kind="ping", flow_label=label)["request"][
            "transport"] == "uc"
    pinned = node1.api.run_test("node2", kind="ping", flow_label=dead[0])
    assert pinned["error"]["code"] == "rdma_path_blocked"

    hops = entries(traced_ping(node1), "forward", "hops")
    for label in dead:
        assert hops[label] == [fabric.gateway(1), None, None]


@pytest.mark.full
def test_ports_are_not_blamed_when_each_label_is_lost_one_way_or_the_other(lab, node1, node2):
    fabric = lab.leaf_spine()
    fabric.uplink(1, 2).cut()
    # Label 2 alone takes the first spine both ways.
    fabric.switches.run(
        "tc -n leaf2 -b - <<EOF\nqdisc add dev up1 root handle 1: prio\n"
        "filter add dev up1 parent 1: protocol ip u32 match ip sport 0xc002 0xffff "
        "action drop\nEOF")
    fabric.downlink(1, 2).cut()
    test = node1.api.run_test("node2", kind="ping", **RAIL)
    assert test["error"]["code"] == "flow_label_blocked"
    assert all(entries(test, "forward", "blocked").values())
    named = node1.api.run_test("node2", kind="ping", flow_label=LABELS, **RAIL)
    assert named["error"]["code"] == "rdma_path_blocked"


@pytest.mark.full
def test_an_uplink_with_a_small_mtu_blocks_its_labels(lab, node1, node2):
    fabric = lab.leaf_spine()
    fabric.uplink(1, 2).drop_large()
    test = node1.api.run_test("node2", kind="ping", **RAIL)
    assert test["error"]["code"] == "flow_label_blocked"
    assert "full-sized packets" in test["error"]["detail"]
    assert entries(test, "forward", "blocked") == {
        label: label in through_spine_2(fabric) for label in LABELS}


@pytest.mark.full
@pytest.mark.parametrize("options", [{"ipv6": True}, {"rations_icmp": True}], ids=str)
def test_a_trace_on_other_fabrics(lab, node1, node2, options):
    fabric = lab.leaf_spine(inbound_addresses=True, **options)
    assert_true_trace(fabric, traced_ping(node1, timeout_s=60))


@pytest.mark.full
def test_a_trace_retries_a_lossy_hop(lab, node1, node2):
    fabric = lab.leaf_spine(inbound_addresses=True)
    fabric.uplink(1, 2).shape(loss="10%")
    assert_true_trace(fabric, traced_ping(node1, transport="rc", timeout_s=60))


@pytest.mark.full
def test_a_daemon_without_capabilities_traces_in_a_vrf(lab, node1, node2):
    fabric = lab.leaf_spine(inbound_addresses=True)
    for number, host in enumerate((node1, node2), 1):
        host.node.alter(f"""
            ip link add red type vrf table 7; ip link set red up; ip link set eth2 master red
            ip route add 198.18.0.0/15 via {fabric.gateway(number)} vrf red""")
    node1.restart(wrapper="setpriv --bounding-set=-all --inh-caps=-all")
    # Soft-RoCE itself passes nothing there, and a blocked test is traced too.
    assert entries(traced_ping(node1), "forward", "hops") == true_hops(fabric, 1, 2)


@pytest.mark.full
def test_traces_share_source_ports_and_pass_over_one_that_is_taken(lab, node1, node2):
    fabric = lab.leaf_spine(inbound_addresses=True)
    with ThreadPoolExecutor() as pool:
        for test in list(pool.map(traced_ping, [node1] * 3)):
            assert_true_trace(fabric, test)
    holder = node1.node.spawn("python3 -uc 'import socket, time; s = socket.socket(2, 2); "
                              "s.bind((\"\", 0xc003)); print(\"bound\"); time.sleep(300)'")
    wait_until(lambda: "bound" in holder.output(), what="the port to be taken")
    assert entries(traced_ping(node1), "forward", "hops") == {**true_hops(fabric, 1, 2), 3: None}


@pytest.mark.full
@pytest.mark.parametrize("fault", [{}, {"rate": "2mbit"}, {"loss": "10%"}], ids=str)
def test_bandwidth_over_eight_labels_shows_a_bad_uplink(lab, node1, node2, fault):
    fabric = lab.leaf_spine(host_rate="16mbit")
    spines = fabric.spines_of(1, 2, range(1, 40))
    good, bad = ([label for label in spines if spines[label] == spine][:4] for spine in (1, 2))
    fabric.uplink(1, 2).shape(**fault)
    test = node1.api.run_test("node2", flow_label=bad + good, **RAIL)
    missed = [(check["name"], check["direction"]) for check in test["checks"]
              if check["verdict"] == "fail"]
    assert test["verdict"] == ("fail" if fault else "pass")
    assert missed == ([("min_share_ratio", "forward")] if fault else [])
