"""Sweeps of real daemons on the simulated NIC: patterns, rails, verdicts, blame and history."""

import itertools

import pytest

from harness.simnic import PortSpec
from harness.sweeps import (BRIEF, LENIENT, PING, UNTIMED_PINGS, addresses, hosts_of, links_of,
                            named, sweep_of, warnings_of)

RATE = 20e6


def test_all_pairs_measures_every_direction_on_every_rail_together(sim):
    hosts = sim(4, ports=2, bits_per_s=RATE)
    sweep = sweep_of(hosts, test=BRIEF | {"duration_s": 0.5})
    assert (sweep["verdict"], sweep["suspects"]) == ("pass", [])
    assert sorted((*hosts_of(link), link["from"]["device"], link["to"]["device"])
                  for link in links_of(sweep)) == sorted(
        (*pair, device, device) for pair in itertools.permutations(addresses(hosts), 2)
        for device in ("sim0", "sim1"))
    assert {link["round"] for link in links_of(sweep)} == {1, 2, 3}
    for rail in sweep["summary"]["rails"]:
        assert rail["median"] == pytest.approx(RATE, rel=0.2)
    assert sweep["summary"]["overlap_ratio"]["mean"] > 0.5

    link = next(link for link in links_of(sweep) if hosts[0].address not in hosts_of(link))
    test = hosts[0].api.get(f"/v1/sweeps/{sweep['id']}/test", link=link["index"]).expect(200)
    assert (test["id"], test["request"]["labels"]) == (link["test_id"], {"sweep": sweep["id"]})
    hosts[0].api.get(f"/v1/tests/{test['id']}").expect(404)  # the coordinator had no part in it


def test_a_round_waits_for_its_slowest_host(sim):
    hosts = sim(4, bits_per_s=RATE)
    hosts[3].nic.delay_call("ibv_alloc_pd", 1)
    sweep = sweep_of(hosts, pattern="bisection", test=BRIEF | {"duration_s": 1})
    assert sweep["summary"]["overlap_ratio"]["min"] > 0.5
    assert not any(link["late"] for link in links_of(sweep))

    hurried = sweep_of(hosts, pattern="bisection", start_timeout_s=0.5)
    assert hurried["verdict"] == "pass"
    assert all(link["late"] for link in links_of(hurried) if hosts[3].address in hosts_of(link))
    assert "poor_overlap" in warnings_of(hurried)


def test_each_pattern_pairs_the_right_hosts(sim):
    hosts = sim(5)
    a, b, c, d, e = addresses(hosts)
    for fields, expected in [
            ({"pattern": "ring"}, [(a, b), (b, c), (c, d), (d, e), (e, a)]),
            ({"pattern": "bisection", "hosts": [a, b, c, d]}, [(a, c), (b, d)]),
            ({"pattern": "bipartite", "hosts": [a, b], "peers": [c, d, e]},
             itertools.product([a, b], [c, d, e])),
            ({"pattern": "incast", "target": c}, [(a, c), (b, c), (d, c), (e, c)]),
            ({"pattern": "outcast", "target": c}, [(c, a), (c, b), (c, d), (c, e)]),
            ({"pattern": "loopback", "hosts": [b, c]}, [(b, b), (c, c)]),
            ({"hosts": None, "pairs": [[b, a], [b, e]], "repeat": 2}, [(b, a), (b, e)] * 2)]:
        sweep = sweep_of(hosts, test=PING, **fields)
        assert sweep["verdict"] == "pass", fields
        assert sorted(map(hosts_of, links_of(sweep))) == sorted(expected)
        assert all(link["p50_ns"] > 0 and link["bits_per_s"] is None for link in sweep["links"])


@pytest.mark.parametrize("fabric_kind", ["infiniband", "flat", "routed"])
def test_rails_are_matched_on_any_fabric(fabric, daemon, fabric_kind):
    """On the flat fabric one host has its cables swapped, and only subnets tell."""
    fabric.link_layer = "infiniband" if fabric_kind == "infiniband" else "roce"
    hosts = []
    for number in range(3):
        rails = (1, 0) if fabric_kind == "flat" and number == 1 else (0, 1)
        ips = [f"198.18.{rail * 8}.{number + 1}" if fabric_kind == "flat"
               else f"198.19.{number * 64 + rail * 8}.1" for rail in rails]
        nic = fabric.add_host([PortSpec(name=f"h{number}r{rail}", ip=ip, network=rail)
                               for rail, ip in zip(rails, ips)])
        hosts.append(daemon(env=nic.env()))
    sweep = sweep_of(hosts, **UNTIMED_PINGS)
    swapped = [("cabling", "both", "wrong_rail", (hosts[1].address, "h1r0"),
                (hosts[1].address, "h1r1"))]
    assert len(links_of(sweep, "pass")) == 6
    assert named(sweep) == (swapped if fabric_kind == "flat" else [])
    assert all(link["from"]["device"][-1] == link["to"]["device"][-1] for link in sweep["links"])


def test_all_rails_and_listed_rails(sim):
    hosts = sim(2, ports=3)
    crossed = sweep_of(hosts, test=PING, rails="all")
    assert sorted((link["from"]["rail"], link["to"]["rail"]) for link in links_of(crossed)) == list(
        itertools.product("012", repeat=2))
    listed = sweep_of(hosts, test=PING, rails=[0, "2"], max_concurrent_tests=1)
    assert [(link["from"]["device"], link["round"]) for link in links_of(listed)] == [
        ("sim0", 1), ("sim2", 2)]
    unknown = sweep_of(hosts, rails=["storage"])
    assert (unknown["state"], unknown["verdict"]) == ("failed", "inconclusive")
    assert "They have: 0, 1, 2" in unknown["error"]["detail"]


@pytest.mark.parametrize("pattern", ["incast", "outcast"])
def test_a_shared_port_is_shared_and_its_fairness_reported(sim, pattern):
    hosts = sim(4, bits_per_s=RATE)
    hosts[1].nic.ports[0].set_rate(RATE / 5)
    sweep = sweep_of(hosts, pattern=pattern, target=hosts[3].address,
                     test={"duration_s": 1.5, "size_bytes": 4096})
    assert (sweep["verdict"], sweep["summary"]["rounds"]) == ("pass", 1)
    (shared,) = sweep["summary"]["incast"]
    rates = [member["bits_per_s"] for member in shared["members"]]
    assert rates == [link["bits_per_s"] for link in sorted(
        sweep["links"], key=lambda link: sum(map(addresses(hosts).index, hosts_of(link))))]
    assert shared["total_bits_per_s"] == pytest.approx(sum(rates))
    assert shared["total_bits_per_s"] == pytest.approx(RATE, rel=0.3)
    assert shared["min_bits_per_s"] == rates[1]
    assert shared["fairness"] == pytest.approx(sum(rates) ** 2 / (3 * sum(r * r for r in rates)))


def test_a_slow_receiver_is_named_and_its_links_can_be_repeated(sim):
    hosts = sim(4, ports=2, bits_per_s=RATE)
    api = hosts[0].api
    hosts[2].nic.ports[1].receive.set_rate(RATE / 5)
    sweep = sweep_of(hosts)
    assert sweep["verdict"] == "fail"
    assert named(sweep) == [("port", "receive", "below_median", (hosts[2].address, "sim1"))]
    evidence = sweep["suspects"][0]["evidence"]
    assert evidence["links_failed"] == evidence["links"] == 3
    assert len({retest["from"]["host"] for retest in evidence["retests"]}) == 2
    matrix = api.get(f"/v1/sweeps/{sweep['id']}/matrix", rail=1).expect(200)
    assert matrix["verdicts"] == ["-pfp", "p-fp", "pp-p", "ppf-"]
    corner = api.get(f"/v1/sweeps/{sweep['id']}/matrix", rail=1, from_index=3, to_index=1, size=2)
    assert corner.json["figures"] == [matrix["figures"][3][1:3]]

    again = api.run_sweep(failed_links_of=sweep["id"])
    assert (named(again), again["summary"]["links"]) == (named(sweep), 6)
    hosts[2].nic.ports[1].receive.set_rate(RATE)
    repaired = api.run_sweep(failed_links_of=again["id"])
    assert (repaired["verdict"], repaired["summary"]["links"]) == ("pass", 6)
    nothing = api.run_sweep(failed_links_of=repaired["id"])
    assert (nothing["verdict"], nothing["warnings"][0]["code"]) == ("inconclusive", "no_links")


def test_a_slow_new_host_is_named_beside_its_peers(sim):
    new, *peers = sim(3, bits_per_s=RATE)
    new.nic.ports[0].set_rate(RATE / 5)
    sweep = sweep_of([new], pattern="bipartite", peers=addresses(peers))
    assert named(sweep) == [("port", "both", "below_median", (new.address, "sim0"))]
    assert sweep["summary"]["links"] == sweep["summary"]["failed"] == 4
    alone = sweep_of([new], pattern="bipartite", peers=addresses(peers[:1]))
    assert (alone["verdict"], warnings_of(alone)) == ("inconclusive", ["no_standard"])


def test_a_bad_path_is_told_from_its_ports(sim, fabric):
    hosts = sim(4, bits_per_s=RATE)
    fabric.path(hosts[3].nic.ports[0], hosts[1].nic.ports[0]).set_rate(RATE / 5)
    assert named(sweep_of(hosts)) == [
        ("path", "send", "below_median", (hosts[3].address, "sim0"), (hosts[1].address, "sim0"))]


@pytest.mark.full
def test_a_lossy_port_is_named_by_pings(sim):
    hosts = sim(4)
    hosts[1].nic.ports[0].set_loss(0.15)
    sweep = sweep_of(hosts, test=PING | {"iterations": 30, "timeout_s": 60})
    assert [suspect[:2] + suspect[3:] for suspect in named(sweep)] == [
        ("port", "both", (hosts[1].address, "sim0"))]


@pytest.mark.full
def test_a_blocked_port_sits_out(sim):
    hosts = sim(6)
    hosts[4].nic.ports[0].block()
    sweep = sweep_of(hosts, test=PING)
    assert named(sweep) == [("port", "both", "rdma_path_blocked", (hosts[4].address, "sim0"))]
    assert sweep["suspects"][0]["evidence"]["error"]["hint"]
    assert [link["reason"] for link in links_of(sweep, "inconclusive")] == ["sat_out"] * 3


def test_missing_down_and_slowly_negotiated_ports_are_named(sim):
    hosts = sim(5, ports=3)
    hosts[1].nic.ports[1].remove()
    hosts[2].nic.ports[2].down()
    hosts[3].nic.ports[0].set_link_gbps(50)
    sweep = sweep_of(hosts, **UNTIMED_PINGS)
    assert named(sweep) == [("port", "both", "port_missing", (hosts[1].address, None)),
                            ("port", "both", "port_down", (hosts[2].address, "sim2")),
                            ("port", "both", "low_rate", (hosts[3].address, "sim0"))]
    assert sweep["suspects"][0]["endpoints"][0]["rail"] == "1"
    assert all(link["from"]["device"] == link["to"]["device"] for link in links_of(sweep, "pass"))
    assert len(links_of(sweep, "pass")) == 30 - 4 - 4

    strict = sweep_of([hosts[0], hosts[4]], test=PING,
                      expect={"link_bits_per_s": "200G", "active_ports": 4})
    assert [suspect[:3] for suspect in named(strict)] == [
        ("host", "both", "low_rate"), ("host", "both", "too_few_ports")] * 2


def test_a_rail_that_is_down_does_not_pass(sim):
    hosts = sim(3, ports=2)
    for host in hosts[:2]:
        host.nic.ports[1].down()
    assert named(sweep_of(hosts, test=PING)) == [
        ("port", "both", "port_down", (host.address, "sim1")) for host in hosts[:2]]
    hosts[2].nic.ports[1].down()
    for fields, expected in [({}, ("inconclusive", ["rail_down"])),
                             ({"rails": [0]}, ("pass", [])),
                             ({"expect": {"active_ports": 1}}, ("pass", [])),
                             ({"expect": {"active_ports": 2}}, ("fail", ["rail_down"]))]:
        sweep = sweep_of(hosts, test=PING, **fields)
        assert (sweep["verdict"], warnings_of(sweep)) == expected, fields


def test_absolute_and_link_rate_floors(sim):
    hosts = sim(3, bits_per_s=RATE)
    hosts[1].nic.ports[0].send.set_rate(RATE / 5)
    for floor in ({"min_bits_per_s": RATE / 2}, {"min_link_ratio": RATE / 2 / 100e9}):
        sweep = sweep_of(hosts, test=BRIEF | {"expect": floor}, expect={"min_ratio_to_median": 0})
        assert named(sweep) == [("port", "send", "expectation", (hosts[1].address, "sim0"))]


def test_a_baseline_shows_a_whole_rail_that_became_slow(sim):
    hosts = sim(2, ports=2, bits_per_s=RATE)
    before = sweep_of(hosts)
    for host in hosts:
        host.nic.ports[1].set_rate(RATE / 5)
    for baseline in (before["id"], before["summary"]):
        sweep = sweep_of(hosts, expect={"min_ratio_to_median": 0, "baseline": baseline,
                                        "max_drop_ratio": 0.5})
        assert sweep["verdict"] == "fail"
        assert [(check["rail"], check["verdict"]) for check in sweep["checks"]] == [
            ("0", "pass"), ("1", "fail")]
        assert [suspect[:3] for suspect in named(sweep)] == [
            ("undecided", "both", "below_baseline")]
    unknown = sweep_of(hosts, expect=LENIENT | {"baseline": "nonesuch"})
    assert unknown["error"]["code"] == "not_found"


def test_a_dry_run_plans_without_traffic(sim):
    hosts = sim(5, ports=2)
    plans = [sweep_of(hosts, dry_run=True, seed=seed, test={"duration_s": 10})["plan"]
             for seed in (1, 1, 2)]
    assert (plans[0]["rounds"], plans[0]["tests"], plans[0]["links"]) == (5, 20, 40)
    assert 50 < plans[0]["estimated_s"] < 60
    assert plans[0] == plans[1] != plans[2]
    assert not any("ibv_create_qp" in host.nic.calls() for host in hosts)


def test_limits_refuse_a_sweep_before_it_is_expanded(sim):
    hosts = sim(2, ports=8)
    for too_large in ("r[1-99999]n[1-99999]", "n[1-8000]"):
        problem = hosts[0].api.post("/v1/sweeps", {"hosts": too_large}).expect(400)
        assert (problem["code"], problem["pointer"]) == ("limit_exceeded", "/hosts")
    # Only the hosts can say how many rails there are.
    sweep = sweep_of(hosts, rails="all", repeat=1e6)
    assert (sweep["error"]["code"], sweep["links"]) == ("limit_exceeded", [])


def test_a_sweep_has_events_pages_and_a_history(sim):
    hosts = sim(4, ports=8)
    api = hosts[0].api
    started = api.post("/v1/sweeps", {"hosts": addresses(hosts), "repeat": 22,
                                      "expect": {"min_ratio_to_median": 0},
                                      "test": PING | {"labels": {"job": "7"}}}).expect(202)
    path = f"/v1/sweeps/{started['id']}"
    events = list(api.events(f"{path}/events"))
    done = [data["links_done"] for name, data in events if name == "progress"]
    assert done == sorted(set(done)) and done[-1] == 6 * 8 * 22
    name, sweep = events[-1]
    assert (name, sweep["verdict"], len(sweep["links"])) == ("result", "pass", 1000)
    assert api.get("/v1/tests").json["tests"] == []  # passing pings do not fill the history

    hosts[0].kill()
    hosts[0].start()
    assert api.get(path).json == sweep
    assert api.get(f"{path}/links").json == {key: sweep[key] for key in ("links", "next_cursor")}
    rest = api.get(f"{path}/links", cursor=sweep["next_cursor"]).json
    assert [link["index"] for link in rest["links"]] == list(range(1000, 1056))
    assert len(api.get(f"{path}/links", host=hosts[1].address, rail=3).json["links"]) == 3 * 22
    assert api.get(f"{path}/links", verdict="fail").json["links"] == []
    api.get(f"{path}/links", limit=0).expect(400)
    api.get(f"{path}/matrix", rail="none").expect(404)
    api.get(f"{path}/test", link=0).expect(404)
    api.get("/v1/sweeps/nonesuch/links").expect(404)

    other = sweep_of(hosts[:2], test=PING)
    cursor = api.get("/v1/sweeps", limit=1).json["next_cursor"]
    for query, expected in [({}, [other, sweep]), ({"label": "job=7"}, [sweep]),
                            ({"peer": hosts[3].address}, [sweep]), ({"verdict": "fail"}, []),
                            ({"cursor": cursor}, [sweep])]:
        listed = api.get("/v1/sweeps", **query).json["sweeps"]
        assert [each["id"] for each in listed] == [each["id"] for each in expected]
