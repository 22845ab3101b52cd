"""GET /v1/topology: each port's leaf by its gateway, and by the files of [topology]."""

from pathlib import Path

from harness import simnic_files
from harness.fleet_config import FLEET, reconfigure
from harness.simnic_switches import Switches


def topology_of(host):
    return host.api.get("/v1/topology").expect(200)


def give_files(host, name, *texts, fleet="node1"):
    paths = [host.config_file.with_name(f"topology{index}") for index in range(len(texts))]
    for path, text in zip(paths, texts):
        path.write_text(text)
    reconfigure(host, f"host_name = {name}\n{FLEET}hosts = {fleet}\n"
                      f"[topology]\nfile = {', '.join(map(str, paths))}\n")
    return paths


def test_a_host_that_knows_nothing_says_so(sim):
    [host] = sim(1)
    known = topology_of(host)
    assert (known["sources"], known["switches"], known["file"]) == ([], [], None)
    assert [(port["leaf"], port["source"]) for port in known["ports"]] == [(None, None)]


def test_a_gateway_stands_for_the_leaf_until_a_plan_names_it(fabric, sim):
    net = Switches(fabric)
    [host] = sim(1, link_layer="roce", ports=2, config="")
    leaves = [net.leaf_of(port) for port in host.nic.ports]
    known = topology_of(host)
    assert [(port["leaf"], port["gateway"], port["source"]) for port in known["ports"]] == [
        (leaf.gateway, leaf.gateway, "gateway") for leaf in leaves]

    [path] = give_files(host, "node1", simnic_files.cabling_plan(net), fleet="node[1-2]")
    known = topology_of(host)
    assert [(port["leaf"], port["source"], port["planned"]) for port in known["ports"]] == [
        (leaf.name, "plan", {"switch": leaf.name, "port": "swp1"}) for leaf in leaves]
    assert [(each["name"], each["rail"], each["hosts"]) for each in known["switches"]] == [
        (leaves[0].name, "0", ["node1"]), (leaves[1].name, "1", ["node1"])]
    assert known["file"] | {"paths": list(map(Path, known["file"]["paths"]))} == {
        "paths": [path], "kinds": ["plan"], "switches": 2, "hosts_missing": ["node2"]}


def test_ports_with_a_subnet_each_share_a_leaf_by_their_gateways_mac(fabric, sim):
    Switches(fabric, addressing="p2p", rail_optimised=False)
    [host] = sim(1, link_layer="roce", ports=2)
    known = topology_of(host)
    first, second = known["ports"]
    assert first["gateway"] != second["gateway"]
    assert first["leaf"] == second["leaf"] == first["gateway"]


def test_a_sweep_learns_the_leaves_from_every_hosts_lldp(fabric, sim):
    Switches(fabric, hosts_per_leaf=2, addressing="flat", lldp=True)
    hosts = sim(4, link_layer="roce")
    names = [host.address for host in hosts]
    sweep = hosts[0].api.post("/v1/sweeps", {"hosts": names, "test": {"kind": "ping"}},
                              wait=60).expect(200)
    assert [(each["name"], each["source"], each["hosts"])
            for each in sweep["topology"]["switches"]] == [("leaf1", "lldp", names[:2]),
                                                           ("leaf2", "lldp", names[2:])]


def test_ibnetdiscover_finds_a_port_by_its_guid_and_shows_the_switches_above(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=1)
    fabric.add_host()
    [host] = sim(1, config="")
    give_files(host, "renamed", simnic_files.ibnetdiscover(net), simnic_files.dump_fts(net))
    known = topology_of(host)
    assert [(port["leaf"], port["leaf_port"]) for port in known["ports"]] == [("leaf2", "1")]
    assert [each["name"] for each in known["switches"]] == ["leaf2", "spine1", "spine2"]
    assert (known["sources"], known["routes"], known["links"]) == (
        ["ibnetdiscover"], "tables", [[0, 1], [0, 2]])
