"""The flow labels that a sweep gives its pairs, on the simulated NIC's switches."""

import pytest

from harness.simnic_switches import Switches
from harness.sweeps import BRIEF, PING, hosts_of, links_of, sweep_of


def labels_of(sweep):
    return {(*hosts_of(link), link["from"]["rail"]): link["flow_labels"]
            for link in links_of(sweep)}


def crosses(link):
    return link["from"]["switch"] != link["to"]["switch"]


def test_pairs_across_routers_get_several_labels_and_links_keep_them(fabric, sim):
    Switches(fabric, hosts_per_leaf=2)
    hosts = sim(3, link_layer="roce", bits_per_s=20e6)
    api = hosts[0].api
    sweep = sweep_of(hosts, pattern="ring")
    assert {(crosses(link), len(link["flow_labels"])) for link in links_of(sweep)} == {
        (False, 1), (True, 8)}
    link = next(filter(crosses, links_of(sweep)))
    test = api.get(f"/v1/sweeps/{sweep['id']}/test", link=link["index"]).expect(200)
    assert (test["request"]["flow_label"], test["request"]["qps"]) == (link["flow_labels"], 8)

    pings = sweep_of(hosts, test=PING)
    assert {(crosses(link), len(link["flow_labels"])) for link in links_of(pings)} == {
        (False, 1), (True, 4)}
    assert (pings["verdict"], {link["test_id"] for link in links_of(pings)}) == ("pass", {None})

    for fields, count in [({"paths": 3}, 3), ({"test": PING | {"flow_label": [9, 70]}}, 2)]:
        other = sweep_of(hosts, **{"test": PING} | fields)
        assert {len(link["flow_labels"]) for link in links_of(other)} == {count}
        assert api.get(f"/v1/sweeps/{other['id']}/links").json["links"] == other["links"]
        assert labels_of(api.run_sweep(resume=other["id"])) == labels_of(other)
    assert links_of(other)[0]["flow_labels"] == [9, 70]


@pytest.mark.full
def test_pings_meet_a_dead_uplink_on_exactly_the_labels_that_cross_it(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=1, spines=4)
    hosts = sim(2, link_layer="roce")
    port_of = {host.address: host.nic.ports[0] for host in hosts}
    (link,) = links_of(sweep_of(hosts, test=PING, paths=8, max_retest_rounds=0))
    ends = [port_of[host] for host in hosts_of(link)]

    def lanes(label):
        return net.route(*ends, label).lanes + net.route(*ends[::-1], label).lanes

    first, *others = link["flow_labels"]
    dead = next(lane for label in others for lane in lanes(label) if lane not in lanes(first))
    dead.block()
    sweep = sweep_of(hosts, test=PING, paths=8, max_retest_rounds=0)
    (failed,) = links_of(sweep, "fail")
    assert failed["failed_flow_labels"] == [label for label in others if dead in lanes(label)]
    assert hosts[0].api.get(f"/v1/sweeps/{sweep['id']}/links").json["links"] == sweep["links"]


@pytest.mark.full
def test_a_repeat_keeps_its_labels_when_another_rail_is_gone(fabric, sim):
    Switches(fabric, hosts_per_leaf=1)
    hosts = sim(2, link_layer="roce", ports=2, bits_per_s=20e6)
    sweep = sweep_of(hosts, test=BRIEF | {"expect": {"min_bits_per_s": 1e12}}, max_retest_rounds=0)
    for host in hosts:
        host.nic.ports[0].down()
    again = labels_of(hosts[0].api.run_sweep(failed_links_of=sweep["id"]))
    assert len(again) == 2 and again.items() <= labels_of(sweep).items()
