"""contrib/'s scrape config, rules and Grafana dashboard, against the real Prometheus."""

import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from harness import ROOT, TOKEN, wait_until
from harness.fleet_config import READ_TOKEN, form_fleet
from harness.mesh import mesh_fleet, wait_for_routes
from harness.prometheus import CONTRIB, Metrics, promtool, run_prometheus
from harness.simnic import PortSpec
from harness.simnic_switches import Switches
from harness.tls import AUTOMATIC_TLS, use_tls, write_authority


def await_value(read, expected):
    try:
        wait_until(lambda: read() == expected, 180, interval=0.25)
    except AssertionError:
        assert read() == expected


def await_alerts(prometheus, *expected):
    await_value(lambda: sorted(prometheus.alerts("host", "rail"), key=str),
                sorted(expected, key=str))


def await_passing_probes(prometheus, count):
    wait_until(lambda: len(prometheus.query("probe_success == 1")) == count, 120,
               f"{count} probes to pass", interval=0.5)


def test_every_alert_has_a_passing_rule_test():
    promtool("check", "config", "--syntax-only", CONTRIB / "prometheus.yml")
    promtool("test", "rules", CONTRIB / "rdmabench-rules-test.yml")
    cases = yaml.safe_load((CONTRIB / "rdmabench-rules-test.yml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case["alert_rule_test"]
             if "exp_alerts" in check}
    assert fired == set(re.findall(r"alert: (\w+)", (CONTRIB / "rdmabench-rules.yml").read_text()))


def test_alerts_name_the_bad_ports_and_every_panel_has_data_for_every_rail(sim, tmp_path):
    a, b, c = daemons = sim(3, config=AUTOMATIC_TLS, ports=2, link_layer="roce")
    form_fleet(daemons, AUTOMATIC_TLS, mesh=True)
    for rail in "01":
        use_tls(a).api.pass_test(b.address, duration_s=0.2, rail=rail)
    a.api.run_sweep(hosts=[b.address, c.address], test={"kind": "ping"})
    with run_prometheus(tmp_path, [a.address, b.address], READ_TOKEN, interval_s=2,
                        authority=write_authority(a.token_file), probes=True) as prometheus:
        await_passing_probes(prometheus, 12)
        await_alerts(prometheus)
        wait_until(lambda: len(prometheus.query("up")) >= 3 + 12, what="every target's scrape")
        assert len(prometheus.query("up")) == 3 + 12  # two seeds make no target twice
        rails = prometheus.get("label/rail/values", **{"match[]": "rdmabench_port_active"})
        assert rails == ["198.18.0.0/24", "198.18.8.0/24"]  # while probes and the mesh say 0 and 1
        c.nic.ports[0].block()
        b.nic.ports[1].down()
        await_alerts(prometheus, ("RdmaPortFailing", c.address, "0"),
                     ("RdmaPortFailing", b.address, "1"))
        for rail in "01":
            wait_until(lambda: prometheus.query(f'rdmabench_probe_error_info{{rail="{rail}"}}'))

        dashboard = json.loads((ROOT / "contrib/grafana/rdmabench.json").read_text())
        for panel, rail in itertools.product(dashboard["panels"], [".*", *rails]):
            for target in panel["targets"]:
                query = target["expr"].replace("$host", ".*").replace("$rail", rail)
                query = query.replace("$__rate_interval", "1m")
                series = wait_until(lambda: prometheus.query(query),
                                    what=f"data for {panel['title']} and rail {rail}")
                legend = re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", ""))
                assert set(legend) <= series[0]["metric"].keys(), panel["title"]
                if "rail" in legend and rail != ".*":
                    assert len({each["metric"]["rail"] for each in series}) == 1, panel["title"]
        for variable in dashboard["templating"]["list"]:
            if variable["type"] == "query":
                metric, label = re.fullmatch(r"label_values\((.*), (.*)\)",
                                             variable["query"]).groups()
                assert len(prometheus.get(f"label/{label}/values", **{"match[]": metric})) > 1


@pytest.mark.full
def test_a_port_that_loses_one_percent_of_what_it_sends_is_one_alert(sim, tmp_path):
    first, *_, lossy = mesh_fleet(sim, 4, 2)
    lossy.nic.ports[1].send.set_loss(0.01)
    with run_prometheus(tmp_path, [first.address], READ_TOKEN, 1) as prometheus:
        await_alerts(prometheus, ("RdmaPortFailing", lossy.address, "1"))
        await_value(lambda: ["port 1 is a suspect: loss, direction send" in
                             each["annotations"]["summary"]
                             for each in prometheus.get("alerts")["alerts"]
                             if each["state"] == "firing"], [True])


@pytest.mark.full
def test_a_dead_uplink_is_one_alert_and_one_row_and_no_port(sim, fabric, tmp_path):
    net = Switches(fabric, hosts_per_leaf=2)
    first, *_ = mesh_fleet(sim, 6, link_layer="roce")
    wait_for_routes(first, len(net.uplinks))
    net.leaves[1].uplinks[1].block()
    panels = json.loads((ROOT / "contrib/grafana/rdmabench.json").read_text())["panels"]
    queries = {panel["title"]: re.sub(r"\$host|\$rail", ".*", panel["targets"][0]["expr"])
               for panel in panels}
    with run_prometheus(tmp_path, [first.address], READ_TOKEN, 1) as prometheus:
        wait_until(lambda: len(prometheus.query("rdmabench_suspect_info")) > 1, 120, interval=0.5)
        await_alerts(prometheus, ("RdmaFabricFailing", None, None))
        (_, switches), = prometheus.alerts("switch")
        leaf, spine = switches.split(",")
        assert leaf == net.leaves[1].gateway and spine in net.spines[1].addresses
        assert [row["metric"]["switch"] for row in prometheus.query(queries["Suspects"])] == [
            switches]
        assert prometheus.query(queries["Ports with a suspect"])[0]["value"][1] == "0"


def test_with_the_mesh_off_a_port_that_is_down_or_lost_is_an_alert(sim, tmp_path):
    a, b = daemons = sim(2, config="", ports=2)
    form_fleet(daemons)
    a.nic.ports[0].down()
    b.nic.ports[1].remove()
    with run_prometheus(tmp_path, [a.address], READ_TOKEN, 1) as prometheus:
        await_alerts(prometheus, ("RdmaPortDown", a.address, "0"),
                     ("RdmaPortLost", b.address, None), ("RdmabenchNoProbes", None, None))


@pytest.mark.full
def test_one_seed_is_enough_and_none_is_an_alert(sim, tmp_path_factory):
    a, b, c = daemons = sim(3, config="")
    form_fleet(daemons)
    seeds = [a.address, b.address]
    a.stop()
    with run_prometheus(tmp_path_factory.mktemp("one"), seeds, READ_TOKEN, 2,
                        probes=True) as prometheus:
        await_passing_probes(prometheus, 2)
        await_alerts(prometheus, ("RdmabenchDown", a.address, None))
    b.stop()
    with run_prometheus(tmp_path_factory.mktemp("none"), seeds, READ_TOKEN, 2) as prometheus:
        await_alerts(prometheus, ("RdmabenchNoTargets", None, None))


def test_discovery_gives_each_host_its_own_rails(fabric, daemon):
    nics = [fabric.add_host([PortSpec(network=rail) for rail in range(rails)])
            for rails in (1, 3, 3, 3)]
    for nic in nics[1:]:
        nic.ports[2].down()  # spares
    small, *large = hosts = [daemon(config="", env=nic.env()) for nic in nics]
    form_fleet(hosts)
    expected = {(host.address, peer.address, rail) for rail, ring in (("0", hosts), ("1", large))
                for host, peer in itertools.permutations(ring, 2)}

    def probes(seed):
        groups = seed.api.get("/v1/discovery/probes").expect(200)
        return {tuple(group["labels"][key] for key in ("host", "peer", "rail")) for group in groups}

    assert probes(small) == probes(large[0]) == expected
    nics[1].ports[1].down()
    large[2].kill()
    assert probes(small) == expected


def test_a_caller_that_leaves_ends_the_discovery(sim):
    seed, peer = daemons = sim(2, config="")
    form_fleet(daemons)
    peer.freeze()
    seed.api.timeout = 0.3
    with pytest.raises(TimeoutError):
        seed.api.get("/v1/discovery/probes")
    seed.api.timeout = 60
    peer.thaw()
    assert len(seed.api.get("/v1/discovery/probes").expect(200)) == 2


@pytest.mark.full
def test_loss_on_a_lab_port_is_named_with_its_direction_and_is_one_alert(lab, tmp_path):
    first, _, lossy = daemons = lab.daemons(3)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda each: each.restart(config="[fleet]\nhosts = node[1-3]\n"), daemons))
    by_name = {each.name: each for each in daemons}
    addresses = {f"{each.name}:14791": f"127.0.0.1:{each.api.port}" for each in daemons}
    rail = "198.51.100.0/24"

    def probe(host, peer, rail):
        return Metrics(by_name[host].api.get("/probe", target=peer, rail=rail))

    def suspects():
        return [(each["scope"], each["direction"], each["reason"],
                 [(end["host"], end["device"]) for end in each["endpoints"]])
                for each in first.api.get("/v1/fleet").expect(200)["suspects"]]

    with run_prometheus(tmp_path, [addresses["node1:14791"]], TOKEN, 2, addresses) as prometheus:
        # Prometheus takes 5 s to find its targets, which leaves time for /probe.
        groups = first.api.get("/v1/discovery/probes").expect(200)
        assert len(groups) == 12
        for labels in (group["labels"] for group in groups if group["labels"]["host"] == "node1"):
            assert probe("node1", labels["peer"], labels["rail"]).value("probe_success") == 1

        lossy.link(1).shape(loss="5%")
        await_value(suspects, [("port", "send", "loss", [("node3", "rxe1")])])
        await_alerts(prometheus, ("RdmaPortFailing", "node3", rail))
    lossy.link(1).drop_roce()
    assert probe("node1", "node3", rail).value("rdmabench_probe_rdma_failed") == 1
