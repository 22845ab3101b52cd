"""contrib/'s scrape config, rules and Grafana dashboard, against the real Prometheus."""

import json
import re

import yaml

from harness import ROOT, TOKEN, wait_until
from harness.fleet_config import READ_TOKEN, form_fleet
from harness.prometheus import CONTRIB, promtool, run_prometheus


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


def test_alerts_name_the_bad_ports_and_every_panel_has_data(sim, tmp_path):
    a, b, c = daemons = sim(3, config="", ports=2)
    form_fleet(daemons)
    a.api.pass_test(b.address, duration_s=0.2)
    with run_prometheus(tmp_path, a.address, READ_TOKEN, interval_s=2) as prometheus:
        await_passing_probes(prometheus, 12)
        await_alerts(prometheus, set())
        c.nic.ports[0].block()
        b.nic.ports[1].down()
        await_alerts(prometheus, {("RdmaPortFailing", c.address, "0"),
                                  ("RdmaPortDown", b.address, "1")})

        dashboard = json.loads((ROOT / "contrib/grafana/rdmabench.json").read_text())
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                query = re.sub(r"\$(host|rail)", ".*", target["expr"])
                series = prometheus.query(query.replace("$__rate_interval", "1m"))
                assert series, f"{panel['title']} has no data"
                legend = re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", ""))
                assert set(legend) <= series[0]["metric"].keys(), panel["title"]
        for variable in dashboard["templating"]["list"]:
            if variable["type"] == "query":
                metric, label = re.fullmatch(r"label_values\((.*), (.*)\)",
                                             variable["query"]).groups()
                assert len(prometheus.get(f"label/{label}/values", **{"match[]": metric})) > 1


def test_blocking_roce_on_a_lab_host_fires_an_alert_that_names_it(lab, tmp_path):
    daemons = lab.daemons(3)
    daemons[0].restart(config="[fleet]\nhosts = node[1-3]\n")
    addresses = {f"{each.name}:14791": f"127.0.0.1:{each.api.port}" for each in daemons}
    with run_prometheus(tmp_path, addresses["node1:14791"], TOKEN, 8, addresses) as prometheus:
        await_passing_probes(prometheus, 12)
        daemons[2].link(1).drop_roce()
        await_alerts(prometheus, {("RdmaPortFailing", "node3", "198.51.100.0/24")}, 120)
