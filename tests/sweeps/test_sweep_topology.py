"""What a sweep learns of its fabric, and the patterns that use it."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from harness import simnic_files
from harness.simnic_switches import Switches
from harness.sweeps import (BRIEF, PING, UNTIMED_PINGS, addresses, finish, hosts_of, links_of,
                            start_sweep, sweep_of, wait_for_round, warnings_of)
from harness.waiting import wait_until
from harness.wire import reload

RATE = 20e6


class SwitchesWithAMacForEachPort(Switches):
    def _seat(self, socket, takes_address):
        super()._seat(socket, takes_address)
        socket.port.host.interfaces[0].gateway_mac = bytes(
            [2, 0, 0, 0, socket.leaf.number, socket.number])


def leaves_of(sweep):
    return {switch["name"]: switch["hosts"] for switch in sweep["topology"]["switches"]
            if switch["tier"] == 0}


def named_hosts(fabric, daemon, count):
    """On InfiniBand, as node1 and so on."""
    nics = [fabric.add_host() for _ in range(count)]
    return [daemon(env=nic.env(), config=f"host_name = node{number}")
            for number, nic in enumerate(nics, 1)]


def test_a_topology_is_kept_once_and_serves_a_resume(fabric, daemon):
    hosts = named_hosts(fabric, daemon, 4)
    a, b, c, d = addresses(hosts)
    text = "SwitchName=left Nodes=node[1,3]\nSwitchName=right Nodes=node2\n" + "# rack\n" * 200_000
    sweep = sweep_of(hosts, test=PING, topology=text)
    assert leaves_of(sweep) == {"left": [a, c], "right": [b]}
    assert {link["from"].get("switch") for link in sweep["links"]} <= {"left", "right", None}
    (lacking,) = [each for each in sweep["warnings"] if each["code"] == "not_in_topology"]
    assert d in lacking["detail"] and a not in lacking["detail"]
    assert sweep["asked"]["topology"] == sweep["request"]["topology"]
    assert sweep["request"]["topology"]["bytes"] == len(text)

    hosts[0].restart()
    api = hosts[0].api
    for fields in ({"resume": sweep["id"]}, {"failed_links_of": sweep["id"]}, sweep["asked"]):
        assert leaves_of(api.run_sweep(**fields)) == leaves_of(sweep)
    unknown = sweep_of(hosts, test=PING, topology={"sha256": "0" * 64})
    assert (unknown["state"], unknown["error"]["code"]) == ("failed", "not_found")
    hosts[0].stop()
    with closing(sqlite3.connect(hosts[0].state_dir / "history.db")) as db:
        assert db.execute("SELECT count(*) FROM topologies").fetchone() == (1,)
        db.execute("DELETE FROM sweeps WHERE id = ?", (sweep["id"],))
        assert db.execute("SELECT count(*) FROM topologies").fetchone() == (1,)
        db.execute("DELETE FROM sweeps")
        assert db.execute("SELECT count(*) FROM topologies").fetchone() == (0,)


def test_a_topology_that_is_not_understood_is_refused_with_its_line(daemon):
    api = daemon(config="[limits]\nbody_bytes = 4k").api
    good = "SwitchName=s0 Nodes=n[0-5]\n"
    for topology, pointer, words in [
            (good + "SwitchName=s1 Nodes=n[9-\n", "/topology", "line 2"),
            ([good, 7], "/topology/1", "a file's text"),
            ([], "/topology", "1 to 64 files"),
            (7, "/topology", "a file's text")]:
        problem = api.post("/v1/sweeps", {"hosts": "a,b", "topology": topology}).expect(400)
        assert problem["pointer"] == pointer and words in problem["detail"]
    for rest in ({}, {"topology": good}):
        api.post("/v1/sweeps", {"hosts": "a,b" + " " * 5000} | rest).expect(413)
    assert api.get("/v1/sweeps").json["sweeps"] == []


@pytest.mark.parametrize("late", [False, pytest.param(True, marks=pytest.mark.full)])
def test_traces_tell_the_leaves_of_ports_that_share_nothing_else(fabric, sim, late):
    SwitchesWithAMacForEachPort(fabric, hosts_per_leaf=3, addressing="p2p")
    hosts = sim(5, link_layer="roce", bits_per_s=RATE)
    names = addresses(hosts)
    plan = sweep_of(hosts, pattern="ring", dry_run=True)
    assert sorted(leaves_of(plan).values()) == sorted([names[:3], names[3:]])
    if not late:
        return

    hosts[4].stop()
    path = start_sweep(hosts[0], hosts, pattern="ring", test=BRIEF, repeat=1000,
                       expect={"min_ratio_to_median": 0})
    wait_for_round(hosts[0], path, 1)
    hosts[4].restart()
    wait_until(lambda: hosts[0].api.get(f"{path}/links", host=names[4]).json["links"],
               what="a link of the late host")
    hosts[0].api.post(f"{path}/cancel")
    assert leaves_of(finish(hosts[0], path)) == leaves_of(plan)


def threads_of(host):
    names = []
    for task in Path(f"/proc/{host.pid}/task").iterdir():
        with suppress(OSError):
            names.append((task / "comm").read_text().strip())
    return names


@pytest.mark.full
def test_traces_that_nobody_answers_hold_up_no_cancel_and_no_stop(fabric, sim):
    net = SwitchesWithAMacForEachPort(fabric, hosts_per_leaf=2, addressing="p2p")
    hosts = sim(3, link_layer="roce")
    for switch in net.switches:
        switch.answer_traces(None)
    path = start_sweep(hosts[0], hosts, test=PING)
    wait_until(lambda: "traces" in threads_of(hosts[1]), what="a trace")
    cancelled = hosts[0].api.post(f"{path}/cancel").json
    assert (cancelled["state"], cancelled["links"]) == ("cancelled", [])
    assert "traces" in threads_of(hosts[1])
    hosts[1].restart()

    assert sweep_of(hosts, test=PING)["verdict"] == "pass"
    wait_until(lambda: "traces" not in threads_of(hosts[1]), what="the thread's end")


@pytest.mark.parametrize("link_layer", ["roce", "infiniband"])
def test_the_pattern_topology_covers_every_port_and_uplink(fabric, sim, link_layer):
    net = Switches(fabric, hosts_per_leaf=3, spines=2)
    hosts = sim(6, link_layer=link_layer)
    fields = {"pattern": "topology", "seed": 1, **UNTIMED_PINGS}
    if link_layer == "infiniband":
        fields["topology"] = [simnic_files.ibnetdiscover(net), simnic_files.dump_fts(net)]
    everything = {"ports": 6, "ports_covered": 6, "uplinks": 8, "uplinks_covered": 8}
    plan = sweep_of(hosts, dry_run=True, **fields)["plan"]
    assert plan["coverage"] == everything

    sweep = sweep_of(hosts, **fields)
    assert (sweep["verdict"], sweep["summary"]["coverage"]) == ("pass", everything)
    assert sweep["summary"]["rounds"] == plan["rounds"]
    assert not {"routes_unknown", "no_topology", "uplinks_untested"} & set(warnings_of(sweep))
    assert sum(link["from"]["switch"] != link["to"]["switch"] for link in links_of(sweep)) == 2
    port_of = {host.address: host.nic.ports[0] for host in hosts}
    crossed = {lane for link in sweep["links"] for label in link["flow_labels"] or [0]
               for way in (1, -1)
               for lane in net.route(*map(port_of.get, hosts_of(link)[::way]), label).lanes}
    assert crossed == {lane for uplink in net.uplinks for lane in (uplink.up, uplink.down)}


@pytest.mark.full
def test_a_repeat_tests_a_named_uplink_until_it_is_repaired(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=2, spines=4)
    hosts = sim(6, link_layer="roce")
    sweep = sweep_of(hosts, pattern="topology", test=PING, paths=1)
    port_of = {host.address: host.nic.ports[0] for host in hosts}
    met = {uplink for link in links_of(sweep) for way in (1, -1) for uplink in net.route(
        *map(port_of.get, hosts_of(link)[::way]), link["flow_labels"][0]).uplinks}
    unmet = next(uplink for uplink in net.uplinks if uplink not in met)
    unmet.block(above_bytes=512)

    sweep = sweep_of(hosts, pattern="topology", test=PING, paths=1)
    assert links_of(sweep, "fail") == []
    again = hosts[0].api.run_sweep(failed_links_of=sweep["id"])
    for each in (sweep, again):
        assert (each["verdict"], [one["scope"] for one in each["suspects"]]) == ("fail", ["uplink"])
    unmet.unblock()
    repaired = hosts[0].api.run_sweep(failed_links_of=again["id"])
    assert (repaired["verdict"], repaired["summary"]["coverage"]["uplinks_covered"]) == ("pass", 24)


def test_without_routes_or_leaves_the_patterns_say_so(fabric, daemon):
    hosts = named_hosts(fabric, daemon, 4)
    blind = sweep_of(hosts, pattern="topology", **UNTIMED_PINGS)
    assert (blind["verdict"], blind["topology"], blind["summary"]["rounds"]) == ("pass", None, 3)
    assert "no_topology" in warnings_of(blind)
    assert blind["summary"]["coverage"] == {
        "ports": 4, "ports_covered": 4, "uplinks": None, "uplinks_covered": None}

    text = "SwitchName=left Nodes=node[1,3]\nSwitchName=right Nodes=node[2,4]\n"
    sweep = sweep_of(hosts, pattern="topology", test=PING, topology=text)
    assert "routes_unknown" in warnings_of(sweep)
    assert [sum(link["from"]["switch"] != link["to"]["switch"] for link in links_of(sweep)
                if link["round"] == number) for number in (1, 2, 3)] == [0, 2, 2]

    refused = sweep_of(hosts, pattern="uplinks")
    assert (refused["state"], refused["error"]["code"]) == ("failed", "unsupported")


def test_the_pattern_uplinks_finds_the_oversubscription(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=2, spines=1, uplink_bits_per_s=RATE)
    hosts = sim(6, link_layer="roce", bits_per_s=RATE)
    test = BRIEF | {"duration_s": 0.5, "size_bytes": 4096}
    sweep = sweep_of(hosts, pattern="uplinks", test=test, paths=1)
    leaves = sweep["summary"]["leaves"]
    assert [(leaf["switch"], leaf["ports"], leaf["loaded_ports"]) for leaf in leaves] == [
        (leaf.gateway, 2, 2) for leaf in net.leaves]
    for leaf in leaves:
        assert leaf["within_bits_per_s"] == pytest.approx(2 * RATE, rel=0.2)
        assert leaf["out_bits_per_s"] == pytest.approx(RATE, rel=0.2)
        assert leaf["oversubscription"] == pytest.approx(2, rel=0.25)
    assert (sweep["verdict"], sweep["suspects"]) == ("pass", [])
    assert "uneven_uplinks" not in warnings_of(sweep)

    net.leaves[1].uplinks[0].set_rate(RATE / 3)
    sweep = sweep_of(hosts, pattern="uplinks", test=test, paths=1, max_retest_rounds=0)
    (uneven,) = [each for each in sweep["warnings"] if each["code"] == "uneven_uplinks"]
    assert [leaf.gateway in uneven["detail"] for leaf in net.leaves] == [False, True, False]


def test_a_host_traces_only_for_a_coordinator_with_its_allow_peers(fabric, sim):
    Switches(fabric, hosts_per_leaf=1, spines=2)
    hosts = sim(2, link_layer="roce", config="[access]\nallow_peers = 127.0.0.0/8\n")

    def known_uplinks():
        plan = hosts[0].api.post("/v1/sweeps?wait=60", {
            "hosts": addresses(hosts), "pattern": "topology", "dry_run": True}).json["plan"]
        return plan["coverage"]["uplinks"]

    assert known_uplinks() == 8
    reload(hosts[0], "")
    assert known_uplinks() == 4
