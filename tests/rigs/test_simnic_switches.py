"""The simulated NIC's switches, as the unmodified daemon meets them."""

import itertools
import time

import pytest

from harness import simnic_files, wait_until
from harness.simnic_switches import Switches

FORWARD = {"direction": "forward", "size_bytes": 8192, "duration_s": 0.4, "warmup_s": 0.1}
THREE_TIERS = {"hosts_per_leaf": 1, "leaves_per_pod": 1, "cables": 2}
ROCE = {"link_layer": "roce"}


def port(daemon, rail=0):
    return daemon.nic.ports[rail]


def forward_of(test):
    assert test["error"] is None, test["error"]
    return test["results"][0]["forward"]


def block_all_but(net, lanes):
    for uplink in net.uplinks:
        for lane in (uplink.up, uplink.down):
            lane.unblock() if lane in lanes else lane.block()


@pytest.mark.parametrize("link_layer, addressing, fields", [
    ("roce", "subnet", {}),
    ("roce", "p2p", {"transport": "ud", "verb": "send"}),
    ("roce", "flat", {"verb": "read"}),
    ("infiniband", "subnet", {}),
])
def test_a_flow_needs_only_the_foretold_lanes(fabric, sim, link_layer, addressing, fields):
    net = Switches(fabric, addressing=addressing, **THREE_TIERS)
    a, b = sim(2, link_layer=link_layer)
    for label in (1, 2, 0x54321) if link_layer == "roce" else (0,):
        out, back = net.route(port(a), port(b), label), net.route(port(b), port(a), label)
        assert [switch.tier for switch in out.switches] == [0, 1, 2, 1, 0]
        block_all_but(net, out.lanes + back.lanes)
        test = a.api.run_test(b.address, direction="forward", size_bytes=64, iterations=5,
                              flow_label=[label] if label else None, **fields)
        assert forward_of(test)["completed"] == 5 and not forward_of(test)["lost"]


def test_labels_spread_over_every_uplink(fabric):
    net = Switches(fabric, **THREE_TIERS)
    fabric.link_layer = "roce"
    a, b = (fabric.add_host().ports[0] for _ in range(2))
    paths = {tuple(net.route(a, b, label).uplinks) for label in range(1, 200)}
    assert len(paths) == 4 * 2 * 2
    assert set(itertools.chain(*paths)) == set(net.uplinks)


@pytest.mark.full
@pytest.mark.parametrize("part", [
    lambda out, back: out.lanes[-1],
    lambda out, back: back.lanes[0],
    lambda out, back: out.switches[1],
], ids=["data", "acknowledgements", "spine"])
def test_a_dead_part_blocks_the_flows_that_cross_it(fabric, sim, part):
    net = Switches(fabric, hosts_per_leaf=1)
    a, b = sim(2, **ROCE)
    bad, good = (net.label_through(port(a), port(b), uplink, back=uplink)
                 for uplink in net.leaves[0].uplinks)
    part(net.route(port(a), port(b), bad), net.route(port(b), port(a), bad)).block()
    assert a.api.run_test(b.address, flow_label=[good], **FORWARD)["error"] is None
    assert a.api.run_test(b.address, flow_label=[bad], **FORWARD)["error"]["code"] in (
        "rdma_path_blocked", "flow_label_blocked")


def test_flows_share_an_uplink_and_spare_their_own_leaf(fabric, sim):
    Switches(fabric, hosts_per_leaf=2, spines=1, uplink_bits_per_s=20e6, addressing="flat")
    a, b, c, d = sim(4, **ROCE)
    assert forward_of(a.api.run_test(b.address, **FORWARD))["bits_per_s"] > 40e6

    def sent():
        return [port(sender).counter("port_xmit_packets") for sender in (a, b)]

    started, idle = time.monotonic(), sent()
    for sender, target in ((a, c), (b, d)):
        sender.api.start_test(target.address, **FORWARD | {"duration_s": 60})
    wait_until(lambda: all(now > then + 250 for now, then in zip(sent(), idle)))
    before = sent()
    wait_until(lambda: sum(sent()) > sum(before) + 400)
    first, second = (now - then for now, then in zip(sent(), before))
    assert first == pytest.approx(second, rel=0.3)
    # A busy machine can only lower the rate.
    assert (sum(sent()) - sum(idle)) * 4096 * 8 / (time.monotonic() - started) < 1.2 * 20e6


def test_a_sprayed_flow_has_all_uplinks_at_the_pace_of_the_slowest(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=1, spines=4, uplink_bits_per_s=40e6, spraying=True)
    a, b = sim(2, **ROCE)
    net.leaves[1].uplinks[2].down.set_rate(5e6)
    rate = forward_of(a.api.run_test(b.address, flow_label=[7], **FORWARD))["bits_per_s"]
    assert rate == pytest.approx(4 * 5e6, rel=0.25)


def test_a_lossy_uplink_loses_its_share_of_sprayed_datagrams(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=1, spraying=True)
    a, b = sim(2, **ROCE)
    net.leaves[0].uplinks[0].up.set_loss(0.2)
    test = a.api.run_test(b.address, direction="forward", transport="ud", verb="send",
                          size_bytes=4096, iterations=1000, flow_label=[7])
    assert forward_of(test)["loss_ratio"] == pytest.approx(0.1, abs=0.05)


def addresses_and_routes(daemon):
    return [(found["gids"][-1]["ip"], found["routes"])
            for device in daemon.api.host_info()["devices"] for found in device["ports"]]


@pytest.mark.parametrize("options, expected", [
    ({}, [("198.18.0.3/24", ["198.18.0.0/15"]), ("198.18.1.3/24", ["198.18.0.0/15"])]),
    ({"addressing": "p2p", "rail_optimised": False},
     [("198.18.0.5/31", ["198.18.0.0/15"]), ("198.18.0.7/31", ["198.18.0.0/15"])]),
    ({"addressing": "flat"}, [("198.18.0.2/21", []), ("198.18.8.2/21", [])]),
])
def test_the_daemon_finds_its_addresses_and_routes(fabric, sim, options, expected):
    Switches(fabric, **options)
    fabric.link_layer = "roce"
    fabric.add_host(2)
    assert addresses_and_routes(*sim(1, ports=2, **ROCE)) == expected


@pytest.mark.parametrize("follow", [True, pytest.param(False, marks=pytest.mark.full)])
def test_swapped_cables(fabric, sim, follow):
    net = Switches(fabric)
    a, b = sim(2, ports=2, **ROCE)
    before = addresses_and_routes(a)
    net.swap_cables(port(a, 0), port(a, 1), addresses_follow=follow)
    assert net.leaves[0].ports == [port(a, 1), port(b, 0)]
    wait_until(lambda: addresses_and_routes(a) == (before[::-1] if follow else before))
    test = a.api.run_test(b.address, local={"device": "sim0"}, remote={"device": "sim0"}, **FORWARD)
    assert (test["error"] or {}).get("code") == (None if follow else "rdma_path_blocked")


def topology_of(daemon):
    return daemon.api.get("/v1/topology").expect(200)


def test_lldp_names_the_leaf_and_its_port(fabric, sim):
    net = Switches(fabric, addressing="flat", lldp=True)
    a, b = sim(2, ports=2, **ROCE)

    def heard():
        return [(end["source"], end["leaf"], end["leaf_port"]) for end in topology_of(b)["ports"]]

    assert heard() == [("lldp", "leaf1", "swp2"), ("lldp", "leaf2", "swp2")]
    net.swap_cables(port(a, 1), port(b, 0))
    wait_until(lambda: heard() == [("lldp", "leaf2", "swp1"), ("lldp", "leaf2", "swp2")])


@pytest.mark.parametrize("writers, source, routes", [
    ((simnic_files.ibnetdiscover, simnic_files.dump_fts), "ibnetdiscover", "tables"),
    ((simnic_files.slurm_topology,), "slurm", None),
    ((simnic_files.cabling_plan,), "plan", None),
])
def test_the_daemon_reads_the_fabrics_files(fabric, daemon, tmp_path, writers, source, routes):
    net = Switches(fabric, hosts_per_leaf=2, leaves_per_pod=2, cables=2)
    hosts = [fabric.add_host() for _ in range(8)]
    files = [tmp_path / write.__name__ for write in writers]
    for file, write in zip(files, writers):
        file.write_text(write(net))
    config = f"[daemon]\nhost_name = node6\n[topology]\nfile = {', '.join(map(str, files))}\n"
    topology = topology_of(daemon(env=hosts[5].env(), config=config))
    assert [(end["source"], end["leaf"]) for end in topology["ports"]] == [(source, "leaf3")]
    assert topology["routes"] == routes


def traced(a, b, labels):
    test = a.api.run_test(b.address, direction="forward", size_bytes=64, iterations=5, trace=True,
                          flow_label=labels)
    return [entry["hops"] for entry in test["results"][0]["forward"]["flow_labels"]]


@pytest.mark.parametrize("options, count", [
    (THREE_TIERS, 5),
    ({"hosts_per_leaf": 1, "uplink_prefix": 30, "addressing": "p2p"}, 3),
    ({"addressing": "p2p"}, 1),
])
def test_a_trace_shows_the_foretold_hops(fabric, sim, options, count):
    net = Switches(fabric, **options)
    a, b = sim(2, **ROCE)
    labels = [1, 2, 3, 4]
    hops = [net.route(port(a), port(b), label).hops for label in labels]
    assert traced(a, b, labels) == hops and len(hops[0]) == count


@pytest.mark.full
def test_routers_answer_from_one_address_or_not_at_all(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=1, spines=1)
    a, b = sim(2, **ROCE)
    net.spines[0].answer_traces(None)
    net.leaves[1].answer_traces("loopback")
    assert traced(a, b, [1]) == [[net.leaves[0].gateway, None, net.leaves[1].loopback]]


@pytest.mark.full
def test_a_trace_is_silent_past_a_dead_link(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=1)
    a, b = sim(2, **ROCE)
    labels = [net.label_through(port(a), port(b), uplink) for uplink in net.leaves[1].uplinks]
    bad, good = (net.route(port(a), port(b), label).hops for label in labels)
    net.leaves[1].uplinks[0].down.block()
    assert traced(a, b, labels) == [[*bad[:2], None], good]


def test_a_small_write_lands_though_its_acknowledgement_is_lost(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=1)
    a, b = (sim(1, config=f"[daemon]\nhost_name = {name}\n", **ROCE)[0] for name in ("a", "b"))
    labels = [net.label_through(port(a), port(b), uplink) for uplink in net.leaves[0].uplinks]
    net.leaves[0].uplinks[0].up.block()
    detail = a.api.run_test(b.address, flow_label=labels, **FORWARD)["error"]["detail"]
    assert "lost from a to b" in detail and "from b to a" not in detail
