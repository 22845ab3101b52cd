"""contrib/'s scrape config, rules and Grafana dashboard, against the real Prometheus."""

import itertools
import json
import re

import pytest
import yaml

from harness import ROOT, TOKEN, wait_until
from harness.fleet_config import READ_TOKEN, form_fleet
from harness.prometheus import CONTRIB, promtool, run_prometheus
from harness.simnic import PortSpec
from harness.tls import AUTOMATIC_TLS, use_tls, write_authority


def await_alerts(prometheus, expected, timeout=90):
    try:
        wait_until(lambda: prometheus.alerts("host", "rail") == expected, timeout, interval=0.5)
    except AssertionError:
        raise AssertionError(f"{prometheus.alerts('host', 'rail')} fire, not {expected}") from None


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
    form_fleet(daemons, AUTOMATIC_TLS)
    for rail in "01":
        use_tls(a).api.pass_test(b.address, duration_s=0.2, rail=rail)
    with run_prometheus(tmp_path, [a.address, b.address], READ_TOKEN, interval_s=2,
                        authority=write_authority(a.token_file)) as prometheus:
        await_passing_probes(prometheus, 12)
        await_alerts(prometheus, set())
        wait_until(lambda: len(prometheus.query("up")) >= 3 + 12, what="every target's scrape")
        assert len(prometheus.query("up")) == 3 + 12  # two seeds make no target twice
        rails = prometheus.get("label/rail/values", **{"match[]": "rdmabench_port_active"})
        assert rails == ["198.18.0.0/24", "198.18.8.0/24"]  # while probes say 0 and 1
        c.nic.ports[0].block()
        b.nic.ports[1].down()
        await_alerts(prometheus, {("RdmaPortFailing", c.address, "0"),
                                  ("RdmaPortDown", b.address, rails[1])})

        dashboard = json.loads((ROOT / "contrib/grafana/rdmabench.json").read_text())
        for panel, rail in itertools.product(dashboard["panels"], [".*", *rails]):
            for target in panel["targets"]:
                query = target["expr"].replace("$host", ".*").replace("$rail", rail)
                series = prometheus.query(query.replace("$__rate_interval", "1m"))
                assert series, f"{panel['title']} has no data for rail {rail}"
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
def test_one_seed_is_enough_and_none_is_an_alert(sim, tmp_path_factory):
    a, b, c = daemons = sim(3, config="")
    form_fleet(daemons)
    seeds = [a.address, b.address]
    a.stop()
    with run_prometheus(tmp_path_factory.mktemp("one"), seeds, READ_TOKEN, 2) as prometheus:
        await_passing_probes(prometheus, 2)
        await_alerts(prometheus, {("RdmabenchDown", a.address, None)})
    b.stop()
    with run_prometheus(tmp_path_factory.mktemp("none"), seeds, READ_TOKEN, 2) as prometheus:
        await_alerts(prometheus, {("RdmabenchNoTargets", None, None)})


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


def test_blocking_roce_on_a_lab_host_fires_an_alert_that_names_it(lab, tmp_path):
    daemons = lab.daemons(3)
    daemons[0].restart(config="[fleet]\nhosts = node[1-3]\n")
    addresses = {f"{each.name}:14791": f"127.0.0.1:{each.api.port}" for each in daemons}
    with run_prometheus(tmp_path, [addresses["node1:14791"]], TOKEN, 8, addresses) as prometheus:
        await_passing_probes(prometheus, 12)
        daemons[2].link(1).drop_roce()
        await_alerts(prometheus, {("RdmaPortFailing", "node3", "198.51.100.0/24")}, 120)
