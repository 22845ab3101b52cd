"""The client on fabrics with switches: simulated ones, and made-up ones of 1,024 hosts."""

import csv
import json
import re

import pytest

from harness import simnic_files
from harness.client import run_client
from harness.fleet_config import form_fleet
from harness.made_up_fabric import end, fabric_of, suspect_of, swapped_cables, uplink_suspect
from harness.made_up_fleet import large_fleet, serving_instead
from harness.prometheus import Metrics
from harness.simnic_switches import Switches
from harness.sweeps import PING, addresses, sweep_of

NO_TOKEN = {"RDMABENCH_TOKEN": "none"}
PAIR = [end(1), end(900)]
PINGS = ("--kind", "ping", "--expect.min-ratio-to-median", 0)


def test_files_as_people_save_them_order_the_matrix_or_are_refused_by_name(fabric, sim, tmp_path):
    net = Switches(fabric, hosts_per_leaf=2)
    hosts = sim(4, link_layer="infiniband")
    a, b, c, d = addresses(hosts)
    cables, routes = tmp_path / "cables.txt", tmp_path / "routes.txt"
    cables.write_text(simnic_files.ibnetdiscover(net), "utf-16", newline="\r\n")
    routes.write_text(simnic_files.dump_fts(net), "utf-8-sig")
    sweep = ("sweep", f"{c},{a},{d},{b}", *PINGS, "--topology", cables, "--topology", routes)
    shown = run_client(*sweep).stdout
    assert re.search(r"known from ibnetdiscover\n  spines +oo .*\n  leaves, rail 0  oo ", shown)
    assert re.findall(r"^(\S*) +\d (127\S+) ", shown, re.M) == [
        ("leaf2", c), ("", d), ("leaf1", a), ("", b)]
    assert re.search(r"Coverage: 4 of 4 ports, \d of \d known uplinks\nPlan: ",
                     run_client(*sweep, "--pattern", "topology", "--dry-run").stdout)

    routes.write_text("SwitchName=a Nodes=n1\nSwitchName=b Nodes=n[2-\n")
    for flags in (), ("--detach",):
        assert re.match(rf"rdmabench: {routes}: .*line 2",
                        run_client(*sweep, *flags, status=2).stderr)
    routes.unlink()
    assert f"{routes}: cannot be read" in run_client(*sweep, status=2).stderr


def test_tiles_of_a_matrix_follow_the_leaves_and_csv_has_the_labels(fabric, sim):
    Switches(fabric, hosts_per_leaf=2, lldp=True)
    a, b, c, d = sim(4, link_layer="roce", ports=2)
    sweep = sweep_of([a, c, b, d], test=PING, paths=3, expect={"min_ratio_to_median": 0})
    rail = sweep["rails"][1]
    path = f"/v1/sweeps/{sweep['id']}/matrix"
    tile = a.api.get(path, rail=rail, order="leaf", from_index=1, to_index=2, size=2).expect(200)
    assert [tile[key] for key in ("from_hosts", "from_leaves", "to_hosts", "to_leaves")] == [
        addresses([b, c]), ["leaf2", "leaf4"], addresses([c, d]), ["leaf4", "leaf4"]]
    figures = {(link["from"]["host"], link["to"]["host"]): link["p50_ns"]
               for link in sweep["links"] if link["from"]["rail"] == rail}
    assert tile["figures"] == [[figures.get((sender, receiver)) for receiver in tile["to_hosts"]]
                               for sender in tile["from_hosts"]]
    assert any(map(any, tile["figures"]))
    assert a.api.get(path).json["from_hosts"] == addresses([a, c, b, d])
    assert a.api.get(path, order="rack").status == 400

    table = run_client("sweep", "--via", a.address, "--id", sweep["id"], "--csv").stdout
    assert ",test_id,flow_labels,failed_flow_labels,from_switch,to_switch," in table.splitlines()[0]
    assert [([*map(int, row["flow_labels"].split())], row["failed_flow_labels"], row["to_switch"])
            for row in csv.DictReader(table.splitlines())] == [
        (link["flow_labels"], "", link["to"]["switch"]) for link in sweep["links"]]
    assert len(sweep["links"][0]["flow_labels"]) == 3

    assert re.search(r"^sim1/1 +\S+ +leaf4 +swp2 +lldp ", run_client("topology", d.address).stdout,
                     re.M)


def test_a_host_that_knows_no_switch_says_so(sim):
    host, = sim(1)
    assert re.search(r"sim0/1 +0 +unknown\nNo switch is known",
                     run_client("topology", host.address).stdout)


@pytest.mark.full
def test_many_hosts_get_gaps_between_their_leaves(fabric, sim):
    Switches(fabric, hosts_per_leaf=5, lldp=True)
    hosts = addresses(sim(13, link_layer="roce"))
    shown = run_client("sweep", ",".join(hosts[::2] + hosts[1::2]), *PINGS).stdout
    rows = re.findall(r"^[o.]{5} [o.]{5} [o.]{3} (\S+) *(\S*)$", shown, re.M)
    assert [leaf for _, leaf in rows] == ["leaf1", *[""] * 4, "leaf2", *[""] * 4, "leaf3", "", ""]
    assert {host for host, _ in rows[5:10]} == set(hosts[5:10])


@pytest.mark.full
def test_the_leaves_oversubscription_is_a_table(fabric, sim):
    Switches(fabric, hosts_per_leaf=2, spines=1, uplink_bits_per_s=20e6, lldp=True)
    hosts = sim(4, link_layer="roce", bits_per_s=20e6)
    shown = run_client("sweep", ",".join(addresses(hosts)), "--pattern", "uplinks",
                       "--size", "8k", "--expect.min-ratio-to-median", 0.5).stdout
    sweep, = hosts[0].api.get("/v1/sweeps").json["sweeps"]
    leaves = hosts[0].api.get(f"/v1/sweeps/{sweep['id']}").json["summary"]["leaves"]
    assert re.findall(r"^(leaf\d) .* Mbit/s +(\S+):1$", shown, re.M) == [
        (leaf["switch"], f"{leaf['oversubscription']:.2f}") for leaf in leaves] != []


@pytest.mark.full
def test_a_dead_downlink_is_drawn_and_exported_and_drains_no_host(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=2, lldp=True)
    hosts = sim(6, config="", link_layer="roce")
    form_fleet(hosts)
    net.leaves[1].uplinks[0].down.block()
    shown = run_client("sweep", ",".join(addresses(hosts)), *PINGS, status=1).stdout
    bad, good = re.search(r"^  leaf2\n  \+<--X--- (\S+).*\n  \+------- up +(\S+)$", shown,
                          re.M).groups()
    assert bad in net.spines[0].addresses and good in net.spines[1].addresses
    assert "leaves, rail 0  o^o  leaf1, leaf2, leaf3" in shown and "are not at fault" in shown
    exported, = Metrics(hosts[0].api.get("/metrics")).labels("rdmabench_sweep_suspect_info")
    assert (exported["scope"], exported["switch"]) == ("uplink", f"leaf2,{bad}")
    for host in hosts:
        run_client("check", host.address, "--nhc", "--timeout", 20)


def test_compare_matches_an_uplink_by_its_switches_whoever_met_it(tmp_path):
    files = [tmp_path / name for name in "ab"]
    for file, suspects in zip(files, [
            [uplink_suspect("leaf1", "spine1", PAIR), uplink_suspect("leaf2", "spine1", PAIR)],
            [uplink_suspect("leaf2", "spine1", [end(3), end(4)])]]):
        file.write_text(json.dumps({"id": file.name, "state": "completed", "coordinator": "a",
                                    "summary": {"rails": []}, "suspects": suspects}))
    rows = json.loads(run_client("compare", *files, "--json").stdout)["suspects"]
    assert [(row["a"]["switches"][0], bool(row["b"])) for row in rows] == [
        ("leaf1", False), ("leaf2", True)]


def test_a_large_fabric_fits_a_screen_and_its_names_stay_text(daemon):
    fabric = fabric_of(pods=8, spines=32, cores=128)
    fabric["switches"][256 + 69]["name"] = odd = "\x1b[2J%s\nspine"
    fleet = large_fleet() | {"topology": fabric, "suspects": [
        suspect_of("switch", [odd], PAIR, "rdma_path_blocked", "both"),
        uplink_suspect("leaf166", "spine170", PAIR), swapped_cables(2, ["leaf1", "leaf2"]),
        uplink_suspect("leaf256", None, PAIR, direction="receive"),
        suspect_of("switch", [], PAIR, uplinks=[{"from": "leaf3"}, {"from": "leaf4"}]),
        suspect_of("group", [], PAIR, group={"from": ["a", "b"], "to": ["c"]})]}
    with serving_instead(daemon(token=None), {"/v1/fleet": fleet}) as address:
        shown = run_client("fleet", address, status=2, env=NO_TOKEN).stdout
    assert "\x1b" not in shown
    assert [line[10:] for line in shown.splitlines() if line.startswith("warning ")] == [
        r"switch \x1b[2J%s\x0aspine (both): rdma_path_blocked",
        "uplink leaf166 port 17 to spine170 (send): loss",
        "cabling gpu0002 mlx5_0/1 and gpu0002 mlx5_1/1 (both): wrong_rail",
        "uplink of leaf256 (receive): loss", "switch next to leaf3, leaf4 (send): loss",
        "group a, b to c (send): loss"]
    assert "is on       switch leaf2, port 9, rail 1\n  belongs on  switch leaf1, rail 0" in shown
    drawing = shown[shown.index("Fabric"):shown.index("\nrail ")]
    assert drawing == r"""Fabric, as known from lldp, trace
  cores           128 with no suspect               core1 ... core128 (128)
  spines          X^ and 254 with no suspect        spine1 ... spine256 (256)
  leaves, rail 0  !ooooooooooooooooooooooooooooooo  leaf1 ... leaf249 (32)
  leaves, rail 1  !ooooooooooooooooooooooooooooooo  leaf2 ... leaf250 (32)
  leaves, rail 2  oooooooooooooooooooooooooooooooo  leaf3 ... leaf251 (32)
  leaves, rail 3  oooooooooooooooooooooooooooooooo  leaf4 ... leaf252 (32)
  leaves, rail 4  oooooooooooooooooooooooooooooooo  leaf5 ... leaf253 (32)
  leaves, rail 5  oooooooooooooooooooo^ooooooooooo  leaf6 ... leaf254 (32)
  leaves, rail 6  oooooooooooooooooooooooooooooooo  leaf7 ... leaf255 (32)
  leaves, rail 7  ooooooooooooooooooooooooooooooo^  leaf8 ... leaf256 (32)
  o no suspect, ! a suspect port or cable on it, ^ an end of a suspect uplink, X a suspect switch

  X \x1b[2J%s\x0aspine
  +------- up     core1 ... core128 (128)
  +------- down   leaf65 ... leaf96 (32)

  leaf166
  +---X--> spine170, by port 17
  +------- up     spine161 ... spine192 (31)
  +------- hosts  gpu0640 ... gpu0671 (32)

  leaf256
  +<--X--- one or more of its uplinks, to spine225 ... spine256 (32)
  +------- hosts  gpu0992 ... gpu1023 (32)

  X a switch that answers no trace
  +------- next to  leaf3, leaf4
"""
