"""Sweeps of four real hosts with two rails."""

import pytest

from harness.sweeps import assert_costs_only_its_links, links_of, named

# Each packet of 4096 bytes carries 58 bytes of headers.
PAYLOAD_BITS_PER_S = 2e6 * 4096 / 4154


@pytest.fixture
def hosts(lab):
    daemons = lab.daemons(4)
    for host in daemons:
        for rail in (0, 1):
            host.link(rail).shape(rate="2mbit")
    return daemons


@pytest.mark.alone
def test_the_one_slow_sender_is_named(hosts):
    hosts[2].link(1).shape(rate="1mbit")
    sweep = hosts[0].api.run_sweep(hosts="node[1-4]")
    assert named(sweep) == [("port", "send", "below_median", ("node3", "rxe1"))]
    assert sweep["suspects"][0]["evidence"]["measured"] == pytest.approx(PAYLOAD_BITS_PER_S / 2,
                                                                         rel=0.1)


@pytest.mark.full
def test_a_healthy_fleet_has_no_suspect(hosts):
    sweep = hosts[0].api.run_sweep(hosts="node[1-4]")
    assert (sweep["suspects"], sweep["summary"]["links"]) == ([], 24)
    for rail in sweep["summary"]["rails"]:
        assert rail["median"] == pytest.approx(PAYLOAD_BITS_PER_S, rel=0.05)
    assert sweep["verdict"] == "pass", sweep["warnings"]


@pytest.mark.full
def test_a_dead_daemon_costs_only_its_links(hosts):
    hosts[3].kill()
    sweep = hosts[1].api.run_sweep(hosts="node[1-4]")
    assert_costs_only_its_links(sweep, "node4")
    assert len([link for link in links_of(sweep) if link["bits_per_s"]]) == 12


@pytest.mark.full
def test_rails_are_matched_on_a_routed_fabric(lab):
    hosts = lab.daemons(4)
    lab.use_routed_addresses()
    sweep = hosts[0].api.run_sweep(hosts="node[1-4]", test={"kind": "ping"})
    assert (sweep["verdict"], sweep["summary"]["links"]) == ("pass", 12)
    assert all(link["from"]["device"] == link["to"]["device"] for link in sweep["links"])


@pytest.mark.full
def test_pings_cover_real_uplinks_by_their_labels(lab):
    fabric = lab.leaf_spine(leaves=2, single_rail=True)
    api = lab.daemons(2)[0].api
    sweep = api.run_sweep(hosts="node[1-2]", test={"kind": "ping"})
    (link,) = links_of(sweep)
    assert (sweep["verdict"], len(link["flow_labels"])) == ("pass", 4)
    assert {link[end]["switch"] for end in ("from", "to")} == {fabric.gateway(1), fabric.gateway(2)}
    coverage = sweep["summary"]["coverage"]
    assert coverage["uplinks_covered"] == coverage["uplinks"] >= 4
