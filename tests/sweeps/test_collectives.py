"""Collectives: their figures, whom they name, and how they end."""

import time

import pytest

from harness import wait_until
from harness.sampling import sampled
from harness.simnic_switches import Switches
from harness.sweeps import (LENIENT, addresses, finish, hosts_of, links_of, named, start_sweep,
                            sweep_of, wait_for_round, warnings_of)

RATE = 20e6
LOW_RATE = 8e6
PATTERNS = ["all_reduce", "all_gather", "all_to_all"]
BRIEF = {"duration_s": 0.3, "warmup_s": 0.05, "size_bytes": "128k"}
ENDLESS = {"duration_s": 3600, "size_bytes": "128k"}


def eight_hosts(sim):
    """The burst stands for a switch's buffer, without which a late sender's turn is lost."""
    hosts = sim(8, bits_per_s=LOW_RATE)
    for host in hosts:
        host.nic.ports[0].receive.set_burst(0.25)
    return hosts


def bus_bits(row):
    return 8 * row["bus_bytes_per_s"]


def only_row(sweep):
    row, = sweep["summary"]["collectives"]
    return row


def holds_no_queue_pair(host):
    return host.nic.objects()["qps"] == 0


def wait_for_step(coordinator, path, step):
    wait_until(lambda: coordinator.api.get(path).json["progress"].get("collective", {}).get("step")
               == step, what=f"a collective that is {step}")


def start_endless(hosts, pattern="all_reduce"):
    path = start_sweep(hosts[0], hosts, pattern=pattern, test=ENDLESS)
    wait_for_step(hosts[0], path, "running")
    return path


def wait_for_bytes(port, count):
    wait_until(lambda: 4 * port.counter("port_xmit_data") > count, what=f"{count} bytes")


@sampled("pattern", PATTERNS, quick="all_reduce")
def test_figures_follow_the_definitions_of_nccl_tests(sim, pattern):
    hosts = sim(3, ports=2, bits_per_s=RATE)
    sizes = [3 << 14, 3 << 10]
    factor = 4 / 3 if pattern == "all_reduce" else 2 / 3
    links = 12 if pattern == "all_to_all" else 6
    sweep = sweep_of(hosts, pattern=pattern, repeat=2, expect={"min_ratio_to_median": 0},
                     test={"size_bytes": sizes, "duration_s": 0.1, "warmup_s": 0})
    assert (sweep["verdict"], sweep["summary"]["links"]) == ("pass", 2 * links)
    assert len({(link["from"]["rail"], *hosts_of(link)) for link in links_of(sweep)}) == links
    rows = sweep["summary"]["collectives"]
    assert [(row["rail"], row["size_bytes"], row["ranks"]) for row in rows] == [
        (rail, size, 3) for rail in sweep["rails"] for size in sizes]
    for row in rows:
        assert row["algorithm_bytes_per_s"] == pytest.approx(row["size_bytes"] / row["time_s"])
        assert row["bus_bytes_per_s"] == pytest.approx(factor * row["algorithm_bytes_per_s"])
        assert 0 < bus_bits(row) < 1.2 * RATE
        assert row["slowest"]["from"]["rail"] == row["rail"]
    wait_until(lambda: all(map(holds_no_queue_pair, hosts)))


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("pattern", PATTERNS)
def test_eight_equal_hosts_reach_their_ports_rate_on_defaults(sim, pattern):
    hosts = eight_hosts(sim)
    sweep = hosts[0].api.run_sweep(hosts=addresses(hosts), pattern=pattern)
    assert (sweep["verdict"], sweep["suspects"]) == ("pass", [])
    assert bus_bits(only_row(sweep)) == pytest.approx(LOW_RATE, rel=0.05)


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("pattern", ["all_reduce", "all_to_all"])
def test_one_sender_at_half_halves_it_and_is_named_on_defaults(sim, pattern):
    hosts = eight_hosts(sim)
    hosts[5].nic.ports[0].send.set_rate(LOW_RATE / 2)
    sweep = hosts[0].api.run_sweep(hosts=addresses(hosts), pattern=pattern)
    row = only_row(sweep)
    assert bus_bits(row) == pytest.approx(LOW_RATE / 2, rel=0.05)
    assert row["slowest"]["from"]["host"] == hosts[5].address
    assert row["slowest"]["bits_per_s"] == pytest.approx(LOW_RATE / 2, rel=0.1)
    assert named(sweep) == [("port", "send", "below_median", (hosts[5].address, "sim0"))]
    assert [hosts_of(link)[0] for link in links_of(sweep, "fail")] == [hosts[5].address] * (
        7 if pattern == "all_to_all" else 1)


@sampled("pattern", ["all_reduce", "all_to_all"], quick="all_to_all")
def test_a_slow_receiver_is_named_and_its_repair_is_checked(sim, pattern):
    hosts = sim(4, bits_per_s=RATE)
    hosts[2].nic.ports[0].receive.set_rate(RATE / 5)
    sweep = sweep_of(hosts, pattern=pattern, test=BRIEF)
    assert only_row(sweep)["slowest"]["to"]["host"] == hosts[2].address
    assert named(sweep) == [("port", "receive", "below_median", (hosts[2].address, "sim0"))]

    hosts[2].nic.ports[0].receive.set_rate(RATE)
    repeated = hosts[0].api.run_sweep(failed_links_of=sweep["id"])
    assert repeated["verdict"] == "pass" and "collectives" not in repeated["summary"]
    resumed = hosts[0].api.run_sweep(resume=sweep["id"])
    assert "runs only as a whole" in resumed["error"]["detail"]


@pytest.mark.full
def test_a_slow_path_of_an_all_to_all_is_named(fabric, sim):
    hosts = sim(5, bits_per_s=RATE)
    fabric.path(hosts[0].nic.ports[0], hosts[2].nic.ports[0]).set_rate(RATE / 12)
    sweep = sweep_of(hosts, pattern="all_to_all", test=BRIEF | {"duration_s": 0.5})
    assert named(sweep) == [("path", "send", "below_median", (hosts[0].address, "sim0"),
                             (hosts[2].address, "sim0"))]


@pytest.mark.full
def test_a_rail_that_is_slow_everywhere_is_named(sim):
    hosts = sim(8, bits_per_s=LOW_RATE)
    for host in hosts:
        host.nic.ports[0].set_link_gbps(25)
    sweep = sweep_of(hosts, pattern="all_gather", test=BRIEF)
    assert [suspect[:3] for suspect in named(sweep)] == [("rail", "both", "below_link_rate")]


@pytest.mark.full
def test_progress_follows_the_sizes_and_s_may_exceed_what_can_be_pinned(sim):
    hosts = sim(2, config="[limits]\npinned_bytes = 32M\n")
    path = start_sweep(hosts[0], hosts, pattern="all_gather", expect={"min_ratio_to_median": 0},
                       test={"size_bytes": ["64k", "40M"], "duration_s": 4})
    events = list(hosts[0].api.events(f"{path}/events"))
    steps = [data["collective"] for name, data in events
             if name == "progress" and "collective" in data]
    assert {"step": "running", "sizes_done": 1, "sizes": 2} in steps
    assert events[-1][1]["summary"]["collectives"][1]["size_bytes"] == 40 << 20
    plan = sweep_of(hosts, pattern="all_gather", dry_run=True, test={"size_bytes": "4G"})
    assert plan["request"]["test"]["size_bytes"] == 4 << 30


def test_it_fails_when_no_device_can_run_it(sim):
    sweep = sweep_of(sim(2, max_qp=4), pattern="all_to_all", test=BRIEF | {"qps": 5})
    assert (sweep["state"], sweep["error"]["code"]) == ("failed", "unsupported")


@pytest.mark.full
def test_a_floor_and_a_baseline_hold(sim):
    hosts = sim(3, bits_per_s=RATE)
    first = sweep_of(hosts, pattern="all_gather", test={"iterations": 7, "size_bytes": "64k"})
    assert (first["verdict"], only_row(first)["iterations"]) == ("pass", 7)
    sweep = sweep_of(hosts, pattern="all_gather", max_retest_rounds=0,
                     test=BRIEF | {"expect": {"min_bits_per_s": 3 * RATE}})
    assert [link["reason"] for link in links_of(sweep, "fail")] == ["expectation"] * 3
    assert [(check["name"], check["measured"], check["verdict"]) for check in sweep["checks"]] == [
        ("min_bus_bits_per_s", pytest.approx(bus_bits(only_row(sweep))), "fail")]
    for host in hosts:
        host.nic.ports[0].set_rate(RATE / 3)
    sweep = sweep_of(hosts, pattern="all_gather", test=BRIEF, max_retest_rounds=0,
                     expect={"baseline": first["id"]})
    assert [link["reason"] for link in links_of(sweep, "fail")] == ["below_baseline"] * 3


@pytest.mark.full
def test_a_run_lasts_its_duration_though_its_pace_changes(sim):
    hosts = sim(2, bits_per_s=RATE)
    port = hosts[0].nic.ports[0]
    port.send.set_rate(RATE / 20)
    path = start_sweep(hosts[0], hosts, pattern="all_gather", max_retest_rounds=0,
                       test={"duration_s": 5, "warmup_s": 0, "size_bytes": "64k"})
    wait_for_bytes(port, 3 << 15)
    port.send.set_rate(RATE)
    row = only_row(finish(hosts[0], path))
    assert row["iterations"] * row["time_s"] > 4.5


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("hosts_per_leaf, slow, fails", [
    (8, [1, 3], True), (2, [1], True), (None, [1], True), (2, [1, 3], False)])
def test_a_link_that_is_slow_only_in_the_ring_fails_unless_it_may_share_an_uplink(
        fabric, sim, hosts_per_leaf, slow, fails):
    if hosts_per_leaf:
        Switches(fabric, hosts_per_leaf=hosts_per_leaf, lldp=True)
    hosts = sim(6, link_layer="roce", bits_per_s=RATE)
    for index in slow:
        hosts[index].nic.ports[0].send.set_rate(RATE / 10)
    path = start_sweep(hosts[0], hosts, pattern="all_gather", repeat=2, expect=LENIENT,
                       test={"duration_s": 1, "size_bytes": "768k"})
    wait_for_round(hosts[0], path, 2)
    for index in slow:
        hosts[index].nic.ports[0].send.set_rate(RATE)
    sweep = finish(hosts[0], path)
    failed = {(hosts_of(link)[0], link["reason"]) for link in links_of(sweep, "fail")}
    assert bool(failed) == fails
    assert failed <= {(hosts[index].address, "below_median") for index in slow}


@pytest.mark.full
@pytest.mark.parametrize("pattern", ["all_reduce", "all_to_all"])
def test_damage_fails_it_though_the_tests_alone_see_none(sim, pattern):
    hosts = sim(3, bits_per_s=RATE)
    port = hosts[1].nic.ports[0]
    path = start_sweep(hosts[0], hosts, pattern=pattern, expect={"min_ratio_to_median": 0},
                       test=BRIEF | {"duration_s": 1})
    wait_for_bytes(port, 1)
    port.add_to_counter("symbol_error", 50)
    sweep = finish(hosts[0], path)
    assert sweep["verdict"] == "fail"
    if pattern == "all_to_all":
        assert named(sweep) == [("port", "both", "damage_counters", (hosts[1].address, "sim0"))]
    else:
        assert [(*hosts_of(link), link["reason"]) for link in links_of(sweep, "fail")] == [
            (hosts[0].address, hosts[1].address, "damage_counters")]


def test_the_plan_orders_the_ring_by_leaf(fabric, sim):
    Switches(fabric, hosts_per_leaf=2)
    hosts = sim(4, link_layer="roce")
    mixed = [hosts[i] for i in (0, 2, 1, 3)]
    sweep = sweep_of(mixed, pattern="all_reduce", dry_run=True, repeat=3, test={"duration_s": 10})
    ring, = sweep["plan"]["pairings"]
    assert [sender for sender, _ in ring] == addresses(hosts)
    assert (sweep["plan"]["links"], sweep["plan"]["rounds"]) == (12, 5)
    assert 34 < sweep["plan"]["estimated_s"] < 40
    assert sweep["request"]["test"]["size_bytes"] == 1 << 20


@pytest.mark.full
def test_oversubscribed_uplinks_are_no_fault(fabric, sim):
    Switches(fabric, hosts_per_leaf=6, spines=1, uplink_bits_per_s=RATE)
    hosts = sim(12, link_layer="roce", bits_per_s=RATE)
    sweep = sweep_of(hosts, pattern="all_to_all", test={"duration_s": 0.5}, expect={})
    assert (sweep["verdict"], sweep["suspects"]) == ("pass", [])
    assert bus_bits(only_row(sweep)) < RATE / 2 and "slow_collective" in warnings_of(sweep)


@pytest.mark.full
@pytest.mark.parametrize("pattern", ["all_gather", "all_to_all"])
def test_what_is_down_from_the_start_costs_only_its_own_links(sim, pattern):
    hosts = sim(4, ports=2, bits_per_s=RATE)
    hosts[1].nic.ports[1].down()
    hosts[3].kill()
    sweep = sweep_of(hosts, pattern=pattern, test=BRIEF, lost_host_timeout_s=0)
    assert [row["ranks"] for row in sweep["summary"]["collectives"]] == [3, 2]
    assert named(sweep) == [("port", "both", "port_down", (hosts[1].address, "sim1"))]
    assert len(links_of(sweep)) == sweep["progress"]["links"]
    assert {link["reason"] for link in links_of(sweep, "inconclusive")} == {
        "port_down", "peer_unreachable"}


@pytest.mark.full
@pytest.mark.parametrize("pattern", ["all_reduce", "all_to_all"])
def test_a_port_that_reaches_nobody_is_left_out_and_named(sim, pattern):
    hosts = sim(5, bits_per_s=RATE)
    hosts[1].nic.ports[0].block()
    sweep = sweep_of(hosts, pattern=pattern, test=BRIEF)
    assert only_row(sweep)["ranks"] == 4
    assert [(scope, reason, *ends) for scope, _, reason, *ends in named(sweep)] == [
        ("port", "rdma_path_blocked", (hosts[1].address, "sim0"))]


@pytest.mark.full
def test_a_host_that_refuses_costs_only_its_own_links(sim):
    hosts = [*sim(3, bits_per_s=RATE), *sim(1, config="[limits]\nduration_s = 1\n")]
    sweep = sweep_of(hosts, pattern="all_reduce", test=BRIEF | {"duration_s": 1.1})
    assert (sweep["verdict"], only_row(sweep)["ranks"]) == ("inconclusive", 3)
    assert [(hosts_of(link)[0], link["reason"]) for link in links_of(sweep, "inconclusive")] == [
        (hosts[3].address, "limit_exceeded")]


@sampled("harm", ["kill", "freeze", "stop"], quick="kill")
def test_a_dead_member_ends_it_everywhere_by_name(sim, harm):
    hosts = sim(4, bits_per_s=RATE)
    path = start_endless(hosts)
    victim = hosts.pop(2)
    harmed = time.monotonic()
    getattr(victim, harm)()
    wait_until(lambda: all(map(holds_no_queue_pair, hosts)))
    sweep = finish(hosts[0], path)
    assert harm == "kill" or time.monotonic() - harmed < 15
    assert (sweep["state"], sweep["error"]["code"], named(sweep)) == ("failed", "peer_lost", [])
    assert sweep["error"]["detail"].startswith(victim.address)
    assert [host["host"] for host in sweep["hosts"] if host["error"]] == [victim.address]


@pytest.mark.full
def test_a_port_that_goes_down_ends_it_and_is_named(sim):
    hosts = sim(4, bits_per_s=RATE)
    path = start_endless(hosts, "all_to_all")
    hosts[2].nic.ports[0].down()
    sweep = finish(hosts[0], path)
    assert named(sweep) == [("port", "both", "port_down", (hosts[2].address, "sim0"))]
    assert "collective_ended" in warnings_of(sweep)


@sampled("ending", ["cancel", "kill"], quick="cancel")
def test_it_ends_with_its_coordinator(sim, ending):
    coordinator, *hosts = sim(3, bits_per_s=RATE)
    path = start_sweep(coordinator, hosts, pattern="all_gather", test=ENDLESS)
    wait_for_step(coordinator, path, "running")
    if ending == "cancel":
        coordinator.api.post(f"{path}/cancel")
        assert finish(coordinator, path)["state"] == "cancelled"
    else:
        coordinator.kill()
    wait_until(lambda: all(map(holds_no_queue_pair, hosts)))


@pytest.mark.full
def test_collectives_and_tests_take_turns_at_the_ports(sim):
    hosts = sim(4, bits_per_s=RATE)
    other = hosts[1].api.start_test(hosts[2].address, duration_s=3600)
    wait_until(lambda: hosts[1].api.get(f"/v1/tests/{other['id']}").json["state"] == "running")
    paths = [start_sweep(order[0], order, pattern="all_reduce", test=BRIEF, expect=LENIENT)
             for order in (hosts, hosts[::-1])]
    for coordinator, path in zip((hosts[0], hosts[3]), paths):
        wait_for_step(coordinator, path, "queued")
    hosts[1].api.post(f"/v1/tests/{other['id']}/cancel")
    for coordinator, path in zip((hosts[0], hosts[3]), paths):
        sweep = finish(coordinator, path)
        assert (sweep["verdict"], only_row(sweep)["ranks"]) == ("pass", 4)


def test_what_no_collective_does_is_refused(daemon):
    host = daemon()
    for fields, pointer in [
            ({"test": {"kind": "latency"}}, "/test/kind"),
            ({"test": {"transport": "tcp"}}, "/test/transport"),
            ({"test": {"verify": True}}, "/test/verify"),
            ({"test": {"direction": "both"}}, "/test/direction"),
            ({"test": {"remote": {"gid_index": 3}}}, "/test/remote"),
            ({"test": {"size_bytes": "65GiB"}}, "/test/size_bytes"),
            ({"rails": "all"}, "/rails"),
            ({"max_concurrent_tests": 100}, "/max_concurrent_tests"),
            ({"hosts": "node[1-1025]"}, "/hosts")]:
        body = {"hosts": "node[1-4]", "pattern": "all_to_all"} | fields
        assert host.api.post("/v1/sweeps", body).expect(400)["pointer"] == pointer
